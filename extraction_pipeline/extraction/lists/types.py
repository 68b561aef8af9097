"""The narrowest type that every text of a column has. In doubt, it is text."""

import re
from collections.abc import Callable, Collection

from extraction_pipeline.values import FIELD_TYPES, PRICE, Found, InvalidValue, Locale
from extraction_pipeline.values.text import plain_forms

# With a leading zero or many digits, it is a code. Other groups than thousands are a phone number.
_WHOLE = r"[-+]?(?:0|[1-9]\d{0,14}|[1-9]\d{0,2}(?:[.,' ]\d{3})+)"
_INTEGER, _NUMBER = re.compile(_WHOLE), re.compile(rf"{_WHOLE}(?:[.,]\d+)?")
_YEAR = re.compile(r"(?<!\d)(?:1[5-9]|20)\d\d(?!\d)|\d/\d\d?/\d\d")
_TIME = re.compile(r"\d:\d\d")
_BESIDE_PRICE, _BESIDE_DATE = 3, 10  # letters, as of "ab" or "Wednesday"


def infer_type(name: str, texts: Collection[str], locale: Locale) -> str:
    plain = list(dict.fromkeys(map(plain_forms, texts)))

    def all_are(type_name: str, has_form: Callable[[str], object]) -> bool:
        return all(has_form(text) and _parses(type_name, text, locale) for text in plain)

    if locale.lexicon["key_code"].search(name.lower()):
        return "text"
    is_named_price = locale.lexicon["price_label"].search(name.lower())
    if all_are("price", lambda text: _is_money(text, locale)):
        return "price"
    if is_named_price and all_are("price", _NUMBER.fullmatch):
        return "price"
    if all_are("integer", _INTEGER.fullmatch):
        return "integer"
    if all_are("number", _NUMBER.fullmatch):
        return "number"
    if all_are("datetime", lambda text: _TIME.search(text) and _is_date(text, locale)):
        return "datetime"
    if all_are("date", lambda text: _is_date(text, locale)):
        return "date"
    # A single letter or digit may be a grade.
    return "boolean" if all_are("boolean", lambda text: 1 < len(text) < 20) else "text"


def _parses(type_name: str, text: str, locale: Locale) -> bool:
    try:
        FIELD_TYPES[type_name].parse(text, locale)
    except InvalidValue:
        return False
    return True


def _is_money(text: str, locale: Locale) -> bool:
    found = next(PRICE.find(text, locale), None)
    return bool(found and found.currency and _is_whole(text, found, _BESIDE_PRICE))


def _is_date(text: str, locale: Locale) -> bool:
    if len(text) > 60 or not _YEAR.search(text):
        return False
    finds = (FIELD_TYPES[name].find(text, locale) for name in ("datetime", "date"))
    return any(_is_whole(text, found, _BESIDE_DATE) for each in finds for found in each)


def _is_whole(text: str, found: Found, letters: int) -> bool:
    rest = text[: found.start] + text[found.end :]
    return not any(map(str.isdigit, rest)) and sum(map(str.isalpha, rest)) <= letters
