"""Compare a page with the model's last answer for it, and choose the lines to send again.

The earlier records are placed on today's page, and each item's own text is hashed. An item whose
digest is as stored is kept. The excerpt for the model holds the other items and any new lines, with
the headings above them. In doubt there is no excerpt, and the model reads the whole page.

An item is a `RecordNode`: a record, or an object inside one. Its `place` is where its name most
likely stands, and its `anchor` is that place if there is no doubt of it. Its `body` is the lines
that it takes up, and `shared` has, by field, the other lines that show its values. Lines are given
by their numbers. A derived value is one that the model writes or decides, rather than copies.
"""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property

from extraction_pipeline.common.records import Reading, Record
from extraction_pipeline.extraction.combining import columns_of
from extraction_pipeline.extraction.llm.client.replies import is_derived
from extraction_pipeline.extraction.llm.grounding.mentions import Mention
from extraction_pipeline.extraction.llm.incremental.answers import Answer, Question
from extraction_pipeline.extraction.llm.incremental.own_text import (
    OwnTexts,
    RecordNode,
    digest_of,
    has_derived,
    item_schema,
    walk_items,
)
from extraction_pipeline.sanitizing import record_key
from extraction_pipeline.sources import Schema

# When more than this share of a page's lines changed, the model reads all of it.
LARGEST_EXCERPT = 0.7
LISTING = ""  # Used in place of a field name for the top-level list of a listing's records.


@dataclass
class KnownList:
    """Hold a listing's last records, or the last items of a list inside a page's one record."""

    schema: Schema
    kept: list[RecordNode]  # their own text is unchanged
    changed: list[RecordNode]  # their text changed, but their name or key is still on the page


def answer_of(
    texts: OwnTexts, schema: Schema, question: Question, model: str, reading: Reading
) -> Answer:
    """Return a reading of the page with the digests that a later visit compares."""
    items = texts.place([record.values for record in reading.records])
    digests = {path: item.digest for path, item in walk_items(items)}
    listed = _list_items(schema, items)
    outside = sorted(set(_outside_digests(texts, listed).values()))
    return Answer(question, model, reading, digests, outside, all(item.place for item in listed))


def lists_of(
    schema: Schema, records: Sequence[RecordNode]
) -> dict[str, tuple[Schema, list[RecordNode]]]:
    """Return the lists whose items are kept or read again one by one, by field name."""
    if schema.many:
        return {LISTING: (schema, list(records))}
    return {
        name: (inner, [item for record in records for item in record.children.get(name, ())])
        for name, spec in schema.fields.items()
        if (inner := item_schema(spec))
    }


