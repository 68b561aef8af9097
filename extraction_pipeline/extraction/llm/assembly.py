"""Turn the model's replies about a page into records whose values are found on the page."""

from collections.abc import Callable, Collection, Sequence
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
from extraction_pipeline.common.values import PRICE, fold
from extraction_pipeline.extraction.llm.bounds import Anchors, RecordBounds, identity_field
from extraction_pipeline.extraction.llm.chunks import ChunkReply
from extraction_pipeline.extraction.llm.client.replies import is_derived, quote_name, with_nulls
from extraction_pipeline.extraction.llm.grounding import (
    GroundedValue,
    Grounding,
    cite,
    leaves,
    values_by_column,
)
from extraction_pipeline.extraction.llm.mentions import Area, Mention, Mentions, Scope, of_lines
from extraction_pipeline.extraction.llm.prompt_page import PromptPage
from extraction_pipeline.page import Page, PriceRole, role_for_field
from extraction_pipeline.sanitizing import record_key, sanitize_records
from extraction_pipeline.sources import Schema, currency_column

# Join what several chunks say about one record.
# --------------------------------------------------------------------------------------------------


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
    # The leading chunk's value was rejected, so one from another chunk probably belongs to a
    # different item.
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


# Compare with the page's last records, so that a model's variations do not count as changes.
# --------------------------------------------------------------------------------------------------

_MOST_PLACES = 50


class PreviousRecords:
    """Match the model's new records with those of the last visit."""

    def __init__(self, grounding: Grounding, schema: Schema, records: Sequence[Record]) -> None:
        self._grounding, self._mentions, self._schema = grounding, grounding.mentions, schema
        self._identity = identity_field(schema) or ""
        self._by_key = {record_key(schema, record): record for record in records}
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

        `is_free` says whether a place belongs to none of the records that the model gave.
        """
        name = self._identity
        unkeyed = {repr(record.values.get(name)) for record in dropped}
        return sum(
            repr(record.values[name]) in unkeyed or self._still_shown(is_free, record)
            for key, record in self._by_key.items()
            if key not in keys and record.values.get(name) is not None
        )

    def _still_shown(self, is_free: Callable[[Mention], bool], record: Record) -> bool:
        field, regions = self._schema.fields[self._identity], self._grounding.page.regions
        return any(
            regions.of(place.found.node) is self._grounding.expectations.region
            and is_free(place)
            and self._shows(place, record)
            for place in self._mentions.find(field, record.values[self._identity])[:_MOST_PLACES]
        )

    def _shows(self, place: Mention, record: Record) -> bool:
        """Return True if a place shows the record itself, and does not just mention it.

        Either no text is within three characters of the name, or its element has another value.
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
        evidence = record.evidence.get(self._identity)
        return evidence.snippet if evidence else ""


def _overlaps(old: object, new: object) -> bool:
    if not (isinstance(old, str) and isinstance(new, str)):
        return False
    return fold(old) in fold(new) or fold(new) in fold(old)


# Turn the model's replies about a page into records whose values are found on the page.
# --------------------------------------------------------------------------------------------------

ADVICE = "Add an example or a `description` for it, or use a stronger model."


