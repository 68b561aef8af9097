"""Plan a source for a JSON API: a shop or blog platform's, or one that a page's scripts call."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any
from urllib.parse import parse_qsl, urlencode, urljoin, urlsplit

from extraction_pipeline.cli.onboarding.options import AddOptions, paged_body
from extraction_pipeline.cli.onboarding.plans import (
    WOOCOMMERCE,
    WORDPRESS,
    Fields,
    SourcePlan,
    plan_page,
    shopify_fields,
)
from extraction_pipeline.common.records import Record
from extraction_pipeline.common.values import fold, resolve_url
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.fetching.pages import ApiCall
from extraction_pipeline.page import Page
from extraction_pipeline.page.formats import rows_at_path
from extraction_pipeline.sources.secrets import is_plain_words

# Find the listing APIs that WordPress, WooCommerce and Shopify offer beside their pages.
# --------------------------------------------------------------------------------------------------

_FEED_LINK = 'link[rel="alternate"][type*="rss"], link[rel="alternate"][type*="atom"]'
_SHOPIFY = re.compile(r"\bShopify\.(?:shop|theme)\s*=|cdn\.shopify\.com/s/files|/cdn/shop/t/")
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
    plan = _plan("Shopify's products.json", url, shopify_fields(market))
    plan.path = "products"
    if found := _SHOPIFY_CURRENCY.search(page.text):
        currency, exchange_rate = found.groups()
        # Outside a market, a page may convert its prices while the API does not.
        if market or exchange_rate in (None, "1", "1.0"):
            plan.context = {"currency": currency}
    return plan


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
    return SourcePlan(found, many=True, fields=dict(fields), key=["id"], path="@", url=url)


# Plan a source for a JSON API that a page's scripts call, and whose values the page shows.
# --------------------------------------------------------------------------------------------------
# The plan has the call's address and body, and none of its headers or cookies. Any parameter of
# the address or the body that looks like a token is left out too. So an API that needs a token
# fails its trial request, and is not used.

MAX_APIS_TRIED = 3
MAX_ROWS_COMPARED = 200
MIN_VALUES_SHOWN = 2
# Matches "access_token", "apiKey" and "sessionId", but not "pageToken" or "author".
_TOKEN_NAME = re.compile(
    r"(?<!page)(?<!page_)token|key$|secret|passw|auth(?!or)|sess|sid$|nonce|[cx]srf|jwt"
    r"|sig(?:nature)?$",
    re.IGNORECASE,
)
# These parameters say what is requested, so they are kept even if their value looks generated.
_SUBJECT_NAME = re.compile(r"ids?$|slug|handle|sku|code$|categ|collection|query|filter|hash$", re.I)
# Twelve or more characters of an id or base64, with a digit: "a8f3k2m9x7q1".
_GENERATED = re.compile(r"(?=.*\d)[\w+/=.-]{12,}")


def script_api_plans(page: Page, calls: Sequence[ApiCall], options: AddOptions) -> list[SourcePlan]:
    """Return plans for the calls whose values the rendered page shows, the most shown first."""
    shown = _shown_on(page)
    scored = []
    for call in calls:
        with suppress(PipelineError):  # a reply that is not JSON after all
            reply = Page(call.reply, call.address, encoding="utf-8", kind="text")
            if not (plan := plan_page(reply, options)):
                continue
            rows = rows_at_path(reply, plan.path or "@") or []
            values = {fold(value) for value in _texts_in(rows[:MAX_ROWS_COMPARED])}
            if len(values & shown) >= MIN_VALUES_SHOWN and _set_request(
                plan, call, reply, len(rows)
            ):
                scored.append((len(values & shown), plan))
    scored.sort(key=lambda pair: -pair[0])
    return [plan for _, plan in scored[:MAX_APIS_TRIED]]


def shows(page: Page, records: Sequence[Record]) -> bool:
    """Return True if a rendered page shows some values of the records that its API gave."""
    values = _texts_in([record.values for record in islice(records, MAX_ROWS_COMPARED)])
    return len(set(map(fold, values)) & _shown_on(page)) >= MIN_VALUES_SHOWN


def _shown_on(page: Page) -> set[str]:
    """Return the normalized lines and words of the page's main content."""
    lines = {fold(text.text) for text in page.main_texts}
    return lines | {word.strip("$€£¥.,") for line in lines for word in line.split()}


def _set_request(plan: SourcePlan, call: ApiCall, reply: Page, rows: int) -> bool:
    """Copy the call's address and body into the plan, without tokens.

    Return False if they contain `${`, with which a page could make the source send a secret.
    """
    if "${" in call.address + (call.body or ""):
        return False
    parts = urlsplit(call.address)
    address = parts._replace(
        netloc=parts.netloc.rpartition("@")[2], query=_query_without_tokens(parts.query)
    )
    plan.url, plan.found = address.geturl(), f"the API that the page calls, {parts.path}"
    if call.body:
        try:
            body = _without_tokens(json.loads(call.body))
        except ValueError:
            body = _query_without_tokens(call.body)
        plan.body, plan.paginate = paged_body(body, reply, rows) if plan.many else (body, {})
    return True


def _query_without_tokens(query: str) -> str:
    pairs = parse_qsl(query, keep_blank_values=True)
    # Scripts add `_` to get past caches.
    return urlencode([pair for pair in pairs if pair[0] != "_" and not _is_token(*pair)])


def _without_tokens(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_tokens(each) for each in value]
    if not isinstance(value, dict):
        return value
    return {name: _without_tokens(v) for name, v in value.items() if not _is_token(name, v)}


def _is_token(name: str, value: object) -> bool:
    """Return True if a parameter looks like a credential, by its name or by its value."""
    if not isinstance(value, str) or not value:
        return False
    if _TOKEN_NAME.search(name):
        # A "key" whose value is a plain word, as in sortKey=price, is no credential.
        return not (name.lower().endswith("key") and value.isalpha() and is_plain_words(value))
    return bool(_GENERATED.fullmatch(value)) and not (
        is_plain_words(value) or _SUBJECT_NAME.search(name)
    )


def _texts_in(value: Any) -> Iterator[str]:
    """Yield the strings and floats in some JSON, which are unlikely to be on a page by chance."""
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(inner)
    elif isinstance(value, float):
        yield from (str(value), f"{value:.2f}")
    elif isinstance(value, str) and len(value) > 2:
        yield value
