"""Join what several chunks say about one record."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec import structs

from extraction_pipeline.common.records_records import Record
from extraction_pipeline.extraction.llm.client.replies import is_derived
from extraction_pipeline.extraction.llm.grounding import GroundedValue, values_by_column
from extraction_pipeline.extraction.llm.mentions import Mention
from extraction_pipeline.sanitizing import record_key
from extraction_pipeline.sources import Schema


@dataclass
class PartialRecord:
    """Hold what is known of one record's fields."""

    anchor: Mention | None = None  # its place in a listing
    grounded: dict[str, GroundedValue] = field(default_factory=dict)
    empty: set[str] = field(default_factory=set)  # the model saw no value
    rejected: set[str] = field(default_factory=set)

    def record(self, schema: Schema, url: str) -> Record:
        """Return a record of the grounded values and their evidence."""
        record = Record(url, {})
        for name, spec in schema.fields.items():
            if found := self.grounded.get(name):
                record.values.update(values_by_column(name, spec, found.value, found.currency))
                record.evidence[name] = found.evidence
        return record


def merge_page(schema: Schema, parts: Sequence[PartialRecord]) -> PartialRecord:
    """Merge the chunks of a page that has one record.

    The first chunk with all required fields leads, and the others fill its gaps. They may hold
    related products and the like, so a gap on which they disagree stays empty.
    """
    required = {name for name, spec in schema.fields.items() if spec.required}
    leader = next((p for p in parts if p.grounded and required <= p.grounded.keys()), parts[0])
    merged = _joined(schema, parts)
    for name, found in leader.grounded.items():
        if name not in merged.grounded:
            note = found.evidence.note or "another part of the page gave a different value"
            merged.grounded[name] = found._replace(
                evidence=structs.replace(found.evidence, note=note)
            )
        elif not schema.fields[name].many:
            merged.grounded[name] = found
    # The subject's own value failed, so one from further down the page is likely another's.
    for name in leader.rejected if leader.grounded else ():
        if not schema.fields[name].many:
            merged.grounded.pop(name, None)
    return merged


def merge_repeats(schema: Schema, url: str, parts: Sequence[PartialRecord]) -> list[PartialRecord]:
    """Merge the records of a listing that were read twice from the same place.

    Records that share a key but stand apart are left for sanitizing to merge or set aside.
    """
    groups: dict[object, list[PartialRecord]] = {}
    for number, part in enumerate(parts):
        key = record_key(schema, part.record(schema, url))
        groups.setdefault((part.anchor, key) if part.anchor else number, []).append(part)
    return [_joined(schema, group) if group[1:] else group[0] for group in groups.values()]


def _joined(schema: Schema, parts: Sequence[PartialRecord]) -> PartialRecord:
    joined = PartialRecord(parts[0].anchor)
    for part in parts:
        joined.empty |= part.empty
        joined.rejected |= part.rejected
    for name, spec in schema.fields.items():
        grounded = [part.grounded[name] for part in parts if name in part.grounded]
        if not grounded:
            continue
        if spec.many and len(grounded) > 1:
            items = {repr(item): item for found in grounded for item in found.value}
            joined.grounded[name] = grounded[0]._replace(value=list(items.values()))
        elif (is_derived(spec) and spec.datatype.is_text) or all(
            found.value == grounded[0].value for found in grounded
        ):
            joined.grounded[name] = grounded[0]
        else:
            joined.rejected.add(name)
    return joined
