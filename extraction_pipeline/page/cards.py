"""What one card of a list says of itself. It needs no outline, so the fast path can ask."""

import re
from collections.abc import Iterator
from itertools import islice

from selectolax.lexbor import LexborNode

from extraction_pipeline.lexicon import Lexicon
from extraction_pipeline.page.markup import is_named, link_target, names_in
from extraction_pipeline.page.text import marked_text, squash
from extraction_pipeline.page.visibility import hides

DESCRIBING = ("title", "alt", "aria-label", "data-name", "data-title")
_CUT = re.compile(r"(.+?)\s*(?:\.\.\.?|…)")
_MAX_TEXTS = 80  # of a card


def is_sponsored(card: LexborNode, lexicon: Lexicon) -> bool:
    attributes = card.attributes
    flags = (value for name, value in attributes.items() if "sponsored" in name)
    if is_named(names_in(attributes), "advert_markup") or {None, "", "1", "true"} & {*flags}:
        return True
    links = [link for link in card.css("a[href]") if link_target(link)]
    if links and all("sponsored" in (link.attrs.get("rel") or "") for link in links):
        return True
    says_so = lexicon["sponsored"]
    if not says_so.search(card.text(separator=" ").lower()):
        return False
    texts = re.split(r"[\0\n]", marked_text(card, hides).lower())
    return 1 < len(texts) < _MAX_TEXTS and any(says_so.fullmatch(text.strip()) for text in texts)


def is_cut(text: str) -> bool:
    return text.endswith(("..", "…"))


def whole_text(text: str, node: LexborNode, card: LexborNode) -> str:
    """A text that ends in an ellipsis, as a `title` or an `alt` in its card has it."""
    if not is_cut(text) or not (cut := _CUT.fullmatch(text)) or not (start := squash(cut[1])):
        return text
    for whole in _descriptions(node, card):
        if squash(whole).startswith(start) and squash(whole) != start and not is_cut(whole):
            return whole
    return text


def _descriptions(node: LexborNode, card: LexborNode) -> Iterator[str]:
    """The node's own come first."""
    described = ", ".join(f"[{name}]" for name in DESCRIBING)
    for each in islice((*(node.parent or node).css(described), *card.css(described)), _MAX_TEXTS):
        yield from (" ".join((each.attrs.get(name) or "").split()) for name in DESCRIBING)
