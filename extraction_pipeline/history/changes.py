"""Define a change, and the note that says why a record's next change may not be the site's doing.

Suppose that the user edits the selector of `price`, and the next visit fails to load one product's
page. When that page is read a day later, its new price still comes from the edit. So each record
keeps a `PendingCause` until it has been read under the new definition.
"""

from datetime import datetime
from functools import lru_cache
from sys import intern
from typing import Literal

import msgspec
from msgspec import Struct

from extraction_pipeline.history.state import SourceState, to_json

Cause = Literal["site", "definition", "repair", "correction", "upgrade"]


class Change(Struct, gc=False):
    """Hold one change: a record added or removed, or a field with a new value."""

    key: str  # the record's key
    kind: Literal["added", "changed", "removed"]
    field: str | None  # None unless the kind is "changed"
    old: str | None  # as JSON: the field's value, or the whole record
    new: str | None
    cause: Cause
    first_seen: datetime | None = None  # set if the change was held before it was confirmed


class PendingCause(Struct, frozen=True, omit_defaults=True):
    """Record why a record's next change may not be the site's doing."""

    fields: tuple[str, ...] = ()  # these are now read differently, and were not extracted since
    removal: Cause = "site"  # the cause to log if the record is removed
    old_key: bool = False  # the record was stored before the user changed `key`
    former_key: tuple[str, ...] = ()  # the fields of that earlier key
    cause: Cause = "definition"  # the cause to log if one of `fields` gets a new value
    misread: bool = False  # when its old page was read again, no record had its key


NOTHING_PENDING = PendingCause()
# Decoding is cached, because after an edit all records have the same pending cause.
_decode_pending = lru_cache(maxsize=256)(msgspec.json.Decoder(PendingCause).decode)


def pending_cause_of(state: SourceState, key: str) -> PendingCause:
    """Return a record's `PendingCause`, which is `NOTHING_PENDING` if none is stored."""
    text = state.aspects["pending"].get(key)
    return _decode_pending(text) if text else NOTHING_PENDING


def put_pending(state: SourceState, key: str, pending: PendingCause) -> None:
    """Replace a record's `PendingCause` in the state."""
    state.put("pending", key, None if pending == NOTHING_PENDING else intern(to_json(pending)))
