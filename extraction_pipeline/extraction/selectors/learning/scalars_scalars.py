"""Derive every locator that could find a single value again."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec import structs

from extraction_pipeline.extraction.ranking import Candidate, rank
from extraction_pipeline.extraction.selectors.learning.paths import (
    element_locators,
    is_in_breadcrumbs,
)
from extraction_pipeline.extraction.selectors.learning.prominence import place_features
from extraction_pipeline.extraction.selectors.learning.scalars import has_caption, label_locators
from extraction_pipeline.extraction.selectors.learning.training import TrainingCase
from extraction_pipeline.extraction.selectors.stored import Locator
from extraction_pipeline.extraction.selectors.substrings import substrings_around
from extraction_pipeline.extraction.selectors.target import OUTDATED, TargetField
from extraction_pipeline.extraction.selectors.written import OWN_TEXT
from extraction_pipeline.page import Element, PriceRole, is_hidden
from extraction_pipeline.page.comparing_boilerplate import is_boilerplate
from extraction_pipeline.page.dom.elements import letters_and_digits, own_text, without_marks
from extraction_pipeline.page.search import Occurrence

OCCURRENCES_TRIED = 5
SUBSTRINGS_TRIED = 4
LARGEST_PRICE_BLOCK = 10  # texts
# Of two cuts that both work, the likelier one wins by this much.
_LATER_SUBSTRING = 0.01


class Placement(NamedTuple):
    """Hold one place that has the value, and the locators that lead there."""

    occurrence: Occurrence | None  # None for what a reader does not see
    features: Mapping[str, float]  # weighted by the table `home` of weights.toml
    locators: list[Locator]


def scalar_placements(case: TrainingCase, target: TargetField) -> list[Placement]:
    """Return the best places that show a value, each with its locators."""

    def candidate(occurrence: Occurrence) -> Candidate[Occurrence]:
        features = place_features(occurrence, case.value, case.scope, target)
        features["together"] = bool(features["named"]) and _is_with_other_fields(occurrence, case)
        features["spelt_otherwise"] = target.is_text and occurrence.shown != case.value
        if case.is_page:
            features |= _context_features(occurrence, case, target)
        return Candidate(None, features, occurrence)

    ranked = rank(map(candidate, case.occurrences(target, case.value)), "home").ranked
    if target.profile and target.profile.tag != "h1":
        ranked = [each for each in ranked if not _is_a_chance_match(each.features)]
    return [
        Placement(each.origin, each.features, list(occurrence_locators(each.origin, case, target)))
        for each in ranked[:OCCURRENCES_TRIED]
    ]


def _is_a_chance_match(features: Mapping[str, float]) -> bool:
    """Return True for a place to which a field that had its own has surely not moved."""
    is_unexplained = not (features["named"] or features["labelled"])
    return bool(features.get("in_other_value") or (features.get("boilerplate") and is_unexplained))


def _context_features(
    occurrence: Occurrence, case: TrainingCase, target: TargetField
) -> dict[str, float]:
    """Weigh a place by the words around it, and by what the template's other pages have there."""
    element = occurrence.element
    text = letters_and_digits(occurrence.text)
    if has_caption(occurrence, case, target):
        return {"captioned": 1, "mention": 0, "in_prose": 0}
    others = [each.page for each in case.alike]
    is_all = without_marks(occurrence.text) == case.value
    return {
        "boilerplate": is_boilerplate(case.document.page, element, others),
        "in_other_value": not is_all
        and any(text == letters_and_digits(each) for each in case.texts),
        "in_breadcrumbs": is_in_breadcrumbs(element),
    }


def _is_with_other_fields(occurrence: Occurrence, case: TrainingCase) -> bool:
    """Return True if a place shares a box with all the other fields, but not the heading."""
    if occurrence.span or not case.other_fields or is_hidden(occurrence.node):
        return False
    around = occurrence.element.upwards()
    box = next(
        (e for e in around if all(any(map(e.holds, each)) for each in case.other_fields)), None
    )
    return bool(box and case.document.heading and not box.holds(case.document.heading))


def _sale_block(occurrence: Occurrence, case: TrainingCase, target: TargetField) -> Element | None:
    """Return the element around a sale price and the former one, which outlasts the sale."""
    if not (case.is_page and target.is_money and target.role is PriceRole.CURRENT):
        return None
    around = case.scope.amounts.around(occurrence.node)
    former = [
        case.document.element_of(each.element.node) for each in around if each.role in OUTDATED
    ]
    blocks = occurrence.element.upwards(4, LARGEST_PRICE_BLOCK)
    block = next((b for b in blocks if any(each and b.holds(each) for each in former)), None)
    is_wider = block and any(
        letters_and_digits(text) in letters_and_digits(block.text) for text in case.texts
    )
    return None if is_wider else block


def occurrence_locators(
    occurrence: Occurrence, case: TrainingCase, target: TargetField
) -> Iterator[Locator]:
    """Yield every locator for one place: by label, by element, and with cuts of its text."""
    yield from label_locators(occurrence, case, target)
    span = occurrence.span
    substrings = substrings_around(occurrence.text, *span)[:SUBSTRINGS_TRIED] if span else []
    is_own_text = (
        occurrence.span
        and not occurrence.attribute
        and without_marks(own_text(occurrence.element.node)) == occurrence.shown
    )
    if block := _sale_block(occurrence, case, target):
        yield from element_locators(block, case, target)
    for locator in element_locators(occurrence.element, case, target):
        locator = structs.replace(locator, attribute=occurrence.attribute)
        if is_own_text:
            yield structs.replace(locator, attribute=OWN_TEXT)
        if not occurrence.span or target.is_numeric:
            # Beside an old price that is struck out, an amount needs no cut.
            yield locator
        for place, substring in enumerate(substrings, 1):
            yield structs.replace(
                locator,
                substring=substring,
                weight=round(locator.weight - place * _LATER_SUBSTRING, 2),
            )
