"""Place one snapshot in a source's history, inside a transaction.

`Warehouse.commit` calls `Committer.commit`, which saves the visit's records in the archive, and
then finds and stores its changes in the cheapest of four ways:

1. A source's first visit only adds records, so it is stored one batch at a time.
2. The next visit of a long table compares only the records that differ from the last visit's.
3. Any other newest visit is compared with the whole stored table.
4. A late visit, a replay, or one that confirms a held change rewrites the history after it.

An "observation" is the part of a snapshot that is kept in the archive, and the "state" is what is
stored of the records after a visit. A "position" is a visit's time and id as one text, which sorts
the visits. A visit is "live" unless it is a backfill, a replay or an import.
"""

import gc
from contextlib import suppress
from datetime import timedelta
from itertools import chain

from msgspec.structs import replace

from extraction_pipeline.common.records import (
    Packed,
    PackedRecords,
    batch_size,
    batches_of,
    garbage_collection_paused,
)
from extraction_pipeline.history.diffing.diff import DiffResult, apply_observation
from extraction_pipeline.history.diffing.holds import confirmed_by, holds_in
from extraction_pipeline.history.observations import Observation, observation_of
from extraction_pipeline.history.record_files import Delta, LostFileError
from extraction_pipeline.history.snapshot import Commit, Row, SecondLookNeeded, Snapshot
from extraction_pipeline.history.sql import (
    END_OF_TIME,
    Connection,
    now,
    position_of,
    rows,
    scalar,
    stored_time,
)
from extraction_pipeline.history.state import SourceState, to_json, without_nulls
from extraction_pipeline.history.tables import logs, states
from extraction_pipeline.history.tables.catalog import (
    SnapshotNeighbours,
    StoredSnapshot,
    layout_digest,
)
from extraction_pipeline.history.tables.queries import change_row, held_query
from extraction_pipeline.history.tables.views import decimal_places_of, refresh_views
from extraction_pipeline.history.writing.replays import merge_replay
from extraction_pipeline.history.writing.rewriting import Rewriter, diff_counts

# The clocks of two machines may differ by this much.
TOLERANCE = timedelta(minutes=10)
CLOCK_WARNING = "an earlier visit is dated in the future"

SAMPLE_SIZE = 50  # changes and holds that are returned for display
ASPECTS_IN_USE = """
    SELECT DISTINCT aspect FROM internal.states
    WHERE source = ? AND until IS NULL AND text IS NOT NULL
"""
# A visit can change these aspects even if its records are the same as the previous visit's: it may
# confirm a held change, count a record as missing again, or end a note about an edit.
AWAITING_A_VISIT = {"held", "misses", "pending"}
# These aspects depend on nothing but the record as it was last read.
SELF_CONTAINED = {"record", "page", "traits", "unpriced"}
# The columns such as `failed_pages` count these kinds of pages.
PAGE_KINDS = ("failed", "fast", "model", "unchanged")


