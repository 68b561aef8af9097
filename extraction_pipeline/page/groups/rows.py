"""Find the sibling elements that one template made, and present each as a row of a list.

`repeated_elements` walks the page from the top. It compares the children of similar elements with
one another, so the cards in all rows of a grid come out as one set. `build_rows` then turns a set
into rows. In `<h3>Kettle</h3><p>$5</p><h3>Pot</h3><p>$7</p>`, each `h3` takes in the `p` after it.

The page's *outline* lists its visible texts in order, and its elements too. An element covers the
texts from position `start` up to `end`, and its `size` is their number. Its descendants are the
elements after its `index`, up to `last`. A *shape* is a tag with its first class, such as
`div.card`, so a shape with a dot has a class.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise

from extraction_pipeline.page.content.labels import is_label
from extraction_pipeline.page.dom.elements import BLOCK_TAGS, link_target
from extraction_pipeline.page.dom.outline import Element, Outline
from extraction_pipeline.page.groups.tables import TableRow

_COMPARED = 80  # the most descendants of an element that are compared
_KINDS = 30  # the most distinct structures among same-tag children that others are matched against
# The share of descendant shapes (tag and first class) that two elements must have in common. Less
# is needed if they have the same class themselves.
_ALIKE, _ALIKE_IF_NAMED_ALIKE = 0.55, 0.3
_DIGITS = re.compile(r"\d+")

Structure = tuple[str, frozenset[str]]  # an element's own shape, and those inside it

_MAX_SIBLINGS = 16  # the most sibling elements that one row is made of
_EMPHASIS = frozenset({"b", "em", "i", "strong", "sub", "sup", "u"})


def repeated_elements(
    outline: Outline, is_wanted: Callable[[Element], bool]
) -> Iterator[list[Element]]:
    """Yield sets of similar elements that show text, each in page order, outer sets first.

    At least two members of a set are siblings, so a set is not just the same part of several rows.
    Elements that fail `is_wanted` are left out, with their descendants.
    """
    shapes = list(map(element_signature, outline.elements))
    pending = [outline.elements[:1]]  # the sets still to search, at first only the root
    while pending:
        members = pending.pop()
        if _has_siblings(members):
            members = list(filter(is_wanted, members))
            if _has_siblings(members):
                yield members
        if all(member.size < 2 for member in members):
            continue  # nothing can repeat inside a single text
        by_tag: defaultdict[str, list[Element]] = defaultdict(list)
        for member in members:
            for child in outline.children(member):
                if child.end > child.start:
                    by_tag[child.tag].append(child)
        for elements in by_tag.values():
            pending += _by_structure(elements, shapes) if len(elements) > 1 else [elements]


def _has_siblings(elements: list[Element]) -> bool:
    return len({element.parent for element in elements}) < len(elements)


def element_signature(element: Element) -> str:
    """Return an element's tag and first class, such as `div.card`, which similar elements share."""
    return _shape(element.tag, element.attribute("class"))


@lru_cache(maxsize=4096)
def _shape(tag: str, classes: str) -> str:
    """Join a tag and its first class, without digits.

    Later classes are ignored, because they often mark a state such as `on-sale`.
    """
    name = _DIGITS.sub("", "".join(classes.split()[:1]))
    return f"{tag}.{name}" if name and name not in ("odd", "even", "first", "last") else tag


def _by_structure(elements: list[Element], shapes: list[str]) -> list[list[Element]]:
    """Cluster elements by their own shape and the shapes inside them."""
    structures = [
        (shapes[e.index], frozenset(shapes[e.index + 1 : min(e.last, e.index + _COMPARED) + 1]))
        for e in elements
    ]
    if len(counts := Counter(structures)) == 1:
        return [elements]
    # Seed the clusters with the commonest structures, so that one odd element cannot split one.
    models: list[Structure] = []  # the structure that each cluster's members are compared with
    model_of: dict[Structure, Structure] = {}
    for structure, _ in counts.most_common():
        best = max(models, key=lambda model: _similarity_margin(model, structure), default=None)
        model_of[structure] = (
            best if best and _similarity_margin(best, structure) >= 0 else structure
        )
        if model_of[structure] is structure and len(models) < _KINDS:
            models.append(structure)
    kinds: defaultdict[Structure, list[Element]] = defaultdict(list)
    for element, structure in zip(elements, structures, strict=True):
        kinds[model_of[structure]].append(element)
    return list(kinds.values())


