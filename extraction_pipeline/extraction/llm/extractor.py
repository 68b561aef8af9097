"""Offer everything that the rest of the pipeline asks of a language model.

That is four questions: a page's records (`read`), a CSS selector for a field (`propose_selector`),
the fields that a user's sentence describes (`describe_fields`), and whether a change concerns an
alert's topic (`judge_change`).
"""

import re
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ValidationError

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.common.records import LlmCall, Reading, Record
from extraction_pipeline.common.values import clean_url
from extraction_pipeline.errors import ExtractionError
from extraction_pipeline.extraction.llm import prompts
from extraction_pipeline.extraction.llm.chunks import (
    ChunkReply,
    PageQuery,
    characters_left,
    chunks_from_title,
    split_into_chunks,
)
from extraction_pipeline.extraction.llm.client.budget import Budget
from extraction_pipeline.extraction.llm.client.caller import ModelCaller, ModelRequest
from extraction_pipeline.extraction.llm.client.failures import (
    ModelUnavailable,
    RequestFailed,
    TooLong,
)
from extraction_pipeline.extraction.llm.client.model import Model
from extraction_pipeline.extraction.llm.client.replies import ReplyShape
from extraction_pipeline.extraction.llm.grounding.records import RecordBuilder
from extraction_pipeline.extraction.llm.incremental.answers import Answers, Question, question_of
from extraction_pipeline.extraction.llm.incremental.changes import (
    PageChanges,
    answer_of,
)
from extraction_pipeline.extraction.llm.incremental.own_text import OwnTexts
from extraction_pipeline.extraction.llm.incremental.update import LEFT_OUT, Update, read_excerpt
from extraction_pipeline.extraction.llm.prompt_page import PromptPage
from extraction_pipeline.extraction.llm.prompts import Briefing
from extraction_pipeline.extraction.selectors import SelectorQuestion
from extraction_pipeline.markdown import Block
from extraction_pipeline.page import Page
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import Field, Schema
from extraction_pipeline.sources.options import LlmOptions, MarkdownOptions

SAMPLE_CHARACTERS = 6_000  # of a page, to design its table from
FIRST_VISIT = Briefing()  # tells the model nothing of an earlier visit


class SelectorReply(ReplyShape):
    selector: str


class ColumnReply(BaseModel):
    name: str
    type: Literal["text", "integer", "number", "price", "boolean", "date", "datetime", "url"]
    description: str


class TableReply(ReplyShape):
    columns: list[ColumnReply]
    records: Literal["one", "many"]


class Proposal(NamedTuple):
    """Hold the fields that the model proposes for a page."""

    fields: dict[str, Field]
    many: bool  # the page lists many records


class JudgementReply(ReplyShape):
    summary: str  # comes first, so that the model describes the change before it decides
    relevant: Literal["yes", "no"]


class Judgement(NamedTuple):
    """Hold the model's verdict on whether a change concerns a topic."""

    concerns_topic: bool
    sentence: str  # the model's summary of what changed


class _CheckReply(ReplyShape):
    ok: str


