"""Tell a template's own words from its pages' data, by comparing several of its pages."""

import zlib
from collections.abc import Sequence

from extraction_pipeline.page.content.titles import element_name
from extraction_pipeline.page.dom.outline import Element, Text
from extraction_pipeline.page.page import Page

FEWEST_PAGES = 3  # besides the page in question; fewer may agree by chance
NEARLY_ALL = 0.8
SMALLEST_BLOCK = 3  # texts; a menu's entry, whose markup tells whether it is open, has fewer

PlacedText = tuple[int, str]  # the path to the block that holds a text, and the text


def is_boilerplate(page: Page, element: Element, others: Sequence[Page]) -> bool:
    """Return True if nearly all of the other pages have this element's texts in the same block.

    `element` is of the page's `full_outline`. An entry of a menu is boilerplate even on the one
    page that highlights it, whereas the same word in the breadcrumbs is not.
    """
    if len(others) < FEWEST_PAGES or not element.size:
        return False
    paths = page.part(_paths)
    texts = {_placed(text, paths) for text in page.full_outline.texts[element.start : element.end]}
    agreeing = sum(texts <= other.part(_placed_texts) for other in others)
    return agreeing >= NEARLY_ALL * len(others)


def place_of(element: Element) -> int:
    """Return a digest of an element's path, which is the same on every page of its template."""
    path = (each for each in element.upwards() if each.tag not in ("body", "html"))
    names = (element_name(e.tag, e.attribute("id"), e.attribute("class")) for e in path)
    return zlib.crc32(" ".join(names).encode(errors="replace"))


def _placed_texts(page: Page) -> set[PlacedText]:
    paths = page.part(_paths)
    return {_placed(text, paths) for text in page.full_outline.texts}


def _placed(text: Text, paths: list[int]) -> PlacedText:
    block = next((each for each in text.element.upwards() if each.size >= SMALLEST_BLOCK), None)
    return paths[block.index] if block else 0, text.text


def _paths(page: Page) -> list[int]:
    """Number each element by the names of the elements from the body down to it."""
    paths: list[int] = []
    for element in page.full_outline.elements:
        if element.parent is None or element.tag == "body":  # whose classes name the page
            paths.append(0)
        else:
            name = element_name(element.tag, element.attribute("id"), element.attribute("class"))
            paths.append(hash((paths[element.parent.index], name)))
    return paths
