"""`status` and Dagster name the same times, in any zone."""

from datetime import UTC, datetime, timedelta
from itertools import combinations, product
from zoneinfo import ZoneInfo

import dagster as dg
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from extraction_pipeline.errors import SourceError
from extraction_pipeline.orchestration import build_definitions
from extraction_pipeline.sources import require_source
from extraction_pipeline.sources.schedules import next_tick, split_schedule

ZONES = ["UTC", "Europe/Berlin", "America/New_York", "Australia/Sydney", "Asia/Kolkata"]
CLOCK_CHANGES = [(3, 7), (3, 28), (4, 3), (10, 3), (10, 24), (10, 31)]
SCHEDULES = st.tuples(
    st.sampled_from(["0", "30", "*/20", "15,45"]),
    st.sampled_from(["*", "1", "2", "6", "*/2", "1-3", "0-23"]),
    st.sampled_from(["*", "*", "1", "*/2", "1-7", "25", "L", "1-31", "*/1"]),
    st.sampled_from(["*", "*", "3,10"]),
    st.sampled_from(["*", "*", "0", "1", "mon-fri", "*/2", "0-6", "1-7", "*/1"]),
    st.sampled_from(ZONES),
).map(" ".join)
MOMENTS = st.builds(
    lambda day, minutes: datetime(2026, *day, 0, 0, 7, tzinfo=UTC) + timedelta(minutes=minutes),
    st.sampled_from(CLOCK_CHANGES),
    st.integers(0, 36 * 60),
)


def dagster_ticks(cron, zone, after):
    """Time windows begin at the ticks of their cron expression, as a schedule's runs do."""
    start = after.astimezone(ZoneInfo(zone))
    windows = dg.TimeWindowPartitionsDefinition(
        start=start, timezone=zone, cron_schedule=cron, fmt="%Y-%m-%d %H:%M:%S%z"
    )
    with dg.partition_loading_context(after + timedelta(days=9000)):
        window = windows.get_first_partition_window()
        ticks = []
        for _ in range(6):
            ticks.append(window.start.astimezone(UTC))
            window = windows.get_next_partition_window(window.end)
    return ticks


@settings(max_examples=100, deadline=None, derandomize=True)
@given(SCHEDULES, MOMENTS)
@example("0 6 1 * 1 UTC", datetime(2026, 3, 28, 0, 0, 7, tzinfo=UTC))
@example("0 6 */2 * 1 UTC", datetime(2026, 3, 28, 0, 0, 7, tzinfo=UTC))
def test_the_next_ticks_are_dagster_s(schedule, moment):
    for expected in dagster_ticks(*split_schedule(schedule), moment):
        moment = next_tick(schedule, moment)
        assert moment == expected


@pytest.mark.parametrize(
    "typed",
    [
        *(f"0 6 * * {days}" for days in "1/2 mon/2 6/2 0/3 7/2 3-3 0-7 0-7/2 1-7/2 2,1/3".split()),
        *("59/5 6 * * *", "5/20 3-3 * * *", "0 23/2 * * *", "0 6 L,2/9 12/2 *", "0 6 2/2 * 1"),
    ],
)
def test_steps_and_ranges_that_crons_read_differently(project, typed):
    project.declare_listing("a.html", schedule=typed)
    schedule = require_source(project.settings, "shop").options.schedule
    moment = datetime(2026, 3, 28, 0, 0, 7, tzinfo=UTC)
    for expected in dagster_ticks(*split_schedule(schedule), moment):
        moment = next_tick(schedule, moment)
        assert moment == expected
    assert schedule == "0 6 * * 1,3,5" or typed != "0 6 * * 1/2"


@pytest.mark.parametrize(
    ("after", "ticks"),
    [
        ("2026-03-28 00:00Z", ["03-28 01:30", "03-29 01:00", "03-30 00:30"]),
        ("2026-10-24 00:00Z", ["10-24 00:30", "10-25 01:30", "10-26 01:30"]),
    ],
)
def test_a_daily_visit_is_neither_skipped_nor_doubled_when_the_clocks_change(after, ticks):
    moment = datetime.fromisoformat(after)
    for expected in ticks:
        moment = next_tick("30 2 * * * Europe/Berlin", moment)
        assert f"{moment:%m-%d %H:%M}" == expected


