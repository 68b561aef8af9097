"""The fields of the listings that WordPress, WooCommerce and Shopify offer."""

from typing import Any

Fields = dict[str, dict[str, Any]]

# As on the product's page: the first variant that can be bought, or else the first.
_VARIANT = "(variants[?available] || variants)"
_IS_REDUCED = (
    "to_number(prices.price) > `0` && to_number(prices.regular_price) > to_number(prices.price)"
)


def _at(kind: str, path: str = "") -> dict[str, Any]:
    return {"type": kind, "path": path} if path else {"type": kind}


WORDPRESS = {
    "id": _at("integer"),
    "title": _at("text", "text(title.rendered)"),
    "published": _at("datetime", "date_gmt"),
    "modified": _at("datetime", "modified_gmt"),
    "description": _at("text", "text(excerpt.rendered)"),
    "url": _at("url", "link"),
}
WOOCOMMERCE = {
    "id": _at("integer"),
    "name": _at("text", "text(name)"),
    "price": _at("price", "prices.price"),
    "list_price": _at(
        "price",
        f"{_IS_REDUCED} && minor_units(prices.regular_price, prices.currency_minor_unit) || `null`",
    ),
    "sku": _at("text"),
    "in_stock": _at("boolean", "is_in_stock"),
    "image": _at("url", "images[0].src"),
    "url": _at("url", "permalink"),
}


def shopify_fields(market: str) -> Fields:
    """Return the fields of products.json. `market` starts its addresses, as "/ja-jp" does."""
    former = "[?to_number(compare_at_price) > to_number(price)].compare_at_price"
    return {
        "id": _at("integer"),
        "name": _at("text", "title"),
        "price": _at("price", f"{_VARIANT}[0].price"),
        "list_price": _at("price", f"{_VARIANT}[:1] | {former}"),
        "sku": _at("text", f"{_VARIANT}[0].sku"),
        "brand": _at("text", "vendor"),
        "in_stock": _at("boolean", f"{_VARIANT}[0].available"),
        "image": _at("url", "images[0].src"),
        "url": _at("url", f"join('', ['{market}/products/', handle])"),
    }
