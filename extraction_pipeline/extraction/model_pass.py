"""Have the model read the pages that presets and selectors could not, and learn from its answers.

The `llm_records` step and `extract` run a `ModelPass`. Given 500 pages of one new template, it asks
the model about the first page, learns selectors from the answer, and reads the other 499 by those.
Only if the selectors cannot take over does it send more pages, in growing batches.

The `Reader` reads pages without the model. Its `asked` is the schema for the model, and its
`model_only` fields are those that no selector can read. Its `usual` lasts from visit to visit:
`usual.unseen` has the fields that the model did not find, for which no page is sent. A reading is
`whole` if it has all of its page's records, and its `unread` fields were not extracted.
"""

import re
import zlib
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from msgspec.structs import replace

from extraction_pipeline.common.records import Reading
from extraction_pipeline.errors import PipelineError, describe_error
from extraction_pipeline.extraction.combining import (
    combine,
)
from extraction_pipeline.extraction.llm import Answers, Briefing, LlmExtractor, ModelUnavailable
from extraction_pipeline.extraction.pages import PageSet
from extraction_pipeline.extraction.reader import Reader
from extraction_pipeline.extraction.selectors import SelectorQuestion
from extraction_pipeline.markdown import Block
from extraction_pipeline.page import Page

# If the model finds no value for a field on this many pages, we stop sending pages for it.
LOOKS_FOR_A_FIELD = 3
# A sale price may appear one day, so the model looks for such a field again now and then.
VISITS_BETWEEN_LOOKS = 7
# Stop calling the model if it has answered for this many pages, and no page has a record.
FRUITLESS_PAGES = 10
LARGEST_BATCH = 64
PAGES_AT_ONCE = 4
# Pages that share this much of their kinds of elements have one template.
SAME_LAYOUT = 0.6
MOST_LAYOUTS = 8  # remembered for each field, as ones in which no selector was found


