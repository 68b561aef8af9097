"""Find the places at which a page shows a typed value, however it is written there.

The selector learner and the grounding of a model's answers call `page.find`. Asked for the price
1299.00, it finds "$1,299" as well as `1.299<sup>00</sup> €`. It first searches a `TextIndex`, which
is the page's text reduced to lower-case letters and digits, and then parses only what that finds.

Throughout, "letters" means such reduced text, digits included. An element's `text` is *marked*: it
has LINE where a block ends, and SEAM ("\\0") where two pieces of one line meet. Its `size` is its
number of text nodes, and `upwards(n, size)` yields it and its ancestors: at most n elements, none
larger than `size`.
"""

import re
from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import accumulate, islice
from typing import Any
from urllib.parse import urlsplit

from propcache import cached_property
from selectolax.lexbor import LexborNode

from extraction_pipeline.common.values import FieldType, InvalidValue, Locale, ParsedValue
from extraction_pipeline.page.analyzed_page import AnalyzedPage
from extraction_pipeline.page.content.labels import is_label
from extraction_pipeline.page.dom.elements import (
    LINE,
    SEAM,
    address_of,
    implied_attribute,
    join_cents,
    letters_and_digits,
    without_marks,
)
from extraction_pipeline.page.dom.outline import Element, Text
from extraction_pipeline.page.parsed_page import ParsedPage
from extraction_pipeline.sources import Field

# A text that stands on a page more often than this is looked at only this many times.
MOST_OCCURRENCES = 200
# Markup nested deeper than this is looked at as the text of its ancestor at this depth.
DEEPEST = 200
# Searching the whole page for each of a listing's records takes quadratic time. So after this many
# searches of over _LONG_SEARCH letters, we index where each run of _GRAM letters stands.
_SEARCHES_BEFORE_INDEXING = 500
_LONG_SEARCH = 10_000
_GRAM = 4
UNREAD_ATTRIBUTES = frozenset({"class", "style", "width", "height", "type", "tabindex", "rel"})
# A value is not looked for as a part of a text that is longer than this, beyond its own length.
LONGEST_CONTEXT = 3000
MAX_AGE_DAYS = 366  # an older date is not looked for as "N days ago"
LONGEST_AGE = 30  # letters in such a text
LONGEST_PHRASE = 80  # letters in a text that is parsed whole as one number, date or flag
# Thai, Khmer, Chinese and the like put no space between words, and Korean none before a particle.
_UNSPACED_SCRIPT = re.compile("[\u0e00-\u109f\u1780-\u17ff\u2e80-\U0003ffff]")
_LEADING = re.compile(r"[\W_]*")

Span = tuple[int, int]


