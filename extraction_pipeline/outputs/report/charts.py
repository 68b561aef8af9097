"""Draw the history of a value as a small SVG chart, for the report.

`read_series` reads the values that a field has had, and `chart_of` turns them into SVG paths. A
value holds until it changes, so the lines are steps.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby
from typing import Any, NamedTuple

from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.snapshot import Row
from extraction_pipeline.outputs.formatting import (
    as_number,
    format_time,
    format_value,
    with_thousands_separators,
)
from extraction_pipeline.sources import currency_column

WIDTH, HEIGHT, MARGIN = 160, 36, 4
# A value first seen at the last visit would have no width. So a current line gets TAIL extra SVG
# units, and the last step of an outdated line is at least STUB wide.
TAIL, STUB = 10, 2

CHART_POINTS = 60
# What bears on a charted field: its changes, its currency's, and the record's coming and going.
SERIES = """
    SELECT source, key, charted, kind, field, old, new, observed_at FROM changes
    JOIN (
        SELECT unnest(?::VARCHAR[]) AS source, unnest(?::VARCHAR[]) AS key,
            unnest(?::VARCHAR[]) AS charted
    ) USING (source, key)
    WHERE field IS NULL OR field IN (charted, charted || '_currency')
    QUALIFY rank() OVER (PARTITION BY source, key, charted ORDER BY observed_at DESC) <= ?
    ORDER BY observed_at, visit
"""

Charted = tuple[str, str, str]  # source, key, field


class Point(NamedTuple):
    """Hold the value that a field took at one time."""

    time: datetime
    value: Any  # None while the field or the record was absent


class Series(NamedTuple):
    """Hold the history of one value, which is drawn as one line."""

    points: Sequence[Point]  # in time order
    end: datetime  # when the last value was last read
    is_current: bool = True
    style: str = ""  # a CSS class


class SeriesShapes(NamedTuple):
    """Hold the SVG shapes of one series."""

    line: str  # SVG paths
    area: str
    dot: tuple[float, float] | None  # the value now
    style: str


@dataclass(frozen=True)
class Chart:
    """Hold a chart's lines and labels, ready for the template."""

    traces: list[SeriesShapes]
    low: str
    high: str
    period: str
    description: str


def step_chart(points: Sequence[Point], end: datetime, *, is_current: bool = True) -> Chart | None:
    """Draw one value's history, up to when it was last read."""
    return chart_of([Series(points, end, is_current)])


def chart_of(series: Sequence[Series]) -> Chart | None:
    """Draw several histories on one scale. One that is not current ends where it was last read."""
    series = [each for each in series if each.points]
    known = {
        float(number): point.value
        for each in series
        for point in each.points
        if (number := as_number(point.value)) is not None
    }
    if not known:
        return None
    low, high = min(known), max(known)
    lowest, highest = (
        format_value(with_thousands_separators(known[value])) for value in (low, high)
    )
    start = min(each.points[0].time for each in series)
    end = max(max(each.end, each.points[-1].time) for each in series)
    span = end - start or timedelta(seconds=1)
    period, ending = f"since {_short_time(start, span)}", ""
    if not any(each.is_current for each in series):
        period = f"{_short_time(start, span)} to {_short_time(end, span)}"
        ending = f"; last read {format_time(end)}"
    elif len(series) == 1:
        ending = f"; now {format_value(with_thousands_separators(series[0].points[-1].value))}"
    return Chart(
        [_trace(each, start, span, low, high) for each in series],
        lowest,
        highest,
        period,
        f"Between {lowest} and {highest} since {format_time(start)}{ending}",
    )


def read_series(warehouse: Warehouse, charted: Sequence[Charted]) -> dict[Charted, list[Point]]:
    """Return the latest values of each field, oldest first, even from before the period."""
    series: dict[Charted, list[Row]] = defaultdict(list)
    if charted:
        columns = [list(column) for column in zip(*set(charted), strict=True)]
        for row in warehouse.query(SERIES, [*columns, CHART_POINTS]):
            series[row["source"], row["key"], row["charted"]].append(row)
    return {place: _points(rows, place[2]) for place, rows in series.items()}


def _trace(
    series: Series, start: datetime, span: timedelta, low: float, high: float
) -> SeriesShapes:
    """Scale a series to the chart and build its paths, with gaps where the value was absent."""

    def across(time: datetime) -> float:
        return round((time - start) / span * (WIDTH - TAIL - MARGIN), 1)

    edges = [across(point.time) for point in series.points]
    last = WIDTH - MARGIN if series.is_current else max(across(series.end), edges[-1] + STUB)
    levels = [_y_coordinate(point.value, low, high) for point in series.points]
    steps = list(zip(edges, [*edges[1:], last], levels, strict=True))
    line = area = ""
    for absent, group in groupby(steps, key=lambda step: step[2] is None):
        if not absent:
            run = list(group)
            left, top = run[0][0], run[0][2]
            stairs = "".join(f"V{level:g}H{right:g}" for _, right, level in run)
            line += f"M{left:g} {top:g}{stairs}"
            area += f"M{left:g} {HEIGHT}{stairs}V{HEIGHT}Z"
    dot = (last, levels[-1]) if series.is_current and levels[-1] is not None else None
    return SeriesShapes(line, area, dot, series.style)


def _y_coordinate(value: Any, low: float, high: float) -> float | None:
    """Return a value's y coordinate, or None if it is not a number."""
    if (number := as_number(value)) is None:
        return None
    share = (float(number) - low) / (high - low) if high > low else 0.5
    return round(HEIGHT - MARGIN - share * (HEIGHT - 2 * MARGIN), 1)


def _short_time(moment: datetime, span: timedelta) -> str:
    if span < timedelta(days=1):
        return f"{moment:%H:%M}"
    return f"{moment.day} {moment:%b}" if span < timedelta(days=300) else f"{moment:%b %Y}"


def _points(series: list[Row], name: str) -> list[Point]:
    """Return the field's values since its currency last changed, as older ones do not compare.

    A row changes the field, or its currency, or has no field and adds or removes the whole record.
    """
    points: list[Point] = []
    currency = None
    # At one time, the field's own change comes last, so that it follows that of its currency.
    for row in sorted(series, key=lambda row: (row["observed_at"], row["field"] == name)):
        time, old, new = row["observed_at"], row["old"], row["new"]
        if row["field"] == name:
            points.append(Point(time, new))
            continue
        if row["field"] is None:
            points.append(Point(time, (new or {}).get(name)))
            old, new = ((side or {}).get(currency_column(name)) for side in (old, new))
        # From here on, `old` and `new` are currencies. If another takes over, start again from the
        # latest value, at this time.
        currency = old or currency
        if currency and new not in (None, currency):
            points = [Point(time, each.value) for each in points[-1:]]
    # If two points have the same time, keep the last.
    return list({point.time: point for point in points}.values())
