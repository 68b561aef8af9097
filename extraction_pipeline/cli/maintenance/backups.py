"""Back up and restore a data folder, and prune the snapshot files that no visit needs.

A backup is itself a data folder, with the archive inside it even if the original's is in an object
store. Pruning is here because it must never overlap a backup.
"""

import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from datetime import date
from fnmatch import fnmatch
from pathlib import Path

from extraction_pipeline.common.archive import Archive, page_path, sync_paths
from extraction_pipeline.common.locking import locked
from extraction_pipeline.errors import PipelineError, UsageError
from extraction_pipeline.history import Warehouse
from extraction_pipeline.settings import Settings
from extraction_pipeline.visits.archived import pages_listed_in

# The archive's folders, in the order of copying. A file in "visits" lists a visit's pages. Those
# come before "pages", so that every page that they name is there.
ARCHIVED = ("snapshots", "visits", "pages", "replies")
# The paths in a data folder that are not copied as plain files. The archive and the warehouse are
# copied separately, and the rest can be recreated. Dagster's runs are no part of the data.
LEFT_OUT = (
    *("archive", "copies", "lost+found", "extractions.duckdb*"),
    *(".*.partial*", "*.lock", "*/__pycache__"),
    *("state/warehouse.*", "state/heads", "state/unpublished", "state/runs", "dagster/*"),
)
KEPT = "dagster/dagster.yaml"  # is copied, although LEFT_OUT matches it
# This file marks a data folder that a restore has not filled yet. It holds the backup's path.
UNFINISHED = ".restoring"
LOST_AND_FOUND = "lost+found"  # a newly formatted disk has it


def back_up(settings: Settings, target: Path) -> None:
    """Copy the data folder and the archive into an empty or new folder.

    Runs may go on meanwhile. The folder appears whole or not at all.
    """
    target = target.expanduser().resolve()
    if target.is_relative_to(settings.data):
        raise UsageError(f"{target} is inside the data folder. Name a folder outside it.")
    _require_empty(target, "Name a new folder for each backup.")
    partial = target.with_name(f".{target.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    try:
        with _backup_lock(settings):
            _copy(settings, Settings(partial))
        partial.replace(target)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    sync_paths([target.parent])


def restore_backup(backup: Path, settings: Settings) -> None:
    """Copy a backup into an empty data folder. An interrupted restore can be repeated."""
    origin = Settings(backup.expanduser().resolve())
    if not (origin.published.exists() or origin.sources.is_dir()):
        raise UsageError(f"{origin.data} is not a backup: it has no sources and no warehouse.")
    # The folder may be a mounted disk, so it cannot be written elsewhere and renamed.
    if not _was_interrupted(origin, settings):
        _require_empty(settings.data, "Move it away, or restore into another one with --data.")
    try:
        settings.data.mkdir(parents=True, exist_ok=True)
        (settings.data / UNFINISHED).write_bytes(bytes(origin.data))
        _copy(origin, settings)
        Warehouse(settings).start_from_copy()
    except OSError as error:
        raise PipelineError(
            f"Cannot restore to {settings.data}: {error}. Check that the disk has space and the "
            "folder is writable, then restore again."
        ) from error
    (settings.data / UNFINISHED).unlink()


def prune_snapshots(
    settings: Settings, names: Sequence[str], first_kept: date, *, dry_run: bool = False
) -> int:
    """Delete the snapshot files from before a day that no visit needs, and return how many.

    `names` are the sources to prune, or empty for all. Visits that an earlier release stored whole
    are first stored as their differences.
    """
    warehouse = Warehouse(settings)
    sources = [name for name in warehouse.sources() if not names or name in names]
    if not sources:
        return 0
    with _backup_lock(settings):
        # `compact` rewrites visits as differences, and `sweep` deletes the files that are not
        # needed. A dry run rewrites nothing, so it adds the one file that each rewrite would free.
        rewritten = sum(warehouse.compact(each, first_kept, dry_run=dry_run) for each in sources)
        if dry_run:
            return rewritten + sum(
                warehouse.sweep(each, first_kept, dry_run=True) for each in sources
            )
        warehouse.publish()  # the published copy must not refer to files that are about to go
        return sum(warehouse.sweep(each, first_kept) for each in sources)


def _backup_lock(settings: Settings) -> AbstractContextManager[None]:
    """Keep `backup` and `prune` apart, since `prune` could delete a file that the backup needs."""
    if not os.access(settings.state, os.W_OK):
        return nullcontext()
    return locked(settings.state / "upkeep.lock", "a `backup` or a `prune` to finish")


def _was_interrupted(origin: Settings, settings: Settings) -> bool:
    """Return True if the folder holds a part of this backup, and has not been visited since."""
    mark = settings.data / UNFINISHED
    # A visit makes the folder "heads", which caches each source's newest snapshot.
    if not mark.exists() or (settings.state / "heads").exists():
        return False
    return bytes(origin.data).startswith(mark.read_bytes())  # the mark may be cut short


def _require_empty(folder: Path, mend: str) -> None:
    if any(path.name != LOST_AND_FOUND for path in folder.glob("*")):
        raise UsageError(f"{folder} is not empty, and nothing is overwritten. {mend}")


def _copy(origin: Settings, target: Settings) -> None:
    target.data.mkdir(parents=True, exist_ok=True)
    # The warehouse comes first: every file that it names was written before it.
    Warehouse(origin).copy_to(target.published)
    for path in _plain_files(origin.data):
        copied = target.data / path.relative_to(origin.data)
        copied.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):  # a run has just deleted it
            shutil.copy2(path, copied)
            copied.chmod(copied.stat().st_mode | stat.S_IWUSR)
    sync_paths([target.data, *target.data.rglob("*")])
    archive, copy = Archive(origin.archive), Archive(target.archive)
    for folder in ARCHIVED:
        archive.copy_to(copy, {path: path for path in archive.walk(folder)})
    # A visit may name pages that `prune` has moved out of "pages" but not yet deleted. `walk`
    # misses those, yet the archive still reads them by their usual path.
    absent = pages_listed_in(copy, copy.walk("visits")).difference(copy.page_digests())
    archive.copy_to(copy, {path: path for path in map(page_path, absent)})


def _plain_files(data: Path) -> Iterator[Path]:
    """Yield the files of a data folder that are copied as they are."""

    def is_copied(path: Path) -> bool:
        name = path.relative_to(data).as_posix()
        return name == KEPT or not any(fnmatch(name, pattern) for pattern in LEFT_OUT)

    def walk(folder: Path) -> Iterator[Path]:
        for path in filter(is_copied, folder.iterdir()):
            yield from walk(path) if path.is_dir() else [path]

    return walk(data)
