"""Compare pages of one template, to tell its boilerplate from their data.

If "Fox" stands in the same block on nearly every product page, it is part of a menu, and not this
product's brand. Learning and healing ask this before they point a locator at a text.
"""

import zlib
from collections.abc import Sequence

from extraction_pipeline.page.content.titles import element_name
from extraction_pipeline.page.dom.outline import Element, Text
from extraction_pipeline.page.page import Page

FEWEST_PAGES = 3  # besides the page in question; fewer may agree by chance
NEARLY_ALL = 0.8
# A text's block is the nearest ancestor with at least this many texts. That skips a single menu
# entry, whose classes change when it is the current page.
SMALLEST_BLOCK = 3  # texts

PlacedText = tuple[int, str]  # the path to the block that holds a text, and the text


def is_boilerplate(page: Page, element: Element, others: Sequence[Page]) -> bool:
    """Return True if nearly all of the other pages have this element's texts in the same block.

    `element` is of the page's `full_outline`. An entry of a menu is boilerplate even on the one
    page that highlights it, whereas the same word in the breadcrumbs is not.
    """
    if len(others) < FEWEST_PAGES or not element.size:
        return False
    # `part` computes this once per page. An element's `size` is the number of texts in it.
    paths = page.part(_paths)
    texts = {
        _placed_text(text, paths) for text in page.full_outline.texts[element.start : element.end]
    }
    agreeing = sum(texts <= other.part(_placed_texts) for other in others)
    return agreeing >= NEARLY_ALL * len(others)


def place_of(element: Element) -> int:
    """Return a digest of an element's path, which is the same on every page of its template."""
    path = (each for each in element.upwards() if each.tag not in ("body", "html"))
    names = (element_name(e.tag, e.attribute("id"), e.attribute("class")) for e in path)
    return zlib.crc32(" ".join(names).encode(errors="replace"))


def _placed_texts(page: Page) -> set[PlacedText]:
    paths = page.part(_paths)
    return {_placed_text(text, paths) for text in page.full_outline.texts}


def _placed_text(text: Text, paths: list[int]) -> PlacedText:
    block = next((each for each in text.element.upwards() if each.size >= SMALLEST_BLOCK), None)
    return paths[block.index] if block else 0, text.text


def _paths(page: Page) -> list[int]:
    """Number each element by the names of the elements from the body down to it."""
    paths: list[int] = []
    for element in page.full_outline.elements:
        # The body's classes differ from page to page.
        if element.parent is None or element.tag == "body":
            paths.append(0)
        else:
            name = element_name(element.tag, element.attribute("id"), element.attribute("class"))
            paths.append(hash((paths[element.parent.index], name)))
    return paths
