"""An index of a page's elements and text, for finding where a value stands."""

from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from selectolax.lexbor import LexborNode

from extraction_pipeline.page.text import SILENT_TAGS, marked_text, squash, words_of

# A text that stands on a page more often than this is looked at only this many times.
MOST_OCCURRENCES = 200
# Markup nested deeper than this is looked at as the text of its ancestor at this depth.
DEEPEST = 200
NAMING_ATTRIBUTES = (
    *("itemprop", "data-testid", "data-test-id", "data-test", "data-qa", "data-cy", "property"),
    *("data-component", "data-component-type", "data-automation-id"),
    *("data-field", "data-label", "data-th", "rel", "name", "aria-label", "id"),
)


class Element:
    def __init__(self, node: LexborNode, parent: "Element | None", index: int, start: int) -> None:
        self.node, self.parent, self.tag = node, parent, node.tag or ""
        self.attributes = node.attributes
        self.children: list[Element] = []
        self.depth: int = parent.depth + 1 if parent else 0
        self.index = self.last = index  # in page order: its own, and its last descendant's
        self.start = self.end = start  # in the outline's `letters`
        self.is_aside = self.is_hidden = False

    @property
    def size(self) -> int:
        return self.end - self.start

    @cached_property
    def text(self) -> str:
        return marked_text(self.node)

    @cached_property
    def classes(self) -> list[str]:
        return (self.attributes.get("class") or "").split()

    @cached_property
    def words(self) -> frozenset[str]:
        """The words by which the markup names this element."""
        names = [self.attributes.get(name) or "" for name in NAMING_ATTRIBUTES]
        return frozenset().union(*(words_of(n) for n in names + self.classes if 0 < len(n) <= 60))

    @cached_property
    def tag_path(self) -> str:
        return f"{self.parent.tag_path}>{self.tag}" if self.parent else self.tag

    def lineage(self) -> Iterator["Element"]:
        """Itself, then its ancestors."""
        element: Element | None = self
        while element:
            yield element
            element = element.parent

    def wrappers(self) -> list["Element"]:
        """Itself, then the ancestors that hold no further text."""
        found = [self]
        while (up := found[-1].parent) and up.size == self.size and up.depth > 1 and self.size:
            found.append(up)
        return found

    def holds(self, other: "Element") -> bool:
        return self.index <= other.index <= self.last

    def shared_ancestor(self, other: "Element") -> "Element":
        return next(ancestor for ancestor in self.lineage() if ancestor.holds(other))


class Run(NamedTuple):
    """A text node that has letters or digits."""

    start: int
    text: str
    owner: Element


class TextIndex:
    def __init__(self, root: LexborNode) -> None:
        self.elements: list[Element] = []
        self.runs: list[Run] = []
        self.letters = self._walk(root)  # the page's text, squashed
        self._starts = [run.start for run in self.runs]
        self._by_node = {element.node.mem_id: element for element in self.elements}

    def of(self, node: LexborNode | None) -> Element | None:
        return None if node is None else self._by_node.get(node.mem_id)

    def inside(self, element: Element) -> list[Element]:
        return self.elements[element.index : element.last + 1]

    def letters_of(self, element: Element) -> str:
        return self.letters[element.start : element.end]

    def enclosing(self, letters: str, within: list[Element] | None = None) -> list[Element]:
        """The smallest element around each occurrence of a squashed text."""
        roots = self.elements[:1] if within is None else within
        start, found = roots[0].start if roots else 0, dict[Element, None]()
        for _ in range(MOST_OCCURRENCES if letters and roots else 0):
            if (start := self.letters.find(letters, start, roots[-1].end)) < 0:
                break
            owner = self.runs[bisect_right(self._starts, start) - 1].owner
            start += len(letters)
            found[next(each for each in owner.lineage() if each.end >= start)] = None
        return [element for element in found if any(root.holds(element) for root in roots)]

    def run_before(self, element: Element) -> Run | None:
        position = bisect_right(self._starts, element.start - 1)
        return self.runs[position - 1] if position else None

    def _walk(self, root: LexborNode) -> str:
        parts: list[str] = []
        size = 0
        pending: list[tuple[LexborNode | None, Element | None]] = [(root, None)]
        while pending:
            node, parent = pending.pop()
            if node is None:
                assert parent
                parent.end, parent.last = size, len(self.elements) - 1
                continue
            if parent and node.next is not None:
                pending.append((node.next, parent))
            is_too_deep = parent is not None and parent.depth >= DEEPEST
            if node.is_element_node and not is_too_deep:
                if node.tag not in SILENT_TAGS:
                    element = self._add(node, parent, size)
                    pending.append((None, element))
                    if node.first_child is not None:
                        pending.append((node.first_child, element))
            elif parent and (letters := squash(text := node.text_content or marked_text(node))):
                self.runs.append(Run(size, " ".join(text.split()), parent))
                parts.append(letters)
                size += len(letters)
        return "".join(parts)

    def _add(self, node: LexborNode, parent: Element | None, start: int) -> Element:
        element = Element(node, parent, len(self.elements), start)
        self.elements.append(element)
        if parent:
            parent.children.append(element)
        return element
