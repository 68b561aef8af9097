"""The one table reader. Each format gives a grid of cells, and this finds the table in it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import Any, TypeVar

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.lexicon import LEXICON
from extraction_pipeline.page.formats.totals import total_rows
from extraction_pipeline.values import Locale, clean_text, read_currency
from extraction_pipeline.values.column_types import is_gap
from extraction_pipeline.values.columns import UNITS

MAX_ROWS = 1_100_000  # a full sheet of Excel fits
MAX_CELLS = 6_000_000
MAX_SPANNED_COLUMNS = 100
SAMPLE_ROWS = 50  # in which the heading is looked for
MAX_HEADING_ROWS = 4
BATCH_ROWS = 5_000

T = TypeVar("T")
# A cell that spans rows stands in each of them. None continues the cell to its left.
Cells = Sequence[str | None]
GridRow = tuple[int, Cells]  # with the number of its line in the file

_FIGURE = re.compile(
    r"(?:[A-Z]{1,3}\$|[A-Z]{3} |[^\w\s]{1,3} ?)?\d[\d\W]*[^\W\d]{0,3}"
    r"|\d{4}-\d\d-\d\d.*|\d\d?\W+\w{3,9}\W+\d{4}"
)
_PERIOD = re.compile(r"(?:19|20)\d\d(?:[-/]\d\d(?:\d\d)?)?")


class Link(str):
    """The text of a cell that also leads somewhere."""

    target: str


class Table:
    """Cells by column, which takes a fraction of the memory of an object for each row."""

    def __init__(self, columns: dict[str, list[Any]]) -> None:
        self.columns = columns

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Yield each row as an object, as JMESPath takes it."""
        for cells in zip(*self.columns.values(), strict=True):
            yield dict(zip(self.columns, cells, strict=True))

    def first(self, count: int) -> "Table":
        return Table({name: cells[:count] for name, cells in self.columns.items()})


def read_table(grid: Iterable[GridRow]) -> Table:
    """Name the columns, and leave out titles, repeated headings, totals and notes.

    The grid has no empty rows. Raises PipelineError if a row does not fit the columns.
    """
    rows = iter(grid)
    sample = list(islice(rows, SAMPLE_ROWS))
    if not sample:
        raise PipelineError("is an empty table, with no heading")
    start, end = _heading_rows([cells for _, cells in sample])
    head = [cells for _, cells in sample[start:end]]
    legend = _column_numbers([cells for _, cells in sample[end:]])
    names = column_names(joined_headings(head) if head else [""] * len(sample[start][1]))
    body = _body(chain(sample[end:], rows), head + legend, len(names))
    columns: list[list[Any]] = [[] for _ in names]
    while batch := list(islice(body, BATCH_ROWS)):
        for column, cells in zip(columns, zip(*batch, strict=True), strict=True):
            column += cells
        check_size(len(columns[0]), len(columns))
    for number in reversed(total_rows(columns)):
        for column in columns:
            del column[number]
    return Table(dict(zip(names, columns, strict=True)))


def check_size(rows: int, columns: int) -> None:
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


def joined_headings(head: Sequence[Cells]) -> list[str]:
    """Join the headings of each column: "Price" above "Net" gives "Price Net"."""
    spread = [_spread(row, below) for row, below in zip_longest(head, head[1:], fillvalue=())]
    stacks = (list(dict.fromkeys(filter(None, stack))) for stack in zip_longest(*spread))
    return [" ".join(stack[:1] + list(map(_as_subheading, stack[1:]))).strip() for stack in stacks]


def _as_subheading(text: str) -> str:
    """Put a unit in brackets, as it would stand in a heading of one row."""
    return f"({text})" if _is_unit(text) else text.strip("-–—")


def _is_unit(text: str) -> bool:
    return text in UNITS.split() or read_currency(text, Locale()) is not None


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


def is_figure(cell: str | None) -> bool:
    """Return True for a number, an amount or a date, by which a row differs from a heading."""
    return bool(cell and len(cell) < 40 and _FIGURE.fullmatch(cell))


def _spread(row: Cells, below: Cells) -> list[str]:
    """Repeat a heading in the columns that it spans.

    A CSV file keeps no spans, so there a heading also covers the gaps that have a heading below.
    """
    texts: list[str] = []
    for number, cell in enumerate(row):
        is_covered = not cell and len(below) > number > 0 and below[number] and below[number - 1]
        texts.append(texts[-1] if texts and (cell is None or is_covered) else cell or "")
    return texts


def _heading_rows(rows: list[Cells]) -> tuple[int, int]:
    """Return where the heading starts and ends. A table may have none."""
    widest = max(map(_filled, rows))
    usual_length = Counter(len(row) for row in rows if 2 * _filled(row) > widest).most_common(1)
    start = next(
        number
        for number, row in enumerate(rows)
        if 2 * _filled(row) > widest and len(row) >= min(usual_length[0][0], widest)
    )
    # Lines such as "Date, 3 March" may stand above the heading, and leave the last column empty.
    for number, row in enumerate(rows[start:-1], start):
        if _width(row) >= widest:
            is_heading = _filled(row) >= widest and _heads_figures(row, rows[number + 1 :])
            start = (
                number if is_heading and _filled(rows[start]) == _width(rows[start]) == 2 else start
            )
            break
    if start and _groups_headings(rows[start - 1], rows[start]):
        start -= 1
    if _is_record(rows[start], rows[start + 1 :]):
        return start, start
    end = start + 1
    while end < min(start + MAX_HEADING_ROWS, len(rows) - 1) and _goes_on(rows, end):
        end += 1
    return start, end


