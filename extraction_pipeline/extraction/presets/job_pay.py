"""Read a job's pay, from schema.org data or from the visible posting.

"$60k – $70k a year" gives `salary_min` 60000, `salary_max` 70000 and `salary_period` "year".
"$95,000+" has no maximum, and "up to 4.200 €" has no minimum.
"""

import re
from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple

from extraction_pipeline.common.values import PRICE, FoundValue, Locale
from extraction_pipeline.common.values.text import to_ascii_forms
from extraction_pipeline.extraction.presets.findings import (
    Abstention,
    Finding,
    Findings,
    parse_money,
)
from extraction_pipeline.extraction.presets.job_posting import (
    Posting,
)
from extraction_pipeline.extraction.presets.text import is_body_line
from extraction_pipeline.extraction.ranking import Candidate, rank
from extraction_pipeline.page import Item
from extraction_pipeline.page.structured_data import SchemaOrg

_PERIODS = ("hour", "day", "week", "month", "year")
_REACH = 30  # characters on each side of the figures that may qualify them
_SCALES = {"k": 1000, "万": 10000}
_NUMBER = re.compile(r"[\d.,]+")
# The period for each value of schema.org's `unitText`.
_UNIT_PERIODS = {
    **{period: period for period in _PERIODS},
    "hourly": "hour",
    "daily": "day",
    "weekly": "week",
    "monthly": "month",
    **dict.fromkeys(("yearly", "annual", "annually"), "year"),
}


class Pay(NamedTuple):
    """Hold a range of pay. An open end is None, and a single sum is both ends."""

    low: str | None
    high: str | None
    currency: str | None
    period: str | None


def declared_salary(item: Item, markup: SchemaOrg, locale: Locale, syntax: str) -> Findings:
    """Return the salary fields of a JobPosting item. `syntax` is its kind of markup."""
    # `baseSalary` is a plain value or an object, and that object's "value" may be an object again.
    # Flatten them into one, in which the inner properties win.
    salary = next(iter(markup.children(item, "baseSalary")), {"value": item.get("baseSalary")})
    amount = {**salary, **next(iter(markup.children(salary, "value")), {})}
    currency = markup.text(amount, "currency") or markup.text(item, "salaryCurrency")
    low, high, only = (
        parse_money(amount.get(name), currency, locale, syntax)
        for name in ("minValue", "maxValue", "value")
    )
    unit = markup.text(amount, "unitText")
    period = _UNIT_PERIODS.get(unit.lower())
    # Sites put whole phrases where one number belongs.
    text = markup.text(amount, "value")
    if not (low or high or _NUMBER.fullmatch(text)) and (pay := read_pay(text, locale)):
        ends = pay.low, pay.high
        low, high = (parse_money(end, currency or pay.currency, locale, syntax) for end in ends)
        only, period = None, period or pay.period
    return {
        "salary_min": low or only,
        "salary_max": high or only,
        "salary_period": Finding(period, unit, syntax) if period else None,
    }


def shown_salary(posting: Posting) -> Findings:
    """Return the salary fields of the line that is most likely to state the job's pay."""
    page, candidates = posting.page, []
    lexicon = page.lexicon
    summary = {posting.lines.of(fact.element) for fact in posting.summary}
    for line in dict.fromkeys(posting.lines.of(amount.element) for amount in page.amounts):
        caption = posting.lines.caption_of(line)
        for text in line.text.split(". ") if is_body_line(line) else [line.text]:
            if not (pay := read_pay(text, page.locale)) or not pay.currency:
                continue
            is_captioned = bool(lexicon["salary_label"].search(caption.lower()))
            # The period may be in the label above, as in "Annual salary".
            if is_captioned and not pay.period:
                pay = read_pay(f"{caption} {text}", page.locale) or pay
            around = line.element.upwards(levels=3, size=4)
            features = {
                "labelled": is_captioned or bool(lexicon["salary_label"].search(text.lower())),
                "named_salary": any(each.is_named("salary_markup") for each in around),
                "in_summary": line in summary,
                "has_period": pay.period is not None,
                "is_range": pay.low != pay.high,
                "not_pay": _is_other_money(posting, text),
                "in_teaser": not posting.body.is_own(line.element),
            }
            # Candidates compete by (low, high, currency). The period is left out, so that the same
            # figures with and without one agree.
            candidates.append(Candidate(pay[:3], features, pay, line.element.node, text))
    decision = rank(candidates, "salary")
    if not (best := decision.best):
        doubt = Abstention("The posting names several salaries") if decision.rival else None
        return dict.fromkeys(("salary_min", "salary_max", "salary_period"), doubt)
    same = (each.origin for each in decision.ranked if each.value == best.value)
    period = next((pay.period for pay in same if pay.period), None)
    low, high = (
        parse_money(end, best.origin.currency, page.locale, "the posting") for end in best.value[:2]
    )
    return {
        "salary_min": low and replace(low, snippet=best.snippet),
        "salary_max": high and replace(high, snippet=best.snippet),
        "salary_period": Finding(period, best.snippet, "the posting") if period else None,
    }


