"""What an element's own markup says of it: its names, and where it leads."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Literal

from selectolax.lexbor import LexborNode

from extraction_pipeline.common.lexicon import LEXICON

Attributes = Mapping[str, str | None]

_NAMING = ("id", "class", "itemprop", "data-testid", "data-test", "data-qa", "data-price-type")
_NAME_PART = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# WordPress lists an item's topics as classes: `product_cat-filters` is no filter.
_TOPIC = re.compile(
    r"(?<!\S)(?:product_cat|product_tag|category|tag)-(?!(?:price|name|title)\b)\S+"
)
_NOT_A_PAGE = re.compile(r"#|(?:javascript|mailto|tel):|[^?]*\.(?:jpe?g|png|webp|gif|avif)\b", re.I)


def names_in(attributes: Attributes) -> str:
    """Return an element's id, classes and the like as words: "sale price" for `salePrice`."""
    return _spelt(*map(attributes.get, _NAMING)) if attributes else ""


@lru_cache(maxsize=16384)
def _spelt(*names: str | None) -> str:
    return spell_out(_TOPIC.sub("", " ".join(filter(None, names))[:1000]))


def spell_out(name: str) -> str:
    """Split an identifier into lower-case words."""
    return " ".join(_NAME_PART.findall(name[:300])).lower()


@lru_cache(maxsize=65536)
def is_named(names: str, concept: str) -> bool:
    """Return True if an element's names express a concept of the lexicon's `markup.toml`."""
    return bool(names and LEXICON[concept].search(names))


def link_target(link: LexborNode) -> str:
    """Return a link's address as written, or "" if it is a script, a picture or an anchor."""
    href = (link.attrs.get("href") or "").strip()
    return "" if _NOT_A_PAGE.match(href) else href


def neighbour(node: LexborNode, direction: Literal["next", "prev"] = "next") -> LexborNode | None:
    """Return the sibling element after or before a node."""
    other: LexborNode | None = getattr(node, direction)
    while other is not None and not other.is_element_node:
        other = getattr(other, direction)
    return other


def matches(node: LexborNode, css: str) -> bool:
    """Return True if this very element matches a CSS selector."""
    first = node.css_first(css)  # a search starts with the node itself
    return first is not None and first.mem_id == node.mem_id
