"""Read the sheets of an Excel workbook (.xlsx) as tables.

Each cell becomes a text, so that the rest is shared with CSV files. What the cell's number format
says is written into that text: 0.059 shown as a percentage gives "5.9%", and 42 shown with five
digits gives "00042".
"""

import io
import re
import warnings
import zipfile
from collections import defaultdict
from contextlib import suppress
from datetime import datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from extraction_pipeline.common.records import garbage_collection_paused
from extraction_pipeline.common.values import Locale, read_currency
from extraction_pipeline.common.values.columns import StoredNumber
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.page.formats.grids import (
    SAMPLE_ROWS,
    ColumnTable,
    GridRow,
    LinkCell,
    check_size,
)
from extraction_pipeline.page.formats.stacked import chosen_table
from extraction_pipeline.page.parsed_page import ParsedPage

MAX_UNPACKED_BYTES = 100_000_000
MAX_CELLS = 1_000_000  # openpyxl takes 400 bytes per cell, and the visit 400 more
EXCEL_DIGITS = 15  # Excel's own precision, in significant digits

_CELL = re.compile(rb"<(?:\w+:)?c[ >/]")  # the start of a cell's <c> element in a sheet's XML
# The range of a merged cell or a link, such as "A1:C3".
_RANGE = re.compile(rb"<(?:\w+:)?(?:mergeCell|hyperlink) [^>]*?ref=[\"']([A-Z\d]+:[A-Z\d]+)")
# In a number format: [$€-407], "EUR" or a bare sign.
_SIGN = re.compile(r'\[\$([^-\]]*)[^\]]*\]|"([^"]*)"|([$€£¥])')


class Sheet(NamedTuple):
    """Hold the rows of a sheet that are not empty."""

    rows: list[GridRow]
    has_bold_heading: bool


def is_workbook(body: bytes) -> bool:
    """Return True if the bytes are an .xlsx file."""
    return body.startswith(b"PK\x03\x04") and b"xl/workbook.xml" in body


def sheet_table(page: ParsedPage, name: str) -> ColumnTable:
    """Return the table of one sheet. Raises PipelineError.

    A column whose cells link to addresses that they do not show adds a column "<heading> url".
    """
    sheet = read_sheets(page.body)[name]
    # The source's `csv` block applies to sheets too.
    options = page.csv
    if sheet.has_bold_heading and options.heading is None:
        options = options.model_copy(update={"heading": True})
    table = chosen_table(sheet.rows, options, page.field_names)
    for heading, cells in list(table.columns.items()):
        targets = [cell.target if isinstance(cell, LinkCell) else "" for cell in cells]
        if any(target and target != cell for target, cell in zip(targets, cells, strict=True)):
            table.columns.setdefault(f"{heading} url", targets)
    return table


def read_workbook(page: ParsedPage) -> dict[str, list[dict[str, str]]]:
    """Return the records of each sheet by its name. A sheet that cannot be read is left out."""
    sheets = {}
    for name in read_sheets(page.body):
        with suppress(PipelineError):  # `records_at` reports this for the sheet that is asked for
            sheets[name] = list(sheet_table(page, name))
    return sheets


