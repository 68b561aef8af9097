"""Keep the records of a long visit in the archive, as their difference from an earlier visit's.

A file is compressed JSON Lines. Its header, in a zstd frame of its own, names the file that it
builds on, if any. Each further line is a record, or a span `[start, end]` of that other file's
records. If the third of a million records changed, the lines are:

    [0, 2]
    ["k000002", "https://shop.example/stock.csv", {"price": "19.90"}, {}]
    [3, 1000000]

A file is named by the hash of its records, so visits that found the same records share a file. If
the file is lost, replaying any of those visits restores it for every file that builds on it.
`SnapshotFiles` in `observations.py` is the only caller.
"""

import hashlib
import io
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec
import zstandard
from msgspec import Struct

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.common.records import PackedRecords, lines_of_frame
from extraction_pipeline.errors import PipelineError

PREFIX = "records-"
# After this many difference files, a whole file is written. That limits the files a reader opens.
LONGEST_CHAIN = 50

Span = tuple[int, int]  # the start and end of some lines, as in a slice


class LostFileError(PipelineError):
    """Report that a file which the warehouse refers to is missing or damaged in the archive."""

    def __init__(self, archive: Archive, path: str) -> None:
        super().__init__(
            f"{path}, the records of an earlier visit, is missing or damaged in the archive "
            f"{archive.shown}. Restore the file, or backfill that visit's day."
        )
        self.path = path


class Delta(NamedTuple):
    """Describe how a visit's records differ from an earlier visit's."""

    new: PackedRecords  # the records that are new or differ in any way
    dropped: PackedRecords  # the earlier visit's records that are gone or differ


class _Header(Struct, omit_defaults=True):
    checksum: str  # of the compressed lines
    # The name of the file that this one is a difference from; empty for a whole file.
    base: str = ""
    depth: int = 0  # how many differences lie between the last whole file and this one, inclusive
    lines: int = 0  # how many records those differences hold


class RecordFiles:
    """Read and write the files that hold one source's records."""

    def __init__(self, archive: Archive, folder: str) -> None:
        self._archive, self._folder = archive, folder
        self._intact: dict[str, _Header] = {}  # the files that were checked, by name

    def save(self, records: PackedRecords, earlier: str = "") -> tuple[str, Delta | None]:
        """Store records, and return their file's name.

        If most of them are in the file `earlier`, also return how they differ from it.
        """
        name = f"{PREFIX}{records.digest}.jsonl.zst"
        is_stored = self._is_intact(name)
        if is_stored and name == earlier:
            return name, Delta(PackedRecords(), PackedRecords())
        header, body, delta = _Header(""), records, None
        if self._is_intact(earlier) and (found := _compare(self.lines(earlier), records)):
            (difference, delta), base = found, self._intact[earlier]
            lines = base.lines + len(delta.new)
            # Store a difference only while the chain holds fewer records than a whole file.
            if base.depth < LONGEST_CHAIN and lines < len(records):
                header = _Header("", earlier, base.depth + 1, lines)
                body = difference
        if not is_stored:
            frames = b"".join(body.frames)
            header.checksum = checksum(frames)
            first = zstandard.compress(msgspec.json.encode(header) + b"\n")
            self._archive.write(f"{self._folder}/{name}", first + frames)
        return name, delta

    def lines(self, name: str) -> list[bytes]:
        """Return the line of each record in a file, or raise LostFileError."""
        header, frames = self._read(name)
        if not header.base:
            return list(lines_in(frames))
        base, lines = self.lines(header.base), []
        for line in lines_in(frames):
            if line.startswith(b'["'):  # A record starts with its key, a span with a number.
                lines.append(line)
            else:
                lines += base[slice(*msgspec.json.decode(line))]
        return lines

    def check(self, name: str) -> list[str]:
        """Return the names of a file and of those that it builds on, or raise LostFileError."""
        header = self._intact.get(name) or self._read(name)[0]
        bases = self.check(header.base) if header.base else []
        self._intact[name] = header
        return [name, *bases]

    def _is_intact(self, name: str) -> bool:
        with suppress(LostFileError):
            return bool(name and self.check(name))
        return False

    def _read(self, name: str) -> tuple[_Header, bytes]:
        path = f"{self._folder}/{name}"
        reader = zstandard.ZstdDecompressor().decompressobj()
        with suppress(FileNotFoundError, zstandard.ZstdError, msgspec.DecodeError):
            header = msgspec.json.decode(reader.decompress(self._archive.read(path)), type=_Header)
            if header.checksum == checksum(frames := reader.unused_data):
                return header, frames
        raise LostFileError(self._archive, path)


def checksum(content: bytes) -> str:
    """Return a short hash of a file's bytes."""
    return hashlib.sha256(content).hexdigest()[:16]


def lines_in(frames: bytes) -> Iterator[bytes]:
    """Yield the lines of a compressed text, without their ends."""
    reader = zstandard.ZstdDecompressor().stream_reader(frames, read_across_frames=True)
    return map(bytes.rstrip, io.BufferedReader(reader, 1 << 16))


def _compare(earlier: list[bytes], records: PackedRecords) -> tuple[PackedRecords, Delta] | None:
    """Return the lines of a difference and what it changes, or None if most records are new."""
    # A frame is one compressed batch of the records.
    unmoved = _unmoved_frames(earlier, records)
    # The number of each earlier line that no record has matched yet.
    unused: dict[bytes, int] = {}
    start = 0
    # Walk the gaps between the unmoved spans. The last pair closes the gap at the end.
    for end, next_start in [*sorted(unmoved.values()), (len(earlier), 0)]:
        unused.update(zip(earlier[start:end], range(start, end), strict=True))
        start = next_start
    new: list[bytes] = []
    parts: list[bytes | Span] = []
    for index, frame in enumerate(records.frames):
        if index in unmoved:
            _append_span(parts, *unmoved[index])
            continue
        for line in lines_of_frame(frame):
            if (number := unused.pop(line, None)) is not None:
                _append_span(parts, number, number + 1)
            elif 2 * len(new) >= len(records):
                return None
            else:
                new.append(line)
                parts.append(line)
    lines = (each if isinstance(each, bytes) else msgspec.json.encode(each) for each in parts)
    delta = Delta(PackedRecords.of_lines(new), PackedRecords.of_lines(unused))
    return PackedRecords.of_lines(lines), delta


def _unmoved_frames(earlier: list[bytes], records: PackedRecords) -> dict[int, Span]:
    """Find the batches of records that are where they were, counted from the start or the end.

    Return each one's span of the earlier lines, by its index. These need no look at each line.
    """
    found, position = {}, 0
    for index, frame in enumerate(records.frames):
        lines = lines_of_frame(frame)
        # If two records were added above this batch, it used to start two lines earlier.
        counted_from_end = max(0, position + len(earlier) - len(records))
        for start in (position, counted_from_end):
            if earlier[start : start + len(lines)] == lines:
                found[index] = start, start + len(lines)
        position += len(lines)
    return found


def _append_span(parts: list[bytes | Span], start: int, end: int) -> None:
    """Add a span to a difference, or extend its last span if that ends where this one starts."""
    if parts and isinstance(last := parts[-1], tuple) and last[1] == start:
        parts[-1] = last[0], end
    else:
        parts.append((start, end))
