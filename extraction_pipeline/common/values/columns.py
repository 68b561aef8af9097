"""Parse a column as a whole, so that its clear values settle the ambiguous ones.

"1.299" alone may be just over one, or over a thousand. If "24,90" is in the same column, then the
comma is the decimal mark, and "1.299" is 1299. `notation_of` finds such facts in a column's cells,
and a `ColumnParser` reads each cell by them. Tables and the selectors of listings both use this.

A part of a notation is DISPUTED if some cells prove one way of writing and others prove another.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from extraction_pipeline.common.values.locales import DISPUTED, SIGN_PATTERN, Locale
from extraction_pipeline.common.values.numbers import NUMERAL_PATTERN, read_numeral, with_cents
from extraction_pipeline.common.values.results import InvalidValue, ParsedValue
from extraction_pipeline.common.values.text import to_ascii_forms
from extraction_pipeline.common.values.types import FIELD_TYPES, FieldType

MAX_CELL_LENGTH = 60  # longer cells are ignored when working out a column's notation
MAX_DAY_OF_MONTH = 31
MONTHS = 12
RAISED_DIGITS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
# Units of measure. Two different ones in a column mean that its numbers cannot be compared.
UNITS = "% ‰ mg g kg t oz lb lbs ml cl l L mm cm m km ft mi m² km² m³ ha °C °F W kW kWh MB GB TB"

# Reduces a number to its shape: "24,90" becomes "11,11". `digit_patterns` protects leading zeros.
_ALL_DIGITS_TO_ONES = str.maketrans("023456789", "1" * 9)
# A zero that starts a number, as in "0,125" or "ab 0,5", but not in "10" or "1,05".
_LEADING_ZERO = re.compile(r"0(?<![0-9.,' ]0)|0(?<=[^0-9][.,' ]0)")
_NUMERAL = re.compile(NUMERAL_PATTERN)
# "13/02/2026" or "Fri 13.2.26". The groups are the first number, the separator and the second.
_SHORT_DATE = re.compile(r"^\D{0,12}?(\d\d?)([-/.]) ?(\d\d?)\2 ?(?:\d\d){1,2}(?![\d./-])", re.M)
_UNIT = re.compile(rf"(?<=\d) ?({'|'.join(UNITS.split())})$")  # the "kg" of "12 kg"
# The footnote mark in "120¹", "120*" or "120 [a]", but not the "²" of "m²".
_NOTE_MARK = re.compile(rf"(?<![a-z])(?: ?(?:[{RAISED_DIGITS}],?|[*†‡]|\[\w{{1,3}}\]))+(?!\d)")
# "12⁹⁹" or "1.299⁰⁰".
_RAISED_CENTS = re.compile(rf"(?<![\d.,])(\d+|\d{{1,3}}(?:[., ]\d{{3}})+)([{RAISED_DIGITS}]{{2}})")
_FROM_RAISED = str.maketrans(RAISED_DIGITS, "0123456789")
_PLAIN_INTEGER = re.compile("[0-9]{1,18}")
# A value with no footnote mark, unit or brackets to remove: "$1,299.00" or "2026-02-13T09:30".
_PLAIN = re.compile("[-$€£0-9.,:/T]*[0-9]")
# A negative amount in accounting: "(1,200)" or "$ (5.00)".
_BRACKETED = re.compile(r"(\D{0,4}?) ?\(([^()]*\d[^()]*)\) ?(\D{0,4})")
_TRAILING_MINUS = re.compile(r"(\D{0,4}\d[\d.,' ]*(?<=\d))-( \D{1,3})?")  # "1.200,50-" or "12- €"
# A placeholder for a missing value: "-", "...", "n/a" or "NULL".
_GAP = re.compile(r"[-–—?]{1,3}|\.{2,3}|n/?a|n\.a\.|nan|null|\\N", re.IGNORECASE)
_SPREADSHEET_ERROR = re.compile(r"#(?:DIV/0!|N/A|[A-Z]+[!?]|#{3,})")  # "#REF!" or "###"


class StoredNumber(str):
    """Mark a text as a number that was stored as one, as in a workbook. Its point is decimal."""


class Notation(NamedTuple):
    """Describe how a column is written. A part is empty if no cell gives evidence for it."""

    decimal_mark: str = ""  # "." or ","
    date_order: str = ""  # "d" if the day comes first, and "M" if the month does
    unit: str = ""  # the commonest one, such as "kg"

    def otherwise(self, other: "Notation") -> "Notation":
        """Take from another notation the parts that this one lacks."""
        return Notation(*(own or theirs for own, theirs in zip(self, other, strict=True)))

    def applied_to(self, locale: Locale) -> Locale:
        """Return the locale with this notation's decimal mark and date order."""
        return replace(locale, decimal_mark=self.decimal_mark, date_order=self.date_order)


