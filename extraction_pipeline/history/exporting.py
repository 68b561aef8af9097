"""Write a source's records or changes as Parquet, for `Warehouse` and the `export` command."""

from pathlib import Path

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.history.sql import Connection, identifier, literal, scalar
from extraction_pipeline.history.tables import views
from extraction_pipeline.history.tables.catalog import Catalog
from extraction_pipeline.history.tables.queries import Query
from extraction_pipeline.history.tables.views import decimal_places_of


def typed_records_query(db: Connection, source: str, position: str) -> Query:
    """Return the query for a source's records at a position, with typed columns.

    A position is a visit's time and id as one text, which sorts the visits.
    """
    catalog = Catalog(db, source)
    stored = catalog.place(position).before
    if stored is None:
        raise PipelineError(f"{source} has no records to export for that time. Run it first.")
    columns = catalog.layout(stored.layout).declared
    when = "since <= $1 AND (until IS NULL OR until > $1)"
    sql = views.records_query(source, columns, decimal_places_of(db, source, columns), when)
    # The record's key is the first column after the fields.
    return Query(f"{sql} ORDER BY {len(columns) + 1}", [position])


def write_parquet(db: Connection, select: str, path: Path) -> int:
    """Write a query's result atomically, and return the number of rows."""
    import duckdb

    target = literal(str(path.absolute()))
    # Some readers take a JSON column for bytes.
    columns = db.execute(f"{select} LIMIT 0").description
    names = [identifier(name) for name, kind, *_ in columns if str(kind) == "JSON"]
    if names:
        casts = ", ".join(f"CAST({name} AS VARCHAR) AS {name}" for name in names)
        select = f"SELECT * REPLACE ({casts}) FROM ({select})"
    try:
        return int(scalar(db, f"COPY ({select}) TO {target} (FORMAT parquet, USE_TMP_FILE true)"))
    except duckdb.IOException as error:
        raise PipelineError(
            f"Cannot write {path}: {error}. Check that its folder exists and has space."
        ) from error
