"""Repair the selectors for a visit's broken pages without a model, within a budget.

`Selectors` calls this with a report on every page. Pages that broke in the same way are repaired
together: a few are searched for their values, locators are learned from those and tried on a few
more, and then the rest are read again. So three searched pages can repair thousands.

A report has a `Breakage` for each broken field, and its `symptom` is equal for pages that broke in
the same way. It is "serious" if some field gave no value. A "gone" field seems absent where a value
was expected, and a "new" one was read by the user's selector but is not learned yet.
"""

from collections import ChainMap, Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence

from extraction_pipeline.extraction.pages import PageSet
from extraction_pipeline.extraction.selectors.breakage import PageReport, advice_for
from extraction_pipeline.extraction.selectors.healing.recovery import Recovery
from extraction_pipeline.extraction.selectors.healing.search import CLUES
from extraction_pipeline.extraction.selectors.learner import Lesson, learn
from extraction_pipeline.extraction.selectors.learning.training import TrainingPage, find_visible
from extraction_pipeline.extraction.selectors.reading.roles import fits_role
from extraction_pipeline.extraction.selectors.reading.scopes import page_scope
from extraction_pipeline.extraction.selectors.reading.templates import apply_template
from extraction_pipeline.extraction.selectors.sample import is_same_layout, open_pages
from extraction_pipeline.extraction.selectors.store import MOST_TEMPLATES, TemplateStore, violations
from extraction_pipeline.extraction.selectors.stored import Template
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.page import Page

# A search takes a hundred times as long as a reading, so a visit has only so many.
SEARCHES_PER_VISIT = 60
# How many pages with one symptom are searched in vain before that symptom is left alone.
SEARCHES_PER_SYMPTOM = 6
REPAIRS_PER_VISIT = 12
# Rounds of repair and rereading, and the pages of each symptom that a round works on.
ROUNDS, PAGES_SAMPLED = 4, 30
# Pages that a repair is learned from, and further ones that it is tested on.
PAGES_STUDIED, PAGES_TESTED = 3, 5

UNSURE = "it is no longer where it was, and what may be it could not be confirmed"

Reports = Mapping[str, PageReport]  # by URL


