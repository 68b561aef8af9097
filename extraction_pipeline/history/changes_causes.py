"""Tell a change on the site from one that the pipeline brought about."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import lru_cache
from sys import intern
from typing import Literal

import msgspec
from msgspec import Struct

from extraction_pipeline.history.layout import TableLayout
from extraction_pipeline.history.observations import Observation
from extraction_pipeline.history.state import SourceState, to_json

Cause = Literal["site", "definition", "repair", "correction", "upgrade"]


class Change(Struct, gc=False):
    """Hold one change: a record added or removed, or a field with a new value."""

    key: str
    kind: Literal["added", "changed", "removed"]
    field: str | None
    old: str | None  # JSON
    new: str | None
    cause: Cause
    first_seen: datetime | None = None  # if that was before the visit that confirms it


class PendingCause(Struct, frozen=True, omit_defaults=True):
    """Record why a record's next change may not be the site's doing."""

    fields: tuple[str, ...] = ()  # declared anew, and not extracted since
    removal: Cause = "site"
    old_key: bool = False
    former_key: tuple[str, ...] = ()  # the fields of that key
    cause: Cause = "definition"  # of a new value in `fields`
    misread: bool = False  # its page, read again, has no record with its key


NOTHING_PENDING = PendingCause()
# After an edit, all records have the same one.
_decode_pending = lru_cache(maxsize=256)(msgspec.json.Decoder(PendingCause).decode)


def pending_cause_of(state: SourceState, key: str) -> PendingCause:
    """Return a record's `PendingCause`, which is `NOTHING_PENDING` if none is stored."""
    text = state.aspects["pending"].get(key)
    return _decode_pending(text) if text else NOTHING_PENDING


def put_pending(state: SourceState, key: str, pending: PendingCause) -> None:
    """Replace a record's `PendingCause` in the state."""
    state.put("pending", key, None if pending == NOTHING_PENDING else intern(to_json(pending)))


class DefinitionEdit(Struct):
    """Describe what was edited between two snapshots' definitions."""

    dropped: set[str]
    fields: set[str]
    scope: bool
    key: bool
    prompt: bool  # none of the above changed, so the edit is one that only the model sees


def compare_definitions(before: TableLayout, after: TableLayout) -> DefinitionEdit:
    """Compare two layouts, and return what the user edited between them."""
    dropped = before.columns.keys() - after.columns.keys()
    fields = {
        name
        for name, column in after.columns.items()
        if name not in before.columns or before.columns[name].declaration != column.declaration
    }
    scope = before.scope != after.scope
    prompt = before.definition != after.definition and before.declared == after.declared
    return DefinitionEdit(dropped, fields, scope, before.key != after.key, prompt and not scope)


def attributed_to_repairs(changes: Sequence[Change], observation: Observation) -> Iterator[Change]:
    """Mark the changes in repaired fields, unless the repair mostly found the known values again.

    Selectors that give the old value for most records mean what they meant before, so the few
    values that differ were changed by the site.
    """
    columns = observation.layout.columns

    def is_suspect(change: Change) -> bool:
        is_repaired = change.field and columns[change.field].field in observation.repaired
        return bool(is_repaired) and not change.first_seen

    counts = Counter(change.field for change in changes if is_suspect(change))
    added = {change.key for change in changes if change.kind == "added"}
    known = (record.values for record in observation.records if record.key not in added)
    filled = Counter(
        name for values in known for name in counts if values.get(name or "") is not None
    )
    for change in changes:
        if is_suspect(change) and change.cause == "site":
            is_doubted = 2 * counts[change.field] >= filled[change.field]
            change.cause = "repair" if is_doubted or change.old is None else "site"
        yield change
