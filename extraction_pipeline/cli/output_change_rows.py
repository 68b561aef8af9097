"""Fit the rows of the change log to an output format."""

from collections.abc import Iterable, Iterator

from extraction_pipeline.cli.output import Row


def in_style(rows: Iterable[Row], style: str) -> Iterator[Row]:
    """Keep `parts` in JSON Lines, give each part a row in a table, and leave it out elsewhere."""
    for row in rows:
        parts = None if style == "jsonl" else row.pop("parts")
        if not (parts and style == "table"):
            yield row
            continue
        from extraction_pipeline.outputs.formatting_change_parts import (
            format_parts,  # slow to import
        )

        for path, old, new in format_parts(parts):
            yield row | {"field": path, "old": old, "new": new}