class Healer:
    """Search broken pages and learn new templates from them, for one visit."""

    def __init__(self, store: TemplateStore) -> None:
        self._store = store
        self._searched: set[tuple[str, object]] = set()  # each URL with the symptom that it had
        self._in_vain: Counter[object] = Counter()  # searches, by symptom
        self._repairs = 0
        # By field and then by searched URL, whether the field may still be on that page.
        self._suspicions: dict[str, dict[str, bool]] = defaultdict(dict)

    def heal(
        self,
        reports: dict[str, PageReport],
        pages: PageSet,
        read: Callable[[Sequence[str]], Reports],
    ) -> None:
        """Repair what can be repaired, and replace `reports` in place by calling `read` again."""
        # Rereading every broken page is slow, so a round first repairs all that a sample shows.
        for _ in range(ROUNDS):
            sample = _sample(reports, pages)
            repairs = self._repairs
            while batch := self._next_batch(sample, pages):
                if self._repair(batch, ChainMap(sample, reports), pages):
                    self._repairs += 1
                    sample.update(read([url for url in sample if sample[url].breakages]))
                else:
                    self._in_vain[sample[batch[0]].symptom] += 1
            reports.update(sample)
            if self._repairs == repairs:
                return
            reports.update(read([u for u in reports if reports[u].breakages and u not in sample]))

    def settle(self, reports: Reports) -> None:
        """Withhold each "gone" field that may still be on its page. The others become null.

        A page that was not searched is doubted if the field may be on any page that was.
        """
        for url, report in reports.items():
            for name, breakage in report.breakages.items():
                searched = self._suspicions[name]
                if breakage.level == "gone" and searched.get(url, any(searched.values())):
                    report.withhold(name, UNSURE, self._store.schema, advice_for(self._store, name))

    def _next_batch(self, reports: Reports, pages: PageSet) -> list[str]:
        """Return the pages of one symptom: serious ones first, then those with known records."""
        if len(self._searched) >= SEARCHES_PER_VISIT or self._repairs >= REPAIRS_PER_VISIT:
            return []
        # A page that was read despite its breakages is repaired only while under half of the room
        # for templates is used, since a full store drops its oldest template.
        has_room = len(self._store.templates) < MOST_TEMPLATES / 2
        urls = [
            url
            for url, report in reports.items()
            if report.breakages and (report.is_serious or has_room)
            if (url, report.symptom) not in self._searched
            if self._in_vain[report.symptom] < SEARCHES_PER_SYMPTOM
        ]
        urls.sort(key=lambda url: (not reports[url].is_serious, not pages.known(url)))
        return [url for url in urls if reports[url].symptom == reports[urls[0]].symptom]

    def _repair(self, batch: list[str], reports: Reports, pages: PageSet) -> bool:
        """Teach the values found on a batch's first pages, and return True if that repaired it."""
        report = reports[batch[0]]
        self._searched.add((batch[0], report.symptom))
        if not (recovered := self._recover(batch[:PAGES_STUDIED], reports, pages)):
            return False
        first = recovered[0].training

        def drop_contradicted(template: Template) -> None:
            others = open_pages(pages, *batch[PAGES_STUDIED : PAGES_STUDIED + PAGES_TESTED])
            # `alike` has the sampled pages of the same layout, whether broken or not.
            for name in self._contradicted(template, [*others, *first.alike], reports, pages):
                # A pinned field keeps its rule, as the user has forbidden repairs of it.
                if not self._store.is_pinned(name):
                    del template.rules[name]

        clues = dict.fromkeys(CLUES[kind] for each in recovered for kind in each.kinds)
        lesson = Lesson(
            [each.training for each in recovered],
            f"without a model, by {', '.join(clues)}",
            faults=report.breakages,
            is_new_layout=not report.recognized,
            known=pages.known(first.page.url),
            revise=drop_contradicted,
        )
        return learn(self._store, lesson)

    def _recover(self, urls: list[str], reports: Reports, pages: PageSet) -> list[Recovery]:
        """Search the first page and, if that finds anything, the next ones of its layout."""
        found: list[Recovery] = []
        for page in open_pages(pages, *urls):
            breakages = reports[page.url].breakages
            # The user's selector says which place is meant, so no pages are opened to compare.
            is_written = all(breakage.level == "new" for breakage in breakages.values())
            training = TrainingPage(page) if is_written else self._store.training_page(page)
            recovery = Recovery(self._store, training, pages.known(page.url))
            recovery.run(reports[page.url])
            names = {name for each in training.records for name in each.values if name in breakages}
            for name in breakages:
                # A field may still be on the page if the search found it, or something like it.
                self._suspicions[name][page.url] = name in names | recovery.suspicious
            if names and (not found or is_same_layout(found[0].training.page, page)):
                found.append(recovery)
            if not found:
                break
        return found

    def _contradicted(
        self, template: Template, tested: list[Page], reports: Reports, pages: PageSet
    ) -> set[str]:
        """Return the fields that a new template would misread on other pages.

        A field is misread if it differs from what the current templates read, or repeats a value
        that the user corrected. It is also misread if it ignores a last known value that is still
        shown on at least two more pages than it reads that value on.
        """
        schema, corrections = self._store.schema, self._store.state.corrections
        names: set[str] = set()
        # By field, the pages that still show the last known value though the template reads
        # another, less the pages on which it reads that value.
        ignored: Counter[str] = Counter()
        # A listing is checked only against the corrections.
        for page in () if schema.many else tested:
            result = apply_template(page, template, schema)
            records = reports[page.url].reading.records if page.url in reports else []
            today = records[0].values if records else {}
            known = next(iter(pages.known(page.url)), {})
            for name in template.rules if result.is_recognized else ():
                target, old = self._store.target(name), known.get(name)
                if target.field.many or not (values := result.values(name)):
                    continue
                if today.get(name) is not None and target.key(today[name]) != target.key(values[0]):
                    names.add(name)
                elif target.key(old) == target.key(values[0]):
                    ignored[name] -= 1
                elif old is not None and _still_shows(page, target, old):
                    ignored[name] += 1
        for page in open_pages(pages, *{correction.url for correction in corrections}):
            found = violations(corrections, apply_template(page, template, schema), schema)
            names.update(each.field for _, each in found if each.value is not None)
        return names | {name for name, count in ignored.items() if count > 1}


def _sample(reports: Reports, pages: PageSet) -> dict[str, PageReport]:
    """Return some broken pages of each symptom, those with known records first."""
    by_symptom: dict[object, list[str]] = defaultdict(list)
    for url, report in reports.items():
        if report.breakages:
            by_symptom[report.symptom].append(url)
    return {
        url: reports[url]
        for urls in by_symptom.values()
        for url in sorted(urls, key=lambda url: not pages.known(url))[:PAGES_SAMPLED]
    }


def _still_shows(page: Page, target: TargetField, value: object) -> bool:
    """Return True if a page shows a value by itself, in its own content and the field's role."""
    scope = page_scope(page)
    return any(
        # `span` is set if the value is only a part of a longer text. `is_foreign` finds places such
        # as a sidebar, and `is_subject` tells it that the whole page is about one record.
        not (each.span or target.is_foreign(page, each.node, is_subject=True))
        and (not target.is_numeric or fits_role(scope, each.node, value, target))
        for each in find_visible(scope, target, value)
    )