# Each stage of a visit opens the page again, and a workbook is slow to read.
@lru_cache(maxsize=1)
@garbage_collection_paused()
def read_sheets(content: bytes) -> dict[str, Sheet]:
    """Return each visible sheet that has any cells, the largest first. Raises PipelineError."""
    import openpyxl

    try:
        _check_size(zipfile.ZipFile(io.BytesIO(content)))
        with warnings.catch_warnings(action="ignore"):  # of styles that it does not know
            book = openpyxl.load_workbook(io.BytesIO(content), data_only=True)
    except PipelineError:
        raise
    except Exception:  # a damaged file can raise almost any exception
        raise PipelineError("is not an Excel workbook. Save it as CSV or .xlsx") from None
    visible = (sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
    grids = [(sheet, rows) for sheet in visible if (rows := _rows(sheet))]
    grids.sort(key=lambda each: -sum(sum(map(bool, cells)) for _, cells in each[1]))
    return {sheet.title: Sheet(rows, _has_bold_heading(sheet, rows)) for sheet, rows in grids}


def _has_bold_heading(sheet: Any, rows: list[GridRow]) -> bool:
    """Return True if the first of the fullest rows is all bold, and the last of them is not."""
    sample = rows[:SAMPLE_ROWS]
    most = max(sum(map(bool, cells)) for _, cells in sample)
    full = [number for number, cells in sample if sum(map(bool, cells)) == most]
    first, last = (
        all(cell.font.b for cell in sheet[number] if cell.value is not None)
        for number in (full[0], full[-1])
    )
    return first and not last


def _check_size(archive: zipfile.ZipFile) -> None:
    """Refuse a large workbook before openpyxl makes an object of each cell, merged ones too."""
    from openpyxl.worksheet.cell_range import CellRange

    if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise PipelineError(f"unpacks to over {MAX_UNPACKED_BYTES // 10**6} MB; split it")
    cells = 0
    for xml in (archive.read(name) for name in archive.namelist() if name.endswith(".xml")):
        sizes = (CellRange(found.decode()).size for found in _RANGE.findall(xml))
        cells += sum(1 for _ in _CELL.finditer(xml)) + sum(s["rows"] * s["columns"] for s in sizes)
    if cells > MAX_CELLS:
        raise PipelineError(f"is a workbook of over {MAX_CELLS:,} cells; save it as CSV")


def _rows(sheet: Any) -> list[GridRow]:
    """Return a sheet's cells as texts, without its empty rows and columns."""
    texts: defaultdict[int, dict[int, str | None]] = defaultdict(dict)
    # `iter_rows` would make every cell up to the farthest one that has a style.
    for (row, column), cell in sheet._cells.items():
        if cell.value is not None and (text := _cell_text(cell)):
            texts[row][column] = text
    columns = sorted({column for cells in texts.values() for column in cells})
    check_size(len(texts), len(columns))
    # Repeat a merged cell's text in each of its rows, and put None in its further columns.
    for merged in sheet.merged_cells.ranges:
        shown = texts.get(merged.min_row, {}).get(merged.min_col)
        for row, column in merged.cells if shown else ():
            if row in texts:
                texts[row][column] = shown if column == merged.min_col else None
    return [(row, [texts[row].get(column, "") for column in columns]) for row in sorted(texts)]


def _cell_text(cell: Any) -> str:
    """Write a cell's value so that no reader can mistake it, whatever the language."""
    value = cell.value
    if isinstance(value, bool):
        text = str(value).lower()
    elif isinstance(value, int | float):
        text = _number_text(value, cell.number_format)
    elif isinstance(value, datetime):
        text = (value.date() if value.time() == time() else value).isoformat()
    else:
        text = str(value).strip()
    if cell.hyperlink and cell.hyperlink.target:
        link = LinkCell(text)
        link.target = cell.hyperlink.target
        return link
    return text


def _number_text(value: float, number_format: str) -> str:
    """Write a number with the leading zeros, percent sign or currency that its format shows.

    A `StoredNumber` is a text whose point is read as a decimal point in any language.
    """
    if re.fullmatch("00+", number_format) and value == int(value):  # a code with leading zeros
        return f"{int(value):0{len(number_format)}}"
    # A "%" in a format multiplies the number by 100, unless it is quoted or escaped.
    is_share = "%" in number_format and '"%"' not in number_format and "\\%" not in number_format
    exact = Decimal(value if isinstance(value, int) else f"{value:.{EXCEL_DIGITS}g}")
    digits = f"{exact.scaleb(2) if is_share else exact:f}"
    unit = "%" if is_share else f" {_currency_sign(number_format)}"
    return StoredNumber(f"{digits}{unit}".strip())


@lru_cache(maxsize=256)
def _currency_sign(number_format: str) -> str:
    signs = ("".join(found).strip() for found in _SIGN.findall(number_format))
    return next((sign for sign in signs if sign and read_currency(sign, Locale())), "")
