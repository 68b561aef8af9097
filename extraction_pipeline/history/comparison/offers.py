"""Read a record as an offer: what it is, what it costs and whether it can be bought."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal, InvalidOperation
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from extraction_pipeline.common.lexicon import LEXICON
from extraction_pipeline.common.records import Values
from extraction_pipeline.common.values import Locale, fold, read_currency, read_stock
from extraction_pipeline.common.values.barcodes import read_gtin
from extraction_pipeline.common.values.stock import NEW, condition_in_name, read_condition

# Read an offer's pack, size and condition. Shops give one code to offers that differ in these.
# --------------------------------------------------------------------------------------------------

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
    condition = condition_in_name(name) or NEW if stated in ("", NEW) else stated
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
        dimension, factor = _FACTORS.get(unit) or _FACTORS.get(unit[:-1]) or ("", 1)
        is_grouped = factor == 1 or unit == "g"  # 1,000 ml, but 1,250 kg
        if is_grouped and re.fullmatch(r"[1-9]\d*[.,]\d{3}", digits):
            digits = re.sub("[.,]", "", digits)
        written = Decimal(digits.replace(",", "."))
        numbers.append(Measurement(written, dimension, written * factor))
    return numbers


def _includes(numbers: Sequence[Measurement], others: Sequence[Measurement]) -> bool:
    """Return True if each of `others` equals a different one of `numbers`."""
    left = list(numbers)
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


# Read a record as an offer: what it is, what it costs and whether it can be bought.
# --------------------------------------------------------------------------------------------------

STOCK_MEANINGS = ("in_stock", "sold_out")
MAX_CODE_LENGTH = 60
# Column names are recognized by the same lexicon entries as labels on a page.
_LABELS = {
    "gtin": ("gtin_label",),
    "mpn": ("mpn_label",),
    "brand": ("brand_label", "maker_label"),
    "condition": ("condition_label",),
    "pack": ("pack_label",),
    "size": ("size_label",),
    "colour": ("colour_label",),
    "sold_out": ("sold_out",),
    "in_stock": ("in_stock", "available", "stock_label"),
}


class OfferColumns:
    """Find by their names which columns of a table hold the GTIN, brand, stock and so on."""

    def __init__(
        self,
        names: list[str],
        price: str,
        name: str | None,
        link: str | None,
        product: str | None = None,
        is_list: bool = False,
    ) -> None:
        self.price, self.name, self.link = price, name, link
        self.product = product  # the column of `compare_by`
        self.is_list = is_list  # the table is a watch list, whose pages are of many shops
        self.by_meaning: dict[str, list[str]] = {meaning: [] for meaning in _LABELS}
        for column in names:
            # "inStock" and "is_in_stock" become "in stock", and "gtin_13" becomes "gtin13".
            words = re.sub(r"[\s_]+|(?<=[a-z])(?=[A-Z])", " ", column).lower()
            words = re.sub(r" (?=\d)", "", words).removeprefix("is ").removeprefix("product ")
            for meaning, concepts in _LABELS.items():
                if any(LEXICON[concept].fullmatch(words) for concept in concepts):
                    self.by_meaning[meaning].append(column)
                    break

    @property
    def has_codes(self) -> bool:
        """Return True if some column can say that two offers are of one product."""
        return bool(self.product or self.by_meaning["gtin"] or self.by_meaning["mpn"])


@dataclass(eq=False)
class Offer:
    """Present one record as a shop's offer, with its codes, price and stock parsed."""

    source: str
    key: str
    page: str
    values: Values
    traits: Mapping[str, str]  # what a preset read beside the columns
    columns: OfferColumns
    last_seen_at: datetime | None = None  # when its price was last read
    doubt: str = ""  # why that price may be out of date

    @cached_property
    def shop(self) -> str:
        """Return who sells it: the source, or in a watch list the page's host."""
        if not self.columns.is_list:
            return self.source
        return urlsplit(self.page).netloc.removeprefix("www.") or self.source

    @cached_property
    def product(self) -> str:
        """Return the user's own code for the product, if the source has `compare_by`."""
        value = self.values.get(self.columns.product or "")
        return "" if value is None else str(value)

    @property
    def codes(self) -> list[str]:
        """Return all codes that the offer can be matched by.

        Offers that share none are never joined.
        """
        part = self.part_number and "part " + " ".join(self.part_number)
        return [each for each in (self.gtin, part, self.product and own_code(self.product)) if each]

    @cached_property
    def name(self) -> str:
        """Return the record's name, or else its key, followed by its variant."""
        name = str(self.values.get(self.columns.name or "") or self.key)
        return f"{name} ({self.variant})" if self.variant and self.variant != name else name

    @property
    def variant(self) -> str:
        """Return the variant's label, or an empty string."""
        return str(self.values.get("variant") or "")

    @property
    def url(self) -> str:
        """Return the offer's own link, or else the page that it was read from."""
        return str(self.values.get(self.columns.link or "") or self.page)

    @cached_property
    def price(self) -> Decimal | None:
        """Return the price, or None if it is missing or not a finite number."""
        try:
            price = Decimal(str(self.values.get(self.columns.price)))
        except InvalidOperation:
            return None
        return price if price.is_finite() else None

    @cached_property
    def currency(self) -> str | None:
        """Return the price's currency, as a code if it is recognized."""
        stated = self.values.get(f"{self.columns.price}_currency") or self.values.get("currency")
        return (read_currency(stated, Locale()) or stated) if isinstance(stated, str) else None

    @cached_property
    def in_stock(self) -> bool | None:
        """Return False if any stock column says sold out, and None if none says anything."""
        verdicts = (
            says_in_stock(meaning, value)
            for meaning in STOCK_MEANINGS
            for value in self._values_meaning(meaning)
        )
        said = [verdict for verdict in verdicts if verdict is not None]
        return all(said) if said else None

    @cached_property
    def gtin(self) -> str:
        """Return the GTIN, or an empty string if there is none or two columns disagree."""
        found = {read_gtin(value) for value in self._values_meaning("gtin")} - {""}
        if not found and self.product:
            return read_gtin(self.product)
        return found.pop() if len(found) == 1 else ""

    @cached_property
    def part_number(self) -> tuple[str, str] | None:
        """Return the brand and its part number, without case, accents or separators."""
        if not (mpn := _identifier(self.text("mpn"))):
            return None
        words = re.sub("[®™©]", "", self.text("brand"))
        brand = _identifier(LEXICON["legal_form"].sub("", fold(words))) or _identifier(words)
        return (brand, mpn) if brand else None

    @cached_property
    def packaging(self) -> Packaging:
        """Read the pack, size and condition from the offer's name and columns."""
        stated = {
            meaning: self.text(meaning) for meaning in ("condition", "pack", "size", "colour")
        }
        name = self.name
        for code in (self.text("mpn"), self.text("brand"), self.text("gtin")):
            name = _without_code(name, code)
        return read_packaging(name, self.variant, **stated)

    def text(self, meaning: str) -> str:
        """Return the first value with this meaning, such as "brand", or an empty string."""
        return str(next(iter(self._values_meaning(meaning)), ""))

    def _values_meaning(self, meaning: str) -> list[Any]:
        """Return the values of the columns with this meaning, or else what a preset read."""
        values = [self.values.get(column) for column in self.columns.by_meaning[meaning]]
        values = [value for value in values if isinstance(value, str | int | float) and value != ""]
        return values or ([trait] if (trait := self.traits.get(meaning)) else [])


