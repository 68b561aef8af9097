"""Edit a source's history as a whole: move it to a new name, or take visits out of it.

The commands `rename` and `undo` change the warehouse, the archive and the alert state, and can be
killed between two of those. So each orders its steps such that repeating it finishes the work.
`undo` first writes a note of what it will do, or else repeating `undo last` would take out a second
visit.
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
from extraction_pipeline.outputs.alerts.outbox import outbox_path, rewind_outbox
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources.loading import NAME, load_sources, source_files
from extraction_pipeline.visits.archived import day_folder, is_correction, time_of_visit

# The archive's folders that have a subfolder for each source.
FILED_BY_SOURCE = ("snapshots", "visits")
NEWEST_DEFINITIONS = """
    SELECT source, arg_max(definition, observed_at) AS definition, min(observed_at) AS first,
        max(observed_at) AS last
    FROM snapshots GROUP BY source
"""


LAST = "last"
SHOWN_VISITS = 3


class PendingUndo(Struct):
    """Note an undo that has begun, so that repeating `undo last` takes out no second visit."""

    chosen: list[str]  # as the user typed them
    visits: set[str]  # the ids of the visits to take out
    last_left: list[str]  # the newest visit that stays, if any does


def rename_source(settings: Settings, old: str, new: str) -> None:
    """Rename a source's history, archive folders and alert state, and its file if need be."""
    warehouse = Warehouse(settings)
    archive = Archive(settings.archive)
    files = source_files(settings)
    stored = warehouse.sources()
    if old not in stored:
        raise UsageError(f"`{old}` has no history. These have: {', '.join(stored) or 'none'}.")
    if not NAME.fullmatch(new) or new == old:
        raise UsageError("Give a new name, with only a to z, digits, `_`, `-` and single dots.")
    if old in files and (new in files or new in stored):
        raise UsageError(f"`{new}` is another source. To join the two, delete the file of `{old}`.")
    if twins := [n for n in {*stored, *files} - {old, new} if n.casefold() == new.casefold()]:
        raise UsageError(f"`{new}` differs only in case from `{twins[0]}`, as SQL's names may not.")
    if old not in files and new not in files:
        raise UsageError(f"{settings.sources} has no file for `{old}` or `{new}`. Check the names.")
    # Copied first and deleted last, so that a kill leaves a whole history under one of the names.
    for top in FILED_BY_SOURCE:
        paths = archive.walk(f"{top}/{old}")
        archive.copy_to(archive, {path: path.replace(f"/{old}/", f"/{new}/", 1) for path in paths})
    for path in files.get(old, ()):
        path.rename(path.with_name(new + "".join(path.suffixes[-1:])))
    if outbox_path(settings, old).exists() and not outbox_path(settings, new).exists():
        outbox_path(settings, old).replace(outbox_path(settings, new))
    # From here on the command cannot be repeated, so only tidying up may follow.
    warehouse.rename(old, new)
    warehouse.publish()
    # On some disks, names that differ only in case are one folder.
    if old.casefold() != new.casefold():
        for top in (*FILED_BY_SOURCE, "work"):  # "work" has the files of runs, and is not moved
            archive.delete_folder(f"{top}/{old}")


def likely_renamed(settings: Settings) -> dict[str, str | None]:
    """Map each source that has a history but no file to the newer source defined like it.

    The value is None unless exactly one is. A source is left out if no source is newer.

    A source is newer if it has no history, or if its first visit came after the old one's last.
    """
    files = source_files(settings)
    stored = {row["source"]: row for row in Warehouse(settings).query(NEWEST_DEFINITIONS)}
    orphans = sorted(stored.keys() - files.keys())
    sources = load_sources(settings)[0] if orphans else []
    found: dict[str, str | None] = {}
    for old in orphans:
        newer = [
            each
            for each in sources
            if each.name not in stored or stored[each.name]["first"] > stored[old]["last"]
        ]
        alike = [each for each in newer if each.definition == stored[old]["definition"]]
        if newer:
            found[old] = alike[0].name if len(alike) == 1 else None
    return found


def is_interrupted(settings: Settings, source: str) -> bool:
    """Return True if an undo of this source has begun and not ended."""
    return _note_path(settings, source).exists()


def undo(settings: Settings, source: str, chosen: Sequence[str] = ()) -> list[str]:
    """Remove the chosen visits from a source's history, and return their ids.

    If none is chosen, remove those dated in the future by a clock that was ahead.
    """
    warehouse = Warehouse(settings)
    # Only a time after this counts as in the future, since the clocks of two machines may differ.
    future = datetime.now(UTC) + TOLERANCE
    # The visits are in order, oldest first.
    stored_at = {row["visit"]: row["observed_at"] for row in warehouse.snapshots(source)}
    note = _note_path(settings, source)
    interrupted = _read_note(note)
    # If an interrupted undo has taken its visits out of the warehouse, finish it. If it was this
    # same request, and no visit has been made since, there is nothing more to take out.
    if interrupted and not interrupted.visits & stored_at.keys():
        _finish(settings, source, interrupted.visits, note)
        if interrupted.chosen == list(chosen) and interrupted.last_left == list(stored_at)[-1:]:
            return sorted(interrupted.visits)
    # Once a visit is dated in the future, later ones are stored just after it, though their ids
    # have the time at which they were made. `ahead` has that time for each visit stored in the
    # future.
    ahead = {visit: time_of_visit(visit) for visit, moment in stored_at.items() if moment > future}
    visits = {list(stored_at)[-1] if each == LAST else each for each in chosen if stored_at}
    visits = visits or {visit for visit, made in ahead.items() if made > future}
    if not visits or not visits <= stored_at.keys():
        wanted = f"`{min(visits - stored_at.keys())}`" if visits else "that is dated in the future"
        newest = ", ".join(reversed(list(stored_at)[-SHOWN_VISITS:])) or "none"
        raise UsageError(
            f"{source} has no visit {wanted}. Name one, or `{LAST}`. The newest: {newest}."
        )
    # A correction is the visit that the command `correct` stores. It reuses the pages of the visit
    # before it, so it is undone with that visit.
    for earlier, visit in pairwise(stored_at):
        if earlier in visits and is_correction(visit):
            visits.add(visit)
    # The visits that stay, and were only pushed into the future, go back to when they were made.
    retimed = {visit: made for visit, made in ahead.items() if visit not in visits}
    if any(made > future for made in retimed.values()):
        retimed = {}  # one is still in the future, so keep their times and their order
    left = [visit for visit in stored_at if visit not in visits]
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
