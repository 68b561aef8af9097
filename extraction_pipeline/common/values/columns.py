"""Work out a column's notation and type from all of its values together."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import NamedTuple

from extraction_pipeline.common.values.locales import DISPUTED, SIGN_PATTERN, Locale, cldr_locale
from extraction_pipeline.common.values.numbers import (
    NUMERAL_PATTERN,
    exceeds_float_precision,
    read_numeral,
    with_cents,
)
from extraction_pipeline.common.values.results import (
    FoundValue,
    InvalidValue,
    ParsedValue,
    VagueValue,
)
from extraction_pipeline.common.values.text import to_ascii_forms
from extraction_pipeline.common.values.types import FIELD_TYPES, PRICE, FieldType

# Parse a column as a whole, so that its clear values settle the ambiguous ones.
# --------------------------------------------------------------------------------------------------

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


class StoredNumber(str):
    """Mark a text as a number that was stored as one, as in a workbook. Its point is decimal."""


class Notation(NamedTuple):
    """Describe how a column is written. A part is empty if no cell gives evidence for it."""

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
    """Infer a column's notation from its cells.

    One clear value decides for the whole column: 13/02/2026 shows that the day comes first.
    """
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
            map(_date_order_in, _SHORT_DATE.findall("\n".join(set(texts))) if has_dates else ())
        ),
        max(sorted(units), key=units.__getitem__, default=""),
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
        read_numeral(numeral, lambda _: None)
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


# Find the narrowest type that every value of a column has. In doubt, it is text.
# --------------------------------------------------------------------------------------------------

# To test a type, parse this many distinct values, and then one value of each shape among the rest.
PARSED_VALUES = 2_000
MAX_PHRASE_LENGTH = 60
LETTERS_BESIDE_PRICE = 3  # as in "ab 5 €"
LETTERS_BESIDE_DATE = 10

# A placeholder for a missing value.
_GAP = re.compile(r"[-–—?]{1,3}|\.{2,3}|n/?a|n\.a\.|nan|null|\\N", re.IGNORECASE)
_SPREADSHEET_ERROR = re.compile(r"#(?:DIV/0!|N/A|[A-Z]+[!?]|#{3,})")
# A whole number: "1200", "1,200" or the Indian "1,20,000". It excludes codes, which have a leading
# zero or over 18 digits, and phone numbers, whose digits are grouped in other ways.
_WHOLE = r"0|[1-9]\d{0,17}|[1-9]\d{0,2}(?:[.,' ]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3}"
_NUMBER = re.compile(rf"[-+]?(?:(?:{_WHOLE})(?:[.,]\d+(?:[eE][-+]?\d+)?)?|\.\d+)")
# "+4930123456" or "192.168.100.200".
_PHONE_OR_IP = re.compile(r"\+\d{9,}|\d{1,3}(?:\.[012]\d\d){3}")
# A year from 1500 to 2099, or a date with a short year: "1/2/26", "01.02.26".
_YEAR = re.compile(r"(?<!\d)(?:1[5-9]|20)\d\d(?!\d)|\d/\d\d?/\d\d|^\d\d([.-])\d\d\1\d\d$")
_TIME = re.compile(r"\d:\d\d")
_ADDRESS = re.compile(r"https?://\S+")
# Unlike _ALL_DIGITS_TO_ONES, this keeps every zero, so "100" and "123" are different shapes.
_NONZERO_DIGITS_TO_ONES = str.maketrans("23456789", "1" * 8)
_NUMBER_TYPE = FIELD_TYPES["number"]


class HeadingHints(NamedTuple):
    """Say what a column's heading suggests that it holds."""

    code: bool = False
    money: bool = False
    stock: bool = False
    address: bool = False


class ColumnType(NamedTuple):
    """Name a column's inferred type, with the reason if an ambiguity left it as text."""

    name: str
    doubt: str = ""  # why a column of numbers or dates is text, with the key that settles it


def is_missing_marker(value: object) -> bool:
    """Return True for what a table has in place of a number or a date that it lacks."""
    return isinstance(value, str) and bool(_GAP.fullmatch(value.strip()))


def is_spreadsheet_error(value: object) -> bool:
    """Return True for a spreadsheet's error text, such as `#DIV/0!`."""
    return isinstance(value, str) and bool(_SPREADSHEET_ERROR.fullmatch(value))


