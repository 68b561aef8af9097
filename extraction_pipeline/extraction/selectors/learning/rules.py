"""Choose one field's locators, from all that lead to a place with its trusted value.

The steps are:

1. Propose the places that show the value, each with its locators.
2. Test every locator on all trusted values, and on other pages of the layout.
3. Take the most prominent place with accurate locators as the field's "home".
4. Keep the home's best locator of each kind, since one redesign seldom breaks every kind.
5. Keep a few locators to other places, to confirm the value.

A `case` is the field's trusted value in one record, and its `alike` pages are others of the same
layout, whose values are not known. A rule's `own` locators are those that do not only confirm. A
"pinned" field's selector is used as written. A locator's `weight` is what its vote counts for, so
the "heaviest" is the most trusted. The `origin` of a ranked candidate is its `Placement`.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from msgspec import structs

from extraction_pipeline.extraction.ranking import Candidate, rank, weights
from extraction_pipeline.extraction.selectors.learning import scalars
from extraction_pipeline.extraction.selectors.learning.lists import list_placements
from extraction_pipeline.extraction.selectors.learning.metadata import metadata_locators
from extraction_pipeline.extraction.selectors.learning.profiles import find_lookalikes, profile_of
from extraction_pipeline.extraction.selectors.learning.prominence import label_score
from extraction_pipeline.extraction.selectors.learning.scalars import Placement
from extraction_pipeline.extraction.selectors.learning.training import TrainingCase
from extraction_pipeline.extraction.selectors.reading.hits import Hit, apply_locator, read_value
from extraction_pipeline.extraction.selectors.reading.scopes import page_scope
from extraction_pipeline.extraction.selectors.reading.voting import vote_on_field
from extraction_pipeline.extraction.selectors.shapes import PLAUSIBLE, resemblance
from extraction_pipeline.extraction.selectors.stored import FieldRule, Locator
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.extraction.selectors.written import declaration
from extraction_pipeline.page import Page
from extraction_pipeline.page.comparing import FEWEST_PAGES
from extraction_pipeline.page.search import Occurrence

# Locators are derived from this many cases, and tested on this many.
CASES_STUDIED, CASES_TESTED = 3, 30
# A locator's accuracy is its mean score: 1 for a right value, 0 for none, WRONG for a wrong one.
WRONG, LEAST_ACCURACY = -0.5, 0.3
# A list that shares less than this with the trusted one is another list.
LEAST_OVERLAP = 0.75
# Locators that are this much less accurate than the best are left out.
TOLERANCE = 0.02
# A number's accuracy is multiplied by this if its locator also matches other numbers.
BY_CHANCE = 0.75
MOST_LOCATORS, MOST_CONFIRMING, MOST_VARIANTS = 5, 3, 3


class AmbiguousExampleError(Exception):
    """Say that a lone trusted value stands in two places, and that either could be the field."""


def learn_rule(cases: Sequence[TrainingCase], given: Locator | None = None) -> FieldRule | None:
    """Learn a field's rule from its trusted values, or return None if nothing finds them.

    `given` is a selector from the user or the model, which is kept if it gives the values.
    """
    cases = cases[:CASES_TESTED]
    if not (rule := _learn_variant(cases, given)):
        return None
    target = replace(cases[0].target, profile=rule.profile)
    # A field may have several forms, as a price has in a sale. Learn one from the cases left over.
    most_variants = 1 if target.field.pinned else MOST_VARIANTS
    for variant in range(1, most_variants):  # variant 0 is the one just learned
        unread = [
            each for each in cases if vote_on_field(rule, each.scope, target).state != "value"
        ]
        try:
            other = _learn_variant(unread)
        except AmbiguousExampleError:
            break
        if not other:
            break
        # Keep only the locators that give no wrong value in a case that is already read.
        trials = [_Trial([case], target) for case in cases if case not in unread]
        harmless = [each for each in other.own if all(t.accuracy(each) >= 0 for t in trials)]
        rule.locators += [structs.replace(each, variant=variant) for each in harmless]
    if target.is_text and target.usual.label and not (given or target.field.many):
        _prefer_label_of_its_name(rule, cases)
    if target.is_numeric and not target.field.many and rule.profile:
        rule.profile.lookalikes = find_lookalikes(rule.locators, cases, target)
    return rule


def _prefer_label_of_its_name(rule: FieldRule, cases: Sequence[TrainingCase]) -> None:
    """Put a label that equals the field's name first, if only pages without an example have it.

    A user may give the "Model" as the `sku` because the example page has no "SKU". On pages that do
    have a "SKU", they want that. The rule's earlier locators become fallbacks.
    """
    target = TargetField(cases[0].target.name, cases[0].target.field)

    def labelled_value(page: Page) -> str | None:
        for label, value, *_ in page.content.labels.pairs:
            is_one_word = " " not in label
            is_named = is_one_word and label_score(label, target) == 1
            if is_named and resemblance(value, target, [cases[0].value]) >= PLAUSIBLE:
                return value
        return None

    if not cases[0].alike or any(labelled_value(case.page) for case in cases):
        return
    values = {page: labelled_value(page) for page in cases[0].alike}
    shown = [
        TrainingCase(page_scope(page), target, value) for page, value in values.items() if value
    ]
    better = _learn_variant(shown) if len(shown) > 1 else None
    if better and (labels := [each for each in better.locators if each.kind == "label"]):
        rule.locators = [labels[0], *as_fallbacks(rule, first_variant=1)]


def as_fallbacks(rule: FieldRule, first_variant: int) -> list[Locator]:
    """Return a rule's own locators as fallbacks, with variants numbered from `first_variant`."""
    return [structs.replace(e, fallback=True, variant=first_variant + e.variant) for e in rule.own]


