"""Writing the append-only feed. The change log is the part of it that has not been retracted."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from extraction_pipeline.history.causes import Change
from extraction_pipeline.history.observations import Observation
from extraction_pipeline.history.sql import append, scalar

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

Entry = tuple[Any, ...]  # key, kind, field, old, new, observed_at, cause

LAST_USED = """
    SELECT greatest(0, (SELECT max(sequence) FROM feed), (SELECT max(sequence) FROM internal.skips))
"""
# Counting from here keeps the numbers within the 15 digits that a spreadsheet holds.
NUMBERING_EPOCH = datetime(2026, 1, 1, tzinfo=UTC)


def skip_used_numbers(db: Connection) -> None:
    """Let the feed of a restored warehouse go on above every number that the lost one gave out.

    Nobody knows how far that one came, but it wrote less than a row in each microsecond.
    """
    elapsed = (datetime.now(UTC) - NUMBERING_EPOCH) // timedelta(microseconds=1)
    append(db, "internal.skips", [(elapsed,)])


class FeedWriter:
    def __init__(self, db: Connection, source: str) -> None:
        self._db = db
        self._source = source

    def announce(self, observation: Observation, changes: list[Change], *, live: bool) -> None:
        """Add the changes of a visit that is new to the log."""
        tail = (observation.visit, live, False, None)
        self._append(entry + tail for entry in _entries(observation, changes))

    def correct(self, observation: Observation, changes: list[Change]) -> None:
        """Retract and add whatever makes these the changes of a visit that is already logged."""
        self._replace(observation.visit, _entries(observation, changes))

    def retract(self, visit: str) -> None:
        self._replace(visit, iter(()))

    def _replace(self, visit: str, entries: Iterator[Entry]) -> None:
        logged = self._db.execute(
            "SELECT key, kind, field, old, new, observed_at, cause, sequence FROM changes "
            "WHERE source = ? AND visit = ? ORDER BY sequence",
            [self._source, visit],
        ).fetchall()
        outdated = {row[:-1]: row[-1] for row in logged}
        fresh = [entry for entry in entries if not outdated.pop(entry, None)]
        corrections = [*outdated.items(), *((entry, None) for entry in fresh)]
        if corrections:
            self._append((*entry, visit, False, True, retracts) for entry, retracts in corrections)

    def _append(self, entries: Iterator[Entry]) -> None:
        last = scalar(self._db, LAST_USED)
        numbered = enumerate(entries, last + 1)
        append(self._db, "feed", ((number, self._source, *entry) for number, entry in numbered))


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
