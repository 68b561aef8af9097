"""Write Excel workbooks for `export`, with typed cells in which a page's text stays text.

A price becomes a number and a date a date, while "=1+1" and "0123" stay as they are. A table that
is too long for one sheet goes on in another.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import chain, count, groupby, islice
from operator import itemgetter
from typing import IO, Any

import msgspec
from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter

from extraction_pipeline.history.layout import Column, TableLayout
from extraction_pipeline.history.snapshot import Row

# Excel's limits.
MAX_ROWS, MAX_TEXT_LENGTH, MAX_TITLE_LENGTH, MAX_DIGITS = 1_048_576, 32_767, 31, 15
FIRST_DAY = date(1900, 3, 1)  # before it, Excel's calendar is wrong or missing
MEASURED_ROWS, MAX_WIDTH = 100, 60  # rows that decide a column's width, and its limit in characters
# XML cannot hold these characters, so Excel writes them as _xHHHH_. An underscore that would start
# such an escape is itself escaped.
UNWRITABLE = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
# Text that Excel would turn into something else if its cell were edited.
MISTAKABLE = re.compile(r"\s*[-=+@#\d]")


def write_records(
    rows: Iterable[Row], layouts: Mapping[str, TableLayout], file: IO[bytes]
) -> list[str]:
    """Write a workbook with a sheet for each source, and return notes for the user."""
    book = _Book()
    for source, own in groupby(rows, itemgetter("source")):
        book.add_table(source, (_typed_record(row, layouts[source].columns) for row in own))
    return book.save(file, "records")


def write_changes(
    rows: Iterable[Row], layouts: Mapping[str, TableLayout], file: IO[bytes]
) -> list[str]:
    """Write a workbook of changes, and return notes for the user."""
    book = _Book()
    book.add_table("changes", (_typed_change(row, layouts) for row in rows))
    return book.save(file, "changes")


def _typed_record(row: Row, columns: Mapping[str, Column]) -> Row:
    record = {name: _typed(value, columns.get(name)) for name, value in row["record"].items()}
    own = {"page_url": row["url"], "record_key": row["record_key"]}
    return record | {f"{name}_" if name in record else name: text for name, text in own.items()}


def _typed_change(row: Row, layouts: Mapping[str, TableLayout]) -> Row:
    layout = layouts.get(row["source"])
    column = layout.columns.get(row["field"]) if layout else None
    # After an edit of the source, the old value may be of another type than the column.
    old = _typed(row["old"], None if row["cause"] == "definition" else column)
    observed_at = datetime.fromisoformat(row["observed_at"])
    return row | {"old": old, "new": _typed(row["new"], column), "observed_at": observed_at}


def _typed(value: Any, column: Column | None) -> Any:
    """Convert a stored value to its column's Python type. Lists and objects become text."""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "; ".join(value) or None
    if isinstance(value, list | dict):
        return msgspec.json.encode(value).decode()
    if column and isinstance(value, str):
        with suppress(ValueError, ArithmeticError):
            return column.datatype.to_python(value)
    return value


class _Book:
    """Stream tables into a workbook, within Excel's limits."""

    def __init__(self) -> None:
        self._workbook = Workbook(write_only=True)
        self._notes: list[str] = []
        self._cut = 0  # how many texts were too long for a cell

    def add_table(self, name: str, rows: Iterator[Row]) -> None:
        """Write the rows to a new sheet, and continue on further sheets if they do not fit."""
        for number in count():
            # One row of each sheet goes to the headings.
            own = islice(rows, MAX_ROWS - 1)
            if not (first := list(islice(own, MEASURED_ROWS))):
                return
            sheet = self._new_sheet(name, first)
            if number:
                self._notes.append(f"{name} is too long for a sheet, and goes on in {sheet.title}.")
            written = 1
            for row in chain(first, own):
                sheet.append([self._cell(sheet, value) for value in row.values()])
                written += 1
            sheet.auto_filter.ref = f"A1:{get_column_letter(len(first[0]))}{written}"

    def save(self, file: IO[bytes], empty_title: str) -> list[str]:
        """Write the workbook, and return notes on what had to be split or cut."""
        if not self._workbook.sheetnames:
            self._workbook.create_sheet(empty_title)
        self._workbook.save(file)
        cut = f"Texts cut to the {MAX_TEXT_LENGTH:,} characters that a cell holds: {self._cut:,}."
        return [*self._notes, cut] if self._cut else self._notes

    def _new_sheet(self, name: str, first: list[Row]) -> Any:
        taken = {"history", *map(str.lower, self._workbook.sheetnames)}  # Excel reserves "History"
        endings = (f" ({number})" if number > 1 else "" for number in count(1))
        titles = (name[: MAX_TITLE_LENGTH - len(ending)] + ending for ending in endings)
        sheet = self._workbook.create_sheet(next(t for t in titles if t.lower() not in taken))
        sheet.freeze_panes = "A2"
        for number, column in enumerate(first[0], 1):
            longest = max(len(column) + 2, *(len(str(row[column])) for row in first))
            sheet.column_dimensions[get_column_letter(number)].width = min(longest + 2, MAX_WIDTH)
        headings = [WriteOnlyCell(sheet, self._fitted(column)) for column in first[0]]
        for heading in headings:
            heading.data_type = "s"
            heading.font = Font(name="Calibri", size=11, bold=True)
        sheet.append(headings)
        return sheet

    def _cell(self, sheet: Any, value: Any) -> Any:
        """Return a value as a cell.

        Dates and numbers that Excel cannot hold exactly become text.
        """
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, datetime) and value.date() >= FIRST_DAY:
            return value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
        if isinstance(value, date):
            is_day = not isinstance(value, datetime) and value >= FIRST_DAY
            return value if is_day else self._text(sheet, value.isoformat())
        if isinstance(value, int | Decimal):
            _, digits, exponent = Decimal(value).as_tuple()
            # The exponent is a letter for NaN and infinity. Otherwise -2 means two decimal places.
            if len(digits) <= MAX_DIGITS and isinstance(exponent, int):
                cell = WriteOnlyCell(sheet, float(value))
                # The general format shows a long whole number as 4.00638E+12.
                cell.number_format = f"0.{'0' * -exponent}".rstrip(".")
                return cell
        return value if isinstance(value, float) else self._text(sheet, str(value))

    def _text(self, sheet: Any, text: str) -> Any:
        """Return a cell that Excel keeps as text."""
        text = self._fitted(text)
        if not MISTAKABLE.match(text):
            return text  # the library writes this faster than a cell object
        cell = WriteOnlyCell(sheet, text)
        cell.data_type = "s"  # the library takes "=1+1" for a formula, and "#N/A" for an error
        cell.quotePrefix = True
        return cell

    def _fitted(self, text: str) -> str:
        """Escape what XML cannot hold, and cut the text to the length limit of a cell."""
        text = UNWRITABLE.sub(lambda found: f"_x{ord(found[0]):04X}_", text)
        # Excel counts in UTF-16, where an emoji is two.
        if len(units := text.encode("utf-16-le")) > 2 * MAX_TEXT_LENGTH:
            text = units[: 2 * MAX_TEXT_LENGTH - 2].decode("utf-16-le", "ignore") + "…"
            self._cut += 1
        return text
