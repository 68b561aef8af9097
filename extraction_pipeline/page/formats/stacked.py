"""Read the table that a source wants from a CSV file or a sheet, which may hold several.

People put tables below one another, with or without an empty line between them:

    Item   | Price
    Kettle | 24.90
    Town   | Staff       a second table starts here
    Bath   | 4

Reading them as one would store "Bath" as an item that costs 4. So where a row may start another
table, or the first row may be no heading, the page fails with a message that names the key of the
source's `csv` block that settles it.

A *figure* is a cell with a number, an amount of money or a date. A *title* is a row with only one
filled cell. The grid has no empty rows, so an empty line shows as a gap in the rows' line numbers.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import chain, islice, pairwise, takewhile

from extraction_pipeline.common.lexicon import LEXICON
from extraction_pipeline.common.values import Locale, read_stock
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.page.formats.grids import (
    ColumnTable,
    GridRow,
    is_total_label,
    line_spacing,
    read_table,
    starts_note,
)
from extraction_pipeline.page.formats.headings import (
    MAX_HEADING_ROWS,
    Cells,
    figure_columns,
    has_words,
    heads_figures,
    heads_time_series,
    is_figure,
    is_heading_word,
    may_be_record,
    recurs_in,
    used_width,
)
from extraction_pipeline.page.formats.queries import key_words
from extraction_pipeline.sources.options import CsvOptions

WINDOW_ROWS = 10  # how many rows on each side of a row are compared with it
MAX_TITLE_ROWS = 3
SHOWN_CELLS = 4  # of a row, in a message

_DIGIT = re.compile(r"\d")
_AMOUNT = re.compile(r"\D{0,4}[\d.,' ]+\D{0,4}")  # "4", "$1,200.50" or "5 kg", but no date


def chosen_table(
    grid: Sequence[GridRow], options: CsvOptions, known_headings: Collection[str]
) -> ColumnTable:
    """Read the grid's only table, or the one that `options` names. Raises PipelineError.

    `known_headings` has texts that mark a row as a heading, such as the source's field names.
    """
    names = set(map(key_words, known_headings))
    is_record = partial(_is_record, options, names)
    if options.table == "all":
        return read_table(grid, is_record)
    tables = (grid[start:end] for start, end in pairwise(chain(_table_starts(grid), [len(grid)])))
    if options.table:
        if not (chosen := next(islice(tables, options.table - 1, None), None)):
            raise PipelineError(f"has no table {options.table}; mend `csv.table`")
        return read_table(chosen, is_record)
    # Three are enough to find notes, the table and a second table.
    found = list(islice(tables, 3))
    notes = found.pop(0) if len(found) > 1 and _are_notes(found[0], found[1], names) else None
    if len(found) > 1:
        line, cells = found[1][0]
        raise PipelineError(
            f"line {line} ({_preview(cells)}) seems to start a second table; set `csv.table` to "
            f"{'2 or 3' if notes else '1 or 2'} to read one of them, or to `all` if they are one"
        )
    table = read_table(found[0], is_record)
    if notes:
        table.doubts.append(
            f"The labels and values up to line {notes[-1][0]} are left out as notes. "
            "To read them instead, set `csv.table` to 1."
        )
    return table


def _is_record(options: CsvOptions, names: set[str], first: Cells, below: list[Cells]) -> bool:
    """Return True if the table has no heading. Raises PipelineError if nothing settles that."""
    if options.heading is not None:
        return not options.heading
    is_named = any(key_words(cell) in names for cell in first if cell and not is_figure(cell))
    if is_named or not may_be_record(first, below):
        return False
    # With no heading, the first column is named "column 1". A source with that field expects none.
    if "column 1" in names:
        return True
    raise PipelineError(
        f"starts with a row ({_preview(first)}) that may be its heading or a record; "
        "set `csv.heading` to true or false"
    )


def _are_notes(block: Sequence[GridRow], table: Sequence[GridRow], names: set[str]) -> bool:
    """Return True for a few lines such as "Account, Main" and "Date, 3 March" above a wider table.

    They are a table of their own if their first row names two columns, or heads numbers.

    Notes are fewer than WINDOW_ROWS rows of at most two cells. A single such row is always a note,
    and so are rows whose labels end in colons.
    """
    pairs = _without_titles(block)
    wider = _without_titles(table[: MAX_TITLE_ROWS + 1])[0]
    if len(pairs) >= WINDOW_ROWS or not _are_pairs_above(pairs, wider):
        return False
    heading, *rest = (cells[:2] for cells in pairs)
    values = [value or "" for _, value in rest]
    if not values or all((label or "").endswith(":") for label, _ in rest):
        return True
    if all(is_heading_word(cell) or key_words(cell or "") in names for cell in heading):
        return False
    # Two or more amounts, or three or more figures of any kind, are a column under a heading.
    are_amounts = len(values) > 1 and all(map(_AMOUNT.fullmatch, values))
    return not (are_amounts or (len(values) > 2 and all(map(is_figure, values))))


def _table_starts(grid: Sequence[GridRow]) -> Iterator[int]:
    """Yield the index of each table's first row, which may be a title."""
    start: int | None = 0
    while start is not None:
        yield start
        start = _next_table(grid, start)


