"""Rewrite a source's past: merge in a replay, recompute its changes, or compact its files."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from functools import lru_cache
from typing import TYPE_CHECKING

from msgspec.structs import replace

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.common.records import Packed, Record, RecordMap, packed_if_long
from extraction_pipeline.common.values.urls import bare_url
from extraction_pipeline.history.diffing.diff import DiffResult, apply_observation
from extraction_pipeline.history.layout import TableLayout, digest_of
from extraction_pipeline.history.observations import (
    PREFIX,
    LostFileError,
    Observation,
    SnapshotFiles,
)
from extraction_pipeline.history.snapshot import Row
from extraction_pipeline.history.sql import END_OF_TIME
from extraction_pipeline.history.state import SourceState
from extraction_pipeline.history.tables import catalog
from extraction_pipeline.history.tables.catalog import Catalog, StoredSnapshot
from extraction_pipeline.history.tables.logs import FeedWriter

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

# Merge a replay of a visit into the visit's stored observation.
# --------------------------------------------------------------------------------------------------


def merge_replay(earlier: Observation, replay: Observation) -> Observation:
    """Merge a replay into the stored observation, keeping old values wherever it read nothing."""
    if earlier.layout.key != replay.layout.key:
        # The two readings' records cannot be paired, so prefer the one that is complete.
        return earlier if earlier.complete and not replay.complete else replay
    columns = dict(replay.layout.columns)
    for name, column in earlier.layout.columns.items():
        columns.setdefault(name, replace(column, retired=True))
    unchanged_columns = [
        name
        for name, column in earlier.layout.columns.items()
        if column.declaration == columns[name].declaration
    ]
    held = set(replay.held_keys)
    records = packed_if_long(_merged(earlier, replay, unchanged_columns))
    # A replay may repair selectors that the original visit did not. Ignore that repair if the
    # values are the same, so that the causes of changes do not depend on when the pages were read.
    is_unrepaired = not replay.repaired or (
        _values(records, unchanged_columns) == _values(earlier.records, unchanged_columns)
    )
    return replace(
        replay,
        layout=replace(replay.layout, columns=columns),
        complete=replay.complete or earlier.complete,
        held_keys=replay.held_keys if replay.complete else sorted(held | set(earlier.held_keys)),
        unkeyed=replay.unkeyed if replay.complete else earlier.unkeyed,
        repaired=sorted({*earlier.repaired, *([] if is_unrepaired else replay.repaired)}),
        records=records,
        redirects=earlier.redirects | replay.redirects,
        rereading=replay.rereading or earlier.rereading,
        rulings=earlier.rulings,
        listed=replay.listed or earlier.listed,
        overlapping=earlier.overlapping,
    )


def _merged(
    earlier: Observation, replay: Observation, unchanged_columns: list[str]
) -> Iterator[Record]:
    """Yield the replay's records, then the earlier ones that it does not prove absent."""
    unpaired = RecordMap(earlier.records)
    held = set(replay.held_keys)
    # Another release may spell the same address otherwise.
    unread = set(unpaired).difference(each.key for each in replay.records)
    respelt = {bare_url(key): key for key in unread}
    for record in replay.records:
        key = record.key if record.key in unpaired else respelt.get(bare_url(record.key), "")
        yield _filled(record, unpaired.pop(key, None), unchanged_columns)
    for key, record in unpaired.items():
        if key in held or not replay.complete:
            yield _filled(
                Record(record.url, {}, key=key, traits=record.traits), record, unchanged_columns
            )


def _filled(record: Record, earlier: Record | None, unchanged_columns: list[str]) -> Record:
    """Fill a record's gaps from its earlier reading, in columns whose definition is unchanged."""
    if earlier is None:
        return record
    gaps = [
        name for name in unchanged_columns if name in earlier.values and name not in record.values
    ]
    if not gaps:
        return record
    evidence = {name: earlier.evidence[name] for name in gaps if name in earlier.evidence}
    values = {name: earlier.values[name] for name in gaps}
    return replace(record, values=record.values | values, evidence=record.evidence | evidence)


def _values(records: list[Record], names: list[str]) -> dict[str, str]:
    return {each.key: digest_of([each.values.get(name) for name in names]) for each in records}


