"""Hold what is known of a source's records between two snapshots."""

from collections.abc import Iterator
from itertools import filterfalse
from typing import Literal, get_args

import msgspec

from extraction_pipeline.common.records_records import Record, Values
from extraction_pipeline.history.state_comparing import without_nulls

# record:  the values that are not null, as JSON
# page:    where the record was last seen
# misses:  how many complete visits in a row have lacked it
# pending: the edits of the definition that it has not been read under yet, as JSON
# held:    its suspicious changes, as JSON
# alias:   the key that it is read under, if that is not the one that it is stored under
# merged:  all the keys that it stood under when it last had several, as JSON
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
