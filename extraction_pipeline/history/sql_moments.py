"""Convert times to their stored form, and to positions, which order snapshots."""

from datetime import UTC, datetime

TIME_WIDTH = len("2026-01-31T00:00:00.000000")
END_OF_TIME = "9999-99"


def stored_time(moment: datetime) -> datetime:
    """Convert to UTC without a zone, which reads the same in every client.

    A naive time is taken as UTC.
    """
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


def now() -> datetime:
    """Return the current time in its stored form."""
    return stored_time(datetime.now(UTC))


def position_of(moment: datetime, visit: str = "") -> str:
    """Return text that sorts snapshots by time, and those of one instant by visit."""
    return f"{stored_time(moment).isoformat(timespec='microseconds')} {visit}"


def time_of(position: str) -> datetime:
    """Return the time in a position."""
    return datetime.fromisoformat(position[:TIME_WIDTH])


def position_after(moment: datetime | None) -> str:
    """Return a position after every snapshot up to and including this time, before the rest.

    None gives the end of time.
    """
    return END_OF_TIME if moment is None else position_of(moment)[:TIME_WIDTH] + "!"
