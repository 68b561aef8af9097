"""Repairing a visit's troubled pages without a model, within a budget."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from extraction_pipeline.extraction.selectors.healing.diagnosis import Diagnosis, diagnose
from extraction_pipeline.extraction.selectors.healing.verifying import (
    contradicted_fields,
    is_improvement,
)
from extraction_pipeline.extraction.selectors.learning.landmarks import is_same_layout
from extraction_pipeline.extraction.selectors.learning.templates import learn_template
from extraction_pipeline.extraction.selectors.library import MOST_TEMPLATES, Library
from extraction_pipeline.extraction.selectors.outcomes import MEND_PINNED, Outcome
from extraction_pipeline.extraction.selectors.pages import Pages, view_of
from extraction_pipeline.extraction.selectors.reading.sheets import Sheet, read_sheet
from extraction_pipeline.extraction.selectors.state import Template

# A search takes a hundred times as long as a reading, so a visit has only so many.
SEARCHES_PER_VISIT = 60
# For one trouble of one template: how many pages are searched in vain before it is left alone.
SEARCHES_PER_TROUBLE = 6
REPAIRS_PER_VISIT = 12
ROUNDS, PAGES_SAMPLED = 4, 30
# Pages that a repair is learned from, and further ones that it is tested on.
PAGES_STUDIED, PAGES_TESTED = 3, 5

UNSURE = "it is no longer where it was, and what may be it could not be confirmed"
_CLUE_NAMES = {
    "known": "last known values",
    "survivors": "surviving locators",
    "written": "the written selector",
    "data": "JSON-LD",
    "meta": "meta tags",
    "state": "embedded JSON",
    "markup": "element names",
    "label": "labels",
    "successor": "the struck-out old value",
    "only": "being the only candidate",
    "place": "nearness to the heading",
    "shape": "the shape of values",
    "wording": "usual words",
}

Complaint = tuple[int, bool, tuple[tuple[str, str], ...]]


class Healer:
    """Lives for one visit."""

    def __init__(self, library: Library) -> None:
        self.library = library
        self._searched: set[tuple[str, Complaint]] = set()
        self._in_vain: Counter[Complaint] = Counter()
        self._repairs = 0
        # For each field, whether it may still be on a page that was searched for it.
        self._suspicions: dict[str, dict[str, bool]] = {}

    def heal(
        self,
        outcomes: dict[str, Outcome],
        pages: Pages,
        read_again: Callable[[Sequence[str]], dict[str, Outcome]],
    ) -> None:
        """Improves `outcomes` in place."""
        # Reading every troubled page again is dear, so a round first mends all that a sample shows.
        for _ in range(ROUNDS):
            sample, repairs = self._sample(outcomes, pages), self._repairs
            while batch := self._next_batch(sample, pages):
                if self._repair(batch, sample, pages):
                    self._repairs += 1
                    sample.update(read_again([url for url in sample if sample[url].troubles]))
            outcomes.update(sample)
            if self._repairs == repairs:
                return
            rest = [url for url in outcomes if outcomes[url].troubles and url not in sample]
            outcomes.update(read_again(rest))

    def _sample(self, outcomes: dict[str, Outcome], pages: Pages) -> dict[str, Outcome]:
        """Some pages of each complaint, those with a history first."""
        by_complaint: dict[Complaint, list[str]] = defaultdict(list)
        for url, outcome in outcomes.items():
            if outcome.troubles:
                by_complaint[_complaint(outcome)].append(url)
        return {
            url: outcomes[url]
            for urls in by_complaint.values()
            for url in sorted(urls, key=lambda url: not pages.known(url))[:PAGES_SAMPLED]
        }

    def settle(self, outcomes: dict[str, Outcome]) -> None:
        """A field that vanished is absent only if the search for it found nothing like it."""
        for url, outcome in outcomes.items():
            for name, trouble in outcome.troubles.items():
                searched = self._suspicions.get(name, {})
                if trouble.level == "gone" and searched.get(url, any(searched.values())):
                    mend = (MEND_PINNED,) if self.library.is_pinned(name) else ()
                    outcome.withhold(name, UNSURE, self.library.schema, *mend)

    def _next_batch(self, outcomes: dict[str, Outcome], pages: Pages) -> list[str]:
        """Pages with one complaint: the gravest first, and of those the ones with a history."""
        if len(self._searched) >= SEARCHES_PER_VISIT or self._repairs >= REPAIRS_PER_VISIT:
            return []
        waiting = {
            url: complaint
            for url, outcome in outcomes.items()
            if outcome.troubles
            and (url, complaint := _complaint(outcome)) not in self._searched
            and self._in_vain[complaint] < SEARCHES_PER_TROUBLE
            and (outcome.is_grave or len(self.library.templates) < MOST_TEMPLATES / 2)
        }
        urls = sorted(waiting, key=lambda url: (not outcomes[url].is_grave, not pages.known(url)))
        return [url for url in urls if waiting[url] == waiting[urls[0]]]

    def _repair(self, batch: list[str], outcomes: dict[str, Outcome], pages: Pages) -> bool:
        outcome = outcomes[batch[0]]
        diagnoses = self._diagnoses(batch[:PAGES_STUDIED], outcomes, pages)
        if diagnoses:
            first, library = diagnoses[0].lesson, self.library
            known = pages.known(first.url)
            before = library.sheet(first.view, known)
            if template := self._learn(before, outcome, diagnoses):
                others = batch[PAGES_STUDIED : PAGES_STUDIED + PAGES_TESTED]
                for name in contradicted_fields(library, template, others, pages):
                    del template.rules[name]
                after = read_sheet(first.view, template, library.schema, known)
                if is_improvement(before, after, outcome):
                    self._keep(before, after, outcome, diagnoses, pages)
                    return True
        self._in_vain[_complaint(outcome)] += 1
        return False

    def _diagnoses(
        self, urls: list[str], outcomes: dict[str, Outcome], pages: Pages
    ) -> list[Diagnosis]:
        """Of the first page, if anything is found on it, and of the next ones in its layout."""
        found: list[Diagnosis] = []
        self._searched.add((urls[0], _complaint(outcomes[urls[0]])))
        for url in urls:
            if not (view := view_of(pages, url)):
                break
            outcome = outcomes[url]
            diagnosis = diagnose(self.library, view, outcome, pages.known(url))
            records = diagnosis.lesson.records
            names = {name for name in outcome.troubles if any(name in r.values for r in records)}
            for name in outcome.troubles:
                is_suspicious = name in names or name in diagnosis.suspicious
                self._suspicions.setdefault(name, {})[url] = is_suspicious
            if not (names or found):
                break
            if names and is_same_layout(
                (found or [diagnosis])[0].lesson.outline, diagnosis.lesson.outline
            ):
                found.append(diagnosis)
        return found

    def _learn(
        self, before: Sheet, outcome: Outcome, diagnoses: list[Diagnosis]
    ) -> Template | None:
        library, old = self.library, before.template
        base = library.blank_template()
        is_familiar = outcome.recognized and outcome.template == old.number > 0
        names = list(outcome.troubles if is_familiar else library.schema.fields)
        if is_familiar and all(
            name not in old.rules or not old.rules[name].golden for name in names
        ):
            base = old  # nothing that it has learned is lost by adding to it
        elif is_familiar:
            base = replace(old, number=base.number, url="")
        if library.schema.many and base is not old and outcome.is_grave:
            names = list(library.schema.fields)
            base.records = base.records if outcome.reading.whole else None
        names = [name for name in names if not _is_frozen(library, name, base)]
        lessons = [diagnosis.lesson for diagnosis in diagnoses]
        return learn_template(base, lessons, library.schema, library.targets, names, library.given)

    def _keep(
        self,
        before: Sheet,
        after: Sheet,
        outcome: Outcome,
        diagnoses: list[Diagnosis],
        pages: Pages,
    ) -> None:
        kinds = dict.fromkeys(kind for each in diagnoses for kind in each.kinds)
        how = f"without a model, by {', '.join(_CLUE_NAMES[kind] for kind in kinds)}"
        why = {name: each.why for name, each in outcome.troubles.items() if each.level != "new"}
        if why:
            known = pages.known(diagnoses[0].lesson.url)
            self.library.record_repair(before, after, known, why, how)
        self.library.keep(after.template)


def _is_frozen(library: Library, name: str, base: Template) -> bool:
    """A pinned selector is never replaced, though what it matches is remembered."""
    is_unmatched = name in base.rules and base.rules[name].golden is None
    return library.is_pinned(name) and not is_unmatched


def _complaint(outcome: Outcome) -> Complaint:
    levels = tuple((name, trouble.level) for name, trouble in outcome.troubles.items())
    return outcome.template * outcome.recognized, outcome.recognized, levels
