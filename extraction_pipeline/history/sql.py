"""Convert names, text, times and rows to and from the form in which DuckDB holds them.

Times are stored in UTC, without a zone. Snapshots are ordered by their "position", which is the
time and the visit's id as one text, such as "2026-01-31T08:00:00.000000 visit-7".
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, TypeAlias

import msgspec

from extraction_pipeline.history.snapshot import Row

# Importing DuckDB takes a tenth of a second, so this package imports it only when it is used.
if TYPE_CHECKING:
    import duckdb

    Connection: TypeAlias = duckdb.DuckDBPyConnection
else:
    Connection = Any

TIME_WIDTH = len("2026-01-31T00:00:00.000000")
END_OF_TIME = "9999-99"  # a position after all others

BATCH = 2048  # rows that are fetched at a time
APPENDED_ROWS = 10_000  # rows that callers pass to `append_columns` at a time
APPENDED_BYTES = 3_000_000  # DuckDB reserves many times this much to parse one JSON text


def stored_time(moment: datetime) -> datetime:
    """Convert to UTC without a zone, which reads the same in every client.

    A naive time is taken as UTC.
    """
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


def now() -> datetime:
    """Return the current time in its stored form."""
    return stored_time(datetime.now(UTC))


def position_of(moment: datetime, visit: str = "") -> str:
    """Return text that sorts snapshots by time, and those of one instant by visit."""
    return f"{stored_time(moment).isoformat(timespec='microseconds')} {visit}"


def time_of(position: str) -> datetime:
    """Return the time in a position."""
    return datetime.fromisoformat(position[:TIME_WIDTH])


def position_after(moment: datetime | None) -> str:
    """Return a position after every snapshot up to and including this time, before the rest.

    None gives the end of time.
    """
    # "!" sorts just after the space that separates a position's time from its visit.
    return END_OF_TIME if moment is None else position_of(moment)[:TIME_WIDTH] + "!"


def identifier(name: str) -> str:
    """Quote a name for SQL."""
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """Quote text as an SQL string."""
    return "'" + text.replace("'", "''") + "'"


def json_pointer(name: str) -> str:
    """Return the JSON pointer to a top-level member, as an SQL string."""
    return literal("/" + name.replace("~", "~0").replace("/", "~1"))


def scalar(db: Connection, sql: str, parameters: Sequence[object] = ()) -> Any:
    """Run a query, and return the first column of its first row, or None."""
    found = db.execute(sql, parameters).fetchall()
    return found[0][0] if found else None


def fetch_batches(db: Connection) -> Iterator[list[tuple[Any, ...]]]:
    """Yield the rows of the last query in batches."""
    while batch := db.fetchmany(BATCH):
        yield batch


def bind_parameters(parameters: Sequence[object]) -> list[object]:
    """Prepare parameters for DuckDB, converting times to their stored form."""
    return [stored_time(each) if isinstance(each, datetime) else each for each in parameters]


def rows(db: Connection, sql: str, parameters: Sequence[object] = ()) -> Iterator[Row]:
    """Run a query, and yield rows by column name, with JSON decoded and timestamps in UTC."""
    db.execute(sql, bind_parameters(parameters))
    names = [column[0] for column in db.description]
    readers = [
        (name, _READERS[str(kind)]) for name, kind, *_ in db.description if str(kind) in _READERS
    ]
    for batch in fetch_batches(db):
        for values in batch:
            row = dict(zip(names, values, strict=True))
            for name, read in readers:
                if row[name] is not None:
                    row[name] = read(row[name])
            yield row


def append_rows(db: Connection, table: str, new_rows: Iterable[Sequence[object]]) -> None:
    """Append rows to a table."""
    with db.appender(table) as appender:
        appender.append_rows(new_rows)


def append_columns(db: Connection, table: str, columns: Sequence[object]) -> None:
    """Append many rows, several times quicker than `append_rows` does.

    Each column is a list of texts and nulls, a range of numbers, or one value for all rows.
    """
    count = next(len(each) for each in columns if isinstance(each, list))
    selected, parameters = list[str](), list[object]()
    for column in columns:
        if isinstance(column, range):
            selected.append(f"unnest(range({column.start}, {column.stop}))")
        elif not isinstance(column, list):
            selected.append("?")
            parameters.append(column)
        elif column[0] == column[-1] and column.count(column[0]) == count:
            selected.append("?")
            parameters.append(column[0])
        elif lines := _as_lines(column):  # DuckDB splits lines more quickly than it parses JSON.
            selected.append("unnest(string_split(?, chr(10)))")
            parameters.append(lines)
        else:
            selected.append("unnest(json_extract_string(?, '$[*]'))")
            parameters.append(msgspec.json.encode(column).decode())
    size = sum(len(each) for each in parameters if isinstance(each, str))
    if count > 1 and size > APPENDED_BYTES:
        for half in (slice(count // 2), slice(count // 2, None)):
            halves = [each[half] if isinstance(each, list | range) else each for each in columns]
            append_columns(db, table, halves)
        return
    # Without any `unnest`, the SELECT gives one row, which must then be repeated.
    copies = count if set(selected) == {"?"} else 1
    db.execute(f"INSERT INTO {table} SELECT {', '.join(selected)} FROM range({copies})", parameters)


def _as_lines(column: list[Any]) -> str:
    """Join texts with line breaks. Return "" if an item is no text, or has a line break itself."""
    try:
        lines = "\n".join(column)
    except TypeError:
        return ""
    return lines if lines.count("\n") == len(column) - 1 else ""


_READERS: dict[str, Any] = {
    "JSON": msgspec.json.decode,
    "TIMESTAMP": lambda moment: moment.replace(tzinfo=UTC),
}
