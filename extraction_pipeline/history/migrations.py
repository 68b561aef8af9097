"""The warehouse's format, and the steps from each earlier one. A new file takes them too."""

from __future__ import annotations

from typing import TYPE_CHECKING

from extraction_pipeline.history.queries import HELD
from extraction_pipeline.history.sql import literal, scalar

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

# `internal.comparison` has the fields of ComparedOffer, as of the last publishing.
COMPARE = """
    CREATE TABLE internal.comparison (
        product VARCHAR, source VARCHAR, key VARCHAR, price VARCHAR, currency VARCHAR,
        cheapest BOOLEAN, matched_by VARCHAR, name VARCHAR, url VARCHAR, in_stock BOOLEAN,
        compared_price VARCHAR, compared_currency VARCHAR, note VARCHAR
    );
    CREATE TABLE internal.compared (digest VARCHAR, problem VARCHAR);
    CREATE VIEW compare AS
    SELECT * REPLACE (
        TRY_CAST(price AS DECIMAL(28, 4)) AS price,
        TRY_CAST(compared_price AS DECIMAL(28, 4)) AS compared_price
    ) FROM internal.comparison
    UNION ALL BY NAME
    SELECT problem AS note FROM internal.compared WHERE if(problem IS NULL, false, error(problem))
"""
# Readers migrate nothing, so the pipeline's own queries must also work without these.
STEPS = {2: f"CREATE VIEW held AS FROM query({literal(HELD)}); {COMPARE}"}
FORMAT_VERSION = max(STEPS)


def migrate(db: Connection) -> None:
    """Needs a transaction."""
    found = scalar(db, "SELECT version FROM internal.format")
    for version in range(found + 1, FORMAT_VERSION + 1):
        db.execute(STEPS[version])
        db.execute("UPDATE internal.format SET version = ?", [version])
