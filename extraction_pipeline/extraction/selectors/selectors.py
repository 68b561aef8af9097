"""Read, learn and repair one schema's selectors during one visit.

`Selectors` is all that the rest of the pipeline uses. It is made from a schema and the stored
selector set, is given the visit's pages, and returns a `Reading` for each. `dump` then gives the
selector set to store.

A template is one learned layout. The "written" selectors are those in the source file, and a
"pinned" field is one whose locators the user has forbidden us to repair.
"""

from collections.abc import Sequence
from typing import Any

from extraction_pipeline.common.records import Reading, Record, Rejection, Repair, Values
from extraction_pipeline.extraction.columns import ColumnProfile
from extraction_pipeline.extraction.pages import PageSet
from extraction_pipeline.extraction.selectors.breakage import (
    Breakage,
    PageReport,
    check_page,
    report_on,
)
from extraction_pipeline.extraction.selectors.correcting import correct
from extraction_pipeline.extraction.selectors.examples import teach_examples, untaught_examples
from extraction_pipeline.extraction.selectors.healing.asking import Ask, SelectorRequest
from extraction_pipeline.extraction.selectors.healing.healer import PAGES_STUDIED, Healer
from extraction_pipeline.extraction.selectors.learner import Lesson, learn
from extraction_pipeline.extraction.selectors.learning.listings import varied_sample
from extraction_pipeline.extraction.selectors.page_reader import SelectorReader
from extraction_pipeline.extraction.selectors.reading.scopes import as_html
from extraction_pipeline.extraction.selectors.reading.templates import (
    TemplateResult,
    apply_template,
    row_values,
)
from extraction_pipeline.extraction.selectors.sample import open_pages
from extraction_pipeline.extraction.selectors.store import TemplateStore
from extraction_pipeline.extraction.selectors.stored import SelectorSet, Template, dump_selector_set
from extraction_pipeline.page import Page
from extraction_pipeline.sanitizing import record_key
from extraction_pipeline.sources import Schema

PAGES_ASKED_ABOUT = 2
FROM_MODEL = "from the values that the model read"

Labelled = Sequence[tuple[Page, list[Record]]]  # pages of one layout, each with trusted records