def infer_type(cells: Sequence[object], parser: ColumnParser, hints: HeadingHints) -> ColumnType:
    """Infer the type of a column whose cells are texts, or the numbers and booleans of JSON."""
    if len(cells) > PARSED_VALUES:
        # A long column of names or codes is known to be text from its first values.
        first = cells[:PARSED_VALUES]
        is_varied = len(set(map(str, first))) == len(first)
        if is_varied and (kind := infer_type(first, parser, hints)) == ColumnType("text"):
            return kind
    are_texts = set(map(type, cells)) <= {str, type(None)}
    distinct = dict.fromkeys(map(_cell_text, dict.fromkeys(cells) if are_texts else cells))
    texts = [
        text
        for text in distinct
        if text and not (is_missing_marker(text) or is_spreadsheet_error(text))
    ]
    if not texts:
        return ColumnType("price" if hints.money and not hints.code else "text")
    if all(map(_ADDRESS.fullmatch, texts)) or (
        hints.address and all(text.startswith(("/", "http")) for text in texts)
    ):
        return ColumnType("url")
    if max(map(len, texts)) > MAX_PHRASE_LENGTH:
        return ColumnType("text")
    column = _Column(texts, parser, hints)
    try:
        name = (hints.stock and column.flags()) or column.amounts() or column.dates()
        return ColumnType(name or column.flags() or "text")
    except _Ambiguous as doubt:
        return ColumnType("text", str(doubt))


class _Ambiguous(Exception):
    """Signal that the column has a type, but some value of it can be read in two ways."""


