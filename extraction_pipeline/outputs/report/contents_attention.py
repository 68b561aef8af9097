"""Find what needs the user's attention: held changes, and sources not read in the period."""

import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.snapshot import Row
from extraction_pipeline.outputs.formatting import (
    RecordLabel,
    clip,
    format_count,
    format_pair,
    label_records,
)
from extraction_pipeline.outputs.report.changes import NAME_LENGTH
from extraction_pipeline.outputs.report.columns import SourceColumns
from extraction_pipeline.outputs.report.health import SourceHealth

MOST_HELD, KEY_LENGTH = 10, 500
VISITS = """
    SELECT source, count(*) AS visits, count(*) FILTER (status = 'failed') AS failed
    FROM snapshots WHERE observed_at >= ? GROUP BY source
"""


class HeldLine(NamedTuple):
    """Hold one held change, formatted for the report."""

    row: Row  # of the view `held`
    label: RecordLabel
    old: str
    new: str
    arguments: str  # that name it to `held accept` and `held drop`; empty if they cannot be typed


def held_lines(
    warehouse: Warehouse, held: Sequence[Row], columns: Mapping[str, SourceColumns]
) -> dict[str, list[HeldLine]]:
    """Format the first `MOST_HELD` held changes of each source."""
    chosen: dict[str, list[Row]] = defaultdict(list)
    for row in held:
        if len(chosen[row["source"]]) < MOST_HELD:
            chosen[row["source"]].append(row)
    records = [(source, row["key"]) for source, rows in chosen.items() for row in rows]
    fields = {source: each.fields for source, each in columns.items()}
    labels = label_records(warehouse, records, fields, NAME_LENGTH)
    return {
        source: [_held_line(row, labels[source, row["key"]], columns[source]) for row in rows]
        for source, rows in chosen.items()
    }


def held_arguments(row: Row) -> str:
    """Return the shell arguments that name a held change, or "" if its key cannot be typed."""
    source = row["source"]
    key = row["key"]
    option = ["--field", row["field"]]
    if clip(key, KEY_LENGTH) != key:
        return ""
    words = [source, *option, "--", key] if key.startswith("-") else [source, key, *option]
    return shlex.join(words)


def read_visit_gaps(
    warehouse: Warehouse, sources: Sequence[SourceHealth], since: datetime
) -> dict[str, str]:
    """Return a notice for each source that had no successful visit in the period.

    Such a source shows no changes, though its site may have had some.
    """
    periods = {row["source"]: row for row in warehouse.query(VISITS, [since])}
    found = {}
    for health in sources:
        if not (period := periods.get(health.name)):
            found[health.name] = "Not visited in this period." if health.visits else "No visit yet."
        elif period["failed"] == period["visits"]:
            visits = format_count(period["visits"], "visit")
            found[health.name] = f"Could not be read in this period: {visits} failed."
    return found


def _held_line(row: Row, label: RecordLabel, columns: SourceColumns) -> HeldLine:
    old, new = format_pair(row["old"], row["new"])
    if row["field"] in columns.numbers:
        old, new = (columns.show(row["field"], row[side]) for side in ("old", "new"))
    return HeldLine(row, label, old, new, held_arguments(row))
