"""Turn a page's columns into its records."""

from collections.abc import Collection, Iterator, Mapping
from itertools import chain, repeat

from extraction_pipeline.common.records import batch_size
from extraction_pipeline.common.records_records import Evidence, Method, Record, Values
from extraction_pipeline.extraction.paths.cells import UNREAD, is_filled
from extraction_pipeline.extraction.paths.rows import PageRows, ValueColumn
from extraction_pipeline.sanitizing.cleaning_drops import MAX_SHOWN, shown
from extraction_pipeline.sanitizing.finishing import pack_finished
from extraction_pipeline.sources import Schema, currency_column

# In a larger table, each cell's evidence would take longer to store than the values do.
MAX_CELLS_WITH_EVIDENCE = 750_000


class KnownValues:
    """Iterate lazily over the last visit's values, which only a repair needs to unpack."""

    def __init__(self, pages: Collection[list[Record]]) -> None:
        self._pages = pages

    def __iter__(self) -> Iterator[Values]:
        return (record.values for records in self._pages for record in records)


def records_of(rows: PageRows, columns: Mapping[str, ValueColumn], schema: Schema) -> list[Record]:
    """Make a record of each row. Those of a long table are packed."""
    size = batch_size(len(columns))
    if len(rows) <= size:
        return records_in(rows, columns)
    parts = (slice(start, start + size) for start in range(0, len(rows), size))
    records = chain.from_iterable(records_in(rows, columns, part) for part in parts)
    return pack_finished(schema, records).as_list()


def records_in(
    rows: PageRows,
    columns: Mapping[str, ValueColumn],
    part: slice = slice(None),
    method: Method = "selectors",
) -> list[Record]:
    """Make the records of some rows. Each lacks the fields whose values could not be read."""
    cells = {}
    for name, column in columns.items():
        cells[name] = column.values[part]
        if column.currencies is not None:
            cells[currency_column(name)] = column.currencies[part]
    named = map(zip, repeat(list(cells)), zip(*cells.values(), strict=True))
    records = list(map(Record, repeat(rows.page.url), map(dict, named)))
    for name in (name for name, values in cells.items() if UNREAD in values):
        for record in records:
            if record.values[name] is UNREAD:
                del record.values[name]
    for name, column in columns.items():
        if column.path and len(rows) * len(columns) <= MAX_CELLS_WITH_EVIDENCE:
            note = f"data: {column.path}"
            texts = rows.raw(column.path)[part]
            for record, value, raw in zip(records, cells[name], texts, strict=True):
                if is_filled(value):
                    snippet = raw[:MAX_SHOWN] if raw == value and type(raw) is str else shown(raw)
                    record.evidence[name] = Evidence(method, snippet, note)
    return records
