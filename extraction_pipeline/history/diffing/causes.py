"""Decide whether each of a visit's changes comes from the site or from the pipeline's side.

Only changes with the cause "site" raise alerts. If the user adds the field `brand`, each record's
first brand is a change with the cause "definition". docs/history.md lists all the causes.

An edit shows in a record's values only when that record is read again, which may be visits later.
Until then, the record keeps a note, its `PendingCause`. A "rereading" is the previous visit's pages
as today's code and definition read them.

A `PendingCause` has two causes: `cause` is logged if one of its `fields` gets a new value, and
`removal` if the record is removed. `state.aspects["record"]` and the like map each record's key to
that aspect of it.
"""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from extraction_pipeline.common.records import Packed, Record
from extraction_pipeline.common.values.urls import bare_url
from extraction_pipeline.history.changes import (
    NOTHING_PENDING,
    Cause,
    Change,
    PendingCause,
    pending_cause_of,
    put_pending,
)
from extraction_pipeline.history.diffing.editor import TableEditor
from extraction_pipeline.history.diffing.matching import match_to_stored
from extraction_pipeline.history.diffing.updates import updates_of
from extraction_pipeline.history.layout import TableLayout
from extraction_pipeline.history.observations import Observation
from extraction_pipeline.history.snapshot import Rereading


