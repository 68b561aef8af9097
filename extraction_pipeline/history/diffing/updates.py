"""Decide which of a record's values differ from the stored ones.

Not every difference is a change. If the stored values are {"price": "5.00", "price_currency":
"USD"} and a visit reads {"price": "4.00", "price_currency": "$"}, the only update is the price.
"""

from collections.abc import Container, Mapping
from typing import Any

from extraction_pipeline.common.diffs import DeclaredShape, inner_shape, keyed_items
from extraction_pipeline.common.records import Values
from extraction_pipeline.common.values import same_currency


def updates_of(
    known: Values, read: Values, columns: Mapping[str, DeclaredShape], redefined: Container[str]
) -> Values:
    """Return the values to store where those that were read differ from the known ones.

    `known` has a record's stored values, and `read` those from this visit. `redefined` lists the
    fields whose definition changed. Nothing of their old values is kept.
    """
    updates = {}
    for name, new in read.items():
        old = known.get(name)
        if name not in columns or is_same_value(old, new):
            continue
        if name not in redefined:
            new = _keep_unread_parts(old, new, columns[name])
            if is_same_value(old, new) or _restates_currency(name, old, read):
                continue
        updates[name] = new
    return updates


def is_same_value(old: Any, new: Any) -> bool:
    """Return True if two values are equal. None equals [], and a bool never equals a number."""
    if old == new:
        # Python takes True for equal to 1.
        return type(old) is type(new) or bool not in (type(old), type(new))
    return old in (None, []) and new in (None, [])


def _restates_currency(name: str, old: Any, values: Values) -> bool:
    """Return True if a price's currency is only spelt otherwise, as "$" for "USD", or omitted."""
    price = name.removesuffix("_currency")
    if price == name or values.get(price) is None or not isinstance(old, str):
        return False
    return isinstance(values[name], str | None) and same_currency(old, values[name])


def _keep_unread_parts(old: Any, new: Any, shape: DeclaredShape | None = None) -> Any:
    """Return the new value, with the old parts of objects where the new ones were not extracted.

    A list with a `key` whose items have only moved is returned in its old order.

    A part that was not extracted is left out of its object. So the old {"town": "Ely", "zip":
    "CB7"} and the new {"town": "Soham"} give {"town": "Soham", "zip": "CB7"}.
    """
    if isinstance(old, dict) and isinstance(new, dict):
        parts = {
            name: _keep_unread_parts(old.get(name), part, inner_shape(shape, name))
            for name, part in new.items()
        }
        return old | {
            name: part
            for name, part in parts.items()
            if not is_same_value(old.get(name), part)
            and not _restates_currency(name, old.get(name), new)
        }
    old_items, new_items = keyed_items(old, shape), keyed_items(new, shape)
    if old_items and new_items:
        items = {
            key: _keep_unread_parts(old_items.get(key), item, shape)
            for key, item in new_items.items()
        }
        return old if items == old_items else list(items.values())
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        # Items have no identity, so parts carry over only if nothing else tells the lists apart.
        merged = [_keep_unread_parts(*pair, shape) for pair in zip(old, new, strict=True)]
        return old if merged == old else new
    return new
