"""Read the files under a source's `url_lists`: text, CSV, JSON and Excel files that list pages.

Such a file has one address a line, or is a table with a column of addresses:

    Our code;Link                            links: https://shop.example/kettle
    K-1;https://shop.example/kettle    ->    columns: {"Our code": ["K-1"]}
"""

import io
import json
import re
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from extraction_pipeline.common.values import resolve_url
from extraction_pipeline.common.values.columns import StoredNumber, is_missing_marker
from extraction_pipeline.errors import PipelineError, SourceError
from extraction_pipeline.fetching.limits import MAX_LIST_BYTES, MEGABYTE
from extraction_pipeline.page.formats.csv_files import decode_text, delimited_rows, delimiter_of
from extraction_pipeline.page.formats.excel import read_sheets
from extraction_pipeline.page.formats.grids import LinkCell, column_names
from extraction_pipeline.sources import SourceFile

URL_START = re.compile(r"https?://", re.IGNORECASE)
# Text that was meant as a URL: it has a scheme, even a misspelt one, or starts with a host.
MEANT_AS_URL = re.compile(r"\w+:/|\w+//|www\.|[\w-]+(\.[\w-]+)+(:\d+)?/")
COMMENT = re.compile(r"\s*#(?![\t;,|])")  # a lone "#" is a column's heading, not a comment
COLUMN_NAMES = ("url", "urls", "link", "links", "address", "page")
# COLUMN_HEADING matches "product url", but not "image url".
PICTURE_HEADING = re.compile("image|img|photo|picture|thumb|logo")
COLUMN_HEADING = re.compile(rf"(?!.*(?:{PICTURE_HEADING.pattern}))(?:.*[\W_])?(?:url|link)s?")
# The start of a JSON list of texts or objects, or of an object: `["`, `[{`, `[]` or `{"`.
JSON_START = re.compile(r'\s*(?:\[\s*["{\]]|\{\s*")')
# These include the no-break and zero-width spaces, the byte order mark and DOS's end of file.
SPACES = " \t\n\u00a0\u200b\ufeff\x1a"
PADDING = SPACES + "\"'<>\u201c\u201d"

Row = tuple[int, list[str]]  # the line number and the cells


class ListedLink(NamedTuple):
    """Hold one URL of a list, with its place in the file."""

    line: int
    url: str  # as listed
    address: str  # to request
    row: int  # its place in the list's `columns`


class LinkTable(NamedTuple):
    """Hold a list's URLs and its other columns."""

    links: list[ListedLink]
    columns: dict[str, list[str]]  # the cells under each other heading


def read_list_of(options: SourceFile, path: Path) -> LinkTable:
    """Read one of a source's lists. Raises SourceError."""
    return read_link_table(
        path,
        wide=options.compare_by is not None,
        encoding=options.csv.encoding,
        needs_columns=bool(options.list_columns),
    )


def read_link_table(
    path: Path, *, wide: bool = False, encoding: str | None = None, needs_columns: bool = True
) -> LinkTable:
    """Read a list with its other columns. A `wide` one may have a column of links for each shop.

    `needs_columns` says that the other columns are used, so their text must decode properly too.
    """
    content = _read(path)
    try:
        if content.startswith(b"PK\x03\x04"):  # a ZIP file, as .xlsx is
            return _link_table(path, _sheet_rows(path, content), wide)
        decoded = decode_text(content, encoding)
        table = _link_table(path, list(_rows(path, decoded.text)), wide)
        # The encoding of a column that nobody reads does not matter.
        for text in [decoded.text] if needs_columns else (link.url for link in table.links):
            decoded.check(text)
    except SourceError:
        raise
    except PipelineError as error:
        raise SourceError(f"{path}: {error}.") from None
    return table


