"""Compare the model's records with the last visit's, so that its variations are not changes.

A model may copy "Kettle" today and "Kettle, 1.7 l" tomorrow from the same line, or skip a record of
a listing. `RecordBuilder` asks here to keep the old wording, and to count the skipped records.

A record's identity is the field that locates it on the page, usually its name. A "place" is one
spot where the page shows a value.
"""

from collections.abc import Callable, Collection, Sequence

from extraction_pipeline.common.records import (
    Record,
)
from extraction_pipeline.common.values import fold
from extraction_pipeline.extraction.llm.client.replies import is_derived
from extraction_pipeline.extraction.llm.grounding.bounds import (
    identity_field,
)
from extraction_pipeline.extraction.llm.grounding.mentions import (
    MOST_PLACES,
    Area,
    Mention,
    Scope,
)
from extraction_pipeline.extraction.llm.grounding.values import (
    GroundedValue,
    Grounding,
)
from extraction_pipeline.sanitizing import record_key
from extraction_pipeline.sources import Schema


class PreviousRecords:
    """Match the model's new records with those of the last visit."""

    def __init__(self, grounding: Grounding, schema: Schema, records: Sequence[Record]) -> None:
        self._grounding, self._mentions, self._schema = grounding, grounding.mentions, schema
        self._identity = identity_field(schema) or ""
        self._by_key = {record_key(schema, record): record for record in records}
        # If the name alone is the key, a reworded name changes the key. Such a record is then
        # recognized by the line of the page that shows its name.
        self._by_line: dict[str, Record] = {}
        if schema.key == (self._identity,):
            self._by_line = {self._line(record): record for record in records if self._line(record)}

    def match(self, record: Record) -> Record | None:
        """Return the record as it last was, even if more or less of its name is now copied."""
        if known := self._by_key.get(record_key(self._schema, record)):
            return known
        known = self._by_line.get(self._line(record))
        name = self._identity
        return known if known and _overlaps(known.values.get(name), record.values[name]) else None

    def keep_wording(
        self, name: str, new: GroundedValue, before: Record, scope: Scope
    ) -> GroundedValue:
        """Return the earlier value if only the model's wording has changed, or else the new one."""
        field = self._schema.fields[name]
        old = before.values.get(name)
        is_copied_text = field.datatype.is_text and not is_derived(field)
        if not (is_copied_text and name in before.evidence and _overlaps(old, new.value)):
            return new
        # "Kettle" of "Kettle, 1.7 l" is no change while the line around it is as it was.
        lines = (place.snippet for place in self._mentions.find(field, old, scope))
        return new._replace(value=old) if before.evidence[name].snippet in lines else new

    def count_skipped(
        self,
        is_free: Callable[[Mention], bool],
        keys: Collection[str | None],
        dropped: list[Record],
    ) -> int:
        """Count the known records that have none of these keys, though the page still has them.

        `is_free` says whether a place belongs to none of the records that the model gave. `dropped`
        has the records that it gave without a required field. A known record with the name of one
        of them counts as still on the page.
        """
        name = self._identity
        dropped_names = {repr(record.values.get(name)) for record in dropped}
        return sum(
            repr(record.values[name]) in dropped_names or self._still_shown(is_free, record)
            for key, record in self._by_key.items()
            if key not in keys and record.values.get(name) is not None
        )

    def _still_shown(self, is_free: Callable[[Mention], bool], record: Record) -> bool:
        """Return True if a free place shows the record, in the same region as the other records."""
        field, regions = self._schema.fields[self._identity], self._grounding.page.regions
        return any(
            regions.of(place.found.node) is self._grounding.expectations.region
            and is_free(place)
            and self._shows(place, record)
            for place in self._mentions.find(field, record.values[self._identity])[:MOST_PLACES]
        )

    def _shows(self, place: Mention, record: Record) -> bool:
        """Return True if a place shows the record itself, and does not just mention it.

        Either no letter or digit is within three characters of the name, or the name's element also
        shows another of the record's values.
        """
        before, after = place.around
        if not any(map(str.isalnum, before[-3:] + after[:3])):
            return True
        scope = [Area([place.element])]
        return any(
            self._grounding.stands(name, field, record.values.get(name), scope)
            for name, field in self._schema.fields.items()
            if name != self._identity
        )

    def _line(self, record: Record) -> str:
        """Return the line of the page in which a record's identity was found, or ""."""
        evidence = record.evidence.get(self._identity)
        return evidence.snippet if evidence else ""


def _overlaps(old: object, new: object) -> bool:
    if not (isinstance(old, str) and isinstance(new, str)):
        return False
    return fold(old) in fold(new) or fold(new) in fold(old)