class TextIndex:
    """Index the letters and digits of the full outline, since a closed tab holds values too."""

    def __init__(self, page: ParsedPage) -> None:
        self._page = page
        self.outline = page.full_outline
        squashed = [letters_and_digits(text.text) for text in self.outline.texts]
        self.letters = "".join(squashed)
        # Where each text starts in `letters`, and lastly where they all end.
        self._offsets = [0, *accumulate(map(len, squashed))]
        self._long_searches = 0

    @cached_property
    def elements(self) -> list[Element]:
        """Return all the page's elements in order, down to the depth limit."""
        return self.inside(self.outline.elements[:1])

    @cached_property
    def heading(self) -> Element | None:
        """Return the element of the page's main heading, if it has one."""
        return self.outline.element_of(self._page.heading)

    def length(self, element: Element) -> int:
        """Return the number of letters and digits in an element."""
        return self._offsets[element.end] - self._offsets[element.start]

    def span(self, element: Element) -> range:
        """Return an element's range in `letters`."""
        return range(self._offsets[element.start], self._offsets[element.end])

    def distance(self, one: Element, other: Element) -> int:
        """Count the letters from the end of one element to the start of the other."""
        return self._offsets[other.start] - self._offsets[one.end]

    def position_before(self, element: Element) -> int | None:
        """Return the position of the last text with letters or digits before an element."""
        position = bisect_left(self._offsets, self._offsets[element.start]) - 1
        return position if position >= 0 else None

    def text_before(self, element: Element) -> Text | None:
        """Return the last text with letters or digits before an element."""
        position = self.position_before(element)
        return None if position is None else self.outline.texts[position]

    def follows_label(self, element: Element) -> bool:
        """Return True if the text before an element is set as a label, as "Brand:" is."""
        position = self.position_before(element)
        return position is not None and is_label(self.outline, position)

    def inside(self, roots: list[Element]) -> list[Element]:
        """Return the roots and all elements inside them, down to the depth limit."""
        elements = self.outline.elements
        return [e for r in roots for e in elements[r.index : r.last + 1] if e.depth <= DEEPEST]

    def enclosing(self, letters: str, roots: list[Element]) -> list[Element]:
        """Return the smallest element around each occurrence of some letters, under `roots`."""
        if not letters or not roots:
            return []
        offsets = self._offsets
        found = dict[Element, None]()
        starts = self._starts(letters, offsets[roots[0].start], offsets[roots[-1].end])
        for start in islice(starts, MOST_OCCURRENCES):
            element = self.outline.texts[bisect_right(offsets, start) - 1].element
            end = start + len(letters)
            while element.parent and (offsets[element.end] < end or element.depth > DEEPEST):
                element = element.parent
            found[element] = None
        return [element for element in found if any(root.holds(element) for root in roots)]

    def _starts(self, letters: str, start: int, end: int) -> Iterator[int]:
        """Yield the offsets between `start` and `end` at which some letters begin."""
        is_long = end - start > _LONG_SEARCH and len(letters) >= _GRAM
        self._long_searches += is_long
        if not (is_long and self._long_searches > _SEARCHES_BEFORE_INDEXING):
            while (start := self.letters.find(letters, start, end)) >= 0:
                yield start
                start += len(letters)
            return
        # Try only the offsets at which the rarest run of these letters stands.
        places = [self._grams.get(gram, ()) for gram in _grams_of(letters)]
        shift = min(range(len(places)), key=lambda number: len(places[number]))
        for offset in (place - shift for place in places[shift]):
            if offset >= start and self.letters.startswith(letters, offset, end):
                yield offset
                start = offset + len(letters)

    @cached_property
    def _grams(self) -> Mapping[str, Sequence[int]]:
        offsets: defaultdict[str, array[int]] = defaultdict(lambda: array("I"))
        for offset, gram in enumerate(_grams_of(self.letters)):
            offsets[gram].append(offset)
        return offsets

    def with_attribute(self, letters: str, roots: list[Element]) -> list[Element]:
        """Return the elements within some siblings whose attributes contain some letters."""
        if not letters or not roots:
            return self.inside(roots)
        (text, offsets), found = self._attributes, []
        start, end = offsets[roots[0].index], offsets[roots[-1].last + 1]
        while (start := text.find(letters, start, end)) >= 0:
            index = bisect_right(offsets, start) - 1
            found.append(self.outline.elements[index])
            start = offsets[index + 1]
        return [e for e in found if e.depth <= DEEPEST and any(root.holds(e) for root in roots)]

    @cached_property
    def _attributes(self) -> tuple[str, list[int]]:
        """Join the letters and digits of all attributes, and give each element's offset."""
        squashed = []
        for element in self.outline.elements:
            pairs = element.node.attributes.items()
            values = [value for name, value in pairs if value and name not in UNREAD_ATTRIBUTES]
            squashed.append(letters_and_digits("".join(values)))
        return "".join(squashed), [0, *accumulate(map(len, squashed))]

    @cached_property
    def tag_paths(self) -> list[int]:
        """Number each element so that those with the same tags from the root down are equal."""
        numbers: dict[tuple[int, str], int] = {}
        paths: list[int] = []
        for element in self.outline.elements:
            above = paths[element.parent.index] if element.parent else -1
            paths.append(numbers.setdefault((above, element.tag), len(numbers)))
        return paths


@dataclass(frozen=True)
class Occurrence:
    """Describe one place that shows a value: an element's text or attribute, or part of it."""

    element: Element
    text: str  # all of the element's marked text, or of the attribute
    span: Span | None = None  # set when the value is only a part
    attribute: str = ""
    # True if the type's parser reads the whole text as the number or date, as with "Price: $5". The
    # text may then have other words although there is no `span`.
    is_typed: bool = False
    currency: str | None = None

    @property
    def node(self) -> LexborNode:
        """Return the DOM node of the element."""
        return self.element.node

    @property
    def shown(self) -> str:
        """Return the value as the page writes it."""
        return without_marks(self.text[slice(*self.span)] if self.span else self.text)


