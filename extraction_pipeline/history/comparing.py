"""When a value that was read differs from the one that is known."""

from typing import Any

from extraction_pipeline.records import Values


def same(old: Any, new: Any) -> bool:
    if old in (None, []) and new in (None, []):
        return True
    return bool(old == new) and isinstance(old, bool) == isinstance(new, bool)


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
    return {name: value for name, value in values.items() if value is not None}
