"""Verify a data folder, back it up, and restore it."""

import hashlib
import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

import zstandard

from extraction_pipeline.common.archive import Archive, digest_in, page_path, sync_paths
from extraction_pipeline.common.locking import locked
from extraction_pipeline.errors import NewerFormatError, PipelineError, UsageError
from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.observations import SnapshotFiles
from extraction_pipeline.history.record_files import LostFileError
from extraction_pipeline.settings import Settings
from extraction_pipeline.visits.archived import pages_listed_in

# Check the warehouse against its change log and the archive against its hashes, for `verify`.
# --------------------------------------------------------------------------------------------------

SNAPSHOT_FILES = """
    SELECT observed_at, records_file FROM internal.snapshots
    WHERE source = ? AND records_file IS NOT NULL ORDER BY position
"""


class DataProblem(NamedTuple):
    """Describe one problem in the data: where it is, what it is and how to fix it."""

    place: str
    problem: str
    mend: str


def verify_data(
    settings: Settings, names: Sequence[str] = (), *, mend: bool = False
) -> list[DataProblem]:
    """Return the problems in the named sources' data. With `mend`, first fix what can be fixed.

    With no names, check all sources and the rest of the archive too.
    """
    warehouse = Warehouse(settings)
    archive = Archive(settings.archive)
    faults: list[DataProblem] = []
    try:
        for source in names or warehouse.sources():
            faults += _source_faults(warehouse, archive, source, mend)
        if mend:
            warehouse.publish(anew=True)
        if problem := warehouse.published_copy_problem():
            faults.append(
                DataProblem(str(settings.published), problem, "`verify --mend` replaces it.")
            )
    except NewerFormatError:
        raise
    except PipelineError as error:
        advice = (
            "If it is damaged, move it away: the next run starts from extractions.duckdb. "
            "If that is damaged too, `restore` a backup."
        )
        faults.append(DataProblem("the warehouse", str(error), advice))
    return [*faults, *_archive_faults(archive, names, mend)]


def _source_faults(
    warehouse: Warehouse, archive: Archive, source: str, mend: bool
) -> Iterator[DataProblem]:
    """Yield a source's missing or damaged visit files, and its inconsistencies.

    With `mend`, rebuild it if possible.
    """
    files, lost = SnapshotFiles(archive, source), set()
    for row in warehouse.query(SNAPSHOT_FILES, [source]):
        try:
            files.check(row["records_file"])
        except LostFileError as error:
            # Many visits can need one file, and the first of them is the one that wrote it.
            if error.path not in lost:
                day = row["observed_at"].date()
                yield DataProblem(
                    error.path,
                    "it is missing or damaged; the table is not affected",
                    f"Copy it from a backup, or `backfill {source} --from {day} --to {day}`.",
                )
            lost.add(error.path)
    problems = warehouse.inconsistencies(source)
    if problems and mend and not lost:
        warehouse.rebuild(source)
        problems = warehouse.inconsistencies(source)
    advice = "`verify --mend` works it out anew from the visits' files, once those are whole."
    yield from (DataProblem(source, problem, advice) for problem in problems)


def _archive_faults(archive: Archive, names: Sequence[str], mend: bool) -> Iterator[DataProblem]:
    """Yield the damaged files and missing pages. With `mend`, delete the damaged ones instead."""
    visits = [path for name in names or [""] for path in archive.walk(f"visits/{name}".rstrip("/"))]
    damaged = {
        path
        for path in [*visits, *([] if names else archive.walk("replies"))]
        if _is_damaged(archive, path)
    }
    listed = pages_listed_in(archive, set(visits) - damaged)
    lost = []
    for path in map(page_path, sorted(listed if names else listed.union(archive.page_digests()))):
        is_damaged = _is_damaged(archive, path)
        if is_damaged:
            damaged.add(path)
        # A visit needs this page, and it is missing or is about to be deleted as damaged.
        if digest_in(path) in listed and (is_damaged is None or (is_damaged and mend)):
            lost.append(path)
    for path in sorted(damaged):
        if mend:
            archive.delete(path)
        else:
            advice = "Copy it from a backup, or delete it with `verify --mend`."
            yield DataProblem(path, "it is damaged", advice)
    # Read the lists again: a page is not lost if `prune` has just deleted its visits.
    for path in lost and sorted(
        set(lost) & set(map(page_path, pages_listed_in(archive, set(visits) - damaged)))
    ):
        yield DataProblem(
            path,
            "a visit lists this page, which is missing; the table is not affected",
            "`run` fetches it if the site still has it. Else copy it from a backup, or `prune`.",
        )


def _is_damaged(archive: Archive, path: str) -> bool | None:
    """Return True if a file fails to decompress or to match its hash, and None if it is missing."""
    try:
        content = zstandard.decompress(archive.read(path))
    except FileNotFoundError:
        return None
    except zstandard.ZstdError:
        return True
    return path.startswith("pages/") and hashlib.sha256(content).hexdigest() != digest_in(path)


# Back up and restore a data folder. A backup is a data folder with the archive inside it.
# --------------------------------------------------------------------------------------------------

# Lists of visits come before pages, so that every page that they name is there.
ARCHIVED = ("snapshots", "visits", "pages", "replies")
# These are copied separately, or can be recreated. Dagster's runs are no part of the data.
LEFT_OUT = (
    *("archive", "copies", "lost+found", "extractions.duckdb*"),
    *(".*.partial*", "*.lock", "*/__pycache__"),
    *("state/warehouse.*", "state/heads", "state/unpublished", "state/runs", "dagster/*"),
)
KEPT = "dagster/dagster.yaml"
UNFINISHED = ".restoring"  # marks a data folder that a restore has not filled yet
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
        with apart_from_other_upkeep(settings):
            _copy(settings, Settings(partial))
        partial.replace(target)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    sync_paths([target.parent])


def apart_from_other_upkeep(settings: Settings) -> AbstractContextManager[None]:
    """Lock `backup` against `prune`, which could delete a file that the backup refers to."""
    if not os.access(settings.state, os.W_OK):
        return nullcontext()
    return locked(settings.state / "upkeep.lock", "a `backup` or a `prune` to finish")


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


def _was_interrupted(origin: Settings, settings: Settings) -> bool:
    """Return True if the folder holds a part of this backup, and has not been visited since."""
    mark = settings.data / UNFINISHED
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
    # A visit may name pages that `prune` has set aside.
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
