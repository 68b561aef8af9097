"""Gather everything that the report shows, as one `ReportContents` for its templates.

Other modules of this package read the sources' health, the changes and the price comparison. This
one adds the held changes, the repairs with their sample values, and the headline.
"""

import shlex
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, get_args

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.snapshot import Row
from extraction_pipeline.history.summaries import (
    ChangeCounts,
    RepairSample,
    count_changes,
    repair_samples,
    sum_counts,
)
from extraction_pipeline.outputs.formatting import clip, format_count
from extraction_pipeline.outputs.labels import RecordLabel, label_record, label_records
from extraction_pipeline.outputs.report.changes import (
    MOST_RANKED,
    NAME_LENGTH,
    PeriodChanges,
    read_period_changes,
)
from extraction_pipeline.outputs.report.columns import SourceColumns, read_columns
from extraction_pipeline.outputs.report.comparison import PriceComparison, read_price_comparison
from extraction_pipeline.outputs.report.health import Freshness, SourceHealth, State, read_health
from extraction_pipeline.outputs.report.net_changes import Nets, read_net_changes
from extraction_pipeline.outputs.wording import word_change
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import source_files

MOST_HELD, KEY_LENGTH = 10, 500
VISITS = """
    SELECT source, count(*) AS visits, count(*) FILTER (status = 'failed') AS failed
    FROM snapshots WHERE observed_at >= ? GROUP BY source
"""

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


# The sources share `PAGE_REPAIRS` repairs on the page, each within the two bounds.
PAGE_REPAIRS, MOST_REPAIRS, FEWEST_REPAIRS = 30, 10, 1
MOST_SAMPLES = 3
# One row for each field of the newest visits that had a repair. The inner query keeps one of a
# field's repairs in a visit, and counts them all as `pages`. The parameters are the sources' names,
# the period's start, and how many visits to keep of each source.
REPAIRS = """
    FROM (
        SELECT *, count(*) OVER (PARTITION BY source, visit, field) AS pages FROM repairs
        WHERE source IN (SELECT unnest(?::VARCHAR[])) AND observed_at >= ?
        QUALIFY row_number() OVER (PARTITION BY source, visit, field ORDER BY url) = 1
    )
    QUALIFY dense_rank() OVER (PARTITION BY source ORDER BY observed_at DESC, visit) <= ?
    ORDER BY observed_at DESC, field
"""


class HeldLine(NamedTuple):
    """Hold one held change, formatted for the report."""

    row: Row  # of the view `held`
    label: RecordLabel
    old: str
    new: str
    arguments: str  # for `held accept` and `held drop`; empty if the key cannot be typed


class SampleLine(NamedTuple):
    """Hold one record's name and its value before and after a repair."""

    name: str
    before: str
    after: str


class RepairedVisit(NamedTuple):
    """Hold the fields whose selectors one visit had to repair."""

    observed_at: datetime
    fields: list[Row]  # rows of `repairs`, with their number of `pages` and their `samples`

    @property
    def differing(self) -> list[str]:
        """Return the fields of which a sample value differs after the repair."""
        return [row["field"] for row in self.fields if row["differs"]]


