"""Define the typed views `latest.<source>` and `history.<source>` over stored JSON."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from extraction_pipeline.history.changes import Holds
from extraction_pipeline.history.layout import Column, digest_of
from extraction_pipeline.history.observations import LostFileError, SnapshotFiles
from extraction_pipeline.history.sql import (
    END_OF_TIME,
    TIME_WIDTH,
    append_rows,
    identifier,
    json_pointer,
    literal,
    scalar,
)
from extraction_pipeline.history.state import SourceState
from extraction_pipeline.history.tables import catalog
from extraction_pipeline.history.tables.catalog import Catalog

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

# Find how many decimal places each column's stored values have, which decides its SQL type.
# --------------------------------------------------------------------------------------------------

MOST_PLACES = 18

# In a record's JSON, a decimal is quoted and a number is not. The first pattern matches "1.999"
# with its quotes (three or more places). The second matches an unquoted 2.5 or 1e-7, but not 2.0.
_LONG_DECIMAL = r'"-?\d+\.(\d{3,})"'
_FRACTION = r"(?:^|[\[:,])-?\d+(?:\.(\d*[1-9])|(e)-)"
_WITH_FRACTIONS = """
    FROM internal.states
    WHERE source = $1 AND aspect = 'record' AND since >= $2 AND regexp_matches(text, $3)
"""

Places = dict[str, int]


def decimal_places_of(
    db: Connection, source: str, columns: dict[str, Column], since: str = ""
) -> Places:
    """Return the columns whose newly written values need more digits than their usual SQL type.

    Those are decimals with more than two places, and whole numbers that have had a fraction.
    """
    patterns = {name: pattern for name, column in columns.items() if (pattern := _pattern(column))}
    parameters = [source, since, "|".join(set(patterns.values()))]
    # The query below takes megabytes for each column, even if it finds nothing.
    if not (patterns and scalar(db, f"SELECT true {_WITH_FRACTIONS} LIMIT 1", parameters)):
        return {}
    lengths = (
        _most_places(f"parts[{number}]", name, pattern)
        for number, (name, pattern) in enumerate(patterns.items(), 1)
    )
    pointers = ", ".join(map(json_pointer, patterns))
    parsed = f"SELECT since, json_extract(text, [{pointers}]) AS parts {_WITH_FRACTIONS}"
    [found] = db.execute(f"SELECT {', '.join(lengths)} FROM ({parsed})", parameters).fetchall()
    return {
        name: min(most, MOST_PLACES) for name, most in zip(patterns, found, strict=True) if most
    }


def _most_places(value: str, name: str, pattern: str) -> str:
    pointer = json_pointer(name)
    fractions = f"regexp_extract_all({value}::VARCHAR, '{pattern}', 1)"
    most = f"max(list_max(list_transform({fractions}, lambda each: greatest(length(each), 1))))"
    if pattern != _FRACTION:
        return most
    # A fraction from before the user made the field an integer does not undo that.
    return f"""{most} FILTER (since > (
        SELECT coalesce(max(position), '') FROM internal.snapshots AS visit
        JOIN internal.layouts AS own ON own.source = $1 AND own.digest = visit.layout
        WHERE visit.source = $1
            AND (own.layout ->> ('/columns' || {pointer} || '/type')) <> 'integer'
    ))"""


def _pattern(column: Column) -> str:
    """Return the regex that finds a column's long fractions. An object's parts share one."""
    if column.datatype.is_nested:
        return _LONG_DECIMAL if _LONG_DECIMAL in map(_pattern, column.columns.values()) else ""
    return {"integer": _FRACTION, "decimal": _LONG_DECIMAL, "price": _LONG_DECIMAL}.get(
        column.type, ""
    )


# Track when each record was last read.
# --------------------------------------------------------------------------------------------------
# No time is written for a record that a visit reads. Instead, the first visit to miss a record
# marks it `unseen`. So a marked record was last read by the visit before its mark, and any other
# record by the newest visit.

MARK = "1"

# The source, key and `last_seen_at` of every current record.
LAST_SEEN = """
    SELECT record.source, record.key, visit.observed_at AS last_seen_at
    FROM (
        SELECT source, key,
            coalesce(max(since) FILTER (aspect = 'unseen'), {end_of_time}) AS missed_from
        FROM internal.states
        WHERE {where} AND aspect IN ('record', 'unseen') AND until IS NULL AND text IS NOT NULL
        GROUP BY source, key
    ) AS record
    ASOF JOIN (FROM internal.snapshots WHERE {where} AND status <> 'failed') AS visit
        ON record.source = visit.source AND record.missed_from > visit.position
