"""Keep a visit's records in the archive, as their difference from an earlier visit's.

A file is named after the records that it stands for. So visits that found the same share one, and
reading any of those visits again restores it for all that build on it.

It is compressed JSON Lines. A header in a zstd frame of its own names the file that it builds on,
if any. Each further line is a record, or a span `[start, end]` of that file's records.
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
from extraction_pipeline.common.records import PackedRecords
from extraction_pipeline.errors import PipelineError

PREFIX = "records-"
# No more differences than this follow a whole file, which bounds the files that a reader opens.
LONGEST_CHAIN = 50


class LostFileError(PipelineError):
    """Report that the archive has lost a file that the warehouse names."""

    def __init__(self, archive: Archive, path: str) -> None:
        super().__init__(
            f"{path}, the records of an earlier visit, is missing or damaged in the archive "
            f"{archive.shown}. Restore the file, or backfill that visit's day."
        )
        self.path = path


class Delta(NamedTuple):
    """Describe how a visit's records differ from an earlier visit's."""

    new: PackedRecords  # those that the earlier visit did not have in just this form
    dropped: PackedRecords  # those that it had, and this one has not


class _Header(Struct, omit_defaults=True):
    checksum: str  # of the compressed lines
    base: str = ""
    depth: int = 0  # how many differences lie between the last whole file and this one, inclusive
    lines: int = 0  # in those differences


class RecordFiles:
    """Read and write the files that hold one source's records."""

    def __init__(self, archive: Archive, folder: str) -> None:
        self._archive, self._folder = archive, folder
        self._sound: dict[str, _Header] = {}  # the files that were found whole, with their bases

    def save(self, records: PackedRecords, earlier: str = "") -> tuple[str, Delta | None]:
        """Store records, and return their file's name.

        If most of them are in the file `earlier`, also return how they differ from it.
        """
        name = f"{PREFIX}{records.digest}.jsonl.zst"
        is_stored = self._is_sound(name)
        if is_stored and name == earlier:
            return name, Delta(PackedRecords(), PackedRecords())
        header, body, delta = _Header(""), records, None
        if self._is_sound(earlier) and (found := _compare(self.lines(earlier), records)):
            (difference, delta), base = found, self._sound[earlier]
            lines = base.lines + len(delta.new)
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
            if line.startswith(b'["'):
                lines.append(line)
            else:
                lines += base[slice(*msgspec.json.decode(line))]
        return lines

    def check(self, name: str) -> list[str]:
        """Return the names of a file and of those that it builds on, or raise LostFileError."""
        header = self._sound.get(name) or self._read(name)[0]
        bases = self.check(header.base) if header.base else []
        self._sound[name] = header
        return [name, *bases]

    def _is_sound(self, name: str) -> bool:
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
    unused = dict(zip(earlier, range(len(earlier)), strict=True))
    new: list[bytes] = []
    parts: list[bytes | list[int]] = []
    span = [-1, -1]
    for line in records.lines():
        number = unused.pop(line, None)
        if number == span[1]:
            span[1] += 1
        elif number is not None:
            parts.append(span := [number, number + 1])
        elif 2 * len(new) >= len(records):
            return None
        else:
            new.append(line)
            parts.append(line)
            span = [-1, -1]
    lines = (each if isinstance(each, bytes) else msgspec.json.encode(each) for each in parts)
    delta = Delta(PackedRecords.of_lines(new), PackedRecords.of_lines(unused))
    return PackedRecords.of_lines(lines), delta
