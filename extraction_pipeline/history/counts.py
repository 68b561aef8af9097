"""How many changes a period has. `changes`, `status` and the report all count with this."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from extraction_pipeline.history.queries import period_query
from extraction_pipeline.history.warehouse import Warehouse

KINDS = ("added", "changed", "removed")
# What is in the log, though it is not the site's news.
ORIGINS = {
    "first": "from a first visit",
    "definition": "from editing the source",
    "correction": "from a correction",
    "upgrade": "from an upgrade",
    "repair": "after a repair",
}


@dataclass
class ChangeCounts:
    """Rows of the change log."""

    kinds: Counter[str] = field(default_factory=Counter)
    origins: Counter[str] = field(default_factory=Counter)  # the cause, or "first"

    @property
    def total(self) -> int:
        return self.kinds.total()

    @property
    def sentence(self) -> str:
        if not self.total:
            return "No changes."
        kinds = ", ".join(f"{self.kinds[kind]:,} {kind}" for kind in KINDS if self.kinds[kind])
        counts = ((self.origins[origin], words) for origin, words in ORIGINS.items())
        origins = ", ".join(f"{count:,} {words}" for count, words in counts if count)
        sentence = f"{self.total:,} change{'' if self.total == 1 else 's'}: {kinds}."
        return f"{sentence} Of these, {origins}." if origins else sentence


def count_changes(
    warehouse: Warehouse, sources: Sequence[str], since: datetime | None
) -> dict[str, ChangeCounts]:
    period, parameters = period_query(sources, since)
    sql = f"""
        SELECT source, kind, if(version = 1, 'first', cause) AS origin, count(*) AS count
        FROM ({period}) LEFT JOIN (SELECT source, visit, version FROM snapshots)
            USING (source, visit)
        GROUP BY ALL
    """
    counts = {source: ChangeCounts() for source in sources}
    for row in warehouse.query(sql, parameters):
        counts[row["source"]].kinds[row["kind"]] += row["count"]
        counts[row["source"]].origins[row["origin"]] += row["count"]
    return counts


def sum_counts(counts: Iterable[ChangeCounts]) -> ChangeCounts:
    total = ChangeCounts()
    for each in counts:
        total.kinds += each.kinds
        total.origins += each.origins
    return total
