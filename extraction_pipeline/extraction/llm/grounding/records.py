"""Turn the model's replies about one page into records whose values are found on the page.

`RecordBuilder` parses each reply, grounds each value, and merges what several chunks said about one
record. A field then has a value, or is null because the model saw none, or is left out as unread
because the page does not support what the model said. An unread field keeps its stored value.

A copied field's value must stand on the page. A derived field's is written or decided by the model,
which quotes the page as evidence. In a listing, a record's anchor is the place that shows its name
or key, and its values are looked for only around that place, in its "scope".
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from msgspec import structs

from extraction_pipeline.common.records import (
    Evidence,
    Reading,
    Record,
    Values,
    garbage_collection_paused,
)
from extraction_pipeline.common.values import PRICE
from extraction_pipeline.extraction.llm.chunks import ChunkReply
from extraction_pipeline.extraction.llm.client.replies import is_derived, quote_name, with_nulls
from extraction_pipeline.extraction.llm.grounding.bounds import (
    Anchors,
    RecordBounds,
    identity_field,
)
from extraction_pipeline.extraction.llm.grounding.mentions import Mention, Mentions, Scope
from extraction_pipeline.extraction.llm.grounding.previous import PreviousRecords
from extraction_pipeline.extraction.llm.grounding.values import (
    GroundedValue,
    Grounding,
    leaves,
    values_by_column,
)
from extraction_pipeline.extraction.llm.prompt_page import PromptPage, page_of_lines
from extraction_pipeline.page import Page, PriceRole, role_for_field
from extraction_pipeline.sanitizing import record_key, sanitize_records
from extraction_pipeline.sources import Schema, currency_column

ADVICE = "Add an example or a `description` for it, or use a stronger model."

_TWO_NUMBERS = re.compile(r"\d[.,]*+\D++\d")  # as in "10 - $14", and not in "1,299.00"


@dataclass
class _Draft:
    """Hold one record of one reply, parsed but not yet looked for on the page."""

    values: Values
    quotes: dict[str, str]  # by derived field, the words of the page that the model quoted
    chunk: int  # the number of the chunk that it was read from
    overlap: list[str]  # the lines of the chunk that the chunk before also held
    invalid: set[str]  # the fields whose values could not be parsed


@dataclass
class _PartialRecord:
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


class RecordBuilder:
    """Check the model's replies against one page, and build its records."""

    def __init__(
        self,
        page: Page,
        schema: Schema,
        view: PromptPage,
        previous: Sequence[Record],
        kept_keys: Collection[str | None] = (),
        within: Scope = None,
    ) -> None:
        """Prepare for replies about a page whose last records were `previous`.

        If the model read only an excerpt, `within` is that part of the page, and `kept_keys` has
        the keys of the unchanged records, which the replies may therefore lack.
        """
        self._kept_keys, self._within = kept_keys, within
        self._page, self._schema, self._view = page, schema, view
        self._grounding = Grounding(page, view, is_listing=schema.many)
        self._previous = PreviousRecords(self._grounding, schema, previous)
        # A required field may stand in another chunk, so it is looked for only after merging.
        optional = {n: f.model_copy(update={"required": False}) for n, f in schema.fields.items()}
        self._lenient = replace(schema, fields=optional, model=None)
        self._anchors: Anchors | None = None
        self._bounds: RecordBounds | None = None
        self._identity = identity_field(schema)
        self._derived = {name for name, spec in schema.fields.items() if is_derived(spec)}
        self._dropped: list[Record] = []  # those that lack a required field
        self._unread: dict[str, str] = {}  # by field, why it was not extracted

    @garbage_collection_paused()
    def reading(self, answers: Sequence[ChunkReply]) -> Reading:
        """Return the page's records, the rejected values, and why it may be incomplete."""
        problems = [answer.problem for answer in answers if answer.problem]
        drafts = [draft for each in enumerate(answers) for draft in self._drafts(*each)]
        found = self._listing(drafts) if self._schema.many else self._single(drafts)
        finished = (self._finish(partial, read_in_full=not problems) for partial in found)
        records = [record for record in finished if record]
        if not problems:
            problems = self._reasons_incomplete(records)
        return Reading(
            self._page.url,
            records,
            whole=not problems,
            unread=self._unread,
            rejections=list(dict.fromkeys(self._grounding.rejections)),
            problem=problems[0] if problems else "",
        )

    def _drafts(self, chunk: int, answer: ChunkReply) -> list[_Draft]:
        """Parse the records of one reply into their fields' types."""
        fields = self._schema.fields
        # `restore` puts the real URLs back in place of the short names that the model saw.
        overlap = [self._view.restore(p.text) for p in answer.chunk.pieces[: answer.chunk.repeated]]
        drafts = []
        for raw in answer.records if self._schema.many else answer.records[:1]:
            said = self._view.restore(with_nulls(fields, raw))
            said |= {
                name: self._lower_end(said[name])
                for name in said.keys() & fields.keys()
                if fields[name].datatype.is_money and role_for_field(name) is PriceRole.CURRENT
            }
            [values], rejections = sanitize_records(
                self._lenient, [said], self._page.locale, self._page.url
            )
            self._grounding.rejections += rejections
            quotes = {name: str(raw.get(quote_name(name)) or "").strip() for name in self._derived}
            invalid = said.keys() - values.keys()
            drafts.append(_Draft(values, quotes, chunk, overlap, invalid))
        return drafts

    def _lower_end(self, said: Any) -> Any:
        """Return the first price of a range such as "$10 - $14", which is what a preset gives."""
        if not (isinstance(said, str) and _TWO_NUMBERS.search(said)):
            return said
        locale = self._page.locale
        sums = list(PRICE.find(said, locale))
        if len(sums) != 2 or float(sums[0].value) > float(sums[1].value):
            return said
        between = said[sums[0].end : sums[1].start].strip().lower()
        is_range = sums[0].currency and locale.lexicon["range"].fullmatch(between)
        return said[: sums[0].end] if is_range else said

    def _single(self, drafts: list[_Draft]) -> list[_PartialRecord]:
        parts = [self._ground(draft, None) for draft in drafts]
        return [_merge_page(self._schema, parts)] if parts else []

    def _listing(self, drafts: list[_Draft]) -> list[_PartialRecord]:
        drafts = [draft for draft in drafts if not self._is_leftover(draft)]
        located = [(draft.values, draft.chunk) for draft in drafts]
        self._anchors = Anchors(self._grounding, self._schema, located, self._within)
        records = [draft.values for draft in drafts]
        places = self._anchors.places
        self._bounds = RecordBounds(self._grounding, self._schema, records, places)
        parts = map(self._ground, drafts, places)
        return _merge_repeats(self._schema, self._page.url, list(parts))

    def _is_leftover(self, draft: _Draft) -> bool:
        """Return True if it is only the end of a record that the chunk before held whole."""
        if self._identity is None or draft.values.get(self._identity) is not None:
            return False
        overlap = Mentions(page_of_lines(self._page, "\n".join(draft.overlap).splitlines()))
        return all(
            overlap.find(wanted.field, value)
            for name, spec in self._schema.fields.items()
            for wanted, value in leaves(name, spec, draft.values.get(name))
        )

    def _ground(self, draft: _Draft, anchor: Mention | None) -> _PartialRecord:
        """Look for each value of a record on the page, and sort it as found, empty or rejected."""
        partial = _PartialRecord(anchor, rejected=set(draft.invalid))
        for name, spec in self._schema.fields.items():
            if name not in draft.values:
                continue
            value = draft.values[name]
            scope = self._scope(anchor, name)
            if value is None:
                partial.empty.add(name)
                continue
            if name in self._derived:
                found = self._grounding.cite(name, spec, value, draft.quotes[name], scope)
                found = found and found._replace(currency=draft.values.get(currency_column(name)))
            else:
                found = self._grounding.ground(name, spec, draft.values, scope)
            if found:
                partial.grounded[name] = found
            else:
                partial.rejected.add(name)
        return partial

    def _scope(self, anchor: Mention | None, name: str) -> Scope:
        """Return where a field's value may stand, or None for anywhere on the page.

        A derived field's quote may stand wherever any of the record's fields does.
        """
        if not (self._bounds and anchor):
            return None
        return self._bounds.scope(anchor, None if name in self._derived else name)

    def _finish(self, partial: _PartialRecord, *, read_in_full: bool) -> Record | None:
        """Complete a record from the context and the last visit, or return None to drop it.

        `read_in_full` says that every chunk was answered. Only then can a field become null.
        """
        if not self._is_supported(partial):
            return None
        self._fill_from_context(partial)
        record = partial.record(self._schema, self._page.url)
        if not self._is_usable(record):
            self._dropped.append(record)
            return None
        if before := self._previous.match(record):
            # Keep the earlier text where the page's line is unchanged, and the model has only
            # copied more or less of it, as with "Kettle" and "Kettle, 1.7 l".
            for name, found in partial.grounded.items():
                scope = self._scope(partial.anchor, name)
                partial.grounded[name] = self._previous.keep_wording(name, found, before, scope)
            record = partial.record(self._schema, self._page.url)
        for name, spec in self._schema.fields.items():
            if name in record.values:
                continue
            if doubt := self._why_not_null(name, partial, before, read_in_full):
                self._unread.setdefault(name, f"{doubt}. {ADVICE}")
            elif name in partial.empty and read_in_full:
                # Leave an unknown derived field unset. If it had a value before, set it to null,
                # since that value came from older text.
                if name in self._derived and not (before and name in before.values):
                    continue
                record.values.update(values_by_column(name, spec, None, None))
        return record

    def _is_usable(self, record: Record) -> bool:
        """Return False if a required field is missing.

        A listed record with a key passes anyway: sanitizing drops it later, without counting it as
        removed.
        """
        schema = self._schema
        if schema.many and schema.key and record_key(schema, record):
            return True
        for name, spec in schema.fields.items():
            if spec.required and name not in record.values:
                reason = f"the required field `{name}` was not found on the page"
                self._grounding.reject("", record.values, reason)
                return False
        return True

    def _is_supported(self, partial: _PartialRecord) -> bool:
        """Return True if the page supports the record.

        One copied value that was found is enough. A derived value is enough only if no copied value
        was rejected. A value from the source's context never counts.
        """
        copied = self._schema.fields.keys() - self._derived
        found = {name for name, p in partial.grounded.items() if p.evidence.method == "model"}
        return bool(found & copied or (found and not partial.rejected & copied))

    def _fill_from_context(self, partial: _PartialRecord) -> None:
        context, locale = self._schema.context, self._page.locale
        given = {
            n: context[n] for n in self._schema.fields.keys() - partial.grounded if n in context
        }
        if given:
            [values], _ = sanitize_records(self._lenient, [given], locale, self._page.url)
            for name in given.keys() & values:
                evidence = Evidence("context", str(given[name])[:200])
                currency = values.get(currency_column(name))
                partial.grounded[name] = GroundedValue(values[name], evidence, currency)

    def _why_not_null(
        self, name: str, partial: _PartialRecord, before: Record | None, read_in_full: bool
    ) -> str:
        """Return why a missing value cannot be stored as null, or "" if it can."""
        if name in partial.rejected:
            return "The page does not bear out the model's value"
        old = before.values.get(name) if before and read_in_full else None
        spec = self._schema.fields[name]
        scope = self._scope(partial.anchor, name)
        if self._grounding.stands(name, spec, old, scope):
            return "The model gave no value, but the last one is still on the page"
        return ""

    def _reasons_incomplete(self, records: list[Record]) -> list[str]:
        """Return why records may be missing, though the model read the whole page."""
        anchors, bounds = self._anchors, self._bounds
        # Only a listing has these two.
        if not (anchors and bounds):
            return [] if records else ["the model found no record that the page bears out"]

        def is_free(place: Mention) -> bool:
            return not (bounds.is_in_a_card(place) or anchors.is_taken(place))

        keys = {*self._kept_keys, *(record_key(self._schema, record) for record in records)}
        if skipped := self._previous.count_skipped(is_free, keys, self._dropped):
            return [f"the model left out {skipped} known record(s) still on the page"]
        return []


