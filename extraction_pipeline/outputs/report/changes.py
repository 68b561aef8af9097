"""Select and format the net changes that the report shows, with limits that keep it small."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from extraction_pipeline.common.records import Values
from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.tables.last_seen import MARKED
from extraction_pipeline.outputs.formatting import (
    RecordLabel,
    ShownPart,
    format_pair,
    format_percent,
    label_records,
    shown_parts,
    summarize_record,
)
from extraction_pipeline.outputs.report.charts import Chart, read_series, step_chart
from extraction_pipeline.outputs.report.columns import SourceColumns, read_hints
from extraction_pipeline.outputs.report.health import SourceHealth
from extraction_pipeline.outputs.report.net_changes import (
    SHOWN_CAUSES,
    NetRecordChange,
    Nets,
    Outranked,
)

# Tell when each record was last read, so that no old value is shown as current.
# --------------------------------------------------------------------------------------------------


class Freshness:
    """Look up when a record or a source was last read successfully."""

    def __init__(self, warehouse: Warehouse, sources: Sequence[SourceHealth]) -> None:
        self._sources = {each.name: each for each in sources}
        rows = warehouse.query(MARKED, [list(self._sources)])
        self._marks = {(row["source"], row["key"], row["aspect"]): row["read_at"] for row in rows}

    def last_read(self, source: str, key: str, *, price: bool) -> datetime | None:
        """Return when the record, or its price, was last read. None means that it is current."""
        marked = self._marks.get((source, key, "unpriced")) if price else None
        marked = marked or self._marks.get((source, key, "unseen"))
        if marked or self._sources[source].state in ("ok", "partial"):
            return marked
        return self.last_visit(source)

    def last_visit(self, source: str) -> datetime | None:
        """Return the time of the source's last good visit."""
        good = self._sources[source].last_good
        return good["observed_at"] if good else None


# Select and format the net changes that the report shows, with limits that keep it small.
# --------------------------------------------------------------------------------------------------

NAME_LENGTH = 300
MOST_MOVERS, MOST_RECORDS = 50, 60  # in each list that covers all sources
# The sources share `PAGE_ROWS` rows for their other changes, each within the two bounds.
PAGE_ROWS, MOST_ROWS, FEWEST_ROWS = 400, 50, 3
# The lists can show at most this many of one field's rises, and as many of its falls.
MOST_RANKED = MOST_MOVERS + MOST_ROWS
MOVERS = ("Price drops", "Price rises", "Other numbers")
TURNOVER = ("new", "gone", "back", "back in stock", "sold out")

Place = tuple[str, str, str]  # a source, a key and a field


class RankedChange(NamedTuple):
    """Identify one change that the report may show, with the size and time that rank it."""

    source: str
    key: str
    field: str  # empty for a whole record
    size: float
    at: datetime


@dataclass
class ChangeLine:
    """Hold one line of the report: a field's net change, or a record that came or went."""

    source: str
    key: str
    label: RecordLabel
    time: datetime
    after_repair: bool
    remarks: list[str]
    new: str  # the new value, or a summary for a whole record
    field: str = ""
    old: str = ""
    code: str = ""
    percent: str = ""
    extremes: str = ""
    times: int = 1
    chart: Chart | None = None
    parts: Sequence[ShownPart] = ()  # what differs inside a list, an object or a long text
    is_number: bool = False
    last_read: datetime | None = None  # set if the value may be out of date


class ShownList(NamedTuple):
    """Hold the shown lines of one list, and how many there are in all."""

    lines: list[ChangeLine]
    total: int


class PeriodChanges(NamedTuple):
    """Hold the report's lists of changes."""

    movers: dict[str, ShownList]  # by heading
    turnover: dict[str, ShownList]
    others: dict[str, ShownList]  # by source: the changed values that are not shown above
    tallies: dict[str, Counter[str]]  # by source, then by heading


