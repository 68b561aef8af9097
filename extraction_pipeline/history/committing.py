"""Placing one snapshot in a source's history, inside a transaction."""

from __future__ import annotations

import re
from collections import Counter
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from extraction_pipeline.archive import Archive
from extraction_pipeline.history import audit, timeline
from extraction_pipeline.history.catalog import Catalog, Place, layout_digest
from extraction_pipeline.history.diffing import DiffResult, advance
from extraction_pipeline.history.feed import FeedWriter
from extraction_pipeline.history.moments import now, position_of, stored_time
from extraction_pipeline.history.observations import (
    LostFileError,
    Observation,
    SnapshotFiles,
    observation_of,
)
from extraction_pipeline.history.queries import change_row
from extraction_pipeline.history.replays import overlay
from extraction_pipeline.history.snapshot import Commit, Row, Snapshot
from extraction_pipeline.history.state import SourceState, to_json
from extraction_pipeline.history.views import FEWEST_PLACES, refresh_views

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

SAMPLE_SIZE = 50
PAGE_COUNTS = ("pages", "failed_pages", "fast_pages", "model_pages", "unchanged_pages")
LONG_DECIMAL = re.compile(r'"-?\d++\.(\d{3,}+)"')


class Committer:
    def __init__(self, db: Connection, archive: Archive, snapshot: Snapshot) -> None:
        self.db = db
        self.source = snapshot.source
        self.catalog = Catalog(db, self.source)
        self.files = SnapshotFiles(archive, self.source)
        self.feed = FeedWriter(db, self.source)
        self.replaced, self.was_live = self.catalog.attempt(snapshot.visit)
        if self.replaced:
            snapshot = replace(snapshot, observed_at=self.replaced.observed_at)
        self.snapshot = snapshot

    def commit(self) -> Commit:
        snapshot = self.snapshot
        audit.log_llm_calls(self.db, snapshot)
        if snapshot.status != "failed":
            audit.log_learning(self.db, snapshot)
            return self._commit_usable()
        if self.replaced:
            self._update(snapshot.visit, {"replay_failure": snapshot.message})
        else:
            self._log({"status": "failed", "definition": snapshot.definition})
        return Commit(status="failed", message=snapshot.message)

    def _commit_usable(self) -> Commit:
        observation = observation_of(self.snapshot)
        if self.replaced:
            with suppress(LostFileError):  # then the replay is all that is known of the visit
                observation = overlay(self.files.load(self.replaced.records_file), observation)
        # Files come first: one that no row names is harmless, but a row without its file is not.
        details: Row = {
            "status": "complete" if observation.complete else "incomplete",
            "definition": observation.layout.definition,
            "seen": len(observation.records),
            "layout": layout_digest(observation.layout),
            "records_file": self.files.save(observation),
            "memory_file": self.files.save_memory(self.snapshot.memory),
        }
        place = self.catalog.place(observation.position)
        same_layout = place.before is not None and place.before.layout == details["layout"]
        if not same_layout:
            self.catalog.save_layout(observation.layout)
        outcome, decimal_places = self._apply(observation, place, same_layout)
        self._log(details | _figures(outcome))
        if self.replaced or decimal_places > FEWEST_PLACES or not same_layout:
            refresh_views(self.db, self.source, decimal_places)
        return Commit(
            status=details["status"],
            message=self.snapshot.message,
            version=place.earlier + 1,
            sample=_sample(self.source, observation, outcome),
            **_figures(outcome),
        )

    def _apply(
        self, observation: Observation, place: Place, same_layout: bool
    ) -> tuple[DiffResult, int]:
        """Write the changes. Return them, and the most decimal places that a new value has."""
        position, state, layout = observation.position, SourceState(), observation.layout
        if place.before:
            state = timeline.state_at(self.db, self.source, place.before.position)
            layout = layout if same_layout else self.catalog.layout(place.before.layout)
        outcome = advance(state, layout, observation)
        edits = _edits(state, position)
        if self.replaced:
            self.feed.correct(observation, outcome.changes)
        elif outcome.changes:
            live = self.snapshot.live and place.is_last
            self.feed.announce(observation, outcome.changes, live=live)
        if self.replaced or not place.is_last:
            last = self._rewrite(state, observation, edits)
            timeline.splice(self.db, self.source, position, last, edits)
        elif edits:
            timeline.extend(self.db, self.source, position, edits)
        return outcome, _decimal_places(edits)

    def _rewrite(self, state: SourceState, latest: Observation, edits: list[timeline.Edit]) -> str:
        """Diff the later snapshots again, adding to `edits`. Return the last position redone.

        Once the state is the same as it was, all that follows is too. That is usually after one
        snapshot, which keeps a backfill's cost in proportion to its length.
        """
        for stored in self.catalog.after(latest.position):
            layout, latest = latest.layout, self.files.load(stored.records_file)
            outcome = advance(state, layout, latest)
            edits += _edits(state, stored.position)
            self.feed.correct(latest, outcome.changes)
            self._update(stored.visit, _figures(outcome))
            if state.aspects == timeline.state_at(self.db, self.source, stored.position).aspects:
                break
        return latest.position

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

    def _update(self, visit: str, values: Row) -> None:
        assignments = ", ".join(f"{name} = ?" for name in values)
        self.db.execute(
            f"UPDATE internal.snapshots SET {assignments} WHERE source = ? AND visit = ?",
            [*values.values(), self.source, visit],
        )


def _edits(state: SourceState, position: str) -> list[timeline.Edit]:
    return [(*edit, position) for edit in state.take_edits()]


def _figures(outcome: DiffResult) -> Row:
    kinds = Counter(change.kind for change in outcome.changes)
    counts = {kind: kinds[kind] for kind in ("added", "changed", "removed")}
    return {"records": outcome.records, "held_removals": outcome.held_removals, **counts}


def _decimal_places(edits: list[timeline.Edit]) -> int:
    texts = (text for aspect, _, text, _ in edits if aspect == "record" and text)
    return max((len(digits) for text in texts for digits in LONG_DECIMAL.findall(text)), default=0)


def _sample(source: str, observation: Observation, outcome: DiffResult) -> list[Row]:
    moment = observation.observed_at
    return [
        change_row(
            (source, each.key, each.kind, each.field, each.old, each.new, moment, each.cause)
        )
        for each in outcome.changes[:SAMPLE_SIZE]
    ]