class ModelPass:
    """Complete `readings` in place, by asking the model about the pages that lack something."""

    def __init__(
        self,
        extractor: LlmExtractor,
        briefing: Briefing,
        reader: Reader,
        pages: PageSet,
        readings: dict[str, Reading],
        *,
        teaches: bool = True,
        markdown: Mapping[str, list[Block]] | None = None,
        earlier: Answers | None = None,
    ) -> None:
        """Prepare to complete `readings`, which has each page's reading by URL.

        `briefing` tells the model of the last visit. With `teaches`, its answers are used to learn
        selectors. `markdown` has the pages that are already converted, and `earlier` has the
        model's stored answers, with which only the changed part of a page is sent.
        """
        self.extractor, self.reader, self.pages, self.readings = extractor, reader, pages, readings
        self.answers: dict[str, Reading] = {}  # the model's own readings, by URL
        self.audited: set[str] = set()  # the URLs that `auditing.py` has checked in this pass
        self.stopped = ""  # why the model can be asked no more
        self.taught = False  # selectors were learned in this pass
        self._briefing, self._teaches = briefing, teaches
        self._markdown = markdown or {}
        self._earlier = earlier
        # What the model said before, of the parts of each page that are unchanged.
        self._recalled: dict[str, Reading] = {}
        self._misses: Counter[str] = Counter()  # by field, the answers that lack it
        self._seen: set[str] = set()  # the fields that some answer has
        self._may_ask_for_selectors = True

    def run(self) -> None:
        """Ask about the incomplete pages in batches, learning selectors after each batch."""
        self._look_again_if_due()
        self.recall()
        size = 1
        while (waiting := self._waiting()) and not self.stopped:
            batch = waiting[:size]
            with ThreadPoolExecutor(PAGES_AT_ONCE) as pool:
                self.answers.update(zip(batch, pool.map(self.ask, batch), strict=True))
            self._note_unseen(batch)
            if self._teaches and self._learn_from(batch):
                self.taught = True
                self.read_again([url for url in self.pages.urls if self._is_lacking(url)])
            # While selectors keep taking over, ask one page at a time; else ask many at once.
            took_over = len(self._waiting()) < len(waiting) - len(batch)
            size = 1 if took_over else min(size * 2, LARGEST_BATCH)
            self._stop_if_fruitless()
        self._finish()

    def ask(self, url: str, *, audit: bool = False) -> Reading:
        """Return the model's reading of one page. An error becomes the reading's `problem`.

        An `audit` checks a page that was read without the model, and uses no earlier answer.
        """
        try:
            if self.stopped or not (page := self.pages.open(url)):
                return Reading(url, problem=self.stopped)
            previous = self.pages.last_records.get(url, [])
            answer = self.extractor.read(
                page,
                self.reader.asked,
                self._briefing,
                previous,
                purpose="audit" if audit else "extract",
                markdown=self._markdown.get(url),
                answers=None if audit else self._earlier,
            )
        except Exception as error:
            if isinstance(error, ModelUnavailable):
                self.stopped = str(error)
            return Reading(url, problem=describe_error(error))
        if not answer.records:
            # This may be an unrecognized error page, so mark it incomplete and remove no records.
            answer.whole = False
            answer.problem = answer.problem or "the model found no record on the page"
        return answer

    def recall(self) -> None:
        """Complete the readings that need no more than the model's earlier answers."""
        schema, earlier = self.reader.asked, self._earlier
        # `usual.answers` has the URLs for which an answer of an earlier visit is stored.
        for url in filter(self.reader.usual.answers.__contains__, self._waiting()):
            with suppress(PipelineError):  # `ask` will hit the same error and report it
                if earlier and (page := self.pages.open(url)):
                    recalled = self.extractor.recall(page, schema, earlier, self._markdown.get(url))
                    if recalled and recalled.records:
                        self._recalled[url] = recalled
                        self._use_recalled(url)

    def read_again(self, urls: list[str]) -> None:
        """Read pages by the selectors as they are now."""
        self.readings.update(self.reader.read_pages(self.pages.only(urls)))
        for url in self._recalled.keys() & urls:
            self._use_recalled(url)

    def _use_recalled(self, url: str) -> None:
        completed = combine(self.reader.schema, self.readings[url], self._recalled[url])
        if not self.reader.lacks(completed):
            self.readings[url] = completed

    def _look_again_if_due(self) -> None:
        """Ask again, every few visits, for the fields that the model did not find."""
        usual = self.reader.usual
        if usual.unseen and self.pages.urls:
            usual.visits_without_looking += 1
        if usual.visits_without_looking >= VISITS_BETWEEN_LOOKS:
            usual.unseen.clear()
            usual.visits_without_looking = 0

    def _is_lacking(self, url: str) -> bool:
        return self.reader.lacks(self.readings[url])

    def _waiting(self) -> list[str]:
        return [url for url in self.pages.urls if url not in self.answers and self._is_lacking(url)]

    def _note_unseen(self, batch: list[str]) -> None:
        """Count the fields that these answers lack, and stop asking for those missed too often."""
        learnable = self.reader.asked.fields.keys() - self.reader.model_only
        for answer in (self.answers[url] for url in batch):
            if answer.whole:
                found = fields_with_values(answer)
                self._seen |= found
                self._misses.update(learnable - found)
        self._give_up_on(LOOKS_FOR_A_FIELD)

    def _give_up_on(self, misses: int) -> None:
        """Stop asking for the fields that no answer has, and that this many answers lack."""
        unseen = self.reader.usual.unseen
        unseen |= {name for name, count in self._misses.items() if count >= misses}
        unseen -= self._seen

    def _learn_from(self, batch: list[str]) -> bool:
        """Learn selectors from the answers for these pages. Return True if any was learned.

        A page can teach if the model found records on it, and our own reading is incomplete or
        lacks a field that the model has found and a selector could read. If no selector can be
        derived from the values, the model is asked to propose some.
        """
        # The fields in `from_context` take their values from the source's `context`.
        learnable = self._seen - self.reader.model_only - self.reader.from_context
        teachers = [
            url
            for url in batch
            if self.answers[url].records
            and (not self.readings[url].whole or learnable & self.readings[url].unread.keys())
        ]
        for url in teachers:
            page = self.pages.open(url)
            if page and self.reader.learn(page, self.answers[url].records, self.pages):
                return True
        return bool(teachers) and self._ask_for_selectors(teachers)

    def _ask_for_selectors(self, urls: list[str]) -> bool:
        """Ask the model, once in a pass, for selectors. Return True if any was repaired."""
        # If only the model can read some field, it gets every changed page anyway.
        if self.reader.model_only or not self._may_ask_for_selectors:
            return False
        self._may_ask_for_selectors = False
        unlearnable = self.reader.usual.unlearnable
        asked = dict[str, str]()

        def ask(question: SelectorQuestion) -> str | None:
            layout = self._layout(question.url)
            if any(_is_alike(layout, each) for each in unlearnable.get(question.field, ())):
                return None
            asked[question.field] = question.url
            return self.extractor.propose_selector(question)

        try:
            is_repaired = self.reader.repair_with(ask, self.pages, urls)
        except ModelUnavailable as error:
            self.stopped = str(error)
            return False
        # Note the layouts in which the model's selectors did not work, so as not to ask again.
        for name, url in asked.items():
            page = self.pages.open(url)
            reading = page and self.reader.read_without_learning(page, self.pages)
            if reading and name not in fields_with_values(reading):
                unlearnable[name] = [*unlearnable.get(name, ()), self._layout(url)][-MOST_LAYOUTS:]
        return is_repaired

    def _layout(self, url: str) -> set[int]:
        return layout_of(page) if (page := self.pages.open(url)) else set()

    def _stop_if_fruitless(self) -> None:
        everything = (*self.answers.values(), *self.readings.values())
        if len(self.answers) >= FRUITLESS_PAGES and not any(each.records for each in everything):
            self.stopped = self.stopped or (
                f"the model found no record on {len(self.answers)} pages, and was not shown the "
                "rest; check `urls` and the fields' descriptions"
            )

    def _finish(self) -> None:
        """Merge the model's answers into the readings."""
        for url in self._waiting():
            self.answers[url] = Reading(url, problem=self.stopped)
        if not self.stopped:
            # Every page has had its turn, so one miss is enough for a field that no answer has.
            self._give_up_on(misses=1)
        for url, answer in self.answers.items():
            reading = combine(self.reader.schema, self.readings[url], answer)
            # The model gave nothing now, so keep what it said before of the unchanged records.
            if not answer.records and url in self._recalled:
                recalled = replace(self._recalled[url], problem=answer.problem)
                reading = combine(self.reader.schema, reading, recalled)
            if answer.problem:
                reading.unread = dict.fromkeys(reading.unread, answer.problem)
            self.readings[url] = reading


def layout_of(page: Page) -> set[int]:
    """Return a digest of each kind of element that a page has, and of each label in its tables.

    A kind is a parent's tag, a tag and a first class. Digits are ignored, so that the classes
    "post-12" and "post-13" are alike.
    """
    kinds = set()
    for element in page.outline.elements[1:] if page.kind == "html" else ():
        label = page.outline.text_of(element) if element.tag in ("th", "dt") else ""
        kind = element.parent and element.parent.tag, element.tag, element.classes[:1], label
        kinds.add(zlib.crc32(re.sub(r"\d+", "", repr(kind)).encode()))
    return kinds


def _is_alike(layout: set[int], other: set[int]) -> bool:
    return len(layout & other) >= SAME_LAYOUT * len(layout | other)


def fields_with_values(reading: Reading) -> set[str]:
    """Return the names that have a value in some record of a reading."""
    return {
        name
        for record in reading.records
        for name, value in record.values.items()
        if value not in (None, [])
    }
