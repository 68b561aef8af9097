"""Hold what is known of a source's records, and compare a value that was read with it."""

from collections.abc import Container, Iterator, Mapping
from itertools import filterfalse
from typing import Any, Literal, get_args

import msgspec

from extraction_pipeline.common.diffs import DeclaredShape, inner_shape, keyed_items
from extraction_pipeline.common.records import Record, Values

# Decide whether a value that was read differs from the stored one.
# --------------------------------------------------------------------------------------------------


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
        same_currency,  # imported late, so that read-only commands start faster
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


# Hold what is known of a source's records between two snapshots.
# --------------------------------------------------------------------------------------------------

# Each record has up to ten "aspects", which are stored separately:
# record:  the values that are not null, as JSON
# page:    where the record was last seen
# misses:  how many complete visits in a row have lacked it
# pending: the edits of the definition that it has not been read under yet, as JSON
# held:    its suspicious changes, as JSON
# alias:   the key that it is read under, if that is not the one that it is stored under
# merged:  all the keys that it was read under when it last had duplicates, as JSON
# traits:  what `compare` knows of it beyond its columns, as JSON
# unseen:  a mark, from the first visit that did not read it until one does
# unpriced: a mark, from the first visit that did not confirm its price until one does
Aspect = Literal[
    "record", "page", "misses", "pending", "held", "alias", "merged", "traits", "unseen", "unpriced"
]
ASPECTS: tuple[Aspect, ...] = get_args(Aspect)

_encode = msgspec.json.Encoder().encode
_encode_lines = msgspec.json.Encoder().encode_lines
_decode = msgspec.json.Decoder(Values).decode


def to_json(value: object) -> str:
    """Encode a value as JSON text."""
    return _encode(value).decode()


def with_and_without_nulls(records: list[Values], nested: bool) -> tuple[list[str], list[str]]:
    """Return each record as JSON in both forms. All must have the same keys in the same order."""
    lines = _encode_lines(records).decode()
    if nested:
        bare = _encode_lines(list(map(without_nulls, records))).decode()
    else:
        # A quote within a text is escaped, so this matches only a record's own members.
        bare = lines
        for member in (f"{to_json(name)}:null" for name in (records[0] if records else ())):
            if member in bare:
                bare = bare.replace(f",{member}", "").replace(f"{{{member},", "{")
                bare = bare.replace(f"{{{member}}}", "{}")
    return lines.split("\n")[:-1], bare.split("\n")[:-1]


class SourceState:
    """Hold each aspect of each record as text, and track the edits.

    Text is a fraction of the size of decoded values, and quicker to compare.
    """

    def __init__(self) -> None:
        self.aspects: dict[Aspect, dict[str, str]] = {aspect: {} for aspect in ASPECTS}
        # The hash of each edited text as it was, or None. The texts would double the memory.
        self._originals: dict[Aspect, dict[str, int | None]] = {aspect: {} for aspect in ASPECTS}

    def values(self, key: str) -> Values:
        """Decode a record's stored values, which leave out nulls."""
        return _decode(self.aspects["record"][key])

    def record(self, key: str) -> Record:
        """Return a stored record with its page and key."""
        return Record(self.aspects["page"][key], self.values(key), key=key)

    def put(self, aspect: Aspect, key: str, text: str | None) -> None:
        """Set one aspect of a record, or delete it if `text` is None."""
        texts = self.aspects[aspect]
        if (original := texts.get(key)) == text:
            return
        self._originals[aspect].setdefault(key, _hash(original))
        if text is None:
            del texts[key]
        else:
            texts[key] = text

    def add_all(self, aspect: Aspect, texts: dict[str, str]) -> None:
        """Do as `put` does for each of many keys that the state does not have."""
        originals = self._originals[aspect]
        originals.update(dict.fromkeys(filterfalse(originals.__contains__, texts)))
        self.aspects[aspect].update(texts)

    def take_edits(self) -> Iterator[tuple[Aspect, str, str | None]]:
        """Yield the aspect, key and new text of everything that differs since the last call."""
        for aspect, originals in self._originals.items():
            texts = self.aspects[aspect]
            for key, original in originals.items():
                if _hash(text := texts.get(key)) != original:
                    yield aspect, key, text
            originals.clear()

    def clear(self) -> None:
        """Forget all records, to free their memory."""
        for texts in self.aspects.values():
            texts.clear()


def _hash(text: str | None) -> int | None:
    return None if text is None else hash(text)
