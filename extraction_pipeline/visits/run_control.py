"""Decide for the Dagster assets how a run starts, and what follows if its fetch goes wrong.

`start_visit` applies the options that a user gives to one run, such as `fetch_again`. After the
fetch, `transient_failure` says whether it is worth another attempt, as when the browser did not
start. `judge_unfetched` ends a run early if there is no page to read.
"""

from dataclasses import replace
from datetime import date

from extraction_pipeline.errors import UsageError
from extraction_pipeline.fetching import Crawl
from extraction_pipeline.history import VisitOutcome
from extraction_pipeline.sources import Source
from extraction_pipeline.visits.job import SourceJob
from extraction_pipeline.visits.manifests import (
    ExtractionContext,
    Manifest,
    Mode,
    Visit,
    VisitReadings,
)
from extraction_pipeline.visits.stages.extraction_context import load_context
from extraction_pipeline.visits.stages.sanitized_records import sanitize_visits
from extraction_pipeline.visits.stages.selector_records import read_by_selectors


def start_visit(
    job: SourceJob,
    day: date,
    mode: Mode,
    *,
    fetch_again: bool,
    extract_again: bool,
    max_pages: int | None,
) -> Manifest:
    """Check a run's options and return its first manifest, with those options applied."""
    if fetch_again and extract_again:
        raise UsageError(
            "Set `fetch_again` or `extract_again`, not both: the first reads anew too."
        )
    if max_pages is not None and max_pages < 1:
        raise UsageError("`max_pages` must be 1 or more. Leave it out for the source's own limit.")
    if fetch_again and mode == "replay":
        raise UsageError(f"{day} is past, and cannot be fetched again. Choose today's partition.")
    manifest = load_context(job, day, "replay" if extract_again else mode)
    manifest.max_pages, manifest.fetch_again = max_pages, fetch_again
    if fetch_again or extract_again:
        manifest.context = job.put("context", _without_shortcuts(job, manifest))
    return manifest


def with_page_limit(source: Source, max_pages: int | None) -> Source:
    """Return the source with this run's `max_pages`, if one was given."""
    if max_pages is None:
        return source
    return replace(source, options=source.options.model_copy(update={"max_pages": max_pages}))


def _without_shortcuts(job: SourceJob, manifest: Manifest) -> ExtractionContext:
    """Return a context in which no page is skipped or reused as unchanged.

    The last visit's pages and records stay, since the checks for misread values compare with them.
    """
    context = job.get(manifest.context, ExtractionContext)
    memory = context.memory
    if crawl := job.get_if_kept(memory.crawl, Crawl):
        for page in crawl.fetched:
            # Without these, neither the server nor a sitemap can say that the page is unchanged.
            page.etag, page.last_modified, page.lastmod = "", "", None
        memory.crawl = job.put("crawl.earlier", crawl)
    if result := job.get_if_kept(memory.result, VisitReadings):
        # The stamp is a digest of what read the pages. Without it, no reading is reused.
        result.stamp = ""
        memory.result = job.put("result.earlier", result)
    return context


# Messages of temporary local failures. A site's errors are not listed: each request retries those.
TRANSIENT_MESSAGES = ("Cannot start ", "Cannot connect to the browser")


def transient_failure(job: SourceJob, manifest: Manifest) -> str:
    """Return a temporary failure that makes a live visit worth fetching again, or ""."""
    for visit in (visit for visit in manifest.visits if visit.live):
        crawl = _crawl_of(job, visit)
        reasons = [visit.failure, *(page.reason for page in crawl.pages), *crawl.problems]
        for reason in reasons:
            if any(message in reason for message in TRANSIENT_MESSAGES):
                return reason
    return ""


def discard_crawls(job: SourceJob, manifest: Manifest) -> None:
    """Delete an attempt's crawls before a retry, so that they are not replayed as visits."""
    for visit in (visit for visit in manifest.visits if not visit.failure):
        job.archive.delete(visit.crawl)


def judge_unfetched(job: SourceJob, manifest: Manifest) -> Manifest | None:
    """Return the visits, ready to be logged as failed, if none has a page to read.

    They still pass through the reading and sanitizing stages, which give each visit its outcome.
    None means that the run goes on, because there is a page or some outcome is no failure.
    """
    pages = (page for visit in manifest.visits for page in _crawl_of(job, visit).pages)
    if not manifest.visits or any(page.outcome == "ok" and not page.example for page in pages):
        return None
    judged = sanitize_visits(job, read_by_selectors(job, manifest))
    outcomes = (job.get(visit.outcome, VisitOutcome) for visit in judged.visits)
    return judged if all(outcome.status == "failed" for outcome in outcomes) else None


def _crawl_of(job: SourceJob, visit: Visit) -> Crawl:
    return Crawl() if visit.failure else job.get(visit.crawl, Crawl)
