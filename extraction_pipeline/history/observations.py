"""Keep each visit's records as an immutable archive file, so that the log can be rewritten.

The file is compressed JSON Lines: a header, then `[key, page, values, evidence]` for each record,
followed by its traits if it has any.
"""

import hashlib
import io
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import Any, Literal

import msgspec
import zstandard
from msgspec import Struct

from extraction_pipeline.archive import Archive
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.history.layout import TableLayout, digest_of, layout_of
from extraction_pipeline.history.moments import position_of, stored_time
from extraction_pipeline.history.snapshot import Holding, ListedPages, Rereading, Snapshot
from extraction_pipeline.packed_records import are_unique, digest_of_packed
from extraction_pipeline.records import Evidence, Record, Values

Ruling = Literal["accept", "drop"]

BATCH = 500  # records encoded at a time, so that the plain text is never held whole


class _StoredRecord(Struct, array_like=True, omit_defaults=True, gc=False):
    key: str
    url: str
    values: Values
    evidence: dict[str, Evidence]
    traits: dict[str, str] | None = None


_encoder = msgspec.json.Encoder()
_line_decoder = msgspec.json.Decoder(_StoredRecord)


class _LineStart(Struct, array_like=True, gc=False):
    key: str


_key_decoder = msgspec.json.Decoder(_LineStart)


class Observation(Struct):
    """Hold the part of a snapshot on which the change log depends."""

    visit: str
    observed_at: datetime
    layout: TableLayout
    complete: bool
    confirm_removal: int
    held_keys: list[str]
    repaired: list[str]  # fields
    records: list[Record] = []
    unkeyed: list[Values] = []
    holding: Holding | None = None
    window: bool = False
    redirects: dict[str, str] = {}
    merged: dict[str, dict[str, str]] = {}
    merges_addresses: bool = False
    rereading: Rereading | None = None
    correction: bool = False
    rulings: dict[str, dict[str, Ruling]] = {}  # the user's, on suspect values, by key and column
    overlapping: bool = False
    gone_pages: list[str] = []
    listed: ListedPages | None = None
    records_digest: str = ""  # in a file's header, if its records came packed

    @property
    def position(self) -> str:
        """Return the text that orders this visit among the source's visits."""
        return position_of(self.observed_at, self.visit)

    @property
    def confirms(self) -> bool:
        """Return True if this is further evidence for a held value or a missing record.

        A correction reads the same pages again, and runs that overlap meet the same glitch.
        """
        return not (self.correction or self.overlapping)


class LostFileError(PipelineError):
    """Report that the archive has lost a file that the warehouse names."""


def observation_of(snapshot: Snapshot) -> Observation:
    """Take from a snapshot what the change log needs. Raise ValueError if keys repeat."""
    records = snapshot.records
    if not are_unique(records) and len({record.key for record in records}) < len(records):
        raise ValueError(f"Records of {snapshot.source} share a key; sanitize them first.")
    return Observation(
        snapshot.visit,
        stored_time(snapshot.observed_at),
        layout_of(snapshot.schema, snapshot.definition),
        snapshot.status == "complete",
        snapshot.confirm_removal,
        sorted(snapshot.held_keys),
        sorted({repair.field for repair in snapshot.repairs}),
        snapshot.records,
        snapshot.unkeyed,
        snapshot.holding,
        snapshot.window,
        snapshot.redirects,
        snapshot.merged,
        snapshot.merges_addresses,
        snapshot.rereading,
        snapshot.correction,
        overlapping=snapshot.overlapping,
        gone_pages=snapshot.gone_pages,
        listed=snapshot.listed,
    )


