"""Combine two readings of one page into one."""

from collections.abc import Iterator, MutableMapping

from extraction_pipeline.common.records import PackedRecords, RecordMap
from extraction_pipeline.common.records_records import Reading, Record
from extraction_pipeline.sanitizing import record_key
from extraction_pipeline.sources import Schema, currency_column

OWN_TO_A_VARIANT = {"variant", "price", "list_price", "sku", "gtin", "in_stock", "image", "url"}


def combine(schema: Schema, first: Reading, second: Reading) -> Reading:
    """Return the first reading, with the second's values wherever it has none.

    They swap roles if only the second has records, or if it has some and only it is whole.
    """
    if second.records and (not first.records or (second.whole and not first.whole)):
        first, second = second, first
    combined = (
        fill_missing(schema, record, partner) if partner else record
        for record, partner in pair_records(schema, first.records, second.records)
    )
    is_long = isinstance(first.records, PackedRecords)
    records = PackedRecords.of(combined).as_list() if is_long else list(combined)
    # A record that only the other reading saw shows that this one is not all there is.
    missed = any(not partner for _, partner in pair_records(schema, second.records, records))
    whole = first.whole and not (missed and schema.many and not second.whole)
    unread = {
        name: why
        for name, why in (second.unread | first.unread).items()
        if not records or any(name not in record.values for record in records)
    }
    problem = "" if whole else second.problem or first.problem
    rejections = first.rejections + second.rejections
    expires = min(filter(None, (first.expires, second.expires)), default=None)
    return Reading(first.url, records, whole, unread, rejections, problem, expires=expires)


def pair_records(
    schema: Schema, records: list[Record], others: list[Record]
) -> Iterator[tuple[Record, Record | None]]:
    """Yield each record with the other reading's record of the same thing, if it has one."""
    if not schema.many and len(others) == 1:
        # What a page says once holds for each of its variants, unless variants differ in it.
        shared = others[0] if len(records) == 1 else without_values(others[0], OWN_TO_A_VARIANT)
        return ((record, shared) for record in records)
    by_key: MutableMapping[str, Record] = RecordMap() if isinstance(others, PackedRecords) else {}
    by_key.update((key, other) for other in others if (key := record_key(schema, other)))
    return ((record, by_key.get(record_key(schema, record) or "")) for record in records)


def fill_missing(schema: Schema, record: Record, other: Record) -> Record:
    """Return the record, with the other's value for each field that it lacks."""
    values, evidence = dict(record.values), dict(record.evidence)
    for name in (schema.fields.keys() & other.values.keys()) - values.keys():
        for column in columns_of(schema, name):
            if column in other.values:
                values[column] = other.values[column]
        if name in other.evidence:
            evidence[name] = other.evidence[name]
    traits = other.traits | (record.traits or {}) if other.traits else record.traits
    return Record(record.url, values, evidence, record.key, traits)


def without_values(record: Record, names: set[str]) -> Record:
    """Return a copy of a record without the named values."""
    values = {name: value for name, value in record.values.items() if name not in names}
    return Record(record.url, values, record.evidence, record.key, record.traits)


def withhold(schema: Schema, reading: Reading, name: str, why: str) -> None:
    """Make a field not extracted on a page, so that its old value stands."""
    reading.unread[name] = why
    for record in reading.records:
        record.evidence.pop(name, None)
        for column in columns_of(schema, name):
            record.values.pop(column, None)


def columns_of(schema: Schema, name: str) -> tuple[str, ...]:
    """Return the names of a field's columns: its own and, for a price, its currency's."""
    return (name, currency_column(name)) if schema.fields[name].datatype.is_money else (name,)
