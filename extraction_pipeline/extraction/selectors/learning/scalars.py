"""Every locator that could find a single value again."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from extraction_pipeline.extraction.selectors.learning.labels import label_locators
from extraction_pipeline.extraction.selectors.learning.paths import element_locators
from extraction_pipeline.extraction.selectors.learning.prominence import naming, prominence
from extraction_pipeline.extraction.selectors.learning.training import TrainingCase
from extraction_pipeline.extraction.selectors.stored import Locator
from extraction_pipeline.extraction.selectors.substrings import affix_substring, substrings_around
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.extraction.selectors.written import OWN_TEXT
from extraction_pipeline.page.occurrences import Occurrence
from extraction_pipeline.page.text import own_text, plain

OCCURRENCES_TRIED = 5
SUBSTRINGS_TRIED = 4
# Enough to put the title of a fact box before the page's heading, where both read the same.
TOGETHER = 2.6
# Of two cuts that both work, the likelier one wins by this much.
_LATER_SUBSTRING = 0.01


class Placement(NamedTuple):
    """One place that has the value, and the locators that lead there."""

    occurrence: Occurrence | None  # None for what a reader does not see
    prominence: float
    locators: list[Locator]


def scalar_placements(case: TrainingCase, target: TargetField) -> list[Placement]:
    occurrences = case.occurrences(target, case.value)
    ranked = sorted(
        (
            (prominence(s, case.outline, target) + _cohesion(s, case, target), s)
            for s in occurrences
        ),
        key=lambda r: -r[0],
    )
    return [
        Placement(occurrence, score, list(occurrence_locators(occurrence, case, target)))
        for score, occurrence in ranked[:OCCURRENCES_TRIED]
    ]


def _cohesion(occurrence: Occurrence, case: TrainingCase, target: TargetField) -> float:
    """A record's fields stay together: a named place in a box with all the others is its own."""
    if occurrence.span or not case.kin or not naming(occurrence.element, target):
        return 0.0
    boxes = (
        e for e in occurrence.element.lineage() if all(any(map(e.holds, each)) for each in case.kin)
    )
    box, heading = next(boxes, None), case.outline.heading
    is_own_box = box and heading and not box.holds(heading) and not occurrence.element.is_hidden
    return TOGETHER if is_own_box else 0.0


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
        for rank, substring in enumerate(substrings, 1):
            yield replace(
                locator,
                substring=substring,
                weight=round(locator.weight - rank * _LATER_SUBSTRING, 2),
            )
