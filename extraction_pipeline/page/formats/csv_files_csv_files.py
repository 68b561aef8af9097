"""Read a CSV file as a table, and refuse to guess where it can be read in two ways."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, islice

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.page.formats.csv_files import DELIMITERS, decode_text, delimited_rows
from extraction_pipeline.page.formats.grids import Cells, is_figure, may_be_record
from extraction_pipeline.page.formats.grids_grids import (
    SAMPLE_ROWS,
    ColumnTable,
    GridRow,
    read_table,
)
from extraction_pipeline.page.formats.queries import key_words
from extraction_pipeline.page.formats.stacked import split_tables
from extraction_pipeline.page.parsed_page import ParsedPage

SHOWN_CELLS = 4
POSSIBLE_DELIMITERS = DELIMITERS + " :^~¦"


def csv_table(page: ParsedPage) -> ColumnTable:
    """Read a CSV file by columns.

    Raises PipelineError if a row does not fit them, or if the source's `csv` key must say more.
    """
    decoded = decode_text(page.body, page.csv.encoding or page.encoding)
    decoded.check(decoded.text)
    rows: Iterator[GridRow] = delimited_rows(decoded.text, page.csv.delimiter or "")
    table = _chosen_table(page, rows)
    if not page.csv.delimiter:
        _check_is_split(table)
    return table


def _chosen_table(page: ParsedPage, rows: Iterator[GridRow]) -> ColumnTable:
    is_record = partial(_is_record, page)
    if page.csv.table == "all":
        return read_table(rows, is_record)
    tables = split_tables(rows)
    chosen = next(islice(tables, (page.csv.table or 1) - 1, None), None)
    if chosen is None and page.csv.table:
        raise PipelineError(f"has no table {page.csv.table}; mend `csv.table`")
    return read_table(chain(chosen or (), () if page.csv.table else _refuse(tables)), is_record)


def _check_is_split(table: ColumnTable) -> None:
    """Raise PipelineError if the only column seems to hold several, as each cell has one mark."""
    filled = [(name, cells) for name, cells in table.columns.items() if any(cells)]
    if len(filled) != 1:
        return
    [(heading, cells)] = filled
    for mark in sorted(set(heading) & set(POSSIBLE_DELIMITERS)):
        counts = {text.count(mark) for text in (heading, *cells[:SAMPLE_ROWS])}
        if len(counts) == 1 and (mark != " " or counts != {1}):
            raise PipelineError(
                f"is one column, though each row has {mark!r} in it; set `csv.delimiter` to the "
                "character between its columns, and see that no whole line is in quotes"
            )


def _refuse(further_tables: Iterator[Iterator[GridRow]]) -> Iterator[GridRow]:
    """Raise PipelineError, when the first table has been read, if another follows it."""
    for line, cells in chain.from_iterable(further_tables):
        raise PipelineError(
            f"line {line} ({_shown(cells)}) seems to start a second table; set `csv.table` to "
            "the number of the table to read, or to `all` if the file is one table"
        )
    yield from ()


def _is_record(page: ParsedPage, first: Cells, below: list[Cells]) -> bool:
    """Return True if the file has no heading. Raises PipelineError if nothing settles that."""
    if page.csv.heading is not None:
        return not page.csv.heading
    names = set(map(key_words, page.field_names))
    is_named = any(key_words(cell) in names for cell in first if cell and not is_figure(cell))
    if is_named or not may_be_record(first, below):
        return False
    if "column 1" in names:
        return True
    raise PipelineError(
        f"starts with a row ({_shown(first)}) that may be its heading or a record; "
        "set `csv.heading` to true or false"
    )


def _shown(cells: Cells) -> str:
    return ", ".join(repr(cell[:30]) for cell in cells[:SHOWN_CELLS] if cell)
