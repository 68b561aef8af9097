"""Read the published copy of the warehouse, which is what users query.

Dagster's resource hands users' own assets a connection from `connect_published`. The asset of each
table shows the columns, size and first rows that `describe_tables` returns.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

import duckdb
from msgspec import Struct

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.history.layout import digest_of
from extraction_pipeline.history.snapshot import Row
from extraction_pipeline.history.sql import identifier, literal, scalar
from extraction_pipeline.settings import Settings

Connection: TypeAlias = duckdb.DuckDBPyConnection

PREVIEW_ROWS = 10
# Every change to a table adds a row to the change feed, so the number of a source's last row there
# identifies its content. Hashing the records instead would cost half a second for a million.
LAST_CHANGES = "SELECT source, max(sequence) FROM feed GROUP BY source"
RECORD_KEYS = """
    SELECT key FROM internal.states
    WHERE source = ? AND aspect = 'record' AND until IS NULL AND text IS NOT NULL
"""


class TableSummary(Struct):
    """Describe a published table: its columns, size, first rows and version."""

    columns: dict[str, str]  # with their SQL types
    rows: int
    preview: list[Row]
    digest: str  # stays the same until the columns or the records change


@contextmanager
def connect_published(settings: Settings) -> Iterator[Connection]:
    """Yield a read-only connection to the published copy, or raise PipelineError."""
    # Attached, because DuckDB would serve a path that this process has open from the old file.
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as db:
        try:
            db.execute(f"ATTACH {literal(str(settings.published))} AS extractions (READ_ONLY)")
        except duckdb.IOException as error:
            mend = "Close it in other programs" if settings.published.exists() else "Run a source"
            raise PipelineError(f"Cannot read {settings.published}: {error}. {mend}.") from None
        yield db.execute("USE extractions")


def describe_tables(settings: Settings, sources: Sequence[str]) -> dict[str, TableSummary]:
    """Summarize each source's view `latest.<source>`, which must exist."""
    if not sources:
        return {}
    with connect_published(settings) as db:
        last_change = dict(db.execute(LAST_CHANGES).fetchall())
        return {name: _summary(db, name, last_change.get(name, 0)) for name in sources}


def last_changes(settings: Settings) -> dict[str, int]:
    """Return each source's last change-feed number, or {} if the copy cannot be read."""
    try:
        with connect_published(settings) as db:
            return dict(db.execute(LAST_CHANGES).fetchall())
    except PipelineError:
        return {}


def _summary(db: Connection, source: str, last_change: int) -> TableSummary:
    view = f"latest.{identifier(source)}"
    columns = {name: str(kind) for name, kind, *_ in db.execute(f"FROM {view} LIMIT 0").description}
    # If a field is called `record_key` too, the pipeline's own column comes after it, with
    # underscores added.
    key = identifier([name for name in columns if name.rstrip("_") == "record_key"][-1])
    # With only a LIMIT, the view would join all of a long table's rows first.
    last = scalar(
        db, f"SELECT max(key) FROM ({RECORD_KEYS} ORDER BY key LIMIT {PREVIEW_ROWS})", [source]
    )
    result = db.execute(f"FROM {view} WHERE {key} <= ? ORDER BY {key}", [last])
    preview = [dict(zip(columns, row, strict=True)) for row in result.fetchall()]
    rows = scalar(db, f"SELECT count(*) FROM ({RECORD_KEYS})", [source])
    return TableSummary(columns, rows, preview, digest_of((columns, last_change)))
