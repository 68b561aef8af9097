"""Parse and evaluate schedules: a cron expression, perhaps followed by a time zone.

Dagster runs the schedules, so where cron implementations differ, these functions follow Dagster.
"""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches
from functools import cache
from typing import Annotated, Any
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator

PERIODS = {
    "minute": "* * * * *",
    "hour": "0 * * * *",
    "day": "0 0 * * *",
    "week": "0 0 * * 0",
    "month": "0 0 1 * *",
}
ADVERBS = {"hourly": "hour", "daily": "day", "weekly": "week", "monthly": "month"}
DAYS = {
    **{day: day[:3] for day in "monday tuesday wednesday thursday friday saturday sunday".split()},
    "weekday": "mon-fri",
    "weekend": "sat,sun",
}
# Such as "daily", "on mondays at 6:30 pm" or "every 6 hours".
IN_WORDS = re.compile(
    rf"^(?:@?(?P<adverb>{'|'.join(ADVERBS)})"
    rf"|(?:every |on )?(?P<day>{'|'.join(DAYS)})s?"
    rf"|every (?:(?P<count>\d{{1,4}}) ?)?(?P<period>{'|'.join(PERIODS)})s?)"
    r"(?: at (?P<hour>\d\d?)(?::(?P<minute>\d\d))?(?: ?(?P<half>[ap]m))?)?(?= |$)",
    re.IGNORECASE,
)
# Such as "6h" or "every 30 min".
SHORT_UNIT = re.compile(r"^(?:every )?(\d+) ?(?:(h|hrs?|hours?)|m|mins?|minutes?)\b", re.I)
# The forms of a cron field that Dagster and CronSim read differently: a step with no end ("1/2"), a
# range of one value ("3-3"), or "0-7".
AMBIGUOUS_FIELD = re.compile(r"(?:^|,)(?:\w+/|(\w+)-\1\b|0-7)", re.IGNORECASE)
LONGEST_CLOCK_CHANGE = timedelta(hours=2)


def split_schedule(schedule: str) -> tuple[str, str]:
    """Return a schedule's cron expression and its time zone, which is UTC by default."""
    parts = schedule.split()
    return " ".join(parts[:5]), "".join(parts[5:]) or "UTC"


def next_tick(schedule: str, after: datetime) -> datetime:
    """Return the first time after `after` at which the schedule fires, in UTC."""
    cron, zone = split_schedule(schedule)
    return min(_next_in_zone(each, ZoneInfo(zone), after) for each in _alternatives(cron))


def is_stale(schedule: str | None, last_good_visit: datetime | None, now: datetime) -> bool:
    """Return True if two scheduled visits in a row were missed.

    With no schedule, return True if the last good visit was over two days ago.
    """
    if last_good_visit is None:
        return True
    if schedule is None:
        return now - last_good_visit > timedelta(days=2)
    return now > next_tick(schedule, next_tick(schedule, last_good_visit))


def _alternatives(cron: str) -> list[str]:
    """Split an expression with both a day of the month and a weekday into one for each.

    Either day fires the schedule, even beside `*/2`.
    """
    minute, hour, day, month, weekday = cron.split()
    by_day, by_weekday = f"{minute} {hour} {day} {month} *", f"{minute} {hour} * {month} {weekday}"
    if "*" in (day, weekday):
        return [cron]
    # A field that lists every value, such as "0-6", counts as `*` if the other field is a step such
    # as `*/2`. Only the step then decides. Sunday is 0 or 7.
    parsed = CronSim(f"0 0 {day} * {weekday}", datetime.min)
    if "*" in day and parsed.weekdays >= set(range(1, 7)) and parsed.weekdays & {0, 7}:
        return [by_day]
    if "*" in weekday and parsed.days >= set(range(1, 32)):
        return [by_weekday]
    return [by_day, by_weekday]


def _next_in_zone(cron: str, zone: ZoneInfo, after: datetime) -> datetime:
    after = after.astimezone(UTC)
    # When daylight saving ends, a later local time can be an earlier UTC time. So search with the
    # UTC offsets from both sides of a possible clock change.
    offsets = [
        (after + shift).astimezone(zone).utcoffset() or timedelta()
        for shift in (-LONGEST_CLOCK_CHANGE, LONGEST_CLOCK_CHANGE)
    ]
    naive, found = after.replace(tzinfo=None), []
    # A wall time is what a local clock shows, with no zone. Go on until one is surely past `after`.
    walls = CronSim(cron, naive + min(offsets))
    every_hour = len(walls.hours) == 24
    for wall in walls:
        found += [each for each in _moments(wall, zone, every_hour) if each > after]
        if found and wall > naive + max(offsets):
            return min(found)
    raise CronSimError("it never fires")


