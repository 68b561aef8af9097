"""Collect every sum of money that a page shows, each with its currency and its role.

Readers ask `page.amounts`, so that they all agree on which sum is today's price. For
`<s>$39</s> <b>$24.90</b> + $5 delivery` it gives 39.00 as FORMER, 24.90 as CURRENT and 5.00 as
SHIPPING.

A "cue" is the role that a sum's own words or markup suggest. A "relative" cue, such as that of
"Regular price", holds only beside another price. Positions and distances count the visible text
nodes ("texts") of an outline, and BESIDE is the distance within which two sums are neighbours.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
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

# `at` reads an ancestor of its node that has between these many characters, if there is one.
_MIN_SURROUNDINGS, _MAX_SURROUNDINGS = 120, 1500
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
        # Caches by `mem_id`. An excerpt's key is (its root, the child around which it is cut or
        # else 0, whether it includes hidden text).
        self._by_excerpt: dict[tuple[int, int, bool], _OutlineAmounts] = {}
        self._by_node: dict[int, _OutlineAmounts] = {}
        self._lengths: dict[int, int] = {}

    def __iter__(self) -> Iterator[Amount]:
        return iter(self.all)

    @property
    def all(self) -> list[Amount]:
        """Return the visible amounts, in page order."""
        return self._whole.all

    def inside(self, element: TextRange) -> list[Amount]:
        """Return the amounts in a part of the page's outline."""
        return self._whole.between(element.start, element.end)

    def beside(self, amount: Amount) -> list[Amount]:
        """Return the other amounts of the same item. `amount` is one of `all`."""
        return self._whole.beside(amount)

    def at(self, node: LexborNode) -> list[Amount]:
        """Return the amounts in a node, even a hidden one. Only its surroundings are read."""
        near = self._surroundings(node)
        element = near.outline.element_of(node if node.is_element_node else node.parent)
        return near.between(element.start, element.end) if element else []

    def around(self, node: LexborNode) -> list[Amount]:
        """Return the amounts in a node, and then the others of the same item."""
        own = self.at(node)
        others = (other for amount in own for other in self._surroundings(node).beside(amount))
        return list(dict.fromkeys([*own, *others]))

    @cached_property
    def _whole(self) -> "_OutlineAmounts":
        return _OutlineAmounts(self._page.outline, self._page.locale)

    def _surroundings(self, node: LexborNode) -> "_OutlineAmounts":
        """Return the amounts in an excerpt of the page that holds a node and the words near it."""
        if node.mem_id in self._by_node:
            return self._by_node[node.mem_id]
        # Climb at least one level, until there is enough text. After two, stop short of an ancestor
        # with too much. If the root is too large anyway, read only the children near the node.
        root, child, levels = node, node, 0
        while (parent := root.parent) is not None and parent.is_element_node:
            if levels and self._length(root) >= _MIN_SURROUNDINGS:
                break
            if levels > 1 and self._length(parent) > _MAX_SURROUNDINGS:
                break
            root, child, levels = parent, root, levels + 1
        is_large = levels > 0 and self._length(root) > _MAX_SURROUNDINGS
        siblings = self._neighbours(child) if is_large else None
        hidden = is_hidden(node)
        key = (root.mem_id, child.mem_id if siblings else 0, hidden)
        if key not in self._by_excerpt:
            outline = read_outline(root, with_hidden=hidden, children=siblings)
            self._by_excerpt[key] = _OutlineAmounts(outline, self._page.locale)
        self._by_node[node.mem_id] = self._by_excerpt[key]
        return self._by_excerpt[key]

    def _neighbours(self, node: LexborNode) -> tuple[LexborNode, LexborNode] | None:
        """Return the first and last sibling that count as the node's surroundings.

        Return None for an item of a list. The caller will ask about the other items too, so it is
        quicker to read the whole list once.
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
        room = _MAX_SURROUNDINGS / 2
        while (node := getattr(node, direction)) and (room := room - self._length(node)) > 0:
            yield node
            room -= 1  # so that a run of empty siblings also ends the loop

    def _length(self, node: LexborNode) -> int:
        if node.mem_id not in self._lengths:
            self._lengths[node.mem_id] = len(node.text(strip=True))
        return self._lengths[node.mem_id]


def find_amounts(outline: Outline, locale: Locale) -> list[Amount]:
    """Return an outline's amounts, each with a role that also depends on the sums beside it."""
    return _OutlineAmounts(outline, locale).all


