"""Undo visits, rename sources, settle held changes and verify the result."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from itertools import chain, groupby
from operator import itemgetter
from typing import TYPE_CHECKING

import msgspec

from extraction_pipeline.common.records import Values
from extraction_pipeline.history.changes import holds_in
from extraction_pipeline.history.observations import Ruling
from extraction_pipeline.history.sql import (
    END_OF_TIME,
    fetch_batches,
    identifier,
    position_of,
    scalar,
    stored_time,
)
from extraction_pipeline.history.state import is_same_value
from extraction_pipeline.history.tables.catalog import Catalog
from extraction_pipeline.history.tables.views import refresh_views
from extraction_pipeline.history.writing.committing import CLOCK_WARNING
from extraction_pipeline.history.writing.rewriting import Rewriter

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

# Take visits out of a source's history, and move that history to another name.
# --------------------------------------------------------------------------------------------------

TABLES = (
    *("internal.snapshots", "internal.layouts", "internal.states"),
    *("feed", "selector_sets", "repairs", "rejections", "llm_calls", "unread_links"),
)


def undo_visits(log: Rewriter, visits: Collection[str], retimed: Mapping[str, datetime]) -> None:
    """Delete visits, retract their rows in the change feed, and rebuild what follows.

    The `retimed` visits stay, under the times given.
    """
    db, source = log.db, log.source
    where = "WHERE source = ? AND visit IN (SELECT unnest(?::VARCHAR[]))"
    sql = f"SELECT min(position) FROM internal.snapshots {where}"
    first = scalar(db, sql, [source, [*visits, *retimed]])
    for visit in visits:
        log.feed.retract(visit)
    for table in ("internal.snapshots", "rejections", "unread_links"):
        db.execute(f"DELETE FROM {table} {where}", [source, list(visits)])
    for visit, moment in retimed.items():
        moment, position = stored_time(moment), position_of(moment, visit)
        first = min(first, position)
        if stored := log.catalog.attempt(visit)[0]:
            observation = log.files.load(stored.records_file)
            observation.observed_at = moment
            log.save_again(stored, observation)
        message = scalar(db, f"SELECT message FROM internal.snapshots {where}", [source, [visit]])
        message = message.partition(CLOCK_WARNING)[0].rstrip("; ")
        log.update(visit, {"observed_at": moment, "position": position, "message": message})
        for table in ("repairs", "rejections"):
            db.execute(f"UPDATE {table} SET observed_at = ? {where}", [moment, source, [visit]])
    rebuild(log, first)


def move_history(log: Rewriter, former: str) -> None:
    """Give a source the history of another name, along with any visits that it has had."""
    db, source = log.db, log.source
    own = log.catalog.since("")
    # The former name's selectors are the newest: they have the user's pins and corrections.
    shift = scalar(db, "SELECT max(version) FROM selector_sets WHERE source = ?", [source]) or 0
    for table, column in (("selector_sets", "version"), ("repairs", "selector_version")):
        db.execute(f"UPDATE {table} SET {column} = {column} + ? WHERE source = ?", [shift, former])
    db.execute("DELETE FROM internal.states WHERE source = ?", [source])
    for table in TABLES:
        db.execute(f"UPDATE {table} SET source = ? WHERE source = ?", [source, former])
    _drop_views(log, former)
    rebuild(log, own[0].position if own else END_OF_TIME)


def rebuild(log: Rewriter, first: str = "") -> None:
    """Work out the table and the log from the visits' files, from this position to the end."""
    # The fate of a change that was held at that point depends on the visits from there on.
    holds = holds_in(log.state_after(log.catalog.place(first).before))
    earlier = [hold.since for own in holds.values() for hold in own if hold.awaited]
    log.rewrite(min([first, *earlier]), END_OF_TIME)
    if log.catalog.layouts():
        refresh_views(log.db, log.source)
    else:
        _drop_views(log, log.source)


def _drop_views(log: Rewriter, source: str) -> None:
    for schema in ("latest", "history"):
        log.db.execute(f"DROP VIEW IF EXISTS {schema}.{identifier(source)}")
    log.db.execute("DELETE FROM internal.views WHERE source = ?", [source])


