"""Open the working warehouse under its lock, and publish a copy of it for users.

A DuckDB file admits only one writing process. So the pipeline writes to `state/warehouse.duckdb`,
which it attaches only while it holds the lock, and users query the copy `extractions.duckdb`. An
open notebook then never blocks a run. `Warehouse` does all its reading and writing through here.
"""

import filecmp
import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.common.locking import locked
from extraction_pipeline.errors import NewerFormatError, PipelineError
from extraction_pipeline.history.database.files import (
    attach_file,
    connection,
    copy_file,
    explain_file_errors,
    replace_atomically,
    transaction,
    wal_path,
)
from extraction_pipeline.history.database.migrations import FORMAT_VERSION, migrate
from extraction_pipeline.history.database.publishing import replace_published
from extraction_pipeline.history.sql import Connection, scalar
from extraction_pipeline.history.tables.feed import skip_used_numbers
from extraction_pipeline.settings import Settings

# DuckDB 1.5 reads this storage version. Small blocks keep a small warehouse small.
NEW_FILE_OPTIONS = "STORAGE_VERSION 'v1.4.0', BLOCK_SIZE 16384"
PATIENCE = 0.25  # seconds that a hurried reader waits for a commit


class Database:
    """Give locked access to the working warehouse, and publish a copy of it for users."""

    def __init__(self, settings: Settings) -> None:
        self._file = settings.state / "warehouse.duckdb"
        self._lock = settings.state / "warehouse.lock"
        # This empty file exists from the start of a write until the next publishing.
        self._unpublished = settings.state / "unpublished"
        self._heads = settings.state / "heads"
        self._published = settings.published
        self._archive = settings.archive

    def exists(self) -> bool:
        """Return True if the working warehouse or its published copy exists."""
        return self._file.exists() or self._published.exists()

    def has_unpublished(self) -> bool:
        """Return True if the warehouse was opened for writing since it was last published."""
        return self._file.exists() and self._unpublished.exists()

    def head_file(self, source: str) -> Path:
        """Return the path of the file that caches a source's newest snapshot and selectors."""
        return self._heads / f"{source}.json"

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """Lock the warehouse, create or migrate it if needed, and yield a connection to write."""
        with explain_file_errors(self._file), self._locked(), connection() as db:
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
        """Attach the data to `db`, read-only.

        A `hurried` reader takes the published copy rather than wait for a commit.
        """
        with explain_file_errors(self._file), ExitStack() as stack:
            if not self._uses_working_file():
                stack.enter_context(_attached(db, self._published))
            elif not (hurried and self._attach_in_time(db, stack)):
                stack.enter_context(self._locked_for_reading())
                stack.enter_context(_attached(db, self._file))
            yield

    def publish(self, *, anew: bool = False) -> None:
        """Replace the published copy if it is out of date, or in any case with `anew`."""
        if not self._file.exists() or (self._is_published() and not anew):
            return
        with explain_file_errors(self._published), self._locked():
            if anew or not self._is_published():
                self._checkpoint()
                replace_published(self._file, self._published)
                self._unpublished.unlink(missing_ok=True)

    def copy_to(self, target: Path) -> None:
        """Copy the warehouse to a file, as it stands between two commits."""
        if self._uses_working_file():
            with explain_file_errors(self._file), self._locked_for_reading():
                self._checkpoint()
                copy_file(self._file, target)
        elif self._published.exists():
            copy_file(self._published, target)

    def published_copy_problem(self) -> str:
        """Return why the published copy is unusable or wrong, or an empty string."""
        if not self._file.exists():
            return ""
        with explain_file_errors(self._published), self._locked_for_reading():
            if not self._published.exists():
                return "it is missing"
            if wal_path(self._published.resolve()).exists():
                return "a program that opened it for writing has left its log beside it"
            # The copy is expected to lag until the current run publishes.
            if self._unpublished.exists():
                return ""
            if filecmp.cmp(self._file, self._published, shallow=False):
                return ""
        return "it differs from the working warehouse"

    def _uses_working_file(self) -> bool:
        """Return False if readers take the published copy.

        A reader who may not write cannot take the lock, and would be in a writer's way. So that
        reader takes the published copy, unless it is missing or out of date.
        """
        if not self._file.exists():
            return False
        return self._is_writable() or not self._is_published()

    def _is_writable(self) -> bool:
        return all(os.access(p, os.W_OK) for p in (self._lock, self._lock.parent) if p.exists())

    def _checkpoint(self) -> None:
        """Apply the write-ahead log that a killed writer left. The caller must hold the lock."""
        has_wal = wal_path(self._file).exists()
        # Attaching also keeps a damaged file from replacing a sound copy.
        with (
            connection() as db,
            _attached(db, self._file, "READ_WRITE" if has_wal else "READ_ONLY"),
        ):
            if has_wal:
                db.execute("CHECKPOINT")

    def _is_published(self) -> bool:
        # A killed notebook can leave an earlier copy's write-ahead log, which blocks this copy.
        is_stale = self._unpublished.exists() or wal_path(self._published.resolve()).exists()
        return self._published.exists() and not is_stale

    def _attach_in_time(self, db: Connection, stack: ExitStack) -> bool:
        """Attach the working file if the lock comes soon, or else the published copy.

        Return False if neither could be attached.
        """
        import duckdb
        from filelock import FileLock

        try:
            stack.enter_context(FileLock(self._lock).acquire(PATIENCE, poll_interval=0.005))
            stack.enter_context(_attached(db, self._file))
        except OSError:  # The wait timed out, or the folder is read-only.
            try:
                stack.enter_context(_attached(db, self._published))
            except duckdb.IOException:  # There is no copy yet, or a notebook has locked it.
                return False
        return True

    def _locked(self) -> AbstractContextManager[None]:
        return locked(self._lock, "another command or run to finish with the warehouse")

    def _locked_for_reading(self) -> AbstractContextManager[None]:
        return self._locked() if self._is_writable() else nullcontext()

    def _create(self, db: Connection) -> None:
        """Create the working file from the published copy, or empty if there is none."""
        # The cached newest snapshots describe a working file that is gone.
        shutil.rmtree(self._heads, ignore_errors=True)
        if self._published.exists():
            # Starting afresh would overwrite the only history that is left.
            with replace_atomically(self._file) as partial:
                shutil.copyfile(self._published, partial)
                with _attached(db, partial, "READ_WRITE", shown=self._published):
                    with transaction(db):
                        migrate(db, Archive(self._archive))
                        # The lost file may have numbered more changes than this copy has.
                        skip_used_numbers(db)
                    db.execute("CHECKPOINT")
            return
        with replace_atomically(self._file) as partial, attach_file(db, partial, NEW_FILE_OPTIONS):
            with transaction(db):
                db.execute(Path(__file__).with_name("tables.sql").read_text(encoding="utf-8"))
                db.execute("INSERT INTO internal.format VALUES (1)")
                migrate(db, Archive(self._archive))
            db.execute("CHECKPOINT")


@contextmanager
def _attached(
    db: Connection, file: Path, mode: str = "READ_ONLY", shown: Path | None = None
) -> Iterator[int]:
    """Attach a warehouse and yield its format version. Errors name the file as `shown`."""
    import duckdb

    with attach_file(db, file, mode):
        try:
            found = scalar(db, "SELECT version FROM internal.format")
        except duckdb.CatalogException:
            raise PipelineError(
                f"{shown or file} was not written by extraction-pipeline. "
                "Move it away and run again."
            ) from None
        if found > FORMAT_VERSION:
            raise NewerFormatError(shown or file, found, FORMAT_VERSION)
        yield found
