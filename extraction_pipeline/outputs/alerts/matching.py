"""Find the changes of one visit that match a source's alert rules.

The matching runs in DuckDB, so a visit may have any number of changes. Each rule becomes an SQL
condition: "price fell by 10%" becomes `field = 'price' AND after < before AND percent >= 10`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.snapshot import Row
from extraction_pipeline.history.sql import TIME_WIDTH, json_pointer, position_of
from extraction_pipeline.history.tables.queries import CHANGE_COLUMNS
from extraction_pipeline.outputs.labels import RecordLabel, label_records
from extraction_pipeline.sources import Source, currency_column
from extraction_pipeline.sources.alert_rules import AlertRule

# One visit's changes, without those that an edit of the source file caused. An alert reads them
# from `feed`, which keeps every change as it was first written; `live` leaves out what a replay
# wrote. A trial (`alerts try`) reads them from `changes`, as they stand today. The UNION adds no
# row, only the column `parts`, which a warehouse from before format 3 lacks.
VISIT_CHANGES = """(
    FROM {table} WHERE source = ? AND visit = ? AND {condition} AND cause <> 'definition'
    UNION ALL BY NAME SELECT NULL::JSON AS parts WHERE false
)"""
AS_FIRST_WRITTEN = VISIT_CHANGES.format(table="feed", condition="live")
AS_OF_TODAY = VISIT_CHANGES.format(table="changes", condition="true")
# The records whose value fell below all its earlier ones in the period, in its current currency.
# `internal.states` has each version of a record's values as JSON in `text`, where `aspect` is
# 'record'. A version lasts from `since` to `until`, two texts that start with a time.
LOWS = """
    WITH own AS (
        SELECT key, observed_at, TRY_CAST(new ->> '$' AS DOUBLE) AS after
        FROM {changes} WHERE field = ?
    ), past AS (
        SELECT key, after, observed_at,
            text ->> {amount} AS amount, text ->> {currency} AS currency,
            CAST(left(since, {width}) AS TIMESTAMP) AS began,
            CAST(left(until, {width}) AS TIMESTAMP) AS ended
        FROM internal.states JOIN own USING (key)
        WHERE source = ? AND aspect = 'record' AND began <= observed_at
        QUALIFY currency IS NOT DISTINCT FROM arg_max_null(currency, since) OVER (PARTITION BY key)
    )
    SELECT key, arg_min(amount, TRY_CAST(amount AS DOUBLE)) AS low,
        observed_at - min(began) AS watched
    FROM past
    WHERE began < observed_at AND coalesce(ended > observed_at - to_days(?::INTEGER), true)
    GROUP BY key, after, observed_at HAVING after < min(TRY_CAST(amount AS DOUBLE))
"""
EVER = 100 * 365  # days
# A currency that comes or goes with its price is not a second change.
FOLLOWS_PRICE = "(ends_with(field, '_currency') AND (old IS NULL OR new IS NULL))"
# Rounding undoes the error of floating point, so that a fall of exactly 10% counts as one.
SIZE = "round(abs(after - before), 6)"
PERCENT = "round(100 * abs(after - before) / nullif(abs(before), 0), 6)"
# `known` is the field's last non-null value before the change. `before` is that value as a number,
# or null if the currency changed too, since the two amounts then cannot be compared. `cause` says
# who made the change, such as 'site' or 'repair'.
MATCHES = """
    WITH own AS (
        SELECT {columns}, parts FROM {changes}
    ), vanished AS (
        SELECT key, field, arg_max(old, observed_at) AS value FROM changes
        WHERE source = ? AND observed_at < ? AND kind = 'changed' AND new IS NULL GROUP BY ALL
    ), recalled AS (
        SELECT own.*, coalesce(old, value) AS known FROM own LEFT JOIN vanished USING (key, field)
    ), currencies AS (
        SELECT key AS priced, field AS currency_field, known AS old_currency FROM recalled
        WHERE ends_with(field, '_currency') AND known <> new
    ), compared AS (
        SELECT *, TRY_CAST(new ->> '$' AS DOUBLE) AS after,
            if(old_currency IS NULL, TRY_CAST(known ->> '$' AS DOUBLE), NULL) AS before
        FROM recalled
        LEFT JOIN currencies ON priced = key AND currency_field = field || '_currency'
    ), matched AS (
        SELECT *, CASE {conditions} END AS rule FROM compared
    )
    SELECT rule, {columns}, parts, known, old_currency, {percent} AS percent,
        count(*) OVER (PARTITION BY rule, cause) AS total,
        row_number() OVER (
            PARTITION BY rule, cause ORDER BY {percent} DESC NULLS LAST, key, field
        ) AS place
    FROM matched WHERE rule IS NOT NULL QUALIFY place <= {most} ORDER BY rule, place
