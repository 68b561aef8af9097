"""Find the changes and rival offers that match a source's rules, and list them in a digest."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.layout import TableLayout
from extraction_pipeline.history.sql import TIME_WIDTH, position_after, position_of
from extraction_pipeline.history.tables.queries import CHANGE_COLUMNS, layouts_query
from extraction_pipeline.outputs.alerts.delivery import may_take_data
from extraction_pipeline.outputs.alerts.digest import (
    MAX_CHANGES,
    MAX_ITEMS,
    MessageWriter,
    Section,
    safe_link,
)
from extraction_pipeline.outputs.formatting import (
    Fields,
    RecordLabel,
    as_percent,
    clip,
    format_count,
    format_pair,
    format_percent,
    format_value,
    labels_at,
    shown_parts,
    summarize_record,
    web_link,
)
from extraction_pipeline.sources import Source, currency_column
from extraction_pipeline.sources.alert_rules import NUMERIC_EVENTS, AlertRule

if TYPE_CHECKING:
    from extraction_pipeline.history.comparison import ComparedOffer

# Find the changes of one visit that match a source's rules.
# --------------------------------------------------------------------------------------------------
# The matching runs in DuckDB, so a visit may have any number of changes. Throughout, `own` is the
# SQL that selects the visit's changes: `LIVE` or `STANDING`.

Row = dict[str, Any]

# One visit's changes: as first written to the change feed, or as the change log has them today.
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
# `known` is the field's last non-null value before the change. `before` is that value as a number,
# or null if the currency changed too, since the two amounts then cannot be compared.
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
    """Find at most this many changes for each rule. A change counts for its first rule only.

    `own` is the SQL that selects the visit's changes: `LIVE` or `STANDING`.
    """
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


# Build the sections of a digest for one successful visit.
# --------------------------------------------------------------------------------------------------

MESSAGE_LENGTH = 400
DOUBTED = "differs after the repair, so check the page"
# A repair that follows the user's own edit of the field is not reported.
REPAIRS = """
    SELECT field, min(why) AS why FROM repairs
    ANTI JOIN (FROM changes WHERE cause = 'definition') USING (source, visit, field)
    WHERE source = ? AND visit = ?
    GROUP BY field ORDER BY field
