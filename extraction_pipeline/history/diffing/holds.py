"""Keep suspicious changes out of the table until a later visit or the user confirms them.

If a price of 24.90 reads 249.00 on Tuesday, the table keeps 24.90, and the record gets a `Hold`.
If Wednesday's visit reads 249.00 too, the change is logged under Tuesday's time. If it reads 24.90,
the hold ends and leaves no trace. `screening.py` decides what is suspicious.

That hold is of the kind "implausible". A value such as "{{ title }}" is a "placeholder", and a
record whose address now shows another item is "replaced".
"""

from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from extraction_pipeline.common.records import Packed, Record, Values
from extraction_pipeline.history.changes import Cause
from extraction_pipeline.history.diffing.editor import TableEditor
from extraction_pipeline.history.diffing.matching import match_to_stored
from extraction_pipeline.history.diffing.screening import (
    ChangeScreen,
    Difference,
    HoldKind,
    Suspicion,
)
from extraction_pipeline.history.observations import Observation
from extraction_pipeline.history.snapshot import TooManyHolds
from extraction_pipeline.history.sql import time_of
from extraction_pipeline.history.state import SourceState, to_json

# A price that has moved on by less than this factor still confirms a held one.
NEARBY = 1.5


class Hold(Struct, frozen=True, omit_defaults=True):
    """Describe one held change: its values, why it is suspect, and what would confirm it."""

    kind: HoldKind  # later visits can confirm only an "implausible" change
    why: str  # a message for the user
    # The column, old value and new value: first of the suspect column, then of its currency.
    changes: list[tuple[str, Any, Any]]
    since: str  # the time and id of the visit that first saw the change, as one sortable text
    declaration: str  # the suspect column's `Column.declaration`; editing the field ends the hold
    url: str  # the page that showed the value
    snippet: str = ""  # the value as the page has it
    cause: Cause = "site"  # the cause that the change is logged with, once it is confirmed
    awaited: int | None = None  # how many more visits must show it; None if none can confirm it
    whole: bool = False  # nothing that the page says of the record is stored
    masks_removals: bool = False  # the record's name is a placeholder, so it may be a missing one
    # While history is rewritten, a later visit may be known to confirm the change. The record then
    # has the new value already.
    stored: bool = False
    dropped: bool = False  # the user dropped it, so it is ignored for as long as the page shows it

    @property
    def field(self) -> str:
        """Return the name of the suspect column."""
        return self.changes[0][0]

    @property
    def is_confirmed(self) -> bool:
        """Return True if enough later visits have shown the value."""
        return self.awaited == 0


Holds = dict[str, list[Hold]]  # by record key

_decode = msgspec.json.Decoder(list[Hold]).decode