class VisitCauses:
    """Give each change of one visit its cause."""

    def __init__(self, table: TableEditor, before: TableLayout, observation: Observation) -> None:
        """Note on the stored records what was edited or upgraded since the layout `before`."""
        self._state, self._observation = table.state, observation
        self._layout = after = observation.layout
        # After such an edit, the same pages may give more or fewer records.
        self._is_scope_edited = before.scope != after.scope
        # If the definition changed but the table did not, only the model sees the edit.
        self._is_prompt_edited = (
            before.definition != after.definition
            and before.declared == after.declared
            and not self._is_scope_edited
        )
        self._newly_listed = self._newly_listed_pages()
        # The cause for each record that only a rereading found, by the `bare_url` of its key.
        self._overlooked: dict[str, Cause] = {}
        self._note_edits(table, before)
        if observation.rereading:
            self._note_rereading(observation.rereading)

    def of_value(self, record: Record, column: str) -> Cause:
        """Return the cause of a record's new value in a column."""
        if self._observation.correction:
            return "correction"
        declared = self._layout.columns[column]
        # A `listed` column is filled from the user's own spreadsheet of URLs, and not from a page.
        if declared.listed:
            return "definition"
        pending = pending_cause_of(self._state, record.key)
        # `misread` means that the rereading found no record with this key, so any of the stored
        # values may be wrong.
        if column in pending.fields or pending.misread:
            return pending.cause
        evidence = record.evidence.get(declared.field)
        if self._is_prompt_edited and evidence and evidence.method == "model":
            return "definition"
        return "site"

    def of_added_and_missing(self, added: int, missing: list[str], size_before: int) -> Cause:
        """Return the cause of the records that came or went, unless one has a cause of its own."""
        observation = self._observation
        if observation.correction:
            return "correction"
        # `old_key` marks a record that was stored before the user changed the source's `key`.
        has_old_keys = any(pending_cause_of(self._state, key).old_key for key in missing)
        if self._is_scope_edited or (observation.complete and has_old_keys):
            return "definition"
        # Blame a repair if it left fewer records matched than were added or went missing.
        kept = len(observation.records) - added
        if observation.repaired and size_before and kept < max(added, len(missing)):
            return "repair"
        return "site"

    def of_new_records(self, records: list[Record], usual: Cause) -> list[Cause]:
        """Return each new record's cause, which is `usual` unless it has one of its own."""
        if not (self._newly_listed or self._overlooked):
            return [usual] * len(records)
        return [
            "definition"
            if record.url in self._newly_listed
            else self._overlooked.get(bare_url(record.key), usual)
            for record in records
        ]

    def note_read(self, record: Record) -> None:
        """End a record's pending cause, except for the fields that this visit did not extract."""
        pending = pending_cause_of(self._state, record.key)
        if pending is not NOTHING_PENDING:
            unread = tuple(name for name in pending.fields if name not in record.values)
            left = PendingCause(unread, cause=pending.cause) if unread else NOTHING_PENDING
            put_pending(self._state, record.key, left)

    def with_repairs(self, changes: Packed[Change], matched: Observation) -> Packed[Change]:
        """Return the changes, with the cause "repair" where new selectors may have misread.

        `matched` is the observation under the stored keys.
        """
        if not matched.repaired:
            return changes
        return Packed(Change, _blame_repairs(changes, matched), len(self._layout.columns))

    def _newly_listed_pages(self) -> set[str]:
        """Return the pages that the user has just added to the source's list of URLs."""
        listed, aspects = self._observation.listed, self._state.aspects
        if listed is None or not aspects["record"]:
            return set()
        first_read = listed.first_read
        # `first_read` has the URLs that the previous visit did not read, or is None if unknown.
        if first_read is None:
            first_read = [record.url for record in self._observation.records]
        return set(first_read).difference(aspects["page"].values())

    def _note_edits(self, table: TableEditor, before: TableLayout) -> None:
        """Note on every record what the user edited, and drop the values of removed columns."""
        state, after = self._state, self._layout
        dropped = before.columns.keys() - after.columns.keys()
        redefined = {
            name
            for name, column in after.columns.items()
            if name not in before.columns or before.columns[name].declaration != column.declaration
        }
        if not (dropped or redefined or self._is_scope_edited):
            return
        for key in list(state.aspects["record"]):
            if dropped:
                table.store(key, state.values(key))  # this keeps only the present columns
            pending = pending_cause_of(state, key)
            fields = tuple(sorted({*pending.fields, *redefined} - dropped))
            removal = "definition" if self._is_scope_edited else pending.removal
            pending = replace(pending, fields=fields, removal=removal)
            # If `key` is edited twice, keep the first one, under which the record is stored.
            if before.key != after.key and not pending.old_key:
                pending = replace(pending, old_key=True, former_key=tuple(before.key))
            put_pending(state, key, pending)

    def _note_rereading(self, again: Rereading) -> None:
        """Compare the table with the previous visit's pages, as they are read today.

        The table was made from those same pages, so the site caused none of the differences.
        """
        state = self._state
        reread = replace(self._observation, records=again.records, merged=again.merged)
        # After an edit, keep each link as it is now spelt, so that the edit is blamed for that too.
        reread = match_to_stored(state, reread, readdress=again.cause == "definition").observation
        stored = state.aspects["record"]
        # A record with "misses" was already missing from those pages, so it is not expected.
        not_found = stored.keys() - state.aspects["misses"].keys()
        for record in reread.records:
            key = record.key
            not_found.discard(key)
            if key in state.aspects["held"]:
                continue  # A held change already explains the difference.
            if key not in stored:
                self._overlooked[bare_url(key)] = again.cause
                continue
            pending = pending_cause_of(state, key)
            known = state.values(key)
            if differing := updates_of(known, record.values, self._layout.columns, pending.fields):
                # One cause covers all of a record's pending fields. If some are pending already,
                # their cause stays, unless this rereading follows an upgrade.
                keeps_cause = pending.fields and again.cause != "upgrade"
                cause = pending.cause if keeps_cause else again.cause
                fields = tuple(sorted({*pending.fields, *differing}))
                put_pending(state, key, replace(pending, fields=fields, cause=cause))
        if not again.complete:
            return
        # The same pages no longer give these records, so the site is not to blame if they go or
        # change. A `removal` other than "site" is from an earlier note, and stays.
        for key in not_found:
            pending = pending_cause_of(state, key)
            removal = again.cause if pending.removal == "site" else pending.removal
            put_pending(state, key, replace(pending, removal=removal, cause=removal, misread=True))


def _blame_repairs(changes: Packed[Change], observation: Observation) -> Iterator[Change]:
    """Blame a repaired field's changes on the repair, if at least half of its values changed.

    Selectors that give the old value for most records mean what they meant before, so the few
    values that differ were changed by the site. A value that was null before is always blamed.
    """
    columns = observation.layout.columns
    repaired = {name for name, column in columns.items() if column.field in observation.repaired}

    def is_suspect(change: Change) -> bool:
        # A change with `first_seen` was read by an earlier visit and held, so it has its own cause.
        return change.field in repaired and not change.first_seen

    changed = Counter(change.field for change in changes if is_suspect(change))
    added = {change.key for change in changes if change.kind == "added"}
    filled = Counter[str | None]()
    for record in observation.records:
        if record.key not in added:
            filled.update(name for name in repaired if record.values.get(name) is not None)
    for change in changes:
        if is_suspect(change) and change.cause == "site":
            has_half_changed = 2 * changed[change.field] >= filled[change.field]
            if has_half_changed or change.old is None:
                change.cause = "repair"
        yield change