def _is_other_money(posting: Posting, text: str) -> bool:
    """Return True if a text's amount is not the pay, such as a bonus.

    In "$90,000 plus bonus", the amount is still the pay.
    """
    if not (other := posting.page.lexicon["not_pay"].search(text.lower())):
        return False
    before = text[: other.start()].lower()
    is_added_to_pay = re.search(r"\d", before) and re.search(r"[+•]|plus", before)
    return not is_added_to_pay


def read_pay(text: str, locale: Locale) -> Pay | None:
    """Return the first sum or range of sums in a text, preferring one with a currency."""
    text = to_ascii_forms(text)
    lexicon, lower = locale.lexicon, text.lower()
    sums = [each for each in PRICE.find(text, locale) if Decimal(each.value) != 0]
    if not sums:
        return None
    number = next((number for number, each in enumerate(sums) if each.currency), 0)
    # That sum may be either end of a range, as in "60 - 70 €" and "$60 - 70".
    first = last = sums[number]
    if number and _are_joined(lower, sums[number - 1], first, locale):
        first = sums[number - 1]
    elif sums[number + 1 :] and _are_joined(lower, last, sums[number + 1], locale):
        last = sums[number + 1]
    before, after = lower[: first.start][-_REACH:].strip(), lower[last.end :][:_REACH].strip()
    # The dash of a range may have been read as a minus sign.
    low, high = abs(Decimal(first.value)), abs(Decimal(last.value))
    # In "60-70k", the "k" applies to both numbers. `high` is scaled already, so `low` is scaled
    # too unless that would put it above `high`, as in "60,000-70k".
    scale = next((n for sign, n in _SCALES.items() if sign in lower[last.start : last.end]), 1)
    low = low * scale if low * scale <= high else low
    if low > high:
        return None
    ends: list[str | None] = [f"{low:f}", f"{high:f}"]
    if first is last:  # one figure, which may be only a minimum or a maximum
        # "$95,000+" and "30万円〜" have no maximum. In "$90,000 + bonus", the sign only adds
        # something else.
        has_plus = text[last.end :].startswith(("+", "~", "〜")) or after == "+"
        is_open = has_plus and not lexicon["not_pay"].match(after.lstrip("+ "))
        if is_open or _qualifies("at_least", before, after, locale):
            ends[1] = None
        elif _qualifies("at_most", before, after, locale):
            ends[0] = None
    # Take the first period that is named after the figures, or else before them.
    periods = (
        (match.start(), period)
        for period in _PERIODS
        if (match := lexicon[f"per_{period}"].search(f"{after} {before}"))
    )
    period = min(periods, default=(0, None))[1]
    return Pay(ends[0], ends[1], first.currency or last.currency, period)


def _are_joined(text: str, first: FoundValue, second: FoundValue, locale: Locale) -> bool:
    """Return True if two sums in a text are the ends of one range."""
    lexicon = locale.lexicon
    between, after = text[first.end : second.start], text[second.end :].lstrip()
    # A bare number after a sum may count something else, as in "$18 per hour - 40 hours" and
    # "$90,000 and 401k". So it must repeat the sum's period, if any, and "and" does not join it.
    is_bare = bool(first.currency) and not second.currency
    for period in _PERIODS:  # "$20/hr - $25/hr"
        words = lexicon[f"per_{period}"]
        if not is_bare or words.match(after):
            between = words.sub("", between)
    # Drop the ",-" that stands for zero cents, as in "4.200,- bis 4.800,-".
    between = re.sub(r"^[,.]-+ ", "", between).strip()
    joiners = lexicon["range"] if is_bare else lexicon["range", "and"]
    return not between or bool(joiners.fullmatch(between))


def _qualifies(concept: str, before: str, after: str, locale: Locale) -> bool:
    """Return True if a phrase such as "up to" comes right before or after the amount."""
    words = locale.lexicon[concept]
    ends = (match.end() for match in words.finditer(before))
    return len(before.rstrip(" .:")) in ends or bool(words.match(after))
