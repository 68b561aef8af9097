"""Read one element of a parsed page: its names, its link, its attributes and its text.

An element's *names* are its id, classes and test ids, spelled as words: `<b class="salePrice">` has
the names "sale price". Readers match them against the lexicon.

Its *marked text* keeps two facts that plain text loses. `LINE` stands where a block ends, and
`SEAM` where two pieces of one line meet. So `<p>$12<sup>99</sup></p>` gives "$12", SEAM and "99",
which `join_cents` can turn into "$12.99".
"""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Literal

from selectolax.lexbor import LexborNode

from extraction_pipeline.common.lexicon import LEXICON
from extraction_pipeline.common.values import FieldType, clean_text
from extraction_pipeline.common.values.numbers import with_cents

Attributes = Mapping[str, str | None]

# The lexicon is the project's list of patterns, in many languages, for each concept such as
# "price_markup". These attributes give the names that are matched against it.
_NAMING = ("id", "class", "itemprop", "data-testid", "data-test", "data-qa", "data-price-type")
_NAME_PART = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# WordPress lists an item's topics as classes, which are dropped: `product_cat-filters` is no
# filter. A class such as `category-title` names a part of the page, and is kept.
_TOPIC = re.compile(
    r"(?<!\S)(?:product_cat|product_tag|category|tag)-(?!(?:price|name|title)\b)\S+"
)
_NOT_A_PAGE = re.compile(r"#|(?:javascript|mailto|tel):|[^?]*\.(?:jpe?g|png|webp|gif|avif)\b", re.I)


def names_in(attributes: Attributes) -> str:
    """Return an element's id, classes and the like as words: "sale price" for `salePrice`."""
    return _names_as_words(*map(attributes.get, _NAMING)) if attributes else ""


@lru_cache(maxsize=16384)
def _names_as_words(*names: str | None) -> str:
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


def self_and_ancestors(node: LexborNode | None) -> Iterator[LexborNode]:
    """Yield an element and its ancestors, innermost first."""
    while node is not None and node.is_element_node:
        yield node
        node = node.parent


def matches(node: LexborNode, css: str) -> bool:
    """Return True if this very element matches a CSS selector."""
    first = node.css_first(css)  # a search starts with the node itself
    return first is not None and first.mem_id == node.mem_id


# An image that loads lazily keeps its address here, and a placeholder in `src`.
IMAGE_ATTRIBUTES = ("data-src", "data-lazy-src", "data-original", "src", "data-srcset", "srcset")


def implied_attribute(node: LexborNode, datatype: FieldType) -> str:
    """Return the name of the attribute that stands for an element's text, or ""."""
    tag = node.tag
    if tag == "time" and datatype.is_temporal:
        return "datetime" if node.attributes.get("datetime") else ""
    return {"meta": "content", "input": "value", "link": "href"}.get(tag or "", "")


def address_of(node: LexborNode) -> str | None:
    """Return the address of a link or an image, or of the first one inside another element."""
    for candidate in (node, node.css_first("a[href], img")):
        attributes = {} if candidate is None else candidate.attributes
        for name in ("href", "content", *IMAGE_ATTRIBUTES):
            address = (attributes.get(name) or "").strip()
            if address and not address.startswith("data:"):
                return address.split()[0].rstrip(",") if name.endswith("srcset") else address
    return None


# Marks a seam: the point where two text nodes meet within a line, as in `<b>12</b>99`. A parsed
# page never contains this character.
SEAM = "\0"
LINE = "\n"

SILENT_TAGS = frozenset(
    {"script", "style", "template", "noscript", "svg", "iframe", "head", "-comment"}
)
_BLOCKS = (
    "address article aside blockquote br button caption dd details div dl dt fieldset figcaption "
    "figure footer form h1 h2 h3 h4 h5 h6 header hr li main nav ol option p pre section select "
    "summary table tbody td tfoot th thead tr ul"
)
BLOCK_TAGS = frozenset(_BLOCKS.split())

_SPACES = re.compile(r"\s+")
_GAP = re.compile(r"[ \0\n]{2,}")
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
_NOT_ALPHANUMERIC_ASCII = bytes(code for code in range(128) if not chr(code).isalnum())
_SEAM_BETWEEN_WORDS = re.compile(r"(?<=\w)\0(?=[\w(])")
# Cents that are set in an element of their own, with no separator: "1,299", SEAM and "00".
_RAISED_CENTS = re.compile(r"(?<![\d.,])(\d{1,3}(?:[.,]\d{3})*|\d+)\0(\d\d)(?![\d.,]*\d)")
_WORD = re.compile(r"[^\W_]+")


def marked_text(node: LexborNode, skip: Callable[[LexborNode], bool] | None = None) -> str:
    """Return the text inside a node, with LINE between blocks and SEAM between inline parts.

    An element for which `skip` returns True is left out, with all that it holds.
    """
    child = node.first_child
    # Two quick cases: a node with no children, and one that holds a single text. `text_content` is
    # None for anything but a text node.
    if child is None:
        return " ".join((node.text_content or "").split())
    if child.next is None and (only := child.text_content) is not None:
        return " ".join(only.split())
    parts: list[str] = []
    pending: list[LexborNode | None] = [child]  # None closes a block
    while pending:
        current = pending.pop()
        if current is None:
            parts.append(LINE)
            continue
        if (following := current.next) is not None:
            pending.append(following)
        if (text := current.text_content) is not None:
            parts.append(_SPACES.sub(" ", text))
        elif (tag := current.tag) not in SILENT_TAGS and not (skip and skip(current)):
            if tag in BLOCK_TAGS:
                parts.append(LINE)
                pending.append(None)
            if (inner := current.first_child) is not None:
                pending.append(inner)
    return _GAP.sub(_one_gap, SEAM.join(parts)).strip(" \0\n")


def own_text(node: LexborNode) -> str:
    """Return the marked text directly inside a node, without that of its child elements."""
    return marked_text(node, lambda inner: inner.tag != "br")


def _one_gap(gap: re.Match[str]) -> str:
    """Shorten a run of marks and spaces to one LINE, or else to at most a SEAM and a space."""
    if LINE in gap[0]:
        return LINE
    return (SEAM if SEAM in gap[0] else "") + (" " if " " in gap[0] else "")


def without_marks(text: str) -> str:
    """Remove the marks from a marked text, giving what a reader sees."""
    return clean_text(text.replace(SEAM, ""))


def space_seams(text: str) -> str:
    """Put a space at each seam between two words."""
    return _SEAM_BETWEEN_WORDS.sub(" ", text)


def join_cents(text: str) -> str:
    """Put a decimal mark between whole units and cents that only a seam separates."""
    return _RAISED_CENTS.sub(lambda found: with_cents(*found.groups()), text)


def letters_and_digits(text: str) -> str:
    """Reduce a text to its letters and digits, without case or accents."""
    if text.isascii():  # bytes are several times quicker than the regular expression
        return text.encode().translate(None, _NOT_ALPHANUMERIC_ASCII).lower().decode()
    return _NOT_ALPHANUMERIC.sub("", unicodedata.normalize("NFKD", text).casefold())


def tokens(text: str) -> list[str]:
    """Split a text into lower-case words."""
    return _WORD.findall(text.casefold())


def comparison_key(value: object) -> object:
    """Return a key that is equal for values that differ only in case, spacing and punctuation."""
    if isinstance(value, list):
        return tuple(map(comparison_key, value))
    return (letters_and_digits(value) or value) if isinstance(value, str) else value