def _moments(wall: datetime, zone: ZoneInfo, every_hour: bool) -> Iterator[datetime]:
    """Yield the UTC times at which a local time fires, allowing for clock changes.

    A time that is skipped fires at the next full hour, and one that repeats fires the second time.
    A schedule for every hour just follows the clock.
    """
    first, second = (wall.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
    # `first` and `second` are equal for an ordinary time. `first` is the earlier for a time that
    # repeats, and the later for one that is skipped.
    if first <= second:
        yield from (first, second) if every_hour else (second,)
    elif not every_hour:
        yield (wall.replace(minute=0, tzinfo=zone) + timedelta(hours=1)).astimezone(UTC)


def _valid_schedule(text: str) -> str:
    """Convert a typed schedule, in cron or in words, to a valid cron expression."""
    words = SHORT_UNIT.sub(_spelt_out, " ".join(text.split()))
    parts = IN_WORDS.sub(_as_cron, words).split()
    mend = (
        'Give five parts and perhaps a time zone, as in "0 6 * * * Europe/Berlin", '
        'or words such as "daily", "daily at 6:30" or "every 6 hours"'
    )
    has_zone = len(parts) == 6 and parts[5][0].isalpha()
    # Dagster does not support "LW" (a month's last weekday) or "5L" (its last Friday).
    if len(parts) != (6 if has_zone else 5) or re.search(
        r"\dL|LW", " ".join(parts[:5]), re.IGNORECASE
    ):
        raise ValueError(f"not a cron expression. {mend}")
    if "#" in parts[4] and (parts[2] != "*" or not all("#" in day for day in parts[4].split(","))):
        raise ValueError(
            "a weekday with `#` cannot stand beside a plain weekday or a day of the month. "
            'Use such weekdays alone, as in "0 6 * * mon#1,mon#3"'
        )
    if has_zone:
        parts[5] = _zone_name(parts[5])
    try:
        schedule = " ".join([*_unambiguous(parts[:5]), *parts[5:]])
        next_tick(schedule, datetime.now(UTC))
    except CronSimError as error:
        raise ValueError(f"{str(error).lower()}. {mend}") from None
    return schedule


def _unambiguous(fields: list[str]) -> list[str]:
    """List the values of each field that Dagster's parser would read otherwise than ours.

    These are a step with no end, as in `1/2`, and a range of one value, as in `3-3`.
    """
    # Dagster ends the week on Saturday, so there `1/2` does not reach Sunday as day 7.
    weekdays = re.sub(r"(^|,)([1-6]|mon|tue|wed|thu|fri|sat)/", r"\1\2-6/", fields[4], flags=re.I)
    parsed = CronSim(" ".join([*fields[:4], weekdays]), datetime.min)
    values: list[set[Any]]
    values = [parsed.minutes, parsed.hours, parsed.days, parsed.months, parsed.weekdays]
    return [
        ",".join("L" if value == CronSim.LAST else str(value) for value in sorted(listed))
        if AMBIGUOUS_FIELD.search(field) and "#" not in field
        else field
        for field, listed in zip(fields, values, strict=True)
    ]


def _spelt_out(short: re.Match[str]) -> str:
    return f"every {short[1]} {'hours' if short[2] else 'minutes'}"


def _as_cron(words: re.Match[str]) -> str:
    """Convert a schedule in words, such as "daily at 6:30", to a cron expression."""
    period = (words["period"] or ADVERBS[(words["adverb"] or "daily").lower()]).lower()
    parts = PERIODS[period].split()
    count = int(words["count"] or 1)
    if words["day"]:
        parts[4] = DAYS[words["day"].lower()]
    if count != 1:
        # Cron restarts its count every hour and every day, so a step must divide 60 or 24.
        # `place` is the cron field to set. Longer periods get a `whole` of 1, and so are refused.
        place, whole = {"minute": (0, 60), "hour": (1, 24)}.get(period, (0, 1))
        if not count or whole % count:
            raise ValueError(
                f"`{words[0]}` would leave uneven gaps. Choose minutes that divide 60 or hours "
                'that divide 24, or name the days, as in "0 6 * * mon,thu"'
            )
        parts[place] = "0" if count == whole else f"*/{count}"
    if words["hour"]:
        if period in ("minute", "hour"):
            raise ValueError(f"`{words[0]}` is unclear. Leave out `at`, or use a cron expression")
        hour = int(words["hour"])
        half = (words["half"] or "").lower()
        if half and hour <= 12:
            hour = hour % 12 + (12 if half == "pm" else 0)
        parts[:2] = str(int(words["minute"] or 0)), str(hour)
    return " ".join(parts)


def _zone_name(given: str) -> str:
    zones = _zones()
    if given.lower() in zones:
        return zones[given.lower()]
    cities = {name.rpartition("/")[2]: zone for name, zone in zones.items()}
    close = get_close_matches(given.lower().rpartition("/")[2], cities, n=1)
    example = cities[close[0]] if close else "Europe/Berlin"
    raise ValueError(f"`{given}` is not a time zone. Name a region and a city, such as {example}")


@cache
def _zones() -> dict[str, str]:
    return {zone.lower(): zone for zone in sorted(available_timezones())}


Cron = Annotated[str, AfterValidator(_valid_schedule)]
