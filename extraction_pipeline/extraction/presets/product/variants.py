"""Make a record of each size, colour or other variant of a product, for `variants: true`.

The variants come from the offers in the page's markup, or else from its order form, such as a menu
with the entry "L - $14.00". Each record starts as a copy of the product's, and gets the variant's
own label, price, stock and codes.

A *claim* is a `DeclaredProduct`: what the markup says of a product to programs.
"""

from collections.abc import Callable
from dataclasses import replace
from urllib.parse import parse_qsl

from selectolax.lexbor import LexborNode

from extraction_pipeline.common.values import Locale, clean_text, clean_url, read_stock
from extraction_pipeline.extraction.presets.findings import (
    PRICE,
    URL,
    Abstention,
    Finding,
    Findings,
    higher_list_price,
    parse_finding,
    parse_money,
)
from extraction_pipeline.extraction.presets.product.declared import (
    DeclaredProduct,
    read_declared_product,
)
from extraction_pipeline.extraction.presets.product.identifiers import (
    declared_property,
    find_gtin,
    variant_traits,
)
from extraction_pipeline.extraction.presets.product.offer import Prices
from extraction_pipeline.extraction.presets.product.stock import declared_stock
from extraction_pipeline.page import Item, Page
from extraction_pipeline.page.structured_data import as_list, decode_json, text_of

_SOURCE = "the order form"
_OPTION_SEPARATORS = " -–—,/|:()"
_MENUS = ", ".join(
    f"select[{attribute}*={word} i]"
    for attribute in ("name", "id", "class")
    for word in ("variant", "size", "colo")
)


def form_options(page: Page) -> list[DeclaredProduct]:
    """Return the variants of a WooCommerce form, or else of the first menu that has prices."""
    locale = page.locale
    if form := page.tree.css_first("form[data-product_variations]"):
        entries = as_list(decode_json(form.attrs.get("data-product_variations") or ""))
        offers = [_as_offer(entry) for entry in entries if isinstance(entry, dict)]
        return read_declared_product({"offers": offers}, page.schema_org, locale, _SOURCE).options
    # Shopify's menu of variants is named "id".
    for menu in page.tree.css(f"{_MENUS}, select[name=id]"):
        options = [claim for node in menu.css("option") if (claim := _menu_option(node, locale))]
        if any(option.price for option in options):
            return options
    return []


def _as_offer(entry: Item) -> Item:
    """Convert one of WooCommerce's variations to a schema.org offer."""
    traits = entry.get("attributes")
    return {
        "name": " / ".join(map(text_of, traits.values())) if isinstance(traits, dict) else "",
        "price": entry.get("display_price"),
        "listPrice": entry.get("display_regular_price"),
        "sku": entry.get("sku"),
        "availability": {"True": "InStock", "False": "OutOfStock"}.get(
            str(entry.get("is_in_stock"))
        ),
    }


def _menu_option(node: LexborNode, locale: Locale) -> DeclaredProduct | None:
    """Read an entry such as "L - $14.00" or "XL - Sold out". A "+$2.00" is no price."""
    text = label = clean_text(node.text())[:200]
    price = parse_money(node.attrs.get("data-price"), None, locale, _SOURCE)
    amount = next((found for found in PRICE.datatype.find(text, locale) if found.currency), None)
    if amount:
        label = text[: amount.start]
        is_surcharge = label.rstrip().endswith("+") or float(amount.value) <= 0
        price = None if is_surcharge else Finding(amount.value, text, _SOURCE, amount.currency)
    # A stock notice comes last, after a dash or in brackets, as in "XL (Sold out)".
    head, _, notice = text.replace("(", " - ").rpartition(" - ")
    stock = None
    if head and (in_stock := read_stock(notice.rstrip(")"), locale)) is not None:
        stock = Finding(in_stock, text, _SOURCE)
        if not amount:  # otherwise the label already ends before the amount
            label = head
    if not (price or stock or amount):
        return None
    label = label.strip(_OPTION_SEPARATORS + "+")
    return DeclaredProduct(
        _SOURCE, label, price=price, stock=stock, sku=node.attrs.get("data-sku") or ""
    )


