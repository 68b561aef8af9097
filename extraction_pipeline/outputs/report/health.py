"""Work out each source's state, such as "ok" or "failing", with notes on what is wrong.

The command `status`, the report and Dagster's checks all call `read_health`, so they always agree.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.snapshot import Row
from extraction_pipeline.history.tables.last_seen import MARKED
from extraction_pipeline.outputs.alerts import describe_undelivered
from extraction_pipeline.outputs.formatting import clip, fields_by_cause, format_count
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import Source, load_sources
from extraction_pipeline.sources.schedules import is_stale

# From worst to best.
State = Literal["broken", "failing", "stale", "partial", "not run", "ok", "removed"]

RECENT_VISITS = 30
TOTALS_PERIOD = timedelta(days=30)
NOTE_LENGTH = 500
MOST_LINKS = 50
# Advice for the HTTP statuses whose own error message gives none.
ADVICE = {
    r"HTTP 4(04|10)\b": (
        "The page has moved or is gone. Open it in a browser, put its new address in the source's "
        "file, and try `preview {name}`."
    ),
    r"HTTP 5\d\d\b": (
        "The site's server is failing, which often passes. If the page opens in a browser, "
        "try a longer `delay` or `render: always`, then `preview {name}`."
    ),
}
# The recent visits, and the last good one however long ago it was. `version` numbers the good
# visits of a source, and is null for a failed one.
VISITS = """
    SELECT * FROM snapshots WHERE source IN (SELECT unnest(?::VARCHAR[]))
    QUALIFY row_number() OVER (PARTITION BY source ORDER BY observed_at DESC, visit DESC) <= ?
        OR version = max(version) OVER (PARTITION BY source)
    ORDER BY observed_at, visit
"""
TOTALS = """
    FROM (
        SELECT source, count(DISTINCT visit) AS repairs FROM repairs
        WHERE observed_at >= $1 GROUP BY source
    ) FULL JOIN (
        SELECT source, sum(input_tokens + output_tokens)::BIGINT AS tokens, sum(cost) AS spend,
            (sum(input_tokens + output_tokens) FILTER (cost IS NULL))::BIGINT AS unpriced
        FROM llm_calls WHERE called_at >= $1 AND NOT cached GROUP BY source
    ) USING (source)
"""
# The first of the failed visits that no good visit has followed.
FAILING_SINCE = """
    SELECT source, min(observed_at) AS since FROM (
        FROM snapshots WHERE source IN (SELECT unnest(?::VARCHAR[]))
        QUALIFY count(version) OVER (PARTITION BY source ORDER BY observed_at DESC, visit DESC) = 0
    ) GROUP BY source
"""
# The table `unread_links` came with format 3, and a command that only reads upgrades no warehouse.
HAS_LINKS = "SELECT version >= 3 AS has_links FROM internal.format"
UNREAD_LINKS = "FROM unread_links WHERE source IN (SELECT unnest(?::VARCHAR[])) ORDER BY url"
REJECTIONS = """
    SELECT source, count(*) AS count, min({'path': path, 'reason': reason}) AS first FROM rejections
    SEMI JOIN (SELECT unnest(?::VARCHAR[]) AS source, unnest(?::VARCHAR[]) AS visit)
        USING (source, visit)
    GROUP BY source
"""


@dataclass
class SourceHealth:
    """Hold one source's state, recent visits, problems and model spend."""

    name: str
    source: Source | None  # None if its file is broken or removed
    visits: list[Row]  # oldest first
    state: State = "ok"
    notes: list[str] = field(default_factory=list)
    unread_links: list[Row] = field(default_factory=list)  # of its list, at the last visit
    unsent: bool = False  # it has alerts that were not delivered
    failing_since: datetime | None = None
    repairs: int = 0  # the visits that had one, since a redesign moves many fields at once
    tokens: int = 0
    spend: float | None = 0.0  # None if only models of unknown price were used

    @property
    def last_good(self) -> Row | None:
        """Return the latest visit that did not fail."""
        return next((visit for visit in reversed(self.visits) if visit["status"] != "failed"), None)

    @property
    def unread(self) -> dict[str, str]:
        """Return the fields that the last good visit could not extract, with the reasons."""
        return self.last_good["unread"] if self.last_good else {}

    @property
    def unread_causes(self) -> dict[str, list[str]]:
        """Return the fields that were not extracted, by their cause, which many often share."""
        return fields_by_cause(self.unread)

    @property
    def changes(self) -> int | None:
        """Count the changes of the last good visit."""
        good = self.last_good
        return good["added"] + good["changed"] + good["removed"] if good else None

    @property
    def fast_path(self) -> float | None:
        """Return the share of the last good visit's pages that were read with no model."""
        if not (good := self.last_good):
            return None
        fast = good["fast_pages"] + good["unchanged_pages"]
        read = fast + good["model_pages"]
        return fast / read if read else None


def show_spend(spend: float | None, tokens: int) -> str:
    """Format the model spend in dollars, or in tokens if the price is unknown."""
    if spend is None:
        return format_count(tokens, "token")
    return "< $0.01" if 0 < spend < 0.01 else f"${spend:,.2f}"


