"""The comparison of shops, worded for the page."""

from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from extraction_pipeline.alerts.labels import clip_name, show, show_percent, web_link
from extraction_pipeline.comparison import ComparedOffer
from extraction_pipeline.errors import SourceError
from extraction_pipeline.history import Warehouse
from extraction_pipeline.reporting.columns import grouped
from extraction_pipeline.reporting.health import Health
from extraction_pipeline.reporting.news import NAME_LENGTH

MOST_PRODUCTS, MOST_OFFERS = 50, 12
MATCHES = {"gtin": "GTIN", "mpn": "part number", "declared": "declared as"}


class OfferLine(NamedTuple):
    source: str
    key: str
    link: str
    price: str
    converted: str  # if it is compared in another currency
    cheapest: bool
    is_dearer: bool
    remark: str  # how much more it costs, or why it cannot be the cheapest
    as_of: str  # if its source is no longer being read


class ProductLine(NamedTuple):
    name: str
    match: str
    offers: list[OfferLine]  # the cheapest first
    gap: Decimal  # of the dearest that can be bought, as a share of the cheapest


def read_products(
    warehouse: Warehouse, sources: Sequence[Health]
) -> tuple[list[ProductLine], list[str]]:
    """Those whose prices differ most come first. With them, the faults of compare.yaml."""
    if len(sources) < 2:
        return [], []
    try:
        comparison = warehouse.compare([each.name for each in sources])
    except SourceError as error:
        return [], [str(error)]
    ages = {each.name: _as_of(each) for each in sources}
    grouping = groupby(comparison.offers, attrgetter("product"))
    products = (_product([*own], ages) for _, own in grouping)
    return sorted(products, key=lambda each: -each.gap), comparison.warnings


def cheapest_counts(products: Iterable[ProductLine]) -> list[tuple[str, int]]:
    winners = ({offer.source for offer in each.offers if offer.cheapest} for each in products)
    return Counter(source for each in winners for source in sorted(each)).most_common()


def _as_of(source: Health) -> str:
    if source.state in ("ok", "partial") or not source.last_good:
        return ""
    seen = source.last_good["observed_at"]
    return f"as of {seen.day} {seen:%b %Y}"


def _product(offers: list[ComparedOffer], ages: dict[str, str]) -> ProductLine:
    first = offers[0]
    lowest = next((offer.compared_price for offer in offers if offer.cheapest), None)
    amounts = [each.compared_price for each in offers if each.compared_price and not each.note]
    matched_by = min((offer.matched_by for offer in offers), key=lambda by: by != "declared")
    return ProductLine(
        clip_name(first.name, NAME_LENGTH),
        f"{MATCHES[matched_by]} {show(first.product)}",
        [_offer(offer, lowest, ages[offer.source]) for offer in offers],
        max(amounts) / lowest - 1 if lowest else Decimal(0),
    )


def _offer(offer: ComparedOffer, lowest: Decimal | None, as_of: str) -> OfferLine:
    converted = ""
    if offer.compared_price is not None and offer.compared_currency != offer.currency:
        converted = show(f"{offer.compared_price:,.2f}", offer.compared_currency)
    return OfferLine(
        offer.source,
        offer.key,
        web_link(offer.url),
        "–" if offer.price is None else show(grouped(offer.price), offer.currency),
        converted,
        offer.cheapest,
        not (offer.cheapest or offer.note),
        "cheapest" if offer.cheapest else offer.note or show_percent(lowest, offer.compared_price),
        as_of,
    )