"""


def change_sections(
    warehouse: Warehouse,
    source: Source,
    visit: Row,
    rules: Sequence[AlertRule],
    wording: MessageWriter,
    own: str,
) -> list[Section]:
    """Return a section for each rule that matched, then the repairs and their changes."""
    if visit["baseline"]:
        rules = [rule for rule in rules if rule.event != "added"]
    alerts = source.options.alerts
    wants_data = bool(alerts and any(map(may_take_data, alerts.to)))
    most = MAX_CHANGES if wants_data else MAX_ITEMS
    rows, lows, too_slow = matching_changes(warehouse, source.name, visit, rules, own, most)
    logged = _logged_changes(warehouse, rows) if wants_data else {}
    position = position_of(visit["observed_at"], visit["visit"])
    labels = labels_at(warehouse, source, [row["key"] for row in rows], position)
    found: dict[tuple[str, int], Section] = {}
    for row in rows:
        rule, label = rules[row["rule"]], labels[row["key"]]
        section = found.setdefault(
            (row["cause"], row["rule"]), Section(rule.text, [], row["total"])
        )
        if change := logged.get(row["sequence"]):
            section.changes.append(change | {"name": label.name, "url": label.link or None})
        if len(section.items) == MAX_ITEMS:
            continue
        summary = _summary(row, rule, label, source.table.fields)
        if rule.event == "lowest":
            summary += _earlier_low(lows[row["rule"]][row["key"]], rule, label)
        section.items.append(wording.item(label, summary, _facts(row, rule)))
        section.sizes.append(row["percent"] or 0)
    sections = [section for (cause, _), section in found.items() if cause == "site"]
    if any(rule.event == "repaired" for rule in rules):
        doubted = [section for (cause, _), section in found.items() if cause == "repair"]
        sections += _repair_sections(warehouse, source, visit, doubted)
    if too_slow:
        items = [
            f"`{rule.text}` took too long on a text. Simplify its pattern." for rule in too_slow
        ]
        sections.append(Section("not checked", items, len(items)))
    return sections


def _logged_changes(warehouse: Warehouse, matched: list[Row]) -> dict[int, Row]:
    """Return the matched changes by their numbers, as `changes --format jsonl` prints them."""
    sql = f"""
        SELECT sequence, {", ".join(CHANGE_COLUMNS)}, parts FROM feed
        WHERE sequence IN (SELECT unnest(?::BIGINT[]))
    """
    rows = warehouse.query(sql, [[row["sequence"] for row in matched]]) if matched else []
    return {
        row.pop("sequence"): row | {"observed_at": row["observed_at"].isoformat()} for row in rows
    }


def _repair_sections(
    warehouse: Warehouse, source: Source, visit: Row, doubted: list[Section]
) -> list[Section]:
    """Return sections for the repaired fields and for the changes that a repair may have caused."""
    repairs = warehouse.query(REPAIRS, [source.name, visit["visit"]])
    items = [clip(f"{row['field']}: {row['why']}", MESSAGE_LENGTH) for row in repairs]
    sections = [Section("repaired", items[:MAX_ITEMS], len(items))] if items else []
    if doubted:
        changes = [item for section in doubted for item in section.items]
        total = sum(section.total for section in doubted)
        data = [change for section in doubted for change in section.changes]
        sections.append(Section(DOUBTED, changes[:MAX_ITEMS], total, changes=data))
    return sections


def _summary(row: Row, rule: AlertRule, label: RecordLabel, fields: Fields) -> str:
    """Describe one matched change, for the text after the record's name."""
    if row["kind"] != "changed":
        detail = summarize_record(row["new"] or row["old"], fields)
    elif rule.event == "stock":
        detail = summarize_record(label.values | {row["field"]: None}, fields)
        detail = detail if row["cause"] == "site" else rule.text
    elif parts := shown_parts(row["field"], row["old"], row["new"], fields.get(row["field"])):
        detail = "\n  ".join(map(str, parts))
    else:
        old = row["known"] if rule.event in NUMERIC_EVENTS else row["old"]
        detail = f"{row['field']} {_old_to_new(row, old, label, fields)}"
    return detail


def _earlier_low(low: Row, rule: AlertRule, label: RecordLabel) -> str:
    """Describe the previous low.

    If the record is younger than the rule's period, say how long it was watched.
    """
    days = low["watched"].days
    span = (
        ""
        if rule.value and days >= int(rule.value)
        else f" in {format_count(max(days, 1), 'day')} watched"
    )
    return f"; the low{span} was {format_value(low['low'], label.currency(str(rule.field)))}"


def _facts(row: Row, rule: AlertRule) -> Row:
    """Return a change's variables for the user's message template."""
    facts = {"rule": rule.text, "key": row["key"]}
    if row["kind"] != "changed":
        return facts
    old = row["known"] if rule.event in NUMERIC_EVENTS else row["old"]
    percent = None if row["old_currency"] else as_percent(old, row["new"])
    return facts | {"field": row["field"], "old": old, "new": row["new"], "percent": percent}


def _old_to_new(row: Row, old: object, label: RecordLabel, fields: Fields) -> str:
    """Format a change as "old → new", with its percentage where it has one."""
    currency = label.currency(row["field"])
    if row["old_currency"]:
        return f"{format_value(old, row['old_currency'])} → {format_value(row['new'], currency)}"
    text = " → ".join(format_pair(old, row["new"], currency))
    spec = fields.get(row["field"])
    percent = format_percent(old, row["new"]) if spec and spec.datatype.is_numeric else ""
    return f"{text} ({percent})" if percent else text


# Find and report the offers of other sources that are cheaper than a source's own.
# --------------------------------------------------------------------------------------------------

Pair = tuple[str, str, str]  # the source's own key, the rival source, and the rival's key

# Values whose last change in this period came from the pipeline, as by a repair.
NOT_BY_THE_SITE = """
    SELECT source, key, field FROM changes
    WHERE observed_at > ? AND observed_at <= ? AND kind = 'changed'
    GROUP BY source, key, field HAVING arg_max(cause, (observed_at, sequence)) <> 'site'
"""


