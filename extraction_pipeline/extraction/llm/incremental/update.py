"""Ask the model about the changed lines of a page, and merge its reply with what is kept.

`LlmExtractor.read` calls `read_excerpt` first. An excerpt shows the model little context, so any
surprise in its reply, such as a missing item, makes us read the whole page instead. That reading
goes through `Update` too, so that unchanged items keep their values whatever the model now says.

An item is a record, or an object in a list inside one. `PageChanges` sorts the earlier items into
`kept` ones, whose own lines are unchanged, and `changed` ones. An item's `place` is where its name
most likely stands, and its `anchor` is that place if there is no doubt of it. "Fresh" is what the
model has just said. A reading is `whole` if it has all of the page's records. LISTING stands in for
a field's name when the list is a listing's own records.
"""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping
from copy import deepcopy
from functools import reduce
from typing import Any

from extraction_pipeline.common.records import Reading, Record, Rejection, Values
from extraction_pipeline.extraction.combining import columns_of
from extraction_pipeline.extraction.llm.chunks import ChunkReply
from extraction_pipeline.extraction.llm.client.replies import is_derived
from extraction_pipeline.extraction.llm.grounding.bounds import identity_field
from extraction_pipeline.extraction.llm.grounding.mentions import Mention, Scope
from extraction_pipeline.extraction.llm.grounding.records import RecordBuilder
from extraction_pipeline.extraction.llm.incremental.changes import (
    LISTING,
    PageChanges,
    lists_of,
    still_unread,
)
from extraction_pipeline.extraction.llm.incremental.own_text import (
    OwnTexts,
    RecordNode,
    has_derived,
    item_schema,
    walk_items,
)
from extraction_pipeline.markdown import Block
from extraction_pipeline.sources import Field, Schema, currency_column

LEFT_OUT = "the model left out this item, which is still on the page; it keeps its old values"


class _NeedsWholePage(Exception):
    """Signal that the reply to an excerpt leaves a doubt that only the whole page settles."""


def read_excerpt(
    changes: PageChanges,
    url: str,
    ask: Callable[[list[Block]], list[ChunkReply]],
    builder: Callable[[Collection[str | None], Scope], RecordBuilder],
) -> Reading | None:
    """Have the model read what changed. Return None if it has to read the whole page.

    `ask` sends blocks of Markdown to the model. `builder` takes the keys of the unchanged records
    and the part of the page that was sent, and returns the builder that checks the replies.
    """
    if (recalled := changes.recalled(url)).whole:
        return recalled
    if (excerpt := changes.excerpt()) is None:
        return None
    replies = ask(changes.texts.lines.blocks_of(excerpt)) if excerpt else []
    if problem := next((reply.problem for reply in replies if reply.problem), ""):
        return Reading(url, recalled.records, unread=recalled.unread, problem=problem)
    fresh = builder(changes.kept_keys, changes.texts.scope(excerpt)).reading(replies)
    try:
        reading = Update(changes, fresh, excerpt).reading()
    except _NeedsWholePage:
        return None
    return reading if reading.whole else None


