"""Read numbers and prices in text, with their separators, signs, scales and currencies.

`parse_quantity` takes a text with one amount, and gives 1299.50 and "EUR" for "ab 1.299,50 €".
`find_quantities` yields every amount in a longer text. A *numeral* is just the digits with their
separators, such as "1.299,50". An amount that can be read in two ways raises InvalidValue.

The price-parser library is not used, because it takes the first of several prices, drops a minus
sign, and reads "$3.499" as 3499 in any language.
"""

import re
from collections.abc import Callable, Iterator
from decimal import Context, Decimal
from functools import partial
from typing import NamedTuple

from extraction_pipeline.common.values.locales import (
    DISPUTED,
    SIGN_PATTERN,
    Locale,
    decimal_marks,
    read_currency,
    same_currency,
)
from extraction_pipeline.common.values.results import InvalidValue
from extraction_pipeline.common.values.text import to_ascii_forms

MAX_MAGNITUDE = Decimal(10) ** 18
MAX_DECIMALS = 18
MAX_NUMERAL_LENGTH = 60

NUMERAL_PATTERN = (
    # "1 299,50" or "1'299"; then "1,299.50" or "12"; then ".5"
    r"[1-9][0-9]{0,2}(?:[ '][0-9]{3}(?![0-9])){1,6}(?:[.,][0-9]+)?"
    r"|[0-9]+(?:[.,][0-9]+)*"
    r"|(?<![\w.,/])\.[0-9]+"
)
# Groups of three, or of two and then three as in India.
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:([., '])\d{3})(?:\1\d{3})*|[1-9]\d?(?:,\d\d)+,\d{3}")
_FLOAT_DIGITS = Context(prec=15)

# The words that multiply a number, by their power of ten.
_POWERS = {
    3: "thousand tsd тыс тис tys rb ribu nghìn 千 천",
    4: "万 萬 만",
    5: "lakh lakhs lac",
    6: "million millions millionen millón millones milione milioni milhões miljoen mio mln млн "
    "jt juta triệu 百万",
    7: "crore crores 千万 천만",
    8: "億 亿 억",
    9: "billion bn mrd milliard milliards milliarden млрд tỷ",
}
_SCALES = {word: power for power, words in _POWERS.items() for word in words.split()}
_SCALE_LETTERS = {"k": 3, "K": 3, "M": 6}
# A multiplier after a number. The groups are a CJK character, a word ("million") and a letter
# ("k"). The lookahead skips Chinese units such as the kilogram. CJK scripts start at U+2E80.
_SCALE = re.compile(
    r" ?(百万|千万|천만|[万萬億亿만억천]|千(?![克米瓦卡]))"
    r"| ?((?i:{}))(?![^\W\d])\.?".format("|".join(word for word in _SCALES if word[0] < "\u2e80"))
    + r"|([kKM])(?!\w)"
)
_NUMERAL = re.compile(NUMERAL_PATTERN)
_SIGN_BEFORE = re.compile(rf"({SIGN_PATTERN})\.? {{0,2}}-?$")
# The " €" of "12 €", or the ",- €" of "12,- €".
_SIGN_AFTER = re.compile(rf"(?:[.,:][-–—]{{1,2}})? {{0,2}}({SIGN_PATTERN})")
_WHOLE = re.compile(r"[0-9]+(?:[ .][0-9]{3})*")  # "12" or "1.299"
_FRACTION = re.compile(" ?[¼-¾⅐-⅞]")
_MINUS = re.compile(r"(?<![\w%€.,)-])-")  # a minus sign, but not the hyphen of "10-14" or "A-4"
_CENTS_AFTER_SIGN = re.compile(r"€ ?([0-9]{2})(?![\w%]|[.,][0-9]| ?€)")  # the "€99" of "12€99"
# The number after a sign. The groups are the space before it, and its cents.
_NEXT_NUMERAL = re.compile(r"( ?)[0-9]+([.,][0-9]{2}(?![0-9]))?")
_CENT_SIGN = re.compile(r"(?<![0-9]{3})(?:¢|p(?![\w./]))")  # the ending of "50¢" or "99p"
# Whole units and cents that came from separate elements: "$12 99", "12 ,99 €".
_SPLIT_CENTS = re.compile(r"^(\D{0,5}[0-9]+(?:[., ][0-9]{3})*)(?: [.,] ?|[.,]? )([0-9]{2}\D{0,5})$")
# The scale of a rating: the " out of 5" of "4.5 out of 5", or the "/10" of "8/10".
_RATING = re.compile(
    r"(?<=[0-9]) ?(?:/|out of|of|von|sur|de|su|van|av|из|z) ?(?:5|10|100)\b(?![./])"
)

# How currencies are usually written, which helps to read a numeral such as "1.234".
_NO_DECIMALS = frozenset({"CLP", "COP", "HUF", "IDR", "ISK", "JPY", "KRW", "KZT", "VND", "¥"})
_THREE_DECIMALS = frozenset({"BHD", "JOD", "KWD", "OMR"})
_DECIMAL_COMMA = frozenset("ARS BRL CZK DKK NOK PLN RON RUB SEK TND TRY UAH kr lei".split())


class Quantity(NamedTuple):
    """Hold an amount found at `text[start:end]`, or the reason why it cannot be read."""

    start: int
    end: int
    value: Decimal | InvalidValue
    currency: str | None


def parse_quantity(text: str, kind: str, locale: Locale) -> tuple[Decimal, str | None]:
    """Return the one amount in a text and its currency. Raise InvalidValue for none or several.

    `kind` is the name of the field's type, such as "price", "number" or "integer".
    """
    text = to_ascii_forms(text)
    if kind == "price":
        text = _SPLIT_CENTS.sub(lambda found: with_cents(*found.groups()), text)
    else:
        text = _RATING.sub("", text)
    amounts = list(find_quantities(text, kind, locale))
    if kind == "price":
        amounts = [amount for amount in amounts if amount.currency] or amounts
    if not amounts:
        raise InvalidValue("is not a price" if kind == "price" else "is not a number")
    _, _, value, currency = amounts[0]
    if isinstance(value, InvalidValue):
        raise value
    if any((other.value, other.currency) != (value, currency) for other in amounts):
        raise InvalidValue("holds several different numbers")
    if kind == "price" and _is_range(text, amounts[0]):
        raise InvalidValue("is a range, not one price")
    return value, currency


def find_quantities(text: str, kind: str, locale: Locale) -> Iterator[Quantity]:
    """Yield every amount in a text that went through `to_ascii_forms`."""
    position = 0
    while numeral := _NUMERAL.search(text, position):
        amount = _read_amount(text, numeral, position, kind, locale)
        position = amount.end
        # Skip digits that follow a letter, as in "A4", and a percentage where a price is wanted.
        before = text[amount.start - 1 : amount.start]
        in_a_code = not amount.currency and before.isascii() and before.isalpha()
        percentage = text[position : position + 2].lstrip().startswith("%")
        if not in_a_code and not (percentage and kind == "price"):
            yield amount


def read_numeral(numeral: str, is_decimal_mark: Callable[[str], bool | None]) -> Decimal:
    """Parse digits with their separators. Raises InvalidValue.

    `is_decimal_mark` is asked only about forms such as 1.234, which can be read both ways.
    """
    if len(numeral) > MAX_NUMERAL_LENGTH:
        raise InvalidValue("has too many digits to be a number")
    if numeral.isdigit():
        return Decimal(numeral)
    position = max(numeral.rfind("."), numeral.rfind(","))
    whole, mark, fraction = numeral[:position], numeral[position], numeral[position + 1 :]
    if _GROUPED.fullmatch(numeral):
        # It is all groups of digits. Only a single dot or comma may be a decimal mark instead.
        decimal = is_decimal_mark(mark) if position > 0 and whole.isdigit() else False
        if decimal is None:
            raise InvalidValue(
                f"{numeral} is ambiguous: '{mark}' may group thousands or start the decimals; "
                "set `language` or `country` in the source's `context`"
            )
        if not decimal:
            return Decimal(_digits(numeral))
    if mark in whole or not (whole.isdigit() or not whole or _GROUPED.fullmatch(whole)):
        raise InvalidValue(f"{numeral} is not a number")
    return Decimal(f"{_digits(whole)}.{fraction}")


def format_decimal(amount: Decimal) -> str:
    """Format an amount canonically, with at least two decimals and no further trailing zeros."""
    if not amount.is_finite() or amount.copy_abs() >= MAX_MAGNITUDE:
        raise InvalidValue("is not a number of at most 18 digits")
    if not amount:
        return "0.00"
    if amount.adjusted() < -MAX_DECIMALS:
        raise InvalidValue(f"has more than {MAX_DECIMALS} decimals")
    if int(amount.as_tuple().exponent) < -12:
        amount = _FLOAT_DIGITS.plus(amount)  # 19.990000000000002 is a float's way to write 19.99
    whole, _, fraction = f"{amount:f}".partition(".")
    return f"{whole}.{fraction[:MAX_DECIMALS].rstrip('0'):0<2}"


def with_cents(whole: str, cents: str) -> str:
    """Join whole units and their cents by the mark that does not group the units."""
    return f"{whole}{',' if re.search(r'[0-9][.][0-9]', whole) else '.'}{cents}"


def exceeds_float_precision(numeral: str) -> bool:
    """Return True if a float would lose some of the numeral's digits.

    A numeral with over 12 decimals is taken for a printed float, such as 19.990000000000002.
    """
    fraction = numeral[max(numeral.rfind("."), numeral.rfind(",")) + 1 :]
    return len(_digits(numeral).strip("0")) > _FLOAT_DIGITS.prec and len(fraction) <= 12


def _digits(numeral: str) -> str:
    return "".join(filter(str.isdigit, numeral))


def _read_amount(
    text: str, numeral: re.Match[str], floor: int, kind: str, locale: Locale
) -> Quantity:
    """Read the amount around a numeral. `floor` is where the amount before it ends."""
    start, sign, negative = _read_prefix(text, numeral.start(), floor, locale)
    # The value is the sum of `parts`, each a numeral and a power of ten. Cents have the power -2.
    parts, end = _scaled_parts(text, numeral)
    sign_leads = bool(sign)
    is_whole = _WHOLE.fullmatch(numeral[0])
    if not sign and is_whole and (cents := _CENTS_AFTER_SIGN.match(text, end)):
        parts = [(re.sub("[ .]", "", numeral[0]), 0), (cents[1], -2)]
        sign = "€"
        end = cents.end()
    elif not sign and kind == "price" and (cent_sign := _CENT_SIGN.match(text, end)):
        parts = [(numeral[0], -2)]
        sign = "£" if cent_sign[0] == "p" else "$"
        end = cent_sign.end()
    elif (after := _SIGN_AFTER.match(text, end)) and not _sign_belongs_to_next(
        after, numeral[0], sign_leads
    ):
        trailing = read_currency(after[1], locale)
        if trailing and same_currency(sign, trailing):  # "$12 CAD" says more than its "$"
            sign, end = after[1], after.end()
    currency = read_currency(sign, locale) if sign else None
    # A numeral with a scale, as in "1.234 million", may have decimals whatever the field's type.
    decide = partial(
        _is_decimal_mark, "number" if parts[0][1] else kind, locale, currency, sign_leads
    )
    try:
        if _FRACTION.match(text, end):
            raise InvalidValue("has a fraction, which is not read")
        value = sum((read_numeral(digits, decide).scaleb(n) for digits, n in parts), Decimal(0))
    except InvalidValue as error:
        return Quantity(start, end, error, currency)
    return Quantity(start, end, -value if negative else value, currency)


def _read_prefix(text: str, start: int, floor: int, locale: Locale) -> tuple[int, str, bool]:
    """Return where the amount starts, its leading currency sign, and whether it is negative."""
    sign, negative = "", False
    before = _SIGN_BEFORE.search(text, max(floor, start - 10), start)
    if before and read_currency(before[1], locale):
        start = before.start()
        sign = before[1]
        negative = before[0].endswith("-")
    if start > floor and _MINUS.match(text, start - 1):
        return start - 1, sign, True
    return start, sign, negative


def _scaled_parts(text: str, numeral: re.Match[str]) -> tuple[list[tuple[str, int]], int]:
    """Return numerals with their powers of ten, and their end. "1万2000" has two of them."""
    parts: list[tuple[str, int]] = []
    while scale := _SCALE.match(text, numeral.end()):
        character, word, letter = scale.groups()
        if letter and len(numeral[0]) > 3 and numeral[0].isdigit():
            break  # "2700K" is a colour temperature
        power = _SCALE_LETTERS[letter] if letter else _SCALES.get((character or word).lower(), 0)
        parts.append((numeral[0], power))
        end = scale.end()
        # Only a CJK scale may have a further numeral after it. Korean puts a space after "억".
        rest_start = end + 1 if text.startswith("억 ", end - 1) else end
        rest = _NUMERAL.match(text, rest_start) if character else None
        if not rest:
            return parts, end
        numeral = rest
    return [*parts, (numeral[0], 0)], numeral.end()


def _sign_belongs_to_next(sign: re.Match[str], numeral: str, has_own_sign: bool) -> bool:
    """Return True if a sign between two numbers belongs to the second, as in "2 $5".

    It does if the first number has a sign before it already, or if the sign touches only the
    second. In "2 $ 5.99" it does too: the first is whole, and the second has cents and no sign
    after it.
    """
    following = _NEXT_NUMERAL.match(sign.string, sign.end())
    if not following:
        return False
    touches_only_next = not following[1] and sign.string[sign.start(1) - 1] == " "
    if has_own_sign or touches_only_next:
        return True
    next_has_own_sign = _SIGN_AFTER.match(sign.string, following.end())
    return bool(following[2]) and numeral.isdigit() and not next_has_own_sign


def _is_decimal_mark(
    kind: str, locale: Locale, currency: str | None, sign_leads: bool, mark: str
) -> bool | None:
    """Return whether the mark in 1.234 or 1,234 is decimal, or None if nothing settles it.

    `sign_leads` says that the currency stands before the number, as in "€1.234".
    """
    if currency in _NO_DECIMALS:
        return False
    if locale.decimal_mark in (".", ","):
        return mark == locale.decimal_mark
    if kind == "integer":
        return False
    if locale.decimal_mark == DISPUTED:
        return None
    if currency in _THREE_DECIMALS:
        return mark == "."
    # These are the decimal marks that the page's language and country allow: one, or both.
    marks = decimal_marks(locale.primary_language, locale.region)
    if mark not in marks:
        return False
    if kind != "price" and not currency:
        return True if len(marks) == 1 else None
    # Prices seldom have three decimals, so the way that the currency is written must agree.
    comma_style = currency in _DECIMAL_COMMA or (currency == "EUR" and not sign_leads)
    groups = mark == ("." if comma_style else ",")  # the currency groups thousands with this mark
    if len(marks) > 1:
        return False if groups else None
    # The locale says "decimal". Give up if this currency usually groups thousands with the mark,
    # unless it is a comma after a leading euro sign. So "1.299 €" on an American page and "$1,799"
    # on a German one are refused, but "€1,799" on a German one is 1.799, just as "1,799 €" is.
    return None if groups and currency and (currency != "EUR" or mark == ".") else True


def _is_range(text: str, amount: Quantity) -> bool:
    """Return True if the amount is one end of a range, as in "$10-14" and "10 – 14 €"."""
    before, after = text[: amount.start], text[amount.end :]
    return bool(
        re.search(r"[0-9] ?(?:[-–~]|to|bis|à) ?$", before[-8:])
        or re.match(r" ?(?:[-–~]|to) ?[0-9][0-9.,]*$", after)
    )
