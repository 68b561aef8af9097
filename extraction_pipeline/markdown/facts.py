"""Summarize what a page declares in schema.org data and meta tags, as a section of Markdown.

`conversion.py` puts it after the page's text, where it reads like this:

    - Product: name: Steel Kettle; sku: K-129
      - offers: price: 24.90; priceCurrency: EUR
"""

import html
import re
from collections.abc import Iterator
from typing import Any

from extraction_pipeline.common.values import clean_text
from extraction_pipeline.markdown.line_text import escape
from extraction_pipeline.page import Item, Page

FACTS_HEADING = "## Metadata (not shown to visitors, and may be out of date)"
MAX_CHARACTERS = 2_000
MAX_VALUE_CHARACTERS = 200
# Offers or variants beyond this many are left out. Any other list that is longer is left out whole.
MAX_ITEMS = 8
MAX_DEPTH = 4

# Skip schema.org types that describe the site or repeat the page's text.
_SITE_TYPES = re.compile(
    r"Web(?:Site|Page)|ItemPage|CollectionPage|FAQPage|BreadcrumbList|ItemList|ListItem|WP\w+|"
    r"SiteNavigationElement|Organization|Corporation|OnlineStore|ImageObject|VideoObject|Review|"
    r"Question"
)
# Skip properties that are long, or that describe something other than the item.
_WORDY_PROPERTIES = re.compile(
    r"@.*|description|articleBody|text|reviews?|comment|potentialAction|breadcrumb|keywords|video|"
    r"is(?:Related|Similar)To|isPartOf|mainEntityOfPage|recipeInstructions|hasMerchantReturnPolicy|"
    r"shippingDetails|(?:best|worst)Rating|image|logo"
)
# The meta tags to keep, such as "og:price:amount" and "article:published_time".
_META = re.compile(
    r"(?:og|product):(?:(?:sale_)?price:(?:amount|currency)|availability)|article:\w+_time"
)
_VOCABULARY = re.compile(r"https?://schema\.org/")
_TAG = re.compile(r"</?[A-Za-z][^<>]*>")


def facts_block(page: Page) -> str:
    """Return the page's metadata as a short Markdown section, or "" if it has none."""
    kept: dict[str, None] = {}
    room = MAX_CHARACTERS
    for line in _fact_lines(page):
        if line not in kept:
            room -= len(line)
            if room < 0:
                break
            kept[line] = None
    return "\n".join([f"{FACTS_HEADING}\n", *kept]) if kept else ""


def _fact_lines(page: Page) -> Iterator[str]:
    structured = page.data
    meta = {name: value for name, value in structured.meta.items() if _META.fullmatch(name)}
    if facts := _describe(meta, 0):
        yield f"- {facts}"
    for item in (*structured.json_ld, *structured.microdata):
        main = item.get("mainEntity")
        if isinstance(main, dict):
            item = main
        kind = _text(item.get("@type"), 0)
        if kind and not _SITE_TYPES.fullmatch(kind):
            yield from _item_lines(kind, item)


def _item_lines(kind: str, item: Item) -> Iterator[str]:
    """Yield a line for an item and for each offer or variant, so that none is cut in half."""
    nested = {
        name: value if isinstance(value, list) else [value]
        for name, value in item.items()
        if name in ("offers", "hasVariant")
    }
    own = _describe({name: value for name, value in item.items() if name not in nested}, 0)
    if own or nested:
        yield f"- {kind}: {own}".rstrip()
    for name, values in nested.items():
        for value in values[:MAX_ITEMS]:
            if facts := _describe(value, 1) if isinstance(value, dict) else "":
                yield f"  - {name}: {facts}"


def _describe(item: Item, depth: int) -> str:
    facts = (
        f"{escape(clean_text(name[:40]))}: {text}"
        for name, value in item.items()
        if not _WORDY_PROPERTIES.fullmatch(name) and (text := _text(value, depth))
    )
    return "; ".join(fact for fact in facts if len(fact) <= 2 * MAX_VALUE_CHARACTERS)


def _text(value: Any, depth: int) -> str:
    """Format a value, or return "" if it is too long, since a cut value would be a wrong one."""
    if value is None or depth > MAX_DEPTH:
        return ""
    if isinstance(value, list):
        texts = [_text(item, depth + 1) for item in value] if len(value) <= MAX_ITEMS else []
        return ", ".join(filter(None, texts))
    if isinstance(value, dict):
        facts = _describe(value, depth + 1)
        # An object with only a name is written as that name: "brand: Acme".
        only_name = facts.startswith("name: ") and "; " not in facts
        return facts.removeprefix("name: ") if only_name or not facts else f"({facts})"
    text = _VOCABULARY.sub("", str(value))
    if len(text) > MAX_VALUE_CHARACTERS or text.startswith(("http:", "https:", "/", "data:")):
        return ""
    return escape(clean_text(_TAG.sub(" ", html.unescape(text))))
