"""Every locator that could find a single value again."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from extraction_pipeline.extraction.selectors.cuts import affix_cut, cuts_around
from extraction_pipeline.extraction.selectors.learning.cases import Case
from extraction_pipeline.extraction.selectors.learning.labels import label_locators
from extraction_pipeline.extraction.selectors.learning.paths import element_locators
from extraction_pipeline.extraction.selectors.learning.prominence import naming, prominence
from extraction_pipeline.extraction.selectors.learning.spots import Spot, find_spots
from extraction_pipeline.extraction.selectors.state import Locator
from extraction_pipeline.extraction.selectors.target import Target
from extraction_pipeline.extraction.selectors.text import own_text, plain
from extraction_pipeline.extraction.selectors.written import OWN_TEXT

SPOTS_TRIED = 5
CUTS_TRIED = 4
# Enough to put the title of a fact box before the page's heading, where both read the same.
TOGETHER = 2.6
# Of two cuts that both work, the likelier one wins by this much.
_LATER_CUT = 0.01


class Offer(NamedTuple):
    """One place that has the value, and the locators that lead there."""

    spot: Spot | None  # None for what a reader does not see
    prominence: float
    locators: list[Locator]


def scalar_offers(case: Case, target: Target) -> list[Offer]:
    spots = find_spots(case, target, case.value)
    ranked = sorted(
        ((prominence(s, case.outline, target) + _cohesion(s, case, target), s) for s in spots),
        key=lambda r: -r[0],
    )
    return [
        Offer(spot, score, list(spot_locators(spot, case, target)))
        for score, spot in ranked[:SPOTS_TRIED]
    ]


def _cohesion(spot: Spot, case: Case, target: Target) -> float:
    """A record's fields stay together: a named place in a box with all the others is its own."""
    if spot.span or not case.kin or not naming(spot.element, target):
        return 0.0
    boxes = (e for e in spot.element.lineage() if all(any(map(e.holds, each)) for each in case.kin))
    box, heading = next(boxes, None), case.outline.heading
    is_own_box = box and heading and not box.holds(heading) and not spot.element.is_hidden
    return TOGETHER if is_own_box else 0.0


def spot_locators(spot: Spot, case: Case, target: Target) -> Iterator[Locator]:
    yield from label_locators(spot, case, target)
    cuts = cuts_around(spot.text, *spot.span)[:CUTS_TRIED] if spot.span else []
    if spot.span and target.is_text and (affix := affix_cut(spot.text, *spot.span)):
        cuts.append(affix)
    is_own_text = (
        spot.span and not spot.attribute and plain(own_text(spot.element.node)) == spot.shown
    )
    for locator in element_locators(spot.element, case, target):
        locator = replace(locator, attribute=spot.attribute)
        if is_own_text:
            yield replace(locator, attribute=OWN_TEXT)
        if not spot.span or target.is_numeric:
            # Beside an old price that is struck out, an amount needs no cut.
            yield locator
        for rank, cut in enumerate(cuts, 1):
            yield replace(locator, cut=cut, weight=round(locator.weight - rank * _LATER_CUT, 2))
