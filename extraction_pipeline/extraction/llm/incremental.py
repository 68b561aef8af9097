"""Read again only what changed on a page since the model last answered for it.

One rule holds for records, and for the items of lists inside them: what the model said of an item
is kept while the item's own text is unchanged, and is asked for again when that text changes.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

from extraction_pipeline.extraction.combining import columns_of
from extraction_pipeline.extraction.llm.answers import Answer, Question
from extraction_pipeline.extraction.llm.asking import ChunkReply
from extraction_pipeline.extraction.llm.assembly import RecordBuilder
from extraction_pipeline.extraction.llm.bounds import identity_field
from extraction_pipeline.extraction.llm.mentions import Mention, Scope
from extraction_pipeline.extraction.llm.own_text import (
    Item,
    OwnTexts,
    digest_of,
    has_derived,
    item_schema,
    walk,
)
from extraction_pipeline.extraction.llm.replies import is_derived
from extraction_pipeline.markdown import Block
from extraction_pipeline.records import Reading, Record, Rejection, Values
from extraction_pipeline.sanitizing import record_key
from extraction_pipeline.sources import Field, Schema, currency_column

# When more than this share of a page's lines changed, the model reads all of it.
LARGEST_EXCERPT = 0.7
LEFT_OUT = "the model left out this item, which is still on the page; it keeps its old values"

_Placed = tuple[Mention | None, Values]


class NeedsWholePage(Exception):
    """Signal that the reply to an excerpt leaves a doubt that only the whole page settles."""


@dataclass
class _List:
    """Hold a listing's last records, or the last items of a list inside a page's one record."""

    schema: Schema
    kept: list[Item]  # their own text is unchanged
    changed: list[Item]  # they still stand on the page


def question_of(schema: Schema, prompt: str, markdown: str) -> Question:
    """Return the digests that show a change of schema, prompt or Markdown options."""
    shared = prompt, sorted(schema.context.items(), key=str)
    return Question(
        digest_of(schema.fingerprint, prompt, markdown),
        {name: digest_of(_meaning(spec), shared) for name, spec in schema.fields.items()},
    )


def answer_of(
    texts: OwnTexts, schema: Schema, question: Question, model: str, reading: Reading
) -> Answer:
    """Return a reading of the page with the digests that a later visit compares."""
    items = texts.place([record.values for record in reading.records])
    digests = {path: item.digest for path, item in walk(items)}
    outside = _outside(texts, _list_items(schema, items))
    return Answer(question, model, reading, digests, sorted(set(outside.values())))


class PageChanges:
    """Compare a page with the model's earlier answer for it."""

    def __init__(
        self, texts: OwnTexts, schema: Schema, question: Question, earlier: Answer
    ) -> None:
        self._texts, self._schema, self._question = texts, schema, question
        self._earlier = earlier
        self._is_same_question = earlier.question.whole == question.whole
        self._records = deepcopy(earlier.reading.records) if self._is_same_question else []
        self._items = texts.place([record.values for record in self._records])
        self._unchanged = {
            item for path, item in walk(self._items) if item.digest == earlier.digests.get(path)
        }

    def recalled(self, url: str) -> Reading:
        """Return what is known without asking. It is whole if nothing that matters changed."""
        kept = self._kept_records
        is_whole = self._earlier.reading.whole and len(kept) == len(self._records) > 0
        if self._schema.many and self._new_lines:
            is_whole, doubted = False, self._page_wide_fields
            kept = [_without(self._schema, record, doubted) for record in kept]
        else:
            kept = deepcopy(kept)
        return Reading(url, kept, is_whole, self._unread_in(kept))

    @property
    def kept_keys(self) -> set[str | None]:
        """Return the keys of the records whose own text is unchanged."""
        return {record_key(self._schema, record) for record in self._kept_records}

    def read_excerpt(
        self,
        url: str,
        ask: Callable[[list[Block]], list[ChunkReply]],
        builder: Callable[[Collection[str | None], Scope], RecordBuilder],
    ) -> Reading | None:
        """Have the model read what changed. Return None if it has to read the whole page."""
        if (recalled := self.recalled(url)).whole:
            return recalled
        if (excerpt := self._excerpt()) is None:
            return None
        replies = ask(self._texts.lines.blocks_of(excerpt)) if excerpt else []
        if problem := next((reply.problem for reply in replies if reply.problem), ""):
            return Reading(url, recalled.records, unread=recalled.unread, problem=problem)
        fresh = builder(self.kept_keys, self._texts.scope(excerpt)).reading(replies)
        try:
            reading = self.merged(fresh, excerpt)
        except NeedsWholePage:
            return None
        return reading if reading.whole else None

    def _excerpt(self) -> set[int] | None:
        """Return the lines that the model has to read, or None if that is the whole page."""
        if not (self._records and self._earlier.reading.whole):
            return None
        page_level = [spec for name, spec in self._schema.fields.items() if name not in self._lists]
        if not self._schema.many and any(map(has_derived, page_level)):
            return None
        lists = self._lists.values()
        if not any(each.kept for each in lists):
            return None
        items = [item for each in lists for item in each.changed]
        if self._schema.many and self._new_lines and self._page_wide_fields:
            items.append(self._lists[""].kept[0])  # to show whether those fields have changed
        lines = self._with_neighbours(self._new_lines).union(*(item.lines for item in items))
        if lines:
            lines |= self._shared_lines
        lines = lines.union(*(self._trails[number] for number in lines))
        return lines if len(lines) <= LARGEST_EXCERPT * len(self._texts.lines.lines) else None

    def merged(self, fresh: Reading, excerpt: set[int] | None = None) -> Reading:
        """Join the model's new reading with what is kept. Raises NeedsWholePage."""
        if self._schema.many and self._records:
            by_values = {id(each.values): each for each in (*self._records, *fresh.records)}
            listed = self._merged_list("", [each.values for each in fresh.records], excerpt, fresh)
            fresh.records = [by_values[id(values)] for values in listed]
        elif self._records and excerpt is not None:
            self._merge_excerpt(fresh, excerpt)
        elif self._records and fresh.records:
            self._merge_lists(fresh, None)
        self._keep_derived(fresh.records)
        unread = self._unread_in(self._kept_records) | fresh.unread
        fresh.unread = {name: unread[name] for name in _lacking(unread, fresh.records)}
        return fresh

    @cached_property
    def _kept_records(self) -> list[Record]:
        pairs = sorted(
            zip(self._records, self._items, strict=True),
            key=lambda pair: pair[1].anchor.start if pair[1].anchor else 0,
        )
        return [record for record, item in pairs if item in self._unchanged]

    @cached_property
    def _lists(self) -> dict[str, _List]:
        """Return the known lists by field name. A listing's records are under ""."""
        if self._schema.many:
            groups = {"": (self._schema, self._items)}
        else:
            groups = {
                name: (schema, self._items[0].children.get(name, []))
                for name, spec in self._schema.fields.items()
                if (schema := item_schema(spec))
            }
        return {
            name: _List(
                schema,
                [item for item in items if item.anchor and item in self._unchanged],
                [item for item in items if item.anchor and item not in self._unchanged],
            )
            for name, (schema, items) in groups.items()
        }

    @cached_property
    def _outside(self) -> dict[int, str]:
        return _outside(self._texts, _list_items(self._schema, self._items))

    @cached_property
    def _new_lines(self) -> set[int]:
        known = set(self._earlier.outside)
        return {number for number, digest in self._outside.items() if digest not in known}

    @cached_property
    def _trails(self) -> list[tuple[int, ...]]:
        """Return, for each line, the numbers of the title and the headings above it."""
        numbers = range(len(self._texts.lines.lines))
        owned = set[int]().union(*(item.body for item in _list_items(self._schema, self._items)))
        title = () if self._texts.lines.title is None else (self._texts.lines.title,)
        return [title + trail for trail in self._texts.lines.headings_above(numbers, owned)]

    @cached_property
    def _shared_lines(self) -> set[int]:
        """Return the lines whose values hold for the whole page, which a new record needs too."""
        shared = (lines for item in self._items for lines in item.shared.values())
        lines = set[int]().union(*shared)
        return lines & self._outside.keys() if self._schema.many else lines

    @cached_property
    def _page_wide_fields(self) -> set[str]:
        """Return the copied fields of a listing that a line outside its records may give."""
        return {
            name
            for name, spec in self._schema.fields.items()
            if not is_derived(spec) and name not in self._schema.key
            if all(item.values.get(name) is None for item in self._items)
            or any(item.shared.get(name, set()) - set(item.headings) for item in self._items)
        }

    def _with_neighbours(self, numbers: set[int]) -> set[int]:
        """Add the rest of each line's card, and a line on each side, which may be its label."""
        lines = self._texts.lines
        blocks = {lines.lines[number].block for number in numbers}
        near = {n + step for n in numbers for step in (-1, 1)}.union(*map(lines.of_block, blocks))
        return numbers | (near & self._outside.keys())

    def _merge_excerpt(self, fresh: Reading, excerpt: set[int]) -> None:
        """Complete the one record of an excerpt with the values whose lines are unchanged."""
        [old], [item] = self._records, self._items
        new = fresh.records[0] if fresh.records else Record(old.url, {})
        changed = self._new_lines.union(*(i.body for e in self._lists.values() for i in e.changed))
        for name in self._schema.fields:
            before, now = old.values.get(name), new.values.get(name)
            if name in self._lists or (now is not None and now == before):
                continue
            lines = item.shared.get(name)
            is_unchanged = before is None or bool(lines and lines.isdisjoint(changed))
            if is_unchanged != (now is None):
                raise NeedsWholePage
            if is_unchanged:
                _copy_field(self._schema, name, old, new)
        fresh.records, fresh.whole, fresh.problem = [new], True, ""
        for name in self._lists:
            new.values.setdefault(name, None)
        self._merge_lists(fresh, excerpt)

    def _merge_lists(self, fresh: Reading, excerpt: set[int] | None) -> None:
        old, new = self._records[0], fresh.records[0]
        for name in self._lists:
            listed = self._merged_list(name, new.values.get(name) or [], excerpt, fresh)
            if listed:
                new.values[name] = listed
                if evidence := new.evidence.get(name) or old.evidence.get(name):
                    new.evidence[name] = evidence

    def _merged_list(
        self, name: str, fresh: list[Values], excerpt: set[int] | None, reading: Reading
    ) -> list[Values]:
        """Return the kept items and the new ones, in the page's order."""
        known, texts = self._lists[name], self._texts
        within = None if excerpt is None else texts.scope(excerpt)
        placed: list[_Placed] = [(item.anchor, item.values) for item in known.kept]
        kept = _Places(texts, placed)
        usual = {texts.tag_path(i.anchor) for i in known.kept + known.changed if i.anchor}
        for values, anchor in zip(fresh, texts.anchors(known.schema, fresh, within), strict=True):
            if anchor and (same := kept.at(anchor)):
                self._update_page_wide(same, values, reading, excerpt)
            elif excerpt is not None and not (anchor and texts.tag_path(anchor) in usual):
                raise NeedsWholePage  # out of its context, any line may pass for a record
            else:
                placed.append((anchor, values))
        taken = _Places(texts, placed)
        usual = {texts.tag_path(anchor) for anchor, _ in placed if anchor}
        for item in known.changed:
            anchor = item.anchor
            if not (anchor and anchor.opens_line) or taken.at(anchor):
                continue
            if excerpt is not None:
                raise NeedsWholePage  # a removal takes a second look
            if name and texts.tag_path(anchor) in usual:
                placed.append((anchor, item.values))
                label = str(item.values.get(identity_field(known.schema) or ""))
                reading.rejections.append(Rejection(reading.url, name, label[:200], LEFT_OUT))
        if all(anchor for anchor, _ in placed):
            placed.sort(key=lambda pair: pair[0].start if pair[0] else 0)
        return [values for _, values in placed]

    def _update_page_wide(
        self, kept: Values, fresh: Values, reading: Reading, excerpt: set[int] | None
    ) -> None:
        """Give a kept record what the model now finds outside it, or could not read before."""
        if not self._schema.many:
            return
        names = self._page_wide_fields
        if excerpt is None:
            names = names | (self._schema.fields.keys() - kept.keys())
        for name in names:
            if fresh.get(name) not in (None, kept.get(name)):
                if excerpt is not None:
                    raise NeedsWholePage
                old = next(record for record in self._records if record.values is kept)
                new = next(record for record in reading.records if record.values is fresh)
                _copy_field(self._schema, name, new, old)

    def _keep_derived(self, records: list[Record]) -> None:
        """Put back the earlier derived values of each item whose own text is unchanged."""
        earlier, question = self._earlier, self._question
        places = {digest: path for path, digest in earlier.digests.items()}
        is_same = {n for n, d in question.fields.items() if earlier.question.fields.get(n) == d}
        for path, item in walk(self._texts.place([record.values for record in records])):
            if (found := places.get(item.digest)) is None:
                continue
            number, *steps = found.split("/")
            old, new = earlier.reading.records[int(number)], records[int(path.partition("/")[0])]
            before = reduce(_step, steps, old.values)
            for name in _derived_names(item.fields) & before.keys():
                if steps and steps[0] in is_same:
                    columns = before.keys() & {name, currency_column(name)}
                    item.values.update({column: before[column] for column in columns})
                elif not steps and name in is_same:
                    _copy_field(self._schema, name, old, new)

    def _unread_in(self, records: Sequence[Record]) -> dict[str, str]:
        unread = self._earlier.reading.unread
        return {name: unread[name] for name in _lacking(unread, records) if records}