def says_in_stock(meaning: str, value: Any) -> bool | None:
    """Read a value of a stock column, which may be a flag, a count or words such as "Sold out"."""
    if meaning == "sold_out":
        return not value if isinstance(value, bool) else None
    if isinstance(value, str):
        return _read_stock(value)
    return value > 0 if isinstance(value, int | float) else None


@lru_cache(maxsize=1024)
def _read_stock(text: str) -> bool | None:
    return read_stock(text, Locale())


def own_code(product: str) -> str:
    """Return the code of a product that the user has named, whatever its case."""
    return f"own {fold(product)}"


def _without_code(name: str, code: str) -> str:
    """Take a code out of a name, because the digits of "K-100" or "3M" are no size."""
    parts = re.findall(r"[^\W\d_]+|\d+", code[:MAX_CODE_LENGTH])
    numbers = [part for part in parts if part.isdecimal()]
    may_be_size = code.isdecimal() and len(code) < 5
    if may_be_size or not numbers or not all(number in name for number in numbers):
        return name
    return re.sub(rf"\b{'[ ./-]?'.join(parts)}\b", " ", name, flags=re.IGNORECASE)


def _identifier(text: str) -> str:
    """Normalize a brand or part number. Return "" for text that says there is none."""
    if not text or LEXICON["no_identifier"].fullmatch(" ".join(re.findall(r"\w+", fold(text)))):
        return ""
    # Keep "+" and a decimal point, which tell models apart: S9+ is not S9, and 1.5 is not 15.
    kept = re.findall(
        r"[^\W_]|\+|(?<=\d)\.(?=\d\d?(?![\d.-]))", unicodedata.normalize("NFKD", fold(text))
    )
    return "".join(kept)
