"""Build the SQL queries for records, changes and the change feed, and convert their rows.

Each function returns a `Query`, which `Warehouse.query` or `Warehouse.stream` runs. The report and
the alerts build on these, so that they agree with the commands on what a period's changes are.

A "position" is a visit's time and id as one text. A row of `internal.states` is valid from the
position `since` up to `until`. The "feed" has all changes and their retractions. A change's `parts`
say what differs inside a list, an object or a long text.
"""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec

from extraction_pipeline.history.snapshot import Row
from extraction_pipeline.history.sql import TIME_WIDTH, stored_time
from extraction_pipeline.history.tables.states import VALID_AT

CHANGE_COLUMNS = ("source", "key", "kind", "field", "old", "new", "observed_at", "cause")
FEED_COLUMNS = (*CHANGE_COLUMNS, "visit", "sequence", "live", "correction", "retracts")
# Each record's last values and page, even if it was removed, for the rows that match a condition.
LAST_KNOWN = """
    SELECT source, key,
        CAST(arg_max(text, since) FILTER (aspect = 'record') AS JSON) AS record,
        arg_max(text, since) FILTER (aspect = 'page') AS page,
        NOT bool_or(aspect = 'record' AND until IS NULL) AS is_removed
    FROM internal.states WHERE text IS NOT NULL AND {condition}
    GROUP BY source, key HAVING record IS NOT NULL ORDER BY source, key
"""
# The view `held`: one row for each `Hold` that the user has not dropped. `changes[0]` is the
# suspect column's [name, old value, new value], and `dropped` is left out of the JSON if false.
# `awaited` is how many more visits must show the change, or null if no visit can confirm it.
HELD = f"""
    SELECT source, key, hold ->> '$.changes[0][0]' AS field,
        nullif(hold -> '$.changes[0][1]', 'null') AS old, hold -> '$.changes[0][2]' AS new,
        hold ->> 'kind' AS kind, hold ->> 'why' AS why,
        CAST(left(hold ->> 'since', {TIME_WIDTH}) AS TIMESTAMP) AS first_seen,
        CAST(hold ->> 'awaited' AS INTEGER) AS visits_awaited,
        hold ->> 'url' AS url, hold ->> 'snippet' AS snippet
    FROM (
        SELECT source, key, unnest(json_extract(text, '$[*]')) AS hold FROM internal.states
        WHERE aspect = 'held' AND until IS NULL
    )
    WHERE (hold -> 'dropped') IS NULL
"""


class Query(NamedTuple):
    """Hold SQL with its parameters."""

    sql: str
    parameters: Sequence[object]


def layouts_query(sources: Sequence[str], position: str) -> Query:
    """Select each source's layout as it was at this position."""
    sql = """
        SELECT source, layout FROM internal.layouts SEMI JOIN (
            SELECT source, arg_max(layout, position) AS digest FROM internal.snapshots
            WHERE source IN (SELECT unnest($1::VARCHAR[])) AND status <> 'failed' AND position < $2
            GROUP BY source
        ) USING (source, digest)
    """
    return Query(sql, [list(sources), position])


def records_query(sources: Sequence[str], position: str) -> Query:
    """Select the source, key, page and JSON text of every record at this position."""
    # VALID_AT keeps the rows that are valid at the position in the parameter $2.
    states = f"internal.states WHERE source IN (SELECT unnest($1::VARCHAR[])) AND {VALID_AT}"
    sql = f"""
        SELECT source, key, page, text
        FROM (SELECT source, key, text FROM {states} AND aspect = 'record')
        JOIN (SELECT source, key, text AS page FROM {states} AND aspect = 'page')
        USING (source, key) ORDER BY source, key
    """
    return Query(sql, [list(sources), position])


def last_known_query(records: Collection[tuple[str, str]], position: str) -> Query:
    """Select the last values and page of each (source, key) up to a position, removed or not."""
    condition = (
        "(source, key) IN (SELECT unnest(?::VARCHAR[]), unnest(?::VARCHAR[])) AND since <= ?"
    )
    sources, keys = [source for source, _ in records], [key for _, key in records]
    return Query(LAST_KNOWN.format(condition=condition), [sources, keys, position])


def every_record_query(sources: Sequence[str]) -> Query:
    """Select the last values and page of every record ever stored, with `is_removed`."""
    condition = "source IN (SELECT unnest(?::VARCHAR[]))"
    return Query(LAST_KNOWN.format(condition=condition), [list(sources)])


def period_query(sources: Sequence[str], since: datetime | None) -> Query:
    """Select the changes from `since` on. Every listing and count of changes uses this."""
    sql = "FROM changes WHERE source IN (SELECT unnest($1::VARCHAR[])) AND observed_at >= $2"
    return Query(sql, [list(sources), stored_time(since or datetime.min)])


def changes_query(sources: Sequence[str], since: datetime | None, *, parts: bool = False) -> Query:
    """Select the change log from `since` on, by source and then oldest first."""
    period, parameters = period_query(sources, since)
    sql = (
        f"{_select(CHANGE_COLUMNS, period, parts)} ORDER BY source, observed_at, visit, key, field"
    )
    return Query(sql, parameters)


def held_query(sources: Sequence[str]) -> Query:
    """Select the sources' held changes, by source and then oldest first."""
    sql = f"""
        FROM ({HELD}) WHERE source IN (SELECT unnest(?::VARCHAR[]))
        ORDER BY source, first_seen, key, field
    """
    return Query(sql, [list(sources)])


def feed_query(sources: Sequence[str], after: int, *, parts: bool = False) -> Query:
    """Select the feed's rows whose `sequence` is above `after`, in order."""
    rows = "FROM feed WHERE source IN (SELECT unnest(?::VARCHAR[])) AND sequence > ?"
    return Query(f"{_select(FEED_COLUMNS, rows, parts)} ORDER BY sequence", [list(sources), after])


def _select(columns: Sequence[str], rows: str, parts: bool) -> str:
    if not parts:
        return f"SELECT {', '.join(columns)} {rows}"
    # Before format 3 there was no such column, and readers migrate nothing. The union adds no
    # row. It only adds the column, as null, where it is missing.
    with_parts = f"{rows} UNION ALL BY NAME SELECT NULL::JSON AS parts WHERE false"
    return f"SELECT {', '.join(columns)}, parts FROM ({with_parts})"


def change_with_parts(values: Sequence[Any]) -> Row:
    """Return a row of a query whose last column is `parts`."""
    return change_row(values[:-1]) | {"parts": values[-1] and msgspec.json.decode(values[-1])}


def change_row(values: Sequence[Any]) -> Row:
    """Convert a row of the change log or the feed to plain JSON."""
    # A row of the change log has only the first of the feed's columns.
    row = dict(zip(FEED_COLUMNS, values, strict=False))
    for side in ("old", "new"):
        row[side] = row[side] and msgspec.json.decode(row[side])
    row["observed_at"] = row["observed_at"].replace(tzinfo=UTC).isoformat()
    return row
