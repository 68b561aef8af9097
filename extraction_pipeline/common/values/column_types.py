"""Find the narrowest type that every value of a column has. In doubt, the type is text.

`add` and `inspect_page` use this for each column of a table. "1,200" and "950" give `integer`,
"$5" and "on request" under the heading "Price" give `price`, and "007" gives `text`, because a
number would lose its zeros.
"""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from extraction_pipeline.common.values.columns import (
    ColumnParser,
    StoredNumber,
    is_missing_marker,
    is_spreadsheet_error,
)
from extraction_pipeline.common.values.locales import cldr_locale
from extraction_pipeline.common.values.numbers import NUMERAL_PATTERN, exceeds_float_precision
from extraction_pipeline.common.values.results import FoundValue, InvalidValue, VagueValue
from extraction_pipeline.common.values.types import FIELD_TYPES, PRICE

# To test a type, parse this many distinct values, and then one value of each shape among the rest.
PARSED_VALUES = 2_000
MAX_PHRASE_LENGTH = 60
LETTERS_BESIDE_PRICE = 3  # as in "ab 5 €"
LETTERS_BESIDE_DATE = 10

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
# Reduces a text to its shape. Zeros are kept, so "007" and "123" have different shapes.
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


def infer_type(cells: Sequence[object], parser: ColumnParser, hints: HeadingHints) -> ColumnType:
    """Infer the type of a column whose cells are texts, or the numbers and booleans of JSON.

    `parser` knows how the column writes numbers and dates, and `hints` come from its heading.
    """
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
        # Under a heading about stock, yes and no are tried first, since 1 and 0 are numbers too.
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
        too_few = len(self._texts) / 2 if self._hints.money else len(self._texts) - 1
        # Numbers that are all in brackets, such as "(12)", are not read as negative amounts.
        if len(figures) <= too_few or all(text.startswith("(") for text in figures):
            return None
        try:
            # `bare_text` drops the marks of footnotes, and turns "(5)" into "-5".
            bare = [self._parser.bare_text(_NUMBER_TYPE, text) for text in figures]
        except InvalidValue:
            return None
        plain = [text for text in bare if _NUMBER.fullmatch(text)]
        # With no hint from the heading, it may be money if most values are more than a bare number.
        is_money = self._hints.money or 2 * len(plain) < len(bare)
        if is_money and all(_NUMBER.fullmatch(text) or self._is_money(text) for text in bare):
            return "price" if self._parsed("price", figures) else None
        bare = [text.removesuffix(self._parser.unit).strip() for text in bare]
        if not all(map(_NUMBER.fullmatch, bare)) or all(map(_PHONE_OR_IP.fullmatch, bare)):
            return None
        if len(figures) < len(self._texts) or not (numbers := self._parsed("number", figures)):
            return None
        # A number is whole if it equals its digits without any mark. So "1,200" is, as 1200, while
        # "12.0" is not 120, and is meant to have decimals.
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
        # A single word that starts with a letter, such as "INV-2026-02-13", is a code.
        if not all(text[0].isdigit() or " " in text for text in dated):
            return None
        if not self._parsed(kind, dated):
            return None
        # Allow only one fixed phrase beside the dates. Words that differ by row would be lost.
        beside = {self._words_around_date(kind, text) for text in dated}
        return kind if len(beside - {""}) <= 1 and None not in beside else None

    def flags(self) -> str | None:
        """Return "boolean" if the column holds yes and no, or else None.

        Single letters or digits do not count, since they may be grades. Nor does a column that says
        only "available", since that may be one state among many.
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
        # Phrases that only contain such a word count if the column has both a yes and a no.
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
                # A message that starts with "is" does not name its value, so put the text first.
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
        """Return True for one amount with a currency, and at most a very short word beside it."""
        # Replace the digits by 1, because `find` skips ambiguous amounts such as "1.234 €".
        probe = re.sub(NUMERAL_PATTERN, "1", text)
        found = next(PRICE.find(probe, self._locale), None)
        # A match of one character is the "1" alone, with no currency written beside it.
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