@dataclass
class ReportContents:
    """Hold all the data of one report, for its templates."""

    now: datetime
    since: datetime
    sources: list[SourceHealth]  # the worst first
    columns: dict[str, SourceColumns]
    counts: dict[str, ChangeCounts]
    silences: dict[str, str]  # a notice for each source with no successful visit in the period
    held: list[Row]
    held_lines: dict[str, list[HeldLine]]
    nets: Nets  # each record's values at the period's start and now, by source and key
    news: PeriodChanges  # the lists of changes that are shown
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
        if parts := [
            f"{total:,} {words}" for _, total, words in self.highlights[:MOST_HEADLINE_PARTS]
        ]:
            return ", ".join(parts)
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

    With `browse`, read every record's net changes. Otherwise read only those that can be listed.
    """
    warehouse, asked = Warehouse(settings), names
    sources = read_health(settings, names, now, since, _removed_sources(settings, names, since))
    names = [each.name for each in sources]
    columns = read_columns(warehouse, names)
    held = warehouse.held(names)
    # `outranked` only counts the changes that were too small for any list, and so were not read.
    nets, outranked = read_net_changes(warehouse, columns, since, None if browse else MOST_RANKED)
    freshness = Freshness(warehouse, sources)
    repaired = {each.name: columns[each.name] for each in sources if each.repairs}
    return ReportContents(
        now,
        since,
        sorted(sources, key=lambda each: get_args(State).index(each.state)),
        columns,
        count_changes(warehouse, names, since),
        _read_visit_gaps(warehouse, sources, since),
        held,
        _held_lines(warehouse, held, columns),
        nets,
        read_period_changes(warehouse, nets, outranked, columns, freshness),
        read_price_comparison(warehouse, sources, columns),
        _read_repairs(warehouse, Archive(settings.archive), repaired, since) if repaired else {},
        freshness,
        asked,
    )


def held_arguments(row: Row) -> str:
    """Return the shell arguments that name a held change, or "" if its key cannot be typed."""
    source = row["source"]
    key = row["key"]
    option = ["--field", row["field"]]
    # `clip` alters a key that is too long, or has control characters or unusual whitespace.
    if clip(key, KEY_LENGTH) != key:
        return ""
    words = [source, *option, "--", key] if key.startswith("-") else [source, key, *option]
    return shlex.join(words)


def _held_lines(
    warehouse: Warehouse, held: Sequence[Row], columns: Mapping[str, SourceColumns]
) -> dict[str, list[HeldLine]]:
    """Format the first `MOST_HELD` held changes of each source."""
    chosen: dict[str, list[Row]] = defaultdict(list)
    for row in held:
        if len(chosen[row["source"]]) < MOST_HELD:
            chosen[row["source"]].append(row)
    records = [(source, row["key"]) for source, rows in chosen.items() for row in rows]
    fields = {source: each.fields for source, each in columns.items()}
    labels = label_records(warehouse, records, fields, NAME_LENGTH)
    return {
        source: [_held_line(row, labels[source, row["key"]], columns[source]) for row in rows]
        for source, rows in chosen.items()
    }


def _read_visit_gaps(
    warehouse: Warehouse, sources: Sequence[SourceHealth], since: datetime
) -> dict[str, str]:
    """Return a notice for each source that had no successful visit in the period.

    Such a source shows no changes, though its site may have had some.
    """
    periods = {row["source"]: row for row in warehouse.query(VISITS, [since])}
    found = {}
    for health in sources:
        if not (period := periods.get(health.name)):
            found[health.name] = "Not visited in this period." if health.visits else "No visit yet."
        elif period["failed"] == period["visits"]:
            visits = format_count(period["visits"], "visit")
            found[health.name] = f"Could not be read in this period: {visits} failed."
    return found


def _held_line(row: Row, label: RecordLabel, columns: SourceColumns) -> HeldLine:
    change = word_change(row["field"], row["old"], row["new"], columns.fields, separators=True)
    return HeldLine(row, label, change.old, change.new, held_arguments(row))


def _removed_sources(settings: Settings, names: Sequence[str], since: datetime) -> list[str]:
    """Return the sources with no file that were asked for, or else that changed in the period."""
    warehouse = Warehouse(settings)
    files = source_files(settings)
    removed = [name for name in warehouse.sources() if name not in files]
    if names or not removed:
        return [name for name in removed if name in names]
    return [
        name for name, counts in count_changes(warehouse, removed, since).items() if counts.total
    ]


def _read_repairs(
    warehouse: Warehouse, archive: Archive, columns: Mapping[str, SourceColumns], since: datetime
) -> dict[str, list[RepairedVisit]]:
    """Return each source's repairs, the newest first. Fields whose values differ come first."""
    most = min(max(PAGE_REPAIRS // len(columns), FEWEST_REPAIRS), MOST_REPAIRS)
    rows = warehouse.query(REPAIRS, [list(columns), since, most])
    found = defaultdict(list)
    for row, samples in zip(rows, repair_samples(warehouse, archive, rows), strict=True):
        own, name = columns[row["source"]], row["field"]
        lines = [_repair_line(each, name, own) for each in samples if name in each.after.values]
        # Show a differing sample first, then an agreeing one, then the rest.
        differing = [line for line in lines if line.before != line.after]
        agreeing = [line for line in lines if line.before == line.after]
        chosen = [*differing[:1], *agreeing[:1], *differing[1:], *agreeing[1:]][:MOST_SAMPLES]
        visit = row["source"], row["observed_at"], row["visit"]
        found[visit].append(row | {"samples": chosen, "differs": bool(differing)})
    by_source = defaultdict(list)
    for (source, observed_at, _), fields in found.items():
        fields.sort(key=lambda row: (not row["differs"], not row["samples"]))
        by_source[source].append(RepairedVisit(observed_at, fields))
    return by_source


def _repair_line(sample: RepairSample, name: str, columns: SourceColumns) -> SampleLine:
    row = {"key": sample.after.key, "page": sample.after.url, "record": sample.before}
    before, after = (columns.show(name, v.get(name)) for v in (sample.before, sample.after.values))
    return SampleLine(label_record(row, columns.fields).name, before, after)
