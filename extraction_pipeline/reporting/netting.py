"""A period's changes, netted: where each record stood at its start, and where it stands now."""

import math
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.queries import Query, period_query
from extraction_pipeline.records import Values
from extraction_pipeline.reporting.columns import SourceColumns

# The other causes are the pipeline's own doing. A repair's change is shown, with a warning.
SHOWN_CAUSES = ("site", "repair")
# The period without first visits, after the last earlier removal of each record that it adds.
NEWS = """
    WITH news AS (
        FROM ({period}) ANTI JOIN (FROM snapshots WHERE version = 1) USING (source, visit)
    ), earlier AS (
        FROM changes SEMI JOIN (FROM news WHERE kind = 'added') USING (source, key)
        WHERE kind = 'removed' AND observed_at < $2
        QUALIFY row_number() OVER (PARTITION BY source, key ORDER BY observed_at DESC) = 1
    )
    SELECT source, key, kind, field, old, new, observed_at, cause
    FROM (FROM earlier UNION ALL FROM news) ORDER BY observed_at, visit, sequence
"""

Presence = Literal["new", "gone", "back"]
Stock = Literal["back in stock", "sold out"]


class FieldNet(Struct, gc=False):
    """The last run of a field's changes that have one cause."""

    cause: str
    old: Any
    new: Any = None
    low: Any = None  # of a number or a flag
    high: Any = None
    times: int = 0
    at: datetime = datetime.min
    mixed: bool = False  # it has had two values, not counting none

    def add(self, old: Any, new: Any, at: datetime, *, is_ordered: bool) -> None:
        if self.old is None:
            self.old = old
        self.new, self.at = new, at
        self.times += 1
        self.mixed = self.mixed or (None not in (self.old, new) and self.old != new)
        for value in (old, new) if is_ordered else ():
            if (number := _number(value)) is not None:
                if self.low is None or number < float(self.low):
                    self.low = value
                if self.high is None or number > float(self.high):
                    self.high = value


class RecordNet(Struct):
    fields: dict[str, FieldNet] = {}
    presence: Presence | None = None
    presence_cause: str = "site"
    at: datetime = datetime.min  # when it came or went
    left: datetime | None = None  # when it was last removed
    last_values: Values = {}  # and what it had then
    was_new: bool = False

    def currency_net(self, name: str, columns: SourceColumns) -> FieldNet | None:
        """Only if the site has changed the price's currency."""
        net = self.fields.get(columns.currencies.get(name, ""))
        return net if net and net.mixed and net.cause in SHOWN_CAUSES else None

    def ratio(self, name: str, columns: SourceColumns) -> float | None:
        """A number's net change as a share of where it began. Two currencies do not compare."""
        net = self.fields[name]
        before, after = _number(net.old), _number(net.new)
        if not before or after is None or self.currency_net(name, columns):
            return None
        return (after - before) / abs(before) if name in columns.numbers else None

    def moves(self, columns: SourceColumns) -> dict[str, float]:
        """The ratios that make it a mover."""
        if self.presence == "gone":
            return {}
        own = (n for n in columns.ranked if n in self.fields and self.fields[n].cause == "site")
        return {name: ratio for name in own if (ratio := self.ratio(name, columns))}

    def stock(self, columns: SourceColumns) -> Stock | None:
        net = self.fields.get(columns.stock or "")
        if not net or net.cause != "site" or net.low == net.high or net.new is None:
            return None
        if self.presence in ("gone", "back"):
            return None
        return "back in stock" if net.new else "sold out"

    @property
    def news(self) -> Presence | None:
        return self.presence if self.presence_cause in SHOWN_CAUSES else None


Nets = dict[str, dict[str, RecordNet]]  # by source and key


def read_nets(warehouse: Warehouse, columns: Mapping[str, SourceColumns], since: datetime) -> Nets:
    period, parameters = period_query(list(columns), since)
    nets: Nets = {source: {} for source in columns}
    ordered = {source: {*each.numbers, each.stock} for source, each in columns.items()}
    for row in warehouse.stream(Query(NEWS.format(period=period), parameters)):
        source, at, cause = row["source"], row["observed_at"], row["cause"]
        if (record := nets[source].get(row["key"])) is None:
            record = nets[source][row["key"]] = RecordNet()
        if row["kind"] == "changed":
            changes = [(row["field"], row["old"], row["new"])]
        elif row["kind"] == "removed":
            record.presence, record.presence_cause, record.at = "gone", cause, at
            record.left, record.last_values, changes = at, row["old"], []
        else:
            record.presence = "back" if record.left else "new"
            record.presence_cause, record.at = cause, at
            record.was_new = record.was_new or not record.left
            changes = _differences(record.last_values, row["new"]) if record.left else []
        for name, old, new in changes:
            if (net := record.fields.get(name)) is None or net.cause != cause:
                net = record.fields[name] = FieldNet(cause, old)
            net.add(old, new, at, is_ordered=name in ordered[source])
    return nets


def _differences(before: Values, after: Values) -> list[tuple[str, Any, Any]]:
    pairs = ((name, before.get(name), after.get(name)) for name in before | after)
    return [(name, old, new) for name, old, new in pairs if old != new]


def _number(value: Any) -> float | None:
    """A field that was retyped has values of other kinds in its past."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None
