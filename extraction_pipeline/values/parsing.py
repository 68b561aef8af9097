"""One raw value to its canonical form, by the field's type."""

import html
import math
import re
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime
from decimal import Decimal

from extraction_pipeline.sources import Field
from extraction_pipeline.sources.fields import NUMERIC_TYPES
from extraction_pipeline.values.amounts import find_amounts, parse_amount
from extraction_pipeline.values.currencies import read_currency
from extraction_pipeline.values.dates import find_moments, parse_moment
from extraction_pipeline.values.locales import Locale
from extraction_pipeline.values.numerals import spell_decimal
from extraction_pipeline.values.results import Found, InvalidValue, Parsed
from extraction_pipeline.values.stock import read_stock
from extraction_pipeline.values.text import clean_text, fold, plain_forms
from extraction_pipeline.values.urls import clean_url, resolve_url, unescape_url

MAX_TYPED_LENGTH = 2_000
MAX_URL_LENGTH = 8_192

_SIMPLE_PRICE = re.compile(r"([$€£]?) ?(0|[1-9][0-9]{0,14})[.,]([0-9]{2})(?: ?(€))?")
_MACHINE_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?")
_TIMESTAMP = re.compile(r"1[0-9]{9}(?:[0-9]{3})?")
_YES = (
    "true yes y 1 on ✓ ✔ ja oui sí si sì sim tak ano da igen kyllä evet да так ναι はい 是 예 네 ya"
)
_NO = """false no n 0 off ✗ ✘ nein nee nej nei non não nie ne nu nem ei hayır нет ні όχι
    いいえ 否 아니요"""
_BOOLEANS = {**dict.fromkeys(_YES.split(), True), **dict.fromkeys(_NO.split(), False)}
# What stands in for a missing address would otherwise resolve as a relative one.
_NOT_AN_ADDRESS = re.compile(r"n/?a|none|null|undefined|unknown|[-–—#]|[^/.?]* [^/.?]*", re.I)
_PRICE_SIGNS = {"€": "EUR", "£": "GBP"}


def parse_value(field: Field, raw: object, locale: Locale, *, machine: bool = False) -> Parsed:
    """Read one scalar, leaving `many` and the constraints to the caller.

    `machine` is for markup meant for programs, in which "1.015" has a decimal point.
    """
    kind = field.type
    if isinstance(raw, str):
        text = clean_text(raw)
    elif isinstance(raw, bool):
        if kind not in ("boolean", "choice"):
            raise InvalidValue(f"is true or false, where the type is {kind}")
        text = str(raw).lower()
    elif isinstance(raw, int | float | Decimal):
        text, machine = _spell_number(raw), True
    elif isinstance(raw, date):
        text = raw.isoformat()
    else:
        raise InvalidValue("is empty" if raw is None else "is not a single value")
    if not text:
        raise InvalidValue("is empty")
    if kind == "text":
        return Parsed(text)
    limit = MAX_URL_LENGTH if kind == "url" else MAX_TYPED_LENGTH
    if len(text) > limit:
        raise InvalidValue(f"is longer than {limit:,} characters, where the type is {kind}")
    if "&" in text and kind not in ("url", "choice"):
        text = clean_text(html.unescape(text))  # markup that was escaped twice: "1&nbsp;299 €"
    return _PARSERS[kind](field, text, locale, machine)


def find_values(field: Field, text: str, locale: Locale) -> Iterator[Found]:
    """Every number, price or date in running text, leaving out those that are ambiguous."""
    kind, text = field.type, plain_forms(text)
    if kind in NUMERIC_TYPES:
        for start, end, amount, currency in find_amounts(text, kind, locale):
            if isinstance(amount, Decimal):
                try:
                    yield Found(start, end, *_canonical_amount(kind, amount, currency, locale))
                except InvalidValue:
                    continue
    elif kind in ("date", "datetime"):
        for start, end, moment in find_moments(text, locale, with_time=kind == "datetime"):
            if isinstance(moment, datetime):
                yield Found(start, end, _canonical_moment(kind, moment))


def _spell_number(number: int | float | Decimal) -> str:
    if isinstance(number, int) and number.bit_length() > 1024:
        raise InvalidValue("is too large")
    if not Decimal(number).is_finite():
        raise InvalidValue("is not a finite number")
    return str(number)


