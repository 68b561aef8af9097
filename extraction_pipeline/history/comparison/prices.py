"""Compare the prices of each product's offers, and mark the cheapest.

`compare_offers` gives the rows of the `compare` command and view: one for each offer of a product
that several shops sell. An offer that is sold out or out of date has a row with a note, and is
never the cheapest.

An offer's `doubt` says why its price may be out of date, and is empty if it is current. A product
is "declared" if the user named it, in compare.yaml or in a `compare_by` column.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

from msgspec import Struct

from extraction_pipeline.history.comparison.declared import DeclaredMatches
from extraction_pipeline.history.comparison.offers import Offer
from extraction_pipeline.history.comparison.products import (
    Match,
    MatchedBy,
    are_rivals,
    group_by,
    match_offers,
)
from extraction_pipeline.sources.comparison_file import ComparisonFile, ComparisonOptions

SOLD_OUT, NO_PRICE = "sold out", "no price"


class ComparedOffer(Struct):
    """Hold one row of the comparison: an offer, its product and how its price compares."""

    product: str  # the declared name, the GTIN, or the brand and part number
    source: str
    key: str
    price: Decimal | None
    currency: str | None
    cheapest: bool
    matched_by: MatchedBy
    name: str
    url: str
    in_stock: bool | None
    compared_price: Decimal | None  # None if it cannot be set against the others
    compared_currency: str | None
    note: str  # why it cannot be the cheapest
    shop: str
    last_seen_at: datetime | None  # when its price was last read
    is_current: bool  # False if that price may be out of date

    @property
    def can_be_bought(self) -> bool:
        """Return True if the offer is current, has a price and is not sold out."""
        return self.is_current and self.note not in (SOLD_OUT, NO_PRICE)


class Comparison(NamedTuple):
    """Hold the result of comparing offers."""

    offers: list[ComparedOffer]  # by product, the cheapest first
    warnings: list[str]  # one for each entry of compare.yaml that names no record
    matches: list[Match]  # for suggesting further matches; empty if the rows were already stored


def compare_offers(
    offers: Sequence[Offer],
    file: ComparisonFile,
    sources: Collection[str] = (),
    known: Collection[str] = (),
) -> Comparison:
    """Compare the products that several shops in `sources` sell, or in all sources.

    All offers are matched first, because an offer of another source may be what links two.
    `known` has the names of all sources with prices, to check those in compare.yaml against.
    """
    declared = DeclaredMatches(file, offers, known)
    wanted = [offer for offer in offers if offer not in declared.ignored]
    matches = match_offers(wanted, declared.names)
    rows: list[ComparedOffer] = []
    taken: Counter[str] = Counter()
    # Offers are rivals if several shops make them, or if the user's `compare_by` column joins them.
    shared = [match for match in matches if len(match.offers) > 1 and are_rivals(match.offers)]
    # Products with the same name are numbered, so their order must not depend on the offers' order.
    for match in sorted(shared, key=lambda each: (not each.declared_name, _sorting_name(each))):
        product = _product_name(match)
        taken[product] += 1
        if taken[product] > 1:
            product += f" #{taken[product]}"
        chosen = [offer for offer in match.offers if not sources or offer.source in sources]
        if are_rivals(chosen):
            rows += _rows(product, match, chosen, file.options)
    return Comparison(in_product_order(rows), declared.warnings, matches)


def in_product_order(rows: Iterable[ComparedOffer]) -> list[ComparedOffer]:
    """Sort rows by product, with declared products first, and each product's cheapest first."""

    def place(product: list[ComparedOffer]) -> tuple[bool, str, str, str]:
        first = min(product, key=lambda row: (row.source, row.key))
        is_declared = any(row.matched_by == "declared" for row in product)
        name = first.product if is_declared else first.name
        return not is_declared, name.casefold(), first.source, first.key

    products = sorted(group_by(rows, lambda row: row.product).values(), key=place)
    return [row for product in products for row in sorted(product, key=_rank)]


def _sorting_name(match: Match) -> tuple[str, str, str]:
    first = min(match.offers, key=lambda offer: (offer.source, offer.key))
    return (match.declared_name or first.name).casefold(), first.source, first.key


def _product_name(match: Match) -> str:
    """Name a product by its declared name, its GTIN, or its brand and part number."""
    if match.declared_name:
        return match.declared_name
    offers = sorted(match.offers, key=lambda offer: (offer.source, offer.key))
    if gtin := next((offer.gtin for offer in offers if offer.gtin), ""):
        # A GTIN is padded to 14 digits, and most barcodes are printed with 13.
        code = gtin.removeprefix("0")
    else:
        code = f"{offers[0].text('brand')} {offers[0].text('mpn')}"
    remarks = offers[0].packaging.remarks
    return f"{code} ({', '.join(remarks)})" if remarks else code


def _rows(
    product: str, match: Match, offers: list[Offer], options: ComparisonOptions
) -> Iterator[ComparedOffer]:
    """Yield a row for each offer of one product, priced in a common currency."""
    currency, rates = _rates(offers, options)
    amounts = {
        offer: offer.price * rates[offer.currency]
        for offer in offers
        if offer.price is not None and offer.price > 0 and offer.currency in rates
    }
    notes = {offer: _why_not_cheapest(offer, offer in amounts) for offer in offers}
    lowest = min((amount for offer, amount in amounts.items() if not notes[offer]), default=None)
    for offer in offers:
        amount = amounts.get(offer)
        yield ComparedOffer(
            product,
            offer.source,
            offer.key,
            offer.price,
            offer.currency,
            cheapest=not notes[offer] and amount == lowest,
            matched_by=match.matched_by[offer],
            name=offer.name,
            url=offer.url,
            in_stock=offer.in_stock,
            compared_price=amount,
            compared_currency=None if amount is None else currency,
            note=notes[offer],
            shop=offer.shop,
            last_seen_at=offer.last_seen_at,
            is_current=not offer.doubt,
        )


def _rates(
    offers: list[Offer], options: ComparisonOptions
) -> tuple[str | None, dict[str | None, Decimal]]:
    """Return the currency to compare in, and the rate to it of each comparable currency."""
    priced = [offer for offer in offers if offer.price is not None]
    current = [offer for offer in priced if not offer.doubt]
    uses = {(offer.shop, offer.currency) for offer in current or priced}
    counts = Counter(currency for _, currency in uses)
    known: dict[str | None, Decimal] = dict(options.rates.items())
    # Convert to the user's currency only if the shops use several, and one of those is that
    # currency or has a rate.
    if options.currency and len(counts) > 1 and counts.keys() & {options.currency, *known}:
        return options.currency, known | {options.currency: Decimal(1)}
    # Without rates, compare in the currency that most shops use. A tie gives no comparison.
    leaders = [currency for currency, count in counts.items() if count == max(counts.values())]
    return (leaders[0], {leaders[0]: Decimal(1)}) if len(leaders) == 1 else (None, {})


def _why_not_cheapest(offer: Offer, is_comparable: bool) -> str:
    """Return why an offer cannot be the cheapest, or an empty string."""
    if offer.doubt and offer.price is not None:
        return offer.doubt
    if offer.in_stock is False:
        return SOLD_OUT
    if offer.price is None or offer.price <= 0:
        return NO_PRICE
    if is_comparable:
        return ""
    return f"no rate for {offer.currency}" if offer.currency else "no currency"


def _rank(row: ComparedOffer) -> tuple[object, ...]:
    return bool(row.note), row.compared_price is None, row.compared_price or 0, row.source, row.key
