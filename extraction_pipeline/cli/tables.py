"""Print aligned columns, quickly enough for a whole table. On a terminal, long cells wrap."""

import shutil
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, zip_longest
from typing import TextIO

from rich.cells import cell_len

from extraction_pipeline.common.records import Packed

GAP = "  "
NARROWEST = 8
# One long value must not pad every row of a table that goes to a file.
WIDEST_PADDING = 80


def write_table(rows: Iterable[Mapping[str, str]], out: TextIO) -> None:
    """Write rows as aligned columns under a heading. There must be at least one row."""
    rest = iter(rows)
    names = list(first := next(rest))
    cells_of_rows = ([row.get(name, "") for name in names] for row in chain([first], rest))
    lines = Packed[list[str]](list[str], cells_of_rows, len(names))
    widths = list(map(_width, names))
    for batch in lines.batches():
        columns = zip(widths, *batch, strict=True)
        widths = [max(width, *map(_width, cells)) for width, *cells in columns]
    widths = [min(width, WIDEST_PADDING) for width in widths]
    wraps = out.isatty()
    room = shutil.get_terminal_size().columns - len(GAP) * (len(names) - 1)
    while wraps and sum(widths) > room and max(widths) > NARROWEST:
        widths[widths.index(max(widths))] -= 1
    for cells in chain([names, ["-" * width for width in widths]], lines):
        for line in _wrapped(cells, widths) if wraps else [cells]:
            out.write(GAP.join(map(_padded, line, widths)).rstrip() + "\n")


def _wrapped(cells: list[str], widths: list[int]) -> Iterable[Sequence[str]]:
    parts = [
        textwrap.wrap(cell, width) if len(cell) > width else [cell]
        for cell, width in zip(cells, widths, strict=True)
    ]
    return zip_longest(*parts, fillvalue="")


def _padded(text: str, width: int) -> str:
    return text.ljust(width) if text.isascii() else text + " " * (width - cell_len(text))


def _width(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)