# Apply the user's decision to accept or drop held changes.
# --------------------------------------------------------------------------------------------------
# The decision is stored with the visit that first saw the change, so it survives a replay.


def settle_holds(
    log: Rewriter, ruling: Ruling, keys: Collection[str], fields: Collection[str]
) -> int:
    """Accept or drop the held changes of these keys and fields, and return how many.

    No keys, or no fields, means all.
    """
    chosen: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
    for key, holds in holds_in(log.state_after(log.catalog.place(END_OF_TIME).before)).items():
        for hold in holds:
            if (
                not hold.dropped
                and key in (keys or [key])
                and hold.field in (fields or [hold.field])
            ):
                chosen[hold.since].append((key, hold.field))
    if not chosen:
        return 0
    for stored in log.catalog.since(min(chosen)):
        if stored.position in chosen:
            observation = log.files.load(stored.records_file)
            for key, field in chosen[stored.position]:
                observation.rulings.setdefault(key, {})[field] = ruling
            log.save_again(stored, observation)
    log.rewrite(min(chosen), max(chosen))
    refresh_views(log.db, log.source)
    return sum(map(len, chosen.values()))


# Check a source's stored table against its own change log.
# --------------------------------------------------------------------------------------------------

# Each record's changes in their order, and then its stored values, if it has any.
LOG = """
    SELECT key, kind, field, new FROM (
        SELECT key, kind, field, new::VARCHAR AS new, position, changes.observed_at, sequence
        FROM changes JOIN internal.snapshots USING (source, visit) WHERE source = $1
        UNION ALL BY NAME
        SELECT key, 'stored' AS kind, text AS new FROM internal.states
        WHERE source = $1 AND aspect = 'record' AND until IS NULL AND text IS NOT NULL
    ) ORDER BY key, position NULLS LAST, observed_at, sequence
"""
MISCOUNTED = """
    SELECT count(*) FROM (
        SELECT visit, added + changed + removed AS said FROM internal.snapshots WHERE source = $1
    ) FULL JOIN (
        SELECT visit, count(*) AS logged FROM changes WHERE source = $1 GROUP BY visit
    ) USING (visit)
    WHERE coalesce(said, 0) <> coalesce(logged, 0)
"""
UNLINKED = """
    SELECT count(*) FROM (
        FROM internal.states WHERE source = ?
        QUALIFY until IS DISTINCT FROM lead(since) OVER (PARTITION BY aspect, key ORDER BY since)
    )
"""


def inconsistencies(db: Connection, source: str) -> Iterator[str]:
    """Yield a description of each way in which the table and its change log disagree."""
    if count := scalar(db, MISCOUNTED, [source]):
        yield f"visits whose counts differ from the change log: {count:,}"
    if count := scalar(db, UNLINKED, [source]):
        yield f"versions that overlap or leave a gap: {count:,}"
    if keys := list(_differing_keys(db, source)):
        yield f"records that differ from their change log: {len(keys):,}, such as {min(keys)!r}"


def _differing_keys(db: Connection, source: str) -> Iterator[str]:
    """Replay the change log, and yield the keys whose result differs from the table."""
    layouts = Catalog(db, source).layouts()
    # Removing a field empties it without a change, even if it is declared again later.
    steady = {name for each in layouts[:1] for name in each.columns}
    steady = steady.intersection(*(layout.columns for layout in layouts))
    log = chain.from_iterable(fetch_batches(db.execute(LOG, [source])))
    for key, entries in groupby(log, itemgetter(0)):
        replayed: Values | None = None
        stored: Values | None = None
        for _, kind, field, new in entries:
            value = new and msgspec.json.decode(new)
            if kind == "stored":
                stored = value
            elif kind == "changed":
                replayed = (replayed or {}) | {field: value}
            else:
                replayed = value  # which is None for a removal
        if stored is None or replayed is None:
            if stored is not replayed:
                yield key
        elif not all(
            is_same_value(stored.get(name), replayed.get(name)) for name in {*steady, *stored}
        ):
            yield key
