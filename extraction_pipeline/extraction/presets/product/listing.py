"""Read a page that lists many products, such as a category or a search result.

`listed_cards` picks the repeated elements that are the products, which are called *cards*.
`read_listing` makes a record of each card, and fills its gaps from the claim with the same address
or name.

A *claim* is a `DeclaredProduct`: what the markup says of a product to programs.
"""

from collections import Counter

from selectolax.lexbor import SelectolaxError

from extraction_pipeline.common.values import Locale, fold, read_stock
from extraction_pipeline.extraction.presets.findings import (
    URL,
    Finding,
    Findings,
    Unrecognized,
    first_finding,
    parse_finding,
)
from extraction_pipeline.extraction.presets.product.declared import DeclaredProduct
from extraction_pipeline.extraction.presets.product.identifiers import (
    declared_property,
    find_gtin,
    first_picture,
    is_code_for,
    listed_traits,
)
from extraction_pipeline.extraction.presets.product.offer import (
    card_prices,
    declared_prices,
    unless_zero,
)
from extraction_pipeline.extraction.presets.product.product_page import ProductPage
from extraction_pipeline.extraction.presets.product.stock import card_stock, declared_stock
from extraction_pipeline.page import Amount, Element, Page, PriceRole, Region
from extraction_pipeline.page.groups import RepeatedGroup, Row

_CARD_SIZE = 80  # the most text nodes in one card
_NOTICE_LENGTH = 40  # characters; "Sold out" in a longer text may mean something else
_FEW = 3  # this few priced rows count as a listing only if they look like cards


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
    # A featured group is a carousel, or a few picks such as "Best sellers".
    if group and not group.is_featured and (len(group.rows) > _FEW or group.has_cards):
        return group
    # The group is missing, featured, or a few plain rows. The real listing may then be one lone
    # card. A table with column headers is still preferred to that.
    lone = _single_card(page)
    if not group or not lone or group.headers:
        return group or lone
    # The lone card wins over a featured group, and over unlinked rows inside it, which are really
    # its own price lines.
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


def _single_card(page: Page) -> RepeatedGroup | None:
    """Return the card of a listing that is down to one product, as its last page often is."""
    outline, regions = page.outline, page.regions

    def is_card(element: Element) -> bool:
        # A card has a picture and a link, or else a heading and a link with text.
        is_pictured = bool(outline.inside(element, "image", limit=1))
        is_shown = is_pictured or outline.inside(element, "heading", limit=1)
        return bool(is_shown) and any(is_pictured or e.size for e in outline.links_in(element))

    featured_rows = (row for group in page.groups if group.is_featured for row in group.rows)
    featured_amounts = {amount for row in featured_rows for amount in page.amounts.inside(row)}
    cards = {
        next(filter(is_card, amount.element.upwards(size=_CARD_SIZE)), None)
        for amount in page.amounts
        if amount not in featured_amounts
        if amount.role is PriceRole.CURRENT and regions.of(amount.element.node) is Region.MAIN
    }
    found = {
        _widened_card(page, card) for card in cards if card and not regions.holds_heading(card.node)
    }
    return page.groups.of_elements([*found]) if len(found) == 1 else None


def _widened_card(page: Page, card: Element) -> Element:
    """Widen a card to include its picture, which may stand beside its name and price.

    An ancestor is taken if it adds no text, or adds a link to an address that the card links to. It
    must not hold the page's heading.
    """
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


_SKU_ATTRIBUTES = ("data-sku", "data-product-sku", "data-product_sku")


