"""Decide whether a value that was read differs from the stored one."""

from collections.abc import Container, Mapping
from typing import Any

from extraction_pipeline.common.diffs import DeclaredShape, inner_shape, keyed_items
from extraction_pipeline.common.records_records import Values


def updates_of(
    known: Values, read: Values, columns: Mapping[str, DeclaredShape], redefined: Container[str]
) -> Values:
    """Return the values to store where those that were read differ from the known ones.

    Nothing of a `redefined` field's old value is kept.
    """
    updates = {}
    for name, new in read.items():
        old = known.get(name)
        if name not in columns or is_same_value(old, new):
            continue
        if name not in redefined and (
            restates_currency(name, old, read)
            or is_same_value(old, new := keep_unread_parts(old, new, columns[name]))
        ):
            continue
        updates[name] = new
    return updates


def is_same_value(old: Any, new: Any) -> bool:
    """Return True if two values are equal. None equals [], and a bool never equals a number."""
    if old == new:  # as True and 1 are to Python
        return type(old) is type(new) or bool not in (type(old), type(new))
    return old in (None, []) and new in (None, [])


def restates_currency(name: str, old: Any, values: Values) -> bool:
    """Return True if a price's currency is only spelt otherwise, as "$" for "USD", or omitted."""
    price = name.removesuffix("_currency")
    if price == name or values.get(price) is None or not isinstance(old, str):
        return False
    from extraction_pipeline.common.values import (
        same_currency,  # readers do without its start-up time
    )

    return isinstance(values[name], str | None) and same_currency(old, values[name])


def keep_unread_parts(old: Any, new: Any, shape: DeclaredShape | None = None) -> Any:
    """Return the new value, with the old parts of objects where the new ones were not extracted.

    A list with a `key` whose items have only moved is returned in its old order.
    """
    if isinstance(old, dict) and isinstance(new, dict):
        parts = {
            name: keep_unread_parts(old.get(name), part, inner_shape(shape, name))
            for name, part in new.items()
        }
        return old | {
            name: part
            for name, part in parts.items()
            if not is_same_value(old.get(name), part)
            and not restates_currency(name, old.get(name), new)
        }
    old_items, new_items = keyed_items(old, shape), keyed_items(new, shape)
    if old_items and new_items:
        items = {
            key: keep_unread_parts(old_items.get(key), item, shape)
            for key, item in new_items.items()
        }
        return old if items == old_items else list(items.values())
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        # Items have no identity, so parts carry over only if nothing else tells the lists apart.
        merged = [keep_unread_parts(*pair, shape) for pair in zip(old, new, strict=True)]
        return old if merged == old else new
    return new


def without_nulls(values: Values) -> Values:
    """Return the values that are not None."""
    if None not in values.values():
        return values
    return {name: value for name, value in values.items() if value is not None}
