"""Times as the warehouse stores them, and the order of snapshots."""

from datetime import UTC, datetime

TIME_WIDTH = len("2026-01-31T00:00:00.000000")
END_OF_TIME = "9999-99"


def stored_time(moment: datetime) -> datetime:
    """UTC without a zone, which reads the same in every client. A naive time is taken as UTC."""
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


def now() -> datetime:
    return stored_time(datetime.now(UTC))


def position_of(moment: datetime, visit: str = "") -> str:
    """Text that sorts snapshots by time, and those of one instant by visit."""
    return f"{stored_time(moment).isoformat(timespec='microseconds')} {visit}"


def time_of(position: str) -> datetime:
    return datetime.fromisoformat(position[:TIME_WIDTH])


def position_after(moment: datetime | None) -> str:
    """Sorts after every snapshot up to and including this time, and before the rest."""
    return END_OF_TIME if moment is None else position_of(moment)[:TIME_WIDTH] + "!"
