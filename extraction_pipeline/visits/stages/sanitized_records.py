"""Turn what a visit read from its pages into valid, keyed records, and judge the visit.

This is the stage between the readers and the commit. It joins each row with its detail page, drops
invalid values, merges duplicates, and saves a `VisitOutcome`. After an upgrade or an edit of the
source, it also reads the previous visit's pages again, so that the commit can tell the site's
changes from the pipeline's own.

A page's "role" is "main" if it is listed, and "detail" if a record links to it. A visit's `result`
is the archive path of its readings, and `context.memory` describes the visit before the run.
"""

from collections import Counter
from copy import deepcopy
from itertools import chain
from typing import Literal
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace

from extraction_pipeline.common.records import Record, Rejection, packed_if_long
from extraction_pipeline.common.values import clean_url
from extraction_pipeline.errors import PipelineError, describe_error
from extraction_pipeline.extraction import Learned, context_record, with_context, with_details
from extraction_pipeline.extraction.columns import uniform_columns
from extraction_pipeline.fetching import Crawl, FetchedPage, open_page
from extraction_pipeline.history import Rereading, VisitOutcome
from extraction_pipeline.page.dom.visibility import is_rendered
from extraction_pipeline.sanitizing import Finished, finish_records
from extraction_pipeline.sanitizing.placeholders import is_placeholder
from extraction_pipeline.sources import Role, Source
from extraction_pipeline.visits.archived import is_correction
from extraction_pipeline.visits.checks.duplicates import merge_addresses
from extraction_pipeline.visits.checks.losses import withhold_unproved_losses
from extraction_pipeline.visits.checks.verdict import (
    count_pages,
    judge_visit,
    unread_details,
    unread_fields,
)
from extraction_pipeline.visits.code_version import code_digest
from extraction_pipeline.visits.following import scrolled_out
from extraction_pipeline.visits.job import SourceJob
from extraction_pipeline.visits.manifests import (
    CarriedState,
    ExtractionContext,
    Manifest,
    Visit,
    VisitReadings,
)
from extraction_pipeline.visits.stages.selector_records import read_crawl, reading_digest
from extraction_pipeline.visits.watch_lists import apply_watch_list

SHOWN_ROWS = 20  # in the asset's metadata


def sanitize_visits(job: SourceJob, manifest: Manifest) -> Manifest:
    """Sanitize and judge each visit, save its outcome, and return the updated manifest."""
    visits, totals = [], Counter[str]()
    facts: dict[str, object] = {}
    context = job.get(manifest.context, ExtractionContext)
    earlier = job.get_if_kept(context.memory.crawl, Crawl)
    # The stamp is a digest of the code, definition, examples and selectors of the last visit. They
    # may have been upgraded, edited, pinned or rolled back since.
    is_read_otherwise = context.memory.stamp != reading_digest(job, Learned(context.selectors))
    earlier_result = context.memory.result
    for visit in manifest.visits:
        # A value that vanished but may still exist, as behind "Sign in to see prices", is marked as
        # not extracted, so that the stored one stays.
        visit = withhold_unproved_losses(job, visit, earlier, earlier_result)
        outcome = outcome_of(job, visit, earlier)
        if outcome.status != "failed":
            earlier_result = visit.result
            # On a first visit, warn of fields that have the same text on every page.
            if not earlier and (notes := uniform_columns(job.source.table, outcome.records)):
                outcome.message = "; ".join(filter(None, [outcome.message, *notes]))
            if earlier and is_read_otherwise and not is_correction(visit.id):
                outcome.rereading = _rereading(job, manifest, visit, earlier, context.memory)
            crawl = job.get(visit.crawl, Crawl)
            outcome.redirects = _new_redirects(earlier, crawl)
            # The run's next visit follows this one, which was read in today's way.
            earlier, is_read_otherwise = crawl, False
        path = job.put(f"{visit.id}.sanitized", outcome)
        visits.append(replace(visit, outcome=path))
        totals.update(records=len(outcome.records), rejections=len(outcome.rejections))
        facts = {
            "first records": [record.values for record in outcome.records[:SHOWN_ROWS]],
            "first rejections": msgspec.to_builtins(outcome.rejections[:SHOWN_ROWS]),
        }
    return replace(manifest, visits=visits, facts={**totals, **facts})


def outcome_of(job: SourceJob, visit: Visit, earlier: Crawl | None = None) -> VisitOutcome:
    """Return a visit's sanitized records and status. Any error gives a failed outcome.

    `earlier` is the crawl of the last visit that did not fail.
    """
    if visit.failure:
        return VisitOutcome("failed", visit.failure)
    try:
        crawl, result = job.get(visit.crawl, Crawl), job.get(visit.result, VisitReadings)
        outcome = _sanitize(job, crawl, result)
        if job.source.options.url_lists:
            apply_watch_list(job.source, outcome, crawl, result, earlier, live=visit.live)
        return outcome
    except Exception as error:
        return VisitOutcome("failed", describe_error(error))


