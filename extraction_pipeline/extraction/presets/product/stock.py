"""Settle whether a product can be bought, by a notice, by its markup or by a working button.

A *notice* is a short text such as "Sold out" or "Stock: 12" near the title. Notices and declared
availability are ranked together, and the stock is withheld if they contradict one another. Only on
a page that has neither does an enabled "Add to cart" button mean that it is in stock.

A *claim* is a `DeclaredProduct`: what the markup says of a product to programs.
"""

import re

from extraction_pipeline.common.values import read_stock
from extraction_pipeline.extraction.presets.findings import (
    Abstention,
    Answer,
    Finding,
)
from extraction_pipeline.extraction.presets.product.declared import DeclaredProduct
from extraction_pipeline.extraction.presets.product.product_page import ProductPage
from extraction_pipeline.extraction.ranking import Candidate, rank
from extraction_pipeline.page import Element, Page
from extraction_pipeline.page.content.labels import is_label
from extraction_pipeline.page.groups import Row

_MAX_NOTICE_LENGTH = 60  # a longer text is a sentence, in which "in stock" may mean anything
_BEFORE, _AFTER = 15, 250  # text nodes searched for a stock notice, around the title
# `nearness` is 1 at the title, and falls to 0.5 at 40 text nodes after it.
_NEAR = 0.5  # the least `nearness` to the title for a notice with no stock label or markup
_COUNT = re.compile(r"([^:]+?) ?: ?([0-9]{1,6})")  # "Stock: 12"
_BUTTON_NEAR = 0.3  # the least `nearness` for a buy button that is taken as a sign of stock
# Notes for the evidence. Other code compares a finding's note with these to tell its origin.
BY_BUTTON = "a button to buy, and no word on stock"
_SHOWN = "shown on the page"
_CHOICE_TAGS = frozenset({"label", "option"})

Notices = list[tuple[Finding, dict[str, float]]]  # each with its features


def declared_stock(claims: list[DeclaredProduct]) -> Answer:
    """Return the stock that the markup alone declares."""
    return _settle_stock([], claims)


def page_stock(product_page: ProductPage, claims: list[DeclaredProduct]) -> Answer:
    """Return the stock of the page's own product, from notices, markup or else its button."""
    page, texts = product_page.page, product_page.outline.texts
    title = product_page.title.start if product_page.title else 0
    notices: Notices = []
    has_other_word = False  # the page says something of its stock, in words that we do not know
    for position in range(max(title - _BEFORE, 0), min(title + _AFTER, len(texts))):
        element = texts[position].element
        nearness = product_page.nearness(position)
        if len(texts[position].text) > _MAX_NOTICE_LENGTH:
            continue
        is_named = _is_marked_as_stock(page, position)
        notice = _notice(page, position) if is_named or nearness >= _NEAR else None
        has_other_word |= is_named and not notice and _is_statement(product_page, position)
        if not notice or (product_page.title and product_page.title.holds(element)):
            continue
        if product_page.is_own(element) and not _is_about_a_part(page, element):
            can_buy = bool(product_page.buy_buttons)
            features = {
                "named_stock": is_named,
                "near_heading": nearness,
                # Only the first notice earns this, for agreeing with whether there is a buy button.
                "fits_button": not notices and notice.value == can_buy,
                # With a working buy button, an unlabelled "sold out" is about a spare part or
                # another size.
                "against_button": can_buy and not notice.value and not is_named,
            }
            notices.append((notice, features))
    return _settle_stock(notices, claims) or (
        None if has_other_word else _by_button(product_page, claims)
    )


def _by_button(product_page: ProductPage, claims: list[DeclaredProduct]) -> Finding | None:
    """Take a working button as the sign of stock, on a page that gives no other."""
    if any(offer.availability for claim in claims for offer in (claim, *claim.offers)):
        return None  # such as a pre-order
    for button in product_page.buy_buttons:
        label = product_page.outline.text_of(button) or button.attribute("value")
        if product_page.page.lexicon["pre_order"].search(label.lower()):
            return None
        if product_page.nearness(button.start) >= _BUTTON_NEAR and _can_be_pressed(button):
            return Finding(True, label, BY_BUTTON)
    return None


