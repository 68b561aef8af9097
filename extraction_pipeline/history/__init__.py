"""Store each visit's records in a DuckDB warehouse, with the changes between visits.

A snapshot is what one visit found, and it is usable unless the visit failed. A position is text
that sorts snapshots by time. A layout describes a table's columns at one visit. The feed is the
append-only list of changes and retractions (not an RSS or Atom feed), and the change log is the
part of it that has not been retracted.
"""

from extraction_pipeline.history.database.database import FORMAT_VERSION
from extraction_pipeline.history.snapshot import (
    Commit,
    HoldSettings,
    PreviousSnapshot,
    Rereading,
    SecondLookNeeded,
    Snapshot,
    Status,
)
from extraction_pipeline.history.warehouse import Warehouse

__all__ = [
    "FORMAT_VERSION",
    "Commit",
    "HoldSettings",
    "PreviousSnapshot",
    "Rereading",
    "SecondLookNeeded",
    "Snapshot",
    "Status",
    "Warehouse",
]
