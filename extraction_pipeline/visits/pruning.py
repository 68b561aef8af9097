"""A retention period for the archive's pages. Records, their evidence and model replies stay."""

from collections.abc import Sequence
from datetime import date

from extraction_pipeline.archive import Archive
from extraction_pipeline.errors import UsageError
from extraction_pipeline.fetching import Crawl
from extraction_pipeline.visits.archived import archived_days, archived_visits, day_folder
from extraction_pipeline.visits.work_folders import has_open_runs


def prune_archive(
    archive: Archive, names: Sequence[str], first_kept: date, *, dry_run: bool = False
) -> tuple[int, int]:
    """Returns how many visits and pages go. Each source keeps its newest day, however old."""
    sources = archive.names("visits")
    if unknown := set(names) - set(sources):
        raise UsageError(f"The archive has no visit of `{min(unknown)}`. Check the name.")
    # Pages that no visit lists are left by killed runs, unless a run is fetching them right now.
    doomed = set() if has_open_runs(archive) else set(archive.page_digests())
    kept: set[str] = set()
    folders, visit_count = [], 0
    for source in sources:
        days = archived_days(archive, source)
        for day in days:
            expires = day < min(first_kept, days[-1]) and source in (names or sources)
            visits = archived_visits(archive, source, day)
            for visit in visits:
                digests = (page.digest for page in archive.load(visit.crawl, Crawl).pages)
                (doomed if expires else kept).update(filter(None, digests))
            if expires:
                folders.append(day_folder(source, day))
                visit_count += len(visits)
    doomed -= kept
    if not dry_run:
        # Visits go first, so that none is ever left without its pages.
        for folder in folders:
            archive.delete_folder(folder)
        for digest in doomed:
            archive.delete_page(digest)
    return visit_count, len(doomed)
