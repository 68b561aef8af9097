"""Track when each record was last read.

A visit writes nothing for the records that it reads. It marks a record as `unseen` when it is the
first to miss it, so the record was last read by the visit before the mark, or else by the newest.
"""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from extraction_pipeline.history.changes import Holds
from extraction_pipeline.history.observations import SnapshotFiles
from extraction_pipeline.history.observations_record_files import LostFileError
from extraction_pipeline.history.sql import append_rows, literal
from extraction_pipeline.history.sql_moments import END_OF_TIME
from extraction_pipeline.history.state import SourceState
from extraction_pipeline.history.tables import catalog_timeline
from extraction_pipeline.history.tables.catalog import Catalog

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

MARK = "1"

# The source, key and `last_seen_at` of every current record.
LAST_SEEN = """
    SELECT record.source, record.key, visit.observed_at AS last_seen_at
    FROM (
        SELECT source, key,
            coalesce(max(since) FILTER (aspect = 'unseen'), {end_of_time}) AS missed_from
        FROM internal.states
        WHERE {where} AND aspect IN ('record', 'unseen') AND until IS NULL AND text IS NOT NULL
        GROUP BY source, key
    ) AS record
    ASOF JOIN (FROM internal.snapshots WHERE {where} AND status <> 'failed') AS visit
        ON record.source = visit.source AND record.missed_from > visit.position
"""
# The marks that records of the sources $1 have now, each with the time of the visit before it.
MARKED = """
    SELECT mark.source, key, aspect, observed_at AS read_at FROM (
        FROM internal.states WHERE source IN (SELECT unnest($1::VARCHAR[]))
            AND aspect IN ('unseen', 'unpriced') AND until IS NULL AND text IS NOT NULL
    ) AS mark
    ASOF JOIN (FROM internal.snapshots WHERE status <> 'failed') AS visit
        ON mark.source = visit.source AND mark.since > visit.position
"""


def last_seen_query(source: str | None = None) -> str:
    """Return SQL for the `source`, `key` and `last_seen_at` of one source's records, or of all."""
    where = "true" if source is None else f"source = {literal(source)}"
    return LAST_SEEN.format(where=where, end_of_time=literal(END_OF_TIME))


def mark_unseen(state: SourceState, read: set[str]) -> None:
    """Mark the stored records that this visit did not read, and clear the mark of the others."""
    marked = state.aspects["unseen"]
    for key in marked.keys() & read:
        state.put("unseen", key, None)
    for key in state.aspects["record"].keys() - read - marked.keys():
        state.put("unseen", key, MARK)


def mark_unpriced(state: SourceState, price: str | None, lacking: set[str], holds: Holds) -> None:
    """Mark the offers whose stored price this visit did not confirm. It follows `mark_unseen`.

    `lacking` has the records that were read without the column `price`.
    """
    doubted: set[str] = set()
    if price:
        doubted.update(state.aspects["unseen"], lacking)
        for key, own in holds.items():
            if any((hold.whole or hold.field == price) and not hold.stored for hold in own):
                doubted.add(key)
    marked = state.aspects["unpriced"]
    for key in marked.keys() - doubted:
        state.put("unpriced", key, None)
    for key in (doubted & state.aspects["record"].keys()) - marked.keys():
        state.put("unpriced", key, MARK)


def mark_unseen_from_files(db: Connection, files: SnapshotFiles, source: str) -> None:
    """Add the marks to a warehouse that has none, by looking back through the visits' files."""
    state = catalog_timeline.state_at(db, source, END_OF_TIME)
    # A record may be read under another key than the one that it is stored under.
    stored_as = {alias: key for key, alias in state.aspects["alias"].items()}
    waiting = set(state.aspects["record"])
    missed_from: dict[str, str] = {}
    # The oldest visit needs no look: a record that no later one read must be from there.
    for stored in reversed(Catalog(db, source).since("")[1:]):
        with suppress(LostFileError):
            for key in files.keys(stored.records_file):
                waiting.discard(key)
                waiting.discard(stored_as.get(key, key))
        if not waiting:
            break
        missed_from |= dict.fromkeys(waiting, stored.position)
    marks = [(source, "unseen", key, MARK, since, None) for key, since in missed_from.items()]
    append_rows(db, "internal.states", marks)
