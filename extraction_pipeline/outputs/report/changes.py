"""Select and format the net changes that the report lists, with limits that keep it small.

The lists of movers have the numbers that changed most, and the lists of turnover have the records
that came, went or changed their stock. Both cover all sources. Each source then has a list of its
other changed values.

A net change is the difference between a value at the period's start and now. `nets` has them by
source and key, and a `pick` is a `RankedChange`, which competes for a place in a list.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from typing import NamedTuple

from extraction_pipeline.common.records import Values
from extraction_pipeline.history import Warehouse
from extraction_pipeline.outputs.labels import RecordLabel, label_records, summarize_record
from extraction_pipeline.outputs.report.charts import Chart, read_series, step_chart
from extraction_pipeline.outputs.report.columns import SourceColumns, read_hints
from extraction_pipeline.outputs.report.health import Freshness
from extraction_pipeline.outputs.report.net_changes import (
    SHOWN_CAUSES,
    NetRecordChange,
    Nets,
    Outranked,
)
from extraction_pipeline.outputs.wording import ShownPart, word_change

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
    size: float  # the relative change without its sign, or 0 if it is not of a number
    at: datetime

    @property
    def place(self) -> Place:
        """Return the source, key and field."""
        return self.source, self.key, self.field


@dataclass
class ChangeLine:
    """Hold one line of the report: a field's net change, or a record that came or went."""

    source: str
    key: str
    label: RecordLabel
    code: str  # what tells the record from others of its name
    time: datetime
    remarks: list[str]
    after_repair: bool = False
    new: str = ""  # the new value, or a summary for a whole record
    field: str = ""
    old: str = ""
    percent: str = ""
    extremes: str = ""  # such as "low 20", if the value went beyond both `old` and `new`
    times: int = 1  # how often it changed in the period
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
    """Select and format the changes that the report shows.

    `nets` has the net changes that were read, and `outranked` counts those that were too small to
    be read.
    """
    found: dict[str, list[RankedChange]] = {heading: [] for heading in (*MOVERS, *TURNOVER)}
    tallies: dict[str, Counter[str]] = {source: Counter() for source in nets}
    for source, records in nets.items():
        for key, record in records.items():
            for heading, pick in _headings(source, key, record, columns[source]):
                found[heading].append(pick)
                tallies[source][heading] += 1
    # The changes that were not read still count in the totals. `direction` is 1 for a rise, -1 for
    # a fall and otherwise 0.
    unlisted: Counter[str] = Counter()
    for source, name, direction, count in outranked:
        unlisted[source] += count
        if direction and name in columns[source].ranked:
            tallies[source][_mover_heading(name, direction, columns[source])] += count
    totals = sum(tallies.values(), Counter[str]())

    movers = {each: heapq.nsmallest(MOST_MOVERS, found[each], key=_rank) for each in MOVERS}
    turnover = {each: _take_turns(found[each], "source", MOST_RECORDS) for each in TURNOVER}
    shown = {pick.place for pick in chain(*movers.values(), *turnover.values())}
    # `rest` has each source's remaining changes, and `others` those that fit its share of the rows.
    rest = {name: list(_other_values(name, nets, columns[name], shown)) for name in nets}
    share = PAGE_ROWS // max(sum(map(bool, rest.values())), 1)
    most = min(max(share, FEWEST_ROWS), MOST_ROWS)
    others = {source: _take_turns(picks, "field", most) for source, picks in rest.items()}

    value_picks = [*chain(*movers.values(), *others.values())]
    record_picks = [*chain(*turnover.values())]
    writer = _LineWriter(warehouse, nets, columns, freshness, value_picks, record_picks)
    return PeriodChanges(
        {name: ShownList([*map(writer.value, movers[name])], totals[name]) for name in movers},
        {name: ShownList([*map(writer.record, turnover[name])], totals[name]) for name in turnover},
        {
            name: ShownList([*map(writer.value, others[name])], len(rest[name]) + unlisted[name])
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
    # `news` is "new", "gone" or "back", which are also the headings.
    if record.news:
        yield record.news, RankedChange(source, key, "", 0, record.at)
    if columns.stock and (stock := record.stock(columns)):
        yield stock, RankedChange(source, key, columns.stock, 0, record.fields[columns.stock].at)


def _mover_heading(name: str, ratio: float, columns: SourceColumns) -> str:
    drops, rises, other_numbers = MOVERS
    if name != columns.price:
        return other_numbers
    return rises if ratio > 0 else drops


def _other_values(
    source: str, nets: Nets, columns: SourceColumns, shown: Container[Place]
) -> Iterator[RankedChange]:
    """Yield a source's changed values that are not in the lists of all sources."""
    price_of_currency = {currency: price for price, currency in columns.currencies.items()}
    for key, record in nets[source].items():
        for name, net in record.fields.items():
            if (source, key, name) in shown or net.cause not in SHOWN_CAUSES:
                continue
            # A currency is shown with its price. It gets a line only if it went from one currency
            # to another (`mixed`), and the amount did not change.
            has_own_line = name not in price_of_currency or (
                net.mixed and price_of_currency[name] not in record.fields
            )
            if has_own_line and (net.old, net.new) != (None, None):
                yield RankedChange(source, key, name, abs(record.ratio(name, columns) or 0), net.at)


def _rank(pick: RankedChange) -> tuple[float, float, str, str]:
    """Return a sort key that puts the largest changes first, and then the newest."""
    return -round(pick.size, 9), -pick.at.timestamp(), pick.source, pick.key


def _take_turns(picks: Sequence[RankedChange], group_by: str, most: int) -> list[RankedChange]:
    """Select the largest and newest changes, grouped by their "source" or by their "field".

    The groups take turns, so that one with many changes cannot crowd out the others.
    """
    groups = defaultdict(list)
    for pick in picks:
        groups[getattr(pick, group_by)].append(pick)
    best = (heapq.nsmallest(most, each, key=_rank) for each in groups.values())
    turns = sorted((turn, _rank(pick), pick) for each in best for turn, pick in enumerate(each))
    return [pick for *_, pick in turns[:most]]


class _LineWriter:
    """Format the selected changes, after looking up the labels and histories of all at once."""

    def __init__(
        self,
        warehouse: Warehouse,
        nets: Nets,
        columns: Mapping[str, SourceColumns],
        freshness: Freshness,
        values: Sequence[RankedChange],
        records: Sequence[RankedChange],
    ) -> None:
        self._nets, self._columns, self._freshness = nets, columns, freshness
        shown = [(pick.source, pick.key) for pick in (*values, *records)]
        fields = {source: each.fields for source, each in columns.items()}
        self._labels: dict[str, dict[str, RecordLabel]] = defaultdict(dict)
        for (source, key), label in label_records(warehouse, shown, fields, NAME_LENGTH).items():
            self._labels[source][key] = label
        self._hints = {
            source: read_hints(warehouse, source, labels, columns[source], NAME_LENGTH)
            for source, labels in self._labels.items()
        }
        charted = [pick.place for pick in values if pick.field in columns[pick.source].numbers]
        self._series = read_series(warehouse, charted)

    def value(self, pick: RankedChange) -> ChangeLine:
        """Format the net change of one field, with a chart if it is a number."""
        name, columns = pick.field, self._columns[pick.source]
        record = self._nets[pick.source][pick.key]
        net = record.fields[name]
        line = self._line(pick, is_price=name == columns.price)
        if record.presence == "gone":
            line.remarks.append("now gone")
        elif name != columns.stock and columns.is_sold_out(line.label.values):
            line.remarks.append("sold out")
        currency = columns.currency(name, line.label.values)
        currency_change = record.fields.get(columns.currencies.get(name, ""))
        is_shown = currency_change and currency_change.cause in SHOWN_CAUSES
        old_currency = currency_change.old if currency_change and is_shown else None
        line.field, line.old, line.new, percent, line.parts = word_change(
            name, net.old, net.new, columns.fields, currency, old_currency, separators=True
        )
        line.times, line.is_number = net.times, name in columns.numbers
        line.after_repair = net.cause == "repair" or net.has_repair
        # A repair changed the value after the site did. What it is now comes in a tuple of one
        # item, because it can itself be None.
        if net.repaired_to:
            line.remarks.append(f"now {columns.show(name, net.repaired_to[0], currency)}")
        # Amounts in two currencies have no percentage, low or high.
        if line.is_number and not record.currency_net(name, columns):
            line.percent = percent
            line.extremes = ", ".join(
                f"{word} {columns.show(name, value)}"
                for word, value in (("low", net.low), ("high", net.high))
                if value not in (None, net.old, net.new)
            )
        points = self._series.get(pick.place, [])
        if sum(point.value is not None for point in points) > 1:
            end = line.last_read or self._freshness.last_visit(pick.source) or pick.at
            line.chart = step_chart(points, end, is_current=line.last_read is None)
        return line

    def record(self, pick: RankedChange) -> ChangeLine:
        """Format a record that came, went, sold out or came back in stock."""
        columns, record = self._columns[pick.source], self._nets[pick.source][pick.key]
        line = self._line(pick, is_price=True)
        # A pick with no field is a record that came or went. One with a field is a change of stock.
        if not pick.field and record.presence == "back" and record.left:
            line.remarks.append(f"left {record.left.day} {record.left:%b}")
        elif record.presence == "gone" and record.was_new:
            line.remarks.append("new in this period")
        line.after_repair = not pick.field and record.presence_cause == "repair"
        line.new, line.is_number = summary_of(line.label.values, columns), bool(columns.price)
        return line

    def _line(self, pick: RankedChange, *, is_price: bool) -> ChangeLine:
        """Begin a line with what names its record, and with when that was last read.

        If the line may show a price (`is_price`), the time is when that price was last read.
        """
        source, key = pick.source, pick.key
        hint = self._hints[source].get(key, "")
        line = ChangeLine(source, key, self._labels[source][key], hint, pick.at, remarks=[])
        if self._nets[source][key].presence != "gone":
            line.last_read = self._freshness.last_read(source, key, price=is_price)
        return line
