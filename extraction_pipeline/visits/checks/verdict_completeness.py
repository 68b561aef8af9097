"""Checks that each listing gave as many records as it says it has."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from extraction_pipeline.common.records import are_unique
from extraction_pipeline.common.records_records import Reading
from extraction_pipeline.fetching import Crawl
from extraction_pipeline.fetching.crawling.listings import group_by_listing
from extraction_pipeline.sources import Source
from extraction_pipeline.visits.manifests import VisitReadings

ADVICE = "if that is as it should be, set `paginate: {total: false}`"
UNPAGED_ADVICE = (
    "add `paginate: auto` if it goes on, or, if that is as it should be, "
    "set `paginate: {auto: false, total: false}`"
)


class ListingCount(NamedTuple):
    """Count a listing's distinct and repeated rows, and say if they met its stated total."""

    distinct: int
    repeated: int
    meets_total: bool


def listing_gaps(source: Source, crawl: Crawl, result: VisitReadings) -> list[str]:
    """Return a message for each listing that seems to have given too few records."""
    return [gap for _, _, gap in _judged(source, crawl, result) if gap]


def usual_counts(source: Source, crawl: Crawl, result: VisitReadings) -> dict[str, ListingCount]:
    """Return each listing's count when it was last whole, for the next `memory["counts"]`."""
    whole = {url: count for url, count, gap in _judged(source, crawl, result) if not gap}
    usual = _usual(crawl) | whole
    return {page.url: usual[page.url] for page in crawl.pages if page.url in usual}


def _judged(
    source: Source, crawl: Crawl, result: VisitReadings
) -> Iterator[tuple[str, ListingCount, str]]:
    """Yield each fully read listing's address, its count, and a message if it falls short."""
    paginate = source.options.paginate
    if not source.table.many or source.options.whole_site or (paginate and not paginate.total):
        return
    usual = _usual(crawl)
    read = result.pages.get("main", {})
    for pages in group_by_listing(crawl).values():
        readings = [read[page.url].reading for page in pages if page.url in read]
        if len(readings) < len(pages) or not all(each.whole for each in readings):
            continue  # it is incomplete anyway
        first = pages[0]
        rows = sum(len(each.records) for each in readings)
        distinct = (
            rows if len(readings) == 1 and are_unique(readings[0].records) else _distinct(readings)
        )
        dropped = sum(not rejection.path for each in readings for rejection in each.rejections)
        total, before = first.total, usual.get(first.url)
        repeated = rows - distinct
        # Rows may be alike in the few fields that the source reads, but then they always were.
        alike = repeated if before is None else min(repeated, before.repeated)
        count = ListingCount(distinct, repeated, distinct + alike + dropped >= (total or 0))
        gap = ""
        # A bare total may count variants, so it is believed once the list has met it.
        is_believed = not first.is_total_bare or (before is not None and before.meets_total)
        if is_believed and not count.meets_total:
            mend = ADVICE if paginate else UNPAGED_ADVICE
            gap = f"{first.url}: gave {distinct:,} of the {total:,} records it states; {mend}"
        elif before and repeated > before.repeated and distinct < before.distinct and not total:
            gap = f"{first.url}: repeats {repeated:,} rows in place of others; {ADVICE}"
        yield first.url, count._replace(meets_total=count.meets_total and bool(total)), gap


def _distinct(readings: list[Reading]) -> int:
    return len({msgspec.json.encode(row.values) for each in readings for row in each.records})


def _usual(crawl: Crawl) -> dict[str, ListingCount]:
    return {url: ListingCount(*count) for url, count in crawl.memory.get("counts", {}).items()}