# Recompute a source's change log from some snapshot on, inside a transaction.
# --------------------------------------------------------------------------------------------------


class Rewriter:
    """Give access to one source's snapshots, files and change feed, and recompute its history."""

    def __init__(self, db: Connection, archive: Archive, source: str) -> None:
        self.db = db
        self.source = source
        self.catalog = Catalog(db, source)
        self.files = SnapshotFiles(archive, source)
        self.feed = FeedWriter(db, source)
        self.first_edit = END_OF_TIME  # the earliest position at which a record was written
        self._load = lru_cache(maxsize=2)(self.files.load)

    def rewrite(
        self, first: str, through: str, *, new: str | None = None, live: bool = False
    ) -> DiffResult | None:
        """Diff the snapshots again from the position `first`. Return the outcome of `through`.

        `new` is a visit that is not in the feed yet. Past `through`, stop as soon as the new state
        equals the stored one, since all later states then do too. That usually takes one snapshot,
        which keeps a backfill's cost in proportion to its length.
        """
        before = self.catalog.place(first).before
        state = self.state_after(before)
        layout: TableLayout | None = before and self.catalog.layout(before.layout)
        snapshots = self.catalog.since(first)
        edits = Packed[catalog.Edit](catalog.Edit)
        wanted, last = None, through
        for number, stored in enumerate(snapshots, 1):
            observation = self._load(stored.records_file)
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
            elif stored.position > through and catalog.is_stored_at(
                self.db, self.source, stored.position, state
            ):
                break
        state.clear()  # before DuckDB needs the memory
        catalog.replace_edits(self.db, self.source, first, last, edits)
        return wanted

    def observations(
        self, snapshots: list[StoredSnapshot], start: int = 0
    ) -> Iterator[Observation]:
        """Load the observations of these snapshots lazily, from the index `start` on."""
        return (self._load(snapshots[n].records_file) for n in range(start, len(snapshots)))

    def state_after(self, stored: StoredSnapshot | None) -> SourceState:
        """Return the source's state after a snapshot, or an empty state for None."""
        return catalog.state_at(self.db, self.source, stored.position) if stored else SourceState()

    def take_edits(self, state: SourceState, position: str) -> Iterator[catalog.Edit]:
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


# Free the room that a source's old snapshots take in the archive, and lose none of them.
# --------------------------------------------------------------------------------------------------


def stored_whole(
    files: SnapshotFiles, snapshots: list[StoredSnapshot], first_kept: date
) -> list[str]:
    """Return the visits before a day whose files store all records, rather than a difference."""
    old = (each for each in snapshots if each.observed_at.date() < first_kept)
    return [each.visit for each in old if files.is_whole(each.records_file)]


def store_as_difference(log: Rewriter, visit: str) -> None:
    """Write a visit's file again, building on the visit before it."""
    if stored := log.catalog.attempt(visit)[0]:
        before = log.catalog.place(stored.position).before
        observation = log.files.load(stored.records_file)
        name, _ = log.files.save(observation, after=before.records_file if before else "")
        log.update(visit, {"records_file": name})


def unneeded_files(
    files: SnapshotFiles, snapshots: list[StoredSnapshot], first_kept: date
) -> set[str]:
    """Return the files from before a day that no visit needs.

    They hold what an expired visit remembered for the next, or a reading that was since replaced.
    """
    names = set(files.names())
    # A replay of the first kept day starts from the last visit before it.
    old = [each for each in snapshots if each.observed_at.date() < first_kept][:-1]
    remembered = {each.memory_file for each in snapshots[len(old) :]}
    unneeded = {each.memory_file for each in old if each.memory_file} - remembered
    visits = {name for name in names if name[0].isdigit()}
    needed = {each.records_file for each in snapshots}
    needed |= {name for name in visits if name >= f"{first_kept:%Y%m%d}"}
    # If a file is lost, nobody can tell which others it builds on.
    with suppress(LostFileError):
        needed.update([each for name in needed for each in files.check(name)])
        unneeded |= (visits | {name for name in names if name.startswith(PREFIX)}) - needed
    return unneeded & names