def _column_numbers(rows: list[Cells]) -> list[Cells]:
    """Return the rows in which a statistical table numbers its columns, as in "1", "2=3+4", "3"."""
    numbers = [re.findall(r"^\(?(\d+)(?:\)|$| ?=)", cell or "") for cell in rows[0]] if rows else []
    is_counting = len(numbers) > 3 and numbers == [[str(n + 1)] for n in range(len(numbers))]
    if not is_counting or 0 in _figure_columns(rows[1:]):
        return []
    return [rows[0], *(row for row in rows[1:2] if not row[0])]


def _groups_headings(upper: Cells, lower: Cells) -> bool:
    """Return True if a sparse row names groups of the columns below it, and is no title."""
    starts = [number for number, cell in enumerate(upper) if cell]
    has_gap_below = not all(lower[: _width(lower)])
    is_alike = len(upper) == len(lower) and not any(map(is_figure, upper))
    return is_alike and starts[-1] > 0 and (has_gap_below or None in upper or not upper[0])


def _goes_on(rows: list[Cells], number: int) -> bool:
    """Return True if a row is a further row of the heading above it."""
    above, row = rows[number - 1], rows[number]
    pairs = list(zip(above, row, strict=False))
    if any(is_figure(cell) and not _PERIOD.fullmatch(cell or "") for cell in row):
        return False
    if any(upper is None and lower for upper, lower in pairs):
        return True
    below = rows[number + 1 :]
    worded = [2 * sum(map(_has_words, cells)) > len(cells) for cells in zip_longest(*below)]
    # A record has words under the headings of its columns of text.
    repeats_text = any(
        is_text and upper and upper != lower and _has_words(lower)
        for is_text, (upper, lower) in zip(worded, pairs, strict=False)
    )
    has_gap = not row[0] or any(lower and not upper for upper, lower in pairs[1:])
    return has_gap and not repeats_text and _heads_figures(row, below)


def _heads_figures(row: Cells, below: list[Cells]) -> bool:
    """Return True if a row has words, and no number, where the rows below it have numbers."""
    cells = [row[number] or "" for number in _figure_columns(below) if number < len(row)]
    worded = [cell for cell in cells if _is_unit(cell) or _has_words(cell)]
    return bool(worded) and not any(map(is_figure, cells))


def _has_words(cell: str | None) -> bool:
    return any(map(str.isalpha, cell or "")) and not (is_gap(cell) or is_figure(cell))


def _is_record(row: Cells, below: list[Cells]) -> bool:
    """Return True if the first row has numbers wherever the others do, and they are no years."""
    numbers = [number for number in _figure_columns(below) if number < len(row)]
    cells = [row[number] or "" for number in numbers]
    if not cells or not all(map(is_figure, cells)) or all(map(_PERIOD.fullmatch, cells)):
        return False
    # Sizes, quantities and days also head columns, but then they are not written as the values are.
    return all(
        _shape(cell) in {_shape(other[number] or "") for other in below if number < len(other)}
        for number, cell in zip(numbers, cells, strict=True)
    ) and not (len(cells) > 2 and _ascend(cells))


def _shape(figure: str) -> str:
    return re.sub(r"\d+", "0", figure)


def _ascend(cells: list[str]) -> bool:
    return all(map(str.isdecimal, cells)) and cells == sorted(set(cells), key=int)


def _figure_columns(rows: list[Cells]) -> list[int]:
    return [
        number
        for number, cells in enumerate(zip_longest(*rows))
        if 2 * sum(map(is_figure, cells)) > sum(map(bool, cells))
    ]


def _body(rows: Iterator[GridRow], head: list[Cells], width: int) -> Iterator[Cells]:
    """Yield the records, each with one cell for every column."""
    needed = max(map(_width, head), default=width)
    waiting: list[GridRow] = []  # these are notes if no record follows them
    last_line = 0
    for line, cells in rows:
        if cells in head:
            continue
        if needed > 1 and not cells[-1] and not any(cells[1:]):
            is_apart = bool(last_line) and line > last_line + 1
            if all(cell is None for cell in cells[1:needed]) and cells[1:]:
                continue  # a subheading across the table
            text = (cells[0] or "").lower()
            if waiting or LEXICON["table_note"].match(text) or (is_apart and " " in text):
                waiting.append((line, cells))
                continue
        if waiting:
            yield from (_fitted(*row, needed, width) for row in waiting)
            waiting.clear()
        last_line = line
        yield cells if len(cells) == width else _fitted(line, cells, needed, width)


def _fitted(line: int, cells: Cells, needed: int, width: int) -> Cells:
    if len(cells) < needed or any(cells[width:]):
        raise PipelineError(
            f"line {line} has {len(cells)} columns, not {width}; it is cut off, "
            "or a value with a separator in it lacks its quotes"
        )
    return [*cells[:width], *[""] * (width - len(cells))]


def _filled(cells: Cells) -> int:
    """Count the columns that have a text. One cell across the table counts as one."""
    own = sum(map(bool, cells))
    return own + sum(cell is None for cell in cells) if own > 1 else own


def _width(cells: Cells) -> int:
    """Count the columns up to the last that is not empty."""
    return max((number for number, cell in enumerate(cells, 1) if cell != ""), default=0)
