"""Merge records that share a key, or report that the key does not tell items apart."""

from typing import Any

from msgspec.structs import replace

from extraction_pipeline.common.records_records import LINK_NAMES, Record
from extraction_pipeline.common.values import InvalidValue, fold, same_currency
from extraction_pipeline.sanitizing.cleaning_drops import shown
from extraction_pipeline.sources import Schema


def merge_duplicates(schema: Schema, records: list[Record]) -> Record:
    """Merge the records' values into one record, whatever their order.

    Raise InvalidValue if they conflict.
    """
    merged = Record(records[0].url, {}, key=records[0].key)
    merged.traits = next((each.traits for each in records if each.traits), None)
    links = _further_addresses(schema, records)
    for record in sorted(records, key=lambda each: [_brevity(each, name) for name in links]):
        for name, value in record.values.items():
            if name in links and merged.values.get(name):
                continue
            held = merged.values.get(name)
            if held is None or _outranks(schema, name, value, held):
                merged.values[name] = value
                if evidence := record.evidence.get(name):
                    elsewhere = not evidence.url and record.url != merged.url
                    merged.evidence[name] = (
                        replace(evidence, url=record.url) if elsewhere else evidence
                    )
    return merged


def _further_addresses(schema: Schema, records: list[Record]) -> list[str]:
    """Return the link fields that may differ without a conflict.

    They may if every record is from a different page, since each category can link to the same item
    by its own address.
    """
    if len({record.url for record in records}) < len(records):
        return []
    return [name for name in LINK_NAMES if name in schema.fields and name not in schema.key]


def _brevity(record: Record, name: str) -> tuple[int, str]:
    link = str(record.values.get(name) or "")
    return len(link), link


def _outranks(schema: Schema, name: str, value: Any, held: Any) -> bool:
    """Return True if `value` should replace `held`. Raise InvalidValue if they conflict."""
    if value is None or value == held:
        return False
    field = schema.fields.get(name)
    if field is None:
        if same_currency(value, held):
            return bool(value.isupper())  # "CAD" says more than "$"
    elif name in schema.key or (
        field.datatype.is_text and not field.many and fold(value) == fold(held)
    ):
        return bool(value < held)  # any fixed choice, so that a shuffle is not a change
    raise InvalidValue(
        f"records with this key differ in `{name}` ({shown(held)} and {shown(value)}); "
        "add a field that tells them apart to `key`, or a part of the address to `keep_parameters`"
    )