def _parse_price(field: Field, text: str, locale: Locale, machine: bool) -> Parsed:
    if simple := _SIMPLE_PRICE.fullmatch(text):
        sign = simple[1] or simple[4] or locale.currency
        currency = (_PRICE_SIGNS.get(sign) or read_currency(sign, locale)) if sign else None
        return Parsed(f"{simple[2]}.{simple[3]}", currency)
    return _parse_number(field, text, locale, machine)


def _parse_number(field: Field, text: str, locale: Locale, machine: bool) -> Parsed:
    if (machine or text.isdigit() or "e" in text) and _MACHINE_NUMBER.fullmatch(text):
        return _canonical_amount(field.type, Decimal(text), None, locale)
    return _canonical_amount(field.type, *parse_amount(text, field.type, locale), locale)


def _canonical_amount(kind: str, amount: Decimal, currency: str | None, locale: Locale) -> Parsed:
    if kind == "number":
        if not math.isfinite(number := float(amount)):
            raise InvalidValue("is too large")
        return Parsed(number + 0.0)  # adding zero turns -0.0 into 0.0
    if kind == "integer":
        if amount.copy_abs() >= 2**63:
            raise InvalidValue("is too large for a 64-bit integer")
        if amount != amount.to_integral_value():
            raise InvalidValue("is not a whole number")
        return Parsed(int(amount))
    if kind == "price" and not currency and locale.currency:
        currency = read_currency(locale.currency, locale)
    return Parsed(spell_decimal(amount), currency if kind == "price" else None)


def _parse_moment(field: Field, text: str, locale: Locale, machine: bool) -> Parsed:
    if machine and _TIMESTAMP.fullmatch(text):
        moment = datetime.fromtimestamp(int(text[:10]), UTC)
    else:
        moment = parse_moment(text, locale, with_time=field.type == "datetime")
    if not 1000 <= moment.year < 3000:
        raise InvalidValue("is a placeholder, not a date")  # such as 0001-01-01 and 9999-12-31
    return Parsed(_canonical_moment(field.type, moment))


def _canonical_moment(kind: str, moment: datetime) -> str:
    if kind == "date":
        return moment.date().isoformat()
    in_utc = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    return in_utc.isoformat(timespec="seconds")


def _parse_boolean(field: Field, text: str, locale: Locale, machine: bool) -> Parsed:
    value = _BOOLEANS.get(text.lower().rstrip(".!"))
    if value is None and (value := read_stock(text, locale)) is None:
        raise InvalidValue("is not a known way to say yes, no, in stock or out of stock")
    return Parsed(value)


def _parse_url(field: Field, text: str, locale: Locale, machine: bool) -> Parsed:
    href = text if machine else unescape_url(text)
    if not href.startswith(("http://", "https://", "/")):
        if not href or _NOT_AN_ADDRESS.fullmatch(href):
            raise InvalidValue("is not an address")
        if href.startswith("www."):
            href = f"https://{href}"
    url = resolve_url(href, locale.base_url)
    if not url or not url.startswith(("http://", "https://")):
        raise InvalidValue("is not an http or https address, and does not resolve to one")
    return Parsed(clean_url(url))


def _parse_choice(field: Field, text: str, locale: Locale, machine: bool) -> Parsed:
    choices = field.choices or []
    if text in choices:
        return Parsed(text)
    matching = [choice for choice in choices if _choice_form(choice) == _choice_form(text)]
    if len(matching) != 1:
        raise InvalidValue(f"is not one of: {', '.join(choices)}")
    return Parsed(matching[0])


def _choice_form(text: str) -> str:
    """Equal for "Full-time" and "FULL_TIME", but not for "A-" and "A"."""
    return re.sub(r"(?<=[^\W\d])[ _-]+(?=[^\W\d])", "", fold(text))


def _refuse_object(field: Field, text: str, locale: Locale, machine: bool) -> Parsed:
    raise InvalidValue("is not an object")


_PARSERS: dict[str, Callable[[Field, str, Locale, bool], Parsed]] = {
    "integer": _parse_number,
    "number": _parse_number,
    "decimal": _parse_number,
    "price": _parse_price,
    "boolean": _parse_boolean,
    "date": _parse_moment,
    "datetime": _parse_moment,
    "url": _parse_url,
    "choice": _parse_choice,
    "object": _refuse_object,
}
