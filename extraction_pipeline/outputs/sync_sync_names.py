"""Keep tables in a PostgreSQL or SQLite database equal to the warehouse's."""

from extraction_pipeline.outputs.sync import SyncResult, sync_database

__all__ = ["SyncResult", "sync_database"]
