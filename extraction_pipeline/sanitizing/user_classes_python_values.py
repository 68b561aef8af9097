"""Convert between canonical values and the Python values that users' code sees."""

from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Any

from extraction_pipeline.common.records_records import Values
from extraction_pipeline.common.values import Locale
from extraction_pipeline.sources import Field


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


def canonical_values(fields: Mapping[str, Field], instance: Any, before: Values) -> Values:
    """Return `before`, updated with what the class's validators made of it.

    The class's defaults are not data, and stay out.
    """
    values = dict(before)
    for name in instance.model_fields_set & fields.keys():
        value = getattr(instance, name)
        if value is not None or name in before:
            values[name] = _canonical_value(fields[name], value, before.get(name))
    return values


def _canonical_value(field: Field, value: Any, before: Any) -> Any:
    if isinstance(value, list | tuple | set | frozenset):
        in_step = isinstance(before, list) and len(before) == len(value)
        earlier = before if in_step else [None] * len(value)
        items = [_canonical_value(field, *pair) for pair in zip(value, earlier, strict=True)]
        return sorted(items, key=str) if isinstance(value, set | frozenset) else items
    if value is None:
        return None
    if field.fields:
        return canonical_values(field.fields, value, before or {})
    if isinstance(value, Enum):
        value = value.value
    if not isinstance(value, str | int | float | Decimal | date):
        value = str(value)  # such as a URL or a UUID
    return field.datatype.parse(value, Locale(), machine=True).value
