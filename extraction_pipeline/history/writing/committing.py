"""Place one snapshot in a source's history, inside a transaction."""

from __future__ import annotations

import gc
from collections import Counter
from contextlib import suppress
from itertools import chain

from msgspec.structs import replace

from extraction_pipeline.common.records import Packed, PackedRecords, garbage_collection_paused
from extraction_pipeline.history.changes import confirmed_by, holds_in
from extraction_pipeline.history.changes_causes import Change
from extraction_pipeline.history.diffing.diff import DiffResult, apply_observation
from extraction_pipeline.history.diffing.identity import match_to_stored
from extraction_pipeline.history.observations import Observation, observation_of
from extraction_pipeline.history.observations_record_files import Delta, LostFileError
from extraction_pipeline.history.snapshot import Commit, Row, SecondLookNeeded, Snapshot
from extraction_pipeline.history.sql import rows, scalar
from extraction_pipeline.history.sql_moments import END_OF_TIME, now, position_of, stored_time
from extraction_pipeline.history.state import SourceState, to_json
from extraction_pipeline.history.state_comparing import without_nulls
from extraction_pipeline.history.tables import catalog_timeline, logs_audit
from extraction_pipeline.history.tables.catalog import (
    SnapshotNeighbours,
    StoredSnapshot,
    layout_digest,
)
from extraction_pipeline.history.tables.queries import change_row, held_query
from extraction_pipeline.history.tables.views import refresh_views
from extraction_pipeline.history.tables.views_places import decimal_places_of
from extraction_pipeline.history.writing.committing_clock import date_after_newest
from extraction_pipeline.history.writing.committing_first_load import load_first
from extraction_pipeline.history.writing.rewriting import Rewriter, diff_counts
from extraction_pipeline.history.writing.rewriting_replays import merge_replay

SAMPLE_SIZE = 50
ASPECTS_IN_USE = """
    SELECT DISTINCT aspect FROM internal.states
    WHERE source = ? AND until IS NULL AND text IS NOT NULL
"""
# Even a visit that finds the same as the one before can settle these.
AWAITING_A_VISIT = {"held", "misses", "pending"}
# These depend on nothing but the record as it was last read.
SELF_CONTAINED = {"record", "page", "traits", "unpriced"}
PAGE_COUNTS = ("pages", "failed_pages", "fast_pages", "model_pages", "unchanged_pages")


