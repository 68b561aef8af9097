"""Find the exact places where a value appears on any kind of page, or within a part of it.

`page.find` gives elements, but one <pre> or text file may hold many records. So a `Mention` adds
offsets into `TextIndex.letters`, which is the page's text reduced to letters and digits. In
"Mug $5, Jug $5" the price 5.00 has two mentions, at the offsets 3 and 7 of "mug5jug5".

A "place" is a `Mention`. In an element's own `text`, LINE marks the end of a line, and SEAM marks
where two text nodes touch, as in `<b>12</b>99`. `without_marks` gives the text as a visitor sees
it.
"""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import accumulate, groupby
from typing import Any, NamedTuple
from urllib.parse import unquote

from propcache import cached_property

from extraction_pipeline.common.values import fold
from extraction_pipeline.extraction.llm.prompt_page import as_html
from extraction_pipeline.page import Element, Page
from extraction_pipeline.page.dom.elements import (
    BLOCK_TAGS,
    LINE,
    SEAM,
    letters_and_digits,
    without_marks,
)
from extraction_pipeline.page.search import (
    LONGEST_CONTEXT,
    Occurrence,
    TextIndex,
    ValueFinder,
    ancestors_of,
    text_spans,
)
from extraction_pipeline.sources import Field

SNIPPET_CHARACTERS = 200
TEXT = Field()  # for searching a value as plain text
MOST_PLACES = 50  # callers judge only so many places of one value; more would say nothing new

# What follows a match that is only the start of a code or number, such as "-XL" or ".5".
_CODE_GOES_ON = re.compile(r"[-_][0-9A-Z]|[.,][0-9]")
_WORD = re.compile(r"[^\W\d]+")
_TEXTS_IN_A_LINE = 12  # A block with more text nodes than this is not taken for one line.
_SHORT = 5  # A value with at most this many letters and digits must match in its punctuation too.


class Mention(NamedTuple):
    """Hold an occurrence, with its extent among the page's letters."""

    found: Occurrence  # its `span` is None if the value is the whole text or attribute
    start: int
    end: int

    @property
    def element(self) -> Element:
        """Return the element that holds the value."""
        return self.found.element

    def overlaps(self, other: "Mention") -> bool:
        """Return True if two places are the same, or share a letter."""
        return self == other or (self.start < other.end and other.start < self.end)

    @property
    def around(self) -> tuple[str, str]:
        """Return up to 60 characters of its line before it, and as many after it."""
        text = self.found.text
        (start, end) = self.found.span or (0, len(self.found.text))
        before = text[max(start - 60, 0) : start]
        after = text[end : end + 60]
        return before.rpartition(LINE)[2], after.partition(LINE)[0]

    @property
    def snippet(self) -> str:
        """Return the line that shows the value, shortened for use as evidence."""
        block = next((up for up in self.element.upwards() if up.tag in BLOCK_TAGS), self.element)
        is_one_line = 0 < block.size <= _TEXTS_IN_A_LINE and LINE not in block.text
        if is_one_line and len(block.text) <= SNIPPET_CHARACTERS and not self.found.attribute:
            return without_marks(block.text)
        text = self.found.text
        (start, end) = self.found.span or (0, len(self.found.text))
        before, after = self.around
        return without_marks(before + text[start:end] + after)[:SNIPPET_CHARACTERS]


class Area(NamedTuple):
    """Name a part of the page: some sibling elements, or only a stretch of their letters."""

    elements: Sequence[Element]
    stretch: range | None = None


Scope = Sequence[Area] | None  # where a value is looked for; None is the whole page