class LlmExtractor:
    """Use the model for one source during one run. It is safe to use from many threads."""

    def __init__(
        self,
        settings: Settings,
        archive: Archive | None,
        source_name: str,
        options: LlmOptions,
        markdown: MarkdownOptions,
        run: str,
        model: Callable[[], Model] | None = None,
    ) -> None:
        """Set up the extractor. `source_name` and `run` name the budgets that its calls count for.

        Replies are cached in `archive`. If given, `model` replaces the model of the settings.
        """
        self._model = model or partial(Model.from_settings, options.applied_to(settings))
        self.calls: list[LlmCall] = []
        self._settings, self._archive = settings, archive
        self._source_name, self._run = source_name, run
        self._options, self._markdown = options, markdown
        self._lock = threading.Lock()
        # Audits (True) have a caller of their own, so that their failure stops no other call.
        self._callers: dict[bool, ModelCaller] = {}

    def read(
        self,
        page: Page,
        schema: Schema,
        briefing: Briefing = FIRST_VISIT,
        previous: Sequence[Record] = (),
        purpose: Literal["extract", "audit"] = "extract",
        markdown: list[Block] | None = None,
        answers: Answers | None = None,
    ) -> Reading:
        """Return the page's records, grounded and canonical. Raises ModelUnavailable.

        `briefing` is a note for the model on the last visit. `previous` holds the page's last
        records, which the model never sees. `markdown` is the page as an earlier step converted
        it. With `answers`, the model reads only what changed since the answer that is stored
        there, and its new answer is stored. In an "audit", the model reads a page that selectors
        have read already, so that the caller can compare the values.
        """
        view = PromptPage(page, schema, self._markdown, markdown)
        if not view.text.strip():
            return Reading(page.url, problem="the page has no text for the model to read")

        def ask(note: Briefing, excerpt: list[Block] | None = None) -> list[ChunkReply]:
            url = clean_url(page.url)
            caller = self._caller_for(is_audit=purpose == "audit")
            query = PageQuery(caller, self._options, schema, url, page.locale, purpose, note)
            return query.answers(view, excerpt)

        if answers is None:
            return RecordBuilder(page, schema, view, previous).reading(ask(briefing))
        texts = OwnTexts(page, schema, view)
        question = self._question(schema)
        earlier = answers.get(page.url)
        model = self._caller.model_name
        changes = earlier and PageChanges(texts, schema, question, earlier)
        builder = partial(RecordBuilder, page, schema, view, previous)
        reading = None
        # Reuse the earlier answer, unless it left fields unread and the model has changed since.
        if changes and earlier and not (earlier.model != model and earlier.reading.unread):
            reading = read_excerpt(changes, page.url, partial(ask, FIRST_VISIT), builder)
            # With None, the whole page is read below. An incomplete reading means that a chunk got
            # no answer, and is returned without being stored.
            if reading and not reading.whole:
                return reading
        if reading is None:
            # The builder does not count an unchanged record as left out if the reply lacks it.
            unchanged_keys = changes.kept_keys if changes else ()
            reading = builder(unchanged_keys).reading(ask(briefing))
            # Records whose text is unchanged keep their values, whatever the model now says.
            reading = Update(changes, reading).reading() if changes else reading
        # An item that the model left out still has its old values. Storing those with today's text
        # would keep the model from being asked about it again.
        if reading.records and all(each.reason != LEFT_OUT for each in reading.rejections):
            answers.put(page.url, answer_of(texts, schema, question, model, reading))
        return reading

    def recall(
        self, page: Page, schema: Schema, answers: Answers, markdown: list[Block] | None = None
    ) -> Reading | None:
        """Return what the model said of the parts of the page that are unchanged, at no cost."""
        if not (earlier := answers.get(page.url)):
            return None
        texts = OwnTexts(page, schema, PromptPage(page, schema, self._markdown, markdown))
        return PageChanges(texts, schema, self._question(schema), earlier).recalled(page.url)

    def remember(self, page: Page, schema: Schema, answers: Answers, reading: Reading) -> None:
        """Store a reading from elsewhere as if the model had given it for this page."""
        texts = OwnTexts(page, schema, PromptPage(page, schema, self._markdown))
        answers.put(
            page.url, answer_of(texts, schema, self._question(schema), model="", reading=reading)
        )

    def _question(self, schema: Schema) -> Question:
        """Return digests of what is asked, which tell whether a stored answer still applies."""
        return question_of(schema, self._options.prompt, self._markdown.model_dump_json())

    def propose_selector(self, question: SelectorQuestion) -> str | None:
        """Ask for a selector, which the caller must verify, or None. Raises ModelUnavailable."""
        room = characters_left(
            self._caller, prompts.SELECTOR, prompts.selector_question(question, "")
        )
        dom = question.pruned_dom[:room]
        # Markup takes more tokens than prose, so what seems to fit may not.
        for part in (dom, dom[: len(dom) // 2]):
            user = prompts.selector_question(question, part)
            request = ModelRequest(question.url, "selector", prompts.SELECTOR, user, SelectorReply)
            try:
                return self._caller.ask(request, _read_selector)
            except TooLong:
                continue
            except RequestFailed:
                break
        return None

    def judge_change(self, url: str, topic: str, name: str, parts: Sequence[str]) -> Judgement:
        """Ask whether the changed parts of one record concern a topic. Raises a PipelineError."""
        room = characters_left(
            self._caller, prompts.JUDGE, prompts.change_question(topic, name, "")
        )
        for chunk in split_into_chunks([Block(f"{part}\n") for part in parts], room):
            user = prompts.change_question(topic, name, chunk.text)
            request = ModelRequest(url, "alert", prompts.JUDGE, user, JudgementReply)
            if (judgement := self._caller.ask(request, _read_judgement)).concerns_topic:
                return judgement
        return Judgement(False, "")

    def describe_fields(self, page: Page, sentence: str) -> Proposal:
        """Ask for the fields that a sentence describes. Raises a PipelineError on failure."""
        url = clean_url(page.url)
        room = characters_left(
            self._caller, prompts.DESCRIBE, prompts.table_question(sentence, url, "")
        )
        view = PromptPage(page, Schema(fields={}), self._markdown)
        chunks = chunks_from_title(view, min(room, SAMPLE_CHARACTERS))
        user = prompts.table_question(sentence, url, chunks[0].text if chunks else "")
        request = ModelRequest(page.url, "describe", prompts.DESCRIBE, user, TableReply)
        try:
            return self._caller.ask(request, _read_proposal)
        except RequestFailed as error:
            raise ExtractionError(f"Cannot design the table: {error}.") from None

    @property
    def _caller(self) -> ModelCaller:
        return self._caller_for(is_audit=False)

    def _caller_for(self, *, is_audit: bool) -> ModelCaller:
        with self._lock:
            if is_audit not in self._callers:
                budget = Budget(self._settings.state, self._source_name, self._run, self._options)
                self._callers[is_audit] = ModelCaller(
                    self._model(),
                    self._options,
                    budget,
                    self._archive,
                    self.calls,
                    is_optional=is_audit,
                )
            return self._callers[is_audit]


def check_model(settings: Settings) -> str:
    """Make one tiny request and describe the model, or raise an error that says what to fix."""
    model = Model.from_settings(settings)
    options = LlmOptions()
    budget = Budget(settings.state, source="", run="", options=options)
    caller = ModelCaller(model, options, budget, archive=None, calls=[])
    try:
        caller.ask(ModelRequest("", "describe", prompts.CHECK, "Are you there?", _CheckReply), bool)
    except RequestFailed as error:
        raise ModelUnavailable(f"{model} does not work: {error}.") from None
    priced = (
        "is known" if model.cost(1, 1) is not None else "is not known (EXTRACTION_MODEL_PRICES)"
    )
    return (
        f"{model} answers; its window is taken as {model.window:,} tokens, and its price {priced}"
    )


def _read_judgement(data: Any) -> Judgement:
    """Parse a judgement. Raises RequestFailed if it says neither yes nor no."""
    said = str(data.get("relevant")).strip().lower() if isinstance(data, dict) else ""
    if said not in ("yes", "no", "true", "false"):
        raise RequestFailed("the model's reply says neither yes nor no")
    return Judgement(said in ("yes", "true"), str(data.get("summary") or ""))


def _read_selector(data: Any) -> str | None:
    """Return the proposed selector, or None if the model gave none."""
    if not isinstance(data, dict):
        raise RequestFailed("the model's reply holds no selector")
    selector = data.get("selector")
    return selector.strip() or None if isinstance(selector, str) else None


def _read_proposal(data: Any) -> Proposal:
    """Parse the proposed columns, skipping invalid ones. Raises RequestFailed if none is left."""
    columns = data.get("columns") if isinstance(data, dict) else None
    fields: dict[str, Field] = {}
    for raw in columns if isinstance(columns, list) else []:
        try:
            column = ColumnReply.model_validate(raw)
        except ValidationError:
            continue
        name = re.sub(r"[^a-z0-9]+", "_", column.name.lower()).lstrip("_0123456789").rstrip("_")
        if name:
            description = " ".join(column.description.split())
            fields.setdefault(name, Field(type=column.type, description=description))
    if not fields:
        raise RequestFailed("the model proposed no fields; describe them in other words")
    return Proposal(fields, data.get("records") == "many")
