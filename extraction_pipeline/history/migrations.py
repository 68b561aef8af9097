"""The warehouse's format, and the steps from each earlier one. A new file takes them too."""

from __future__ import annotations

from typing import TYPE_CHECKING

from extraction_pipeline.history.queries import HELD
from extraction_pipeline.history.sql import literal, scalar

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

# Readers migrate nothing, so the pipeline's own queries must also work without these.
STEPS = {2: f"CREATE VIEW held AS FROM query({literal(HELD)})"}
FORMAT_VERSION = max(STEPS)


def migrate(db: Connection) -> None:
    """Needs a transaction."""
    found = scalar(db, "SELECT version FROM internal.format")
    for version in range(found + 1, FORMAT_VERSION + 1):
        db.execute(STEPS[version])
        db.execute("UPDATE internal.format SET version = ?", [version])
