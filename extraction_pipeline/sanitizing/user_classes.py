"""Pass a record's values to the user's Pydantic class, and take back what it makes of them.

Values are stored in canonical form, in which a price is the text "24.90". The class gets
`Decimal("24.90")`, and whatever its validators change is turned back into canonical form.

Pydantic refuses a whole object for one bad value, so `Recovery` builds the instance from the valid
parts. `drops` collects a rejection for each part that is left out, under a path such as `sizes[1]`.
"""

import inspect
from collections.abc import Collection, Mapping
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Any, get_args

from pydantic import (
    BaseModel,
)

from extraction_pipeline.common.records import Values
from extraction_pipeline.common.values import Locale
from extraction_pipeline.sanitizing.cleaning import Drops, child_path
from extraction_pipeline.sanitizing.recovery import Recovery, spellings
from extraction_pipeline.sources import Field, currency_column


def instance_of(
    model: type[BaseModel],
    fields: Mapping[str, Field],
    values: Values,
    drops: Drops,
    path: str = "",
) -> Any:
    """Build an instance from the canonical values that the class accepts, or raise InvalidValue."""
    return Recovery(drops).instance(model, _arguments(model, python_values(fields, values)), path)


def validated_values(
    model: type[BaseModel], fields: Mapping[str, Field], values: Values, drops: Drops
) -> Values:
    """Return canonical values as the class's validators leave them, or raise InvalidValue."""
    noted = len(drops.rejections)
    instance = instance_of(model, fields, values, drops)
    # Remove what the class has just rejected, and with a price its currency.
    if dropped := {rejection.path for rejection in drops.rejections[noted:]}:
        values = _without(values, dropped | set(map(currency_column, dropped)), path="")
    return _canonical_values(fields, instance, values)


def python_values(fields: Mapping[str, Field], values: Values) -> dict[str, Any]:
    """Convert canonical values to their Python types, such as Decimal and date."""
    return {
        name: _python_value(fields[name], value) if name in fields else value
        for name, value in values.items()
    }


def _python_value(field: Field, value: Any) -> Any:
    if isinstance(value, list):
        return [_python_value(field, item) for item in value]
    if value is None:
        return None
    if field.fields:
        return python_values(field.fields, value)
    return field.datatype.to_python(value)


def _canonical_values(fields: Mapping[str, Field], instance: Any, before: Values) -> Values:
    """Return `before`, updated with the values that the class's validators produced.

    The class's defaults are left out, since they are not extracted data.
    """
    values = dict(before)
    for name in instance.model_fields_set & fields.keys():
        value = getattr(instance, name)
        if value is not None or name in before:
            values[name] = _canonical_value(fields[name], value, before.get(name))
    return values


def _canonical_value(field: Field, value: Any, before: Any) -> Any:
    if isinstance(value, list | tuple | set | frozenset):
        # Items are paired with their earlier values only if the list has kept its length.
        in_step = isinstance(before, list) and len(before) == len(value)
        earlier = before if in_step else [None] * len(value)
        items = [_canonical_value(field, *pair) for pair in zip(value, earlier, strict=True)]
        return sorted(items, key=str) if isinstance(value, set | frozenset) else items
    if value is None:
        return None
    if field.fields:
        return _canonical_values(field.fields, value, before or {})
    if isinstance(value, Enum):
        value = value.value
    if not isinstance(value, str | int | float | Decimal | date):
        value = str(value)  # such as a URL or a UUID
    return field.datatype.parse(value, Locale(), machine=True).value


def by_field_names(model: type[BaseModel], raw: Any) -> Any:
    """Return raw data with the class's aliases replaced by its field names."""
    if not isinstance(raw, Mapping):
        return raw
    renamed = dict(raw)
    for name, info in model.model_fields.items():
        if spelling := next((each for each in spellings(name, info) if each in renamed), None):
            renamed[name] = renamed.pop(spelling)
        if name in renamed and (nested := _nested_class(info.annotation)):
            value = renamed[name]
            many = isinstance(value, list)
            items = [by_field_names(nested, item) for item in (value if many else [value])]
            renamed[name] = items if many else items[0]
    return renamed


def _arguments(model: type[BaseModel], values: Any) -> Any:
    """Select the class's own fields. A None is passed only for a field that has no default."""
    if isinstance(values, list):
        return [_arguments(model, item) for item in values]
    arguments = {}
    for name, info in model.model_fields.items():
        value = values.get(name)
        if value is not None:
            nested = isinstance(value, dict | list) and _nested_class(info.annotation)
            arguments[name] = _arguments(nested, value) if nested else value
        elif info.is_required():
            arguments[name] = None
    return arguments


def _nested_class(annotation: Any) -> type[BaseModel] | None:
    if inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_nested_class, get_args(annotation))), None)


def _without(value: Any, dropped: Collection[str], path: str) -> Any:
    """Return a value without its parts at the dropped paths."""
    if not isinstance(value, dict | list):
        return value
    kept = {
        step: _without(part, dropped, child_path(path, step))
        for step, part in (value.items() if isinstance(value, dict) else enumerate(value))
        if child_path(path, step) not in dropped
    }
    return kept if isinstance(value, dict) else list(kept.values())
