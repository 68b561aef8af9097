"""Judge a column whole, for the faults that no single page shows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from extraction_pipeline.extraction.pages import KnownValues
from extraction_pipeline.records import Reading, Record
from extraction_pipeline.sources import Schema

MANY_RECORDS = 10  # fewer may all change at once by chance
VANISHED = "it vanished from all records at once"
CONFIRM = "if it is still gone at the next visit, it is taken as absent"


class Cell(NamedTuple):
    """Hold one page's value in a column, at its last good reading and now."""

    url: str
    old: Any
    new: Any


@dataclass(frozen=True)
class ColumnProfile:
    """Hold a field's values before and now, on the pages that gave records both times."""

    before: list[Any]  # without nulls
    now: list[Any]
    cells: list[Cell]  # of the pages with one record

    @classmethod
    def of(cls, name: str, readings: Mapping[str, Reading], known: KnownValues) -> "ColumnProfile":
        """Collect one field's values from the readings and from the last known records."""
        before, now, cells = [], [], []
        for url, reading in readings.items():
            old = [values.get(name) for values in known(url)]
            new = [record.values.get(name) for record in reading.records]
            if old and new:
                before += [value for value in old if value is not None]
                now += [value for value in new if value is not None]
            if len(old) == len(new) == 1:
                cells.append(Cell(url, old[0], new[0]))
        return cls(before, now, cells)

    @property
    def is_large(self) -> bool:
        """Return True if there are enough values, before and now, to tell a fault from chance."""
        return min(len(self.before), len(self.now)) >= MANY_RECORDS

    @property
    def has_vanished(self) -> bool:
        """Return True if a column that had many values now has none."""
        return len(self.before) >= MANY_RECORDS and not self.now

    @property
    def has_become_uniform(self) -> bool:
        """Return True if values that mostly differed are now all the same."""
        was_varied = len(set(self.before)) > len(self.before) / 2
        return self.is_large and was_varied and len(set(self.now)) == 1

    @property
    def moved(self) -> list[Cell]:
        """Return the cells that had a value, and now have another one or none."""
        return [cell for cell in self.cells if cell.old is not None and cell.old != cell.new]


def uniform_columns(schema: Schema, records: Sequence[Record]) -> list[str]:
    """Describe each text field that has one value on many pages.

    That may be a word of the template, or a shop with one brand, which only the user can tell.
    """
    notes = []
    for name, field in schema.fields.items():
        if schema.many or field.many or not field.datatype.is_text or name in schema.context:
            continue
        values = [each.values[name] for each in records if each.values.get(name) is not None]
        if len(values) >= 2 * MANY_RECORDS and len(set(values)) == 1:
            shown = repr(values[0][:60])
            notes.append(f"`{name}` is {shown} throughout; if that is wrong, `correct` it")
    return notes
