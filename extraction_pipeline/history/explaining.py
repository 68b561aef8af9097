"""Find the evidence behind a record's values, for the `explain` command.

For the price 24.90, that is the last visit that read it, the page, and the text "€24,90". It is
looked up in the visits' files, newest first, so that confirming a value costs no write.

A record's "alias" is the key that visits read it under, if that is not the key it is stored under.
"""

from datetime import UTC
from typing import NamedTuple

import msgspec

from extraction_pipeline.common.records import Record, Values
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.history.layout import TableLayout
from extraction_pipeline.history.observations import SnapshotFiles
from extraction_pipeline.history.snapshot import Row
from extraction_pipeline.history.sql import Connection, scalar
from extraction_pipeline.history.tables.catalog import Catalog, StoredSnapshot

UNCONFIRMED = dict.fromkeys(("url", "confirmed_at", "method", "snippet", "note"))
_STATES = "FROM internal.states WHERE source = $1 AND aspect = 'record'"


class RecordHistory(NamedTuple):
    """Hold a record's values, and the snapshots since it was added, newest first."""

    values: Values
    snapshots: list[tuple[StoredSnapshot, TableLayout]]
    keys: set[str]  # its stored key and its aliases


def stored_key(db: Connection, source: str, typed: str) -> str:
    """Return the stored key that matches a key or alias as the user typed it, or else `typed`.

    Upper and lower case count as the same, but a key that matches exactly comes first.
    """
    sql = """
        SELECT key FROM internal.states
        WHERE source = $1 AND until IS NULL AND text IS NOT NULL
            AND lower(CASE aspect WHEN 'record' THEN key WHEN 'alias' THEN text END) = lower($2)
        ORDER BY key <> $2, key LIMIT 1
    """
    return str(scalar(db, sql, [source, typed]) or typed)


def record_history(db: Connection, source: str, key: str) -> RecordHistory:
    """Read a current record's values and snapshots.

    Raise PipelineError if it is unknown or removed.
    """
    states = db.execute(
        f"SELECT since, text {_STATES} AND key = $2 ORDER BY since DESC", [source, key]
    ).fetchall()
    if not states:
        raise PipelineError(
            f"{source} has no record with the key {key!r}.{_nearest_keys_hint(db, source, key)}"
        )
    # Each row is one version, newest first. `since` starts with its date, and a null text is a
    # removal.
    if states[0][1] is None:
        raise PipelineError(
            f"The record {key!r} of {source} was removed on {states[0][0][:10]}. "
            "`changes` shows its last values."
        )
    # A record may have been removed and added again. Only the time since its last removal counts.
    removal = next((since for since, text in states if text is None), "")
    added = min(since for since, _ in states if since > removal)
    catalog = Catalog(db, source)
    snapshots = catalog.since(added)[::-1]
    layouts = {digest: catalog.layout(digest) for digest in {each.layout for each in snapshots}}
    sql = "SELECT text FROM internal.states WHERE source = ? AND key = ? AND aspect = 'alias'"
    aliases = {alias for (alias,) in db.execute(sql, [source, key]).fetchall() if alias}
    values = msgspec.json.decode(states[0][1])
    return RecordHistory(
        values, [(each, layouts[each.layout]) for each in snapshots], {key, *aliases}
    )


def explain(files: SnapshotFiles, history: RecordHistory) -> list[Row]:
    """Return a row for each field: its value, and the evidence of the last visit that read it."""
    columns = history.snapshots[0][1].declared
    rows = {
        name: {"field": name, "value": history.values.get(name)} | UNCONFIRMED for name in columns
    }
    sought = set(columns)
    for stored, layout in history.snapshots:
        # A column that this visit lacked was added later, so older readings do not count.
        sought.intersection_update(layout.columns)
        # Looking further only for empty fields would often mean reading every visit's file.
        if sought.isdisjoint(history.values):
            break
        if record := _find(files, stored, layout, history):
            for name in sought.intersection(record.values):
                rows[name] |= _confirmation(stored, record, name, columns[name].field)
                sought.remove(name)
    return list(rows.values())


def _find(
    files: SnapshotFiles, stored: StoredSnapshot, layout: TableLayout, history: RecordHistory
) -> Record | None:
    """Find the record in a visit's file, where its address may differ from the stored one.

    Without an exact key, take a record with the same name whose address starts with the same text,
    ignoring URL parameters.
    """
    link = history.values.get(layout.link_column or "") if layout.is_keyed_by_address else None
    keys = history.keys | {link} if link else history.keys
    name = layout.name_column or ""
    namesake = None
    for record in files.find(stored.records_file, keys):
        if record.key in keys:
            return record
        if layout.is_keyed_by_address and record.values.get(name) == history.values.get(name):
            namesake = record
    return namesake


def _confirmation(stored: StoredSnapshot, record: Record, column: str, field: str) -> Row:
    """Return when and how a visit read a column. A currency has the evidence of its `field`."""
    row: Row = {"url": record.url, "confirmed_at": stored.observed_at.replace(tzinfo=UTC)}
    if evidence := record.evidence.get(column) or record.evidence.get(field):
        row |= {"method": evidence.method, "snippet": evidence.snippet, "note": evidence.note}
        row["url"] = evidence.url or record.url
    return row


def _nearest_keys_hint(db: Connection, source: str, key: str) -> str:
    nearest = db.execute(
        f"SELECT key {_STATES} AND until IS NULL AND text IS NOT NULL "
        "ORDER BY contains(lower(key), lower($2)) DESC, jaro_similarity(key, $2) DESC LIMIT 3",
        [source, key],
    ).fetchall()
    if not nearest:
        return " It has no records yet: run it first."
    return f" The nearest keys are {', '.join(repr(each) for (each,) in nearest)}."
