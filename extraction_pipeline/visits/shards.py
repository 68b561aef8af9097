"""Join the shares of one visit that workers fetched and read, so that it commits as one."""

from collections import Counter
from collections.abc import Sequence

import msgspec

from extraction_pipeline.extraction import Learned
from extraction_pipeline.fetching import Crawl, FetchedPage
from extraction_pipeline.visits.archived import new_visit
from extraction_pipeline.visits.job import SourceJob
from extraction_pipeline.visits.manifests import ExtractionContext, Manifest, Visit, VisitReadings
from extraction_pipeline.visits.stages.pages import page_facts
from extraction_pipeline.visits.stages.selector_records import count_readings


def join_crawls(job: SourceJob, shares: Sequence[Manifest]) -> Manifest:
    """Merge the shards' crawls into one visit, which is incomplete if any shard's was."""
    if len(shares) == 1:
        return shares[0]
    parts = [share.visits[0] for share in shares]
    visit = new_visit(job.source.name, min(part.observed_at for part in parts), live=True)
    visit.llm_calls = [call for part in parts for call in part.llm_calls]
    failures = [part.failure for part in parts if part.failure]
    crawl = Crawl(complete=not failures, problems=list(failures))
    pages: dict[tuple[str, str], FetchedPage] = {}
    for fetched in (job.get(part.crawl, Crawl) for part in parts if not part.failure):
        crawl.complete &= fetched.complete
        crawl.problems += fetched.problems
        unlisted = crawl.memory.get("unlisted", []) + fetched.memory.get("unlisted", [])
        crawl.memory |= fetched.memory | {"unlisted": unlisted}
        for page in fetched.pages:
            # Each share fetches the examples' pages, but only one has them as listed pages.
            if not page.example or (page.role, page.url) not in pages:
                pages[page.role, page.url] = page
    crawl.pages = list(pages.values())
    if len(failures) == len(parts):
        visit.failure = failures[0]
    else:
        job.archive.save(visit.crawl, crawl)
    return msgspec.structs.replace(shares[0], visits=[visit], facts=page_facts([visit], [crawl]))


def join_readings(job: SourceJob, shares: Sequence[Manifest]) -> Manifest:
    """Merge the shards' readings, keeping the selectors of the first that changed any.

    Each shard verified its own repairs.
    """
    if len(shares) == 1:
        return shares[0]
    before = job.get(shares[0].context, ExtractionContext).selectors
    lessons = [job.get(share.learned, Learned) for share in shares]
    kept = next((n for n, each in enumerate(lessons) if each.selectors != before), 0)
    visits, counts = [], Counter[str]()
    for parts in zip(*(share.visits for share in shares), strict=True):
        failure = next((part.failure for part in parts if part.failure), "")
        visit = msgspec.structs.replace(parts[0], failure=failure)
        if not failure:
            result = _joined(job, parts, kept)
            visit.result = job.put(f"{visit.id}.selected", result)
            counts.update(count_readings(result))
        visits.append(visit)
    return msgspec.structs.replace(shares[kept], visits=visits, facts=dict(counts))


def _joined(job: SourceJob, parts: Sequence[Visit], kept: int) -> VisitReadings:
    whole, stamps = VisitReadings(), set()
    for number, part in enumerate(parts):
        result = job.get(part.result, VisitReadings)
        for role in job.source.schemas:
            whole.pages.setdefault(role, {}).update(result.pages[role])
            whole.carried.setdefault(role, {}).update(result.carried[role])
        stamps.add(result.stamp)
        if number == kept:
            whole.repairs = result.repairs
    whole.stamp = stamps.pop() if len(stamps) == 1 else ""
    return whole
