"""Read an offer's pack, size and condition from its name and columns.

Shops give one GTIN or part number to offers that differ in these. For example,
"Filter 1.7 l, 6 pack (used)" has the condition "used", the pack size 6 and the numbers 1.7 l and 6.
`products.py` keeps two offers apart if one's `Packaging` contradicts the other's.
"""

import re
from collections.abc import Sequence
from decimal import Decimal
from functools import cache
from typing import NamedTuple

from extraction_pipeline.common.lexicon import LEXICON
from extraction_pipeline.common.values import fold
from extraction_pipeline.common.values.stock import NEW, condition_in_name, read_condition

MAX_TEXT_LENGTH = 400
# Each unit as a multiple of the smallest unit of its kind. Imperial units are not converted to
# metric, since shops round the result.
_UNITS = {
    "ml": {"ml": 1, "cl": 10, "dl": 100, "l": 1000, "ltr": 1000, "litre": 1000, "liter": 1000},
    "mg": {"mg": 1, "g": 1000, "gr": 1000, "gram": 1000, "kg": 10**6},
    "mm": {"mm": 1, "cm": 10, "m": 1000},
    "gb": {"gb": 1, "go": 1, "tb": 1000},
    "oz": {"oz": 1, "fl oz": 1, "ounce": 1, "lb": 16},
    "in": {"inch": 1, "inche": 1, "zoll": 1, '"': 1, "ft": 12},
}
_FACTORS = {unit: (base, n) for base, units in _UNITS.items() for unit, n in units.items()}
_UNIT = rf"(?:{'|'.join(_FACTORS)})s?(?!\w)"
# A number and its unit, if any: "1.7 l" gives ("1.7", "l"), and "42" gives ("42", "").
_NUMBER = re.compile(rf"(\d{{1,15}}(?:[.,]\d{{1,3}}(?!\d))?)(?:[ -]?(?=({_UNIT})))?")
# "S", "M", "XXL" or "3XL" as a word of its own, but not the litres of "2 L".
_LETTER_SIZE = re.compile(r"(?<![\w'’.-])(?<!\d )(X{0,3}[SL]|M|[2-5]XL)(?![\w.-])")
_SIZE_LETTERS = {"small": "s", "medium": "m", "large": "l"}
# Up to four digits that do not continue a word or number: the 6 of "6 pack", not of "1.6".
_COUNT = r"(?<![\w.,/-])(\d{1,4})"


class Measurement(NamedTuple):
    """Hold a number from an offer's name, and what it measures if its unit is known."""

    written: Decimal
    dimension: str = ""
    amount: Decimal = Decimal(0)  # in the dimension's smallest unit

    def equals(self, other: "Measurement") -> bool:
        """Compare by amount if both units are known, and otherwise by the number as written."""
        if self.dimension and other.dimension:
            return (self.dimension, self.amount) == (other.dimension, other.amount)
        return self.written == other.written


class Packaging(NamedTuple):
    """Hold what can differ between offers with one code: condition, pack, size and variant."""

    condition: str
    pack: int
    numbers: tuple[Measurement, ...]
    sizes: frozenset[str]  # sizes in letters or words, such as "xl"
    variant: frozenset[str]  # the words of its label and colour

    def contradicts(self, other: "Packaging") -> bool:
        """Return True if the pack or condition differs, or each has a number that the other lacks.

        A number or a size that only one of them states is no contradiction.
        """
        if (self.condition, self.pack) != (other.condition, other.pack):
            return True
        if self.sizes - other.sizes and other.sizes - self.sizes:
            return True
        return not (
            _includes(self.numbers, other.numbers) or _includes(other.numbers, self.numbers)
        )

    @property
    def remarks(self) -> list[str]:
        """List the condition and pack size, where they differ from one new item."""
        pack = [f"pack of {self.pack}"] if self.pack != 1 else []
        return pack if self.condition == NEW else [self.condition, *pack]


