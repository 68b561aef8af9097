"""Define the typed views `latest.<source>` and `history.<source>` over records stored as JSON.

The stored text {"name":"Steel","price":"24.90"} appears as the columns `name VARCHAR` and
`price DECIMAL(38,2)`. Stored values never change type, so editing a field only rebuilds the views,
and can lose nothing. A commit calls `refresh_views` if the columns may have changed.

The JSON is in `internal.states`, where a row is valid from `since` up to `until`. Those are
"positions": a visit's time and id as one text. A "layout" lists a table's columns at one visit.
"""

from collections.abc import Iterable

from extraction_pipeline.history.layout import Column, digest_of
from extraction_pipeline.history.sql import (
    TIME_WIDTH,
    Connection,
    append_rows,
    identifier,
    json_pointer,
    literal,
    scalar,
)
from extraction_pipeline.history.tables.catalog import Catalog
from extraction_pipeline.history.tables.last_seen import with_last_seen

MOST_PLACES = 18

# In a record's JSON, a decimal is quoted and a number is not. The first pattern matches "1.999"
# with its quotes (three or more places). The second matches an unquoted 2.5 or 1e-7, but not 2.0.
# Group 1 has the digits after the point. For 1e-7 it is empty, which counts as one place.
_LONG_DECIMAL = r'"-?\d+\.(\d{3,})"'
_FRACTION = r"(?:^|[\[:,])-?\d+(?:\.(\d*[1-9])|(e)-)"
_WITH_FRACTIONS = """
    FROM internal.states
    WHERE source = $1 AND aspect = 'record' AND since >= $2 AND regexp_matches(text, $3)
"""

Places = dict[str, int]  # by column, the decimal places that its SQL type needs


def refresh_views(db: Connection, source: str) -> None:
    """Build the views anew if the columns have changed, or a value needs a wider type."""
    layouts = Catalog(db, source).layouts()  # the most recently used first
    declared = layouts[0].declared
    # `history` also keeps the removed columns, each with the type that it had last.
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
        # The query is stored as text, because DuckDB loads and saves every view's syntax
        # tree with each commit.
        text = literal(query)
        db.execute(f"CREATE OR REPLACE VIEW {schema}.{identifier(source)} AS FROM query({text})")
    db.execute("DELETE FROM internal.views WHERE source = ?", [source])
    # The table's third column, `decimal_places`, is not used.
    append_rows(db, "internal.views", [(source, digest, None)])


def records_query(source: str, columns: dict[str, Column], places: Places, when: str) -> str:
    """Return SQL for the typed records whose states meet the condition `when`."""
    selected = _select_list(columns, places, _record_columns())
    return f"SELECT {selected} FROM {_records(source, columns, when)}"


def decimal_places_of(
    db: Connection, source: str, columns: dict[str, Column], since: str = ""
) -> Places:
    """Return the columns whose values need more decimal places than their usual SQL type has.

    Those are decimals with more than two places, and whole numbers that have had a fraction. Only
    the values that were written from the position `since` on are looked at.
    """
    patterns = {name: pattern for name, column in columns.items() if (pattern := _pattern(column))}
    parameters = [source, since, "|".join(set(patterns.values()))]
    # The query below takes megabytes for each column, even if it finds nothing.
    first = patterns and scalar(db, f"SELECT min(since) {_WITH_FRACTIONS}", parameters)
    if not first:
        return {}
    parameters[1] = first  # It need not search the earlier rows a second time.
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


def _latest_query(source: str, columns: dict[str, Column], places: Places) -> str:
    own = _record_columns() | {"last_seen_at": "last_seen_at"}
    records = with_last_seen(_records(source, columns, "until IS NULL"), source)
    return f"SELECT {_select_list(columns, places, own)} FROM {records}"


def _history_query(source: str, columns: dict[str, Column], places: Places) -> str:
    own = {
        "record_key": "key",
        "valid_from": _time_of_position("since"),
        "valid_to": _time_of_position("until"),
        "record_json": "CAST(text AS JSON)",
    }
    return f"SELECT {_select_list(columns, places, own)} FROM ({_versions(source, columns)})"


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


def _versions(source: str, columns: dict[str, Column]) -> str:
    """Return SQL for every version of every record, with its columns' texts in the list `parts`."""
    pointers = ", ".join(map(json_pointer, columns))
    return f"""
        SELECT key, text, since, until, json_extract_string(text, [{pointers}]) AS parts
        FROM internal.states
        WHERE source = {literal(source)} AND aspect = 'record' AND text IS NOT NULL
    """


def _select_list(columns: dict[str, Column], places: Places, own: dict[str, str]) -> str:
    """Return SQL for the typed fields, and then for `own`: the pipeline's columns, by name."""
    fields = [
        _typed(f"parts[{number}]", column, places.get(name, 0))
        for number, (name, column) in enumerate(columns.items(), 1)
    ]
    named = zip([*fields, *own.values()], _unique_identifiers([*columns, *own]), strict=True)
    return ", ".join(f"{expression} AS {name}" for expression, name in named)


def _typed(text: str, column: Column, places: int, depth: int = 0) -> str:
    """Return SQL that casts a JSON value's text to the column's type, or gives null.

    `depth` counts the enclosing objects, so that each nested lambda has its own variable.
    """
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
        # `places` was measured on the object's decimals, so it must not widen its integers.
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


def _most_places(value: str, name: str, pattern: str) -> str:
    """Return SQL for the length of the longest fraction that `pattern` finds in a column.

    `value` is SQL for the JSON of the column `name`. The parameter $1 must be the source.
    """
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
