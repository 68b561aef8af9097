"""Store an archive's files on a local disk."""

import os
import random
import shutil
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from extraction_pipeline.errors import PipelineError

# The file system commits the syncs that wait at one time together.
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
            files = [self._unsynced.pop() for _ in range(len(self._unsynced))]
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
    if os.name == "nt" and path.is_dir():  # it cannot open a folder, and needs no sync of one
        return
    with suppress(FileNotFoundError):
        descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
