"""Hold in memory what the warehouse knows of a source's records between two visits.

What is known of a record is divided into "aspects". Each is a text that is stored on its own, so a
record that moves to another page does not get a new version of its values:

    state.aspects["record"]["steel"] == '{"name":"Steel","price":"24.90"}'
    state.aspects["page"]["steel"] == "https://shop.example/kettles"

`tables/states.py` loads a state and saves its edits, and the modules in `diffing/` edit it.
"""

from collections.abc import Iterator
from itertools import filterfalse
from typing import Literal, get_args

import msgspec

from extraction_pipeline.common.records import Record, Values

Aspect = Literal[
    "record",  # the values that are not null, as JSON
    "page",  # the URL of the page where the record was last seen
    "misses",  # how many visits in a row have found it missing
    "pending",  # its `PendingCause`, as JSON
    "held",  # its list of `Hold`, as JSON
    "alias",  # the key that it is read under, if that is not the one that it is stored under
    "merged",  # all the keys that it was read under when it last had duplicates, as JSON
    "traits",  # its `Record.traits`, as JSON
    "unseen",  # MARK, from the first visit that did not read it until one does
    "unpriced",  # MARK, from the first visit that did not confirm its price until one does
]
ASPECTS: tuple[Aspect, ...] = get_args(Aspect)
MARK = "1"

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Values).decode


class SourceState:
    """Hold each aspect of each record as text, and track the edits.

    Text is a fraction of the size of decoded values, and quicker to compare.
    """

    def __init__(self) -> None:
        self.aspects: dict[Aspect, dict[str, str]] = {aspect: {} for aspect in ASPECTS}
        # For each edited text, the hash that it had before, or None if it is new. Keeping the old
        # texts themselves would double the memory.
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

    def add_all(self, aspect: Aspect, keys: list[str], texts: list[str]) -> None:
        """Set one aspect of many records that the state does not have. It is quicker than `put`."""
        originals = self._originals[aspect]
        # Note each key as new, unless it was deleted since the last `take_edits`.
        originals.update(dict.fromkeys(filterfalse(originals.__contains__, keys)))
        self.aspects[aspect].update(zip(keys, texts, strict=True))

    def mark_only(self, aspect: Aspect, keys: set[str]) -> None:
        """Give these records the mark `aspect`, and take it from all others."""
        for key in self.aspects[aspect].keys() ^ keys:
            self.put(aspect, key, MARK if key in keys else None)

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


def to_json(value: object) -> str:
    """Encode a value as JSON text."""
    return _encode(value).decode()


def without_nulls(values: Values) -> Values:
    """Return the values that are not None."""
    if None not in values.values():
        return values
    return {name: value for name, value in values.items() if value is not None}


def _hash(text: str | None) -> int | None:
    return None if text is None else hash(text)
