"""The DuckDB files: their lock, their format, and the copy that users query.

A DuckDB file admits one writing process, so it is attached only while the lock is held.
"""

from __future__ import annotations

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from extraction_pipeline.errors import NewerFormatError, PipelineError
from extraction_pipeline.history.migrations import FORMAT_VERSION, migrate
from extraction_pipeline.history.sql import literal, scalar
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
                        migrate(db)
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

    def publish(self) -> None:
        if self._is_published():
            return
        with _explained(self._published), self._locked():
            if self._is_published():
                return
            if _log_of(self._file).exists():  # left by a writer that was killed
                with connection() as db, _attached(db, self._file, "READ_WRITE"):
                    db.execute("CHECKPOINT")
            _copy(self._file, self._published)
            self._unpublished.unlink(missing_ok=True)

    def _is_published(self) -> bool:
        current = self._published.exists() and not self._unpublished.exists()
        return current or not self._file.exists()

    def _attach_in_time(self, db: Connection, stack: ExitStack) -> bool:
        import duckdb

        try:
            stack.enter_context(self._locked(PATIENCE))
            stack.enter_context(_attached(db, self._file))
        except OSError:  # the wait timed out, or the folder is read-only
            try:
                stack.enter_context(_attached(db, self._published))
            except duckdb.IOException:  # there is no copy yet, or a notebook has it to itself
                return False
        return True

    @contextmanager
    def _locked(self, timeout: float = -1) -> Iterator[None]:
        from filelock import FileLock

        # The system releases this lock when its holder dies, so there is none to clear by hand.
        with FileLock(self._lock).acquire(timeout, poll_interval=0.005):
            yield

    def _create(self, db: Connection) -> None:
        shutil.rmtree(self._heads, ignore_errors=True)
        if self._published.exists():
            # Starting afresh would overwrite the only history that is left.
            with _attached(db, self._published):
                _copy(self._published, self._file)
            return
        with _replacing(self._file) as partial, _mounted(db, partial, NEW_FILE_OPTIONS):
            with transaction(db):
                db.execute(Path(__file__).with_name("tables.sql").read_text(encoding="utf-8"))
                db.execute("INSERT INTO internal.format VALUES (1)")
                migrate(db)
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
            "writable and that no other program has the file open, then run again."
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
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        _log_of(target).unlink(missing_ok=True)  # it belongs to the file that is being replaced
        partial.replace(target)
    finally:
        for leftover in leftovers:
            leftover.unlink(missing_ok=True)


def _log_of(file: Path) -> Path:
    return file.with_name(f"{file.name}.wal")
