"""Place one snapshot in a source's history, inside a transaction."""

from __future__ import annotations

from contextlib import suppress
from itertools import chain

from msgspec.structs import replace

from extraction_pipeline.history import audit, timeline
from extraction_pipeline.history.catalog import Place, Stored, layout_digest
from extraction_pipeline.history.clock import placed_last
from extraction_pipeline.history.diffing import DiffResult, advance
from extraction_pipeline.history.first_load import load_first
from extraction_pipeline.history.holds import confirmed_by, holds_in
from extraction_pipeline.history.identity import identify
from extraction_pipeline.history.moments import END_OF_TIME, now, position_of, stored_time
from extraction_pipeline.history.observations import LostFileError, Observation, observation_of
from extraction_pipeline.history.places import places_of
from extraction_pipeline.history.queries import change_row, held_query
from extraction_pipeline.history.replays import overlay
from extraction_pipeline.history.rewriting import Rewriter, figures_of
from extraction_pipeline.history.snapshot import Commit, Row, SecondLookNeeded, Snapshot
from extraction_pipeline.history.sql import rows, scalar
from extraction_pipeline.history.state import SourceState, to_json
from extraction_pipeline.history.views import refresh_views
from extraction_pipeline.packed_records import PackedRecords

SAMPLE_SIZE = 50
# Counts the holds, misses and pending edits, which even an identical visit can settle.
AWAITING_A_VISIT = """
    SELECT count(*) FROM internal.states
    WHERE source = ? AND aspect IN ('held', 'misses', 'pending')
        AND until IS NULL AND text IS NOT NULL
"""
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
            snapshot = placed_last(self.db, snapshot)
        self.snapshot = snapshot

    def commit(self) -> Commit:
        """Store the snapshot and its changes, and return the outcome.

        A failed visit changes no records.
        """
        snapshot = self.snapshot
        audit.log_llm_calls(self.db, snapshot)
        if snapshot.status != "failed":
            audit.log_learning(self.db, snapshot)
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
                observation = overlay(self.files.load(self.replaced.records_file), observation)
        place = self.catalog.place(observation.position)
        repeated = self._repeated_visit(observation, place)
        # Files come first: one that no row names is harmless, but a row without its file is not.
        details: Row = {
            "status": "complete" if observation.complete else "incomplete",
            "definition": observation.layout.definition,
            "seen": len(observation.records),
            "layout": layout_digest(observation.layout),
            "records_file": self.files.save(observation, repeated.records_file if repeated else ""),
            "memory_file": self.files.save_memory(self.snapshot.memory),
        }
        same_layout = place.before is not None and place.before.layout == details["layout"]
        if not same_layout:
            self.catalog.save_layout(observation.layout)
        outcome = (
            self._repeat(repeated, details)
            if repeated
            else self._apply(observation, place, details)
        )
        unproved = outcome.missed_on.difference(observation.gone_pages)
        if unproved and self.snapshot.can_look_again and not self.replaced:
            self.files.delete(details["records_file"])
            raise SecondLookNeeded(unproved)
        if self.replaced or not same_layout or self._has_outgrown_types(observation):
            refresh_views(self.db, self.source)
        holds = outcome.holds and place.is_last
        return Commit(
            status=details["status"],
            message=self.snapshot.message,
            version=place.earlier + 1,
            held=list(rows(self.db, *held_query([self.source]))) if holds else [],
            sample=_sample(self.source, observation, outcome),
            **figures_of(outcome),
        )

    def _repeated_visit(self, observation: Observation, place: Place) -> Stored | None:
        """Return the visit before, if this one found the same and so can change nothing."""
        before = place.before if place.is_last and not self.replaced else None
        if not (before and self.files.is_repeated_by(before.records_file, observation)):
            return None
        return None if scalar(self.db, AWAITING_A_VISIT, [self.source]) else before

    def _repeat(self, earlier: Stored, details: Row) -> DiffResult:
        """Log a visit that found the same as the one before, without comparing records."""
        sql = "SELECT records FROM internal.snapshots WHERE source = ? AND visit = ?"
        outcome = DiffResult(
            [], scalar(self.db, sql, [self.source, earlier.visit]), 0, False, set()
        )
        self._log(details | figures_of(outcome))
        return outcome

    def _has_outgrown_types(self, observation: Observation) -> bool:
        """Return True if a value just written may need a wider SQL type in the views."""
        since, columns = self.log.first_edit, observation.layout.columns
        return since != END_OF_TIME and bool(places_of(self.db, self.source, columns, since))

    def _apply(self, observation: Observation, place: Place, details: Row) -> DiffResult:
        """Write the snapshot's row and its changes."""
        log, position = self.log, observation.position
        live = self.snapshot.live and place.is_last
        if isinstance(observation.records, PackedRecords):
            if place.is_last and not (place.before or self.replaced or observation.listed):
                loaded = load_first(log, observation, live=live)
                self._log(details | figures_of(loaded))
                return loaded
            observation = replace(observation, records=observation.records.unpacked())
        state = log.state_after(place.before)
        later = [] if place.is_last else self.catalog.since(f"{position} ")
        first = self._first_affected(state, observation, later)
        if self.replaced or later or first < position:
            self._log(details)
            new = None if self.replaced else observation.visit
            outcome = log.rewrite(first, position, new=new, live=live)
            assert outcome
            return outcome
        layout = observation.layout
        if place.before and place.before.layout != details["layout"]:
            layout = self.catalog.layout(place.before.layout)
        outcome = advance(state, layout, observation)
        if outcome.changes:
            log.feed.announce(observation, outcome.changes, live=live)
        if edits := log.take_edits(state, position):
            timeline.extend(self.db, self.source, position, edits)
        self._log(details | figures_of(outcome))
        return outcome

    def _first_affected(
        self, state: SourceState, observation: Observation, later: list[Stored]
    ) -> str:
        """Return the position from which history must be worked out again.

        That is the earliest held change whose confirmation this visit alters, or else the visit's
        own position.
        """
        holds = holds_in(state)
        visits = chain([observation], self.log.observations(later))
        confirmed = confirmed_by((identify(state, each).observation for each in visits), holds)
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
        audit.log_rejections(self.db, snapshot)
        audit.log_unread_links(self.db, snapshot)


def _sample(source: str, observation: Observation, outcome: DiffResult) -> list[Row]:
    sample = []
    for each in outcome.changes[:SAMPLE_SIZE]:
        moment = each.first_seen or observation.observed_at
        row = (source, each.key, each.kind, each.field, each.old, each.new, moment, each.cause)
        sample.append(change_row(row))
    return sample