def _is_statement(product_page: ProductPage, position: int) -> bool:
    """Return True unless a text in a place named for stock is a control's, or another product's."""
    element = product_page.outline.texts[position].element
    return product_page.is_own(element) and not _can_be_pressed(element)


def _can_be_pressed(element: Element) -> bool:
    return any(each.tag in ("a", "button", "input") for each in element.upwards(levels=3))


def card_stock(product_page: ProductPage, card: Row, claims: list[DeclaredProduct]) -> Answer:
    """Return a card's stock, from its notices and its markup."""
    notices = (_notice(product_page.page, position) for position in range(card.start, card.end))
    return _settle_stock([(notice, {}) for notice in notices if notice], claims)


def _settle_stock(notices: Notices, claims: list[DeclaredProduct]) -> Answer:
    """Rank the notices and the declarations together, and return the stock or an abstention.

    The ranking has a `rival` if the opposite answer scores too close to the first. It has no `best`
    either if the first scores too low, as a "sold out" does that a buy button contradicts.
    """
    declared = _declarations(claims)
    values = {each.value for each in declared}
    candidates = [
        Candidate(notice.value, own | {"shown": 1, "declared": notice.value in values}, notice)
        for notice, own in notices
    ]
    candidates += [Candidate(each.value, {"declared": 1}, each) for each in declared]
    decision = rank(candidates, "stock")
    if not candidates:
        return None
    found = decision.ranked[0].origin
    if rival := decision.rival and decision.rival.origin:
        return Abstention(
            f"The page says both {_describe_stock(found)} and {_describe_stock(rival)}"
        )
    if not decision.best:
        return Abstention(f"The page says {found.snippet!r} beside a button to buy")
    if declared and found.value not in values:
        return Finding(
            found.value, found.snippet, f"the page overrules {_describe_stock(declared[0])}"
        )
    return found


def _declarations(claims: list[DeclaredProduct]) -> list[Finding]:
    """Return each claim's stock: in stock if any offer is, and sold out if all are."""
    said = []
    for claim in claims:
        states = [offer.stock or claim.stock for offer in claim.offers]
        available = [state for state in states if state and state.value]
        if available:
            said.append(available[0])
        elif states[0] and all(states):  # every offer states its stock, and none has any
            said.append(states[0])
    return said


def _notice(page: Page, position: int) -> Finding | None:
    """Return what the text node at a position says of stock, or None if it says nothing."""
    texts = page.outline.texts
    if len(text := texts[position].text) > _MAX_NOTICE_LENGTH:
        return None
    # A label's answer is in the next text: "In stock:" "No".
    is_question = text.endswith(":") or texts[position].element.tag in ("th", "dt")
    if is_question and position + 1 < len(texts):
        text = f"{text.rstrip(':')}: {texts[position + 1].text}"
    in_stock = read_stock(text, page.locale)
    if in_stock is None and (count := _COUNT.fullmatch(text.lower())):
        in_stock = int(count[2]) > 0 if page.lexicon["stock_label"].fullmatch(count[1]) else None
    return None if in_stock is None else Finding(in_stock, text, _SHOWN)


def _is_marked_as_stock(page: Page, position: int) -> bool:
    """Return True if its markup or a label says that a text is about stock."""
    text = page.outline.texts[position]
    if any(each.is_named("stock_markup") for each in text.element.upwards(levels=3, size=8)):
        return True
    if position and is_label(page.outline, position - 1):
        text = page.outline.texts[position - 1]
    elif ":" not in text.text and "：" not in text.text:
        return False
    return bool(page.lexicon["stock_label"].match(text.text.lower()))


def _is_about_a_part(page: Page, element: Element) -> bool:
    """Return True if a stock notice is about only one size, branch or seller.

    Check the element and up to two ancestors, as long as they contain at most 8 text nodes.
    """
    return any(
        outer.tag in _CHOICE_TAGS
        or outer.is_named("partial_stock_markup")
        or (outer.tag == "tr" and page.amounts.inside(outer))
        for outer in element.upwards(levels=3, size=8)
    )


def _describe_stock(found: Finding) -> str:
    return repr(found.snippet) if found.note == _SHOWN else f"{found.snippet} in {found.note}"
