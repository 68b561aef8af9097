"""Aligned columns, quick enough for a whole table. On a terminal, long cells wrap."""

import shutil
import textwrap
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import TextIO

from rich.cells import cell_len

GAP = "  "
NARROWEST = 8
# One long value must not pad every row of a table that goes to a file.
WIDEST_PADDING = 80


def write_table(rows: Sequence[Mapping[str, str]], out: TextIO) -> None:
    """Write rows as aligned columns under a heading. There must be at least one row."""
    names = list(rows[0])
    lines = [names, *([row.get(name, "") for name in names] for row in rows)]
    widths = [min(max(map(cell_len, cells)), WIDEST_PADDING) for cells in zip(*lines, strict=True)]
    wraps = out.isatty()
    room = shutil.get_terminal_size().columns - len(GAP) * (len(names) - 1)
    while wraps and sum(widths) > room and max(widths) > NARROWEST:
        widths[widths.index(max(widths))] -= 1
    lines.insert(1, ["-" * width for width in widths])
    for cells in lines:
        parts = [
            textwrap.wrap(cell, width) if wraps and len(cell) > width else [cell]
            for cell, width in zip(cells, widths, strict=True)
        ]
        for line in zip_longest(*parts, fillvalue=""):
            padded = (
                text + " " * (w - cell_len(text)) for text, w in zip(line, widths, strict=True)
            )
            out.write(GAP.join(padded).rstrip() + "\n")
