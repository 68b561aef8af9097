"""Load a source's `SourceState` from the table `internal.states`, and save its edits there.

A row holds one aspect of one record, from the position `since` up to the position `until`. So a
new price ends the record's current row and adds another, and an unchanged record costs nothing.
A row whose text is null says that the aspect was deleted. A position is a visit's time and id as
one text, which sorts the visits.
"""

from collections.abc import Collection, Iterable
from itertools import islice
from sys import intern

from extraction_pipeline.history.sql import APPENDED_ROWS, Connection, append_columns, fetch_batches
from extraction_pipeline.history.state import Aspect, SourceState, to_json

Edit = tuple[Aspect, str, str | None, str]  # aspect, key, text, position

# The condition for rows that are valid once the snapshots up to the position $2 are applied.
VALID_AT = "since <= $2 AND (until IS NULL OR until > $2) AND text IS NOT NULL"
STATE = f"SELECT aspect, key, text FROM internal.states WHERE source = $1 AND {VALID_AT}"


def state_at(
    db: Connection, source: str, position: str, keys: Collection[str] | None = None
) -> SourceState:
    """Load a source's state, or that of some keys, after the snapshots up to this position."""
    state = SourceState()
    if keys is None:
        db.execute(STATE, [source, position])
    else:
        sql = f"{STATE} AND key IN (SELECT unnest(json_extract_string($3, '$[*]')))"
        db.execute(sql, [source, position, to_json(list(keys))])
    aspects = state.aspects
    for batch in fetch_batches(db):
        for aspect, key, text in batch:
            # Many records share a text, such as a page's URL or the flag "1", so keep one copy.
            aspects[aspect][key] = text if aspect == "record" else intern(text)
    return state


def is_stored_at(db: Connection, source: str, position: str, state: SourceState) -> bool:
    """Return True if the stored state at a position equals this one, without loading it whole."""
    aspects, matching = state.aspects, 0
    for batch in fetch_batches(db.execute(STATE, [source, position])):
        if any(aspects[aspect].get(key) != text for aspect, key, text in batch):
            return False
        matching += len(batch)
    return matching == sum(map(len, aspects.values()))


def append_edits(db: Connection, source: str, position: str, edits: Iterable[Edit]) -> None:
    """Add the edits of a snapshot that is later than all the others.

    Each new row ends the one that was current for its aspect and key.
    """
    if not _insert(db, source, edits):
        return
    db.execute(
        """
        UPDATE internal.states AS earlier SET until = $2
        FROM (SELECT aspect, key FROM internal.states WHERE source = $1 AND since = $2) AS edit
        WHERE source = $1 AND until IS NULL AND since < $2
            AND earlier.aspect = edit.aspect AND earlier.key = edit.key
        """,
        [source, position],
    )


def replace_edits(
    db: Connection, source: str, first: str, last: str, edits: Iterable[Edit]
) -> None:
    """Replace the edits of the snapshots from the position `first` to `last`.

    Each row that may be affected is then linked again, so that its `until` is the next row's
    `since`.
    """
    db.execute(
        "DELETE FROM internal.states WHERE source = ? AND since BETWEEN ? AND ?",
        [source, first, last],
    )
    _insert(db, source, edits)
    db.execute(
        """
        UPDATE internal.states AS state SET until = link.next
        FROM (
            SELECT aspect, key, since, until,
                lead(since) OVER (PARTITION BY aspect, key ORDER BY since) AS next
            FROM internal.states WHERE source = $1 AND (until IS NULL OR until >= $2)
            QUALIFY next IS DISTINCT FROM until
        ) AS link
        WHERE source = $1
            AND state.aspect = link.aspect AND state.key = link.key AND state.since = link.since
        """,
        [source, first],
    )


def append_first_state(db: Connection, source: str, position: str, state: SourceState) -> None:
    """Add the whole of a state, none of whose records is stored yet."""
    for aspect, texts in state.aspects.items():
        if texts:
            columns = [source, aspect, list(texts), list(texts.values()), position, None]
            append_columns(db, "internal.states", columns)


def _insert(db: Connection, source: str, edits: Iterable[Edit]) -> bool:
    """Add the edits as rows with no `until` yet. Return False if there are none."""
    rest, is_any = iter(edits), False
    while batch := list(islice(rest, APPENDED_ROWS)):
        columns = map(list, zip(*batch, strict=True))
        append_columns(db, "internal.states", [source, *columns, None])
        is_any = True
    return is_any
