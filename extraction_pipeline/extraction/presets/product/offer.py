"""Settle a product's price between what the markup declares and what a buyer sees.

Each sum of money near the title becomes a candidate, and `rank` weighs its features. What a buyer
sees wins if it is clear: JSON-LD that still says 39.00 loses to `<del>$39</del> $24.90`. If two
sums are equally likely and none is declared, the price is withheld.

A `position` or `start` counts text nodes from the top of the page. An amount's `role` is CURRENT
for a price to pay and FORMER for an old one, and its `cue` is what words or markup say of that.

A *claim* is a `DeclaredProduct`: what the markup says of a product to programs.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from extraction_pipeline.common.values import same_currency
from extraction_pipeline.extraction.presets.findings import (
    Abstention,
    Answer,
    Finding,
    higher_list_price,
)
from extraction_pipeline.extraction.presets.product.declared import DeclaredProduct
from extraction_pipeline.extraction.presets.product.product_page import ProductPage
from extraction_pipeline.extraction.ranking import Candidate, page_features, rank, weights
from extraction_pipeline.page import Amount, Page, PriceRole
from extraction_pipeline.page.comparing import place_of
from extraction_pipeline.page.content.amount_parsing import BESIDE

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

    amounts = product_page.content_amounts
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
        is_by_button = any(button - amount.position in _BUY_BOX for button in buttons)
        return page_features(page, amount.element.node) | {
            # A teaser is a card that presents another product.
            "in_teaser": product_page.is_in_card(amount.element),
            "near_heading": product_page.nearness(amount.position),
            # A price with a former price beside it counts as if it stood by the button.
            "in_buy_box": is_by_button or is_reduced,
            "first_after_heading": amount is first,
            "shown_again": times_shown[amount.value] > 1,
            # A price in a link or a colour swatch is that of another product or variant. Check up
            # to three ancestors, as long as they contain at most 12 text nodes.
            "in_link": any(
                (each.tag == "a" and each.attribute("href")) or "swatch" in each.names
                for each in amount.element.upwards(levels=4, size=12)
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
    """Rank the shown amounts, and reconcile the best with the declared prices.

    `current` has the features of each amount that may be the price, and `table` names the weights
    for them. The ranking gives a `best` if one amount clearly wins, a `rival` if another comes too
    close to the first, and neither if none scores enough.

    The first amount is taken if it is also declared, or if nothing is. It overrules another
    declared price only if it wins with a high score, or if that price is shown as its former one.
    """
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
    # A sticky bar repeats the price without the former price, so look beside every copy of it that
    # scores enough and does not follow a link.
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
    # With several declared prices, we cannot tell which one the page has replaced.
    overruled = declared[0].value if len(values) == 1 and not agreeing else None
    return Prices(price, _declared_list_price(price, offers), overruled)


def _follows_a_link(page: Page, amount: Amount) -> bool:
    """Return True if a link stands just before a sum, which may then be another product's."""
    # The widest of up to three elements around the sum that has at most BESIDE texts, or else the
    # sum's own.
    block = [amount.element, *amount.element.upwards(levels=3, size=BESIDE)][-1]
    return any(link.start < amount.position for link in page.outline.links_in(block))


def _candidate(amount: Amount, own: dict[str, float], declared: set[str]) -> Candidate[Amount]:
    features = own | {
        "declared": amount.value in declared,
        "named_price": amount.is_named,
        "marked_current": bool(amount.cue and amount.cue.role is PriceRole.CURRENT),
        # Words such as "regular price" or "ex VAT" qualify the amount.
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

    A syntax is a kind of markup, such as JSON-LD or microdata. The lowest offer is taken because it
    does not depend on the order of the offers. `shown` has the amounts that a buyer sees.
    """
    lowest = []
    for claim in claims:
        prices = [offer.price for offer in claim.offers if offer.price]
        prices = prices or ([claim.price] if claim.price else [])
        # Of prices in several currencies, keep those in a currency that the page shows.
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
