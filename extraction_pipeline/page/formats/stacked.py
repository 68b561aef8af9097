"""Split a grid of cells into the tables that stand one below another in it."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice, takewhile, zip_longest
from operator import itemgetter

from extraction_pipeline.common.lexicon import LEXICON
from extraction_pipeline.page.formats.grids import (
    MAX_HEADING_ROWS,
    Cells,
    GridRow,
    figure_columns,
    heads_figures,
    heads_time_series,
    is_figure,
    is_total_label,
    used_width,
)

WINDOW_ROWS = 10  # that are compared on each side of a row
MAX_TITLE_ROWS = 3

_DIGIT = re.compile(r"\d")


def split_tables(grid: Iterable[GridRow]) -> Iterator[Iterator[GridRow]]:
    """Yield the rows of each table, with its titles. Each must be read before the next."""
    for _, rows in groupby(_numbered_rows(iter(grid)), itemgetter(0)):
        yield map(itemgetter(1), rows)


def _numbered_rows(rows: Iterator[GridRow]) -> Iterator[tuple[int, GridRow]]:
    """Yield each row with the number of its table."""
    ahead = deque(islice(rows, WINDOW_ROWS))
    number, table = 0, _TableSoFar(is_first=True)
    for later in chain(rows, [None] * len(ahead)):
        if later:
            ahead.append(later)
        if table.ends_before(ahead):
            number, table = number + 1, _TableSoFar(is_first=False)
        row = ahead.popleft()
        table.add(row)
        yield number, row


class _TableSoFar:
    """Remember enough of a table to tell whether the next rows still belong to it."""

    def __init__(self, *, is_first: bool) -> None:
        self._is_first = is_first
        self._first: list[Cells] = []  # among which the heading is
        self._last: deque[Cells] = deque(maxlen=WINDOW_ROWS)
        self._names: set[str | None] = set()
        self._has_figures = False
        self._line = 0
        self._spacing = 0  # in lines: 2 if an empty line follows every row

    def add(self, row: GridRow) -> None:
        """Take the next row into the table."""
        line, cells = row
        if self._line and self._spacing != 1:
            self._spacing = min(self._spacing or line, line - self._line)
        self._line = line
        if len(self._first) >= WINDOW_ROWS:
            self._last.append(cells)
        elif not _is_title(cells):
            self._first.append(cells)
            self._last.append(cells)
            self._has_figures = bool(figure_columns(self._first[1:]))
            self._names = set(filter(None, self._first[0]))

    def ends_before(self, ahead: Sequence[GridRow]) -> bool:
        """Return True if the rows ahead start with another table, or with its titles."""
        line, cells = ahead[0]
        gap = line - self._line
        # A cell may hold line breaks, and a row has the number of its last line.
        is_apart = gap > max(self._spacing, 1) and gap > 1 + _line_breaks(cells)
        if not self._first or not (is_apart or self._may_be_heading(cells)):
            return False
        rows = [cells for _, cells in ahead]
        titles = len(list(takewhile(_is_title, rows[:MAX_TITLE_ROWS])))
        if titles == len(rows) or rows[titles] in self._first[:MAX_HEADING_ROWS]:
            return False
        heading, below = rows[titles], rows[titles + 1 :]
        if _is_title(heading) or self._is_preamble(heading):
            return False
        if is_apart and self._is_other_width(rows[titles:]):
            return True
        return self._is_heading(heading, below, is_apart=is_apart)

    def _may_be_heading(self, cells: Cells) -> bool:
        """Rule out most rows cheaply, since a table may have a million."""
        if not self._names.isdisjoint(cells):
            return True
        return self._has_figures and not _DIGIT.search("".join(filter(None, cells)))

    def _is_preamble(self, heading: Cells) -> bool:
        """Return True if the rows so far are lines such as "Date, 3 March" above a wider table."""
        are_pairs = max(map(used_width, self._first)) <= 2 < used_width(heading)
        values = [cells[1] for cells in self._first[1:]]
        is_column = len(values) > 2 and all(map(is_figure, values))
        return self._is_first and are_pairs and not is_column and len(self._first) < WINDOW_ROWS

    def _is_other_width(self, rows: list[Cells]) -> bool:
        """Return True if the rows fill more columns than the table, or fewer than any record."""
        label = (rows[0][0] or "").lower()
        if is_total_label(label) or LEXICON["table_note"].match(label):
            return False
        widths = [used_width(cells) for cells in self._last]
        return len(widths) > 1 and (
            used_width(rows[0]) > max(widths + list(map(used_width, self._first)))
            or max(map(used_width, rows)) < min(widths)
        )

    def _is_heading(self, row: Cells, below: list[Cells], *, is_apart: bool) -> bool:
        """Return True if a row is no record of this table, and could head the rows below it."""
        above = list(self._last)[1:]  # the first may be the heading
        if is_apart and heads_time_series(row, below):
            return True
        columns = zip(row, zip_longest(*above, *below), strict=False)
        if any(map(is_figure, row)) or any(cell in column for cell, column in columns if cell):
            return False
        is_past_heading = self._has_figures or len(self._first) > MAX_HEADING_ROWS
        if (is_apart or is_past_heading) and _lowered(row) & _lowered(self._first[0]):
            return True
        has_digits = any(cell and _DIGIT.search(cell) for cell in row)
        if is_apart:
            if heads_figures(row, above) or heads_figures(row, below):
                return bool(above) or used_width(row) > 2 or not has_digits
            # With no numeric columns, the empty line is the only sign of a new heading.
            return bool(above and below) and not self._has_figures and not has_digits
        # With no empty line, one word among numbers is more often a value, such as "on request".
        if not self._has_figures or has_digits or not all(row[: used_width(row)]):
            return False
        worded = [n for n in figure_columns(below) if heads_figures(row[n:], _column(n, below))]
        is_new_layout = any(_is_text(n, above) for n in worded) or len(row) != len(above[-1])
        return len(below) > 1 and bool(worded) and (is_new_layout or len(worded) > 1)


def _lowered(cells: Cells) -> set[str]:
    return {cell.lower() for cell in cells if cell}


def _column(column: int, rows: list[Cells]) -> list[Cells]:
    """Cut the rows down to one column."""
    return [cells[column : column + 1] for cells in rows]


def _is_text(column: int, rows: list[Cells]) -> bool:
    return all(cells and cells[0] and not is_figure(cells[0]) for cells in _column(column, rows))


def _is_title(cells: Cells) -> bool:
    return sum(map(bool, cells)) < 2


def _line_breaks(cells: Cells) -> int:
    return sum(cell.count("\n") for cell in cells if cell)
