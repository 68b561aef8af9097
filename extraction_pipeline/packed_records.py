"""A long table's records, kept compressed and unpacked a batch at a time.

A million records take 600 MB as objects and 20 MB when packed, and a stage that only passes them
on does not unpack them at all.
"""

import base64
import gc
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import chain, islice
from typing import Any, cast

import msgspec
import zstandard

from extraction_pipeline.records import Evidence, Record

BATCH = 10_000  # records; a table that has more is packed
FIRST_BATCH = 20
_CARRIER = "packed:"  # the `url` of the one record that stands for all of them in a file

_decoder = msgspec.json.Decoder(list[Record])


class PackedRecords(Sequence[Record]):
    """Hold records in compressed batches. Each reading gives new objects, so edits are lost."""

    def __init__(self, batches: list[bytes], count: int, finished_for: str = "") -> None:
        self._batches, self._count = batches, count
        # The fingerprint of the schema by which they were found valid, keyed and unique.
        self.finished_for = finished_for

    @classmethod
    def of(cls, batches: Iterable[Sequence[Record]]) -> "PackedRecords":
        """Compress batches of records."""
        compress, count = zstandard.ZstdCompressor(level=1).compress, 0
        packed: list[bytes] = []
        for batch in batches:
            # Many readers look only at the first few records.
            parts = [batch] if packed else [batch[:FIRST_BATCH], batch[FIRST_BATCH:]]
            # The result of `compress` keeps a buffer as large as its input.
            packed += (bytes(memoryview(compress(msgspec.json.encode(each)))) for each in parts)
            count += len(batch)
        return cls(packed, count)

    @cached_property
    def digest(self) -> str:
        """Return a hash of the compressed records."""
        return hashlib.sha256(b"".join(self._batches)).hexdigest()

    def batches(self) -> Iterator[list[Record]]:
        """Yield the records, one unpacked batch at a time."""
        return (_decoder.decode(zstandard.decompress(batch)) for batch in self._batches)

    def __iter__(self) -> Iterator[Record]:
        return chain.from_iterable(self.batches())

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return list(islice(self, *index.indices(self._count)))
        return next(islice(self, range(self._count)[index], None))

    def __add__(self, other: list[Record]) -> list[Record]:
        return [*self, *other] if other else self.as_list()

    def unpacked(self) -> list[Record]:
        """Return all records at once, for reading only. They share what is the same in them."""
        records, urls, no_evidence = [], dict[str, str](), dict[str, Evidence]()
        for record in self:
            record.url = urls.setdefault(record.url, record.url)
            record.evidence = record.evidence or no_evidence
            records.append(record)
        return records

    def as_list(self) -> list[Record]:
        """Return these records where a list is declared, for code that only reads it."""
        return cast(list[Record], self)

    def stored_form(self) -> list[Record]:
        """Return what the archive saves in their place."""
        batches = [base64.b64encode(batch).decode() for batch in self._batches]
        return [Record(_CARRIER, {"batches": batches, "count": self._count}, key=self.finished_for)]


def packed_if_long(records: list[Record]) -> list[Record]:
    """Return the records packed if there is more than one batch of them, or else unchanged."""
    if isinstance(records, PackedRecords) or len(records) <= BATCH:
        return records
    return PackedRecords.of(in_batches(records)).as_list()


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pause the garbage collector, which would scan a long table's lists again and again."""
    was_enabled = gc.isenabled()
    if was_enabled:  # or another thread has paused it, and will start it again
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def restored(records: list[Record]) -> list[Record]:
    """Undo `stored_form`, after a list of records was loaded."""
    if len(records) != 1 or records[0].url != _CARRIER:
        return records
    stored = records[0]
    batches = list(map(base64.b64decode, stored.values["batches"]))
    return PackedRecords(batches, stored.values["count"], stored.key).as_list()


def in_batches(records: Sequence[Record]) -> Iterator[Sequence[Record]]:
    """Yield packed or plain records in batches."""
    if isinstance(records, PackedRecords):
        return records.batches()
    return (records[start : start + BATCH] for start in range(0, len(records), BATCH))


def digest_of_packed(records: Sequence[Record]) -> str:
    """Return a text that is equal for equal packed records, and empty for any others."""
    return records.digest if isinstance(records, PackedRecords) else ""


def are_unique(records: Sequence[Record]) -> bool:
    """Return True if the records are known to have different keys, without a look at them."""
    return isinstance(records, PackedRecords) and bool(records.finished_for)
