"""The outline of a page's own content. It is a third of the whole, and as much quicker to read."""

from typing import TYPE_CHECKING

from selectolax.lexbor import LexborNode

from extraction_pipeline.page.outline import INLINE_TAGS, Outline, read_outline
from extraction_pipeline.page.regions import Region, may_open_a_region

if TYPE_CHECKING:
    from extraction_pipeline.page.page import Page

MAX_REACH = 300  # texts after the heading; what comes later says nothing of the page's subject


def content_outline(page: "Page", reach: int) -> Outline:
    """Without menus, shelves, comments and dialogs, and up to `reach` texts after the heading."""
    regions, end = page.regions, None
    heading = page.heading
    while heading is not None and heading.tag in INLINE_TAGS:
        heading = heading.parent
    start = heading.mem_id if heading else None

    def leaves_out(node: LexborNode, position: int) -> bool:
        nonlocal end
        if end is not None and position > end:
            return True
        if node.mem_id == start:
            end = position + reach
        attributes = node.attributes
        name = f"{attributes.get('id') or ''} {attributes.get('class') or ''}"
        if not may_open_a_region(node.tag or "", name, attributes.get("role")):
            return False
        return regions.opened_by(node) not in (None, Region.SIDEBAR)

    return read_outline(page.tree.body, shown=page.unveiled, leaves_out=leaves_out)
