"""Work out what a copy of one source in another database lacks.

The `sync` command stores a `SyncMark` in the other database, which says how far that copy has come.
`read_increment` takes the last mark, and returns the records and changes that came after it. If an
undo, a backfill or a restore has changed the history before the mark, it returns everything.

The "feed" is the append-only table of changes, numbered by `sequence`. A row with `retracts`
withdraws the change of that number.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from msgspec import Struct

from extraction_pipeline.history.database.database import Database
from extraction_pipeline.history.database.files import connection
from extraction_pipeline.history.layout import Column, digest_of
from extraction_pipeline.history.snapshot import Row
from extraction_pipeline.history.sql import END_OF_TIME, Connection, fetch_batches, identifier, rows
from extraction_pipeline.history.tables import views
from extraction_pipeline.history.tables.catalog import Catalog
from extraction_pipeline.history.tables.last_seen import MARKED
from extraction_pipeline.history.tables.views import decimal_places_of
from extraction_pipeline.settings import Settings

FEED_UP_TO = """
    SELECT count(*), max(sequence), arg_max(concat_ws(' ', visit, key, field), sequence)
    FROM feed WHERE source = ? AND sequence <= ?
"""
VISITS_UP_TO = """
    SELECT max(position), md5(string_agg(position || committed_at, ' ' ORDER BY position))
    FROM internal.snapshots WHERE source = ? AND position <= ?
"""
# The change feed omits a record's move to another page, and a held change that is accepted is
# filed under an earlier visit. So it takes both tables to find every record that was touched.
TOUCHED_KEYS = """
    CREATE TEMPORARY TABLE touched AS
    SELECT key FROM feed WHERE source = $1 AND sequence > $2
    UNION SELECT key FROM internal.states WHERE source = $1 AND since > $3
"""
LAST_VISIT = """
    SELECT max(observed_at), arg_max(status, position) = 'failed'
    FROM internal.snapshots WHERE source = ?
"""
LAST_SEQUENCE = 2**63 - 1


class FeedMark(Struct, frozen=True):
    """Fingerprint a source's change feed up to one row, to detect a rewritten history."""

    rows: int = 0
    sequence: int = 0
    digest: str = ""  # of the last of those rows


class VisitMark(Struct, frozen=True):
    """Identify a source's visits up to one of them, and when each was last loaded."""

    position: str = ""  # the last visit's time and id, in one sortable text
    digest: str = ""  # of the visits up to that one


class SyncMark(Struct, frozen=True):
    """Record how far a copy has come."""

    feed: FeedMark
    visits: VisitMark
    columns: str  # a digest of what all rows share: the fields' types, and whether visits fail


@dataclass
class Increment:
    """Hold the rows that bring a copy to `mark`. They can be read once the warehouse is closed."""

    db: Connection
    mark: SyncMark
    last_visit: datetime | None  # the time of the last visit, even if it failed
    fields: dict[str, Column]
    replaces_records: bool  # the copy must delete all its records first
    replaces_changes: bool  # the copy must delete all its changes first

    def record_columns(self) -> dict[str, str]:
        """Return the name and DuckDB type of each column: the fields, then the pipeline's own."""
        description = self.db.execute("FROM records LIMIT 0").description
        return {name: str(kind) for name, kind, *_ in description}

    def touched_keys(self) -> Iterator[list[str]]:
        """Yield the keys of the records that may have been added, changed or removed."""
        for batch in fetch_batches(self.db.execute("FROM touched")):
            yield [key for (key,) in batch]

    def records(self) -> Iterator[list[tuple[Any, ...]]]:
        """Yield the current records that the copy needs, in batches."""
        return fetch_batches(self.db.execute("FROM records"))

    def withdrawn_changes(self) -> Iterator[list[int]]:
        """Yield the numbers of the changes that were retracted since the last mark."""
        sql = "SELECT retracts FROM entries WHERE retracts IS NOT NULL"
        for batch in fetch_batches(self.db.execute(sql)):
            yield [sequence for (sequence,) in batch]

    def new_changes(self) -> Iterator[Row]:
        """Yield the changes that came since the last mark and still stand."""
        sql = """
            SELECT entry.* FROM entries AS entry
            ANTI JOIN entries AS later ON later.retracts = entry.sequence
            WHERE entry.retracts IS NULL ORDER BY entry.sequence
        """
        return rows(self.db, sql)


