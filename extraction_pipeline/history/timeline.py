"""Store a source's states over time, as the edits from each state to the next."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from extraction_pipeline.history.sql import append, batches
from extraction_pipeline.history.state import Aspect, SourceState

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

Edit = tuple[Aspect, str, str | None, str]  # aspect, key, text, position

# Rows that hold once the snapshots up to the position $2 are applied.
HOLDS = "since <= $2 AND (until IS NULL OR until > $2) AND text IS NOT NULL"


def state_at(db: Connection, source: str, position: str) -> SourceState:
    """Load a source's state as it was after the snapshots up to this position."""
    state = SourceState()
    sql = f"SELECT aspect, key, text FROM internal.states WHERE source = $1 AND {HOLDS}"
    db.execute(sql, [source, position])
    aspects = state.aspects
    for batch in batches(db):
        for aspect, key, text in batch:
            aspects[aspect][key] = text
    return state


def extend(db: Connection, source: str, position: str, edits: Iterable[Edit]) -> None:
    """Add the edits of a snapshot that is later than all the others."""
    _insert(db, source, edits)
    db.execute(
        """
        UPDATE internal.states AS earlier SET until = $2
        FROM (SELECT aspect, key FROM internal.states WHERE source = $1 AND since = $2) AS edit
        WHERE source = $1 AND until IS NULL AND since < $2
            AND earlier.aspect = edit.aspect AND earlier.key = edit.key
        """,
        [source, position],
    )


def splice(db: Connection, source: str, first: str, last: str, edits: Iterable[Edit]) -> None:
    """Replace the edits of the snapshots from the position `first` to `last`."""
    db.execute(
        "DELETE FROM internal.states WHERE source = ? AND since BETWEEN ? AND ?",
        [source, first, last],
    )
    _insert(db, source, edits)
    db.execute(
        """
        UPDATE internal.states AS state SET until = link.next
        FROM (
            SELECT aspect, key, since, until,
                lead(since) OVER (PARTITION BY aspect, key ORDER BY since) AS next
            FROM internal.states WHERE source = $1 AND (until IS NULL OR until >= $2)
            QUALIFY next IS DISTINCT FROM until
        ) AS link
        WHERE source = $1
            AND state.aspect = link.aspect AND state.key = link.key AND state.since = link.since
        """,
        [source, first],
    )


def _insert(db: Connection, source: str, edits: Iterable[Edit]) -> None:
    append(db, "internal.states", ((source, *edit, None) for edit in edits))
