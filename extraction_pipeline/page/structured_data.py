"""Read what a page says to programs: JSON-LD, microdata, meta tags and the JSON in its scripts.

`page.data` is a `PageData`, which gives each of these as plain dicts and lists. Microdata is given
in the shape of JSON-LD, so `<div itemscope itemtype=".../Offer"><b itemprop="price">5</b></div>`
becomes `{"@type": "Offer", "price": "5"}`.

`page.schema_org` is a `SchemaOrg`, which queries those items. It hides that any property may be one
value, a list, or a reference to another item.
"""

import html
import json
import re
from collections.abc import Iterator
from copy import copy
from typing import Any, Self

import msgspec
from propcache import cached_property
from selectolax.lexbor import LexborHTMLParser, LexborNode

from extraction_pipeline.common.values import clean_text

MAX_REPAIRED_LENGTH = 100_000  # repair is a hundred times slower than decoding
# A limit per script. Code has many spots that look like JSON, and each failure can cost a pass over
# it.
MAX_FAILED_STARTS = 50

_DECODER = json.JSONDecoder(strict=False)
# Leading comment and CDATA markers.
_WRAPPING = re.compile(r"\A(?:\s|<!--|<!\[CDATA\[|/\*|\*/|//)*")
# An object with a quoted key, a list of them, or a string that is handed to JSON.parse.
_START = re.compile(r"""[=(:,]\s*(?:(?=(?:\[\s*)?\{\s*")|(JSON\.parse\(\s*)(?=["']))""")
_SINGLE_QUOTED = re.compile(r"'((?:[^'\\]++|\\.)*+)'")
# What must be rewritten in a JavaScript string: \x41, \' and a bare ".
_NOT_JSON_IN_STRING = re.compile(r"""\\x([0-9a-fA-F]{2})|\\.|\"""")


def decode_json(text: str) -> Any:
    """Parse JSON, or return None if the text is not JSON."""
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return None


def decode_json_leniently(text: str) -> Any:
    """Parse JSON, forgiving what templates get wrong, such as raw newlines and stray commas."""
    if (value := decode_json(text)) is not None:
        return value
    # Strip a wrapper such as `/*<![CDATA[*/ ... /*]]>*/` or `<!-- ... -->`, and a final ";".
    text = _WRAPPING.sub("", text).rstrip(" \t\r\n;/*->").removesuffix("]]").rstrip(" \t\r\n;/*")
    # Do not repair text that was cut off: it may end inside a number, giving 12 for 129.
    if not text.endswith(("}", "]")) or len(text) > MAX_REPAIRED_LENGTH:
        return None
    try:
        return _DECODER.decode(text)
    except (ValueError, RecursionError):
        return _repaired(text)


def _repaired(text: str) -> Any:
    import json_repair

    try:
        return json_repair.loads(text, skip_json_loads=True)
    except (ValueError, RecursionError):
        return None


def assigned_values(code: str) -> Iterator[Any]:
    """Yield the JSON that a script assigns or passes, as in `window.state = {"a": 1}`."""
    position = failures = 0
    while failures < MAX_FAILED_STARTS and (start := _START.search(code, position)):
        try:
            read = _parsed_string if start[1] else _DECODER.raw_decode
            value, position = read(code, start.end())
        except (ValueError, RecursionError):
            position, failures = start.end(), failures + 1
        else:
            yield value


def _parsed_string(code: str, start: int) -> tuple[Any, int]:
    """Decode the JSON in the JavaScript string at `start`. Return it, and where the string ends."""
    if quoted := _SINGLE_QUOTED.match(code, start):
        text = _DECODER.decode(f'"{_NOT_JSON_IN_STRING.sub(_json_escape, quoted[1])}"')
        return decode_json(text), quoted.end()
    text, end = _DECODER.raw_decode(code, start)
    return decode_json(text), end


def _json_escape(match: re.Match[str]) -> str:
    if match[1]:
        return f"\\u00{match[1]}"
    return {'"': '\\"', "\\'": "'"}.get(match[0], match[0])


# By tag, the attribute that holds a microdata property's value in place of the element's text.
_VALUE_ATTRIBUTE = {
    **dict.fromkeys(("a", "area", "link"), "href"),
    **dict.fromkeys(("audio", "embed", "iframe", "img", "source", "track", "video"), "src"),
    **dict.fromkeys(("data", "input", "meter"), "value"),
    "object": "data",
    "time": "datetime",
}


def read_microdata(tree: LexborHTMLParser) -> list[dict[str, Any]]:
    """Return the top-level items. URLs are as written, and `@type` is bare, such as "Offer"."""
    top_level: list[dict[str, Any]] = []
    # The item that each node's descendants belong to. Nodes come in page order, parents first.
    scopes: dict[int, dict[str, Any] | None] = {}
    for node in tree.css(":is([itemscope], [itemprop])"):
        attributes = node.attributes
        owner = _scope_of(node.parent, scopes)
        names = (attributes.get("itemprop") or "").split()
        value: Any
        if "itemscope" in attributes:
            kind = (attributes.get("itemtype") or "").strip().rstrip("/").rpartition("/")[2]
            value = scopes[node.mem_id] = {"@type": kind}
            if owner is None or not names:
                top_level.append(value)
        elif owner is not None:
            value = _value_of(node, attributes, names)
        if owner is not None:
            for name in names:
                _add(owner, name, value)
    return top_level


