"""Find the text that belongs to each record, and to each item of a list inside one.

A derived value is kept while this text is unchanged. So where a line may belong to either of two
neighbours, it belongs to both, and an item whose place is in doubt owns the text around every place
that may be its own. Asking once too often is better than keeping a stale value.

In a page of advisories, each one a heading and two paragraphs, an advisory's `body` is those three
lines. Its own text adds the headings above it, and any other line that shows one of its values.

A derived value is one that the model writes or decides, rather than copies. A "place" is a
`Mention` of a value, with offsets into the page's letters and digits. An item's anchor is the place
of its name or key, and its card is the largest element around that with no other item in it. A
rival is another place that might as well be the anchor. Lines are those of the page's Markdown, by
number.
"""

import hashlib
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, takewhile

from extraction_pipeline.common.records import Values
from extraction_pipeline.extraction.llm.client.replies import is_derived
from extraction_pipeline.extraction.llm.grounding.bounds import (
    Anchors,
    RecordBounds,
    identity_field,
)
from extraction_pipeline.extraction.llm.grounding.mentions import Area, Mention, Scope
from extraction_pipeline.extraction.llm.grounding.values import Grounding, leaves
from extraction_pipeline.extraction.llm.incremental.lines import PromptLines
from extraction_pipeline.extraction.llm.prompt_page import PromptPage
from extraction_pipeline.page import Element, Page, Region
from extraction_pipeline.page.dom.elements import is_named, spell_out
from extraction_pipeline.page.dom.outline import HEADINGS
from extraction_pipeline.sources import Field, Schema

_RECORD_TAGS = ("li", "tr", "article", "section", *HEADINGS)


@dataclass(eq=False)
class RecordNode:
    """Hold a record, or an object inside one, with the numbers of its lines."""

    values: Values
    fields: Mapping[str, Field]
    body: set[int]  # the lines that it takes up
    anchor: Mention | None = None  # where it stands in a list, if that is beyond doubt
    headings: tuple[int, ...] = ()  # above it
    # The lines outside its body that show its values, by field, such as a page's one date.
    shared: dict[str, set[int]] = field(default_factory=dict)
    children: dict[str, list["RecordNode"]] = field(default_factory=dict)
    digest: str = ""  # of the text of its `lines`
    place: Mention | None = None  # where it most likely stands, even if that is in doubt
    # The offset of its anchor in the page's letters. With no anchor, that of the previous item.
    position: int = 0
    not_found: set[str] = field(default_factory=set)  # fields whose value is not on the page

    @property
    def lines(self) -> set[int]:
        """Return the numbers of all the item's lines: its body, headings and shared values."""
        return self.body.union(self.headings, *self.shared.values())


def walk_items(items: Sequence[RecordNode], path: str = "") -> Iterator[tuple[str, RecordNode]]:
    """Yield the items at every depth, each with its place among the records, as "0/fixes/3"."""
    for number, item in enumerate(items):
        yield f"{path}{number}", item
        for name, children in item.children.items():
            yield from walk_items(children, f"{path}{number}/{name}/")


def item_schema(spec: Field) -> Schema | None:
    """Return the schema of a list's items, if the page shows where each of them stands."""
    if not (spec.many and spec.fields) or is_derived(spec):
        return None
    schema = Schema(spec.fields, many=True, key=tuple(spec.key))
    return schema if identity_field(schema) else None


def has_derived(spec: Field) -> bool:
    """Return True if a field, or any field inside it, is derived."""
    return is_derived(spec) or any(map(has_derived, (spec.fields or {}).values()))


def digest_of(*texts: object) -> str:
    """Return a short hash of the arguments."""
    return hashlib.blake2b(repr(texts).encode(errors="replace"), digest_size=8).hexdigest()