class ValueFinder:
    """Find one scalar, in the whole page or `within` some neighbouring elements.

    Hidden places and outdated amounts are found too: `page.regions` and `page.amounts` judge them.
    """

    def __init__(self, page: AnalyzedPage) -> None:
        self._locale = page.locale
        self._index = page.part(TextIndex)
        self._addresses: dict[str, list[Occurrence]] | None = None

    def find(self, value: Any, field: Field, within: Sequence[LexborNode] = ()) -> list[Occurrence]:
        """Find a value in the page's text or, if it is an address, in its links and images."""
        datatype = field.datatype
        roots = self._roots(within)
        if datatype.is_verbatim:  # a text, which the page must spell out
            return list(self._texts(str(value), roots))
        if datatype.is_address:
            return list(self._links(value, datatype, roots))
        if datatype.is_numeric or datatype.is_temporal:
            return list(self._typed(value, datatype, roots))
        return list(self._phrases(value, datatype, roots))

    def find_in_attributes(
        self, value: Any, field: Field, within: Sequence[LexborNode] = ()
    ) -> list[Occurrence]:
        """Find a value in the attributes of the page's elements."""
        roots = self._roots(within)
        datatype = field.datatype
        found = []
        sought = _letters_of(value, datatype)
        for element in self._index.with_attribute(sought, roots):
            for name, text in element.node.attributes.items():
                if not text or name in UNREAD_ATTRIBUTES or name.startswith("on"):
                    continue
                for span in spans_in(text := " ".join(text.split()), value, field, self._locale):
                    # A value must be the whole attribute, but a text may be part of an address or
                    # id.
                    if span is None or (datatype.is_text and name in ("href", "src", "id")):
                        found.append(Occurrence(element, text, span, name))
        return found

    def _roots(self, within: Sequence[LexborNode]) -> list[Element]:
        outline = self._index.outline
        if not within:
            return outline.elements[:1]
        return list(filter(None, map(outline.element_of, within)))

    def _texts(self, value: str, roots: list[Element]) -> Iterator[Occurrence]:
        if letters := letters_and_digits(value):
            found = self._index.enclosing(letters, roots)
        else:  # a value such as "+++" is not in the index, so try each element with no children
            found = [each for each in self._index.inside(roots) if each.last == each.index]
        length = self._index.length
        for element in found:
            if length(element) > len(letters) + LONGEST_CONTEXT:
                continue
            if letters and element.text == value:
                yield Occurrence(element, value)
                continue
            # A currency sign or a bracket may stand in an element of its own. So try the nearest
            # ancestors that add up to two texts, one at each end, and no letters.
            wider = (
                each
                for each in element.upwards(levels=4, size=element.size + 2)
                if length(each) == len(letters) and _tight(each.text) == _tight(value)
            )
            element = next(wider, element)
            # Two places are enough to tell a caller that the value stands here more than once.
            for span in text_spans(element.text, value)[:2]:
                is_all = span == (0, len(element.text))
                yield Occurrence(element, element.text, None if is_all else span)

    def _links(self, value: str, datatype: FieldType, roots: list[Element]) -> Iterator[Occurrence]:
        if self._addresses is None:
            self._addresses = defaultdict(list)
            for element in self._index.inside(self._roots(())):
                if element.tag in ("a", "img", "link", "source"):
                    text = address_of(element.node) or element.text
                    address = _read(text, datatype, self._locale, machine=True).value
                    self._addresses[address].append(Occurrence(element, text))
        found = self._addresses.get(value, ())
        return (each for each in found if any(root.holds(each.element) for root in roots))

    def _phrases(
        self, value: Any, datatype: FieldType, roots: list[Element]
    ) -> Iterator[Occurrence]:
        """Find the elements whose whole text parses to the value, as "In stock" does to True."""
        for element in self._index.inside(roots):
            # Take only the innermost element with these letters. Skip a lone 1 or 0, which is a
            # count far more often than an answer.
            is_phrase = 1 < (length := self._index.length(element)) <= LONGEST_PHRASE and all(
                self._index.length(child) < length
                for child in self._index.outline.children(element)
            )
            if is_phrase and _read(element.text, datatype, self._locale).value == value:
                yield Occurrence(element, element.text)

    def _typed(self, value: Any, datatype: FieldType, roots: list[Element]) -> Iterator[Occurrence]:
        """Find a number or a date, in any format."""
        if datatype.is_numeric:
            elements = self._index.enclosing(_digits_of(value), roots)
        else:
            elements = [each for each in self._index.inside(roots) if each.tag == "time"]
            # The value is an ISO date, such as "2026-03-07". Look for its day, "7", and its year.
            for digits in (str(int(value[8:10])), value[:4]):
                elements += self._index.enclosing(digits, roots)
        # For each element that has the digits, keep the first of its holders that shows the value.
        seen: dict[Element, Occurrence | None] = {}
        for element in elements:
            for holder in self._holders(element, roots):
                if holder not in seen:
                    seen[holder] = self._typed_in(holder, value, datatype)
                if seen[holder]:
                    break
        found = [each for each in seen.values() if each]
        if not found and datatype.name == "date":
            return self._ages(value, datatype, roots)
        # An element that was tried for its stray digits may hold the value's own element. Both
        # then match, so drop the outer one, in which the value is only a part of the text.
        outer = ancestors_of(found)
        return (each for each in found if not (each.span and each.element in outer))

    def _ages(self, value: str, datatype: FieldType, roots: list[Element]) -> Iterator[Occurrence]:
        """Find a recent day as "3 days ago" or "yesterday"."""
        now = self._locale.now
        days = (now.date() - date.fromisoformat(value)).days if now else -1
        if not 0 <= days <= MAX_AGE_DAYS:
            return
        index = self._index
        # Up to two days ago, the text may be a word with no digit in it.
        elements = index.enclosing(str(days), roots) if days > 2 else index.inside(roots)
        for element in elements:
            is_phrase = element.last == element.index and 0 < index.length(element) <= LONGEST_AGE
            if is_phrase and _read(element.text, datatype, self._locale).value == value:
                yield Occurrence(element, element.text, is_typed=True)

    def _holders(self, element: Element, roots: list[Element]) -> list[Element]:
        """Return the elements that may hold a whole value whose digits are in this one, best first.

        A value may be set in pieces, so the widest element that holds nothing else goes first.
        Here the digits of 12.00 were found in the <b>:

        - `<p><b>12</b><sup>00</sup></p>` gives the <p>, which adds the cents, and then the <b>.
        - `<p><i>$</i><b>12</b></p>` gives the <p>, which adds the currency, and then the <b>.
        - `<p>Only <b>12</b> left</p>` gives the <b>, and the <p> only as a last resort.

        A parent is left out if it is too long to be one phrase, or lies outside `roots`.
        """
        length = self._index.length

        def is_searched(other: Element) -> bool:
            return any(root.holds(other) for root in roots)

        same_text = [each for each in element.upwards(4) if length(each) == length(element)]
        # A depth of 0 or 1 is that of <html> or <body>.
        wrappers = [each for each in same_text[1:] if each.depth > 1 and is_searched(each)]
        own = [element, *wrappers]
        parent = own[-1].parent
        # A wrapper with more texts but no more letters adds a currency sign.
        signed = [each for each in own if each.size > element.size][:1]
        if not parent or length(parent) > LONGEST_PHRASE or not is_searched(parent):
            return [*signed, element] if length(element) <= LONGEST_CONTEXT else []
        # The parent goes first if it is one number on one line, with no letters or inner spaces,
        # that has one or two digits more than this element. Those are its cents.
        is_piece = not any(map(str.isalpha, parent.text)) and LINE not in parent.text
        is_one_word = " " not in parent.text.strip("$€£ \0")
        is_cents = is_one_word and 0 < length(parent) - length(element) <= 2
        return [parent, element] if is_piece and is_cents else [*signed, element, parent]

    def _typed_in(self, element: Element, value: Any, datatype: FieldType) -> Occurrence | None:
        """Find a number or a date in one element: as all that it says, or else as a part."""
        # Some tags state their value in an attribute, as in <time datetime="2026-03-07">.
        attribute = implied_attribute(element.node, datatype)
        text = element.attribute(attribute) if attribute else element.text
        if attribute or self._index.length(element) <= LONGEST_PHRASE:
            whole = _read(text, datatype, self._locale, machine=bool(attribute))
            if whole.value == value:
                return Occurrence(element, text, is_typed=not attribute, currency=whole.currency)
        # Search without the seams, then map the positions back to the marked text.
        origins = [index for index, character in enumerate(text) if character != SEAM]
        for found in datatype.find(text.replace(SEAM, ""), self._locale):
            if found.value == value:
                span = origins[found.start], origins[found.end - 1] + 1
                return Occurrence(element, text, span, currency=found.currency)
        return None


