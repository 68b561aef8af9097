"""Find the roles of a source's columns, and present its records by those roles in the report.

The roles are price, stock, codes and name. They come from the warehouse, so the report works even
if the source's file is broken or gone. Records that share a name each get a hint: two jobs called
"Nurse" get "Leeds" and "York".
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from extraction_pipeline.common.records import Values
from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.comparison.offers import (
    STOCK_MEANINGS,
    OfferColumns,
    says_in_stock,
)
from extraction_pipeline.history.layout import Column
from extraction_pipeline.history.sql import json_pointer
from extraction_pipeline.outputs.formatting import (
    clip,
    clip_name,
    format_value,
    with_thousands_separators,
)
from extraction_pipeline.outputs.labels import RecordLabel, label_record, read_layouts

KEY_LENGTH, FACT_LENGTH, MOST_FACTS = 60, 40, 2
# The current records that have one of these names, in the form that `label_record` takes.
SAME_NAME = """
    SELECT key, CAST(text AS JSON) AS record, '' AS page FROM internal.states
    WHERE source = ? AND aspect = 'record' AND until IS NULL
        AND (text ->> {name}) IN (SELECT unnest(?::VARCHAR[]))
"""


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
        # A currency column's `field` is its price, and any other column's `field` is its own name.
        fields = {name: each for name, each in layout.declared.items() if name == each.field}
        # Only a single value from a page can have a role. `listed` ones come from the source's
        # watch list, which is its spreadsheet of URLs.
        scalars = {name: each for name, each in fields.items() if not (each.many or each.listed)}
        numbers = [name for name, each in scalars.items() if each.datatype.is_numeric]
        # `by_meaning` groups the columns by what their names mean: "inStock" is under "in_stock".
        # Nothing else of OfferColumns is used, so its other arguments are left empty.
        meanings = OfferColumns(list(scalars), price="", name=None, link=None).by_meaning
        stocks = [(name, meaning) for meaning in STOCK_MEANINGS for name in meanings[meaning]]
        # Prefer a boolean stock column to one with words or a count.
        stocks.sort(key=lambda each: not scalars[each[0]].datatype.is_flag)
        stock, meaning = stocks[0] if stocks else (None, "in_stock")
        found[source] = SourceColumns(
            fields=fields,
            currencies={
                each.field: name for name, each in layout.declared.items() if name != each.field
            },
            numbers=numbers,
            price=layout.offer_price if layout.offer_price in numbers else None,
            stock=stock,
            codes=layout.code_columns,
            stock_meaning=meaning,
            name=layout.name_column,
            is_list=any(each.listed for each in fields.values()),
        )
    return found


def read_hints(
    warehouse: Warehouse,
    source: str,
    shown: Mapping[str, RecordLabel],
    columns: SourceColumns,
    length: int,
) -> dict[str, str]:
    """Return a hint for each shown record that shares its name with another, shown or not.

    `length` is the length to which the names in `shown` were clipped.
    """
    labels = dict(shown)
    if columns.name and not columns.is_list:
        names = list({str(label.values.get(columns.name)) for label in shown.values()})
        sql = SAME_NAME.format(name=json_pointer(columns.name))
        for row in warehouse.query(sql, [source, names]):
            labels.setdefault(row["key"], label_record(row, columns.fields, length))
    return hints_of(labels, columns)


def hints_of(labels: Mapping[str, RecordLabel], columns: SourceColumns) -> dict[str, str]:
    """Return, by key, what tells each record from others of the same name.

    In a watch list, that is its shop.
    """
    if columns.is_list:
        hosts = {key: urlsplit(label.link).netloc for key, label in labels.items()}
        return {key: host.removeprefix("www.") for key, host in hosts.items()}
    groups: dict[str, dict[str, RecordLabel]] = {}
    for key, label in labels.items():
        groups.setdefault(label.name, {})[key] = label
    hints: dict[str, str] = {}
    for group in groups.values():
        if len(group) > 1:
            hints |= _group_hints(group, columns)
    return hints


def _group_hints(group: Mapping[str, RecordLabel], columns: SourceColumns) -> dict[str, str]:
    """Return a hint for each of the records that share one name.

    A code is preferred, then a few words such as a job's place, and last of all the key.
    """
    codes = {key: columns.code(label.values) for key, label in group.items()}
    if all(codes.values()) and len(set(codes.values())) == len(group):
        return codes
    facts: dict[str, tuple[str, ...]] = dict.fromkeys(group, ())
    for _ in range(MOST_FACTS):  # each round adds the field that tells most records apart, if any
        options = [_with_fact(facts, group, name) for name in _distinguishing_fields(columns)]
        facts = max([facts, *options], key=lambda option: len(set(option.values())))
    repeats = Counter(facts.values())
    hints = {}
    for key, own in facts.items():
        is_distinct = repeats[own] == 1 and any(own)
        words = own if is_distinct else (*own, _shortened_key(key))
        hints[key] = " · ".join(filter(None, words))
    return hints


def _distinguishing_fields(columns: SourceColumns) -> list[str]:
    return [
        name
        for name, column in columns.fields.items()
        if column.datatype.is_text and name not in (columns.name, columns.stock, "description")
    ]


def _with_fact(
    facts: Mapping[str, tuple[str, ...]], group: Mapping[str, RecordLabel], name: str
) -> dict[str, tuple[str, ...]]:
    """Return `facts` with each record's value of the named field appended."""
    values = {key: label.values.get(name) for key, label in group.items()}
    return {
        key: (*facts[key], clip(format_value(v), FACT_LENGTH) if v else "")
        for key, v in values.items()
    }


def _shortened_key(key: str) -> str:
    return clip_name(key.partition("://")[2] or key, KEY_LENGTH)
