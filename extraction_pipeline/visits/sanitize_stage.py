"""sanitized_records: whole, valid, keyed records, and a verdict on the visit."""

from collections import Counter

import msgspec

from extraction_pipeline.errors import describe_error
from extraction_pipeline.extraction import context_record, filled, with_context
from extraction_pipeline.fetching import Crawl
from extraction_pipeline.records import Record, Rejection
from extraction_pipeline.sanitizing import Finished, finish_records
from extraction_pipeline.sources import Role, Source
from extraction_pipeline.values import clean_url
from extraction_pipeline.visits.job import Job
from extraction_pipeline.visits.manifests import Manifest, Result, Visit, VisitOutcome
from extraction_pipeline.visits.verdict import count_pages, judge_visit, unread_fields

SHOWN_ROWS = 20


def sanitize_visits(job: Job, manifest: Manifest) -> Manifest:
    visits, totals = [], Counter[str]()
    facts: dict[str, object] = {}
    for visit in manifest.visits:
        outcome = outcome_of(job, visit)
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
    records = finished.records
    rejections = _rejected_while_reading(result) + finished.rejections
    if follow := source.options.follow:
        details = _finish(source, "detail", result)
        rejections += details.rejections
        records = _with_details(source, records, details.records, follow.link)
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
    )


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


def _with_details(
    source: Source, records: list[Record], details: list[Record], link: str
) -> list[Record]:
    # A field of both pages comes from the listing alone, or it would flap when one page fails.
    schema = source.table.only(source.table.fields.keys() - source.schemas["main"].fields.keys())
    by_url = {clean_url(detail.url): detail for detail in details}
    for detail in details:
        detail.evidence = {
            name: msgspec.structs.replace(evidence, url=detail.url)
            for name, evidence in detail.evidence.items()
        }
    return [
        filled(schema, record, found)
        if (found := by_url.get(record.values.get(link, "")))
        else record
        for record in records
    ]
