"""Measure how much a value looks like those that a field has had, to judge a repair's candidates.

If a field's samples are "AB-123" and "XK-77", then "CD-456" scores near 1 and "Add to cart" near 0.
"""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from extraction_pipeline.extraction.selectors.target import LETTERS, TargetField
from extraction_pipeline.page.dom.elements import tokens

# Resemblance is scored from 0 to 1. A value that scores less than this is unlikely to be the
# field's.
PLAUSIBLE = 0.35
# A normal score: more counts for a value, and less against it. A number that has halved gets this.
USUAL_LIKENESS = 0.75
# The score is multiplied by this if the sample looks like a person's name and the value does not.
UNLIKE_A_NAME = 0.75
_DIGITS = re.compile(r"\d+")


class _ValueShape(NamedTuple):
    length: int
    words: int
    digits: float  # as a share of the letters and digits
    capitals: float  # as a share of the words
    opens_with_digit: bool
    mask: str  # each run of letters as "a" and of digits as "9": "AB-123" gives "a-9"


@lru_cache(maxsize=8192)
def _traits(text: str) -> _ValueShape:
    words = LETTERS.findall(text)
    digits = sum(map(str.isnumeric, text))
    first = next(filter(str.isalnum, text), "")
    return _ValueShape(
        length=len(text),
        words=len(text.split()),
        digits=digits / (digits + sum(map(len, words)) or 1),
        capitals=sum(word[0].isupper() for word in words) / (len(words) or 1),
        opens_with_digit=first.isnumeric(),
        mask=_DIGITS.sub("9", LETTERS.sub("a", text)),
    )


def _ratio(one: float, other: float) -> float:
    return min(one, other) / max(one, other) if one != other else 1.0


def _is_person_name(traits: _ValueShape) -> bool:
    is_plain = set(traits.mask) <= set("a .-'’")
    return is_plain and 2 <= traits.words <= 4 and traits.capitals > 0.6


def _alike(one: _ValueShape, other: _ValueShape) -> float:
    """Score two texts from 0 to 1, mostly by their size and their share of digits."""
    size = (_ratio(one.length, other.length) * _ratio(one.words, other.words)) ** 0.5
    digits = 1 - abs(one.digits - other.digits)
    # A person's name is 2 to 4 mostly capitalized words, unlike most job titles and button texts.
    form = UNLIKE_A_NAME if _is_person_name(other) and not _is_person_name(one) else 1
    details = [
        1 - abs(one.capitals - other.capitals),
        one.opens_with_digit == other.opens_with_digit,
        bool(one.digits) == bool(other.digits),
        one.mask == other.mask,
        set(one.mask) - set("a9 ") <= set(other.mask),
    ]
    # Size is softened by a root, and the share of digits is sharpened by a square. The details
    # together can at most halve the score.
    return float(form * size**0.5 * digits**2 * (0.5 + 0.5 * sum(details) / len(details)))


def resemblance(value: Any, target: TargetField, samples: Sequence[Any]) -> float:
    """Score from 0 to 1 how like the samples a value is. A parsed number gets at least 0.5."""
    if not samples:
        return 0.5
    if target.is_text:
        return max(_alike(_traits(value), _traits(str(sample))) for sample in samples)
    if target.is_numeric:
        return 0.5 + max(_ratio(abs(float(value)), abs(float(each))) for each in samples) / 2
    if target.datatype.is_address:
        return max(_alike_addresses(value, sample) for sample in samples)
    return USUAL_LIKENESS


def _alike_addresses(one: str, other: str) -> float:
    """Score two URLs from 0 to 1 by their host, first folder, depth and file extension."""

    def traits(url: str) -> tuple[object, ...]:
        parts = urlsplit(url)
        folder, _, name = parts.path.rstrip("/").rpartition("/")
        extension = name.rpartition(".")[2] if "." in name else ""
        return parts.netloc, folder.split("/")[:2], folder.count("/"), extension

    return sum(a == b for a, b in zip(traits(one), traits(other), strict=True)) / 4


def keeps_form(values: Sequence[str], samples: Sequence[Any]) -> bool:
    """Return False if the samples are codes, and most values have another pattern.

    So the dates "2025-02-20" (the mask "9-9-9") are not taken for the codes "24-1093" ("9-9").
    """
    known = [_traits(str(sample)) for sample in samples]
    # A code is a text in which over 30% of the letters and digits are digits.
    if not all(traits.digits > 0.3 for traits in known):
        return True
    masks = {traits.mask for traits in known}
    return 2 * sum(_traits(value).mask in masks for value in values) >= len(values)


def shared_vocabulary(values: Sequence[Any], samples: Sequence[Any], times: int) -> float:
    """Return the share of values with a word, such as "cup", that `times` samples have."""
    counts = Counter(word for sample in set(samples) for word in set(tokens(str(sample))))
    usual = {word for word, count in counts.items() if count >= times and not word.isdigit()}
    return sum(not usual.isdisjoint(tokens(str(value))) for value in values) / (len(values) or 1)
