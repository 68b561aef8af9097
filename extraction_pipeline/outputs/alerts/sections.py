"""Find the changes of one visit that match a source's rules.

The matching runs in DuckDB, so a visit may have any number of changes. Throughout, `own` is the SQL
that selects the visit's changes: `LIVE` or `STANDING`.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.sql_moments import TIME_WIDTH
from extraction_pipeline.sources import currency_column
from extraction_pipeline.sources.alert_rules import AlertRule

Row = dict[str, Any]

# The changes of one visit: as first logged by a live visit, or as they stand today.
LIVE = "FROM feed WHERE source = ? AND visit = ? AND live AND cause <> 'definition'"
STANDING = "FROM changes WHERE source = ? AND visit = ? AND cause <> 'definition'"
# The records whose value fell below all its earlier ones in the period, in its current currency.
LOWS = """
    WITH own AS (
        SELECT key, observed_at, TRY_CAST(new ->> '$' AS DOUBLE) AS after
        FROM ({own}) WHERE field = ?
    ), past AS (
        SELECT key, after, observed_at, text ->> ? AS amount, text ->> ? AS currency,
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
# `known` is the value before, looking past a time in which the field was absent. Amounts in two
# currencies do not compare, so then `before` is null.
MATCHES = """
    WITH own AS (
        SELECT key, kind, field, old, new, cause, sequence FROM ({own})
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
    SELECT rule, cause, key, kind, field, old, known, new, old_currency, sequence,
        {percent} AS percent,
        count(*) OVER (PARTITION BY rule, cause) AS total,
        row_number() OVER (
            PARTITION BY rule, cause ORDER BY {percent} DESC NULLS LAST, key, field
        ) AS place
    FROM matched WHERE rule IS NOT NULL QUALIFY place <= {most} ORDER BY rule, place
"""


class RuleMatches(NamedTuple):
    """Hold the changes that matched, and the rules whose patterns timed out."""

    rows: list[Row]  # the largest changes under each rule and cause
    lows: dict[int, dict[str, Row]]  # by rule and key: the `low` before, and the time `watched`
    too_slow: list[AlertRule]


def matching_changes(
    warehouse: Warehouse, source: str, visit: Row, rules: Sequence[AlertRule], own: str, most: int
) -> RuleMatches:
    """Find at most this many changes for each rule. A change goes to the first that it fits."""
    matches = RuleMatches([], {}, [])
    conditions: list[str] = []
    parameters = [source, visit["visit"], source, visit["observed_at"]]
    for number, rule in enumerate(rules):
        keys: list[str] = []
        if rule.event == "lowest":
            matches.lows[number] = _lows(warehouse, source, visit, rule, own)
            keys = list(matches.lows[number])
        elif rule.event == "contains":
            try:
                keys = _with_keywords(warehouse, source, visit, rule, own)
            except TimeoutError:
                matches.too_slow.append(rule)
        if found := _condition(rule, keys):
            conditions.append(f"WHEN {found[0]} THEN {number}")
            parameters += found[1:]
    if conditions:
        sql = MATCHES.format(own=own, conditions=" ".join(conditions), percent=PERCENT, most=most)
        matches.rows.extend(warehouse.query(sql, parameters))
    return matches


def _lows(
    warehouse: Warehouse, source: str, visit: Row, rule: AlertRule, own: str
) -> dict[str, Row]:
    """Return, by key, the previous low of each record whose value has just fallen below it."""
    field = str(rule.field)
    pointers = [_pointer(field), _pointer(currency_column(field))]
    parameters = [source, visit["visit"], field, *pointers, source, int(rule.value or EVER)]
    rows = warehouse.query(LOWS.format(own=own, width=TIME_WIDTH), parameters)
    return {row["key"]: row for row in rows}


def _with_keywords(
    warehouse: Warehouse, source: str, visit: Row, rule: AlertRule, own: str
) -> list[str]:
    """Return the keys of the records that match the rule's keywords now and did not before."""
    sql = f"""
        SELECT key, old, if(kind = 'added', new -> ?, new) AS new FROM ({own})
        WHERE field = ? OR kind = 'added' AND ?
    """
    parameters = [
        _pointer(str(rule.field)),
        source,
        visit["visit"],
        rule.field,
        not visit["baseline"],
    ]

    def fits(value: Any) -> bool:
        return bool(value and rule.keywords and rule.keywords.found_in(_text(value)))

    rows = warehouse.query(sql, parameters)
    return [row["key"] for row in rows if fits(row["new"]) and not fits(row["old"])]


def _text(value: Any) -> str:
    parts = value.values() if isinstance(value, dict) else value
    return ", ".join(map(_text, parts)) if isinstance(value, dict | list) else str(value or "")


def _pointer(name: str) -> str:
    """Return the JSON pointer to a top-level field."""
    return "/" + name.replace("~", "~0").replace("/", "~1")


def _condition(rule: AlertRule, keys: list[str]) -> tuple[Any, ...]:
    """Return a rule's SQL condition and its parameters, or () if it has none."""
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
