"""Decide how an element is written in Markdown: as a block, inline, as a leaf or not at all.

`walk.py` asks for every element. For `<span class="old-price">` the answer is "inline, and struck
through".
"""

from enum import Enum, auto

from msgspec import Struct
from selectolax.lexbor import LexborNode

from extraction_pipeline.markdown.line_text import EDGE, SOFT_EDGE
from extraction_pipeline.page import hides_content, strikes_content
from extraction_pipeline.page.content.regions import may_open_a_region
from extraction_pipeline.page.dom.elements import Attributes, is_named, spell_out
from extraction_pipeline.page.dom.styles import style_of


def _tags(names: str) -> frozenset[str]:
    return frozenset(names.split())


HEADINGS = _tags("h1 h2 h3 h4 h5 h6")
_SPACED = HEADINGS | _tags("blockquote dl hr ol p table ul")
_WITH_SYNTAX = HEADINGS | _tags("blockquote dd dt li table td th tr")
_SECTIONS = _tags("article blockquote figure li main section td")
_BOXES = _tags(
    "address aside body caption center details dialog div fieldset figcaption footer form header "
    "legend menu nav summary tbody tfoot thead"
)
_BLOCKS = _SPACED | _WITH_SYNTAX | _SECTIONS | _BOXES
_EMPHASIS = _tags("abbr b bdi code em font i mark q strong sub u wbr")
_LEAVES = _tags("br img input pre select")
_NOT_TEXT = _tags(
    "audio canvas datalist embed iframe link map meta object rp rt svg textarea video"
)
_MAX_CACHED = 20_000
_MAX_CACHED_LENGTH = 500  # characters of class and style; a style may embed an image


class Display(Enum):
    """Say whether an element is skipped, or written as a leaf, inline or as a block."""

    NONE = auto()
    LEAF = auto()  # written at once, without a look at its children
    INLINE = auto()
    BLOCK = auto()


class ElementTraits(Struct, frozen=True, gc=False):
    """Describe how an element is written in Markdown."""

    tag: str
    display: Display
    first_class: str = ""
    struck: bool = False
    # The placeholder that is written at both ends of an inline element, and may become a space.
    # SOFT_EDGE is for emphasis, which may stand inside a word.
    edge: str = EDGE
    spaced: bool = False  # has blank lines around it
    has_syntax: bool = False  # such as the "- " of a list item
    may_be_left_out: bool = False  # its tag or class suggests a menu or the like


# A cache. A site's pages have thousands of elements, but only a few hundred combinations of tag,
# class and style.
_traits_cache: dict[tuple[object, ...], ElementTraits] = {}


def traits_of(node: LexborNode, attributes: Attributes) -> ElementTraits:
    """Return an element's traits, cached by all that they depend on."""
    classes = attributes.get("class")
    style = style_of(node, attributes)
    # An attribute such as `data-strike="true"` may be all that sets a former price apart.
    is_flagged = "true" in attributes.values() and strikes_content(node)
    key = (node.tag, classes, style, "hidden" in attributes, is_flagged)
    traits = _traits_cache.get(key)
    if traits is None:
        traits = _compute_traits(node, node.tag or "", classes or "")
        if len(_traits_cache) >= _MAX_CACHED:
            _traits_cache.clear()
        if len(classes or "") + len(style or "") <= _MAX_CACHED_LENGTH:
            _traits_cache[key] = traits
    return traits


def _compute_traits(node: LexborNode, tag: str, classes: str) -> ElementTraits:
    if tag in _NOT_TEXT or hides_content(node):
        return ElementTraits(tag, Display.NONE)
    if tag in _LEAVES:
        return ElementTraits(tag, Display.LEAF)
    # Assume that CSS strikes through a class such as "old-price". The test for "rice" is a quick
    # filter that matches both "price" and "Price".
    struck = strikes_content(node) or (
        "rice" in classes and is_named(spell_out(classes), "former_price_markup")
    )
    if tag not in _BLOCKS:
        return ElementTraits(
            tag, Display.INLINE, struck=struck, edge=SOFT_EDGE if tag in _EMPHASIS else EDGE
        )
    return ElementTraits(
        tag,
        Display.BLOCK,
        first_class=classes.partition(" ")[0],
        struck=struck,
        spaced=tag in _SPACED,
        has_syntax=tag in _WITH_SYNTAX,
        may_be_left_out=may_open_a_region(tag, classes),
    )
