"""Write the append-only feed. The change log is the part of it that has not been retracted."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import msgspec

from extraction_pipeline.history.causes import Change
from extraction_pipeline.history.layout import Column
from extraction_pipeline.history.observations import Observation
from extraction_pipeline.history.sql import BATCH, append, append_columns, scalar
from extraction_pipeline.parts import PASSAGE_LENGTH, changed_parts

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

Entry = tuple[Any, ...]  # key, kind, field, old, new, observed_at, cause
Columns = Mapping[str, Column]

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
MAY_HAVE_PARTS = f"""
    SELECT sequence FROM feed WHERE field IS NOT NULL AND (
        regexp_matches(coalesce(old, new), '^[[{{]') OR strlen(concat(old, new)) > {PASSAGE_LENGTH}
    )
"""
# Counting from here keeps the numbers within the 15 digits that a spreadsheet holds.
NUMBERING_EPOCH = datetime(2026, 1, 1, tzinfo=UTC)


def skip_used_numbers(db: Connection) -> None:
    """Let the feed of a restored warehouse go on above every number that the lost one gave out.

    Nobody knows how far that one came, but it wrote less than a row in each microsecond.
    """
    elapsed = (datetime.now(UTC) - NUMBERING_EPOCH) // timedelta(microseconds=1)
    append(db, "internal.skips", [(elapsed,)])


def add_parts(db: Connection) -> None:
    """Give the feed and the change log their column `parts`, and fill it for the old rows."""
    db.execute(WITH_PARTS)
    db.execute("CREATE OR REPLACE TEMPORARY TABLE found (sequence BIGINT, parts JSON)")
    numbers = [number for (number,) in db.execute(MAY_HAVE_PARTS).fetchall()]
    sql = (
        "SELECT sequence, field, old, new FROM feed WHERE sequence IN (SELECT unnest(?::BIGINT[]))"
    )
    for start in range(0, len(numbers), BATCH):
        changes = db.execute(sql, [numbers[start : start + BATCH]]).fetchall()
        append(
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

    def announce(self, observation: Observation, changes: list[Change], *, live: bool) -> None:
        """Add the changes of a visit that is new to the log."""
        tail = (observation.visit, live, False, None)
        entries = (entry + tail for entry in _entries(observation, changes))
        self._append(entries, observation.layout.columns)

    def announce_added(self, observation: Observation, added: list[Change], *, live: bool) -> None:
        """Do what `announce` does, for many new records that have one cause."""
        if not added:
            return
        added, first = sorted(added, key=attrgetter("key")), scalar(self._db, LAST_USED) + 1
        keys, records = [each.key for each in added], [each.new for each in added]
        entry = (keys, "added", None, None, records, observation.observed_at, added[0].cause)
        tail = (observation.visit, live, False, None, None)
        append_columns(
            self._db, "feed", [range(first, first + len(added)), self._source, *entry, *tail]
        )

    def correct(self, observation: Observation, changes: list[Change]) -> None:
        """Retract and add whatever makes these the changes of a visit that is already logged."""
        self._replace(observation.visit, _entries(observation, changes), observation.layout.columns)

    def retract(self, visit: str) -> None:
        """Retract all the changes that a visit logged."""
        self._replace(visit, iter(()), {})

    def _replace(self, visit: str, entries: Iterator[Entry], columns: Columns) -> None:
        logged = self._db.execute(
            "SELECT key, kind, field, old, new, observed_at, cause, sequence FROM changes "
            "WHERE source = ? AND visit = ? ORDER BY sequence",
            [self._source, visit],
        ).fetchall()
        outdated = {row[:-1]: row[-1] for row in logged}
        fresh = [entry for entry in entries if not outdated.pop(entry, None)]
        corrections = [*outdated.items(), *((entry, None) for entry in fresh)]
        if corrections:
            rows = ((*entry, visit, False, True, retracts) for entry, retracts in corrections)
            self._append(rows, columns)

    def _append(self, entries: Iterator[Entry], columns: Columns) -> None:
        last = scalar(self._db, LAST_USED)
        numbered = enumerate(entries, last + 1)
        rows = (
            (number, self._source, *entry, _parts(entry[2], entry[3], entry[4], columns))
            for number, entry in numbered
        )
        append(self._db, "feed", rows)


def _parts(field: str | None, old: str | None, new: str | None, columns: Columns) -> str | None:
    """Return the parts of a changed field as JSON, from its two values as JSON."""
    if field is None:
        return None
    before, after = (msgspec.json.decode(side or "null") for side in (old, new))
    parts = changed_parts(field, before, after, columns.get(field))
    return None if parts is None else msgspec.json.encode(parts).decode()


def _entries(observation: Observation, changes: list[Change]) -> Iterator[Entry]:
    for each in sorted(changes, key=attrgetter("key")):
        yield (
            each.key,
            each.kind,
            each.field,
            each.old,
            each.new,
            each.first_seen or observation.observed_at,
            each.cause,
        )
