"""Reduce a period's changes to net changes: each record's values at its start and now.

A price that went from 30 to 20 to 25 in the period is one net change, from 30 to 25, with a low of
20. A record that was removed and added again is "back". `changes.py` chooses which net changes the
report lists.

A change's `cause` says who made it: "site", "repair", or another act of the pipeline or the user.
"""

import math
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from extraction_pipeline.common.records import Values
from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.snapshot import Row
from extraction_pipeline.history.tables.queries import Query, period_query
from extraction_pipeline.outputs.report.columns import SourceColumns

# The other causes are the pipeline's own doing. A repair's change is shown, with a warning.
SHOWN_CAUSES = ("site", "repair")
# The period's changes, except those of a source's first visit. For each record that the period
# adds, its last earlier removal is included too, which shows that it is back and not new.
# The records in OUTRANKED are left out. In their place comes one row with a `count` for each
# source, field and direction. $1 is the sources, and $2 the period's start.
NEWS = """
    WITH news AS (
        FROM ({period}) ANTI JOIN (FROM snapshots WHERE version = 1) USING (source, visit)
    ), earlier AS (
        FROM changes SEMI JOIN (FROM news WHERE kind = 'added') USING (source, key)
        WHERE kind = 'removed' AND observed_at < $2
        QUALIFY row_number() OVER (PARTITION BY source, key ORDER BY observed_at DESC) = 1
    ), outranked AS ({outranked})
    SELECT source, key, kind, field, old, new, observed_at, cause, direction, count FROM (
        FROM (FROM earlier UNION ALL FROM news) ANTI JOIN outranked USING (source, key)
        UNION ALL BY NAME
        SELECT source, field, direction, count(*) AS count FROM outranked GROUP BY ALL
    ) ORDER BY observed_at, visit, sequence
"""
# The changed fields of the records that no list has room for. Such a record's only changes are the
# site's, from one non-null value to another. In each changed field, at least $6 other records rank
# higher: they moved further in the same direction, or as far but later. $3, $4 and $5 list the
# source and name of each field that may be left out like this, and whether it is a number. A
# record is also kept if a field has two changes at one time, since their order is then not known.
OUTRANKED = """
    WITH nets AS (
        SELECT source, key, field, max(observed_at) AS newest,
            bool_and(cause = 'site' AND old IS NOT NULL AND new IS NOT NULL) AS is_plain,
            TRY_CAST(arg_min(old, observed_at) ->> '$' AS DOUBLE) AS before,
            TRY_CAST(arg_max(new, observed_at) ->> '$' AS DOUBLE) AS after,
            count(DISTINCT observed_at) = count(*) AS is_ordered
        FROM news WHERE $6 IS NOT NULL GROUP BY source, key, field
    ), measured AS (
        SELECT *, coalesce(if(is_number, (after - before) / nullif(abs(before), 0), 0), 0) AS ratio
        FROM nets LEFT JOIN (
            SELECT unnest($3::VARCHAR[]) AS source, unnest($4::VARCHAR[]) AS field,
                unnest($5::BOOLEAN[]) AS is_number
        ) USING (source, field)
    ), plain AS (
        FROM measured ANTI JOIN (
            FROM measured
            WHERE is_number IS NULL OR NOT (is_plain AND is_ordered AND isfinite(ratio))
        ) USING (source, key)
    )
    SELECT source, key, field, sign(ratio) AS direction FROM plain ANTI JOIN (
        FROM plain QUALIFY $6 >= row_number() OVER (
            PARTITION BY source, field, sign(ratio)
            ORDER BY round(abs(ratio), 9) DESC, newest DESC, key
        )
    ) USING (source, key)
"""
# Until a visit is complete, a record on a page that was never read before may have been there all
# along, so it is not reported as new. `early` has the visits in which that can happen: from the
# second up to the first complete one, but of incomplete ones only the second and third. The rows of
# `internal.states` with the aspect 'page' say, in `text`, which page a record is on `since` which
# visit. So this selects the records of the pages that such a visit was the first to read.
FOUND_LATE = """
    WITH early AS (
        SELECT source, position, observed_at FROM (
            SELECT *, row_number() OVER earlier AS number,
                count(*) FILTER (status = 'complete') OVER earlier AS complete
            FROM internal.snapshots
            WHERE source IN (SELECT unnest($1::VARCHAR[])) AND status <> 'failed'
            WINDOW earlier AS (PARTITION BY source ORDER BY position)
        )
        WHERE number > 1 AND observed_at >= $2
            AND if(status = 'complete', complete = 1, complete = 0 AND number <= 3)
    )
    SELECT source, key, observed_at FROM (
        SELECT source, key, since AS position FROM internal.states SEMI JOIN early USING (source)
        WHERE aspect = 'page' QUALIFY since = min(since) OVER (PARTITION BY source, text)
    ) JOIN early USING (source, position)
"""

