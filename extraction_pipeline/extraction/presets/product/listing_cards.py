"""Decide which of a page's rows are the products that it lists."""

from selectolax.lexbor import SelectolaxError

from extraction_pipeline.common.values import read_stock
from extraction_pipeline.extraction.presets.findings import Unrecognized
from extraction_pipeline.page import Element, Page, PriceRole, Region
from extraction_pipeline.page.groups import RepeatedGroup, Row

_CARD_SIZE = 80  # texts
_NOTICE_LENGTH = 40
_FEW = 3  # rows


def listed_cards(page: Page, css: str | None) -> RepeatedGroup | None:
    """Return the product cards: those that `css` selects, if any, or else the detected ones."""
    try:
        nodes = page.tree.css(css) if css else []
    except SelectolaxError:
        raise Unrecognized(f"`css: {css}` is not a CSS selector.") from None
    if selected := list(filter(None, map(page.outline.element_of, nodes))):
        return page.groups.of_elements(selected)
    priced = (group for group in page.groups if group.is_priced or _is_sold_out(page, group))
    group = next((group for group in priced if group.region is Region.MAIN), None)
    if group and not group.is_featured and (len(group.rows) > _FEW or group.has_cards):
        return group
    lone = _lone(page)
    if not group or not lone or group.headers:
        return group or lone
    # A few lines with a sum each may be the prices of one card.
    is_inside = lone.rows[0].element.holds(group.rows[0].element)
    return lone if group.is_featured or (is_inside and not group.rows[0].links) else group


def _is_sold_out(page: Page, group: RepeatedGroup) -> bool:
    """Return True if most cards say that they are sold out. Such cards often show no price."""
    texts = page.outline.texts

    def says_so(row: Row) -> bool:
        brief = (t.text for t in texts[row.start : row.end] if len(t.text) < _NOTICE_LENGTH)
        return any(read_stock(text, page.locale) is False for text in brief)

    return group.has_cards and sum(map(says_so, group.rows)) > len(group.rows) / 2


def says_it_is_empty(page: Page) -> bool:
    """Return True if the page says it has no products, and its pager agrees.

    An empty basket says "no products" too.
    """
    count = page.pager.count
    return page.health.is_empty and not page.pager.has_more and not (count and count.total)


def _lone(page: Page) -> RepeatedGroup | None:
    """Return the card of a listing that is down to one product, as its last page often is."""
    outline, regions = page.outline, page.regions

    def is_card(element: Element) -> bool:
        is_pictured = bool(outline.inside(element, "image", 1))
        is_shown = is_pictured or outline.inside(element, "heading", 1)
        return bool(is_shown) and any(is_pictured or e.size for e in outline.links_in(element))

    shown_apart = (row for group in page.groups if group.is_featured for row in group.rows)
    apart = {amount for row in shown_apart for amount in page.amounts.inside(row)}
    cards = {
        next(filter(is_card, amount.element.upwards(size=_CARD_SIZE)), None)
        for amount in page.amounts
        if amount not in apart
        if amount.role is PriceRole.CURRENT and regions.of(amount.element.node) is Region.MAIN
    }
    found = {_whole(page, card) for card in cards if card and not regions.holds_heading(card.node)}
    return page.groups.of_elements([*found]) if len(found) == 1 else None


def _whole(page: Page, card: Element) -> Element:
    """Widen a card to include its picture, which may stand beside its name and price."""
    outline = page.outline
    own = {link.attribute("href") for link in outline.links_in(card)}

    def own_links(element: Element) -> int:
        return sum(link.attribute("href") in own for link in outline.links_in(element))

    for outer in card.upwards(size=_CARD_SIZE):
        if page.regions.holds_heading(outer.node):
            break
        if outer.size == card.size or own_links(outer) > own_links(card):
            card = outer
    return card
