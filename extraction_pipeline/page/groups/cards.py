"""Judge a single card of a list: whether it is an advert or a recommendation, and its full title.

The list finder and the selectors both use this, so that they keep the same cards. A card marked
"Sponsored" is no record. A title shown as "A very long na…" is completed from the `title` or `alt`
of an element in its card.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import filterfalse, islice, pairwise

from selectolax.lexbor import LexborNode

from extraction_pipeline.common.lexicon import Lexicon
from extraction_pipeline.page.dom.elements import (
    is_named,
    letters_and_digits,
    link_target,
    marked_text,
    names_in,
    neighbour,
    self_and_ancestors,
)
from extraction_pipeline.page.dom.visibility import hides_content

# Attributes that may spell out a card's full title.
DESCRIBING = ("title", "alt", "aria-label", "data-name", "data-title")
_CUT = re.compile(r"(.+?)\s*(?:\.\.\.?|…)")  # "A very long na…"
_MAX_TEXTS = 80  # the most texts, or elements, of a card that are examined
_MARKS = " *·•|ⓘℹ️[]()"  # what may stand around the word "Sponsored"
# A caption such as "Recommended" is looked for before a card and its ancestors, this many in all.
_CAPTION_LEVELS = 3
_MAX_CAPTION_LENGTH = 80
# An element that has one of these inside it is no caption.
_NO_CAPTION = "a, button, select, img, :is(div, ul):empty"


def is_sponsored(card: LexborNode, lexicon: Lexicon, texts: Sequence[str] | None = None) -> bool:
    """Return True if a card is marked as an advert. A caller may pass its `texts` if at hand."""
    attributes = card.attributes
    flags = (value for name, value in attributes.items() if "sponsored" in name)
    is_flagged = any(value in (None, "", "1", "true") for value in flags)
    if is_flagged or is_named(names_in(attributes), "advert_markup"):
        return True
    rels = (link.attrs.get("rel") or "" for link in card.css("a[href]") if link_target(link))
    # The card has a link, and all of its links have rel="sponsored".
    if "sponsored" in next(rels, "") and all("sponsored" in rel for rel in rels):
        return True
    says_so = lexicon["sponsored"]
    for badge in card.css("img[alt], [aria-label]")[:_MAX_TEXTS]:
        label = badge.attrs.get("aria-label") or badge.attrs.get("alt") or ""
        if says_so.fullmatch(label.lower()):
            return True
    if texts is None:
        is_said = says_so.search(card.text(separator=" ").lower())
        # `marked_text` puts a null character or a newline between the texts of two elements.
        texts = re.split(r"[\0\n]", marked_text(card, hides_content)) if is_said else []
    # One text must be just the word, and the card must have some other text too.
    return 1 < len(texts) < _MAX_TEXTS and any(
        says_so.fullmatch(t.strip(_MARKS).lower()) for t in texts
    )


def recommended_cards(cards: Sequence[LexborNode], lexicon: Lexicon) -> set[int]:
    """Return the `mem_id` of trailing cards that stand under words such as "Recommended".

    `Regions` recognizes such a box only by a heading or a class. Between the cards of a list, a
    plain caption is enough.
    """
    found: set[int] = set()
    in_the_list: set[int] = set()  # the recommended cards that are siblings of the list's own
    # Both are decided at each break in the run of cards, and hold until the next break. `is_apart`
    # says that the cards after the break have another parent than the one before it.
    is_recommended = is_apart = False
    for before, card in pairwise(cards):
        previous = neighbour(card, "prev")
        if previous is None or previous.mem_id != before.mem_id:
            captions = _captions(card, before)
            is_recommended = any(lexicon["shelf_heading"].match(text) for text in captions)
            is_apart = _parent_id(card) != _parent_id(before)
        if is_recommended:
            (found if is_apart else in_the_list).add(card.mem_id)
    # If those are over half of all cards, the box was empty and the list just continues.
    return found | in_the_list if 2 * len(in_the_list) <= len(cards) else found


def _parent_id(node: LexborNode) -> int | None:
    return None if node.parent is None else node.parent.mem_id


def _captions(card: LexborNode, before: LexborNode) -> Iterator[str]:
    """Yield the short texts between two cards, and the `aria-label` of boxes that start there."""
    # `mem_id` identifies a node. Whatever holds the earlier card is not between the two.
    around = {node.mem_id for node in self_and_ancestors(before)}
    for level, node in enumerate(islice(self_and_ancestors(card), _CAPTION_LEVELS)):
        if node.mem_id in around:
            return
        if level:  # an ancestor, and not the card itself
            yield (node.attrs.get("aria-label") or "").lower()
        if (caption := neighbour(node, "prev")) and caption.mem_id not in around:
            text = " ".join(caption.text().lower().split())
            # An empty element in it is a placeholder for cards that a script will load.
            if len(text) <= _MAX_CAPTION_LENGTH and not caption.css_first(_NO_CAPTION):
                yield text


def is_truncated(text: str) -> bool:
    """Return True if a text ends in an ellipsis."""
    return text.endswith(("..", "…"))


def complete_truncated_text(text: str, descriptions: Iterable[str]) -> str:
    """Complete a text that ends in an ellipsis, if one of its card's descriptions has it whole."""
    cut = _CUT.fullmatch(text) if is_truncated(text) else None
    if not cut or not (start := letters_and_digits(cut[1])):
        return text
    inner = []
    for whole in filterfalse(is_truncated, descriptions):
        letters = letters_and_digits(whole)
        if letters.startswith(start) and letters != start:
            return whole
        # The full text may start inside a description, as in alt="Picture of <title>".
        if (place := whole.find(cut[1])) > 0 and letters_and_digits(whole[place:]) != start:
            inner.append(whole[place:])
    return min(inner, key=len, default=text)


def descriptions_of(node: LexborNode, card: LexborNode) -> Iterator[str]:
    """Yield the `title`, `alt` and similar attributes in a card, those near `node` first."""
    described = ", ".join(f"[{name}]" for name in DESCRIBING)
    for each in islice((*(node.parent or node).css(described), *card.css(described)), _MAX_TEXTS):
        yield from (" ".join((each.attrs.get(name) or "").split()) for name in DESCRIBING)
