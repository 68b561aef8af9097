"""Define the results and errors of parsing a value."""

from typing import Any, NamedTuple


class InvalidValue(ValueError):
    """Reject a value that cannot be trusted. The message is the reason."""


class VagueValue(InvalidValue):
    """Reject a value that the page itself leaves inexact, such as "30+ days ago"."""


class ParsedValue(NamedTuple):
    """Hold a canonical value, with its currency if it is a price."""

    value: Any
    currency: str | None = None


class FoundValue(NamedTuple):
    """Hold a value that stands at `text[start:end]`."""

    start: int
    end: int
    value: Any
    currency: str | None = None