def read_listing(
    product_page: ProductPage, cards: RepeatedGroup | None, claims: list[DeclaredProduct]
) -> list[Findings]:
    """Return a record for each card, checked against its claim, then for claims with no card."""
    locale = product_page.locale
    by_url = {url.value: claim for claim in claims if (url := _address(claim, locale))}
    names = Counter(fold(claim.name) for claim in claims)
    by_name = {fold(claim.name): claim for claim in claims if names[fold(claim.name)] == 1}
    records, seen = [], set()
    with_idle_badge = _with_inactive_badges(product_page, cards.rows) if cards else set()
    # A card's title is its name, the cell that shows the name, and its link.
    for card, (name, cell, link) in zip(cards.rows, cards.titles, strict=True) if cards else ():
        url = parse_finding(URL, link and link.attribute("href"), locale, "the card's link")
        claim = by_url.get(url.value if url else "") or by_name.get(fold(name))
        amounts = cards.amounts_in(card, cell) if cards else []
        # Report a card even if it has no name, so that it does not count as removed.
        if name or claim or amounts:
            records.append(_card_record(product_page, card, amounts, name, url, claim))
            if card in with_idle_badge:
                records[-1]["in_stock"] = declared_stock([claim] if claim else [])
            seen |= {url and url.value, claim and _identity(claim, locale)}
    for claim in claims:
        # Beside cards, a claim with no card counts only if it has a price.
        is_offered = any(offer.price for offer in claim.offers)
        if claim.name and _identity(claim, locale) not in seen and (is_offered or not cards):
            seen.add(_identity(claim, locale))
            records.append(_declared_record([claim], locale))
    return records


def _with_inactive_badges(product_page: ProductPage, cards: list[Row]) -> set[Row]:
    """Return the cards whose "Sold out" badge means nothing.

    A theme may put one in every card, and show it by a class further out. So if there are several
    cards and all have the badge, it counts only where a wider element of the card has a class such
    as "sold-out". If any card lacks the badge, all badges count.
    """
    idle = set()
    for card in cards:
        badges = (
            text.element
            for text in product_page.outline.texts[card.start : card.end]
            if text.element.is_named("remark_markup")
            if read_stock(text.text, product_page.locale) is False
        )
        if not (badge := next(badges, None)):
            return set()
        around = (e for e in badge.upwards(size=card.end - card.start) if e.size > badge.size)
        if not any(each.is_named("sold_out_markup") for each in around):
            idle.add(card)
    return idle if len(cards) > 1 else set()


def _declared_record(claims: list[DeclaredProduct], locale: Locale) -> Findings:
    prices = declared_prices(claims)
    return {
        "name": declared_property(claims, "name"),
        "price": prices.price,
        "list_price": prices.list_price,
        "sku": declared_property(claims, "sku") or declared_property(claims, "product_id"),
        "gtin": find_gtin([declared_property(claims, "gtin")]),
        "brand": declared_property(claims, "brand"),
        "in_stock": declared_stock(claims),
        "image": first_finding(
            *(parse_finding(URL, claim.image, locale, claim.source) for claim in claims)
        ),
        "url": first_finding(*(_address(claim, locale) for claim in claims)),
        **listed_traits(claims),
    }


def _card_record(
    product_page: ProductPage,
    card: Row,
    amounts: list[Amount],
    name: str,
    url: Finding | None,
    claim: DeclaredProduct | None,
) -> Findings:
    claims = [claim] if claim else []
    texts = (each.text for each in product_page.outline.texts[card.start : card.end])
    prices = unless_zero(card_prices(product_page.page, amounts, claims), texts)
    record = _declared_record(claims, product_page.locale)
    sku = next(filter(None, map(card.element.attribute, _SKU_ATTRIBUTES)), "")
    picture = first_picture(card.inside(product_page.outline, "image"), product_page.locale)
    if name and (not claim or not claim.name or is_code_for(claim.name, name)):
        record["name"] = Finding(name, name, "shown on the page")
    return {
        **record,
        "price": prices.price,
        "list_price": prices.list_price,
        "sku": record["sku"] or (Finding(sku, sku, "the card's markup") if sku else None),
        "in_stock": card_stock(product_page, card, claims),
        "image": record["image"] or picture,
        "url": url or record["url"],
    }


def _address(claim: DeclaredProduct, locale: Locale) -> Finding | None:
    return parse_finding(URL, claim.url or claim.offers[0].url, locale, claim.source)


def _identity(claim: DeclaredProduct, locale: Locale) -> str:
    address = _address(claim, locale)
    return str(address.value) if address else f"{claim.name} {claim.sku}"
