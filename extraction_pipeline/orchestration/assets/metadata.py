"""Convert plain values to Dagster metadata, in such a way that text from pages stays text.

For example, {"records": 3, "changes": [{"key": "a"}], "note": ""} gives a number and a table, and
no note.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg

from extraction_pipeline.outputs.formatting import exact_text
from extraction_pipeline.sources import Source

LONGEST_CELL = 300


def as_metadata(facts: Mapping[str, Any]) -> dict[str, dg.MetadataValue[Any] | int | float]:
    """Return the facts that are not empty as metadata. A list of rows becomes a table."""
    return {name: _value(value) for name, value in facts.items() if value not in ([], "", None)}


def as_code_block(text: str) -> str:
    """Wrap text in a code fence, since rendered Markdown would load the page's images."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"


def table_schema(
    types: Mapping[str, str], source: Source | None
) -> dg.MetadataValue[dg.TableSchema]:
    """Return a table's columns as metadata, with the descriptions from the source's file."""
    fields = source.table.columns if source else {}
    columns = [
        dg.TableColumn(name, kind, fields[name].description if name in fields else None)
        for name, kind in types.items()
    ]
    return dg.MetadataValue.table_schema(dg.TableSchema(columns))


def _value(value: Any) -> dg.MetadataValue[Any] | int | float:
    if isinstance(value, dg.MetadataValue | int | float):
        return value
    if isinstance(value, list):
        return _table(value)
    text = str(value)
    return dg.MetadataValue.md(as_code_block(text)) if "\n" in text else dg.MetadataValue.text(text)


def _table(rows: Sequence[Mapping[str, Any]]) -> dg.MetadataValue[Any]:
    names = list(dict.fromkeys(name for row in rows for name in row))
    records = [
        dg.TableRecord({name: exact_text(row.get(name))[:LONGEST_CELL] for name in names})
        for row in rows
    ]
    return dg.MetadataValue.table(records, dg.TableSchema([dg.TableColumn(n) for n in names]))
