"""Decide what counts as an item of a list."""

import re
from collections.abc import Iterable
from typing import Any

from selectolax.lexbor import LexborNode

from extraction_pipeline.page.dom.elements import letters_and_digits, marked_text

LONGEST_HEADING = 40
_BULLET = re.compile(r"^[•·▪●◦‣][\0 ]*|^[*–-] (?=[^\W\d])")


def without_bullet(text: str) -> str:
    """Remove a bullet or dash from the start of an item."""
    return _BULLET.sub("", text)


def leaf_items(nodes: Iterable[LexborNode]) -> list[LexborNode]:
    """Replace each item that only heads an inner list with that list's items.

    Any other inner list is taken as notes on its item.
    """
    items: list[LexborNode] = []
    seen: set[int] = set()
    for node in nodes:
        if node.mem_id in seen:
            continue
        inner = node.css("li")[1:] if node.tag == "li" else []
        seen.update(each.mem_id for each in inner)
        own = marked_text(node, lambda each: each.tag in ("ul", "ol")) if inner else ""
        is_heading = inner and len(own) <= LONGEST_HEADING and not any(map(str.isdigit, own))
        items += [each for each in inner if len(each.css("li")) == 1] if is_heading else [node]
    return items


def first_of_links(node: LexborNode) -> LexborNode:
    """Return the first link if a node holds several and little else, or else the node."""
    links = node.css("a")
    if len(links) < 2:
        return node
    rest = marked_text(node, lambda inner: inner.tag == "a")
    return (
        links[0]
        if len(letters_and_digits(rest)) <= len("and") and letters_and_digits(links[0].text())
        else node
    )


def is_subheading(text: str, node: LexborNode | None) -> bool:
    """Return True if an item of a list only announces the next ones."""
    if text.endswith(":") or (text.isupper() and text.replace(" ", "").isalpha() and len(text) > 4):
        return True
    if text[:1].isdigit():
        return False
    bold = None if node is None else node.css_first("strong, b, h2, h3, h4, h5, h6")
    return bold is not None and letters_and_digits(bold.text()) == letters_and_digits(text)


def without_repeated_lists(values: list[Any]) -> list[Any]:
    """Drop the copies of a list that a page repeats for another screen size or for print."""
    for copies in (4, 3, 2):
        size = len(values) // copies
        if size and values == values[:size] * copies:
            return values[:size]
    return values
