"""The DuckDB files: their lock, their format, and the copy that users query.

A DuckDB file admits one writing process, so it is attached only while the lock is held.
"""

from __future__ import annotations

import filecmp
import glob
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from extraction_pipeline.archive import Archive
from extraction_pipeline.archive.local import sync_paths
from extraction_pipeline.errors import NewerFormatError, PipelineError
from extraction_pipeline.history.migrations import FORMAT_VERSION, migrate
from extraction_pipeline.history.sql import literal, scalar
from extraction_pipeline.locking import locked
from extraction_pipeline.settings import Settings

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

# DuckDB 1.5 reads this storage version. Small blocks keep a small warehouse small.
NEW_FILE_OPTIONS = "STORAGE_VERSION 'v1.4.0', BLOCK_SIZE 16384"
PATIENCE = 0.25  # seconds that a hurried reader waits for a commit


class Database:
    def __init__(self, settings: Settings) -> None:
        self._file = settings.state / "warehouse.duckdb"
        self._lock = settings.state / "warehouse.lock"
        self._unpublished = settings.state / "unpublished"
        self._heads = settings.state / "heads"
        self._published = settings.published
        self._archive = settings.archive

    def exists(self) -> bool:
        return self._file.exists() or self._published.exists()

    def has_unpublished(self) -> bool:
        return self._file.exists() and self._unpublished.exists()

    def head_file(self, source: str) -> Path:
        return self._heads / f"{source}.json"

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with _explained(self._file), self._locked(), connection() as db:
            if not self._file.exists():
                self._create(db)
            with _attached(db, self._file, "READ_WRITE") as version:
                self._unpublished.touch()
                if version < FORMAT_VERSION:
                    with transaction(db):
                        migrate(db, Archive(self._archive))
                yield db

    @contextmanager
    def reading(self, db: Connection, *, hurried: bool = False) -> Iterator[None]:
        """Attach the data. Rather than wait for a commit, a hurried reader takes the last copy."""
        with _explained(self._file), ExitStack() as stack:
            if not self._file.exists():
                stack.enter_context(_attached(db, self._published))
            elif not (hurried and self._attach_in_time(db, stack)):
                stack.enter_context(self._locked())
                stack.enter_context(_attached(db, self._file))
            yield

    def publish(self, *, anew: bool = False) -> None:
        if not self._file.exists() or (self._is_published() and not anew):
            return
        with _explained(self._published), self._locked():
            if anew or not self._is_published():
                self._copy_working(self._published)
                self._unpublished.unlink(missing_ok=True)

    def copy_to(self, target: Path) -> None:
        if self._file.exists():
            with _explained(self._file), self._locked():
                self._copy_working(target)
        elif self._published.exists():
            _copy(self._published, target)

    def problem_of_copy(self) -> str:
        """Why users cannot query it, or would not see the warehouse's data in it."""
        if not self._file.exists():
            return ""
        with _explained(self._published), self._locked():
            if not self._published.exists():
                return "it is missing"
            if _log_of(self._published).exists():
                return "a program that opened it for writing has left its log beside it"
            # Until a run ends, it is rightly behind.
            if self._unpublished.exists() or filecmp.cmp(
                self._file, self._published, shallow=False
            ):
                return ""
        return "it differs from the working warehouse"

    def _copy_working(self, target: Path) -> None:
        """Needs the lock."""
        is_unfolded = _log_of(self._file).exists()  # left by a writer that was killed
        # Attaching also keeps a damaged file from replacing a sound copy.
        with (
            connection() as db,
            _attached(db, self._file, "READ_WRITE" if is_unfolded else "READ_ONLY"),
        ):
            if is_unfolded:
                db.execute("CHECKPOINT")
        _copy(self._file, target)

    def _is_published(self) -> bool:
        # The log of a notebook that was killed can belong to an earlier copy, and block this one.
        is_stale = self._unpublished.exists() or _log_of(self._published).exists()
        return self._published.exists() and not is_stale

    def _attach_in_time(self, db: Connection, stack: ExitStack) -> bool:
        import duckdb
        from filelock import FileLock

        try:
            stack.enter_context(FileLock(self._lock).acquire(PATIENCE, poll_interval=0.005))
            stack.enter_context(_attached(db, self._file))
        except OSError:  # the wait timed out, or the folder is read-only
            try:
                stack.enter_context(_attached(db, self._published))
            except duckdb.IOException:  # there is no copy yet, or a notebook has it to itself
                return False
        return True

    def _locked(self) -> AbstractContextManager[None]:
        return locked(self._lock, "another command or run to finish with the warehouse")

    def _create(self, db: Connection) -> None:
        shutil.rmtree(self._heads, ignore_errors=True)
        if self._published.exists():
            # Starting afresh would overwrite the only history that is left.
            _log_of(self._published).unlink(missing_ok=True)
            with _attached(db, self._published):
                _copy(self._published, self._file)
            return
        with _replacing(self._file) as partial, _mounted(db, partial, NEW_FILE_OPTIONS):
            with transaction(db):
                db.execute(Path(__file__).with_name("tables.sql").read_text(encoding="utf-8"))
                db.execute("INSERT INTO internal.format VALUES (1)")
                migrate(db, Archive(self._archive))
            db.execute("CHECKPOINT")


