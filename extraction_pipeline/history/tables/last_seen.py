"""Work out when each record was last read, without writing a time for every record on every visit.

The first visit that does not read a record marks it `unseen`. If Glass was marked on Thursday, it
was last read by the visit before Thursday's. A record without a mark was read by the newest visit.

A mark is a row of `internal.states`. The mark `unpriced` works in the same way for a record's
price. A row's `since` is a position: the time and id of a visit, as one sortable text.
"""

from contextlib import suppress

from extraction_pipeline.history.observations import SnapshotFiles
from extraction_pipeline.history.record_files import LostFileError
from extraction_pipeline.history.sql import END_OF_TIME, Connection, append_rows, literal
from extraction_pipeline.history.state import MARK
from extraction_pipeline.history.tables.catalog import Catalog
from extraction_pipeline.history.tables.states import state_at

# The marks that records of the sources $1 have now, each with the time of the visit before it.
MARKED = """
    SELECT mark.source, key, aspect, observed_at AS read_at FROM (
        FROM internal.states WHERE source IN (SELECT unnest($1::VARCHAR[]))
            AND aspect IN ('unseen', 'unpriced') AND until IS NULL AND text IS NOT NULL
    ) AS mark
    ASOF JOIN (FROM internal.snapshots WHERE status <> 'failed') AS visit
        ON mark.source = visit.source AND mark.since > visit.position
"""


def with_last_seen(records: str, source: str) -> str:
    """Return SQL that adds `last_seen_at` to `records`, a FROM clause with the column `key`."""
    name = literal(source)
    marked = MARKED.replace("$1", f"[{name}]")
    return f"""(
        SELECT * EXCLUDE (read_at), coalesce(read_at, (
            SELECT max(observed_at) FROM internal.snapshots
            WHERE source = {name} AND status <> 'failed'
        )) AS last_seen_at
        FROM {records} LEFT JOIN (
            SELECT key, read_at FROM ({marked}) WHERE aspect = 'unseen'
        ) USING (key)
    )"""


def mark_unseen_from_files(db: Connection, files: SnapshotFiles, source: str) -> None:
    """Add the marks to a warehouse of format 1 or 2, by looking back through the visits' files."""
    state = state_at(db, source, END_OF_TIME)
    # A record may be read under another key than the one that it is stored under.
    stored_as = {alias: key for key, alias in state.aspects["alias"].items()}
    waiting = set(state.aspects["record"])
    # By key, the position of the first visit in the unbroken run that did not read the record.
    missed_from: dict[str, str] = {}
    # Skip the oldest visit: a record that no later visit read must come from it.
    for stored in reversed(Catalog(db, source).since("")[1:]):
        with suppress(LostFileError):
            for key in files.keys(stored.records_file):
                waiting.discard(key)
                waiting.discard(stored_as.get(key, key))
        if not waiting:
            break
        missed_from |= dict.fromkeys(waiting, stored.position)
    # The columns are source, aspect, key, text, since and until. A current row has no `until`.
    marks = [(source, "unseen", key, MARK, since, None) for key, since in missed_from.items()]
    append_rows(db, "internal.states", marks)
