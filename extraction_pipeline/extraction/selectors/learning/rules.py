"""Choose a field's locators: those that give every trusted value, and differ most in kind.

A field's profile is what it looked like when it was last known to be right: sample values, its
label, its tag and so on.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace as replace_fields
from typing import Any

from msgspec.structs import replace

from extraction_pipeline.extraction.ranking import Candidate, rank, weights
from extraction_pipeline.extraction.selectors.learning.lists import list_placements
from extraction_pipeline.extraction.selectors.learning.metadata import metadata_locators
from extraction_pipeline.extraction.selectors.learning.profiles import profile_of, with_lookalikes
from extraction_pipeline.extraction.selectors.learning.prominence import names_field
from extraction_pipeline.extraction.selectors.learning.scalars import (
    Placement,
    occurrence_locators,
    scalar_placements,
)
from extraction_pipeline.extraction.selectors.learning.training import TrainingCase
from extraction_pipeline.extraction.selectors.reading.hits import apply_locator
from extraction_pipeline.extraction.selectors.reading.scopes import PageScope
from extraction_pipeline.extraction.selectors.reading.voting import is_non_positional, vote_on_field
from extraction_pipeline.extraction.selectors.shapes import PLAUSIBLE, resemblance
from extraction_pipeline.extraction.selectors.stored import UNSEEN_KINDS, FieldRule, Locator
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.extraction.selectors.written import declaration
from extraction_pipeline.page.comparing import FEWEST_PAGES
from extraction_pipeline.page.search import Occurrence

# Try locators on further pages of the same layout, for which there are no trusted values.
# --------------------------------------------------------------------------------------------------


class LocatorTrial:
    """Compare what locators read on other pages of the layout. It is falsy with too few pages."""

    def __init__(self, others: Sequence[PageScope], target: TargetField) -> None:
        self._others = others if len(others) >= FEWEST_PAGES else ()
        self._target = target
        self._columns: dict[Locator, list[Any]] = {}

    def __bool__(self) -> bool:
        return bool(self._others)

    def coverage(self, locator: Locator) -> float:
        """Return the share of the pages on which a locator finds a value."""
        column = self._column(locator)
        return sum(value is not None for value in column) / len(column) if column else 1.0

    def disputed_pages(self, one: Locator, other: Locator) -> list[str]:
        """Return the addresses of the pages on which two locators find different values."""
        rows = zip(self._others, self._column(one), self._column(other), strict=True)
        return [
            document.page.url
            for document, ours, theirs in rows
            if ours is not None and theirs is not None and ours != theirs
        ]

    def _column(self, locator: Locator) -> list[Any]:
        if locator not in self._columns:
            hits = (apply_locator(locator, other, self._target) for other in self._others)
            self._columns[locator] = [
                self._target.key(hit.value) if hit and hit.state == "value" else None
                for hit in hits
            ]
        return self._columns[locator]


# Choose a field's locators: those that give every trusted value, and differ most in kind.
# --------------------------------------------------------------------------------------------------

# Locators are derived from this many cases, and tested on this many.
CASES_STUDIED, CASES_TESTED = 3, 30
# A locator must earn this much on average, where a right value earns 1 and a wrong one loses.
LEAST_ACCURACY = 0.3
# What a wrong value earns.
WRONG = -0.5
# A list that shares less than this with the trusted one is another list.
LEAST_OVERLAP = 0.75
# Locators that are this much less accurate than the best are left out.
TOLERANCE = 0.02
# A number's accuracy is multiplied by this if its locator also matches other numbers.
BY_CHANCE = 0.75
MOST_LOCATORS, MOST_CONFIRMING, MOST_VARIANTS = 5, 3, 3


def learn_rule(
    target: TargetField, cases: Sequence[TrainingCase], given: Locator | None = None
) -> FieldRule | None:
    """Learn a field's rule from its trusted values, or return None if nothing finds them.

    `given` is a selector from the user or the model, which is kept if it gives the values.
    """
    cases = cases[:CASES_TESTED]
    if not (rule := _learn_variant(target, cases, given)):
        return None
    trial = replace_fields(target, profile=rule.profile)
    for variant in range(1, 1 if target.field.pinned else MOST_VARIANTS):
        unmet = [case for case in cases if vote_on_field(rule, case.scope, trial).state != "value"]
        if not unmet or not (other := _learn_variant(target, unmet, None)):
            break
        met = [case for case in cases if all(case is not each for each in unmet)]
        rule.locators += [
            replace(locator, variant=variant)
            for locator in other.locators
            if not locator.confirming
            and all(_accuracy(locator, [case], trial) >= 0 for case in met)
        ]
    if target.is_text and not (given or target.field.many):
        rule = _with_label_of_its_name(rule, cases, TargetField(target.name, target.field))
    return with_lookalikes(rule, cases, trial)


def _with_label_of_its_name(
    rule: FieldRule, cases: Sequence[TrainingCase], target: TargetField
) -> FieldRule:
    """Prefer a label that equals the field's name, if other pages have it and the examples don't.

    A user may give the "Model" as the `sku` because the example page has no "SKU". On pages that do
    have a "SKU", they want that.
    """

    def named_value(document: PageScope) -> str | None:
        for label, value, *_ in document.page.content.labels.pairs:
            is_named = " " not in label and names_field(label, target) == 1
            if is_named and resemblance(value, target, [cases[0].value]) >= PLAUSIBLE:
                return value
        return None

    if not (cases[0].alike and rule.profile and rule.profile.label):
        return rule
    if any(named_value(case.document) for case in cases):
        return rule
    shown = [TrainingCase(each, value) for each in cases[0].alike if (value := named_value(each))]
    better = _learn_variant(target, shown, None) if len(shown) > 1 else None
    labels = [each for each in better.locators if each.kind == "label"][:1] if better else []
    if not labels:
        return rule
    own = (each for each in rule.locators if not each.confirming)
    fallbacks = [replace(each, fallback=True, variant=each.variant + 1) for each in own]
    return replace(rule, locators=labels + fallbacks)


def _learn_variant(
    target: TargetField, cases: Sequence[TrainingCase], given: Locator | None
) -> FieldRule | None:
    """Learn the locators for the one form of a field that suits the cases best."""
    placements = [_placements(case, target, given) for case in cases[:CASES_STUDIED]]
    found = [(case, each) for case, each in zip(cases, placements, strict=False) if each]
    if not found:
        return None
    # Test with a profile, since its flags and yes/no phrases affect what a locator reads.
    trial = replace_fields(
        target, profile=profile_of(target, cases, found[0][0], found[0][1][0].occurrence)
    )
    locators = {loc for each in placements for placement in each for loc in placement.locators}
    accuracy = {locator: _accuracy(locator, cases, trial) for locator in locators}
    comparison = LocatorTrial(found[0][0].alike, trial)
    ranked = [
        (case, _ranked_placements(each, accuracy, case, trial, comparison)) for case, each in found
    ]
    if len(cases) == 1 and (doubt := _doubt(ranked[0][1], accuracy, comparison)):
        cases[0].doubts[target.name] = doubt
        return None
    homes = [(case, each[0].origin) for case, each in ranked]
    own = _varied([loc for _, home in homes for loc in home.locators], accuracy, comparison)
    if not own:
        return None
    elsewhere = [
        locator
        for (_, each), (_, home) in zip(found, homes, strict=True)
        for placement in each
        if not _is_same_place(placement, home)
        for locator in placement.locators
    ]
    case, home = max(homes, key=lambda pair: own[0] in pair[1].locators)
    profile = profile_of(target, cases, case, home.occurrence)
    own = [_as_observed(locator, cases, trial) for locator in own]
    return FieldRule(
        declaration(target.field), own + _confirming(elsewhere, own, accuracy), profile
    )


def _placements(case: TrainingCase, target: TargetField, given: Locator | None) -> list[Placement]:
    element = case.document.element_of(case.node)
    if given and target.field.pinned:
        return [Placement(Occurrence(element, element.text) if element else None, {}, [given])]
    placements = (
        list_placements(case, target) if target.field.many else scalar_placements(case, target)
    )
    unseen = metadata_locators(case, target, is_shown=bool(placements) or element is not None)
    placements += [Placement(None, {"unseen": 1, "metadata": e.weight}, [e]) for e in unseen]
    if given and case.node is not None:
        # Other places can then only confirm the value, which a mention within a text does badly.
        placements = [each for each in placements if not each.features.get("mention")]
        placements.insert(0, _given_placement(case, target, given, placements))
    elif given:
        placements = [
            placement._replace(locators=[given, *placement.locators]) for placement in placements
        ]
        placements = placements or [Placement(None, {}, [given])]
    return placements


def _given_placement(
    case: TrainingCase, target: TargetField, given: Locator, placements: list[Placement]
) -> Placement:
    """Return the place that a selector points at, with other ways to that very element."""
    element = case.document.element_of(case.node)
    if element is None:
        return Placement(None, {"given": 1}, [given])
    occurrence = Occurrence(element, element.text, None, given.attribute)
    if target.field.many:
        others = [
            loc
            for o in placements
            if o.occurrence and o.occurrence.element is element
            for loc in o.locators
        ]
    else:
        others = list(occurrence_locators(occurrence, case, target))
    return Placement(occurrence, {"given": 1}, [given, *others])


def overlap(found: Sequence[Any], wanted: Sequence[Any]) -> float:
    """Score from 0 to 1 how nearly two lists have the same items."""
    shared = (Counter(found) & Counter(wanted)).total()
    return 2 * shared / (len(found) + len(wanted) or 1)


def _accuracy(locator: Locator, cases: Sequence[TrainingCase], target: TargetField) -> float:
    """Return a locator's mean score on the trusted values: 1 if right, negative if wrong."""
    hits = [apply_locator(locator, case.scope, target) for case in cases]
    pairs = zip(hits, cases, strict=True)
    earned = sum(
        _earns(b.value, case.value, target) for b, case in pairs if b and b.state == "value"
    )
    # An amount that is merely the first of several is too often right by chance.
    is_first_of_several = any(hit.ambiguous for hit in hits if hit)
    if target.is_numeric and is_first_of_several and locator.kind != "written":
        earned *= BY_CHANCE
    return earned / len(cases)


