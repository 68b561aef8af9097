"""The one table reader. Each format gives a grid of cells, and this finds the table in it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise
from typing import Any, TypeVar

from extraction_pipeline.common.lexicon import LEXICON
from extraction_pipeline.common.records import garbage_collection_paused
from extraction_pipeline.common.values import clean_text
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.page.formats.grids import (
    Cells,
    RecordTest,
    heading_rows,
    is_written_as_record,
    joined_headings,
    legend_rows,
    used_width,
)
from extraction_pipeline.page.formats.grids_totals import total_rows

MAX_ROWS = 1_100_000  # a full sheet of Excel fits
MAX_CELLS = 6_000_000
MAX_SPANNED_COLUMNS = 100
SAMPLE_ROWS = 50  # in which the heading is looked for
BATCH_ROWS = 5_000

T = TypeVar("T")
GridRow = tuple[int, Cells]  # with the number of its line in the file


class LinkCell(str):
    """Hold the text of a cell that also has a link's target."""

    target: str


class ColumnTable:
    """Hold cells by column, which takes a fraction of the memory of an object for each row."""

    def __init__(self, columns: dict[str, list[Any]]) -> None:
        self.columns = columns

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Yield each row as an object, as JMESPath takes it."""
        for cells in zip(*self.columns.values(), strict=True):
            yield dict(zip(self.columns, cells, strict=True))

    def first(self, count: int) -> "ColumnTable":
        """Return a table of the first `count` rows."""
        return ColumnTable({name: cells[:count] for name, cells in self.columns.items()})


@garbage_collection_paused()
def read_table(
    grid: Iterable[GridRow], is_record: RecordTest = is_written_as_record
) -> ColumnTable:
    """Name the columns, and leave out titles, repeated headings, totals and notes.

    The grid has no empty rows. Raises PipelineError if a row does not fit the columns.
    """
    rows = iter(grid)
    sample = list(islice(rows, SAMPLE_ROWS))
    if not sample:
        raise PipelineError("is an empty table, with no heading")
    start, end = heading_rows([cells for _, cells in sample], is_record)
    head = [cells for _, cells in sample[start:end]]
    legend = legend_rows([cells for _, cells in sample[end:]])
    names = column_names(joined_headings(head) if head else [""] * len(sample[start][1]))
    spacing = min((below[0] - above[0] for above, below in pairwise(sample)), default=1)
    body = _body(chain(sample[end:], rows), head + legend, len(names), spacing)
    columns: list[list[Any]] = [[] for _ in names]
    while batch := list(islice(body, BATCH_ROWS)):
        for column, cells in zip(columns, zip(*batch, strict=True), strict=True):
            column += cells
        check_size(len(columns[0]), len(columns))
    for number in reversed(total_rows(columns)):
        for column in columns:
            del column[number]
    return ColumnTable(dict(zip(names, columns, strict=True)))


def check_size(rows: int, columns: int) -> None:
    """Raise PipelineError if a table has too many rows or cells."""
    if rows > MAX_ROWS or rows * columns > MAX_CELLS:
        raise PipelineError(
            f"is a table of over {MAX_ROWS:,} rows or {MAX_CELLS:,} cells; split it"
        )


def place_cells(rows: Iterable[Iterable[tuple[T, int, int]]]) -> Iterator[list[T | None]]:
    """Lay out cells that are given with the number of columns and of rows that they span."""
    carried: dict[int, tuple[T | None, int]] = {}  # by column: a cell, and its last row
    for number, row in enumerate(rows):
        placed: list[T | None] = []
        for own in chain(row, [None]):
            while (above := carried.get(len(placed))) and above[1] >= number:
                placed.append(above[0])
            if own is None:
                break
            cell, width, height = own
            padding = min(width, MAX_SPANNED_COLUMNS - len(placed)) - 1
            for part in [cell, *[None] * padding]:
                if height > 1 and len(placed) < MAX_SPANNED_COLUMNS:
                    carried[len(placed)] = part, number + height - 1
                placed.append(part)
        yield placed


def column_names(headings: Iterable[str]) -> list[str]:
    """Make the headings distinct, and name the columns that have none by their number."""
    names: dict[str, None] = {}
    counts: Counter[str] = Counter()
    for number, heading in enumerate(headings, 1):
        name = base = clean_text(heading) or f"column {number}"
        while name in names:
            counts[base] += 1
            name = f"{base} {counts[base] + 1}"
        names[name] = None
    return list(names)


def _body(rows: Iterator[GridRow], head: list[Cells], width: int, spacing: int) -> Iterator[Cells]:
    """Yield the records, each with one cell for every column. They are `spacing` lines apart."""
    needed = max(map(used_width, head), default=width)
    waiting: list[GridRow] = []  # these are notes if no record follows them
    last_line = 0
    for line, cells in rows:
        if cells in head:
            waiting.clear()  # they were the title of a further section
            continue
        if needed > 1 and (not cells[-1] or len(cells) == 1) and not any(cells[1:]):
            is_apart = bool(last_line) and line > last_line + spacing
            if all(cell is None for cell in cells[1:needed]) and cells[1:]:
                continue  # a subheading across the table
            text = (cells[0] or "").lower()
            if waiting or LEXICON["table_note"].match(text) or is_apart:
                waiting.append((line, cells))
                continue
        if waiting:
            yield from (_fitted(*row, needed, width) for row in waiting)
            waiting.clear()
        last_line = line
        yield cells if len(cells) == width else _fitted(line, cells, needed, width)
    # One word after an empty line is a record with empty cells, and no note.
    if waiting and not _is_note(waiting[0][1][0] or ""):
        yield from (_fitted(*row, needed, width) for row in waiting)


def _is_note(text: str) -> bool:
    return " " in text or bool(LEXICON["table_note"].match(text.lower()))


def _fitted(line: int, cells: Cells, needed: int, width: int) -> Cells:
    if len(cells) < needed or any(cells[width:]):
        raise PipelineError(
            f"line {line} has {len(cells)} columns, not {width}; it is cut off, "
            "or a value with a separator in it lacks its quotes"
        )
    return [*cells[:width], *[""] * (width - len(cells))]
