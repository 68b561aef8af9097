"""Settles the price between what is declared and what is shown. What a buyer sees wins."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from extraction_pipeline.extraction.presets.findings import Answer, Doubt, Finding
from extraction_pipeline.extraction.presets.product.claims import Claim
from extraction_pipeline.extraction.presets.product.price_tags import PriceTag
from extraction_pipeline.extraction.presets.product.storefront import Storefront
from extraction_pipeline.values import same_currency

# A tag scores up to 4 for standing by the title, and up to about 4 more for how it is marked.
CREDIBLE = 3.0  # enough when nothing is declared
CERTAIN = 4.5  # enough to overrule a declared price that the page does not show
_AGREEMENT = 2.5  # what a tag gains when the markup declares its amount
_BESIDE = 6  # texts between two prices of one block
_ROLE_SCORES = {"current": 0.7, "plain": 0.0, "regular": -0.5, "untaxed": -1.0}

Scorer = Callable[[PriceTag], float]


@dataclass
class Prices:
    price: Answer = None
    list_price: Answer = None
    overruled: str | None = None  # a declared amount that the page shows to be out of date


def page_scorer(front: Storefront) -> Scorer:
    """How likely a tag is to be the price of the page's own product."""
    buttons = [box.start for box in front.buy_buttons[:10]]
    struck = {tag.position: tag.amount for tag in front.own_tags if tag.role == "former"}

    def score(tag: PriceTag) -> float:
        by_button = any(-5 <= start - tag.position <= 25 for start in buttons)
        # A link or a swatch tells the price of what it leads to.
        leads_away = any(
            (box.tag == "a" and box.attribute("href")) or "swatch" in box.names
            for box in tag.box.upwards(4, 12)
        )
        nearby = range(tag.position - _BESIDE, tag.position + _BESIDE + 1)
        is_reduced = any(struck.get(place, 0) > tag.amount for place in nearby)
        setting = max(by_button, is_reduced) - 1.5 * leads_away
        return 4 * front.nearness(tag.position) + tag_score(tag) + setting

    return score


def tag_score(tag: PriceTag) -> float:
    unsigned = not tag.currency
    return 1.5 * tag.named + _ROLE_SCORES.get(tag.role, 0) - 1.5 * tag.wordy - 1.0 * unsigned


def settle_prices(
    tags: list[PriceTag], score: Scorer, claims: list[Claim], least: float = CREDIBLE
) -> Prices:
    offers = [offer for claim in claims for offer in claim.offers]
    declared = [offer.price for offer in [*offers, *claims] if offer.price]
    amounts = {price.value for price in declared}
    ranked = sorted(
        (
            (score(tag) + _AGREEMENT * (tag.value in amounts), tag)
            for tag in tags
            if tag.role in _ROLE_SCORES
        ),
        key=lambda scored: -scored[0],
    )
    if not ranked or ranked[0][0] < least:
        return _declared_prices(claims, tags)
    best, shown = ranked[0][0], _reduced(ranked[0][1], tags)
    former = _former(shown, tags)
    if agreeing := next((price for price in declared if price.value == shown.value), None):
        note = f"shown on the page and declared in {agreeing.note}"
    elif not declared:
        if rival := _rival(shown, ranked, former):
            doubt = Doubt(f"The page shows {shown.snippet!r} and {rival.snippet!r} alike")
            return Prices(doubt, doubt)
        note = "shown on the page"
    elif best >= CERTAIN or (former and former.value in amounts):
        note = f"the page shows {shown.value}, which overrules {_said(declared[0])}"
    else:
        return _declared_prices(claims, tags)
    price = _with_currency(shown.finding(note), declared)
    if former:
        list_price = _with_currency(former.finding(), [price])
        return Prices(price, list_price, None if agreeing else former.value)
    overruled = declared[0].value if len(amounts) == 1 and not agreeing else None
    return Prices(price, _declared_list_price(price, [*offers, *claims]), overruled)


def _reduced(tag: PriceTag, tags: list[PriceTag]) -> PriceTag:
    """The lower price beside this one, if their markup says that it has replaced this one."""
    for other in _beside(tag, tags):
        is_newer = (tag.role, other.role) in (("regular", "plain"), ("regular", "current"))
        is_newer = is_newer or (tag.role, other.role) == ("plain", "current")
        if is_newer and other.amount < tag.amount and not other.wordy:
            return other
    return tag


def _former(tag: PriceTag, tags: list[PriceTag]) -> PriceTag | None:
    higher = [
        other
        for other in _beside(tag, tags)
        if other.amount > tag.amount
        if other.role in ("former", "regular") or (tag.role, other.role) == ("current", "plain")
    ]
    return min(
        higher, key=lambda o: (o.role != "former", abs(o.position - tag.position)), default=None
    )


def _beside(tag: PriceTag, tags: list[PriceTag]) -> list[PriceTag]:
    return [
        other
        for other in tags
        if abs(other.position - tag.position) <= _BESIDE
        and same_currency(other.currency, tag.currency)
    ]


def _rival(
    shown: PriceTag, ranked: list[tuple[float, PriceTag]], former: PriceTag | None
) -> PriceTag | None:
    """Another amount that nothing but its place sets apart."""
    for score, tag in ranked:
        is_alike = (tag.role, tag.named, tag.currency) == (shown.role, shown.named, shown.currency)
        if is_alike and tag.value != shown.value and not former and ranked[0][0] - score < 0.25:
            return tag
    return None


def _declared_prices(claims: list[Claim], tags: list[PriceTag]) -> Prices:
    """Each syntax's lowest offer, which does not depend on the order of the offers."""
    lowest = []
    for claim in claims:
        prices = [offer.price for offer in claim.offers if offer.price]
        prices = prices or ([claim.price] if claim.price else [])
        lowest += sorted(prices, key=lambda price: float(price.value))[:1]
    if not lowest:
        return Prices()
    price = _with_currency(lowest[0], lowest)
    agreeing = sum(other.value == price.value for other in lowest)
    if 2 * agreeing <= len(lowest):
        doubt = Doubt(f"The page shows no price, and declares {' and '.join(map(_said, lowest))}")
        return Prices(doubt, doubt)
    if {tag.role for tag in tags if tag.value == price.value} == {"former"}:
        doubt = Doubt(f"The page strikes out {_said(price)}, and shows no other price")
        return Prices(doubt, doubt)
    offers = [offer for claim in claims for offer in [*claim.options, claim]]
    return Prices(price, _declared_list_price(price, offers))


def _declared_list_price(price: Finding, offers: list[Claim]) -> Finding | None:
    for offer in offers:
        is_this_offer = offer.price and offer.price.value == price.value
        if is_this_offer and (higher := above(offer.list_price, price)):
            return _with_currency(higher, [price])
    return None


def above(list_price: Finding | None, price: Finding | None) -> Finding | None:
    """A list price counts only while it is higher than the price."""
    is_higher = list_price and price and float(list_price.value) > float(price.value)
    return list_price if is_higher else None


def _with_currency(price: Finding, others: list[Finding]) -> Finding:
    """A declared code is more exact than a sign such as "$"."""
    codes = (o.currency for o in others if o.currency and same_currency(o.currency, price.currency))
    return replace(price, currency=next(codes, price.currency))


def _said(price: Finding) -> str:
    return f"{price.value} in {price.note}"