def _learn_variant(cases: Sequence[TrainingCase], given: Locator | None = None) -> FieldRule | None:
    """Learn the locators for the one form of a field that suits the cases best."""
    places = {case: found for case in cases[:CASES_STUDIED] if (found := _placements(case, given))}
    if not places:
        return None
    first = next(iter(places))
    # Test with a profile, since its flags and yes/no phrases affect what a locator reads.
    profile = profile_of(cases, first, places[first][0].occurrence)
    trial = _Trial(cases, replace(first.target, profile=profile), first.alike)
    ranked = {case: trial.rank_places(found, case) for case, found in places.items()}
    if len(cases) == 1:
        trial.check_runner_up(ranked[first])
    homes = {case: found[0].origin for case, found in ranked.items()}
    if not (own := trial.best_of_each_kind([e for home in homes.values() for e in home.locators])):
        return None
    others = (each for case in places for each in places[case] if not _is_same(each, homes[case]))
    elsewhere = trial.by_accuracy([locator for each in others for locator in each.locators])
    # The profile describes the first case whose home has the heaviest locator.
    case = max(homes, key=lambda case: own[0] in homes[case].locators)
    locators = [trial.as_observed(each, cases) for each in own] + _confirming(elsewhere, own)
    profile = profile_of(cases, case, homes[case].occurrence)
    return FieldRule(declaration(first.target.field), locators, profile)


def _placements(case: TrainingCase, given: Locator | None) -> list[Placement]:
    """Return the places that have a case's value: where `given` points, visible, and metadata."""
    many = case.target.field.many
    element = case.page.full_outline.element_of(case.node)
    if given and case.target.field.pinned:
        return [Placement(Occurrence(element, element.text) if element else None, {}, [given])]
    places = list_placements(case) if many else scalars.scalar_placements(case)
    for locator in metadata_locators(case, is_shown=bool(places or element)):
        places.append(Placement(None, {"unseen": 1, "metadata": locator.weight}, [locator]))
    if not given:
        return places
    # `case.node` is where `given` finds the value. Without one, `given` is tried with every place.
    if case.node is None:
        places = places or [Placement(None, {}, [])]
        return [each._replace(locators=[given, *each.locators]) for each in places]
    # Other places can now only confirm the value, which a mention within a text does badly.
    places = [each for each in places if not each.features.get("mention")]
    occurrence = Occurrence(element, element.text, attribute=given.attribute) if element else None
    same = (each for each in places if each.occurrence and each.occurrence.element is element)
    others = [locator for each in same for locator in each.locators]
    if occurrence and not many:
        others = list(scalars.occurrence_locators(occurrence, case))
    return [Placement(occurrence, {"given": 1}, [given, *others]), *places]


