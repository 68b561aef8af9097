"""Settle a product's price and stock between what is declared and what a buyer sees."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from extraction_pipeline.common.values import read_stock, same_currency
from extraction_pipeline.extraction.presets.findings import (
    Abstention,
    Answer,
    Finding,
    higher_list_price,
)
from extraction_pipeline.extraction.presets.product.declared import DeclaredProduct
from extraction_pipeline.extraction.presets.product.product_page import ProductPage
from extraction_pipeline.extraction.ranking import Candidate, page_features, rank, weights
from extraction_pipeline.page import Amount, Element, Page, PriceRole
from extraction_pipeline.page.comparing import place_of
from extraction_pipeline.page.content.amount_parsing import BESIDE
from extraction_pipeline.page.content.labels import is_label
from extraction_pipeline.page.groups import Row

# Settle the price between what is declared and what is shown. What a buyer sees wins.
# --------------------------------------------------------------------------------------------------

_FAR = 0.1  # the nearness below which no other feature makes an amount credible
_BUY_BOX = range(-5, 26)  # a buy button is from 5 text nodes before its price to 25 after
# A zero price, such as "$0.00" or "0,00 €".
_ZERO = re.compile(r"\D{0,12}0[.,]00\D{0,12}")


@dataclass
class Prices:
    """Hold a product's price and its former price."""

    price: Answer = None
    list_price: Answer = None
    overruled: str | None = None  # a declared amount that the page shows to be out of date


def product_prices(
    product_page: ProductPage, claims: list[DeclaredProduct], is_sold_out: bool
) -> Prices:
    """Return the prices of the page's own product.

    `claims` is what the page's markup declares about the product.
    """
    page = product_page.page
    buttons = [button.start for button in product_page.buy_buttons[:10]]

    amounts = product_page.own_amounts
    declared = {offer.price.value for claim in claims for offer in claim.offers if offer.price}
    current = [
        amount
        for amount in amounts
        if amount.role is PriceRole.CURRENT
        if amount.value in declared or product_page.nearness(amount.position) >= _FAR
    ]
    start = product_page.title.start if product_page.title else 0
    following = (each for each in current if each.position >= start and not each.is_in_sentence)
    first = next((each for each in following if product_page.is_own(each.element)), None)
    # If two unmarked prices are side by side, the first may well be the old price, so don't favour
    # it.
    if first and any(other.role is PriceRole.CURRENT for other in page.amounts.beside(first)):
        first = None

    times_shown = Counter(each.value for each in current if product_page.is_own(each.element))

    def features(amount: Amount) -> dict[str, float]:
        is_reduced = former_price(page, amount) is not None
        is_by_button = any(start - amount.position in _BUY_BOX for start in buttons)
        return page_features(page, amount.element.node) | {
            "in_teaser": product_page.is_in_card(amount.element),
            "near_heading": product_page.nearness(amount.position),
            "in_buy_box": is_by_button or is_reduced,
            "first_after_heading": amount is first,
            "shown_again": times_shown[amount.value] > 1,
            # A price in a link or a colour swatch is that of another product or variant. Check up
            # to three ancestors, as long as they contain at most 12 text nodes.
            "in_link": any(
                (each.tag == "a" and each.attribute("href")) or "swatch" in each.names
                for each in amount.element.upwards(4, 12)
            ),
            # What is sold out often has no price, and the nearest amount is then a substitute's.
            "sold_out": is_sold_out,
        }

    prices = _settle_price(
        page, amounts, {each: features(each) for each in current}, claims, "price"
    )
    near = product_page.outline.texts[start : start + _BUY_BOX.stop]
    return unless_zero(prices, (each.text for each in near if product_page.is_own(each.element)))


def card_prices(page: Page, amounts: list[Amount], claims: list[DeclaredProduct]) -> Prices:
    """Return a card's prices from the amounts in it. Its price comes before other sums."""
    current = {
        amount: {"later": float(amount.position - amounts[0].position)}
        for amount in amounts
        if amount.role is PriceRole.CURRENT
    }
    prices = _settle_price(page, amounts, current, claims, "card_price")
    # In a card, the former price need not stand right beside the price.
    former = {each.value: each for each in amounts if each.role is PriceRole.FORMER}
    if isinstance(price := prices.price, Finding) and not prices.list_price and len(former) == 1:
        [amount] = former.values()
        if same_currency(amount.currency, price.currency):
            found = _with_currency(_finding(amount, "shown as the former price"), [price])
            prices.list_price = higher_list_price(found, price)
    return prices


