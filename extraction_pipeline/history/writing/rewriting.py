"""Work out a source's changes again from some snapshot on, inside a transaction.

If Tuesday's visit is loaded after Wednesday's, Wednesday's changes are no longer true, since they
were found by comparing with Monday. `Rewriter.rewrite` diffs both visits again from their files,
and corrects the feed and the stored states. Every write to a source's history gets a `Rewriter`.

A "position" is a visit's time and id as one text, which sorts the visits. The "state" is what is
stored of the records after a visit, and the "feed" is the append-only table of changes.
"""

from collections.abc import Iterator
from functools import lru_cache

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.common.records import Packed
from extraction_pipeline.history.diffing.diff import DiffResult, apply_observation
from extraction_pipeline.history.layout import TableLayout
from extraction_pipeline.history.observations import Observation, SnapshotFiles
from extraction_pipeline.history.record_files import LostFileError
from extraction_pipeline.history.snapshot import Row
from extraction_pipeline.history.sql import END_OF_TIME, Connection
from extraction_pipeline.history.state import SourceState
from extraction_pipeline.history.tables import states
from extraction_pipeline.history.tables.catalog import Catalog, StoredSnapshot
from extraction_pipeline.history.tables.feed import FeedWriter


class Rewriter:
    """Give access to one source's snapshots, files and change feed, and recompute its history."""

    def __init__(self, db: Connection, archive: Archive, source: str) -> None:
        self.db = db
        self.source = source
        self.catalog = Catalog(db, source)
        self.files = SnapshotFiles(archive, source)
        self.feed = FeedWriter(db, source)
        self.first_edit = END_OF_TIME  # the earliest position at which a record was written
        # A diff looks ahead at the next visit, which is then diffed itself.
        self._load = lru_cache(maxsize=2)(self.files.load)

    def rewrite(
        self, first: str, through: str, *, new: str | None = None, live: bool = False
    ) -> DiffResult | None:
        """Diff the snapshots again from the position `first`. Return the outcome of `through`.

        `new` is the id of a visit that is not in the feed yet. `live` says that it is the newest
        visit and has just fetched the site, unlike a backfill or an import.

        Past the position `through`, stop as soon as the new state equals the stored one, since all
        later states then do too. That usually takes one snapshot, which keeps a backfill's cost in
        proportion to its length.
        """
        before = self.catalog.place(first).before
        state = self.state_after(before)
        # This is the previous snapshot's layout. The very first snapshot is diffed against its own.
        layout: TableLayout | None = before and self.catalog.layout(before.layout)
        snapshots = self.catalog.since(first)
        edits = Packed[states.Edit](states.Edit)
        # `last` is the last position whose stored edits are to be replaced.
        wanted, last = None, through
        for number, stored in enumerate(snapshots, 1):
            try:
                observation = self._load(stored.records_file)
            except LostFileError:
                # If nothing has changed so far, the rest can stand. A backfill that is to restore
                # the lost file can then get past the visits before it.
                if wanted is not None and states.is_stored_at(self.db, self.source, last, state):
                    break
                raise
            # `number` counts from 1, so these are the visits after this one.
            later = self.observations(snapshots, number)
            outcome = apply_observation(state, layout or observation.layout, observation, later)
            layout, last = observation.layout, max(last, stored.position)
            edits.extend(self.take_edits(state, stored.position))
            if stored.visit == new:
                self.feed.announce(observation, outcome.changes, live=live)
            else:
                self.feed.correct(observation, outcome.changes)
            self.update(stored.visit, diff_counts(outcome))
            if stored.position == through:
                wanted = outcome
            elif stored.position > through and states.is_stored_at(
                self.db, self.source, stored.position, state
            ):
                break
        state.clear()  # DuckDB needs the memory now.
        states.replace_edits(self.db, self.source, first, last, edits)
        return wanted

    def observations(
        self, snapshots: list[StoredSnapshot], start: int = 0
    ) -> Iterator[Observation]:
        """Load the observations of these snapshots lazily, from the index `start` on."""
        return (self._load(snapshots[n].records_file) for n in range(start, len(snapshots)))

    def state_after(self, stored: StoredSnapshot | None) -> SourceState:
        """Return the source's state after a snapshot, or an empty state for None."""
        return states.state_at(self.db, self.source, stored.position) if stored else SourceState()

    def take_edits(self, state: SourceState, position: str) -> Iterator[states.Edit]:
        """Yield the state's new edits, each marked with this position."""
        for aspect, key, text in state.take_edits():
            if aspect == "record" and position < self.first_edit:
                self.first_edit = position
            yield aspect, key, text, position

    def save_again(self, stored: StoredSnapshot, observation: Observation) -> None:
        """Give a stored visit a new file, after an edit to its observation."""
        self.update(stored.visit, {"records_file": self.files.save(observation)[0]})

    def update(self, visit: str, values: Row) -> None:
        """Set columns of a visit's row in `internal.snapshots`."""
        assignments = ", ".join(f"{name} = ?" for name in values)
        self.db.execute(
            f"UPDATE internal.snapshots SET {assignments} WHERE source = ? AND visit = ?",
            [*values.values(), self.source, visit],
        )


def diff_counts(outcome: DiffResult) -> Row:
    """Return a diff's counts of records and changes, as columns of `internal.snapshots`."""
    counts = {kind: outcome.kinds[kind] for kind in ("added", "changed", "removed")}
    return {"records": outcome.records, "held_removals": outcome.held_removals, **counts}
