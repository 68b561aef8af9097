"""Tell the page of one product from a home page, a category, an article or an error."""

import re
from urllib.parse import urlsplit

from extraction_pipeline.extraction.presets.findings import Finding, Findings, Unrecognized
from extraction_pipeline.extraction.presets.product.declared import DeclaredProduct
from extraction_pipeline.extraction.presets.product.offer_stock import BY_BUTTON
from extraction_pipeline.extraction.presets.product.product_page_storefront import NEAR, ProductPage
from extraction_pipeline.extraction.ranking import Candidate, rank
from extraction_pipeline.page import PriceRole
from extraction_pipeline.page.structured_data import types_of

_BRIEF = 400  # characters on a page that has room for one thing only
_AVAILABILITY = re.compile("vailab|isponi|verfügbar|beschikbaar|dost[eęu]p|доступ")
_OTHER_TYPES = frozenset(
    {"article", "newsarticle", "blogposting", "jobposting", "recipe", "service"}
    | {"collectionpage", "searchresultspage", "offercatalog"}
)


def check_is_product(
    product_page: ProductPage, claims: list[DeclaredProduct], product: Findings
) -> None:
    """Raise Unrecognized unless the page is that of one product."""
    features = product_features(product_page, claims, product)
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
    return rank([Candidate(None, features, None)], "product_page").best is not None


def product_features(
    product_page: ProductPage, claims: list[DeclaredProduct], product: Findings
) -> dict[str, float]:
    """Return the features for and against the page being that of one product."""
    page, title = product_page.page, product_page.title
    start = title.start if title else 0
    by_heading = [
        amount
        for amount in product_page.own_amounts
        if amount.role in (PriceRole.CURRENT, PriceRole.FORMER) and not amount.is_in_sentence
        if title and product_page.nearness(amount.position) >= NEAR
        if product_page.is_own(amount.element)
    ]
    buttons = product_page.buy_buttons
    sku, stock = product["sku"], product["in_stock"]
    notice = stock.snippet if isinstance(stock, Finding) and stock.note != BY_BUTTON else ""
    around_title = product_page.outline.texts[start].element.upwards(3) if title else ()
    heading = product_page.outline.text_of(title) if title else ""
    is_brief = sum(len(text.text) for text in product_page.outline.texts) < _BRIEF
    has_sum = any(
        each.position >= start and not each.is_in_sentence and product_page.is_own(each.element)
        for each in product_page.own_amounts
        if is_brief
    )
    # An error page says "unavailable" too, though not of a product.
    is_of_a_product = page.lexicon["listed_things"].search(notice.lower())
    is_stocked = bool(is_of_a_product or (notice and not _AVAILABILITY.search(notice.lower())))
    types = set().union(*(types_of(item) for _, item, _ in page.schema_org.items))
    return {
        "declared_offer": any(o.price or o.stock for claim in claims for o in claim.offers),
        "declared_product": bool(claims),
        "declared_otherwise": bool(types & _OTHER_TYPES),
        "price_by_heading": bool(by_heading),
        "named_price": any(amount.is_named for amount in by_heading),
        "brief_offer": is_brief
        and bool(buttons or ((is_stocked or has_sum) and not _has_a_grid(product_page))),
        "help_heading": bool(page.lexicon["help_heading"].match(heading.lower())),
        "has_price": isinstance(product["price"], Finding),
        "buy_button": bool(buttons),
        "shows_code": isinstance(sku, Finding) and "address" not in sku.note,
        "code_in_address": isinstance(sku, Finding) and "address" in sku.note,
        "shows_stock": bool(notice),
        "product_heading": any(each.is_named("product_name_markup") for each in around_title),
        "is_home": bool(page.url) and urlsplit(page.url)[2:4] in (("", ""), ("/", "")),
    }


def _has_a_grid(product_page: ProductPage) -> bool:
    """Return True if the page has a table with headed columns, whose rows are its subjects."""
    tree = product_page.page.tree
    return bool(
        tree.css_first("tr:first-child > th + th") and tree.css_first("tr + tr + tr, thead")
    )