def _link_table(path: Path, rows: list[Row], wide: bool) -> LinkTable:
    start = next(
        (i for i, (_, cells) in enumerate(rows) if any(map(_looks_like_an_address, cells))), None
    )
    if start is None:
        raise SourceError(f"{path} lists no pages. Write one address a line, with its https://.")
    header = _header(rows[:start], rows[start][1])
    # Skip the heading row where it is repeated further down.
    rows = [(line, cells) for line, cells in rows[start:] if cells != header]
    linked = _url_columns(path, header, rows, wide)
    # With no heading of several cells, the narrowest row sets the width. A wider row may hold an
    # address that was split at a comma.
    width = len(header) if len(header) > 1 else min(len(cells) for _, cells in rows)
    for line, cells in rows:
        # A row may be short if it has no address, but not if its address is in the wrong column.
        is_too_wide, lacks_url_column = any(cells[width:]), len(cells) <= linked[0]
        if is_too_wide or (lacks_url_column and any(map(_looks_like_an_address, cells))):
            raise SourceError(
                f"{path}, line {line}: has {len(cells)} columns, not {width}. "
                "Put quotes around an address that holds a comma or a semicolon."
            )
    links = [
        ListedLink(line, *_checked(path, line, cell), row)
        for row, (line, cells) in enumerate(rows)
        for column in linked
        if (cell := _address_in(_cell(cells, column))) and not is_missing_marker(cell)
    ]
    columns = {
        heading: [_cell(cells, column) for _, cells in rows]
        for column, heading in enumerate(column_names(header))
        if column not in linked and header[column]
    }
    return LinkTable(links, columns)


def _header(above: list[Row], first: list[str]) -> list[str]:
    """Return the heading row above the first link, skipping data rows that have no link."""
    column = next(number for number, cell in enumerate(first) if _looks_like_an_address(cell))
    candidates = [cells for _, cells in reversed(above)]
    # The heading row is the nearest one with a real text, and not "n/a", in the column of links.
    heads_link = (
        cells for cells in candidates if (c := _cell(cells, column)) and not is_missing_marker(c)
    )
    return next(heads_link, candidates[0] if candidates else [])


def _cell(cells: list[str], column: int) -> str:
    return cells[column] if column < len(cells) else ""


def _rows(path: Path, text: str) -> Iterator[Row]:
    if "\0" in text:
        raise SourceError(f"{path} is not a text file. Save it as CSV in UTF-8, or as .xlsx.")
    return _json_rows(path, text) if JSON_START.match(text) else _text_rows(path, text)


def _sheet_rows(path: Path, content: bytes) -> list[Row]:
    """Return the rows of the one visible sheet that has addresses."""
    sheets = {}
    for title, sheet in read_sheets(content).items():
        table = ((n, [_trimmed(cell) for cell in cells]) for n, cells in sheet.rows)
        # The "," makes a first cell of just "#" count as a heading, as it does in a CSV file.
        rows = [
            (n, cells) for n, cells in table if any(cells) and not COMMENT.match(cells[0] + ",")
        ]
        if any(_looks_like_an_address(cell) for _, cells in rows for cell in cells):
            sheets[title] = rows
    if len(sheets) > 1:
        raise SourceError(f"{path}: the sheets {', '.join(sheets)} hold addresses. Keep one.")
    return next(iter(sheets.values()), [])


def _trimmed(cell: str | None) -> str:
    """Strip a cell's spaces. A LinkCell or StoredNumber is left alone, to keep its type."""
    return cell if isinstance(cell, LinkCell | StoredNumber) else (cell or "").strip(SPACES)


def _address_in(cell: str) -> str:
    """Return a cell's address without its quotes. A cell may show a name, and link to the page."""
    text = cell.strip(PADDING)
    return cell.target if isinstance(cell, LinkCell) and not URL_START.match(text) else text


