"""Keep every fetched page and every visit's results as compressed files that never change.

A page is filed under the SHA-256 of its bytes, as "pages/3f/3f9a....zst", so equal copies are kept
once. Other files, such as the list of a visit's pages, are filed under a path that the caller
chooses. The archive is a folder on disk (`LocalFiles`) or a URL (`object_store.RemoteFiles`).
"""

import hashlib
import os
import random
import re
import shutil
import threading
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from operator import methodcaller
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote

import msgspec
import zstandard

from extraction_pipeline.common.object_store import RemoteFiles
from extraction_pipeline.errors import NewerFormatError, PipelineError

# Run fsync calls in parallel, because the file system commits concurrent ones together.
SYNCS_AT_ONCE = 32


class LocalFiles:
    """Read and write files by their paths relative to one folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._unsynced: list[Path] = []
        self._syncing = threading.Lock()

    def read(self, path: str) -> bytes:
        """Return a file's bytes, or raise FileNotFoundError."""
        return (self.folder / path).read_bytes()

    def exists(self, path: str) -> bool:
        """Return True if the file or folder exists."""
        return (self.folder / path).exists()

    def names(self, folder: str) -> list[str]:
        """Return the names directly inside a folder."""
        return [entry.name for entry in (self.folder / folder).iterdir()]

    def walk(self, folder: str) -> list[str]:
        """Return the paths of all files below a folder, except hidden ones."""
        files = (self.folder / folder).rglob("[!.]*")
        return [file.relative_to(self.folder).as_posix() for file in files if file.is_file()]

    def write(self, path: str, content: bytes, *, durable: bool) -> None:
        """Write a file atomically. If it is `durable`, the next `sync` flushes it to the disk."""
        target = self.folder / path
        partial = target.with_name(f".{random.getrandbits(128):x}")
        try:
            try:
                _write_new(partial, content)
                partial.replace(target)
            except OSError:
                partial.unlink(missing_ok=True)
                raise
        except OSError as error:
            raise self._unwritable(error) from error
        if durable:
            self._unsynced.append(target)

    def sync(self) -> None:
        """Flush the durable files written so far, so that they outlast a power loss."""
        with self._syncing:
            # Pop them one by one, since other threads may be appending without the lock.
            files = [self._unsynced.pop() for _ in range(len(self._unsynced))]
            # A new file or folder is durable only once the folder that lists it is flushed too.
            top = self.folder.parent
            nearest = {file.parent for file in files}
            around = {up for folder in nearest for up in folder.parents if up.is_relative_to(top)}
            try:
                sync_paths([*files, *(nearest | around)])
            except OSError as error:
                raise self._unwritable(error) from error

    def move(self, path: str, target: str) -> None:
        """Move a file, replacing any file at the target."""
        (self.folder / target).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).replace(self.folder / target)

    def delete(self, path: str) -> None:
        """Delete a file if it exists."""
        (self.folder / path).unlink(missing_ok=True)

    def delete_folder(self, folder: str) -> None:
        """Delete a folder and its contents, ignoring errors."""
        shutil.rmtree(self.folder / folder, ignore_errors=True)

    def _unwritable(self, error: OSError) -> PipelineError:
        return PipelineError(
            f"Cannot write to the archive {self.folder}: {error.strerror or error}. "
            "Free some space or mend its permissions, then run again."
        )


def _write_new(path: Path, content: bytes) -> None:
    """Write a file. Its folder is made only if that fails, since it nearly always exists."""
    try:
        path.write_bytes(content)
    except FileNotFoundError:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def sync_paths(paths: Iterable[Path]) -> None:
    """Flush files to the disk. For a folder, flush its list of names."""
    with ThreadPoolExecutor(SYNCS_AT_ONCE) as pool:
        list(pool.map(_sync, paths))


def _sync(path: Path) -> None:
    if os.name == "nt" and path.is_dir():  # Windows cannot open a folder, and need not sync one
        return
    with suppress(FileNotFoundError):
        descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


FORMAT_VERSION = 1
STAMP = "format.json"
PRUNED = "pruned"  # files that `prune` has set aside, kept until no run can still need them
DAMAGED = "damaged"  # a note for each damaged file, kept until a visit has warned about it

T = TypeVar("T")


