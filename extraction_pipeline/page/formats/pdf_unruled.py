"""A PDF's table that has no grid, and is only text set in columns."""

from collections import Counter
from typing import NamedTuple

MIN_LINES = 4
MAX_GAP = 3  # between two rows, in heights of a line


class TextRun(NamedTuple):
    """Hold a piece of text with its position on a PDF page."""

    text: str
    left: float
    right: float
    top: float
    bottom: float


Line = list[TextRun]
Span = tuple[float, float]


def unruled_table(pages: list[list[Line]]) -> list[list[str | None]]:
    """Return the table that aligned text forms, or nothing unless every line fits its columns.

    A wrapped cell looks just like a subheading, so neither is guessed at.
    """
    lines = [line for page in pages for line in page if line[1:]]
    width, count = next(iter(Counter(map(len, lines)).most_common(1)), (0, 0))
    if count < MIN_LINES:
        return []
    full = [line for line in lines if len(line) == width]
    columns = [
        (min(run.left for run in runs), max(run.right for run in runs))
        for runs in zip(*full, strict=True)
    ]
    rows = [_cells(line, columns) for page in pages for line in _block(page, width)]
    if not all(rows):
        return []
    return [list(row) for row in rows]


def _block(lines: list[Line], width: int) -> list[Line]:
    """Return the lines from the first full row to the last, and the partial rows next to them."""
    full = [number for number, line in enumerate(lines) if len(line) == width]
    if not full:
        return []
    first, last = full[0], full[-1]
    while first and lines[first - 1][1:] and _are_close(*lines[first - 1 : first + 1]):
        first -= 1
    while lines[last + 1 :] and lines[last + 1][1:] and _are_close(*lines[last : last + 2]):
        last += 1
    return lines[first : last + 1]


def _are_close(upper: Line, lower: Line) -> bool:
    return lower[0].top - upper[0].top < MAX_GAP * (upper[0].bottom - upper[0].top)


def _cells(line: Line, columns: list[Span]) -> list[str]:
    cells = [""] * len(columns)
    for run in line:
        under = [
            n for n, (left, right) in enumerate(columns) if run.left < right and left < run.right
        ]
        if len(under) != 1 or cells[under[0]]:
            return []
        cells[under[0]] = run.text
    return cells if line[1:] else []