def is_missing_marker(value: object) -> bool:
    """Return True for what a table has in place of a number or a date that it lacks."""
    return isinstance(value, str) and bool(_GAP.fullmatch(value.strip()))


def is_spreadsheet_error(value: object) -> bool:
    """Return True for a spreadsheet's error text, such as `#DIV/0!`."""
    return isinstance(value, str) and bool(_SPREADSHEET_ERROR.fullmatch(value))


def notation_of(cells: Collection[object]) -> Notation:
    """Infer a column's notation from its cells.

    One clear value decides for the whole column: 13/02/2026 shows that the day comes first.
    """
    texts = short_texts(cells)
    shapes = digit_patterns(set(texts))
    # Only a cell with exactly one number gives evidence of the decimal mark.
    numerals = (own[0] for own in map(_NUMERAL.findall, shapes) if len(own) == 1)
    stored = [cell for cell in cells if type(cell) is StoredNumber]
    # Searching every text is slow, so units and dates are looked for only if some shape has one.
    measured = stored + (texts if any(map(_UNIT.search, shapes)) else [])
    units = Counter(found[1] for found in map(_UNIT.search, measured) if found)
    has_dates = any(map(_SHORT_DATE.match, shapes))
    dates = _SHORT_DATE.findall("\n".join(set(texts))) if has_dates else []
    return Notation(
        decimal_mark=unanimous_finding(map(_decimal_mark_in, numerals)),
        date_order=unanimous_finding(map(_date_order_in, dates)),
        unit=max(sorted(units), key=units.__getitem__, default=""),
    )


def unanimous_finding(findings: Iterable[str]) -> str:
    """Return the one finding, DISPUTED if there are several, or an empty text if there is none."""
    distinct = set(findings) - {""}
    return DISPUTED if len(distinct) > 1 else "".join(distinct)


def short_texts(cells: Iterable[object]) -> list[str]:
    """Return the cells that may show how people write a column's numbers or dates."""
    return [cell for cell in cells if type(cell) is str and len(cell) <= MAX_CELL_LENGTH]


def digit_patterns(texts: Collection[str]) -> set[str]:
    """Return the distinct shapes of the texts: every digit but a leading zero becomes 1.

    Even a long column has few shapes, so they are much quicker to examine than its cells.
    """
    # All texts are translated at once. "\x01" separates them, and "\0" stands for a leading zero.
    joined = _LEADING_ZERO.sub("\0", to_ascii_forms("\x01".join(texts)))
    return set(joined.translate(_ALL_DIGITS_TO_ONES).replace("\0", "0").split("\x01")) - {""}


def ambiguous_marks(cells: Iterable[object]) -> dict[str, bool]:
    """Return the separators in numbers such as 1.234, which may be decimal marks or not.

    A separator maps to True if each such number is a whole cell, with no currency, unit or words.
    """
    marks: dict[str, bool] = {}
    for shape in digit_patterns(set(short_texts(cells))):
        for numeral in _NUMERAL.findall(shape):
            if found := re.fullmatch(r"1{1,3}([.,])111", numeral):
                marks[found[1]] = marks.get(found[1], True) and shape.lstrip("-+") == numeral
    return marks


