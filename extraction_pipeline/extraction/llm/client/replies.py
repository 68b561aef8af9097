"""Define the JSON that a reply is asked to have, and read what really comes back.

For the fields `name` and `price`, the model is asked for `{"name": "Kettle", "price": "$24.90"}`,
with every value copied as text. A server that does not enforce this shape may send a code fence,
the model's thinking, an extra wrapper or a list inside a string, and all of those are read too.
"""

import json
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    WithJsonSchema,
    WrapValidator,
    create_model,
)
from pydantic import Field as Property

from extraction_pipeline.common.values import InvalidValue, Locale
from extraction_pipeline.errors import ExtractionError
from extraction_pipeline.extraction.llm.client.failures import RequestFailed
from extraction_pipeline.sanitizing import repair_json
from extraction_pipeline.sources import Field, Schema

RECORDS = "records"
UNKNOWN = "unknown"

# A JSON string, whose closing quote may be cut off.
_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"?', re.DOTALL)
_THINKING = re.compile(r"\s*<think>.*?(</think>|\Z)", re.DOTALL)
_END_OF_THINKING = "</think>"
_DECODER = json.JSONDecoder(strict=False)
_TEXT = {"type": "string"}
_FLAG = {"enum": ["yes", "no", UNKNOWN], "type": "string"}


class ReplyShape(BaseModel):
    """Validate a reply for instructor, after mending the faults that need no second request."""

    # The schema whose records the reply holds, or None if it answers another kind of question.
    records_of: ClassVar[Schema | None] = None

    @classmethod
    def model_validate_json(cls, json_data: str | bytes | bytearray, **_: Any) -> Self:
        """Validate a reply after repairing its JSON and unwrapping its records."""
        try:
            data = parse_reply(str(json_data))
            if schema := cls.records_of:
                records = raw_records(schema, data)
                data = {RECORDS: records} if schema.many else next(iter(records), data)
        except RequestFailed:
            return super().model_validate_json(json_data)  # raises Pydantic's own error
        return cls.model_validate(data)


def is_derived(field: Field) -> bool:
    """Return True if the model decides the value, which therefore need not stand on the page.

    That is a field declared as `derived: true` (stored as `judgement`), a boolean or a choice.
    """
    return field.judgement or field.datatype.is_categorical


def quote_name(name: str) -> str:
    """Return the name of the property in which the model quotes its evidence for a field."""
    return f"{name} evidence"  # The space keeps it apart from any field's name.


def reply_shape(schema: Schema, locale: Locale) -> type[BaseModel]:
    """Build the Pydantic model of a reply. Every value is plain text, empty when missing.

    Types and constraints would force a model to invent a value that fits, and some crash local
    servers' grammars. Nullable properties are unions, of which providers allow only a few.
    """
    # Do not check types in a listing: losing one record is cheaper than asking for the page again.
    shape = _object("Record", schema.fields, None if schema.many else locale, quoted=True)
    if schema.many:
        records: Any = list[shape]  # type: ignore[valid-type]
        shape = create_model("Listing", __base__=ReplyShape, records=(records, ...))
    shape.records_of = schema
    return shape


def _object(
    title: str, fields: Mapping[str, Field], locale: Locale | None = None, *, quoted: bool = False
) -> type[ReplyShape]:
    """Build the model of one object. With a locale, a required value must be of its type.

    With `quoted`, each derived field is preceded by a property for the model's evidence.
    """
    properties: dict[str, Any] = {}
    for number, (name, field) in enumerate(fields.items()):
        kind: Any = Annotated[Any, WithJsonSchema(_FLAG if field.datatype.is_flag else _TEXT)]
        if field.fields:
            kind = _object(f"{title}_{number}", field.fields)
        elif locale and field.required and not field.datatype.is_address:
            kind = Annotated[kind, AfterValidator(partial(_check_type, field, locale))]
        if quoted and is_derived(field):
            properties[quote_name(name)] = Annotated[Any, WithJsonSchema(_TEXT)]
        properties[name] = Annotated[list[kind] if field.many else kind, WrapValidator(_or_blank)]
    # Aliases, since a field may be called `json` or `copy`, which pydantic keeps for itself.
    required = {name for name, field in fields.items() if field.required}
    definitions: dict[str, Any] = {
        f"field_{n}": (kind, Property(... if name in required else None, alias=name, title=name))
        for n, (name, kind) in enumerate(properties.items())
    }
    config = ConfigDict(json_schema_extra=_ask_for_all)
    return create_model(title, __base__=ReplyShape, __config__=config, **definitions)


def _ask_for_all(schema: dict[str, Any]) -> None:
    """Mark every property as required, though a reply may leave out an optional one."""
    schema["required"] = list(schema["properties"])
    for each in schema["properties"].values():
        each.pop("default", None)


def _or_blank(value: Any, validate: Callable[[Any], Any]) -> Any:
    return value if value in (None, "") else validate(value)


def _check_type(field: Field, locale: Locale, value: Any) -> Any:
    try:
        if _nulled(field, value) is not None:
            field.datatype.parse(value, locale)
    except InvalidValue as error:
        raise ValueError(f'this {error}; copy it from the page, or answer ""') from None
    return value


