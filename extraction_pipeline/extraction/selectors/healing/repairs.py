"""Repair the selectors for a visit's broken pages without a model, within a budget.

A field's profile is what it looked like when it was last known to be right: sample values, its
label, its tag and so on.
"""

from collections import ChainMap, Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from extraction_pipeline.common.records import Record, Values
from extraction_pipeline.extraction.pages import PageSet
from extraction_pipeline.extraction.selectors.breakage import MEND_PINNED, Breakage, PageReport
from extraction_pipeline.extraction.selectors.healing import values as clues
from extraction_pipeline.extraction.selectors.healing.lists import search_list
from extraction_pipeline.extraction.selectors.healing.records import RecordSearch, varied_sample
from extraction_pipeline.extraction.selectors.healing.values import (
    CLUES,
    FieldSearch,
    Hint,
    SearchResult,
    search_value,
)
from extraction_pipeline.extraction.selectors.learner import Lesson, learn
from extraction_pipeline.extraction.selectors.learning.templates import is_same_layout
from extraction_pipeline.extraction.selectors.learning.training import TrainingCase, TrainingPage
from extraction_pipeline.extraction.selectors.reading.checks import longest_text, violations
from extraction_pipeline.extraction.selectors.reading.roles import fits_role
from extraction_pipeline.extraction.selectors.reading.scopes import PageScope
from extraction_pipeline.extraction.selectors.reading.templates import (
    apply_template,
)
from extraction_pipeline.extraction.selectors.store import (
    MOST_TEMPLATES,
    TemplateStore,
    document_of,
)
from extraction_pipeline.extraction.selectors.stored import Template
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.page.dom.elements import letters_and_digits

# Try a repair on the pages at hand before it is kept.
# --------------------------------------------------------------------------------------------------


def contradicted_fields(
    store: TemplateStore,
    template: Template,
    documents: Iterable[PageScope],
    reports: Mapping[str, PageReport],
    pages: PageSet,
) -> list[str]:
    """Return the fields that a new template would misread on other pages, or against a correction.

    A field is misread if it differs from what the current templates read. It is also misread if
    pages where it ignores a last known value that is still shown outnumber, by two or more, the
    pages where it reads that value.
    """
    balance: Counter[str] = Counter()
    conflicts: set[str] = set()
    for document in () if store.schema.many else documents:
        url = document.page.url
        today = reports[url].reading.records if url in reports else []
        read = today[0].values if today else {}
        known = next(iter(pages.known(url)), {})
        extracted = apply_template(document, template, store.schema)
        for name, result in (
            extracted.rows[0].items() if extracted.rows and extracted.is_recognized else ()
        ):
            target = store.target(name)
            old = known.get(name)
            if result.state != "value" or target.field.many:
                continue
            if read.get(name) is not None and target.key(read[name]) != target.key(result.value):
                conflicts.add(name)
            elif old is not None and target.key(result.value) == target.key(old):
                balance[name] -= 1
            elif old is not None and _still_shown(document, target, old):
                balance[name] += 1
    names = conflicts | {name for name, against in balance.items() if against > 1}
    for url in dict.fromkeys(correction.url for correction in store.state.corrections):
        if corrected := document_of(pages, url):
            extracted = apply_template(corrected, template, store.schema)
            found = violations(store.state.corrections, extracted, store.schema)
            names.update(each.field for _, each in found if each.value is not None)
    return [name for name in names if not store.is_pinned(name)]


def _still_shown(document: PageScope, target: TargetField, value: object) -> bool:
    page = document.page
    return any(
        not (each.span or target.is_foreign(page, each.node, is_subject=True))
        and (not target.is_numeric or fits_role(document, each.node, value, target))
        for each in TrainingCase(document, value).visible(target, value)
    )


# Find the values of a broken page that can be trusted, and so be learned from.
# --------------------------------------------------------------------------------------------------

# If only a heading is found, the page may be an error page. To be trusted, it needs this share
# of the prose that the template's page had, and at least this many characters of prose.
SHARE_OF_PROSE, LEAST_PROSE = 0.15, 600


@dataclass
class RecoveredPage:
    """Hold the trusted records that were found on a broken page."""

    training: TrainingPage
    kinds: dict[str, None] = field(default_factory=dict)  # the clues that the values rest on
    suspicious: set[str] = field(default_factory=set)  # not found, and perhaps not absent either


