"""A source's changes, worded and charted for the page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from extraction_pipeline.alerts.labels import (
    Fields,
    Label,
    label_records,
    show,
    show_pair,
    show_percent,
    summarize,
)
from extraction_pipeline.history import Warehouse
from extraction_pipeline.reporting.activity import Activity, read_activity, read_series
from extraction_pipeline.reporting.charts import Chart, Point, step_chart
from extraction_pipeline.reporting.health import Health, Row
from extraction_pipeline.sources import currency_column

KINDS = ("changed", "added", "removed")


@dataclass(frozen=True)
class RecordStory:
    """One line: a field's last change, or a record that came or went."""

    label: Label
    time: datetime
    times: int  # how often it happened in the period
    after_repair: bool
    field: str = ""
    old: str = ""
    new: str = ""  # of a whole record, a summary
    percent: str = ""
    chart: Chart | None = None


@dataclass
class Story:
    name: str
    activity: Activity
    entries: dict[str, list[RecordStory]] = field(
        default_factory=lambda: {kind: [] for kind in KINDS}
    )

    def count(self, topic: str) -> int:
        return self.activity.counts.get(topic, 0)

    @property
    def total(self) -> int:
        return sum(map(self.count, KINDS))

    @property
    def repairs(self) -> int:
        return self.activity.repairs[0]["total"] if self.activity.repairs else 0

    def left_out(self, kind: str) -> int:
        return self.count(kind) - sum(entry.times for entry in self.entries[kind])


def read_stories(warehouse: Warehouse, sources: Sequence[Health], since: datetime) -> list[Story]:
    fields = {each.name: each.source.table.fields if each.source else {} for each in sources}
    activities = read_activity(warehouse, list(fields), since)
    rows = [row for activity in activities.values() for row in activity.changes]
    labels = label_records(warehouse, [(row["source"], row["key"]) for row in rows], fields)
    places = [(row["source"], row["key"], row["field"]) for row in rows]
    series = read_series(warehouse, [each for each in places if _is_numeric(each, fields)])
    stories = {name: Story(name, activity) for name, activity in activities.items()}
    ends = {each.name: each.last_good["observed_at"] for each in sources if each.last_good}
    for row, place in zip(rows, places, strict=True):
        source, label = row["source"], labels[place[:2]]
        if row["kind"] == "changed":
            entry = _field_entry(row, label, series.get(place, []), ends.get(source, since))
        else:
            entry = _record_entry(row, label, fields[source])
        stories[source].entries[row["kind"]].append(entry)
    return list(stories.values())


def _is_numeric(place: tuple[str, str, str], fields: Mapping[str, Fields]) -> bool:
    spec = fields[place[0]].get(place[2])
    return spec is not None and spec.datatype.is_numeric and not spec.many


def _record_entry(row: Row, label: Label, fields: Fields) -> RecordStory:
    summary = summarize(row["new"] or row["old"], fields)
    return RecordStory(
        label, row["observed_at"], row["times"], row["cause"] == "repair", new=summary
    )


def _field_entry(row: Row, label: Label, series: list[Row], end: datetime) -> RecordStory:
    name, time = row["field"], row["observed_at"]
    before, after = _currencies(series, name, time, label.currency(name))
    comparable = before == after or not (before and after)
    old, new = show_pair(row["old"], row["new"])
    if series:
        old, new = show(row["old"], before), show(row["new"], after)
    return RecordStory(
        label,
        time,
        row["times"],
        after_repair=row["cause"] == "repair",
        field=name,
        old=old,
        new=new,
        percent=show_percent(row["old"], row["new"]) if series and comparable else "",
        chart=step_chart(_points(series, name), end),
    )


def _currencies(
    series: list[Row], name: str, time: datetime, current: str | None
) -> tuple[str | None, str | None]:
    """A price's currency before and after its change at this time."""
    for row in series:
        if row["field"] == currency_column(name) and row["observed_at"] >= time:
            return row["old"], row["new"] if row["observed_at"] == time else row["old"]
    return current, current


def _points(series: list[Row], name: str) -> list[Point]:
    """The field's values since its currency last changed, as amounts in two do not compare."""
    points, currency = [], None
    for row in sorted(series, key=lambda row: (row["observed_at"], row["field"] == name)):
        if row["field"] == name:
            points.append(Point(row["observed_at"], row["new"]))
        elif row["field"] is None:
            points.append(Point(row["observed_at"], (row["new"] or {}).get(name)))
        else:
            currency = row["old"] or currency
            if currency and row["new"] not in (None, currency):
                points = [Point(row["observed_at"], each.value) for each in points[-1:]]
    # Of two points at one time, the later stands.
    return list({point.time: point for point in points}.values())
