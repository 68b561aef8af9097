"""Tell apart the records of one source that have the same name.

The report shows a hint beside such a name. Two jobs that are both called "Nurse" get the hints
"Leeds" and "York".
"""

from collections import Counter
from collections.abc import Mapping
from urllib.parse import urlsplit

from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.sql import json_pointer
from extraction_pipeline.outputs.formatting import (
    clip,
    clip_name,
    format_value,
)
from extraction_pipeline.outputs.labels import RecordLabel, label_record
from extraction_pipeline.outputs.report.columns import SourceColumns

KEY_LENGTH, FACT_LENGTH, MOST_FACTS = 60, 40, 2
SAME_NAME = """
    SELECT key, CAST(text AS JSON) AS record, '' AS page FROM internal.states
    WHERE source = ? AND aspect = 'record' AND until IS NULL
        AND (text ->> {name}) IN (SELECT unnest(?::VARCHAR[]))
"""


def read_hints(
    warehouse: Warehouse,
    source: str,
    shown: Mapping[str, RecordLabel],
    columns: SourceColumns,
    length: int,
) -> dict[str, str]:
    """Return a hint for each shown record that shares its name with another, shown or not."""
    labels = dict(shown)
    if columns.name and not columns.is_list:
        names = list({str(label.values.get(columns.name)) for label in shown.values()})
        sql = SAME_NAME.format(name=json_pointer(columns.name))
        for row in warehouse.query(sql, [source, names]):
            labels.setdefault(row["key"], label_record(row, columns.fields, length))
    return hints_of(labels, columns)


def hints_of(labels: Mapping[str, RecordLabel], columns: SourceColumns) -> dict[str, str]:
    """Return, by key, what tells each record from others of the same name.

    In a watch list, that is its shop.
    """
    if columns.is_list:
        hosts = {key: urlsplit(label.link).netloc for key, label in labels.items()}
        return {key: host.removeprefix("www.") for key, host in hosts.items()}
    groups: dict[str, dict[str, RecordLabel]] = {}
    for key, label in labels.items():
        groups.setdefault(label.name, {})[key] = label
    hints: dict[str, str] = {}
    for group in groups.values():
        if len(group) > 1:
            hints |= _group_hints(group, columns)
    return hints


def _group_hints(group: Mapping[str, RecordLabel], columns: SourceColumns) -> dict[str, str]:
    """Return a hint for each of the records that share one name.

    A code is preferred, then a few words such as a job's place, and last of all the key.
    """
    codes = {key: columns.code(label.values) for key, label in group.items()}
    if all(codes.values()) and len(set(codes.values())) == len(group):
        return codes
    facts: dict[str, tuple[str, ...]] = dict.fromkeys(group, ())
    for _ in range(MOST_FACTS):  # each round adds the field that tells most records apart, if any
        options = [_with_fact(facts, group, name) for name in _distinguishing_fields(columns)]
        facts = max([facts, *options], key=lambda option: len(set(option.values())))
    repeats = Counter(facts.values())
    hints = {}
    for key, own in facts.items():
        is_distinct = repeats[own] == 1 and any(own)
        words = own if is_distinct else (*own, _shortened_key(key))
        hints[key] = " · ".join(filter(None, words))
    return hints


def _distinguishing_fields(columns: SourceColumns) -> list[str]:
    return [
        name
        for name, column in columns.fields.items()
        if column.datatype.is_text and name not in (columns.name, columns.stock, "description")
    ]


def _with_fact(
    facts: Mapping[str, tuple[str, ...]], group: Mapping[str, RecordLabel], name: str
) -> dict[str, tuple[str, ...]]:
    """Return `facts` with each record's value of the named field appended."""
    values = {key: label.values.get(name) for key, label in group.items()}
    return {
        key: (*facts[key], clip(format_value(v), FACT_LENGTH) if v else "")
        for key, v in values.items()
    }


def _shortened_key(key: str) -> str:
    return clip_name(key.partition("://")[2] or key, KEY_LENGTH)
