"""One run's work on one source."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.common.records_records import Record
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.extraction import PageSet
from extraction_pipeline.extraction.llm import LlmExtractor
from extraction_pipeline.fetching import Crawl, open_page
from extraction_pipeline.page import Page
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import Role, Source
from extraction_pipeline.visits.job_work_folders import work_folder

T = TypeVar("T")
Progress = Callable[[int, int], None]  # pages done, and pages known so far


@dataclass(frozen=True)
class SourceJob:
    """Give the stages of one run their source, their settings and their work files."""

    settings: Settings
    source: Source
    archive: Archive
    run: str
    progress: Progress | None = None
    shard: tuple[int, int] | None = None  # which of how many, when workers share a stage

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
        """Return a crawl's healthy pages of one role, which are loaded on demand."""
        healthy = [page for page in crawl.pages if page.role == role and page.outcome == "ok"]
        by_url = {page.url: page for page in healthy}

        def load(url: str) -> Page | None:
            page = by_url.get(url)
            return open_page(page, self.archive, self.source) if page else None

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