def recover(
    store: TemplateStore, document: PageScope, report: PageReport, known: Sequence[Values]
) -> RecoveredPage:
    """Search a page for the fields that broke, and return what can be learned from.

    `known` has the values of the page's records at its last good reading.
    """
    # The user's selector says which place is meant, so no other pages are opened to compare.
    is_written = all(breakage.level == "new" for breakage in report.breakages.values())
    recovered = RecoveredPage(
        TrainingPage(document) if is_written else store.training_page(document)
    )
    read = [Record(each.url, _present(each.values)) for each in report.reading.records]
    sought = {name: breakage for name, breakage in report.breakages.items() if breakage.is_serious}
    if not sought:
        recovered.training.records, recovered.kinds = varied_sample(read), {"survivors": None}
    elif store.schema.many:
        _recover_listing(store, recovered, read, known)
    else:
        _recover_record(store, recovered, read, sought, known)
    return recovered


def _present(values: Values) -> Values:
    return {name: value for name, value in values.items() if value is not None}


def _recover_listing(
    store: TemplateStore, recovered: RecoveredPage, read: list[Record], known: Sequence[Values]
) -> None:
    schema = store.schema
    before = {longest_text(values, schema): values for values in known}
    now = {longest_text(record.values, schema): record.values for record in read}
    merged = {text: {**before.get(text, {}), **now.get(text, {})} for text in before | now}
    # The records that were not read, or not whole, are the ones to learn from.
    first = [text for text in before if len(now.get(text, ())) < len(_present(before[text]))]
    order = dict.fromkeys([*first[:6], *list(now)[:6], *merged])
    search = RecordSearch(store, recovered.training, [merged[text] for text in order])
    recovered.training.records = search.run()
    recovered.kinds, recovered.suspicious = search.kinds, search.suspicious


def _recover_record(
    store: TemplateStore,
    recovered: RecoveredPage,
    read: list[Record],
    sought: dict[str, Breakage],
    known: Sequence[Values],
) -> None:
    training = recovered.training
    values = dict(read[0].values) if read else {}
    results = {
        name: _with_caution(
            search_field(store, training, name, known, is_new_layout=not read),
            breakage,
            store.target(name),
        )
        for name, breakage in sought.items()
        if store.target(name).profile
    }
    for name, result in results.items():
        if result.value is not None and not _belongs_to_another(store, name, results, values):
            values[name] = result.value
            recovered.kinds.update(dict.fromkeys(result.kinds))
        elif result.is_suspicious or result.value is not None:
            recovered.suspicious.add(name)
    if values and (read or _has_substance(store, recovered, values, known)):
        training.records = [Record(training.url, values)]


def _with_caution(result: SearchResult, breakage: Breakage, target: TargetField) -> SearchResult:
    """Discard a result for a field whose element is there but empty, unless it is strong."""
    if not breakage.is_blank or not {"known", "successor"}.isdisjoint(result.kinds):
        return result
    if target.is_money and {"data", "place"} <= {*result.kinds}:
        return result  # both declared and shown
    # Any page has some text that resembles a text field, so only a leftover number is suspicious.
    is_left_over = target.is_numeric and (result.is_suspicious or result.value is not None)
    return SearchResult(is_suspicious=is_left_over or "data" in result.kinds)


def search_field(
    store: TemplateStore,
    training: TrainingPage,
    name: str,
    known: Sequence[Values],
    *,
    is_new_layout: bool,
    further: Sequence[Hint] = (),
) -> SearchResult:
    """Search one page for one field, by all the hints that there are."""
    target, document = store.target(name), training.document
    rules = store.rules(name)
    if target.field.selector and not is_new_layout:
        # Ignore confirming locators. They point at a copy of the value, such as an equal price
        # for members, which is not what the user's selector meant.
        rules = [replace(r, locators=[e for e in r.locators if not e.confirming]) for r in rules]
    hints = [*further, *clues.surviving_hints(rules, document, target)]
    hints += clues.metadata_hints(document, target)
    samples = list(target.profile.samples) if target.profile else []
    if known and (old := known[0].get(name)) not in (None, []):
        is_same = _is_same_item(document, longest_text(known[0], store.schema))
        hints.insert(0, Hint(old, "known" if is_same else "earlier"))
        samples += old if isinstance(old, list) else [old]
    search = FieldSearch(training.document, target, hints, samples, is_new_layout, training.alike)
    return search_list(search) if target.field.many else search_value(search)