class SnapshotFiles:
    """Read and write one source's visit files.

    Each is named after its content, so a write never disturbs a reader.
    """

    def __init__(self, archive: Archive, source: str) -> None:
        self._archive = archive
        self._folder = f"snapshots/{source}"

    def save(self, observation: Observation, same_records_as: str = "") -> str:
        """Write a visit's file. If an earlier file is named, its records are copied unread."""
        compressor = zstandard.ZstdCompressor(level=1).compressobj()
        parts = [compressor.compress(_encoder.encode_lines([_header_of(observation)]))]
        if same_records_as:
            earlier = self._lines(same_records_as)
            next(earlier)
            parts += map(compressor.compress, iter(lambda: earlier.read(1 << 20), b""))
        else:
            records = iter(observation.records)
            while batch := list(islice(records, BATCH)):
                lines = [_StoredRecord(r.key, r.url, r.values, r.evidence, r.traits) for r in batch]
                parts.append(compressor.compress(_encoder.encode_lines(lines)))
        content = b"".join([*parts, compressor.flush()])
        name = f"{observation.observed_at:%Y%m%dT%H%M%S}-{_suffix(content)}"
        self._archive.write(f"{self._folder}/{name}", content)
        return name

    def is_repeated_by(self, name: str, observation: Observation) -> bool:
        """Return True if a visit to a long table found just what this file's visit did."""
        if not (header := _header_of(observation)).records_digest:
            return False
        try:
            earlier = msgspec.json.decode(next(self._lines(name)), type=Observation)
        except LostFileError:
            return False
        when = {key: getattr(header, key) for key in ("visit", "observed_at", "overlapping")}
        as_stored = msgspec.json.decode(_encoder.encode(header), type=Observation)
        return msgspec.structs.replace(earlier, **when) == as_stored

    def delete(self, name: str) -> None:
        """Delete the file of a visit that was not committed."""
        self._archive.delete(f"{self._folder}/{name}")

    def load(self, name: str) -> Observation:
        """Read a visit's file with all its records, or raise LostFileError."""
        lines = self._lines(name)
        observation = msgspec.json.decode(next(lines), type=Observation)
        observation.records = [_record(line) for line in lines]
        return observation

    def find(self, name: str, keys: Collection[str]) -> Iterator[Record]:
        """Yield the records whose keys start like one of these, ignoring URL parameters."""
        starts = tuple(b"[" + _encoder.encode(key.partition("?")[0])[:-1] for key in keys)
        return (_record(line) for line in self._lines(name) if line.startswith(starts))

    def select(self, name: str, is_wanted: Callable[[str], bool]) -> Iterator[Record]:
        """Yield the records whose keys pass a test. It suits many keys better than `find` does."""
        lines = islice(self._lines(name), 1, None)
        return (_record(line) for line in lines if is_wanted(_key_decoder.decode(line).key))

    def keys(self, name: str) -> Iterator[str]:
        """Yield the key of each record that a visit read."""
        return (_key_decoder.decode(line).key for line in islice(self._lines(name), 1, None))

    def mentioning(self, name: str, url: str) -> Iterator[Record]:
        """Yield the records that have this URL as their page, in their evidence or as a value."""
        quoted = _encoder.encode(url)
        return (_record(line) for line in islice(self._lines(name), 1, None) if quoted in line)

    def save_memory(self, memory: dict[str, Any]) -> str | None:
        """Store what a visit remembers for the next one, and return the file's name, if any."""
        if not memory:
            return None
        name = f"memory-{digest_of(memory)}.json.zst"
        self._archive.save(f"{self._folder}/{name}", memory)
        return name

    def load_memory(self, name: str | None) -> dict[str, Any]:
        """Read what `save_memory` stored, or return {} if there is no such file."""
        try:
            return self._archive.load(f"{self._folder}/{name}", dict[str, Any]) if name else {}
        except FileNotFoundError:
            return {}  # the next visit only has more to do

    def check(self, name: str) -> bytes:
        """Return a file's compressed content. Raise LostFileError if it is missing or damaged."""
        path = f"{self._folder}/{name}"
        content = b""
        with suppress(FileNotFoundError):
            content = self._archive.read(path)
        # A file that was cut short would otherwise read as a visit that saw fewer records.
        if not name.endswith(_suffix(content)):
            raise LostFileError(
                f"{path}, the records of an earlier visit, is missing or damaged in the archive "
                f"{self._archive.shown}. Restore the file, or backfill that visit's day."
            )
        return content

    def _lines(self, name: str) -> "io.BufferedReader[Any]":
        content = self.check(name)
        return io.BufferedReader(zstandard.ZstdDecompressor().stream_reader(content), 1 << 16)


def _header_of(observation: Observation) -> Observation:
    digest = digest_of_packed(observation.records)
    return msgspec.structs.replace(observation, records=[], records_digest=digest)


def _suffix(content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()[:16]}.jsonl.zst"


def _record(line: bytes) -> Record:
    read = _line_decoder.decode(line)
    return Record(read.url, read.values, read.evidence, read.key, read.traits)
