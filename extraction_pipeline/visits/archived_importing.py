"""File saved pages or a WARC in the archive, as visits at their own times."""

import uuid
from datetime import UTC, date, datetime
from pathlib import Path

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.fetching import Crawl, import_pages
from extraction_pipeline.sources import Source
from extraction_pipeline.visits.archived_archived import archived_days, archived_visits, new_visit
from extraction_pipeline.visits.job_work_folders import open_folder, work_folder


def import_visits(
    source: Source, archive: Archive, paths: list[Path], at: datetime | None
) -> list[date]:
    """Store the files' pages in the archive as past visits, and return the days to replay."""
    # While this folder is open, `prune` leaves the pages that no visit lists yet.
    run = uuid.uuid4().hex
    open_folder(archive, source.name, run)
    try:
        return _file(source, archive, paths, at)
    finally:
        archive.delete_folder(work_folder(source.name, run))


def _file(source: Source, archive: Archive, paths: list[Path], at: datetime | None) -> list[date]:
    days = set()
    for observed_at, crawl in import_pages(
        source, archive, paths, at, _first_live(source, archive)
    ):
        if observed_at > datetime.now(UTC):
            raise PipelineError(f"A page is dated {observed_at}, in the future. Give --at.")
        visit = new_visit(source.name, observed_at, live=False)
        if archive.exists(visit.crawl):
            # Pages of one moment can arrive in several imports.
            added = {page.url for page in crawl.pages}
            filed = archive.load(visit.crawl, Crawl).pages
            crawl.pages += [page for page in filed if page.url not in added]
        archive.save(visit.crawl, crawl)
        days.add(visit.observed_at.date())
    return sorted(days)


def _first_live(source: Source, archive: Archive) -> datetime | None:
    """Return the time of the source's first visit that was not itself imported."""
    days = archived_days(archive, source.name)
    visits = (visit for day in days for visit in archived_visits(archive, source.name, day))
    return next((visit.observed_at for visit in visits if not visit.id.endswith("-filed")), None)
