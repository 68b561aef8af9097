"""Reads a page that lists products: its cards, and its schema.org list."""

import re
from collections import Counter

from extraction_pipeline.extraction.presets.findings import URL, Finding, Findings, finding, first
from extraction_pipeline.extraction.presets.product.cards import links_of
from extraction_pipeline.extraction.presets.product.claims import Claim
from extraction_pipeline.extraction.presets.product.identifiers import declared, find_gtin
from extraction_pipeline.extraction.presets.product.images import first_picture
from extraction_pipeline.extraction.presets.product.price import card_prices, declared_prices
from extraction_pipeline.extraction.presets.product.stock import card_stock, declared_stock
from extraction_pipeline.extraction.presets.product.storefront import Storefront
from extraction_pipeline.lexicon import LEXICON
from extraction_pipeline.page.outline import Element, Outline
from extraction_pipeline.values import Locale, fold

_SKU_ATTRIBUTES = ("data-sku", "data-product-sku", "data-product_sku")


def read_listing(front: Storefront, cards: list[Element], claims: list[Claim]) -> list[Findings]:
    """Cards, each weighed against its own claim, and then the claims that have no card."""
    locale = front.locale
    by_url = {url.value: claim for claim in claims if (url := _address(claim, locale))}
    names = Counter(fold(claim.name) for claim in claims)
    by_name = {fold(claim.name): claim for claim in claims if names[fold(claim.name)] == 1}
    records, seen = [], set()
    for card in cards:
        name, url = _name_and_address(front, card)
        claim = by_url.get(url.value if url else "") or by_name.get(fold(name))
        # One that has lost its name is still reported, lest it be taken as removed.
        if name or claim or front.page.amounts.inside(card):
            records.append(_card_record(front, card, name, url, claim))
            seen |= {url and url.value, claim and _identity(claim, locale)}
    for claim in claims:
        is_offered = any(offer.price for offer in claim.offers)
        if claim.name and _identity(claim, locale) not in seen and (is_offered or not cards):
            seen.add(_identity(claim, locale))
            records.append(_declared_record([claim], locale))
    return records


def _declared_record(claims: list[Claim], locale: Locale) -> Findings:
    prices = declared_prices(claims)
    return {
        "name": declared(claims, "name"),
        "price": prices.price,
        "list_price": prices.list_price,
        "sku": declared(claims, "sku") or declared(claims, "product_id"),
        "gtin": find_gtin([declared(claims, "gtin")]),
        "brand": declared(claims, "brand"),
        "in_stock": declared_stock(claims),
        "image": first(*(finding(URL, claim.image, locale, claim.source) for claim in claims)),
        "url": first(*(_address(claim, locale) for claim in claims)),
    }


def _card_record(
    front: Storefront, card: Element, name: str, url: Finding | None, claim: Claim | None
) -> Findings:
    claims = [claim] if claim else []
    prices = card_prices(front.page, front.page.amounts.inside(card), claims)
    record = _declared_record(claims, front.locale)
    sku = next(filter(None, map(card.attribute, _SKU_ATTRIBUTES)), "")
    picture = first_picture(front.outline.inside(card, "image"), front.locale)
    return {
        **record,
        "name": record["name"] or (Finding(name, name, "shown on the page") if name else None),
        "price": prices.price,
        "list_price": prices.list_price,
        "sku": record["sku"] or (Finding(sku, sku, "the card's markup") if sku else None),
        "in_stock": card_stock(front, card, claims),
        "image": record["image"] or picture,
        "url": url or record["url"],
    }


def _name_and_address(front: Storefront, card: Element) -> tuple[str, Finding | None]:
    outline = front.outline
    links = links_of(outline, card)
    named = [
        b for b in outline.elements[card.index + 1 : card.last + 1] if b.is_named("heading_markup")
    ]
    innermost = [box for box in named if box.size <= 2]
    name, holder = "", None
    for boxes in (outline.inside(card, "heading"), innermost, links):
        texts = [(text, box) for box in boxes if (text := _name_in(outline, box))]
        if texts:
            name, holder = max(texts, key=lambda pair: len(pair[0]))
            break
    name = name or "".join(image.attribute("alt") for image in outline.inside(card, "image", 1))
    if not name:  # such as "1984"
        titles = (*outline.inside(card, "heading"), *innermost)
        holder = next(
            (box for box in titles if box.size and not front.page.amounts.inside(box)), None
        )
        name = outline.text_of(holder) if holder else ""
    around_name = [link for link in links if holder and (link.holds(holder) or holder.holds(link))]
    pictured = [link for link in links if outline.inside(link, "image", 1)]
    href = next((link.attribute("href") for link in around_name or pictured or links), "")
    return name, finding(URL, href, front.locale, "the card's link")


def _name_in(outline: Outline, box: Element) -> str:
    """The longest line in a box that could be a name."""
    lines: dict[int, list[str]] = {}
    for text in outline.texts[box.start : box.end]:
        is_remark = text.element.is_named("price_markup") or text.element.is_named("remark_markup")
        if not is_remark and not LEXICON["buy"].match(text.text.lower()):
            lines.setdefault(text.line, []).append(text.text)
    names = [" ".join(line) for line in lines.values()]
    return max((name for name in names if re.search(r"[^\W\d]", name)), key=len, default="")


def _address(claim: Claim, locale: Locale) -> Finding | None:
    return finding(URL, claim.url or claim.offers[0].url, locale, claim.source)


def _identity(claim: Claim, locale: Locale) -> str:
    address = _address(claim, locale)
    return str(address.value) if address else f"{claim.name} {claim.sku}"