"""
# The marks that records of the sources $1 have now, each with the time of the visit before it.
MARKED = """
    SELECT mark.source, key, aspect, observed_at AS read_at FROM (
        FROM internal.states WHERE source IN (SELECT unnest($1::VARCHAR[]))
            AND aspect IN ('unseen', 'unpriced') AND until IS NULL AND text IS NOT NULL
    ) AS mark
    ASOF JOIN (FROM internal.snapshots WHERE status <> 'failed') AS visit
        ON mark.source = visit.source AND mark.since > visit.position
"""


def last_seen_query(source: str | None = None) -> str:
    """Return SQL for the `source`, `key` and `last_seen_at` of one source's records, or of all."""
    where = "true" if source is None else f"source = {literal(source)}"
    return LAST_SEEN.format(where=where, end_of_time=literal(END_OF_TIME))


def mark_unseen(state: SourceState, read: set[str]) -> None:
    """Mark the stored records that this visit did not read, and clear the mark of the others."""
    marked = state.aspects["unseen"]
    for key in marked.keys() & read:
        state.put("unseen", key, None)
    for key in state.aspects["record"].keys() - read - marked.keys():
        state.put("unseen", key, MARK)


def mark_unpriced(state: SourceState, price: str | None, lacking: set[str], holds: Holds) -> None:
    """Mark the offers whose stored price this visit did not confirm. It follows `mark_unseen`.

    `lacking` has the records that were read without the column `price`.
    """
    doubted: set[str] = set()
    if price:
        doubted.update(state.aspects["unseen"], lacking)
        for key, own in holds.items():
            if any((hold.whole or hold.field == price) and not hold.stored for hold in own):
                doubted.add(key)
    marked = state.aspects["unpriced"]
    for key in marked.keys() - doubted:
        state.put("unpriced", key, None)
    for key in (doubted & state.aspects["record"].keys()) - marked.keys():
        state.put("unpriced", key, MARK)


def mark_unseen_from_files(db: Connection, files: SnapshotFiles, source: str) -> None:
    """Add the marks to a warehouse that has none, by looking back through the visits' files."""
    state = catalog.state_at(db, source, END_OF_TIME)
    # A record may be read under another key than the one that it is stored under.
    stored_as = {alias: key for key, alias in state.aspects["alias"].items()}
    waiting = set(state.aspects["record"])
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
    marks = [(source, "unseen", key, MARK, since, None) for key, since in missed_from.items()]
    append_rows(db, "internal.states", marks)


# Define the typed views `latest.<source>` and `history.<source>` over records stored as JSON.
# --------------------------------------------------------------------------------------------------
# Stored values never change type, so editing a definition migrates nothing and can lose nothing.


def refresh_views(db: Connection, source: str) -> None:
    """Build the views anew if the columns have changed, or a value needs a wider type."""
    layouts = Catalog(db, source).layouts()
    declared = layouts[0].declared
    ever = dict(declared)
    for layout in layouts:
        ever |= {name: column for name, column in layout.columns.items() if name not in ever}
    places = decimal_places_of(db, source, ever)
    views = {
        "latest": _latest_query(source, declared, places),
        "history": _history_query(source, ever, places),
    }
    digest = digest_of(views)
    if digest == scalar(db, "SELECT digest FROM internal.views WHERE source = ?", [source]):
        return
    for schema, query in views.items():
        # As text, because DuckDB loads and saves every view's syntax tree with each commit.
        text = literal(query)
        db.execute(f"CREATE OR REPLACE VIEW {schema}.{identifier(source)} AS FROM query({text})")
    db.execute("DELETE FROM internal.views WHERE source = ?", [source])
    append_rows(db, "internal.views", [(source, digest, None)])


