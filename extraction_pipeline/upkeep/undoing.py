"""`undo`: take visits out of a source's history, as if they had not been made."""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import pairwise

from extraction_pipeline.alerts.outbox import rewind_outbox
from extraction_pipeline.archive import Archive
from extraction_pipeline.errors import UsageError
from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.clock import TOLERANCE
from extraction_pipeline.settings import Settings
from extraction_pipeline.visits.archived import day_folder, is_correction, time_of_visit

LAST = "last"
SHOWN_VISITS = 3


def undo(settings: Settings, source: str, chosen: Sequence[str] = ()) -> list[str]:
    """With none chosen, those that were made by a clock that was ahead. Returns the visits."""
    warehouse, limit = Warehouse(settings), datetime.now(UTC) + TOLERANCE
    filed = {row["visit"]: row["observed_at"] for row in warehouse.snapshots(source)}
    ahead = {visit: time_of_visit(visit) for visit, moment in filed.items() if moment > limit}
    visits = {list(filed)[-1] if each == LAST else each for each in chosen if filed}
    visits = visits or {visit for visit, made in ahead.items() if made > limit}
    if not visits or not visits <= filed.keys():
        wanted = f"`{min(visits - filed.keys())}`" if visits else "that is dated in the future"
        newest = ", ".join(list(filed)[: -SHOWN_VISITS - 1 : -1]) or "none"
        raise UsageError(
            f"{source} has no visit {wanted}. Name one, or `{LAST}`. The newest: {newest}."
        )
    # A correction has the pages of the visit before it.
    for earlier, visit in pairwise(filed):
        if earlier in visits and is_correction(visit):
            visits.add(visit)
    retimed = {visit: made for visit, made in ahead.items() if visit not in visits}
    if any(made > limit for made in retimed.values()):
        retimed = {}  # they stay behind the visit that is still ahead
    warehouse.undo(source, visits, retimed)
    warehouse.publish()
    archive = Archive(settings.archive)
    for visit in visits:  # or a backfill would bring it back
        folder = day_folder(source, time_of_visit(visit).date())
        archive.delete(f"{folder}/{visit}")
        if not archive.names(folder):
            archive.delete_folder(folder)
    rewind_outbox(settings, source, datetime.now(UTC))
    return sorted(visits)