class Selectors:
    """Read pages, and learn and repair their selectors. It touches no network, disk or clock."""

    def __init__(self, schema: Schema, stored: dict[str, Any] | None = None) -> None:
        """Load the stored selectors. Raises SourceError for a selector that is not valid."""
        self._schema = schema
        self._store = TemplateStore(schema, stored)
        self._healer = Healer(self._store)
        self._rejected_examples: list[Rejection] | None = None
        self._readings: dict[str, Reading] = {}  # by URL
        self._grounded: dict[str, list[Values]] = {}  # by URL, the records that `learn` was given

    @property
    def repairs(self) -> list[Repair]:
        """Return the repairs made during this visit."""
        return self._store.repairs

    @property
    def state(self) -> SelectorSet:
        """Return all that is learned."""
        return self._store.state

    @property
    def learned(self) -> set[str]:
        """Return the fields that have locators in some template."""
        return {name for template in self._store.templates for name in template.rules}

    def dump(self) -> dict[str, Any]:
        """Return all that is learned, as stored. It stays equal until something more is learned."""
        return dump_selector_set(self._store.state)

    def wanted_examples(self) -> list[str]:
        """Return the URLs of the examples that have not been learned from yet."""
        return list(untaught_examples(self._store))

    def read(self, page: Page, known: Sequence[Values] = ()) -> Reading:
        """Read one page with no learning or repair. Many threads may call this at once.

        `known` has the values of the page's records at its last good reading.
        """
        return check_page(self._store, as_html(page), known).reading

    def read_pages(self, pages: PageSet) -> dict[str, Reading]:
        """Learn from new examples, read the pages, and repair without a model what has broken."""
        self._store.sample.draw_from(pages)
        if self._rejected_examples is None:
            self._rejected_examples = teach_examples(self._store, pages)
        # Many records lack these fields, so a new page that lacks one is not searched for it.
        # No page is read yet, so only the last known records decide that.
        rare = {
            name
            for name in self._schema.fields
            if not ColumnProfile.of(name, readings={}, pages=pages).is_usual
        }

        def read(urls: Sequence[str]) -> dict[str, PageReport]:
            return SelectorReader(self._store, pages.only(urls), rare).read_pages()

        if self._store.written.rules and not self._store.templates:
            # Learning comes first, so that the first visit is guarded like every later one.
            self._healer.heal(read(pages.urls[:PAGES_STUDIED]), pages, read)
        reports = read(pages.urls)
        # Suspects are marked as broken first, so that they are healed too. Healing reads pages
        # again, which replaces their reports, so the check is then repeated.
        self._withhold_suspects(reports, pages)
        self._healer.heal(reports, pages, read)
        self._withhold_suspects(reports, pages)
        self._fall_back_on_written(reports, pages)
        # Last, decide for each value that is still missing whether it is null or not extracted.
        self._healer.settle(reports)
        readings = {url: report.reading for url, report in reports.items()}
        for rejection in self._rejected_examples if readings else ():
            self._report_example(rejection, readings)
        self._readings.update(readings)
        return readings

    def learn(
        self, labelled: Labelled, pages: PageSet, how: str = FROM_MODEL, *, exact: bool = False
    ) -> bool:
        """Learn from pages with trusted records, and return True if anything was learned.

        `how` names the teacher in the log of repairs. With `exact`, the first page's records are
        its whole list, and a field is learned only if its locators give all of them back.
        """
        store, training_pages = self._store, []
        store.sample.draw_from(pages)
        for page, records in labelled:
            shown = [_as_shown(record) for record in records]
            self._grounded[page.url] = [record.values for record in shown]
            if shown:
                training_pages.append(store.training_page(as_html(page), varied_sample(shown)))
        if not training_pages:
            return False

        def drop_inexact(template: Template) -> None:
            read = apply_template(training_pages[0].page, template, self._schema)
            for name in _inexact_fields(self._schema, read, labelled[0][1]):
                template.rules.pop(name, None)

        return learn(store, Lesson(training_pages, how, revise=drop_inexact if exact else None))

    def correct(
        self,
        page: Page,
        record: Record,
        fields: Sequence[str],
        pages: PageSet,
        by_preset: Record | None = None,
    ) -> dict[str, str]:
        """Relearn `fields` from the user's corrected record. Later repairs must agree with it.

        `by_preset` is the record as a preset read it, with its key. Return the reason for each
        field that could not be learned.
        """
        self._store.sample.draw_from(pages)
        return correct(self._store, as_html(page), record, fields, pages, by_preset)

    def repair_with(self, ask: Ask, pages: PageSet, urls: Sequence[str]) -> bool:
        """Ask the model for a selector for each field that some pages leave unread."""
        store, repaired = self._store, False
        asked: set[str] = set()  # each field is asked about on one page at most
        for page in open_pages(pages, *urls[:PAGES_ASKED_ABOUT]):
            known, grounded = pages.known(page.url), self._grounded.get(page.url, [])
            request = SelectorRequest(store, store.training_page(page), known, grounded)
            reading = check_page(store, page, known).reading
            # Add what the visit's own reading withheld, which reading one page alone may not.
            unread = reading.unread | self._readings.get(page.url, reading).unread
            for name in [name for name in self._schema.fields if name in unread.keys() - asked]:
                is_shown = any(values.get(name) is not None for values in grounded)
                # An answer can be checked only against a value that the model read on this page, or
                # against the profile of a field that was learned before.
                if not store.is_pinned(name) and (is_shown or store.target(name).profile):
                    asked.add(name)
                    repaired |= request.run(ask, name)
        return repaired

    def _withhold_suspects(self, reports: dict[str, PageReport], pages: PageSet) -> None:
        """Withhold each text field whose selectors still match, but seem to mean something else."""
        readings = {url: report.reading for url, report in reports.items()}
        for name, target in self._store.targets.items():
            if not target.is_text or target.field.many or self._store.is_pinned(name):
                continue
            if why := ColumnProfile.of(name, readings, pages).text_fault(target.usual.samples):
                for report in (each for each in reports.values() if each.reading.records):
                    report.withhold(name, why, self._schema)
                    report.breakages[name] = Breakage("lost", why)

    def _fall_back_on_written(self, reports: dict[str, PageReport], pages: PageSet) -> None:
        """Read by the user's selectors each new page whose layout no template recognizes."""
        store = self._store
        for url, report in reports.items() if store.written.rules else ():
            if report.recognized or not report.breakages or pages.known(url):
                continue
            for page in open_pages(pages, url):
                result = store.apply(page, template=store.written)
                # A field's share is above zero if its selectors found it on the page.
                if any(result.shares.values()):
                    reports[url] = report_on(store, result, known=[])

    def _report_example(self, rejection: Rejection, readings: dict[str, Reading]) -> None:
        """Tell the user of an example value that taught nothing.

        If the field has no selectors, that is why it is unread. Otherwise the pages are read as
        before, and the value is listed among the rejections of its own page or of the first one.
        """
        name = rejection.path
        if self._store.rules(name):
            reading = readings.get(rejection.url) or next(iter(readings.values()))
            reading.rejections.append(rejection)
            return
        for reading in readings.values():
            if name in reading.unread:
                reading.unread[name] = rejection.reason
                if not reading.whole:
                    reading.problem = f"{name}: {rejection.reason}"


def _as_shown(record: Record) -> Record:
    """Return a record without the values that came from the source's context."""
    supplied = {name for name, evidence in record.evidence.items() if evidence.method == "context"}
    values = {name: value for name, value in record.values.items() if name not in supplied}
    return Record(record.url, values, record.evidence)


def _inexact_fields(schema: Schema, read: TemplateResult, records: list[Record]) -> set[str]:
    """Return the fields whose values differ from the records'. If the keys differ, return all."""
    url = read.page.url
    rows = (Record(url, row_values(row)) for row in read.rows)
    by_key = {record_key(schema, row): row.values for row in rows}
    if by_key.keys() != {record_key(schema, record) for record in records}:
        return set(schema.fields)
    return {
        name
        for record in records
        for name in record.values.keys() & schema.fields.keys()
        if by_key[record_key(schema, record)].get(name) != record.values[name]
    }
