"""Open the user's database, and keep its password out of every message."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import quote

import msgspec
import sqlalchemy as sa

from extraction_pipeline.errors import PipelineError, UsageError
from extraction_pipeline.sources.secrets import expand_secrets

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
        raise PipelineError(f"Cannot sync to {_shown(url)}: {describe_fault(error, url)}") from None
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


def _shown(url: sa.URL) -> str:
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
