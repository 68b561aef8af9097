"""When a value that was read differs from the one that is known."""

from typing import Any

from extraction_pipeline.records import Values


def same(old: Any, new: Any) -> bool:
    if old == new:  # as True and 1 are to Python
        return type(old) is type(new) or bool not in (type(old), type(new))
    return old in (None, []) and new in (None, [])


def carried(old: Any, new: Any) -> Any:
    """The new value, in which the parts of objects that were not extracted keep their old value."""
    if isinstance(old, dict) and isinstance(new, dict):
        parts = {name: carried(old.get(name), part) for name, part in new.items()}
        return old | {name: part for name, part in parts.items() if not same(old.get(name), part)}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        # Items have no identity, so parts carry over only if nothing else tells the lists apart.
        return old if list(map(carried, old, new)) == old else new
    return new


def without_nulls(values: Values) -> Values:
    if None not in values.values():
        return values
    return {name: value for name, value in values.items() if value is not None}
