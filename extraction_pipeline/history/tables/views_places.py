"""Find how many decimal places each column's stored values have, which decides its SQL type."""

from __future__ import annotations

from typing import TYPE_CHECKING

from extraction_pipeline.history.layout import Column
from extraction_pipeline.history.sql import json_pointer, scalar

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

MOST_PLACES = 18

# In a record's JSON, a decimal is a text and a number is not.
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
