"""One schema's selectors during one visit."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.extraction.selectors import guarding
from extraction_pipeline.extraction.selectors.asking import Ask, Inquiry
from extraction_pipeline.extraction.selectors.examples import teach_examples, untaught_pages
from extraction_pipeline.extraction.selectors.habits import Habits
from extraction_pipeline.extraction.selectors.healing.records import varied
from extraction_pipeline.extraction.selectors.healing.repairs import PAGES_STUDIED, Healer
from extraction_pipeline.extraction.selectors.learning.cases import Lesson
from extraction_pipeline.extraction.selectors.library import Library
from extraction_pipeline.extraction.selectors.outcomes import Outcome, Trouble, examine, outcome_of
from extraction_pipeline.extraction.selectors.pages import Pages, view_of
from extraction_pipeline.extraction.selectors.reading.sheets import read_sheet
from extraction_pipeline.extraction.selectors.reading.view import View
from extraction_pipeline.extraction.selectors.state import dump_state
from extraction_pipeline.extraction.selectors.teaching import teach
from extraction_pipeline.page import Page
from extraction_pipeline.records import Reading, Record, Repair, Values
from extraction_pipeline.sources import Schema

# The parser lets go of the interpreter, so a second thread uses a second core.
THREADS = 2
PAGES_ASKED_ABOUT = 2
FROM_MODEL = "from the values that the model read"


class Selectors:
    """Reads pages, learns and repairs. It touches no network, disk or clock."""

    def __init__(
        self,
        schema: Schema,
        stored: dict[str, Any] | None = None,
        statistics: dict[str, Any] | None = None,
    ) -> None:
        """Raises SourceError for a selector that is not valid."""
        self._schema = schema
        self._library = Library(schema, stored)
        self._habits = Habits(statistics)
        self._healer = Healer(self._library)
        self._example_problems: dict[str, str] | None = None
        self._readings: dict[str, Reading] = {}
        self._vanished: set[str] = set()
        self._grounded: dict[str, list[Values]] = {}

    @property
    def repairs(self) -> list[Repair]:
        return self._library.repairs

    def dump(self) -> dict[str, Any]:
        """All that is learned. It stays equal until something more is."""
        return dump_state(self._library.state)

    def statistics(self) -> dict[str, Any]:
        """What is usual for the source, this visit included."""
        records = (record for reading in self._readings.values() for record in reading.records)
        return self._habits.after(self._schema, records, self._vanished)

    def wanted_examples(self) -> list[str]:
        """The pages of the examples that have not taught yet."""
        return untaught_pages(self._library)

    def read(self, page: Page, known: Sequence[Values] = ()) -> Reading:
        """The fast path alone. Many threads may call it at once."""
        return examine(self._library, View(page), known, self._habits).reading

    def read_pages(self, pages: Pages) -> dict[str, Reading]:
        """Teach the examples, read, guard, repair without a model, and read again."""
        if self._example_problems is None:
            self._example_problems = teach_examples(self._library, pages)

        def read(urls: Sequence[str]) -> dict[str, Outcome]:
            return self._outcomes(urls, pages)

        if self._library.written.rules and not self._library.templates:
            # Learning comes first, so that the first visit is guarded like every later one.
            self._healer.heal(read(pages.urls[:PAGES_STUDIED]), pages, read)
        outcomes = read(pages.urls)
        known = {url: pages.known(url) for url in outcomes}
        self._withhold_suspects(outcomes, known)
        self._healer.heal(outcomes, pages, read)
        self._withhold_suspects(outcomes, known)
        self._fall_back_on_written(outcomes, pages)
        self._healer.settle(outcomes)
        self._withhold_vanished(outcomes, known)
        readings = {url: self._explained(outcome.reading) for url, outcome in outcomes.items()}
        self._readings.update(readings)
        return readings

    def learn(self, page: Page, records: list[Record], pages: Pages) -> bool:
        """Derive locators from grounded values, in place of any that contradict them."""
        shown = [_as_shown(record) for record in records]
        self._grounded[page.url] = [record.values for record in shown]
        if not shown:
            return False
        return teach(self._library, [Lesson(View(page), varied(shown))], FROM_MODEL)

    def repair_with(self, ask: Ask, pages: Pages, urls: Sequence[str]) -> bool:
        """Ask for a selector for each field that some pages leave unread."""
        library, repaired = self._library, False
        settled: set[str] = set()
        for url in urls[:PAGES_ASKED_ABOUT]:
            if not (view := view_of(pages, url)):
                continue
            known, grounded = pages.known(url), self._grounded.get(url, [])
            inquiry = Inquiry(library, Lesson(view), known, grounded)
            outcome = examine(library, view, known, self._habits)
            unread = outcome.reading.unread | self._readings.get(url, outcome.reading).unread
            for name in [name for name in self._schema.fields if name in unread.keys() - settled]:
                is_shown = any(values.get(name) is not None for values in grounded)
                if not library.is_pinned(name) and (is_shown or library.target(name).golden):
                    settled.add(name)
                    repaired |= inquiry.run(ask, name)
        return repaired

    def _outcomes(self, urls: Sequence[str], pages: Pages) -> dict[str, Outcome]:
        def read(url: str) -> Outcome:
            try:
                if page := pages.open(url):
                    return examine(self._library, View(page), pages.known(url), self._habits)
                return Outcome(Reading(url, problem="the page could not be opened"))
            except PipelineError as error:
                return Outcome(Reading(url, problem=str(error)))

        if len(urls) < THREADS:
            return {url: read(url) for url in urls}
        with ThreadPoolExecutor(THREADS) as pool:
            return dict(zip(urls, pool.map(read, urls), strict=True))

    def _withhold_suspects(self, outcomes: dict[str, Outcome], known: guarding.Known) -> None:
        suspects = guarding.suspect_fields(self._library, self._habits, outcomes, known)
        for name, why in suspects.items():
            for outcome in outcomes.values():
                if outcome.reading.records:
                    outcome.withhold(name, why, self._schema)
                    outcome.troubles[name] = Trouble("lost", why)

    def _withhold_vanished(self, outcomes: dict[str, Outcome], known: guarding.Known) -> None:
        for name in guarding.vanished_fields(self._library, self._habits, outcomes, known):
            self._vanished.add(name)
            for outcome in outcomes.values():
                if name in outcome.troubles:
                    outcome.withhold(name, guarding.VANISHED, self._schema, guarding.CONFIRM)

    def _fall_back_on_written(self, outcomes: dict[str, Outcome], pages: Pages) -> None:
        """A page in a layout of its own, never read before, gets what written selectors find."""
        library = self._library
        for url, outcome in outcomes.items() if library.written.rules else ():
            if outcome.recognized or not outcome.troubles or pages.known(url):
                continue
            view = view_of(pages, url)
            sheet = view and read_sheet(view, library.written, self._schema)
            if sheet and any(sheet.shares.values()):
                outcomes[url] = outcome_of(library, sheet, [], self._habits)

    def _explained(self, reading: Reading) -> Reading:
        """With the faulty example named, where that is why a field is unread."""
        for name, problem in (self._example_problems or {}).items():
            if name in reading.unread and not self._library.rules(name):
                reading.unread[name] = problem
                if not reading.whole:
                    reading.problem = f"{name}: {problem}"
        return reading


def _as_shown(record: Record) -> Record:
    """Without the values that did not come from the page."""
    supplied = {name for name, evidence in record.evidence.items() if evidence.method == "context"}
    values = {name: value for name, value in record.values.items() if name not in supplied}
    return Record(record.url, values, record.evidence)