class _Trial:
    """Test locators on the trusted values, and compare what they read on `alike` pages."""

    def __init__(
        self, cases: Sequence[TrainingCase], target: TargetField, alike: Sequence[Page] = ()
    ) -> None:
        self._cases, self._target = cases, target
        self._alike = alike if len(alike) >= FEWEST_PAGES else ()
        self.accuracy = cache(self._accuracy)
        self._hit = cache(self._apply)
        self._column = cache(self._read_alike_pages)

    def rank_places(
        self, places: list[Placement], case: TrainingCase
    ) -> list[Candidate[Placement]]:
        """Rank the places whose locators do best on the trusted values, most prominent first."""
        accuracies = [max(map(self.accuracy, each.locators), default=-1.0) for each in places]
        least = max(accuracies) - TOLERANCE
        good = [
            each for each, accuracy in zip(places, accuracies, strict=True) if accuracy >= least
        ]
        candidates = []
        for place in good:
            best = [each for each in place.locators if self.accuracy(each) >= least]
            observed = [self.as_observed(each, [case]) for each in best]
            features = dict(place.features)
            features["identified"] = any(each.identifies for each in observed)
            # A label that is not unique stands before other values too.
            features["common_label"] = any(e.kind == "label" and not e.unique for e in observed)
            # Of several places, prefer one that other pages have too. A place with a label
            # ("captioned") is exempt: a page may well lack a labelled value, as not every product
            # has a brand.
            if len(good) > 1 and not features.get("captioned"):
                features["fails_elsewhere"] = 1 - max(map(self._coverage, best), default=0)
            candidates.append(Candidate(None, features, place))
        return rank(candidates, "home").ranked

    def check_runner_up(self, places: list[Candidate[Placement]]) -> None:
        """Raise an error if the two best places score alike, but differ on other pages."""
        if len(places) < 2 or places[0].score - places[1].score > weights("home")["too_close"]:
            return
        one, other = (self.best_of_each_kind(each.origin.locators) for each in places[:2])
        if not (one and other):
            return
        rows = zip(self._alike, self._column(one[0]), self._column(other[0]), strict=True)
        disputed = [page.url for page, a, b in rows if None not in (a, b) and a != b]
        if len(disputed) >= FEWEST_PAGES:
            raise AmbiguousExampleError(
                f"its example stands in two places, which differ on {disputed[0]}; "
                "add an example from that page"
            )

    def by_accuracy(self, locators: list[Locator]) -> list[Locator]:
        """Return the usable locators, the most accurate first, and of equals the heaviest."""
        usable = [each for each in dict.fromkeys(locators) if self.accuracy(each) >= LEAST_ACCURACY]
        return sorted(usable, key=lambda each: (-round(self.accuracy(each), 5), -each.weight))

    def best_of_each_kind(self, locators: list[Locator]) -> list[Locator]:
        """Choose the best locator of each kind, and return them heaviest first."""
        ranked = self.by_accuracy(locators)
        ranked = [e for e in ranked if self.accuracy(e) >= self.accuracy(ranked[0]) - TOLERANCE]
        # Prefer locators that also match on other pages, as one may depend on this page's wording.
        # One that is not unique counts as matching on none, and ties keep their order of accuracy.
        if self._alike and not any(each.kind == "written" for each in ranked):
            ranked.sort(key=lambda each: -self._coverage(each) if each.unique else 0)
        chosen: dict[str, Locator] = {}
        for locator in ranked:
            if _query(locator) not in map(_query, chosen.values()):
                chosen.setdefault(locator.kind, locator)
        return sorted(chosen.values(), key=lambda each: -each.weight)[:MOST_LOCATORS]

    def as_observed(self, locator: Locator, cases: Sequence[TrainingCase]) -> Locator:
        """Mark a locator as unique if its matches agree, as copies for two screen sizes do."""
        hits = (self._hit(locator, case) for case in cases)
        return structs.replace(locator, unique=not any(hit.ambiguous for hit in hits if hit))

    def _accuracy(self, locator: Locator) -> float:
        hits = {case: hit for case in self._cases if (hit := self._hit(locator, case))}
        values = {case: hit.value for case, hit in hits.items() if hit.state == "value"}
        total = sum(self._score(value, case.value) for case, value in values.items())
        # An amount that is merely the first of several is too often right by chance.
        is_first_of_several = any(hit.ambiguous for hit in hits.values())
        if self._target.is_numeric and is_first_of_several and locator.kind != "written":
            total *= BY_CHANCE
        return total / len(self._cases)

    def _score(self, found: Any, trusted: Any) -> float:
        if not self._target.field.many:
            return 1 if self._target.key(found) == self._target.key(trusted) else WRONG
        share = list_overlap(found, trusted, self._target)
        return share if share >= LEAST_OVERLAP else WRONG

    def _coverage(self, locator: Locator) -> float:
        """Return the share of the other pages on which a locator finds a value."""
        column = self._column(locator)
        return sum(value is not None for value in column) / len(column) if column else 1.0

    def _apply(self, locator: Locator, case: TrainingCase) -> Hit | None:
        return apply_locator(locator, case.scope, self._target)

    def _read_alike_pages(self, locator: Locator) -> list[object]:
        values = (read_value(locator, page_scope(page), self._target) for page in self._alike)
        return list(map(self._target.key, values))


def list_overlap(one: Sequence[Any], other: Sequence[Any], target: TargetField) -> float:
    """Score from 0 to 1 how nearly two values of a list field have the same items."""
    shared = Counter(map(target.key, one)) & Counter(map(target.key, other))
    return 2 * shared.total() / (len(one) + len(other) or 1)


def _is_same(place: Placement, home: Placement) -> bool:
    """Return True if two places are the same, or one is inside the other."""
    if place.occurrence is None or home.occurrence is None:
        return place is home
    ours, theirs = place.occurrence.element, home.occurrence.element
    return ours.holds(theirs) or theirs.holds(ours)


def _confirming(ranked: list[Locator], own: list[Locator]) -> list[Locator]:
    """Return the best locator into each kind of metadata, and the best to another visible place."""
    chosen: dict[str, Locator] = {}
    for locator in ranked:
        is_sure = locator.unique and locator.kind in ("label", "attribute", "class")
        if (locator.is_metadata or is_sure) and _query(locator) not in map(_query, own):
            chosen.setdefault(locator.kind if locator.is_metadata else "visible", locator)
    return [structs.replace(each, confirming=True) for each in chosen.values()][:MOST_CONFIRMING]


def _query(locator: Locator) -> tuple[object, ...]:
    """Return what a locator looks up. Two locators with the same query fail together."""
    return locator.css, locator.xpath, locator.path, locator.column
