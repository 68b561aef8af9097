"""Look up the column types of an export, and remember how far it has read the change feed.

The change feed is the warehouse's numbered stream of changes and retractions, not the Atom feed.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path

import msgspec

from extraction_pipeline.errors import PipelineError, UsageError
from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.layout import Column, TableLayout, digest_of
from extraction_pipeline.history.sql import position_after
from extraction_pipeline.history.tables.queries import layouts_query

# Look up the column types of exported tables.
# --------------------------------------------------------------------------------------------------

Columns = Mapping[str, Mapping[str, Column]]  # by source


def columns_at(warehouse: Warehouse, sources: Sequence[str], as_of: datetime | None) -> Columns:
    """Return each source's columns as they were at `as_of`, or as they are now."""
    rows = warehouse.query(*layouts_query(sources, position_after(as_of)))
    return {row["source"]: msgspec.convert(row["layout"], TableLayout).columns for row in rows}


# Remember how far an export has read the change feed, and notice if the warehouse was replaced.
# --------------------------------------------------------------------------------------------------

# The source is left out, because `rename` changes it.
ROW = "SELECT visit, key, field FROM feed WHERE sequence = ?"
HAS_SKIPS = "FROM duckdb_tables() WHERE database_name = current_database() AND table_name = 'skips'"
SKIPPED = "FROM internal.skips WHERE sequence >= ?"


def read_cursor(warehouse: Warehouse, file: Path) -> tuple[int, str]:
    """Return the number of the last row that was exported, and a warning or an empty text."""
    saved = file.read_text(encoding="utf-8-sig", errors="replace") if file.exists() else "0"
    number, _, digest = saved.strip().partition(" ")
    if not number.isdecimal():
        raise UsageError(f"{file} should hold a number. Delete it to start from the beginning.")
    sequence = int(number)
    found = _digest_at(warehouse, sequence)
    if sequence == 0 or (found and digest in ("", found)):
        return sequence, ""
    if not found and warehouse.query(HAS_SKIPS) and warehouse.query(SKIPPED, [sequence]):
        return sequence, (
            "The data was restored from a backup that lacks some changes you have exported. "
            "They are not retracted, and the export goes on with the changes since the restore."
        )
    raise PipelineError(
        f"{file} is at row {sequence} of another feed: the data folder was replaced by an older "
        "or a new one. Delete the cursor to export this feed from its beginning."
    )


def cursor_text(warehouse: Warehouse, sequence: int) -> str:
    """Return the content of a cursor that stands at this row: its number, and its digest."""
    return f"{sequence} {_digest_at(warehouse, sequence)}".strip() + "\n"


def _digest_at(warehouse: Warehouse, sequence: int) -> str:
    rows = warehouse.query(ROW, [sequence])
    return digest_of(rows) if rows else ""
