"""Find each record's anchor: the place on the page where its name or key stands."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from operator import ge
from typing import NamedTuple

from extraction_pipeline.common.records_records import Values
from extraction_pipeline.extraction.llm.client.replies import is_derived
from extraction_pipeline.extraction.llm.grounding import Grounding, leaves
from extraction_pipeline.extraction.llm.mentions import Area, Mention, Scope
from extraction_pipeline.page import Element, Region
from extraction_pipeline.page.dom.outline import HEADINGS
from extraction_pipeline.sources import Schema

LONGEST_CARD = 1_000  # letters of an element that may be one record's
_CANDIDATES = 16  # places tried for a name that many records share


class _Signs(NamedTuple):
    """Hold the signs that a place is a record's own and no mere mention."""

    values_beside: int  # how many of the record's fields stand near it
    is_main: bool
    is_usual: bool  # all the records that are named only once have the same setting
    is_no_entry: bool  # of a table of contents
    is_heading: bool


def identity_field(schema: Schema) -> str | None:
    """Return the field that tells best where a record stands."""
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
    """Choose a place for each record of a list, among those that show its name."""

    def __init__(
        self,
        grounding: Grounding,
        schema: Schema,
        drafts: Sequence[tuple[Values, int]],
        within: Scope = None,
    ) -> None:
        """Anchor each draft, which comes with the number of the chunk that it was read from."""
        self._mentions, self._regions = grounding.mentions, grounding.page.regions
        self._schema = schema
        self._identity = identity_field(schema)
        self._within = within
        self._index, self._drafts = grounding.mentions.index, drafts
        self._taken: dict[Element, list[tuple[Mention, int]]] = defaultdict(list)
        self._settings: Counter[tuple[int, str]] = Counter()  # of the anchors that had no rival
        self._candidates: dict[int, list[Mention]] = {}
        self.places: list[Mention | None] = [None] * len(drafts)  # None: not on the page
        self._anchor_all()

    def is_taken(self, place: Mention) -> bool:
        """Return True if a place overlaps some record's anchor."""
        return bool(self._holders(place))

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
        landmarks = [self._landmarks(values) for values, _ in self._drafts]
        last: dict[int, int] = {}
        # Surer records choose first, so that "Kettle" does not settle inside "Steel Kettle".
        for number in sorted(range(len(landmarks)), key=lambda number: len(landmarks[number])):
            values, chunk = self._drafts[number]
            if not (places := landmarks[number]):
                continue
            if len(places) == 1:
                anchor = places[0]
                self._settings[self._mentions.setting(anchor)] += 1
            else:
                # Records that share a name come in the page's order.
                first = bisect_left(places, last.get(id(places), 0), key=lambda place: place.start)
                first = max(0, min(first - _CANDIDATES // 2, len(places) - _CANDIDATES))
                self._candidates[number] = places[first : first + _CANDIDATES]
                anchor = max(self._candidates[number], key=partial(self._merit, values, chunk))
            self.places[number], last[id(places)] = anchor, anchor.start
            self._taken[anchor.element].append((anchor, chunk))

    def _landmarks(self, values: Values) -> list[Mention]:
        """Return the places of the record's identity, or of a rarer value if many share it."""
        fields = self._schema.fields
        identity = self._identity or ""

        def places_of(name: str) -> list[Mention]:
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

    def _holders(self, place: Mention) -> list[tuple[Mention, int]]:
        """Return the anchors already chosen that overlap a place, each with its chunk's number."""
        return [
            (other, chunk)
            for other, chunk in self._taken.get(place.element, ())
            if other.overlaps(place)
        ]

    def _merit(self, values: Values, chunk: int, place: Mention) -> tuple[int, ...]:
        """Return a sort key that is highest for the place most likely to be a record's anchor."""
        # The same words from another chunk are the same record, read twice in the overlap.
        is_free = all(other == place and read != chunk for other, read in self._holders(place))
        signs, size = self._signs(place, values)
        alike = self._settings[self._mentions.setting(place)]
        return (
            is_free,
            signs.values_beside,
            signs.is_main,
            alike,
            signs.is_no_entry,
            place.found.span is None,
            self._mentions.opens_line(place),
            signs.is_heading,
            -size,
        )

    def _signs(self, place: Mention, values: Values) -> tuple[_Signs, int]:
        """Return a place's signs, and the size of the smallest element with the values near it."""
        near = [up for up in place.element.upwards() if self._index.length(up) <= LONGEST_CARD]
        beside = [self._standing(values, Area([up])) for up in near]
        most = max(beside, default=0)
        is_entry = any(up.attribute("href").startswith("#") for up in place.element.upwards(3))
        is_heading = any(up.tag in HEADINGS for up in place.element.upwards(3))
        signs = _Signs(
            values_beside=most,
            is_main=self._regions.of(place.found.node) is Region.MAIN,
            is_usual=self._settings.keys() == {self._mentions.setting(place)},
            is_no_entry=is_heading or not is_entry,
            is_heading=is_heading,
        )
        return signs, near[beside.index(most)].size if near else LONGEST_CARD

    def _standing(self, values: Values, area: Area) -> int:
        """Count the record's fields that have a value in an area."""
        find = self._mentions.find
        fields = self._schema.fields.items()
        return sum(
            any(find(wanted.field, item, [area]) for wanted, item in leaves(n, f, values.get(n)))
            for n, f in fields
        )
