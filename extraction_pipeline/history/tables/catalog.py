"""Store a source's snapshots, their layouts, and its state at each of them."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from datetime import datetime
from itertools import islice
from sys import intern
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from extraction_pipeline.history.layout import TableLayout, digest_of
from extraction_pipeline.history.sql import (
    APPENDED_ROWS,
    append_columns,
    append_rows,
    columns_of,
    fetch_batches,
    scalar,
)
from extraction_pipeline.history.state import Aspect, SourceState, to_json

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

# Look up a source's usable snapshots, and the layouts that they were read under.
# --------------------------------------------------------------------------------------------------

_USABLE = "FROM internal.snapshots WHERE source = $1 AND status <> 'failed'"


class StoredSnapshot(NamedTuple):
    """Identify a stored snapshot: its place in time, its layout's digest and its files."""

    position: str
    visit: str
    observed_at: datetime
    layout: str
    records_file: str
    memory_file: str | None


class SnapshotNeighbours(NamedTuple):
    """Describe where a position falls among a source's usable snapshots."""

    earlier: int  # how many come before it
    before: StoredSnapshot | None  # the last of those
    is_last: bool


_STORED = ", ".join(StoredSnapshot._fields)


class Catalog:
    """Query one source's snapshots and layouts."""

    def __init__(self, db: Connection, source: str) -> None:
        self._db = db
        self._source = source

    def attempt(self, visit: str) -> tuple[StoredSnapshot | None, bool | None]:
        """Return a visit's snapshot if it is usable, and whether the visit was live.

        Both are None if the visit was never committed.
        """
        sql = f"SELECT {_STORED}, live FROM internal.snapshots WHERE source = ? AND visit = ?"
        for *row, live in self._db.execute(sql, [self._source, visit]).fetchall():
            stored = StoredSnapshot(*row)
            return stored if stored.layout else None, live
        return None, None

    def place(self, position: str) -> SnapshotNeighbours:
        """Find where a position falls among the usable snapshots."""
        # One query, because planning it takes longer than running it.
        [(earlier, before, last)] = self._db.execute(
            f"""
            SELECT count(*) FILTER (position < $2),
                max(row({_STORED})) FILTER (position < $2),
                max(position)
            {_USABLE}
            """,
            [self._source, position],
        ).fetchall()
        return SnapshotNeighbours(
            earlier, before and StoredSnapshot(*before), last is None or last <= position
        )

    def since(self, position: str) -> list[StoredSnapshot]:
        """Return the usable snapshots from this position on, oldest first."""
        sql = f"SELECT {_STORED} {_USABLE} AND position >= $2 ORDER BY position"
        return [
            StoredSnapshot(*row)
            for row in self._db.execute(sql, [self._source, position]).fetchall()
        ]

    def layout(self, digest: str) -> TableLayout:
        """Return the stored layout with this digest."""
        return msgspec.json.decode(self._layout_text(digest), type=TableLayout)

    def layouts(self) -> list[TableLayout]:
        """Return the layouts that usable snapshots have, the most recently used first."""
        sql = f"SELECT layout {_USABLE} GROUP BY layout ORDER BY max(position) DESC"
        digests = self._db.execute(sql, [self._source]).fetchall()
        return [self.layout(digest) for (digest,) in digests]

    def save_layout(self, layout: TableLayout) -> None:
        """Store a layout, unless it is stored already."""
        digest = layout_digest(layout)
        if self._layout_text(digest) is None:
            append_rows(self._db, "internal.layouts", [(self._source, digest, to_json(layout))])

    def _layout_text(self, digest: str) -> Any:
        sql = "SELECT layout FROM internal.layouts WHERE source = ? AND digest = ?"
        return scalar(self._db, sql, [self._source, digest])


def layout_digest(layout: TableLayout) -> str:
    """Return the hash under which a layout is stored."""
    return digest_of(to_json(layout))  # of the text, because the order of columns counts


# Store a source's states over time, as the edits from each state to the next.
# --------------------------------------------------------------------------------------------------

Edit = tuple[Aspect, str, str | None, str]  # aspect, key, text, position

# The condition for rows that are valid once the snapshots up to the position $2 are applied.
HOLDS = "since <= $2 AND (until IS NULL OR until > $2) AND text IS NOT NULL"
STATE = f"SELECT aspect, key, text FROM internal.states WHERE source = $1 AND {HOLDS}"


def state_at(
    db: Connection, source: str, position: str, keys: Collection[str] | None = None
) -> SourceState:
    """Load a source's state as it was after the snapshots up to this position."""
    state = SourceState()
    if keys is None:
        db.execute(STATE, [source, position])
    else:
        sql = f"{STATE} AND key IN (SELECT unnest(json_extract_string($3, '$[*]')))"
        db.execute(sql, [source, position, to_json(list(keys))])
    aspects = state.aspects
    for batch in fetch_batches(db):
        for aspect, key, text in batch:
            # Many records share a page or a mark, which is then kept once.
            aspects[aspect][key] = text if aspect == "record" else intern(text)
    return state


def is_stored_at(db: Connection, source: str, position: str, state: SourceState) -> bool:
    """Return True if the stored state at a position equals this one, without loading it whole."""
    aspects, matching = state.aspects, 0
    for batch in fetch_batches(db.execute(STATE, [source, position])):
        if any(aspects[aspect].get(key) != text for aspect, key, text in batch):
            return False
        matching += len(batch)
    return matching == sum(map(len, aspects.values()))


def append_edits(db: Connection, source: str, position: str, edits: Iterable[Edit]) -> None:
    """Add the edits of a snapshot that is later than all the others."""
    if not _insert(db, source, edits):
        return
    db.execute(
        """
        UPDATE internal.states AS earlier SET until = $2
        FROM (SELECT aspect, key FROM internal.states WHERE source = $1 AND since = $2) AS edit
        WHERE source = $1 AND until IS NULL AND since < $2
            AND earlier.aspect = edit.aspect AND earlier.key = edit.key
        """,
        [source, position],
    )


def replace_edits(
    db: Connection, source: str, first: str, last: str, edits: Iterable[Edit]
) -> None:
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


def _insert(db: Connection, source: str, edits: Iterable[Edit]) -> bool:
    """Add the edits as rows with no `until` yet. Return False if there are none."""
    rest, is_any = iter(edits), False
    while batch := list(islice(rest, APPENDED_ROWS)):
        append_columns(db, "internal.states", [source, *columns_of(batch), None])
        is_any = True
    return is_any
