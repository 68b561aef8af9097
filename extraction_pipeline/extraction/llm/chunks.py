"""Send a page to the model chunk by chunk, and halve the chunks that prove too long."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from extraction_pipeline.common.values import Locale
from extraction_pipeline.extraction.llm import prompts
from extraction_pipeline.extraction.llm.chunks_chunks import Chunk, split_into_chunks
from extraction_pipeline.extraction.llm.client.caller import ModelCaller, ModelRequest, Purpose
from extraction_pipeline.extraction.llm.client.model import CHARACTERS_PER_TOKEN
from extraction_pipeline.extraction.llm.client.model_failures import (
    ModelUnavailable,
    ReplyCutOff,
    RequestFailed,
    TooLong,
)
from extraction_pipeline.extraction.llm.client.replies import raw_records, reply_shape, salvage
from extraction_pipeline.extraction.llm.prompt_page_view import PromptPage
from extraction_pipeline.markdown import Block
from extraction_pipeline.sources import Schema
from extraction_pipeline.sources.options_model_options import LlmOptions

MOST_HALVINGS = 7
SMALLEST_ROOM = 400  # characters of the page in one request


class ChunkReply(NamedTuple):
    """Hold the model's records for one chunk, before any check."""

    chunk: Chunk
    records: list[dict[str, Any]]  # as the model wrote them
    problem: str = ""  # why they may not be all that the chunk holds


def characters_left(caller: ModelCaller, *fixed: str) -> int:
    """Return how many characters of a page fit into a request that also holds `fixed`."""
    used = sum(map(len, fixed))
    room = caller.max_input_tokens * CHARACTERS_PER_TOKEN - used
    if room < SMALLEST_ROOM:
        raise ModelUnavailable(
            f"The instructions take about {used // CHARACTERS_PER_TOKEN:,} of the "
            f"{caller.max_input_tokens:,} tokens that a request may hold, which leaves no room for "
            "the page. Raise `llm.max_input_tokens` or EXTRACTION_MODEL_CONTEXT, or shorten them."
        )
    return room


def chunks_from_title(view: PromptPage, room: int) -> list[Chunk]:
    """Split the page into chunks, starting at its title: what precedes it is seldom its subject."""
    chunks = split_into_chunks(view.shown, room)
    if len(chunks) < 2 or not (title := view.title_block):
        return chunks
    return [
        *split_into_chunks(view.shown[title:], room),
        *split_into_chunks(view.shown[:title], room),
    ]


class PageQuery:
    """Make the requests for one page."""

    def __init__(
        self,
        caller: ModelCaller,
        options: LlmOptions,
        schema: Schema,
        url: str,
        locale: Locale,
        purpose: Purpose,
        briefing: prompts.Briefing,
    ) -> None:
        self._caller, self._options, self._schema = caller, options, schema
        self._url, self._purpose = url, purpose
        self._system = prompts.instructions(schema, options.prompt)
        self._briefing = prompts.briefing(briefing, schema)
        self._shape = reply_shape(schema, locale)

    def answers(self, view: PromptPage, excerpt: list[Block] | None = None) -> list[ChunkReply]:
        """Ask about the whole page, or only about an excerpt of it."""
        chunks = self._chunks(view, excerpt)
        chosen = chunks[: self._options.max_chunks]
        with ThreadPoolExecutor(self._caller.concurrency) as pool:
            answers = [answer for part in pool.map(self._answers, chosen) for answer in part]
        if len(chosen) < len(chunks):
            problem = f"`llm.max_chunks` let the model read {len(chosen)} of {len(chunks)} chunks"
            answers.append(ChunkReply(chunks[len(chosen)], [], problem))
        return answers

    def _chunks(self, view: PromptPage, excerpt: list[Block] | None) -> list[Chunk]:
        briefing = " " * prompts.BRIEFING_CHARACTERS
        room = characters_left(self._caller, self._system, briefing, prompts.page(self._url, ""))
        if not self._schema.many:
            return split_into_chunks(excerpt, room) if excerpt else chunks_from_title(view, room)
        # A listing's reply is often twice as long as its text, and has to fit as well.
        comfortable = self._caller.max_output_tokens * CHARACTERS_PER_TOKEN // 2
        return split_into_chunks(excerpt or view.shown, room, comfortable)

    def _answers(self, chunk: Chunk, halvings: int = MOST_HALVINGS) -> list[ChunkReply]:
        user = prompts.page(self._url, chunk.text)
        request = ModelRequest(
            self._url, self._purpose, self._system, user, self._shape, self._briefing
        )
        try:
            records = self._caller.ask(request, lambda data: raw_records(self._schema, data))
        except TooLong as error:
            return self._answers_in_halves(chunk, halvings, request, error)
        except RequestFailed as error:
            return [ChunkReply(chunk, [], str(error))]
        return [ChunkReply(chunk, records)]

    def _answers_in_halves(
        self, chunk: Chunk, halvings: int, request: ModelRequest, error: TooLong
    ) -> list[ChunkReply]:
        """Ask about each half of a chunk.

        If that fails too, keep a cut-off reply's whole records.
        """
        answers: list[ChunkReply] = []
        for half in chunk.halves() if halvings else []:
            # When halving did not save the first half, the second gets one try and no more.
            failing = any(answer.problem for answer in answers)
            answers += self._answers(half, 0 if failing else halvings - 1)
        if answers and not any(answer.problem for answer in answers):
            self._caller.remember_too_long(request)
            return answers
        finished = salvage(self._schema, error.text) if isinstance(error, ReplyCutOff) else []
        advice = "if the model has more or less room than assumed, set EXTRACTION_MODEL_CONTEXT"
        return [*answers, ChunkReply(chunk, finished, f"{error} ({advice})")]
