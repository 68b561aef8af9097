"""Count a period's changes, in the same way for `changes`, `status` and the report."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from extraction_pipeline.history.tables.queries import period_query
from extraction_pipeline.history.warehouse import Warehouse

KINDS = ("added", "changed", "removed")
# The wording for logged changes that the site did not cause.
ORIGINS = {
    "first": "from a first visit",
    "definition": "from editing the source",
    "correction": "from a correction",
    "upgrade": "from an upgrade",
    "repair": "after a repair",
}


@dataclass
class ChangeCounts:
    """Count rows of the change log by kind and by origin."""

    kinds: Counter[str] = field(default_factory=Counter)
    origins: Counter[str] = field(default_factory=Counter)  # the cause, or "first"

    @property
    def total(self) -> int:
        """Return the number of changes."""
        return self.kinds.total()

    @property
    def sentence(self) -> str:
        """Describe the counts in words, including the changes that the site did not cause."""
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
    """Count each source's changes from `since` on."""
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
    """Add up several sources' counts."""
    total = ChangeCounts()
    for each in counts:
        total.kinds += each.kinds
        total.origins += each.origins
    return total
