"""Keep tables in a PostgreSQL or SQLite database equal to the warehouse's."""

from extraction_pipeline.exports.sync.syncing import Synced, sync_database

__all__ = ["Synced", "sync_database"]
