"""Lists of pages in text, CSV, JSON and Excel files."""

import io
import json
import re
from collections.abc import Iterator
from pathlib import Path

from extraction_pipeline.errors import PipelineError, SourceError
from extraction_pipeline.fetching.limits import MAX_LIST_BYTES, MEGABYTE
from extraction_pipeline.page.formats.delimited import DELIMITERS, decoded, delimited_rows
from extraction_pipeline.page.formats.excel import sheet_rows
from extraction_pipeline.page.formats.grids import Link
from extraction_pipeline.values import resolve_url

URL_START = re.compile(r"https?://", re.IGNORECASE)
# What someone meant as an address: it has a scheme, however misspelt, or starts with a host.
MEANT_AS_URL = re.compile(r"\w+:/|\w+//|www\.|[\w-]+(\.[\w-]+)+(:\d+)?/")
COMMENT = re.compile(r"\s*#(?![\t;,|])")  # "#" alone heads a column of numbers
COLUMN_NAMES = ("url", "urls", "link", "links", "address", "page")
# Such as "Product URL", but not "Image URL".
COLUMN_HEADING = re.compile(
    r"(?!.*(?:image|img|photo|picture|thumb|logo))(?:.*[\W_])?(?:url|link)s?"
)
JSON_START = re.compile(r'\s*(?:\[\s*["{\]]|\{\s*")')
PADDING = " \t\u00a0\u200b\ufeff\"'<>\u201c\u201d\x1a"
SAMPLE_LINES = 200

Row = tuple[int, list[str]]  # the line number and the cells


def read_url_list(path: Path) -> list[tuple[str, str]]:
    """Each URL as listed, with the address to request. Raises SourceError."""
    try:
        rows = list(_rows(path))
    except SourceError:
        raise
    except PipelineError as error:
        raise SourceError(f"{path}: {error}.") from None
    start = next((i for i, (_, cells) in enumerate(rows) if any(map(_is_meant, cells))), None)
    if start is None:
        raise SourceError(f"{path} lists no pages. Write one address a line, with its https://.")
    header = rows[start - 1][1] if start else []
    rows = [(line, cells) for line, cells in rows[start:] if cells != header]
    column = _url_column(path, header, rows)
    width = len(header) if len(header) > 1 else min(len(cells) for _, cells in rows)
    for line, cells in rows:
        if any(cells[width:]) or (len(cells) <= column and any(map(_is_meant, cells))):
            raise SourceError(
                f"{path}, line {line}: has {len(cells)} columns, not {width}. "
                "Put quotes around an address that holds a comma or a semicolon."
            )
    return [
        _checked(path, n, cells[column]) for n, cells in rows if any(cells[column : column + 1])
    ]


def _rows(path: Path) -> Iterator[Row]:
    content = _read(path)
    if content.startswith(b"PK\x03\x04"):
        return iter(_sheet_rows(path, content))
    text = decoded(content)
    if "\0" in text:
        raise SourceError(f"{path} is not a text file. Save it as CSV in UTF-8, or as .xlsx.")
    return _json_rows(path, text) if JSON_START.match(text) else _text_rows(path, text)


def _sheet_rows(path: Path, content: bytes) -> list[Row]:
    """Of the one visible sheet that has addresses."""
    sheets = {}
    for title, grid in sheet_rows(content).items():
        table = ((n, list(map(_cell_text, cells))) for n, cells in grid)
        rows = [
            (n, cells) for n, cells in table if any(cells) and not COMMENT.match(cells[0] + ",")
        ]
        if any(_is_meant(cell) for _, cells in rows for cell in cells):
            sheets[title] = rows
    if len(sheets) > 1:
        raise SourceError(f"{path}: the sheets {', '.join(sheets)} hold addresses. Keep one.")
    return next(iter(sheets.values()), [])


def _cell_text(cell: str | None) -> str:
    """A cell may show a name, and link to the page."""
    text = (cell or "").strip(PADDING + "\n")
    return cell.target if isinstance(cell, Link) and not URL_START.match(text) else text


def _json_rows(path: Path, text: str) -> Iterator[Row]:
    """A list of addresses or of objects, perhaps under one key. Items are counted as lines."""
    try:
        items = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise SourceError(f"{path} is not valid JSON: {error}. Mend it.") from None
    if isinstance(items, dict):
        lists = [value for value in items.values() if isinstance(value, list)]
        items = lists[0] if len(lists) == 1 else []
    objects = [item if isinstance(item, dict) else {"url": item} for item in items]
    names = list(dict.fromkeys(name for each in objects for name in each))
    yield 0, names
    for number, each in enumerate(objects, 1):
        yield number, [str(each.get(name) or "").strip() for name in names]


def _text_rows(path: Path, content: str) -> Iterator[Row]:
    text = io.StringIO(content, newline=None)
    lines = ["\n" if COMMENT.match(line) else line.strip(" \n") + "\n" for line in text]
    delimiter = _delimiter(lines, is_table=path.suffix.lower() in (".csv", ".tsv"))
    for line, row in delimited_rows("".join(lines), delimiter):
        if any(cells := [cell.strip(PADDING) for cell in row]):
            yield line, cells


def _read(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_LIST_BYTES:
            raise SourceError(f"{path} holds over {MAX_LIST_BYTES // MEGABYTE} MB. Split it.")
        return path.read_bytes()
    except OSError as error:
        raise SourceError(f"Cannot read {path}: {error.strerror}.") from None


def _delimiter(lines: list[str], is_table: bool) -> str:
    """URLs hold commas and semicolons of their own, so a header is the best evidence."""
    sample = [line.strip() for line in lines[:SAMPLE_LINES] if line.strip(f" \n{DELIMITERS}")]
    start = next((i for i, line in enumerate(sample) if URL_START.search(line)), 0)
    header = sample[start - 1].lower() if start else ""
    for mark in DELIMITERS:
        names = [name.strip(PADDING) for name in header.split(mark)]
        if any(
            name in COLUMN_NAMES or (names[1:] and COLUMN_HEADING.fullmatch(name)) for name in names
        ):
            return mark
    if not is_table:
        return "\t"
    unquoted = [re.sub(r'"[^"]*"', "", line) for line in (header, *sample[start:])]
    return max(DELIMITERS, key=lambda mark: sum(mark in line for line in unquoted))


def _is_meant(cell: str) -> bool:
    return bool(MEANT_AS_URL.match(cell))


def _url_column(path: Path, header: list[str], rows: list[Row]) -> int:
    names = [name.lower() for name in header]
    columns = {index for _, cells in rows for index, cell in enumerate(cells) if _is_meant(cell)}
    if len(columns) == 1:
        return columns.pop()
    for name in COLUMN_NAMES:
        if names.count(name) == 1 and names.index(name) in columns:
            return names.index(name)
    named = [i for i, name in enumerate(names) if i in columns and COLUMN_HEADING.fullmatch(name)]
    if len(named) == 1:
        return named[0]
    raise SourceError(
        f"{path}: columns {', '.join(str(index + 1) for index in sorted(columns))} hold "
        "addresses. Head the one to visit `url`."
    )


def _checked(path: Path, line: int, cell: str) -> tuple[str, str]:
    # After a space comes a remark or a second address far more often than the rest of this one.
    is_one_url = URL_START.match(cell) and len(cell.split()) == 1
    if not is_one_url or not (address := resolve_url(cell, cell)):
        raise SourceError(
            f"{path}, line {line}: {cell[:80]!r} is not one address. Write it in full, with its "
            "https:// and %20 for a space, or start the line with # to leave it out."
        )
    return cell, address
