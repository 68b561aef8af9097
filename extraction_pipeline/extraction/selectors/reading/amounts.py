"""Telling today's price from the other amounts that stand around it."""

from collections.abc import Iterator
from functools import lru_cache

from selectolax.lexbor import LexborNode

from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.extraction.selectors.vocabulary import (
    FORMER_WORDS,
    SALE_WORDS,
    SIDE_AMOUNT_WORDS,
)
from extraction_pipeline.page import hides, strikes
from extraction_pipeline.page.text import marked_text, spell_out

STRUCK, HIDDEN, FORMER, SIDE = "struck", "hidden", "former", "side"
OUTDATED = frozenset({STRUCK, HIDDEN, FORMER})
# How far above an amount the markup that qualifies it is looked for.
LEVELS = 3
# Longer text around an amount is a sentence, not its caption.
LONGEST_CAPTION = 60
# An amount with no more letters than this, as in "Sale price", stands by itself.
BARE_LETTERS = 16


def own_flags(node: LexborNode) -> set[str]:
    """What an element's own markup says against its amount being the price."""
    flags = set()
    if strikes(node):
        flags.add(STRUCK)
    if hides(node):
        flags.add(HIDDEN)
    return flags | _named_flags(node.attributes.get("class") or "")


@lru_cache(maxsize=4096)
def _named_flags(classes: str) -> frozenset[str]:
    flags = set()
    for name in classes.split():
        words = spell_out(name)
        is_about_price = "price" in words or (" " not in words and words != "list")
        if is_about_price and FORMER_WORDS.search(words):
            flags.add(FORMER)
        if is_about_price and SIDE_AMOUNT_WORDS.search(words):
            flags.add(SIDE)
    return frozenset(flags)


def flags_of(node: LexborNode, text: str) -> set[str]:
    """The same for the amount `text`, with the elements and the words around it."""
    flags: set[str] = set()
    current: LexborNode | None = node
    for _ in range(LEVELS):
        if current is None or not current.is_element_node:
            break
        flags |= own_flags(current)
        current = current.parent
    caption = _caption(node, text)
    if FORMER_WORDS.search(caption):
        flags.add(FORMER)
    if SIDE_AMOUNT_WORDS.search(caption):
        flags.add(SIDE)
    return flags


def _caption(node: LexborNode, text: str) -> str:
    around = node.parent.text(deep=False).strip() if node.parent is not None else ""
    # Words beside another amount belong to that one.
    parts = [text] if any(map(str.isdigit, around)) else [text, around]
    return " ".join(spell_out(part) for part in parts if len(part) <= LONGEST_CAPTION)


def tolerated_flags(target: TargetField) -> frozenset[str]:
    """The flags that a field is meant to have, such as a list price's strike-through."""
    declared = spell_out(f"{target.name} {target.field.selector or ''}")
    tolerated = set(target.profile.flags) if target.profile else {HIDDEN, FORMER, SIDE}
    if not target.field.datatype.is_money:
        tolerated |= {FORMER, SIDE}  # the words that discredit a price may be a number's unit
    if FORMER_WORDS.search(declared) or "s" in declared.split():
        tolerated |= {STRUCK, FORMER}
    if SIDE_AMOUNT_WORDS.search(declared):
        tolerated.add(SIDE)
    return frozenset(tolerated)


def current_text(node: LexborNode, tolerated: frozenset[str]) -> str:
    """An element's text without the amounts in it that no longer hold."""
    return marked_text(node, lambda inner: bool(own_flags(inner) - tolerated))


def neighbours(outdated: LexborNode) -> Iterator[LexborNode]:
    """The bare amounts right after and right before an outdated one, nearest first."""
    size = len(outdated.text(strip=True))
    node = outdated
    for _ in range(LEVELS):
        for direction in ("next", "prev"):
            sibling = getattr(node, direction)
            while sibling is not None and not any(map(str.isdigit, sibling.text())):
                sibling = getattr(sibling, direction)
            if sibling is not None and _is_bare(sibling.text(strip=True)):
                yield sibling
        if (parent := node.parent) is None or len(parent.text(strip=True)) > size + BARE_LETTERS:
            return
        node = parent


def _is_bare(text: str) -> bool:
    return len(text) <= LONGEST_CAPTION and sum(map(str.isalpha, text)) <= BARE_LETTERS


def looks_of(node: LexborNode, text: str) -> str:
    """An element's classes and words: what sets it apart from another amount of the same markup."""
    classes = [each.attributes.get("class") or "" for each in (node.parent or node, node)]
    return "|".join(part[:LONGEST_CAPTION] for part in (*classes, spell_out(text)))


def is_for_former_price(target: TargetField) -> bool:
    flags = target.profile.flags if target.profile else []
    return STRUCK in flags or bool(FORMER_WORDS.search(spell_out(target.name)))


def is_named_sale(node: LexborNode) -> bool:
    return bool(SALE_WORDS.search(spell_out(f"{node.tag} {node.attributes.get('class') or ''}")))
