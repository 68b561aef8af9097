"""Turn a grid of cells into a table with named columns, and keep only the rows that are records.

The readers of CSV, Excel and PDF each give a grid, and `read_table` does the rest:

    Price list, March
    Item   | Price
    Kettle | 24.90         ->   {"Item": ["Kettle", "Pot"], "Price": ["24.90", "12.00"]}
    Pot    | 12.00
    Total  | 36.90

The cells stay texts here. HTML marks its own headings, so it uses only `place_cells`,
`column_names` and `total_rows`.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, pairwise
from operator import itemgetter
from typing import Any, TypeVar

from extraction_pipeline.common.lexicon import LEXICON
from extraction_pipeline.common.values import FIELD_TYPES, InvalidValue, Locale, clean_text
from extraction_pipeline.common.values.columns import notation_of
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.page.formats.headings import (
    Cells,
    RecordTest,
    heading_rows,
    joined_headings,
    legend_rows,
    used_width,
)

MAX_ROWS = 1_100_000  # a full sheet of Excel fits
MAX_CELLS = 6_000_000
MAX_SPANNED_COLUMNS = 100
SAMPLE_ROWS = 50  # the leading rows in which to look for the heading
MAX_TOTAL_LABEL_LENGTH = 20
MAX_SUMMED_ROWS = 20_000  # above this, the sum is not checked and only a last row can be a total

T = TypeVar("T")
GridRow = tuple[int, Cells]  # the number of the row's line in the file, and its cells
Column = Sequence[str | None]


class LinkCell(str):
    """Hold the text of a cell that also has a link's target."""

    target: str


