"""Collect every sum of money that a page shows, with its currency and its role."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from operator import attrgetter
from typing import Protocol

from propcache import cached_property
from selectolax.lexbor import LexborNode

from extraction_pipeline.common.values import Locale, same_currency
from extraction_pipeline.page.content.amount_parsing import (
    BESIDE,
    OFFERS,
    Amount,
    Cue,
    PriceRole,
    offer_cue,
    read_amounts,
)
from extraction_pipeline.page.content.labels import MAX_LABEL_LENGTH
from extraction_pipeline.page.dom.outline import Element, Outline, read_outline
from extraction_pipeline.page.dom.visibility import is_hidden
from extraction_pipeline.page.parsed_page import ParsedPage

_SURROUNDINGS = range(120, 1500)  # characters that `at` reads around a node
_LIST_ITEMS = 8  # a node with this many nearby siblings of its own tag counts as a list item

# "20%", but not "20% VAT".
_PERCENTAGE = re.compile(r"(?<![\d.,])(\d\d?) ?%(?! ?(?:vat|mwst|tva|iva|btw))", re.IGNORECASE)


class TextRange(Protocol):
    """Cover a run of an outline's texts, as an element, a row or a cell does."""

    @property
    def start(self) -> int:
        """Return the position of the first text."""

    @property
    def end(self) -> int:
        """Return the position after the last text."""


class Amounts:
    """Find a page's amounts and their roles, in the whole page or around one node."""

    def __init__(self, page: ParsedPage) -> None:
        self._page = page
        self._local: dict[tuple[int, int, bool], tuple[Outline, list[Amount]]] = {}
        self._lengths: dict[int, int] = {}

    def __iter__(self) -> Iterator[Amount]:
        return iter(self.all)

    @cached_property
    def all(self) -> list[Amount]:
        """Return the visible amounts, in page order."""
        return find_amounts(self._page.outline, self._page.locale)

    def inside(self, element: TextRange) -> list[Amount]:
        """Return the amounts in a part of the page's outline."""
        return _amounts_between(self.all, element.start, element.end)

    def beside(self, amount: Amount) -> list[Amount]:
        """Return the other amounts of the same item. `amount` is one of `all`."""
        return _nearby_amounts(self._page.outline, self.all, amount)

    def at(self, node: LexborNode) -> list[Amount]:
        """Return the amounts in a node, even a hidden one. Only its surroundings are read."""
        outline, amounts = self._read_around(node)
        element = outline.element_of(node if node.is_element_node else node.parent)
        return _amounts_between(amounts, element.start, element.end) if element else []

    def around(self, node: LexborNode) -> list[Amount]:
        """Return the amounts in a node, and then the others of the same item."""
        outline, amounts = self._read_around(node)
        own = self.at(node)
        others = (other for amount in own for other in _nearby_amounts(outline, amounts, amount))
        return list(dict.fromkeys([*own, *others]))

    def _read_around(self, node: LexborNode) -> tuple[Outline, list[Amount]]:
        """Return a cached outline of a node's surroundings, with the amounts in it."""
        root, branch, levels = node, node, 0
        while (parent := root.parent) is not None and parent.is_element_node:
            is_enough = self._length(root) >= _SURROUNDINGS.start
            if levels and (is_enough or (levels > 1 and self._length(parent) > _SURROUNDINGS.stop)):
                break
            root, branch, levels = parent, root, levels + 1
        is_large = levels > 0 and self._length(root) > _SURROUNDINGS.stop
        near = self._neighbours(branch) if is_large else None
        hidden = is_hidden(node)
        if (key := (root.mem_id, branch.mem_id if near else 0, hidden)) not in self._local:
            outline = read_outline(root, with_hidden=hidden, children=near)
            self._local[key] = outline, find_amounts(outline, self._page.locale)
        return self._local[key]

    def _neighbours(self, node: LexborNode) -> tuple[LexborNode, LexborNode] | None:
        """Return the first and last sibling that count as the node's surroundings.

        None for an item of a list: each will be asked about, so the list is read once, whole.
        """
        ends, alike = [], 0
        for direction in ("prev", "next"):
            end = node
            for end in self._siblings_near(node, direction):
                alike += end.tag == node.tag
                if alike >= _LIST_ITEMS:
                    return None
            ends.append(end)
        return ends[0], ends[1]

    def _siblings_near(self, node: LexborNode, direction: str) -> Iterator[LexborNode]:
        room = _SURROUNDINGS.stop / 2
        while (node := getattr(node, direction)) and (room := room - self._length(node)) > 0:
            yield node
            room -= 1  # so that a run of empty siblings also ends the loop

    def _length(self, node: LexborNode) -> int:
        if node.mem_id not in self._lengths:
            self._lengths[node.mem_id] = len(node.text(strip=True))
        return self._lengths[node.mem_id]


def find_amounts(outline: Outline, locale: Locale) -> list[Amount]:
    """Return an outline's amounts, each with a role that also depends on the sums beside it."""
    amounts = read_amounts(outline, locale)
    captions = [_caption_cue(outline, amounts, amount, locale) for amount in amounts]
    for amount, caption in zip(amounts, captions, strict=True):
        amount.cue = caption or amount.cue
    for amount in amounts:
        amount.role = _role(outline, amounts, amount)
    return amounts


