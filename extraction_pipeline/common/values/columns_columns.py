"""Parses a column as a whole, so that its clear values settle the ambiguous ones."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from extraction_pipeline.common.values.locales import DISPUTED, Locale
from extraction_pipeline.common.values.locales_currencies import SIGN_PATTERN
from extraction_pipeline.common.values.numbers_numerals import (
    NUMERAL_PATTERN,
    read_numeral,
    with_cents,
)
from extraction_pipeline.common.values.results import InvalidValue, ParsedValue
from extraction_pipeline.common.values.text import to_ascii_forms
from extraction_pipeline.common.values.types import FIELD_TYPES, FieldType

MAX_CELL_LENGTH = 60  # of one that shows how its column is written
MAX_DAY_OF_MONTH = 31
MONTHS = 12
RAISED_DIGITS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
# Units of measure. Two different ones in a column mean that its numbers cannot be compared.
UNITS = "% ‰ mg g kg t oz lb lbs ml cl l L mm cm m km ft mi m² km² m³ ha °C °F W kW kWh MB GB TB"

_ALL_DIGITS_TO_ONES = str.maketrans("023456789", "1" * 9)
_LEADING_ZERO = re.compile(r"0(?<![0-9.,' ]0)|0(?<=[^0-9][.,' ]0)")
_NUMERAL = re.compile(NUMERAL_PATTERN)
_SHORT_DATE = re.compile(r"^\D{0,12}?(\d\d?)([-/.]) ?(\d\d?)\2 ?(?:\d\d){1,2}(?![\d./-])", re.M)
_UNIT = re.compile(rf"(?<=\d) ?({'|'.join(UNITS.split())})$")
_NOTE_MARK = re.compile(rf"(?<![a-z])(?: ?(?:[{RAISED_DIGITS}],?|[*†‡]|\[\w{{1,3}}\]))+(?!\d)")
_RAISED_CENTS = re.compile(rf"(?<![\d.,])(\d+|\d{{1,3}}(?:[., ]\d{{3}})+)([{RAISED_DIGITS}]{{2}})")
_FROM_RAISED = str.maketrans(RAISED_DIGITS, "0123456789")
_PLAIN_INTEGER = re.compile("[0-9]{1,18}")
_PLAIN = re.compile("[-$€£0-9.,:/T]*[0-9]")
_BRACKETED = re.compile(r"(\D{0,4}?) ?\(([^()]*\d[^()]*)\) ?(\D{0,4})")
_TRAILING_MINUS = re.compile(r"(\D{0,4}\d[\d.,' ]*(?<=\d))-( \D{1,3})?")


class StoredNumber(str):
    """Mark a text as a number that was stored as one, as in a workbook. Its point is decimal."""


class Notation(NamedTuple):
    """Describe how a column is written. A part is empty where nothing shows it."""

    decimal_mark: str = ""
    date_order: str = ""
    unit: str = ""

    def otherwise(self, other: "Notation") -> "Notation":
        """Take from another notation the parts that this one lacks."""
        return Notation(*(own or theirs for own, theirs in zip(self, other, strict=True)))

    def applied_to(self, locale: Locale) -> Locale:
        """Return the locale with this notation's decimal mark and date order."""
        return replace(locale, decimal_mark=self.decimal_mark, date_order=self.date_order)


def notation_of(cells: Collection[object]) -> Notation:
    """Return what a column's own texts show: 13/02/2026 puts the day first in all of them."""
    texts = short_texts(cells)
    shapes = digit_patterns(set(texts))
    numerals = (own[0] for own in map(_NUMERAL.findall, shapes) if len(own) == 1)
    stored = [cell for cell in cells if type(cell) is StoredNumber]
    measured = stored + (texts if any(map(_UNIT.search, shapes)) else [])
    units = Counter(found[1] for found in map(_UNIT.search, measured) if found)
    has_dates = any(map(_SHORT_DATE.match, shapes))
    return Notation(
        unanimous_finding(map(_decimal_mark_in, numerals)),
        unanimous_finding(
            map(_order_in, _SHORT_DATE.findall("\n".join(set(texts))) if has_dates else ())
        ),
        max(sorted(units), key=units.__getitem__, default=""),
    )


def column_locale(cells: Collection[object], locale: Locale) -> Locale:
    """Return the locale in which to read each of a column's values."""
    return notation_of(cells).applied_to(locale)


def unanimous_finding(findings: Iterable[str]) -> str:
    """Return the one finding, DISPUTED if there are several, or an empty text if there is none."""
    distinct = set(findings) - {""}
    return DISPUTED if len(distinct) > 1 else "".join(distinct)


def short_texts(cells: Iterable[object]) -> list[str]:
    """Return the cells that may show how people write a column's numbers or dates."""
    return [cell for cell in cells if type(cell) is str and len(cell) <= MAX_CELL_LENGTH]


def digit_patterns(texts: Collection[str]) -> set[str]:
    """Return the texts with every digit but a leading zero as 1. A long column has few of these."""
    joined = _LEADING_ZERO.sub("\0", to_ascii_forms("\x01".join(texts)))
    return set(joined.translate(_ALL_DIGITS_TO_ONES).replace("\0", "0").split("\x01")) - {""}


def ambiguous_marks(cells: Iterable[object]) -> dict[str, bool]:
    """Return the marks of numbers such as 1.234, and for each whether it only occurs bare."""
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
        """Prepare to parse a column. With `reads_accounts`, an amount in brackets is negative."""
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
        return self._mostly_raises_cents or bool(
            re.search(SIGN_PATTERN, text.translate(_FROM_RAISED))
        )

    @cached_property
    def _mostly_raises_cents(self) -> bool:
        """Tell cents from the marks of footnotes, which stand on only a few values."""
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
        read_numeral(numeral, lambda _: None)
    except InvalidValue:
        return ""
    if not marks:
        return ""
    return marks[-1] if marks.count(marks[-1]) == 1 else ".,".replace(marks[-1], "")


def _order_in(date: tuple[str, str, str]) -> str:
    first, second = int(date[0]), int(date[2])
    if not min(first, second) <= MONTHS < max(first, second) <= MAX_DAY_OF_MONTH:
        return ""
    return "d" if first > MONTHS else "M"
