"""The archive's list of visits: which pages each one saw, filed under its real day."""

import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

from msgspec.structs import replace

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.fetching import Crawl
from extraction_pipeline.visits.manifests import Visit

CORRECTION = "-corrected"
TIME_FORMAT = "%Y%m%dT%H%M%S%fZ"


def new_visit(source: str, observed_at: datetime, *, live: bool) -> Visit:
    """Create a visit with its id and the archive path of its crawl."""
    # A visit in the past is named by its time alone, so that filing it twice files it once.
    suffix = uuid.uuid4().hex[:8] if live else "filed"
    observed_at = observed_at.astimezone(UTC)
    name = f"{observed_at.strftime(TIME_FORMAT)}-{suffix}"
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
