"""Find the unfinished work that an earlier run left, so that a later step can go on with it."""

from contextlib import suppress
from datetime import date

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.visits.job_work_folders import is_open, work_folder
from extraction_pipeline.visits.manifests import Manifest


def save_manifest(archive: Archive, step: str, manifest: Manifest) -> None:
    """Keep a step's manifest with the rest of its visit's work, whichever run made it."""
    archive.save(_path(manifest.source, manifest.run, step), manifest)


def manifest_of_run(archive: Archive, source: str, run: str, step: str) -> Manifest | None:
    """Return the step's manifest for the work that this run began, if there is one."""
    with suppress(FileNotFoundError):
        return archive.load(_path(source, run, step), Manifest)
    return None


def waiting_manifest(archive: Archive, source: str, day: date, step: str) -> Manifest | None:
    """Return the step's newest manifest for this day, unless its work is over.

    Work is over once it is committed, and a live visit also once a newer one has come as far.
    """
    runs = archive.names(f"work/{source}")
    found = (manifest_of_run(archive, source, run, step) for run in runs)
    begun = [(each.requested_at, each) for each in found if each and each.requested_at]
    newest_first = [each for _, each in sorted(begun, key=lambda pair: pair[0], reverse=True)]
    wanted = next((each for each in newest_first if each.day == day), None)
    if not wanted or not is_open(archive, work_folder(source, wanted.run)):
        return None
    newer = newest_first[: newest_first.index(wanted)]
    is_outdated = wanted.mode == "visit" and any(each.mode == "visit" for each in newer)
    return None if is_outdated else wanted


def _path(source: str, run: str, step: str) -> str:
    return f"{work_folder(source, run)}/{step}.manifest"
