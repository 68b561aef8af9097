"""Keep tables in a PostgreSQL or SQLite database equal to the warehouse's."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB
from sqlalchemy.types import TypeEngine

from extraction_pipeline.errors import PipelineError, UsageError
from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.increments import Increment, SyncMark, read_increment, renamed_to
from extraction_pipeline.history.layout import digest_of
from extraction_pipeline.history.sql import BATCH, stored_time
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources.secrets import expand_secrets

# Open the user's database, and keep its password out of every message.
# --------------------------------------------------------------------------------------------------

EXAMPLES = "postgresql://USER:PASSWORD@HOST/DATABASE or sqlite:///prices.db"
ADVISORY_LOCK = 0x6578_7472_6163  # any number that other programs are unlikely to use
SQLITE_WAIT_SECONDS = 600
CONNECT_SECONDS = 30


@contextmanager
def open_database(address: str) -> Iterator[sa.Engine]:
    """Yield an engine whose transactions cover changes of schema, and run one at a time."""
    url = _parse(address)
    engine = _create_engine(url)
    try:
        yield engine
    except sa.exc.SQLAlchemyError as error:
        raise PipelineError(
            f"Cannot sync to {_without_password(url)}: {describe_fault(error, url)}"
        ) from None
    finally:
        engine.dispose()


def describe_fault(error: sa.exc.SQLAlchemyError, url: sa.URL) -> str:
    """Return the database's own words on one line, without the statement or the password."""
    text = " ".join(str(getattr(error, "orig", None) or error).split())
    for password in filter(None, (url.password, *url.normalized_query.get("password", ()))):
        text = text.replace(password, "***").replace(quote(password, safe=""), "***")
    return text


def _parse(address: str) -> sa.URL:
    """Expand and validate the database's address, and choose its driver."""
    try:
        url = sa.make_url(expand_secrets(address).strip())
    except (sa.exc.ArgumentError, ValueError):
        raise UsageError(f"The database's address should look like {EXAMPLES}.") from None
    if "@" in (url.host or ""):
        raise UsageError("Write each `@` in the database's password as `%40`.")
    if url.drivername in ("postgres", "postgresql"):
        # SQLAlchemy's default driver differs between its versions.
        driver = "psycopg" if find_spec("psycopg") else "psycopg2"
        url = url.set(drivername=f"postgresql+{driver}")
    if url.get_backend_name() not in ("postgresql", "sqlite"):
        raise UsageError(f"`sync` writes to PostgreSQL and SQLite, as in {EXAMPLES}.")
    if url.get_backend_name() == "sqlite":
        if url.database in (None, "", ":memory:"):
            raise UsageError("Name the SQLite file after three slashes: sqlite:///prices.db.")
        url = url.set(database=str(Path(url.database or "").expanduser()))
    return url


def _without_password(url: sa.URL) -> str:
    """Format the address for a message, without its password or query."""
    return url.set(drivername=url.get_backend_name(), query={}).render_as_string()


def _create_engine(url: sa.URL) -> sa.Engine:
    """Create an engine whose every transaction starts by taking a lock."""
    is_sqlite = url.get_backend_name() == "sqlite"
    options: dict[str, object] = {}
    if is_sqlite:
        # Left to itself, Python's driver would change a table outside the transaction.
        options = {"isolation_level": None, "timeout": SQLITE_WAIT_SECONDS}
    elif url.get_driver_name().startswith("psycopg") and "connect_timeout" not in url.query:
        options = {"connect_timeout": CONNECT_SECONDS}
    try:
        engine = sa.create_engine(url, connect_args=options, json_serializer=_to_json)
    except (ImportError, sa.exc.NoSuchModuleError):
        raise UsageError(
            f"The driver `{url.get_driver_name()}` is not installed. Install it, or start the "
            f"address with {url.get_backend_name()}://."
        ) from None
    lock = "BEGIN IMMEDIATE" if is_sqlite else f"SELECT pg_advisory_xact_lock({ADVISORY_LOCK})"
    sa.event.listen(engine, "begin", lambda connection: connection.exec_driver_sql(lock))
    return engine


def _to_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


# Create and extend tables in the user's database, and refuse those that are not ours.
# --------------------------------------------------------------------------------------------------

