"""Read the page of one product, and refuse a page that is something else.

`read_detail` gathers the name, prices, codes, stock and picture from the other modules of this
package. `check_is_product` then weighs what was found, since a home page, a category or an article
may also show a heading and a price, and must give no record.

A *claim* is a `DeclaredProduct`: what the markup says of a product to programs.
"""

import re
from itertools import chain
from urllib.parse import urlsplit

from extraction_pipeline.extraction.presets.findings import (
    URL,
    Finding,
    Findings,
    Unrecognized,
    first_finding,
    page_address,
    parse_finding,
)
from extraction_pipeline.extraction.presets.product import declared
from extraction_pipeline.extraction.presets.product.declared import (
    DeclaredProduct,
    meta_tag_product,
)
from extraction_pipeline.extraction.presets.product.identifiers import (
    declared_property,
    find_brand,
    find_gtin,
    find_sku,
    first_picture,
    is_code_for,
    labelled_values,
    page_traits,
)
from extraction_pipeline.extraction.presets.product.offer import product_prices
from extraction_pipeline.extraction.presets.product.product_page import NEAR, ProductPage
from extraction_pipeline.extraction.presets.product.stock import BY_BUTTON, page_stock
from extraction_pipeline.extraction.presets.product.variants import chosen_variant, variant_records
from extraction_pipeline.extraction.ranking import Candidate, rank
from extraction_pipeline.page import Element, Page, PriceRole
from extraction_pipeline.page.content.titles import SAME_NAME, title_similarity
from extraction_pipeline.page.structured_data import types_of

_BRIEF = 400  # characters; a shorter page can be about only one thing
# The stem of "available" or "unavailable" in several languages.
_AVAILABILITY = re.compile("vailab|isponi|verfügbar|beschikbaar|dost[eęu]p|доступ")
_OTHER_TYPES = frozenset(
    {"article", "newsarticle", "blogposting", "jobposting", "recipe", "service"}
    | {"collectionpage", "searchresultspage", "offercatalog"}
)


def check_is_product(
    product_page: ProductPage, claims: list[DeclaredProduct], product: Findings
) -> None:
    """Raise Unrecognized unless the page is that of one product.

    `claims` is what the page's markup declares, and `product` has the fields read so far.
    """
    features = product_features(product_page, claims, product)
    # A short page without a buy button is no offer if it has a list with prices.
    if features["brief_offer"] and not features["buy_button"]:
        features["brief_offer"] = not any(group.is_priced for group in product_page.page.groups)
    # Finding the page's lists is slow, so it is done only where it could turn the verdict.
    if _is_enough(features) and not _is_enough(features | {"lists_products": True}):
        features["lists_products"] = product_page.page.groups.lists_offers
    if product["name"] and _is_enough(features):
        return
    if len(cards := [card for card in product_page.cards if not product_page.is_aside(card)]) > 1:
        raise Unrecognized(f"The page lists {len(cards)} products. Set `records: many`.")
    raise Unrecognized(
        "The page shows no product. It may be a block page or need a browser (`fetch.render`); "
        "otherwise give the source an example, or set a model."
    )


def _is_enough(features: dict[str, float]) -> bool:
    """Return True if the features' weighted sum reaches the minimum for a product's page.

    The weights and the minimum are in `extraction/ranking/weights.toml`, under `[product_page]`. A
    declared offer is enough by itself, and so is a buy button with a price by the heading. A price
    alone is not.
    """
    return rank([Candidate(None, features, None)], "product_page").best is not None


