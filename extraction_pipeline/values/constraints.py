"""A field's declared bounds, checked on canonical values."""

import operator
import re
from decimal import Decimal
from fractions import Fraction
from typing import Any

from extraction_pipeline.sources import Field
from extraction_pipeline.values.results import InvalidValue

_BOUNDS = (
    ("gt", operator.gt, "greater than"),
    ("ge", operator.ge, "at least"),
    ("lt", operator.lt, "less than"),
    ("le", operator.le, "at most"),
)
_CONSTRAINTS = ("gt", "ge", "lt", "le", "multiple_of", "min_length", "max_length", "pattern")


def has_constraints(field: Field) -> bool:
    return any(getattr(field, name) is not None for name in _CONSTRAINTS)


def check_constraints(field: Field, value: Any) -> None:
    """On a `many` field the lengths count the list's items; all else applies to each item."""
    if isinstance(value, list):
        _check_length(field, len(value), "items")
        for item in value:
            check_constraints(field, item)
        return
    if value is None or isinstance(value, dict):
        return
    if isinstance(value, str) and not field.many:
        _check_length(field, len(value), "characters")
    if field.pattern and not re.search(field.pattern, str(value)):
        raise InvalidValue(f"must match the pattern {field.pattern}")
    for name, holds, words in _BOUNDS:
        bound = getattr(field, name)
        if bound is not None and not holds(Decimal(str(value)), bound):
            raise InvalidValue(f"must be {words} {bound}")
    if field.multiple_of and Fraction(str(value)) % Fraction(field.multiple_of):
        raise InvalidValue(f"must be a multiple of {field.multiple_of}")


def _check_length(field: Field, length: int, unit: str) -> None:
    if field.min_length is not None and length < field.min_length:
        raise InvalidValue(f"must have at least {field.min_length} {unit}")
    if field.max_length is not None and length > field.max_length:
        raise InvalidValue(f"must have at most {field.max_length} {unit}")
