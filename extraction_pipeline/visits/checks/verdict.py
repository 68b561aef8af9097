"""Whether a visit is complete, incomplete or failed, and why."""

from collections import Counter

from extraction_pipeline.common.records_records import Reading, Record, Rejection
from extraction_pipeline.fetching import Crawl, FetchedPage
from extraction_pipeline.fetching.archiving import describe_failures
from extraction_pipeline.sources import Role, Source
from extraction_pipeline.visits.checks.verdict_completeness import listing_gaps
from extraction_pipeline.visits.manifests import Status, VisitReadings

NAMED_PROBLEMS = 3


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
    unreadable += listing_gaps(source, crawl, result)
    # Only a second look can tell that such a page is really gone.
    unreadable += describe_failures(
        [page for page in _listed(crawl, "main") if page.outcome == "soft_404"]
    )
    unreadable += unread_details(source, crawl, result).values()
    problems = [*crawl.problems, *unreadable]
    # A listing may be empty. Pages that are all gone look the same as a site that is broken.
    is_empty = bool(readings) and all(each.whole and not each.records for each in readings)
    if not records and not (is_empty and source.table.many and crawl.complete):
        dropped = [f"{each.url}: {each.path or 'record'}: {each.reason}" for each in rejections]
        return "failed", _summary(
            problems or _unfetched(crawl, "main") or dropped or ["no records"]
        )
    if unreadable or not crawl.complete:
        return "incomplete", _summary(problems)
    notes = [*crawl.problems, *_unfetched(crawl, "detail"), *_unreadable(result, "detail")]
    return "complete", _summary(notes)


def unread_details(source: Source, crawl: Crawl, result: VisitReadings) -> dict[str, str]:
    """If no page of `follow` was read, return each of their fields with the reason."""
    details = _listed(crawl, "detail")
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
    """Count a visit's pages: all of them, the failed ones, and those of each step."""
    listed = [page for page in crawl.pages if not page.example]
    counts = Counter(all=len(listed), failed=sum(p.outcome not in ("ok", "gone") for p in listed))
    for pages in result.pages.values():
        counts.update(page.step if page.reading.whole else "failed" for page in pages.values())
    return dict(counts)


def _listed(crawl: Crawl, role: Role) -> list[FetchedPage]:
    return [page for page in crawl.pages if page.role == role and not page.example]


def _unfetched(crawl: Crawl, role: Role) -> list[str]:
    return [f"{page.url}: {page.reason}" for page in _listed(crawl, role) if page.outcome != "ok"]


def _unreadable(result: VisitReadings, role: Role) -> list[str]:
    pages = result.pages.get(role, {})
    return [
        f"{url}: {page.reading.problem}" for url, page in pages.items() if not page.reading.whole
    ]


def _unkeyed(source: Source, readings: list[Reading]) -> list[str]:
    """Report each page whose key was not read, since then no record can be called missing."""
    return [
        f"{reading.url}: its key `{name}` was not extracted: {reading.unread[name]}"
        for reading in readings
        for name in reading.unread.keys() & source.table.key
    ]


def _summary(problems: list[str]) -> str:
    distinct = list(dict.fromkeys(problems))
    more = len(distinct) - NAMED_PROBLEMS
    return "; ".join(distinct[:NAMED_PROBLEMS] + ([f"and {more} more"] if more > 0 else []))
