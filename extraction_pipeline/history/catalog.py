"""Finding a source's usable snapshots, and the layouts that they were read under."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from extraction_pipeline.history.layout import TableLayout, digest_of
from extraction_pipeline.history.sql import append, scalar
from extraction_pipeline.history.state import to_json

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

_USABLE = "FROM internal.snapshots WHERE source = $1 AND status <> 'failed'"


class Stored(NamedTuple):
    position: str
    visit: str
    observed_at: datetime
    layout: str
    records_file: str
    memory_file: str | None


class Place(NamedTuple):
    """Where a position falls among the snapshots."""

    earlier: int  # how many come before it
    before: Stored | None  # the last of those
    is_last: bool


_STORED = ", ".join(Stored._fields)


class Catalog:
    def __init__(self, db: Connection, source: str) -> None:
        self._db = db
        self._source = source

    def attempt(self, visit: str) -> tuple[Stored | None, bool | None]:
        """A visit's snapshot if it is usable, and whether it was live (None if it is unknown)."""
        sql = f"SELECT {_STORED}, live FROM internal.snapshots WHERE source = ? AND visit = ?"
        for *row, live in self._db.execute(sql, [self._source, visit]).fetchall():
            stored = Stored(*row)
            return stored if stored.layout else None, live
        return None, None

    def place(self, position: str) -> Place:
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
        return Place(earlier, before and Stored(*before), last is None or last <= position)

    def since(self, position: str) -> list[Stored]:
        sql = f"SELECT {_STORED} {_USABLE} AND position >= $2 ORDER BY position"
        return [Stored(*row) for row in self._db.execute(sql, [self._source, position]).fetchall()]

    def layout(self, digest: str) -> TableLayout:
        return msgspec.json.decode(self._layout_text(digest), type=TableLayout)

    def layouts(self) -> list[TableLayout]:
        """Those in use, the newest first."""
        sql = f"SELECT layout {_USABLE} GROUP BY layout ORDER BY max(position) DESC"
        digests = self._db.execute(sql, [self._source]).fetchall()
        return [self.layout(digest) for (digest,) in digests]

    def save_layout(self, layout: TableLayout) -> None:
        digest = layout_digest(layout)
        if self._layout_text(digest) is None:
            append(self._db, "internal.layouts", [(self._source, digest, to_json(layout))])

    def _layout_text(self, digest: str) -> Any:
        sql = "SELECT layout FROM internal.layouts WHERE source = ? AND digest = ?"
        return scalar(self._db, sql, [self._source, digest])


def layout_digest(layout: TableLayout) -> str:
    return digest_of(to_json(layout))  # of the text, because the order of columns counts