def _similarity_margin(one: Structure, other: Structure) -> float:
    """Score how similar two structures are. The score is negative unless they are alike."""
    (shape, inside), (other_shape, other_inside) = one, other
    shared = len(inside & other_inside)
    count = len(inside) + len(other_inside)
    if shape == other_shape:
        # With at most one descendant shape between them, as for plain and bold text, they match.
        share = 2 * shared / count if count > 1 else 1
        return share - (_ALIKE_IF_NAMED_ALIKE if "." in shape else _ALIKE)
    if any(
        "." in own and own in held for own, held in ((shape, other_inside), (other_shape, inside))
    ):
        return -1  # one is a container of elements like the other
    # Elements of different shapes must also share at least two shapes inside them.
    return 2 * shared / count - _ALIKE if shared > 1 else -1


@dataclass(eq=False)
class Row:
    """Hold one entry of a list, which covers the outline's texts from `start` up to `end`."""

    elements: list[Element]  # one, or siblings such as a `dt` and its `dd`
    start: int
    end: int
    grid: TableRow | None = None  # its cells by column, if it is a row of a <table>
    links: list[Element] = field(default_factory=list)  # to other pages

    @classmethod
    def of(cls, outline: Outline, *elements: Element, grid: TableRow | None = None) -> "Row":
        """Build a row from one element or from adjacent siblings, and collect its links."""
        row = cls(list(elements), elements[0].start, elements[-1].end, grid)
        # A link may also wrap the row, if it is at most two levels up and has no further text.
        wrappers = elements[0].upwards(levels=3, size=elements[0].size)
        around = [each for each in wrappers if each.tag == "a"]
        links = dict.fromkeys(around + row.inside(outline, "link"))
        row.links = [link for link in links if link_target(link.node)]
        return row

    @property
    def element(self) -> Element:
        """Return the row's first element."""
        return self.elements[0]

    @property
    def parts(self) -> list[Element]:
        """Return the row's elements, and the cells that it shares with a row above."""
        if not self.grid:
            return self.elements
        return [*(c for c in self.grid.cells if c and c.parent is not self.element), *self.elements]

    def length(self, outline: Outline) -> int:
        """Return the number of characters in the row's texts."""
        return sum([len(text.text) for text in outline.texts[self.start : self.end]])

    def has(self, outline: Outline, kind: str) -> bool:
        """Return True if the row has a link, an image, an input or a heading, as `kind` says."""
        return any(outline.inside(element, kind, limit=1) for element in self.parts)

    def inside(self, outline: Outline, kind: str) -> list[Element]:
        """Return the row's first links, images, inputs or headings, as `kind` says."""
        return [found for element in self.parts for found in outline.inside(element, kind)]


def build_rows(outline: Outline, members: list[Element]) -> list[Row]:
    """Turn repeated elements into rows.

    Where nothing wraps an entry, as with `h3 p h3 p`, each member takes in what follows it.
    """
    members = _first_labels(outline, members) or members
    neighbours = [(a, b) for a, b in pairwise(members) if a.parent is b.parent]
    apart = sum(a.end < b.start for a, b in neighbours)
    is_in_prose = len({outline.texts[member.start].line for member in members}) < len(members)
    # Each member is a whole row, unless over 70% of neighbours have other text between them.
    # Members that share a line, as links in a sentence do, are always whole rows.
    if is_in_prose or apart <= 0.7 * len(neighbours):
        return [Row.of(outline, member) for member in members]
    runs = _sibling_runs(outline, members)
    inner = [runs[a] for a, _ in neighbours]  # the runs that a further member ends
    if max(map(len, inner)) > _MAX_SIBLINGS or _starts_earlier(outline, members, runs):
        return [Row.of(outline, member) for member in members]
    # The last member is followed by other things, such as a pager. Trim its row to the length of
    # the longest other, and cut it at the first tag that no other row has.
    tags = Counter(each.tag for run in inner for each in run)
    longest = max(map(len, inner))
    for last in set(members) - {a for a, _ in neighbours}:
        run = runs[last][:longest]
        cut = next((number for number, each in enumerate(run) if not tags[each.tag]), longest)
        runs[last] = run[:cut]
    rows = [Row.of(outline, *runs[member]) for member in members]
    _add_bare_texts(outline, rows)
    return rows


