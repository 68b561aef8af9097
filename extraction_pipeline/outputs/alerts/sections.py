"""Write the sections of a digest for the changes and repairs of one successful visit.

Each rule that matched gets a section, with an item for each of its largest changes:

    price fell by 10%
    • Steel Kettle: price 24.90 USD → 19.90 USD (−20.1%)
"""

from collections.abc import Sequence

from extraction_pipeline.history.snapshot import Row
from extraction_pipeline.outputs.alerts.delivery import may_take_data
from extraction_pipeline.outputs.alerts.digest import (
    MAX_CHANGES,
    MAX_ITEMS,
    MessageWriter,
    Section,
)
from extraction_pipeline.outputs.alerts.matching import AlertedVisit, matching_changes, webhook_row
from extraction_pipeline.outputs.formatting import (
    as_percent,
    clip,
    format_count,
    format_value,
)
from extraction_pipeline.outputs.labels import Fields, RecordLabel, summarize_record
from extraction_pipeline.outputs.wording import word_change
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
    visit: AlertedVisit, rules: Sequence[AlertRule], writer: MessageWriter
) -> list[Section]:
    """Return a section for each rule that matched, then the repairs and their changes.

    A change that the site made goes under its rule. One that came with a repair may be a
    misreading, so it goes under the heading DOUBTED, and only if the source has the rule
    `repaired`.
    """
    # The first visit, and the first complete one, have no whole table to compare with, so their
    # added records are not news.
    if visit.row["baseline"]:
        rules = [rule for rule in rules if rule.event != "added"]
    alerts = visit.source.options.alerts
    has_webhook = bool(alerts and any(map(may_take_data, alerts.to)))
    most_per_rule = MAX_CHANGES if has_webhook else MAX_ITEMS
    # `lows` has the earlier lows for the `lowest` rules, by the rule's index and then by key.
    rows, lows, too_slow = matching_changes(visit, rules, most_per_rule)
    labels = visit.labels(row["key"] for row in rows)
    found: dict[tuple[str, int], Section] = {}  # by cause and by the rule's index
    for row in rows:
        rule, label = rules[row["rule"]], labels[row["key"]]
        section = found.setdefault(
            (row["cause"], row["rule"]), Section(rule.text, [], row["total"])
        )
        if has_webhook:
            section.changes.append(webhook_row(row, label))
        if len(section.items) == MAX_ITEMS:
            continue
        summary = _summary(row, rule, label, visit.source.table.fields)
        if rule.event == "lowest":
            summary += _earlier_low(lows[row["rule"]][row["key"]], rule, label)
        section.items.append(writer.item(label, summary, _facts(row, rule)))
        section.sizes.append(row["percent"] or 0)
    sections = [section for (cause, _), section in found.items() if cause == "site"]
    if any(rule.event == "repaired" for rule in rules):
        doubted = [section for (cause, _), section in found.items() if cause == "repair"]
        sections += _repair_sections(visit, doubted)
    if too_slow:
        items = [
            f"`{rule.text}` took too long on a text. Simplify its pattern." for rule in too_slow
        ]
        sections.append(Section("not checked", items, len(items)))
    return sections


def _repair_sections(visit: AlertedVisit, doubted: list[Section]) -> list[Section]:
    """Return sections for the repaired fields and for the changes that a repair may have caused."""
    repairs = visit.warehouse.query(REPAIRS, [visit.source.name, visit.row["visit"]])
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
    field = row["field"]
    if row["kind"] != "changed":
        return summarize_record(row["new"] or row["old"], fields)
    if rule.event == "stock":
        # The section's heading says what happened, unless the change is listed under a repair.
        is_own_section = row["cause"] == "site"
        return (
            summarize_record(label.values | {field: None}, fields) if is_own_section else rule.text
        )
    old, currency = _old_value(row, rule), label.currency(field)
    change = word_change(field, old, row["new"], fields, currency, row["old_currency"])
    return "\n  ".join(change.lines())


def _old_value(row: Row, rule: AlertRule) -> object:
    """Return the value before a change. A rule on numbers looks past a null to the last number."""
    # `known` is the field's last value that was not null.
    return row["known"] if rule.event in NUMERIC_EVENTS else row["old"]


def _earlier_low(low: Row, rule: AlertRule, label: RecordLabel) -> str:
    """Describe the previous low.

    If the record is younger than the rule's period, say how long it was watched.
    """
    # `rule.value` is the period in days, and is empty for "lowest ever".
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
    old = _old_value(row, rule)
    # `old_currency` is set only if the currency changed too. The amounts then cannot be compared.
    percent = None if row["old_currency"] else as_percent(old, row["new"])
    return facts | {"field": row["field"], "old": old, "new": row["new"], "percent": percent}
