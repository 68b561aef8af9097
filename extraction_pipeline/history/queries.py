"""The queries behind records, changes and the feed, and the rows that they become."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec

from extraction_pipeline.history.moments import stored_time
from extraction_pipeline.history.snapshot import Row
from extraction_pipeline.history.timeline import HOLDS

CHANGE_COLUMNS = ("source", "key", "kind", "field", "old", "new", "observed_at", "cause")
FEED_COLUMNS = (*CHANGE_COLUMNS, "visit", "sequence", "live", "correction", "retracts")


class Query(NamedTuple):
    sql: str
    parameters: Sequence[object]


def records_query(source: str, position: str) -> Query:
    sql = f"""
        SELECT page, text
        FROM (SELECT key, text FROM internal.states WHERE {HOLDS} AND aspect = 'record')
        JOIN (SELECT key, text AS page FROM internal.states WHERE {HOLDS} AND aspect = 'page')
        USING (key) ORDER BY key
    """
    return Query(sql, [source, position])


def last_known_query(records: Collection[tuple[str, str]]) -> Query:
    sql = """
        SELECT source, key,
            CAST(arg_max(text, since) FILTER (aspect = 'record') AS JSON) AS record,
            arg_max(text, since) FILTER (aspect = 'page') AS page
        FROM internal.states
        SEMI JOIN (SELECT unnest(?::VARCHAR[]) AS source, unnest(?::VARCHAR[]) AS key)
            USING (source, key)
        WHERE text IS NOT NULL GROUP BY ALL
    """
    return Query(sql, [[source for source, _ in records], [key for _, key in records]])


def changes_query(sources: Sequence[str], since: datetime | None) -> Query:
    sql = f"""
        SELECT {", ".join(CHANGE_COLUMNS)} FROM changes
        WHERE source IN (SELECT unnest(?::VARCHAR[])) AND observed_at >= ?
        ORDER BY source, observed_at, visit, key, field
    """
    return Query(sql, [list(sources), stored_time(since or datetime.min)])


def feed_query(sources: Sequence[str], after: int) -> Query:
    sql = f"""
        SELECT {", ".join(FEED_COLUMNS)} FROM feed
        WHERE source IN (SELECT unnest(?::VARCHAR[])) AND sequence > ? ORDER BY sequence
    """
    return Query(sql, [list(sources), after])


def change_row(values: Sequence[Any]) -> Row:
    """A row of the change log or of the feed, as plain JSON."""
    row = dict(zip(FEED_COLUMNS, values, strict=False))
    for side in ("old", "new"):
        row[side] = row[side] and msgspec.json.decode(row[side])
    row["observed_at"] = row["observed_at"].replace(tzinfo=UTC).isoformat()
    return row