class Committer:
    """Commit one snapshot, which may be new, late, or a replay of a stored visit."""

    def __init__(self, log: Rewriter, snapshot: Snapshot) -> None:
        self.log = log
        self.db, self.source, self.catalog, self.files = log.db, log.source, log.catalog, log.files
        self.replaced, self.was_live = self.catalog.attempt(snapshot.visit)
        if self.replaced:
            snapshot = replace(snapshot, observed_at=self.replaced.observed_at)
        elif snapshot.live:
            snapshot = date_after_newest(self.db, snapshot)
        self.snapshot = snapshot

    @garbage_collection_paused()
    def commit(self) -> Commit:
        """Store the snapshot and its changes, and return the outcome.

        A failed visit changes no records.
        """
        snapshot = self.snapshot
        if isinstance(snapshot.records, PackedRecords):
            gc.collect()  # the page that they were read from, with all its cells, is in a cycle
        logs_audit.log_llm_calls(self.db, snapshot)
        if snapshot.status != "failed":
            logs_audit.log_learning(self.db, snapshot)
            return self._commit_usable()
        if self.replaced:
            self.log.update(snapshot.visit, {"replay_failure": snapshot.message})
        else:
            self._log({"status": "failed", "definition": snapshot.definition})
        return Commit(status="failed", message=snapshot.message)

    def _commit_usable(self) -> Commit:
        """Save the visit's files, work out its changes, and refresh the views if needed."""
        observation = observation_of(self.snapshot)
        if self.replaced:
            with suppress(LostFileError):  # then the replay is all that is known of the visit
                observation = merge_replay(self.files.load(self.replaced.records_file), observation)
        place = self.catalog.place(observation.position)
        # Files come first: one that no row names is harmless, but a row without its file is not.
        before = place.before.records_file if place.before else ""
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
            self._log(details | diff_counts(outcome))
        else:
            outcome = self._apply(observation, place, details)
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
            sample=_sample(self.source, observation, outcome),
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
        if not (is_next and place.before and isinstance(observation.records, PackedRecords)):
            return None
        found = self.db.execute(ASPECTS_IN_USE, [self.source]).fetchall()
        aspects = {aspect for (aspect,) in found}
        if not (delta.new or delta.dropped or aspects & AWAITING_A_VISIT):
            sql = "SELECT records FROM internal.snapshots WHERE source = ? AND visit = ?"
            records = scalar(self.db, sql, [self.source, place.before.visit])
            return DiffResult(Packed(Change), Counter(), records, 0, 0, set())
        if (
            aspects - SELF_CONTAINED
            or observation.listed
            or observation.merged
            or observation.rereading
        ):
            return None
        new, dropped = ({record.key for record in records} for records in delta)
        if observation.layout.is_keyed_by_address and new - dropped and dropped - new:
            return None  # it takes all addresses to tell whether those are the same records
        state = catalog_timeline.state_at(
            self.db, self.source, place.before.position, new | dropped
        )
        if state.aspects["record"].keys() != dropped or any(
            state.values(record.key) != without_nulls(record.values) for record in delta.dropped
        ):
            return None  # the table has them under other keys, or with older values
        outcome = apply_observation(state, observation.layout, observation, only=delta.new)
        self._extend(state, observation, outcome)
        return outcome

    def _has_outgrown_types(self, observation: Observation) -> bool:
        """Return True if a value just written may need a wider SQL type in the views."""
        since, columns = self.log.first_edit, observation.layout.columns
        return since != END_OF_TIME and bool(
            decimal_places_of(self.db, self.source, columns, since)
        )

    def _apply(
        self, observation: Observation, place: SnapshotNeighbours, details: Row
    ) -> DiffResult:
        """Write the snapshot's row and its changes."""
        log, position = self.log, observation.position
        live = self.snapshot.live and place.is_last
        is_first = place.is_last and not (place.before or self.replaced or observation.listed)
        if is_first and isinstance(observation.records, PackedRecords):
            loaded = load_first(log, observation, live=live)
            self._log(details | diff_counts(loaded))
            return loaded
        state = log.state_after(place.before)
        later = [] if place.is_last else self.catalog.since(f"{position} ")
        first = self._first_affected(state, observation, later)
        if self.replaced or later or first < position:
            state.clear()  # the rewrite loads its own
            self._log(details)
            new = None if self.replaced else observation.visit
            outcome = log.rewrite(first, position, new=new, live=live)
            assert outcome
            return outcome
        layout = observation.layout
        if place.before and place.before.layout != details["layout"]:
            layout = self.catalog.layout(place.before.layout)
        outcome = apply_observation(state, layout, observation)
        self._extend(state, observation, outcome)
        self._log(details | diff_counts(outcome))
        return outcome

    def _extend(self, state: SourceState, observation: Observation, outcome: DiffResult) -> None:
        """Write the changes and the state's edits of a visit that is later than all others."""
        log, position = self.log, observation.position
        width = len(observation.layout.columns)
        edits = Packed(catalog_timeline.Edit, log.take_edits(state, position), width)
        state.clear()  # before DuckDB needs the memory
        log.feed.announce(observation, outcome.changes, live=self.snapshot.live)
        catalog_timeline.append_edits(self.db, self.source, position, edits)

    def _first_affected(
        self, state: SourceState, observation: Observation, later: list[StoredSnapshot]
    ) -> str:
        """Return the position from which history must be worked out again.

        That is the earliest held change whose confirmation this visit alters, or else the visit's
        own position.
        """
        holds = holds_in(state)
        visits = chain([observation], self.log.observations(later))
        confirmed = confirmed_by(
            (match_to_stored(state, each).observation for each in visits), holds
        )
        altered = [
            hold.since
            for key, own in holds.items()
            for hold in own
            if hold.stored != ((key, hold.field) in confirmed)
        ]
        if altered:
            # With a file lost, the table takes the value from this visit on.
            with suppress(LostFileError):
                for stored in self.catalog.since(min(altered)):
                    if stored.position < observation.position:
                        self.files.check(stored.records_file)
                return min(altered)
        return observation.position

    def _log(self, details: Row) -> None:
        """Write the snapshot's row and its rejections, in place of an earlier attempt's."""
        snapshot = self.snapshot
        visit = [self.source, snapshot.visit]
        where = "WHERE source = ? AND visit = ?"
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
            **{name: getattr(snapshot, name) for name in PAGE_COUNTS},
        }
        with self.db.appender("internal.snapshots", columns=list(row)) as appender:
            appender.append_row(*row.values())
        logs_audit.log_rejections(self.db, snapshot)
        logs_audit.log_unread_links(self.db, snapshot)


def _sample(source: str, observation: Observation, outcome: DiffResult) -> list[Row]:
    sample = []
    for each in outcome.changes[:SAMPLE_SIZE]:
        moment = each.first_seen or observation.observed_at
        row = (source, each.key, each.kind, each.field, each.old, each.new, moment, each.cause)
        sample.append(change_row(row))
    return sample
