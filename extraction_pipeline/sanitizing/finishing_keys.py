"""Build a record's key, which stays the same from visit to visit and is easy to type."""

import json
from typing import Any

from msgspec.structs import replace

from extraction_pipeline.common.records_records import Record
from extraction_pipeline.common.values import clean_url
from extraction_pipeline.common.values.text import is_opaque_code
from extraction_pipeline.sources import Field, Schema

SEPARATOR = " | "


def record_key(schema: Schema, record: Record) -> str | None:
    """Return the record's key, or None if a required part or every part is missing.

    If the schema names no key fields, the key is the page's cleaned URL.
    """
    if not schema.key:
        return clean_url(record.url, schema.lexicon)
    if len(schema.key) == 1:
        field = schema.fields[schema.key[0]]
        value = record.values.get(schema.key[0])
        if type(value) is str and value.isascii() and value.isalnum() and field.type == "text":
            return value.lower()  # a plain code, as in most long tables
        return _spelling(field, value) or None
    parts = []
    for name in schema.key:
        field = schema.fields[name]
        part = _spelling(field, record.values.get(name))
        if not part and field.required:
            return None
        parts.append(part.replace("\\", "\\\\").replace("|", "\\|"))
    while parts and not parts[-1]:
        parts.pop()
    return SEPARATOR.join(parts) or None


def keyed_by_case(schema: Schema, records: list[Record]) -> list[Record]:
    """Give keys of their own to records whose codes, such as aB3x and Ab3X, differ only in case.

    Return no records unless that tells them all apart.
    """
    codes = [
        " ".join(text for name in schema.key if is_opaque_code(text := str(each.values.get(name))))
        for each in records
    ]
    if len(set(codes)) < len(records):
        return []
    pairs = zip(records, codes, strict=True)
    return [replace(each, key=f"{each.key} ({code})" if code else each.key) for each, code in pairs]


def _spelling(field: Field, value: Any) -> str:
    """Return the normalized text that stands for a value in a key."""
    if isinstance(value, str):
        return str(field.datatype.identity(value))
    if value is None:
        return ""
    if isinstance(value, list):
        return json.dumps(sorted(_spelling(field, item) for item in value), ensure_ascii=False)
    if type(value) is int:
        return str(value)
    return json.dumps(value, ensure_ascii=False, sort_keys=True).removesuffix(".0")
