"""An archive's files on a disk."""

import os
import shutil
import threading
import uuid
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from extraction_pipeline.errors import PipelineError

# The file system commits the syncs that wait at one time together.
SYNCS_AT_ONCE = 32


class LocalFiles:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._unsynced: list[Path] = []
        self._syncing = threading.Lock()

    def read(self, path: str) -> bytes:
        return (self.folder / path).read_bytes()

    def exists(self, path: str) -> bool:
        return (self.folder / path).exists()

    def names(self, folder: str) -> list[str]:
        return [entry.name for entry in (self.folder / folder).iterdir()]

    def walk(self, folder: str) -> list[str]:
        files = (self.folder / folder).rglob("[!.]*")
        return [file.relative_to(self.folder).as_posix() for file in files if file.is_file()]

    def write(self, path: str, content: bytes, *, durable: bool) -> None:
        target = self.folder / path
        partial = target.with_name(f".{uuid.uuid4().hex}")
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                partial.write_bytes(content)
                partial.replace(target)
            except OSError:
                partial.unlink(missing_ok=True)
                raise
        except OSError as error:
            raise self._unwritable(error) from error
        if durable:
            self._unsynced.append(target)

    def sync(self) -> None:
        """Returns once the durable files written so far would outlast a power loss."""
        with self._syncing:
            files = [self._unsynced.pop() for _ in range(len(self._unsynced))]
            top = self.folder.parent
            folders = {up for file in files for up in file.parents if up.is_relative_to(top)}
            try:
                sync_paths([*files, *folders])
            except OSError as error:
                raise self._unwritable(error) from error

    def move(self, path: str, target: str) -> None:
        (self.folder / target).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).replace(self.folder / target)

    def delete(self, path: str) -> None:
        (self.folder / path).unlink(missing_ok=True)

    def delete_folder(self, folder: str) -> None:
        shutil.rmtree(self.folder / folder, ignore_errors=True)

    def _unwritable(self, error: OSError) -> PipelineError:
        return PipelineError(
            f"Cannot write to the archive {self.folder}: {error.strerror or error}. "
            "Free some space or mend its permissions, then run again."
        )


def sync_paths(paths: Iterable[Path]) -> None:
    """Put files on the disk itself; for a folder, the names in it."""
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