def _sanitize(job: SourceJob, crawl: Crawl, result: VisitReadings) -> VisitOutcome:
    source = job.source
    finished = _finish(source, "main", result)
    records = finished.records + _placeholders(source, finished)
    rejections = _rejected_while_reading(result) + finished.rejections
    if follow := source.options.follow:
        details = _finish(source, "detail", result)
        rejections += details.rejections
        read = {clean_url(detail.url) for detail in details.records}
        # With `follow.days`, a row that has left the list stays while its own page is still read.
        unlisted = scrolled_out(source, crawl, records, follow.link)
        records += [record for record in unlisted if record.values[follow.link] in read]
        records = with_details(source, records, details.records, follow.link)
    status, message = judge_visit(source, crawl, result, records, rejections)
    records, merged = merge_addresses(job, crawl, records)
    return VisitOutcome(
        status=status,
        message=message,
        records=[] if status == "failed" else packed_if_long(records),
        # These records are not stored, but must not be removed either: rows that share a key and
        # disagree, and rows that only the first of two fetches of a list showed.
        held_keys=finished.held_keys.union(crawl.seen_once),
        gone_pages=crawl.gone,
        unkeyed=finished.unkeyed,
        rejections=rejections,
        unread=unread_fields(result) | unread_details(source, crawl, result),
        repairs=[] if status == "failed" else result.repairs,
        pages=count_pages(crawl, result),
        merged=merged,
        window=_is_window(source, crawl),
    )


def _finish(source: Source, role: Role, result: VisitReadings) -> Finished:
    """Validate and key the records of one role's pages, with the source's `context` values."""
    schema = source.schemas[role]
    context = context_record(schema)
    pages = []
    for url, page in result.pages[role].items():
        found = page.reading.records
        if context.values:
            # `carried` has the earlier records of the pages that were not read in full.
            earlier = result.carried[role].get(url, [])
            found = with_context(schema, found, context, earlier)
        pages.append(found)
    # The one page of a long table stays packed.
    return finish_records(schema, pages[0] if len(pages) == 1 else list(chain.from_iterable(pages)))


def _placeholders(source: Source, finished: Finished) -> list[Record]:
    """Return one record for each placeholder key, such as `undefined`, for history to hold.

    The records with that key were set aside as duplicates. They may be known records whose names
    failed to load, and history removes no record while such a key is held.
    """
    if not source.options.hold or len(source.table.key) != 1:
        return []
    # The rejection of a duplicate has its key as the value.
    pages = {rejection.value: rejection.url for rejection in finished.rejections}
    return [
        Record(pages[key], {source.table.key[0]: key}, key=key)
        for key in sorted(finished.held_keys & pages.keys())
        if is_placeholder(key)
    ]


def _rejected_while_reading(result: VisitReadings) -> list[Rejection]:
    pages = (page for by_url in result.pages.values() for page in by_url.values())
    return [rejection for page in pages for rejection in page.reading.rejections]


def _is_window(source: Source, crawl: Crawl) -> bool:
    """Return True if the source shows only its newest records, so that none is ever removed."""
    if source.options.window is not None:
        return source.options.window
    if source.options.follow and source.options.follow.days:
        return True
    # An RSS or Atom feed shows only its newest entries.
    return any(page.feed for page in crawl.pages if page.role == "main")


def _new_redirects(earlier: Crawl | None, crawl: Crawl) -> dict[str, str]:
    """Return the target of each page that redirects elsewhere than it did at the last visit."""
    before = {page.url: page.final_url or page.url for page in earlier.pages} if earlier else {}
    return {
        page.url: page.final_url
        for page in crawl.pages
        if page.final_url
        and _path_and_query(page.final_url) != _path_and_query(before.get(page.url, page.url))
    }


def _path_and_query(url: str) -> tuple[str, str]:
    parts = urlsplit(clean_url(url))
    return parts.path.rstrip("/"), parts.query


def _rereading(
    job: SourceJob, manifest: Manifest, visit: Visit, earlier: Crawl, memory: CarriedState
) -> Rereading | None:
    """Return the records that the `earlier` crawl gives under today's code and definition."""
    try:
        result, learned = job.get(visit.result, VisitReadings), job.get(manifest.learned, Learned)
        crawl = job.get(visit.crawl, Crawl)
        again = _sanitize(job, earlier, _read_again(job, earlier, crawl, result, learned))
    except PipelineError:  # Rereading only labels causes, so it must not fail the visit.
        return None
    # Compare the code, not the definition, which also changes when a release extends a preset.
    is_upgrade = memory.code != code_digest()
    records = packed_if_long(Record(each.url, each.values, key=each.key) for each in again.records)
    cause: Literal["upgrade", "definition"] = "upgrade" if is_upgrade else "definition"
    return Rereading(cause, records, again.merged, again.status == "complete")


def _read_again(
    job: SourceJob, earlier: Crawl, crawl: Crawl, result: VisitReadings, learned: Learned
) -> VisitReadings:
    """Read the earlier pages with today's readers. Unchanged ones are taken from `result`."""
    rendered = {page.url for page in crawl.pages if page.rendered}
    same = {}
    for page in earlier.pages:
        now = result.pages.get(page.role, {}).get(page.url)
        if not now:
            continue
        # Also reuse today's reading if the old copy lacks the browser's styles that today's has.
        if now.digest == page.digest or (page.url in rendered and not _has_styles(job, page)):
            same[page.role, page.url] = now
    # Marking a page as an example keeps it from being read, but available to learn from.
    others = [
        replace(page, example=True) if (page.role, page.url) in same else page
        for page in earlier.pages
    ]
    again = read_crawl(job, replace(earlier, pages=others), deepcopy(learned), earlier=None)
    for (role, url), reading in same.items():
        again.pages[role][url] = reading
    return again


def _has_styles(job: SourceJob, page: FetchedPage) -> bool:
    if not page.rendered or page.outcome != "ok":
        return False
    return is_rendered(open_page(page, job.archive, job.source).body)
