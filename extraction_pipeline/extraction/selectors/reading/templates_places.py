"""Find the elements that have a record's markup, but are not in the page's own list."""

from collections import Counter
from collections.abc import Sequence

from selectolax.lexbor import LexborNode

from extraction_pipeline.extraction.selectors.reading.scopes import Scope
from extraction_pipeline.page import Region
from extraction_pipeline.page.groups.cells_cards import is_sponsored, recommended_cards

SIDEBAR, SPONSORED = "in_sidebar", "sponsored"
_APART = (Region.SHELF, Region.FURNITURE, Region.DIALOG, Region.SIDEBAR)


def foreign_records(scopes: Sequence[Scope], usual: list[str] | None) -> set[Scope]:
    """Return the scopes that are no records, such as sponsored cards or recommendations.

    `usual` has the places where the list's records stood when it was learned, if it was.
    """
    allowed = {"", SIDEBAR} if usual is None else {"", *usual}
    places = {scope: place for scope in scopes if (place := _place_of(scope)) not in allowed}
    # What holds for every record is how this list is made, unless it was learned otherwise.
    if len(places) == len(scopes) and (usual is None or {SPONSORED, SIDEBAR} & {*places.values()}):
        return set()
    if not scopes or not scopes[0].nodes or "in_shelf" in allowed:
        return set(places)
    shelved = recommended_cards(
        [scope.nodes[0] for scope in scopes], scopes[0].document.page.lexicon
    )
    return {*places, *(scope for scope in scopes if scope.nodes[0].mem_id in shelved)}


def usual_places(trusted: Sequence[Scope], scopes: Sequence[Scope]) -> list[str]:
    """Return the places of most trusted records, and the sidebar if any record is there."""
    counts = Counter(map(_place_of, trusted))
    usual = {place for place, count in counts.items() if place and 2 * count >= len(trusted)}
    if any(_region_of(scope) is Region.SIDEBAR for scope in scopes):
        usual.add(SIDEBAR)
    return sorted(usual)


def _region_of(scope: Scope) -> Region:
    return scope.document.page.regions.of(scope.nodes[0]) if scope.nodes else Region.MAIN


def _place_of(scope: Scope) -> str:
    if (region := _region_of(scope)) in _APART:
        return f"in_{region}"
    for node in scope.nodes[:1]:
        if node.tag == "tr":
            return "header" if _is_header(node) else ""
        if is_sponsored(node, scope.document.page.lexicon):
            return SPONSORED
    return ""


def _is_header(row: LexborNode) -> bool:
    is_in_head = row.parent is not None and row.parent.tag == "thead"
    return is_in_head or not any(cell.tag == "td" for cell in row.iter())