class PageChanges:
    """Compare a page with the model's earlier answer for it."""

    def __init__(
        self, texts: OwnTexts, schema: Schema, question: Question, earlier: Answer
    ) -> None:
        self.texts, self.schema, self.question, self.earlier = texts, schema, question, earlier
        # `Question.whole` is a digest of the schema, the prompt and the Markdown options. It has
        # nothing to do with `Reading.whole`, which says that a reading has all the page's records.
        is_same_question = earlier.question.whole == question.whole
        # The earlier records. `_compare` sets `self.items`, which has the node of each of them.
        self.records = deepcopy(earlier.reading.records) if is_same_question else []
        # The cached properties rest on the last `_compare`, so none may be used before it.
        self._compare(doubted=set())
        if strays := self._suspect_anchors():
            self._compare(doubted=strays)

    def recalled(self, url: str) -> Reading:
        """Return the unchanged records. The reading is `whole` if the model need not be asked."""
        kept = self.kept_records
        is_whole = self.earlier.reading.whole and len(kept) == len(self.records) > 0
        # A new line may be a new record, or may change a value that all records share.
        if self.schema.many and self.new_lines:
            is_whole = False
            kept = [_without(self.schema, record, self.page_wide_fields) for record in kept]
        else:
            kept = deepcopy(kept)
        return Reading(url, kept, is_whole, self.unread_in(kept))

    def excerpt(self) -> set[int] | None:
        """Return the lines that the model has to read, or None if that is the whole page."""
        if not (self.records and self.earlier.reading.whole and self.earlier.is_all_placed):
            return None
        # The own text of a page's one record is the page, so its derived values need all of it.
        page_level = [spec for name, spec in self.schema.fields.items() if name not in self.lists]
        if not self.schema.many and any(map(has_derived, page_level)):
            return None
        items = [item for each in self.lists.values() for item in each.changed]
        kept = [item for each in self.lists.values() for item in each.kept if item.anchor]
        # An excerpt needs a sure place for every changed item, and for at least one kept item.
        if self.lists and not (kept and all(item.anchor for item in items)):
            return None
        if self.schema.many and self.new_lines and self.page_wide_fields:
            items.append(kept[0])  # to show whether those fields have changed
        lines = self._with_neighbours(self.new_lines).union(*(item.lines for item in items))
        if lines:
            lines |= self._shared_lines
        lines = lines.union(*(self._heading_lines[number] for number in lines))
        return lines if len(lines) <= LARGEST_EXCERPT * len(self.texts.lines.lines) else None

    def unread_in(self, records: Sequence[Record]) -> dict[str, str]:
        """Return the fields that the earlier answer could not read in these of its records."""
        return still_unread(self.earlier.reading.unread, records) if records else {}

    @cached_property
    def kept_records(self) -> list[Record]:
        """Return the records whose own text is unchanged, in the page's order."""
        pairs = zip(self.records, self.items, strict=True)
        kept = [(record, item) for record, item in pairs if item in self._unchanged]
        kept.sort(key=lambda pair: pair[1].position)
        return [record for record, _ in kept]

    @property
    def kept_keys(self) -> set[str | None]:
        """Return the keys of the records whose own text is unchanged."""
        return {record_key(self.schema, record) for record in self.kept_records}

    @cached_property
    def new_lines(self) -> set[int]:
        """Return the changed lines that belong to no known item of a list."""
        known = set(self.earlier.outside)
        return {number for number, digest in self._outside.items() if digest not in known}

    @cached_property
    def page_wide_fields(self) -> set[str]:
        """Return the copied fields of a listing that a line outside its records may give."""
        return {
            name
            for name, spec in self.schema.fields.items()
            if not is_derived(spec) and name not in self.schema.key
            # No record has a value, or some record's value is outside its own lines and headings.
            if all(item.values.get(name) is None for item in self.items)
            or any(item.shared.get(name, set()) - set(item.headings) for item in self.items)
        }

    def _compare(self, doubted: set[Mention]) -> None:
        """Place the earlier records, avoiding the `doubted` places, and see which have changed."""
        self.items = self.texts.place([record.values for record in self.records], doubted)
        self._unchanged = {
            item
            for path, item in walk_items(self.items)
            if item.digest == self.earlier.digests.get(path)
        }
        self.lists = {
            name: KnownList(
                schema,
                kept=[item for item in items if item.place and item in self._unchanged],
                changed=[item for item in items if item.place and item not in self._unchanged],
            )
            for name, (schema, items) in lists_of(self.schema, self.items).items()
        }

    def _suspect_anchors(self) -> set[Mention]:
        """Return the anchors of changed items whose markup or preceding word is unusual.

        Such an item may have been removed, and its name only mentioned in another item's new text.
        """
        strays, signature = set(), self.texts.mentions.signature
        for known in self.lists.values():
            if usual := {signature(item.anchor) for item in known.kept if item.anchor}:
                anchors = (item.anchor for item in known.changed if item.anchor)
                strays |= {anchor for anchor in anchors if signature(anchor) not in usual}
        return strays

    @cached_property
    def _outside(self) -> dict[int, str]:
        """Return a digest of each line that belongs to no item of a list, by the line's number."""
        return _outside_digests(self.texts, _list_items(self.schema, self.items))

    @cached_property
    def _heading_lines(self) -> list[tuple[int, ...]]:
        """Return, for each line, the numbers of the title and the headings above it."""
        lines = self.texts.lines
        owned = _owned_lines(_list_items(self.schema, self.items))
        title = () if lines.title is None else (lines.title,)
        return [title + trail for trail in lines.headings_above(range(len(lines.lines)), owned)]

    @cached_property
    def _shared_lines(self) -> set[int]:
        """Return the lines whose values hold for the whole page, which a new record needs too."""
        shared = (lines for item in self.items for lines in item.shared.values())
        lines = set[int]().union(*shared)
        return (lines & self._outside.keys()) if self.schema.many else lines

    def _with_neighbours(self, numbers: set[int]) -> set[int]:
        """Add the rest of each line's card, and a line on each side, which may be its label."""
        lines = self.texts.lines
        blocks = {lines.lines[number].block for number in numbers}
        near = {n + step for n in numbers for step in (-1, 1)}.union(*map(lines.of_block, blocks))
        return numbers | (near & self._outside.keys())


def still_unread(unread: Mapping[str, str], records: Sequence[Record]) -> dict[str, str]:
    """Return the unread fields that some record lacks, or all of them if there are no records."""
    return {
        name: reason
        for name, reason in unread.items()
        if not records or any(name not in record.values for record in records)
    }


def _list_items(schema: Schema, records: Sequence[RecordNode]) -> list[RecordNode]:
    return [item for _, items in lists_of(schema, records).values() for item in items]


def _owned_lines(items: list[RecordNode]) -> set[int]:
    return set[int]().union(*(item.body for item in items if item.anchor))


def _outside_digests(texts: OwnTexts, items: list[RecordNode]) -> dict[int, str]:
    """Return a digest of each line that belongs to no item, hashed with its nearest heading."""
    lines = texts.lines.lines
    owned = _owned_lines(items)
    trails = texts.lines.headings_above(range(len(lines)), owned)
    return {
        number: digest_of(lines[number].text, [lines[above].text for above in trails[number][-1:]])
        for number in texts.content - owned
    }


def _without(schema: Schema, record: Record, names: set[str]) -> Record:
    columns = {column for name in names for column in columns_of(schema, name)}
    values = {name: value for name, value in record.values.items() if name not in columns}
    return deepcopy(Record(record.url, values, record.evidence))
