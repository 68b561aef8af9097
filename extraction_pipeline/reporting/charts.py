"""The geometry of a history chart. A value holds until the next change, so the line is steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby
from typing import Any, NamedTuple

from extraction_pipeline.alerts.labels import as_number, show, show_time
from extraction_pipeline.reporting.columns import grouped

WIDTH, HEIGHT, MARGIN = 160, 36, 4
# The newest value has been seen for no time at all, yet its step must show.
TAIL = 10


class Point(NamedTuple):
    time: datetime
    value: Any  # None while the field or the record was absent


@dataclass(frozen=True)
class Chart:
    line: str  # SVG paths
    area: str
    dot: tuple[float, float] | None  # the value now
    low: str
    high: str
    start: str
    description: str


def step_chart(points: Sequence[Point], end: datetime) -> Chart | None:
    """Of points in time order, up to the last good visit."""
    known = {
        float(number): each.value
        for each in points
        if (number := as_number(each.value)) is not None
    }
    if not known:
        return None
    low, high = min(known), max(known)
    lowest, highest, now = (show(grouped(v)) for v in (known[low], known[high], points[-1].value))
    start = points[0].time
    span = max(end, points[-1].time) - start or timedelta(seconds=1)
    edges = [round((each.time - start) / span * (WIDTH - TAIL - MARGIN), 1) for each in points]
    levels = [_level(each.value, low, high) for each in points]
    steps = list(zip(edges, [*edges[1:], WIDTH - MARGIN], levels, strict=True))
    line = area = ""
    for absent, group in groupby(steps, key=lambda step: step[2] is None):
        if not absent:
            run = list(group)
            left, top = run[0][0], run[0][2]
            stairs = "".join(f"V{level:g}H{right:g}" for _, right, level in run)
            line += f"M{left:g} {top:g}{stairs}"
            area += f"M{left:g} {HEIGHT}{stairs}V{HEIGHT}Z"
    return Chart(
        line=line,
        area=area,
        dot=None if levels[-1] is None else (WIDTH - MARGIN, levels[-1]),
        low=lowest,
        high=highest,
        start=_short_time(start, span),
        description=f"Between {lowest} and {highest} since {show_time(start)}; now {now}",
    )


def _level(value: Any, low: float, high: float) -> float | None:
    if (number := as_number(value)) is None:
        return None
    share = (float(number) - low) / (high - low) if high > low else 0.5
    return round(HEIGHT - MARGIN - share * (HEIGHT - 2 * MARGIN), 1)


def _short_time(moment: datetime, span: timedelta) -> str:
    if span < timedelta(days=1):
        return f"{moment:%H:%M}"
    return f"{moment.day} {moment:%b}" if span < timedelta(days=300) else f"{moment:%b %Y}"