class VisitHolds:
    """Track one visit's holds: the suspicious changes that are kept out of the table for now.

    `observation` must have all of the visit's records, not only the changed ones.
    """

    def __init__(self, table: TableEditor, observation: Observation, *, is_first: bool) -> None:
        self._table, self._observation, self._is_first = table, observation, is_first
        self._holds: Holds = {}
        self._new: Holds = {}  # the holds that this visit is the first to see

    @property
    def count(self) -> int:
        """Return how many changes are held."""
        return sum(map(len, self._holds.values()))

    @property
    def masks_removals(self) -> bool:
        """Return True if a held record has a placeholder name, and so could be any missing one."""
        return any(hold.masks_removals for holds in self._holds.values() for hold in holds)

    def is_whole_record_held(self, key: str) -> bool:
        """Return True if nothing that the visit read of this record may be stored."""
        return any(hold.whole for hold in self._holds.get(key, ()))

    def keys_with_held(self, column: str) -> set[str]:
        """Return the keys of the records whose value in a column is being kept out of the table."""
        return {
            key
            for key, holds in self._holds.items()
            for hold in holds
            if (hold.whole or hold.field == column) and not hold.stored
        }

    def follow_earlier(self) -> None:
        """Keep, confirm or end each hold of an earlier visit."""
        table = self._table
        if not (earlier := holds_in(table.state)):
            return
        read = {each.key: each.values for each in self._observation.records if each.key in earlier}
        for key, holds in earlier.items():
            table.state.put("held", key, None)
            for hold in holds:
                after = _after_visit(hold, key, read.get(key), self._observation)
                if after is None:
                    if hold.stored:
                        # The value was stored ahead of a confirmation that did not come.
                        table.amend(key, {name: old for name, old, _ in hold.changes})
                elif after.is_confirmed:
                    table.amend(key, {name: new for name, _, new in hold.changes})
                    for name, old, new in hold.changes:
                        table.log_change(key, name, old, new, hold.cause, time_of(hold.since))
                else:
                    self._holds.setdefault(key, []).append(after)

    def screen(
        self,
        differences: Packed[Difference],
        new_records: Packed[Record],
        cause_of: Callable[[Record, str], Cause],
    ) -> None:
        """Hold what is suspicious. Raise TooManyHolds if that passes the limit.

        `cause_of` gives the cause of a record's new value in a column.
        """
        if not (options := self._observation.holding):
            return
        screen = ChangeScreen(self._observation, options, differences, new_records)
        suspects = chain.from_iterable(map(screen.worth_checking, new_records.batches()))
        additions = (Difference(each, None, self.without_held(each).values) for each in suspects)
        count = self.count
        for difference in chain(differences, additions):
            key = difference.record.key
            for suspicion in screen.suspicions(difference):
                # The user's decision on this change, if the visit is being worked out again.
                ruling = self._observation.rulings.get(key, {}).get(suspicion.column)
                cause = cause_of(difference.record, suspicion.column)
                # After a repair or an edit, the right value may be far from the old, wrong one.
                if ruling == "accept" or (cause != "site" and suspicion.kind != "placeholder"):
                    continue
                hold = self._hold(difference, suspicion)
                if ruling == "drop":
                    hold = replace(hold, dropped=True, masks_removals=False)
                elif suspicion.kind == "implausible":
                    hold = replace(hold, awaited=options.visits)
                self._new.setdefault(key, []).append(hold)
                self._holds.setdefault(key, []).append(hold)
                count += 1
                if options.most is not None and count > options.most:
                    raise TooManyHolds(suspicion.column, suspicion.why)

    def new_without_held(self, records: list[Record]) -> list[Record]:
        """Return new records without their held values. One that is wholly held is left out."""
        if not self._holds:
            return records
        return [self.without_held(r) for r in records if not self.is_whole_record_held(r.key)]

    def without_held(self, record: Record) -> Record:
        """Return the record without the values that are held."""
        if not (holds := self._holds.get(record.key)):
            return record
        if self.is_whole_record_held(record.key):
            return replace(record, values={})
        held = {hold.field for hold in holds}
        columns = self._table.columns
        # A former price is recognized by comparing it with the main price, so hold all amounts.
        if self._observation.layout.price_column in held:
            held |= {name for name, column in columns.items() if column.datatype.is_money}
        values = {
            name: value
            for name, value in record.values.items()
            if name in columns and columns[name].field not in held
        }
        return replace(record, values=values)

    def store(self, later: Iterable[Observation]) -> None:
        """Store the holds, and apply now the new ones that the `later` visits confirm."""
        state = self._table.state
        confirmed = confirmed_by(state, later, self._new)
        for key, holds in self._holds.items():
            for number, hold in enumerate(holds):
                if (key, hold.field) in confirmed:
                    self._table.amend(key, {name: value for name, _, value in hold.changes})
                    holds[number] = replace(hold, stored=True)
            state.put("held", key, to_json(holds))

    def _hold(self, difference: Difference, suspicion: Suspicion) -> Hold:
        record, known, updates = difference
        name, columns = suspicion.column, self._table.columns
        # A price's currency is a second column of the same field, and is held with it.
        currency = f"{name}_currency"
        has_currency = currency in columns and columns[currency].field == name
        held = [name, currency] if has_currency and currency in updates else [name]
        evidence = record.evidence.get(name)
        return Hold(
            suspicion.kind,
            suspicion.why,
            [(each, (known or {}).get(each), updates[each]) for each in held],
            since=self._observation.position,
            declaration=columns[name].declaration,
            url=(evidence and evidence.url) or record.url,
            snippet=evidence.snippet if evidence else "",
            cause="repair" if name in self._observation.repaired else "site",
            whole=suspicion.whole,
            # Only a placeholder name gets a new record held whole. In a first visit, there is no
            # stored record that it could be.
            masks_removals=suspicion.whole and known is None and not self._is_first,
        )


def holds_in(state: SourceState) -> Holds:
    """Return the holds in a state, by record key."""
    return {key: _decode(text) for key, text in state.aspects["held"].items()}


def confirmed_by(
    state: SourceState, later: Iterable[Observation], holds: Holds
) -> set[tuple[str, str]]:
    """Return the key and field of each hold that these later visits confirm.

    It stops reading visits as soon as no hold is waiting.
    """
    waiting = [(key, hold) for key, own in holds.items() for hold in own if hold.awaited]
    confirmed: set[tuple[str, str]] = set()
    visits = iter(later)
    while waiting and (visit := next(visits, None)):
        visit = match_to_stored(state, visit).observation
        read = {each.key: each.values for each in visit.records if each.key in holds}
        after = [(key, _after_visit(hold, key, read.get(key), visit)) for key, hold in waiting]
        confirmed |= {(key, hold.field) for key, hold in after if hold and hold.is_confirmed}
        waiting = [(key, hold) for key, hold in after if hold and hold.awaited]
    return confirmed


def _after_visit(
    hold: Hold, key: str, values: Values | None, observation: Observation
) -> Hold | None:
    """Return the hold as it stands after a later visit read `values`, or None if that ends it.

    `values` is None if the visit did not find the record. The hold ends if holding was turned off
    for the field, the field was edited, the user ruled on it at this visit, or the page shows
    another value.
    """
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
    if hold.kind == "replaced" and value != old:  # The replacing item can change too.
        changes = [(name, was, values.get(name, new)) for name, was, new in hold.changes]
        return replace(hold, changes=changes)
    # `awaited` counts the visits still needed, and is None if only the user can confirm.
    can_drift = hold.awaited and column.datatype.is_money
    if value != held and not (can_drift and _is_nearby(value, held, old)):
        return None
    if hold.awaited and observation.confirms:
        return replace(hold, awaited=hold.awaited - 1)
    return hold


def _is_nearby(value: Any, held: Any, old: Any) -> bool:
    """Return True if a price is close to the held one, and still far from the old one."""
    if None in (value, held, old):
        return False
    now, first, before = float(value), float(held), float(old)
    return first / NEARBY < now < first * NEARBY and abs(now - before) > abs(first - before) / 2
