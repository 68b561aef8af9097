"""Finds the elements that one template made, from the top of the page down.

The children of alike elements are compared with one another, so the cards of a grid's rows, or the
jobs under each department, come out as one set.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache

from extraction_pipeline.page.dom.outline import Element, Outline

_COMPARED = 80  # descendants of an element
_KINDS = 30  # of elements with one tag, under one set of parents
# The share of their descendants' shapes that two elements must have in common.
_ALIKE, _ALIKE_IF_NAMED_ALIKE = 0.55, 0.3
_DIGITS = re.compile(r"\d+")

Structure = tuple[str, frozenset[str]]  # an element's own shape, and those inside it


def repeated_elements(
    outline: Outline, is_wanted: Callable[[Element], bool]
) -> Iterator[list[Element]]:
    """Yield sets of alike elements that show text, each in page order, the outer ones first.

    Some of a set are siblings, and not merely the same part of several rows. Those that are not
    wanted are left out, with all that is in them.
    """
    shapes = list(map(element_signature, outline.elements))
    pending = [outline.elements[:1]]
    while pending:
        members = pending.pop()
        if _has_siblings(members):
            members = list(filter(is_wanted, members))
            if _has_siblings(members):
                yield members
        if all(member.size < 2 for member in members):
            continue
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

    Later classes tell a state, as `on-sale` does.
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
    # The commonest structures stand for their kinds, so an odd first element splits none.
    models: list[Structure] = []
    model_of: dict[Structure, Structure] = {}
    for structure, _ in counts.most_common():
        best = max(models, key=lambda model: _margin(model, structure), default=None)
        model_of[structure] = best if best and _margin(best, structure) >= 0 else structure
        if model_of[structure] is structure and len(models) < _KINDS:
            models.append(structure)
    kinds: defaultdict[Structure, list[Element]] = defaultdict(list)
    for element, structure in zip(elements, structures, strict=True):
        kinds[model_of[structure]].append(element)
    return list(kinds.values())


def _margin(one: Structure, other: Structure) -> float:
    """Score how similar two structures are. The score is negative unless they are alike."""
    (shape, inside), (other_shape, other_inside) = one, other
    shared = len(inside & other_inside)
    count = len(inside) + len(other_inside)
    if shape == other_shape:
        # Next to nothing inside, as in plain and emphasized text, tells no two apart.
        share = 2 * shared / count if count > 1 else 1
        return share - (_ALIKE_IF_NAMED_ALIKE if "." in shape else _ALIKE)
    if any(
        "." in own and own in held for own, held in ((shape, other_inside), (other_shape, inside))
    ):
        return -1  # one is a box of others like the second
    return 2 * shared / count - _ALIKE if shared > 1 else -1
