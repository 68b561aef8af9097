"""Provide `Warehouse`, the interface for storing and querying the history of all sources.

    warehouse = Warehouse(settings)
    warehouse.commit(snapshot)  # diff one visit, and store its changes
    warehouse.publish()         # update extractions.duckdb, which users query
    list(warehouse.changes("shop"))

Each method takes the lock, opens the file, and leaves the work to another module. The modules that
write are imported only when needed, so that read-only commands start quickly.

A snapshot is "usable" unless its visit failed, and its "position" is its time and id as one
sortable text. The "feed" is the append-only table of changes and their retractions. A source's
"head" is a small file that caches its newest snapshot. A `hurried` read takes the published copy,
which may lag, rather than wait for a commit.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, date, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.common.records import LlmCall
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.history import explaining
from extraction_pipeline.history.database.database import Database
from extraction_pipeline.history.database.files import connection, transaction
from extraction_pipeline.history.database.heads import head_before, load_head, save_head
from extraction_pipeline.history.exporting import typed_records_query, write_parquet
from extraction_pipeline.history.layout import TableLayout
from extraction_pipeline.history.observations import Ruling, SnapshotFiles
from extraction_pipeline.history.snapshot import (
    Commit,
    PreviousSnapshot,
    Row,
    Snapshot,
    TooManyHolds,
)
from extraction_pipeline.history.sql import (
    END_OF_TIME,
    Connection,
    fetch_batches,
    position_after,
    position_of,
    rows,
    scalar,
)
from extraction_pipeline.history.tables import logs, queries
from extraction_pipeline.history.tables.catalog import Catalog
from extraction_pipeline.history.tables.queries import Query
from extraction_pipeline.settings import Settings

if TYPE_CHECKING:
    from extraction_pipeline.history.comparison import Comparison
    from extraction_pipeline.history.writing.rewriting import Rewriter

RESULT = "SELECT * FROM result"


class Warehouse:
    """Commit snapshots to a data folder's warehouse, and read its records and changes.

    It is safe to use from many threads and processes. Reading an empty data folder creates nothing.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._database = Database(settings)

    @property
    def settings(self) -> Settings:
        """Return the settings that locate the data folder."""
        return self._settings

    def commit(self, snapshot: Snapshot) -> Commit:
        """Diff and store a snapshot, wherever in time it belongs, in one transaction."""
        from extraction_pipeline.history.writing.committing import Committer

        try:
            with self._rewriting(snapshot.source) as writer:
                return Committer(writer, snapshot).commit()
        except TooManyHolds as error:
            return self.commit(replace(snapshot, status="failed", message=str(error)))

    def settle_held(
        self, source: str, ruling: Ruling, keys: Collection[str] = (), fields: Collection[str] = ()
    ) -> int:
        """Accept or drop the held changes of these keys and fields, or all. Return how many."""
        from extraction_pipeline.history.writing.editing import settle_holds

        with self._rewriting(source) as writer:
            return settle_holds(writer, ruling, set(keys), fields)

    def log_llm_calls(self, source: str, visit: str, calls: Sequence[LlmCall]) -> None:
        """Add calls that were made about a visit after it was committed."""
        with self._writing(source) as db:
            logs.append_llm_calls(db, source, visit, calls)

    def save_selectors(self, source: str, selectors: dict[str, Any], reason: str) -> int:
        """Make these the latest selectors, and return their version."""
        with self._writing(source) as db:
            return logs.save_selectors(db, source, selectors, reason)

    def undo(self, source: str, visits: Collection[str], retimed: Mapping[str, datetime]) -> None:
        """Take these visits out, and file the `retimed` ones under other times."""
        from extraction_pipeline.history.writing.editing import undo_visits

        with self._rewriting(source) as writer:
            undo_visits(writer, visits, retimed)

    def rename(self, old: str, new: str) -> None:
        """Move a source's history to a new name.

        The archive must already have the visits' files under that name.
        """
        from extraction_pipeline.history.writing.editing import move_history

        with self._rewriting(new) as writer:
            self._database.head_file(old).unlink(missing_ok=True)
            move_history(writer, old)

    def rebuild(self, source: str) -> None:
        """Work out the table and its change log again from the visits' files."""
        from extraction_pipeline.history.writing.editing import rebuild

        with self._rewriting(source) as writer:
            rebuild(writer)

    def compact(self, source: str, first_kept: date, *, dry_run: bool = False) -> int:
        """Store as differences the visits before a day that are stored whole. Return how many."""
        from extraction_pipeline.history.writing.pruning import store_as_difference, stored_whole

        with self._reading() as db:
            snapshots = Catalog(db, source).since("")  # all, since "" sorts before any position
        visits = stored_whole(SnapshotFiles(self._archive, source), snapshots, first_kept)
        for visit in () if dry_run else visits:
            with self._rewriting(source) as writer:  # One at a time, so that runs need not wait.
                store_as_difference(writer, visit)
        return len(visits)

    def sweep(self, source: str, first_kept: date, *, dry_run: bool = False) -> int:
        """Delete the snapshot files from before a day that no visit needs. Return how many."""
        from extraction_pipeline.history.writing.pruning import unneeded_files

        files = SnapshotFiles(self._archive, source)
        with self._reading() as db:  # This blocks commits, whose new files would look unneeded.
            names = unneeded_files(files, Catalog(db, source).since(""), first_kept)
            for name in () if dry_run else sorted(names):
                files.delete(name)
        return len(names)

    def inconsistencies(self, source: str) -> list[str]:
        """Describe each way in which a source's table and its change log disagree."""
        from extraction_pipeline.history.verifying import inconsistencies

        with self._reading() as db:
            return list(inconsistencies(db, source))

    def publish(self, *, anew: bool = False) -> None:
        """Bring the copy that users query up to date."""
        if self._database.has_unpublished():
            from extraction_pipeline.history.comparison.index import OfferIndex

            with self._database.writing() as db, transaction(db):
                OfferIndex(db, self._settings).refresh_view()
        self._database.publish(anew=anew)

    def start_from_copy(self) -> None:
        """Make the working warehouse from the published copy, as after a restore."""
        if self._database.exists():
            with self._database.writing():
                pass  # Opening it for writing creates it.
            self.publish()

    def published_copy_problem(self) -> str:
        """Return why the published copy is unusable or wrong, or an empty string."""
        return self._database.published_copy_problem()

    def copy_to(self, target: Path) -> None:
        """Copy the warehouse to a file, as it stands between two commits."""
        self._database.copy_to(target)

    def previous(self, source: str, before: datetime | None = None) -> PreviousSnapshot:
        """Return the last usable snapshot, or the last one that is earlier than `before`."""
        if not self._database.exists():
            return PreviousSnapshot()
        position = position_of(before) if before else END_OF_TIME
        head = load_head(self._database.head_file(source))
        if head is None or (head.snapshot and head.snapshot.position >= position):
            with self._reading() as db:
                head = head_before(db, source, position)
        if head.snapshot is None:
            return PreviousSnapshot(selectors=head.selectors)
        return PreviousSnapshot(
            version=head.version,
            visit=head.snapshot.visit,
            observed_at=head.snapshot.observed_at.replace(tzinfo=UTC),
            memory=SnapshotFiles(self._archive, source).load_memory(head.snapshot.memory_file),
            selectors=head.selectors,
        )

    def records(self, source: str, as_of: datetime | None = None) -> Iterator[Row]:
        """Yield a source's records in key order, with the columns that it had at that time."""
        return self.records_of([source], as_of)

    def records_of(
        self, sources: Sequence[str], as_of: datetime | None = None, *, keyed: bool = False
    ) -> Iterator[Row]:
        """Yield the records of several sources. With `keyed`, each row has its `record_key`.

        The file is opened once, because that is most of the cost.
        """
        if not self._database.exists():
            return
        position = position_after(as_of)
        with connection() as db:
            with self._database.reading(db, hurried=True):
                layouts = db.execute(*queries.layouts_query(sources, position)).fetchall()
                _copy_to_result(db, queries.records_query(sources, position))
            columns = {
                source: msgspec.json.decode(text, type=TableLayout).declared
                for source, text in layouts
            }
            for source, key, page, text in _result_rows(db):
                values = msgspec.json.decode(text)
                record = {name: values.get(name) for name in columns[source]}
                row = {"source": source, "url": page, "record": record}
                yield row | {"record_key": key} if keyed else row

    def changes(self, source: str, since: datetime | None = None) -> Iterator[Row]:
        """Yield a source's change log, oldest first, from `since` inclusive."""
        return self.changes_of([source], since)

    def changes_of(self, sources: Sequence[str], since: datetime | None = None) -> Iterator[Row]:
        """Yield the change logs of several sources, one source after another."""
        return self._change_rows(queries.changes_query(sources, since, parts=True), hurried=True)

    def feed(self, sources: Sequence[str], after: int = 0) -> Iterator[Row]:
        """Yield the rows of the change feed whose `sequence` is above `after`."""
        return self._change_rows(queries.feed_query(sources, after, parts=True), hurried=False)

    def held(self, sources: Sequence[str]) -> list[Row]:
        """Return the sources' rows of the view `held`, each source's oldest first."""
        return self.query(*queries.held_query(sources))

    def last_known(
        self, records: Collection[tuple[str, str]], position: str = END_OF_TIME
    ) -> list[Row]:
        """Return the last `page` and `record` values of each (source, key), removed or not.

        With `position`, they are the last ones up to that point of the history.
        """
        return self.query(*queries.last_known_query(records, position))

    def explain(self, source: str, key: str) -> list[Row]:
        """Return each field's value, with its url, confirmed_at, method, snippet and note."""
        self._require_data()
        with self._reading() as db:
            life = explaining.record_history(db, source, explaining.stored_key(db, source, key))
        return explaining.explain(SnapshotFiles(self._archive, source), life)

    def stored_key(self, source: str, typed: str) -> str:
        """Return the stored key of the record that the user typed.

        Raise PipelineError if no current record has it. For an unknown key, the message lists the
        nearest ones.
        """
        self._require_data()
        with self._reading() as db:
            key = explaining.stored_key(db, source, typed)
            explaining.record_history(db, source, key)  # This raises if there is no such record.
        return key

    def compare(
        self,
        sources: Collection[str] = (),
        as_of: datetime | None = None,
        *,
        unmatched: bool = False,
    ) -> Comparison:
        """Return the products that several of these sources sell, or of all.

        With `unmatched`, the result's `matches` also has the offers that match no other.
        Raises SourceError for a fault in compare.yaml.
        """
        from extraction_pipeline.history.comparison import compare_offers
        from extraction_pipeline.history.comparison.index import OfferIndex
        from extraction_pipeline.sources.comparison_file import ComparisonFile

        if not self._database.exists():
            return compare_offers([], ComparisonFile(self._settings))
        with self._reading() as db:
            index = OfferIndex(db, self._settings, position_after(as_of))
            return index.compare(sources, unmatched=unmatched)

    def sources(self) -> list[str]:
        """Return the sorted names of the sources that have any visit, even a failed one."""
        if not self._database.exists():
            return []
        with self._reading(hurried=True) as db:
            found = db.execute("SELECT DISTINCT source FROM internal.snapshots").fetchall()
        return sorted(source for (source,) in found)

    def snapshots(self, source: str) -> list[Row]:
        """Return a source's visits, oldest first."""
        return self._of_source("snapshots", source, "observed_at, visit")

    def selector_versions(self, source: str) -> list[Row]:
        """Return a source's selector sets, oldest first."""
        return self._of_source("selector_sets", source, "version")

    def repairs(self, source: str) -> list[Row]:
        """Return a source's selector repairs, oldest first."""
        return self._of_source("repairs", source, "observed_at, visit, field, url")

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        """Run a read-only query, and return its rows, or none if there is no data yet.

        JSON comes decoded, and timestamps are in UTC.
        """
        return self.query_each(Query(sql, parameters))[0]

    def query_each(self, *asked: Query) -> list[list[Row]]:
        """Answer several queries from one opening of the file, which is most of their cost."""
        if not self._database.exists():
            return [[] for _ in asked]
        with self._reading() as db:
            return [list(rows(db, *query)) for query in asked]

    def stream(self, query: Query) -> Iterator[Row]:
        """Yield a query's rows, for more than memory should hold. Commits need not wait for it."""
        if self._database.exists():
            with self._result(lambda _: query) as db:
                yield from rows(db, RESULT)

    def export_records(self, source: str, path: Path, as_of: datetime | None = None) -> int:
        """Write typed records as Parquet, and return how many."""
        with self._result(lambda db: typed_records_query(db, source, position_after(as_of))) as db:
            return write_parquet(db, RESULT, path)

    def export_changes(
        self, sources: Sequence[str], path: Path, since: datetime | None = None
    ) -> int:
        """Write the change log as Parquet, and return the number of rows."""
        with self._result(lambda _: queries.changes_query(sources, since)) as db:
            return write_parquet(db, RESULT, path)

    def export_feed(self, sources: Sequence[str], path: Path, after: int = 0) -> int:
        """Write the feed as Parquet, and return the cursor to pass as `after` next time."""
        with self._result(lambda _: queries.feed_query(sources, after)) as db:
            write_parquet(db, RESULT, path)
            return int(scalar(db, "SELECT max(sequence) FROM result") or after)

    @cached_property
    def _archive(self) -> Archive:
        return Archive(self._settings.archive)

    @contextmanager
    def _writing(self, source: str) -> Iterator[Connection]:
        """Open a transaction for one source, and refresh its head file afterwards."""
        head_file = self._database.head_file(source)
        with self._database.writing() as db:
            # Delete it first, so that a crash may leave it missing but never out of date.
            head_file.unlink(missing_ok=True)
            with transaction(db):
                yield db
                head = head_before(db, source, END_OF_TIME)
            save_head(head_file, head)

    @contextmanager
    def _rewriting(self, source: str) -> Iterator[Rewriter]:
        from extraction_pipeline.history.writing.rewriting import Rewriter

        archive = self._archive  # This refuses a newer archive before anything is created.
        with self._writing(source) as db:
            yield Rewriter(db, archive, source)

    @contextmanager
    def _reading(self, *, hurried: bool = False) -> Iterator[Connection]:
        with connection() as db, self._database.reading(db, hurried=hurried):
            yield db

    @contextmanager
    def _result(
        self, query: Callable[[Connection], Query], *, hurried: bool = False
    ) -> Iterator[Connection]:
        """Copy a query's rows to the temporary table `result`, unlock, and yield the connection."""
        self._require_data()
        with connection() as db:
            with self._database.reading(db, hurried=hurried):
                _copy_to_result(db, query(db))
            yield db

    def _change_rows(self, query: Query, *, hurried: bool) -> Iterator[Row]:
        if self._database.exists():
            with self._result(lambda _: query, hurried=hurried) as db:
                yield from map(queries.change_with_parts, _result_rows(db))

    def _of_source(self, table: str, source: str, order: str) -> list[Row]:
        return self.query(f"SELECT * FROM {table} WHERE source = ? ORDER BY {order}", [source])

    def _require_data(self) -> None:
        if not self._database.exists():
            raise PipelineError(f"{self._settings.data} has no data yet. Run a source first.")


def _copy_to_result(db: Connection, query: Query) -> None:
    """Copy a result out of the warehouse, so that a slow consumer does not hold the lock."""
    db.execute(f"CREATE TEMPORARY TABLE result AS {query.sql}", query.parameters)


def _result_rows(db: Connection) -> Iterator[tuple[Any, ...]]:
    for batch in fetch_batches(db.execute(RESULT)):
        yield from batch