Types = Mapping[str, TypeEngine[Any]]

# A table is ours if its primary key's name has this prefix. The mark is dropped with the table, so
# a table that the user later creates under the same name is not mistaken for ours.
OWNER_MARK = "extraction_pipeline_"
MAX_NAME_BYTES = 63  # PostgreSQL cuts longer names


class ExactDecimal(sa.types.UserDefinedType[Decimal]):
    """Store a decimal from its text, with no limit on places and no detour through a float."""

    cache_ok = True

    def get_col_spec(self, **options: Any) -> str:
        """Return the column's SQL type."""
        return "NUMERIC"

    def bind_processor(self, dialect: sa.Dialect) -> Any:
        """Return the function that passes a decimal to the driver as text."""
        return lambda value: None if value is None else f"{value:f}"


JSON = sa.JSON(none_as_null=True).with_variant(JSONB(none_as_null=True), "postgresql")
TYPES: Types = {
    "VARCHAR": sa.Text(),
    "BIGINT": sa.BigInteger(),
    "DOUBLE": sa.Double(),
    "DECIMAL": ExactDecimal(),
    "BOOLEAN": sa.Boolean(),
    "DATE": sa.Date(),
    "TIMESTAMP": sa.DateTime(),
}


def sql_type_of(duckdb_type: str) -> TypeEngine[Any]:
    """Return the type for a column of the warehouse. Lists and objects become JSON."""
    if duckdb_type.endswith("]"):
        return JSON
    return TYPES.get(duckdb_type.partition("(")[0], JSON)


def fitted_name(name: str) -> str:
    """Shorten a name that PostgreSQL would cut, so that two long names stay apart."""
    encoded = name.encode()
    if len(encoded) <= MAX_NAME_BYTES:
        return name
    suffix = f"_{digest_of(name)[:8]}"
    return encoded[: MAX_NAME_BYTES - len(suffix)].decode(errors="ignore") + suffix


def has_own_table(connection: sa.Connection, name: str) -> bool:
    """Return True if `sync` made this table, and False if the name is free."""
    inspector = sa.inspect(connection)
    if not inspector.has_table(name):
        return False
    if not (inspector.get_pk_constraint(name)["name"] or "").startswith(OWNER_MARK):
        raise PipelineError(
            f"The database already has a `{name}` that `sync` did not make, so it was left as it "
            "is. Rename it, or sync to another database or schema."
        )
    return True


def ensure_table(connection: sa.Connection, name: str, types: Types, *key: str) -> sa.Table:
    """Return our table of this name, after creating it or giving it the columns that it lacks.

    A table is never dropped, because the user's views and grants depend on it.
    """
    table = sa.Table(
        name,
        sa.MetaData(),
        *(sa.Column(column, kind, autoincrement=False) for column, kind in types.items()),
        sa.PrimaryKeyConstraint(*key, name=OWNER_MARK + digest_of(name)),
    )
    if has_own_table(connection, name):
        _add_columns(connection, table)
    else:
        table.create(connection)
    return table


def empty_table(connection: sa.Connection, name: str) -> None:
    """Delete the rows of our table of this name, if there is one."""
    if has_own_table(connection, name):
        connection.execute(sa.table(name).delete())


def _add_columns(connection: sa.Connection, table: sa.Table) -> None:
    """Add what is missing. A column of another type is replaced, as all rows are written anew."""
    dialect = connection.dialect
    quote = dialect.identifier_preparer.quote
    # SQLite takes `Price` and `price` for one name.
    fold = str.lower if dialect.name == "sqlite" else str
    found = sa.inspect(connection).get_columns(table.name)
    present = {fold(column["name"]): column["type"].compile(dialect) for column in found}
    for column in table.columns:
        wanted = column.type.compile(dialect)
        current = present.get(fold(column.name))
        if current == wanted:
            continue
        alter = f"ALTER TABLE {quote(table.name)}"
        if current:
            connection.exec_driver_sql(f"{alter} DROP COLUMN {quote(column.name)}")
        connection.exec_driver_sql(f"{alter} ADD COLUMN {quote(column.name)} {wanted}")


# Write each source's increment to the user's database, in one transaction.
# --------------------------------------------------------------------------------------------------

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
