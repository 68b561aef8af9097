"""Follow and list paths into the JSON that a page carries.

A path starts with its source and, for JSON-LD, the item's type. A list stands for each of its
members, so that a path reads one author and several alike.
"""

from collections.abc import Iterator
from typing import Any

from extraction_pipeline.page import PageData

JSON_LD = "json-ld"
APP_STATE = "app-state"
DEEPEST = 12

Path = tuple[str, ...]


def follow_in_page(structured: PageData, path: Path) -> list[Any]:
    """Return the values at a path in a page's JSON-LD or its scripts' state."""
    if path[0] == APP_STATE:
        return follow(structured.app_state, path[1:])
    items = [item for item in structured.json_ld if type_of(item) == path[1]]
    return follow(items, path[2:], _by_id(structured))


def follow(values: list[Any], keys: Path, by_id: dict[str, Any] | None = None) -> list[Any]:
    """Return the values that some keys lead to, resolving `@id` references by `by_id`."""
    values = _members(values)
    for key in keys:
        objects = [_resolved(value, by_id) for value in values if isinstance(value, dict)]
        values = _members([found[key] for found in objects if found.get(key) is not None])
    return values


def json_ld_leaves(structured: PageData) -> Iterator[tuple[Path, Any]]:
    """Yield every plain value of a page's JSON-LD, with its path."""
    by_id = _by_id(structured)
    for item in structured.json_ld:
        yield from leaves(item, (JSON_LD, type_of(item)), by_id)


def app_state_leaves(structured: PageData) -> Iterator[tuple[Path, Any]]:
    """Yield every plain value of the scripts' state, with its path."""
    return leaves(structured.app_state, (APP_STATE,))


def leaves(
    value: Any, path: Path = (), by_id: dict[str, Any] | None = None
) -> Iterator[tuple[Path, Any]]:
    """Yield every plain value with its path.

    Of a chain of references, only the first is followed.
    """
    pending = [(path, value, by_id)]
    while pending:
        path, value, references = pending.pop()
        if isinstance(value, list):
            pending.extend((path, member, references) for member in reversed(value))
        elif isinstance(value, dict):
            found = _resolved(value, references)
            further = references if found is value else None
            if len(path) < DEEPEST:
                pending.extend(
                    ((*path, key), inner, further)
                    for key, inner in reversed(found.items())
                    if not key.startswith("@")
                )
        elif value is not None:
            yield path, value


def type_of(item: dict[str, Any]) -> str:
    """Return a JSON-LD item's first `@type`, or ""."""
    return str(next(iter(_members([item.get("@type", "")])), ""))


def _members(values: list[Any]) -> list[Any]:
    members, pending = [], values[::-1]
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending.extend(reversed(value))
        else:
            members.append(value)
    return members


def _by_id(structured: PageData) -> dict[str, Any]:
    return {item["@id"]: item for item in structured.json_ld if isinstance(item.get("@id"), str)}


def _resolved(value: dict[str, Any], by_id: dict[str, Any] | None) -> dict[str, Any]:
    is_reference = by_id and len(value) == 1 and isinstance(value.get("@id"), str)
    return by_id.get(value["@id"], value) if by_id and is_reference else value
