"""What a page says to programs: JSON-LD, microdata, meta tags and the state of its scripts."""

from collections.abc import Iterator
from copy import copy
from typing import Any, Self

from propcache import cached_property
from selectolax.lexbor import LexborHTMLParser, LexborNode

from extraction_pipeline.page.structured_data_embedded_json import (
    assigned_values,
    decode_json,
    decode_json_leniently,
)
from extraction_pipeline.page.structured_data_microdata import read_microdata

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
