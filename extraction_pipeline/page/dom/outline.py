"""Flatten what a visitor sees of a page into a list of texts and a list of elements.

Asking the parser for each node's text is slow, so the tree is walked once. For
`<p>Was <s>$39</s></p>`, the texts are "Was" and "$39". The <p> covers the texts from position 0 up
to 2, and the <s> those from 1 up to 2. So an element's "size" is its number of texts, and the
distance between two things on a page is the difference of their positions.
"""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from operator import attrgetter

from propcache import cached_property
from selectolax.lexbor import LexborNode

from extraction_pipeline.common.values import clean_text
from extraction_pipeline.page.dom.elements import (
    Attributes,
    is_named,
    link_target,
    marked_text,
    names_in,
)
from extraction_pipeline.page.dom.visibility import UNSEEN_TAGS, hides_content

HEADINGS = ("h1", "h2", "h3", "h4", "h5")

_SKIPPED = UNSEEN_TAGS | {"", "-comment", "svg", "iframe", "textarea"}
_MAX_WRAPPERS = 20  # `wrappers` climbs no more levels than this
INLINE_TAGS = frozenset(
    {"a", "abbr", "b", "bdi", "big", "cite", "code", "data", "del", "em", "font", "i", "ins"}
    | {"label", "mark", "s", "small", "span", "strike", "strong", "sub", "sup", "time", "u"}
)
_KINDS = {"a": "link", "img": "image", "input": "input", **dict.fromkeys(HEADINGS, "heading")}


@dataclass(slots=True, eq=False)
class Element:
    """Hold one element of an outline, which covers its texts from `start` up to `end`."""

    node: LexborNode
    tag: str
    parent: "Element | None"
    depth: int
    index: int  # its place among all elements; those inside it come next, up to `last`
    start: int
    end: int = 0  # the position after its last text
    last: int = 0  # the `index` of the last element inside it, or its own if there is none
    _names: str | None = None
    _text: str | None = None

    @property
    def names(self) -> str:
        """Return the element's id, classes and the like, as lower-case words."""
        if self._names is None:
            self._names = names_in(self.node.attributes)
        return self._names

    @property
    def text(self) -> str:
        """Return the element's text, hidden text included, with the marks of `marked_text`."""
        if self._text is None:
            self._text = marked_text(self.node)
        return self._text

    @property
    def classes(self) -> list[str]:
        """Return the element's CSS classes."""
        return self.attribute("class").split()

    @property
    def size(self) -> int:
        """Return the number of texts inside the element."""
        return self.end - self.start

    def is_named(self, concept: str) -> bool:
        """Return True if the element's names match a markup concept of the lexicon."""
        return is_named(self.names, concept)

    def attribute(self, name: str) -> str:
        """Return an attribute's value, or "" if it has none."""
        return self.node.attrs.get(name) or ""

    def holds(self, other: "Element") -> bool:
        """Return True if the other element is this one or lies inside it."""
        return self.index <= other.index <= self.last

    def upwards(self, levels: int = -1, size: float = float("inf")) -> Iterator["Element"]:
        """Yield this element and then its ancestors, while they contain at most `size` texts.

        At most `levels` elements are yielded, counting this one. So `upwards(4, 12)` gives up to
        four elements, none with more than 12 texts. The default of -1 sets no limit.
        """
        element: Element | None = self
        while element and levels and element.size <= size:
            yield element
            element, levels = element.parent, levels - 1

    def wrappers(self) -> list["Element"]:
        """Return this element and its ancestors below <body> that hold no further text."""
        # An element with no text, such as an image, has no wrappers but itself.
        around = self.upwards(_MAX_WRAPPERS if self.size else 1, self.size)
        return [each for each in around if each is self or each.tag not in ("body", "html")]

    def shared_ancestor(self, other: "Element") -> "Element":
        """Return the smallest element that holds both this one and the other."""
        return next(each for each in self.upwards() if each.holds(other))

    def branch_apart_from(self, other: "Element") -> "Element":
        """Return the largest element around this one that does not hold the other."""
        branch = self
        while branch.parent and not branch.parent.holds(other):
            branch = branch.parent
        return branch


@dataclass(slots=True)
class Text:
    """Hold one cleaned text node, with its element and its line."""

    text: str
    element: Element
    line: int  # equal for texts that no block separates
    touches: bool  # no space or line end stands before it


