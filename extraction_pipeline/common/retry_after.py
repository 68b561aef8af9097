"""Read HTTP's Retry-After header, for sites and model servers alike."""

import time
from datetime import UTC
from email.utils import parsedate_to_datetime


def retry_after_seconds(header: str | None) -> float | None:
    """Return how long the server asks to wait, or None if the header is missing or invalid.

    The header has either seconds, as in "120", or a date, as in "Wed, 21 Oct 2026 07:28:00 GMT".
    """
    header = (header or "").strip()
    if header.replace(".", "", 1).isdecimal():
        return float(header)
    moment = http_time(header)
    return None if moment is None else max(0.0, moment - time.time())


def http_time(header: str) -> float | None:
    """Parse a header's date as seconds since the epoch, or return None if it is invalid."""
    try:
        moment = parsedate_to_datetime(header)
    except (ValueError, OverflowError):
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