class Update:
    """Complete a fresh reading, in place, with the earlier values of what is unchanged."""

    def __init__(
        self, changes: PageChanges, fresh: Reading, excerpt: set[int] | None = None
    ) -> None:
        """Take the reading of the lines in `excerpt`, or else of the whole page."""
        self._changes, self._fresh, self._excerpt = changes, fresh, excerpt
        self._schema, self._texts = changes.schema, changes.texts
        # Lists are merged as dicts of values. This leads from such a dict back to its record, so
        # the dicts must not be copied on the way.
        self._record_of = {id(each.values): each for each in (*changes.records, *fresh.records)}

    def reading(self) -> Reading:
        """Return the reading of the whole page."""
        changes, fresh = self._changes, self._fresh
        if changes.records and self._schema.many:
            listed = self._merged_list(LISTING, [record.values for record in fresh.records])
            fresh.records = [self._record_of[id(values)] for values in listed]
        elif changes.records:
            if self._excerpt is not None:
                self._complete_record()
            if fresh.records:
                self._merge_lists(changes.records[0], fresh.records[0])
        self._keep_derived(fresh.records)
        unread = changes.unread_in(changes.kept_records) | fresh.unread
        fresh.unread = still_unread(unread, fresh.records)
        return fresh

    def _raise_if_excerpt(self) -> None:
        """Raise _NeedsWholePage if only an excerpt was read. Otherwise do nothing."""
        if self._excerpt is not None:
            raise _NeedsWholePage

    def _complete_record(self) -> None:
        """Complete the one record of an excerpt with the values whose lines are unchanged."""
        changes, fresh = self._changes, self._fresh
        [old], [item] = changes.records, changes.items
        new = fresh.records[0] if fresh.records else Record(old.url, {})
        # An item's `body` has the numbers of the lines that it takes up.
        bodies = (each.body for known in changes.lists.values() for each in known.changed)
        # The line beside a value may be its label.
        changed = {line + step for line in changes.new_lines for step in (-1, 0, 1)}.union(*bodies)
        for name in self._schema.fields:
            before, now = old.values.get(name), new.values.get(name)
            if name in changes.lists:
                new.values[name] = now  # `_merge_lists` adds the kept items
            elif now is None or now != before:
                # The lines that show the old value, or None if any part of it was not found.
                lines = None if name in item.not_found else item.shared.get(name)
                is_unchanged = before is None or bool(lines and lines.isdisjoint(changed))
                # Expect no value if the field's lines are unchanged, and a new value if they
                # changed. Anything else needs the whole page.
                if is_unchanged != (now is None):
                    raise _NeedsWholePage
                if is_unchanged:
                    _copy_field(self._schema, name, old, new)
        fresh.records, fresh.whole, fresh.problem = [new], True, ""

    def _merge_lists(self, old: Record, new: Record) -> None:
        for name in self._changes.lists:
            if listed := self._merged_list(name, new.values.get(name) or []):
                new.values[name] = listed
                if evidence := new.evidence.get(name) or old.evidence.get(name):
                    new.evidence[name] = evidence

    def _merged_list(self, name: str, fresh: list[Values]) -> list[Values]:
        """Return the kept items and the new ones, in the page's order."""
        known, texts = self._changes.lists[name], self._texts
        within = None if self._excerpt is None else texts.scope(self._excerpt)
        places = texts.anchors(known.schema, fresh, within)
        said = [
            RecordNode(
                values, fields={}, body=set(), place=place, position=place.start if place else 0
            )
            for values, place in zip(fresh, places, strict=True)
        ]
        usual = self._markup_of(known.kept + known.changed)
        kept = _Matcher(texts, known.schema, known.kept)
        listed: dict[RecordNode, Values] = {}  # each item, with what the model now says of it
        for item in said:
            same = kept.match(item)
            # A new item must be on the page, in the same markup as a known item.
            if not (same or (item.place and self._markup_of([item]) <= usual)):
                self._raise_if_excerpt()  # in an excerpt, any line may look like a record
            # Two items with one key are left for sanitizing to merge or set aside.
            listed[item if same is None or same in listed else same] = item.values
        skipped = [item for item in known.kept if item not in listed]
        skipped += self._left_out(name, [*listed, *skipped])
        # After a whole page, the model's order holds. An excerpt's items go among the kept ones.
        if self._excerpt is None:
            return self._confirmed(name, _with_skipped_items(list(listed), skipped), listed)
        new = [item for item in said if item in listed]
        return self._confirmed(name, sorted([*new, *known.kept], key=_position), listed)

    def _left_out(self, name: str, listed: list[RecordNode]) -> list[RecordNode]:
        """Return the changed items that the model left out, though the page seems to list them."""
        known, signature = self._changes.lists[name], self._texts.mentions.signature
        given = _Matcher(self._texts, known.schema, listed)
        missing = [item for item in known.changed if not given.match(item)]
        if missing:
            self._raise_if_excerpt()  # confirm a removal on the whole page
        if name == LISTING:
            return []  # a record that is left out makes the reading incomplete instead
        # An item seems listed if its name has the same tags and preceding word as a listed one's.
        usual = {signature(item.place) for item in listed if item.place}
        left_out = [item for item in missing if item.place and signature(item.place) in usual]
        for item in left_out:
            self._reject_as_left_out(name, item)
        return left_out

    def _reject_as_left_out(self, name: str, item: RecordNode) -> None:
        label = str(item.values.get(identity_field(self._changes.lists[name].schema) or ""))
        self._fresh.rejections.append(Rejection(self._fresh.url, name, label[:200], LEFT_OUT))

    def _confirmed(
        self, name: str, items: list[RecordNode], said: Mapping[RecordNode, Values]
    ) -> list[Values]:
        """Place the merged list anew, and check that each item's values come from its own text.

        The items were first placed without the new ones, and with those that are gone. So only now
        is it certain that a kept item's text is unchanged, and that the model saw all of another's.

        `said` has the model's fresh values for each item that it mentioned.
        """
        listed = [item.values for item in items]
        # `place` takes records, so an inner list is wrapped in one, and `lists_of` unwraps it.
        records = self._texts.place(listed if name == LISTING else [{name: listed}])
        _, placed = lists_of(self._schema, records)[name]
        kept = set(self._changes.lists[name].kept)
        confirmed = {}
        for item, now in zip(items, placed, strict=True):
            fresh = said.get(item)
            # An item's `digest` is a hash of its own lines.
            if item in kept and now.digest == item.digest:
                if fresh and name == LISTING:
                    self._update_page_wide(item.values, fresh)
                confirmed[now] = item.values
                continue
            # A changed item needs a new answer, and all its lines must have been in the excerpt.
            if not (fresh and now.anchor and now.lines <= (self._excerpt or set())):
                self._raise_if_excerpt()
            if item in kept and not fresh:
                self._reject_as_left_out(name, item)
            confirmed[now] = fresh or item.values
        if self._excerpt is not None:
            placed.sort(key=_position)
        return [confirmed[item] for item in placed]

    def _markup_of(self, items: Iterable[RecordNode]) -> set[int]:
        """Return the tag paths of the items' places."""
        return {self._texts.mentions.signature(item.place)[0] for item in items if item.place}

    def _update_page_wide(self, kept: Values, fresh: Values) -> None:
        """Give a kept record what the model now finds outside it, or could not read before.

        A page-wide field is one that a line outside the records may give, such as the page's date.
        Such a change is taken only from a reading of the whole page.
        """
        names = self._changes.page_wide_fields
        if self._excerpt is None:
            names = names | (self._schema.fields.keys() - kept.keys())
        for name in names:
            if fresh.get(name) not in (None, kept.get(name)):
                self._raise_if_excerpt()
                new, old = self._record_of[id(fresh)], self._record_of[id(kept)]
                _copy_field(self._schema, name, new, old)

    def _keep_derived(self, records: list[Record]) -> None:
        """Put back the earlier derived values of each item whose own text is unchanged.

        A derived value is one that the model writes or decides, so it may vary from call to call.
        It is put back only if the field at the top of its path is asked for just as before.
        """
        earlier, question = self._changes.earlier, self._changes.question
        # A path such as "0/fixes/3" is a record's number, and the steps to an item inside it.
        old_paths = {digest: path for path, digest in earlier.digests.items()}
        as_before = {
            name
            for name, asked in question.fields.items()
            if earlier.question.fields.get(name) == asked
        }
        for path, item in walk_items(self._texts.place([record.values for record in records])):
            if (old_path := old_paths.get(item.digest)) is None:
                continue
            number, *steps = old_path.split("/")
            old, new = earlier.reading.records[int(number)], records[int(path.partition("/")[0])]
            before = reduce(_step, steps, old.values)
            for name in _derived_names(item.fields) & before.keys():
                if steps and steps[0] in as_before:
                    columns = before.keys() & {name, currency_column(name)}
                    item.values.update({column: before[column] for column in columns})
                elif not steps and name in as_before:
                    _copy_field(self._schema, name, old, new)