class _OutlineAmounts:
    """Read the amounts of one outline, and give each its role."""

    def __init__(self, outline: Outline, locale: Locale) -> None:
        self.outline = outline
        self.all = read_amounts(outline, locale)
        self._lexicon = locale.lexicon
        self._positions = [amount.position for amount in self.all]
        self._cards: dict[tuple[Element, bool], bool] = {}
        # Find all captions before storing any, since `_caption_cue` looks at the cues of other
        # sums.
        captions = [self._caption_cue(amount) for amount in self.all]
        for amount, caption in zip(self.all, captions, strict=True):
            amount.cue = caption or amount.cue
        for amount in self.all:
            amount.role = self._role(amount)

    def between(self, start: int, end: int) -> list[Amount]:
        """Return the amounts in the texts from `start` up to `end`."""
        return self.all[bisect_left(self._positions, start) : bisect_left(self._positions, end)]

    def beside(self, amount: Amount, reach: int = BESIDE) -> list[Amount]:
        """Return the amounts within `reach` texts that have the same currency and the same item."""
        # A heading sets two items apart only at close range. The wider search is for other ways to
        # buy the same item, which may have headings of their own.
        headings_count = reach <= BESIDE
        near = self.between(amount.position - reach, amount.position + reach + 1)
        return [
            other
            for other in near[: 4 * reach]  # one text may hold thousands of sums
            if other is not amount and same_currency(other.currency, amount.currency)
            if not self._are_in_two_cards(amount.element, other.element, headings_count)
        ]

    def _are_in_two_cards(self, one: Element, other: Element, headings_count: bool) -> bool:
        """Return True if each element is in its own card, below the ancestor that they share."""
        if one.holds(other) or other.holds(one):
            return False
        is_in_a_card = self._is_card(one.branch_apart_from(other), headings_count)
        return is_in_a_card and self._is_card(other.branch_apart_from(one), headings_count)

    def _is_card(self, element: Element, headings_count: bool) -> bool:
        """Return True if an element presents an item of its own, by a picture, link or heading."""
        if (key := (element, headings_count)) not in self._cards:
            headings = self.outline.inside(element, "heading", limit=3) if headings_count else []
            self._cards[key] = (
                bool(self.outline.inside(element, "image", limit=1))
                or any(link.size for link in self.outline.links_in(element))
                or not all(map(self._is_only_a_sum, headings))
            )
        return self._cards[key]

    def _is_only_a_sum(self, heading: Element) -> bool:
        """Return True for a price that a theme sets as a heading, to make it large."""
        return any(not each.label for each in self.between(heading.start, heading.start + 1))

    def _caption_cue(self, amount: Amount) -> Cue | None:
        """Return the cue in the caption of an amount's block, such as "Subscribe and save".

        The caption is one of the three texts before the sum. It is short, and no link or <h1>. A
        sum that already has another role, or a label such as "Now", takes no caption.
        """
        if not _may_be_current(amount) or self._lexicon["current_price"].search(amount.label):
            return None
        for position in reversed(range(max(amount.position - 3, 0), amount.position)):
            text = self.outline.texts[position]
            if len(text.text) > MAX_LABEL_LENGTH or text.element.tag in ("a", "h1"):
                continue
            if cue := offer_cue(text.text.lower(), self._lexicon):
                return cue if self._block_of(amount).start <= position else None
        return None

    def _block_of(self, amount: Amount) -> Element:
        """Return the largest small element in which no other amount may be the current price."""
        block = amount.element
        for element in amount.element.upwards(levels=6, size=2 * BESIDE):
            others = self.between(element.start, element.end)
            if any(other is not amount and _may_be_current(other) for other in others):
                break
            block = element
        return block

    def _role(self, amount: Amount) -> PriceRole:
        """Decide an amount's role from its own cue and the prices beside it."""
        cue = amount.cue
        if cue and not cue.is_relative:
            is_undercut = cue.role is PriceRole.CURRENT and self._is_undercut(amount)
            return PriceRole.FORMER if is_undercut else cue.role
        # A subscription, used or member price may stand further from the ordinary one.
        others = self.beside(amount, 4 * BESIDE if cue and cue.role in OFFERS else BESIDE)
        prices = [other for other in others if _may_be_current(other) and not other.is_in_sentence]
        lower = [other for other in prices if other.number < amount.number]
        if cue is None:
            # A sum with no cue is a former price if a lower one beside it is marked as current, or
            # if a stated discount leads from this one to that.
            is_replaced = any(each.cue or self._is_discount(each, amount, others) for each in lower)
            return PriceRole.FORMER if is_replaced else PriceRole.CURRENT
        if cue.role is PriceRole.FORMER:
            # A "regular price" is a former one beside a lower price, and is otherwise the current.
            # A regular price that was reduced is not today's, even if the lower one is struck too.
            was_reduced = any(
                other.cue == Cue(PriceRole.FORMER) and other.number < amount.number
                for other in others
                if other.position == amount.position + 1
            )
            return cue.role if lower or was_reduced else PriceRole.CURRENT
        # A cue such as "ex VAT" or "members" holds only beside an ordinary price that differs.
        # A "regular price" counts as an ordinary one.
        regular = Cue(PriceRole.FORMER, is_relative=True)
        prices += [other for other in others if other.cue == regular]
        differs = any(other.value != amount.value for other in prices)
        return cue.role if differs else PriceRole.CURRENT

    def _is_undercut(self, amount: Amount) -> bool:
        """Return True for the $90 of "$120 $90 Sale: $85", which only its class calls current."""
        return not amount.label and any(
            other.label and other.cue == amount.cue and other.number < amount.number
            for other in self.beside(amount, reach=1)
            if other.position >= amount.position
        )

    def _is_discount(self, lower: Amount, higher: Amount, others: list[Amount]) -> bool:
        """Return True if a nearby "-20%" or "Save $5" fits the difference between two prices.

        This reveals a former price that only a linked style sheet strikes out.
        """
        if abs(lower.position - higher.position) > 3:
            return False
        difference = higher.number - lower.number
        savings = (other for other in others if other.cue and other.cue.role is PriceRole.SAVING)
        if any(round(saving.number - difference, 2) == 0 for saving in savings):
            return True
        # A percentage may stand up to eight texts before the lower price, or four after it. It must
        # be within one point of the real discount.
        near = self.outline.texts[max(lower.position - 8, 0) : lower.position + 5]
        saved = 100 * difference / higher.number
        percentages = (int(number) for text in near for number in _PERCENTAGE.findall(text.text))
        return saved > 1 and any(abs(percentage - saved) < 1 for percentage in percentages)


def _may_be_current(amount: Amount) -> bool:
    return amount.cue is None or amount.cue.role is PriceRole.CURRENT
