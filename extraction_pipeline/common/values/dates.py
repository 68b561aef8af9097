"""Find dates and times in text, in the order and with the month names of the page's language."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from extraction_pipeline.common.values.locales import (
    DISPUTED,
    Locale,
    cldr_locale,
    likely_subtag,
    month_number,
)
from extraction_pipeline.common.values.results import InvalidValue, VagueValue
from extraction_pipeline.common.values.text import to_ascii_forms

# Japanese and Taiwanese eras. Adding the year of the era gives the Gregorian year.
_ERAS = {"令和": 2018, "平成": 1988, "昭和": 1925, "民國": 1911, "民国": 1911}
_WORD = r"(?P<name>[^\W\d_][^\s\d,/()-]{1,14})"  # a word that may name a month
_DAY = r"(?P<day>[0-3]?[0-9])(?:st|nd|rd|th|er|º|°)?"
_YEAR = r"(?P<year>[12][0-9]{3})(?![0-9])"
_START = r"(?<![0-9])(?<![0-9][.,/:])"  # not in the middle of a number, a date or a time
_FORMS = [
    re.compile(form, re.IGNORECASE)
    for form in (
        # "2026-02-13"
        rf"{_START}{_YEAR}(?P<mark>[-/]|\. ?)(?P<month>[01]?[0-9])(?P=mark){_DAY}(?![0-9])",
        # "2026年2月13日" or "令和8年2月13日"
        rf"{_START}(?:{_YEAR}|(?P<era>{'|'.join(_ERAS)}) ?(?P<era_year>[0-9]{{1,3}})) ?[年년] ?"
        rf"(?P<month>[01]?[0-9]) ?[月월] ?{_DAY} ?[日일号]",
        # "13/02/2026" or "2.13.26", with the day or the month first
        rf"{_START}(?P<first>[0-9]{{1,2}})(?P<mark>[-/]|\. ?)(?P<second>[0-3]?[0-9])(?P=mark)"
        r"(?P<year>[12][0-9]{3}|[0-9]{1,2})(?![0-9]|[./-][0-9])",
        # "13 February 2026" or "13 de febrero de 2026"
        rf"{_START}{_DAY}\.?[ /-]{{0,2}}(?:de |of )?{_WORD},?[ /-]{{0,2}}(?:del? |พ\.ศ\. )?{_YEAR}",
        # "February 13th, 2026"
        rf"(?<![^\W\d]){_WORD}[ -]{{1,2}}{_DAY}(?:, {{0,2}}|[ -]{{1,2}}){_YEAR}",
        # "2026. február 13"
        rf"{_START}{_YEAR}\.? {_WORD} {_DAY}(?![0-9])",
        # "13 tháng 2 năm 2026"
        rf"{_START}{_DAY} (?:tháng|thg) (?P<month>[01]?[0-9]),? (?:năm )?{_YEAR}",
    )
]
# "14:30", "2 pm", "14.30 Uhr", "午後2時30分" or "14:30:05 UTC+1"
_TIME = (
    # The Chinese, Japanese or Korean for a.m. or p.m., and the hour.
    r"(?P<half>上午|下午|午前|午後|오전|오후)? ?(?<![0-9])(?P<hour>[0-2]?[0-9])"
    # The minutes and seconds. Only an hour before "am" or "pm" may lack them.
    r"(?:(?:[:h時时]|시 ?|\.(?=[0-9]{2} ?(?:Uhr|uur|[ap]m|$)))(?P<minute>[0-5][0-9])[分분]?"
    r"(?::(?P<second>[0-5][0-9])(?:[.,][0-9]+)?)?|(?= ?[ap]\.?m\b))"
    r"(?: ?(?P<meridiem>[ap])\.? ?m\b\.?)?(?: Uhr)?"
    # A zone's name, in capitals.
    r"(?: ?\(?(?P<zone>(?-i:Z|[A-Z]{1,3}[TZ]|UTC|WIB|MSK))(?![a-z]))?"
    # An offset. It may be negative only after a zone or seconds, so "9:00-17:00" has none.
    r"(?: ?(?P<offset>(?(zone)[+-][0-9]{1,2}(?::?[0-9]{2})?|"
    r"(?(second)[+-][0-9]{2}(?::?[0-9]{2})?|\+[0-9]{2}:?[0-9]{2}))))?"
)
_TIME_AFTER = re.compile(rf"(?:T|[^0-9]{{1,12}}?)??{_TIME}", re.IGNORECASE)
_TIME_BEFORE = re.compile(rf"{_TIME}[^0-9]{{1,16}}$", re.IGNORECASE)
# Hours from UTC. Names with several meanings, such as CST and IST, are left out.
_ZONES = {
    **dict.fromkeys(("Z", "UT", "UTC", "GMT", "WET"), 0),
    **dict.fromkeys(("BST", "CET", "MEZ", "WEST"), 1),
    **dict.fromkeys(("CEST", "MESZ", "EET", "SAST"), 2),
    "EEST": 3,
    "MSK": 3,
    "WIB": 7,
    "HKT": 8,
    "SGT": 8,
    "JST": 9,
    "KST": 9,
    "AEST": 10,
    "AEDT": 11,
    "EDT": -4,
    "EST": -5,
    "CDT": -5,
    "MDT": -6,
    "MST": -7,
    "PDT": -7,
    "PST": -8,
}
_ZONE_NAMES = {"ET": "America/New_York", "CT": "America/Chicago", "PT": "America/Los_Angeles"}
_REGIONAL_ZONES = {
    ("CST", "US"): "America/Chicago",
    ("CST", "CN"): "Asia/Shanghai",
    ("IST", "IN"): "Asia/Kolkata",
    ("IST", "IE"): "Europe/Dublin",
}
_BUDDHIST_ERA = 543  # years by which the Thai calendar is ahead
# A relative time, as dateparser translates it: "2 week ago", "30+ day ago".
_AGE = re.compile(
    r"(?=.*\bago\b)\D{0,16}\d+\+? (?:second|minute|hour|day|week|month|year)(?: ago)?"
)
# The "12–" of "12–14 May 2026".
_RANGE_START = re.compile(r"(?<![0-9:])[0-9]{1,2}\.? ?(?:[-–]|to|bis|au) ?$")


class DateMatch(NamedTuple):
    """Hold a date found at `text[start:end]`, or the reason why it cannot be read."""

    start: int
    end: int
    value: datetime | InvalidValue


def parse_date(text: str, locale: Locale, *, with_time: bool) -> datetime:
    """Return the one date in a text. It has a zone only if the text or the context names one."""
    # Try the ISO form first, as in "2026-07-01T09:30".
    if text[4:5] == "-" and text[7:8] == "-":
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            pass
        else:
            is_local = with_time and not moment.tzinfo and len(text) > len("2026-07-01")
            return locale.in_local_zone(moment) if is_local else moment
    moments = list(find_dates(to_ascii_forms(text), locale, with_time=with_time))
    if not moments:
        return _relative_day(text, locale, with_time)
    value = moments[0].value
    if isinstance(value, InvalidValue):
        raise value
    if any(other.value != value for other in moments):
        raise InvalidValue("holds several different dates")
    if _RANGE_START.search(text[: moments[0].start]):
        raise InvalidValue("is a range, not one date")
    return value


def find_dates(text: str, locale: Locale, *, with_time: bool) -> Iterator[DateMatch]:
    """Yield every date in a text that went through `to_ascii_forms`."""
    matches = [match for form in _FORMS for match in form.finditer(text)]
    position = 0
    for match in sorted(matches, key=re.Match.start):
        start, end = match.span()
        name = match.groupdict().get("name")
        month = month_number(name, locale.primary_language) if name else None
        # Skip a match that overlaps the last date, or whose word is no month.
        if start < position or (name and not month):
            continue
        value: datetime | InvalidValue
        try:
            value = _read_day(match.groupdict(), month, locale)
            if with_time and (time := _time_beside(text, position, start, end)):
                start, end = min(start, time.start("hour")), max(end, time.end())
                value = _at_time(value, time, locale)
        except InvalidValue as error:
            value = error
        except ValueError:
            value = InvalidValue(f"{text[start:end]} is not in the calendar")
        position = end
        yield DateMatch(start, end, value)


def _read_day(parts: dict[str, str], month: int | None, locale: Locale) -> datetime:
    """Build the day from the groups of one of _FORMS. `month` is set if a word named it."""
    year = int(parts["year"] or _ERAS[parts["era"]] + int(parts["era_year"]))
    # A Thai page or month name (Thai script starts at U+0E00) implies the Buddhist calendar.
    if year > 2400 and (locale.primary_language == "th" or parts.get("name", "") > "\u0e00"):
        year -= _BUDDHIST_ERA
    if "first" not in parts:
        return datetime(year, month or int(parts["month"]), int(parts["day"]))
    first, second = int(parts["first"]), int(parts["second"])
    order = _usual_date_order(locale.primary_language, locale.region)
    if year < 100:
        if order == "y":  # where the year comes first, "26/02/13" is 13 February 2026
            return datetime(_full_year(first), second, year)
        if len(parts["year"]) == 1:
            raise InvalidValue("is a version number, not a date")
        year = _full_year(year)
    # The order does not matter in "13/02", where only one number can be the month, or in "05/05".
    if max(first, second) > 12 or first == second:
        return datetime(year, min(first, second), max(first, second))
    order = locale.date_order or order
    if order == "M":
        return datetime(year, first, second)
    if order == "d" or "." in parts["mark"]:  # dates with dots never put the month first
        return datetime(year, second, first)
    if order == DISPUTED:
        raise InvalidValue("is ambiguous: its column has both the day and the month first")
    raise InvalidValue(
        "is ambiguous: the day or the month may come first; set `country` in the source's `context`"
    )


def _full_year(year: int) -> int:
    """Expand a year of two digits to one from 1969 to 2068."""
    return year + (2000 if year < 69 else 1900)


@lru_cache(maxsize=256)
def _usual_date_order(language: str, region: str) -> str:
    """Return what a short date starts with there: "d", "M" or "y", or "" where usage varies."""
    if language in ("", "en") and region in ("", "CA"):
        return ""
    reader = cldr_locale(language, region)
    # If the language is unknown, or is English where that is not spoken, use the country's own.
    if region and (not reader or (language == "en" and not reader.territory)):
        reader = cldr_locale((likely_subtag(f"und_{region}") or ["en"])[0], region)
    first = re.search("[dMy]", reader.date_formats["short"].pattern) if reader else None
    return first[0] if first else ""


def _time_beside(text: str, floor: int, start: int, end: int) -> re.Match[str] | None:
    """Find a time just after or before the date at `text[start:end]`, but not before `floor`."""
    return _TIME_AFTER.match(text, end) or _TIME_BEFORE.search(text, max(floor, start - 40), start)


def _at_time(day: datetime, time: re.Match[str], locale: Locale) -> datetime:
    hour = int(time["hour"])
    if (half := time["meridiem"] or time["half"]) and hour <= 12:
        hour = hour % 12 + (12 if half in ("p", "P", "下午", "午後", "오후") else 0)
    moment = day.replace(
        hour=hour, minute=int(time["minute"] or 0), second=int(time["second"] or 0)
    )
    zone, offset = time["zone"], time["offset"]
    if offset:
        digits = offset[1:].replace(":", "")
        hours, minutes = (digits[:-2], digits[-2:]) if len(digits) > 2 else (digits, "0")
        shift = timedelta(hours=int(hours), minutes=int(minutes))
        return moment.replace(tzinfo=timezone(-shift if offset[0] == "-" else shift))
    if not zone:
        return locale.in_local_zone(moment)
    if zone in _ZONES:
        return moment.replace(tzinfo=timezone(timedelta(hours=_ZONES[zone])))
    if name := _ZONE_NAMES.get(zone) or _REGIONAL_ZONES.get((zone, locale.region)):
        return moment.replace(tzinfo=ZoneInfo(name))
    raise InvalidValue(f"the time zone {zone} is unknown or has several meanings")


def _relative_day(text: str, locale: Locale, with_time: bool) -> datetime:
    """Parse "yesterday" or "posted 3 days ago".

    Reject a vaguer phrase such as "2 weeks ago", whose date would change from visit to visit.
    """
    if not with_time and locale.now and len(text) <= 40:
        phrase = locale.lexicon["published"].sub("", text.lower()).strip(" :")
        for language in dict.fromkeys((locale.primary_language or "en", "en")):
            english = _in_english(phrase, language)
            if days := re.fullmatch(r"(\d{1,3}) day ago|in (\d{1,3}) day", english):
                today = datetime(locale.now.year, locale.now.month, locale.now.day)
                ago, ahead = int(days[1] or 0), int(days[2] or 0)
                return today + timedelta(days=ahead - ago)
            if _AGE.fullmatch(english):
                raise VagueValue("is an age that names no day")
    raise InvalidValue("is not a date with a day, a month and a year")


@lru_cache(maxsize=1024)
def _in_english(phrase: str, language: str) -> str:
    from dateparser.conf import settings
    from dateparser.languages.loader import default_loader

    try:
        english = default_loader.get_locale(language).translate(phrase, settings=settings)
    except ValueError:  # a language that dateparser lacks
        return ""
    return " ".join(english.split())
