"""Remember how far an export has read the feed, and notice when it is another feed."""

from pathlib import Path

from extraction_pipeline.errors import PipelineError, UsageError
from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.layout import digest_of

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
