"""Write the table `feed`, the append-only list of all changes and retractions.

Other programs read it from the last `sequence` that they saw, so no row is ever edited. If a
backfill shows that the change in row 7 never happened, a new row with `retracts = 7` says so. The
view `changes` has the rows that still stand.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from operator import attrgetter

import msgspec

from extraction_pipeline.common.diffs import PASSAGE_LENGTH, changed_parts
from extraction_pipeline.common.records import Packed
from extraction_pipeline.history.changes import Change
from extraction_pipeline.history.layout import Column
from extraction_pipeline.history.observations import Observation
from extraction_pipeline.history.sql import BATCH, Connection, append_columns, append_rows, scalar

Columns = Mapping[str, Column]

# The columns that are copied from the attributes of a `Change`.
FROM_CHANGE = ("key", "kind", "field", "old", "new")
# The caller has put the right changes of the source $1 and the visit $2 in the temporary table
# `found`. This retracts the logged rows that `found` lacks, and adds those that only `found` has.
# $3 is the last sequence number that was used.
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
# `internal.skips` has the numbers that `skip_used_numbers` jumped to.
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
# A change's parts say what differs inside its value, such as the one new item of a list. Only a
# list, an object, or a text that is long or has several lines has parts. This matches such a
# value's JSON: a leading [ or {, an escaped newline, or enough characters.
_DIVISIBLE = re.compile(rf"^[\[{{]|\\n|^.{{{PASSAGE_LENGTH}}}")
MAY_HAVE_PARTS = """
    SELECT sequence FROM feed WHERE field IS NOT NULL
        AND (regexp_matches(old, $1) OR regexp_matches(new, $1))
"""
# Counting from here keeps the numbers within the 15 digits that a spreadsheet holds.
NUMBERING_EPOCH = datetime(2026, 1, 1, tzinfo=UTC)


class FeedWriter:
    """Append one source's changes and retractions to the feed."""

    def __init__(self, db: Connection, source: str) -> None:
        self._db = db
        self._source = source
        self._last_used: int | None = None  # cached, since finding it scans the feed

    def announce(self, observation: Observation, changes: Packed[Change], *, live: bool) -> None:
        """Add the changes of a visit that is new to the log.

        `live` is False for a backfill, a replay or an import.
        """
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
        self._last_used = None

    def _append(
        self, table: str, observation: Observation, changes: Packed[Change], *, live: bool
    ) -> None:
        """Number the changes on from the feed's last row, and append them to a table like it."""
        columns, moment = observation.layout.columns, observation.observed_at
        for unsorted in changes.batches():
            if self._last_used is None:
                self._last_used = int(scalar(self._db, LAST_USED))
            batch = sorted(unsorted, key=attrgetter("key"))
            # The keys are only labels. Values are inserted by position, in the table's own order.
            new_rows = {
                "sequence": range(self._last_used + 1, self._last_used + 1 + len(batch)),
                "source": self._source,
                **{name: list(map(attrgetter(name), batch)) for name in FROM_CHANGE},
                # A change that was held is dated at the visit that first saw it.
                "observed_at": [each.first_seen or moment for each in batch],
                "cause": [each.cause for each in batch],
                "visit": observation.visit,
                "live": live,
                "correction": False,
                "retracts": None,
                # A change to a whole record has no field, and so no parts.
                "parts": [c.field and _parts(c.field, c.old, c.new, columns) for c in batch],
            }
            append_columns(self._db, table, list(new_rows.values()))
            self._last_used += len(batch)


def skip_used_numbers(db: Connection) -> None:
    """After a restore, continue the feed above every sequence number that was ever used.

    The replaced warehouse's last number is unknown. It wrote less than one row per microsecond, so
    the microseconds since NUMBERING_EPOCH are a safe upper bound.
    """
    elapsed = (datetime.now(UTC) - NUMBERING_EPOCH) // timedelta(microseconds=1)
    append_rows(db, "internal.skips", [(elapsed,)])


def add_parts(db: Connection) -> None:
    """Add the column `parts` to a warehouse of format 1 or 2, and fill it for the old rows."""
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


def _parts(field: str, old: str | None, new: str | None, columns: Columns) -> str | None:
    """Return the parts of a changed field as JSON, from its two values as JSON."""
    old, new = old or "null", new or "null"
    if not (_DIVISIBLE.search(old) or _DIVISIBLE.search(new)):
        return None
    before, after = msgspec.json.decode(old), msgspec.json.decode(new)
    parts = changed_parts(field, before, after, columns.get(field))
    return None if parts is None else msgspec.json.encode(parts).decode()