def product_features(
    product_page: ProductPage, claims: list[DeclaredProduct], product: Findings
) -> dict[str, float]:
    """Return the features for and against the page being that of one product."""
    page, title = product_page.page, product_page.title
    start = title.start if title else 0
    # `content_amounts` includes those in other products' cards, which `is_own` leaves out.
    by_heading = [
        amount
        for amount in product_page.content_amounts
        if amount.role in (PriceRole.CURRENT, PriceRole.FORMER) and not amount.is_in_sentence
        if title and product_page.nearness(amount.position) >= NEAR
        if product_page.is_own(amount.element)
    ]
    buttons = product_page.buy_buttons
    sku, stock = product["sku"], product["in_stock"]
    # The page's own words on stock, which are empty if only a buy button implied it.
    notice = stock.snippet if isinstance(stock, Finding) and stock.note != BY_BUTTON else ""
    around_title = product_page.outline.texts[start].element.upwards(levels=3) if title else ()
    heading = product_page.outline.text_of(title) if title else ""
    is_brief = sum(len(text.text) for text in product_page.outline.texts) < _BRIEF
    # Whether a short page shows an amount of money from its title on, outside any sentence.
    has_sum = any(
        each.position >= start and not each.is_in_sentence and product_page.is_own(each.element)
        for each in product_page.content_amounts
        if is_brief
    )
    # An error page says "unavailable" too, though not of a product. So a notice with that word
    # counts only if it also has one such as "product" or "item".
    is_of_a_product = page.lexicon["listed_things"].search(notice.lower())
    speaks_of_stock = bool(is_of_a_product or (notice and not _AVAILABILITY.search(notice.lower())))
    types = set().union(*(types_of(item) for _, item, _ in page.schema_org.items))
    return {
        "declared_offer": any(o.price or o.stock for claim in claims for o in claim.offers),
        "declared_product": bool(claims),
        "declared_otherwise": bool(types & _OTHER_TYPES),
        "price_by_heading": bool(by_heading),
        "named_price": any(amount.is_named for amount in by_heading),
        # A short page with a buy button, or with a stock notice or a sum and no data table.
        "brief_offer": is_brief
        and bool(buttons or ((speaks_of_stock or has_sum) and not _has_a_grid(product_page))),
        # A heading such as "Shipping" or "Contact".
        "help_heading": bool(page.lexicon["help_heading"].match(heading.lower())),
        "has_price": isinstance(product["price"], Finding),
        "buy_button": bool(buttons),
        # The note says where the SKU was found. For the URL, it is "the page's address".
        "shows_code": isinstance(sku, Finding) and "address" not in sku.note,
        "code_in_address": isinstance(sku, Finding) and "address" in sku.note,
        "shows_stock": bool(notice),
        "product_heading": any(each.is_named("product_name_markup") for each in around_title),
        # The URL has no path and no query.
        "is_home": bool(page.url) and urlsplit(page.url)[2:4] in (("", ""), ("/", "")),
    }


def _has_a_grid(product_page: ProductPage) -> bool:
    """Return True if the page has a table with headed columns, whose rows are its subjects."""
    tree = product_page.page.tree
    return bool(
        tree.css_first("tr:first-child > th + th") and tree.css_first("tr + tr + tr, thead")
    )


_MAX_NAME_TEXTS = 12


def read_detail(
    product_page: ProductPage, described: list[DeclaredProduct], variants: bool
) -> list[Findings]:
    """Return the page's product, or a record for each variant. Raises Unrecognized.

    `described` has all the page's schema.org claims, including those on other products.
    """
    page = product_page.page
    claims = _own_claims(page, product_page, described, variants)
    narrowed = [chosen_variant(claim, page.url) for claim in claims]
    stock = page_stock(product_page, narrowed)
    is_sold_out = isinstance(stock, Finding) and not stock.value
    prices = product_prices(product_page, narrowed, is_sold_out)
    gtins = chain(
        [declared_property(narrowed, "gtin")], labelled_values(product_page, "gtin_label")
    )
    product: Findings = {
        "name": _name(product_page, claims),
        "price": prices.price,
        "list_price": prices.list_price,
        "sku": find_sku(product_page, narrowed, page),
        "gtin": find_gtin(gtins),
        "brand": find_brand(product_page, claims),
        "in_stock": stock,
        "image": _image(page, product_page, claims),
        "url": page_address(page),
    }
    check_is_product(product_page, claims, product)
    product |= page_traits(product_page, narrowed, product)
    if not variants:
        return [product]
    return variant_records(product, prices, claims, page) or [{**product, "variant": None}]