def _earns(found: Any, wanted: Any, target: TargetField) -> float:
    if target.field.many:
        share = overlap([*map(target.key, found)], [*map(target.key, wanted)])
        return share if share >= LEAST_OVERLAP else WRONG
    return 1 if target.key(found) == target.key(wanted) else WRONG


def _ranked_placements(
    placements: list[Placement],
    accuracy: dict[Locator, float],
    case: TrainingCase,
    target: TargetField,
    comparison: LocatorTrial,
) -> list[Candidate[Placement]]:
    """Rank the places whose locators do best on the trusted values, the most prominent first."""
    scores = [
        max(map(accuracy.__getitem__, placement.locators), default=-1.0) for placement in placements
    ]
    good = [
        o for o, score in zip(placements, scores, strict=True) if score >= max(scores) - TOLERANCE
    ]

    def candidate(placement: Placement) -> Candidate[Placement]:
        best = [loc for loc in placement.locators if accuracy[loc] >= max(scores) - TOLERANCE]
        observed = [_as_observed(locator, [case], target) for locator in best]
        is_one_of_many = any(loc.kind == "label" and not loc.unique for loc in observed)
        further: dict[str, float] = {
            "identified": any(map(is_non_positional, observed)),
            "common_label": is_one_of_many,
        }
        # A page may well lack a labelled value, as not every product has a brand.
        if len(good) > 1 and not placement.features.get("captioned"):
            further["fails_elsewhere"] = 1 - max(map(comparison.coverage, best), default=0)
        return Candidate(None, {**placement.features, **further}, placement)

    return rank(map(candidate, good), "home").ranked


