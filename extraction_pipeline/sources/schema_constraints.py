"""Check canonical values against a field's declared bounds and pattern."""

import re
from decimal import Decimal
from fractions import Fraction
from typing import Any

from extraction_pipeline.common.values import InvalidValue
from extraction_pipeline.sources.schema import Field

_CONSTRAINTS = ("gt", "ge", "lt", "le", "multiple_of", "min_length", "max_length", "pattern")


def has_constraints(field: Field) -> bool:
    """Return True if the field declares any bound, length limit or pattern."""
    return any(getattr(field, name) is not None for name in _CONSTRAINTS)


def check_constraints(field: Field, value: Any) -> None:
    """Raise InvalidValue if the value, or any item of a list, breaks a constraint."""
    if isinstance(value, list):
        for item in value:
            check_constraints(field, item)
    elif value is not None:
        _check_text(field, str(value))
        _check_number(field, str(value))


def _check_text(field: Field, text: str) -> None:
    if field.min_length is not None and len(text) < field.min_length:
        raise InvalidValue(f"must have at least {field.min_length} characters")
    if field.max_length is not None and len(text) > field.max_length:
        raise InvalidValue(f"must have at most {field.max_length} characters")
    if field.pattern and not re.search(field.pattern, text):
        raise InvalidValue(f"must match the pattern {field.pattern}")


def _check_number(field: Field, number: str) -> None:
    if field.gt is not None and Decimal(number) <= field.gt:
        raise InvalidValue(f"must be greater than {field.gt}")
    if field.ge is not None and Decimal(number) < field.ge:
        raise InvalidValue(f"must be at least {field.ge}")
    if field.lt is not None and Decimal(number) >= field.lt:
        raise InvalidValue(f"must be less than {field.lt}")
    if field.le is not None and Decimal(number) > field.le:
        raise InvalidValue(f"must be at most {field.le}")
    if field.multiple_of and Fraction(number) % Fraction(field.multiple_of):
        raise InvalidValue(f"must be a multiple of {field.multiple_of}")
