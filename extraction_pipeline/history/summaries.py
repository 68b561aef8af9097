"""Answer what `status`, `changes` and the report ask about many changes at once.

`count_changes` gives the figures behind a sentence such as "3 changes: 1 added, 2 changed."
`changes_with_readings` and `repair_samples` find what the pages showed at each change or repair.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby, islice
from operator import itemgetter
from typing import Any, NamedTuple

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.common.records import Record, Values
from extraction_pipeline.history.observations import SnapshotFiles
from extraction_pipeline.history.record_files import LostFileError
from extraction_pipeline.history.snapshot import Row
from extraction_pipeline.history.tables.queries import Query, period_query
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


LOG = """
    SELECT source, records_file, key, kind, field, old, new, changes.observed_at, cause
    FROM changes LEFT JOIN internal.snapshots USING (source, visit)
    WHERE source IN (SELECT unnest(?::VARCHAR[])) ORDER BY source, position, key, field
"""
ALIASES = """
    SELECT DISTINCT source, key, text AS alias FROM internal.states
    WHERE source IN (SELECT unnest(?::VARCHAR[])) AND aspect = 'alias' AND text IS NOT NULL
"""
VISIT_FILES = """
    SELECT source, visit, position, records_file FROM internal.snapshots
    SEMI JOIN (SELECT unnest(?::VARCHAR[]) AS source, unnest(?::VARCHAR[]) AS visit)
        USING (source, visit)
    WHERE records_file IS NOT NULL
"""
RECORDS_BEFORE = """
    SELECT source, key, position, CAST(text AS JSON) AS record FROM internal.states
    JOIN (
        SELECT unnest(?::VARCHAR[]) AS source, unnest(?::VARCHAR[]) AS key,
            unnest(?::VARCHAR[]) AS position
    ) USING (source, key)
    WHERE aspect = 'record' AND text IS NOT NULL
        AND since < position AND (until IS NULL OR until >= position)
"""
MOST_CANDIDATES = 50  # records of one repaired page


class RepairSample(NamedTuple):
    """Hold one record's values before a repair, and as read after it."""

    before: Values  # in the table
    after: Record  # as the repaired selectors read it


def changes_with_readings(
    warehouse: Warehouse, archive: Archive, sources: Sequence[str]
) -> Iterator[tuple[Row, Record | None]]:
    """Yield each logged change with its record as that visit read it, or None if not found.

    Each visit's file is read once.
    """
    aliases: dict[str, dict[str, str]] = defaultdict(dict)
    for row in warehouse.query(ALIASES, [list(sources)]):
        aliases[row["source"]][row["alias"]] = row["key"]
    log = warehouse.stream(Query(LOG, [list(sources)]))
    for (source, name), group in groupby(log, itemgetter("source", "records_file")):
        changes = list(group)
        keys = {change["key"] for change in changes if change["kind"] != "removed"}
        read = _find_all(SnapshotFiles(archive, source), name, keys, aliases[source])
        for change in changes:
            record = read.get(change["key"])
            yield change, record if record and _has_new_value(record, change) else None


def repair_samples(
    warehouse: Warehouse, archive: Archive, repairs: Sequence[Row]
) -> list[list[RepairSample]]:
    """Return, for each row of `repairs`, the records of its page that were known before it."""
    if not repairs:
        return []
    named = [[each[column] for each in repairs] for column in ("source", "visit")]
    visits = {(row["source"], row["visit"]): row for row in warehouse.query(VISIT_FILES, named)}
    # By source, visit and URL, the records of that page. Each comes with its "place": its source,
    # its key and the visit's position, which is its time and id as one sortable text.
    pages: dict[tuple[str, str, str], list[tuple[tuple[str, str, str], Record]]] = {}
    for source, visit, url in set(map(itemgetter("source", "visit", "url"), repairs)):
        if stored := visits.get((source, visit)):
            records = _records_of_page(SnapshotFiles(archive, source), stored["records_file"], url)
            places = [((source, each.key, stored["position"]), each) for each in records]
            pages[source, visit, url] = places
    wanted = {place for records in pages.values() for place, _ in records}
    columns = [[place[number] for place in wanted] for number in range(3)]
    before = {
        (row["source"], row["key"], row["position"]): row["record"]
        for row in warehouse.query(RECORDS_BEFORE, columns)
    }
    return [
        [
            RepairSample(before[place], record)
            for place, record in pages.get((each["source"], each["visit"], each["url"]), [])
            if place in before
        ]
        for each in repairs
    ]


def _records_of_page(files: SnapshotFiles, name: str, url: str) -> list[Record]:
    try:
        return list(islice(files.mentioning(name, url), MOST_CANDIDATES))
    except LostFileError:
        return []


def _find_all(
    files: SnapshotFiles, name: str | None, keys: Collection[str], aliases: Mapping[str, str]
) -> dict[str, Record]:
    """Find records in a visit's file, and return them by stored key.

    The file has the keys as they were read, so their URL parameters may differ. A record is found
    by its key, by `aliases` (from a key as read to the stored one), or else as the only one that
    has the same address without parameters.
    """
    if not (name and keys):
        return {}
    bare = {_without_query(key) for key in keys}
    try:
        records = list(
            files.select(name, lambda key: _without_query(key) in bare or key in aliases)
        )
    except LostFileError:
        return {}
    sharing = Counter(_without_query(record.key) for record in records)
    alone = {
        _without_query(record.key): record
        for record in records
        if sharing[_without_query(record.key)] == 1
    }
    found = {aliases[record.key]: record for record in records if record.key in aliases}
    found |= {record.key: record for record in records}
    return {
        key: record for key in keys if (record := found.get(key) or alone.get(_without_query(key)))
    }


def _without_query(key: str) -> str:
    return key.partition("?")[0]


def _has_new_value(record: Record, change: Mapping[str, Any]) -> bool:
    """Return True if the record has the change's new value.

    A held value may have moved on by the visit that confirms it.
    """
    return change["field"] is None or bool(record.values.get(change["field"]) == change["new"])
