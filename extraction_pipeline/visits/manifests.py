"""Define what the stages of a visit pass to one another, and save it between Dagster's steps.

Dagster passes only a small `Manifest` from asset to asset. The pages and records stay in the
archive, and the manifest has their paths, so that the stages can run on different machines. A stage
loads them through its run's `SourceJob`:

    crawl = job.get(manifest.visits[0].crawl, Crawl)

A page's role is "main" if it is a listed page, and "detail" if a listed page's record links to it.
"""

from contextlib import suppress
from datetime import date, datetime
from typing import Any, Literal

from msgspec import Struct, field

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.common.records import (
    LlmCall,
    Reading,
    Record,
    Repair,
    from_stored_form,
)
from extraction_pipeline.extraction import SourceStatistics
from extraction_pipeline.fetching import FetchedPage
from extraction_pipeline.sources import Role
from extraction_pipeline.visits.job import is_open, work_folder

# A run either fetches the site now ("visit"), or reads a day's archived visits again ("replay").
Mode = Literal["visit", "replay"]


class Visit(Struct):
    """Identify one visit, and hold the archive paths of what each stage made of it."""

    id: str
    observed_at: datetime
    live: bool  # it fetches the site now, and is not a replay or an import
    failure: str = ""  # an error message; once it is set, later stages only pass the visit on
    crawl: str = ""  # the archive path of its Crawl, the list of fetched pages
    result: str = ""  # the archive path of its VisitReadings
    outcome: str = ""  # the archive path of its VisitOutcome
    llm_calls: list[LlmCall] = field(default_factory=list)


class Manifest(Struct):
    """Carry a run's state from one asset to the next. Its paths are the archive's."""

    source: str  # the source's name
    definition: str  # `Source.definition`, a digest of the settings that decide what is read
    day: date
    mode: Mode
    context: str  # the archive path of the run's ExtractionContext
    learned: str  # the archive path of the latest Learned: the selectors and statistics so far
    visits: list[Visit] = field(default_factory=list)
    # What Dagster shows as the asset's metadata.
    facts: dict[str, Any] = field(default_factory=dict)
    max_pages: int | None = None  # overrides the source's limit for this run
    fetch_again: bool = False  # take no page from an earlier visit
    run: str = ""  # the id of the run that began the work, and whose folder holds its files
    requested_at: datetime | None = None  # when that run was asked for


class CarriedState(Struct):
    """Hold what the warehouse keeps with a snapshot, for the visit after it."""

    crawl: str = ""  # the archive path of that visit's Crawl
    result: str = ""  # the archive path of its VisitReadings
    definition: str = ""  # `Source.definition` at that visit, a digest
    # By page role ("main" or "detail"), what is usual for those pages. Stored files call this field
    # "habits".
    usual: dict[str, SourceStatistics] = field(default_factory=dict, name="habits")
    # The keys of its first records, for the model's prompt.
    some_keys: list[str] = field(default_factory=list)
    code: str = ""  # a digest of the code that read the pages
    stamp: str = ""  # a digest of the code, definition, examples and selectors
    # When the last live visit that could confirm a held change or a removal ended. If that was at
    # 9:05, a run requested at 9:03 overlaps it and may have seen the same glitch. Such a run
    # confirms nothing, and leaves this time as it is.
    evidence_at: datetime | None = None


class ExtractionContext(Struct):
    """Hold as much of the previous snapshot as a visit needs."""

    version: int  # the snapshot's number; 0 if the source has none yet
    observed_at: datetime | None
    memory: CarriedState
    selectors: dict[str, dict[str, Any]]  # the latest selectors, by page role


class PageResult(Struct):
    """Hold one page's reading, with the page's digest and how the page was read."""

    reading: Reading
    digest: str
    # How the page was handled; this is no Dagster step. "unchanged" reuses the last reading, and
    # "fast" is a reading without the model.
    step: Literal["unchanged", "fast", "model", "unhealthy"]
    # The page's digest without its tokens (strings that change on each request). It is set once the
    # tokens have been seen to change without affecting the reading.
    tokenless_digest: str = ""

    def __post_init__(self) -> None:
        self.reading.records = from_stored_form(self.reading.records)


class PageCopy(Struct):
    """Hold an archived page, with some of the records that it gave."""

    page: FetchedPage
    records: list[Record]

    def __post_init__(self) -> None:
        self.records = from_stored_form(self.records)


class VisitReadings(Struct):
    """Hold what each page of a visit gave."""

    pages: dict[Role, dict[str, PageResult]] = field(default_factory=dict)  # by role, then by URL
    # Earlier records of the pages that were not read in full, so that healing can use them.
    carried: dict[Role, dict[str, list[Record]]] = field(default_factory=dict)
    repairs: list[Repair] = field(default_factory=list)
    stamp: str = ""  # a digest, as in CarriedState: equal stamps and equal bytes give equal records
    # The earlier pages that last showed what this visit could not read.
    last_shown: list[PageCopy] = field(default_factory=list)

    def __post_init__(self) -> None:
        for pages in self.carried.values():
            pages.update({url: from_stored_form(records) for url, records in pages.items()})

    def restamp(self, stamp: str) -> None:
        """Set the stamp, or clear it if it has changed and some pages were reused.

        Those pages were read by the earlier selectors, so no one stamp describes all the pages. An
        empty stamp makes the next visit read every page again.
        """
        reused = any(p.step == "unchanged" for pages in self.pages.values() for p in pages.values())
        self.stamp = "" if reused and stamp != self.stamp else stamp


def save_manifest(archive: Archive, step: str, manifest: Manifest) -> None:
    """Save a manifest in its visit's work folder. `step` is the name of a Dagster asset or op."""
    archive.save(_manifest_path(manifest.source, manifest.run, step), manifest)


def manifest_of_run(archive: Archive, source: str, run: str, step: str) -> Manifest | None:
    """Return the step's manifest for the work that this run began, if there is one."""
    with suppress(FileNotFoundError):
        return archive.load(_manifest_path(source, run, step), Manifest)
    return None


def waiting_manifest(archive: Archive, source: str, day: date, step: str) -> Manifest | None:
    """Return the step's newest manifest for this day, unless its work is over.

    A step uses it as its input when its own run has not made that manifest.

    Work is over once it is committed. A live visit is also over once a newer one reaches this step.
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


def _manifest_path(source: str, run: str, step: str) -> str:
    return f"{work_folder(source, run)}/{step}.manifest"
