"""Read a record as an offer: what it is, what it costs and whether it can be bought.

Users name their columns as they like. `OfferColumns` works out that `ean` holds a GTIN and that
`availability` holds the stock, and `Offer` then gives `offer.gtin` and `offer.in_stock` for a
record of any source.
"""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal, InvalidOperation
from functools import cached_property, lru_cache
from typing import Any
from urllib.parse import urlsplit

from extraction_pipeline.common.lexicon import LEXICON
from extraction_pipeline.common.records import Values
from extraction_pipeline.common.values import Locale, fold, read_currency, read_stock
from extraction_pipeline.common.values.barcodes import read_gtin
from extraction_pipeline.history.comparison.packaging import Packaging, read_packaging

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
        """Sort the columns `names` by meaning. The other arguments name single columns."""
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
    traits: Mapping[str, str]  # what a preset read that has no column, such as the brand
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
    """Take a code out of a name, because the digits of "K-100" or "3M" are no size.

    The name may punctuate it otherwise, as "K 100" or "K100". A code of up to four digits and
    nothing else stays, since that number in the name may really be a size.
    """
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
