"""Which part of a listing belongs to which record.

Each record is anchored where its name or key stands. Its other fields stand in the same block,
or else on the same side of the anchor as they do for the other records.
"""

import re
from bisect import bisect_left
from collections.abc import Sequence
from typing import Literal

from extraction_pipeline.extraction.llm.grounding import Grounding, leaves
from extraction_pipeline.extraction.llm.markup import Span
from extraction_pipeline.extraction.llm.passage import Spot
from extraction_pipeline.extraction.llm.replies import is_judgement
from extraction_pipeline.records import Values
from extraction_pipeline.sources import Schema

Place = Literal["own", "after", "before", "shared"]

_CANDIDATES = 16  # places tried for a name that many records share
_SHARED_HEADINGS = 3
_HEADING = re.compile(r"\s*(#{1,6}) ")


def identity_field(schema: Schema) -> str | None:
    """The field that tells best where a record stands."""
    fields = schema.fields
    copied = [name for name, field in fields.items() if not is_judgement(field) and not field.many]
    return min(
        copied,
        key=lambda name: (
            fields[name].type not in ("text", "url"),
            name in schema.context,
            name not in schema.key,
            not fields[name].required,
        ),
        default=None,
    )


class RecordBounds:
    def __init__(
        self, grounding: Grounding, schema: Schema, drafts: Sequence[tuple[Values, Span]]
    ) -> None:
        """Each draft comes with the span of the chunk that it was read from."""
        self._grounding, self._page, self._schema = grounding, grounding.page, schema
        self._identity = identity_field(schema)
        identity = schema.fields.get(self._identity or "")
        self._needs_identity = (
            identity and identity.required and self._identity not in schema.context
        )
        self._taken: dict[int, tuple[Span, Span]] = {}  # by position: an anchor and its chunk
        self.anchors = self._anchor_all(drafts)
        self._order = sorted({anchor for anchor in self.anchors if anchor})
        self._blocks = [self._page.block_at(start) for start, _ in self._order]
        self._claimed = set(self._blocks)
        gaps = [b - a - 1 for a, b in zip(self._blocks, self._blocks[1:], strict=False)]
        self._reach = max([0, *gaps]) if gaps else len(self._page.blocks)
        self._headings = [
            number
            for number in range(len(self._page.blocks))
            if number not in self._claimed and self._level(number)
        ]
        placed = [(d, at) for (d, _), at in zip(drafts, self.anchors, strict=True) if at]
        self._places = {name: self._usual_place(name, placed) for name in schema.fields}

    def scope(self, anchor: Span, name: str) -> list[Span]:
        """Where one field of a record may stand."""
        place, own = self._places[name], self._spans(anchor, "own")
        if place == "own":
            return own or self._spans(anchor, "after")
        return [*(own or [anchor]), *self._spans(anchor, place)]

    def surroundings(self, anchor: Span) -> list[Span]:
        """All the text that may be the record's."""
        sides = set(self._places.values()) - {"shared"}
        own = self._spans(anchor, "own")
        if own and "before" not in sides and not (self._reach and "after" in sides):
            return own
        return [*own, *self._spans(anchor, "before" if "before" in sides else "after")]

    def is_free(self, spot: Spot) -> bool:
        """Whether a place belongs to none of the records."""
        number = bisect_left(self._blocks, block := self._page.block_at(spot.start))
        if block not in self._claimed:
            return True
        return not self._spans(self._order[number], "own") and spot.start not in self._taken

    def _anchor_all(self, drafts: Sequence[tuple[Values, Span]]) -> list[Span | None]:
        spots = [self._landmarks(values) for values, _ in drafts]
        anchors: list[Span | None] = [None] * len(drafts)
        last: dict[int, int] = {}
        # Surer records choose first, so that "Kettle" does not settle inside "Steel Kettle".
        for number in sorted(range(len(drafts)), key=lambda number: len(spots[number])):
            values, chunk = drafts[number]
            if not (places := spots[number]):
                continue
            # Records that share a name come in the page's order.
            start = max(chunk[0], last.get(id(places), 0)) if len(places) > _CANDIDATES else 0
            first = bisect_left(places, start, key=lambda spot: spot.start)
            first = max(0, min(first, len(places) - _CANDIDATES))
            anchor = self._choose(places[first : first + _CANDIDATES], values, chunk)
            anchors[number], last[id(places)] = anchor, anchor[0]
            for position in range(*anchor):
                self._taken.setdefault(position, (anchor, chunk))
        return anchors

    def _landmarks(self, values: Values) -> list[Spot]:
        """The places of the record's identity, or of a rarer value if many records share that."""
        found = {
            name: self._page.find(leaf[1], leaf[2])
            for name, field in self._schema.fields.items()
            if (leaf := next(leaves(name, field, values.get(name)), None))
        }
        own = found.get(self._identity or "")
        if own and len(own) <= _CANDIDATES:
            return own
        if not own and self._needs_identity:
            return []  # It will be dropped, and must not claim part of a real record's block.
        return min(filter(None, found.values()), key=len, default=[])

    def _choose(self, spots: Sequence[Spot], values: Values, chunk: Span) -> Span:
        def merit(spot: Spot) -> tuple[int, ...]:
            holder = self._taken.get(spot.start)
            # The same words from another chunk are the same record, read twice in the overlap.
            free = holder is None or (holder[0] == spot[:2] and holder[1] != chunk)
            block = self._page.block_at(spot.start)
            near = min(block + 2, len(self._page.blocks) - 1)
            beside = self._standing(values, self._page.span(block, block))
            following = self._standing(values, (spot.start, self._page.span(near, near)[1]))
            in_chunk = chunk[0] <= spot.start < chunk[1]
            return in_chunk, free, not self._page.is_fact(spot), beside, following

        best = max(spots, key=merit) if len(spots) > 1 else spots[0]
        return best.start, best.end

    def _standing(self, values: Values, span: Span) -> int:
        fields = self._schema.fields.items()
        return sum(self._grounding.stands(n, field, values.get(n), [span]) for n, field in fields)

    def _usual_place(self, name: str, placed: Sequence[tuple[Values, Span]]) -> Place:
        field = self._schema.fields[name]
        given = [(values[name], at) for values, at in placed if values.get(name) is not None]

        def count(place: Place) -> int:
            stands = self._grounding.stands
            return sum(stands(name, field, value, self._spans(at, place)) for value, at in given)

        if given and 2 * count("own") >= len(given):
            return "own"
        places: list[Place] = ["after", "before"]
        # A heading may give all the records under it a category or a date, but not a price.
        return max(places if field.datatype.is_money else [*places, "shared"], key=count)

    def _spans(self, anchor: Span, place: Place) -> list[Span]:
        number = bisect_left(self._order, anchor)
        block = self._blocks[number]
        earlier = self._blocks[number - 1] if number else None
        later = self._blocks[number + 1] if number + 1 < len(self._blocks) else None
        if place == "own":
            return [] if block in (earlier, later) else [self._page.span(block, block)]
        if place == "after":
            if later == block:
                return [(anchor[0], self._order[number + 1][0])]
            return [(anchor[0], self._page.span(block, self._last_block(block, later))[1])]
        if place == "before":
            if earlier == block:
                return [(self._order[number - 1][1], anchor[1])]
            first = max(0, block - self._reach) if earlier is None else earlier + 1
            return [(self._page.span(first, block)[0], anchor[1])]
        above = bisect_left(self._headings, block)
        headings = self._headings[max(0, above - _SHARED_HEADINGS) : above]
        preamble = (0, self._page.span(self._blocks[0], self._blocks[0])[0])
        return [*(self._page.span(heading, heading) for heading in headings), preamble]

    def _last_block(self, block: int, later: int | None) -> int:
        """A record ends at the next, even one that the model skipped, if a heading shows it."""
        last = min(block + self._reach, len(self._page.blocks) - 1) if later is None else later - 1
        level = self._level(block)
        ends = (n - 1 for n in range(block + 1, last + 1) if 0 < self._level(n) <= level)
        return next(ends, last)

    def _level(self, block: int) -> int:
        heading = _HEADING.match(self._page.blocks[block])
        return len(heading[1]) if heading else 0
