"""Finding a source's usable snapshots, and the layouts that they were read under."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from extraction_pipeline.history.layout import Layout, digest_of
from extraction_pipeline.history.sql import append, scalar
from extraction_pipeline.history.state import to_json

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

_USABLE = """
    SELECT position, visit, observed_at, layout, records_file, memory_file
    FROM internal.snapshots WHERE source = ? AND status <> 'failed'
"""


class Stored(NamedTuple):
    position: str
    visit: str
    observed_at: datetime
    layout: str
    records_file: str
    memory_file: str | None


class Catalog:
    def __init__(self, db: Connection, source: str) -> None:
        self._db = db
        self._source = source

    def of_visit(self, visit: str) -> Stored | None:
        return next(iter(self._select("visit = ?", visit)), None)

    def before(self, position: str) -> Stored | None:
        found = self._select("position < ? ORDER BY position DESC LIMIT 1", position)
        return next(iter(found), None)

    def after(self, position: str) -> list[Stored]:
        return self._select("position > ? ORDER BY position", position)

    def version(self, position: str) -> int:
        sql = f"SELECT count(*) FROM ({_USABLE} AND position <= ?)"
        return int(scalar(self._db, sql, [self._source, position]))

    def layout(self, digest: str) -> Layout:
        return msgspec.json.decode(self._layout_text(digest), type=Layout)

    def layouts(self) -> list[Layout]:
        """Those in use, the newest first."""
        sql = f"SELECT layout FROM ({_USABLE}) GROUP BY layout ORDER BY max(position) DESC"
        digests = self._db.execute(sql, [self._source]).fetchall()
        return [self.layout(digest) for (digest,) in digests]

    def save_layout(self, layout: Layout) -> str:
        digest = layout_digest(layout)
        if self._layout_text(digest) is None:
            append(self._db, "internal.layouts", [(self._source, digest, to_json(layout))])
        return digest

    def _layout_text(self, digest: str) -> str:
        sql = "SELECT layout FROM internal.layouts WHERE source = ? AND digest = ?"
        text: str = scalar(self._db, sql, [self._source, digest])
        return text

    def _select(self, condition: str, value: str) -> list[Stored]:
        found = self._db.execute(f"{_USABLE} AND {condition}", [self._source, value]).fetchall()
        return [Stored(*row) for row in found]


def layout_digest(layout: Layout) -> str:
    return digest_of(to_json(layout))  # of the text, because the order of columns counts
