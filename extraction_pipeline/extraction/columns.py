"""Check a field's values across all pages, for faults that no single page shows.

After a redesign, a selector for `brand` may still match on every page, but now read "Reviews". Each
page looks fine alone. Compared with the last visit's values, the column has become one value.
Selectors and presets both ask `ColumnProfile` about such changes.

`pages.last_records` has the stored records of all pages, and `pages.known(url)` the values of one
page's. To withhold a field is to make it not extracted.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from extraction_pipeline.common.records import Reading, Record
from extraction_pipeline.extraction.combining import withhold
from extraction_pipeline.extraction.pages import PageSet
from extraction_pipeline.page import PriceRole, role_for_field
from extraction_pipeline.sources import Schema

MANY_RECORDS = 10  # fewer may all change at once by chance
RECORDS_SAMPLED = 500
USUAL = 0.8  # if this share of the records had a field, its absence is suspicious
NEARLY_ALL = 0.9
LONG_TEXT = 150  # characters
VANISHED = (
    "it vanished from all records at once; "
    "if it is still gone at the next visit, it is taken as absent"
)


class ValuePair(NamedTuple):
    """Hold one page's value in a column, at its last good reading and now."""

    url: str
    old: Any
    new: Any


@dataclass(frozen=True)
class ColumnProfile:
    """Hold a field's values at the last good reading and now."""

    sample: list[Any]  # some stored values from across the whole source, with nulls
    before: list[Any]  # the old values of the pages that gave records both times, without nulls
    now: list[Any]  # the new values of those same pages, without nulls
    cells: list[ValuePair]  # a pair for each page that gave exactly one record both times

    @classmethod
    def of(cls, name: str, readings: Mapping[str, Reading], pages: PageSet) -> "ColumnProfile":
        """Collect one field's values from the readings and from the last known records."""
        known = list(pages.last_records.values())
        # Take about RECORDS_SAMPLED records at most, spread evenly over the pages.
        known = known[:: 1 + len(known) // RECORDS_SAMPLED]
        records = (r for each in known for r in islice(each, RECORDS_SAMPLED // len(known)))
        sample = [record.values[name] for record in records if name in record.values]
        before, now, cells = [], [], []
        for url, reading in readings.items():
            old = [values.get(name) for values in pages.known(url)]
            new = [record.values.get(name) for record in reading.records]
            if old and new:
                before += [value for value in old if value is not None]
                now += [value for value in new if value is not None]
            if len(old) == len(new) == 1:
                cells.append(ValuePair(url, old[0], new[0]))
        return cls(sample, before, now, cells)

    @property
    def is_usual(self) -> bool:
        """Return True if so many records had a value that its absence is suspicious."""
        return sum(value is not None for value in self.sample) >= USUAL * len(self.sample)

    @property
    def is_large(self) -> bool:
        """Return True if there are enough values, before and now, to tell a fault from chance."""
        return min(len(self.before), len(self.now)) >= MANY_RECORDS

    @property
    def has_become_uniform(self) -> bool:
        """Return True if values that mostly differed are now all the same."""
        was_varied = len(set(self.before)) > len(self.before) / 2
        return self.is_large and was_varied and len(set(self.now)) == 1

    @property
    def moved(self) -> list[ValuePair]:
        """Return the cells that had a value, and now have another one or none."""
        return [cell for cell in self.cells if cell.old is not None and cell.old != cell.new]

    def text_fault(self, taught: Sequence[str]) -> str:
        """Say why a column of texts seems to hold something else now, or return "".

        `taught` has the values that its selectors were learned from.
        """
        if not self.is_large:
            return ""
        earlier = (each for each in (*taught, *self.sample, *self.before) if isinstance(each, str))
        usual = set(map(_shape, earlier))
        example = self.now[0]
        if sum(_shape(value) not in usual for value in self.now) >= NEARLY_ALL * len(self.now):
            return f"its values no longer look as they did ({example[:60]!r})"
        # A value that the selectors were learned from is the field's own, so all may have it.
        if self.has_become_uniform and example not in taught:
            return f"all records now read {example[:60]!r}"
        return ""


def _shape(text: str) -> tuple[str, bool]:
    """Classify a text coarsely, by its digits and its length, which a field seldom changes."""
    digits, letters = sum(map(str.isnumeric, text)), sum(map(str.isalpha, text))
    kind = "words" if not digits else "number" if digits > letters else "mixed"
    return kind, len(text) > LONG_TEXT


def withhold_vanished(
    schema: Schema, readings: Mapping[str, Reading], pages: PageSet, earlier: Collection[str]
) -> set[str]:
    """Withhold the fields that all records lose at once, as when a back end fails. Return them.

    `earlier` names the fields that this returned at the last visit. They are not withheld again, so
    one that is still gone becomes absent.
    """
    vanished = set()
    for name in schema.fields.keys() - earlier:
        # Most columns have a value on the first page, so this check usually ends at once.
        records = (record for reading in readings.values() for record in reading.records)
        if any(record.values.get(name) is not None for record in records):
            continue
        column = ColumnProfile.of(name, readings, pages)
        if len(column.before) < MANY_RECORDS:
            continue
        # A sale price may vanish everywhere at once, since all sales can end on one day. A money
        # field is taken for a sale price if many records lacked it, or if it is named like a former
        # price.
        is_sale = not column.is_usual or role_for_field(name) is PriceRole.FORMER
        if schema.fields[name].datatype.is_money and is_sale:
            continue
        for url, reading in readings.items():
            had_it = any(values.get(name) is not None for values in pages.known(url))
            if had_it and reading.records and name not in reading.unread:
                withhold(schema, reading, name, VANISHED)
                vanished.add(name)
    return vanished


def uniform_columns(schema: Schema, records: Sequence[Record]) -> list[str]:
    """Describe each text field that has one value on many pages.

    It may be fixed text that was misread, or a shop with one brand. Only the user can tell.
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
