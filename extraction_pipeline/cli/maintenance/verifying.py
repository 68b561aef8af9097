"""Check the warehouse against its change log and the archive against its hashes, for `verify`."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import zstandard

from extraction_pipeline.common.archive import Archive, digest_in, page_path
from extraction_pipeline.errors import NewerFormatError, PipelineError
from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.observations import SnapshotFiles
from extraction_pipeline.history.record_files import LostFileError
from extraction_pipeline.settings import Settings
from extraction_pipeline.visits.archived import pages_listed_in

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
    # A visit's file lists its pages. "replies" has the model's replies, which all sources share.
    visits = [path for name in names or [""] for path in archive.walk(f"visits/{name}".rstrip("/"))]
    damaged = {
        path
        for path in [*visits, *([] if names else archive.walk("replies"))]
        if _is_damaged(archive, path)
    }
    listed = pages_listed_in(archive, set(visits) - damaged)
    lost = []
    # For named sources, check the pages that their visits list. Otherwise check every page.
    for path in map(page_path, sorted(listed if names else listed.union(archive.page_digests()))):
        is_damaged = _is_damaged(archive, path)
        is_missing = is_damaged is None
        if is_damaged:
            damaged.add(path)
        # A visit needs this page, and it is missing or is about to be deleted as damaged.
        if digest_in(path) in listed and (is_missing or (is_damaged and mend)):
            lost.append(path)
    for path in sorted(damaged):
        if mend:
            archive.delete(path)
        else:
            advice = "Copy it from a backup, or delete it with `verify --mend`."
            yield DataProblem(path, "it is damaged", advice)
    # Read the lists again: a page is not lost if `prune` has just deleted its visits.
    still_listed = pages_listed_in(archive, set(visits) - damaged) if lost else ()
    for path in sorted(set(lost) & set(map(page_path, still_listed))):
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
