"""The page's last records, which keep a model's whims from registering as changes."""

import re
from collections.abc import Sequence

from extraction_pipeline.extraction.llm.grounding import Grounding, Proof
from extraction_pipeline.extraction.llm.judgements import steadied, without_prose
from extraction_pipeline.extraction.llm.layout import RecordBounds, identity_field
from extraction_pipeline.extraction.llm.markup import Span
from extraction_pipeline.extraction.llm.passage import Spot
from extraction_pipeline.extraction.llm.replies import is_judgement
from extraction_pipeline.records import Record
from extraction_pipeline.sanitizing import record_key
from extraction_pipeline.sources import Schema
from extraction_pipeline.values import fold

_MOST_SPOTS = 50
_WORD_BEFORE = re.compile(r"\w\W?\W?$")
_WORD_AFTER = re.compile(r"\W?\W?\w")


class Earlier:
    def __init__(self, grounding: Grounding, schema: Schema, records: Sequence[Record]) -> None:
        self._grounding, self._page, self._schema = grounding, grounding.page, schema
        self._identity = identity_field(schema) or ""
        self._by_key = {record_key(schema, record): record for record in records}
        self._by_line: dict[str, Record] = {}
        if schema.key == (self._identity,):
            self._by_line = {self._line(record): record for record in records if self._line(record)}

    def match(self, record: Record) -> Record | None:
        """The same record as it last was, even if the model now copies more or less of its name."""
        if known := self._by_key.get(record_key(self._schema, record)):
            return known
        known = self._by_line.get(self._line(record))
        name = self._identity
        return known if known and _overlaps(known.values.get(name), record.values[name]) else None

    def steady(self, name: str, new: Proof, before: Record, scope: Sequence[Span]) -> Proof:
        """The earlier value, where only the model's way of putting it has changed."""
        field, old = self._schema.fields[name], before.values.get(name)
        if is_judgement(field):
            return steadied(self._page, name, field, new, before, scope)
        if field.fields:
            same = without_prose(field, old) == without_prose(field, new.value)
        elif field.datatype.is_text and name in before.evidence and _overlaps(old, new.value):
            # "Kettle" of "Kettle, 1.7 l" is no change while the line around it is as it was.
            lines = map(self._page.snippet, self._page.within(field, old, scope))
            same = old == new.value or before.evidence[name].snippet in lines
        else:
            same = False
        return new._replace(value=old) if same else new

    def count_skipped(self, layout: RecordBounds, kept: list[Record], dropped: list[Record]) -> int:
        """How many known records are not among those kept, though the page still has them."""
        name, keys = self._identity, {record_key(self._schema, record) for record in kept}
        unkeyed = {repr(record.values.get(name)) for record in dropped}
        return sum(
            repr(record.values[name]) in unkeyed or self._still_shown(layout, record)
            for key, record in self._by_key.items()
            if key not in keys and record.values.get(name) is not None
        )

    def _still_shown(self, layout: RecordBounds, record: Record) -> bool:
        spots = self._page.find(self._schema.fields[self._identity], record.values[self._identity])
        return any(
            layout.is_free(spot) and not self._page.is_fact(spot) and self._shows(spot, record)
            for spot in spots[:_MOST_SPOTS]
        )

    def _shows(self, spot: Spot, record: Record) -> bool:
        """A mere mention is not the record: that is a link, a line, or has its values by it."""
        before, after = self._page.around(spot, 3)
        stands_alone = not (_WORD_BEFORE.search(before) or _WORD_AFTER.match(after))
        if stands_alone or self._schema.fields[self._identity].datatype.is_address:
            return True
        block = self._page.block_at(spot.start)
        scope = [self._page.span(block, block)]
        return any(
            self._grounding.stands(name, field, record.values.get(name), scope)
            for name, field in self._schema.fields.items()
            if name != self._identity
        )

    def _line(self, record: Record) -> str:
        evidence = record.evidence.get(self._identity)
        return evidence.snippet if evidence else ""


def _overlaps(old: object, new: object) -> bool:
    if not (isinstance(old, str) and isinstance(new, str)):
        return False
    return fold(old) in fold(new) or fold(new) in fold(old)
