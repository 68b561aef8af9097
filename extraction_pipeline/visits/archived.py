"""Name and list the visits in the archive, and add saved pages to it as past visits.

Each visit has a file such as `visits/shop/2026-01-31/20260131T080000000000Z-3fa9c2d1`. It holds the
visit's `Crawl`, which lists the pages that it saw. A backfill reads those pages again.
"""

import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from msgspec.structs import replace

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.fetching import Crawl, import_pages
from extraction_pipeline.sources import Source
from extraction_pipeline.visits.job import open_folder, work_folder
from extraction_pipeline.visits.manifests import Visit

CORRECTION = "-corrected"
IMPORTED = "-filed"
TIME_FORMAT = "%Y%m%dT%H%M%S%fZ"


def new_visit(source: str, observed_at: datetime, *, live: bool) -> Visit:
    """Create a visit with its id and the archive path of its crawl."""
    # A visit in the past is named by its time alone, so importing it twice makes no duplicate.
    suffix = f"-{uuid.uuid4().hex[:8]}" if live else IMPORTED
    observed_at = observed_at.astimezone(UTC)
    name = f"{observed_at.strftime(TIME_FORMAT)}{suffix}"
    return Visit(name, observed_at, live, crawl=f"{day_folder(source, observed_at.date())}/{name}")


def correcting_visit(source: str, corrected: datetime) -> Visit:
    """Create the visit for a correction, dated just after the visit that it corrects."""
    visit = new_visit(source, corrected + timedelta(microseconds=1), live=False)
    return replace(visit, id=visit.id + CORRECTION, crawl=visit.crawl + CORRECTION)


def is_correction(visit: str) -> bool:
    """Return True if a visit's id is that of a correction."""
    return visit.endswith(CORRECTION)


def day_folder(source: str, day: date) -> str:
    """Return the archive folder that lists a source's visits of one day."""
    return f"visits/{source}/{day}"


def archived_days(archive: Archive, source: str) -> list[date]:
    """Return the days on which the archive has a visit of a source."""
    return [date.fromisoformat(name) for name in archive.names(f"visits/{source}")]


def archived_visits(archive: Archive, source: str, day: date) -> list[Visit]:
    """Return a source's archived visits of one day, ready to be replayed."""
    folder = day_folder(source, day)
    return [
        Visit(name, time_of_visit(name), live=False, crawl=f"{folder}/{name}")
        for name in archive.names(folder)
    ]


def newest_visits(archive: Archive, source: str) -> Iterator[Visit]:
    """Yield a source's archived visits, the newest first."""
    for day in reversed(archived_days(archive, source)):
        yield from reversed(archived_visits(archive, source, day))


def pages_listed_in(archive: Archive, visits: Iterable[str]) -> set[str]:
    """Return the digests of the archived pages that the visits at these paths need."""
    digests: set[str] = set()
    for path in visits:
        with suppress(FileNotFoundError):
            digests.update(page.stored for page in archive.load(path, Crawl).fetched if page.digest)
    return digests


def time_of_visit(name: str) -> datetime:
    """Parse the time in a visit's id, which is by the clock of the machine that made it."""
    return datetime.strptime(name.partition("-")[0], TIME_FORMAT).replace(tzinfo=UTC)


def import_visits(
    source: Source, archive: Archive, paths: list[Path], at: datetime | None
) -> list[date]:
    """Store the files' pages in the archive as past visits, and return the days to replay."""
    # While this folder is open, `prune` leaves the pages that no visit lists yet.
    run = uuid.uuid4().hex
    open_folder(archive, source.name, run)
    try:
        return _store_as_visits(source, archive, paths, at)
    finally:
        archive.delete_folder(work_folder(source.name, run))


def _store_as_visits(
    source: Source, archive: Archive, paths: list[Path], at: datetime | None
) -> list[date]:
    days = set()
    first_live = _first_live(source, archive)
    for observed_at, crawl in import_pages(source, archive, paths, at, first_live):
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
    return next((visit.observed_at for visit in visits if not visit.id.endswith(IMPORTED)), None)
