"""Format single values for people: text, numbers, percentages, times and counts.

Values come from pages, so they can be long and can hold control characters. Those that
`format_value` and `clip` return are one short line that is safe to print.
"""

import re
from datetime import datetime
from decimal import Decimal, InvalidOperation
from os.path import commonprefix
from typing import Any

import msgspec

VALUE_LENGTH, LINK_LENGTH = 120, 2000  # the most characters of a shown value, and of a link
# Control characters, whitespace, and the marks that reverse the direction of text.
UNSHOWN = re.compile(r"[\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")
WEB_ADDRESS = re.compile(r"https?://[^\s/@\\]+(?:/\S*)?", re.IGNORECASE)

MOST_CAUSES = 2  # with more causes on one page, only the first is reported


def web_link(address: object) -> str:
    """Return the address if it is a web URL with no unexpanded secret, or else an empty string."""
    if isinstance(address, str) and len(address) <= LINK_LENGTH and "${" not in address:
        return address if WEB_ADDRESS.fullmatch(address) else ""
    return ""


def clip(text: str, length: int) -> str:
    """Shorten text to one line of at most this length, without control characters."""
    # Clean only the start of a huge text, with room to spare for whitespace that collapses.
    line = UNSHOWN.sub(" ", text[: 10 * length]).strip()
    return line if len(line) <= length else line[: length - 1].rstrip() + "…"


def clip_name(name: str, length: int) -> str:
    """Shorten a name in the middle, as long names mostly differ at the end, in size or colour."""
    line = UNSHOWN.sub(" ", name).strip()
    tail = length // 3
    return line if len(line) <= length else clip(line, length - tail) + line[-tail:]


def format_value(value: Any, currency: str | None = None) -> str:
    """Format a value as one short line, followed by its currency if one is given."""
    text = clip(_as_text(value), VALUE_LENGTH)
    return f"{text} {clip(str(currency), 10)}" if currency and value is not None else text


def format_pair(old: Any, new: Any, currency: str | None = None) -> tuple[str, str]:
    """Format an old and a new value.

    Long values are shown from near their first difference, or both could be cut to the same text.
    """
    texts = _as_text(old), _as_text(new)
    shared = len(commonprefix(texts))  # noqa: RUF071
    if shared > VALUE_LENGTH // 2 and max(map(len, texts)) > VALUE_LENGTH:
        # Keep a little of the shared text before the difference, from a word's start if possible.
        near = shared - VALUE_LENGTH // 4
        start = max(near, texts[0].find(" ", near, shared) + 1)
        old, new = ("…" + text[start:] for text in texts)
    return format_value(old, currency), format_value(new, currency)


def as_number(value: Any) -> Decimal | None:
    """Return the value as a Decimal, or None unless it is a finite number of ordinary size."""
    try:
        number = Decimal(str(value))
    except InvalidOperation:
        return None
    return number if number.is_finite() and abs(number.adjusted()) < 100 else None


def as_percent(old: Any, new: Any) -> Decimal | None:
    """Return the signed change in percent, or None if the values have no ratio."""
    before, after = as_number(old), as_number(new)
    return 100 * (after - before) / abs(before) if before and after is not None else None


def format_percent(old: Any, new: Any) -> str:
    """Format the change as a percentage such as "−20%", or "" if it is zero or has no ratio."""
    if not (percent := as_percent(old, new)):
        return ""
    size = abs(percent)
    digits = f"{size:,.0f}" if size >= 100 else f"{size:.1f}".removesuffix(".0")
    return f"{'+' if percent > 0 else '−'}{'0.0' if digits == '0' else digits}%"


def exact_text(value: Any) -> str:
    """Return text as it is, None as "", and any other value as JSON, without shortening it."""
    plain = value if isinstance(value, str) else msgspec.to_builtins(value)
    if plain is None:
        return ""
    return plain if isinstance(plain, str) else msgspec.json.encode(plain).decode()


def format_time(moment: datetime) -> str:
    """Format a UTC time, as in "3 May 2025, 14:05 UTC"."""
    return f"{moment.day} {moment:%b %Y, %H:%M} UTC"


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun, as in "1 visit" or "2 visits"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def with_thousands_separators(value: Any) -> Any:
    """Add thousands separators to a number, except to a four-digit integer, which may be a year."""
    number = as_number(value)
    if number is None or (isinstance(value, int) and abs(value) < 10_000):
        return value
    return f"{number:,f}".removesuffix(".0") if isinstance(value, float) else f"{number:,f}"


def fields_by_cause(unread: dict[str, str]) -> dict[str, list[str]]:
    """Group the fields that were not extracted by their cause, so that each cause is said once.

    `unread` maps a field to a cause that starts with its page, as in "https://a.example/1: no
    price". If one page gives many causes, the page itself is the trouble, and its first cause
    stands for all.
    """
    by_page: dict[str, list[str]] = {}
    for why in dict.fromkeys(unread.values()):
        by_page.setdefault(why.partition(": ")[0], []).append(why)
    causes: dict[str, list[str]] = {}
    for name, why in unread.items():
        of_page = by_page[why.partition(": ")[0]]
        causes.setdefault(of_page[0] if len(of_page) > MOST_CAUSES else why, []).append(name)
    return causes


def _as_text(value: Any) -> str:
    if value is None:
        return "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(_as_text, value)) or "none"
    if isinstance(value, dict):
        return "; ".join(f"{name}: {_as_text(part)}" for name, part in value.items())
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
