"""Turn a page's columns into its records."""

from collections.abc import Mapping

from extraction_pipeline.extraction.paths.rows import UNREAD, Column, Rows, is_filled
from extraction_pipeline.records import Evidence, Method, Record
from extraction_pipeline.sanitizing.drops import shown
from extraction_pipeline.sources import currency_column

# In a longer table, each cell's evidence would take more memory than the values do.
MAX_ROWS_WITH_EVIDENCE = 100_000


def records_of(
    rows: Rows, columns: Mapping[str, Column], method: Method = "selectors"
) -> list[Record]:
    """Make a record of each row. It lacks the fields whose values could not be read."""
    cells = {}
    for name, column in columns.items():
        cells[name] = column.values
        if column.currencies is not None:
            cells[currency_column(name)] = column.currencies
    url, names = rows.page.url, list(cells)
    records = [
        Record(url, dict(zip(names, values, strict=True)))
        for values in zip(*cells.values(), strict=True)
    ]
    for name, values in cells.items():
        for record, value in zip(records, values, strict=True) if UNREAD in values else ():
            if value is UNREAD:
                del record.values[name]
    for name, column in columns.items():
        if column.path and len(records) <= MAX_ROWS_WITH_EVIDENCE:
            note = f"data: {column.path}"
            for record, value, raw in zip(
                records, column.values, rows.raw(column.path), strict=True
            ):
                if is_filled(value):
                    record.evidence[name] = Evidence(method, shown(raw), note)
    return records
