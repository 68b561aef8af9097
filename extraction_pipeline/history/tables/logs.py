"""Append to the logs: the feed of changes, selector sets, repairs, rejections and model calls."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import astuple

from extraction_pipeline.common.diffs import PASSAGE_LENGTH, changed_parts
from extraction_pipeline.common.records import LlmCall, Packed
from extraction_pipeline.history.changes import Change
from extraction_pipeline.history.layout import Column, digest_of
from extraction_pipeline.history.observations import Observation
from extraction_pipeline.history.snapshot import Snapshot
from extraction_pipeline.history.sql import (
    BATCH,
    append_columns,
    append_rows,
    bind_parameters,
    now,
    scalar,
    stored_time,
)
from extraction_pipeline.history.state import to_json

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

# Log how the data came about: selector sets, repairs, rejections and model calls.
# --------------------------------------------------------------------------------------------------


def latest_selectors(db: Connection, source: str) -> tuple[int, dict[str, Any] | None]:
    """Return the version and content of a source's latest selectors, or (0, None)."""
    version = scalar(db, "SELECT max(version) FROM selector_sets WHERE source = ?", [source])
    if version is None:
        return 0, None
    sql = "SELECT selectors FROM selector_sets WHERE source = ? AND version = ?"
    return version, msgspec.json.decode(scalar(db, sql, [source, version]))


def save_selectors(
    db: Connection, source: str, selectors: dict[str, Any], reason: str, visit: str | None = None
) -> int:
    """Store the selectors as a new version if they are new, and return the latest version."""
    version, latest = latest_selectors(db, source)
    text = to_json(selectors)
    if digest_of(latest) == digest_of(selectors):
        return version
    # A commit that is repeated must not undo a rollback that came in between.
    sql = "SELECT count(*) FROM selector_sets WHERE source = ? AND visit = ? AND selectors = ?"
    if scalar(db, sql, [source, visit, text]):
        return version
    append_rows(db, "selector_sets", [(source, version + 1, now(), visit, reason, text)])
    return version + 1


def log_learning(db: Connection, snapshot: Snapshot) -> None:
    """Store the selectors that a visit learned, and its repairs that are not logged yet."""
    version = None
    if snapshot.selectors is not None:
        fields = ", ".join(sorted({repair.field for repair in snapshot.repairs}))
        reason = f"repaired {fields}" if snapshot.repairs else "learned"
        version = save_selectors(db, snapshot.source, snapshot.selectors, reason, snapshot.visit)
    if not snapshot.repairs:
        return
    logged = _logged(db, snapshot, "SELECT field, url, selectors_after FROM repairs")
    repairs = [
        (
            *_visit_columns(snapshot),
            *(each.field, each.url, each.why, each.how),
            *(each.selectors_before, each.selectors_after),
            *(to_json(each.values_before), to_json(each.values_after)),
            version,
        )
        for each in snapshot.repairs
        if (each.field, each.url, each.selectors_after) not in logged
    ]
    append_rows(db, "repairs", repairs)


def log_rejections(db: Connection, snapshot: Snapshot) -> None:
    """Store the values that a visit dropped."""
    if snapshot.rejections:
        origin = _visit_columns(snapshot)
        append_rows(db, "rejections", ((*origin, *astuple(each)) for each in snapshot.rejections))


def log_unread_links(db: Connection, snapshot: Snapshot) -> None:
    """Store the listed links that a live visit could not read, in place of earlier ones.

    If earlier ones stayed, a dead link would add a row on every visit.
    """
    if snapshot.live:
        db.execute("DELETE FROM unread_links WHERE source = ?", [snapshot.source])
        if snapshot.unread_links:
            origin = _visit_columns(snapshot)
            append_rows(
                db, "unread_links", ((*origin, *each) for each in snapshot.unread_links.items())
            )


def log_llm_calls(db: Connection, snapshot: Snapshot) -> None:
    """Store a visit's new model calls.

    They add up over all attempts at the visit, because each was paid for.
    """
    if not snapshot.llm_calls:
        return
    logged = {call for (call,) in _logged(db, snapshot, "SELECT id FROM llm_calls")}
    calls = [call for call in snapshot.llm_calls if call.id not in logged]
    append_llm_calls(db, snapshot.source, snapshot.visit, calls)


def append_llm_calls(db: Connection, source: str, visit: str, calls: Sequence[LlmCall]) -> None:
    """Append model calls to the table `llm_calls`."""
    append_rows(
        db, "llm_calls", ((source, visit, *bind_parameters(astuple(call))) for call in calls)
    )


def _visit_columns(snapshot: Snapshot) -> tuple[object, ...]:
    return snapshot.source, snapshot.visit, stored_time(snapshot.observed_at)


def _logged(db: Connection, snapshot: Snapshot, select: str) -> list[tuple[Any, ...]]:
    sql = f"{select} WHERE source = ? AND visit = ?"
    return db.execute(sql, [snapshot.source, snapshot.visit]).fetchall()


# Write the append-only feed. The change log is the part of it that has not been retracted.
# --------------------------------------------------------------------------------------------------

Columns = Mapping[str, Column]

FROM_CHANGE = ("key", "kind", "field", "old", "new")
# The feed's rows for the visit $2 that are no longer true are retracted, then new ones added.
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
# This matches such a value's JSON: a leading [ or {, an escaped newline, or enough characters.
_DIVISIBLE = re.compile(rf"^[\[{{]|\\n|^.{{{PASSAGE_LENGTH}}}")
MAY_HAVE_PARTS = """
    SELECT sequence FROM feed WHERE field IS NOT NULL
        AND (regexp_matches(old, $1) OR regexp_matches(new, $1))
"""
# Counting from here keeps the numbers within the 15 digits that a spreadsheet holds.
NUMBERING_EPOCH = datetime(2026, 1, 1, tzinfo=UTC)


def skip_used_numbers(db: Connection) -> None:
    """After a restore, continue the feed above every sequence number that was ever used.

    The replaced warehouse's last number is unknown. It wrote less than one row per microsecond, so
    the microseconds since NUMBERING_EPOCH are a safe upper bound.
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
