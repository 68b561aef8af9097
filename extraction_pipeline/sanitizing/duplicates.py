"""Records that share a key: one item shown twice, or a key that does not tell items apart."""

from typing import Any

from msgspec.structs import replace

from extraction_pipeline.records import Record
from extraction_pipeline.sanitizing.drops import shown
from extraction_pipeline.sources import Schema
from extraction_pipeline.values import InvalidValue, fold, same_currency


def merge_duplicates(schema: Schema, records: list[Record]) -> Record:
    """One record with all that they say, in whichever order. Raises InvalidValue on a conflict."""
    merged = Record(records[0].url, {}, key=records[0].key)
    merged.traits = next((each.traits for each in records if each.traits), None)
    for record in records:
        for name, value in record.values.items():
            held = merged.values.get(name)
            if held is None or _outranks(schema, name, value, held):
                merged.values[name] = value
                if evidence := record.evidence.get(name):
                    elsewhere = not evidence.url and record.url != merged.url
                    merged.evidence[name] = (
                        replace(evidence, url=record.url) if elsewhere else evidence
                    )
    return merged


def _outranks(schema: Schema, name: str, value: Any, held: Any) -> bool:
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
