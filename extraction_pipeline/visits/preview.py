"""Preview a visit by the same stages as a run, and store nothing.

The `add` command uses this to show the records that a new source would give.
"""

import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from msgspec.structs import replace

from extraction_pipeline.common.archive import Archive, ScratchArchive
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.fetching import Crawl
from extraction_pipeline.history import VisitOutcome
from extraction_pipeline.page import Page
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import Role, Source
from extraction_pipeline.visits.job import Progress, SourceJob
from extraction_pipeline.visits.manifests import Manifest
from extraction_pipeline.visits.stages.extraction_context import load_context
from extraction_pipeline.visits.stages.llm_records import read_by_model
from extraction_pipeline.visits.stages.pages import gather_pages
from extraction_pipeline.visits.stages.sanitized_records import outcome_of
from extraction_pipeline.visits.stages.selector_records import read_by_selectors


def preview(settings: Settings, source: Source, progress: Progress | None = None) -> VisitOutcome:
    """Fetch and read a source now, and return the outcome without storing anything."""
    with scratch_job(settings, source, progress) as job:
        manifest = _fetched(job)
        manifest = read_by_model(job, read_by_selectors(job, manifest))
        [visit] = manifest.visits
        return replace(outcome_of(job, visit), llm_calls=visit.llm_calls)


def first_page(job: SourceJob, role: Role = "main") -> Page:
    """Fetch the source now, and open the first page that it lists or follows."""
    visit = _fetched(job).visits[0]
    if visit.failure:
        raise PipelineError(visit.failure)
    crawl = job.get(visit.crawl, Crawl)
    pages = job.pages(crawl, role, last_records={})
    if pages.urls and (document := pages.open(pages.urls[0])):
        return document
    failed = [f"{page.url}: {page.reason}" for page in crawl.pages if page.reason]
    # The crawl's own problems concern the listed ("main") pages, and not the followed ones.
    raise PipelineError("; ".join((crawl.problems if role == "main" else []) or failed))


@contextmanager
def scratch_job(
    settings: Settings, source: Source, progress: Progress | None = None
) -> Iterator[SourceJob]:
    """Yield a job whose writes to the archive go to a temporary folder."""
    with tempfile.TemporaryDirectory() as scratch:
        archive = ScratchArchive(Archive(settings.archive), scratch)
        yield SourceJob(settings, source, archive, uuid.uuid4().hex, progress)


def _fetched(job: SourceJob) -> Manifest:
    return gather_pages(job, load_context(job, datetime.now(UTC).date(), "visit"))
