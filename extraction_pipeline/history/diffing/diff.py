"""Apply one visit's observation to a source's state, and work out the changes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from sys import intern

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from extraction_pipeline.common.records import Packed, Record
from extraction_pipeline.common.values.urls import bare_url, clean_url, without_parameters
from extraction_pipeline.history.changes import (
    NOTHING_PENDING,
    Cause,
    Change,
    PendingCause,
    attributed_to_repairs,
    compare_definitions,
    pending_cause_of,
    put_pending,
)
from extraction_pipeline.history.diffing.editor import TableEditor, note_edits, note_rereading
from extraction_pipeline.history.diffing.holding import Difference, VisitHolds
from extraction_pipeline.history.diffing.identity import (
    changing_parameters,
    item_part,
    match_to_stored,
)
from extraction_pipeline.history.diffing.removals import Removals, newly_listed_pages
from extraction_pipeline.history.layout import TableLayout
from extraction_pipeline.history.observations import Observation
from extraction_pipeline.history.state import SourceState, to_json, updates_of, without_nulls
from extraction_pipeline.history.tables.views import mark_unpriced, mark_unseen


class DiffResult(Struct):
    """Hold the changes of one visit, and the table's figures after it."""

    changes: Packed[Change]
    kinds: Counter[str]  # the number of changes of each kind
    records: int
    held_removals: int
    holds: int  # how many suspicious changes await confirmation
    missed_on: set[str]  # the pages where the missing records were last seen


def apply_observation(
    state: SourceState,
    before: TableLayout,
    observation: Observation,
    later: Iterable[Observation] = (),
    *,
    only: Sequence[Record] | None = None,
) -> DiffResult:
    """Apply an observation to the state in place, and return the changes.

    The state is what is stored of the source's records, and the observation is what one visit read.
    `before` is the table's layout at the previous snapshot.

    `later` has the visits that follow, when history is being rewritten. If they confirm a
    suspicious value, it is stored now, but its change is logged by the confirming visit.

    With `only`, just those records are compared. The caller has checked that the others are
    already stored as they were read, and has left them out of the state.
    """
    return _VisitDiff(state, before, observation, only).run(later)


