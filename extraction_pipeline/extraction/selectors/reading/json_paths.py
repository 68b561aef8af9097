"""Follow and list the paths of "data" locators, which lead into the JSON that a page carries.

A path starts with its source and, for JSON-LD, the item's type: ("json-ld", "Product", "offers",
"price") or ("app-state", "item", "id"). A path has no list indexes. It leads to every member of a
list, so the same path reads one author or several.
"""

import html
from collections.abc import Iterator
from typing import Any

from extraction_pipeline.page import PageData

JSON_LD = "json-ld"
APP_STATE = "app-state"
LONGEST_PATH = 12

Path = tuple[str, ...]
Leaves = Iterator[tuple[Path, Any]]  # texts, numbers and booleans, each with its path
ItemsById = dict[str, Any] | None  # the JSON-LD items that an `@id` may refer to


def follow_in_page(data: PageData, path: Path) -> list[Any]:
    """Return the values at a path in a page's JSON-LD or its scripts' state."""
    if path[0] == APP_STATE:
        return follow(data.app_state, path[1:])
    items = [item for item in data.json_ld if _type_of(item) == path[1]]
    return follow(items, path[2:], _by_id(data))


def follow(values: list[Any], keys: Path, by_id: ItemsById = None) -> list[Any]:
    """Return what a series of keys leads to, starting from each of `values`."""
    values = _flattened(values)
    for key in keys:
        objects = [_resolved(value, by_id) for value in values if isinstance(value, dict)]
        values = _flattened([found[key] for found in objects if found.get(key) is not None])
    return values


def json_ld_leaves(data: PageData) -> Leaves:
    """Yield every plain value of a page's JSON-LD, with its path."""
    by_id = _by_id(data)
    for item in data.json_ld:
        yield from leaves(item, (JSON_LD, _type_of(item)), by_id)


def app_state_leaves(data: PageData) -> Leaves:
    """Yield every plain value of the scripts' state, with its path."""
    return leaves(data.app_state, (APP_STATE,))


def leaves(value: Any, path: Path = (), by_id: ItemsById = None) -> Leaves:
    """Yield every plain value with its path.

    An `@id` reference is followed, but further references inside its target are not.
    """
    for member in _flattened([value]):
        if not isinstance(member, dict):
            if member is not None:
                yield path, member
        elif len(path) < LONGEST_PATH:
            found = _resolved(member, by_id)
            for key, inner in found.items():
                if not key.startswith("@"):
                    yield from leaves(inner, (*path, key), by_id if found is member else None)


def json_text(value: object) -> str:
    """Write a JSON value as text, with HTML entities decoded."""
    return str(value).lower() if isinstance(value, bool) else html.unescape(str(value)).strip()


def _type_of(item: dict[str, Any]) -> str:
    return str(next(iter(_flattened([item.get("@type", "")])), ""))


def _flattened(values: list[Any]) -> list[Any]:
    members, pending = [], values[::-1]
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending.extend(reversed(value))
        else:
            members.append(value)
    return members


def _by_id(data: PageData) -> ItemsById:
    return {item["@id"]: item for item in data.json_ld if isinstance(item.get("@id"), str)}


def _resolved(value: dict[str, Any], by_id: ItemsById) -> dict[str, Any]:
    """Return the item that a bare {"@id": ...} refers to, or any other object as it is."""
    is_reference = len(value) == 1 and isinstance(value.get("@id"), str)
    return by_id.get(value["@id"], value) if by_id and is_reference else value
