"""Define the arguments and options that several commands share."""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import click

from extraction_pipeline.cli.output import say
from extraction_pipeline.errors import UsageError
from extraction_pipeline.history import Warehouse
from extraction_pipeline.settings import Settings

UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


class TimeParameter(click.ParamType[datetime]):
    """Parse an option as a time in UTC, an age such as 24h, or a day at its `time_of_day`."""

    name = "time"

    def __init__(self, time_of_day: time = time.min) -> None:
        self._time_of_day = time_of_day

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> datetime:
        """Return the moment that the text names, or fail with examples of valid ones."""
        text, now = str(value).strip(), datetime.now(UTC)
        if age := re.fullmatch(r"(\d{1,4})([mhdw])", text):
            return now - timedelta(**{UNITS[age[2]]: int(age[1])})
        named = {"today": now.date(), "yesterday": now.date() - timedelta(days=1)}
        try:
            if len(text) <= len("2026-01-31"):
                day = named.get(text) or date.fromisoformat(text)
                return datetime.combine(day, self._time_of_day, UTC)
            moment = datetime.fromisoformat(text)
        except ValueError:
            self.fail(f"`{text}` is not like 2026-01-31, 2026-01-31T09:00, yesterday or 24h.")
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


source_names = click.argument("names", metavar="[SOURCE]...", nargs=-1)
source_name = click.argument("name", metavar="SOURCE")
row_format = click.option(
    "--format",
    "style",
    type=click.Choice(["table", "jsonl", "csv"]),
    default="table",
    show_default=True,
    help="How to print the rows.",
)
port_option = click.option(
    "--port",
    type=click.IntRange(1, 65535),
    default=3000,
    show_default=True,
    help="The port of the UI.",
)
since_option = click.option(
    "--since",
    type=TimeParameter(),
    help="Start at this time in UTC, such as 2026-01-31, 2026-01-31T09:00 or 24h.",
)
as_of_option = click.option(
    "--as-of",
    type=TimeParameter(time.max),
    help="Show the records as they were at this time in UTC. A day means its end.",
)


def require_data(settings: Settings) -> None:
    """Raise UsageError if the data folder does not exist."""
    if not settings.data.is_dir():
        raise UsageError(
            f"There is no data folder {settings.data}. Check --data and EXTRACTION_DATA, "
            "or start one with `add URL`."
        )


def stored_names(settings: Settings, names: Sequence[str]) -> list[str]:
    """Return the named sources that have data, or all that do. Data outlives its source file."""
    require_data(settings)
    stored = Warehouse(settings).sources()
    if unvisited := [name for name in names if name not in stored]:
        from extraction_pipeline.sources import load_sources

        load_sources(settings, unvisited)  # raises if a name has no source file either
    if unvisited or not stored:
        say(f"{', '.join(unvisited) or settings.data}: no data yet. Make a visit with `run`.")
    return [name for name in dict.fromkeys(names or stored) if name in stored]