class _Column:
    """Try each kind of type on a sample of a column's distinct texts."""

    def __init__(self, texts: list[str], parser: ColumnParser, hints: HeadingHints) -> None:
        self._all, self._parser, self._hints = texts, parser, hints
        self._locale = parser.locale
        self._texts = texts[:PARSED_VALUES] + _one_of_each_shape(texts[PARSED_VALUES:])

    def amounts(self) -> str | None:
        """Return the name of the numeric type that fits the column, or None."""
        if self._hints.code:
            return None
        # A column of prices may have a few "on request" in it.
        figures = [text for text in self._texts if any(map(str.isdigit, text))]
        # Over half of a money column must have digits, and all of any other column.
        least = len(self._texts) / 2 if self._hints.money else len(self._texts) - 1
        if len(figures) <= least or all(text.startswith("(") for text in figures):
            return None
        try:
            bare = [self._parser.bare_text(_NUMBER_TYPE, text) for text in figures]
        except InvalidValue:
            return None
        plain = [text for text in bare if _NUMBER.fullmatch(text)]
        is_money = self._hints.money or 2 * len(plain) < len(bare)
        if is_money and all(_NUMBER.fullmatch(text) or self._is_money(text) for text in bare):
            return "price" if self._parsed("price", figures) else None
        bare = [text.removesuffix(self._parser.unit).strip() for text in bare]
        if not all(map(_NUMBER.fullmatch, bare)) or all(map(_PHONE_OR_IP.fullmatch, bare)):
            return None
        if len(figures) < len(self._texts) or not (numbers := self._parsed("number", figures)):
            return None
        # The numeral 1,200 has a mark and is whole, while 12.0 is meant to have decimals.
        digits = [int(re.sub(r"\D", "", text)) for text in bare]
        if all(abs(number) == float(own) for number, own in zip(numbers, digits, strict=True)):
            return "integer" if max(digits) < 2**63 else None
        if _has_versions(self._all):
            return None
        return "decimal" if any(map(exceeds_float_precision, bare)) else "number"

    def dates(self) -> str | None:
        """Return "date" or "datetime" if the column holds dates, or else None."""
        texts = [self._parser.bare_text(FIELD_TYPES["date"], text) for text in self._texts]
        dated = [text for text in texts if _YEAR.search(text)]
        if not all(map(self._is_age, (text for text in texts if not _YEAR.search(text)))):
            return None
        kind = "datetime" if any(map(_TIME.search, dated)) else "date"
        if not dated:
            return kind if any(self._parses("date", text) for text in texts) else None
        if not all(text[0].isdigit() or " " in text for text in dated):
            return None
        if not self._parsed(kind, dated):
            return None
        # Allow only one fixed phrase beside the dates. Words that differ by row would be lost.
        # Words that differ from row to row, as in a title, would be lost.
        beside = {self._words_around_date(kind, text) for text in dated}
        return kind if len(beside - {""}) <= 1 and None not in beside else None

    def flags(self) -> str | None:
        """Return "boolean" if the column holds yes and no, or else None.

        A single letter or digit may be a grade, and "available" one state among many.
        """
        texts = [text.lower() for text in self._texts]
        lexicon = self._locale.lexicon
        if not (flags := self._parsed("boolean", texts)):
            return None
        if self._hints.stock:
            return "boolean"
        if any(len(text) == 1 and text.isalnum() for text in texts):
            return None
        concepts = ("yes", "no", "in_stock", "sold_out")
        is_plain = all(any(lexicon[each].fullmatch(text) for each in concepts) for text in texts)
        is_short = max(map(len, texts)) < 20
        return "boolean" if is_short and (is_plain or len(set(flags)) > 1) else None

    def _parsed(self, kind: str, texts: list[str]) -> list[float] | None:
        """Return the values, or None unless all are of the type. Raises _Ambiguous."""
        values, doubt = [], ""
        for text in texts:
            try:
                values.append(self._parser.parse(FIELD_TYPES[kind], text).value)
            except InvalidValue as error:
                if "is ambiguous" not in str(error):
                    return None
                doubt = doubt or (f"{text} {error}" if str(error).startswith("is") else str(error))
        if doubt:
            raise _Ambiguous(doubt)
        return values

    def _parses(self, kind: str, text: str) -> bool:
        with suppress(InvalidValue):
            return self._parser.parse(FIELD_TYPES[kind], text) is not None
        return False

    def _is_age(self, text: str) -> bool:
        """Return True for "3 days ago", and for "30+ days ago", which names no day."""
        if any(FIELD_TYPES["date"].find(text, self._locale)) or not any(map(str.isalpha, text)):
            return False
        try:
            self._parser.parse(FIELD_TYPES["date"], text)
        except InvalidValue as error:
            return isinstance(error, VagueValue)
        return True

    def _is_money(self, text: str) -> bool:
        # Replace the digits by 1, because `find` skips ambiguous amounts such as "1.234 €".
        probe = re.sub(NUMERAL_PATTERN, "1", text)
        found = next(PRICE.find(probe, self._locale), None)
        if not found or not found.currency or found.end - found.start < 2:
            return False
        rest = _text_around(probe, found)
        return (
            not any(map(str.isdigit, rest)) and sum(map(str.isalpha, rest)) <= LETTERS_BESIDE_PRICE
        )

    def _words_around_date(self, kind: str, text: str) -> str | None:
        """Return the words around a date, without weekdays. None means that there is much more."""
        found = next(FIELD_TYPES[kind].find(text, self._locale), None)
        rest = _text_around(text, found) if found else text
        weekdays = _weekdays(self._locale.primary_language)
        words = "".join(w for w in re.findall(r"[^\W_]+", rest.lower()) if w not in weekdays)
        return None if any(map(str.isdigit, words)) or len(words) > LETTERS_BESIDE_DATE else words


def _cell_text(cell: object) -> str:
    """Return a cell as text, marking a JSON number as a StoredNumber."""
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, int | float | Decimal):
        return StoredNumber(f"{Decimal(str(cell)):f}")
    if isinstance(cell, StoredNumber):
        return cell
    return "" if cell is None else " ".join(str(cell).split())


def _one_of_each_shape(texts: list[str]) -> list[str]:
    return list({text.translate(_NONZERO_DIGITS_TO_ONES): text for text in texts}.values())


def _has_versions(texts: Collection[str]) -> bool:
    """Return True if texts such as 1.1 and 1.10 would become one number."""
    known = set(texts)
    return any(
        text.endswith("0") and re.fullmatch(r"\d+\.[1-9]\d*", text) and text.rstrip("0") in known
        for text in texts
    )


def _text_around(text: str, found: FoundValue) -> str:
    return f"{text[: found.start]} {text[found.end :]}"


@lru_cache(maxsize=64)
def _weekdays(language: str) -> frozenset[str]:
    readers = filter(None, map(cldr_locale, {language, "en"}))
    return frozenset(
        name.lower().rstrip(".")
        for reader in readers
        for width in ("wide", "abbreviated")
        for name in reader.days["format"][width].values()
    )
