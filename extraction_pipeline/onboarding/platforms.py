"""The public listings that WordPress, WooCommerce and Shopify offer beside their pages."""

import re
from typing import Any
from urllib.parse import urljoin, urlsplit

from extraction_pipeline.onboarding.plans import SourcePlan
from extraction_pipeline.page import Page
from extraction_pipeline.values import resolve_url

_FEED_LINK = 'link[rel="alternate"][type*="rss"], link[rel="alternate"][type*="atom"]'
_SHOPIFY = re.compile(r"\bShopify\.(?:shop|theme)\s*=|cdn\.shopify\.com/s/files|/cdn/shop/t/")
_SHOPIFY_CURRENCY = re.compile(r'Shopify\.currency\s*=\s*\{"active":"([A-Z]{3})"')
_COLLECTION = re.compile(r"/collections/[^/]+(?=/?$)")


def _at(kind: str, path: str = "") -> dict[str, Any]:
    return {"type": kind, "path": path} if path else {"type": kind}


def _minor(key: str) -> str:
    return f"minor_units(prices.{key}, prices.currency_minor_unit)"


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
    "price": _at("price", _minor("price")),
    "list_price": _at("price", f"on_sale && {_minor('regular_price')} || `null`"),
    "sku": _at("text"),
    "in_stock": _at("boolean", "is_in_stock"),
    "image": _at("url", "images[0].src"),
    "url": _at("url", "permalink"),
}
SHOPIFY = {
    "id": _at("integer"),
    "name": _at("text", "title"),
    "price": _at("price", "variants[0].price"),
    "list_price": _at(
        "price", "variants[:1] | [?to_number(compare_at_price) > to_number(price)].compare_at_price"
    ),
    "sku": _at("text", "variants[0].sku"),
    "brand": _at("text", "vendor"),
    "in_stock": _at("boolean", "contains(variants[].available, `true`)"),
    "image": _at("url", "images[0].src"),
    "url": _at("url", "join('', ['/products/', handle])"),
}


def platform_plans(page: Page) -> list[SourcePlan]:
    """The listings that the page's markup points to, which may yet be switched off."""
    own = page.final_url or page.url
    if page.format != "html" or not own.startswith("http"):
        return []
    plans = []
    if _SHOPIFY.search(page.text):
        collection = _COLLECTION.search(urlsplit(own).path)
        url = urljoin(own, f"{collection[0] if collection else ''}/products.json")
        plans.append(_plan("Shopify's products.json", f"{url}?limit=250&page={{page}}", SHOPIFY))
        plans[0].path = "products"
        if currency := _SHOPIFY_CURRENCY.search(page.text):
            plans[0].context = {"currency": currency[1]}
    if root := _own_link(page, 'link[rel="https://api.w.org/"]'):
        query = f"{'&' if '?' in root else '?'}per_page=100"
        if "woocommerce" in page.text:
            url = f"{root}wc/store/v1/products{query}"
            plans.append(_plan("WooCommerce's Store API", url, WOOCOMMERCE))
        plans.append(_plan("WordPress's REST API", f"{root}wp/v2/posts{query}", WORDPRESS))
    return plans


def feed_address(page: Page) -> str | None:
    return _own_link(page, _FEED_LINK) if page.format == "html" else None


def _own_link(page: Page, css: str) -> str | None:
    """A page may not send a source to another host, or have it read the environment."""
    node = page.tree.css_first(css)
    own = page.final_url or page.url
    url = node and resolve_url(node.attributes.get("href") or "", own)
    return url if url and urlsplit(url)[:2] == urlsplit(own)[:2] and "{" not in url else None


def _plan(found: str, url: str, fields: dict[str, dict[str, Any]]) -> SourcePlan:
    return SourcePlan(found, True, fields=dict(fields), key=["id"], path="@", url=url)