def _next_table(grid: Sequence[GridRow], start: int) -> int | None:
    """Return the index where the table after the one at `start` begins, or None."""
    top = next((index for index in range(start, len(grid)) if not _is_title(grid[index][1])), None)
    if top is None:
        return None
    for index, is_apart in _possible_starts(grid, top):
        ahead = [cells for _, cells in grid[index : index + WINDOW_ROWS]]
        titles = len(list(takewhile(_is_title, ahead[:MAX_TITLE_ROWS])))
        # A table needs a row of several cells, after at most MAX_TITLE_ROWS titles.
        if titles == len(ahead) or _is_title(ahead[titles]):
            continue
        first = _without_titles(grid[top : min(index, top + WINDOW_ROWS)])
        above = _without_titles(grid[max(top + 1, index - WINDOW_ROWS) : index])
        if _starts_table(ahead[titles], first, above, ahead[titles + 1 :], is_apart=is_apart):
            return index
    return None


def _possible_starts(grid: Sequence[GridRow], top: int) -> Iterator[tuple[int, bool]]:
    """Yield the rows that deserve a closer look, each with True if an empty line precedes it.

    `top` is the index of the heading. This rules out most rows cheaply, as there may be a million.
    """
    spacing = line_spacing(grid)
    last_line, heading = grid[top]
    names = set(filter(None, heading))
    figures = figure_columns(_without_titles(grid[top + 1 : top + WINDOW_ROWS]))
    column = max(figures, default=0)  # the last column of figures
    for index in range(top + 1, len(grid)):
        line, cells = grid[index]
        gap, last_line = line - last_line, line
        # A cell may hold line breaks, and a row has the number of its last line.
        # So a gap is an empty line only if it exceeds both the usual gap and the row's own height.
        if gap > spacing and gap > 1 + sum(cell.count("\n") for cell in cells if cell):
            yield index, True
        elif index < top + WINDOW_ROWS or cells[0] == heading[0] != "":
            yield index, False  # it is near the top, or starts as the heading does
        elif 0 < column < len(cells) and (cells[column] or "")[-1:].isdigit():
            continue  # the usual record, with a number where the others have one
        elif (
            not names.isdisjoint(cells)
            or not any(cells[1:])
            or (not _has_digits(cells) if figures else is_heading_word(cells[0]))
        ):
            # It repeats a cell of the heading, or is a title, or has no digits in a table of
            # figures, or starts with a word such as "Name" in a table with no figures.
            yield index, False


