"""Define the field types: how the values of each are parsed, found, compared and stored."""

import html
import math
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

from extraction_pipeline.common.values.dates import find_dates, parse_date
from extraction_pipeline.common.values.locales import Locale, read_currency
from extraction_pipeline.common.values.numbers import (
    find_quantities,
    format_decimal,
    parse_quantity,
)
from extraction_pipeline.common.values.results import FoundValue, InvalidValue, ParsedValue
from extraction_pipeline.common.values.stock import read_stock
from extraction_pipeline.common.values.text import clean_text, fold, to_ascii_forms
from extraction_pipeline.common.values.urls import clean_url, resolve_url, unescape_url

# A price with two decimals, such as "$24.90" or "24,90 €". It reads the same in any language.
_SIMPLE_PRICE = re.compile(r"([$€£]?) ?(0|[1-9][0-9]{0,14})[.,]([0-9]{2})(?: ?(€))?")
# A number as programs write it: "-12.5" or "1e-3".
_MACHINE_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?")
_TIMESTAMP = re.compile(r"1[0-9]{9}(?:[0-9]{3})?")  # Unix time, in seconds or milliseconds
# What stands in for a missing address, such as "n/a" or "coming soon", would otherwise resolve as a
# relative one.
_NOT_AN_ADDRESS = re.compile(r"n/?a|none|null|undefined|unknown|[-–—#]|[^/.?]* [^/.?]*", re.I)


class FieldType:
    """Define how the values of one type are parsed, found in text, compared and stored."""

    name: str
    hint = ""  # what a model is told to write
    max_length: float = 2_000
    sql_type = ""  # empty for text

    is_text = False  # free text, which is compared without case and may be cut from a longer one
    is_verbatim = False  # a page shows it in the very words in which it is stored
    is_numeric = False
    is_fractional = False  # a number that may have decimals, other than a price
    is_money = False  # it comes with a currency, and has a role such as "former price"
    is_temporal = False
    is_address = False
    is_flag = False
    is_categorical = False  # it has a few possible values, which a page may word in any way
    is_nested = False

    def parse(self, raw: object, locale: Locale, *, machine: bool = False) -> ParsedValue:
        """Read one scalar, leaving `many` and the constraints to the caller.

        `machine` is for markup meant for programs, in which "1.015" has a decimal point.
        """
        if isinstance(raw, str):
            text = clean_text(raw)
        elif isinstance(raw, bool):
            if not self.is_categorical:
                raise InvalidValue(f"is true or false, where the type is {self.name}")
            text = str(raw).lower()
        elif isinstance(raw, int | float | Decimal):
            text, machine = _spell_number(raw), True
        elif isinstance(raw, date):
            text = raw.isoformat()
        else:
            raise InvalidValue("is empty" if raw is None else "is not a single value")
        if not text:
            raise InvalidValue("is empty")
        if len(text) > self.max_length:
            raise InvalidValue(
                f"is longer than {self.max_length:,} characters, where the type is {self.name}"
            )
        if "&" in text and not (self.is_verbatim or self.is_address):
            text = clean_text(html.unescape(text))  # markup that was escaped twice: "1&nbsp;299 €"
        return self._read(text, locale, machine)

    def find(self, text: str, locale: Locale) -> Iterator[FoundValue]:
        """Yield every value of this type in running text, leaving out ambiguous ones.

        Only numbers, prices and dates can be found in this way.
        """
        return iter(())

    def identity(self, value: Any) -> Any:
        """Return a key that is equal for two values that name the same thing."""
        return value

    def to_python(self, value: Any) -> Any:
        """Convert a canonical value to the object that users' code sees."""
        return value

    def to_sql(self, text: str, places: int) -> str:
        """Return the SQL that casts the stored `text` to this type.

        `places` is the number of decimals to keep. It is 0 unless some value has more decimals than
        the type usually has.
        """
        return f"TRY_CAST({text} AS {self.sql_type})" if self.sql_type else text

    def _read(self, text: str, locale: Locale, machine: bool) -> ParsedValue:
        raise NotImplementedError


class TextType(FieldType):
    """Read free text of any length."""

    name = "text"
    max_length = math.inf
    is_text = is_verbatim = True

    def identity(self, value: Any) -> Any:
        """Return the text without differences of case and spacing."""
        return fold(value) if isinstance(value, str) else value

    def _read(self, text: str, locale: Locale, machine: bool) -> ParsedValue:
        return ParsedValue(text)


