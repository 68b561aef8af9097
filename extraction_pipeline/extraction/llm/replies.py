"""The shape that a reply is asked to have, and reading what really comes back."""

import re
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, create_model
from pydantic import Field as Property

from extraction_pipeline.errors import ExtractionError
from extraction_pipeline.extraction.llm.failures import ReplyCutOff, RequestFailed
from extraction_pipeline.sanitizing import repair_json
from extraction_pipeline.sources import Field, Schema

RECORDS = "records"
UNKNOWN = "unknown"

_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"?', re.DOTALL)
_THINKING = re.compile(r"\s*<think>.*?(</think>|\Z)", re.DOTALL)


def is_judgement(field: Field) -> bool:
    """Whether the model decides the value, which therefore need not stand on the page."""
    return field.judgement or field.datatype.is_categorical


def quote_name(name: str) -> str:
    return f"{name} evidence"  # The space keeps it apart from any field's name.


def reply_shape(schema: Schema) -> type[BaseModel]:
    """Every value is plain text, empty when missing, and is validated afterwards.

    Types and constraints would force a model to invent a value that fits, and some crash local
    servers' grammars. Nullable properties are unions, of which providers allow only a few.
    """
    record = _object("Record", schema.fields, quoted=True)
    if not schema.many:
        return record
    return create_model("Listing", records=(list[record], ...))  # type: ignore[valid-type]


def _object(title: str, fields: Mapping[str, Field], *, quoted: bool = False) -> type[BaseModel]:
    properties: dict[str, Any] = {}
    for number, (name, field) in enumerate(fields.items()):
        kind: Any = str
        if field.fields:
            kind = _object(f"{title}_{number}", field.fields)
        elif field.datatype.is_flag:
            kind = Literal["yes", "no", "unknown"]
        if quoted and is_judgement(field):
            properties[quote_name(name)] = str
        properties[name] = list[kind] if field.many else kind
    # Aliases, since a field may be called `json` or `copy`, which pydantic keeps for itself.
    definitions: dict[str, Any] = {
        f"field_{number}": (kind, Property(alias=name, title=name))
        for number, (name, kind) in enumerate(properties.items())
    }
    return create_model(title, **definitions)


def parse_reply(text: str, *, cut: bool = False) -> Any:
    """Raises ReplyCutOff where the JSON does not close, whatever the server said of its end."""
    if thinking := _THINKING.match(text):
        text = text[thinking.end() :]
    bare = _STRING.sub("", text[max(text.find("{"), 0) :])
    if cut or bare.count("{") > bare.count("}") or bare.count("[") > bare.count("]"):
        raise ReplyCutOff(text)
    data = _repaired(text)
    if not isinstance(data, dict | list):
        raise RequestFailed("the model's reply is not JSON" if text else "the model said nothing")
    return data


def raw_records(schema: Schema, data: Any) -> list[dict[str, Any]]:
    """The records of a reply, also from a server that did not enforce its shape."""
    if isinstance(data, dict):
        wrapped = list(data.values())
        if schema.many and isinstance(data.get(RECORDS), list):
            data = data[RECORDS]
        elif not schema.fields.keys().isdisjoint(data):
            data = [data]
        elif len(wrapped) == 1 and isinstance(wrapped[0], dict | list):
            data = wrapped if isinstance(wrapped[0], dict) else wrapped[0]
    if not isinstance(data, list) or not all(isinstance(item, dict) for item in data):
        raise RequestFailed("the model's reply does not have the shape that was asked for")
    return data


def salvage(schema: Schema, text: str) -> list[dict[str, Any]]:
    """What a cut-off reply finished. Its last record or list may lack anything."""
    try:
        records = raw_records(schema, _repaired(text))
    except RequestFailed:
        return []
    if schema.many:
        return records[:-1]
    # Repair has already dropped an unfinished scalar, such as the 12 of 129.
    members = list(records[0].items()) if records else []
    if members and isinstance(members[-1][1], list | dict):
        members.pop()
    return [dict(members)]


def with_nulls(fields: Mapping[str, Field], raw: dict[str, Any]) -> dict[str, Any]:
    """A raw record with None for what the model left empty."""
    return {name: _nulled(fields[name], value) for name, value in raw.items() if name in fields}


def _nulled(field: Field, value: Any) -> Any:
    if isinstance(value, list):
        return [kept for item in value if (kept := _nulled(field, item)) is not None] or None
    if isinstance(value, dict) and field.fields:
        inner = with_nulls(field.fields, value)
        return inner if any(item is not None for item in inner.values()) else None
    if isinstance(value, str):
        empty = ("", UNKNOWN) if field.datatype.is_flag else ("",)
        return None if value.strip().lower() in empty else value
    return value


def _repaired(text: str) -> Any:
    try:
        return repair_json(text)
    except ExtractionError:
        return None
