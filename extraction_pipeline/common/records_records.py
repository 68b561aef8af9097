"""What the stages hand to one another."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct, field

# Field name to canonical value, which is plain JSON and compares with `==`: a price is a string
# such as "24.90" beside `<field>_currency`, and a date is ISO text. None means known to be absent;
# a field that was not extracted is left out.
Values = dict[str, Any]

# Fields of these names hold a record's own address.
LINK_NAMES = ("url", "link")

Method = Literal["selectors", "preset", "model", "context"]


class Evidence(Struct, frozen=True, array_like=True, gc=False):
    """Record how one value was read, and how the page shows it."""

    method: Method
    snippet: str = ""  # the value as the page has it, at most 200 characters
    note: str = ""  # such as the locators that agreed, or a disagreement that was overruled
    url: str = ""  # set when it is not the record's own page
    place: int = 0  # for a preset's amount, a digest of its element's path in the template


class Record(Struct, gc=False):
    """Hold one record's values, with its page, its evidence and its key."""

    url: str  # the page, as listed or linked
    values: Values
    evidence: dict[str, Evidence] = field(default_factory=dict)
    key: str = ""  # the normalized identity, set by sanitizing
    # For `compare`, what a preset read that has no column: mpn, condition, gtin and brand.
    # An empty text means known to be absent.
    traits: dict[str, str] | None = None


class Rejection(Struct, frozen=True):
    """Record a value or a record that was dropped, and why."""

    url: str
    path: str  # such as "offers[2].price"; empty for a whole record
    value: str
    reason: str


class Reading(Struct):
    """Hold the records that one page gave, and what could not be read."""

    url: str
    records: list[Record] = field(default_factory=list)
    # The records are all that the page has, even if there are none. Only then may one be removed.
    whole: bool = False
    # Fields that could not be extracted, each with the cause and what the user can do.
    unread: dict[str, str] = field(default_factory=dict)
    rejections: list[Rejection] = field(default_factory=list)
    problem: str = ""  # why the page is not whole
    expires: datetime | None = None  # from then on the same bytes give other values


class Repair(Struct, frozen=True):
    """Record one field's selectors and values, before and after a repair."""

    field: str
    url: str
    why: str
    how: str
    selectors_before: list[str]
    selectors_after: list[str]
    values_before: list[Any]
    values_after: list[Any]


class LlmCall(Struct, frozen=True):
    """Record one call to a model, with its tokens, its cost and any error."""

    id: str
    called_at: datetime
    url: str
    model: str
    purpose: Literal["extract", "audit", "selector", "describe", "alert"]
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None  # US dollars, where the model's price is known
    cached: bool = False
    error: str = ""
