"""Decide which part of a listing belongs to which of the model's records.

A record's fields stand in the same element as its anchor, or else on the same side of the anchor
as they do for the other records.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import takewhile
from math import inf
from typing import Literal

from propcache import cached_property

from extraction_pipeline.common.records_records import Values
from extraction_pipeline.extraction.llm.bounds_anchors import LONGEST_CARD
from extraction_pipeline.extraction.llm.grounding import Grounding, leaves
from extraction_pipeline.extraction.llm.mentions import Area, Mention
from extraction_pipeline.page import Element, Region
from extraction_pipeline.page.dom.outline import HEADINGS
from extraction_pipeline.sources import Schema

Side = Literal["own", "after", "before", "shared"]

_SHARED_HEADINGS = 3


class RecordBounds:
    """Say where the values of each of a listing's records may stand."""

    def __init__(
        self,
        grounding: Grounding,
        schema: Schema,
        records: Sequence[Values],
        anchors: Sequence[Mention | None],
    ) -> None:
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
        """Return where one field of a record may stand or, with no name, where any may."""
        sides = [self._sides[name]] if name else set(self._sides.values()) - {"shared"}
        own = self._areas(anchor, "own")
        if "before" not in sides and not (own and name):
            own += self._areas(anchor, "after")
        if name is None:
            own += self._areas(anchor, "shared")[:-1][-1:]  # the nearest heading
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
        headings = self._outline.by_kind["heading"]
        return [each for each in headings if self._claimed.isdisjoint(each.upwards())]

    def is_in_a_card(self, place: Mention) -> bool:
        """Return True if a place is inside some record's own element."""
        return not self._claimed.isdisjoint(place.element.upwards())

    def _find_cards(self) -> list[Element | None]:
        """Return each record's own element. Anchors with like markup have theirs at one depth."""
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
            # The model may have skipped the records beside it.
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

        if 2 * count("own") >= len(given):
            return "own"
        sides: list[Side] = ["after", "before"]
        # A heading may give all the records under it a category or a date, but not a price.
        return max(sides if field.datatype.is_money else [*sides, "shared"], key=count)

    def _areas(self, anchor: Mention, side: Side) -> list[Area]:
        """Return the parts of the page on one side of an anchor."""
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
        """Return a card's siblings up to the next record, even one that the model skipped."""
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
        return found[::step]


def _position(place: Mention) -> tuple[int, int]:
    return place.start, place.element.index


def _is_like(one: Element, other: Element) -> bool:
    return (one.tag, one.classes[:1]) == (other.tag, other.classes[:1])