class OwnTexts:
    """Find the lines of one page that each record was read from."""

    def __init__(self, page: Page, schema: Schema, view: PromptPage) -> None:
        self._schema = schema
        self._is_plain_text = page.kind == "text"
        self._grounding = Grounding(page, view, is_listing=schema.many)
        self.mentions = self._grounding.mentions
        self._index, self.lines = self.mentions.index, PromptLines(view, self.mentions)
        # Ignore menus (NAVIGATION) and boxes of related items (RELATED), which change on their own,
        # unless the source asks for them. A region is also added once a record or a value is found
        # in it, so `content` can grow.
        self._regions = {Region.MAIN, Region.SIDEBAR, Region.COMMENTS, Region.HIDDEN}
        if view.options.header_footer:
            self._regions.add(Region.NAVIGATION)
        if any(is_named(spell_out(name), "about_other_items") for name in schema.fields):
            self._regions.add(Region.RELATED)
        self._contents: dict[frozenset[Region], set[int]] = {}
        self._doubted: Collection[Mention] = ()

    @property
    def content(self) -> set[int]:
        """Return the lines that may hold a record."""
        if (regions := frozenset(self._regions)) not in self._contents:
            lines = enumerate(self.lines.lines)
            self._contents[regions] = {n for n, line in lines if line.region in regions}
        return self._contents[regions]

    def place(
        self, records: Sequence[Values], doubted: Collection[Mention] = ()
    ) -> list[RecordNode]:
        """Return each record with its own text, and with the objects that it holds.

        No item is anchored at one of the `doubted` places.
        """
        schema, self._doubted = self._schema, doubted
        # The parent of all records has every line but the schema.org data (`facts`) at the end.
        page = RecordNode({}, {}, set(range(self.lines.facts.start)))
        if schema.many:
            return self._place_list(schema, records, page, ())
        items = [RecordNode(values, schema.fields, page.body) for values in records]
        for item in items:
            self._complete(item, None, ())
        return items

    def anchors(
        self, schema: Schema, items: Sequence[Values], within: Scope
    ) -> list[Mention | None]:
        """Return the place of each item on the page, or None for one that is not found."""
        # `Anchors` takes each item with the number of the page's chunk that it was read from. Here
        # all count as being from one chunk, number 0.
        drafts = [(values, 0) for values in items]
        return Anchors(self._grounding, schema, drafts, within).places

    def scope(self, numbers: Iterable[int]) -> list[Area]:
        """Return the parts of the page that some lines show."""
        lines, runs = self.lines.lines, list[list[int]]()
        for number in sorted(numbers):
            if runs and runs[-1][-1] == number - 1:
                runs[-1].append(number)
            else:
                runs.append([number])
        root = self._index.outline.elements[:1]
        return [Area(root, range(lines[run[0]].start, self._end_of(run[-1]))) for run in runs]

    def lines_of(self, place: Mention) -> range:
        """Return the numbers of the lines that a place covers."""
        return self.lines.between(place.start, place.end)

    def _end_of(self, number: int) -> int:
        """Return the offset at which the next line starts, but give this one at least a letter."""
        lines = self.lines.lines
        following = lines[number + 1].start if number + 1 < len(lines) else lines[number].stop
        return max(following, lines[number].start + 1)

    def _place_list(
        self,
        schema: Schema,
        listed: Sequence[Values],
        parent: RecordNode,
        lineage: tuple[object, ...],
    ) -> list[RecordNode]:
        """Return the items of one list, each with its own text among its parent's lines.

        `lineage` has the keys and field names that lead to the list. It goes into each digest, so
        that two items with the same text are told apart.
        """
        within = self.scope(parent.body) if parent.anchor else None
        drafts = [(values, 0) for values in listed]  # all from chunk 0, as in `anchors`
        found = Anchors(self._grounding, schema, drafts, within)
        bounds = RecordBounds(self._grounding, schema, listed, found.places)
        sure = self._sure_anchors(found, bounds)
        if sure != found.places:
            # A mere mention must not end the text of the record that it stands in.
            bounds = RecordBounds(self._grounding, schema, listed, sure)
        anchors = sorted(set(filter(None, sure)), key=lambda anchor: anchor.start)
        self._regions |= {self._grounding.page.regions.of(each.found.node) for each in anchors}
        bodies = dict(zip(anchors, self._bodies(bounds, anchors, parent), strict=True))
        numbers = sorted(parent.body)
        owned = set[int]().union(*bodies.values())
        # A line's trail is the numbers of the headings above it.
        trails = dict(zip(numbers, self.lines.headings_above(numbers, owned), strict=True))
        items = []
        identity = identity_field(schema) or ""
        position = 0
        anchor_lines = [self.lines_of(anchor).start for anchor in anchors]
        for number, values in enumerate(listed):
            anchor, place = sure[number], found.places[number]
            position = anchor.start if anchor else position
            # An item that is not found on the page keeps all of its parent's lines as its body.
            item = RecordNode(values, schema.fields, parent.body, headings=parent.headings)
            item.place, item.position = place, position
            if place and not anchor:
                places = [place, *found.rivals(number)]
                item.body = self._between_anchors(places, anchor_lines) & parent.body
            elif anchor and bodies[anchor]:
                item.anchor, item.body = anchor, bodies[anchor]
                # A heading with the same markup as the item's own belongs to another, new record.
                item.headings += tuple(
                    heading
                    for heading in trails[min(item.body)]
                    if not self.lines.is_sibling_heading(heading, item.body)
                )
            self._complete(item, bounds, (*lineage, values.get(identity)))
            items.append(item)
        return items

    def _between_anchors(self, places: list[Mention], anchor_lines: list[int]) -> set[int]:
        """Return the lines around each place, from the anchor above it to the one below."""
        lines: set[int] = set()
        for line in (self.lines_of(place).start for place in places):
            above = bisect_left(anchor_lines, line)
            below = bisect_right(anchor_lines, line)
            first = anchor_lines[above - 1] if above else 0
            last = anchor_lines[below] if below < len(anchor_lines) else len(self.lines.lines)
            lines.update(range(first, last + 1))
        return lines

    def _sure_anchors(self, found: Anchors, bounds: RecordBounds) -> list[Mention | None]:
        """Return each item's anchor, or None if it would have another text at a rival place.

        A rival does no harm if it is on the same line or in the same card.
        """
        is_alone = len(set(filter(None, found.places))) == 1

        def is_sure(number: int, place: Mention) -> bool:
            card = self._card(bounds, place, is_alone=is_alone)
            line = self.lines_of(place)
            return place not in self._doubted and all(
                self.lines_of(rival) == line or (card and card.holds(rival.element))
                for rival in found.rivals(number)
            )

        return [
            at if at and is_sure(number, at) else None for number, at in enumerate(found.places)
        ]

    def _complete(
        self, item: RecordNode, bounds: RecordBounds | None, lineage: tuple[object, ...]
    ) -> None:
        """Give the item the lines of its values, its children and its digest."""
        own = self.scope(item.body) if item.anchor else None
        for name, spec in item.fields.items():
            value = item.values.get(name)
            schema = item_schema(spec)
            # The items of a top-level list in a page's one record are always tracked one by one.
            # Those of other lists are only if they have derived values to keep.
            is_top_list = schema and not (self._schema.many or lineage)
            if schema and value and (is_top_list or has_derived(spec)):
                item.children[name] = self._place_list(schema, value, item, (*lineage, name))
            # A top-level list's items have their own lines, so the record does not share them.
            if not is_top_list and (lines := self._value_lines(item, name, own, bounds)):
                item.shared[name] = lines
        if item.anchor is None:
            item.body = item.body & self.content
        texts = [self.lines.lines[number].text for number in sorted(item.lines)]
        item.digest = digest_of(lineage, texts)
        for name, spec in item.fields.items():
            value = item.values.get(name)
            # A single nested object has the same body as the item around it.
            if isinstance(value, dict) and spec.fields and has_derived(spec):
                inner = RecordNode(value, spec.fields, item.body, item.anchor, item.headings)
                self._complete(inner, None, (*lineage, name))
                item.children[name] = [inner]

    def _value_lines(
        self, item: RecordNode, name: str, own: Scope, bounds: RecordBounds | None
    ) -> set[int]:
        """Return the lines that show a copied field, unless the item's own body does.

        `own` is the body as a part of the page. A value that is found nowhere adds the field to
        `item.not_found`.
        """
        lines: set[int] = set()
        for wanted, value in leaves(name, item.fields[name], item.values.get(name)):
            if own and self.mentions.find(wanted.field, value, own):
                continue
            scope = bounds.scope(item.anchor, name) if bounds and item.anchor else None
            place, _ = self._grounding.locate(wanted, value, scope)
            if place and self._grounding.is_on_page(place):
                lines.update(self.lines_of(place))
                self._regions.add(self._grounding.page.regions.of(place.found.node))
            elif place:  # only the page's schema.org data has the value
                lines.update(self.lines.facts)
            else:
                item.not_found.add(name)
        return lines - item.body if item.anchor else lines

    def _bodies(
        self, bounds: RecordBounds, anchors: list[Mention], parent: RecordNode
    ) -> list[set[int]]:
        """Give each anchor the lines of its element, and those between it and its neighbours.

        The lines of the element are its core. `before` and `after` are the lines beside the core,
        as far as the neighbouring core or a heading. After a core that has a heading, they run on
        through headings of lower rank. A body is its core, plus what three rules add:

        1. A record with no heading of its own that is alone under one takes that heading, `before`
           and `after`.
        2. A record takes `after`. But where the records are elements that follow one another with
           no gap, such as <li>s, text after the last one belongs to the page.
        3. If records start before their anchors, each takes `before` too.

        In these lines, with only the names as cores, Kettle gets 0 to 3 and Mug gets 2 to 5:

            0 "3 May"   1 "Kettle"   2 "Boils fast."   3 "4 May"   4 "Mug"   5 "Holds tea."
        """
        cards = [self._card(bounds, anchor, is_alone=len(anchors) == 1) for anchor in anchors]
        cores = self._cores(anchors, cards)
        gaps = [later.start > earlier.stop for earlier, later in pairwise(cores)]
        has_gaps = 2 * sum(gaps) > len(gaps)  # mostly gaps: records extend past their elements
        bodies, content = [], parent.body & self.content
        starts_before_anchor = bounds.has_values_before_anchors
        for number, (anchor, card, core) in enumerate(zip(anchors, cards, cores, strict=True)):
            # The body stays within the list's element and between the neighbouring cores.
            list_lines = self._lines_in((card and card.parent) or anchor.element)
            is_last = number + 1 == len(cores)
            start = max(list_lines.start, cores[number - 1].stop if number else 0)
            # The last record has no next core, so use a line past the list, which `after` misses.
            next_core = list_lines.stop + 1 if is_last else cores[number + 1].start
            # The level of the core's highest heading, such as 2 for "##", or 0 if it has none.
            level = min(filter(None, map(self._level, core)), default=0)
            before = self._up_to_heading(reversed(range(start, core.start)), level=0)
            after = self._up_to_heading(range(core.stop, min(next_core, list_lines.stop)), level)
            heading = core.start - len(before) - 1  # the line at which `before` stopped
            # Nothing, such as a heading, parts this record's lines from the next record's core.
            reaches_next = core.stop + len(after) == next_core
            opens_with_heading = bool(core) and self._level(core.start) > 0
            # Where records extend past their elements, text above the first shows that they start
            # before their anchors, unless that record opens with a heading. This then holds for
            # all later records.
            if number == 0 and has_gaps and before and not opens_with_heading:
                starts_before_anchor = True
            body = set(core)
            is_first_under_heading = heading >= start and heading != self.lines.title
            has_own_heading = level > 0
            if is_first_under_heading and not has_own_heading and not reaches_next:  # rule 1
                body.update([heading], before, after)
            is_one_element = (
                card and len(cores) > 1 and not any(gaps) and not self._is_heading(core)
            )
            if reaches_next or not is_one_element:  # rule 2
                body.update(after)
            if starts_before_anchor:  # rule 3
                body.update(before)
            bodies.append((body & content) | (set(core) & parent.body))
        return bodies

    def _card(self, bounds: RecordBounds, anchor: Mention, *, is_alone: bool) -> Element | None:
        """Return a record's element. With no neighbour to bound it, go by a tag such as <li>."""
        card = bounds.card(anchor)
        if not (card and is_alone):
            return card
        inside = takewhile(card.holds, anchor.element.upwards())
        return next((up for up in inside if up.tag in _RECORD_TAGS and up.tag != "h1"), card)

    def _cores(self, anchors: list[Mention], cards: list[Element | None]) -> list[range]:
        """Return the lines of each record's own element, or else of its anchor."""
        cores = [
            self._lines_in(card) if card else self.lines_of(anchor)
            for anchor, card in zip(anchors, cards, strict=True)
        ]
        if not self._is_plain_text:
            return cores
        # Plain text has no elements, but a paragraph with one record in it is that record's.
        paragraphs = [self.lines.paragraph_of(core.start) if core else core for core in cores]
        counts = Counter(paragraphs)
        return [
            paragraph if counts[paragraph] == 1 and paragraph.stop >= core.stop else core
            for core, paragraph in zip(cores, paragraphs, strict=True)
        ]

    def _lines_in(self, element: Element) -> range:
        letters = self._index.span(element)
        return self.lines.between(letters.start, letters.stop)

    def _is_heading(self, numbers: range) -> bool:
        """Return True if every one of these lines is a heading."""
        return all(map(self._level, numbers))

    def _level(self, number: int) -> int:
        return self.lines.lines[number].level

    def _up_to_heading(self, numbers: Iterable[int], level: int) -> list[int]:
        """Return the lines before the first heading of `level` or higher rank. 0 means any."""
        return list(takewhile(lambda n: not 0 < self._level(n) <= (level or 6), numbers))