class NumberType(FieldType):
    """Read a number as a float."""

    name, hint, sql_type = "number", "a number", "DOUBLE"
    is_numeric = is_fractional = True

    def find(self, text: str, locale: Locale) -> Iterator[FoundValue]:
        """Yield every unambiguous amount in running text."""
        for start, end, amount, currency in find_quantities(
            to_ascii_forms(text), self.name, locale
        ):
            if isinstance(amount, Decimal):
                try:
                    yield FoundValue(start, end, *self._canonical(amount, currency, locale))
                except InvalidValue:
                    continue

    def _read(self, text: str, locale: Locale, machine: bool) -> ParsedValue:
        # Bare digits and forms such as "1.5e3" are read in this way whoever wrote them.
        if (machine or text.isdigit() or "e" in text.lower()) and _MACHINE_NUMBER.fullmatch(text):
            return self._canonical(Decimal(text), None, locale)
        return self._canonical(*parse_quantity(text, self.name, locale), locale)

    def _canonical(self, amount: Decimal, currency: str | None, locale: Locale) -> ParsedValue:
        if not math.isfinite(number := float(amount)):
            raise InvalidValue("is too large")
        return ParsedValue(number + 0.0)  # adding zero turns -0.0 into 0.0


class IntegerType(NumberType):
    """Read a whole number that fits in 64 bits."""

    name, hint = "integer", "a whole number"
    is_fractional = False

    def to_sql(self, text: str, places: int) -> str:
        """Return the SQL that casts to BIGINT, or to DOUBLE if some value has decimals."""
        if places:
            return super().to_sql(text, places)
        # A plain cast would round what was once a decimal.
        return rf"TRY_CAST(regexp_extract({text}, '^(-?\d+)(\.0*)?$', 1) AS BIGINT)"

    def _canonical(self, amount: Decimal, currency: str | None, locale: Locale) -> ParsedValue:
        if amount.copy_abs() >= 2**63:
            raise InvalidValue("is too large for a 64-bit integer")
        if amount != amount.to_integral_value():
            raise InvalidValue("is not a whole number")
        return ParsedValue(int(amount))


class DecimalType(NumberType):
    """Read an exact number, which is stored as text."""

    name = "decimal"

    def to_python(self, value: Any) -> Any:
        """Convert the stored text to a Decimal."""
        return Decimal(value)

    def to_sql(self, text: str, places: int) -> str:
        """Return the SQL that casts to DECIMAL, with two places by default."""
        return f"TRY_CAST({text} AS DECIMAL(38, {places or 2}))"

    def _canonical(self, amount: Decimal, currency: str | None, locale: Locale) -> ParsedValue:
        return ParsedValue(format_decimal(amount))


class PriceType(DecimalType):
    """Read an exact amount and its currency."""

    name, hint = "price", "an amount with its currency"
    is_money, is_fractional = True, False

    def _read(self, text: str, locale: Locale, machine: bool) -> ParsedValue:
        if simple := _SIMPLE_PRICE.fullmatch(text):
            sign = simple[1] or simple[4] or locale.currency
            return ParsedValue(
                f"{simple[2]}.{simple[3]}", read_currency(sign, locale) if sign else None
            )
        return super()._read(text, locale, machine)

    def _canonical(self, amount: Decimal, currency: str | None, locale: Locale) -> ParsedValue:
        if not currency and locale.currency:
            currency = read_currency(locale.currency, locale)
        return ParsedValue(format_decimal(amount), currency)


class DateType(FieldType):
    """Read a day, which is stored in ISO 8601 form."""

    name, hint, sql_type = "date", "a date", "DATE"
    is_temporal = True
    has_time = False

    def find(self, text: str, locale: Locale) -> Iterator[FoundValue]:
        """Yield every unambiguous date in running text."""
        for start, end, moment in find_dates(to_ascii_forms(text), locale, with_time=self.has_time):
            if isinstance(moment, datetime):
                yield FoundValue(start, end, self._canonical(moment))

    def to_python(self, value: Any) -> Any:
        """Convert the stored text to a date."""
        return date.fromisoformat(value)

    def _read(self, text: str, locale: Locale, machine: bool) -> ParsedValue:
        if machine and _TIMESTAMP.fullmatch(text):
            moment = datetime.fromtimestamp(int(text[:10]), UTC)
        else:
            moment = parse_date(text, locale, with_time=self.has_time)
        if not 1000 <= moment.year < 3000:
            raise InvalidValue("is a placeholder, not a date")  # such as 0001-01-01 and 9999-12-31
        return ParsedValue(self._canonical(moment))

    def _canonical(self, moment: datetime) -> str:
        return moment.date().isoformat()


