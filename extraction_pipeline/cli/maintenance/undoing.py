"""Take visits out of a source's history as if they had not been made, for the command `undo`.

An undo takes several steps, and can be killed between them. So it first writes a note of what it
will do. Repeating `undo last` then finishes that undo, and does not take out a second visit.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

import msgspec
from msgspec import Struct

from extraction_pipeline.common.archive import Archive, sync_paths
from extraction_pipeline.errors import UsageError
from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.writing.committing import TOLERANCE
from extraction_pipeline.outputs.alerts.outbox import rewind_outbox
from extraction_pipeline.settings import Settings
from extraction_pipeline.visits.archived import day_folder, is_correction, time_of_visit

LAST = "last"
SHOWN_VISITS = 3


class PendingUndo(Struct):
    """Note an undo that has begun, so that repeating `undo last` takes out no second visit."""

    chosen: list[str]  # as the user typed them
    visits: set[str]  # the ids of the visits to take out
    last_left: list[str]  # the newest visit that stays, if any does


def is_interrupted(settings: Settings, source: str) -> bool:
    """Return True if an undo of this source has begun and not ended."""
    return _note_path(settings, source).exists()


def undo(settings: Settings, source: str, chosen: Sequence[str] = ()) -> list[str]:
    """Remove the chosen visits from a source's history, and return their ids.

    If none is chosen, remove those dated in the future by a clock that was ahead.
    """
    warehouse = Warehouse(settings)
    limit = datetime.now(UTC) + TOLERANCE
    filed = {row["visit"]: row["observed_at"] for row in warehouse.snapshots(source)}
    note = _note_path(settings, source)
    interrupted = _read_note(note)
    if interrupted and not interrupted.visits & filed.keys():
        _finish(settings, source, interrupted.visits, note)
        if interrupted.chosen == list(chosen) and interrupted.last_left == list(filed)[-1:]:
            return sorted(interrupted.visits)
    # Once a visit is dated in the future, later ones are filed just after it, though their ids have
    # their real times. `ahead` has the real time of each visit that is filed in the future.
    ahead = {visit: time_of_visit(visit) for visit, moment in filed.items() if moment > limit}
    visits = {list(filed)[-1] if each == LAST else each for each in chosen if filed}
    visits = visits or {visit for visit, made in ahead.items() if made > limit}
    if not visits or not visits <= filed.keys():
        wanted = f"`{min(visits - filed.keys())}`" if visits else "that is dated in the future"
        newest = ", ".join(reversed(list(filed)[-SHOWN_VISITS:])) or "none"
        raise UsageError(
            f"{source} has no visit {wanted}. Name one, or `{LAST}`. The newest: {newest}."
        )
    # A correction reuses the pages of the visit before it, so it is undone with that visit.
    for earlier, visit in pairwise(filed):
        if earlier in visits and is_correction(visit):
            visits.add(visit)
    retimed = {visit: made for visit, made in ahead.items() if visit not in visits}
    if any(made > limit for made in retimed.values()):
        retimed = {}  # one is still in the future, so keep their times and their order
    left = [visit for visit in filed if visit not in visits]
    note.parent.mkdir(parents=True, exist_ok=True)
    note.write_bytes(msgspec.json.encode(PendingUndo(list(chosen), visits, left[-1:])))
    sync_paths([note])
    warehouse.undo(source, visits, retimed)
    _finish(settings, source, visits, note)
    return sorted(visits)


def _note_path(settings: Settings, source: str) -> Path:
    return settings.state / "undoing" / f"{source}.json"


def _read_note(note: Path) -> PendingUndo | None:
    try:
        return msgspec.json.decode(note.read_bytes(), type=PendingUndo)
    except (FileNotFoundError, msgspec.DecodeError):  # it was cut short, so nothing was undone
        return None


def _finish(settings: Settings, source: str, visits: set[str], note: Path) -> None:
    """Do what is left once the visits are out of the warehouse. It can be repeated."""
    archive = Archive(settings.archive)
    for visit in visits:  # delete its archived list, or a backfill would bring it back
        folder = day_folder(source, time_of_visit(visit).date())
        archive.delete(f"{folder}/{visit}")
        if not archive.names(folder):
            archive.delete_folder(folder)
    rewind_outbox(settings, source, datetime.now(UTC))
    Warehouse(settings).publish()
    note.unlink()
