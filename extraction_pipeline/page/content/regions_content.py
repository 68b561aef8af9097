"""Outlines only a page's own content, which is about a third of it and so is quicker to read."""

from collections.abc import Callable

from selectolax.lexbor import LexborNode

from extraction_pipeline.page.content.regions import Region, Regions, may_open_a_region
from extraction_pipeline.page.dom.elements_markup import Attributes
from extraction_pipeline.page.dom.outline import INLINE_TAGS, Element, Outline, read_outline
from extraction_pipeline.page.parsed_page import ParsedPage

_REACH = 300  # texts after the heading; what comes later says nothing of the page's subject

Skips = Callable[[LexborNode, str, Attributes, Element], bool]  # of a node, its tag, its parent


def content_outline(page: ParsedPage, regions: Regions, skips: Skips | None = None) -> Outline:
    """Outline a page without menus, shelves, comments, dialogs and text far below its heading."""
    end = None
    start = page.heading.mem_id if page.heading else None

    def leaves_out(node: LexborNode, tag: str, parent: Element, position: int) -> bool:
        nonlocal end
        if end is not None and position > end:
            return True
        if node.mem_id == start:
            end = position + _REACH
        attributes = node.attributes
        if skips and skips(node, tag, attributes, parent):
            return True
        if tag in INLINE_TAGS:
            return False
        name = f"{attributes.get('id') or ''} {attributes.get('class') or ''}"
        is_suspect = may_open_a_region(tag, name, attributes.get("role"))
        return is_suspect and regions.opened_by(node) not in (None, Region.SIDEBAR)

    return read_outline(page.tree.body, shown=page.hidden_wrappers, leaves_out=leaves_out)
