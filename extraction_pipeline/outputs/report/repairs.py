"""Read the period's selector repairs for the report, with sample values before and after each."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.history import Warehouse
from extraction_pipeline.history.snapshot import Row
from extraction_pipeline.history.summaries import (
    RepairSample,
    repair_samples,
)
from extraction_pipeline.outputs.labels import label_record
from extraction_pipeline.outputs.report.columns import SourceColumns

# The sources share `PAGE_REPAIRS` repairs on the page, each within the two bounds.
PAGE_REPAIRS, MOST_REPAIRS, FEWEST_REPAIRS = 30, 10, 1
MOST_SAMPLES = 3
# One row for each field of the newest visits that had a repair.
REPAIRS = """
    FROM (
        SELECT *, count(*) OVER (PARTITION BY source, visit, field) AS pages FROM repairs
        WHERE source IN (SELECT unnest(?::VARCHAR[])) AND observed_at >= ?
        QUALIFY row_number() OVER (PARTITION BY source, visit, field ORDER BY url) = 1
    )
    QUALIFY dense_rank() OVER (PARTITION BY source ORDER BY observed_at DESC, visit) <= ?
    ORDER BY observed_at DESC, field
"""


class SampleLine(NamedTuple):
    """Hold one record's name and its value before and after a repair."""

    name: str
    before: str
    after: str


class RepairedVisit(NamedTuple):
    """Hold the fields whose selectors one visit had to repair."""

    observed_at: datetime
    fields: list[Row]  # rows of `repairs`, with their number of `pages` and their `samples`

    @property
    def differing(self) -> list[str]:
        """Return the fields of which a sample value differs after the repair."""
        return [row["field"] for row in self.fields if row["differs"]]


def read_repairs(
    warehouse: Warehouse, archive: Archive, columns: Mapping[str, SourceColumns], since: datetime
) -> dict[str, list[RepairedVisit]]:
    """Return each source's repairs, the newest first. Fields whose values differ come first."""
    most = min(max(PAGE_REPAIRS // len(columns), FEWEST_REPAIRS), MOST_REPAIRS)
    rows = warehouse.query(REPAIRS, [list(columns), since, most])
    found = defaultdict(list)
    for row, samples in zip(rows, repair_samples(warehouse, archive, rows), strict=True):
        own, name = columns[row["source"]], row["field"]
        lines = [_repair_line(each, name, own) for each in samples if name in each.after.values]
        # Show a differing sample first, then an agreeing one, then the rest.
        differing = [line for line in lines if line.before != line.after]
        agreeing = [line for line in lines if line.before == line.after]
        chosen = [*differing[:1], *agreeing[:1], *differing[1:], *agreeing[1:]][:MOST_SAMPLES]
        visit = row["source"], row["observed_at"], row["visit"]
        found[visit].append(row | {"samples": chosen, "differs": bool(differing)})
    by_source = defaultdict(list)
    for (source, observed_at, _), fields in found.items():
        fields.sort(key=lambda row: (not row["differs"], not row["samples"]))
        by_source[source].append(RepairedVisit(observed_at, fields))
    return by_source


def _repair_line(sample: RepairSample, name: str, columns: SourceColumns) -> SampleLine:
    row = {"key": sample.after.key, "page": sample.after.url, "record": sample.before}
    before, after = (columns.show(name, v.get(name)) for v in (sample.before, sample.after.values))
    return SampleLine(label_record(row, columns.fields).name, before, after)
