"""Choose the detail pages that a visit opens, for `follow.only_new` and `follow.days`.

A detail page is one that a row of a list links to. With `only_new`, the `pages` stage skips those
that were read before. With `days: 7`, it goes on opening a row's page for a week after the row has
left the list, and `sanitized_records` adds such rows to the visit's records.
"""

from datetime import datetime, timedelta

import msgspec
from msgspec import Struct

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.common.records import Record
from extraction_pipeline.extraction import context_record, fill_missing
from extraction_pipeline.fetching import Crawl, FetchedPage
from extraction_pipeline.sanitizing import record_key
from extraction_pipeline.sources import Source
from extraction_pipeline.visits.manifests import VisitReadings

WATCHED_ROWS = "watched rows"  # in a crawl's memory


class WatchedRow(Struct):
    """Hold a row whose own page is checked, whether or not the list still shows the row."""

    record: Record  # with only its key and its link
    until: datetime


def settled_details(
    archive: Archive, previous: Crawl, result: VisitReadings
) -> dict[str, FetchedPage]:
    """Return the detail pages that were fully read and archived, so need no new fetch.

    A page marked `example` is left out, since it was fetched only to learn selectors from.
    """
    read = result.pages.get("detail", {})
    return {
        page.url: page
        for page in previous.pages
        if page.role == "detail" and not page.example and page.url in read
        if read[page.url].reading.whole and archive.has_page(page.stored)
    }


def watched_rows(
    source: Source, previous: Crawl, result: VisitReadings, last_visit: datetime, now: datetime
) -> dict[str, WatchedRow]:
    """Return, by their links, the rows that the list showed within the last `follow.days`."""
    follow = source.options.follow
    if not (follow and follow.days):
        return {}
    rows = _stored_rows(previous)
    # `result` has the last visit's readings, so its rows were last seen at that time.
    until = last_visit + timedelta(days=follow.days)
    names = {follow.link, *source.table.key}
    for page in result.pages.get("main", {}).values():
        for record in page.reading.records:
            if link := record.values.get(follow.link):
                values = {name: record.values[name] for name in names & record.values.keys()}
                rows[link] = WatchedRow(Record(record.url, values), until)
    gone = {page.url for page in previous.pages if page.role == "detail" and page.outcome == "gone"}
    return {link: row for link, row in rows.items() if now <= row.until and link not in gone}


def scrolled_out(source: Source, crawl: Crawl, listed: list[Record], link: str) -> list[Record]:
    """Return a bare record for each watched row that the list no longer shows.

    `listed` has the records that the list does show, and `link` names the field with their links.
    """
    if not (rows := _stored_rows(crawl)):
        return []
    main = source.schemas["main"]
    links = {record.values.get(link) for record in listed}
    by_key, context = {}, context_record(main).values
    for row in (row for address, row in rows.items() if address not in links):
        # A key field may have its value from the source's `context`, and not from the page.
        record = fill_missing(main.only(main.key), row.record, Record("", context))
        record.key = record_key(main, record) or ""
        by_key[record.key] = record
    return [by_key[key] for key in sorted(by_key.keys() - {"", *(each.key for each in listed)})]


def _stored_rows(crawl: Crawl) -> dict[str, WatchedRow]:
    return msgspec.convert(crawl.memory.get(WATCHED_ROWS, {}), dict[str, WatchedRow])
