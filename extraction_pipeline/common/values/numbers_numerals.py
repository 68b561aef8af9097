"""Reads and writes numerals, telling thousands separators from decimal marks."""

import re
from collections.abc import Callable
from decimal import Context, Decimal

from extraction_pipeline.common.values.results import InvalidValue

MAX_MAGNITUDE = Decimal(10) ** 18
MAX_DECIMALS = 18
MAX_NUMERAL_LENGTH = 60

NUMERAL_PATTERN = (
    r"[1-9][0-9]{0,2}(?:[ '][0-9]{3}(?![0-9])){1,6}(?:[.,][0-9]+)?"
    r"|[0-9]+(?:[.,][0-9]+)*"
    r"|(?<![\w.,/])\.[0-9]+"
)
# Groups of three, or of two and then three as in India.
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:([., '])\d{3})(?:\1\d{3})*|[1-9]\d?(?:,\d\d)+,\d{3}")
_FLOAT_DIGITS = Context(prec=15)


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
    """Return True if a float would lose some of its digits, and they are no float's own noise."""
    fraction = numeral[max(numeral.rfind("."), numeral.rfind(",")) + 1 :]
    return len(_digits(numeral).strip("0")) > _FLOAT_DIGITS.prec and len(fraction) <= 12


def _digits(numeral: str) -> str:
    return "".join(filter(str.isdigit, numeral))