@contextmanager
def read_increment(settings: Settings, source: str, last: SyncMark | None) -> Iterator[Increment]:
    """Read what a copy at the mark `last` lacks.

    The warehouse is unlocked before this yields, so a slow database does not delay any visit.
    """
    with connection() as db:
        with Database(settings).reading(db):
            increment = _copy_increment(db, source, last)
        yield increment


def renamed_to(settings: Settings, mark: SyncMark) -> str | None:
    """Return the source that now has the history up to this mark, if there is one."""
    sql = "SELECT source, concat_ws(' ', visit, key, field) FROM feed WHERE sequence = ?"
    with connection() as db, Database(settings).reading(db):
        for source, last_row in db.execute(sql, [mark.feed.sequence]).fetchall():
            if digest_of(last_row) == mark.feed.digest:
                return str(source)
    return None


def _copy_increment(db: Connection, source: str, last: SyncMark | None) -> Increment:
    """Copy the increment's rows into temporary tables."""
    catalog = Catalog(db, source)
    newest = catalog.place(END_OF_TIME).before  # the last visit that did not fail, if any
    fields = catalog.layout(newest.layout).declared if newest else {}
    [(last_visit, has_failed)] = db.execute(LAST_VISIT, [source]).fetchall()
    failing_after = newest.observed_at if newest and has_failed else None
    places = decimal_places_of(db, source, fields)
    # An integer column that has had a fraction gets another SQL type.
    widened = [name for name in places if fields[name].type == "integer"]
    mark = SyncMark(
        _feed_mark(db, source, LAST_SEQUENCE),
        _visit_mark(db, source, END_OF_TIME),
        digest_of([*fields.items(), *widened, failing_after]),
    )
    # The copy keeps its changes if the feed up to its mark is as it was. It keeps its records too
    # if the visits up to its mark, and the columns, are also the same.
    after, since = 0, ""
    same_feed = same_records = False
    if last and last.feed == _feed_mark(db, source, last.feed.sequence):
        same_feed, after, since = True, last.feed.sequence, last.visits.position
        same_visits = last.visits == _visit_mark(db, source, since)
        same_records = same_visits and last.columns == mark.columns

    sql = "CREATE TEMPORARY TABLE entries AS FROM feed WHERE source = ? AND sequence > ?"
    db.execute(sql, [source, after])
    condition = "until IS NULL"
    if same_records:
        db.execute(TOUCHED_KEYS, [source, after, since])
        condition += " AND key IN (FROM touched)"
    if fields:
        records = views.records_query(source, fields, places, condition)
        # The query gives the fields first, and the record's key directly after them.
        _copy_records(db, source, records, key_column=len(fields), failing_after=failing_after)
    return Increment(db, mark, last_visit, fields, not same_records, not same_feed)


def _copy_records(
    db: Connection, source: str, records: str, key_column: int, failing_after: datetime | None
) -> None:
    """Fill the temporary table `records` from the query `records`, and add `unread_since`.

    That is when a record was last read, or null if the last visit read it. `failing_after` is the
    time of the last good visit, if the visits since then have failed.

    `key_column` is the index of the record's key among the query's columns.
    """
    # MARKED selects the records whose values, or whose price alone, the last good visit did not
    # read. Its `read_at` is when they were last read, and its $1 is a list of sources.
    key = identifier(db.execute(f"FROM ({records}) LIMIT 0").description[key_column][0])
    db.execute(
        f"""
        CREATE TEMPORARY TABLE records AS
        SELECT record.*, coalesce(unread.since, $2::TIMESTAMP) AS unread_since
        FROM ({records}) AS record LEFT JOIN (
            SELECT key, min(read_at) AS since FROM ({MARKED}) GROUP BY key
        ) AS unread ON record.{key} = unread.key
        """,
        [[source], failing_after],
    )


def _feed_mark(db: Connection, source: str, sequence: int) -> FeedMark:
    [(count, last, last_row)] = db.execute(FEED_UP_TO, [source, sequence]).fetchall()
    return FeedMark(count, last, digest_of(last_row)) if count else FeedMark()


def _visit_mark(db: Connection, source: str, position: str) -> VisitMark:
    [(last, digest)] = db.execute(VISITS_UP_TO, [source, position]).fetchall()
    return VisitMark(last, digest) if last else VisitMark()