@dataclass
class _ReplyRecord:
    """Hold one record of one reply, parsed but not yet looked for on the page."""

    values: Values
    quotes: dict[str, str]
    chunk: int
    overlap: list[str]  # the lines of the chunk that the chunk before also held
    invalid: set[str]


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
        """Prepare for answers about the part `within`, which need not hold the `kept_keys`."""
        self._kept_keys, self._within = kept_keys, within
        self._page, self._schema, self._view = page, schema, view
        self._grounding = Grounding(page, view, is_listing=schema.many)
        self._previous = PreviousRecords(self._grounding, schema, previous)
        # A required field may stand in another chunk, so it is looked for only after merging.
        optional = {n: f.model_copy(update={"required": False}) for n, f in schema.fields.items()}
        self._lenient = replace(schema, fields=optional, model=None)
        self._anchors: Anchors | None = None
        self._bounds: RecordBounds | None = None
        self._dropped: list[Record] = []
        self._unread: dict[str, str] = {}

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

    def _drafts(self, chunk: int, answer: ChunkReply) -> list[_ReplyRecord]:
        """Parse the records of one reply into their fields' types."""
        fields = self._schema.fields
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
            quotes = {name: str(raw.get(quote_name(name)) or "").strip() for name in fields}
            drafts.append(_ReplyRecord(values, quotes, chunk, overlap, said.keys() - values.keys()))
        return drafts

    def _lower_end(self, said: Any) -> Any:
        """Return the first price of a range such as "$10 - $14", which is what a preset gives."""
        locale = self._page.locale
        sums = list(PRICE.find(said, locale)) if isinstance(said, str) else []
        if len(sums) != 2 or float(sums[0].value) > float(sums[1].value):
            return said
        between = said[sums[0].end : sums[1].start].strip().lower()
        is_range = sums[0].currency and locale.lexicon["range"].fullmatch(between)
        return said[: sums[0].end] if is_range else said

    def _single(self, drafts: list[_ReplyRecord]) -> list[PartialRecord]:
        parts = [self._ground(draft, None) for draft in drafts]
        return [merge_page(self._schema, parts)] if parts else []

    def _listing(self, drafts: list[_ReplyRecord]) -> list[PartialRecord]:
        drafts = [draft for draft in drafts if not self._is_leftover(draft)]
        located = [(draft.values, draft.chunk) for draft in drafts]
        self._anchors = Anchors(self._grounding, self._schema, located, self._within)
        records = [draft.values for draft in drafts]
        places = self._anchors.places
        self._bounds = RecordBounds(self._grounding, self._schema, records, places)
        parts = map(self._ground, drafts, places)
        return merge_repeats(self._schema, self._page.url, list(parts))

    def _is_leftover(self, draft: _ReplyRecord) -> bool:
        """Return True if it is only the end of a record that the chunk before held whole."""
        identity = identity_field(self._schema)
        if identity is None or draft.values.get(identity) is not None:
            return False
        overlap = Mentions(of_lines(self._page, "\n".join(draft.overlap).splitlines()))
        return all(
            overlap.find(wanted.field, value)
            for name, spec in self._schema.fields.items()
            for wanted, value in leaves(name, spec, draft.values.get(name))
        )

    def _ground(self, draft: _ReplyRecord, anchor: Mention | None) -> PartialRecord:
        """Look for each value of a record on the page, and sort it as found, empty or rejected."""
        partial = PartialRecord(anchor, rejected=set(draft.invalid))
        for name, spec in self._schema.fields.items():
            if name not in draft.values:
                continue
            value = draft.values[name]
            scope = self._scope(anchor, name)
            if value is None:
                partial.empty.add(name)
                continue
            if is_derived(spec):
                found = cite(self._grounding, name, spec, value, draft.quotes[name], scope)
                found = found and found._replace(currency=draft.values.get(currency_column(name)))
            else:
                found = self._grounding.ground(name, spec, draft.values, scope)
            if found:
                partial.grounded[name] = found
            else:
                partial.rejected.add(name)
        return partial

    def _scope(self, anchor: Mention | None, name: str) -> Scope:
        if not (self._bounds and anchor):
            return None
        return self._bounds.scope(anchor, None if is_derived(self._schema.fields[name]) else name)

    def _finish(self, partial: PartialRecord, *, read_in_full: bool) -> Record | None:
        """Complete a record from the context and the last visit, or return None to drop it."""
        if not self._is_supported(partial):
            return None
        self._fill_from_context(partial)
        record = partial.record(self._schema, self._page.url)
        if not self._is_usable(record):
            self._dropped.append(record)
            return None
        if before := self._previous.match(record):
            for name, found in partial.grounded.items():
                scope = self._scope(partial.anchor, name)
                partial.grounded[name] = self._previous.keep_wording(name, found, before, scope)
            record = partial.record(self._schema, self._page.url)
        for name, spec in self._schema.fields.items():
            if name in record.values:
                continue
            if doubt := self._doubt_of_absence(name, partial, before, read_in_full):
                self._unread.setdefault(name, f"{doubt}. {ADVICE}")
            elif name in partial.empty and read_in_full:
                # Leave an unknown derived field unset. If it had a value before, set it to null,
                # since that value came from older text.
                if is_derived(spec) and not (before and name in before.values):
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

    def _is_supported(self, partial: PartialRecord) -> bool:
        """Return True if the page supports the record.

        Derived values and the context are not enough where all the copied values were rejected.
        """
        copied = {name for name, spec in self._schema.fields.items() if not is_derived(spec)}
        proven = {name for name, p in partial.grounded.items() if p.evidence.method == "model"}
        return bool(proven & copied or (proven and not partial.rejected & copied))

    def _fill_from_context(self, partial: PartialRecord) -> None:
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

    def _doubt_of_absence(
        self, name: str, partial: PartialRecord, before: Record | None, read_in_full: bool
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
        if not (anchors and bounds):
            return [] if records else ["the model found no record that the page bears out"]

        def is_free(place: Mention) -> bool:
            return not (bounds.is_in_a_card(place) or anchors.is_taken(place))

        keys = {*self._kept_keys, *(record_key(self._schema, record) for record in records)}
        if skipped := self._previous.count_skipped(is_free, keys, self._dropped):
            return [f"the model left out {skipped} known record(s) still on the page"]
        return []