def unless_zero(prices: Prices, texts: Iterable[str]) -> Prices:
    """Abstain if a zero stands in place of the price: that is a glitch, and no removal."""
    if prices.price is None and (zero := next(filter(_ZERO.fullmatch, texts), None)):
        doubt = Abstention(f"The page shows {zero!r}, which is a placeholder")
        return Prices(doubt, doubt)
    return prices


def _settle_price(
    page: Page,
    amounts: list[Amount],
    current: dict[Amount, dict[str, float]],
    claims: list[DeclaredProduct],
    table: str,
) -> Prices:
    """Rank the shown amounts, and reconcile the best with the declared prices."""
    offers = [*(offer for claim in claims for offer in claim.offers), *claims]
    declared = [offer.price for offer in offers if offer.price]
    values = {price.value for price in declared}
    decision = rank((_candidate(each, own, values) for each, own in current.items()), table)
    if decision.rival and not declared:
        first, second = decision.ranked[0].snippet, decision.rival.snippet
        doubt = Abstention(f"The page shows {first!r} and {second!r} alike")
        return Prices(doubt, doubt)
    if not (decision.best or decision.rival):
        return declared_prices(claims, amounts)
    best = decision.ranked[0]
    shown = best.origin
    # A sticky bar repeats the price without the former price, so look beside every copy of it.
    credible = (each for each in decision.ranked if each.score >= weights(table)["minimum"])
    twins = (
        each.origin
        for each in credible
        if each is best or (each.value == best.value and not _follows_a_link(page, each.origin))
    )
    former = next(filter(None, (former_price(page, each, amounts) for each in twins)), None)
    is_certain = decision.best and best.score >= weights(table)["overrules"]
    if agreeing := next((price for price in declared if price.value == shown.value), None):
        note = f"shown on the page and declared in {agreeing.note}"
    elif not declared:
        note = "shown on the page"
    elif is_certain or (former and former.value in values):
        note = f"the page shows {shown.value}, which overrules {_describe_price(declared[0])}"
    else:
        return declared_prices(claims, amounts)
    price = _with_currency(_finding(shown, f"{note} ({decision.explanation})"), declared)
    if former:
        list_price = _with_currency(_finding(former, "shown as the former price"), [price])
        return Prices(price, list_price, None if agreeing else former.value)
    overruled = declared[0].value if len(values) == 1 and not agreeing else None
    return Prices(price, _declared_list_price(price, offers), overruled)


def _follows_a_link(page: Page, amount: Amount) -> bool:
    """Return True if a link stands just before a sum, which may then be another product's."""
    block = [amount.element, *amount.element.upwards(3, BESIDE)][-1]
    return any(link.start < amount.position for link in page.outline.links_in(block))


def _candidate(amount: Amount, own: dict[str, float], declared: set[str]) -> Candidate[Amount]:
    features = own | {
        "declared": amount.value in declared,
        "named_price": amount.is_named,
        "marked_current": bool(amount.cue and amount.cue.role is PriceRole.CURRENT),
        "qualified": bool(amount.cue and amount.cue.role is not PriceRole.CURRENT),
        "no_currency": not amount.currency,
        "in_sentence": amount.is_in_sentence,
    }
    return Candidate(amount.value, features, amount, amount.element.node, amount.snippet)


def former_price(page: Page, price: Amount, among: list[Amount] | None = None) -> Amount | None:
    """Return the higher, former price beside a price, leaving out other products' cards."""
    is_in_teaser = page.regions.is_in_teaser(price.element.node)

    def may_be_former(other: Amount) -> bool:
        if other.role is not PriceRole.FORMER or other.number <= price.number:
            return False
        if among is not None and other not in among:
            return False
        return is_in_teaser or not page.regions.is_in_teaser(other.element.node)

    def marked_then_nearest(other: Amount) -> tuple[bool, int]:
        is_marked = other.cue is not None and other.cue.role is not PriceRole.CURRENT
        return not is_marked, abs(other.position - price.position)

    candidates = filter(may_be_former, page.amounts.beside(price))
    return min(candidates, key=marked_then_nearest, default=None)


