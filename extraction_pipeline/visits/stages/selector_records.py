"""Do the work of the asset `selector_records`: read a visit's pages without a language model.

A page whose bytes are unchanged keeps its last reading, as long as the code, the source and the
selectors are also unchanged. The other pages go to a `Reader`, which applies the preset, selectors
or paths, and repairs them if it can. What is still unread is left to the model's stage.

Many sites put *tokens* into every reply, such as `nonce="x7Kq2..."` or a timestamp, so that the
bytes are never the same. Such a page is skipped too, once its tokens have proved harmless:

1. On one visit, the page differs from its last copy only in tokens, and gives the same reading.
   Every token must have changed, as one that stayed the same could be a value, such as a SKU.
2. Its result then keeps a `tokenless_digest`, which is a hash of the page without its tokens.
3. On later visits, a copy with that same hash (`tokens.rest`) reuses the reading.
"""

import hashlib
from collections import Counter
from itertools import islice

import msgspec

from extraction_pipeline.common.records import Reading, Record
from extraction_pipeline.errors import describe_error
from extraction_pipeline.extraction import Learned, PageSet, Reader, combine
from extraction_pipeline.fetching import Crawl, FetchedPage, diagnose
from extraction_pipeline.fetching.tokens import Tokens
from extraction_pipeline.sources import Role, Schema
from extraction_pipeline.visits.archived import newest_visits
from extraction_pipeline.visits.code_version import code_digest
from extraction_pipeline.visits.job import SourceJob
from extraction_pipeline.visits.manifests import (
    ExtractionContext,
    Manifest,
    PageResult,
    VisitReadings,
)

# Of the pages in which only tokens changed, one in this many is read anyway, as a spot check.
CHECKED_ONE_IN = 50
VISITS_SEARCHED = 20  # for a healthy copy of an example's page


def read_by_selectors(job: SourceJob, manifest: Manifest) -> Manifest:
    """Read each visit's pages without a model, and return the updated manifest."""
    learned = job.get(manifest.learned, Learned)
    earlier = job.get_if_kept(
        job.get(manifest.context, ExtractionContext).memory.result, VisitReadings
    )
    steps: Counter[str] = Counter()
    visits = [msgspec.structs.replace(visit) for visit in manifest.visits]
    for visit in (visit for visit in visits if not visit.failure):
        try:
            if not visit.live:  # it is a replay or an import
                _teach_from_newest_pages(job, learned)
            result = read_crawl(job, job.get(visit.crawl, Crawl), learned, earlier)
        except Exception as error:
            visit.failure = describe_error(error)
            continue
        visit.result = job.put(f"{visit.id}.selected", result)
        steps.update(count_readings(result))
        earlier = result  # a replay may have several visits, and each follows the one before
    path = job.put("learned.selected", learned)
    return msgspec.structs.replace(manifest, visits=visits, learned=path, facts=dict(steps))


def read_crawl(
    job: SourceJob, crawl: Crawl, learned: Learned, earlier: VisitReadings | None
) -> VisitReadings:
    """Read a crawl's pages, reusing the unchanged ones' readings. This updates `learned`."""
    earlier = earlier or VisitReadings()
    # The stamp is the `reading_digest` under which the earlier pages were read.
    reusable = earlier.pages if earlier.stamp == reading_digest(job, learned) else {}
    result = VisitReadings(stamp=earlier.stamp)
    for role, schema in job.source.schemas.items():
        reader = Reader(schema, role, learned)
        pages = job.pages(crawl, role, _last_records(earlier, role, schema))
        # If the last records were read the same way, any difference is the site's.
        pages.is_read_alike = bool(reusable)
        fetched = {page.url: page for page in crawl.pages if page.role == role}
        others: set[str] = set()
        if job.shard:
            # A shard is (index, count): this worker reads every count-th page, from that index on.
            shard_urls = pages.urls[job.shard[0] :: job.shard[1]]
            others, pages = set(pages.urls) - set(shard_urls), pages.only(shard_urls)
        last = reusable.get(role, {})
        done = {
            url: reused
            for url in pages.urls
            if (reused := _reused(last.get(url), fetched[url]))
            # A reading that the model could add to is not reused.
            and not reader.lacks(reused.reading)
            and not _has_expired(reused.reading, crawl)
        }
        readings = reader.read_pages(pages.only(url for url in pages.urls if url not in done))
        for url, reading in readings.items():
            done[url] = _checked(reading, fetched[url].digest, reader, pages)
            tokens = fetched[url].tokens
            if tokens and _ignores_tokens(done[url].reading, tokens, last.get(url)):
                done[url].tokenless_digest = tokens.rest
        reader.remember()
        result.pages[role] = {url: done[url] for url in pages.urls}
        result.repairs += reader.repairs
        # Keep the last known records of the pages that were not read in full, for later repairs.
        result.carried[role] = {
            url: records
            for url, records in pages.last_records.items()
            if url not in others
            and _was_missed(done.get(url), url in fetched or not crawl.complete)
        }
    # `result` began with the earlier stamp. It gets today's digest, unless a repair has changed
    # that while some readings were reused. `restamp` then blanks it, so the next visit reuses none.
    result.restamp(reading_digest(job, learned))
    return result


