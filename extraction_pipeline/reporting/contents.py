"""All that the report says, read from the data folder."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import get_args

from extraction_pipeline.archive import Archive
from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.counts import ChangeCounts, count_changes, sum_counts
from extraction_pipeline.history.snapshot import Row
from extraction_pipeline.reporting.attention import HeldLine, held_lines, read_silences
from extraction_pipeline.reporting.columns import SourceColumns, read_columns
from extraction_pipeline.reporting.health import Health, State, read_health
from extraction_pipeline.reporting.netting import Nets, read_nets
from extraction_pipeline.reporting.news import PeriodNews, read_news
from extraction_pipeline.reporting.repairs import read_repairs
from extraction_pipeline.reporting.shops import ProductLine, read_products
from extraction_pipeline.settings import Settings


@dataclass
class Contents:
    now: datetime
    since: datetime
    sources: list[Health]  # the worst first
    columns: dict[str, SourceColumns]
    counts: dict[str, ChangeCounts]
    silences: dict[str, str]
    held: list[Row]
    held_lines: dict[str, list[HeldLine]]
    nets: Nets
    news: PeriodNews
    products: list[ProductLine]
    comparison_faults: list[str]
    repairs: dict[str, list[Row]]

    @property
    def total(self) -> ChangeCounts:
        return sum_counts(self.counts.values())

    @property
    def held_counts(self) -> Counter[str]:
        return Counter(row["source"] for row in self.held)

    @property
    def troubled(self) -> list[Health]:
        return [
            each
            for each in self.sources
            if each.state not in ("ok", "not run") or each.name in self.held_lines or each.unsent
        ]

    @property
    def headline(self) -> str:
        troubled, total = self.troubled, len(self.sources)
        healthy = [each.name for each in self.sources if each.state == "ok"]
        if len(troubled) > 1:
            return f"{len(troubled)} of {total} sources need attention"
        if troubled:
            return f"{troubled[0].name} needs attention"
        if len(healthy) == total == 2:
            return "Both sources are healthy"
        if len(healthy) > 1:
            return f"{'All ' if len(healthy) == total else ''}{len(healthy)} sources are healthy"
        return f"{healthy[0]} is healthy" if healthy else "Nothing has run yet"


def read_contents(
    settings: Settings, names: Sequence[str], since: datetime, now: datetime
) -> Contents:
    warehouse, sources = Warehouse(settings), read_health(settings, names, now, since)
    names = [each.name for each in sources]
    columns, held = read_columns(warehouse, names), warehouse.held(names)
    nets = read_nets(warehouse, columns, since)
    ends = {each.name: each.last_good["observed_at"] for each in sources if each.last_good}
    products, faults = read_products(
        warehouse, [each for each in sources if columns[each.name].price]
    )
    repaired = {each.name: columns[each.name] for each in sources if each.repairs}
    return Contents(
        now,
        since,
        sorted(sources, key=lambda each: get_args(State).index(each.state)),
        columns,
        count_changes(warehouse, names, since),
        read_silences(warehouse, sources, since),
        held,
        held_lines(warehouse, held, columns),
        nets,
        read_news(warehouse, nets, columns, ends),
        products,
        faults,
        read_repairs(warehouse, Archive(settings.archive), repaired, since) if repaired else {},
    )
