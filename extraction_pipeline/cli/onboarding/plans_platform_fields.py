"""Define the fields of the listing APIs of WordPress, WooCommerce and Shopify."""

from typing import Any

Fields = dict[str, dict[str, Any]]

# As on the product's page: the first variant that can be bought, or else the first.
_VARIANT = "(variants[?available] || variants)"
_IS_REDUCED = (
    "to_number(prices.price) > `0` && to_number(prices.regular_price) > to_number(prices.price)"
)


def _field(kind: str, path: str = "") -> dict[str, Any]:
    return {"type": kind, "path": path} if path else {"type": kind}


WORDPRESS = {
    "id": _field("integer"),
    "title": _field("text", "text(title.rendered)"),
    "published": _field("datetime", "date_gmt"),
    "modified": _field("datetime", "modified_gmt"),
    "description": _field("text", "text(excerpt.rendered)"),
    "url": _field("url", "link"),
}
WOOCOMMERCE = {
    "id": _field("integer"),
    "name": _field("text", "text(name)"),
    "price": _field("price", "prices.price"),
    "list_price": _field(
        "price",
        f"{_IS_REDUCED} && minor_units(prices.regular_price, prices.currency_minor_unit) || `null`",
    ),
    "sku": _field("text"),
    "in_stock": _field("boolean", "is_in_stock"),
    "image": _field("url", "images[0].src"),
    "url": _field("url", "permalink"),
}


def shopify_fields(market: str) -> Fields:
    """Return the fields of Shopify's products.json.

    `market` is the prefix of the shop's addresses, such as "/ja-jp", or "" if it has none.
    """
    former = "[?to_number(compare_at_price) > to_number(price)].compare_at_price"
    return {
        "id": _field("integer"),
        "name": _field("text", "title"),
        "price": _field("price", f"{_VARIANT}[0].price"),
        "list_price": _field("price", f"{_VARIANT}[:1] | {former}"),
        "sku": _field("text", f"{_VARIANT}[0].sku"),
        "brand": _field("text", "vendor"),
        "in_stock": _field("boolean", f"{_VARIANT}[0].available"),
        "image": _field("url", "images[0].src"),
        "url": _field("url", f"join('', ['{market}/products/', handle])"),
    }