def read_period_changes(
    warehouse: Warehouse,
    nets: Nets,
    outranked: Iterable[Outranked],
    columns: Mapping[str, SourceColumns],
    freshness: Freshness,
) -> PeriodChanges:
    """Select the changes that the report shows."""
    found: dict[str, list[RankedChange]] = {heading: [] for heading in (*MOVERS, *TURNOVER)}
    tallies: dict[str, Counter[str]] = {source: Counter() for source in nets}
    for source, records in nets.items():
        for key, record in records.items():
            for heading, pick in _headings(source, key, record, columns[source]):
                found[heading].append(pick)
                tallies[source][heading] += 1
    unlisted: Counter[str] = Counter()
    for source, name, direction, count in outranked:
        unlisted[source] += count
        if direction and name in columns[source].ranked:
            tallies[source][_mover_heading(name, direction, columns[source])] += count
    totals = sum(tallies.values(), Counter[str]())
    movers = {each: heapq.nsmallest(MOST_MOVERS, found[each], key=_rank) for each in MOVERS}
    turnover = {
        each: _select_top_changes(found[each], lambda p: p.source, MOST_RECORDS)
        for each in TURNOVER
    }
    shown = {pick[:3] for picks in (*movers.values(), *turnover.values()) for pick in picks}
    moved = {pick[:3]: pick for heading in MOVERS for pick in found[heading]}
    rest = {
        source: list(_other_values(source, nets, columns[source], shown, moved)) for source in nets
    }
    # Divide PAGE_ROWS among the sources that have other changes.
    most = min(max(PAGE_ROWS // max(sum(map(bool, rest.values())), 1), FEWEST_ROWS), MOST_ROWS)
    others = {
        source: _select_top_changes(picks, lambda p: p.field, most)
        for source, picks in rest.items()
    }

    valued = [pick for picks in (*movers.values(), *others.values()) for pick in picks]
    records_shown = [pick[:2] for picks in (valued, *turnover.values()) for pick in picks]
    fields = {source: each.fields for source, each in columns.items()}
    labels = label_records(warehouse, records_shown, fields, NAME_LENGTH)
    charted = [pick[:3] for pick in valued if pick.field in columns[pick.source].numbers]
    series = read_series(warehouse, charted)

    labelled: dict[str, dict[str, RecordLabel]] = defaultdict(dict)
    for (source, key), label in labels.items():
        labelled[source][key] = label
    hints = {
        source: read_hints(warehouse, source, own, columns[source], NAME_LENGTH)
        for source, own in labelled.items()
    }

    def completed(line: ChangeLine, *, is_price: bool) -> ChangeLine:
        line.code = hints[line.source].get(line.key, "")
        if nets[line.source][line.key].presence != "gone":
            line.last_read = freshness.last_read(line.source, line.key, price=is_price)
        return line

    def value_line(pick: RankedChange) -> ChangeLine:
        own = columns[pick.source]
        line = _value_line(pick, nets[pick.source][pick.key], labels[pick[:2]], own)
        line, points = completed(line, is_price=pick.field == own.price), series.get(pick[:3], [])
        if sum(point.value is not None for point in points) > 1:
            end = line.last_read or freshness.last_visit(pick.source) or pick.at
            line.chart = step_chart(points, end, is_current=line.last_read is None)
        return line

    def record_line(pick: RankedChange) -> ChangeLine:
        own = columns[pick.source]
        line = _record_line(pick, nets[pick.source][pick.key], labels[pick[:2]], own)
        line.is_number = bool(own.price)
        return completed(line, is_price=True)

    return PeriodChanges(
        {name: ShownList([*map(value_line, movers[name])], totals[name]) for name in movers},
        {name: ShownList([*map(record_line, turnover[name])], totals[name]) for name in turnover},
        {
            name: ShownList([*map(value_line, others[name])], len(rest[name]) + unlisted[name])
            for name in others
        },
        tallies,
    )


def summary_of(values: Values, columns: SourceColumns) -> str:
    """Summarize a record by its price, or else by a few short values."""
    if name := columns.amount(values):
        amount = values.get(name)
        currency = columns.currency(name, values)
        return "no price" if amount is None else columns.show(name, amount, currency)
    return summarize_record(
        values, {n: c for n, c in columns.fields.items() if n not in columns.codes}
    )


def _headings(
    source: str, key: str, record: NetRecordChange, columns: SourceColumns
) -> Iterator[tuple[str, RankedChange]]:
    """Yield the heading of each list that a record belongs in, with its entry there."""
    for name, ratio in record.moves(columns).items():
        heading = _mover_heading(name, ratio, columns)
        yield heading, RankedChange(source, key, name, abs(ratio), record.fields[name].at)
    if record.news:
        yield record.news, RankedChange(source, key, "", 0, record.at)
    if columns.stock and (stock := record.stock(columns)):
        yield stock, RankedChange(source, key, columns.stock, 0, record.fields[columns.stock].at)


def _mover_heading(name: str, ratio: float, columns: SourceColumns) -> str:
    return MOVERS[int(ratio > 0)] if name == columns.price else MOVERS[2]


def _other_values(
    source: str,
    nets: Nets,
    columns: SourceColumns,
    shown: Container[Place],
    moved: Mapping[Place, RankedChange],
) -> Iterator[RankedChange]:
    """Yield the changed values that are not shown. Those in `moved` are measured already."""
    prices = {currency: price for price, currency in columns.currencies.items()}
    for key, record in nets[source].items():
        for name, net in record.fields.items():
            if (source, key, name) in shown:
                continue
            if pick := moved.get((source, key, name)):
                yield pick
                continue
            # A currency is shown with its price, unless it alone has changed.
            is_own = name not in prices or (net.mixed and prices[name] not in record.fields)
            if net.cause in SHOWN_CAUSES and is_own and (net.old, net.new) != (None, None):
                yield RankedChange(source, key, name, abs(record.ratio(name, columns) or 0), net.at)


def _rank(pick: RankedChange) -> tuple[float, float, str, str]:
    """Return a sort key that puts the largest changes first, and then the newest."""
    return -round(pick.size, 9), -pick.at.timestamp(), pick.source, pick.key


def _select_top_changes(
    picks: Sequence[RankedChange], group: Callable[[RankedChange], Hashable], most: int
) -> list[RankedChange]:
    """Select the largest and newest changes.

    Groups take turns, so that a group with many changes cannot crowd out the others.
    """
    groups = defaultdict(list)
    for pick in picks:
        groups[group(pick)].append(pick)
    best = (heapq.nsmallest(most, each, key=_rank) for each in groups.values())
    turns = sorted((turn, _rank(pick), pick) for each in best for turn, pick in enumerate(each))
    return [pick for *_, pick in turns[:most]]


def _value_line(
    pick: RankedChange, record: NetRecordChange, label: RecordLabel, columns: SourceColumns
) -> ChangeLine:
    """Format the net change of one field."""
    name, net = pick.field, record.fields[pick.field]
    remarks = []
    if record.presence == "gone":
        remarks.append("now gone")
    elif name != columns.stock and columns.is_sold_out(label.values):
        remarks.append("sold out")
    old, new = format_pair(net.old, net.new)
    line = ChangeLine(*pick[:2], label, net.at, net.cause == "repair", remarks, new, name, old)
    line.times = net.times
    line.parts = shown_parts(name, net.old, net.new, columns.fields.get(name))
    if name in columns.numbers:
        currency = record.fields.get(columns.currencies.get(name, ""))
        after = columns.currency(name, label.values)
        before = currency.old if currency and currency.cause in SHOWN_CAUSES else None
        line.old = columns.show(name, net.old, before or after)
        line.new, line.is_number = columns.show(name, net.new, after), True
        if net.repaired_to:
            line.remarks.append(f"now {columns.show(name, net.repaired_to[0], after)}")
        line.after_repair = line.after_repair or net.has_repair
        if not record.currency_net(name, columns):
            line.percent = format_percent(net.old, net.new)
            line.extremes = ", ".join(
                f"{word} {columns.show(name, value)}"
                for word, value in (("low", net.low), ("high", net.high))
                if value not in (None, net.old, net.new)
            )
    return line


def _record_line(
    pick: RankedChange, record: NetRecordChange, label: RecordLabel, columns: SourceColumns
) -> ChangeLine:
    """Format a record that came, went, sold out or came back in stock."""
    remarks = []
    if not pick.field and record.presence == "back" and record.left:
        remarks.append(f"left {record.left.day} {record.left:%b}")
    elif record.presence == "gone" and record.was_new:
        remarks.append("new in this period")
    after_repair = not pick.field and record.presence_cause == "repair"
    summary = summary_of(label.values, columns)
    return ChangeLine(*pick[:2], label, pick.at, after_repair, remarks, summary)
