"""Find which columns of a source hold its price, stock, codes and name.

The columns come from the warehouse, so the report works even if the source's file is broken or
gone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from extraction_pipeline.common.records import Values
from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.comparison.offers import (
    STOCK_MEANINGS,
    OfferColumns,
    says_in_stock,
)
from extraction_pipeline.history.layout import Column
from extraction_pipeline.outputs.formatting import (
    format_value,
    with_thousands_separators,
)
from extraction_pipeline.outputs.labels import read_layouts


@dataclass
class SourceColumns:
    """Describe the roles of one source's columns, and read records by those roles."""

    fields: dict[str, Column] = field(default_factory=dict)  # without the currencies
    currencies: dict[str, str] = field(default_factory=dict)  # each money column's currency column
    numbers: list[str] = field(default_factory=list)
    price: str | None = None
    stock: str | None = None
    codes: list[str] = field(default_factory=list)  # such as the SKU and the GTIN
    stock_meaning: str = "in_stock"  # how `stock` is read, one of STOCK_MEANINGS
    name: str | None = None
    is_list: bool = False  # it is a watch list, whose pages are of many shops

    @property
    def ranked(self) -> list[str]:
        """Return the columns whose changes are ranked by size: the price, or else all numbers."""
        return [self.price] if self.price else self.numbers

    def amount(self, values: Values) -> str | None:
        """Return the money column to show beside a record's name.

        The price column is chosen even when empty, so that a former price cannot pass for the
        price.
        """
        return self.price or next((n for n in self.currencies if values.get(n) is not None), None)

    def in_stock(self, value: Any) -> bool | None:
        """Read a value of the stock column as `compare` does."""
        return says_in_stock(self.stock_meaning, value)

    def is_sold_out(self, values: Values) -> bool:
        """Return True if the record's stock column says that it is sold out."""
        return self.in_stock(values.get(self.stock or "")) is False

    def currency(self, name: str, values: Values) -> str | None:
        """Return the currency of the named money column in this record."""
        return values.get(self.currencies.get(name, ""))

    def code(self, values: Values) -> str:
        """Return the record's shortest code, to tell it from others with the same name.

        The shortest is taken to be the shop's own.
        """
        codes = [format_value(values[name]) for name in self.codes if values.get(name)]
        return min(codes, key=len, default="")

    def show(self, name: str, value: Any, currency: str | None = None) -> str:
        """Format a column's value, with thousands separators if it is a number."""
        return format_value(
            with_thousands_separators(value) if name in self.numbers else value, currency
        )


def read_columns(warehouse: Warehouse, sources: Sequence[str]) -> dict[str, SourceColumns]:
    """Work out the column roles of each source from its latest stored layout."""
    found = {source: SourceColumns() for source in sources}
    for source, layout in read_layouts(warehouse, sources).items():
        fields = {name: each for name, each in layout.declared.items() if name == each.field}
        read = {name: each for name, each in fields.items() if not (each.many or each.listed)}
        numbers = [name for name, each in read.items() if each.datatype.is_numeric]
        meanings = OfferColumns(list(read), "", None, None).by_meaning
        stocks = [(name, meaning) for meaning in STOCK_MEANINGS for name in meanings[meaning]]
        # Prefer a boolean stock column to one with words or a count.
        stocks.sort(key=lambda each: not read[each[0]].datatype.is_flag)
        stock, meaning = stocks[0] if stocks else (None, "in_stock")
        found[source] = SourceColumns(
            fields,
            {each.field: name for name, each in layout.declared.items() if name != each.field},
            numbers,
            layout.offer_price if layout.offer_price in numbers else None,
            stock,
            layout.code_columns,
            meaning,
            layout.name_column,
            is_list=any(each.listed for each in fields.values()),
        )
    return found
