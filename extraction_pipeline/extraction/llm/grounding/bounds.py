"""Decide which part of a listing belongs to which of the model's records.

For "Mug $5, Jug $7", a model may answer that the mug costs $7. That value is on the page, so it has
to be looked for within the mug's own bounds. Finding them takes two steps:

1. `Anchors` finds each record's anchor, which is the place where its name or key stands.
2. `RecordBounds` widens each anchor to its card: the largest element with no other record in it. A
   field stands in the card, or else on the same side of the anchor as it does for most records.

A "place" is a `Mention` of a value. Its `start` and `end` count the page's letters and digits, as
`_index.length` does, while an element's `size` counts its text nodes. `element.upwards()` yields
the element and then its ancestors. A place's "signature" is its path of tags from the root and the
word before it, which the records of one list usually share.

The selector learner's search for a repeated element would not do here, since the model also reads
lists that have none, such as plain text or a run of headings and paragraphs.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import takewhile
from math import inf
from operator import ge
from typing import Literal, NamedTuple

from propcache import cached_property

from extraction_pipeline.common.records import Values
from extraction_pipeline.extraction.llm.client.replies import is_derived
from extraction_pipeline.extraction.llm.grounding.mentions import Area, Mention, Scope
from extraction_pipeline.extraction.llm.grounding.values import Grounding, leaves
from extraction_pipeline.page import Element, Region
from extraction_pipeline.page.dom.outline import HEADINGS
from extraction_pipeline.sources import Schema

LONGEST_CARD = 1_000  # letters of an element that may be one record's
_CANDIDATES = 16  # places tried for a name that many records share
_SHARED_HEADINGS = 3  # above a record, in which a value for a group of records is looked for

# Where a field is: in the record's own element, after or before it, or "shared" among records, in a
# heading or above the first record.
Side = Literal["own", "after", "before", "shared"]


class _Signs(NamedTuple):
    """Hold the evidence that a place is the record itself, and not just a mention of it."""

    values_beside: int  # how many of the record's fields stand near it
    is_main: bool
    is_usual: bool  # same markup and preceding word as all records whose name appears once
    is_outside_contents: bool  # it is not a link in a table of contents
    is_heading: bool


def identity_field(schema: Schema) -> str | None:
    """Return the field that best locates a record on the page, usually its name or key.

    It must be a single value that is copied from the page. In order of importance, it should be a
    text or a URL, not given by the source's context, part of the key, and required.
    """
    fields = schema.fields
    copied = [name for name, field in fields.items() if not is_derived(field) and not field.many]
    return min(
        copied,
        key=lambda name: (
            not (fields[name].datatype.is_text or fields[name].datatype.is_address),
            name in schema.context,
            name not in schema.key,
            not fields[name].required,
        ),
        default=None,
    )


class Anchors:
    """Choose a place for each record of a list, among those that show its name.

    That place is the record's anchor. A draft is a record as the model gave it, not yet checked.
    """

    def __init__(
        self,
        grounding: Grounding,
        schema: Schema,
        drafts: Sequence[tuple[Values, int]],
        within: Scope = None,
    ) -> None:
        """Anchor each draft in the part `within`. It comes with the number of its chunk."""
        self._mentions, self._regions = grounding.mentions, grounding.page.regions
        self._schema = schema
        self._identity = identity_field(schema)
        self._within = within
        self._index, self._drafts = grounding.mentions.index, drafts
        self._taken: dict[Element, list[tuple[Mention, int]]] = defaultdict(list)
        # The signatures of the anchors that were their record's only possible place.
        self._signatures: Counter[tuple[int, str]] = Counter()
        self._candidates: dict[int, list[Mention]] = {}
        self.places: list[Mention | None] = [None] * len(drafts)  # None: not on the page
        self._anchor_all()

    def is_taken(self, place: Mention) -> bool:
        """Return True if a place overlaps some record's anchor."""
        return bool(self._overlapping_anchors(place))

    def rivals(self, number: int) -> list[Mention]:
        """Return the free places that might as well be a record's anchor.

        The anchor beats another place only if it is better by some sign and worse by none.
        """
        values, anchor = self._drafts[number][0], self.places[number]
        free = [place for place in self._candidates.get(number, ()) if not self.is_taken(place)]
        if not (anchor and free):
            return []
        own = self._signs(anchor, values)[0]
        others = ((place, self._signs(place, values)[0]) for place in free)
        return [place for place, signs in others if signs == own or not all(map(ge, own, signs))]

    def _anchor_all(self) -> None:
        choices = [self._possible_anchors(values) for values, _ in self._drafts]
        # Records that share a name share one list of places. This maps that list's `id` to the
        # offset of the anchor that was last chosen from it.
        last: dict[int, int] = {}
        # Records with the fewest matches choose first, so that "Kettle" is not anchored inside
        # "Steel Kettle".
        for number in sorted(range(len(choices)), key=lambda number: len(choices[number])):
            values, chunk = self._drafts[number]
            if not (places := choices[number]):
                continue
            if len(places) == 1:
                anchor = places[0]
                self._signatures[self._mentions.signature(anchor)] += 1
            else:
                # Records that share a name come in the page's order, so only the places around the
                # last anchor are tried. If that was number 20 of 100, they are numbers 12 to 27.
                middle = bisect_left(places, last.get(id(places), 0), key=lambda place: place.start)
                first = max(0, min(middle - _CANDIDATES // 2, len(places) - _CANDIDATES))
                self._candidates[number] = places[first : first + _CANDIDATES]
                anchor = max(
                    self._candidates[number], key=partial(self._anchor_rank, values, chunk)
                )
            self.places[number], last[id(places)] = anchor, anchor.start
            self._taken[anchor.element].append((anchor, chunk))

    def _possible_anchors(self, values: Values) -> list[Mention]:
        """Return the places of the record's identity, or of a rarer value if many share it.

        The identity is the value of `identity_field`. Another value also stands in if the identity
        is not on the page, unless the page is required to show it.
        """
        fields = self._schema.fields
        identity = self._identity or ""

        def places_of(name: str) -> list[Mention]:
            # Of a list or an object, only the first scalar is looked for.
            for wanted, value in leaves(name, fields[name], values.get(name)):
                return self._mentions.find(wanted.field, value, self._within)
            return []

        own = places_of(identity) if identity else []
        if own and len(own) <= _CANDIDATES:
            return own
        is_from_page = identity in fields and identity not in self._schema.context
        if not own and is_from_page and fields[identity].required:
            return []  # It will be dropped, and must not claim part of a real record.
        return min(filter(None, map(places_of, fields)), key=len, default=[])

    def _overlapping_anchors(self, place: Mention) -> list[tuple[Mention, int]]:
        """Return the anchors already chosen that overlap a place, each with its chunk's number."""
        return [
            (other, chunk)
            for other, chunk in self._taken.get(place.element, ())
            if other.overlaps(place)
        ]

    def _anchor_rank(self, values: Values, chunk: int, place: Mention) -> tuple[int, ...]:
        """Return a sort key that is highest for the place most likely to be a record's anchor."""
        # The same words from another chunk are the same record, read twice in the overlap.
        is_free = all(
            other == place and read != chunk for other, read in self._overlapping_anchors(place)
        )
        signs, size = self._signs(place, values)
        alike = self._signatures[self._mentions.signature(place)]
        return (
            is_free,
            signs.values_beside,
            signs.is_main,
            alike,
            signs.is_outside_contents,
            place.found.span is None,  # the name is its element's whole text
            self._mentions.opens_line(place),
            signs.is_heading,
            -size,
        )

    def _signs(self, place: Mention, values: Values) -> tuple[_Signs, int]:
        """Return a place's signs, and the size of the smallest element with the values near it.

        "Near" means within the ancestors of the place that have at most LONGEST_CARD letters.
        """
        near = [up for up in place.element.upwards() if self._index.length(up) <= LONGEST_CARD]
        beside = [self._count_fields_in(values, Area([up])) for up in near]
        most = max(beside, default=0)
        is_jump_link = any(up.attribute("href").startswith("#") for up in place.element.upwards(3))
        is_heading = any(up.tag in HEADINGS for up in place.element.upwards(3))
        signs = _Signs(
            values_beside=most,
            is_main=self._regions.of(place.found.node) is Region.MAIN,
            is_usual=self._signatures.keys() == {self._mentions.signature(place)},
            is_outside_contents=is_heading or not is_jump_link,
            is_heading=is_heading,
        )
        return signs, near[beside.index(most)].size if near else LONGEST_CARD

    def _count_fields_in(self, values: Values, area: Area) -> int:
        """Count the record's fields that have a value in an area."""
        find = self._mentions.find
        fields = self._schema.fields.items()
        return sum(
            any(find(wanted.field, item, [area]) for wanted, item in leaves(n, f, values.get(n)))
            for n, f in fields
        )


class RecordBounds:
    """Say where the values of each of a listing's records may stand."""

    def __init__(
        self,
        grounding: Grounding,
        schema: Schema,
        records: Sequence[Values],
        anchors: Sequence[Mention | None],
    ) -> None:
        """Find each record's element, and the side of the anchor on which each field stands.

        This also changes `grounding.expectations.region` to the region with the most anchors, if
        that is the comments or a sidebar, or if no anchor is in the main content.
        """
        self._grounding, self._schema = grounding, schema
        self._index, self._outline = grounding.mentions.index, grounding.page.full_outline
        self._order = sorted(set(filter(None, anchors)), key=_position)
        self._numbers = {anchor: number for number, anchor in enumerate(self._order)}
        # Records in the comments or a sidebar may be what was asked for. A box of other items
        # beside the main list is not.
        regions = Counter(grounding.page.regions.of(anchor.found.node) for anchor in self._order)
        usual = regions.most_common(1)[0][0] if regions else Region.MAIN
        if usual in (Region.COMMENTS, Region.SIDEBAR) or Region.MAIN not in regions:
            grounding.expectations.region = usual
        self._cards = self._find_cards()
        self._claimed = {card for card in self._cards if card}
        self._children: dict[Element, list[Element]] = {}
        placed = [(values, at) for values, at in zip(records, anchors, strict=True) if at]
        self._sides = {name: self._usual_side(name, placed) for name in schema.fields}

    def scope(self, anchor: Mention, name: str | None) -> list[Area]:
        """Return where one field of a record may stand or, with no name, where any may.

        The second form is for a derived field, whose evidence may be anywhere in the record's text.
        """
        sides = [self._sides[name]] if name else set(self._sides.values()) - {"shared"}
        own = self._areas(anchor, "own")
        # Add what follows the anchor, with two exceptions: a wanted field usually stands before the
        # anchor, or a single field is wanted and the record has an element of its own.
        if "before" not in sides and not (own and name):
            own += self._areas(anchor, "after")
        if name is None:
            # The last shared area is the text above the first record. The others are headings.
            headings = self._areas(anchor, "shared")[:-1]
            own += headings[-1:]  # the nearest, if there is any
        further = (
            area for side in sorted(sides) if side != "own" for area in self._areas(anchor, side)
        )
        return [*own, *further]

    def card(self, anchor: Mention) -> Element | None:
        """Return the element of one record alone, or None if it shares its element with others."""
        return self._cards[self._numbers[anchor]]

    @property
    def has_values_before_anchors(self) -> bool:
        """Return True if some field usually stands before its record's anchor."""
        return "before" in self._sides.values()

    @cached_property
    def _headings(self) -> list[Element]:
        """Return the headings that are in no record's card."""
        headings = self._outline.by_kind["heading"]
        return [each for each in headings if self._claimed.isdisjoint(each.upwards())]

    def is_in_a_card(self, place: Mention) -> bool:
        """Return True if a place is inside some record's own element."""
        return not self._claimed.isdisjoint(place.element.upwards())

    def _find_cards(self) -> list[Element | None]:
        """Return each anchor's card, in the page's order, or None where it has none.

        Anchors with the same path of tags get cards at one depth, that of the deepest among them.
        Otherwise a record that is alone in its row or section would get all of that as its card.
        """
        widest = [self._widest(number) for number in range(len(self._order))]
        paths = [self._index.tag_paths[anchor.element.index] for anchor in self._order]
        depths: dict[int, int] = defaultdict(int)
        for path, card in zip(paths, widest, strict=True):
            depths[path] = max(depths[path], card.depth if card else 0)
        return [
            card and next(up for up in anchor.element.upwards() if up.depth <= depths[path])
            for anchor, card, path in zip(self._order, widest, paths, strict=True)
        ]

    def _widest(self, number: int) -> Element | None:
        """Return the largest element around an anchor that holds no other record."""
        own = self._order[number].element
        others = [each.element for each in self._order[max(number - 1, 0) : number + 2]]
        others.remove(own)
        card = None
        for card in takewhile(lambda up: not any(map(up.holds, others)), own.upwards()):
            # A lone anchor has no neighbour to stop at, but the model may have skipped some. So
            # stop at an element that holds more than the anchor and has a sibling of the same tag
            # and first class. A <div> with no class is too common to count.
            if not others and card.size > own.size and card.parent:
                twins = [
                    each for each in self._outline.children(card.parent) if _is_like(each, card)
                ]
                if len(twins) > 1 and (card.classes or card.tag != "div"):
                    break
        return card

    def _usual_side(self, name: str, placed: Sequence[tuple[Values, Mention]]) -> Side:
        """Return where a field stands relative to the anchor in most records."""
        field = self._schema.fields[name]
        given = [(list(leaves(name, field, values.get(name))), at) for values, at in placed]
        given = [(items, at) for items, at in given if items]

        def count(side: Side) -> int:
            find = self._grounding.mentions.find
            return sum(
                any(find(wanted.field, item, self._areas(at, side)) for wanted, item in items)
                for items, at in given
            )

        # The card wins if it has the value in at least half of the records that give one.
        if 2 * count("own") >= len(given):
            return "own"
        sides: list[Side] = ["after", "before"]
        # A heading may give all the records under it a category or a date, but not a price.
        return max(sides if field.datatype.is_money else [*sides, "shared"], key=count)

    def _areas(self, anchor: Mention, side: Side) -> list[Area]:
        """Return the parts of the page on one side of an anchor.

        "After" and "before" reach as far as the next record on that side. They are the card's
        sibling elements or, with no card or with loose text between its siblings, a stretch of
        letters.
        """
        number = self._numbers[anchor]
        card, root = self._cards[number], self._outline.elements[0]
        if side == "own":
            return [Area([card])] if card else []
        if side == "shared":
            above = bisect_left(self._headings, anchor.element.index, key=lambda each: each.index)
            headings = self._headings[max(0, above - _SHARED_HEADINGS) : above]
            return [*(Area([each]) for each in headings), Area([root], range(self._order[0].start))]
        parent = (card and card.parent) or anchor.element
        step = 1 if side == "after" else -1
        has_next = 0 <= number + step < len(self._order)
        rival = self._order[number + step] if has_next else None
        if card and card.parent and (siblings := self._children_of(parent)):
            return [Area(self._neighbours(card, siblings, step, rival))]
        # A place is in a stretch if it starts there. Both stretches include the anchor itself.
        whole = self._index.span(parent)
        if side == "after":
            return [Area([parent], range(anchor.start, rival.start if rival else whole.stop + 1))]
        return [Area([parent], range(rival.end if rival else whole.start, anchor.end))]

    def _children_of(self, parent: Element) -> list[Element]:
        """Return an element's children, or none if it has text of its own between them."""
        if parent not in self._children:
            children = list(self._outline.children(parent))
            length = self._index.length
            self._children[parent] = (
                children if sum(map(length, children)) == length(parent) else []
            )
        return self._children[parent]

    def _neighbours(
        self, card: Element, siblings: list[Element], step: int, rival: Mention | None
    ) -> list[Element]:
        """Return a card's siblings up to the next record, even one that the model skipped.

        `step` is 1 to go forwards or -1 to go back, and `rival` is the next anchor that way. A
        skipped record is a sibling of the card's tag and first class, if the card is a heading or
        has a class. A heading's section may be of any length, but other cards reach only about
        LONGEST_CARD letters.
        """
        at = bisect_left(siblings, card.index, key=lambda each: each.index) + step
        found = []
        room = inf if card.tag in HEADINGS else LONGEST_CARD
        while 0 <= at < len(siblings) and room > 0:
            other = siblings[at]
            is_next = _is_like(other, card) and (card.tag in HEADINGS or card.classes)
            if is_next or (rival and other.holds(rival.element)):
                break
            found.append(other)
            at, room = at + step, room - self._index.length(other)
        return found[::step]  # in the page's order


def _position(place: Mention) -> tuple[int, int]:
    return place.start, place.element.index


def _is_like(one: Element, other: Element) -> bool:
    return (one.tag, one.classes[:1]) == (other.tag, other.classes[:1])