def _scope_of(
    node: LexborNode | None, scopes: dict[int, dict[str, Any] | None]
) -> dict[str, Any] | None:
    """Return the item that a node lies in, if any, and note it for each ancestor on the way."""
    climbed = []
    while node is not None and node.mem_id not in scopes:
        climbed.append(node.mem_id)
        node = node.parent
    scope = None if node is None else scopes[node.mem_id]
    scopes.update(dict.fromkeys(climbed, scope))
    return scope


def _value_of(node: LexborNode, attributes: dict[str, str | None], names: list[str]) -> str:
    # The standard gives a link's address, but `<a itemprop="name">` always means its text.
    is_named_link = node.tag == "a" and names == ["name"]
    holder = "" if is_named_link else _VALUE_ATTRIBUTE.get(node.tag or "", "")
    return " ".join((attributes.get("content") or attributes.get(holder) or node.text()).split())


def _add(item: dict[str, Any], name: str, value: Any) -> None:
    if name not in item:
        item[name] = value
    elif isinstance(item[name], list):
        item[name].append(value)
    else:
        item[name] = [item[name], value]


Item = dict[str, Any]


class PageData:
    """Read a page's structured data. Each part is cached and shared, so no reader may change it."""

    def __init__(self, tree: LexborHTMLParser) -> None:
        self._tree = tree

    @cached_property
    def json_ld(self) -> list[Item]:
        """Return the top-level items, with lists and `@graph` flattened."""
        return [
            item
            for kind, script in self._scripts
            if "ld+json" in kind
            for item in _top_level(decode_json_leniently(script.text()))
        ]

    @cached_property
    def microdata(self) -> list[Item]:
        """Return the top-level items, in the shape of JSON-LD: a repeated property is a list."""
        return read_microdata(self._tree)

    @cached_property
    def meta(self) -> dict[str, str]:
        """Map each meta tag's lower-case `property` or `name` to its first content."""
        found: dict[str, str] = {}
        for node in self._tree.tags("meta"):
            attributes = node.attributes
            if content := (attributes.get("content") or "").strip():
                for name in (attributes.get("property"), attributes.get("name")):
                    if name:
                        found.setdefault(name.strip().lower(), content)
        return found

    @cached_property
    def app_state(self) -> list[Any]:
        """Return the JSON that the page's scripts hold, assign or pass, in page order."""
        found: list[Any] = []
        for kind, script in self._scripts:
            if "ld+json" in kind or not (code := script.text().strip()):
                continue
            if (whole := decode_json(code)) is not None:
                found.append(whole)
            elif not kind or "script" in kind or kind == "module":
                found.extend(assigned_values(code))
        return [value for value in found if value and isinstance(value, dict | list)]

    def without_state(self) -> Self:
        """Return a copy with an empty `app_state`, for a reader that need not decode it."""
        rest = copy(self)
        vars(rest)["app_state"] = []
        return rest

    @cached_property
    def _scripts(self) -> list[tuple[str, LexborNode]]:
        """Return each script with its `type` attribute, in lower case."""
        return [
            ((node.attrs.get("type") or "").lower(), node) for node in self._tree.tags("script")
        ]


def _top_level(value: Any) -> Iterator[Item]:
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending.extend(reversed(value))
        elif isinstance(value, dict):
            if "@graph" in value:
                pending.append(value["@graph"])
            if "@graph" not in value or "@type" in value:
                yield value


# The properties that lead from a page to its subject. Other properties lead to related things.
_HOLDERS = ("mainEntity", "mainEntityOfPage", "about", "object", "itemListElement", "item")
_PRODUCT_TYPES = {"product", "productgroup", "productmodel", "individualproduct", "someproducts"}
# "null", or an unfilled template variable such as "${name}".
_PLACEHOLDER = re.compile(r"(?i:null|none|undefined|n/a)|-|\$[a-z_]{4,}|\$?\{.*\}")


class SchemaOrg:
    """Query the schema.org items of one page."""

    def __init__(self, data: PageData) -> None:
        self._data = data

    @cached_property
    def subject_name(self) -> str:
        """Return the name of the product that the page describes, if it describes only one.

        It returns "" if the products have different names, or if any of them is an entry of a list.
        """
        products = [(item, in_list) for _, item, in_list in self.items if is_product(item)]
        names = {self.text(item, "name") for item, _ in products} - {""}
        return names.pop() if len(names) == 1 and not any(each for _, each in products) else ""

    @cached_property
    def _by_id(self) -> dict[str, Item]:
        """Index the JSON-LD items by `@id`. An item may be defined at any depth, and in parts."""
        found: dict[str, Item] = {}
        pending: list[Any] = list(self._data.json_ld)
        for value in pending:  # the list grows while it is walked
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
    # Templates HTML-escape their JSON, sometimes twice. Unescape only if there is a ";", so that
    # "&copy=1" in a URL is left alone.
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
