"""Tell a page's format from its bytes, since servers mislabel them, and read it as plain data.

`Page.format` and `Page.document` call this. The *document* is what a source's paths search: the
parsed JSON, a list of a feed's entries or of a CSV file's rows, a workbook's sheets by name, a
PDF's text and tables, or the JSON that is embedded in an HTML page.
"""

import json
import re
from decimal import Decimal
from typing import Any
from urllib.parse import urlsplit

from extraction_pipeline.common.values.numbers import exceeds_float_precision
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.page.formats.csv_files import csv_table, delimiter_of, looks_delimited
from extraction_pipeline.page.formats.excel import (
    is_workbook,
    read_sheets,
    read_workbook,
    sheet_table,
)
from extraction_pipeline.page.formats.feeds import FEED_START, read_feed
from extraction_pipeline.page.formats.grids import ColumnTable
from extraction_pipeline.page.formats.pdf import is_pdf, read_pdf
from extraction_pipeline.page.formats.queries import (
    WHOLE,
    joined_path,
    keys_of,
    main_list,
    rows_at_path,
)
from extraction_pipeline.page.parsed_page import Format, ParsedPage

_HEAD_BYTES = 4096
SAMPLE_BYTES = 200_000
# A byte order mark, and the `)]}'` prefix that some APIs add against JSON hijacking.
_PREAMBLE = re.compile(rb"(?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)?\s*(?:\)\]\}',?\s*)?")
# `{"`, `{}`, `[{` or `[1,`, but not the text "[1] Note".
_JSON_START = re.compile(rb'\{\s*["}]|\[\s*(?:[\[{"\]]|-?[\d.]+\s*(?:,|\]\s*$))')
_SPACE = re.compile(r"\s*")
_DECODER = json.JSONDecoder(
    strict=False,
    # Keep a number exact if a float would lose digits. One of up to 16 characters never does.
    parse_float=lambda text: (
        Decimal(text) if len(text) > 16 and exceeds_float_precision(text) else float(text)
    ),
)


def detect_format(page: ParsedPage) -> Format:
    """Work out a page's format from its bytes, its declared kind and its address."""
    if is_pdf(page.body):
        return "pdf"
    if is_workbook(page.body):
        return "excel"
    if page.kind == "markdown":
        return "text"
    # Dropping the null bytes lets these ASCII patterns match UTF-16 too.
    head = _PREAMBLE.sub(b"", page.body[:_HEAD_BYTES].replace(b"\0", b""), count=1)
    if FEED_START.match(head):
        return "feed"
    if _JSON_START.match(head):
        return "json"
    is_named_csv = urlsplit(page.final_url or page.url).path.lower().endswith((".csv", ".tsv"))
    # A CSV file's cells may contain HTML, but its first line does not.
    is_markup = page.kind == "html" and b"<" in head.partition(b"\n")[0] and not is_named_csv
    if head.startswith(b"<") or is_markup:
        return "html" if page.kind == "html" else "text"
    if is_named_csv or looks_delimited(page.text[:SAMPLE_BYTES]):
        return "csv"
    return "html" if page.kind == "html" else "text"


def read_document(page: ParsedPage) -> Any:
    """Parse a page into plain data. Raise PipelineError if it is cut off or not valid."""
    match page.format:
        case "json":
            return _read_json(page.text)
        case "feed":
            return read_feed(page)
        case "pdf":
            return read_pdf(page.body)
        case "excel":
            return read_workbook(page)
        case "html":
            return _embedded_data(page)
    return list(page.part(csv_table))  # `part` calls a function on the page once, and caches it


def default_records_path(page: ParsedPage) -> str | None:
    """Return the path to a page's main list of records, or None if it has none."""
    if page.format in ("csv", "text", "feed"):
        return WHOLE
    if page.format == "excel":
        return next((joined_path("", name) for name in read_sheets(page.body)), None)
    if page.format == "pdf":
        return "rows" if page.document["rows"] else None
    return main_list(page.document)


def records_at(page: ParsedPage, path: str) -> list[Any] | ColumnTable | None:
    """Return the records at a path, or None if their list is not there. Raises PipelineError.

    A whole CSV file or sheet is returned by columns, without making an object of each row.
    """
    if page.format in ("csv", "text") and path == WHOLE:
        return page.part(csv_table)
    if page.format == "excel":
        # This runs once if the path's first key is a sheet's name, and otherwise not at all.
        for name in read_sheets(page.body).keys() & keys_of(path)[:1]:
            table = sheet_table(page, name)  # raises if the sheet can be read in two ways
            if path in (joined_path("", name), f'"{name}"'):
                return table
    return rows_at_path(page, path)


def csv_delimiter(page: ParsedPage) -> str:
    """Return the delimiter that the source names, or else detect it from the first bytes."""
    head = _PREAMBLE.sub(b"", page.body[:SAMPLE_BYTES].replace(b"\0", b""), count=1)
    return page.csv.delimiter or delimiter_of(head.decode("latin-1"))


def is_machine_written(page: ParsedPage) -> bool:
    """Return True if a program wrote the numbers, so that the point in "1.015" is decimal.

    A CSV file counts only if commas separate its cells and no language is known for it.
    """
    if page.format in ("csv", "text"):
        return not page.locale.language and page.part(csv_delimiter) == ","
    return page.format not in ("pdf", "excel")


def stated_error(page: ParsedPage) -> Any:
    """Return the error that a JSON API reports with HTTP status 200, or None.

    A GraphQL reply with errors may still have data, with some of it null or missing.
    """
    if page.format != "json" or not isinstance(document := page.document, dict):
        return None
    if document.get("success") is False or document.get("ok") is False:
        return document.get("error") or document.get("message") or "no reason given"
    errors = document.get("errors") or document.get("error")
    # A number here is data, such as a record's count of errors, and not a failure.
    return errors if isinstance(errors, str | list | dict) or errors is True else None


def _read_json(text: str) -> Any:
    """Parse one JSON value or, for JSON Lines, the list of them."""
    values = []
    # Start at the first bracket, which skips a prefix such as `)]}'`.
    position = min(at for at in (text.find("{"), text.find("["), len(text)) if at >= 0)
    try:
        while position < len(text):
            value, end = _DECODER.raw_decode(text, position)
            values.append(value)
            position = space.end() if (space := _SPACE.match(text, end)) else end
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise PipelineError(f"is cut off or is not valid JSON, at {place}") from None
    except (RecursionError, ValueError):
        raise PipelineError("is JSON that is nested too deep, or has an endless number") from None
    return values[0] if len(values) == 1 else values


def _embedded_data(page: ParsedPage) -> dict[str, Any]:
    """Collect an HTML page's embedded JSON, microdata and meta tags as one document."""
    data = page.data
    # `app_state` has the JSON values of the page's scripts. Merge the objects by key, because the
    # order of scripts changes more often than keys do. If two have a key, the first one wins.
    objects = [value for value in reversed(data.app_state) if isinstance(value, dict)]
    return {
        "state": {key: value for each in objects for key, value in each.items()},
        "array": max(
            (each for each in data.app_state if type(each) is list), key=len, default=None
        ),
        "scripts": data.app_state,
        "json_ld": data.json_ld,
        "microdata": data.microdata,
        "meta": data.meta,
    }
