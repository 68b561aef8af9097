"""Navigates schema.org items, in which any property may be one value, a list or a reference."""

import html
import re
from typing import Any

from propcache import cached_property

from extraction_pipeline.common.values import clean_text
from extraction_pipeline.page.structured_data_data import Item, PageData

# The properties through which a page holds its subject. Others lead to related things.
_HOLDERS = ("mainEntity", "mainEntityOfPage", "about", "object", "itemListElement", "item")
_PRODUCT_TYPES = {"product", "productgroup", "productmodel", "individualproduct", "someproducts"}
_PLACEHOLDER = re.compile(r"(?i:null|none|undefined|n/a)|-|\$[a-z_]{4,}|\$?\{.*\}")


class SchemaOrg:
    """Query the schema.org items of one page."""

    def __init__(self, data: PageData) -> None:
        self._data = data

    @cached_property
    def subject_name(self) -> str:
        """Return the name of the product that the page describes, if it describes only one."""
        products = [(item, in_list) for _, item, in_list in self.items if is_product(item)]
        names = {self.text(item, "name") for item, _ in products} - {""}
        return names.pop() if len(names) == 1 and not any(each for _, each in products) else ""

    @cached_property
    def _by_id(self) -> dict[str, Item]:
        """Index the JSON-LD items by `@id`. An item may be defined at any depth, and in parts."""
        found: dict[str, Item] = {}
        pending: list[Any] = list(self._data.json_ld)
        for value in pending:
            if isinstance(value, dict):
                if isinstance(identifier := value.get("@id"), str):
                    found[identifier] = {**value, **found.get(identifier, {})}
                value = value.values()
            pending.extend(inner for inner in value if isinstance(inner, dict | list))
        return found

    @cached_property
    def items(self) -> list[tuple[str, Item, bool]]:
        """Return each item of the page, with its syntax and whether it is an entry of a list."""
        found = []
        for syntax, roots in (("JSON-LD", self._data.json_ld), ("microdata", self._data.microdata)):
            pending = [(item, False) for item in reversed(roots)]
            while pending:
                item, in_list = pending.pop()
                found.append((syntax, item, in_list))
                for name in filter(item.__contains__, _HOLDERS):
                    pending.extend(
                        (held, in_list or name == "itemListElement")
                        for held in reversed(as_list(item[name]))
                        if isinstance(held, dict)
                    )
        return found

    def values(self, item: Item, name: str) -> list[Any]:
        """Return a property's values, with references to other items followed."""
        return [
            {**self._by_id.get(str(value.get("@id")), {}), **value}
            if isinstance(value, dict)
            else value
            for value in as_list(item.get(name))
        ]

    def children(self, item: Item, name: str) -> list[Item]:
        """Return those values of a property that are items themselves."""
        return [value for value in self.values(item, name) if isinstance(value, dict)]

    def texts(self, item: Item, name: str, inner: str = "name") -> list[str]:
        """Return a property's values as text. One that is an item gives its `inner` property."""
        found = (
            text_of(value.get(inner) or value) if isinstance(value, dict) else text_of(value)
            for value in self.values(item, name)
        )
        return list(dict.fromkeys(filter(None, found)))

    def text(self, item: Item, *names: str, inner: str = "name") -> str:
        """Return the first value of the first of these properties that has one."""
        for name in names:
            if name in item and (texts := self.texts(item, name, inner)):
                return texts[0]
        return ""

    def image(self, item: Item) -> str:
        """Return the address of an item's first image, or ""."""
        return self.text(item, "image", inner="url") or self.text(item, "image", inner="contentUrl")


def as_list(value: Any) -> list[Any]:
    """Return a value as a list: itself if it is one, and empty for None."""
    return value if isinstance(value, list) else [] if value is None else [value]


def text_of(value: Any) -> str:
    """Return a property's first value as clean text, or "" for a placeholder such as "null"."""
    value = next(iter(as_list(value)), None)
    if isinstance(value, dict):
        value = value.get("@value")
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return ""
    text = str(value)
    # Templates escape JSON as if it were HTML. In an address, "&copy=1" is no entity.
    # Some escape a text that was stored escaped, so it takes two rounds.
    for _ in range(2):
        text = html.unescape(text) if ";" in text else text
    text = clean_text(text)
    return "" if _PLACEHOLDER.fullmatch(text) else text


def types_of(item: Item) -> set[str]:
    """Return an item's types as lower-case bare names, such as "product"."""
    kinds = as_list(item.get("@type") or item.get("type"))
    return {str(kind).rpartition("/")[2].rpartition(":")[2].lower() for kind in kinds}


def is_product(item: Item) -> bool:
    """Return True for an item of a product type, or one with a name and offers."""
    return bool(types_of(item) & _PRODUCT_TYPES or (item.get("offers") and item.get("name")))