def read_packaging(
    name: str, variant: str, *, condition: str, pack: str, size: str, colour: str
) -> Packaging:
    """Read an offer's packaging from its name, its variant and the values that it states."""
    name, size = name[:MAX_TEXT_LENGTH], size[:MAX_TEXT_LENGTH]
    stated = read_condition(condition) or fold(condition)
    # Markup often says "new" of everything that a shop sells.
    is_stated_new = stated in ("", NEW)
    condition = (condition_in_name(name) or NEW) if is_stated_new else stated
    count = re.search(r"\d{1,4}", pack)
    return Packaging(
        condition,
        int(count[0]) if count else _pack_size(fold(f"{pack} {size} {name}")),
        _numbers(name, size),
        _sizes(name) | _sizes(size) | _named_size(size),
        frozenset(re.findall(r"\w+", fold(f"{variant} {colour}"))),
    )


def _pack_size(text: str) -> int:
    """Return the number of items in the pack that the text describes, or 1."""
    for pattern in _pack_patterns():
        if found := pattern.search(text):
            return int(found[1])
    worded = {"pack_of_two": 2, "pack_of_three": 3}
    return next((count for concept, count in worded.items() if LEXICON[concept].search(text)), 1)


@cache
def _pack_patterns() -> list[re.Pattern[str]]:
    after, before = (LEXICON[concept].pattern for concept in ("pack_after", "pack_before"))
    contents = rf"\d[\d.,]* ?(?:{'|'.join(_UNITS['ml'] | _UNITS['mg'] | _UNITS['oz'])})\b"
    return [
        re.compile(pattern)
        for pattern in (
            rf"(?:{before}) ?(\d{{1,4}})\b",
            rf"{_COUNT}[ -]?(?:{after})",
            rf"{_COUNT} ?[x×] ?{contents}",  # 6 x 330 ml, but not 60 x 40 cm
            rf"{_COUNT} ?[x×] ?\d{{1,3}} (?!{_UNIT}|x\b)[^\W\d]",  # 2 x 9 rolls
            r"^\s*(\d{1,3}) ?[x×] (?!\d)",  # "3 x filter" at the start
            r"(?<!\d)[ (][x×] ?(\d{1,2})\)?$",  # "filter x3" or "filter (x3)" at the end
        )
    ]


def _numbers(name: str, size: str) -> tuple[Measurement, ...]:
    """Return the numbers of the name, and those of the size that the name does not repeat."""
    named = _numbers_in(name)
    further = [each for each in _numbers_in(size) if not _includes(named, [each])]
    return tuple(sorted([*named, *further]))


def _numbers_in(text: str) -> list[Measurement]:
    numbers = []
    for digits, unit in _NUMBER.findall(fold(text)):
        # `unit[:-1]` drops a plural's "s", so "inches" is found as "inche".
        dimension, factor = _FACTORS.get(unit) or _FACTORS.get(unit[:-1]) or ("", 1)
        # Three digits after a separator are thousands in a small unit or with none, and otherwise a
        # fraction.
        is_grouped = factor == 1 or unit == "g"  # "1,000 ml" is 1000, but "1,250 kg" is 1.25
        if is_grouped and re.fullmatch(r"[1-9]\d*[.,]\d{3}", digits):
            digits = re.sub("[.,]", "", digits)
        written = Decimal(digits.replace(",", "."))
        numbers.append(Measurement(written, dimension, written * factor))
    return numbers


def _includes(numbers: Sequence[Measurement], others: Sequence[Measurement]) -> bool:
    """Return True if each of `others` equals a different one of `numbers`."""
    left = list(numbers)
    # Match the numbers with a unit first, since one without a unit fits more of them.
    for other in sorted(others, key=lambda each: not each.dimension):
        equal = next((each for each in left if each.equals(other)), None)
        if equal is None:
            return False
        left.remove(equal)
    return True


def _sizes(text: str) -> frozenset[str]:
    """Return the letter sizes in the text, such as "xl"."""
    sizes = {letters.lower() for letters in _LETTER_SIZE.findall(text)}
    folded = fold(text)
    for label in LEXICON["size_label"].finditer(folded):
        named = re.match(r":? ?(\w+)", folded[label.end() :])
        if named and named[1] in _SIZE_LETTERS:
            sizes.add(_SIZE_LETTERS[named[1]])
    return frozenset(sizes)


def _named_size(text: str) -> frozenset[str]:
    """Return a size column's value as a set, or an empty set if it has digits."""
    size = fold(text)
    is_word = size and not any(map(str.isdigit, size))
    return frozenset({_SIZE_LETTERS.get(size, size)} if is_word else ())
