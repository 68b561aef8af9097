"""What one card says of itself. `groups` finds the cards, and the fast path knows them already."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from selectolax.lexbor import LexborNode

from extraction_pipeline.lexicon import Lexicon
from extraction_pipeline.page.markup import is_named, link_target, names_in
from extraction_pipeline.page.text import marked_text, squash
from extraction_pipeline.page.visibility import hides

DESCRIBING = ("title", "alt", "aria-label", "data-name", "data-title")
_CUT = re.compile(r"(.+?)\s*(?:\.\.\.?|…)")
_MAX_TEXTS = 80  # of a card


def is_sponsored(card: LexborNode, lexicon: Lexicon, texts: Sequence[str] | None = None) -> bool:
    """`texts` are the card's, from a caller that has them at hand."""
    attributes = card.attributes
    flags = (value for name, value in attributes.items() if "sponsored" in name)
    if is_named(names_in(attributes), "advert_markup") or {None, "", "1", "true"} & {*flags}:
        return True
    rels = (link.attrs.get("rel") or "" for link in card.css("a[href]") if link_target(link))
    if "sponsored" in next(rels, "") and all("sponsored" in rel for rel in rels):
        return True
    says_so = lexicon["sponsored"]
    if texts is None:
        is_said = says_so.search(card.text(separator=" ").lower())
        texts = re.split(r"[\0\n]", marked_text(card, hides)) if is_said else []
    return 1 < len(texts) < _MAX_TEXTS and any(says_so.fullmatch(t.strip().lower()) for t in texts)


def is_cut(text: str) -> bool:
    return text.endswith(("..", "…"))


def whole_text(text: str, descriptions: Iterable[str]) -> str:
    """A text that ends in an ellipsis, as one of its card's descriptions has it."""
    if not is_cut(text) or not (cut := _CUT.fullmatch(text)) or not (start := squash(cut[1])):
        return text
    inner = []
    for whole in descriptions:
        if squash(whole).startswith(start) and squash(whole) != start and not is_cut(whole):
            return whole
        if (place := whole.find(cut[1])) > 0 and not is_cut(whole):
            inner.append(whole[place:])
    # As in "Picture of ...".
    return min((each for each in inner if squash(each) != start), key=len, default=text)


def descriptions_of(node: LexborNode, card: LexborNode) -> Iterator[str]:
    """Each `title` and `alt` in a card, with those of one node first."""
    described = ", ".join(f"[{name}]" for name in DESCRIBING)
    for each in islice((*(node.parent or node).css(described), *card.css(described)), _MAX_TEXTS):
        yield from (" ".join((each.attrs.get(name) or "").split()) for name in DESCRIBING)
