"""The changes of one visit that a source's rules match. DuckDB does it, so any number is fine."""

from collections.abc import Sequence
from typing import Any

from extraction_pipeline.alerts.digest import MAX_ITEMS
from extraction_pipeline.history import Warehouse
from extraction_pipeline.sources.alert_rules import AlertRule

Row = dict[str, Any]

# A currency that comes or goes with its price is not a second change.
FOLLOWS_PRICE = "(ends_with(field, '_currency') AND (old IS NULL OR new IS NULL))"
# Rounding undoes the error of floating point, so that a fall of exactly 10% counts as one.
SIZE = "round(abs(after - before), 6)"
PERCENT = "round(100 * abs(after - before) / nullif(abs(before), 0), 6)"
# `known` is the value before, looking past a time in which the field was absent. Amounts in two
# currencies do not compare, so then `before` is null.
MATCHES = """
    WITH own AS (
        SELECT key, kind, field, old, new, cause FROM feed
        WHERE source = ? AND visit = ? AND live AND cause <> 'definition'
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
    SELECT rule, cause, key, kind, field, old, known, new, old_currency,
        count(*) OVER (PARTITION BY rule, cause) AS total,
        row_number() OVER (
            PARTITION BY rule, cause ORDER BY {percent} DESC NULLS LAST, key, field
        ) AS place
    FROM matched WHERE rule IS NOT NULL QUALIFY place <= {most} ORDER BY rule, place
"""


def matching_changes(
    warehouse: Warehouse, source: str, visit: Row, rules: Sequence[AlertRule]
) -> list[Row]:
    """The largest changes under each rule and cause. A change goes to the first rule it fits."""
    conditions: list[str] = []
    parameters = [source, visit["visit"], source, visit["observed_at"]]
    for number, rule in enumerate(rules):
        if found := _condition(rule):
            conditions.append(f"WHEN {found[0]} THEN {number}")
            parameters += found[1:]
    if not conditions:
        return []
    sql = MATCHES.format(conditions=" ".join(conditions), percent=PERCENT, most=MAX_ITEMS)
    return warehouse.query(sql, parameters)


def _condition(rule: AlertRule) -> tuple[Any, ...]:
    """SQL and its parameters; nothing for a rule that is not about changes."""
    match rule.event:
        case "fell" | "rose":
            direction = "<" if rule.event == "fell" else ">"
            size = PERCENT if rule.percent else SIZE
            sql = f"field = ? AND after {direction} before AND {size} >= ?"
            return sql, rule.field, float(rule.value)
        case "below" | "above":
            past = "<" if rule.event == "below" else ">"
            sql = f"field = ? AND after {past} ? AND NOT before {past} ?"
            return sql, rule.field, float(rule.value), float(rule.value)
        case "stock":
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