Presence = Literal["new", "gone", "back"]
Stock = Literal["back in stock", "sold out"]


class NetFieldChange(Struct, gc=False):
    """Sum up a field's latest consecutive changes that have one cause.

    If a repair follows the site's changes to a number, it is noted beside them. Starting again from
    the repair would hide what the site did.
    """

    cause: str
    old: Any
    new: Any = None
    low: Any = None  # of a number
    high: Any = None
    lowest: float = math.inf  # `low` and `high` as floats, for comparing
    highest: float = -math.inf
    times: int = 0
    at: datetime = datetime.min
    mixed: bool = False  # it has had two different non-null values
    # For the stock column: whether any of its values in the period meant the one, or the other.
    said_in_stock: bool = False
    said_sold_out: bool = False
    has_repair: bool = False  # a repair changed the value after the site had
    # The value now, if a repair gave it. It is in a tuple, because the value can itself be None.
    repaired_to: tuple[Any] | None = None

    def add(self, old: Any, new: Any, at: datetime, *, is_ordered: bool) -> None:
        """Add one change. With `is_ordered`, also track the lowest and highest values."""
        # `old` is the first value that is not null, so that a price that appears can still move.
        if self.old is None:
            self.old = old
        self.new, self.at, self.repaired_to = new, at, None
        self.times += 1
        self.mixed = self.mixed or (None not in (self.old, new) and self.old != new)
        if not is_ordered:
            return
        # After the first change, `old` is the `new` of the one before.
        for value in (old, new) if self.times == 1 else (new,):
            if (number := _number(value)) is None:
                continue
            if number < self.lowest:
                self.low, self.lowest = value, number
            if number > self.highest:
                self.high, self.highest = value, number


class NetRecordChange(Struct, gc=False):
    """Sum up one record's period: its fields' net changes, and whether it came or went."""

    fields: dict[str, NetFieldChange] = {}
    presence: Presence | None = None
    presence_cause: str = "site"
    at: datetime = datetime.min  # when it came or went
    left: datetime | None = None  # when it was last removed
    last_values: Values = {}  # its values when it was last removed
    was_new: bool = False  # it first appeared in this period, even if it is gone again

    def currency_net(self, name: str, columns: SourceColumns) -> NetFieldChange | None:
        """Return the net change of a price's currency, if it went from one currency to another."""
        net = self.fields.get(columns.currencies.get(name, ""))
        return net if net and net.mixed and net.cause in SHOWN_CAUSES else None

    def ratio(self, name: str, columns: SourceColumns) -> float | None:
        """Return a number's net change as a share of its first value.

        Return None if the currency changed, because such amounts do not compare.
        """
        net = self.fields[name]
        before, after = _number(net.old), _number(net.new)
        if not before or after is None or self.currency_net(name, columns):
            return None
        return (after - before) / abs(before) if name in columns.numbers else None

    def moves(self, columns: SourceColumns) -> dict[str, float]:
        """Return the relative change of each ranked column that the site changed."""
        if self.presence == "gone":
            return {}
        own = (n for n in columns.ranked if n in self.fields and self.fields[n].cause == "site")
        return {name: ratio for name in own if (ratio := self.ratio(name, columns))}

    def stock(self, columns: SourceColumns) -> Stock | None:
        """Return "back in stock" or "sold out" if the site changed the record's availability.

        It must have been both in stock and sold out in the period, and its last value decides. A
        record that is gone or back is reported as that instead.
        """
        net = self.fields.get(columns.stock or "")
        if not (net and net.cause == "site" and net.said_in_stock and net.said_sold_out):
            return None
        in_stock = columns.in_stock(net.new)
        if in_stock is None or self.presence in ("gone", "back"):
            return None
        return "back in stock" if in_stock else "sold out"

    def note_change(self, name: str, old: Any, new: Any, row: Row, columns: SourceColumns) -> None:
        """Add one change of a field, whose time and cause are those of this row of the log."""
        net = self.fields.get(name)
        is_number = name in columns.numbers
        if net and is_number and (net.cause, row["cause"]) == ("site", "repair"):
            net.has_repair, net.repaired_to = True, (new,)
            return
        if net is None or net.cause != row["cause"]:
            net = self.fields[name] = NetFieldChange(row["cause"], old)
        net.add(old, new, row["observed_at"], is_ordered=is_number)
        if name == columns.stock:
            in_stock = {columns.in_stock(old), columns.in_stock(new)}
            net.said_in_stock |= True in in_stock
            net.said_sold_out |= False in in_stock

    @property
    def news(self) -> Presence | None:
        """Return "new", "gone" or "back", unless the report hides changes of this cause."""
        return self.presence if self.presence_cause in SHOWN_CAUSES else None


