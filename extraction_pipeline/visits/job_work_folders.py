"""Each run keeps its intermediate files in a folder of its own, until no visit can need them."""

from collections.abc import Callable, Collection
from datetime import UTC, datetime, timedelta

from extraction_pipeline.common.archive import Archive

EXPIRY = "expires"
# A run that has not ended by then was killed.
LONGEST_RUN = timedelta(days=3)


def work_folder(source: str, run: str) -> str:
    """Return the archive folder for a run's intermediate files."""
    return f"work/{source}/{run}"


def open_folder(archive: Archive, source: str, run: str) -> None:
    """Mark a run's folder as in use, until it is closed or the longest run has passed."""
    archive.save(f"{work_folder(source, run)}/{EXPIRY}", datetime.now(UTC) + LONGEST_RUN)


def close_folder(
    archive: Archive, source: str, run: str, needed: Callable[[], Collection[str]]
) -> None:
    """End this run, and clear the folders of ended runs that hold none of the needed files."""
    archive.save(f"{work_folder(source, run)}/{EXPIRY}", datetime.now(UTC))
    others = (work_folder(source, other) for other in set(archive.names(f"work/{source}")) - {run})
    ended = [folder for folder in others if not is_open(archive, folder)]
    # Asked only now, so that it counts the commit of every run that has ended.
    kept = needed() if ended else ()
    for folder in ended:
        if not any(path.startswith(f"{folder}/") for path in kept):
            archive.delete_folder(folder)


def open_runs(archive: Archive) -> set[str]:
    """Return the work folders of all runs that are under way."""
    folders = (
        work_folder(source, run)
        for source in archive.names("work")
        for run in archive.names(f"work/{source}")
    )
    return {folder for folder in folders if is_open(archive, folder)}


def is_open(archive: Archive, folder: str) -> bool:
    """Return True if a work folder's run is still under way."""
    try:
        # A time far off was written by a clock that was ahead.
        left = archive.load(f"{folder}/{EXPIRY}", datetime) - datetime.now(UTC)
        return timedelta() < left < 2 * LONGEST_RUN
    except FileNotFoundError:
        # An empty folder was only just made. One with files is from some assets run on their own.
        return not archive.names(folder)
