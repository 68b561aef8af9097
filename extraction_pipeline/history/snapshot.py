"""Define what a visit passes to the warehouse, and what the warehouse returns.

The stage `sanitized_records` makes a `VisitOutcome`. The stage `record_changes` adds the source's
settings to it, which gives a `Snapshot`, and `Warehouse.commit` answers with a `Commit`.
"""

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
    exempt: tuple[str, ...] = ()  # the fields whose changes are never held
    most: int | None = None  # a visit that would hold more changes than this fails


class Rereading(Struct):
    """Hold the previous visit's records as a new release or an edited definition reads them.

    Whatever differs from the stored records then comes from the upgrade or the edit.
    """

    cause: Literal["definition", "upgrade"]
    records: list[Record]
    merged: dict[str, dict[str, str]]  # as in VisitOutcome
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


class VisitOutcome(Struct):
    """Hold a visit's sanitized records, and say how far they can be trusted."""

    status: Status = "complete"
    message: str = ""  # why the visit is not complete, or a note for the user
    records: list[Record] = []  # each has a key of its own
    # The keys of records that are on the pages but could not be used, so must not be removed.
    held_keys: set[str] = set()
    unkeyed: list[Values] = []  # records that are on the pages, but whose key could not be read
    gone_pages: list[str] = []  # the URLs of item pages that two fetches found to be gone
    window: bool = False  # the pages show only the newest records, so none is removed
    redirects: dict[str, str] = {}  # by URL, where a page redirects to, if that is new
    # By a record's key, the key and URL of each duplicate that was merged into it.
    merged: dict[str, dict[str, str]] = {}
    rereading: Rereading | None = None  # only after an upgrade or an edit of the source
    listed: ListedPages | None = None  # only if all of the source's pages come from `url_lists`
    unread_links: dict[str, str] = {}  # by URL in those lists, why it gave no record or no price
    unread: dict[str, str] = {}  # by field, why it was not extracted
    # The number of pages under "all", "failed", and each `PageResult.step`, such as "unchanged".
    pages: dict[str, int] = {}
    repairs: list[Repair] = []
    rejections: list[Rejection] = []
    llm_calls: list[LlmCall] = []

    def __post_init__(self) -> None:
        self.records = from_stored_form(self.records)


class Snapshot(VisitOutcome, kw_only=True):
    """Hold a visit's outcome, with the source's settings that decide how it is stored."""

    source: str  # the source's name
    visit: str  # the visit's id: unique, and the same on a replay
    observed_at: datetime
    schema: Schema
    definition: str = ""  # `Source.definition`, a digest of the settings that decide what is read
    live: bool = True  # False for a backfill, a replay or an import
    # If True, a missing record raises SecondLookNeeded, unless its page is gone.
    can_look_again: bool = False
    confirm_removal: int = 1  # how many visits must miss a record before it is removed
    holding: HoldSettings | None = None  # None if every change is stored at once
    merges_addresses: bool = False  # the source's `merge_addresses`
    correction: bool = False  # it reads the last visit's pages again, as the user corrected them
    overlapping: bool = False  # it was requested before the previous visit had ended
    selectors: dict[str, Any] | None = None  # None if the visit learned nothing
    memory: dict[str, Any] = {}  # for the next visit, which gets it from `Warehouse.previous`


class Commit(Struct, kw_only=True):
    """Hold the outcome of committing a snapshot. Committing it again gives the same figures."""

    status: Status
    message: str
    version: int = 0  # its place among the source's usable snapshots; 0 if it failed
    records: int = 0  # the size of the table after it, with the records that it did not see
    added: int = 0
    changed: int = 0  # this counts fields, not records
    removed: int = 0
    held_removals: int = 0  # missing records whose removal awaits confirmation
    held_changes: int = 0  # the changes that are held after it; 0 unless it is the newest
    held: list[Row] = []  # the first of those
    changes: list[Row] = []  # the first of its changes


class PreviousSnapshot(Struct, kw_only=True):
    """Hold the last usable snapshot (version 0 if there is none), and the latest selectors."""

    version: int = 0
    visit: str | None = None  # the visit's id
    observed_at: datetime | None = None
    memory: dict[str, Any] = {}
    selectors: dict[str, Any] | None = None
