"""Define the typed views `latest.<source>` and `history.<source>` over records stored as JSON.

Stored values never change type, so editing a definition migrates nothing and can lose nothing.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from extraction_pipeline.history.layout import Column, digest_of
from extraction_pipeline.history.sql import append_rows, identifier, json_pointer, literal, scalar
from extraction_pipeline.history.sql_moments import TIME_WIDTH
from extraction_pipeline.history.tables.catalog import Catalog
from extraction_pipeline.history.tables.views_last_seen import last_seen_query
from extraction_pipeline.history.tables.views_places import Places, decimal_places_of

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection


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
    return {"record_key": "key", "page_url": "page", "changed_at": _time("since")}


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
        "valid_from": _time("since"),
        "valid_to": _time("until"),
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
    named = zip([*fields, *own.values()], _distinct([*columns, *own]), strict=True)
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
                _distinct(column.columns), parts, column.columns.values(), strict=True
            )
        )
        return f"CASE WHEN starts_with({text}, '{{') THEN struct_pack({members}) END"
    return column.datatype.to_sql(text, places)


def _distinct(names: Iterable[str]) -> list[str]:
    """Quote the names. SQL ignores case, so one that is taken gets underscores until it is free."""
    taken = {""}
    quoted = []
    for name in names:
        while name.lower() in taken:
            name += "_"
        taken.add(name.lower())
        quoted.append(identifier(name))
    return quoted


def _time(position: str) -> str:
    return f"CAST(left({position}, {TIME_WIDTH}) AS TIMESTAMP)"
