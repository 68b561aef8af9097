"""Free the room that a source's old snapshots take in the archive, and lose none of them.

Earlier releases stored all records of every visit. The `prune` command stores those visits again as
differences, and then deletes the files that no visit refers to.
"""

from contextlib import suppress
from datetime import date

from extraction_pipeline.history.observations import SnapshotFiles
from extraction_pipeline.history.record_files import PREFIX, LostFileError
from extraction_pipeline.history.tables.catalog import StoredSnapshot
from extraction_pipeline.history.writing.rewriting import Rewriter


def stored_whole(
    files: SnapshotFiles, snapshots: list[StoredSnapshot], first_kept: date
) -> list[str]:
    """Return the visits before a day whose files store all records, rather than a difference."""
    old = (each for each in snapshots if each.observed_at.date() < first_kept)
    return [each.visit for each in old if files.is_whole(each.records_file)]


def store_as_difference(writer: Rewriter, visit: str) -> None:
    """Write a visit's file again, building on the visit before it."""
    stored, _was_live = writer.catalog.attempt(visit)
    if stored:  # it is None if the visit failed or was never committed
        before = writer.catalog.place(stored.position).before
        observation = writer.files.load(stored.records_file)
        name, _ = writer.files.save(observation, after=before.records_file if before else "")
        writer.update(visit, {"records_file": name})


def unneeded_files(
    files: SnapshotFiles, snapshots: list[StoredSnapshot], first_kept: date
) -> set[str]:
    """Return the files from before a day that no visit needs.

    They hold what an expired visit remembered for the next, or a reading that was since replaced.
    """
    names = set(files.names())
    # A memory file has what one visit passes on to the next. A replay of the first kept day starts
    # from the last visit before it, so that one does not count as old.
    old = [each for each in snapshots if each.observed_at.date() < first_kept][:-1]
    remembered = {each.memory_file for each in snapshots[len(old) :]}
    unneeded = {each.memory_file for each in old if each.memory_file} - remembered
    # A visit's own file is named after its time, as in 20260131T080000-….
    visits = {name for name in names if name[0].isdigit()}
    needed = {each.records_file for each in snapshots}
    needed |= {name for name in visits if name >= f"{first_kept:%Y%m%d}"}
    # If a file is lost, nobody can tell which others it builds on.
    with suppress(LostFileError):
        # `check` returns a file's name, and the names of the shared record files (those that start
        # with PREFIX) that it builds on.
        needed.update([each for name in needed for each in files.check(name)])
        unneeded |= (visits | {name for name in names if name.startswith(PREFIX)}) - needed
    return unneeded & names
