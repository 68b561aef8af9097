from datetime import UTC, datetime, timedelta

from extraction_pipeline.outputs.report.charts import Point, step_chart

START = datetime(2026, 1, 1, tzinfo=UTC)


def chart(*values, days=10):
    points = [Point(START + timedelta(days=day), value) for day, value in values]
    return step_chart(points, START + timedelta(days=days))


def test_steps_are_placed_by_time_and_by_value():
    drawn = chart((0, "30.00"), (5, "9.00"), (10, "19.50"))
    assert drawn.traces[0].line == "M0 4V4H73V32H146V18H156"
    assert (drawn.low, drawn.high, drawn.traces[0].dot) == ("9.00", "30.00", (156, 18))


def test_a_time_with_no_value_is_a_gap():
    drawn = chart((0, 1), (2, None), (5, 0), (10, None))
    assert drawn.traces[0].line == "M0 4V4H29.2M73 32V32H146"
    assert drawn.traces[0].dot is None


def test_one_value_at_one_instant_is_a_level_line():
    assert chart((0, 5), days=0).traces[0].line == "M0 18V18H156"


def test_values_from_before_the_field_was_a_number_give_no_chart():
    assert chart((0, "cheap"), (1, "NaN"), (2, True)) is None
