"""A source's cron expression."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator

SHORTHANDS = {
    "hourly": "0 * * * *",
    "daily": "0 0 * * *",
    "weekly": "0 0 * * 0",
    "monthly": "0 0 1 * *",
}


def next_tick(cron: str, after: datetime) -> datetime:
    return next(CronSim(cron, after))


def is_stale(cron: str | None, last_good_visit: datetime | None, now: datetime) -> bool:
    """Whether two scheduled visits in a row are missing; with no schedule, two days."""
    if last_good_visit is None:
        return True
    if cron is None:
        return now - last_good_visit > timedelta(days=2)
    return now > next_tick(cron, next_tick(cron, last_good_visit.astimezone(UTC)))


def _valid_cron(text: str) -> str:
    cron = " ".join(SHORTHANDS.get(text.strip().removeprefix("@").lower(), text).split())
    mend = 'Give five parts, as in "0 */6 * * *", or one of: ' + ", ".join(SHORTHANDS)
    # Dagster knows neither the last weekday of a month nor its last Friday.
    if cron.count(" ") != 4 or re.search(r"\dL|LW", cron, re.IGNORECASE):
        raise ValueError(f"not a cron expression. {mend}")
    try:
        next_tick(cron, datetime.now(UTC))
    except (CronSimError, StopIteration) as error:
        raise ValueError(f"{str(error).lower() or 'it never fires'}. {mend}") from None
    return cron


Cron = Annotated[str, AfterValidator(_valid_cron)]
