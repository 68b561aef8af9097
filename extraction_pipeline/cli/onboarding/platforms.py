"""Plan a source for the listing API that WordPress, WooCommerce or Shopify offers beside its pages.

`add` offers such an API in place of the page, because it has every item and survives a redesign.
A Shopify page at /collections/tea, for example, has its products at /collections/tea/products.json.

A field's path is a JMESPath expression. In it, `a && b || c` gives b if a holds and otherwise c,
`text` strips HTML, and `minor_units` turns the amount 350 with 2 digits into 3.50.
"""

import re
from typing import Any
from urllib.parse import urljoin, urlsplit

from extraction_pipeline.cli.onboarding.source_file import SourcePlan
from extraction_pipeline.common.values import resolve_url
from extraction_pipeline.page import Page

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
    # Both prices are in minor units. The reader scales a plain path like this one by the sibling
    # key `currency_minor_unit`, but an expression like the next has to call `minor_units` itself.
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


_FEED_LINK = 'link[rel="alternate"][type*="rss"], link[rel="alternate"][type*="atom"]'
_SHOPIFY = re.compile(r"\bShopify\.(?:shop|theme)\s*=|cdn\.shopify\.com/s/files|/cdn/shop/t/")
# A page's script has `Shopify.currency = {"active":"EUR","rate":"0.92"}`.
_SHOPIFY_CURRENCY = re.compile(
    r'Shopify\.currency\s*=\s*\{"active":"([A-Z]{3})"(?:,"rate":"([\d.]+))?'
)
# A Shopify market's path prefix, such as "/de" or "/ja-jp".
_MARKET = re.compile(r"/[a-z]{2}(?:-[a-z]{2,4})?(?=/|$)", re.IGNORECASE)
_COLLECTION = re.compile(r"/collections/[^/]+(?=/?$)")


def platform_plans(page: Page) -> list[SourcePlan]:
    """Plan a source for each listing API that the page points to. The site may have it off."""
    own = page.final_url or page.url
    if page.format != "html" or not own.startswith("http"):
        return []
    plans = []
    if _SHOPIFY.search(page.text):
        plans.append(_shopify_plan(page, own))
    # WordPress gives the address of its API in this link, as "/wp-json/" or "/?rest_route=/".
    if root := _own_link(page, 'link[rel="https://api.w.org/"]'):
        query = f"{'&' if '?' in root else '?'}per_page=100"
        if "woocommerce" in page.text:
            url = f"{root}wc/store/v1/products{query}"
            plans.append(_plan("WooCommerce's Store API", url, WOOCOMMERCE))
        plans.append(_plan("WordPress's REST API", f"{root}wp/v2/posts{query}", WORDPRESS))
    return plans


def _shopify_plan(page: Page, address: str) -> SourcePlan:
    """Plan a source for the products of the page's own market, in the page's currency."""
    path = urlsplit(address).path
    market = found[0] if (found := _MARKET.match(path)) else ""
    collection = found[0] if (found := _COLLECTION.search(path)) else ""
    url = urljoin(address, f"{market}{collection}/products.json") + "?limit=250&page={page}"
    plan = _plan("Shopify's products.json", url, _shopify_fields(market))
    plan.path = "products"
    if found := _SHOPIFY_CURRENCY.search(page.text):
        currency, exchange_rate = found.groups()
        # Outside a market, a page may convert its prices while the API does not.
        if market or exchange_rate in (None, "1", "1.0"):
            plan.context = {"currency": currency}
    return plan


def _shopify_fields(market: str) -> Fields:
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


def feed_address(page: Page) -> str | None:
    """Return the RSS or Atom feed that a page declares on its own host, if any."""
    return _own_link(page, _FEED_LINK) if page.format == "html" else None


def _own_link(page: Page, css: str) -> str | None:
    """Return the first matching link, if it is on the page's own host and has no placeholder.

    Otherwise a hostile page could point the source at another host, or put `${NAME}` into its
    address and so receive a secret.
    """
    node = page.tree.css_first(css)
    own = page.final_url or page.url
    url = node and resolve_url(node.attributes.get("href") or "", own)
    return url if url and urlsplit(url)[:2] == urlsplit(own)[:2] and "{" not in url else None


def _plan(found: str, url: str, fields: Fields) -> SourcePlan:
    """Plan a source whose records are the whole reply, which JMESPath calls "@"."""
    return SourcePlan(found, many=True, fields=dict(fields), key=["id"], path="@", url=url)
