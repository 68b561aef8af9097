"""Every locator that could find a single value again."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from extraction_pipeline.extraction.ranking import Candidate, rank
from extraction_pipeline.extraction.selectors.learning.labels import label_locators
from extraction_pipeline.extraction.selectors.learning.paths import element_locators
from extraction_pipeline.extraction.selectors.learning.prominence import home_features
from extraction_pipeline.extraction.selectors.learning.training import TrainingCase
from extraction_pipeline.extraction.selectors.stored import Locator
from extraction_pipeline.extraction.selectors.substrings import affix_substring, substrings_around
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.extraction.selectors.written import OWN_TEXT
from extraction_pipeline.page import is_hidden
from extraction_pipeline.page.occurrences import Occurrence
from extraction_pipeline.page.text import own_text, plain

OCCURRENCES_TRIED = 5
SUBSTRINGS_TRIED = 4
# Of two cuts that both work, the likelier one wins by this much.
_LATER_SUBSTRING = 0.01


class Placement(NamedTuple):
    """One place that has the value, and the locators that lead there."""

    occurrence: Occurrence | None  # None for what a reader does not see
    features: Mapping[str, float]  # of the table `home`
    locators: list[Locator]


def scalar_placements(case: TrainingCase, target: TargetField) -> list[Placement]:
    def candidate(occurrence: Occurrence) -> Candidate[Occurrence]:
        features = home_features(occurrence, case.value, case.scope, target)
        features["together"] = bool(features["named"]) and _is_with_kin(occurrence, case)
        return Candidate(None, features, occurrence)

    ranked = rank(map(candidate, case.occurrences(target, case.value)), "home").ranked
    return [
        Placement(each.origin, each.features, list(occurrence_locators(each.origin, case, target)))
        for each in ranked[:OCCURRENCES_TRIED]
    ]


def _is_with_kin(occurrence: Occurrence, case: TrainingCase) -> bool:
    """A record's fields stay together: a named place in a box with all the others is its own."""
    if occurrence.span or not case.kin or is_hidden(occurrence.node):
        return False
    around = occurrence.element.upwards()
    box = next((e for e in around if all(any(map(e.holds, each)) for each in case.kin)), None)
    return bool(box and case.document.heading and not box.holds(case.document.heading))


def occurrence_locators(
    occurrence: Occurrence, case: TrainingCase, target: TargetField
) -> Iterator[Locator]:
    yield from label_locators(occurrence, case, target)
    substrings = (
        substrings_around(occurrence.text, *occurrence.span)[:SUBSTRINGS_TRIED]
        if occurrence.span
        else []
    )
    if (
        occurrence.span
        and target.is_text
        and (affix := affix_substring(occurrence.text, *occurrence.span))
    ):
        substrings.append(affix)
    is_own_text = (
        occurrence.span
        and not occurrence.attribute
        and plain(own_text(occurrence.element.node)) == occurrence.shown
    )
    for locator in element_locators(occurrence.element, case, target):
        locator = replace(locator, attribute=occurrence.attribute)
        if is_own_text:
            yield replace(locator, attribute=OWN_TEXT)
        if not occurrence.span or target.is_numeric:
            # Beside an old price that is struck out, an amount needs no cut.
            yield locator
        for place, substring in enumerate(substrings, 1):
            yield replace(
                locator,
                substring=substring,
                weight=round(locator.weight - place * _LATER_SUBSTRING, 2),
            )