def _merge_page(schema: Schema, parts: Sequence[_PartialRecord]) -> _PartialRecord:
    """Merge the chunks of a page that has one record.

    The first chunk with all required fields leads, and the others fill its gaps. They may hold
    related products and the like, so a gap on which they disagree stays empty.
    """
    required = {name for name, spec in schema.fields.items() if spec.required}
    leader = next((p for p in parts if p.grounded and required <= p.grounded.keys()), parts[0])
    merged = _joined(schema, parts)
    for name, found in leader.grounded.items():
        if name not in merged.grounded:  # the chunks disagree, so the leader's value wins
            note = found.evidence.note or "another part of the page gave a different value"
            merged.grounded[name] = found._replace(
                evidence=structs.replace(found.evidence, note=note)
            )
        elif not schema.fields[name].many:
            merged.grounded[name] = found
    # The leading chunk's value was rejected, so one from another chunk probably belongs to a
    # different item.
    for name in leader.rejected if leader.grounded else ():
        if not schema.fields[name].many:
            merged.grounded.pop(name, None)
    return merged


def _merge_repeats(
    schema: Schema, url: str, parts: Sequence[_PartialRecord]
) -> list[_PartialRecord]:
    """Merge the records of a listing that were read twice from the same place.

    Records that share a key but stand apart are left for sanitizing to merge or set aside.
    """
    groups: dict[object, list[_PartialRecord]] = {}
    for number, part in enumerate(parts):
        key = record_key(schema, part.record(schema, url))
        groups.setdefault((part.anchor, key) if part.anchor else number, []).append(part)
    return [_joined(schema, group) if group[1:] else group[0] for group in groups.values()]


def _joined(schema: Schema, parts: Sequence[_PartialRecord]) -> _PartialRecord:
    """Merge several readings of one record.

    Lists are united, and of derived texts the first is kept. Any other field is rejected unless all
    its values agree.
    """
    joined = _PartialRecord(parts[0].anchor)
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
