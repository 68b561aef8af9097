"""Provide `sanitize`, which validates data that users bring themselves, such as a model's JSON.

`sanitize({"price": "price", "stock": "integer"}, '{"price": "$5", "stock": "many"')` keeps the
price and reports the stock as dropped. `extract` ends with `sanitize_canonical`, which returns its
records in the same form.
"""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from pydantic import BaseModel

from extraction_pipeline.common.records import Rejection, Values
from extraction_pipeline.common.values import InvalidValue, Locale, ParsedValue
from extraction_pipeline.errors import ExtractionError
from extraction_pipeline.sanitizing.broken_json import read_json
from extraction_pipeline.sanitizing.cleaning import Checker, Cleaner, Drops, child_path
from extraction_pipeline.sanitizing.recovery import Recovery
from extraction_pipeline.sanitizing.user_classes import (
    by_field_names,
    instance_of,
    python_values,
)
from extraction_pipeline.sources import Field, Schema, schema_of
from extraction_pipeline.sources.user_classes import is_tabular, layer_of

_JSON_DECIMAL = re.compile(r"-?[0-9]+\.[0-9]+")


class Sanitized(NamedTuple):
    """Hold the valid data, and the values that were dropped from it."""

    data: Any  # a dict, or an instance of the user's class; a list of those for a list
    rejections: list[Rejection]


class Decoded(NamedTuple):
    """Hold a class that fields cannot express directly, and what converts their values for it.

    See `Encoding` in `sources/user_classes.py`.
    """

    model: type[BaseModel]
    decode: Callable[[Any], Any]


def sanitize(
    schema: type[BaseModel] | Mapping[str, Any] | str | Schema,
    raw: object,
    *,
    url: str = "",
    language: str = "",
) -> Sanitized:
    """Keep the most of `raw` that is valid, and report the rest.

    `schema` is a Pydantic class, a dict of fields or a preset's name. `raw` is one record or a list
    of them, parsed or as JSON text, which may be broken. Relative addresses resolve against `url`,
    and numbers and dates are read as in `language`, a tag such as "de" or "en-GB".

    Raises ExtractionError when there is no JSON, or when a single record lacks a required field.
    """
    cleaner = _JsonCleaner(Drops(url), Locale(language=language, base_url=url))
    if isinstance(raw, str | bytes):
        raw = _decoded(raw, cleaner.drops)
    # A class that fields cannot express, such as one with a dict in it, is cleaned by its
    # annotations.
    if isinstance(schema, type) and issubclass(schema, BaseModel) and not is_tabular(schema):
        build = partial(Recovery(cleaner.drops, cleaner.read_scalar).instance, schema)
        return _sanitized(build, raw, cleaner.drops, is_one=_takes_a_list(schema))
    return _sanitized(partial(_record, schema_of(schema), cleaner), raw, cleaner.drops)


def sanitize_canonical(
    schema: Schema, values: Values | list[Values], url: str, decoded: Decoded | None = None
) -> Sanitized:
    """Validate like `sanitize`, for extracted values that are already parsed."""
    drops = Drops(url)
    record = partial(_record, schema, Checker(drops))
    recovery = Recovery(drops)

    def instance(raw: object, path: str) -> Any:
        data = record(raw, path)
        return recovery.instance(decoded.model, decoded.decode(data), path) if decoded else data

    return _sanitized(instance, values, drops)


def _takes_a_list(annotation: Any) -> bool:
    """Return True for a class whose one instance is made from a list, as `RootModel[list]` is."""
    structure, parts, _ = layer_of(annotation)
    if structure in ("wrapper", "union"):
        return any(map(_takes_a_list, parts))
    return structure in ("list", "tuple")


class _JsonCleaner(Cleaner):
    def read_scalar(self, field: Field, raw: object) -> ParsedValue:
        # With no language given, read a decimal such as "1.234" as JSON would (`machine`). This
        # does not apply to a price, which may be copied from a page where the point groups
        # thousands.
        plain = not self.locale.language and field.datatype.is_fractional
        machine = plain and isinstance(raw, str) and bool(_JSON_DECIMAL.fullmatch(raw))
        return field.datatype.parse(raw, self.locale, machine=machine)


def _decoded(raw: str | bytes, drops: Drops) -> Any:
    try:
        repaired = read_json(raw.decode("utf-8-sig") if isinstance(raw, bytes) else raw)
    except UnicodeDecodeError:
        raise ExtractionError("The JSON is not UTF-8. Decode it, and pass the text.") from None
    if repaired.cut_short:
        drops.add("", repaired.unfinished, "the JSON is cut short, so its end is missing")
    return repaired.value


def _sanitized(
    build: Callable[[object, str], Any], raw: object, drops: Drops, *, is_one: bool = False
) -> Sanitized:
    """Build one record or a list. `is_one` says that even a list is one record, of a root model.

    An invalid list item is dropped, but an invalid single record raises ExtractionError.
    """
    if is_one or not isinstance(raw, list | tuple):
        try:
            return Sanitized(build(raw, ""), drops.rejections)
        except InvalidValue as error:
            raise ExtractionError(f"The record is not valid: {error}.") from None
    records = []
    for index, item in enumerate(raw):
        try:
            records.append(build(item, child_path("", index)))
        except InvalidValue as error:
            drops.add(child_path("", index), item, str(error))
    return Sanitized(records, drops.rejections)


def _record(schema: Schema, cleaner: Cleaner, raw: object, path: str) -> Any:
    """Clean one record into a dict or, if the schema has a user's class, an instance of it."""
    if not schema.model:
        return python_values(schema.fields, cleaner.clean_object(schema.fields, raw, path))
    values = cleaner.clean_object(schema.fields, by_field_names(schema.model, raw), path)
    return instance_of(schema.model, schema.fields, values, cleaner.drops, path)
