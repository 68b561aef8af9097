"""A source's cron expression."""

from datetime import UTC, datetime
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


def _valid_cron(text: str) -> str:
    cron = " ".join(SHORTHANDS.get(text.strip().removeprefix("@").lower(), text).split())
    mend = 'Give five parts, as in "0 */6 * * *", or one of: ' + ", ".join(SHORTHANDS)
    if cron.count(" ") != 4:
        raise ValueError(f"not a cron expression. {mend}")
    try:
        next_tick(cron, datetime.now(UTC))
    except (CronSimError, StopIteration) as error:
        raise ValueError(f"{str(error).lower() or 'it never fires'}. {mend}") from None
    return cron


Cron = Annotated[str, AfterValidator(_valid_cron)]