class _Matcher:
    """Recognize an item by its key or, if the model copies more or less of that, by its place."""

    def __init__(self, texts: OwnTexts, schema: Schema, items: list[RecordNode]) -> None:
        self._texts = texts
        copied = [name for name, spec in schema.fields.items() if not has_derived(spec)]
        self._key = schema.key or copied
        self._by_key = {self._key_of(item): item for item in items}
        self._by_line: dict[int, list[tuple[Mention, RecordNode]]] = {}
        for item in items:
            if place := item.place:
                self._by_line.setdefault(texts.lines_of(place).start, []).append((place, item))

    def match(self, item: RecordNode) -> RecordNode | None:
        """Return the known item that is the same as this one, or None."""
        if place := item.place:
            for other, known in self._by_line.get(self._texts.lines_of(place).start, ()):
                if other.overlaps(place):
                    return known
        return self._by_key.get(self._key_of(item))

    def _key_of(self, item: RecordNode) -> str:
        return repr([item.values.get(name) for name in self._key])


def _position(item: RecordNode) -> int:
    return item.position


def _with_skipped_items(given: list[RecordNode], skipped: list[RecordNode]) -> list[RecordNode]:
    """Return the items in the model's order, with those that it skipped where the page has them."""
    waiting = deque(sorted(skipped, key=_position))
    items = []
    for item in given:
        while waiting and waiting[0].position < item.position:
            items.append(waiting.popleft())
        items.append(item)
    return [*items, *waiting]


def _derived_names(fields: Mapping[str, Field]) -> set[str]:
    """Return the fields that the model decides, with the lists whose items have no place."""
    return {
        name
        for name, spec in fields.items()
        if is_derived(spec) or (spec.many and has_derived(spec) and not item_schema(spec))
    }


def _step(value: Any, step: str) -> Any:
    """Follow one step of a path such as "fixes/3". A single nested object has the index 0."""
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
