"""Connect to DuckDB, attach its files, and replace a file in one step.

Each process runs one in-memory DuckDB, and attaches a warehouse to it only while it needs it:

    with connection() as db, attach_file(db, path, "READ_ONLY"):
        db.execute("FROM changes")
"""

import glob
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path

from extraction_pipeline.common.archive import sync_paths
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.history.sql import Connection, literal

LIMITS = "SELECT parse_formatted_bytes(current_setting('memory_limit')), current_setting('threads')"
BYTES_A_THREAD = 125_000_000  # the least that DuckDB's manual asks for


@contextmanager
def transaction(db: Connection) -> Iterator[None]:
    """Commit if the block succeeds, and roll back if it raises."""
    import duckdb

    db.begin()
    try:
        yield
    except BaseException:
        with suppress(duckdb.Error):  # a failed rollback must not hide the original error
            db.rollback()
        raise
    db.commit()


def connection() -> closing[Connection]:
    """Open a connection with nothing attached, whose temporary tables outlive an attachment."""
    return closing(_engine(os.getpid()).cursor())


@cache
def _engine(process: int) -> Connection:
    """Start DuckDB, which costs more than a small commit does.

    `process` is the process id. It only keys the cache, so that a forked child starts its own.
    """
    import tempfile

    import duckdb

    spill = Path(tempfile.gettempdir(), f"extraction-pipeline-{uuid.uuid4().hex}")
    db = duckdb.connect(
        config={"autoinstall_known_extensions": False, "temp_directory": str(spill)}
    )
    # DuckDB would take most of the machine's or container's memory before it spills to the disk,
    # and so leave none for the records that Python holds.
    memory, threads = db.execute(LIMITS).fetchall()[0]
    if sys.platform != "win32":
        import resource

        cap, _ = resource.getrlimit(resource.RLIMIT_DATA)
        memory = memory if cap == resource.RLIM_INFINITY else min(memory, cap)
    memory = max(memory // 4, 2 * BYTES_A_THREAD)
    threads = min(threads, memory // BYTES_A_THREAD)
    return db.execute(f"SET memory_limit = '{memory}B'; SET threads = {threads}")


@contextmanager
def attach_file(db: Connection, file: Path, options: str) -> Iterator[None]:
    """Attach a file as the connection's default database for the length of the block."""
    import duckdb

    name = f"warehouse_{uuid.uuid4().hex}"  # The name is unique, as threads share the engine.
    db.execute(f"ATTACH {literal(str(file))} AS {name} ({options}); USE {name}")
    try:
        yield
    finally:
        try:
            db.execute(f"USE memory; DETACH {name}")
        except duckdb.Error:
            # The disk is too full to fold the write-ahead log in. What was committed is safe there.
            # Forget this engine, so that the next connection starts a fresh one.
            _engine.cache_clear()


@contextmanager
def explain_file_errors(file: Path) -> Iterator[None]:
    """Turn disk and DuckDB file errors into a PipelineError that names the file."""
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


def copy_file(original: Path, target: Path) -> None:
    """Copy a file so that it replaces the target atomically."""
    with replace_atomically(target) as partial:
        shutil.copyfile(original, partial)


@contextmanager
def replace_atomically(target: Path) -> Iterator[Path]:
    """Yield a path to write, which then becomes the target in one step.

    The caller must hold the warehouse's lock, since every writer uses the same temporary name.
    """
    partial = target.with_name(f".{target.name}.partial")
    leftovers = (partial, wal_path(partial))
    for leftover in leftovers:
        leftover.unlink(missing_ok=True)
    try:
        yield partial
        sync_paths([partial])
        remove_logs(target)  # they belong to the file that is being replaced
        partial.replace(target)
        sync_paths([target.parent])
    finally:
        for leftover in leftovers:
            leftover.unlink(missing_ok=True)


def wal_path(file: Path) -> Path:
    """Return the path of the file's write-ahead log."""
    return file.with_name(f"{file.name}.wal")


def remove_logs(file: Path) -> None:
    """Delete the file's write-ahead log, and those of a checkpoint that was interrupted."""
    for log in file.parent.glob(f"{glob.escape(wal_path(file).name)}*"):
        log.unlink(missing_ok=True)
