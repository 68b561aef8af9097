"""Look up how to present a stored record: its name, its link and a short summary.

Alerts, the Atom feed and the report all call a record by its label, since its key is often an
address. The record {"name": "Kettle", "variant": "red", "price": "24.90", "price_currency": "EUR"}
has the name "Kettle (red)" and the summary "24.90 EUR".
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import msgspec

from extraction_pipeline.common.records import Values
from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.layout import Column, TableLayout
from extraction_pipeline.history.sql import END_OF_TIME, position_after
from extraction_pipeline.history.tables.queries import layouts_query
from extraction_pipeline.outputs.formatting import clip, clip_name, format_value, web_link
from extraction_pipeline.sources import Field, currency_column

# Field names for a record's own address: "url" or "product_link", but not "image_url".
OWN_LINK = re.compile(
    r"((product|item|job|article|post|details?|page)[ _-]?)?(url|link|href|permalink)", re.I
)
NAME_LENGTH, FACT_LENGTH = 100, 40  # in characters

Fields = Mapping[str, Field | Column]


class RecordLabel(NamedTuple):
    """Hold a record's display name, its link and its values."""

    name: str
    link: str  # http(s), or empty
    values: Values

    def currency(self, field: str) -> str | None:
        """Return the currency of a money field, if the record has one."""
        return self.values.get(currency_column(field))


def read_layouts(
    warehouse: Warehouse, sources: Sequence[str], as_of: datetime | None = None
) -> dict[str, TableLayout]:
    """Return each source's columns as they were stored at `as_of`, or as they are now."""
    rows = warehouse.query(*layouts_query(sources, position_after(as_of)))
    return {row["source"]: msgspec.convert(row["layout"], TableLayout) for row in rows}


def label_records(
    warehouse: Warehouse,
    records: Iterable[tuple[str, str]],
    fields: Mapping[str, Fields],
    length: int = NAME_LENGTH,
    position: str = END_OF_TIME,
) -> dict[tuple[str, str], RecordLabel]:
    """Label each (source, key) by its last known values, or by its key if it has none.

    `fields` has each source's fields, and `length` is the most characters of a name. With
    `position`, the values are those at that point of the history.
    """
    labels = {(source, key): RecordLabel(clip_name(key, length), "", {}) for source, key in records}
    for row in warehouse.last_known(labels, position) if labels else ():
        labels[row["source"], row["key"]] = label_record(row, fields[row["source"]], length)
    return labels


def label_record(row: Mapping[str, Any], fields: Fields, length: int = NAME_LENGTH) -> RecordLabel:
    """Label one record, given a row with its `key`, its `page` and its values as `record`."""
    values = row["record"]
    # Link to a field such as `url`, or else to a key that is a field's value, or else to the page.
    addresses = [values[name] for name in sorted(filter(OWN_LINK.fullmatch, values), key=len)]
    if row["key"] in values.values():
        addresses.append(row["key"])
    link = next(filter(None, map(web_link, [*addresses, row["page"]])), "")
    return RecordLabel(clip_name(_name(values, fields) or row["key"], length), link, values)


def summarize_record(values: Values, fields: Fields) -> str:
    """Summarize a record by its price, or else by a few short values other than its name."""
    prices = [name for name, spec in fields.items() if spec.datatype.is_money]
    if price := next((name for name in ("price", *prices) if values.get(name) is not None), None):
        return format_value(values[price], values.get(currency_column(price)))
    name = _name(values, fields)
    facts = []
    for field, spec in fields.items():
        value = values.get(field)
        if spec.datatype.is_address or value in (None, [], name):
            continue
        fact = format_value(value) if spec.datatype.is_text else f"{field} {format_value(value)}"
        facts.append(clip(fact, FACT_LENGTH))
    return " · ".join(facts[:2])


def _name(values: Values, fields: Fields) -> str:
    """Choose a record's name from its text fields, and append its variant."""
    texts = [name for name, spec in fields.items() if spec.datatype.is_text]
    titles = [name for name in texts if name.lower().endswith(("name", "title", "headline"))]
    candidates = map(values.get, ["name", "title", *titles, *texts])
    name = next((text for text in candidates if text and isinstance(text, str)), "")
    variant = values.get("variant")
    has_variant = name and isinstance(variant, str) and variant != name
    return f"{name} ({variant})" if has_variant else name
