"""Repeated product cards: a listing's records, and on a product's page other products."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial

from extraction_pipeline.page import Amount, PriceRole
from extraction_pipeline.page.outline import Element, Outline

_CARD_SIZE = 80  # texts
_CARD_LEVELS = 16  # from a price up to its card

Shape = tuple[object, ...]


def find_cards(outline: Outline, tags: list[Amount], title: Element | None) -> list[Element]:
    """Boxes of one shape that each hold a name and lead to a different page, in page order."""
    cards = _repeated(outline, tags, title, partial(_is_pictured, outline))
    cards = cards or _repeated(outline, tags, title, partial(_is_linked, outline))
    cards |= _odd_ones(outline, cards, tags, title)
    outermost: list[Element] = []
    for card in sorted(cards, key=lambda box: box.index):
        if not outermost or not outermost[-1].holds(card):
            outermost.append(card)
    return outermost


def lone_card(outline: Outline, tags: list[Amount], title: Element | None) -> list[Element]:
    """The card of a listing that is down to one product, as its last page may be."""
    cores = _cores(tags, title, partial(_is_pictured, outline))
    named = [core for core in cores if any(link.size for link in links_of(outline, core))]
    return named if len(cores) == 1 else []


def links_of(outline: Outline, box: Element) -> list[Element]:
    """The links in a box that lead to another page."""
    return [
        link
        for link in outline.inside(box, "link")
        if (href := link.attribute("href").strip()) and not href.startswith(("#", "javascript:"))
    ]


def _is_pictured(outline: Outline, box: Element) -> bool:
    has_image = bool(outline.inside(box, "image", 1) and links_of(outline, box))
    return has_image or bool(outline.inside(box, "heading", 1))


def _is_linked(outline: Outline, box: Element) -> bool:
    return box.size > 1 and any(link.size for link in links_of(outline, box))


def _cores(
    tags: list[Amount], title: Element | None, is_card: Callable[[Element], bool]
) -> list[Element]:
    """Around each price, the smallest box that could be a card."""
    found = (
        next(filter(is_card, tag.element.upwards(_CARD_LEVELS, _CARD_SIZE)), None)
        for tag in tags
        if tag.role in (PriceRole.CURRENT, PriceRole.FORMER)
    )
    return [core for core in dict.fromkeys(found) if core and not (title and core.holds(title))]


def _repeated(
    outline: Outline, tags: list[Amount], title: Element | None, is_card: Callable[[Element], bool]
) -> set[Element]:
    groups: defaultdict[Shape, list[Element]] = defaultdict(list)
    for core in _cores(tags, title, is_card):
        groups[_shape(core)].append(core)
    cards: set[Element] = set()
    placed: defaultdict[tuple[int, str], list[Element]] = defaultdict(list)
    for box in outline.elements if groups else ():
        placed[box.depth, box.tag].append(box)
    for cores in sorted(groups.values(), key=len, reverse=True):
        whole = cores[:1]
        if len({_target(outline, core) for core in cores}) > 1:
            whole = _neighbours(_widened(cores, title)) or whole
        # A card without a price is a card all the same.
        shape, lists = _shape(whole[0]), {box.parent and box.parent.parent for box in whole}
        alike = [
            box
            for box in placed.pop((whole[0].depth, whole[0].tag), ())
            if box.parent and box.parent.parent in lists and _shape(box) == shape
            if box.size <= _CARD_SIZE and is_card(box) and not (title and box.holds(title))
        ]
        if len(whole) > 1 or _are_twins(outline, alike):
            cards.update(whole, alike)
    return cards


def _odd_ones(
    outline: Outline, cards: set[Element], tags: list[Amount], title: Element | None
) -> set[Element]:
    """Priced boxes in a row of cards that lack the usual class, or the usual name and picture."""
    rows = {(card.parent, card.tag) for card in cards}
    shapes = {_shape(card) for card in cards}
    priced = [
        (box, _shape(tag.element))
        for tag in (tags if cards else ())
        if tag.role in (PriceRole.CURRENT, PriceRole.FORMER)
        for box in tag.element.upwards(_CARD_LEVELS, _CARD_SIZE)
        if (box.parent, box.tag) in rows and not (title and box.holds(title))
    ]
    # A banner among the cards does not mark its amount as they mark their prices.
    marks = {mark for box, mark in priced if box in cards}
    return {
        box
        for box, mark in priced
        if _shape(box) in shapes or (mark in marks and _is_pictured(outline, box))
    }


def _neighbours(boxes: list[Element]) -> list[Element]:
    """Those that share a list or grid with another. Far apart, one shape is a coincidence."""
    grids = {box: [*box.upwards(4)][-1] for box in boxes}
    counts = Counter(grids.values())
    return [box for box in boxes if counts[grids[box]] > 1]


def _are_twins(outline: Outline, boxes: list[Element]) -> bool:
    """Whether boxes are cards though only one has a price: each is named by a link of its own."""
    names = [heading for box in boxes for heading in outline.inside(box, "heading", 1)]
    names = names or [image for box in boxes for image in outline.inside(box, "image", 1)]
    targets = {_target(outline, box) for box in boxes if links_of(outline, box)}
    return len({box.parent for box in boxes}) == 1 and 1 < len(names) == len(targets) == len(boxes)


def _widened(cores: list[Element], title: Element | None) -> list[Element]:
    """Each core grown until it would meet another, so that it takes in its picture and badges."""
    for _ in range(_CARD_LEVELS):
        parents = Counter(core.parent for core in cores)
        wider = [
            box
            for box, count in parents.items()
            if box and count == 1 and box.size <= _CARD_SIZE and not (title and box.holds(title))
        ]
        if len(wider) < len(cores):
            break
        cores = wider
    return cores


def _shape(box: Element) -> Shape:
    """Later classes tell a card's state, such as `on-sale`, and digits its number."""
    first_class = re.sub(r"\d+", "", "".join(box.attribute("class").split()[:1]))
    return box.depth, box.tag, first_class


def _target(outline: Outline, box: Element) -> str:
    if links := links_of(outline, box):
        return links[0].attribute("href")
    return "".join(outline.text_of(heading) for heading in outline.inside(box, "heading", 1))
