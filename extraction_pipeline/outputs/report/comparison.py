"""Format the rows of `compare` for the report's section "Who is cheapest".

Each product gets a line with its offers, the cheapest first, and a chart of every shop's price over
time.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from extraction_pipeline.errors import SourceError
from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.comparison import ComparedOffer
from extraction_pipeline.outputs.compare import suggest_matches
from extraction_pipeline.outputs.formatting import (
    as_number,
    clip_name,
    format_percent,
    format_value,
    web_link,
    with_thousands_separators,
)
from extraction_pipeline.outputs.report.changes import NAME_LENGTH
from extraction_pipeline.outputs.report.charts import (
    Chart,
    Charted,
    Point,
    Series,
    chart_of,
    read_series,
)
from extraction_pipeline.outputs.report.columns import SourceColumns
from extraction_pipeline.outputs.report.health import SourceHealth

MOST_PRODUCTS, MOST_OFFERS, SHOP_STYLES = 50, 12, 6
# Looking for close names reads every offer, which would slow the report on larger tables.
MOST_SEARCHED_OFFERS = 5_000
MATCHES = {"gtin": "GTIN", "mpn": "part number", "declared": "your code"}


class OfferLine(NamedTuple):
    """Hold one shop's offer, formatted for the report."""

    source: str
    key: str
    shop: str
    link: str
    price: str
    converted: str  # if it is compared in another currency
    cheapest: bool
    is_dearer: bool
    remark: str  # how much more it costs, or why it cannot be the cheapest
    as_of: str  # set if its price may be out of date
    style: str  # the CSS class of its line in the chart
    rate: float | None  # turns its prices into those of the chart; None if it is not in it
    last_read: float  # a Unix time, or 0 if it is not known


class ProductLine(NamedTuple):
    """Hold one product with its offers and its price chart."""

    name: str
    match: str  # how its offers were matched, such as "GTIN 9521000000117"
    offers: list[OfferLine]  # the cheapest first
    gap: Decimal  # how much more the dearest buyable offer costs, as a share of the cheapest
    chart: Chart | None = None


class PriceComparison(NamedTuple):
    """Hold the report's whole price comparison."""

    lines: list[ProductLine]  # those whose prices differ most come first
    faults: list[str]  # of compare.yaml
    likely_matches: int | None = 0  # None if they were not looked for


def read_price_comparison(
    warehouse: Warehouse, sources: Sequence[SourceHealth], columns: Mapping[str, SourceColumns]
) -> PriceComparison:
    """Compare the sources that have a price."""
    priced = [each for each in sources if columns[each.name].price and each.last_good]
    names = [each.name for each in priced]
    if not names:
        return PriceComparison([], [])
    size = sum(each.last_good["records"] for each in priced if each.last_good)
    is_small = size <= MOST_SEARCHED_OFFERS
    try:
        comparison = warehouse.compare(names, unmatched=is_small)
    except SourceError as error:
        return PriceComparison([], [str(error)])
    shops = sorted({offer.shop for offer in comparison.offers})
    grouping = groupby(comparison.offers, attrgetter("product"))
    lines = sorted((_product([*own], shops) for _, own in grouping), key=lambda each: -each.gap)
    lines[:MOST_PRODUCTS] = _with_charts(warehouse, lines[:MOST_PRODUCTS], columns)
    likely = len(suggest_matches(comparison.matches, names)) if is_small else None
    # None makes the report advise `compare --suggest`, which it does only for several sources.
    return PriceComparison(lines, comparison.warnings, likely if len(names) > 1 else likely or 0)


def cheapest_counts(products: Iterable[ProductLine]) -> list[tuple[str, int]]:
    """Count the products for which each shop is cheapest, the highest count first."""
    winners = ({offer.shop for offer in each.offers if offer.cheapest} for each in products)
    return Counter(shop for each in winners for shop in sorted(each)).most_common()


def _product(offers: list[ComparedOffer], shops: list[str]) -> ProductLine:
    first = offers[0]
    lowest = next((offer.compared_price for offer in offers if offer.cheapest), None)
    # An offer has a `note` if it cannot be the cheapest, as when it is sold out.
    amounts = [each.compared_price for each in offers if each.compared_price and not each.note]
    # Name the user's own declaration if any offer has one, and else the first offer's match.
    matched_by = min((offer.matched_by for offer in offers), key=lambda by: by != "declared")
    # A shop keeps its colour throughout the page, if there are colours enough and no shop has two
    # offers of this product. Otherwise the offers are coloured in their order.
    has_own_colours = len(shops) <= SHOP_STYLES and len({o.shop for o in offers}) == len(offers)
    styles = [shops.index(o.shop) if has_own_colours else n for n, o in enumerate(offers)]
    return ProductLine(
        clip_name(first.name, NAME_LENGTH),
        f"{MATCHES[matched_by]} {format_value(first.product)}",
        [_offer(offer, lowest, style) for offer, style in zip(offers, styles, strict=True)],
        max(amounts) / lowest - 1 if lowest else Decimal(0),
    )


def _offer(offer: ComparedOffer, lowest: Decimal | None, style: int) -> OfferLine:
    """Format one offer, given the product's lowest price and the number of its line style."""
    converted, rate, seen = "", None, offer.last_seen_at
    if offer.compared_price is not None and offer.price:
        rate = float(offer.compared_price / offer.price)
        if offer.compared_currency != offer.currency:
            converted = format_value(f"{offer.compared_price:,.2f}", offer.compared_currency)
    price = format_value(with_thousands_separators(offer.price), offer.currency)
    remark = offer.note or format_percent(lowest, offer.compared_price)
    return OfferLine(
        offer.source,
        offer.key,
        offer.shop,
        link=web_link(offer.url),
        price="–" if offer.price is None else price,
        converted=converted,
        cheapest=offer.cheapest,
        is_dearer=not (offer.cheapest or offer.note),
        remark="cheapest" if offer.cheapest else remark,
        as_of=f"as of {seen.day} {seen:%b %Y}" if seen and not offer.is_current else "",
        style=f"shop-{style % SHOP_STYLES}{' dashed' if style >= SHOP_STYLES else ''}",
        rate=rate,
        last_read=seen.timestamp() if seen else 0,
    )


def _with_charts(
    warehouse: Warehouse, products: list[ProductLine], columns: Mapping[str, SourceColumns]
) -> list[ProductLine]:
    """Give each product a chart with a line for every shop, once there is a history to draw."""

    def place(offer: OfferLine) -> Charted:
        return offer.source, offer.key, str(columns[offer.source].price)

    charted = [[o for o in product.offers[:MOST_OFFERS] if o.rate] for product in products]
    points = read_series(warehouse, [place(offer) for own in charted for offer in own])
    result = []
    for product, offers in zip(products, charted, strict=True):
        series = [_series(offer, points.get(place(offer), [])) for offer in offers]
        has_history = any(each.points and each.end > each.points[0].time for each in series)
        result.append(product._replace(chart=chart_of(series) if has_history else None))
    return result


def _series(offer: OfferLine, points: list[Point]) -> Series:
    """Build an offer's chart line, converted to the currency of the comparison."""
    if offer.converted and offer.rate:
        amounts = ((point.time, as_number(point.value)) for point in points)
        # `n` is None while the price was absent, and stays None, which leaves a gap in the line.
        points = [Point(time, n and f"{float(n) * offer.rate:.2f}") for time, n in amounts]
    end = datetime.fromtimestamp(offer.last_read, UTC)
    return Series(points, end, is_current=not offer.as_of, style=offer.style)