class Archive:
    """Read and write the archive at a folder or URL.

    It is safe to use from many threads and processes. Opening it writes nothing.
    """

    def __init__(self, location: str) -> None:
        self.location = location.rstrip("/")
        self.shown = re.sub(r"//[^/]*@", "//", self.location)  # without a password
        self._files: LocalFiles | RemoteFiles
        if location.startswith("file://"):
            self._files = LocalFiles(Path(unquote(location.removeprefix("file://"))).expanduser())
        elif "://" in location:
            self._files = RemoteFiles(self.location, self.shown)
        else:
            self._files = LocalFiles(Path(location))
        # True once the archive is known to have its format file, STAMP.
        self._stamped = False
        # If the format file is missing or truncated, the next write creates it again.
        with suppress(FileNotFoundError, NotADirectoryError, msgspec.DecodeError):
            found = msgspec.json.decode(self.read(STAMP))["format_version"]
            if found > FORMAT_VERSION:
                raise NewerFormatError(f"The archive {self.shown}", found, FORMAT_VERSION)
            self._stamped = True

    @property
    def is_local(self) -> bool:
        """Return True if the archive is on a disk and not in an object store."""
        return isinstance(self._files, LocalFiles)

    def put_page(self, body: bytes) -> str:
        """Keep a page's bytes, and return their digest. The next `save` makes it durable."""
        digest = hashlib.sha256(body).hexdigest()
        if not self.has_page(digest):
            self._write(page_path(digest), _compressed(body), durable=True)
        return digest

    def get_page(self, digest: str) -> bytes:
        """Return the bytes of the page with this digest, or raise PipelineError."""
        try:
            return self._decompressed(page_path(digest))
        except FileNotFoundError:
            raise PipelineError(
                "the archive's copy of this page is missing or damaged; the next visit fetches it"
            ) from None

    def has_page(self, digest: str) -> bool:
        """Return True if the page is stored.

        A truncated local file is discarded, so that the page is fetched again.
        """
        path = page_path(digest)
        if isinstance(self._files, RemoteFiles):
            return self._files.exists(path)
        try:
            if _is_whole(self._files.folder / path):
                return True
        except (FileNotFoundError, NotADirectoryError):
            return False
        self.discard_damaged(path)
        return False

    def page_digests(self) -> Iterator[str]:
        """Yield the digest of every stored page."""
        return (digest_in(path) for path in self.walk("pages"))

    def save(self, path: str, value: object) -> None:
        """Keep structs, plain data and objects that have a `stored_form` as compressed JSON."""
        content = msgspec.json.encode(value, enc_hook=methodcaller("stored_form"))
        # A large work file mostly holds packed records, which are compressed already, and each
        # stage loads it. At a negative level, that takes a quarter of the time.
        is_large_work = path.startswith("work/") and len(content) > 4_000_000
        self.write(path, _compressed(content, level=-1 if is_large_work else 1))

    def load(self, path: str, kind: type[T]) -> T:
        """Decode a file that `save` wrote. Raise FileNotFoundError if it is missing or damaged."""
        return msgspec.json.decode(self._decompressed(path), type=kind)

    def write(self, path: str, content: bytes) -> None:
        """Write a file atomically, and make it and the pages before it outlast a power loss.

        Files under work/ are not flushed, because they can be made again.
        """
        self._write(path, content, durable=not path.startswith("work/"))
        self._files.sync()

    def read(self, path: str) -> bytes:
        """Return a file's bytes, even if `prune` has set it aside, or raise FileNotFoundError."""
        if path.startswith(("pages/", "visits/")):
            for place in (path, f"{PRUNED}/{path}"):
                with suppress(FileNotFoundError):
                    return self._files.read(place)
        return self._files.read(path)  # `prune` may just have put it back

    def exists(self, path: str) -> bool:
        """Return True if the file or folder exists."""
        return self._files.exists(path)

    def names(self, folder: str) -> list[str]:
        """Return the sorted names directly inside a folder, except hidden ones."""
        try:
            return sorted(name for name in self._files.names(folder) if not name.startswith("."))
        except FileNotFoundError:
            return []

    def walk(self, folder: str) -> list[str]:
        """Return the sorted paths of all files below a folder."""
        return sorted(self._files.walk(folder))

    def move(self, path: str, target: str) -> None:
        """Move a file if it exists."""
        with suppress(FileNotFoundError):
            self._files.move(path, target)

    def copy_to(self, other: "Archive", paths: Mapping[str, str]) -> None:
        """Copy files to their new paths. Those that have just been deleted are left out."""
        for path, target in paths.items():
            with suppress(FileNotFoundError):
                other._write(target, self.read(path), durable=True)
        other._files.sync()

    def delete(self, path: str) -> None:
        """Delete a file if it exists."""
        self._files.delete(path)

    def delete_folder(self, folder: str) -> None:
        """Delete a folder and its contents."""
        self._files.delete_folder(folder)

    def discard_damaged(self, path: str) -> None:
        """Delete a damaged file, and leave a note for `take_damaged`.

        If the file stayed, a fresh copy would be taken for a duplicate.
        """
        self.delete(path)
        note = f"{DAMAGED}/{hashlib.sha256(path.encode()).hexdigest()[:16]}"
        self._write(note, path.encode(), durable=False)

    def take_damaged(self) -> list[str]:
        """Return the paths of the files that were discarded since this was last called."""
        paths = []
        for name in self.names(DAMAGED):
            with suppress(FileNotFoundError):
                paths.append(self.read(f"{DAMAGED}/{name}").decode(errors="replace"))
                self.delete(f"{DAMAGED}/{name}")
        return sorted(paths)

    def _decompressed(self, path: str) -> bytes:
        try:
            return zstandard.decompress(self.read(path))
        except zstandard.ZstdError:
            self.discard_damaged(path)
            raise FileNotFoundError(path) from None

    def _write(self, path: str, content: bytes, *, durable: bool) -> None:
        if not self._stamped:
            stamp = msgspec.json.encode({"format_version": FORMAT_VERSION})
            self._files.write(STAMP, stamp, durable=durable)
            self._stamped = True
        self._files.write(path, content, durable=durable)