def _list_items(schema: Schema, records: list[Item]) -> list[Item]:
    """Return the items that are kept or read again one by one."""
    if not schema.many:
        lists = (name for name, spec in schema.fields.items() if item_schema(spec))
        records = [each for name in lists for own in records for each in own.children.get(name, ())]
    return [item for item in records if item.anchor]


def _outside(texts: OwnTexts, items: list[Item]) -> dict[int, str]:
    """Return the digest of each line of content that is no item's, under its nearest heading."""
    lines = texts.lines.lines
    owned = set[int]().union(*(item.body for item in items))
    trails = texts.lines.headings_above(range(len(lines)), owned)
    return {
        number: digest_of(lines[number].text, [lines[above].text for above in trails[number][-1:]])
        for number in texts.content - owned
    }


class _Places:
    """Find the item at a place, even if the model copies more or less of its name."""

    def __init__(self, texts: OwnTexts, placed: Sequence[_Placed]) -> None:
        self._texts = texts
        self._by_line: dict[int, list[tuple[Mention, Values]]] = {}
        for anchor, values in placed:
            if anchor:
                self._by_line.setdefault(texts.lines_of(anchor).start, []).append((anchor, values))

    def at(self, place: Mention) -> Values | None:
        for anchor, values in self._by_line.get(self._texts.lines_of(place).start, ()):
            if anchor == place or (anchor.start < place.end and place.start < anchor.end):
                return values
        return None


