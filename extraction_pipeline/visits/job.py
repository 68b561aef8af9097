"""Give the stages of one run their source, their settings and a folder for their files.

`job.put("learned", value)` saves a value as `work/<source>/<run>/learned` in the archive, and
returns that path for a later stage's `job.get`. A run's folder is "open" while the run is under
way. A later run deletes it once it is closed and no visit needs its files.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.common.records import Record
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.extraction import PageSet
from extraction_pipeline.extraction.llm import LlmExtractor
from extraction_pipeline.fetching import Crawl, open_page
from extraction_pipeline.page import Page
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import Role, Source

T = TypeVar("T")
Progress = Callable[[int, int], None]  # pages done, and pages known so far

EXPIRY = "expires"  # the file in a run's folder that says until when the folder is open
# A run that has not ended after this long is assumed to have been killed.
LONGEST_RUN = timedelta(days=3)


@dataclass(frozen=True)
class SourceJob:
    """Give the stages of one run their source, their settings and their work files."""

    settings: Settings
    source: Source
    archive: Archive
    run: str  # the id of the run whose folder holds the files
    progress: Progress | None = None
    shard: tuple[int, int] | None = None  # (index, count), when workers share a stage

    def put(self, name: str, value: object) -> str:
        """Save a value in this run's work folder, and return its archive path."""
        suffix = f".{self.shard[0]}" if self.shard else ""
        path = f"{work_folder(self.source.name, self.run)}/{name}{suffix}"
        self.archive.save(path, value)
        return path

    def get(self, path: str, kind: type[T]) -> T:
        """Load a value from the archive. Raise PipelineError if it is no longer there."""
        found = self.get_if_kept(path, kind)
        if found is None:
            raise PipelineError(
                f"The archive no longer has {path}. Materialize all the assets of this partition."
            )
        return found

    def get_if_kept(self, path: str, kind: type[T]) -> T | None:
        """Load a value from the archive, or return None if it is not there."""
        try:
            return self.archive.load(path, kind) if path else None
        except FileNotFoundError:
            return None

    def pages(self, crawl: Crawl, role: Role, last_records: dict[str, list[Record]]) -> PageSet:
        """Return a crawl's healthy pages of one role, which are loaded on demand.

        `last_records` has the records that each URL gave before, for repairing selectors.
        """
        healthy = [page for page in crawl.pages if page.role == role and page.outcome == "ok"]
        by_url = {page.url: page for page in healthy}

        def load(url: str) -> Page | None:
            page = by_url.get(url)
            return open_page(page, self.archive, self.source) if page else None

        # An example page was fetched only to learn selectors from. It can be opened, but is not
        # among the pages to read.
        urls = [page.url for page in healthy if not page.example]
        return PageSet(urls, load, last_records, self.archive.is_local)

    @property
    def model(self) -> str | None:
        """Return the name of the model that reads this source, if there is one."""
        return self.source.options.llm.applied_to(self.settings).model

    def extractor(self) -> LlmExtractor:
        """Build the model extractor for this source and run."""
        options = self.source.options
        return LlmExtractor(
            self.settings, self.archive, self.source.name, options.llm, options.markdown, self.run
        )


def work_folder(source: str, run: str) -> str:
    """Return the archive folder for a run's intermediate files."""
    return f"work/{source}/{run}"


def open_folder(archive: Archive, source: str, run: str) -> None:
    """Mark a run's folder as in use, until it is closed or the longest run has passed."""
    archive.save(f"{work_folder(source, run)}/{EXPIRY}", datetime.now(UTC) + LONGEST_RUN)


def close_folder(
    archive: Archive, source: str, run: str, needed: Callable[[], Collection[str]]
) -> None:
    """End this run, and delete the folders of other ended runs.

    `needed` returns the paths of the files that visits still need. Their folders stay.
    """
    archive.save(f"{work_folder(source, run)}/{EXPIRY}", datetime.now(UTC))
    others = (work_folder(source, other) for other in set(archive.names(f"work/{source}")) - {run})
    ended = [folder for folder in others if not is_open(archive, folder)]
    # Call `needed` after listing the ended runs, so that it sees the commits of all of them.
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
        # No expiry file: an empty folder was only just made, so it is open. A folder with files
        # was left by assets that were run on their own.
        return not archive.names(folder)