# The key under which a record carries its variant's own address.
VARIANT_URL = "variant url"  # no field can have this name
_SEPARATORS = " -–—,/|:"


def chosen_variant(claim: DeclaredProduct, url: str) -> DeclaredProduct:
    """Narrow a product to the variant that the URL asks for, as in `?variant=2`, if any."""
    asked = _parameters(url)
    values = {value for _, value in asked}

    def is_asked_for(option: DeclaredProduct) -> bool:
        if option.sku in values:
            return True
        parameters = _parameters(option.url)
        return bool(parameters) and parameters <= asked

    matching = list(filter(is_asked_for, claim.options))
    matching = matching or [option for option in claim.options if url and option.url == url]
    return claim.with_offer(matching[0]) if len(matching) == 1 else claim


def variant_records(
    product: Findings, prices: Prices, claims: list[DeclaredProduct], page: Page
) -> list[Findings]:
    """Return a record per variant, or none if the page tells none apart.

    They come from the first of these whose options have distinct labels: a claim with several
    options, the order form, and a claim with one option.
    """
    name = product["name"].value if isinstance(product["name"], Finding) else ""
    # A product that is down to its last variant keeps that variant's identity.
    several = [claim.options for claim in claims if len(claim.options) > 1]
    single = [
        [replace(claim.options[0], traits=claim.options[0].traits or claim.traits)]
        for claim in claims
        if len(claim.options) == 1
    ]
    candidates = [*several, form_options(page), *single]
    for options in candidates:
        if labels := _labels(options, name):
            # `prices.overruled` is a declared price that the page shows to be out of date, if any.
            overruled_count = sum(
                bool(o.price and o.price.value == prices.overruled) for o in options
            )
            return [
                _record(product, option, label, prices, overruled_count, page)
                for option, label in zip(options, labels, strict=True)
            ]
    return []


def _labels(options: list[DeclaredProduct], product_name: str) -> list[str]:
    """Return a distinct label for each variant, or [] if there is none.

    Try traits, name, SKU, GTIN, then URL parameters. Position and price are never used.
    """
    ways: list[Callable[[DeclaredProduct], str]] = [
        lambda option: option.traits,
        lambda option: option.name.removeprefix(product_name).strip(_SEPARATORS),
    ]
    if len(options) > 1:
        ways += [lambda option: option.sku, lambda option: option.gtin]
    ways.append(lambda option: "&".join(sorted(map("=".join, _parameters(option.url)))))
    for way in ways:
        labels = [way(option) for option in options]
        if all(labels) and len({label.casefold() for label in labels}) == len(labels):
            return labels
    return []


def _record(
    product: Findings,
    option: DeclaredProduct,
    label: str,
    prices: Prices,
    overruled_count: int,
    page: Page,
) -> Findings:
    """Build one variant's record. `overruled_count` variants declare the overruled price."""
    locale = page.locale
    record: Findings = {
        **product,
        **variant_traits(product, option),
        "variant": Finding(label, label, option.source),
        VARIANT_URL: parse_finding(URL, option.url, locale, option.source),
        "sku": declared_property([option], "sku"),
        "gtin": find_gtin([declared_property([option], "gtin")]),
        "in_stock": declared_stock([option]),
        "image": parse_finding(URL, option.image, locale, option.source) or product["image"],
    }
    if not (price := option.price):
        return {**record, "price": None, "list_price": None}
    if price.value == prices.overruled:
        # The page shows a price that overrules this declared one, and `record` already has it from
        # the product. Keep it only if no other variant declares the old price.
        doubt = Abstention(
            f"The page overrules {price.value}, which {overruled_count} variants declare"
        )
        return record if overruled_count == 1 else {**record, "price": doubt, "list_price": doubt}
    if not price.currency and isinstance(prices.price, Finding):
        price = replace(price, currency=prices.price.currency)
    former = higher_list_price(option.list_price, price)
    list_price = former and replace(former, currency=price.currency)
    return {**record, "price": price, "list_price": list_price}


def _parameters(url: str) -> set[tuple[str, str]]:
    return set(parse_qsl(clean_url(url).partition("#")[0].partition("?")[2])) if url else set()
