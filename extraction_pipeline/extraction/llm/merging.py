"""Joining what several chunks say about one record."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from extraction_pipeline.extraction.llm.grounding import Proof, columns
from extraction_pipeline.extraction.llm.markup import Span
from extraction_pipeline.extraction.llm.replies import is_judgement
from extraction_pipeline.records import Record
from extraction_pipeline.sanitizing import record_key
from extraction_pipeline.sources import Schema


@dataclass
class Findings:
    """What is known of one record's fields."""

    anchor: Span | None = None  # its place in a listing
    proofs: dict[str, Proof] = field(default_factory=dict)
    empty: set[str] = field(default_factory=set)  # the model saw no value
    rejected: set[str] = field(default_factory=set)

    def record(self, schema: Schema, url: str) -> Record:
        record = Record(url, {})
        for name, spec in schema.fields.items():
            if proof := self.proofs.get(name):
                record.values.update(columns(name, spec, proof.value, proof.currency))
                record.evidence[name] = proof.evidence
        return record


def merge_page(schema: Schema, parts: Sequence[Findings]) -> Findings:
    """The one record of a page. The first chunk that names it leads, and the others fill gaps.

    Those others hold related products and the like, so where they disagree there is no value.
    """
    required = {name for name, spec in schema.fields.items() if spec.required}
    leader = next((p for p in parts if p.proofs and required <= p.proofs.keys()), parts[0])
    merged = _joined(schema, parts)
    for name, proof in leader.proofs.items():
        if name not in merged.proofs:
            note = proof.evidence.note or "another part of the page gave a different value"
            merged.proofs[name] = proof._replace(evidence=replace(proof.evidence, note=note))
        elif not schema.fields[name].many:
            merged.proofs[name] = proof
    # The subject's own value failed, so one from further down the page is likely another's.
    for name in leader.rejected if leader.proofs else ():
        if not schema.fields[name].many:
            merged.proofs.pop(name, None)
    return merged


def merge_repeats(schema: Schema, url: str, parts: Sequence[Findings]) -> list[Findings]:
    """A listing's records, with those that were read twice from the same place made one.

    Records that share a key but stand apart are left for sanitizing to merge or set aside.
    """
    groups: dict[object, list[Findings]] = {}
    for number, part in enumerate(parts):
        key = record_key(schema, part.record(schema, url))
        groups.setdefault((part.anchor, key) if part.anchor else number, []).append(part)
    return [_joined(schema, group) for group in groups.values()]


def _joined(schema: Schema, parts: Sequence[Findings]) -> Findings:
    joined = Findings(parts[0].anchor)
    for part in parts:
        joined.empty |= part.empty
        joined.rejected |= part.rejected
    for name, spec in schema.fields.items():
        proofs = [part.proofs[name] for part in parts if name in part.proofs]
        if not proofs:
            continue
        if spec.many and len(proofs) > 1:
            items = {repr(item): item for proof in proofs for item in proof.value}
            joined.proofs[name] = proofs[0]._replace(value=list(items.values()))
        elif (is_judgement(spec) and spec.datatype.is_text) or all(
            proof.value == proofs[0].value for proof in proofs
        ):
            joined.proofs[name] = proofs[0]
        else:
            joined.rejected.add(name)
    return joined
