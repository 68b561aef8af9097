"""Turn the lines of a table's cells into a pipe table, such as "| Mug | $5 |".

`walk.py` first writes each cell as ordinary lines, and calls `collapse` at the table's end. A table
that only lays out the page keeps its ordinary lines.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from extraction_pipeline.markdown.blocks import (
    MarkdownLine,
    Span,
    characters,
)
from extraction_pipeline.page.formats.grids import place_cells

MAX_AVERAGE_CELL_CHARACTERS = 500  # a table with longer cells is taken for a layout
MAX_REPEATED_CHARACTERS = 1_000  # of cells that span rows, in one row


class CellLines(NamedTuple):
    """Record a table cell's lines, and how many columns and rows it spans."""

    span: Span
    is_head: bool
    columns: int
    rows: int

    @property
    def has_text(self) -> bool:
        """Return True if the cell produced any line."""
        return self.span.stop > self.span.start


@dataclass
class MarkdownTable:
    """Collect a table's cells while it is walked, and then turn them into a pipe table."""

    rows: list[list[CellLines]] = field(default_factory=list)
    is_layout: bool = False

    def collapse(self, lines: list[MarkdownLine]) -> bool:
        """Replace the cells' lines by table rows and return True, unless the table is a layout."""
        rows = [row for row in self.rows if any(cell.has_text for cell in row)]
        if self.is_layout or not rows or max(map(len, rows)) < 2:
            return False
        start, stop = rows[0][0].span.start, rows[-1][-1].span.stop
        cells = [cell for row in rows for cell in row]
        if sum(cell.span.stop - cell.span.start for cell in cells) != stop - start:
            return False  # something stands between the cells
        if characters(lines, start, stop) > MAX_AVERAGE_CELL_CHARACTERS * len(cells):
            return False
        grid = _grid(rows, lines)
        width = max(map(len, grid))
        first_cells = (next(cell for cell in row if cell.has_text) for row in rows)
        nodes = [lines[cell.span.start].node for cell in first_cells]
        has_header = all(cell.is_head for cell in rows[0] if cell.has_text)
        names = grid.pop(0) if has_header else []
        header = f"{_row(names + [''] * (width - len(names)))}\n{_row(['---'] * width)}"
        # A line's `end` counts the page's characters up to and including that line.
        end = lines[start - 1].end if start else 0
        # `nodes` has the node of each row's first text. If the first row became the head, the loop
        # skips its node.
        made = [MarkdownLine(header, end, gap=True, node=nodes[0])]
        for texts, node in zip(grid, nodes[len(rows) - len(grid) :], strict=True):
            text = _row(texts)
            end += len(text)
            made.append(MarkdownLine(text, end, header=header, node=node))
        lines[start:stop] = made
        return True


def _grid(rows: list[list[CellLines]], lines: list[MarkdownLine]) -> list[list[str]]:
    """Lay out the cells' texts, repeating a cell in each row that it spans.

    Once a row's repeated texts pass MAX_REPEATED_CHARACTERS, further ones are left empty.
    """
    # Each text carries the number of the row in which its cell starts. `place_cells` gives None for
    # a position that no text fills.
    spanning = (
        [((number, _text(cell, lines)), cell.columns, cell.rows) for cell in row]
        for number, row in enumerate(rows)
    )
    grid = []
    for number, placed in enumerate(place_cells(spanning)):
        texts, room = [], MAX_REPEATED_CHARACTERS
        for first_row, text in (cell or (number, "") for cell in placed):
            room -= len(text) if first_row < number else 0
            texts.append(text if first_row == number or room >= 0 else "")
        grid.append(texts)
    return grid


def _text(cell: CellLines, lines: list[MarkdownLine]) -> str:
    text = " ".join(line.text.lstrip("#").strip() for line in lines[slice(*cell.span)])
    return text.replace("|", "\\|").replace("\n", " ")


def _row(texts: list[str]) -> str:
    return f"| {' | '.join(texts)} |"