class DatetimeType(DateType):
    """Read a date and time, which is stored in UTC. A time with no known zone is taken as UTC."""

    name, hint, sql_type = "datetime", "a date and time", "TIMESTAMP"
    has_time = True

    def to_python(self, value: Any) -> Any:
        """Convert the stored text to a datetime."""
        return datetime.fromisoformat(value)

    def _canonical(self, moment: datetime) -> str:
        in_utc = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        return in_utc.isoformat(timespec="seconds")


class BooleanType(FieldType):
    """Read yes or no, or a phrase that says whether an item is in stock."""

    name, hint, sql_type = "boolean", "yes, no or unknown", "BOOLEAN"
    is_flag = is_categorical = True

    def _read(self, text: str, locale: Locale, machine: bool) -> ParsedValue:
        word = text.lower().rstrip(".!")
        for concept, value in (("yes", True), ("no", False)):
            if locale.lexicon[concept].fullmatch(word):
                return ParsedValue(value)
        if (in_stock := read_stock(text, locale)) is None:
            raise InvalidValue("is not a known way to say yes, no, in stock or out of stock")
        return ParsedValue(in_stock)


class UrlType(FieldType):
    """Read a link as an absolute http(s) address without tracking parameters."""

    name, hint = "url", "a link's target, as it stands in the parentheses"
    max_length = 8_192
    is_address = True

    def _read(self, text: str, locale: Locale, machine: bool) -> ParsedValue:
        # A model copies a link out of Markdown, perhaps with its escapes and brackets.
        href = text if machine else unescape_url(text)
        if not href.startswith(("http://", "https://", "/")):
            if not href or _NOT_AN_ADDRESS.fullmatch(href):
                raise InvalidValue("is not an address")
            if href.startswith("www."):
                href = f"https://{href}"
        url = resolve_url(href, locale.base_url)
        if not url or not url.startswith(("http://", "https://")):
            raise InvalidValue("is not an http or https address, and does not resolve to one")
        return ParsedValue(clean_url(url, locale.lexicon))


class ChoiceType(FieldType):
    """Read one of a fixed list of texts, allowing for differences of case and separators."""

    name = "choice"
    is_verbatim = is_categorical = True

    def __init__(self, choices: Sequence[str] = ()) -> None:
        self._choices = choices

    def _read(self, text: str, locale: Locale, machine: bool) -> ParsedValue:
        if text in self._choices:
            return ParsedValue(text)
        matching = [each for each in self._choices if _choice_form(each) == _choice_form(text)]
        if len(matching) != 1:
            raise InvalidValue(f"is not one of: {', '.join(self._choices)}")
        return ParsedValue(matching[0])


class ObjectType(FieldType):
    """Stand for a nested object, which is never read from a single value."""

    name = "object"
    is_nested = True

    def _read(self, text: str, locale: Locale, machine: bool) -> ParsedValue:
        raise InvalidValue("is not an object")


TEXT, PRICE, URL = TextType(), PriceType(), UrlType()
FIELD_TYPES: dict[str, FieldType] = {
    each.name: each
    for each in (
        *(TEXT, IntegerType(), NumberType(), DecimalType(), PRICE, BooleanType()),
        *(DateType(), DatetimeType(), URL, ChoiceType(), ObjectType()),
    )
}


def _spell_number(number: int | float | Decimal) -> str:
    if isinstance(number, int) and number.bit_length() > 1024:
        raise InvalidValue("is too large")
    if not Decimal(number).is_finite():
        raise InvalidValue("is not a finite number")
    return str(number)


def _choice_form(text: str) -> str:
    """Normalize a choice so that "Full-time" equals "FULL_TIME", but "A-" differs from "A"."""
    return re.sub(r"(?<=[^\W\d])[ _-]+(?=[^\W\d])", "", fold(text))