def records_query(source: str, columns: dict[str, Column], places: Places, when: str) -> str:
    """Return SQL for the typed records whose states meet the condition `when`."""
    selected = _select_list(columns, places, _record_columns())
    return f"SELECT {selected} FROM {_records(source, columns, when)}"


def _latest_query(source: str, columns: dict[str, Column], places: Places) -> str:
    own = _record_columns() | {"last_seen_at": "last_seen_at"}
    return f"""
        SELECT {_select_list(columns, places, own)}
        FROM {_records(source, columns, "until IS NULL")}
        LEFT JOIN ({last_seen_query(source)}) USING (key)
    """


def _record_columns() -> dict[str, str]:
    return {"record_key": "key", "page_url": "page", "changed_at": _time_of_position("since")}


def _records(source: str, columns: dict[str, Column], when: str) -> str:
    return f"""
        ({_versions(source, columns)} AND {when})
        JOIN (
            SELECT key, text AS page FROM internal.states
            WHERE source = {literal(source)} AND aspect = 'page' AND {when}
        ) USING (key)
    """


def _history_query(source: str, columns: dict[str, Column], places: Places) -> str:
    own = {
        "record_key": "key",
        "valid_from": _time_of_position("since"),
        "valid_to": _time_of_position("until"),
        "record_json": "CAST(text AS JSON)",
    }
    return f"SELECT {_select_list(columns, places, own)} FROM ({_versions(source, columns)})"


def _versions(source: str, columns: dict[str, Column]) -> str:
    pointers = ", ".join(map(json_pointer, columns))
    return f"""
        SELECT key, text, since, until, json_extract_string(text, [{pointers}]) AS parts
        FROM internal.states
        WHERE source = {literal(source)} AND aspect = 'record' AND text IS NOT NULL
    """


def _select_list(columns: dict[str, Column], places: Places, own: dict[str, str]) -> str:
    fields = [
        _typed(f"parts[{number}]", column, places.get(name, 0))
        for number, (name, column) in enumerate(columns.items(), 1)
    ]
    named = zip([*fields, *own.values()], _unique_identifiers([*columns, *own]), strict=True)
    return ", ".join(f"{expression} AS {name}" for expression, name in named)


def _typed(text: str, column: Column, places: int, depth: int = 0) -> str:
    """Return SQL that casts a JSON value's text to the column's type, or gives null."""
    if not column.many:
        return _typed_item(text, column, places, depth)
    item = f"item{depth}"
    items = f"json_extract_string(TRY_CAST({text} AS JSON), '$[*]')"
    typed = f"list_transform({items}, lambda {item}: {_typed_item(item, column, places, depth)})"
    return f"CASE WHEN starts_with({text}, '[') THEN {typed} END"


def _typed_item(text: str, column: Column, places: int, depth: int) -> str:
    if column.datatype.is_nested:
        parts = (
            f"json_extract_string(TRY_CAST({text} AS JSON), {json_pointer(name)})"
            for name in column.columns
        )
        members = ", ".join(
            f"{name} := {_typed(part, inner, places * (inner.type != 'integer'), depth + 1)}"
            for name, part, inner in zip(
                _unique_identifiers(column.columns), parts, column.columns.values(), strict=True
            )
        )
        return f"CASE WHEN starts_with({text}, '{{') THEN struct_pack({members}) END"
    return column.datatype.to_sql(text, places)


def _unique_identifiers(names: Iterable[str]) -> list[str]:
    """Quote the names. SQL ignores case, so one that is taken gets underscores until it is free."""
    taken = {""}
    quoted = []
    for name in names:
        while name.lower() in taken:
            name += "_"
        taken.add(name.lower())
        quoted.append(identifier(name))
    return quoted


def _time_of_position(position: str) -> str:
    return f"CAST(left({position}, {TIME_WIDTH}) AS TIMESTAMP)"
