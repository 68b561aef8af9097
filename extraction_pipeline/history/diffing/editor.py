"""Edit a source's records, and log each edit as a change with its cause."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from sys import intern
from typing import Any

from msgspec.structs import replace

from extraction_pipeline.common.records import Packed, Record, Values
from extraction_pipeline.common.values.urls import bare_url
from extraction_pipeline.history.changes import (
    Cause,
    Change,
    DefinitionEdit,
    pending_cause_of,
    put_pending,
)
from extraction_pipeline.history.diffing.identity import match_to_stored
from extraction_pipeline.history.layout import Column
from extraction_pipeline.history.observations import Observation
from extraction_pipeline.history.state import (
    ASPECTS,
    SourceState,
    to_json,
    updates_of,
    with_and_without_nulls,
    without_nulls,
)

# Edit a source's records, and log each edit that users see as a change.
# --------------------------------------------------------------------------------------------------


class TableEditor:
    """Add, change and remove the records in a state during one visit."""

    def __init__(self, state: SourceState, columns: dict[str, Column]) -> None:
        self.state, self.columns = state, columns
        self.changes = Packed[Change](Change, columns=len(columns))
        self.kinds = Counter[str]()  # the number of changes of each kind
        self._nulls: Values = dict.fromkeys(columns)

    def add(self, records: list[Record], causes: Iterable[Cause]) -> None:
        """Store and log new records, each with its cause."""
        full_rows = [self._with_all_columns(record.values) for record in records]
        nested = any(column.datatype.is_nested for column in self.columns.values())
        texts, stored = with_and_without_nulls(full_rows, nested)
        keys = [record.key for record in records]
        self.state.add_all("record", dict(zip(keys, stored, strict=True)))
        self.state.add_all("page", {record.key: intern(record.url) for record in records})
        self.changes.extend(
            Change(key, "added", None, None, text, cause)
            for key, text, cause in zip(keys, texts, causes, strict=True)
        )
        self.kinds["added"] += len(records)

    def remove(self, key: str, cause: Cause) -> None:
        """Delete all that is known of a record, and log its removal."""
        old = to_json(self._with_all_columns(self.state.values(key)))
        self.changes.append(Change(key, "removed", None, old, None, cause))
        self.kinds["removed"] += 1
        for aspect in ASPECTS:
            self.state.put(aspect, key, None)

    def log_change(
        self, key: str, name: str, old: Any, new: Any, cause: Cause, seen: datetime | None = None
    ) -> None:
        """Log a field's new value, without storing it. `seen` is when it was first read."""
        self.changes.append(Change(key, "changed", name, _json(old), _json(new), cause, seen))
        self.kinds["changed"] += 1

    def store(self, key: str, values: Values) -> None:
        """Replace a record's values, without logging that."""
        self.state.put("record", key, to_json(without_nulls(self._with_all_columns(values))))

    def amend(self, key: str, values: Values) -> None:
        """Replace some of a record's values, without logging that."""
        self.store(key, self.state.values(key) | values)

    def _with_all_columns(self, values: Values) -> Values:
        """Return the values with exactly the table's columns, None where one is absent."""
        if len(whole := self._nulls | values) == len(self._nulls):
            return whole
        return {name: values.get(name) for name in self.columns}


def _json(value: object) -> str | None:
    return None if value is None else to_json(value)


# Note on each record why its next change may come from an edit or an upgrade, not the site.
# --------------------------------------------------------------------------------------------------


def note_edits(table: TableEditor, edited: DefinitionEdit, former_key: tuple[str, ...]) -> None:
    """Note on every record what the user edited, and drop the values of removed columns."""
    if not (edited.dropped or edited.fields or edited.scope):
        return
    state = table.state
    for key in list(state.aspects["record"]):
        if edited.dropped:
            table.store(key, state.values(key))
        pending = pending_cause_of(state, key)
        fields = tuple(sorted({*pending.fields, *edited.fields} - edited.dropped))
        removal = "definition" if edited.scope else pending.removal
        pending = replace(pending, fields=fields, removal=removal)
        if edited.key and not pending.old_key:
            pending = replace(pending, old_key=True, former_key=former_key)
        put_pending(state, key, pending)


def note_rereading(state: SourceState, observation: Observation) -> dict[str, Cause]:
    """Compare the table with the previous visit's pages, as read again after an edit or upgrade.

    The site did not cause these differences, so each is noted as the record's pending cause.
    Return the cause for each record that only the new reading found, by `bare_url` of its key.
    """
    if not (again := observation.rereading):
        return {}
    earlier = replace(observation, records=again.records, merged=again.merged)
    earlier = match_to_stored(state, earlier, readdress=again.cause == "definition").observation
    stored, columns = state.aspects["record"], observation.layout.columns
    overlooked: dict[str, Cause] = {}
    unread = stored.keys() - state.aspects["misses"].keys()
    for record in earlier.records:
        unread.discard(key := record.key)
        if key in state.aspects["held"]:
            continue  # a held change already explains the difference
        if key not in stored:
            overlooked[bare_url(key)] = again.cause
            continue
        pending = pending_cause_of(state, key)
        if misread := updates_of(state.values(key), record.values, columns, pending.fields):
            is_edited = pending.fields and again.cause != "upgrade"
            cause = pending.cause if is_edited else again.cause
            fields = tuple(sorted({*pending.fields, *misread}))
            put_pending(state, key, replace(pending, fields=fields, cause=cause))
    for key in unread if again.complete else ():
        pending = pending_cause_of(state, key)
        removal = again.cause if pending.removal == "site" else pending.removal
        put_pending(state, key, replace(pending, removal=removal, cause=removal, misread=True))
    return overlooked
