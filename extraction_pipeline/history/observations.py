"""Keep what each visit read as an immutable file in the archive.

The warehouse stores only changes. These files let it work the changes out again after a backfill or
an undo, and give `explain` the evidence for each value.

A file is compressed JSON Lines: the `Observation` as a header, then `[key, page, values, evidence]`
for each record, followed by its traits if it has any. Unless the records are few, the header names
a file of `record_files.py` that has those lines instead.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from datetime import datetime
from operator import methodcaller
from typing import Any, Literal

import msgspec
import zstandard
from msgspec import Struct
from msgspec.structs import replace

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.common.records import (
    PackedRecords,
    Record,
    Values,
    are_unique,
    batch_size,
    decode_records,
)
from extraction_pipeline.history.layout import TableLayout, digest_of, layout_of
from extraction_pipeline.history.record_files import (
    Delta,
    LostFileError,
    RecordFiles,
    checksum,
    lines_in,
)
from extraction_pipeline.history.snapshot import HoldSettings, ListedPages, Rereading, Snapshot
from extraction_pipeline.history.sql import position_of, stored_time

# What the user decided about a held change.
Ruling = Literal["accept", "drop"]

# Records that compress to no more than this fit in a disk block, so they stay in the visit's file.
INLINE_BYTES = 3_000

# msgspec calls the hook for `PackedRecords`, the compressed form of a long list of records.
_encoder = msgspec.json.Encoder(enc_hook=methodcaller("stored_form"))


class _LineStart(Struct, array_like=True, gc=False):
    key: str


_key_decoder = msgspec.json.Decoder(_LineStart)


class Observation(Struct):
    """Hold the part of a snapshot on which the change log depends."""

    # `Snapshot` and `VisitOutcome` in snapshot.py explain more of the fields that they share.
    visit: str  # the visit's id
    observed_at: datetime
    layout: TableLayout
    complete: bool
    confirm_removal: int  # how many visits must miss a record before it is removed
    held_keys: list[str]  # of records that are on the pages but could not be used
    repaired: list[str]  # the fields whose selectors were repaired in this visit
    records: list[Record] = []
    unkeyed: list[Values] = []  # records whose key could not be read
    holding: HoldSettings | None = None
    window: bool = False  # the pages show only the newest records, so none is removed
    redirects: dict[str, str] = {}  # by URL, where a page redirects to, if that is new
    merged: dict[str, dict[str, str]] = {}  # by key, the key and URL of each merged duplicate
    merges_addresses: bool = False  # the source's `merge_addresses`
    rereading: Rereading | None = None  # only after an upgrade or an edit of the source
    correction: bool = False
    rulings: dict[str, dict[str, Ruling]] = {}  # by key, then by column
    overlapping: bool = False  # it was requested before the previous visit had ended
    gone_pages: list[str] = []  # the URLs of item pages that two fetches found to be gone
    listed: ListedPages | None = None  # only if all of the source's pages come from `url_lists`
    records_in: str = ""  # in a file's header, the name of the file that has its records

    @property
    def position(self) -> str:
        """Return the text that orders this visit among the source's visits."""
        return position_of(self.observed_at, self.visit)

    @property
    def confirms(self) -> bool:
        """Return True if this visit can confirm a held value or a missing record.

        A correction cannot, as it rereads the same pages. Nor can a run that overlaps the previous
        one, as both may see the same glitch.
        """
        return not (self.correction or self.overlapping)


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
        self._records = RecordFiles(archive, self._folder)

    def save(self, observation: Observation, after: str = "") -> tuple[str, Delta | None]:
        """Write a visit's file, building on the file named `after` if it can. Return its name.

        If the two visits differ in nothing but some of their records, also return those.
        """
        records = PackedRecords.of(observation.records)
        earlier = delta = None
        header = replace(observation, records=[], records_in="")
        frames = records.frames
        if not _fit_inline(records):
            with suppress(LostFileError):
                earlier = self._open(after)[0] if after else None
            base = earlier.records_in if earlier else ""
            header.records_in, delta = self._records.save(records, base)
            frames = []
        content = b"".join([zstandard.compress(_encoder.encode_lines([header])), *frames])
        name = f"{observation.observed_at:%Y%m%dT%H%M%S}-{checksum(content)}.jsonl.zst"
        self._archive.write(f"{self._folder}/{name}", content)
        return name, delta if earlier and _are_alike(earlier, header) else None

    def names(self) -> list[str]:
        """Return the names of all the source's files."""
        return self._archive.names(self._folder)

    def is_whole(self, name: str) -> bool:
        """Return True if a visit's own file has more records than `save` would leave in it."""
        with suppress(LostFileError):
            header, lines = self._open(name)
            return not (header.records_in or _fit_inline(PackedRecords.of_lines(lines)))
        return False

    def delete(self, name: str) -> None:
        """Delete a file that no visit needs."""
        self._archive.delete(f"{self._folder}/{name}")

    def load(self, name: str) -> Observation:
        """Read a visit's file with all its records, or raise LostFileError."""
        header, lines = self._open(name)
        records = PackedRecords.of_lines(lines)
        is_long = len(records) > batch_size(len(header.layout.columns))
        return replace(header, records=records.as_list() if is_long else list(records))

    def find(self, name: str, keys: Collection[str]) -> Iterator[Record]:
        """Yield the records whose keys start like one of these, ignoring URL parameters."""
        # A line starts with `["key"`. Without the closing quote, longer keys match too.
        starts = tuple(b"[" + _encoder.encode(key.partition("?")[0])[:-1] for key in keys)
        return (_record(line) for line in self._lines(name) if line.startswith(starts))

    def select(self, name: str, is_wanted: Callable[[str], bool]) -> Iterator[Record]:
        """Yield the records whose keys pass a test. It suits many keys better than `find` does."""
        lines = self._lines(name)
        return (_record(line) for line in lines if is_wanted(_key_decoder.decode(line).key))

    def keys(self, name: str) -> Iterator[str]:
        """Yield the key of each record that a visit read."""
        return (_key_decoder.decode(line).key for line in self._lines(name))

    def mentioning(self, name: str, url: str) -> Iterator[Record]:
        """Yield the records that have this URL as their page, in their evidence or as a value."""
        quoted = _encoder.encode(url)
        return (_record(line) for line in self._lines(name) if quoted in line)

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
            return {}  # Losing it only costs the next visit more work.

    def check(self, name: str) -> list[str]:
        """Return the names of the files that hold a visit. Raise LostFileError if one is lost."""
        records_in = self._open(name)[0].records_in
        return [name, *(self._records.check(records_in) if records_in else ())]

    def _open(self, name: str) -> tuple[Observation, Iterator[bytes]]:
        """Return a file's header, and its records' lines, which are read only when needed."""
        path, content = f"{self._folder}/{name}", b""
        with suppress(FileNotFoundError):
            content = self._archive.read(path)
        # A file that was cut short would otherwise read as a visit that saw fewer records.
        if not name.endswith(f"{checksum(content)}.jsonl.zst"):
            raise LostFileError(self._archive, path)
        own = lines_in(content)
        header = msgspec.json.decode(next(own), type=Observation)

        def lines() -> Iterator[bytes]:
            yield from self._records.lines(header.records_in) if header.records_in else own

        return header, lines()

    def _lines(self, name: str) -> Iterator[bytes]:
        return self._open(name)[1]


def _fit_inline(records: PackedRecords) -> bool:
    return sum(map(len, records.frames)) <= INLINE_BYTES


def _are_alike(earlier: Observation, later: Observation) -> bool:
    """Return True if two headers differ only in their time and their records."""
    own = ("visit", "observed_at", "overlapping", "records_in")
    moved = replace(earlier, **{name: getattr(later, name) for name in own})
    # `earlier` was read from a file, so `later` is compared as it would be read back too.
    return moved == msgspec.json.decode(_encoder.encode(later), type=Observation)


def _record(line: bytes) -> Record:
    return decode_records(line)[0]
