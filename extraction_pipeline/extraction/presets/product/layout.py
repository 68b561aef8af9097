"""The visible page as a run of texts, each inside nested boxes. Built in one walk."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from selectolax.lexbor import LexborNode

from extraction_pipeline.page import hides
from extraction_pipeline.values import clean_text

HEADINGS = ("h1", "h2", "h3", "h4", "h5")

_SKIPPED = frozenset({"-comment", "svg", "iframe", "textarea", "select"})
_INLINE = frozenset(
    {"a", "abbr", "b", "bdi", "big", "data", "del", "em", "font", "i", "ins", "label", "s"}
    | {"small", "span", "strike", "strong", "sub", "sup", "u"}
)
_KINDS = {"a": "link", "img": "image", "input": "input", **dict.fromkeys(HEADINGS, "heading")}
_NAMING = ("id", "class", "itemprop", "data-testid", "data-test", "data-qa", "data-price-type")
_NAME_PART = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


@dataclass(slots=True, eq=False)
class Box:
    """An element that is not hidden. It holds the texts from `start` up to `end`."""

    node: LexborNode
    tag: str
    parent: "Box | None"
    depth: int
    index: int  # its place among all boxes; those inside it come next, up to `last`
    start: int
    end: int = 0
    last: int = 0
    _names: str | None = None

    @property
    def names(self) -> str:
        """What its author calls it, as lower-case words: "sale price" for `salePrice`."""
        if self._names is None:
            attributes = self.node.attributes
            self._names = _words(" ".join(attributes.get(name) or "" for name in _NAMING))
        return self._names

    @property
    def size(self) -> int:
        return self.end - self.start

    def attribute(self, name: str) -> str:
        return self.node.attrs.get(name) or ""

    def holds(self, other: "Box") -> bool:
        return self.index <= other.index <= self.last

    def upwards(self, levels: int, size: float = float("inf")) -> Iterator["Box"]:
        """This box and those around it, while they hold at most `size` texts."""
        box: Box | None = self
        while box and levels and box.size <= size:
            yield box
            box, levels = box.parent, levels - 1


@dataclass(slots=True)
class Text:
    text: str
    box: Box
    line: int  # equal for texts that no block separates


@dataclass
class Layout:
    texts: list[Text] = field(default_factory=list)
    boxes: list[Box] = field(default_factory=list)
    by_kind: dict[str, list[Box]] = field(default_factory=lambda: {k: [] for k in _KINDS.values()})

    def text_of(self, box: Box, limit: int = 12) -> str:
        return " ".join(t.text for t in self.texts[box.start : min(box.end, box.start + limit)])

    def inside(self, box: Box, kind: str, limit: int = 30) -> list[Box]:
        """The first links, images, inputs or headings in a box, which may itself be one."""
        boxes = self.by_kind[kind]
        start = bisect_left(boxes, box.index, key=lambda other: other.index)
        return [other for other in boxes[start : start + limit] if other.index <= box.last]

    def together(self, first: int, second: int, size: int) -> bool:
        """Whether two texts share a box of at most `size` texts."""
        if not 0 <= second < len(self.texts):
            return False
        return any(b.start <= second < b.end for b in self.texts[first].box.upwards(8, size))


def lay_out(body: LexborNode) -> Layout:
    layout, line = Layout(), 0
    texts, boxes = layout.texts, layout.boxes
    box: Box | None = Box(body, "body", None, 0, 0, 0)
    assert box
    boxes.append(box)
    node = body.first_child
    while box:
        if node is None:
            box.end, box.last = len(texts), len(boxes) - 1
            line += box.tag not in _INLINE
            node, box = box.node.next, box.parent
        elif (tag := node.tag or "") == "-text":
            if not node.is_empty_text_node and (text := clean_text(node.text_content or "")):
                texts.append(Text(text, box, line))
            node = node.next
        elif tag in _SKIPPED or hides(node):
            node = node.next
        else:
            box = Box(node, tag, box, box.depth + 1, len(boxes), len(texts))
            boxes.append(box)
            if kind := _KINDS.get(tag):
                layout.by_kind[kind].append(box)
            line += tag not in _INLINE
            node = node.first_child
    return layout


@lru_cache(maxsize=4096)
def _words(names: str) -> str:
    return " ".join(_NAME_PART.findall(names[:300])).lower()