"""


@dataclass(frozen=True)
class AlertedVisit:
    """Give access to the changes of one visit that alerts are written about."""

    warehouse: Warehouse
    source: Source
    row: Row  # of `snapshots`; `baseline` is true if its added records raise no alert
    is_trial: bool  # the command `alerts try` is asking, so nothing is sent or stored

    def query(self, sql: str, parameters: Sequence[object] = (), **parts: object) -> list[Row]:
        """Run SQL in which `{changes}` stands for the visit's changes, before any other `?`.

        `{columns}` stands for the columns of the change log, and `parts` fills any other names.
        """
        changes = AS_OF_TODAY if self.is_trial else AS_FIRST_WRITTEN
        sql = sql.format(changes=changes, columns=", ".join(CHANGE_COLUMNS), **parts)
        return self.warehouse.query(sql, [self.source.name, self.row["visit"], *parameters])

    def labels(self, keys: Iterable[str]) -> dict[str, RecordLabel]:
        """Label records, by key, as they were at this visit."""
        position = position_of(self.row["observed_at"], self.row["visit"])
        return labels_at(self.warehouse, self.source, keys, position)


class RuleMatches(NamedTuple):
    """Hold the changes that matched, and the rules whose patterns timed out."""

    rows: list[Row]  # the largest changes of each rule and cause; `rule` is the rule's index
    lows: dict[int, dict[str, Row]]  # by rule and key: the `low` before, and the time `watched`
    too_slow: list[AlertRule]


def matching_changes(visit: AlertedVisit, rules: Sequence[AlertRule], most: int) -> RuleMatches:
    """Find at most this many changes for each rule. A change counts for its first rule only."""
    matches = RuleMatches([], {}, [])
    conditions: list[str] = []
    # These fill the two `?` of `vanished` in MATCHES. Each rule's own follow, in order.
    parameters = [visit.source.name, visit.row["observed_at"]]
    for number, rule in enumerate(rules):
        keys: list[str] = []
        if rule.event == "lowest":
            matches.lows[number] = _lows(visit, rule)
            keys = list(matches.lows[number])
        elif rule.event == "contains":
            try:
                keys = _with_keywords(visit, rule)
            except TimeoutError:
                matches.too_slow.append(rule)
        if found := _condition(rule, keys):
            sql, *own_parameters = found
            conditions.append(f"WHEN {sql} THEN {number}")
            parameters += own_parameters
    if conditions:
        cases = " ".join(conditions)
        matches.rows.extend(
            visit.query(MATCHES, parameters, conditions=cases, percent=PERCENT, most=most)
        )
    return matches


def labels_at(
    warehouse: Warehouse, source: Source, keys: Iterable[str], position: str
) -> dict[str, RecordLabel]:
    """Label a source's records, by key, as they were at this position in the history."""
    records = [(source.name, key) for key in keys]
    labels = label_records(
        warehouse, records, {source.name: source.table.fields}, position=position
    )
    return {key: label for (_, key), label in labels.items()}


def webhook_row(change: Row, label: RecordLabel) -> Row:
    """Return a change as `changes --format jsonl` prints it, with its record's name and link."""
    row = {name: change[name] for name in (*CHANGE_COLUMNS, "parts")}
    row["observed_at"] = row["observed_at"].isoformat()
    return row | {"name": label.name, "url": label.link or None}


def _lows(visit: AlertedVisit, rule: AlertRule) -> dict[str, Row]:
    """Return, by key, the previous low of each record whose value has just fallen below it."""
    field = str(rule.field)
    rows = visit.query(
        LOWS,
        [field, visit.source.name, int(rule.value or EVER)],
        amount=json_pointer(field),
        currency=json_pointer(currency_column(field)),
        width=TIME_WIDTH,
    )
    return {row["key"]: row for row in rows}


def _with_keywords(visit: AlertedVisit, rule: AlertRule) -> list[str]:
    """Return the keys of the records that match the rule's keywords now and did not before."""
    sql = """
        SELECT key, old, if(kind = 'added', new -> {field}, new) AS new FROM {changes}
        WHERE field = ? OR kind = 'added' AND ?
    """

    def fits(value: Any) -> bool:
        return bool(value and rule.keywords and rule.keywords.found_in(_text(value)))

    parameters = [rule.field, not visit.row["baseline"]]
    rows = visit.query(sql, parameters, field=json_pointer(str(rule.field)))
    return [row["key"] for row in rows if fits(row["new"]) and not fits(row["old"])]


def _text(value: Any) -> str:
    parts = value.values() if isinstance(value, dict) else value
    return ", ".join(map(_text, parts)) if isinstance(value, dict | list) else str(value or "")


def _condition(rule: AlertRule, keys: list[str]) -> tuple[Any, ...]:
    """Return a rule's SQL condition followed by its parameters, or () if no change can match.

    `keys` has the records that were already found to match a `contains` or `lowest` rule.
    """
    match rule.event:
        case "contains" | "lowest" if keys:
            sql = "(field = ? OR kind = 'added') AND key IN (SELECT unnest(?::VARCHAR[]))"
            return sql, rule.field, keys
        case "fell" | "rose":
            direction = "<" if rule.event == "fell" else ">"
            size = PERCENT if rule.percent else SIZE
            sql = f"field = ? AND after {direction} before AND {size} >= ?"
            return sql, rule.field, float(rule.value)
        case "below" | "above":
            # Only a crossing counts: the value is past the limit now, and was not before.
            past = "<" if rule.event == "below" else ">"
            sql = f"field = ? AND after {past} ? AND NOT before {past} ?"
            return sql, rule.field, float(rule.value), float(rule.value)
        case "stock":
            # `rule.value` is "true" for "back in stock", and "false" for "out of stock". A value
            # that only returns after a null is no news, so it must differ from the last known one.
            return "field = ? AND (new ->> '$') = ? AND known <> new", rule.field, rule.value
        case "became":
            return "field = ? AND lower(new ->> '$') = lower(?)", rule.field, rule.value
        case "changed" if rule.field:
            return "field = ?", rule.field
        case "changed":
            return (f"kind = 'changed' AND NOT {FOLLOWS_PRICE}",)
        case "added" | "removed":
            return "kind = ?", rule.event
    return ()
