"""Read the value histories that the charts draw."""

from collections import defaultdict
from collections.abc import Sequence

from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.snapshot import Row
from extraction_pipeline.outputs.report.charts import Point
from extraction_pipeline.sources import currency_column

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


def read_series(warehouse: Warehouse, charted: Sequence[Charted]) -> dict[Charted, list[Point]]:
    """Return the latest values of each field, oldest first, even from before the period."""
    series: dict[Charted, list[Row]] = defaultdict(list)
    if charted:
        columns = [list(column) for column in zip(*set(charted), strict=True)]
        for row in warehouse.query(SERIES, [*columns, CHART_POINTS]):
            series[row["source"], row["key"], row["charted"]].append(row)
    return {place: _points(rows, place[2]) for place, rows in series.items()}


def _points(series: list[Row], name: str) -> list[Point]:
    """Return the field's values since its currency last changed, as older ones do not compare."""
    points: list[Point] = []
    currency = None
    for row in sorted(series, key=lambda row: (row["observed_at"], row["field"] == name)):
        time, old, new = row["observed_at"], row["old"], row["new"]
        if row["field"] == name:
            points.append(Point(time, new))
            continue
        if row["field"] is None:
            points.append(Point(time, (new or {}).get(name)))
            old, new = ((side or {}).get(currency_column(name)) for side in (old, new))
        currency = old or currency
        if currency and new not in (None, currency):
            points = [Point(time, each.value) for each in points[-1:]]
    # Of two points at one time, the later stands.
    return list({point.time: point for point in points}.values())