def _json_rows(path: Path, text: str) -> Iterator[Row]:
    """Read a JSON list of addresses or objects, perhaps under one key, counting items as lines."""
    try:
        items = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise SourceError(f"{path} is not valid JSON: {error}. Mend it.") from None
    if isinstance(items, dict):
        lists = [value for value in items.values() if isinstance(value, list)]
        items = lists[0] if len(lists) == 1 else []
    objects = [item if isinstance(item, dict) else {"url": item} for item in items]
    names = list(dict.fromkeys(name for each in objects for name in each))
    yield 0, names  # the keys serve as the heading row
    for number, each in enumerate(objects, 1):
        yield number, [str(each.get(name) or "").strip() for name in names]


def _text_rows(path: Path, content: str) -> Iterator[Row]:
    stream = io.StringIO(content, newline=None)
    lines = ["" if COMMENT.match(line) else line.strip(" \n") for line in stream]
    text = "\n".join(lines) + "\n"
    delimiter = delimiter_of(text)
    if _is_one_column(path, lines, delimiter):
        delimiter = "\t"  # which no address contains
    for line, row in delimited_rows(text, delimiter):
        if any(cell.strip(PADDING) for cell in row):
            yield line, [_trimmed(cell) for cell in row]


def _is_one_column(path: Path, lines: list[str], delimiter: str) -> bool:
    """Return True if the commas or semicolons in a list are parts of its addresses.

    The line above the first address decides if it is a heading, and otherwise the file's name does.
    """
    above = takewhile(lambda line: not URL_START.search(line), lines)
    heading = next((line for line in reversed(list(above)) if line.strip(f" {delimiter}")), "")
    names = [name.strip(PADDING) for name in heading.lower().split(delimiter)]
    if any(name in COLUMN_NAMES or COLUMN_HEADING.fullmatch(name) for name in names):
        return len(names) == 1
    return path.suffix.lower() not in (".csv", ".tsv")


def _read(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_LIST_BYTES:
            raise SourceError(f"{path} holds over {MAX_LIST_BYTES // MEGABYTE} MB. Split it.")
        return path.read_bytes()
    except OSError as error:
        raise SourceError(f"Cannot read {path}: {error.strerror}.") from None


def _looks_like_an_address(cell: str) -> bool:
    """Return True if a cell looks meant as an address, even a misspelt one."""
    return bool(MEANT_AS_URL.match(_address_in(cell)))


def _url_columns(path: Path, header: list[str], rows: list[Row], wide: bool) -> list[int]:
    """Choose the columns that hold the URLs to visit. Raise SourceError if that is unclear.

    The only column with addresses wins, then one headed exactly like "url", then the only one
    headed like "product url". A `wide` list may use all of the latter, or else all but pictures.
    """
    names = [name.lower().strip(PADDING) for name in header]
    columns = {
        index
        for _, cells in rows
        for index, cell in enumerate(cells)
        if _looks_like_an_address(cell)
    }
    if len(columns) == 1:
        return [*columns]
    for name in COLUMN_NAMES:
        if names.count(name) == 1 and names.index(name) in columns:
            return [names.index(name)]
    named = [i for i, name in enumerate(names) if i in columns and COLUMN_HEADING.fullmatch(name)]
    if len(named) == 1:
        return named
    shops = [i for i in sorted(columns) if not PICTURE_HEADING.search(_cell(names, i))]
    if wide and (named or shops):
        return named or shops
    raise SourceError(
        f"{path}: columns {', '.join(str(index + 1) for index in sorted(columns))} hold "
        "addresses. Head the one to visit `url`."
    )


def _checked(path: Path, line: int, cell: str) -> tuple[str, str]:
    """Return a cell's URL as listed and as it is requested. Raises SourceError."""
    # Reject a cell with a space: what follows is usually a remark or a second URL.
    is_one_url = URL_START.match(cell) and len(cell.split()) == 1
    if not is_one_url or not (address := resolve_url(cell, cell)):
        raise SourceError(
            f"{path}, line {line}: {cell[:80]!r} is not one address. Write it in full, with its "
            "https:// and %20 for a space, or start the line with # to leave it out."
        )
    return cell, address