class Undercut(NamedTuple):
    """Pair a source's own offer with a rival's offer for the same product."""

    own: "ComparedOffer"
    rival: "ComparedOffer"
    own_price: Decimal  # the two in one currency
    rival_price: Decimal

    @property
    def percent(self) -> Decimal:
        """Return how much cheaper the rival is, in percent of the source's own price."""
        return 100 * (1 - self.rival_price / self.own_price)


def find_undercuts(
    warehouse: Warehouse,
    source: str,
    rule: AlertRule,
    as_of: datetime | None,
    told: Iterable[Pair] = (),
) -> tuple[dict[Pair, Undercut], list[Pair]]:
    """Return the rivals' offers that are cheaper, and those of `told` that may still be.

    `told` has the pairs that were already reported. A pair stays in it while either shop cannot be
    read, so that it does not alert a second time when the shop is back.
    """
    offers, found = warehouse.compare((), as_of).offers, {}
    for _, group in groupby(offers, lambda offer: offer.product):
        for each in _offer_pairs([offer for offer in group if offer.can_be_bought], source):
            gap = each.own_price - each.rival_price
            if gap > 0 and (each.percent if rule.percent else gap) >= Decimal(rule.value):
                found[each.own.key, each.rival.source, each.rival.key] = each
    unread = {(offer.source, offer.key) for offer in offers if not offer.is_current}
    return found, [pair for pair in told if (source, pair[0]) in unread or pair[1:] in unread]


def _offer_pairs(offers: "list[ComparedOffer]", source: str) -> Iterator[Undercut]:
    """Pair the source's cheapest offer with each rival offer whose price is comparable."""
    own = next((offer for offer in offers if offer.source == source), None)  # its cheapest
    for rival in (offer for offer in offers if offer.source != source):
        if own and own.price and rival.price and own.currency == rival.currency:
            yield Undercut(own, rival, own.price, rival.price)
        elif own and own.compared_price and rival.compared_price:
            yield Undercut(own, rival, own.compared_price, rival.compared_price)


def _with_doubted_price(
    warehouse: Warehouse, sources: Collection[str], period: tuple[datetime, datetime]
) -> set[tuple[str, str]]:
    """Return the source and key of each offer whose price or currency the pipeline changed."""
    prices = set()
    for row in warehouse.query(*layouts_query(list(sources), position_after(period[1]))):
        price = msgspec.convert(row["layout"], TableLayout).offer_price or ""
        prices |= {(row["source"], price), (row["source"], currency_column(price))}
    rows = warehouse.query(NOT_BY_THE_SITE, period)
    return {(row["source"], row["key"]) for row in rows if (row["source"], row["field"]) in prices}


def rival_sections(
    warehouse: Warehouse,
    source: Source,
    rule: AlertRule,
    fresh: Collection[Undercut],
    period: tuple[datetime, datetime],
    wording: MessageWriter,
) -> list[Section]:
    """Build the section for `fresh`, the offers that became cheaper in this period.

    A pair is left out if the pipeline itself changed either price, as by a repair.
    """
    if not fresh:
        return []
    doubted = _with_doubted_price(warehouse, {o.source for each in fresh for o in each[:2]}, period)
    sure = [each for each in fresh if not doubted & {(o.source, o.key) for o in each[:2]}]
    shown = sorted(sure, key=lambda each: -each.percent)[:MAX_ITEMS]
    labels = labels_at(
        warehouse, source, [each.own.key for each in shown], position_after(period[1])
    )
    items = []
    for own, rival, own_price, rival_price in shown:
        summary = (
            f"{format_value(rival.price, rival.currency)} at {rival.shop}, against your "
            f"{format_value(own.price, own.currency)} ({format_percent(own_price, rival_price)})"
        )
        facts = {"rule": rule.text, "key": own.key, "percent": as_percent(own_price, rival_price)}
        facts |= {"rival": rival.shop, "rival_price": rival.price}
        facts |= {"rival_link": safe_link(web_link(rival.url))}
        items.append(wording.item(labels[own.key], summary, facts))
    sizes = [float(each.percent) for each in shown]
    return [Section(rule.text, items, len(sure), sizes)] if items else []
