"""Tables of data become pipe tables. Tables that only lay out a page stay as they were."""

from dataclasses import dataclass, field
from typing import NamedTuple

from extraction_pipeline.markdown.lines import MarkdownLine, Span, characters

MAX_COLUMNS = 100
MAX_AVERAGE_CELL_CHARACTERS = 500
MAX_REPEATED_CHARACTERS = 1_000  # of cells that span rows, in one row


class CellLines(NamedTuple):
    span: Span
    is_head: bool
    columns: int
    rows: int


@dataclass
class MarkdownTable:
    rows: list[list[CellLines]] = field(default_factory=list)
    is_layout: bool = False

    def collapse(self, lines: list[MarkdownLine]) -> bool:
        """Replace the cells' lines by rows, unless the table is a layout."""
        rows = [row for row in self.rows if any(cell.span.stop > cell.span.start for cell in row)]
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
        firsts = (next(c.span.start for c in row if c.span.stop > c.span.start) for row in rows)
        nodes = [lines[first].node for first in firsts]
        names = grid.pop(0) if all(_heads(cell) for cell in rows[0]) else []
        header = f"{_row(names + [''] * (width - len(names)))}\n{_row(['---'] * width)}"
        end = lines[start - 1].end if start else 0
        made = [MarkdownLine(header, end, gap=True, node=nodes[0])]
        for texts, node in zip(grid, nodes[len(rows) - len(grid) :], strict=True):
            text = _row(texts)
            end += len(text)
            made.append(MarkdownLine(text, end, header=header, node=node))
        lines[start:stop] = made
        return True


def span_count(attribute: str | None) -> int:
    """The value of `colspan` or `rowspan`."""
    return (
        max(int(attribute), 1) if attribute and attribute.isdecimal() and len(attribute) < 5 else 1
    )


def _heads(cell: CellLines) -> bool:
    return cell.is_head or cell.span.start == cell.span.stop


def _grid(rows: list[list[CellLines]], lines: list[MarkdownLine]) -> list[list[str]]:
    """A cell that spans rows is repeated in each, so that every row stands alone."""
    grid = []
    carried: dict[int, tuple[str, int]] = {}  # by column: the text, and its last row
    for number, row in enumerate(rows):
        texts: list[str] = []
        room = MAX_REPEATED_CHARACTERS
        for cell in [*row, None]:
            while (above := carried.get(len(texts))) and above[1] >= number:
                room -= len(above[0])
                texts.append(above[0] if room >= 0 else "")
            if not cell:
                break
            text = " ".join(line.text.lstrip("#").strip() for line in lines[slice(*cell.span)])
            text = text.replace("|", "\\|").replace("\n", " ")
            padding = max(min(cell.columns, MAX_COLUMNS - len(texts)) - 1, 0)
            for part in [text] + [""] * padding:
                if cell.rows > 1 and len(texts) < MAX_COLUMNS:
                    carried[len(texts)] = (part, number + cell.rows - 1)
                texts.append(part)
        grid.append(texts)
    return grid


def _row(texts: list[str]) -> str:
    return f"| {' | '.join(texts)} |"