def _is_same_item(document: PageScope, text: str) -> bool:
    """Return True if the page is still about the known record, and does not just link to it.

    A site may reuse a URL for another item.
    """
    return not text or any(
        place is document.heading
        or not (document.is_aside(place) or any(each.tag == "a" for each in place.wrappers()))
        for place in document.index.enclosing(letters_and_digits(text), document.elements[:1])
    )


def _belongs_to_another(
    store: TemplateStore, name: str, results: dict[str, SearchResult], values: Values
) -> bool:
    """Return True if another field has the same value, and did not share it before.

    The field with more kinds of clue keeps the value.
    """
    result, target = results[name], store.target(name)
    others = values | {other: each.value for other, each in results.items() if other != name}
    for other, value in others.items():
        if other == name or other not in store.schema.fields or value != result.value:
            continue
        ours = target.profile
        theirs = store.target(other).profile
        did_before = ours and theirs and ours.samples[:1] == theirs.samples[:1]
        is_surer = other in results and len(result.kinds) > len(results[other].kinds)
        if not (did_before or is_surer):
            return True
    return False


def _has_substance(
    store: TemplateStore, recovered: RecoveredPage, values: Values, known: Sequence[Values]
) -> bool:
    """Return False if the values may be only the heading of an error or a category page."""
    is_more = len(values) > 1 or not all(isinstance(value, str) for value in values.values())
    if is_more or recovered.kinds.keys() & {"known", "data"}:
        return True
    if any(store.target(name).is_money for name in values):
        return not recovered.training.document.page.groups.lists_offers
    had = [name for name in store.schema.fields if known and known[0].get(name) is not None]
    if any(store.target(name).is_numeric for name in had):
        return False
    usual = min(template.prose for template in store.templates)
    return recovered.training.document.prose >= max(LEAST_PROSE, SHARE_OF_PROSE * usual)


# Repair the selectors for a visit's broken pages without a model, within a budget.
# --------------------------------------------------------------------------------------------------

# A search takes a hundred times as long as a reading, so a visit has only so many.
SEARCHES_PER_VISIT = 60
# How many pages with one symptom are searched in vain before that symptom is left alone.
SEARCHES_PER_BREAKAGE = 6
REPAIRS_PER_VISIT = 12
# Rounds of repair and rereading, and the pages of each symptom that a round works on.
ROUNDS, PAGES_SAMPLED = 4, 30
# Pages that a repair is learned from, and further ones that it is tested on.
PAGES_STUDIED, PAGES_TESTED = 3, 5

UNSURE = "it is no longer where it was, and what may be it could not be confirmed"

# How a page broke: its template's number, whether it was recognized, and each (field, level).
Symptom = tuple[int, bool, tuple[tuple[str, str], ...]]