def ancestors_of(found: Sequence[Occurrence]) -> set[Element]:
    """Return the elements around those of some occurrences."""
    return {up for each in found for up in each.element.upwards() if up is not each.element}


def _grams_of(letters: str) -> Iterator[str]:
    return (letters[start : start + _GRAM] for start in range(len(letters) - _GRAM + 1))


def _read(text: str, datatype: FieldType, locale: Locale, *, machine: bool = False) -> ParsedValue:
    try:
        shown = without_marks(join_cents(text) if datatype.is_money else text)
        return datatype.parse(shown, locale, machine=machine)
    except InvalidValue:
        return ParsedValue(None)


def _digits_of(number: object) -> str:
    """Return the digits that every way of writing a number has: "1299" for 1299.00."""
    text = str(number)
    return letters_and_digits(text.rstrip("0") if "." in text else text).lstrip("0") or "0"


def _letters_of(value: Any, datatype: FieldType) -> str:
    """Return some letters or digits that every way of writing a value has, or ""."""
    if datatype.is_address:
        parts = urlsplit(value)
        is_literal = "%" not in value and not parts.query
        return letters_and_digits(parts.path.rstrip("/").rpartition("/")[2]) if is_literal else ""
    if datatype.is_numeric:
        return _digits_of(value)
    return letters_and_digits(value) if datatype.is_text else ""


