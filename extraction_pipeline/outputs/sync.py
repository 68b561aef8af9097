"""Keep tables in the user's database equal to the warehouse's, for the command `sync`.

Each source has a table of its own name, and all share the table `changes`. A third table stores a
mark for each source, which says how far it has been synced. So a sync writes only what has changed
since, in one transaction for each source.

An `Increment` is what the user's database lacks, given its mark. It says whether all rows must be
replaced, as after an undo, or only those of the records that were touched since.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice

import msgspec
import sqlalchemy as sa

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.increments import Increment, SyncMark, read_increment, renamed_to
from extraction_pipeline.history.sql import BATCH, stored_time
from extraction_pipeline.outputs.databases import (
    JSON,
    Types,
    describe_fault,
    empty_table,
    ensure_table,
    fitted_name,
    has_own_table,
    open_database,
    sql_type_of,
)
from extraction_pipeline.settings import Settings

CHANGES, MARKS = "changes", "extraction_pipeline_sync"
CHANGE_COLUMNS: Types = {
    "source": sa.Text(),
    "key": sa.Text(),
    "kind": sa.Text(),
    "field": sa.Text(),
    "old": JSON,
    "new": JSON,
    "observed_at": sa.DateTime(),
    "cause": sa.Text(),
    "visit": sa.Text(),
    "sequence": sa.BigInteger(),
    "parts": JSON,
}
MARK_COLUMNS: Types = {
    "source": sa.Text(),
    "synced_at": sa.DateTime(),
    "last_visit_at": sa.DateTime(),
    "mark": sa.Text(),
}


@dataclass
class SyncResult:
    """Hold the outcome of syncing one source."""

    source: str
    records: int = 0  # the rows that were written
    changes: int = 0
    note: str = ""
    error: str = ""  # if there is one, nothing of this source was written


class _Target:
    """Write to the user's database. Every method needs a transaction."""

    def __init__(self, connection: sa.Connection, settings: Settings) -> None:
        self._connection, self._settings = connection, settings
        had_changes = has_own_table(connection, CHANGES)
        self._changes = ensure_table(connection, CHANGES, CHANGE_COLUMNS, "source", "sequence")
        self._marks = ensure_table(connection, MARKS, MARK_COLUMNS, "source")
        if not had_changes:  # the user may have dropped it, to have it written anew
            connection.execute(self._marks.delete())

    def sources(self) -> Sequence[str]:
        """Return the sources that have been synced before."""
        return self._connection.scalars(sa.select(self._marks.c.source)).all()

    def sync(self, source: str) -> SyncResult:
        """Write what the source's table and its changes lack."""
        name = fitted_name(source)
        if name.lower() in (CHANGES, MARKS):
            raise PipelineError(f"`sync` needs the name `{name}` itself. Use `rename`.")
        last = self._mark(source) if has_own_table(self._connection, name) else None
        with read_increment(self._settings, source, last) as increment:
            synced = SyncResult(source)
            if increment.mark != last:
                synced.records = self._write_records(name, increment)
                synced.changes = self._write_changes(source, increment)
        self._delete_rows(self._marks, source)
        mark = msgspec.json.encode(increment.mark).decode()
        now = stored_time(datetime.now(UTC))
        self._connection.execute(
            self._marks.insert().values(
                source=source, synced_at=now, last_visit_at=increment.last_visit, mark=mark
            )
        )
        return synced

    def retire(self, source: str) -> SyncResult:
        """Handle a source that was synced before, and that the warehouse no longer has.

        Its rows are deleted if its history now goes by another name or its table is gone. Otherwise
        they stay, with a note.
        """
        name, mark = fitted_name(source), self._mark(source)
        # The source that has this history now, if any. It can be the same name, with no visits
        # left.
        successor = mark and renamed_to(self._settings, mark)
        if has_own_table(self._connection, name) and not successor:
            # Another data folder may be writing it.
            note = f"This data folder has no such source. If it is gone, drop the table `{name}`."
            return SyncResult(source, note=note)
        empty_table(self._connection, name)
        self._delete_rows(self._changes, source)
        self._delete_rows(self._marks, source)
        fate = f"It is now `{successor}`" if successor not in (None, source) else "It has no visits"
        return SyncResult(source, note=f"{fate}, so its rows were deleted.")

    def _mark(self, source: str) -> SyncMark | None:
        """Return how far the source was synced last time, or None if it never was."""
        query = sa.select(self._marks.c.mark).where(self._marks.c.source == source)
        text = self._connection.scalar(query)
        return msgspec.json.decode(text, type=SyncMark) if text else None

    def _write_records(self, name: str, increment: Increment) -> int:
        """Replace all of a table's rows, or only the touched ones. Return the number written."""
        if increment.replaces_records:
            empty_table(self._connection, name)
        if not increment.fields:  # no visit has succeeded
            return 0
        columns = increment.record_columns()
        types = {fitted_name(column): sql_type_of(kind) for column, kind in columns.items()}
        # The columns are the source's fields and then the pipeline's own, of which the key is
        # first.
        key = list(types)[len(increment.fields)]
        table = ensure_table(self._connection, name, types, key)
        if not increment.replaces_records:
            for keys in increment.touched_keys():
                self._connection.execute(table.delete().where(table.c[key].in_(keys)))
        written = 0
        for batch in increment.records():
            rows = [dict(zip(types, row, strict=True)) for row in batch]
            self._connection.execute(table.insert(), rows)
            written += len(rows)
        return written

    def _write_changes(self, source: str, increment: Increment) -> int:
        table = self._changes
        if increment.replaces_changes:
            self._delete_rows(table, source)
        for numbers in increment.withdrawn_changes():
            self._delete_rows(table, source, table.c.sequence.in_(numbers))
        written, changes = 0, increment.new_changes()
        while batch := list(islice(changes, BATCH)):
            for row in batch:
                row["observed_at"] = stored_time(row["observed_at"])
            self._connection.execute(table.insert(), batch)
            written += len(batch)
        return written

    def _delete_rows(self, table: sa.Table, source: str, *more: sa.ColumnElement[bool]) -> None:
        self._connection.execute(table.delete().where(table.c.source == source, *more))


def sync_database(
    settings: Settings, address: str, names: Sequence[str] = ()
) -> Iterator[SyncResult]:
    """Bring these sources' tables up to date, or all. A source that fails stops no other."""
    stored = Warehouse(settings).sources()
    with open_database(address) as engine, engine.connect() as connection:
        with connection.begin():
            target = _Target(connection, settings)
            former = sorted(set(target.sources()) - set(stored))
        for source in (name for name in [*former, *stored] if not names or name in names):
            try:
                with connection.begin():
                    synced = target.sync(source) if source in stored else target.retire(source)
            except sa.exc.SQLAlchemyError as error:
                synced = SyncResult(source, error=describe_fault(error, engine.url))
            except PipelineError as error:
                synced = SyncResult(source, error=str(error))
            yield synced