def split_thinking(text: str) -> tuple[str, str]:
    """Return what an open model thought aloud, and its answer."""
    end = thinking.end() if (thinking := _THINKING.match(text)) else 0
    # Some chat templates put the opening tag into the prompt, so only the closing one comes back.
    # But if the whole text is one JSON object, the tag is only a part of some value.
    if not end and _END_OF_THINKING in text and final_json(text) != text.strip():
        end = text.index(_END_OF_THINKING) + len(_END_OF_THINKING)
    return text[:end], text[end:]


def final_json(text: str) -> str:
    """Return the JSON object with which a text ends, or nothing."""
    text, end = text.strip().removesuffix("```").rstrip(), 0
    while (start := text.find("{", end)) >= 0:
        try:
            end = _DECODER.raw_decode(text, start)[1]
        except (ValueError, RecursionError):
            end = start + 1
        else:
            if end == len(text):
                return text[start:]
    return ""


def is_unfinished(text: str) -> bool:
    """Return True if the JSON does not close, whatever the server said of the reply's end."""
    bare = _STRING.sub("", text[max(text.find("{"), 0) :])
    return bare.count("{") > bare.count("}") or bare.count("[") > bare.count("]")


def parse_reply(text: str) -> Any:
    """Return a reply's JSON, repaired and without thinking. Raises RequestFailed."""
    text = split_thinking(text)[1]
    data = _repaired(text)
    if not isinstance(data, dict | list):
        raise RequestFailed("the model's reply is not JSON" if text else "the model said nothing")
    return data


def raw_records(schema: Schema, data: Any) -> list[dict[str, Any]]:
    """Return the records of a reply, also from a server that did not enforce its shape.

    It takes `{"records": [...]}`, a bare list, one bare record, or a list or record under any
    single key, as in `{"products": [...]}`.
    """
    # A Pydantic root model's list is wrapped in a single field called `items`.
    is_boxed = schema.fields.keys() == {"items"} and schema.fields["items"].many
    if is_boxed and not schema.many and _lacks_items_wrapper(data):
        data = {"items": data}  # a root model's own value
    if isinstance(data, dict):
        if schema.many and RECORDS in data:
            data = data | {RECORDS: _unpacked(data[RECORDS])}
        wrapped = list(data.values())
        if schema.many and isinstance(data.get(RECORDS), list):
            data = data[RECORDS]
        elif not schema.fields.keys().isdisjoint(data):
            data = [data]
        elif len(wrapped) == 1 and isinstance(wrapped[0], dict | list):
            data = wrapped if isinstance(wrapped[0], dict) else wrapped[0]
    if not isinstance(data, list) or not all(isinstance(item, dict) for item in data):
        raise RequestFailed("the model's reply does not have the shape that was asked for")
    return [_as_asked(schema.fields, record) for record in data]


def _lacks_items_wrapper(data: Any) -> bool:
    """Return True if it is a list or a map that lacks the `{"items": ...}` around it."""
    if isinstance(data, dict):
        return not any(
            isinstance(each, dict) and "items" in each for each in (data, *data.values())
        )
    return isinstance(data, list)


def _as_asked(fields: Mapping[str, Field], raw: dict[str, Any]) -> dict[str, Any]:
    """Reshape maps, tuples and inner lists that came as plain JSON into the objects asked for.

    Fields cannot express these parts of a user's class, so each is asked for in another form. A map
    is a list of `{"key", "value"}` objects, a tuple is `{"item_1", "item_2", ...}`, and a list
    inside a list is `{"items": [...]}`.
    """

    def one(inner: Mapping[str, Field], value: Any) -> Any:
        if inner.keys() == {"items"} and _lacks_items_wrapper(value):
            value = {"items": value}
        elif isinstance(value, list) and "item_1" in inner:
            value = dict(zip(inner, value, strict=False))
        return _as_asked(inner, value) if isinstance(value, dict) else value

    shaped = dict(raw)
    for name, value in raw.items():
        if name in fields and (fields[name].many or fields[name].fields):
            shaped[name] = value = _unpacked(value, fields[name])
        if not (name in fields and (inner := fields[name].fields)):
            continue
        is_map = fields[name].many and inner.keys() == {"key", "value"}
        if is_map and isinstance(value, dict) and "key" not in value:
            value = [{"key": key, "value": item} for key, item in value.items()]
        is_list = fields[name].many and isinstance(value, list)
        shaped[name] = [one(inner, item) for item in value] if is_list else one(inner, value)
    return shaped


def _unpacked(value: Any, field: Field | None = None) -> Any:
    """Return the list or the object that a model has written inside one string."""
    if not (isinstance(value, str) and value.strip()):
        return value
    is_json = value.strip()[0] + value.strip()[-1] in ("[]", "{}")
    if is_json and isinstance(data := _repaired(value), list | dict):
        return data
    if field is None or field.fields:
        return value
    # A date may have a comma of its own, as in "May 3, 2026".
    separators = ["\n", "; ", *([] if field.datatype.is_temporal else [", "])]
    separator = next((each for each in separators if each in value.strip()), "\n")
    return [item.strip() for item in value.split(separator) if item.strip()]


def salvage(schema: Schema, text: str) -> list[dict[str, Any]]:
    """Return what a cut-off reply finished. Its last record or list is dropped as incomplete."""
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
    """Return a raw record with None for what the model left empty."""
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
