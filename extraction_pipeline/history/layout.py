"""Describe a source's table in the form that is stored with each visit.

`layout_of` turns a schema with the field `price` into the columns `price` and `price_currency`.
Each has its type and a digest of its declaration. That is enough to type the views, and to see
which fields the user edited between two visits, even after the source's file is deleted.
"""

from __future__ import annotations

import hashlib
from functools import cache, cached_property
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from extraction_pipeline.common.records import LINK_NAMES, Record

if TYPE_CHECKING:
    from extraction_pipeline.common.values import FieldType
    from extraction_pipeline.sources import Field, Schema

# The keys of a field that decide its value. Constraints can drop a value, but never alter one.
DECIDES_VALUE = {"type", "many", "fields", "choices", "css", "xpath", "description", "judgement"}
# The keys of a source's `context` that decide which currency a sign such as "$" means.
SETTLES_CURRENCY = ("currency", "country", "language")
NAMES = ("name", "title")
CODES = ("gtin", "ean", "upc", "isbn", "sku", "mpn")


class Column(Struct, omit_defaults=True):
    """Describe one stored column."""

    type: str  # the name of a field type, such as "text"
    field: str  # the declared field; for a currency, its price
    declaration: str  # a digest that changes when the same page could give another value
    many: bool = False
    columns: dict[str, Column] = {}  # an object's inner columns
    retired: bool = False  # no longer declared, but kept from an earlier reading of the visit
    listed: bool = False  # its values come from the source's list of addresses, not from a page
    names_product: bool = False  # the `compare_by` column: equal values mean the same product
    key: list[str] = []  # for a list of objects, the fields that identify an item

    @property
    def fields(self) -> dict[str, Column]:
        """Return an object's inner columns, under the name that `Field` uses for them."""
        return self.columns

    @property
    def datatype(self) -> FieldType:
        """Return the object that parses and converts values of this column's type."""
        return _field_type(self.type)


@cache
def _field_type(name: str) -> FieldType:
    from extraction_pipeline.common.values import FIELD_TYPES  # Read-only commands skip this.

    return FIELD_TYPES[name]


class TableLayout(Struct, dict=True):
    """Describe a source's columns and key at one visit."""

    definition: str  # `Source.definition`, a digest of the settings that decide what is read
    columns: dict[str, Column]
    key: dict[str, str]  # the key's fields and their types; empty for the page's URL
    scope: str  # a digest that changes when the same pages could give more or fewer records

    @cached_property
    def declared(self) -> dict[str, Column]:
        """Return the columns that are not retired."""
        return {name: column for name, column in self.columns.items() if not column.retired}

    @cached_property
    def name_column(self) -> str | None:
        """Return the column that names a record: `name`, `title`, or else the first text."""
        texts = self._scalar_fields("is_text")
        return next((name for name in (*NAMES, *texts) if name in texts), None)

    @cached_property
    def price_column(self) -> str | None:
        """Return the money column `price`, or else the first money column."""
        prices = self._scalar_fields("is_money")
        return "price" if "price" in prices else next(iter(prices), None)

    @cached_property
    def code_columns(self) -> list[str]:
        """Return the columns that hold a product code, the most reliable first."""
        return [name for name in CODES if name in self.declared]

    @cached_property
    def product_column(self) -> str | None:
        """Return the column that the source's `compare_by` names."""
        return next((name for name, each in self.declared.items() if each.names_product), None)

    @cached_property
    def offer_price(self) -> str | None:
        """Return the price column for `compare`: `price` of any type, or else the first money.

        A job's salary is money too, but is no offer to compare.
        """
        price = "price" if "price" in self.declared else self.price_column
        return None if not price or price.startswith("salary") else price

    @cached_property
    def link_column(self) -> str | None:
        """Return the column that holds the record's own address."""
        links = self._scalar_fields("is_address")
        return next((name for name in (*self.key, *LINK_NAMES) if name in links), None)

    def address_of(self, record: Record) -> str:
        """Return a record's link, or its page's URL if the table has no key fields."""
        return str(record.values.get(self.link_column or "", "")) if self.key else record.url

    @property
    def is_keyed_by_address(self) -> bool:
        """Return True if the key is the page's URL or includes the link column."""
        return not self.key or self.link_column in self.key

    def _scalar_fields(self, type_property: str) -> list[str]:
        """Return the single-valued fields, read from pages, whose type has this property.

        `type_property` is the name of a flag of `FieldType`, such as "is_money". A currency column
        is no field: its `field` is its price's name, and not its own.
        """
        return [
            name
            for name, column in self.declared.items()
            if name == column.field and not column.many and not column.listed
            if getattr(column.datatype, type_property)
        ]


def layout_of(schema: Schema, definition: str) -> TableLayout:
    """Build the layout that is stored for a schema."""
    key: dict[str, str] = {name: schema.columns[name].type for name in schema.key}
    # A record without a valid value in a required field is dropped, so these affect the scope.
    required = {
        name: spec.model_dump(exclude_defaults=True, exclude={"description"})
        for name, spec in schema.fields.items()
        if spec.required
    }
    # Without a `csv` block, the digests are those that earlier releases stored.
    csv = [schema.csv.stated] if schema.csv.stated else []
    scope = digest_of(
        (schema.many, schema.css, schema.preset, schema.variants, key, required, *csv)
    )
    settling = [schema.context.get(name) for name in SETTLES_CURRENCY]
    columns: dict[str, Column] = {}
    for name, spec in schema.fields.items():
        origin = (schema.preset, schema.context.get(name), *csv)
        columns |= _columns_of(name, spec, origin, settling)
    for name, column in columns.items():
        column.listed = column.field in schema.listed
        column.names_product = name == schema.compare_by
    return TableLayout(definition, columns, key, scope)


def digest_of(value: object) -> str:
    """Return a short hash of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:16]


def _columns_of(
    name: str, spec: Field, origin: object = None, settling: object = None
) -> dict[str, Column]:
    """Return a field's column, and for money also that of its currency.

    `origin` has the source's settings that affect the field's value, and `settling` those that
    affect its currency. They only go into the digests.
    """
    from extraction_pipeline.sources import currency_column  # Read-only commands skip Pydantic.

    declaration = digest_of((spec.model_dump(include=DECIDES_VALUE, exclude_defaults=True), origin))
    inner: dict[str, Column] = {}
    for inner_name, inner_spec in (spec.fields or {}).items():
        inner |= _columns_of(inner_name, inner_spec)
    columns = {name: Column(spec.type, name, declaration, spec.many, inner, key=list(spec.key))}
    if spec.datatype.is_money:
        columns[currency_column(name)] = Column("text", name, digest_of((declaration, settling)))
    return columns
