"""Define what a visit passes to the warehouse, and what the warehouse returns."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct

from extraction_pipeline.common.records import (
    LlmCall,
    Record,
    Rejection,
    Repair,
    Values,
    from_stored_form,
)

if TYPE_CHECKING:
    from extraction_pipeline.sources import Schema

Status = Literal["complete", "incomplete", "failed"]
Row = dict[str, Any]


class HoldSettings(Struct, frozen=True):
    """Carry the settings of a source's `hold` block."""

    factor: float = 10  # a price that rises or falls by this factor is held
    visits: int = 1  # further visits that must show the value before it is stored
    exempt: tuple[str, ...] = ()
    most: int | None = None  # a visit that would hold more changes than this fails


class Rereading(Struct):
    """Hold the previous visit's records as a new release or an edited definition reads them."""

    cause: Literal["definition", "upgrade"]
    records: list[Record]
    merged: dict[str, dict[str, str]]  # as in Snapshot
    complete: bool

    def __post_init__(self) -> None:
        self.records = from_stored_form(self.records)


class TooManyHolds(Exception):
    """Signal that a snapshot was not committed, because too many of its changes are suspicious."""

    def __init__(self, field: str, why: str) -> None:
        super().__init__(
            f"it has more suspicious changes than can be held, such as one of `{field}` ({why}); "
            f"if the site is right, set `hold: {{exempt: [{field}]}}`"
        )


class SecondLookNeeded(Exception):
    """Signal that a snapshot lacks stored records and was not committed.

    `pages` has the pages where they were last seen.
    """

    def __init__(self, pages: set[str]) -> None:
        super().__init__()
        self.pages = pages


class ListedPages(Struct):
    """Record the pages that a source's list names, to tell its edits from the site's changes."""

    # The listed URLs that gave no record; the URLs of the visit's records are listed too.
    without_records: list[str]
    first_read: list[str] | None  # the URLs that the visit before had not read; None if unknown


class Snapshot(Struct, kw_only=True):
    """Hold everything that one visit found."""

    source: str  # the source's name
    visit: str  # the visit's id: unique, and the same on a replay
    observed_at: datetime
    schema: Schema
    definition: str = ""  # `Source.definition`, a digest of the settings that decide what is read
    status: Status = "complete"
    message: str = ""
    live: bool = True  # false for a backfill, a replay or an import
    records: list[Record] = []  # keyed, and unique
    held_keys: set[str] = set()  # on the pages but set aside, so not to be removed
    unkeyed: list[Values] = []  # on the pages, but without a key that could be read
    gone_pages: list[str] = []  # URLs no longer on the site: their records count as missing
    can_look_again: bool = False  # if so, other missing records raise SecondLookNeeded
    confirm_removal: int = 1
    holding: HoldSettings | None = None  # None: every change is stored at once
    window: bool = False  # the pages show only the newest records, so none is removed
    redirects: dict[str, str] = {}  # the targets of redirects that changed since the last visit
    # By a record's key, the keys and addresses of the duplicates that were merged into it.
    merged: dict[str, dict[str, str]] = {}
    merges_addresses: bool = False
    rereading: Rereading | None = None
    correction: bool = False  # the pages of the visit before, read as the user corrected them
    overlapping: bool = False  # it was asked for before the visit before it had ended
    listed: ListedPages | None = None
    unread_links: dict[str, str] = {}  # by listed URL, why it gave no record or no price
    pages: int = 0
    failed_pages: int = 0
    fast_pages: int = 0
    model_pages: int = 0
    unchanged_pages: int = 0
    unread: dict[str, str] = {}  # by field, why it was not extracted
    repairs: list[Repair] = []
    rejections: list[Rejection] = []
    llm_calls: list[LlmCall] = []
    selectors: dict[str, Any] | None = None  # None when the visit learned nothing
    memory: dict[str, Any] = {}  # given back by `Warehouse.previous`


class Commit(Struct, kw_only=True):
    """Hold the outcome of committing a snapshot. Committing it again gives the same figures."""

    status: Status
    message: str
    version: int = 0  # its place among the source's usable snapshots; 0 if it failed
    records: int = 0  # in the table after it, whether or not this visit saw them
    added: int = 0
    changed: int = 0  # fields, not records
    removed: int = 0
    held_removals: int = 0  # missing records whose removal awaits confirmation
    held_changes: int = 0  # that are held after it, if it is the newest
    held: list[Row] = []  # the first of those
    sample: list[Row] = []  # the first of its changes


class PreviousSnapshot(Struct, kw_only=True):
    """Hold the last usable snapshot (version 0 if there is none), and the latest selectors."""

    version: int = 0
    visit: str | None = None  # the visit's id
    observed_at: datetime | None = None
    memory: dict[str, Any] = {}
    selectors: dict[str, Any] | None = None