class _VisitDiff:
    """Compare one observation with the stored records, updating the state as it goes."""

    def __init__(
        self,
        state: SourceState,
        before: TableLayout,
        observation: Observation,
        only: Sequence[Record] | None,
    ) -> None:
        self.state, self.records = state, state.aspects["record"]
        self.columns = observation.layout.columns
        self.table = TableEditor(state, self.columns)
        self.edited = compare_definitions(before, observation.layout)
        compared = observation if only is None else replace(observation, records=only)
        self.left_out = len(observation.records) - len(compared.records)
        self.known = len(self.records) + self.left_out  # the table's size before the visit
        note_edits(self.table, self.edited, tuple(before.key))
        self.overlooked = note_rereading(state, observation)
        self.identified = match_to_stored(state, compared)
        self.observation = self.identified.observation if only is None else observation
        self.held = VisitHolds(self.table, self.observation, is_first=not self.known)
        # `_differences` fills all three at once, since each pass over a long table takes a second.
        self.read: set[str] = set()
        self.unpriced: set[str] = set()
        self.traits: dict[str, dict[str, str]] = {}

    def run(self, later: Iterable[Observation]) -> DiffResult:
        """Hold suspicious values, then apply the updates, additions and removals."""
        state = self.state
        observation = self.observation
        width = len(self.columns)
        self.held.follow_earlier()
        newly_listed = newly_listed_pages(state, observation)
        differences = self._without_changing_parameters(
            Packed(Difference, self._differences(), width)
        )
        self.held.screen(differences, self._cause)
        fresh = Packed(Record, self._apply_updates(differences), width)
        removals = Removals(self.table, self.identified.observation, self.read)
        removals.drop_unlisted()
        cause = self._cause_of_added_and_missing(len(fresh), removals.missing)
        removals.drop_outdated(self.identified.absorbed)
        for batch in fresh.batches():
            self.table.add(
                batch, (self._cause_of_new(each, newly_listed) or cause for each in batch)
            )
        self._keep_identities()
        missed_on = removals.count_misses(cause, self.known, masked=self.held.masks_removals)
        self.held.store(later)
        mark_unseen(state, self.read)
        mark_unpriced(state, observation.layout.offer_price, self.unpriced, self.held.holds)
        changes = self.table.changes
        if observation.repaired:
            changes = Packed(Change, attributed_to_repairs(changes, observation), width)
        records = len(self.records) + self.left_out
        misses = len(state.aspects["misses"])
        return DiffResult(changes, self.table.kinds, records, misses, self.held.count, missed_on)

    def _differences(self) -> Iterator[Difference]:
        """Yield the new and possibly changed records, and note where each known one was seen."""
        aspects, price = self.state.aspects, self.observation.layout.offer_price
        records, pages, misses = self.records, aspects["page"], aspects["misses"]
        pending, traits, held = aspects["pending"], aspects["traits"], self.held.holds
        for record in self.identified.observation.records:
            self.read.add(key := record.key)
            if price and price not in record.values:
                self.unpriced.add(key)
            if record.traits and (key in traits or any(record.traits.values())):
                self.traits[key] = record.traits
            values = (self.held.without_held(record) if held else record).values
            if (stored := records.get(key)) is None:
                if not values.keys() <= self.columns.keys():
                    values = {name: each for name, each in values.items() if name in self.columns}
                yield Difference(record, None, values)
                continue
            if key in pending or stored != to_json(without_nulls(record.values)):
                known = self.state.values(key)
                redefined = pending_cause_of(self.state, key).fields
                yield Difference(record, known, updates_of(known, values, self.columns, redefined))
            if pages[key] != record.url:
                self.state.put("page", key, intern(record.url))
            if key in misses:
                self.state.put("misses", key, None)

    def _without_changing_parameters(self, differences: Packed[Difference]) -> Packed[Difference]:
        """Discard a link's change if only its tracking parameters differ."""
        if not (link := self.observation.layout.link_column):
            return differences
        relinked = {
            record.key: (known[link], updates[link])
            for record, known, updates in differences
            if known and isinstance(known.get(link), str) and updates.get(link)
            if link not in pending_cause_of(self.state, record.key).fields
            or pending_cause_of(self.state, record.key).cause == "upgrade"
        }
        changing: set[str] = set()
        read = self.observation.records
        # Look for session-like parameters only if more than half of the links changed.
        if len(relinked) > 1 and 2 * len(relinked) > len(read):
            table = [(record.values.get(link) or "", None) for record in read]
            changing = changing_parameters(relinked.values(), table)
        unmoved = {
            key
            for key, (old, new) in relinked.items()
            if without_parameters(clean_url(old), changing) == without_parameters(new, changing)
            # The stored link may still be on a category page that failed to load.
            or (not self.observation.complete and item_part(old) == item_part(new))
        }

        def amended(difference: Difference) -> Difference:
            if difference.record.key in unmoved:
                del difference.updates[link]
            return difference

        if not unmoved:
            return differences
        return Packed(Difference, map(amended, differences), len(self.columns))

    def _apply_updates(self, differences: Iterable[Difference]) -> Iterator[Record]:
        """Log and store the changes of the known records, and yield the records that are new."""
        for read, known, updates in differences:
            record = self.held.without_held(read) if self.held.holds else read
            key = read.key
            if known is None:
                if record.values or not read.values:
                    yield record
                continue
            if updates := {name: new for name, new in updates.items() if name in record.values}:
                for name, new in updates.items():
                    self.table.log_change(
                        key, name, known.get(name), new, self._cause(record, name)
                    )
                self.table.store(key, known | updates)
            if (pending := pending_cause_of(self.state, key)) is not NOTHING_PENDING:
                unread = tuple(name for name in pending.fields if name not in record.values)
                left = PendingCause(unread, cause=pending.cause) if unread else NOTHING_PENDING
                put_pending(self.state, key, left)

    def _keep_identities(self) -> None:
        """Store each record's alias, merged keys and traits, without logging them as changes."""
        state, merged = self.state, self.identified.merged
        for key in merged.keys() & self.records.keys():
            state.put("merged", key, to_json(merged[key]))
        for key, alias in self.identified.aliases.items():
            state.put("alias", key, alias if alias != key else None)
        for key, traits in self.traits.items():
            if key in self.records and not any(each.whole for each in self.held.holds.get(key, ())):
                both = msgspec.json.decode(state.aspects["traits"].get(key, "{}")) | traits
                known = {name: text for name, text in sorted(both.items()) if text}
                state.put("traits", key, to_json(known) if known else None)

    def _cause(self, record: Record, name: str) -> Cause:
        """Return the cause of a new value in this column."""
        if self.observation.correction:
            return "correction"
        if self.columns[name].listed:
            return "definition"
        evidence = record.evidence.get(self.columns[name].field)
        reprompted = self.edited.prompt and evidence is not None and evidence.method == "model"
        pending = pending_cause_of(self.state, record.key)
        if name in pending.fields or pending.misread:
            return pending.cause
        return "definition" if reprompted else "site"

    def _cause_of_new(self, record: Record, newly_listed: set[str]) -> Cause | None:
        """Return the cause of a new record, if it has one of its own."""
        if record.url in newly_listed:
            return "definition"
        return self.overlooked.get(bare_url(record.key)) if self.overlooked else None

    def _cause_of_added_and_missing(self, added: int, missing: list[str]) -> Cause:
        """Return the cause of this visit's added and missing records."""
        if self.observation.correction:
            return "correction"
        if self.edited.scope:
            return "definition"
        if self.observation.complete and any(
            pending_cause_of(self.state, key).old_key for key in missing
        ):
            return "definition"
        kept = len(self.observation.records) - added
        # Blame a repair if it left fewer records matched than were added or went missing.
        if self.observation.repaired and self.known and kept < max(added, len(missing)):
            return "repair"
        return "site"
