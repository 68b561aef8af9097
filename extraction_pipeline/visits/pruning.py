"""Delete the archive's old pages, for the `prune` command. Records and model replies stay.

A run may be about to read an old page, or may have fetched an identical page today and reused the
old copy. So pruned files are first moved aside, where they can still be read. They are deleted once
the runs that were open have ended.
"""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime

from extraction_pipeline.common.archive import PRUNED, Archive, digest_in, page_path
from extraction_pipeline.errors import UsageError
from extraction_pipeline.visits.archived import archived_days, day_folder, pages_listed_in
from extraction_pipeline.visits.job import open_runs

# The path of a file with the ids of the open runs that must end before pruned files are deleted.
AWAITED = f"{PRUNED}/awaited"


def prune_archive(
    archive: Archive, names: Sequence[str], first_kept: date, *, dry_run: bool = False
) -> tuple[int, int]:
    """Remove the visits before a day and their pages, and return how many of each go.

    Each source keeps its newest day, however old.
    """
    sources = archive.names("visits")
    if unknown := set(names) - set(sources):
        raise UsageError(f"The archive has no visit of `{min(unknown)}`. Check the name.")
    if not dry_run:
        _delete_set_aside(archive)
    # Pages that no visit lists are left by killed runs, unless a run is fetching them right now.
    unneeded = set() if open_runs(archive) else set(archive.page_digests())
    folders = [
        folder
        for each in names or sources
        for folder in _expired_folders(archive, each, first_kept)
    ]
    visits = [visit for folder in folders for visit in archive.walk(folder)]
    unneeded |= pages_listed_in(archive, visits)
    unneeded -= pages_listed_in(archive, set(archive.walk("visits")) - set(visits))
    if not dry_run and (unneeded or folders):
        archive.delete(AWAITED)  # If this is killed, the next prune waits again.
        # Visits go first, so that none is ever left without its pages.
        for path in (*visits, *map(page_path, unneeded)):
            archive.move(path, f"{PRUNED}/{path}")
        for folder in folders:
            archive.delete_folder(folder)
        _delete_set_aside(archive)
    return len(visits), len(unneeded)


def _expired_folders(archive: Archive, source: str, first_kept: date) -> list[str]:
    # A day in the future comes from a wrong clock, so it does not count as the newest.
    days = [day for day in archived_days(archive, source) if day <= datetime.now(UTC).date()]
    return [day_folder(source, day) for day in days[:-1] if day < first_kept]


def _delete_set_aside(archive: Archive) -> None:
    """Restore the set-aside pages that are listed again, and delete the rest once it is safe.

    The first call notes the runs that are open. Later calls wait only for those of them that still
    are.
    """
    if not archive.names(PRUNED):
        return
    awaited = open_runs(archive)
    with suppress(FileNotFoundError):
        awaited &= archive.load(AWAITED, set[str])
    listed = pages_listed_in(archive, archive.walk("visits"))
    for path in archive.walk(f"{PRUNED}/pages"):
        if digest_in(path) in listed:
            archive.move(path, page_path(digest_in(path)))
    if awaited:
        archive.save(AWAITED, awaited)
    else:
        archive.delete_folder(PRUNED)
