"""Snapshots, the changes between them, and the DuckDB warehouse that holds both."""

from extraction_pipeline.history.migrations import FORMAT_VERSION
from extraction_pipeline.history.snapshot import (
    Commit,
    Holding,
    Previous,
    Rereading,
    SecondLookNeeded,
    Snapshot,
    Status,
)
from extraction_pipeline.history.warehouse import Warehouse

__all__ = [
    "FORMAT_VERSION",
    "Commit",
    "Holding",
    "Previous",
    "Rereading",
    "SecondLookNeeded",
    "Snapshot",
    "Status",
    "Warehouse",
]
