"""Open the user's PostgreSQL or SQLite database, and keep our tables in it, for `sync`.

No message shows the database's password, and no table that the user made is ever touched.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB
from sqlalchemy.types import TypeEngine

from extraction_pipeline.errors import PipelineError, UsageError
from extraction_pipeline.history.layout import digest_of
from extraction_pipeline.sources.secrets import expand_secrets

EXAMPLES = "postgresql://USER:PASSWORD@HOST/DATABASE or sqlite:///prices.db"
ADVISORY_LOCK = 0x6578_7472_6163  # any number that other programs are unlikely to use
SQLITE_WAIT_SECONDS = 600
CONNECT_SECONDS = 30

Types = Mapping[str, TypeEngine[Any]]

# A table is ours if its primary key's name has this prefix. The mark is dropped with the table, so
# a table that the user later creates under the same name is not mistaken for ours.
OWNER_MARK = "extraction_pipeline_"
MAX_NAME_BYTES = 63  # PostgreSQL cuts longer names

JSON = sa.JSON(none_as_null=True).with_variant(JSONB(none_as_null=True), "postgresql")


class ExactDecimal(sa.types.UserDefinedType[Decimal]):
    """Store a decimal from its text, with no limit on places and no detour through a float."""

    cache_ok = True

    def get_col_spec(self, **options: Any) -> str:
        """Return the column's SQL type."""
        return "NUMERIC"

    def bind_processor(self, dialect: sa.Dialect) -> Any:
        """Return the function that passes a decimal to the driver as text."""
        return lambda value: None if value is None else f"{value:f}"


TYPES: Types = {
    "VARCHAR": sa.Text(),
    "BIGINT": sa.BigInteger(),
    "DOUBLE": sa.Double(),
    "DECIMAL": ExactDecimal(),
    "BOOLEAN": sa.Boolean(),
    "DATE": sa.Date(),
    "TIMESTAMP": sa.DateTime(),
}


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
