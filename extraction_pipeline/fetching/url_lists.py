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
COLUMN_NAMES = ("url", "urls", "link", "links", "address", "page")
PADDING = " \t\u00a0\u200b\ufeff\"'<>\u201c\u201d\x1a"

Row = tuple[int, list[str]]  # the line number and the cells


def read_url_list(path: Path) -> list[tuple[str, str]]:
    """Each URL as listed, with the address to request. Raises SourceError."""
    try:
        rows = list(_rows(_read_text(path)))
    except csv.Error as error:
        raise SourceError(f"{path}: not readable as CSV ({error}). Check its quotes.") from None
    start = next((i for i, (_, cells) in enumerate(rows) if any(map(_is_meant, cells))), None)
    if start is None:
        raise SourceError(f"{path} lists no pages. Write one address a line, with its https://.")
    header = rows[start - 1][1] if start else []
    column = _url_column(path, header, rows[start:])
    return [
        _checked(path, line, cells[column])
        for line, cells in rows[start:]
        if cells != header and _has_cell(path, line, cells, column)
    ]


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


def _rows(text: str) -> Iterator[Row]:
    lines = ["\n" if line.lstrip().startswith("#") and not URL_START.search(line) else line
             for line in io.StringIO(text, newline=None)]  # fmt: skip
    reader = csv.reader(lines, delimiter=_delimiter(lines), skipinitialspace=True)
    for row in reader:
        cells = [cell.strip(PADDING) for cell in row]
        is_comment = bool(cells) and re.match(r"#\s*https?://|# ", cells[0], re.IGNORECASE)
        if any(cells) and not is_comment:
            yield reader.line_num, cells


def _delimiter(lines: list[str]) -> str:
    """URLs hold commas and semicolons of their own, so the header is the best witness."""
    filled = [re.sub(r'"[^"]*"', _blanked, line).strip(" \n") for line in lines[:200]]
    filled = [line for line in filled if line]
    start = next((i for i, line in enumerate(filled) if URL_START.search(line)), 0)
    header, rows = filled[max(start - 1, 0) : start], filled[start:]
    for witnesses in (header + rows[:1], [] if header else rows):
        counts = {
            mark: min((line.count(mark) for line in witnesses), default=0) for mark in "\t;,|"
        }
        best = max(counts, key=counts.__getitem__)
        if counts[best]:
            return best
    return "\t"


def _blanked(quoted: re.Match[str]) -> str:
    return re.sub(r"[\t;,|]", " ", quoted[0])


def _is_meant(cell: str) -> bool:
    return bool(MEANT_AS_URL.match(cell))


def _url_column(path: Path, header: list[str], rows: list[Row]) -> int:
    columns = {index for _, cells in rows for index, cell in enumerate(cells) if _is_meant(cell)}
    if len(columns) == 1:
        return columns.pop()
    names = [name.lower() for name in header]
    for name in COLUMN_NAMES:
        if names.count(name) == 1 and names.index(name) in columns:
            return names.index(name)
    raise SourceError(
        f"{path}: columns {', '.join(str(index + 1) for index in sorted(columns))} hold "
        "addresses. Head the one to visit `url`."
    )


def _has_cell(path: Path, line: int, cells: list[str], column: int) -> bool:
    if column < len(cells) and cells[column]:
        return True
    if any(map(_is_meant, cells)) and column >= len(cells):
        raise SourceError(f"{path}, line {line}: has too few columns. Mend the row.")
    return False


def _checked(path: Path, line: int, cell: str) -> tuple[str, str]:
    is_one_url = URL_START.match(cell) and not re.search(r"\s(#|https?://)|\n", cell)
    if not is_one_url or not (address := resolve_url(cell, cell)):
        raise SourceError(
            f"{path}, line {line}: {cell[:80]!r} is not one address. Write it in full with its "
            "https://, or start the line with # to leave it out."
        )
    return cell, address
