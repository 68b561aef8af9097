"""Replace the copy that users query, and lose nothing that they put into it.

A notebook may have the copy open for writing, and go on writing after it is replaced. So each
replaced copy waits under `copies/` until it is closed. It is then deleted, unless it holds tables
of the user's own.

DuckDB keeps a writer's log beside the path that was opened, where it would break every reader of a
new file. While such a writer is there, the published path is therefore a link to another folder.
"""

from __future__ import annotations

import logging
import shutil
import uuid
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from extraction_pipeline.common.archive import sync_paths
from extraction_pipeline.history.database.files import (
    attach_file,
    connection,
    copy_file,
    remove_logs,
    wal_path,
)

COPIES = "copies"
IN_PLACE = "in-place"  # the folder of the last copy that stood at the published path itself
KEPT_PREFIX = "your-tables-"
# Lists a file's tables and views. The views in `latest` and `history` are the pipeline's own.
OBJECTS = """
    SELECT schema_name || '.' || table_name FROM duckdb_tables()
    WHERE database_name = current_database()
    UNION ALL
    SELECT schema_name || '.' || view_name FROM duckdb_views()
    WHERE database_name = current_database() AND NOT internal
        AND schema_name NOT IN ('latest', 'history')
"""

log = logging.getLogger(__name__)


def replace_published(working: Path, published: Path) -> None:
    """Make the published file a copy of the working one. The caller holds the lock.

    Usually the fresh copy is moved to the published path. If a program is still writing to the copy
    that last stood there, the path becomes a link to the fresh copy instead.
    """
    copies = published.with_name(COPIES)
    former = copies / IN_PLACE / published.name
    fresh = copies / uuid.uuid4().hex / published.name
    fresh.parent.mkdir(parents=True)
    try:
        copy_file(working, fresh)
        if published.exists() and not published.is_symlink():
            _set_aside(published, former)
        is_linked = _is_open_for_writing(former) and _link(published, fresh)
        if not is_linked:
            # The write-ahead log may hold the user's work, so it goes with the former copy.
            if former.exists() and wal_path(published).exists():
                wal_path(published).replace(wal_path(former))
            remove_logs(published)
            fresh.replace(published)
        sync_paths([published.parent])
    finally:
        _tidy(copies, working, published)


def kept_files(data: Path) -> list[Path]:
    """Return the replaced copies that were kept, because the user had made tables in them."""
    return sorted(data.glob(f"{KEPT_PREFIX}*.duckdb"))


def _set_aside(published: Path, former: Path) -> None:
    """Give the published file a second name, under which a writer's later work can be found."""
    if former.exists() and former.samefile(published):
        return
    # An even older copy is still waiting there. `_tidy` finds it under any name.
    if former.parent.exists():
        former.parent.rename(former.parent.with_name(uuid.uuid4().hex))
    former.parent.mkdir()
    try:
        former.hardlink_to(published)
    except OSError:  # the disk has no hard links
        published.rename(former)


def _link(published: Path, fresh: Path) -> bool:
    """Point the published path at the fresh copy. Return False if the disk has no such links."""
    link = fresh.with_name("link")
    try:
        link.symlink_to(fresh.relative_to(published.parent))
    except OSError:
        return False
    link.replace(published)
    return True


def _is_open_for_writing(file: Path) -> bool:
    """Try to read the file. DuckDB refuses a reader its lock only while a writer has one."""
    import duckdb

    try:
        _objects_in(file)
    except duckdb.Error as error:
        return "Could not set lock" in str(error)
    return False


def _tidy(copies: Path, working: Path, published: Path) -> None:
    """Delete the replaced copies that are closed, but keep those with the user's own tables."""
    for folder in copies.iterdir():
        file = folder / published.name
        if file.exists() and published.exists() and file.samefile(published):
            continue
        if _is_open_for_writing(file):
            continue
        if own := _user_made_objects(file, working):
            _keep(file, own, published)
        shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):  # it is not empty
        copies.rmdir()


def _user_made_objects(file: Path, working: Path) -> list[str]:
    """Return the tables and views that a replaced copy has and the working warehouse lacks."""
    import duckdb

    try:
        found = _objects_in(file)
    except duckdb.Error:
        if not wal_path(file).exists():
            return []  # it is missing or damaged
        remove_logs(file)  # the log may be another file's, so try again without it
        return _user_made_objects(file, working)
    return sorted(name.removeprefix("main.") for name in found - _objects_in(working))


def _keep(file: Path, own: list[str], published: Path) -> None:
    stamp = f"{datetime.now(UTC):%Y-%m-%d-%H%M%S-%f}"
    kept = published.with_name(f"{KEPT_PREFIX}{stamp}.duckdb")
    if wal_path(file).exists():
        wal_path(file).replace(wal_path(kept))
    file.replace(kept)
    log.warning(
        "Each run replaces %s, so the copy with your own %s is now %s.",
        published.name,
        ", ".join(own),
        kept,
    )


def _objects_in(file: Path) -> set[str]:
    """Return the names of the file's tables and views, except the per-source views."""
    with connection() as db, attach_file(db, file, "READ_ONLY"):
        return {name for (name,) in db.execute(OBJECTS).fetchall()}