def reading_digest(job: SourceJob, learned: Learned) -> str:
    """Hash what decides how a page is read: the code, definition, examples and selectors."""
    examples = [[e.model_dump() for e in schema.examples] for schema in job.source.schemas.values()]
    parts = (code_digest(), job.source.definition, examples, learned.selectors)
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()


def _reused(before: PageResult | None, page: FetchedPage) -> PageResult | None:
    """Return the last result if the page is the same, but for tokens that made no difference."""
    if not before or not before.digest:
        return None
    # Tokens never count as harmless for a reading by the model, which may have read from one.
    tokenless = "" if before.step == "model" else before.tokenless_digest
    is_sampled = int(page.digest, 16) % CHECKED_ONE_IN == 0
    has_new_tokens_only = page.tokens and page.tokens.rest == tokenless
    if before.digest == page.digest or (has_new_tokens_only and not is_sampled):
        return PageResult(before.reading, page.digest, "unchanged", tokenless)
    return None


def _ignores_tokens(reading: Reading, tokens: Tokens, before: PageResult | None) -> bool:
    """Return True if all of a page's tokens are new, and none shows in a value or its evidence."""
    # `renewed_since` is the last copy's digest if every token has changed since, and else empty.
    if not before or not before.digest or before.digest != tokens.renewed_since:
        return False
    return reading.whole and _as_shown(reading) == _as_shown(before.reading)


def _as_shown(reading: Reading) -> bytes:
    """Encode a reading's values and their snippets as JSON, in which saving changes nothing."""
    records = [
        (record.values, record.traits, {name: e.snippet for name, e in record.evidence.items()})
        for record in reading.records
    ]
    return msgspec.json.encode([records, sorted(reading.unread)], order="sorted")


def _checked(reading: Reading, digest: str, reader: Reader, pages: PageSet) -> PageResult:
    """Return a page's result, marked unhealthy if it gave too little and proves to be blocked."""
    # Ignore the fields that even the model did not find, and those that only it can read.
    missing = reading.unread.keys() - reader.usual.unseen - reader.model_only
    if (missing and not _shows_most_fields(reading)) or not (reading.whole and reading.records):
        try:
            document = pages.open(reading.url)
            trouble = diagnose(document, has_records=bool(reading.records)) if document else None
        except Exception as error:
            trouble = ("refused", describe_error(error))
        if trouble:
            _, reason = trouble
            return PageResult(Reading(reading.url, problem=reason), digest, "unhealthy")
    return PageResult(reading, digest, step="fast")  # "fast" means read without the model


def _has_expired(reading: Reading, crawl: Crawl) -> bool:
    """Return True if the same page now means something else, as when a dated sale has ended."""
    if not reading.expires:
        return False
    return any(page.fetched_at and page.fetched_at >= reading.expires for page in crawl.pages)


def _shows_most_fields(reading: Reading) -> bool:
    """Return True if a page's one record has over two values, and more than it lacks.

    Such a page is not a block page, even if it has a spinner where its reviews will load.
    """
    records = reading.records
    return len(records) == 1 and len(records[0].evidence) > max(2, len(reading.unread))


def _was_missed(page: PageResult | None, may_exist: bool) -> bool:
    """Return True if a page was read only in part, or was not read though it may still exist."""
    return may_exist if page is None else not page.reading.whole or bool(page.reading.unread)


def _last_records(result: VisitReadings, role: Role, schema: Schema) -> dict[str, list[Record]]:
    """Return each page's last known records, with older values for fields that were not read."""
    last = dict(result.carried.get(role, {}))
    for url, page in result.pages.get(role, {}).items():
        if page.reading.whole and url in last:
            last[url] = combine(schema, page.reading, Reading(url, last[url])).records
        elif page.reading.whole:
            last[url] = page.reading.records
    return last


def _teach_from_newest_pages(job: SourceJob, learned: Learned) -> None:
    """Learn the examples from the newest archived copy of their pages.

    Examples were typed from the page as it is now, which the newest visit is closest to.
    """
    for role, schema in job.source.schemas.items():
        reader = Reader(schema, role, learned)
        if not (wanted := set(reader.wanted_examples())):
            continue
        for visit in islice(newest_visits(job.archive, job.source.name), VISITS_SEARCHED):
            crawl = job.get(visit.crawl, Crawl)
            if any(page.url in wanted and page.outcome == "ok" for page in crawl.pages):
                # Given no pages to read, the reader only learns its examples.
                reader.read_pages(job.pages(crawl, role, {}).only([]))
                reader.remember()
                break


def count_readings(result: VisitReadings) -> Counter[str]:
    """Count a result's pages by step, and its records and repairs."""
    counts = Counter({"repairs": len(result.repairs)})
    for page in (page for pages in result.pages.values() for page in pages.values()):
        settled = page.reading.whole and not page.reading.unread
        step = "not read in full" if page.step == "fast" and not settled else page.step
        counts.update({f"pages {step}": 1, "records": len(page.reading.records)})
    return counts