def test_no_schedule_keeps_the_definitions_from_loading(project):
    weekdays = ["1", "*", "2#2", "7#1", "fri#5", "1-5", "*/2", "5L"]
    days = [",".join(some) for count in (1, 2) for some in combinations(weekdays, count)]
    for number, (day, weekday) in enumerate(product(["*", "L"], days)):
        project.declare_listing("a.html", name=f"shop{number}", schedule=f"0 0 {day} * {weekday}")
    crons = {schedule.cron_schedule for schedule in build_definitions(project.data).schedules}
    assert "0 0 * * 2#2,7#1" in crons
    assert "0 0 * * 1,2#2" not in crons


def test_status_names_the_next_run_of_dagster_s_schedule(project):
    project.declare_listing("a.html", schedule="0 6 1 * 1 europe/berlin")
    [schedule] = build_definitions(project.data).schedules
    assert schedule.execution_timezone == "Europe/Berlin"
    ticks = dagster_ticks(schedule.cron_schedule, schedule.execution_timezone, datetime.now(UTC))
    assert project.rows("status")[0]["next_run"] == ticks[0].isoformat()


def test_a_tick_fills_the_partition_of_its_day_in_utc(project):
    project.declare_listing("a.html", schedule="daily Asia/Tokyo")
    definitions = build_definitions(project.data)
    midnight = datetime.now(ZoneInfo("Asia/Tokyo")).replace(hour=0, minute=0)
    context = dg.build_schedule_context(
        scheduled_execution_time=midnight, repository_def=definitions.get_repository_def()
    )
    [request] = definitions.resolve_schedule_def("visit_shop").evaluate_tick(context).run_requests
    assert request.partition_key == f"{midnight.date() - timedelta(days=1)}|shop"


@pytest.mark.parametrize("zone", ["Berlin", "Europe/Berlim", "../Berlin/.."])
def test_a_wrong_zone_gets_a_mend(project, zone):
    project.declare_listing("a.html", schedule=f"daily {zone}")
    said = project.cli("run", exit_code=1).stderr
    assert "shop.yaml" in said
    assert "Europe/Berlin" in said


@pytest.mark.parametrize(
    ("words", "schedule"),
    [
        ("@Daily", "0 0 * * *"),
        ("every minute", "* * * * *"),
        ("Every 15  minutes", "*/15 * * * *"),
        ("every 60 minutes", "0 * * * *"),
        ("every 6 hours Asia/Tokyo", "0 */6 * * * Asia/Tokyo"),
        ("every 24 hours", "0 0 * * *"),
        ("every day at 06:30", "30 6 * * *"),
        ("daily at 12am utc", "0 0 * * * UTC"),
        ("weekly at 6:05 PM", "5 18 * * 0"),
        ("every Monday at 8", "0 8 * * mon"),
        ("weekdays at 9:30", "30 9 * * mon-fri"),
        ("6h", "0 */6 * * *"),
        ("every 30 mins", "*/30 * * * *"),
    ],
)
def test_a_schedule_in_words(project, words, schedule):
    project.declare_listing("a.html", schedule=words)
    assert require_source(project.settings, "shop").options.schedule == schedule


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("every 7 hours", "uneven gaps"),
        ("every 2 days", "uneven gaps"),
        ("every 0 minutes", "uneven gaps"),
        ("hourly at 5", "unclear"),
        ("daily at 25:00", "bad hour"),
        ("0 0 * * 1,2#2", "cannot stand beside"),
        ("0 0 15 * 2#2", "cannot stand beside"),
    ],
)
def test_words_that_cron_cannot_keep_are_refused(project, words, said):
    project.declare_listing("a.html", schedule=words)
    with pytest.raises(SourceError, match=said):
        require_source(project.settings, "shop")
