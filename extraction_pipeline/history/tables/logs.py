"""Write the append-only feed. The change log is the part of it that has not been retracted."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from operator import attrgetter
from typing import TYPE_CHECKING

import msgspec

from extraction_pipeline.common.diffs import PASSAGE_LENGTH, changed_parts
from extraction_pipeline.common.records import Packed
from extraction_pipeline.history.changes_causes import Change
from extraction_pipeline.history.layout import Column
from extraction_pipeline.history.observations import Observation
from extraction_pipeline.history.sql import BATCH, append_columns, append_rows, scalar

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

Columns = Mapping[str, Column]

FROM_CHANGE = ("key", "kind", "field", "old", "new")
# The feed's rows for the visit $2 that no longer hold are retracted, and then its new ones added.
CORRECT = """
    INSERT INTO feed BY NAME
    WITH logged AS (FROM changes WHERE source = $1 AND visit = $2)
    SELECT $3 + row_number() OVER (ORDER BY retracts, sequence) AS sequence, * EXCLUDE (sequence),
        false AS live, true AS correction
    FROM (
        SELECT *, sequence AS retracts FROM logged AS one ANTI JOIN found AS other ON {same}
        UNION ALL BY NAME
        SELECT * EXCLUDE (live, correction) FROM found AS one ANTI JOIN logged AS other ON {same}
    )
""".format(
    same=" AND ".join(
        f"one.{name}::VARCHAR IS NOT DISTINCT FROM other.{name}::VARCHAR"
        for name in (*FROM_CHANGE, "observed_at", "cause")
    )
)
LAST_USED = """
    SELECT greatest(0, (SELECT max(sequence) FROM feed), (SELECT max(sequence) FROM internal.skips))
"""
WITH_PARTS = """
    ALTER TABLE feed ADD COLUMN IF NOT EXISTS parts JSON;
    CREATE OR REPLACE VIEW changes AS
    SELECT source, key, kind, field, old, new, observed_at, cause, visit, sequence, parts FROM feed
    WHERE retracts IS NULL
        AND sequence NOT IN (SELECT retracts FROM feed WHERE retracts IS NOT NULL)
"""
# Only a list, an object, or a text that is long or has several lines has parts.
_DIVISIBLE = re.compile(rf"^[\[{{]|\\n|^.{{{PASSAGE_LENGTH}}}")
MAY_HAVE_PARTS = """
    SELECT sequence FROM feed WHERE field IS NOT NULL
        AND (regexp_matches(old, $1) OR regexp_matches(new, $1))
"""
# Counting from here keeps the numbers within the 15 digits that a spreadsheet holds.
NUMBERING_EPOCH = datetime(2026, 1, 1, tzinfo=UTC)


def skip_used_numbers(db: Connection) -> None:
    """Let the feed of a restored warehouse go on above every number that the lost one gave out.

    Nobody knows how far that one came, but it wrote less than a row in each microsecond.
    """
    elapsed = (datetime.now(UTC) - NUMBERING_EPOCH) // timedelta(microseconds=1)
    append_rows(db, "internal.skips", [(elapsed,)])


def add_parts(db: Connection) -> None:
    """Give the feed and the change log their column `parts`, and fill it for the old rows."""
    db.execute(WITH_PARTS)
    db.execute("CREATE OR REPLACE TEMPORARY TABLE found (sequence BIGINT, parts JSON)")
    numbers = [number for (number,) in db.execute(MAY_HAVE_PARTS, [_DIVISIBLE.pattern]).fetchall()]
    sql = (
        "SELECT sequence, field, old, new FROM feed WHERE sequence IN (SELECT unnest(?::BIGINT[]))"
    )
    for start in range(0, len(numbers), BATCH):
        changes = db.execute(sql, [numbers[start : start + BATCH]]).fetchall()
        append_rows(
            db,
            "found",
            ((number, _parts(field, old, new, {})) for number, field, old, new in changes),
        )
    db.execute(
        "UPDATE feed SET parts = found.parts FROM found WHERE feed.sequence = found.sequence"
    )
    db.execute("DROP TABLE found")


class FeedWriter:
    """Append one source's changes and retractions to the feed."""

    def __init__(self, db: Connection, source: str) -> None:
        self._db = db
        self._source = source

    def announce(self, observation: Observation, changes: Packed[Change], *, live: bool) -> None:
        """Add the changes of a visit that is new to the log."""
        self._append("feed", observation, changes, live=live)

    def correct(self, observation: Observation, changes: Packed[Change]) -> None:
        """Retract and add whatever makes these the changes of a visit that is already logged."""
        with self._replacing(observation.visit) as table:
            self._append(table, observation, changes, live=False)

    def retract(self, visit: str) -> None:
        """Retract all the changes that a visit logged."""
        with self._replacing(visit):
            pass

    @contextmanager
    def _replacing(self, visit: str) -> Iterator[str]:
        """Yield the name of an empty table, whose rows then become a visit's changes."""
        self._db.execute("CREATE OR REPLACE TEMPORARY TABLE found AS FROM feed LIMIT 0")
        yield "found"
        self._db.execute(CORRECT, [self._source, visit, scalar(self._db, LAST_USED)])
        self._db.execute("DROP TABLE found")

    def _append(
        self, table: str, observation: Observation, changes: Packed[Change], *, live: bool
    ) -> None:
        """Number the changes on from the feed's last row, and append them to a table like it."""
        first = scalar(self._db, LAST_USED) + 1 if changes else 0
        columns, moment = observation.layout.columns, observation.observed_at
        for unsorted in changes.batches():
            batch = sorted(unsorted, key=attrgetter("key"))
            own = [list(map(attrgetter(name), batch)) for name in FROM_CHANGE]
            seen = [each.first_seen or moment for each in batch]
            causes = [each.cause for each in batch]
            parts = [
                each.field and _parts(each.field, each.old, each.new, columns) for each in batch
            ]
            numbers = range(first, first + len(batch))
            visit = observation.visit
            row = [numbers, self._source, *own, seen, causes, visit, live, False, None, parts]
            append_columns(self._db, table, row)
            first = numbers.stop


def _parts(field: str, old: str | None, new: str | None, columns: Columns) -> str | None:
    """Return the parts of a changed field as JSON, from its two values as JSON."""
    old, new = old or "null", new or "null"
    if not (_DIVISIBLE.search(old) or _DIVISIBLE.search(new)):
        return None
    before, after = msgspec.json.decode(old), msgspec.json.decode(new)
    parts = changed_parts(field, before, after, columns.get(field))
    return None if parts is None else msgspec.json.encode(parts).decode()
