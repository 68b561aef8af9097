"""What a preset finds on a page, before it is fitted to a schema."""

from dataclasses import dataclass
from typing import Any

from extraction_pipeline.sources import Field
from extraction_pipeline.values import InvalidValue, Locale

PRICE = Field(type="price")
URL = Field(type="url")


@dataclass(frozen=True, slots=True)
class Finding:
    value: Any  # canonical
    snippet: str
    note: str  # where it was found, and what it overruled
    currency: str | None = None


@dataclass(frozen=True, slots=True)
class Doubt:
    """The page has something to say on a field, but nothing that can be trusted."""

    reason: str


Answer = Finding | Doubt | None  # None: the page has no such value
Findings = dict[str, Answer]


class Unrecognized(Exception):
    """The page is not of the preset's kind. The message says what it is instead."""


def finding(field: Field, raw: object, locale: Locale, note: str) -> Finding | None:
    """A value from markup meant for programs, or None if it is missing or invalid."""
    try:
        value, currency = field.datatype.parse(raw, locale, machine=True)
    except InvalidValue:
        return None
    return Finding(value, str(raw), note, currency)


def first(*findings: Finding | None) -> Finding | None:
    return next(filter(None, findings), None)
