"""Read the cells of one column as a field's values, in the notation that the column shows.

A *notation* is how a column writes its values: its decimal mark, the order of day and month, and
its unit. `PageRows` gets a parser for the notation from `column_parser`, and passes it to a
`CellReader`. For the price cells "1.299", "24,90" and "?!", that gives 1299.00, 24.90 and UNREAD.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice, repeat
from typing import Any

from extraction_pipeline.common.records import Rejection
from extraction_pipeline.common.values import InvalidValue, ParsedValue
from extraction_pipeline.common.values.columns import (
    ColumnParser,
    Notation,
    ambiguous_marks,
    digit_patterns,
    is_missing_marker,
    is_spreadsheet_error,
    notation_of,
    short_texts,
    unanimous_finding,
)
from extraction_pipeline.common.values.locales import DISPUTED
from extraction_pipeline.common.values.results import VagueValue
from extraction_pipeline.extraction.paths.names import name_of, paths_named
from extraction_pipeline.page import Page
from extraction_pipeline.page.formats import csv_delimiter, key_paths, search
from extraction_pipeline.sanitizing.cleaning import Cleaner, Drops, is_blank, shown
from extraction_pipeline.sources import Field, currency_column, has_constraints

MAX_REJECTIONS = 10_000  # the most that are kept for one column
UNREAD: Any = object()  # stands for a value that could not be read

# Matches the digit pattern of an amount or a date, such as "$1.11" or "11 EUR", but not of prose.
_FIGURE = re.compile(r"\W{0,3}[01][01\W]*(?: ?[A-Z]{3})?")


class CellReader(Cleaner):
    """Read the cells of one column, each as a value and a currency."""

    def __init__(self, page: Page, name: str, field: Field, parser: ColumnParser) -> None:
        super().__init__(Drops(page.url), parser.locale)
        self._name = name
        # A record that lacks a required field is rejected later, when its key is known.
        self._field = field.model_copy(update={"required": False})
        self._parser = parser
        self._reads_dash_as_null = not (field.datatype.is_text or field.choices)
        # A plain field is one value with no constraints, so parsing is all that it needs.
        self._is_plain = not (field.many or field.fields or has_constraints(field))
        self._datatype = field.datatype

    @property
    def rejections(self) -> list[Rejection]:
        """Return the values that were refused so far."""
        return self.drops.rejections

    def read_all(self, cells: list[Any], signs: list[Any] | None = None) -> list[tuple[Any, Any]]:
        """Return a value and a currency for each cell.

        `signs` has each row's currency, where a heading or another column gives it.
        """
        signs = signs if signs and any(signs) else None
        kinds = {*map(type, cells), *map(type, signs or ())}
        if not (self._is_plain and kinds <= {str, type(None)}):
            return list(map(self._read, cells, signs or repeat(None)))
        keys = list(zip(cells, signs, strict=True)) if signs else cells
        known = {key: self._read(*key) if signs else self._read(key) for key in dict.fromkeys(keys)}
        found = list(map(known.__getitem__, keys))
        # Each distinct text was parsed once, so repeat its rejection for every row that has it.
        refused = {rejection.value: rejection for rejection in self.rejections}
        if refused:
            again = (
                refused.get(shown(cell))
                for cell, each in zip(cells, found, strict=True)
                if each[0] is UNREAD
            )
            self.rejections[:] = islice(filter(None, again), MAX_REJECTIONS)
        return found

    def read_scalar(self, field: Field, raw: object) -> ParsedValue:
        """Parse one value in the column's notation. A vague value gives UNREAD."""
        if is_spreadsheet_error(raw):
            raise InvalidValue("is a spreadsheet's error")
        try:
            return self._parser.parse(field.datatype, raw)
        except VagueValue:
            return ParsedValue(UNREAD)

    def _read(self, cell: Any, sign: Any = None) -> tuple[Any, Any]:
        """Return one cell's value and currency. If it is invalid, note that and return UNREAD."""
        if (self._reads_dash_as_null and is_missing_marker(cell)) or (
            cell == {} and not self._field.fields
        ):
            return None, None
        # A cell that is empty or starts with a space or "#", as "#N/A" does, needs the full checks.
        if self._is_plain and type(cell) is str and cell[:1] not in " #" and not sign:
            with suppress(InvalidValue):  # the usual case, at a third of the cost
                return self._parser.parse(self._datatype, cell)
        name = self._name
        raw = {name: _shaped(self._field, cell)}
        if sign:
            raw[currency_column(name)] = sign
        values = self.clean_object({name: self._field}, raw)
        del self.rejections[MAX_REJECTIONS:]
        return values.get(name, UNREAD), values.get(currency_column(name), UNREAD)


def is_filled(value: Any) -> bool:
    """Return True for a value that was read and is not null, blank or empty."""
    if isinstance(value, str):
        return not is_blank(value)
    return value is not None and value is not UNREAD and value not in ([], {})


