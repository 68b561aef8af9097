"""Track what is usual for a source: how often each field is filled, and its values' shapes."""

from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct

from extraction_pipeline.extraction.selectors.shapes import shape_of
from extraction_pipeline.records import Record
from extraction_pipeline.sources import Schema

# A field that this share of records has is missed when it is absent.
USUAL = 0.8
# How much the records of the past count, at most, against those of one visit.
MEMORY = 200
SHAPES_SAMPLED = 500


class FieldUsage(Struct):
    """Hold one field's statistics."""

    records: int = 0
    fill_rate: float = 1.0
    shapes: list[str] = []
    vanished: bool = False  # from all records at the last visit, which the next may confirm


class FieldStatistics:
    """Hold the statistics of all fields, as they were before this visit."""

    def __init__(self, stored: dict[str, Any] | None) -> None:
        try:
            self._fields = msgspec.convert(stored or {}, dict[str, FieldUsage])
        except msgspec.ValidationError:
            self._fields = {}  # they build up again within a visit

    def of(self, name: str) -> FieldUsage:
        """Return one field's statistics, or the defaults if it has none."""
        return self._fields.get(name) or FieldUsage()

    def is_usual(self, name: str) -> bool:
        """Return True if so many records have the field that its absence is suspicious."""
        return self.of(name).fill_rate >= USUAL

    def after(
        self, schema: Schema, records: Iterable[Record], vanished: set[str]
    ) -> dict[str, Any]:
        """Return the statistics with one more visit in them, as plain data."""
        records = list(records)
        statistics = {}
        for name, field in schema.fields.items():
            old = self.of(name)
            values = [record.values[name] for record in records if name in record.values]
            present = [value for value in values if value is not None]
            past = min(old.records, MEMORY)
            total = past + len(values)
            rate = (old.fill_rate * past + len(present)) / total if total else old.fill_rate
            sampled = present[:SHAPES_SAMPLED] if field.datatype.is_text and not field.many else []
            shapes = sorted({*old.shapes, *map(shape_of, sampled)})
            is_vanished = name in vanished or (old.vanished and not values)
            statistics[name] = FieldUsage(min(total, MEMORY), round(rate, 3), shapes, is_vanished)
        dumped: dict[str, Any] = msgspec.to_builtins(statistics)
        return dumped
