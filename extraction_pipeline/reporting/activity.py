"""Choosing the changes and repairs to show. The queries cover all sources, and bound their rows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from extraction_pipeline.alerts.matching import FOLLOWS_PRICE
from extraction_pipeline.history import Warehouse
from extraction_pipeline.reporting.health import Row

# Rows of one kind in one source: the whole page's allowance is shared out, within these bounds.
PAGE_ROWS, MOST_ROWS, FEWEST_ROWS = 600, 100, 5
MOST_REPAIRS = 20
CHART_POINTS = 60

# A first visit's records and a definition's effects are only counted: they are not the site's news.
RECENT = f"""
    WITH recent AS (
        SELECT changes.*, CASE
            WHEN version = 1 THEN 'first' WHEN cause = 'definition' THEN 'definition' ELSE kind
        END AS topic
        FROM changes JOIN snapshots USING (source, visit)
        WHERE source IN (SELECT unnest($1::VARCHAR[])) AND changes.observed_at >= $2
            AND NOT (kind = 'changed' AND {FOLLOWS_PRICE})
    )
"""
COUNTS = f"{RECENT} SELECT source, topic, count(*) AS count FROM recent GROUP BY ALL"
# The last change of each record's field. Fields take turns, so that a busy one hides no other.
LATEST = f"""{RECENT}, latest AS (
        SELECT source, key, field, kind, arg_max(sequence, observed_at) AS sequence,
            max(observed_at) AS observed_at, count(*) AS times,
            arg_max_null(abs(TRY_CAST(new ->> '$' AS DOUBLE)
                / nullif(TRY_CAST(old ->> '$' AS DOUBLE), 0) - 1), observed_at) AS size
        FROM recent WHERE topic = kind GROUP BY ALL
    ), ranked AS (
        SELECT *, row_number() OVER (
            PARTITION BY source, kind, field ORDER BY observed_at DESC, size DESC NULLS LAST, key
        ) AS turn FROM latest QUALIFY turn <= $3
    ), chosen AS (
        SELECT sequence, times, size FROM ranked
        QUALIFY row_number() OVER (PARTITION BY source, kind ORDER BY turn, field) <= $3
    )
    SELECT source, key, kind, field, old, new, observed_at, cause, times
    FROM feed JOIN chosen USING (sequence)
    ORDER BY observed_at DESC, size DESC NULLS LAST, key, field
"""
# What bears on a charted field: its changes, its currency's, and the record's coming and going.
SERIES = """
    SELECT source, key, charted, kind, field, old, new, observed_at FROM changes
    JOIN (
        SELECT unnest(?::VARCHAR[]) AS source, unnest(?::VARCHAR[]) AS key,
            unnest(?::VARCHAR[]) AS charted
    ) USING (source, key)
    WHERE field IS NULL OR field IN (charted, charted || '_currency')
    QUALIFY rank() OVER (PARTITION BY source, key, charted ORDER BY observed_at DESC) <= ?
    ORDER BY observed_at, visit
"""
REPAIRS = """
    SELECT *, count(*) OVER (PARTITION BY source) AS total FROM repairs
    WHERE source IN (SELECT unnest(?::VARCHAR[])) AND observed_at >= ?
    QUALIFY row_number() OVER (PARTITION BY source ORDER BY observed_at DESC, field, url) <= ?
    ORDER BY observed_at DESC, field, url
"""

Charted = tuple[str, str, str]  # source, key, field


@dataclass
class Activity:
    """One source's period."""

    counts: dict[str, int] = field(default_factory=dict)  # by kind, "first" and "definition"
    changes: list[Row] = field(default_factory=list)
    repairs: list[Row] = field(default_factory=list)


def read_activity(
    warehouse: Warehouse, names: Sequence[str], since: datetime
) -> dict[str, Activity]:
    found = {name: Activity() for name in names}
    for row in warehouse.query(COUNTS, [list(names), since]):
        found[row["source"]].counts[row["topic"]] = row["count"]
    busy = sum(bool(each.counts.keys() - {"first", "definition"}) for each in found.values())
    most = min(max(PAGE_ROWS // max(busy, 1), FEWEST_ROWS), MOST_ROWS)
    for row in warehouse.query(LATEST, [list(names), since, most]):
        found[row["source"]].changes.append(row)
    for row in warehouse.query(REPAIRS, [list(names), since, min(most, MOST_REPAIRS)]):
        found[row["source"]].repairs.append(row)
    return found


def read_series(warehouse: Warehouse, charted: Sequence[Charted]) -> dict[Charted, list[Row]]:
    """The last changes behind each chart, oldest first, however long before the period."""
    series: dict[Charted, list[Row]] = defaultdict(list)
    if charted:
        columns = [list(column) for column in zip(*charted, strict=True)]
        for row in warehouse.query(SERIES, [*columns, CHART_POINTS]):
            series[row["source"], row["key"], row["charted"]].append(row)
    return series
