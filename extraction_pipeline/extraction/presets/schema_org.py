"""Finds one's way in schema.org items, in which any property may be one value, a list or a link."""

import html
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from extraction_pipeline.extraction.presets.findings import PRICE, URL, Finding, finding, first
from extraction_pipeline.page import Item, Page
from extraction_pipeline.values import Locale, clean_text, clean_url, read_currency

# The properties through which a page holds its subject. Others lead to related things.
_HOLDERS = ("mainEntity", "mainEntityOfPage", "about", "object", "itemListElement", "item")
_PLACEHOLDER = re.compile(r"(?i:null|none|undefined|n/a)|-|\$[a-z_]{4,}|\$?\{.*\}")


class Markup:
    """The schema.org items of one page."""

    def __init__(self, page: Page) -> None:
        data = page.data
        self._roots = {"JSON-LD": data.json_ld, "microdata": data.microdata}
        self._by_id = {
            item["@id"]: item for item in data.json_ld if isinstance(item.get("@id"), str)
        }

    def items(self) -> Iterator[tuple[str, Item, bool]]:
        """Each item that the page holds, its syntax, and whether it is an entry of a list."""
        for syntax, roots in self._roots.items():
            pending = [(item, False) for item in reversed(roots)]
            while pending:
                item, in_list = pending.pop()
                yield syntax, item, in_list
                for name in _HOLDERS:
                    pending.extend(
                        (held, in_list or name == "itemListElement")
                        for held in reversed(listed(item.get(name)))
                        if isinstance(held, dict)
                    )

    def values(self, item: Item, name: str) -> list[Any]:
        """A property's values, with references to other items followed."""
        return [
            {**self._by_id.get(str(value.get("@id")), {}), **value}
            if isinstance(value, dict)
            else value
            for value in listed(item.get(name))
        ]

    def children(self, item: Item, name: str) -> list[Item]:
        return [value for value in self.values(item, name) if isinstance(value, dict)]

    def texts(self, item: Item, name: str, inner: str = "name") -> list[str]:
        """A property's values as text. One that is an item gives its `inner` property."""
        found = (
            text_of(value.get(inner) or value) if isinstance(value, dict) else text_of(value)
            for value in self.values(item, name)
        )
        return list(dict.fromkeys(filter(None, found)))

    def text(self, item: Item, *names: str, inner: str = "name") -> str:
        """The first value of the first of these properties that has one."""
        return next((text for name in names for text in self.texts(item, name, inner)), "")

    def image(self, item: Item) -> str:
        return self.text(item, "image", inner="url") or self.text(item, "image", inner="contentUrl")


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def text_of(value: Any) -> str:
    value = next(iter(listed(value)), None)
    if isinstance(value, dict):
        value = value.get("@value")
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return ""
    text = str(value)
    # Templates escape JSON as if it were HTML. In an address, "&copy=1" is no entity.
    text = clean_text(html.unescape(text) if ";" in text else text)
    return "" if _PLACEHOLDER.fullmatch(text) else text


def types_of(item: Item) -> set[str]:
    """Lower-case bare names: "product" for "https://schema.org/Product"."""
    kinds = listed(item.get("@type") or item.get("type"))
    return {str(kind).rpartition("/")[2].rpartition(":")[2].lower() for kind in kinds}


def money(amount: Any, currency: Any, locale: Locale, note: str) -> Finding | None:
    """A declared amount. Zero is what templates write where there is no price."""
    found = finding(PRICE, text_of(amount), locale, note)
    if not found or float(found.value) <= 0:
        return None
    return replace(found, currency=read_currency(text_of(currency), locale) or found.currency)


def page_address(page: Page) -> Finding | None:
    """The canonical address, unless it is the home page's, as a careless template makes it."""
    locale = page.locale
    link = page.tree.css_first("link[rel=canonical]")
    canonical = finding(URL, link and link.attrs.get("href"), locale, "canonical link")
    if canonical and not canonical.value.split("/", 3)[-1]:
        canonical = None
    own = page.url and Finding(clean_url(page.url), page.url, "the page's address")
    return first(canonical, own or None)