class Mentions:
    """Search one page for values, and cache the results."""

    def __init__(self, page: Page) -> None:
        self.page = as_html(page)
        self.index = self.page.part(TextIndex)
        self._scanned: dict[tuple[str, Element], dict[Any, list[Occurrence]]] = {}
        self._known: dict[tuple[Any, ...], list[Mention]] = {}

    def find(self, field: Field, value: Any, scope: Scope = None) -> list[Mention]:
        """Return the places within `scope` that show a value of the field's type."""
        if scope is None:
            return self._cached_mentions(field, value, ())
        return [
            place
            for elements, stretch in scope
            for place in (self._cached_mentions(field, value, elements) if elements else ())
            if stretch is None or place.start in stretch
        ]

    def opens_line(self, place: Mention) -> bool:
        """Return True if no letter precedes a place on its line."""
        starts = self._line_starts
        start = starts[bisect_right(starts, place.start) - 1]
        return not any(map(str.isalpha, self.index.letters[start : place.start]))

    def signature(self, place: Mention) -> tuple[int, str]:
        """Return a place's tag path and the word before it on its line.

        The records of one list usually share this pair, and a mere mention of one does not.
        """
        words = [] if self.opens_line(place) else _WORD.findall(place.around[0])
        return self.index.tag_paths[place.element.index], "".join(words[-1:])

    def _cached_mentions(
        self, field: Field, value: Any, elements: Sequence[Element]
    ) -> list[Mention]:
        """Return a value's places in a run of sibling elements, or with none, in the whole page."""
        whole_page_key = field.datatype.name, value
        key = *whole_page_key, *elements[:1], *elements[-1:]  # a run is known by its two ends
        if key in self._known:
            return self._known[key]
        # Reuse an earlier search of the whole page if its only match is inside this element.
        in_page = self._known.get(whole_page_key, ())
        if len(in_page) == len(elements) == 1 and elements[0].holds(in_page[0].element):
            return list(in_page)
        found = map(self._mention_of, self._occurrences(field, value, elements))
        places = self._known[key] = sorted(found, key=lambda place: place.start)
        return places

    def _occurrences(self, field: Field, value: Any, within: Sequence[Element]) -> list[Occurrence]:
        datatype = field.datatype
        nodes = [element.node for element in within]
        found = self.page.find(value, field, nodes)
        if datatype.is_address:  # a URL that is in no link may be written out as text
            return found or [o for o in self._occurrences(TEXT, value, within) if o.shown == value]
        if datatype.is_flag:  # a boolean: keep only the innermost elements that match
            outer = ancestors_of(found)
            return [each for each in found if each.element not in outer]
        # One element may hold many records, and `page.find` can miss matches in it. Within an
        # element, it stops at the first match of a number or date, and at the second match of a
        # verbatim value (a text or a choice). So search the elements with a match again, unless
        # the value is verbatim and none of them matched twice.
        holders = [each.element for each in found if each.span and not each.attribute]
        missed_none = datatype.is_verbatim and len(set(holders)) == len(holders)
        to_rescan = dict.fromkeys([] if missed_none else holders)
        # `page.find` also skips long elements altogether.
        for element in self._long_elements:
            if not within or any(root.holds(element) for root in within):
                to_rescan[element] = None
        # The second search replaces the matches that were a part of those elements' text.
        found = [o for o in found if o.attribute or not o.span or o.element not in to_rescan]
        found += [o for element in to_rescan for o in self._in_text(field, value, element)]
        if not datatype.is_verbatim:
            return found
        if exact := [each for each in found if _is_exact(each, value)]:
            return exact
        # With no exact match so far, the model may have read the value in a link or an `alt`.
        in_attributes = self.page.part(ValueFinder).find_in_attributes(value, TEXT, nodes)
        return list(filter(_is_in_markdown, in_attributes))

    def _in_text(self, field: Field, value: Any, element: Element) -> list[Occurrence]:
        """Return every occurrence of a value in one element's text."""
        text = element.text
        if field.datatype.is_verbatim:
            stretch = self.index.span(element)
            if self.index.letters.find(letters_and_digits(value), stretch.start, stretch.stop) < 0:
                return []
            return [Occurrence(element, text, span) for span in text_spans(text, value)]
        if (key := (field.datatype.name, element)) not in self._scanned:
            scanned = self._scanned[key] = defaultdict(list)
            # Seams are removed for parsing. `at` maps each remaining character back into `text`.
            at = [number for number, character in enumerate(text) if character != SEAM]
            # Line by line, or a 5 at the end of one and a 100 at the start of the next make 5,100.
            for line in re.finditer(".+", text.replace(SEAM, "")):
                for start, end, found, sign in field.datatype.find(line[0], self.page.locale):
                    span = at[line.start() + start], at[line.start() + end - 1] + 1
                    scanned[found].append(Occurrence(element, text, span, currency=sign))
        return self._scanned[key].get(value, [])

    @cached_property
    def _line_starts(self) -> list[int]:
        """Return where each line starts among the page's letters, also inside a <pre>."""
        outline = self.index.outline
        starts, offset = {0}, 0
        for _, line in groupby(outline.texts, lambda text: text.line):
            offset += len(letters_and_digits("".join(text.text for text in line)))
            starts.add(offset)
        for element in outline.elements:
            if element.tag == "pre":
                lengths = (
                    len(letters_and_digits(line)) for line in element.node.text().splitlines()
                )
                starts.update(accumulate(lengths, initial=self.index.span(element).start))
        return sorted(starts)

    @cached_property
    def _long_elements(self) -> list[Element]:
        """Return the elements with so much text of their own that the finder skips them."""
        own: Counter[Element] = Counter()
        for text in self.index.outline.texts:
            own[text.element] += len(text.text)
        length = self.index.length
        # Keep long elements with over a quarter of their text directly inside them.
        return [e for e in own if length(e) > LONGEST_CONTEXT and 4 * own[e] > length(e)]

    def _mention_of(self, found: Occurrence) -> Mention:
        stretch = self.index.span(found.element)
        if found.attribute or not found.span:
            return Mention(found, stretch.start, stretch.stop)
        start = stretch.start + len(letters_and_digits(found.text[: found.span[0]]))
        return Mention(found, start, start + len(letters_and_digits(found.shown)))


def _is_exact(found: Occurrence, value: str) -> bool:
    """Check a lenient match: "C#" is not "C++", nor is "K-129" the code "K-129-XL"."""
    end = found.span[1] if found.span else len(found.text)
    if value[-1:].isdigit() and _CODE_GOES_ON.match(found.text, end):
        return False
    if len(letters_and_digits(value)) > _SHORT:
        return True
    return fold(found.shown).replace(" ", "") == fold(value).replace(" ", "")


def _is_in_markdown(found: Occurrence) -> bool:
    """Return True for an attribute that Markdown shows: an image's or button's text, or a link.

    A value must be a whole part of the link, as an item's id is.
    """
    if found.attribute == "href":
        return found.shown in re.split("[/?&=#]", unquote(found.text))
    return found.attribute in ("alt", "title", "value")
