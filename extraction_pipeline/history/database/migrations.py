"""Bring a warehouse from each earlier format to the newest one.

`Database` calls `migrate` before it writes to an older file. A new file is created in format 1 from
`tables.sql` and then takes the same steps, so old and new warehouses have the same tables.
"""

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.history.observations import SnapshotFiles
from extraction_pipeline.history.sql import Connection, literal, scalar
from extraction_pipeline.history.tables.feed import add_parts
from extraction_pipeline.history.tables.last_seen import mark_unseen_from_files
from extraction_pipeline.history.tables.queries import HELD
from extraction_pipeline.history.tables.views import refresh_views

# The view `compare` shows each product's prices across shops. `Warehouse.publish` fills its tables
# (see `history/comparison/index.py`):
# - `internal.comparison` has a row for each ComparedOffer. A null `last_seen_at` stands for the
#   source's last good visit.
# - `internal.compared` has one row. `digest` says what the comparison was worked out from, and
#   `problem` is any fault in compare.yaml. The view's UNION adds no row: it only raises that fault.
# - `internal.offer_codes` has the codes that offers are matched by, such as GTINs. `version` is a
#   hash of the rows that they came from.
COMPARE = """
    DROP VIEW IF EXISTS compare;
    CREATE OR REPLACE TABLE internal.comparison (
        product VARCHAR, source VARCHAR, key VARCHAR, price VARCHAR, currency VARCHAR,
        cheapest BOOLEAN, matched_by VARCHAR, name VARCHAR, url VARCHAR, in_stock BOOLEAN,
        compared_price VARCHAR, compared_currency VARCHAR, note VARCHAR,
        shop VARCHAR, last_seen_at TIMESTAMP, is_current BOOLEAN
    );
    CREATE OR REPLACE TABLE internal.compared (digest VARCHAR, problem VARCHAR);
    CREATE OR REPLACE TABLE internal.offer_codes (
        source VARCHAR, key VARCHAR, version UBIGINT, codes VARCHAR[]
    );
    CREATE VIEW compare AS
    SELECT comparison.* REPLACE (
        TRY_CAST(price AS DECIMAL(28, 4)) AS price,
        TRY_CAST(compared_price AS DECIMAL(28, 4)) AS compared_price,
        coalesce(last_seen_at, last_good) AS last_seen_at
    ) FROM internal.comparison LEFT JOIN (
        SELECT source, max(observed_at) AS last_good FROM internal.snapshots
        WHERE status <> 'failed' GROUP BY source
    ) USING (source)
    UNION ALL BY NAME
    SELECT problem AS note FROM internal.compared WHERE if(problem IS NULL, false, error(problem))
    ORDER BY product, cheapest DESC, note <> '', compared_price, source, key
"""
# The pages of a list of addresses that a source's newest visit could not read.
UNREAD_LINKS = """
    CREATE TABLE IF NOT EXISTS unread_links (
        source VARCHAR, visit VARCHAR, observed_at TIMESTAMP, url VARCHAR, reason VARCHAR
    )
"""
FORMAT_VERSION = 3


def migrate(db: Connection, archive: Archive) -> None:
    """Bring the warehouse to the newest format. The caller holds a transaction.

    Readers migrate nothing, so the pipeline's own queries must also work on the earlier formats.
    """
    found = scalar(db, "SELECT version FROM internal.format")
    if found < 2:
        db.execute(f"CREATE VIEW held AS FROM query({literal(HELD)})")
    if found < 3:
        _to_format_3(db, archive)
    db.execute("UPDATE internal.format SET version = ?", [FORMAT_VERSION])


def _to_format_3(db: Connection, archive: Archive) -> None:
    """Add the tables and columns of format 3, and give the records their `last_seen_at`."""
    # The change feed's next sequence number is above all of these. Each restore adds a row.
    db.execute("CREATE TABLE IF NOT EXISTS internal.skips (sequence BIGINT)")
    db.execute(f"{COMPARE}; {UNREAD_LINKS}")
    add_parts(db)
    for (source,) in db.execute("SELECT source FROM internal.views").fetchall():
        mark_unseen_from_files(db, SnapshotFiles(archive, source), source)
        refresh_views(db, source)
