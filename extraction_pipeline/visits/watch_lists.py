"""Add to a visit's outcome what the source's spreadsheet of URLs (`url_lists`) says.

If the sheet has the columns "URL" and "Our price", each record gets `our_price` from its page's
row. The outcome also gets the URLs that are listed, so that deleting a row is not logged as the
site's change, and the URLs that gave no record. `sanitized_records` calls `apply_watch_list`.
"""

import json
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from extraction_pipeline.common.records import Evidence, Record, Rejection
from extraction_pipeline.common.values import InvalidValue, Locale, clean_url, read_currency
from extraction_pipeline.common.values.columns import (
    ColumnParser,
    is_missing_marker,
    is_spreadsheet_error,
    notation_of,
)
from extraction_pipeline.extraction.paths.names import currency_of, field_names
from extraction_pipeline.fetching import Crawl
from extraction_pipeline.fetching.secrets import without_userinfo
from extraction_pipeline.fetching.url_lists import LinkTable, read_list_of
from extraction_pipeline.history import VisitOutcome
from extraction_pipeline.history.layout import layout_of
from extraction_pipeline.history.snapshot import ListedPages
from extraction_pipeline.sources import Field, Source, currency_column, find_files
from extraction_pipeline.visits.manifests import VisitReadings

# The prefix for a column of the list that has the same name as a field of the pages.
PREFIX = "sheet_"


def column_headings(table: LinkTable) -> dict[str, str]:
    """Return each heading by its name in snake case."""
    names = field_names([heading_path(heading) for heading in table.columns])
    return dict(zip(names, table.columns, strict=True))


def heading_path(heading: str) -> str:
    """Spell a heading as the readers of tables do, which is as a quoted key."""
    return json.dumps(heading, ensure_ascii=False)


def apply_watch_list(
    source: Source,
    outcome: VisitOutcome,
    crawl: Crawl,
    result: VisitReadings,
    earlier: Crawl | None,
    *,
    live: bool,
) -> None:
    """Complete the outcome of a source that has `url_lists`. `earlier` is the last good crawl."""
    options = source.options
    outcome.unread_links = dict(_unread_links(source, crawl, result))
    # The sheet is read as it is today. So a replay takes only its columns from it, and not which
    # URLs are listed.
    if outcome.status == "failed" or not (live or options.list_columns):
        return
    files = [path for entry in options.url_lists for _, path in find_files(source, entry)]
    tables = {path: read_list_of(options, path) for path in files}
    if options.list_columns:
        _fill_records(source, tables, outcome)
    # With other kinds of pages too, a URL that the sheet lacks may still belong to the source.
    has_others = options.urls or options.sitemaps or options.whole_site or options.paginate
    if live and tables and not has_others:
        outcome.listed = _listed_pages(tables, outcome, earlier)


def _fill_records(source: Source, tables: dict[Path, LinkTable], outcome: VisitOutcome) -> None:
    """Add each row's cells to the records of its page. The first row of a page counts."""
    rows: dict[str, Record] = {}
    lacking = set(source.options.list_columns)
    for path, table in tables.items():
        headings = column_headings(table)
        cells = [Record("", {}) for _ in table.links]
        for name, spec in source.options.list_columns.items():
            if heading := headings.get(name) or headings.get(name.removeprefix(PREFIX)):
                lacking.discard(name)
                outcome.rejections += _read_column(source, table, heading, name, spec, cells)
        for link, row in zip(table.links, cells, strict=True):
            url = without_userinfo(link.url)
            if rows.setdefault(clean_url(url), row).values != row.values:
                why = f"{path.name}, line {link.line}, repeats a link with other cells; keep one"
                outcome.rejections.append(Rejection(url, "", link.url, why))
    for name in sorted(lacking):
        outcome.unread[name] = (
            "the list has no column of that name; put its heading back, or edit `list_columns`"
        )
    outcome.records = [_with_cells(each, rows.get(clean_url(each.url))) for each in outcome.records]


def _with_cells(record: Record, row: Record | None) -> Record:
    if row is None:
        return record
    return replace(
        record, values=record.values | row.values, evidence=record.evidence | row.evidence
    )


def _read_column(
    source: Source, table: LinkTable, heading: str, name: str, spec: Field, rows: list[Record]
) -> Iterator[Rejection]:
    """Put one column's values into `rows`, and yield those that do not fit its type."""
    cells = table.columns[heading]
    locale = Locale(country=str(source.options.context.get("country") or ""))
    # `machine=False`: people typed these cells, so they are not in a program's number format.
    parser = ColumnParser(cells, locale, notation_of(cells), machine=False)
    # In a text column, "NA" may be a real value, such as a region. In the `compare_by` column it
    # counts as empty, or all rows with it would be one product.
    markers_are_empty = spec.type != "text" or name == source.options.compare_by
    # A heading such as "Our price (€)" gives the currency of the cells that state none.
    sign = currency_of(heading_path(heading), locale)
    for link, row in zip(table.links, rows, strict=True):
        cell, value, currency = cells[link.row], None, None
        is_marked_empty = markers_are_empty and is_missing_marker(cell)
        if cell and not (is_marked_empty or is_spreadsheet_error(cell)):
            try:
                value, currency = parser.parse(spec.datatype, cell)
                row.evidence[name] = Evidence(
                    "context", cell[:200], f"line {link.line} of the list"
                )
            except InvalidValue as error:
                yield Rejection(without_userinfo(link.url), name, cell, str(error))
        row.values[name] = value
        if spec.datatype.is_money:
            stated = currency or (sign and read_currency(sign, locale))
            row.values[currency_column(name)] = None if value is None else stated


def _listed_pages(
    tables: dict[Path, LinkTable], outcome: VisitOutcome, earlier: Crawl | None
) -> ListedPages:
    # Use the list itself, since the crawl lacks the pages past `max_pages`.
    listed = {without_userinfo(link.url) for table in tables.values() for link in table.links}
    read = {record.url for record in outcome.records}
    # The URLs that gave a record now and were not read by the last visit; None if unknown.
    first_read = None
    if earlier:
        known = {page.url for page in earlier.pages if page.outcome in ("ok", "gone")}
        first_read = sorted(read - known)
    return ListedPages(without_records=sorted(listed - read), first_read=first_read)


def _unread_links(source: Source, crawl: Crawl, result: VisitReadings) -> Iterator[tuple[str, str]]:
    """Yield each page that gave no record or no price, with the reason."""
    price = layout_of(source.table, "").offer_price
    readings = result.pages.get("main", {})
    for page in crawl.pages:
        # An `example` page was fetched only to learn selectors from, so it owes no record.
        if page.role != "main" or page.example:
            continue
        reading = readings[page.url].reading if page.url in readings else None
        if page.outcome != "ok" or not reading:
            yield page.url, page.reason or "it was not read"
        elif not (reading.records or reading.whole):
            yield page.url, reading.problem or "it shows no record"
        elif price in reading.unread:
            yield page.url, f"{price} was not extracted: {reading.unread[price]}"