@dataclass
class Outline:
    """Index a page's texts and elements in document order."""

    texts: list[Text] = field(default_factory=list)
    elements: list[Element] = field(default_factory=list)
    by_kind: dict[str, list[Element]] = field(
        default_factory=lambda: {kind: [] for kind in _KINDS.values()}
    )

    def element_of(self, node: LexborNode | None) -> Element | None:
        """Return a DOM node's element, or None if the outline leaves it out."""
        return None if node is None else self._by_node.get(node.mem_id)

    def children(self, element: Element) -> Iterator[Element]:
        """Yield an element's child elements."""
        index = element.index + 1
        while index <= element.last:
            yield self.elements[index]
            index = self.elements[index].last + 1

    def text_of(self, element: Element, limit: int = 12) -> str:
        """Return an element's first texts, joined by spaces."""
        end = min(element.end, element.start + limit)
        return " ".join(text.text for text in self.texts[element.start : end])

    def inside(self, element: Element, kind: str, limit: int = 30) -> list[Element]:
        """Return the first links, images, inputs or headings in an element, itself included."""
        found = self.by_kind[kind]
        start = bisect_left(found, element.index, key=attrgetter("index"))
        return [other for other in found[start : start + limit] if other.index <= element.last]

    def links_in(self, element: Element) -> list[Element]:
        """Return the first links in an element that lead to a page."""
        return [link for link in self.inside(element, "link") if link_target(link.node)]

    def together(self, first: int, second: int, size: int) -> bool:
        """Return True if the texts at two positions share an element of at most `size` texts.

        Only the eight innermost elements around the first text are tried.
        """
        if not 0 <= second < len(self.texts):
            return False
        return any(e.start <= second < e.end for e in self.texts[first].element.upwards(8, size))

    @cached_property
    def _by_node(self) -> dict[int, Element]:
        return {element.node.mem_id: element for element in self.elements}


def read_outline(
    root: LexborNode | None,
    *,
    with_hidden: bool = False,
    shown: Collection[int] = (),
    leaves_out: Callable[[LexborNode, str, Attributes, Element, int], bool] | None = None,
    children: tuple[LexborNode, LexborNode] | None = None,
) -> Outline:
    """Build the outline of the tree under `root`.

    `shown` has the `mem_id` of elements to include even if they are hidden. `leaves_out` tells
    which others to skip, and gets a node, its tag, its attributes, its parent and the number of
    texts before it. `children` are the first and the last of the root's children to read.
    """
    # `line` counts the edges of blocks. `open_line` is the line of the last text if no space has
    # followed it, so that the next text on that line touches it. Otherwise it is -1.
    outline, line, open_line = Outline(), 0, -1
    if root is None:
        return outline
    skipped = _SKIPPED if with_hidden else _SKIPPED | {"select"}
    # The node at which to stop, if only some of the root's children are read.
    beyond = after.mem_id if children and (after := children[1].next) else None
    texts, elements = outline.texts, outline.elements
    elements.append(Element(root, root.tag or "", None, 0, 0, 0))

    def is_left_out(node: LexborNode, tag: str, parent: Element) -> bool:
        if with_hidden and not leaves_out:
            return False
        attributes = node.attributes  # slow to get, so both tests share them
        if leaves_out and leaves_out(node, tag, attributes, parent, len(texts)):
            return True
        return not with_hidden and hides_content(node, attributes) and node.mem_id not in shown

    # Walk depth first. `element` is the innermost open element, and `node` is its next child, or
    # None when it has no more and is to be closed.
    element: Element | None = elements[0]
    node = children[0] if children else root.first_child
    while element:
        if node is None or (beyond and node.mem_id == beyond):
            element.end, element.last = len(texts), len(elements) - 1
            line += 0 if element.tag in INLINE_TAGS else 1
            node, element = element.node.next, element.parent
        elif (tag := node.tag or "") == "-text":
            raw = "" if node.is_empty_text_node else node.text_content or ""
            if text := raw and clean_text(raw):
                texts.append(Text(text, element, line, open_line == line and not raw[0].isspace()))
            open_line = line if text and not raw[-1].isspace() else -1
            node = node.next
        elif tag in skipped or is_left_out(node, tag, element):
            node = node.next
        else:
            element = Element(node, tag, element, element.depth + 1, len(elements), len(texts))
            elements.append(element)
            if kind := _KINDS.get(tag):
                outline.by_kind[kind].append(element)
            line += 0 if tag in INLINE_TAGS else 1
            node = node.first_child
    return outline