def read_health(
    settings: Settings,
    names: Sequence[str],
    now: datetime,
    since: datetime | None = None,
    removed: Sequence[str] = (),
) -> list[SourceHealth]:
    """Judge the named sources or all, and those in `removed`, which have data but no file."""
    with_files = [name for name in names if name not in removed]
    # No names means all sources. So load nothing if names were given and all of them are removed.
    sources, broken = load_sources(settings, with_files) if with_files or not names else ([], [])
    files: dict[str, Source | None] = {each.name: each for each in sources}
    files |= dict.fromkeys([*removed, *(each.name for each in broken)])
    errors = {each.name: each.error for each in broken}
    warehouse = Warehouse(settings)
    visits = defaultdict(list)
    for visit in warehouse.query(VISITS, [list(files), RECENT_VISITS]):
        visits[visit["source"]].append(visit)
    found = {name: SourceHealth(name, files[name], visits[name]) for name in sorted(files)}
    lists = [each.name for each in sources if each.options.url_lists]
    if lists and any(row["has_links"] for row in warehouse.query(HAS_LINKS)):
        for row in warehouse.query(UNREAD_LINKS, [lists]):
            found[row["source"]].unread_links.append(row)
    for name, health in found.items():
        if name in removed:
            health.state = "removed"
            health.notes = ["Its file is gone, so it is no longer visited."]
            continue
        health.state, why = ("broken", errors[name]) if name in errors else _judge(health, now)
        alerts = describe_undelivered(settings, health.source) if health.source else ""
        health.unsent = bool(alerts)
        notes = (why, _advice(health), _held_removals(health), alerts, *_link_notes(health))
        health.notes = [clip(note, NOTE_LENGTH) for note in notes if note]
    failing = [name for name, health in found.items() if health.state == "failing"]
    for row in warehouse.query(FAILING_SINCE, [failing]) if failing else ():
        found[row["source"]].failing_since = row["since"]
    _add_rejections(warehouse, found)
    _add_totals(warehouse, found, since or now - TOTALS_PERIOD)
    return list(found.values())


def _judge(health: SourceHealth, now: datetime) -> tuple[State, str]:
    """Return a source's state, and a note that explains it."""
    good = health.last_good
    if not health.visits:
        return "not run", f"Visit it with `run {health.name}`."
    if good is None or good is not health.visits[-1]:
        return "failing", f"The last visit failed: {health.visits[-1]['message']}"
    schedule = health.source.options.schedule if health.source else None
    if is_stale(schedule, good["observed_at"], now):
        if schedule:
            return "stale", "Two scheduled visits are missing. Schedules fire only while `ui` runs."
        return "stale", f"No visit for two days. Use `run {health.name}`, or add a `schedule`."
    # `_link_notes` explains this state, so it needs no note here.
    if health.unread_links:
        return "partial", ""
    if good["status"] == "incomplete":
        return "partial", f"The last visit was incomplete, so it removed nothing: {good['message']}"
    return "partial" if health.unread else "ok", good["message"]


def _advice(health: SourceHealth) -> str:
    """Return advice for the HTTP error that the last visit failed with, if there is any."""
    message = health.visits[-1]["message"] if health.state == "failing" else ""
    fitting = (advice for status, advice in ADVICE.items() if re.search(status, message))
    return " ".join(fitting).format(name=health.name)


def _link_notes(health: SourceHealth) -> list[str]:
    if not (links := health.unread_links):
        return []
    notes = [f"{format_count(len(links), 'link')} could not be read:"]
    notes += [f"{row['url']} ({clip(row['reason'], 200)})" for row in links[:MOST_LINKS]]
    if links[MOST_LINKS:]:
        notes.append(f"The table `unread_links` has the other {len(links) - MOST_LINKS:,}.")
    return notes


def _held_removals(health: SourceHealth) -> str:
    held = health.last_good["held_removals"] if health.last_good else 0
    return (
        f"{format_count(held, 'missing record')} kept until a later visit confirms." if held else ""
    )


def _add_rejections(warehouse: Warehouse, found: dict[str, SourceHealth]) -> None:
    """Add a note to each source whose last good visit dropped values."""
    visits = {name: each.last_good["visit"] for name, each in found.items() if each.last_good}
    for row in warehouse.query(REJECTIONS, [list(visits), list(visits.values())]):
        first = f"{row['first']['path'] or 'a record'}: {row['first']['reason']}"
        note = f"{format_count(row['count'], 'value')} dropped, such as {first}"
        found[row["source"]].notes.append(clip(note, NOTE_LENGTH))


def _add_totals(warehouse: Warehouse, found: dict[str, SourceHealth], since: datetime) -> None:
    """Fill in each source's repairs, tokens and spend from `since` on."""
    for row in warehouse.query(TOTALS, [since]):
        if health := found.get(row["source"]):
            health.repairs, health.tokens = row["repairs"] or 0, row["tokens"] or 0
            health.spend = row["spend"] or (None if row["unpriced"] else 0.0)
            if health.spend and row["unpriced"]:
                left_out = format_count(row["unpriced"], "token")
                health.notes.append(f"The spend leaves out {left_out} whose price is unknown.")


class Freshness:
    """Look up when a record or a source was last read successfully."""

    def __init__(self, warehouse: Warehouse, sources: Sequence[SourceHealth]) -> None:
        self._sources = {each.name: each for each in sources}
        rows = warehouse.query(MARKED, [list(self._sources)])
        # A record is marked "unseen" while visits do not read it, and "unpriced" while they do not
        # confirm its price. Each mark has the time of the last visit before it was set.
        self._marks = {(row["source"], row["key"], row["aspect"]): row["read_at"] for row in rows}

    def last_read(self, source: str, key: str, *, price: bool) -> datetime | None:
        """Return when the record, or its price, was last read. None means that it is current."""
        marked = self._marks.get((source, key, "unpriced")) if price else None
        marked = marked or self._marks.get((source, key, "unseen"))
        # A record with no mark was read by the last good visit. That is current unless the source
        # is in trouble, as when it is failing or stale.
        if marked or self._sources[source].state in ("ok", "partial"):
            return marked
        return self.last_visit(source)

    def last_visit(self, source: str) -> datetime | None:
        """Return the time of the source's last good visit."""
        good = self._sources[source].last_good
        return good["observed_at"] if good else None