def with_nulls(values: list[Any]) -> list[Any]:
    """Return the values with None in place of UNREAD."""
    return [None if value is UNREAD else value for value in values]


def are_clean(cells: list[Any]) -> bool:
    """Return True if all cells are texts that need no cleaning, as those of most columns are."""
    if set(map(type, cells)) - {str, type(None)}:
        return False
    joined = "|".join(["", *filter(None, cells), ""])
    # No cell has double spaces or a space at either end, or starts with "#", as "#N/A" does.
    return joined.isprintable() and not any(part in joined for part in ("  ", " |", "| ", "|#"))


def common_value(values: Any) -> Any:
    """Return the value that all items of a list share, or None. Anything else passes through."""
    if not isinstance(values, list):
        return values
    return values[0] if values and all(value == values[0] for value in values) else None


def _shaped(field: Field, value: Any) -> Any:
    """Shape a value as the cleaner takes it, so that an object has only its declared parts.

    For a field of one value, a list whose items are all equal gives that item. Each part of an
    object is read by its `path`, or else by its exact name, or else by a similar name.
    """
    if isinstance(value, list):
        items = [_shaped(field, item) for item in value if item is not None]
        if field.many:
            return items
        if common_value(items) is not None:
            return items[0]
        return items or None
    if not (field.fields and isinstance(value, dict)):
        return value
    parts = {}
    for name, part in field.fields.items():
        named = (path for group in paths_named(name, key_paths([value])) for path in group)
        path = part.path or (None if name in value else next(named, None))
        parts[name] = _shaped(part, search(path, value) if path else value.get(name))
    return parts


def proven_notation(
    cells: Sequence[object], known: Notation | None, *, is_integer: bool, machine: bool
) -> Notation:
    """Return the notation that a column's values prove, with any gaps filled from `known`.

    `known` is the column's notation on other pages or visits. `machine` says that a program wrote
    the values, so a dot may be a decimal point whatever the language.
    """
    own = notation_of(cells).otherwise(known or Notation())
    if known and known.unit:
        own = own._replace(unit=known.unit)  # otherwise the stored values would change meaning
    if is_integer and known is None and not own.decimal_mark:
        # The column was declared as whole numbers, so a mark in it groups thousands.
        marks = set(ambiguous_marks(cells)) - ({"."} if machine else set())
        other_marks = ("," if mark == "." else "." for mark in marks)
        return own._replace(decimal_mark=unanimous_finding(other_marks))
    return own


def table_notation(columns: Sequence[Sequence[object]]) -> Notation:
    """Return what all of a table's columns of amounts and dates agree on."""
    found = []
    for cells in columns:
        # Use a column only if each of its cells that has digits is an amount or a date. In a digit
        # pattern, every digit but a leading zero is 1.
        with_digits = (shape for shape in digit_patterns(short_texts(cells)) if "1" in shape)
        if all(map(_FIGURE.fullmatch, with_digits)):
            found.append(notation_of(cells))
    mark = unanimous_finding(each.decimal_mark for each in found)
    order = unanimous_finding(each.date_order for each in found)
    # DISPUTED means that the columns disagree, and then the table settles nothing.
    return Notation(mark.strip(DISPUTED), order.strip(DISPUTED))


def column_parser(
    page: Page,
    path: str,
    cells: Sequence[object],
    proven: Notation,
    of_table: Notation,
    *,
    machine: bool,
) -> ColumnParser:
    """Return the parser for a column, whose own values prove the notation `proven`.

    What they leave open is settled by the source's `context`, then by the table's other columns
    (`of_table`), then by the page's language, and last by what is usual in the page's format.
    """
    locale = page.locale
    if {"gmt", "utc"} & set(name_of(path).split()):
        locale = replace(locale, timezone="UTC")
    notation = proven
    if not (page.context.get("language") or page.context.get("country")):
        notation = notation.otherwise(of_table)
        if not (notation.decimal_mark or locale.language):
            notation = notation._replace(decimal_mark=_usual_mark(page, cells, machine))
    return ColumnParser(cells, locale, notation, machine=machine)


def _usual_mark(page: Page, cells: Sequence[object], machine: bool) -> str:
    """Return the decimal mark to assume for 1,200 and 1.200 when the language is unknown.

    It is "" if there is none to assume, and DISPUTED if such numbers must be refused as ambiguous.
    """
    # Each mark of such numbers maps to True if they all stand alone, with no currency or unit.
    marks = ambiguous_marks(cells)
    if page.format == "feed":
        return "."
    if marks.get(".") is False and machine:
        return DISPUTED  # "1.799 EUR" may be a program's number or a person's
    if "," in marks and page.format == "csv" and page.part(csv_delimiter) == ";":
        return DISPUTED  # spreadsheets write semicolons where the comma is the decimal mark
    # Bare numbers such as 1,200 are thousands, unless the page's country may say otherwise.
    return "." if marks == {",": True} and not page.locale.region else ""
