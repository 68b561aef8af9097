"""What reading a value gives."""

from typing import Any, NamedTuple


class InvalidValue(ValueError):
    """The value cannot be trusted. The message is the reason."""


class VagueValue(InvalidValue):
    """The page itself gives no exact value, as in "30+ days ago", so there is nothing to mend."""


class Parsed(NamedTuple):
    value: Any
    currency: str | None = None


class Found(NamedTuple):
    """A value that stands at `text[start:end]`."""

    start: int
    end: int
    value: Any
    currency: str | None = None
