"""sanitized_records: whole, valid, keyed records, and a verdict on the visit."""

from collections import Counter
from urllib.parse import urlsplit

import msgspec

from extraction_pipeline.errors import describe_error
from extraction_pipeline.extraction import context_record, with_context, with_details
from extraction_pipeline.fetching import Crawl
from extraction_pipeline.records import Record, Rejection
from extraction_pipeline.sanitizing import Finished, finish_records
from extraction_pipeline.sanitizing.placeholders import is_placeholder
from extraction_pipeline.sources import Role, Source
from extraction_pipeline.values import clean_url
from extraction_pipeline.visits.job import Job
from extraction_pipeline.visits.manifests import Context, Manifest, Result, Visit, VisitOutcome
from extraction_pipeline.visits.verdict import count_pages, judge_visit, unread_fields

SHOWN_ROWS = 20


def sanitize_visits(job: Job, manifest: Manifest) -> Manifest:
    visits, totals = [], Counter[str]()
    facts: dict[str, object] = {}
    earlier = job.get_if_kept(job.get(manifest.context, Context).memory.crawl, Crawl)
    for visit in manifest.visits:
        outcome = outcome_of(job, visit)
        if outcome.status != "failed":
            crawl = job.get(visit.crawl, Crawl)
            outcome.redirects = _new_redirects(earlier, crawl)
            earlier = crawl
        path = job.put(f"{visit.id}.sanitized", outcome)
        visits.append(msgspec.structs.replace(visit, outcome=path))
        totals.update(records=len(outcome.records), rejections=len(outcome.rejections))
        facts = {
            "first records": [record.values for record in outcome.records[:SHOWN_ROWS]],
            "first rejections": msgspec.to_builtins(outcome.rejections[:SHOWN_ROWS]),
        }
    return msgspec.structs.replace(manifest, visits=visits, facts={**totals, **facts})


def outcome_of(job: Job, visit: Visit) -> VisitOutcome:
    if visit.failure:
        return VisitOutcome("failed", visit.failure)
    try:
        return _sanitize(job.source, job.get(visit.crawl, Crawl), job.get(visit.result, Result))
    except Exception as error:
        return VisitOutcome("failed", describe_error(error))


def _sanitize(source: Source, crawl: Crawl, result: Result) -> VisitOutcome:
    finished = _finish(source, "main", result)
    records = finished.records + _placeholders(source, finished)
    rejections = _rejected_while_reading(result) + finished.rejections
    if follow := source.options.follow:
        details = _finish(source, "detail", result)
        rejections += details.rejections
        records = with_details(source, records, details.records, follow.link)
    status, message = judge_visit(source, crawl, result, records, rejections)
    return VisitOutcome(
        status=status,
        message=message,
        records=[] if status == "failed" else records,
        held_keys=finished.held_keys,
        unkeyed=finished.unkeyed,
        rejections=rejections,
        unread=unread_fields(result),
        repairs=[] if status == "failed" else result.repairs,
        pages=count_pages(crawl, result),
        window=_is_window(source, crawl),
    )


def _is_window(source: Source, crawl: Crawl) -> bool:
    if source.options.window is not None:
        return source.options.window
    return any(page.feed for page in crawl.pages if page.role == "main")


def _placeholders(source: Source, finished: Finished) -> list[Record]:
    """Records that are all named `undefined` were set aside as duplicates. History holds one."""
    if not source.options.hold or len(source.table.key) != 1:
        return []
    pages = {rejection.value: rejection.url for rejection in finished.rejections}
    return [
        Record(pages[key], {source.table.key[0]: key}, key=key)
        for key in sorted(finished.held_keys & pages.keys())
        if is_placeholder(key)
    ]


def _new_redirects(earlier: Crawl | None, crawl: Crawl) -> dict[str, str]:
    before = {page.url: page.final_url or page.url for page in earlier.pages} if earlier else {}
    return {
        page.url: page.final_url
        for page in crawl.pages
        if page.final_url and _place(page.final_url) != _place(before.get(page.url, page.url))
    }


def _place(url: str) -> tuple[str, str]:
    parts = urlsplit(clean_url(url))
    return parts.path.rstrip("/"), parts.query


def _finish(source: Source, role: Role, result: Result) -> Finished:
    schema, context = source.schemas[role], context_record(source.schemas[role])
    records = []
    for url, page in result.pages[role].items():
        found = page.reading.records
        if context.values:
            earlier = result.carried[role].get(url, [])
            found = with_context(schema, found, context, earlier)
        records += found
    return finish_records(schema, records)


def _rejected_while_reading(result: Result) -> list[Rejection]:
    pages = (page for by_url in result.pages.values() for page in by_url.values())
    return [rejection for page in pages for rejection in page.reading.rejections]
