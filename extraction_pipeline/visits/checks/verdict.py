"""Judge whether a visit is complete, incomplete or failed, and say why.

A visit is complete if it fetched and read all of its listed pages, and only then can a row be
removed. A failed detail page does not count, as it hides no row. If a list says "48 products" and
gave 24, the visit is incomplete. A visit that gave no records has failed, unless its lists are
really empty. `sanitized_records` calls `judge_visit`.

A page's role is "main" if it is listed, and "detail" if `follow` opens it. A reading is "whole" if
it has all of its page's records. A listing has a "gap" if it gave fewer rows than it should have.
An "example" page is fetched only to learn selectors from.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from extraction_pipeline.common.records import Reading, Record, Rejection, are_unique
from extraction_pipeline.fetching import Crawl, FetchedPage
from extraction_pipeline.fetching.archiving import describe_failures
from extraction_pipeline.fetching.crawling.listings import group_by_listing
from extraction_pipeline.history import Status
from extraction_pipeline.sources import Role, Source
from extraction_pipeline.visits.manifests import VisitReadings

NAMED_PROBLEMS = 3  # a message names this many, and counts the rest
ADVICE = "if that is as it should be, set `paginate: {total: false}`"
UNPAGED_ADVICE = (
    "add `paginate: auto` if it goes on, or, if that is as it should be, "
    "set `paginate: {auto: false, total: false}`"
)


class ListingCount(NamedTuple):
    """Count the rows of a listing (all pages of one list), and say if they met its stated total."""

    distinct: int
    repeated: int
    meets_total: bool


def judge_visit(
    source: Source,
    crawl: Crawl,
    result: VisitReadings,
    records: list[Record],
    rejections: list[Rejection],
) -> tuple[Status, str]:
    """Decide whether a visit is complete, incomplete or failed, and return that with the reason."""
    readings = [page.reading for page in result.pages["main"].values()]
    unreadable = _unreadable(result, "main") + _unkeyed(source, readings)
    unreadable += [gap for _, _, gap in _check_listings(source, crawl, result) if gap]
    # A "soft 404" says "not found" under status 200, or redirects to the home page or a category.
    # Only fetching it again can tell that it is really gone.
    unreadable += describe_failures(
        [page for page in _non_example_pages(crawl, "main") if page.outcome == "soft_404"]
    )
    unreadable += unread_details(source, crawl, result).values()
    problems = [*crawl.problems, *unreadable]
    # An empty listing is fine. But if every page is gone (404 or 410), the site may be broken.
    is_empty = bool(readings) and all(each.whole and not each.records for each in readings)
    if not records and not (is_empty and source.table.many and crawl.complete):
        dropped = [f"{each.url}: {each.path or 'record'}: {each.reason}" for each in rejections]
        reasons = problems or _unfetched(crawl, "main") or dropped or ["no records"]
        return "failed", _summary(reasons)
    if unreadable or not crawl.complete:
        return "incomplete", _summary(problems)
    notes = [*crawl.problems, *_unfetched(crawl, "detail"), *_unreadable(result, "detail")]
    return "complete", _summary(notes)


def unread_details(source: Source, crawl: Crawl, result: VisitReadings) -> dict[str, str]:
    """If no page of `follow` was read, return the fields that only those pages give, and why."""
    details = _non_example_pages(crawl, "detail")
    if not details or any(page.reading.whole for page in result.pages["detail"].values()):
        return {}
    reason = (_unfetched(crawl, "detail") + _unreadable(result, "detail"))[0]
    names = source.schemas["detail"].fields.keys() - source.schemas["main"].fields.keys()
    return dict.fromkeys(sorted(names), f"none of the pages of `follow` was read, such as {reason}")


def unread_fields(result: VisitReadings) -> dict[str, str]:
    """Return each field that some page with records did not give, with the first reason."""
    first: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for pages in result.pages.values():
        for reading in (page.reading for page in pages.values() if page.reading.records):
            counts.update(reading.unread.keys())
            for name, why in reading.unread.items():
                first.setdefault(name, f"{reading.url}: {why}")
    return {
        name: why if counts[name] == 1 else f"{counts[name]} pages, such as {why}"
        for name, why in first.items()
    }


def count_pages(crawl: Crawl, result: VisitReadings) -> dict[str, int]:
    """Count a visit's pages: all of them, the failed ones, and those of each step.

    A page's `step` says how it was read, such as "unchanged", "fast" (with no model) or "model".
    """
    listed = [page for page in crawl.pages if not page.example]
    counts = Counter(all=len(listed), failed=sum(p.outcome not in ("ok", "gone") for p in listed))
    for pages in result.pages.values():
        counts.update(page.step if page.reading.whole else "failed" for page in pages.values())
    return dict(counts)


def usual_counts(source: Source, crawl: Crawl, result: VisitReadings) -> dict[str, ListingCount]:
    """Return each listing's count at its last visit without a gap, for the next to compare with."""
    whole = {url: count for url, count, gap in _check_listings(source, crawl, result) if not gap}
    usual = _remembered_counts(crawl) | whole
    return {page.url: usual[page.url] for page in crawl.pages if page.url in usual}