@contextmanager
def transaction(db: Connection) -> Iterator[None]:
    db.begin()
    try:
        yield
    except BaseException:
        db.rollback()
        raise
    db.commit()


def connection() -> closing[Connection]:
    """A connection with nothing attached, whose temporary tables outlive an attachment."""
    return closing(_engine(os.getpid()).cursor())


@cache
def _engine(process: int) -> Connection:
    """One for each process: starting DuckDB costs more than a small commit does."""
    import tempfile

    import duckdb

    spill = Path(tempfile.gettempdir(), f"extraction-pipeline-{uuid.uuid4().hex}")
    return duckdb.connect(
        config={"autoinstall_known_extensions": False, "temp_directory": str(spill)}
    )


@contextmanager
def _attached(db: Connection, file: Path, mode: str = "READ_ONLY") -> Iterator[int]:
    """Yields the file's format version."""
    import duckdb

    with _mounted(db, file, mode):
        try:
            found = scalar(db, "SELECT version FROM internal.format")
        except duckdb.CatalogException:
            raise PipelineError(
                f"{file} was not written by extraction-pipeline. Move it away and run again."
            ) from None
        if found > FORMAT_VERSION:
            raise NewerFormatError(file, found, FORMAT_VERSION)
        yield found


@contextmanager
def _mounted(db: Connection, file: Path, options: str) -> Iterator[None]:
    import duckdb

    name = f"warehouse_{uuid.uuid4().hex}"  # threads share the engine
    db.execute(f"ATTACH {literal(str(file))} AS {name} ({options}); USE {name}")
    try:
        yield
    finally:
        try:
            db.execute(f"USE memory; DETACH {name}")
        except duckdb.Error:
            # The disk is too full to fold the write-ahead log in. What was committed is safe there.
            _engine.cache_clear()


@contextmanager
def _explained(file: Path) -> Iterator[None]:
    import duckdb

    try:
        yield
    except (
        OSError,
        duckdb.IOException,
        duckdb.TransactionException,
        duckdb.FatalException,
        duckdb.SerializationException,
    ) as error:
        _engine.cache_clear()
        raise PipelineError(
            f"Cannot use {file}: {error}. Check that the disk has space, that the folder is "
            "writable and that no other program has the file open, then run again. "
            "If it is damaged, `verify` says what to do."
        ) from error


def _copy(original: Path, target: Path) -> None:
    with _replacing(target) as partial:
        shutil.copyfile(original, partial)


@contextmanager
def _replacing(target: Path) -> Iterator[Path]:
    """Yield a path to write, which then becomes the target in one step. Needs the lock."""
    partial = target.with_name(f".{target.name}.partial")
    leftovers = (partial, _log_of(partial))
    for leftover in leftovers:
        leftover.unlink(missing_ok=True)
    try:
        yield partial
        sync_paths([partial])
        for log in target.parent.glob(f"{glob.escape(_log_of(target).name)}*"):
            log.unlink(missing_ok=True)  # it belongs to the file that is being replaced
        partial.replace(target)
        sync_paths([target.parent])
    finally:
        for leftover in leftovers:
            leftover.unlink(missing_ok=True)


def _log_of(file: Path) -> Path:
    return file.with_name(f"{file.name}.wal")
