"""Remember how far `export changes --cursor FILE` has read the change feed.

The change feed is the warehouse's numbered list of changes and retractions. A cursor file holds the
number of the last row that was exported and a hash of that row, as in "1042 9f3c…". The hash shows
whether the data folder has since been replaced by one in which that number is another row.
"""

from pathlib import Path

from extraction_pipeline.errors import PipelineError, UsageError
from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.layout import digest_of

# The source is left out, because `rename` changes it.
ROW = "SELECT visit, key, field FROM feed WHERE sequence = ?"
# A restore skips some numbers, and lists them in this table, which format 2 does not have.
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
    # The cursor is good at the start, or if its row exists and has the saved hash. A file with only
    # a number is taken on trust.
    if sequence == 0 or (found and digest in ("", found)):
        return sequence, ""
    # The row is missing because a restore went back to before it. Later rows are numbered above it.
    if not found and warehouse.query(HAS_SKIPS) and warehouse.query(SKIPPED, [sequence]):
        return sequence, (
            "The data was restored from a backup that lacks some changes you have exported. "
            "They are not retracted, and the export goes on with the changes since the restore."
        )
    raise PipelineError(
        f"{file} is at row {sequence} of another history: the data folder was replaced by an "
        "older or a new one. Delete the cursor file to export all changes from the beginning."
    )


def cursor_text(warehouse: Warehouse, sequence: int) -> str:
    """Return the content of a cursor that stands at this row: its number, and its digest."""
    return f"{sequence} {_digest_at(warehouse, sequence)}".strip() + "\n"


def _digest_at(warehouse: Warehouse, sequence: int) -> str:
    rows = warehouse.query(ROW, [sequence])
    return digest_of(rows) if rows else ""
