"""Lists of pages in text and CSV files."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

from bs4.dammit import UnicodeDammit

from extraction_pipeline.errors import SourceError
from extraction_pipeline.fetching.limits import MAX_LIST_BYTES, MEGABYTE
from extraction_pipeline.values import resolve_url

URL_START = re.compile(r"https?://", re.IGNORECASE)
# What someone meant as an address: it has a scheme, however misspelt, or starts with a host.
MEANT_AS_URL = re.compile(r"\w+:/|\w+//|www\.|[\w-]+(\.[\w-]+)+(:\d+)?/")
COMMENT = re.compile(r"\s*#(?![\t;,|])")  # "#" alone heads a column of numbers
COLUMN_NAMES = ("url", "urls", "link", "links", "address", "page")
DELIMITERS = "\t;,|"
PADDING = " \t\u00a0\u200b\ufeff\"'<>\u201c\u201d\x1a"
SAMPLE_LINES = 200

Row = tuple[int, list[str]]  # the line number and the cells


def read_url_list(path: Path) -> list[tuple[str, str]]:
    """Each URL as listed, with the address to request. Raises SourceError."""
    rows = list(_rows(path))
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
    text = io.StringIO(_read_text(path), newline=None)
    lines = ["\n" if COMMENT.match(line) else line.strip(" \n") + "\n" for line in text]
    delimiter = _delimiter(lines, is_table=path.suffix.lower() in (".csv", ".tsv"))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            if any(cells := [cell.strip(PADDING) for cell in row]):
                yield reader.line_num, cells
    except csv.Error as error:
        raise SourceError(f"{path}, line {reader.line_num}: {error}. Check its quotes.") from None


def _read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_LIST_BYTES:
            raise SourceError(f"{path} is over {MAX_LIST_BYTES // MEGABYTE} MB. Split it.")
        content = path.read_bytes()
    except OSError as error:
        raise SourceError(f"Cannot read {path}: {error.strerror}.") from None
    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if "\0" in text:
        raise SourceError(f"{path} is not a text file. Save it as CSV in UTF-8.")
    return text


def _delimiter(lines: list[str], is_table: bool) -> str:
    """URLs hold commas and semicolons of their own, so a header is the best witness."""
    sample = [line.strip() for line in lines[:SAMPLE_LINES] if line.strip(f" \n{DELIMITERS}")]
    start = next((i for i, line in enumerate(sample) if URL_START.search(line)), 0)
    header = sample[start - 1].lower() if start else ""
    for mark in DELIMITERS:
        if any(name.strip(PADDING) in COLUMN_NAMES for name in header.split(mark)):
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
