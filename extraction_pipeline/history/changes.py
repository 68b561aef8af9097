"""Track the suspicious changes that are kept out of the table until later visits confirm them."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from extraction_pipeline.common.records_records import Values
from extraction_pipeline.history.changes_causes import Cause
from extraction_pipeline.history.observations import Observation
from extraction_pipeline.history.state import SourceState, to_json

# A "placeholder" is not a real value, and "replaced" means that the address shows another item.
# Later visits can confirm only an "implausible" change.
HoldKind = Literal["implausible", "placeholder", "replaced"]
# A price that has moved on by less than this factor still confirms a held one.
NEARBY = 1.5


class Hold(Struct, frozen=True, omit_defaults=True):
    """Describe one held change: its values, why it is suspect, and what would confirm it."""

    kind: HoldKind
    why: str
    changes: list[tuple[str, Any, Any]]  # column, old and new; the suspect first, then its currency
    since: str  # the position of the visit that first saw it
    declaration: str  # of the suspect column
    url: str
    snippet: str = ""
    cause: Cause = "site"
    awaited: int | None = None  # how many more visits must show it; None if none can confirm it
    whole: bool = False  # nothing that the page says of the record is stored
    masks_removals: bool = False  # a record without a real name, which could be any known one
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
    if hold.kind == "replaced" and value != old:  # the other item may change in its turn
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