class ColumnParser:
    """Parse the values of one column of a table, in the light of all of them."""

    def __init__(
        self,
        cells: Collection[object],
        locale: Locale,
        notation: Notation,
        *,
        machine: bool,
        reads_accounts: bool = True,
    ) -> None:
        """Prepare to parse a column.

        `machine` means that the cells were written for programs, as in JSON, so "1.015" has a
        decimal point whatever the locale. With `reads_accounts`, "(12.50)" and "12.50-" are
        negative, as in accounting.
        """
        self._reads_accounts = reads_accounts
        self.locale = notation.applied_to(locale)
        self._cells = cells
        self.unit = notation.unit
        self._machine = machine

    def parse(self, datatype: FieldType, raw: object) -> ParsedValue:
        """Parse one cell. Raises InvalidValue.

        An integer column also takes a fraction, which is returned as a number.
        """
        if datatype.name == "integer" and type(raw) is str and _PLAIN_INTEGER.fullmatch(raw):
            return ParsedValue(int(raw))  # the usual case, at a tenth of the cost
        if not (datatype.is_numeric or datatype.is_temporal):
            return datatype.parse(raw, self.locale, machine=self._machine)
        locale, machine = self.locale, self._machine
        if isinstance(raw, StoredNumber):
            locale, machine = replace(locale, decimal_mark="."), True
        elif isinstance(raw, str):
            raw = raw if _PLAIN.fullmatch(raw) else self.bare_text(datatype, raw)
            # A column that is known to use decimal commas was not written for programs after all.
            machine = machine and not (datatype.is_numeric and locale.decimal_mark == ",")
        if datatype.name != "integer":
            return datatype.parse(raw, locale, machine=machine)
        number = FIELD_TYPES["number"].parse(raw, locale, machine=machine)
        return datatype.parse(raw, locale, machine=machine) if number.value % 1 == 0 else number

    def bare_text(self, datatype: FieldType, text: str) -> str:
        """Drop the marks of footnotes, and spell a negative amount with a leading minus."""
        text = to_ascii_forms(text).strip()
        if datatype.is_numeric and _RAISED_CENTS.search(text) and self._raises_cents(text):
            text = _RAISED_CENTS.sub(_with_cents, text)
        text = _NOTE_MARK.sub("", text) or text
        if not datatype.is_numeric:
            return text
        if self.unit and (unit := _UNIT.search(text)) and unit[1] != self.unit:
            raise InvalidValue(f"is in {unit[1]}, where its column is in {self.unit}")
        if self._reads_accounts and (found := _BRACKETED.fullmatch(text)) and "-" not in text:
            is_count = datatype.name == "integer" and self._is_all_bracketed
            return text if is_count else f"-{''.join(found.groups())}"
        if self._reads_accounts and (found := _TRAILING_MINUS.fullmatch(text)):
            return f"-{found[1]}{found[2] or ''}"
        return text

    def _raises_cents(self, text: str) -> bool:
        """Return True if raised digits are cents: most cells have two, or this has a currency."""
        return self._mostly_raises_cents or bool(
            re.search(SIGN_PATTERN, text.translate(_FROM_RAISED))
        )

    @cached_property
    def _mostly_raises_cents(self) -> bool:
        """Return True if most cells end in two raised digits. Footnote marks are rarer."""
        texts = list(filter(None, short_texts(self._cells)))
        return 2 * sum(bool(_RAISED_CENTS.search(text)) for text in texts) > len(texts)

    @cached_property
    def _is_all_bracketed(self) -> bool:
        """Tell counts, such as "(12)" and "(3)", from the negative amounts of accounts."""
        return all(map(_BRACKETED.fullmatch, digit_patterns(short_texts(self._cells))))


def _with_cents(found: re.Match[str]) -> str:
    return with_cents(found[1], found[2].translate(_FROM_RAISED))


def _decimal_mark_in(numeral: str) -> str:
    """Return the decimal mark that a numeral proves: 24,90 and 1.200.000 both prove the comma."""
    marks = re.findall("[.,]", numeral)
    try:
        read_numeral(numeral, lambda _: None)  # raises if it is invalid, or ambiguous as 1.234 is
    except InvalidValue:
        return ""
    if not marks:
        return ""
    # A mark that repeats must group thousands, so the other one is the decimal mark.
    return marks[-1] if marks.count(marks[-1]) == 1 else ".,".replace(marks[-1], "")


def _date_order_in(date: tuple[str, str, str]) -> str:
    """Return "d" if the day must come first, "M" if the month must, or "" if it is unclear."""
    first, second = int(date[0]), int(date[2])
    # The order is certain only if one number can be a month and the other only a day.
    if not min(first, second) <= MONTHS < max(first, second) <= MAX_DAY_OF_MONTH:
        return ""
    return "d" if first > MONTHS else "M"
