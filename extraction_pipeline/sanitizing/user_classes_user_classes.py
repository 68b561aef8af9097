"""Pass a record's values to the user's Pydantic class, and take back what it makes of them."""

import inspect
from collections.abc import Collection, Mapping
from typing import Any, get_args

from pydantic import BaseModel

from extraction_pipeline.common.records_records import Values
from extraction_pipeline.sanitizing.cleaning_drops import Drops, child_path
from extraction_pipeline.sanitizing.user_classes import Recovery, spellings
from extraction_pipeline.sanitizing.user_classes_python_values import (
    canonical_values,
    python_values,
)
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
    if dropped := {rejection.path for rejection in drops.rejections[noted:]}:
        values = _without(values, dropped | set(map(currency_column, dropped)), "")
    return canonical_values(fields, instance, values)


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