class ColumnTable:
    """Hold cells by column, which takes a fraction of the memory of an object for each row."""

    def __init__(self, columns: dict[str, list[Any]]) -> None:
        self.columns = columns
        self.doubts: list[str] = []  # what `add` tells the user about how the table was found

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Yield each row as an object, as JMESPath takes it."""
        for cells in zip(*self.columns.values(), strict=True):
            yield dict(zip(self.columns, cells, strict=True))

    def first(self, count: int) -> "ColumnTable":
        """Return a table of the first `count` rows."""
        return ColumnTable({name: cells[:count] for name, cells in self.columns.items()})


def read_table(grid: Sequence[GridRow], is_record: RecordTest) -> ColumnTable:
    """Name the columns, and leave out titles, repeated headings, totals and notes.

    The grid has no empty rows. `is_record` says whether the first row is a record, so that there
    is no heading. Raises PipelineError if a row does not fit the columns.
    """
    if not grid:
        raise PipelineError("is an empty table, with no heading")
    sample = [cells for _, cells in grid[:SAMPLE_ROWS]]
    start, end = heading_rows(sample, is_record)
    head = sample[start:end]
    names = column_names(joined_headings(head) if head else [""] * len(sample[start]))
    check_size(len(grid) - end, len(names))
    # A legend, such as "-----" or "1 | 2 | 3" under the heading, is skipped like the heading.
    records = _records(grid[end:], head + legend_rows(sample[end:]), len(names), line_spacing(grid))
    columns = [list(map(itemgetter(number), records)) for number in range(len(names))]
    drop_rows(columns, total_rows(columns))
    return ColumnTable(dict(zip(names, columns, strict=True)))


def line_spacing(grid: Sequence[GridRow]) -> int:
    """Return how many lines apart the rows usually are: 2 if an empty line follows every row."""
    lines = [line for line, _ in grid[:SAMPLE_ROWS]]
    return min((below - above for above, below in pairwise(lines)), default=1)


def check_size(rows: int, columns: int) -> None:
    """Raise PipelineError if a table has too many rows or cells."""
    if rows > MAX_ROWS or rows * columns > MAX_CELLS:
        raise PipelineError(
            f"is a table of over {MAX_ROWS:,} rows or {MAX_CELLS:,} cells; split it"
        )


def place_cells(rows: Iterable[Iterable[tuple[T, int, int]]]) -> Iterator[list[T | None]]:
    """Lay out cells that are given with the number of columns and of rows that they span.

    A cell is repeated in each row that it spans. The further columns that it spans get None.

    No cell spans beyond the first MAX_SPANNED_COLUMNS columns.
    """
    carried: dict[int, tuple[T | None, int]] = {}  # by column: a cell, and its last row
    for number, row in enumerate(rows):
        placed: list[T | None] = []
        # The final None is one more turn, which places the cells from above that end the row.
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


def drop_rows(columns: list[list[Any]], numbers: list[int]) -> None:
    """Delete the rows with these ascending indexes from each column."""
    for number in reversed(numbers):
        for column in columns:
            del column[number]


def total_rows(columns: Sequence[Column]) -> list[int]:
    """Return the indexes of the rows that are totals or subtotals.

    "Total" is also a company and a kind of eclipse, so the word alone is not enough. The row must
    not be the first, and must either have a cell that is the sum of those above it, or have only
    numbers and leave a usual cell empty.
    """
    label_columns: dict[int, int] = {}  # for each row that says "Total", the column that says it
    # "Total" may also stand in the second column, beside an empty first cell.
    searched = columns[:1] if columns and all(columns[0]) else columns[:2]
    for place, column in enumerate(searched):
        # No word for "Total" ends in a digit, so numbers need not be tested against the lexicon.
        words = {cell for cell in column if cell and not cell[-1].isdigit()}
        labels = set(filter(is_total_label, words))
        for number, cell in enumerate(column if labels else ()):
            if cell in labels and number and (place == 0 or not columns[0][number]):
                label_columns[number] = place
    totals: list[int] = []
    for number, place in sorted(label_columns.items()):
        others = [column for each, column in enumerate(columns) if each != place]
        if _has_only_sums(others, number) or any(_adds_up(each, number, totals) for each in others):
            totals.append(number)
    return totals


def is_total_label(cell: str) -> bool:
    """Return True for a word such as "Total" or "Subtotal"."""
    is_short = len(cell) <= MAX_TOTAL_LABEL_LENGTH
    return is_short and bool(LEXICON["row_of_sums"].fullmatch(cell.lower().rstrip(" :")))


def starts_note(text: str) -> bool:
    """Return True if a text starts as the notes under a table do, as with "Source:" or "*"."""
    return bool(LEXICON["table_note"].match(text.lower()))


def _records(rows: Sequence[GridRow], head: list[Cells], width: int, spacing: int) -> list[Cells]:
    """Return the rows that are records, each with `width` cells.

    `head` has the heading's rows, which may be repeated further down. A row with only its first
    cell may be a title, a note, or a record with empty cells, and the rows after it decide which.

    `spacing` is the table's `line_spacing`.
    """
    # A record needs a cell for each column up to the last that has a heading.
    needed = max(map(used_width, head), default=width)
    records: list[Cells] = []
    undecided: list[GridRow] = []  # rows with only a first cell, since the last full row
    last_line = 0  # of the last full row
    for line, cells in rows:
        if cells in head:
            undecided.clear()  # they were the title of a further section
        elif needed > 1 and (not cells[-1] or len(cells) == 1) and not any(cells[1:]):
            is_subheading = len(cells) > 1 and all(cell is None for cell in cells[1:needed])
            if not is_subheading:  # which is one cell across the whole table
                undecided.append((line, cells))
        else:
            if undecided:
                records += [_fitted_to_width(*row, needed, width) for row in undecided]
                undecided.clear()
            last_line = line
            fits = len(cells) == width
            records.append(cells if fits else _fitted_to_width(line, cells, needed, width))
    # The rows that are still undecided end the table. They are records until the notes start.
    for line, cells in undecided:
        text = cells[0] or ""
        # A sentence after an empty line starts the notes. A single word there is still a record.
        follows_empty_line = last_line > 0 and line - last_line > spacing
        if starts_note(text) or (" " in text and follows_empty_line):
            break
        records.append(_fitted_to_width(line, cells, needed, width))
        last_line = line
    return records


def _fitted_to_width(line: int, cells: Cells, needed: int, width: int) -> Cells:
    if len(cells) < needed or any(cells[width:]):
        raise PipelineError(
            f"line {line} has {len(cells)} columns, not {width}; it is cut off, "
            "or a value with a separator in it lacks its quotes"
        )
    return [*cells[:width], *[""] * (width - len(cells))]


def _has_only_sums(columns: Sequence[Column], number: int) -> bool:
    """Return True if a row has only numbers, and lacks a cell that the three rows above have."""
    cells = [column[number] for column in columns]
    if not all(any(map(str.isdigit, cell)) for cell in cells if cell):
        return False
    above = [column[max(number - 3, 0) : number] for column in columns]
    return any(not cell and all(own) for cell, own in zip(cells, above, strict=True))


def _adds_up(column: Column, number: int, subtotals: list[int]) -> bool:
    """Return True if a cell is the sum of those since the last subtotal or, at the end, of all.

    `number` is the cell's row, and `subtotals` lists the rows of the totals above it.
    """
    if not any(map(str.isdigit, column[number] or "")):
        return False
    is_last = number == len(column) - 1
    starts = [subtotals[-1] + 1 if subtotals else 0]
    if number - starts[0] > MAX_SUMMED_ROWS:
        return is_last
    if is_last and subtotals and number <= MAX_SUMMED_ROWS:
        starts.append(0)
    for start in starts:
        rows = sorted(set(range(start, number + 1)).difference(subtotals))
        *parts, total = _amounts([column[row] or "" for row in rows])
        decimals = max(len(str(each).rstrip("0").partition(".")[2]) for each in (*parts, total))
        # Allow for rounding in each part, but by at most 0.5% of the total, so that small counts
        # must add up exactly.
        slack = min(len(parts) * 10**-decimals / 2, abs(total) / 200)
        if total and parts and abs(sum(parts) - total) <= slack:
            return True
    return False


def _amounts(cells: list[str]) -> list[float]:
    """Return each cell's number, or zero if it has none."""
    locale = notation_of(cells).applied_to(Locale("en"))
    amounts = [0.0] * len(cells)
    for number, cell in enumerate(cells):
        with suppress(InvalidValue):
            amounts[number] = FIELD_TYPES["number"].parse(cell, locale).value
    return amounts
