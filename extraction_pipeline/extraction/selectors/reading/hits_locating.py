"""Find the places that a locator points at."""

import html
from collections.abc import Iterator

from selectolax.lexbor import LexborNode

from extraction_pipeline.extraction.selectors.reading.scopes import (
    Scope,
    distinct,
    within_cell,
)
from extraction_pipeline.extraction.selectors.reading.xpaths import Location
from extraction_pipeline.extraction.selectors.stored import Locator
from extraction_pipeline.page.dom.elements import letters_and_digits, marked_text
from extraction_pipeline.page.dom.elements_markup import neighbour

# As a locator's `then`: the sibling itself.
ITSELF = ":scope"
HEADING_TAGS = frozenset({"h1", "h2", "h3", "h4", "h5", "h6"})


def locate(locator: Locator, scope: Scope) -> list[Location]:
    """Return a locator's matches in a page or a record."""
    if locator.xpath:
        return scope.xpath(locator.xpath)
    if locator.path:
        values = scope.data(locator.path)
        return [Location(None, json_text(value)) for value in values if not isinstance(value, dict)]
    if locator.kind == "role":
        return []
    if locator.kind == "address":
        return [Location(None, scope.document.page.url)]
    nodes = _cells(locator, scope) if locator.column else scope.select(locator.css)
    if locator.label:
        nodes = distinct(_labelled(locator, nodes))
    return [Location(node, None, locator.attribute) for node in nodes]


def json_text(value: object) -> str:
    """Write a JSON value as text, with HTML entities decoded."""
    return str(value).lower() if isinstance(value, bool) else html.unescape(str(value)).strip()


def _labelled(locator: Locator, labels: list[LexborNode]) -> Iterator[LexborNode]:
    wanted = letters_and_digits(locator.label)
    for label in labels:
        # Without `then`, the label is part of the value's own text, and the cut checks it.
        if locator.then and letters_and_digits(marked_text(label)) != wanted:
            continue
        node = label
        for _ in range(locator.up):
            node = node.parent or node
        if not locator.then:
            yield node
            continue
        for sibling in _siblings(node, locator.stop):
            yield from [sibling] if locator.then == ITSELF else sibling.css(locator.then)
        if locator.stop is not None:
            return


def _siblings(label: LexborNode, stop: str | None) -> Iterator[LexborNode]:
    """Yield the next sibling, or a heading's section if that still ends where it did."""
    sibling = neighbour(label)
    if stop is None:
        has_text_between = label.next is not None and letters_and_digits(
            label.next.text_content or ""
        )
        yield from [] if sibling is None or has_text_between else [sibling]
        return
    section = []
    while sibling is not None and not _ends_section(label, sibling, stop):
        section.append(sibling)
        sibling = neighbour(sibling)
    if sibling is not None or not stop:
        yield from section


def _ends_section(label: LexborNode, sibling: LexborNode, stop: str) -> bool:
    if stop:
        return letters_and_digits(marked_text(sibling)).startswith(letters_and_digits(stop))
    return sibling.tag in HEADING_TAGS and str(sibling.tag) <= str(label.tag)


def _cells(locator: Locator, scope: Scope) -> list[LexborNode]:
    headings, row = scope.document.table_rows.get(scope.nodes[0].mem_id, ([], None))
    pairs = zip(headings, row.cells if row else [], strict=False)
    cells = [
        cell
        for heading, cell in pairs
        if cell and letters_and_digits(heading) == letters_and_digits(locator.column)
    ]
    return within_cell(cells[0], locator.css) if len(cells) == 1 else []
