"""Look up a source's usable snapshots, and the layouts that they were read under.

`Catalog(db, "shop").place(position).before` is the snapshot that a visit at that position must be
compared with. Failed visits have rows in `internal.snapshots` too, but are not usable.

A "position" is a visit's time and id as one text, which sorts the visits. A "layout" describes the
table's columns and key at one visit.
"""

from datetime import datetime
from typing import Any, NamedTuple

import msgspec

from extraction_pipeline.history.layout import TableLayout, digest_of
from extraction_pipeline.history.sql import Connection, append_rows, scalar
from extraction_pipeline.history.state import to_json

_USABLE = "FROM internal.snapshots WHERE source = $1 AND status <> 'failed'"


class StoredSnapshot(NamedTuple):
    """Identify a stored snapshot: its place in time, its layout's digest and its files."""

    position: str
    visit: str
    observed_at: datetime
    layout: str
    records_file: str  # the name of its `Observation` in the archive
    memory_file: str | None  # likewise, of what it remembered for the next visit


class SnapshotNeighbours(NamedTuple):
    """Describe where a position falls among a source's usable snapshots."""

    earlier: int  # how many come before it
    before: StoredSnapshot | None  # the last of those
    is_last: bool  # none comes after it


_STORED = ", ".join(StoredSnapshot._fields)


class Catalog:
    """Query one source's snapshots and layouts."""

    def __init__(self, db: Connection, source: str) -> None:
        self._db = db
        self._source = source

    def attempt(self, visit: str) -> tuple[StoredSnapshot | None, bool | None]:
        """Return a visit's snapshot if it is usable, and whether the visit was live.

        A live visit fetched the site, unlike a replay or an import. Both results are None if the
        visit was never committed.
        """
        sql = f"SELECT {_STORED}, live FROM internal.snapshots WHERE source = ? AND visit = ?"
        for *row, live in self._db.execute(sql, [self._source, visit]).fetchall():
            stored = StoredSnapshot(*row)
            # Only a failed visit has no layout.
            return stored if stored.layout else None, live
        return None, None

    def place(self, position: str) -> SnapshotNeighbours:
        """Find where a position falls among the usable snapshots."""
        # One query, because planning it takes longer than running it.
        # Rows compare by their first field, so `max(row(…))` is the one with the last position.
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
    # Hash the JSON text and not the object, because the order of the columns counts.
    return digest_of(to_json(layout))