def _first_labels(outline: Outline, members: list[Element]) -> list[Element]:
    """Return the members that start rows, as each "Name" does in "Name, Date, Name, Date".

    Return [] unless most members open with a label, and the first label recurs but opens at most
    half of them.
    """
    openings = [outline.texts[member.start].text for member in members]
    count = openings.count(openings[0])
    if count < 2 or len(set(openings)) > _MAX_SIBLINGS or not is_label(outline, members[0].start):
        return []
    # Members with images are cards, whose opening badge may have a label's class.
    if any(outline.inside(member, "image", limit=1) for member in members if member.tag != "tr"):
        return []
    if 2 * sum(is_label(outline, member.start) for member in members) <= len(members):
        return []
    starts = [each for each, text in zip(members, openings, strict=True) if text == openings[0]]
    return starts if 2 * count <= len(members) else []


def text_between(outline: Outline, start: int, end: int) -> str:
    """Join texts as a reader sees them: "<mark>Key</mark>board" is one word, two spans are two."""
    parts = [text.text for text in outline.texts[start : min(start + 1, end)]]
    for before, text in pairwise(outline.texts[start:end]):
        is_within_words = before.text[-1].isalnum() and text.text[0].isalnum()
        is_one_phrase = text.element is before.element or any(
            is_emphasis(each.element) for each in (before, text)
        )
        is_joined = text.touches and (is_one_phrase or not is_within_words)
        parts.append(text.text if is_joined else f" {text.text}")
    return "".join(parts)


def is_emphasis(element: Element) -> bool:
    """Return True for an element that only emphasizes or highlights words."""
    is_plain = element.tag in _EMPHASIS and not element.attribute("class")
    return is_plain or element.tag == "mark" or "highlight" in element.names


def _sibling_runs(outline: Outline, members: list[Element]) -> dict[Element, list[Element]]:
    """Return each member with the siblings that show text between it and the next member."""
    runs: dict[Element, list[Element]] = {member: [] for member in members}
    for parent in filter(None, dict.fromkeys(member.parent for member in members)):
        run: list[Element] = []
        for child in outline.children(parent):
            run = runs.get(child, run)  # a member starts its own run; any other child joins one
            if child.size:
                run.append(child)
    return runs


def _starts_earlier(
    outline: Outline, members: list[Element], runs: dict[Element, list[Element]]
) -> bool:
    """Return True if rows start before their members, as in `b a b a` for the members `a`.

    The sign is that what ends the first run also stands before the first member, and that the last
    run has fewer of it.
    """
    first, final = runs[members[0]], runs[members[-1]]
    if not members[0].start or len(first) < 2:
        return False
    before = outline.texts[members[0].start - 1].element.branch_apart_from(members[0])
    shape = element_signature(first[-1])
    counts = [sum(element_signature(each) == shape for each in run) for run in (first, final)]
    return element_signature(before) == shape and counts[1] < counts[0]


def _add_bare_texts(outline: Outline, rows: list[Row]) -> None:
    """Extend rows over texts with no element of their own, as in `12 May <a>Notice</a> (PDF)`."""
    texts = outline.texts
    for number, row in enumerate(rows):
        parent = row.element.parent
        # First take in the texts before the row on its own line, back to the end of the last row.
        floor = rows[number - 1].end if number else 0
        while row.start > floor and texts[row.start - 1].line == texts[row.start].line:
            row.start -= 1
        # Then take in the parent's own texts after it, but not those that open the line of a next
        # row that is inline.
        following = rows[number + 1].start if number + 1 < len(rows) else len(texts)
        is_inline = number + 1 < len(rows) and rows[number + 1].element.tag not in BLOCK_TAGS
        while row.end < following and texts[row.end].element is parent:
            line = texts[row.end].line
            if is_inline and line == texts[following].line != texts[row.end - 1].line:
                break
            row.end += 1
