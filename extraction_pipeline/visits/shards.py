"""Join the shards of one visit, so that it commits as one.

A shard is the part of a visit's pages that one worker fetches or reads. A page's role is "main"
if it is a listed page, and "detail" if a listed page's record links to it.
"""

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


def join_crawls(job: SourceJob, shards: Sequence[Manifest]) -> Manifest:
    """Merge the shards' crawls into one visit, which is incomplete if any shard's was."""
    if len(shards) == 1:
        return shards[0]
    parts = [shard.visits[0] for shard in shards]
    visit = new_visit(job.source.name, min(part.observed_at for part in parts), live=True)
    visit.llm_calls = [call for part in parts for call in part.llm_calls]
    failures = [part.failure for part in parts if part.failure]
    crawl = Crawl(complete=not failures, problems=list(failures))
    pages: dict[tuple[str, str], FetchedPage] = {}
    for fetched in (job.get(part.crawl, Crawl) for part in parts if not part.failure):
        crawl.complete &= fetched.complete
        crawl.problems += fetched.problems
        # `memory` is passed on to the next visit. Its "unlisted" pages, which the site no longer
        # lists, are collected from all shards. For other entries, the last shard wins.
        unlisted = crawl.memory.get("unlisted", []) + fetched.memory.get("unlisted", [])
        crawl.memory |= fetched.memory | {"unlisted": unlisted}
        for page in fetched.pages:
            # Each shard fetches the examples' pages, but only one has them as listed pages.
            if not page.example or (page.role, page.url) not in pages:
                pages[page.role, page.url] = page
    crawl.pages = list(pages.values())
    if len(failures) == len(parts):
        visit.failure = failures[0]
    else:
        job.archive.save(visit.crawl, crawl)
    return msgspec.structs.replace(shards[0], visits=[visit], facts=page_facts([visit], [crawl]))


def join_readings(job: SourceJob, shards: Sequence[Manifest]) -> Manifest:
    """Merge the shards' readings, keeping the selectors of the first that changed any.

    Each shard verified its own repairs.
    """
    if len(shards) == 1:
        return shards[0]
    before = job.get(shards[0].context, ExtractionContext).selectors
    learned_by_shard = [job.get(shard.learned, Learned) for shard in shards]
    kept = next((n for n, each in enumerate(learned_by_shard) if each.selectors != before), 0)
    visits, counts = [], Counter[str]()
    for parts in zip(*(shard.visits for shard in shards), strict=True):
        failure = next((part.failure for part in parts if part.failure), "")
        visit = msgspec.structs.replace(parts[0], failure=failure)
        if not failure:
            result = _joined(job, parts, kept)
            visit.result = job.put(f"{visit.id}.selected", result)
            counts.update(count_readings(result))
        visits.append(visit)
    return msgspec.structs.replace(shards[kept], visits=visits, facts=dict(counts))


def _joined(job: SourceJob, parts: Sequence[Visit], kept: int) -> VisitReadings:
    """Merge one visit's readings, with the repairs of only the shard whose number is `kept`."""
    whole, stamps = VisitReadings(), set()
    for number, part in enumerate(parts):
        result = job.get(part.result, VisitReadings)
        for role in job.source.schemas:
            whole.pages.setdefault(role, {}).update(result.pages[role])
            whole.carried.setdefault(role, {}).update(result.carried[role])
        stamps.add(result.stamp)
        if number == kept:
            whole.repairs = result.repairs
    # A stamp is a digest of the code, definition, examples and selectors that read the pages. The
    # next visit reuses readings only if its own digest matches. If the shards' stamps differ, none
    # describes all the pages, so a blank one makes the next visit read them again.
    whole.stamp = stamps.pop() if len(stamps) == 1 else ""
    return whole
