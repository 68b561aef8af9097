"""What a digest says about one good visit."""

from collections.abc import Sequence
from urllib.parse import quote

from extraction_pipeline.alerts.digest import MAX_ITEMS, Section
from extraction_pipeline.alerts.labels import (
    Fields,
    Label,
    clip,
    label_records,
    show,
    show_pair,
    show_percent,
    summarize,
)
from extraction_pipeline.alerts.matching import Row, matching_changes
from extraction_pipeline.history import Warehouse
from extraction_pipeline.sources import Source
from extraction_pipeline.sources.alert_rules import NUMERIC_EVENTS, AlertRule

MESSAGE_LENGTH, LINK_LENGTH = 400, 300
DOUBTED = "differs after the repair, so check the page"
# Relearning what the user has mended is no news.
REPAIRS = """
    SELECT field, min(why) AS why FROM repairs
    ANTI JOIN (FROM changes WHERE cause = 'definition') USING (source, visit, field)
    WHERE source = ? AND visit = ?
    GROUP BY field ORDER BY field
"""


def change_sections(
    warehouse: Warehouse, source: Source, visit: Row, rules: Sequence[AlertRule]
) -> list[Section]:
    """A section for each rule that matched, then the repairs and what they may have caused."""
    if visit["baseline"]:
        rules = [rule for rule in rules if rule.event != "added"]
    rows = matching_changes(warehouse, source.name, visit, rules)
    fields = source.table.fields
    keys = [(source.name, row["key"]) for row in rows]
    labels = label_records(warehouse, keys, {source.name: fields})
    found: dict[tuple[str, int], Section] = {}
    for row, key in zip(rows, keys, strict=True):
        rule = rules[row["rule"]]
        section = found.setdefault(
            (row["cause"], row["rule"]), Section(rule.text, [], row["total"])
        )
        section.items.append(_item(row, rule, labels[key], fields))
    sections = [section for (cause, _), section in found.items() if cause == "site"]
    if any(rule.event == "repaired" for rule in rules):
        doubted = [section for (cause, _), section in found.items() if cause == "repair"]
        sections += _repair_sections(warehouse, source, visit, doubted)
    return sections


def _repair_sections(
    warehouse: Warehouse, source: Source, visit: Row, doubted: list[Section]
) -> list[Section]:
    repairs = warehouse.query(REPAIRS, [source.name, visit["visit"]])
    items = [clip(f"{row['field']}: {row['why']}", MESSAGE_LENGTH) for row in repairs]
    sections = [Section("repaired", items[:MAX_ITEMS], len(items))] if items else []
    if doubted:
        changes = [item for section in doubted for item in section.items]
        total = sum(section.total for section in doubted)
        sections.append(Section(DOUBTED, changes[:MAX_ITEMS], total))
    return sections


def _item(row: Row, rule: AlertRule, label: Label, fields: Fields) -> str:
    if row["kind"] != "changed":
        detail = summarize(row["new"] or row["old"], fields)
    elif rule.event == "stock":
        detail = summarize(label.values | {row["field"]: None}, fields)
        detail = detail if row["cause"] == "site" else rule.text
    else:
        old = row["known"] if rule.event in NUMERIC_EVENTS else row["old"]
        detail = f"{row['field']} {_movement(row, old, label, fields)}"
    line = f"{label.name}: {detail}" if detail else label.name
    # Signs that chat services read as markup are percent-encoded, which leaves the link working.
    link = quote(label.link, safe="%/:?#&=+,;~!$'*")
    return f"{line}\n  {link}" if 0 < len(link) <= LINK_LENGTH else line


def _movement(row: Row, old: object, label: Label, fields: Fields) -> str:
    currency = label.currency(row["field"])
    if row["old_currency"]:
        return f"{show(old, row['old_currency'])} → {show(row['new'], currency)}"
    text = " → ".join(show_pair(old, row["new"], currency))
    spec = fields.get(row["field"])
    percent = show_percent(old, row["new"]) if spec and spec.datatype.is_numeric else ""
    return f"{text} ({percent})" if percent else text
