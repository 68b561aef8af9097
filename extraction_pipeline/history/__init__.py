"""Store each visit's records in a DuckDB warehouse, with the changes between visits.

Start at `warehouse.py`. The `record_changes` stage passes it a `Snapshot` for each visit, and the
commands, the report and the alerts read from it. These words are used throughout the package:

- A "snapshot" is what one visit found. It is "usable" unless the visit failed.
- An "observation" is the part of a snapshot that its changes depend on. It is kept in the archive.
- A "position" is a snapshot's time and visit id as one text, which sorts the snapshots.
- A "layout" describes a table's columns and key at one visit.
- The "state" is what is stored of a source's records after some snapshot.
- The "feed" is the append-only table of changes and retractions, and no RSS or Atom feed. The
  "change log" is the part of it that has not been retracted.
"""

from extraction_pipeline.history.database.migrations import FORMAT_VERSION
from extraction_pipeline.history.snapshot import (
    Commit,
    HoldSettings,
    PreviousSnapshot,
    Rereading,
    SecondLookNeeded,
    Snapshot,
    Status,
    VisitOutcome,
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
    "VisitOutcome",
    "Warehouse",
]
