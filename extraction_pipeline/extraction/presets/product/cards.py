"""Which of a page's rows are the products that it lists."""

from selectolax.lexbor import SelectolaxError

from extraction_pipeline.extraction.presets.findings import Unrecognized
from extraction_pipeline.page import Element, Page, PriceRole, Region
from extraction_pipeline.page.groups import RepeatedGroup

_CARD_SIZE = 80  # texts


def listed_cards(page: Page, css: str | None) -> RepeatedGroup | None:
    """Those that the source's `css` selects, while it still selects any."""
    try:
        nodes = page.tree.css(css) if css else []
    except SelectolaxError:
        raise Unrecognized(f"`css: {css}` is not a CSS selector.") from None
    if selected := list(filter(None, map(page.outline.element_of, nodes))):
        return page.groups.of_elements(selected)
    priced = (group for group in page.groups.all if group.is_priced)
    return next((group for group in priced if group.region is Region.MAIN), None) or _lone(page)


def says_it_is_empty(page: Page) -> bool:
    """An empty basket says "no products" too, so nothing else may speak of any."""
    count = page.pager.count
    return page.health.is_empty and not page.pager.has_more and not (count and count.total)


def _lone(page: Page) -> RepeatedGroup | None:
    """A listing may be down to one product, as its last page often is."""
    outline = page.outline

    def is_card(element: Element) -> bool:
        is_shown = outline.inside(element, "image", 1) or outline.inside(element, "heading", 1)
        return bool(is_shown) and any(link.size for link in outline.links_in(element))

    cards = {
        next(filter(is_card, amount.element.upwards(size=_CARD_SIZE)), None)
        for amount in page.amounts
        if amount.role is PriceRole.CURRENT and page.regions.of(amount.element.node) is Region.MAIN
    }
    found = [card for card in cards if card and not page.regions.holds_heading(card.node)]
    if len(found) != 1:
        return None
    return page.groups.of_elements([*found[0].upwards(size=found[0].size)][-1:])