Nets = dict[str, dict[str, NetRecordChange]]  # by source and key


class Outranked(NamedTuple):
    """Count the net changes of one field that were too small or too old to be read."""

    source: str
    field: str
    direction: int  # 1 for a rise, -1 for a fall, and otherwise 0
    records: int


def read_net_changes(
    warehouse: Warehouse,
    columns: Mapping[str, SourceColumns],
    since: datetime,
    most: int | None = None,
) -> tuple[Nets, list[Outranked]]:
    """Compute the net changes from `since` on, by source and key.

    With `most`, the plain changes that rank below so many others of their kind are only counted.
    """
    period, parameters = period_query(list(columns), since)
    nets: Nets = {source: {} for source in columns}
    # Records that were first seen after the first visit, but may have been there all along.
    late = {tuple(row.values()) for row in warehouse.query(FOUND_LATE, parameters)}
    # Each change of the stock column is needed, to tell what sold out or came back.
    plain = [
        (source, name, name in own.numbers)
        for source, own in columns.items()
        for name in own.fields
        if name != own.stock
    ]
    # OUTRANKED's $3 to $6: the three columns of `plain`, each as a list, and then `most`.
    ranking = [*([each[part] for each in plain] for part in range(3)), most]
    query = Query(NEWS.format(period=period, outranked=OUTRANKED), [*parameters, *ranking])
    outranked = []
    for row in warehouse.stream(query):
        if row["count"]:
            outranked.append(Outranked(row["source"], row["field"], row["direction"], row["count"]))
            continue
        source, at, cause = row["source"], row["observed_at"], row["cause"]
        if late and row["kind"] == "added" and (source, row["key"], at) in late:
            continue
        if (record := nets[source].get(row["key"])) is None:
            record = nets[source][row["key"]] = NetRecordChange()
        if row["kind"] == "changed":
            changes = [(row["field"], row["old"], row["new"])]
        elif row["kind"] == "removed":
            record.presence, record.presence_cause, record.at = "gone", cause, at
            record.left, record.last_values, changes = at, row["old"], []
        else:
            # The record was added. If it is back, what differs from when it left counts as changed.
            record.presence = "back" if record.left else "new"
            record.presence_cause, record.at = cause, at
            record.was_new = record.was_new or not record.left
            changes = _differences(record.last_values, row["new"]) if record.left else []
        for name, old, new in changes:
            record.note_change(name, old, new, row, columns[source])
    return nets, outranked


def _differences(before: Values, after: Values) -> list[tuple[str, Any, Any]]:
    pairs = ((name, before.get(name), after.get(name)) for name in before | after)
    return [(name, old, new) for name, old, new in pairs if old != new]


def _number(value: Any) -> float | None:
    """Return the value as a finite float, or None.

    A field whose type was changed has values of other types in its history.
    """
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None
