"""Build the sections of a digest for one successful visit."""

from collections.abc import Sequence

from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.sql_moments import position_of
from extraction_pipeline.history.tables.queries import CHANGE_COLUMNS
from extraction_pipeline.outputs.alerts.delivery import may_take_data
from extraction_pipeline.outputs.alerts.digest import MessageWriter
from extraction_pipeline.outputs.alerts.digest_digest import MAX_CHANGES, MAX_ITEMS, Section
from extraction_pipeline.outputs.alerts.sections import Row, matching_changes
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
    summarize_record,
)
from extraction_pipeline.outputs.formatting_change_parts import shown_parts
from extraction_pipeline.sources import Source
from extraction_pipeline.sources.alert_rules import NUMERIC_EVENTS, AlertRule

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
        detail = f"{row['field']} {_movement(row, old, label, fields)}"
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


def _movement(row: Row, old: object, label: RecordLabel, fields: Fields) -> str:
    """Format a change as "old → new", with its percentage where it has one."""
    currency = label.currency(row["field"])
    if row["old_currency"]:
        return f"{format_value(old, row['old_currency'])} → {format_value(row['new'], currency)}"
    text = " → ".join(format_pair(old, row["new"], currency))
    spec = fields.get(row["field"])
    percent = format_percent(old, row["new"]) if spec and spec.datatype.is_numeric else ""
    return f"{text} ({percent})" if percent else text