def _starts_table(
    row: Cells, first: list[Cells], above: list[Cells], below: list[Cells], *, is_apart: bool
) -> bool:
    """Return True if a row belongs to another table than the rows above it.

    `first` has the first rows of the table so far, heading included, and `above` has its last
    records. `below` has the rows after this one. `is_apart` says that an empty line precedes it.
    """
    # The first of these tests that applies decides.
    if row in first[:MAX_HEADING_ROWS]:
        return row == first[0] and _lists_the_same_items(first[1:], below)
    if is_apart and _has_other_width(row, first, above, below):
        return True
    # A row such as "Town, 2024, 2025" is a heading although it has figures.
    if heads_time_series(row, below):
        return is_apart or row[0] == first[0][0] or is_heading_word(row[0])
    # A wider row under rows of two cells needs an empty line before it, or must be a clear heading.
    if _are_pairs_above(first + above, row):
        return is_apart or (_is_full(row) and bool(below) and not may_be_record(row, below))
    # A row with a figure, or with a value that its column has elsewhere too, is a record.
    if any(map(is_figure, row)) or recurs_in(row, above + below):
        return False
    has_figures = bool(figure_columns(first[1:]))
    # Among the first rows, a repeated name may be one cell of a heading that has several rows.
    is_past_heading = is_apart or has_figures or len(first) > MAX_HEADING_ROWS
    if is_past_heading and _lowered(row) & _lowered(first[0]):
        return True
    if above and _names_columns(row) and not any(map(_names_columns, above)):
        return True
    if not is_apart:
        return has_figures and _interrupts_figures(row, first[0], above, below)
    # After an empty line, words where other rows have figures are a heading. The exception is a row
    # of at most two cells that has digits, if the table so far has no records.
    if heads_figures(row, above) or heads_figures(row, below):
        return bool(above) or used_width(row) > 2 or not _has_digits(row)
    # In a table with no figures, the empty line is the only sign of a new heading.
    return bool(above and below) and not has_figures and not _has_digits(row)


def _lists_the_same_items(records: list[Cells], below: list[Cells]) -> bool:
    """Return True if the items start again after a repeated heading, as in last month's list.

    Otherwise the heading was only repeated for a new page or section of the same table.
    """
    labels = [cells[0] for cells in records if cells[0]]
    return len(set(labels)) == len(labels) > 1 and any(cells[0] in labels for cells in below)


def _has_other_width(
    row: Cells, first: list[Cells], above: list[Cells], below: list[Cells]
) -> bool:
    """Return True if the rows ahead fill more columns than the table, or fewer than any record."""
    if not above or is_total_label(row[0] or "") or starts_note(row[0] or ""):
        return False
    is_wider = used_width(row) > max(map(used_width, first + above))
    return is_wider or max(map(used_width, [row, *below])) < min(map(used_width, above))


def _interrupts_figures(row: Cells, heading: Cells, above: list[Cells], below: list[Cells]) -> bool:
    """Return True if a row of words among the records may be a heading, with no empty line above.

    It is a record if its words stand in for numbers, as "on request" does. A single such word must
    also be capitalized as the table's heading is.
    """
    if not (above and below) or _has_digits(row) or not _is_full(row):
        return False
    before, after = figure_columns(above), figure_columns(below)
    words = [row[number] for number in {*before, *after} if number < len(row)]
    words = [word for word in words if word and has_words(word) and not _stands_for_number(word)]
    is_new_layout = before != after or len(row) != len(above[-1])
    if len(words) == 1 and not is_new_layout:
        return _capitals(row) <= _capitals(heading)
    return bool(words)


def _stands_for_number(text: str) -> bool:
    """Return True for a phrase such as "on request", "unknown" or "sold out"."""
    is_known = any(LEXICON[each].fullmatch(text.lower()) for each in ("no_value", "no_number"))
    return is_known or read_stock(text, Locale()) is not None


def _names_columns(row: Cells) -> bool:
    """Return True if most cells of a row with no gaps are usual headings, such as "Name"."""
    return _is_full(row) and 2 * sum(map(is_heading_word, row)) > used_width(row)


def _are_pairs_above(rows: list[Cells], wider: Cells) -> bool:
    """Return True if the rows have at most two cells, as labels and values do, and `wider` more."""
    return max(map(used_width, rows)) <= 2 < used_width(wider)


def _capitals(cells: Cells) -> set[bool]:
    """Return {True} if all cells start with a capital, {False} if none does, or else both."""
    return {cell[0].isupper() for cell in cells if cell}


def _lowered(cells: Cells) -> set[str]:
    return {cell.lower() for cell in cells if cell}


def _has_digits(cells: Cells) -> bool:
    return bool(_DIGIT.search("".join(filter(None, cells))))


def _is_full(cells: Cells) -> bool:
    """Return True if a row has no empty cell before its last filled one."""
    return all(cells[: used_width(cells)])


def _is_title(cells: Cells) -> bool:
    return sum(map(bool, cells)) < 2


def _without_titles(rows: Sequence[GridRow]) -> list[Cells]:
    return [cells for _, cells in rows if not _is_title(cells)]


def _preview(cells: Cells) -> str:
    return ", ".join(repr(cell[:30]) for cell in cells[:SHOWN_CELLS] if cell)
