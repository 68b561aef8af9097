"""Gather everything that the report shows from the data folder."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import get_args

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.snapshot import Row
from extraction_pipeline.history.summaries_counts import ChangeCounts, count_changes, sum_counts
from extraction_pipeline.outputs.formatting import format_count
from extraction_pipeline.outputs.report.changes import (
    MOST_RANKED,
    PeriodChanges,
    read_period_changes,
)
from extraction_pipeline.outputs.report.changes_freshness import Freshness
from extraction_pipeline.outputs.report.columns import SourceColumns, read_columns
from extraction_pipeline.outputs.report.comparison import PriceComparison, read_price_comparison
from extraction_pipeline.outputs.report.contents_attention import (
    HeldLine,
    held_lines,
    read_visit_gaps,
)
from extraction_pipeline.outputs.report.contents_repairs import RepairedVisit, read_repairs
from extraction_pipeline.outputs.report.health import SourceHealth, State, read_health
from extraction_pipeline.outputs.report.net_changes import Nets, read_net_changes
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import source_files

MOST_HEADLINE_PARTS = 3
# The headline's singular and plural wording for each list.
WORDS = {
    "Price drops": ("price fell", "prices fell"),
    "Price rises": ("price rose", "prices rose"),
    "Other numbers": ("number moved", "numbers moved"),
    "new": ("new record", "new records"),
    "gone": ("gone", "gone"),
    "back": ("back", "back"),
    "back in stock": ("back in stock", "back in stock"),
    "sold out": ("sold out", "sold out"),
}


@dataclass
class ReportContents:
    """Hold all the data of one report, for its templates."""

    now: datetime
    since: datetime
    sources: list[SourceHealth]  # the worst first
    columns: dict[str, SourceColumns]
    counts: dict[str, ChangeCounts]
    silences: dict[str, str]
    held: list[Row]
    held_lines: dict[str, list[HeldLine]]
    nets: Nets
    news: PeriodChanges
    products: PriceComparison
    repairs: dict[str, list[RepairedVisit]]
    freshness: Freshness
    names: Sequence[str]  # the sources that were asked for; empty for all

    @property
    def total(self) -> ChangeCounts:
        """Sum the change counts of all sources."""
        return sum_counts(self.counts.values())

    @property
    def held_counts(self) -> Counter[str]:
        """Count the held changes of each source."""
        return Counter(row["source"] for row in self.held)

    @property
    def troubled(self) -> list[SourceHealth]:
        """Return the sources that are unhealthy, or have held changes or undelivered alerts."""
        return [
            each
            for each in self.sources
            if each.state not in ("ok", "not run", "removed")
            or each.name in self.held_lines
            or each.unsent
        ]

    @property
    def highlights(self) -> list[tuple[str, int, str]]:
        """Return the anchor, size and words of each list that has something in it."""
        lists = self.news.movers | self.news.turnover
        return [
            (heading.lower().replace(" ", "-"), listed.total, WORDS[heading][listed.total > 1])
            for heading, listed in lists.items()
            if listed.total
        ]

    @property
    def headline(self) -> str:
        """Say what moved, in a few words."""
        if told := [
            f"{total:,} {words}" for _, total, words in self.highlights[:MOST_HEADLINE_PARTS]
        ]:
            return ", ".join(told)
        if changed := sum(listed.total for listed in self.news.others.values()):
            return f"{format_count(changed, 'value')} changed"
        if not any(each.visits for each in self.sources):
            return "Nothing has run yet"
        if len(self.silences) == len(self.sources):
            return "No source was read in this period"
        return "Nothing moved in the sources that were read" if self.silences else "Nothing moved"

    @property
    def health_line(self) -> str:
        """Summarize the health of all sources in one sentence."""
        troubled = self.troubled
        total = sum(each.state != "removed" for each in self.sources)
        healthy = [each.name for each in self.sources if each.state == "ok"]
        if len(troubled) > 1:
            return f"{len(troubled)} of {total} sources need attention"
        if troubled:
            return f"{troubled[0].name} needs attention"
        if len(healthy) == total == 2:
            return "Both sources are healthy"
        if len(healthy) > 1:
            return f"{'All ' if len(healthy) == total else ''}{len(healthy)} sources are healthy"
        return f"{healthy[0]} is healthy" if healthy else ""


def read_contents(
    settings: Settings, names: Sequence[str], since: datetime, now: datetime, *, browse: bool
) -> ReportContents:
    """Read the report's data for the named sources, or for all, from `since` on.

    Only to `browse` are the net changes of all records needed.
    """
    warehouse, asked = Warehouse(settings), names
    sources = read_health(settings, names, now, since, _removed_sources(settings, names, since))
    names = [each.name for each in sources]
    columns = read_columns(warehouse, names)
    held = warehouse.held(names)
    nets, outranked = read_net_changes(warehouse, columns, since, None if browse else MOST_RANKED)
    freshness = Freshness(warehouse, sources)
    repaired = {each.name: columns[each.name] for each in sources if each.repairs}
    return ReportContents(
        now,
        since,
        sorted(sources, key=lambda each: get_args(State).index(each.state)),
        columns,
        count_changes(warehouse, names, since),
        read_visit_gaps(warehouse, sources, since),
        held,
        held_lines(warehouse, held, columns),
        nets,
        read_period_changes(warehouse, nets, outranked, columns, freshness),
        read_price_comparison(warehouse, sources, columns),
        read_repairs(warehouse, Archive(settings.archive), repaired, since) if repaired else {},
        freshness,
        asked,
    )


def _removed_sources(settings: Settings, names: Sequence[str], since: datetime) -> list[str]:
    """Return the sources that have lost their file, if they are named or changed in the period."""
    warehouse = Warehouse(settings)
    files = source_files(settings)
    removed = [name for name in warehouse.sources() if name not in files]
    if names or not removed:
        return [name for name in removed if name in names]
    return [
        name for name, counts in count_changes(warehouse, removed, since).items() if counts.total
    ]