def _doubt(
    homes: list[Candidate[Placement]], accuracy: dict[Locator, float], comparison: LocatorTrial
) -> str:
    """Return an error if one example fits two places that differ on other pages, or else ""."""
    if len(homes) < 2 or homes[0].score - homes[1].score > weights("home")["too_close"]:
        return ""
    one, other = (_varied(each.origin.locators, accuracy, comparison) for each in homes[:2])
    disputed = comparison.disputed_pages(one[0], other[0]) if one and other else []
    if len(disputed) < FEWEST_PAGES:
        return ""
    return (
        f"its example stands in two places, which differ on {disputed[0]}; "
        "add an example from that page"
    )


def _is_same_place(placement: Placement, home: Placement) -> bool:
    if placement.occurrence is None or home.occurrence is None:
        return placement is home
    ours, theirs = placement.occurrence.element, home.occurrence.element
    return ours.holds(theirs) or theirs.holds(ours)


def _ranked(locators: list[Locator], accuracy: dict[Locator, float]) -> list[Locator]:
    usable = [locator for locator in dict.fromkeys(locators) if accuracy[locator] >= LEAST_ACCURACY]
    return sorted(usable, key=lambda locator: (-round(accuracy[locator], 5), -locator.weight))


def _varied(
    locators: list[Locator], accuracy: dict[Locator, float], comparison: LocatorTrial
) -> list[Locator]:
    """Choose the best locator of each kind, heaviest first."""
    ranked = _ranked(locators, accuracy)
    ranked = [each for each in ranked if accuracy[each] >= accuracy[ranked[0]] - TOLERANCE]
    # Prefer locators that also match on other pages, as one may depend on this page's wording.
    if comparison and not any(locator.kind == "written" for locator in ranked):
        ranked.sort(key=lambda each: -comparison.coverage(each) if each.unique else 0)
    chosen: dict[str, Locator] = {}
    for locator in ranked:
        is_repeat = any(_lookup_key(locator) == _lookup_key(other) for other in chosen.values())
        if not is_repeat:
            chosen.setdefault(locator.kind, locator)
    return sorted(chosen.values(), key=lambda locator: -locator.weight)[:MOST_LOCATORS]


