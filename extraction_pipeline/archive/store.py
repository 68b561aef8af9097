"""The archive: pages under their content's hash, and named files that are written whole."""

import hashlib
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import zstandard

from extraction_pipeline.errors import NewerFormatError, PipelineError

FORMAT_VERSION = 1
STAMP = "format.json"

T = TypeVar("T")


class Archive:
    """Safe to use from many threads and processes. Opening it writes nothing."""

    def __init__(self, location: str) -> None:
        self.location = location.rstrip("/")
        self.shown = re.sub(r"//[^/]*@", "//", self.location)  # without a password
        self._folder = None if "://" in location else Path(location)
        self._stamped = self.exists(STAMP)
        if self._stamped:
            found = msgspec.json.decode(self.read(STAMP))["format_version"]
            if found > FORMAT_VERSION:
                raise NewerFormatError(f"The archive {self.shown}", found, FORMAT_VERSION)

    def put_page(self, body: bytes) -> str:
        """Keep a page's bytes, and return their digest."""
        digest = hashlib.sha256(body).hexdigest()
        if not self.has_page(digest):
            self.write(page_path(digest), zstandard.compress(body, 1))
        return digest

    def get_page(self, digest: str) -> bytes:
        try:
            return zstandard.decompress(self.read(page_path(digest)))
        except (FileNotFoundError, zstandard.ZstdError):
            self.delete_page(digest)  # or a fresh copy would be taken for a duplicate
            raise PipelineError(
                "the archive's copy of this page is missing or damaged; the next visit fetches it"
            ) from None

    def has_page(self, digest: str) -> bool:
        return self.exists(page_path(digest))

    def page_digests(self) -> Iterator[str]:
        for folder in self.names("pages"):
            yield from (name.removesuffix(".zst") for name in self.names(f"pages/{folder}"))

    def delete_page(self, digest: str) -> None:
        self.delete(page_path(digest))

    def save(self, path: str, value: object) -> None:
        """Keep structs or plain data as compressed JSON."""
        self.write(path, zstandard.compress(msgspec.json.encode(value), 1))

    def load(self, path: str, kind: type[T]) -> T:
        return msgspec.json.decode(zstandard.decompress(self.read(path)), type=kind)

    def write(self, path: str, content: bytes) -> None:
        """A reader sees all of the file or none of it, whenever the writer dies."""
        try:
            if not self._stamped:
                self._write(STAMP, msgspec.json.encode({"format_version": FORMAT_VERSION}))
                self._stamped = True
            self._write(path, content)
        except OSError as error:
            raise PipelineError(
                f"Cannot write to the archive {self.shown}: {error.strerror or error}. "
                "Free some space or mend its permissions, then run again."
            ) from error

    def read(self, path: str) -> bytes:
        """Raises FileNotFoundError."""
        if self._folder:
            return (self._folder / path).read_bytes()
        return bytes(self._remote.cat_file(f"{self.location}/{path}"))

    def exists(self, path: str) -> bool:
        if self._folder:
            return (self._folder / path).exists()
        return bool(self._remote.exists(f"{self.location}/{path}"))

    def names(self, folder: str) -> list[str]:
        """The sorted names directly inside a folder."""
        try:
            if self._folder:
                found = [entry.name for entry in (self._folder / folder).iterdir()]
            else:
                paths = self._remote.ls(f"{self.location}/{folder}", detail=False)
                found = [path.rstrip("/").rpartition("/")[2] for path in paths]
        except FileNotFoundError:
            return []
        return sorted(name for name in found if not name.startswith("."))

    def delete(self, path: str) -> None:
        if self._folder:
            (self._folder / path).unlink(missing_ok=True)
        elif self.exists(path):
            self._remote.rm_file(f"{self.location}/{path}")

    def delete_folder(self, folder: str) -> None:
        if self._folder:
            shutil.rmtree(self._folder / folder, ignore_errors=True)
        elif self.exists(folder):
            self._remote.rm(f"{self.location}/{folder}", recursive=True)

    def _write(self, path: str, content: bytes) -> None:
        if not self._folder:
            self._remote.pipe_file(f"{self.location}/{path}", content)
            return
        target = self._folder / path
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{uuid.uuid4().hex}")
        try:
            partial.write_bytes(content)
            partial.replace(target)
        except OSError:
            partial.unlink(missing_ok=True)
            raise

    @cached_property
    def _remote(self) -> Any:
        import fsspec

        # Other machines write here too, so a remembered listing would go stale.
        return fsspec.url_to_fs(self.location, use_listings_cache=False)[0]


class ScratchArchive(Archive):
    """Reads through to an archive and writes to a scratch folder, for work that stores nothing."""

    def __init__(self, base: Archive, scratch: os.PathLike[str] | str) -> None:
        self._base = base
        super().__init__(os.fspath(scratch))

    def read(self, path: str) -> bytes:
        return super().read(path) if super().exists(path) else self._base.read(path)

    def exists(self, path: str) -> bool:
        return super().exists(path) or self._base.exists(path)

    def names(self, folder: str) -> list[str]:
        return sorted({*super().names(folder), *self._base.names(folder)})


def page_path(digest: str) -> str:
    return f"pages/{digest[:2]}/{digest}.zst"
