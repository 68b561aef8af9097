"""Find the scope of each record that a template has on a page.

A template's `records` locator, such as "ul.results > li", matches each record's first element. It
may also match adverts and "Related products" cards, which `foreign_records` tells apart by where
they stand.

A record's "place" is "" in the ordinary content. Otherwise it is "sponsored", "header" (a table's
heading row), or its region, such as "in_sidebar" or "in_shelf" (a box of other items).
"""

from collections import Counter
from collections.abc import Collection, Sequence

from selectolax.lexbor import LexborNode

from extraction_pipeline.extraction.selectors.reading.scopes import (
    JsonScope,
    Listing,
    Scope,
    page_scope,
)
from extraction_pipeline.extraction.selectors.stored import Locator, Template
from extraction_pipeline.page import Page, Region
from extraction_pipeline.page.dom.elements import neighbour
from extraction_pipeline.page.groups.cards import is_sponsored, recommended_cards

SIDEBAR, SPONSORED = "in_sidebar", "sponsored"
_OUTSIDE_THE_LIST = (Region.RELATED, Region.NAVIGATION, Region.DIALOG, Region.SIDEBAR)


def scopes_of(page: Page, template: Template, many: bool) -> Sequence[Scope]:
    """Return the scope of each record on a page. `many` is True if the page is a listing."""
    if template.records:
        scopes = record_scopes(page, template.records, template.span)
        return scopes if many else scopes[:1]
    return _scopes_around_fields(page, template) if many else [page_scope(page)]


def record_scopes(page: Page, records: Locator, span: int = 1) -> Sequence[Scope]:
    """Return a scope for each match of the records' locator, with up to `span` siblings."""
    if records.path:
        return [JsonScope(page, item) for item in page_scope(page).data(records.path)]
    return Listing(
        page, records.css, with_siblings(page_scope(page).select(records.css), span)
    ).records


def with_siblings(
    starts: list[LexborNode], span: int, only: Collection[int] | None = None
) -> list[list[LexborNode]]:
    """Group each start with the siblings after it, up to `span` elements or the next start.

    If `only` is given, the result is limited to the starts that have those `mem_id`s.
    """
    start_ids = {node.mem_id for node in starts} if span > 1 else set()
    groups = [[start] for start in starts if only is None or start.mem_id in only]
    for group in groups:
        while len(group) < span:
            sibling = neighbour(group[-1])
            if sibling is None or sibling.mem_id in start_ids:
                break
            group.append(sibling)
    return groups


def _scopes_around_fields(page: Page, template: Template) -> Sequence[Scope]:
    """Find the records when the user gave selectors for the fields, but none for the records.

    Each match of the first field that matches is one record. The record's element is the widest
    one that contains no other match.
    """
    whole = page_scope(page)
    anchors: list[LexborNode] = []
    for rule in template.rules.values():
        if xpath := rule.locators[0].xpath:
            anchors = [match.node for match in whole.xpath(xpath) if match.node is not None]
        else:
            anchors = whole.select(rule.locators[0].css)
        if anchors:
            break
    lineages = [_lineage(anchor) for anchor in anchors]
    anchors_inside = Counter(node.mem_id for lineage in lineages for node in lineage)
    widest = [
        next((node for node in reversed(lineage) if anchors_inside[node.mem_id] == 1), lineage[0])
        for lineage in lineages
    ]
    # Where no element wraps a record, the record is the match and the siblings that follow it.
    # It ends at the next match, and takes at most two elements for each field.
    is_flat = all(a.mem_id == b.mem_id for a, b in zip(anchors, widest, strict=True))
    span = 2 * len(template.rules) if is_flat else 1
    return Listing(page, "*", with_siblings(widest, span)).records


def _lineage(node: LexborNode) -> list[LexborNode]:
    """Return a node and its ancestors, nearest first."""
    lineage = [node]
    while (parent := lineage[-1].parent) is not None and parent.is_element_node:
        lineage.append(parent)
    return lineage


def foreign_records(scopes: Sequence[Scope], usual: list[str] | None) -> set[Scope]:
    """Return the scopes that only look like records, such as ads or "Related products" cards.

    `usual` has the places, such as "in_sidebar", where the list's records stood when it was
    learned. It is None if that is not known.
    """
    allowed = {"", SIDEBAR} if usual is None else {"", *usual}
    places = {scope: place for scope in scopes if (place := _place_of(scope)) not in allowed}
    # If every record is in an odd place, keep them all, provided that the usual places are not
    # known, or that some record is sponsored or in a sidebar. Otherwise the list is gone, and only
    # a box such as "Related products" is left.
    if len(places) == len(scopes) and (usual is None or {SPONSORED, SIDEBAR} & {*places.values()}):
        return set()
    # Also drop the cards that the page presents as recommendations, unless the records are JSON,
    # which has no nodes, or the list was itself learned in a shelf.
    if not scopes or not scopes[0].nodes or "in_shelf" in allowed:
        return set(places)
    recommended = recommended_cards([scope.nodes[0] for scope in scopes], scopes[0].page.lexicon)
    return {*places, *(scope for scope in scopes if scope.nodes[0].mem_id in recommended)}


def usual_places(trusted: Sequence[Scope], scopes: Sequence[Scope]) -> list[str]:
    """Return the places of most trusted records, and the sidebar if any of `scopes` is there.

    `trusted` has the records that the template was learned from, and `scopes` has all that it finds
    on that page. One in the sidebar is enough, as a blog may put its featured post in an <aside>.
    """
    counts = Counter(map(_place_of, trusted))
    usual = {place for place, count in counts.items() if place and 2 * count >= len(trusted)}
    if any(_region_of(scope) is Region.SIDEBAR for scope in scopes):
        usual.add(SIDEBAR)
    return sorted(usual)


def _region_of(scope: Scope) -> Region:
    return scope.page.regions.of(scope.nodes[0]) if scope.nodes else Region.MAIN


def _place_of(scope: Scope) -> str:
    """Name the unusual place in which a record stands, or return "" for an ordinary one."""
    if (region := _region_of(scope)) in _OUTSIDE_THE_LIST:
        return f"in_{region}"
    if not scope.nodes:
        return ""
    node = scope.nodes[0]
    if node.tag != "tr":
        return SPONSORED if is_sponsored(node, scope.page.lexicon) else ""
    is_in_head = node.parent is not None and node.parent.tag == "thead"
    return "header" if is_in_head or not any(cell.tag == "td" for cell in node.iter()) else ""
