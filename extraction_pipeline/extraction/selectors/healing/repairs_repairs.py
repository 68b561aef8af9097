"""Repair the selectors for a visit's broken pages without a model, within a budget."""

from collections import ChainMap, Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence

from extraction_pipeline.extraction.pages_pages import PageSet
from extraction_pipeline.extraction.selectors.breakage import MEND_PINNED, PageReport
from extraction_pipeline.extraction.selectors.healing.repairs import RecoveredPage, recover
from extraction_pipeline.extraction.selectors.healing.repairs_verifying import contradicted_fields
from extraction_pipeline.extraction.selectors.healing.values_hints import CLUES
from extraction_pipeline.extraction.selectors.learner import Lesson, learn
from extraction_pipeline.extraction.selectors.learning.templates_landmarks import is_same_layout
from extraction_pipeline.extraction.selectors.store import MOST_TEMPLATES, TemplateStore
from extraction_pipeline.extraction.selectors.store_sampling import document_of
from extraction_pipeline.extraction.selectors.stored import Template

# A search takes a hundred times as long as a reading, so a visit has only so many.
SEARCHES_PER_VISIT = 60
# How many pages with one symptom are searched in vain before that symptom is left alone.
SEARCHES_PER_BREAKAGE = 6
REPAIRS_PER_VISIT = 12
ROUNDS, PAGES_SAMPLED = 4, 30
# Pages that a repair is learned from, and further ones that it is tested on.
PAGES_STUDIED, PAGES_TESTED = 3, 5

UNSURE = "it is no longer where it was, and what may be it could not be confirmed"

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
        """Withhold each vanished field, unless the search for it found nothing like it."""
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