class ScratchArchive(Archive):
    """Read through to an archive but write to a scratch folder, for work that stores nothing."""

    def __init__(self, base: Archive, scratch: os.PathLike[str] | str) -> None:
        self._base = base
        super().__init__(os.fspath(scratch))

    def read(self, path: str) -> bytes:
        """Return a file's bytes from the scratch folder, or else from the base archive."""
        return super().read(path) if super().exists(path) else self._base.read(path)

    def exists(self, path: str) -> bool:
        """Return True if the scratch folder or the base archive has the path."""
        return super().exists(path) or self._base.exists(path)

    def has_page(self, digest: str) -> bool:
        """Return True if either place has a readable, non-empty copy of the page."""
        with suppress(FileNotFoundError):
            return bool(self._decompressed(page_path(digest)))
        return False

    def names(self, folder: str) -> list[str]:
        """Return the sorted names inside a folder in both places."""
        return sorted({*super().names(folder), *self._base.names(folder)})

    def write(self, path: str, content: bytes) -> None:
        """Write a file to the scratch folder, without flushing it to the disk."""
        self._write(path, content, durable=False)


def page_path(digest: str) -> str:
    """Return the archive path of the page with this digest."""
    return f"pages/{digest[:2]}/{digest}.zst"


def digest_in(path: str) -> str:
    """Return the digest in a page's archive path."""
    return path.rpartition("/")[2].removesuffix(".zst")


def _compressed(content: bytes, level: int = 1) -> bytes:
    return zstandard.ZstdCompressor(level=level, write_checksum=True).compress(content)


def _is_whole(path: Path) -> bool:
    """Return True if the file ends where its zstd frame does (RFC 8878), reading only headers."""
    with path.open("rb", buffering=0) as file:
        header = file.read(18)  # the longest possible frame header, with its magic number
        try:
            has_checksum = zstandard.get_frame_parameters(header).has_checksum
            end = zstandard.frame_header_size(header)
        except zstandard.ZstdError:
            return False
        is_last = False
        while not is_last:
            file.seek(end)
            # A block's 3-byte header has a "last" bit, two bits of type, then the size.
            if not (block := int.from_bytes(file.read(3), "little")):
                return False
            is_last = bool(block & 1)
            is_one_repeated_byte = (block >> 1) & 3 == 1
            end += 3 + (1 if is_one_repeated_byte else block >> 3)
        return file.seek(0, os.SEEK_END) == end + (4 if has_checksum else 0)
