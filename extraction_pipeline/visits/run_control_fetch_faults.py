"""Detects failures from the fetched pages alone: temporary ones, and a visit that got nothing."""

from extraction_pipeline.fetching import Crawl
from extraction_pipeline.visits.job import SourceJob
from extraction_pipeline.visits.manifests import Manifest, Visit, VisitOutcome
from extraction_pipeline.visits.stages.sanitized_records import sanitize_visits
from extraction_pipeline.visits.stages.selector_records import read_by_selectors

# Faults of a site are not here: each request has its own retries.
PASSING = ("Cannot start ", "Cannot connect to the browser")


def transient_failure(job: SourceJob, manifest: Manifest) -> str:
    """Return a temporary failure that makes a live visit worth fetching again, or ""."""
    for visit in (visit for visit in manifest.visits if visit.live):
        crawl = _crawl_of(job, visit)
        reasons = [visit.failure, *(page.reason for page in crawl.pages), *crawl.problems]
        if found := next((why for why in reasons if any(each in why for each in PASSING)), ""):
            return found
    return ""


def discard_crawls(job: SourceJob, manifest: Manifest) -> None:
    """Delete an attempt's crawls before a retry, so that they are not replayed as visits."""
    for visit in (visit for visit in manifest.visits if not visit.failure):
        job.archive.delete(visit.crawl)


def judge_unfetched(job: SourceJob, manifest: Manifest) -> Manifest | None:
    """Return the visits, ready to be logged as failed, if none has a page to read."""
    pages = (page for visit in manifest.visits for page in _crawl_of(job, visit).pages)
    if not manifest.visits or any(page.outcome == "ok" and not page.example for page in pages):
        return None
    judged = sanitize_visits(job, read_by_selectors(job, manifest))
    outcomes = (job.get(visit.outcome, VisitOutcome) for visit in judged.visits)
    return judged if all(outcome.status == "failed" for outcome in outcomes) else None


def _crawl_of(job: SourceJob, visit: Visit) -> Crawl:
    return Crawl() if visit.failure else job.get(visit.crawl, Crawl)
