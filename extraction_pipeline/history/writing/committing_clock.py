"""Keep a live visit the newest, even if a wrong clock dated an earlier one in the future."""

from __future__ import annotations

from datetime import timedelta
from typing import TYPE_CHECKING

from msgspec.structs import replace

from extraction_pipeline.history.snapshot import Snapshot
from extraction_pipeline.history.sql import scalar
from extraction_pipeline.history.sql_moments import now

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

# The clocks of two machines may differ by this much.
TOLERANCE = timedelta(minutes=10)
CLOCK_WARNING = "an earlier visit is dated in the future"


def date_after_newest(db: Connection, snapshot: Snapshot) -> Snapshot:
    """Date the snapshot just after the newest stored one, if that one is in the future.

    Either clock may be the wrong one, so nothing stored is changed. A warning tells the user what
    to do.
    """
    sql = "SELECT max(observed_at) FROM internal.snapshots WHERE source = ?"
    newest = scalar(db, sql, [snapshot.source])
    if newest is None or newest <= now() + TOLERANCE:
        return snapshot
    warning = (
        f"{CLOCK_WARNING}, {newest:%Y-%m-%d %H:%M} UTC, so this one is filed just after it. "
        f"If the clock is right now, `undo {snapshot.source}` takes that visit out and gives "
        "the later ones their own times"
    )
    message = "; ".join(filter(None, [snapshot.message, warning]))
    return replace(snapshot, observed_at=newest + timedelta(microseconds=1), message=message)
