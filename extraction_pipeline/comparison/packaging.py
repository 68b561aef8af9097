"""The pack, size and condition of an offer. Shops give one code to offers that differ in these."""

import re
from decimal import Decimal
from functools import cache
from typing import NamedTuple

from extraction_pipeline.lexicon import LEXICON
from extraction_pipeline.values import fold
from extraction_pipeline.values.conditions import NEW, condition_in_name, read_condition

MAX_TEXT_LENGTH = 400
# Each unit in its dimension's smallest. Imperial ones are not converted, since shops round them.
_UNITS = {
    "ml": {"ml": 1, "cl": 10, "dl": 100, "l": 1000, "ltr": 1000, "litre": 1000, "liter": 1000},
    "mg": {"mg": 1, "g": 1000, "gr": 1000, "gram": 1000, "kg": 10**6},
    "mm": {"mm": 1, "cm": 10, "m": 1000},
    "gb": {"gb": 1, "go": 1, "tb": 1000},
    "oz": {"oz": 1, "fl oz": 1, "ounce": 1, "lb": 16},
    "in": {"inch": 1, "inche": 1, "zoll": 1, '"': 1, "ft": 12},
}
_FACTORS = {unit: (base, n) for base, units in _UNITS.items() for unit, n in units.items()}
_MEASURE = re.compile(
    rf"(?<![^\Wx])(\d{{1,6}}(?:[.,]\d{{1,3}})?)[ -]?({'|'.join(_FACTORS)})s?(?!\w)"
)
_LETTER_SIZE = re.compile(r"(?<![\w'’.-])(?<!\d )(X{0,3}[SL]|M|[2-5]XL)(?![\w.-])")
_SIZE_LETTERS = {"small": "s", "medium": "m", "large": "l"}
_COUNT = r"(?<![\w.,/-])(\d{1,4})"

Sizes = frozenset[tuple[str, str]]  # dimension and amount


class Packaging(NamedTuple):
    condition: str
    pack: int
    sizes: Sizes
    variant: frozenset[str]  # the words of its label and colour

    def contradicts(self, other: "Packaging") -> bool:
        """A size that only one of them states is no contradiction. A pack or a condition is."""
        if (self.condition, self.pack) != (other.condition, other.pack):
            return True
        ours, theirs = self.sizes - other.sizes, other.sizes - self.sizes
        return bool({dimension for dimension, _ in ours} & {dimension for dimension, _ in theirs})

    @property
    def remarks(self) -> list[str]:
        """Where it is not one new item."""
        pack = [f"pack of {self.pack}"] if self.pack != 1 else []
        return pack if self.condition == NEW else [self.condition, *pack]


def read_packaging(
    name: str, variant: str, *, condition: str, pack: str, size: str, colour: str
) -> Packaging:
    name, size = name[:MAX_TEXT_LENGTH], size[:MAX_TEXT_LENGTH]
    stated = read_condition(condition) or fold(condition)
    # Markup often says "new" of everything that a shop sells.
    condition = condition_in_name(name) or NEW if stated in ("", NEW) else stated
    count = re.search(r"\d{1,4}", pack)
    return Packaging(
        condition,
        int(count[0]) if count else _pack(fold(f"{pack} {size} {name}")),
        _sizes(name) | (_sizes(size) or _named_size(size)),
        frozenset(re.findall(r"\w+", fold(f"{variant} {colour}"))),
    )


def _pack(text: str) -> int:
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
            r"^\s*(\d{1,3}) ?[x×] (?!\d)",
            r"(?<!\d)[ (][x×] ?(\d{1,2})\)?$",
        )
    ]


def _sizes(text: str) -> Sizes:
    sizes = {("size", letters.lower()) for letters in _LETTER_SIZE.findall(text)}
    folded = fold(text)
    for number, unit in _MEASURE.findall(folded):
        dimension, factor = _FACTORS[unit]
        is_grouped = factor == 1 or unit == "g"  # 1,000 ml, but 1,250 kg
        if is_grouped and re.fullmatch(r"[1-9]\d*[.,]\d{3}", number):
            number = re.sub("[.,]", "", number)
        sizes.add((dimension, f"{(Decimal(number.replace(',', '.')) * factor).normalize():f}"))
    for label in LEXICON["size_label"].finditer(folded):
        if named := re.match(r":? ?(\d[\d.,]*(?<=\d)|\w+)", folded[label.end() :]):
            is_size = named[1][0].isdigit() or named[1] in _SIZE_LETTERS
            sizes |= _named_size(named[1]) if is_size else set()
    return frozenset(sizes)


def _named_size(text: str) -> Sizes:
    size = fold(text).replace(",", ".")
    return frozenset({("size", _SIZE_LETTERS.get(size, size))} if size else ())