class Committer:
    """Commit one snapshot, which may be new, late, or a replay of a stored visit.

    A snapshot is late if a visit that was made after it is already stored.
    """

    def __init__(self, writer: Rewriter, snapshot: Snapshot) -> None:
        self.writer = writer
        self.db, self.source = writer.db, writer.source
        self.catalog, self.files = writer.catalog, writer.files
        # If this is a replay: the visit's stored snapshot, and whether the visit was live.
        self.replaced, self.was_live = self.catalog.attempt(snapshot.visit)
        if self.replaced:
            snapshot = replace(snapshot, observed_at=self.replaced.observed_at)
        elif snapshot.live:
            snapshot = _date_after_newest(self.db, snapshot)
        self.snapshot = snapshot

    @garbage_collection_paused()
    def commit(self) -> Commit:
        """Store the snapshot and its changes, and return the outcome.

        A failed visit changes no records.
        """
        snapshot = self.snapshot
        if isinstance(snapshot.records, PackedRecords):
            gc.collect()  # Free the parsed page and its cells, which form a reference cycle.
        logs.log_llm_calls(self.db, snapshot)
        if snapshot.status != "failed":
            logs.log_learning(self.db, snapshot)
            return self._commit_usable()
        if self.replaced:
            self.writer.update(snapshot.visit, {"replay_failure": snapshot.message})
        else:
            self._write_snapshot_row({"status": "failed", "definition": snapshot.definition})
        return Commit(status="failed", message=snapshot.message)

    def _commit_usable(self) -> Commit:
        """Save the visit's files, work out its changes, and refresh the views if needed."""
        observation = observation_of(self.snapshot)
        if self.replaced:
            with suppress(LostFileError):  # The replay is then all that is known of the visit.
                observation = merge_replay(self.files.load(self.replaced.records_file), observation)
        # `place` has the usable snapshot `before` this one, the number of `earlier` ones, and
        # whether this one `is_last`.
        place = self.catalog.place(observation.position)
        # Write files before rows: an unreferenced file is harmless, but a missing file is not.
        before = place.before.records_file if place.before else ""
        # `delta` has the records that differ from the visit before, or is None if more differs.
        records_file, delta = self.files.save(observation, after=before)
        details: Row = {
            "status": "complete" if observation.complete else "incomplete",
            "definition": observation.layout.definition,
            "seen": len(observation.records),
            "layout": layout_digest(observation.layout),
            "records_file": records_file,
            "memory_file": self.files.save_memory(self.snapshot.memory),
        }
        same_layout = place.before is not None and place.before.layout == details["layout"]
        if not same_layout:
            self.catalog.save_layout(observation.layout)
        outcome = self._apply_delta(observation, place, delta) if delta else None
        if outcome:
            self._write_snapshot_row(details | diff_counts(outcome))
        else:
            outcome = self._apply(observation, place, details)
        # If a record is missing from a page that still exists, that page must be fetched again. The
        # exception rolls the transaction back.
        unproved = outcome.missed_on.difference(observation.gone_pages)
        if unproved and self.snapshot.can_look_again and not self.replaced:
            self.files.delete(records_file)
            raise SecondLookNeeded(unproved)
        if self.replaced or not same_layout or self._has_outgrown_types(observation):
            refresh_views(self.db, self.source)
        held_changes, held = self._held() if outcome.holds and place.is_last else (0, [])
        return Commit(
            status=details["status"],
            message=self.snapshot.message,
            version=place.earlier + 1,
            held_changes=held_changes,
            held=held,
            changes=_sample(self.source, observation, outcome),
            **diff_counts(outcome),
        )

    def _held(self) -> tuple[int, list[Row]]:
        """Return how many changes are held, and the first of them."""
        sql, parameters = held_query([self.source])
        first = list(rows(self.db, f"{sql} LIMIT {SAMPLE_SIZE}", parameters))
        return scalar(self.db, f"SELECT count(*) FROM ({sql})", parameters), first

    def _apply_delta(
        self, observation: Observation, place: SnapshotNeighbours, delta: Delta
    ) -> DiffResult | None:
        """Compare only those records of a long table that differ from the last visit's.

        Return None, with nothing written, if the other records could change or affect them.
        """
        is_next = place.is_last and not self.replaced
        is_long = len(observation.records) > batch_size(len(observation.layout.columns))
        if not (is_next and place.before and is_long):
            return None
        found = self.db.execute(ASPECTS_IN_USE, [self.source]).fetchall()
        aspects = {aspect for (aspect,) in found}
        # A changed record is in both: in `new` as it is now, and in `dropped` as it was.
        if not (delta.new or delta.dropped or aspects & AWAITING_A_VISIT):
            sql = "SELECT records FROM internal.snapshots WHERE source = ? AND visit = ?"
            records = scalar(self.db, sql, [self.source, place.before.visit])
            return DiffResult(records=records)
        # A list of URLs, merged duplicates and a rereading are each checked against every record.
        # A rereading is the previous visit's records as an upgrade or an edited source reads them.
        concerns_all_records = observation.listed or observation.merged or observation.rereading
        if concerns_all_records or aspects - SELF_CONTAINED:
            return None
        new, dropped = ({record.key for record in records} for records in delta)
        if observation.layout.is_keyed_by_address and new - dropped and dropped - new:
            return None  # Keys both came and went, and matching moved URLs needs the whole table.
        state = states.state_at(self.db, self.source, place.before.position, new | dropped)
        if state.aspects["record"].keys() != dropped or any(
            state.values(record.key) != without_nulls(record.values) for record in delta.dropped
        ):
            return None  # The table has them under other keys, or with older values.
        outcome = apply_observation(state, observation.layout, observation, only=delta.new)
        self._extend(state, observation, outcome)
        return outcome

    def _has_outgrown_types(self, observation: Observation) -> bool:
        """Return True if a value just written may need a wider SQL type in the views."""
        since, columns = self.writer.first_edit, observation.layout.columns
        return since != END_OF_TIME and bool(
            decimal_places_of(self.db, self.source, columns, since)
        )

    def _apply(
        self, observation: Observation, place: SnapshotNeighbours, details: Row
    ) -> DiffResult:
        """Write the snapshot's changes, and its row, for which `details` has some columns."""
        writer, position = self.writer, observation.position
        live = self.snapshot.live and place.is_last
        if place.is_last and not (place.before or self.replaced):
            loaded = self._load_first(observation)
            self._write_snapshot_row(details | diff_counts(loaded))
            return loaded
        state = writer.state_after(place.before)
        # The added space makes the text sort just after `position`, which leaves this visit out.
        later = [] if place.is_last else self.catalog.since(f"{position} ")
        first = self._first_affected(state, observation, later)
        if self.replaced or later or first < position:
            state.clear()  # The rewrite loads its own.
            self._write_snapshot_row(details)
            # `new` names a visit that is not in the change feed yet, so a replay gives none.
            new = None if self.replaced else observation.visit
            outcome = writer.rewrite(first, through=position, new=new, live=live)
            assert outcome
            return outcome
        layout = observation.layout
        if place.before and place.before.layout != details["layout"]:
            layout = self.catalog.layout(place.before.layout)
        outcome = apply_observation(state, layout, observation)
        self._extend(state, observation, outcome)
        self._write_snapshot_row(details | diff_counts(outcome))
        return outcome

    def _load_first(self, observation: Observation) -> DiffResult:
        """Add every record to an empty table, in batches, so that memory does not grow with it.

        The result counts all changes, but has only the first batch of them.
        """
        total, holding = DiffResult(), observation.holding
        for batch in batches_of(observation.records, len(observation.layout.columns)):
            state, part = SourceState(), replace(observation, records=batch)
            if holding and holding.most:  # The limit is for the whole visit.
                part.holding = replace(holding, most=holding.most - total.holds)
            result = apply_observation(state, observation.layout, part)
            self.writer.feed.announce(observation, result.changes, live=self.snapshot.live)
            states.append_first_state(self.db, self.source, observation.position, state)
            total.changes = total.changes or result.changes
            total.kinds += result.kinds
            total.records += result.records
            total.holds += result.holds
        return total

    def _extend(self, state: SourceState, observation: Observation, outcome: DiffResult) -> None:
        """Write the changes and the state's edits of a visit that is later than all others."""
        writer, position = self.writer, observation.position
        width = len(observation.layout.columns)
        edits = Packed(states.Edit, writer.take_edits(state, position), width)
        state.clear()  # DuckDB needs the memory now.
        writer.feed.announce(observation, outcome.changes, live=self.snapshot.live)
        states.append_edits(self.db, self.source, position, edits)

    def _first_affected(
        self, state: SourceState, observation: Observation, later: list[StoredSnapshot]
    ) -> str:
        """Return the position from which history must be worked out again.

        That is the earliest held change whose confirmation this visit alters, or else the visit's
        own position.
        """
        holds = holds_in(state)
        visits = chain([observation], self.writer.observations(later))
        confirmed = confirmed_by(state, visits, holds)
        altered = [
            hold.since
            for key, own in holds.items()
            for hold in own
            # `stored` says that the history was written on the basis that the hold is confirmed.
            if hold.stored != ((key, hold.field) in confirmed)
        ]
        if altered:
            # If a visit's file is missing, the past cannot be rewritten, so start at this visit.
            with suppress(LostFileError):
                for stored in self.catalog.since(min(altered)):
                    if stored.position < observation.position:
                        self.files.check(stored.records_file)
                return min(altered)
        return observation.position

    def _write_snapshot_row(self, details: Row) -> None:
        """Write the snapshot's row and its rejections, in place of an earlier attempt's."""
        snapshot = self.snapshot
        visit = [self.source, snapshot.visit]
        where = "WHERE source = ? AND visit = ?"
        # `was_live` is None only if the visit has no row yet, not even as a failed one.
        if self.was_live is not None:
            self.db.execute(f"DELETE FROM internal.snapshots {where}", visit)
            self.db.execute(f"DELETE FROM rejections {where}", visit)
        row = details | {
            "source": self.source,
            "visit": snapshot.visit,
            "observed_at": stored_time(snapshot.observed_at),
            "position": position_of(snapshot.observed_at, snapshot.visit),
            "committed_at": now(),
            "message": snapshot.message,
            "live": snapshot.live or bool(self.was_live),
            "unread": to_json(snapshot.unread),
            "pages": snapshot.pages.get("all", 0),
            **{f"{kind}_pages": snapshot.pages.get(kind, 0) for kind in PAGE_KINDS},
        }
        with self.db.appender("internal.snapshots", columns=list(row)) as appender:
            appender.append_row(*row.values())
        logs.log_rejections(self.db, snapshot)
        logs.log_unread_links(self.db, snapshot)


def _date_after_newest(db: Connection, snapshot: Snapshot) -> Snapshot:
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


def _sample(source: str, observation: Observation, outcome: DiffResult) -> list[Row]:
    """Return the visit's first changes, as rows of the change log."""
    sample = []
    for each in outcome.changes[:SAMPLE_SIZE]:
        moment = each.first_seen or observation.observed_at
        row = (source, each.key, each.kind, each.field, each.old, each.new, moment, each.cause)
        sample.append(change_row(row))
    return sample
