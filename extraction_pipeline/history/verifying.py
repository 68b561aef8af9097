"""Check a source's stored table against its own change log, for the `verify` command.

Replaying a record's changes from its addition on must give exactly its stored values.
"""

from collections.abc import Iterator
from itertools import chain, groupby
from operator import itemgetter

import msgspec

from extraction_pipeline.common.records import Values
from extraction_pipeline.history.diffing.updates import is_same_value
from extraction_pipeline.history.sql import Connection, fetch_batches, scalar
from extraction_pipeline.history.tables.catalog import Catalog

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
# The number of visits whose own counts of changes differ from their rows in the log.
MISCOUNTED = """
    SELECT count(*) FROM (
        SELECT visit, added + changed + removed AS said FROM internal.snapshots WHERE source = $1
    ) FULL JOIN (
        SELECT visit, count(*) AS logged FROM changes WHERE source = $1 GROUP BY visit
    ) USING (visit)
    WHERE coalesce(said, 0) <> coalesce(logged, 0)
"""
# The number of stored versions that do not end (`until`) where the next one begins (`since`).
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
    names = [set(layout.columns) for layout in layouts]
    always_declared = set.intersection(*names) if names else set()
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
                replayed = value  # This is None for a removal.
        if stored is None or replayed is None:
            if stored is not replayed:
                yield key
            continue
        compared = always_declared | stored.keys()
        if not all(is_same_value(stored.get(name), replayed.get(name)) for name in compared):
            yield key
