"""What reading a value gives."""

from typing import Any, NamedTuple


class InvalidValue(ValueError):
    """The value cannot be trusted. The message is the reason."""


class Parsed(NamedTuple):
    value: Any
    currency: str | None = None


class Found(NamedTuple):
    """A value that stands at `text[start:end]`."""

    start: int
    end: int
    value: Any
    currency: str | None = None
