"""Tell a change on the site from one that the pipeline brought about."""

from collections import Counter
from datetime import datetime
from typing import Literal

import msgspec
from msgspec import Struct

from extraction_pipeline.history.layout import TableLayout
from extraction_pipeline.history.observations import Observation
from extraction_pipeline.history.state import SourceState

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


class Pending(Struct, frozen=True, omit_defaults=True):
    """Record why a record's next change may not be the site's doing."""

    fields: tuple[str, ...] = ()  # declared anew, and not extracted since
    removal: Cause = "site"
    old_key: bool = False
    former_key: tuple[str, ...] = ()  # the fields of that key
    cause: Cause = "definition"  # of a new value in `fields`
    misread: bool = False  # its page, read again, has no record with its key


NOTHING_PENDING = Pending()
_decode_pending = msgspec.json.Decoder(Pending).decode


def pending_of(state: SourceState, key: str) -> Pending:
    """Return a record's `Pending`, which is `NOTHING_PENDING` if none is stored."""
    text = state.aspects["pending"].get(key)
    return _decode_pending(text) if text else NOTHING_PENDING


class Redefinition(Struct):
    """Describe what was edited between two snapshots' definitions."""

    dropped: set[str]
    fields: set[str]
    scope: bool
    key: bool
    prompt: bool  # none of the above changed, so the edit is one that only the model sees


def redefinition(before: TableLayout, after: TableLayout) -> Redefinition:
    """Compare two layouts, and return what the user edited between them."""
    dropped = before.columns.keys() - after.columns.keys()
    fields = {
        name
        for name, column in after.columns.items()
        if name not in before.columns or before.columns[name].declaration != column.declaration
    }
    scope = before.scope != after.scope
    prompt = before.definition != after.definition and before.declared == after.declared
    return Redefinition(dropped, fields, scope, before.key != after.key, prompt and not scope)


def attribute_to_repairs(changes: list[Change], observation: Observation) -> None:
    """Mark the changes in repaired fields, unless the repair mostly found the known values again.

    Selectors that give the old value for most records mean what they meant before, so the few
    values that differ were changed by the site.
    """
    columns = observation.layout.columns
    suspects = [
        change
        for change in changes
        if change.field is not None
        and columns[change.field].field in observation.repaired
        and not change.first_seen
    ]
    added = {change.key for change in changes if change.kind == "added"}
    known = [record.values for record in observation.records if record.key not in added]
    doubted = {
        name
        for name, count in Counter(change.field for change in suspects).items()
        if 2 * count >= sum(values.get(name or "") is not None for values in known)
    }
    for change in suspects:
        if change.cause == "site" and (change.field in doubted or change.old is None):
            change.cause = "repair"
