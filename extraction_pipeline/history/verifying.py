"""Check a source's stored table against its own change log."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import msgspec

from extraction_pipeline.history.catalog import Catalog
from extraction_pipeline.history.comparing import same
from extraction_pipeline.history.moments import END_OF_TIME
from extraction_pipeline.history.sql import batches, scalar
from extraction_pipeline.history.timeline import state_at
from extraction_pipeline.records import Values

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

LOG = """
    SELECT key, kind, field, new FROM changes JOIN internal.snapshots USING (source, visit)
    WHERE source = ? ORDER BY position, changes.observed_at, sequence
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
    if keys := _differing_keys(db, source):
        yield f"records that differ from their change log: {len(keys):,}, such as {min(keys)!r}"


def _differing_keys(db: Connection, source: str) -> set[str]:
    """Replay the change log, and return the keys whose result differs from the table."""
    replayed: dict[str, Values] = {}
    for batch in batches(db.execute(LOG, [source])):
        for key, kind, field, new in batch:
            value = new and msgspec.json.decode(new)
            if kind == "added":
                replayed[key] = value
            elif kind == "removed":
                replayed.pop(key, None)
            else:
                replayed.setdefault(key, {})[field] = value
    state, layouts = state_at(db, source, END_OF_TIME), Catalog(db, source).layouts()
    # Removing a field empties it without a change, even if it is declared again later.
    steady = {name for each in layouts[:1] for name in each.columns}
    steady = steady.intersection(*(layout.columns for layout in layouts))
    stored = state.aspects["record"].keys()

    def differs(key: str) -> bool:
        values = state.values(key)
        return not all(
            same(values.get(name), replayed[key].get(name)) for name in {*steady, *values}
        )

    return (stored ^ replayed.keys()) | set(filter(differs, stored & replayed.keys()))