def _finding(amount: Amount, note: str) -> Finding:
    return Finding(amount.value, amount.snippet, note, amount.currency, place_of(amount.element))


def declared_prices(claims: list[DeclaredProduct], shown: Sequence[Amount] = ()) -> Prices:
    """Return the declared prices, if most syntaxes agree on their lowest offer.

    The lowest is taken because it does not depend on the order of the offers.
    """
    lowest = []
    for claim in claims:
        prices = [offer.price for offer in claim.offers if offer.price]
        prices = prices or ([claim.price] if claim.price else [])
        if len({price.currency for price in prices} - {None}) > 1:
            own = {amount.currency for amount in shown} - {None}
            prices = [p for p in prices if any(same_currency(p.currency, each) for each in own)]
            if len({price.currency for price in prices}) != 1:
                doubt = Abstention(
                    "The page shows no price, and declares one in several currencies"
                )
                return Prices(doubt, doubt)
        lowest += sorted(prices, key=lambda price: float(price.value))[:1]
    if not lowest:
        return Prices()
    price = _with_currency(lowest[0], lowest)
    agreeing = sum(other.value == price.value for other in lowest)
    if 2 * agreeing <= len(lowest):
        doubt = Abstention(
            f"The page shows no price, and declares {' and '.join(map(_describe_price, lowest))}"
        )
        return Prices(doubt, doubt)
    if {amount.role for amount in shown if amount.value == price.value} == {PriceRole.FORMER}:
        doubt = Abstention(
            f"The page strikes out {_describe_price(price)}, and shows no other price"
        )
        return Prices(doubt, doubt)
    offers = [offer for claim in claims for offer in [*claim.options, claim]]
    return Prices(price, _declared_list_price(price, offers))


def _declared_list_price(price: Finding, offers: list[DeclaredProduct]) -> Finding | None:
    for offer in offers:
        is_this_offer = offer.price and offer.price.value == price.value
        if is_this_offer and (higher := higher_list_price(offer.list_price, price)):
            return _with_currency(higher, [price])
    return None


def _with_currency(price: Finding, others: list[Finding]) -> Finding:
    """Give a price the currency of a matching one, as a declared code is more exact than "$"."""
    codes = (o.currency for o in others if o.currency and same_currency(o.currency, price.currency))
    return replace(price, currency=next(codes, price.currency))


def _describe_price(price: Finding) -> str:
    return f"{price.value} in {price.note}"


# Settle whether a product can be bought, by words, markup or a working button.
# --------------------------------------------------------------------------------------------------

_MAX_NOTICE_LENGTH = 60  # a longer text is a sentence, in which "in stock" may mean anything
_BEFORE, _AFTER = 15, 250  # text nodes searched for a stock notice, around the title
_NEAR = 0.5  # the least `nearness` to the title for a notice with no stock label or markup
_COUNT = re.compile(r"([^:]+?) ?: ?([0-9]{1,6})")  # "Stock: 12"
_BUTTON_NEAR = 0.3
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
    return any(each.tag in ("a", "button", "input") for each in element.upwards(3))


def card_stock(product_page: ProductPage, card: Row, claims: list[DeclaredProduct]) -> Answer:
    """Return a card's stock, from its notices and its markup."""
    notices = (_notice(product_page.page, position) for position in range(card.start, card.end))
    return _settle_stock([(notice, {}) for notice in notices if notice], claims)


def _settle_stock(notices: Notices, claims: list[DeclaredProduct]) -> Answer:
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
        said += available[:1] or ([states[0]] if states[0] and all(states) else [])
    return said


def _notice(page: Page, position: int) -> Finding | None:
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
    if any(each.is_named("stock_markup") for each in text.element.upwards(3, 8)):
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
        for outer in element.upwards(3, 8)
    )


def _describe_stock(found: Finding) -> str:
    return repr(found.snippet) if found.note == _SHOWN else f"{found.snippet} in {found.note}"
