"""A page's text as one string of letters and digits, in which to find where a value stands."""

from bisect import bisect_left, bisect_right
from itertools import accumulate

from propcache import cached_property

from extraction_pipeline.page.dom.elements import letters_and_digits
from extraction_pipeline.page.dom.outline import Element
from extraction_pipeline.page.parsed_page import ParsedPage

# A text that stands on a page more often than this is looked at only this many times.
MOST_OCCURRENCES = 200
# Markup nested deeper than this is looked at as the text of its ancestor at this depth.
DEEPEST = 200
UNREAD_ATTRIBUTES = frozenset({"class", "style", "width", "height", "type", "tabindex", "rel"})


class TextIndex:
    """Index the letters and digits of the full outline, since a closed tab holds values too."""

    def __init__(self, page: ParsedPage) -> None:
        self.outline = page.full_outline
        squashed = [letters_and_digits(text.text) for text in self.outline.texts]
        self.letters = "".join(squashed)
        self._offsets = [0, *accumulate(map(len, squashed))]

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
        start, end = offsets[roots[0].start], offsets[roots[-1].end]
        for _ in range(MOST_OCCURRENCES):
            if (start := self.letters.find(letters, start, end)) < 0:
                break
            around = self.outline.texts[bisect_right(offsets, start) - 1].element.upwards()
            start += len(letters)
            found[next(e for e in around if offsets[e.end] >= start and e.depth <= DEEPEST)] = None
        return [element for element in found if any(root.holds(element) for root in roots)]

    def with_attribute(self, letters: str, roots: list[Element]) -> list[Element]:
        """Return the elements within some siblings whose attributes contain a squashed text."""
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