def _caption_cue(
    outline: Outline, amounts: list[Amount], amount: Amount, locale: Locale
) -> Cue | None:
    """Return the caption of a block that holds one way to buy, such as "Subscribe and save"."""
    if amount.cue and amount.cue.role is not PriceRole.CURRENT:
        return None
    if locale.lexicon["current_price"].search(amount.label):
        return None
    block = amount.element
    for element in amount.element.upwards(6, 2 * BESIDE):
        others = _amounts_between(amounts, element.start, element.end)
        if any(other is not amount and _may_be_current(other) for other in others):
            break
        block = element
    for text in reversed(outline.texts[max(block.start, amount.position - 3) : amount.position]):
        is_caption = len(text.text) <= MAX_LABEL_LENGTH and text.element.tag not in ("a", "h1")
        if is_caption and (cue := offer_cue(text.text.lower(), locale.lexicon)):
            return cue
    return None


def _may_be_current(amount: Amount) -> bool:
    return amount.cue is None or amount.cue.role is PriceRole.CURRENT


def _role(outline: Outline, amounts: list[Amount], amount: Amount) -> PriceRole:
    """Decide an amount's role from its own cue and the prices beside it."""
    cue = amount.cue
    if cue and not cue.is_relative:
        is_undercut = cue.role is PriceRole.CURRENT and _is_undercut(outline, amounts, amount)
        return PriceRole.FORMER if is_undercut else cue.role
    is_offer = cue is not None and cue.role in OFFERS
    others = _nearby_amounts(outline, amounts, amount, 4 * BESIDE if is_offer else BESIDE)
    prices = [other for other in others if _may_be_current(other) and not other.is_in_sentence]
    lower = [other for other in prices if other.number < amount.number]
    if cue is None:
        is_replaced = any(
            other.cue or _is_discount(outline, other, amount, others) for other in lower
        )
        return PriceRole.FORMER if is_replaced else PriceRole.CURRENT
    if cue.role is PriceRole.FORMER:
        # A regular price that was reduced is not today's, even if the lower one is struck too.
        was_reduced = any(
            other.cue == Cue(PriceRole.FORMER) and other.number < amount.number
            for other in others
            if other.position == amount.position + 1
        )
        return cue.role if lower or was_reduced else PriceRole.CURRENT
    prices += [o for o in others if o.cue and o.cue.is_relative and o.cue.role is PriceRole.FORMER]
    is_apart = any(other.value != amount.value for other in prices)
    return cue.role if is_apart else PriceRole.CURRENT


def _is_undercut(outline: Outline, amounts: list[Amount], amount: Amount) -> bool:
    """Return True for the middle of "$120 $90 Sale: $85", which only its class calls current."""
    return not amount.label and any(
        other.label and other.cue == amount.cue and other.number < amount.number
        for other in _nearby_amounts(outline, amounts, amount, 1)
        if other.position >= amount.position
    )


def _is_discount(outline: Outline, lower: Amount, higher: Amount, others: list[Amount]) -> bool:
    """Return True if a nearby "-20%" or "Save $5" fits the difference between two prices.

    This reveals a former price that only a style sheet strikes out.
    """
    if abs(lower.position - higher.position) > 3:
        return False
    difference = higher.number - lower.number
    savings = (other for other in others if other.cue and other.cue.role is PriceRole.SAVING)
    if any(round(saving.number - difference, 2) == 0 for saving in savings):
        return True
    near = outline.texts[max(lower.position - 8, 0) : lower.position + 5]
    saved = 100 * difference / higher.number
    percentages = (int(number) for text in near for number in _PERCENTAGE.findall(text.text))
    return saved > 1 and any(abs(percentage - saved) < 1 for percentage in percentages)


def _starts_with_bare_amount(element: Element, amounts: list[Amount]) -> bool:
    return any(
        not each.label for each in _amounts_between(amounts, element.start, element.start + 1)
    )


def _amounts_between(amounts: list[Amount], start: int, end: int) -> list[Amount]:
    first, last = (bisect_left(amounts, at, key=attrgetter("position")) for at in (start, end))
    return amounts[first:last]


def _nearby_amounts(
    outline: Outline, amounts: list[Amount], amount: Amount, reach: int = BESIDE
) -> list[Amount]:
    """Return the nearby amounts in the same currency that do not belong to another item."""

    def is_item(branch: Element) -> bool:
        # A theme may set the sums themselves as headings, for their size.
        headings = outline.inside(branch, "heading", 3) if reach <= BESIDE else []
        is_headed = any(not _starts_with_bare_amount(each, amounts) for each in headings)
        return bool(is_headed or outline.inside(branch, "image", 1)) or any(
            link.size for link in outline.links_in(branch)
        )

    def is_of_another_item(other: Amount) -> bool:
        if amount.element.holds(other.element) or other.element.holds(amount.element):
            return False
        return is_item(amount.element.branch_apart_from(other.element)) and is_item(
            other.element.branch_apart_from(amount.element)
        )

    near = _amounts_between(amounts, amount.position - reach, amount.position + reach + 1)
    return [
        other
        for other in near[: 4 * reach]
        if other is not amount and same_currency(other.currency, amount.currency)
        if not is_of_another_item(other)
    ]
