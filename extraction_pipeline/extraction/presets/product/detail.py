"""Reads the page of one product."""

import re
from itertools import chain

from extraction_pipeline.extraction.presets.findings import (
    URL,
    Finding,
    Findings,
    Unrecognized,
    finding,
    first,
    page_address,
)
from extraction_pipeline.extraction.presets.product import app_state
from extraction_pipeline.extraction.presets.product.claims import Claim, meta_claim
from extraction_pipeline.extraction.presets.product.identifiers import (
    declared,
    find_gtin,
    find_sku,
    labelled,
)
from extraction_pipeline.extraction.presets.product.images import first_picture
from extraction_pipeline.extraction.presets.product.price import (
    product_prices,
)
from extraction_pipeline.extraction.presets.product.stock import page_stock
from extraction_pipeline.extraction.presets.product.storefront import Storefront
from extraction_pipeline.extraction.presets.product.variants import chosen, variant_records
from extraction_pipeline.page import Page
from extraction_pipeline.page.titles import likeness

_SAME_NAME = 0.5
_NEAR = 0.6
_FEW_CARDS, _MANY_CARDS = 4, 40
_NOT_A_PRODUCT = (
    "The page shows no product. It may be a block page or need a browser (`fetch.render`); "
    "otherwise give the source an example, or set a model."
)


def read_detail(
    page: Page, front: Storefront, described: list[Claim], variants: bool
) -> list[Findings]:
    claims = _own_claims(page, front, described, variants)
    narrowed = [chosen(claim, page.url) for claim in claims]
    stock = page_stock(front, narrowed)
    is_sold_out = isinstance(stock, Finding) and not stock.value
    prices = product_prices(front, narrowed, is_sold_out)
    gtins = chain([declared(narrowed, "gtin")], labelled(front, "gtin_label"))
    product: Findings = {
        "name": _name(front, claims),
        "price": prices.price,
        "list_price": prices.list_price,
        "sku": find_sku(front, narrowed, page),
        "gtin": find_gtin(gtins),
        "brand": declared(claims, "brand") or next(labelled(front, "brand_label"), None),
        "in_stock": stock,
        "image": _image(page, front, claims),
        "url": page_address(page),
    }
    _check_is_product(front, claims, product)
    if not variants:
        return [product]
    return variant_records(product, prices, claims, page) or [{**product, "variant": None}]


def _own_claims(
    page: Page, front: Storefront, described: list[Claim], variants: bool
) -> list[Claim]:
    """From each syntax, what it says of the page's own product."""
    titles = front.titles + ([front.outline.text_of(front.title)] if front.title else [])
    claims = []
    for source in dict.fromkeys(claim.source for claim in described):
        alike = [claim for claim in described if claim.source == source and not claim.in_list]
        claims += _subject(alike, titles)
    claims += filter(None, [meta_claim(page)])
    # State is the slowest to read and the least defined, so it only fills a gap.
    is_priced = any(offer.price for claim in claims for offer in claim.offers)
    if not is_priced or (variants and all(len(claim.options) < 2 for claim in claims)):
        claims += filter(None, [app_state.state_claim(page, titles)])
    return claims


def _subject(claims: list[Claim], titles: list[str]) -> list[Claim]:
    """The claims on the page's product. Add-ons often describe it again, for its reviews."""
    if len(claims) <= 1:
        return claims
    scores = [likeness(claim.name, titles) for claim in claims]
    least = max(*scores, _SAME_NAME)
    named = [claim for claim, score in zip(claims, scores, strict=True) if score >= least]
    nameless = [claim for claim in claims if not claim.name]
    priced = [claim for claim in named if any(offer.price for offer in claim.offers)]
    if len({claim.sku for claim in priced}) > 1:  # each variant is a product of its own
        options = [claim.with_offer(offer) for claim in priced for offer in claim.offers]
        return [Claim(priced[0].source, priced[0].name, brand=priced[0].brand, options=options)]
    return named + (nameless if len(nameless) == 1 and not priced else [])


def _check_is_product(front: Storefront, claims: list[Claim], product: Findings) -> None:
    is_offered = any(offer.price or offer.stock for claim in claims for offer in claim.offers)
    is_sold = bool(is_offered or front.buy_buttons)
    is_named = _has_product_title(front, claims) and bool(product["sku"])
    cards = [card for card in front.cards if not front.is_aside(card)]
    if len(cards) > 1 and not (is_offered or is_named):
        # A listing's filters and banners speak of stock and prices too, so one sign is too few.
        is_priced = isinstance(product["price"], Finding)
        is_for_sale = front.buy_buttons or product["in_stock"]
        is_coded = product["sku"] and (is_priced or is_for_sale)
        has_both = len(cards) <= _MANY_CARDS and is_priced and is_for_sale
        has_few = len(cards) <= _FEW_CARDS and (is_priced or front.buy_buttons)
        if not (is_coded or has_both or has_few):
            raise Unrecognized(f"The page lists {len(cards)} products. Set `records: many`.")
    is_declared = any(claim.source != "meta tags" for claim in claims)
    is_shown = _shows_an_offer(front, product)
    if not product["name"] or not (is_sold or is_named or is_declared or is_shown):
        raise Unrecognized(_NOT_A_PRODUCT)


def _shows_an_offer(front: Storefront, product: Findings) -> bool:
    """Error pages have banners above their title too, and say "unavailable"."""
    if not (title := front.title):
        return False
    stock = product["in_stock"]
    tells_stock = isinstance(stock, Finding) and not re.search(
        "vailab|isponi|verfügbar|beschikbaar|dost[eęu]p|доступ", stock.snippet.lower()
    )
    return bool(product["price"] or tells_stock) or any(
        tag.position >= title.end and front.nearness(tag.position) >= _NEAR and not tag.is_wordy
        for tag in front.own_amounts
    )


def _has_product_title(front: Storefront, claims: list[Claim]) -> bool:
    if not front.title:
        return False
    innermost = front.outline.texts[front.title.start].element
    return bool(claims) or any(b.is_named("product_name_markup") for b in innermost.upwards(3))


def _name(front: Storefront, claims: list[Claim]) -> Finding | None:
    """The declared name is free of the badges that come and go in a heading."""
    names = [Finding(claim.name, claim.name, claim.source) for claim in claims if claim.name]
    heading = front.outline.text_of(front.title) if front.title else ""
    shown = Finding(heading, heading, "shown on the page") if heading else None
    # Open Graph's title mostly carries the shop's name too.
    return first(*(name for name in names if name.note != "meta tags"), shown, *names)


def _image(page: Page, front: Storefront, claims: list[Claim]) -> Finding | None:
    locale = page.locale
    found = first(
        *(finding(URL, claim.image, locale, claim.source) for claim in claims),
        finding(URL, page.data.meta.get("og:image"), locale, "meta tags"),
    )
    if found or not front.title:
        return found
    name = [front.outline.text_of(front.title)]
    images = [box for box in front.outline.by_kind["image"] if front.is_own(box)]
    described = [box for box in images if likeness(box.attribute("alt"), name) >= _SAME_NAME]
    near = [box for box in images if front.nearness(box.start) >= _NEAR]
    unlinked = [box for box in near if all(o.tag != "header" for o in box.upwards(4))]
    return first_picture([*described, *unlinked], locale)
