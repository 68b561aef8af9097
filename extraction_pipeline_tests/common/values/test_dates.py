from datetime import UTC, date, datetime

import pytest
from babel.dates import format_date
from hypothesis import given, settings
from hypothesis import strategies as st

from extraction_pipeline.common.values import InvalidValue, Locale
from extraction_pipeline.sources import Field
from extraction_pipeline_tests.common.values.reading import read

NOW = datetime(2024, 3, 10, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("2024-02-01", ""),
        ("2024-02-01T23:30:00-08:00", ""),
        ("01/02/2024", "en-GB"),
        ("01/02/2024", "fr"),
        ("02/01/24", "en-US"),
        ("1.2.2024", ""),
        ("Posted on Thursday, February 1st, 2024 by Ann", ""),
        ("Feb. 1, 2024", ""),
        ("01-FEB-2024", ""),
        ("1er février 2024", "fr"),
        ("1 fevrier 2024", ""),
        ("1 de febrero de 2024", "es"),
        ("1 lutego 2024", "pl"),
        ("2024年2月1日", ""),
        ("令和6年2月1日", "ja"),
        ("民國113年2月1日", "zh-TW"),
        ("2024년 2월 1일", ""),
        ("1 กุมภาพันธ์ 2567", "th"),
    ],
)
def test_dates_are_read_by_the_pages_language(text, language):
    assert read("date", text, language).value == "2024-02-01"


@pytest.mark.parametrize("language", ["", "en", "en-CA"])
def test_day_and_month_are_not_guessed(language):
    with pytest.raises(InvalidValue, match=r"ambiguous.*country"):
        read("date", "01/02/2024", language)
    assert read("date", "13/02/2024", language).value == "2024-02-13"
    assert read("date", "01/02/2024", language, country="US").value == "2024-01-02"


@pytest.mark.parametrize(
    "text",
    [
        "soon",
        "March 2024",
        "3 March",
        "2024",
        "31.02.2024",
        "0001-01-01",
        "2 months ago",
        "1 May 2024 to 3 May 2024",
        "1-3 May 2024",
    ],
)
def test_what_is_not_one_whole_date_is_refused(text):
    with pytest.raises(InvalidValue):
        read("date", text, "en", now=NOW)


@pytest.mark.parametrize(
    ("text", "language"), [("3 days ago", "en"), ("vor 3 Tagen", "de"), ("3日前", "ja")]
)
def test_days_ago_count_from_the_visit_and_never_from_the_clock(text, language):
    assert read("date", text, language, now=NOW).value == "2024-03-07"
    with pytest.raises(InvalidValue):
        read("date", text, language)


def test_a_relative_time_is_refused_since_it_would_move_between_visits():
    assert read("date", "Yesterday", now=NOW).value == "2024-03-09"
    with pytest.raises(InvalidValue):
        read("datetime", "2 hours ago", now=NOW)


@pytest.mark.parametrize(
    "text",
    [
        "2024-07-01T14:30:00Z",
        "2024-07-01T16:30:00.123+0200",
        "2024-07-01 14:30",
        "Mon, 01 Jul 2024 14:30:00 GMT",
        "Mon, 01 Jul 2024 09:30:00 -0500",
        "July 1, 2024 at 10:30 a.m. ET",
        "2:30 PM, July 1, 2024",
        "1. Juli 2024, 16.30 Uhr MESZ",
        "1 juillet 2024 à 14h30",
        "2024年7月1日 下午2:30",
        "1 July 2024 20:00 GMT+5:30",
        "1 July 2024, 14:30-16:00",
    ],
)
def test_times_are_stored_in_utc(text):
    assert read("datetime", text).value == "2024-07-01T14:30:00+00:00"


def test_a_zone_with_several_meanings_needs_a_country():
    with pytest.raises(InvalidValue, match="IST"):
        read("datetime", "1 July 2024 20:00 IST")
    assert read("datetime", "1 July 2024 20:00 IST", "en-IN").value == "2024-07-01T14:30:00+00:00"


def test_dates_are_found_in_running_text():
    text = "No. 12 filed March 3, 2024; heard 01/02/2024; 5 apples 2024; decided 2024-06-01."
    found = Field(type="date").datatype.find(text, Locale(language="en"))
    assert [(text[item.start : item.end], item.value) for item in found] == [
        ("March 3, 2024", "2024-03-03"),
        ("2024-06-01", "2024-06-01"),
    ]


LANGUAGES = "en_US en_GB de fr es it pt nl pl cs hu ro sv da nb fi el ru uk tr ja zh ko hi vi id"


@pytest.mark.parametrize("language", LANGUAGES.split())
@settings(derandomize=True, max_examples=12, deadline=None)
@given(day=st.dates(date(1990, 1, 1), date(2040, 1, 1)))
def test_a_date_in_its_languages_standard_formats_is_read_back(language, day):
    for width in ("short", "medium", "long", "full"):
        assert read("date", format_date(day, width, language), language).value == day.isoformat()
