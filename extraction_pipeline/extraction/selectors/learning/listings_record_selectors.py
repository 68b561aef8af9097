"""Derive selectors that match one record's element and all others like it."""

from collections.abc import Collection, Iterator
from itertools import islice

from extraction_pipeline.extraction.selectors.learning.paths_names import name_selectors, tag_of
from extraction_pipeline.extraction.selectors.reading.scopes import PageScope
from extraction_pipeline.page import Element

# Two elements are of one kind when they share this much of their inner markup.
ALIKE = 0.4
ELEMENTS_COMPARED = 200
# An unlike element mostly gives no values, and does little harm; one in a sidebar gives wrong ones.
UNLIKE, IN_SIDE_MATTER = 0.01, 2


def record_selectors(element: Element, document: PageScope) -> Iterator[str]:
    """Yield selectors of an element's names or tag under its ancestors', narrowest first."""
    steps = [*_shared_names(element)[:3], tag_of(element)]
    if len(steps) == 1 and (children := document.children(element)):
        inner = max(children, key=lambda child: len(document.children(child)))
        path = " > ".join(map(tag_of, [inner, *document.children(inner)[:1]]))
        steps.append(f"{tag_of(element)}:has(> {path})")
    yield from _paths_to(element, steps)
    # A featured record may stand apart from the others.
    yield from (f"body {step}" for step in steps if step != "div")


def _paths_to(element: Element, steps: list[str]) -> Iterator[str]:
    between, named = "", 0
    for ancestor in islice(element.upwards(), 1, None):
        names = _shared_names(ancestor)[:1] or [m.css for m in name_selectors(ancestor)][:1]
        for name in names or (["body"] if ancestor.depth == 1 else []):
            yield from (f"{name}{between} > {step}" for step in steps)
        named += bool(names)
        if named == 3 or ancestor.depth == 1:
            return
        between = f" > {tag_of(ancestor)}{between}"


def _shared_names(element: Element) -> list[str]:
    return [
        mark.css
        for mark in name_selectors(element)
        if "#" not in mark.css and "[id" not in mark.css
    ]


class MarkupSimilarity:
    """Compare the markup of the elements that a selector matches with a record's."""

    def __init__(self, document: PageScope) -> None:
        self._document = document
        self._markups: dict[Element, set[str]] = {}

    def count(self, record: Element, css: str, trusted: Collection[int]) -> float:
        """Count the elements like a record that a selector matches, less a penalty for others."""
        nodes = self._document.select(css)
        step = len(nodes) // ELEMENTS_COMPARED + 1
        sample = [element for node in nodes[::step] if (element := self._document.element_of(node))]
        alike = sum(self._is_alike(record, other) for other in sample)
        is_aside = self._document.is_aside
        unknown = (other for other in sample if other.node.mem_id not in trusted)
        strangers = sum(is_aside(other) and not is_aside(record) for other in unknown)
        score = alike - UNLIKE * (len(sample) - alike) - IN_SIDE_MATTER * strangers
        return score * len(nodes) / len(sample) if sample else 0.0

    def _is_alike(self, record: Element, other: Element) -> bool:
        if other.depth != record.depth or self._document.is_aside(other) != self._document.is_aside(
            record
        ):
            return False
        ours, theirs = self._markup(record), self._markup(other)
        return len(ours & theirs) >= ALIKE * len(ours | theirs)

    def _markup(self, element: Element) -> set[str]:
        if element not in self._markups:
            inside = self._document.index.inside([element])[1:ELEMENTS_COMPARED] or [element]
            self._markups[element] = {
                name
                for each in inside
                for name in (f"{each.tag} {each.depth - element.depth}", *each.classes[:2])
            }
        return self._markups[element]