def spans_in(text: str, value: Any, field: Field, locale: Locale) -> list[Span | None]:
    """Return where a machine-readable text has a value. None stands for the whole text."""
    datatype = field.datatype
    if len(text) > LONGEST_CONTEXT + len(str(value)):
        return []
    if datatype.is_text:
        if letters_and_digits(value) not in letters_and_digits(text):
            return []
        return [None if span == (0, len(text)) else span for span in text_spans(text, value)[:1]]
    if not datatype.is_address and len(text) > LONGEST_PHRASE:
        return []
    # A number must show its digits, in a text of at most 20 letters and digits.
    if datatype.is_numeric and (
        _digits_of(value) not in letters_and_digits(text) or len(letters_and_digits(text)) > 20
    ):
        return []
    # A date must show its year, unless it is all digits, as a Unix time is.
    if datatype.is_temporal and value[:4] not in text and not text.isdigit():
        return []
    return [None] if _read(text, datatype, locale, machine=True).value == value else []


def text_spans(text: str, value: str) -> list[Span]:
    """Return where a text has a value as whole words, ignoring case, spacing and punctuation."""
    wanted = letters_and_digits(value)
    # The value may be the whole text. One with no letters or digits must equal it exactly.
    if not wanted or letters_and_digits(text) == wanted:
        whole = _with_punctuation(text, _core(text), value) if wanted else (0, len(text))
        return [whole] if wanted or without_marks(text) == value else []
    # `origins` has, for each of the `letters`, its position in the text.
    if text.isascii():
        origins = [index for index, character in enumerate(text) if character.isalnum()]
        letters = letters_and_digits(text)
    else:
        origins = [
            index for index, character in enumerate(text) for _ in letters_and_digits(character)
        ]
        letters = "".join(map(letters_and_digits, text))
    spans, after = [], 0
    while (at := letters.find(wanted, after)) >= 0:
        after = at + len(wanted)
        start, end = origins[at], origins[after - 1] + 1
        is_word = not _splits_word(text, start) and not _splits_word(text, end)
        # A short value must match in its punctuation too, since "6-5" is not "6.5". One of over
        # five letters and digits is taken to be the same however it is punctuated.
        if is_word and (len(wanted) > 5 or _tight(text[start:end]) in _tight(value)):
            spans.append(_with_punctuation(text, (start, end), value))
    return spans


def _tight(text: str) -> str:
    """Drop a text's case and spaces, but keep its punctuation."""
    return without_marks(text).casefold().replace(" ", "")


def _core(text: str) -> Span:
    """Return the span of a text without the punctuation at its ends."""
    return len(_edge(text)), len(text) - len(_edge(text[::-1]))


def _edge(text: str) -> str:
    """Return the punctuation and spaces that a text starts with."""
    match = _LEADING.match(text)
    return match[0] if match else ""


def _splits_word(text: str, position: int) -> bool:
    pair = text[position - 1 : position + 1] if position else ""
    return len(pair) == 2 and pair.isalnum() and not _UNSPACED_SCRIPT.search(pair)


def _with_punctuation(text: str, span: Span, value: str) -> Span:
    """Widen a span by as many punctuation marks as the value has at each end.

    For the value "C++" in "I like C++, too", the span of "C" grows to "C++", without the comma.
    """
    # `_edge` reads the start of a text, so a text is reversed to read its end.
    start, end = span
    start -= _punctuation_taken(_edge(text[:start][::-1]), _edge(value))
    return start, end + _punctuation_taken(_edge(text[end:]), _edge(value[::-1]))


def _punctuation_taken(available: str, wanted: str) -> int:
    """Return how many characters of `available` hold as many punctuation marks as `wanted`."""
    # If a block ends right at the span's edge, take nothing from beyond it.
    available = available.partition(LINE)[0] if LINE in available.lstrip(" ")[:1] else available
    ends = [index + 1 for index, each in enumerate(available) if each not in (" ", SEAM, LINE)]
    taken = ends[: len(wanted.replace(" ", ""))]
    return taken[-1] if taken else 0