class Healer:
    """Search broken pages and learn new templates from them, for one visit."""

    def __init__(self, store: TemplateStore) -> None:
        self.store = store
        self._searched: set[tuple[str, Symptom]] = set()
        self._in_vain: Counter[Symptom] = Counter()
        self._repairs = 0
        # For each field, whether it may still be on a page that was searched for it.
        self._suspicions: dict[str, dict[str, bool]] = {}

    def heal(
        self,
        reports: dict[str, PageReport],
        pages: PageSet,
        read_again: Callable[[Sequence[str]], dict[str, PageReport]],
    ) -> None:
        """Repair what can be repaired, and replace `reports` in place with the new readings."""
        # Rereading every broken page is slow, so a round first repairs all that a sample shows.
        for _ in range(ROUNDS):
            sample = self._sample(reports, pages)
            repairs = self._repairs
            while batch := self._next_batch(sample, pages):
                if self._repair(batch, ChainMap(sample, reports), pages):
                    self._repairs += 1
                    sample.update(read_again([url for url in sample if sample[url].breakages]))
            reports.update(sample)
            if self._repairs == repairs:
                return
            rest = [url for url in reports if reports[url].breakages and url not in sample]
            reports.update(read_again(rest))

    def _sample(self, reports: dict[str, PageReport], pages: PageSet) -> dict[str, PageReport]:
        """Return some pages of each symptom, those with known records first."""
        by_symptom: dict[Symptom, list[str]] = defaultdict(list)
        for url, report in reports.items():
            if report.breakages:
                by_symptom[_symptom(report)].append(url)
        return {
            url: reports[url]
            for urls in by_symptom.values()
            for url in sorted(urls, key=lambda url: not pages.known(url))[:PAGES_SAMPLED]
        }

    def settle(self, reports: dict[str, PageReport]) -> None:
        """Withhold each "gone" field that may still be on the page. The others become null.

        A page that was not searched is doubted if the field may be on any page that was.
        """
        for url, report in reports.items():
            for name, breakage in report.breakages.items():
                searched = self._suspicions.get(name, {})
                if breakage.level == "gone" and searched.get(url, any(searched.values())):
                    mend = (MEND_PINNED,) if self.store.is_pinned(name) else ()
                    report.withhold(name, UNSURE, self.store.schema, *mend)

    def _next_batch(self, reports: dict[str, PageReport], pages: PageSet) -> list[str]:
        """Return the pages of one symptom: serious ones first, then those with known records."""
        if len(self._searched) >= SEARCHES_PER_VISIT or self._repairs >= REPAIRS_PER_VISIT:
            return []
        waiting = {
            url: symptom
            for url, report in reports.items()
            if report.breakages
            and (url, symptom := _symptom(report)) not in self._searched
            and self._in_vain[symptom] < SEARCHES_PER_BREAKAGE
            and (report.is_serious or len(self.store.templates) < MOST_TEMPLATES / 2)
        }
        urls = sorted(waiting, key=lambda url: (not reports[url].is_serious, not pages.known(url)))
        return [url for url in urls if waiting[url] == waiting[urls[0]]]

    def _repair(self, batch: list[str], reports: Mapping[str, PageReport], pages: PageSet) -> bool:
        """Teach the values found on a batch's first pages, and return True if that repaired it."""
        report = reports[batch[0]]
        if recovered := self._recover(batch[:PAGES_STUDIED], reports, pages):
            first = recovered[0].training
            others = batch[PAGES_STUDIED : PAGES_STUDIED + PAGES_TESTED]

            def drop_contradicted(template: Template) -> None:
                tested = [*filter(None, (document_of(pages, url) for url in others)), *first.alike]
                for name in contradicted_fields(self.store, template, tested, reports, pages):
                    del template.rules[name]

            clues = dict.fromkeys(CLUES[kind] for each in recovered for kind in each.kinds)
            lesson = Lesson(
                [each.training for each in recovered],
                f"without a model, by {', '.join(clues)}",
                faults=report.breakages,
                is_new_layout=not report.recognized,
                known=pages.known(first.url),
                revise=drop_contradicted,
            )
            if learn(self.store, lesson):
                return True
        self._in_vain[_symptom(report)] += 1
        return False

    def _recover(
        self, urls: list[str], reports: Mapping[str, PageReport], pages: PageSet
    ) -> list[RecoveredPage]:
        """Search the first page and, if that finds anything, the next ones of its layout."""
        found: list[RecoveredPage] = []
        self._searched.add((urls[0], _symptom(reports[urls[0]])))
        for url in urls:
            if not (document := document_of(pages, url)):
                break
            report = reports[url]
            recovered = recover(self.store, document, report, pages.known(url))
            records = recovered.training.records
            names = {name for name in report.breakages if any(name in r.values for r in records)}
            for name in report.breakages:
                is_suspicious = name in names or name in recovered.suspicious
                self._suspicions.setdefault(name, {})[url] = is_suspicious
            if not (names or found):
                break
            if names and is_same_layout(
                (found or [recovered])[0].training.document, recovered.training.document
            ):
                found.append(recovered)
        return found


def _symptom(report: PageReport) -> Symptom:
    """Return what pages that broke in the same way have in common."""
    levels = tuple((name, breakage.level) for name, breakage in report.breakages.items())
    return report.template if report.recognized else 0, report.recognized, levels