def _check_listings(
    source: Source, crawl: Crawl, result: VisitReadings
) -> Iterator[tuple[str, ListingCount, str]]:
    """Yield each fully read listing's address, its count, and a message if it falls short."""
    paginate = source.options.paginate
    if not source.table.many or source.options.whole_site or (paginate and not paginate.total):
        return
    usual = _remembered_counts(crawl)
    read = result.pages.get("main", {})
    for pages in group_by_listing(crawl).values():
        readings = [read[page.url].reading for page in pages if page.url in read]
        if len(readings) < len(pages) or not all(each.whole for each in readings):
            continue  # The visit is incomplete anyway.
        first = pages[0]
        rows = sum(len(each.records) for each in readings)
        distinct = _count_distinct_rows(readings)
        # A rejection without a path is of a whole row, which the stated total still counts.
        dropped = sum(not rejection.path for each in readings for rejection in each.rejections)
        total, before = first.total, usual.get(first.url)
        repeated = rows - distinct
        # Different items can have equal values in the few fields that the source reads. Count such
        # repeats towards the total, but no more of them than the listing had before.
        alike = repeated if before is None else min(repeated, before.repeated)
        count = ListingCount(distinct, repeated, distinct + alike + dropped >= (total or 0))
        gap = ""
        # A bare total ("24 results") may count variants. Trust it only if the rows met it before.
        is_believed = not first.is_total_bare or (before is not None and before.meets_total)
        if is_believed and not count.meets_total:
            mend = ADVICE if paginate else UNPAGED_ADVICE
            gap = f"{first.url}: gave {distinct:,} of the {total:,} records it states; {mend}"
        # With no stated total, more repeats and fewer distinct rows than usual show a gap.
        elif before and repeated > before.repeated and distinct < before.distinct and not total:
            gap = f"{first.url}: repeats {repeated:,} rows in place of others; {ADVICE}"
        yield first.url, count._replace(meets_total=count.meets_total and bool(total)), gap


def _count_distinct_rows(readings: list[Reading]) -> int:
    if len(readings) == 1 and are_unique(readings[0].records):
        return len(readings[0].records)
    return len({msgspec.json.encode(row.values) for each in readings for row in each.records})


def _remembered_counts(crawl: Crawl) -> dict[str, ListingCount]:
    return {url: ListingCount(*count) for url, count in crawl.memory.get("counts", {}).items()}


def _non_example_pages(crawl: Crawl, role: Role) -> list[FetchedPage]:
    return [page for page in crawl.pages if page.role == role and not page.example]


def _unfetched(crawl: Crawl, role: Role) -> list[str]:
    return [
        f"{page.url}: {page.reason}"
        for page in _non_example_pages(crawl, role)
        if page.outcome != "ok"
    ]


def _unreadable(result: VisitReadings, role: Role) -> list[str]:
    pages = result.pages.get(role, {})
    return [
        f"{url}: {page.reading.problem}" for url, page in pages.items() if not page.reading.whole
    ]


def _unkeyed(source: Source, readings: list[Reading]) -> list[str]:
    """Report each page with an unread key, since any missing record could be on that page."""
    return [
        f"{reading.url}: its key `{name}` was not extracted: {reading.unread[name]}"
        for reading in readings
        for name in reading.unread.keys() & source.table.key
    ]


def _summary(problems: list[str]) -> str:
    distinct = list(dict.fromkeys(problems))
    more = len(distinct) - NAMED_PROBLEMS
    return "; ".join(distinct[:NAMED_PROBLEMS] + ([f"and {more} more"] if more > 0 else []))