def _lookup_key(locator: Locator) -> tuple[object, ...]:
    return locator.css, locator.xpath, locator.path, locator.column


def _confirming(
    locators: list[Locator], own: list[Locator], accuracy: dict[Locator, float]
) -> list[Locator]:
    """Return the best locator into each sort of metadata, and the best to another visible place."""
    taken = set(map(_lookup_key, own))
    chosen: dict[str, Locator] = {}
    for locator in _ranked(locators, accuracy):
        is_unseen = locator.kind in UNSEEN_KINDS
        is_sure = locator.unique and locator.kind in ("label", "attribute", "class")
        if _lookup_key(locator) not in taken and (is_unseen or is_sure):
            chosen.setdefault(
                locator.kind if is_unseen else "seen", replace(locator, confirming=True)
            )
    return list(chosen.values())[:MOST_CONFIRMING]


def _as_observed(locator: Locator, cases: Sequence[TrainingCase], target: TargetField) -> Locator:
    """Set a locator's `unique` by whether its matches agreed in all the cases."""
    if target.field.many:
        return replace(locator, unique=True)
    hits = [apply_locator(locator, case.scope, target) for case in cases]
    is_ambiguous = any(hit.ambiguous for hit in hits if hit)
    # Matches that agree, as the copies for two screen sizes do, are as good as one.
    return replace(locator, unique=not is_ambiguous)
