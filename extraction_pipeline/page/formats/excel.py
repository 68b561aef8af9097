"""Read the sheets of an Excel workbook as grids of cells."""

import io
import re
import warnings
import zipfile
from collections import defaultdict
from datetime import datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import Any

from extraction_pipeline.common.values import Locale, read_currency
from extraction_pipeline.common.values.columns import StoredNumber
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.page.formats.grids import GridRow, LinkCell, check_size, read_table

MAX_UNPACKED_BYTES = 100_000_000
MAX_CELLS = 1_000_000  # openpyxl takes 400 bytes per cell, and the visit 400 more
EXCEL_DIGITS = 15  # Excel's own precision, in significant digits

_CELL = re.compile(rb"<(?:\w+:)?c[ >/]")  # the start of a cell's <c> element in a sheet's XML
# The range of a merged cell or a link, such as "A1:C3".
_RANGE = re.compile(rb"<(?:\w+:)?(?:mergeCell|hyperlink) [^>]*?ref=[\"']([A-Z\d]+:[A-Z\d]+)")
# In a number format: [$€-407], "EUR" or a bare sign.
_SIGN = re.compile(r'\[\$([^-\]]*)[^\]]*\]|"([^"]*)"|([$€£¥])')


def is_workbook(body: bytes) -> bool:
    """Return True if the bytes are an .xlsx file."""
    return body.startswith(b"PK\x03\x04") and b"xl/workbook.xml" in body


# Each stage of a visit opens the page again, and a workbook is slow to read.
@lru_cache(maxsize=1)
def read_workbook(body: bytes) -> dict[str, list[dict[str, str]]]:
    """Return the table of each sheet, by the sheet's name. Raises PipelineError."""
    tables = {}
    for title, grid in sheet_rows(body).items():
        table = read_table(grid)
        for heading, cells in list(table.columns.items()):
            targets = [cell.target if isinstance(cell, LinkCell) else "" for cell in cells]
            if any(target and target != cell for target, cell in zip(targets, cells, strict=True)):
                table.columns.setdefault(f"{heading} url", targets)
        tables[title] = list(table)
    return tables


def sheet_rows(content: bytes) -> dict[str, list[GridRow]]:
    """Return the rows of each visible sheet that has any, by its name. Raises PipelineError."""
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
    return {sheet.title: rows for sheet in visible if (rows := _rows(sheet))}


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
    texts: defaultdict[int, dict[int, str | None]] = defaultdict(dict)
    # `iter_rows` would make every cell up to the farthest one that has a style.
    for (row, column), cell in sheet._cells.items():
        if cell.value is not None and (text := _cell_text(cell)):
            texts[row][column] = text
    columns = sorted({column for cells in texts.values() for column in cells})
    check_size(len(texts), len(columns))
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
    if re.fullmatch("00+", number_format) and value == int(value):  # a code with leading zeros
        return f"{int(value):0{len(number_format)}}"
    is_share = "%" in number_format and '"%"' not in number_format and "\\%" not in number_format
    exact = Decimal(value if isinstance(value, int) else f"{value:.{EXCEL_DIGITS}g}")
    digits = f"{exact.scaleb(2) if is_share else exact:f}"
    unit = "%" if is_share else f" {_currency_sign(number_format)}"
    return StoredNumber(f"{digits}{unit}".strip())


@lru_cache(maxsize=256)
def _currency_sign(number_format: str) -> str:
    signs = ("".join(found).strip() for found in _SIGN.findall(number_format))
    return next((sign for sign in signs if sign and read_currency(sign, Locale())), "")
