"""Decide how each column of a page writes its numbers and dates."""

import re
from collections.abc import Sequence
from dataclasses import replace

from extraction_pipeline.common.values.columns_columns import (
    ColumnParser,
    Notation,
    ambiguous_marks,
    digit_patterns,
    notation_of,
    short_texts,
    unanimous_finding,
)
from extraction_pipeline.common.values.locales import DISPUTED
from extraction_pipeline.extraction.paths.names import name_of
from extraction_pipeline.page import Page
from extraction_pipeline.page.formats import csv_delimiter

# An amount or a date, as opposed to a text that has a number in it.
_FIGURE = re.compile(r"\W{0,3}[01][01\W]*(?: ?[A-Z]{3})?")


def proven_notation(
    cells: Sequence[object], known: Notation | None, *, is_integer: bool, machine: bool
) -> Notation:
    """Return what a column's values show, and else what they showed on other pages or visits."""
    own = notation_of(cells).otherwise(known or Notation())
    if known and known.unit:
        own = own._replace(unit=known.unit)  # or stored values would change their meaning
    if is_integer and known is None and not own.decimal_mark:
        # The column was declared as whole numbers, so a mark in it groups thousands.
        marks = set(ambiguous_marks(cells)) - ({"."} if machine else set())
        return own._replace(
            decimal_mark=unanimous_finding(".,".replace(mark, "") for mark in marks)
        )
    return own


def table_notation(columns: Sequence[Sequence[object]]) -> Notation:
    """Return what all of a table's columns of amounts and dates agree on."""
    found = [
        notation_of(cells)
        for cells in columns
        if all(
            _FIGURE.fullmatch(shape) for shape in digit_patterns(short_texts(cells)) if "1" in shape
        )
    ]
    mark = unanimous_finding(each.decimal_mark for each in found)
    order = unanimous_finding(each.date_order for each in found)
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
    """Read a column by its own values, the source's context, its neighbours or its page."""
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
    """Say how to read 1,200 and 1.200 where nothing tells the language."""
    marks = ambiguous_marks(cells)
    if page.format == "feed":
        return "."
    if marks.get(".") is False and machine:
        return DISPUTED  # "1.799 EUR" may be a program's number or a person's
    if "," in marks and page.format == "csv" and page.part(csv_delimiter) == ";":
        return DISPUTED  # spreadsheets write semicolons where the comma is the decimal mark
    return "." if marks == {",": True} and not page.locale.region else ""
