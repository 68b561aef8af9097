"""Read pay as postings write it: "$60k – $70k a year", "ab 4.200 € brutto", "$95,000+"."""

import re
from decimal import Decimal
from typing import NamedTuple

from extraction_pipeline.common.values import PRICE, FoundValue, Locale
from extraction_pipeline.common.values.text import to_ascii_forms

_PERIODS = ("hour", "day", "week", "month", "year")
_REACH = 30  # characters on each side of the figures that may qualify them
_SCALES = {"k": 1000, "万": 10000}


class Pay(NamedTuple):
    """Hold a range of pay. An open end is None, and a single sum is both ends."""

    low: str | None
    high: str | None
    currency: str | None
    period: str | None


def read_pay(text: str, locale: Locale) -> Pay | None:
    """Return the first sum or range of sums in a text, preferring one with a currency."""
    text = to_ascii_forms(text)
    sums = list(PRICE.find(text, locale))
    lexicon = locale.lexicon
    lower = text.lower()
    sums = [each for each in sums if Decimal(each.value) != 0]
    if not sums:
        return None
    number = next((number for number, each in enumerate(sums) if each.currency), 0)
    first = last = sums[number]
    if number and _are_joined(lower, sums[number - 1], first, locale):
        first = sums[number - 1]
    elif sums[number + 1 :] and _are_joined(lower, last, sums[number + 1], locale):
        last = sums[number + 1]
    before, after = lower[: first.start][-_REACH:].strip(), lower[last.end :][:_REACH].strip()
    low, high = abs(Decimal(first.value)), abs(Decimal(last.value))
    # In "60-70k", the scale is that of both.
    scale = next((n for sign, n in _SCALES.items() if sign in lower[last.start : last.end]), 1)
    low = low * scale if low * scale <= high else low
    if low > high:
        return None
    ends: list[str | None] = [f"{low:f}", f"{high:f}"]
    if first is last:
        # In "$90,000 + bonus", the sign adds something else.
        is_open = text[last.end :].startswith(("+", "~", "〜")) or after == "+"
        if (is_open and not lexicon["not_pay"].match(after.lstrip("+ "))) or _qualifies(
            "at_least", before, after, locale
        ):
            ends[1] = None
        elif _qualifies("at_most", before, after, locale):
            ends[0] = None
    periods = (
        (match.start(), period)
        for period in _PERIODS
        if (match := lexicon[f"per_{period}"].search(f"{after} {before}"))
    )
    period = min(periods, default=(0, None))[1]
    return Pay(ends[0], ends[1], first.currency or last.currency, period)


def _are_joined(text: str, first: FoundValue, second: FoundValue, locale: Locale) -> bool:
    between = text[first.end : second.start]
    for period in _PERIODS:  # "$20/hr - $25/hr"
        between = locale.lexicon[f"per_{period}"].sub("", between)
    between = re.sub(r"^[,.]-+ ", "", between).strip()
    joiners = (locale.lexicon["range"], locale.lexicon["and"])
    return not between or any(joiner.fullmatch(between) for joiner in joiners)


def _qualifies(concept: str, before: str, after: str, locale: Locale) -> bool:
    words = locale.lexicon[concept]
    ends = (match.end() for match in words.finditer(before))
    return len(before.rstrip(" .:")) in ends or bool(words.match(after))
