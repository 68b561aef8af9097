"""Read the variants that only the order form knows of."""

from selectolax.lexbor import LexborNode

from extraction_pipeline.common.values import Locale, clean_text, read_stock
from extraction_pipeline.extraction.presets.findings import PRICE, Finding, parse_money
from extraction_pipeline.extraction.presets.product.declared import (
    DeclaredProduct,
    read_declared_product,
)
from extraction_pipeline.page import Item, Page
from extraction_pipeline.page.structured_data import as_list, text_of
from extraction_pipeline.page.structured_data_embedded_json import decode_json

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
    head, _, notice = text.replace("(", " - ").rpartition(" - ")
    stock = None
    if head and (in_stock := read_stock(notice.rstrip(")"), locale)) is not None:
        label, stock = label if amount else head, Finding(in_stock, text, _SOURCE)
    if not (price or stock or amount):
        return None
    label = label.strip(_OPTION_SEPARATORS + "+")
    return DeclaredProduct(
        _SOURCE, label, price=price, stock=stock, sku=node.attrs.get("data-sku") or ""
    )