def _derived_names(fields: Mapping[str, Field]) -> set[str]:
    """Return the fields that the model decides, with the lists whose items have no place."""
    return {
        name
        for name, spec in fields.items()
        if is_derived(spec) or (spec.many and has_derived(spec) and not item_schema(spec))
    }


def _meaning(spec: Field) -> object:
    inner = [(name, _meaning(each)) for name, each in (spec.fields or {}).items()]
    return spec.type, spec.many, spec.description, spec.choices, spec.judgement, inner


def _step(value: Any, step: str) -> Any:
    """Go one step down a path. A single object stands there as the first of its kind."""
    if isinstance(value, list):
        return value[int(step)]
    return value if step == "0" and step not in value else value[step]


def _copy_field(schema: Schema, name: str, source: Record, target: Record) -> None:
    for column in columns_of(schema, name):
        target.values.pop(column, None)
        if column in source.values:
            target.values[column] = deepcopy(source.values[column])
    target.evidence.pop(name, None)
    if name in source.evidence:
        target.evidence[name] = source.evidence[name]


def _without(schema: Schema, record: Record, names: set[str]) -> Record:
    columns = {column for name in names for column in columns_of(schema, name)}
    values = {name: value for name, value in record.values.items() if name not in columns}
    return deepcopy(Record(record.url, values, record.evidence))


def _lacking(names: Mapping[str, str], records: Sequence[Record]) -> list[str]:
    """Return the names that some record lacks, or all of them if there are no records."""
    return [n for n in names if not records or any(n not in each.values for each in records)]