def _own_claims(
    page: Page, product_page: ProductPage, described: list[DeclaredProduct], variants: bool
) -> list[DeclaredProduct]:
    """Return what each syntax says of the page's own product."""
    titles = product_page.titles + (
        [product_page.outline.text_of(product_page.title)] if product_page.title else []
    )
    claims = []
    for source in dict.fromkeys(claim.source for claim in described):
        alike = [claim for claim in described if claim.source == source and not claim.in_list]
        claims += _claims_matching_title(alike, titles)
    claims += filter(None, [meta_tag_product(page)])
    # JSON in scripts is the slowest to read and has no standard, so use it only if the price or the
    # variants are still missing.
    is_priced = any(offer.price for claim in claims for offer in claim.offers)
    if not is_priced or (variants and all(len(claim.options) < 2 for claim in claims)):
        claims += filter(None, [declared.app_state_product(page, titles)])
    return claims


def _claims_matching_title(
    claims: list[DeclaredProduct], titles: list[str]
) -> list[DeclaredProduct]:
    """Return the claims on the page's product. Add-ons often describe it again, for its reviews.

    Those are the claims whose names are most like a title, if they reach SAME_NAME. A lone claim is
    taken whatever its name. A single nameless claim is added if no named one has a price.
    """
    if len(claims) <= 1:
        return claims
    scores = [title_similarity(claim.name, titles) for claim in claims]
    least = max(*scores, SAME_NAME)
    named = [claim for claim, score in zip(claims, scores, strict=True) if score >= least]
    nameless = [claim for claim in claims if not claim.name]
    priced = [claim for claim in named if any(offer.price for offer in claim.offers)]
    # Some shops declare each variant as a product, with its own SKU. Join those into one claim.
    if len({claim.sku for claim in priced}) > 1:
        options = [claim.with_offer(offer) for claim in priced for offer in claim.offers]
        return [
            DeclaredProduct(
                priced[0].source, priced[0].name, brand=priced[0].brand, options=options
            )
        ]
    return named + (nameless if len(nameless) == 1 and not priced else [])


def _name(product_page: ProductPage, claims: list[DeclaredProduct]) -> Finding | None:
    """Return the declared name, unless it is a mere code. Else the heading, else any name."""
    names = [Finding(claim.name, claim.name, claim.source) for claim in claims if claim.name]
    heading = _without_badges(product_page, product_page.title) if product_page.title else ""
    shown = Finding(heading, heading, "shown on the page") if heading else None
    # Open Graph's title mostly carries the shop's name too.
    outside_meta_tags = (name for name in names if name.note != "meta tags")
    return first_finding(
        *(name for name in outside_meta_tags if not is_code_for(name.value, heading)), shown, *names
    )


def _without_badges(product_page: ProductPage, title: Element) -> str:
    """Return the title's text without badges such as "New", which come and go."""

    def is_badge(element: Element) -> bool:
        # Look only at elements with fewer texts than the title, so the title is never a badge.
        return any(each.is_named("badge_markup") for each in element.upwards(size=title.size - 1))

    texts = product_page.outline.texts[title.start : title.end][:_MAX_NAME_TEXTS]
    return " ".join(text.text for text in texts if not is_badge(text.element))


def _image(page: Page, product_page: ProductPage, claims: list[DeclaredProduct]) -> Finding | None:
    locale = page.locale
    found = first_finding(
        *(parse_finding(URL, claim.image, locale, claim.source) for claim in claims),
        parse_finding(URL, page.data.meta.get("og:image"), locale, "meta tags"),
    )
    if found or not product_page.title:
        return found
    name = [product_page.outline.text_of(product_page.title)]
    images = [box for box in product_page.outline.by_kind["image"] if product_page.is_own(box)]
    described = [box for box in images if title_similarity(box.attribute("alt"), name) >= SAME_NAME]
    near = [box for box in images if product_page.nearness(box.start) >= NEAR]
    outside_header = [box for box in near if all(o.tag != "header" for o in box.upwards(levels=4))]
    return first_picture([*described, *outside_header], locale)
