"""Judges a single card of a list: whether it is an advert or a recommendation, and its full
title.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise

from selectolax.lexbor import LexborNode

from extraction_pipeline.common.lexicon import Lexicon
from extraction_pipeline.page.dom.elements import letters_and_digits, marked_text
from extraction_pipeline.page.dom.elements_markup import is_named, link_target, names_in, neighbour
from extraction_pipeline.page.dom.visibility_visibility import hides_content

DESCRIBING = ("title", "alt", "aria-label", "data-name", "data-title")
_CUT = re.compile(r"(.+?)\s*(?:\.\.\.?|…)")
_MAX_TEXTS = 80  # of a card
_MARKS = " *·•|ⓘℹ️[]()"
_SHELF_LEVELS = 3  # from a card up to the element that its shelf's caption stands before
_MAX_CAPTION_LENGTH = 80
_NO_CAPTION = "a, button, select, img, :is(div, ul):empty"


def is_sponsored(card: LexborNode, lexicon: Lexicon, texts: Sequence[str] | None = None) -> bool:
    """Return True if a card is marked as an advert. A caller may pass its `texts` if at hand."""
    attributes = card.attributes
    flags = (value for name, value in attributes.items() if "sponsored" in name)
    if is_named(names_in(attributes), "advert_markup") or {None, "", "1", "true"} & {*flags}:
        return True
    rels = (link.attrs.get("rel") or "" for link in card.css("a[href]") if link_target(link))
    if "sponsored" in next(rels, "") and all("sponsored" in rel for rel in rels):
        return True
    says_so = lexicon["sponsored"]
    for badge in card.css("img[alt], [aria-label]")[:_MAX_TEXTS]:
        if says_so.fullmatch(
            (badge.attrs.get("aria-label") or badge.attrs.get("alt") or "").lower()
        ):
            return True
    if texts is None:
        is_said = says_so.search(card.text(separator=" ").lower())
        texts = re.split(r"[\0\n]", marked_text(card, hides_content)) if is_said else []
    return 1 < len(texts) < _MAX_TEXTS and any(
        says_so.fullmatch(t.strip(_MARKS).lower()) for t in texts
    )


def recommended_cards(cards: Sequence[LexborNode], lexicon: Lexicon) -> set[int]:
    """Return the `mem_id` of trailing cards that stand under words such as "Recommended".

    `regions` knows a shelf by its heading or its name. Between cards, plain words tell as much.
    """
    found: set[int] = set()
    in_the_list: set[int] = set()  # the ones that no element sets apart
    is_shelved = is_apart = False
    for before, card in pairwise(cards):
        previous = neighbour(card, "prev")
        if previous is None or previous.mem_id != before.mem_id:
            captions = _captions(card, before)
            is_shelved = any(lexicon["shelf_heading"].match(text) for text in captions)
            is_apart = _parent_id(card) != _parent_id(before)
        if is_shelved:
            (found if is_apart else in_the_list).add(card.mem_id)
    # With more of them than of the others, the list merely goes on after a shelf that is empty.
    return found | in_the_list if 2 * len(in_the_list) <= len(cards) else found


def _parent_id(node: LexborNode) -> int | None:
    return None if node.parent is None else node.parent.mem_id


def _captions(card: LexborNode, before: LexborNode) -> Iterator[str]:
    """Yield the short texts between two cards, and the spoken names of what opens there."""
    around = {node.mem_id for node in _upwards(before)}
    for level, node in enumerate(islice(_upwards(card), _SHELF_LEVELS)):
        if node.mem_id in around:
            return
        if level:
            yield (node.attrs.get("aria-label") or "").lower()
        if (caption := neighbour(node, "prev")) and caption.mem_id not in around:
            text = " ".join(caption.text().lower().split())
            # An empty element in it is the place of cards that a script will bring.
            if len(text) <= _MAX_CAPTION_LENGTH and not caption.css_first(_NO_CAPTION):
                yield text


def _upwards(node: LexborNode | None) -> Iterator[LexborNode]:
    while node is not None and node.is_element_node:
        yield node
        node = node.parent


def is_truncated(text: str) -> bool:
    """Return True if a text ends in an ellipsis."""
    return text.endswith(("..", "…"))


def complete_truncated_text(text: str, descriptions: Iterable[str]) -> str:
    """Complete a text that ends in an ellipsis, if one of its card's descriptions has it whole."""
    if (
        not is_truncated(text)
        or not (cut := _CUT.fullmatch(text))
        or not (start := letters_and_digits(cut[1]))
    ):
        return text
    inner = []
    for whole in descriptions:
        if (
            letters_and_digits(whole).startswith(start)
            and letters_and_digits(whole) != start
            and not is_truncated(whole)
        ):
            return whole
        if (place := whole.find(cut[1])) > 0 and not is_truncated(whole):
            inner.append(whole[place:])
    # As in "Picture of ...".
    return min((each for each in inner if letters_and_digits(each) != start), key=len, default=text)


def descriptions_of(node: LexborNode, card: LexborNode) -> Iterator[str]:
    """Yield the `title`, `alt` and similar attributes in a card, those near `node` first."""
    described = ", ".join(f"[{name}]" for name in DESCRIBING)
    for each in islice((*(node.parent or node).css(described), *card.css(described)), _MAX_TEXTS):
        yield from (" ".join((each.attrs.get(name) or "").split()) for name in DESCRIBING)
