"""Find the offers of other sources that are cheaper than a source's own, and write their alert.

This is the rule "a rival is cheaper". Offers are of one product if the command `compare` says so.
"""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from decimal import Decimal
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.sql import position_after
from extraction_pipeline.outputs.alerts.digest import (
    MAX_ITEMS,
    MessageWriter,
    Section,
    safe_link,
)
from extraction_pipeline.outputs.alerts.matching import labels_at
from extraction_pipeline.outputs.formatting import (
    as_percent,
    format_percent,
    format_value,
    web_link,
)
from extraction_pipeline.outputs.labels import read_layouts
from extraction_pipeline.sources import Source, currency_column
from extraction_pipeline.sources.alert_rules import AlertRule

if TYPE_CHECKING:
    from extraction_pipeline.history.comparison import ComparedOffer


Pair = tuple[str, str, str]  # the source's own key, the rival source, and the rival's key

# Values whose last change in this period came from the pipeline, as by a repair.
NOT_BY_THE_SITE = """
    SELECT source, key, field FROM changes
    WHERE observed_at > ? AND observed_at <= ? AND kind = 'changed'
    GROUP BY source, key, field HAVING arg_max(cause, (observed_at, sequence)) <> 'site'
"""


class Undercut(NamedTuple):
    """Pair a source's own offer with a rival's offer for the same product."""

    own: "ComparedOffer"
    rival: "ComparedOffer"
    own_price: Decimal  # the two in one currency
    rival_price: Decimal

    @property
    def records(self) -> set[tuple[str, str]]:
        """Return the source and key of both offers."""
        return {(self.own.source, self.own.key), (self.rival.source, self.rival.key)}

    @property
    def percent(self) -> Decimal:
        """Return how much cheaper the rival is, in percent of the source's own price."""
        return 100 * (1 - self.rival_price / self.own_price)


def find_undercuts(
    warehouse: Warehouse,
    source: str,
    rule: AlertRule,
    as_of: datetime | None,
    reported: Iterable[Pair] = (),
) -> tuple[dict[Pair, Undercut], list[Pair]]:
    """Return the rivals' offers that are cheaper, and those of `reported` that may still be.

    A pair that was reported is still counted as cheaper while either shop cannot be read, so that
    it does not alert a second time when the shop is back.
    """
    # No names means all sources. The offers come grouped by product, the cheapest first.
    offers, found = warehouse.compare((), as_of).offers, {}
    for _, group in groupby(offers, lambda offer: offer.product):
        for each in _offer_pairs([offer for offer in group if offer.can_be_bought], source):
            gap = each.own_price - each.rival_price
            # `rule.value` is the least gap that counts, as a percentage or else as an amount.
            if gap > 0 and (each.percent if rule.percent else gap) >= Decimal(rule.value):
                found[each.own.key, each.rival.source, each.rival.key] = each
    unread = {(offer.source, offer.key) for offer in offers if not offer.is_current}
    return found, [pair for pair in reported if (source, pair[0]) in unread or pair[1:] in unread]


def rival_sections(
    warehouse: Warehouse,
    source: Source,
    rule: AlertRule,
    new: Collection[Undercut],
    period: tuple[datetime, datetime],
    writer: MessageWriter,
) -> list[Section]:
    """Build the section for `new`, the offers that became cheaper in this period.

    A pair is left out if the pipeline itself changed either price, as by a repair.
    """
    if not new:
        return []
    sources = {source.name, *(each.rival.source for each in new)}
    doubted = _with_doubted_price(warehouse, sources, period)
    sure = [each for each in new if not doubted & each.records]
    shown = sorted(sure, key=lambda each: -each.percent)[:MAX_ITEMS]
    labels = labels_at(
        warehouse, source, [each.own.key for each in shown], position_after(period[1])
    )
    items = []
    for own, rival, own_price, rival_price in shown:
        summary = (
            f"{format_value(rival.price, rival.currency)} at {rival.shop}, against your "
            f"{format_value(own.price, own.currency)} ({format_percent(own_price, rival_price)})"
        )
        facts = {"rule": rule.text, "key": own.key, "percent": as_percent(own_price, rival_price)}
        facts |= {"rival": rival.shop, "rival_price": rival.price}
        facts |= {"rival_link": safe_link(web_link(rival.url))}
        items.append(writer.item(labels[own.key], summary, facts))
    sizes = [float(each.percent) for each in shown]
    return [Section(rule.text, items, len(sure), sizes)] if items else []


def _offer_pairs(offers: "list[ComparedOffer]", source: str) -> Iterator[Undercut]:
    """Pair the source's cheapest offer with each rival offer whose price is comparable.

    Prices in one currency are compared as they are, and others as `compare` has converted them.
    """
    own = next((offer for offer in offers if offer.source == source), None)  # its cheapest
    for rival in (offer for offer in offers if offer.source != source):
        if own and own.price and rival.price and own.currency == rival.currency:
            yield Undercut(own, rival, own.price, rival.price)
        elif own and own.compared_price and rival.compared_price:
            yield Undercut(own, rival, own.compared_price, rival.compared_price)


def _with_doubted_price(
    warehouse: Warehouse, sources: Collection[str], period: tuple[datetime, datetime]
) -> set[tuple[str, str]]:
    """Return the source and key of each offer whose price or currency the pipeline changed."""
    prices = set()
    for name, layout in read_layouts(warehouse, list(sources), period[1]).items():
        price = layout.offer_price or ""
        prices |= {(name, price), (name, currency_column(price))}
    rows = warehouse.query(NOT_BY_THE_SITE, period)
    return {(row["source"], row["key"]) for row in rows if (row["source"], row["field"]) in prices}
