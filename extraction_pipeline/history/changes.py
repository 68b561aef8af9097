"""Describe a change: whether the site, the pipeline or the user caused it, and if it is held."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from sys import intern
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from extraction_pipeline.common.records import Values
from extraction_pipeline.history.layout import TableLayout
from extraction_pipeline.history.observations import Observation
from extraction_pipeline.history.state import SourceState, to_json

# Tell a change on the site from one that the pipeline brought about.
# --------------------------------------------------------------------------------------------------

Cause = Literal["site", "definition", "repair", "correction", "upgrade"]


class Change(Struct, gc=False):
    """Hold one change: a record added or removed, or a field with a new value."""

    key: str  # the record's key
    kind: Literal["added", "changed", "removed"]
    field: str | None
    old: str | None  # JSON
    new: str | None
    cause: Cause
    first_seen: datetime | None = None  # if that was before the visit that confirms it


class PendingCause(Struct, frozen=True, omit_defaults=True):
    """Record why a record's next change may not be the site's doing."""

    fields: tuple[str, ...] = ()  # redefined or read differently, and not extracted since
    removal: Cause = "site"  # the cause to log if the record is removed
    old_key: bool = False  # it was stored before the user changed the key
    former_key: tuple[str, ...] = ()  # the fields of that key
    cause: Cause = "definition"  # of a new value in `fields`
    misread: bool = False  # its page, read again, has no record with its key


NOTHING_PENDING = PendingCause()
# Cached, because after an edit all records have the same pending cause.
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

    dropped: set[str]  # removed columns
    fields: set[str]  # new or redefined columns
    scope: bool  # the same pages may now give more or fewer records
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
            # At least half of this field's values changed.
            is_doubted = 2 * counts[change.field] >= filled[change.field]
            change.cause = "repair" if is_doubted or change.old is None else "site"
        yield change


# Track the suspicious changes that are kept out of the table until later visits confirm them.
# --------------------------------------------------------------------------------------------------

# A "placeholder" is not a real value, and "replaced" means that the address shows another item.
# Later visits can confirm only an "implausible" change.
HoldKind = Literal["implausible", "placeholder", "replaced"]
# A price that has moved on by less than this factor still confirms a held one.
NEARBY = 1.5


class Hold(Struct, frozen=True, omit_defaults=True):
    """Describe one held change: its values, why it is suspect, and what would confirm it."""

    kind: HoldKind
    why: str  # a message for the user
    changes: list[tuple[str, Any, Any]]  # column, old and new; the suspect first, then its currency
    since: str  # the visit that first saw it, as a position: its time and id, in one sortable text
    declaration: str  # the suspect column's `Column.declaration`, a digest
    url: str
    snippet: str = ""  # the value as the page has it
    cause: Cause = "site"
    awaited: int | None = None  # how many more visits must show it; None if none can confirm it
    whole: bool = False  # nothing that the page says of the record is stored
    masks_removals: bool = False  # its name is a placeholder, so it could be any missing record
    stored: bool = False  # a later visit confirms it, so the record has the value already
    dropped: bool = False  # by the user: it is disregarded for as long as the page shows it

    @property
    def field(self) -> str:
        """Return the name of the suspect column."""
        return self.changes[0][0]

    @property
    def is_confirmed(self) -> bool:
        """Return True if enough later visits have shown the value."""
        return self.awaited == 0


Holds = dict[str, list[Hold]]  # by key

_decode = msgspec.json.Decoder(list[Hold]).decode


def holds_in(state: SourceState) -> Holds:
    """Return the holds in a state, by record key."""
    return {key: _decode(text) for key, text in state.aspects["held"].items()}


def put_holds(state: SourceState, key: str, holds: list[Hold]) -> None:
    """Replace a record's holds in the state."""
    state.put("held", key, to_json(holds) if holds else None)


def update_hold(
    hold: Hold, key: str, values: Values | None, observation: Observation
) -> Hold | None:
    """Return the hold as it stands after a later visit read `values`, or None if that ends it."""
    options = observation.holding
    column = observation.layout.declared.get(hold.field)
    if not options or not column or column.declaration != hold.declaration:
        return None
    if column.field in options.exempt or hold.field in observation.rulings.get(key, ()):
        return None
    if values is None:
        return None if observation.complete else hold
    if hold.field not in values:
        return hold
    _, old, held = hold.changes[0]
    value = values[hold.field]
    if hold.kind == "replaced" and value != old:  # the replacing item can change too
        changes = [(name, was, values.get(name, new)) for name, was, new in hold.changes]
        return replace(hold, changes=changes)
    can_drift = hold.awaited and column.datatype.is_money
    if value != held and not (can_drift and _is_nearby(value, held, old)):
        return None
    if hold.awaited and observation.confirms:
        return replace(hold, awaited=hold.awaited - 1)
    return hold


def confirmed_by(
    later: Iterable[Observation], holds: Mapping[str, list[Hold]]
) -> set[tuple[str, str]]:
    """Return the key and field of each hold that these later visits confirm.

    It stops reading visits as soon as no hold is waiting.
    """
    waiting = [(key, hold) for key, own in holds.items() for hold in own if hold.awaited]
    confirmed: set[tuple[str, str]] = set()
    for observation in later if waiting else ():
        read = {each.key: each.values for each in observation.records if each.key in holds}
        after = [(key, update_hold(hold, key, read.get(key), observation)) for key, hold in waiting]
        confirmed |= {(key, hold.field) for key, hold in after if hold and hold.is_confirmed}
        if not (waiting := [(key, hold) for key, hold in after if hold and hold.awaited]):
            break
    return confirmed


def _is_nearby(value: Any, held: Any, old: Any) -> bool:
    """Return True if a price is close to the held one, and still far from the old one."""
    if None in (value, held, old):
        return False
    now, first, before = float(value), float(held), float(old)
    return first / NEARBY < now < first * NEARBY and abs(now - before) > abs(first - before) / 2
