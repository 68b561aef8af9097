"""Find the rows that head a grid of cells, and join them into one heading for each column.

`grids.py` and `stacked.py` call this with the first rows of a CSV file, a sheet or a PDF's table.
These formats do not mark their headings, so the cells themselves must show them:

    Bolts, March              a title, which is skipped
    Part | Weight |           the heading has two rows, which are joined
         | Net    | Gross     to "Part", "Weight Net" and "Weight Gross"
    M4   | 1      | 2

A *figure* is a cell with a number, an amount of money or a date. The main sign of a heading is
that it has words where the rows below it have figures.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from itertools import zip_longest

from extraction_pipeline.common.lexicon import LEXICON
from extraction_pipeline.common.values import Locale, read_currency
from extraction_pipeline.common.values.columns import UNITS, is_missing_marker

MAX_HEADING_ROWS = 4
MAX_FIGURE_LENGTH = 40
# A first row of words is a heading if a record is at most this likely to look as it does.
MAX_CHANCE_OF_RECORD = 0.05

# The cells of one row. None means that the cell to the left spans this column. A cell that spans
# several rows is repeated in each.
Cells = Sequence[str | None]
# Takes a table's first row and the rows below it, and returns True if that row is a record.
RecordTest = Callable[[Cells, list[Cells]], bool]

# A number or amount ("12", "US$ 1,200", "5 kg"), or a date ("2026-02-13", "13 Feb 2026").
_FIGURE = re.compile(
    r"(?:[A-Z]{1,3}\$|[A-Z]{3} |[^\w\s]{1,3} ?)?\d[\d\W]*[^\W\d]{0,3}"
    r"|\d{4}-\d\d-\d\d.*|\d\d?\W+\w{3,9}\W+\d{4}"
)
_UNDERLINE = re.compile(r"[-=:]+")  # "-----"
_COLUMN_NUMBER = re.compile(r"^\(?(\d+)(?:\)|$| ?=)")  # "1", "(2)" or "3=1+2"
_PERIOD = re.compile(r"(?:19|20)\d\d(?:[-/]\d\d(?:\d\d)?)?")  # "2026", "2026-02" or "2025/2026"
_DAY = re.compile(r"\d{4}-\d\d-\d\d|\d\d?([./-])\d\d?\1(?:\d\d){1,2}")  # "2026-02-13" or "13.2.26"
_HEADING_CONCEPTS = (
    "column_heading key_name key_title key_price key_sku key_brand key_url key_image key_in_stock"
)


def heading_rows(rows: list[Cells], is_record: RecordTest) -> tuple[int, int]:
    """Return the indexes where the heading starts and ends. They are equal if there is none."""
    # A title fills at most half of the columns, or has fewer cells than the table's rows.
    widest = max(map(_filled_count, rows))
    wide = [number for number, row in enumerate(rows) if 2 * _filled_count(row) > widest]
    [(usual_length, _)] = Counter(len(rows[number]) for number in wide).most_common(1)
    start = next(number for number in wide if len(rows[number]) >= min(usual_length, widest))
    # The row above may only look like a title, and really be the heading's first row.
    if start and (_groups_columns(rows[start - 1], rows[start]) or _is_one_short(rows, start - 1)):
        start -= 1
    if is_record(rows[start], rows[start + 1 :]):
        return start, start
    end = start + 1
    while end < min(start + MAX_HEADING_ROWS, len(rows) - 1) and _continues_heading(rows, end):
        end += 1
    return start, end


def joined_headings(head: Sequence[Cells]) -> list[str]:
    """Join the headings of each column: "Price" above "Net" gives "Price Net"."""
    rows = [
        _with_spans_filled(row, below) for row, below in zip_longest(head, head[1:], fillvalue=())
    ]
    headings = []
    for column in zip_longest(*rows):
        top, *lower = list(dict.fromkeys(filter(None, column))) or [""]
        # A unit goes in brackets, as it would in a heading of one row.
        lower = [f"({text})" if _is_unit(text) else text.strip("-–—") for text in lower]
        headings.append(" ".join([top, *lower]).strip())
    return headings


def legend_rows(rows: list[Cells]) -> list[Cells]:
    """Return the rows under a heading that underline it, or number the columns as "1", "2=3+4"."""
    if not rows:
        return []
    if any(rows[0]) and all(_UNDERLINE.fullmatch(cell) for cell in rows[0] if cell):
        return rows[:1]
    numbers = [_COLUMN_NUMBER.findall(cell or "") for cell in rows[0]]
    is_counting = len(numbers) > 3 and numbers == [[str(n + 1)] for n in range(len(numbers))]
    # If the first column has figures further down, then "1, 2, 3, 4" may be a record.
    if not is_counting or 0 in figure_columns(rows[1:]):
        return []
    # The legend takes in the next row too, if that row's first cell is empty.
    return [rows[0], *(row for row in rows[1:2] if not row[0])]


def may_be_record(row: Cells, below: list[Cells]) -> bool:
    """Return True unless something shows that a table's first row is its heading."""
    # Leave out repeats of the heading, and the titles of sections.
    below = [cells for cells in below if cells != row and (any(cells[1:]) or not any(row[1:]))]
    # `tops` has this row's cells in the columns where the rows below have figures.
    tops = [row[number] for number in figure_columns(below) if number < len(row)]
    if not below or any(map(has_words, tops)) or heads_time_series(row, below):
        return False
    if any(is_figure(top) or is_missing_marker(top) for top in tops) or recurs_in(row, below):
        return True
    if used_width(row) == 2 < used_width(below[0]) <= len(row):
        return True  # it may be a label and its value, above a wider table
    if any(map(is_heading_word, row)):
        return False
    # Nothing else settles it, so multiply the chances that each cell is a value of its column.
    columns = zip(row, zip_longest(*below), strict=False)
    chance = math.prod(_chance_of_value(top, cells) for top, cells in columns if top)
    return chance > MAX_CHANCE_OF_RECORD


def is_written_as_record(row: Cells, below: list[Cells]) -> bool:
    """Return True if a first row has figures wherever the others do, and they are no years."""
    numbers = [number for number in figure_columns(below) if number < len(row)]
    tops = [row[number] or "" for number in numbers]
    if not tops or not all(map(is_figure, tops)) or all(map(_PERIOD.fullmatch, tops)):
        return False
    # Sizes and quantities also head columns. Then they ascend, or are written unlike the values.
    if len(tops) > 2 and all(map(str.isdecimal, tops)) and tops == sorted(set(tops), key=int):
        return False
    columns = list(zip_longest(*below))
    return all(
        _shape(top) in map(_shape, columns[number])
        for number, top in zip(numbers, tops, strict=True)
    )


def heads_figures(row: Cells, below: list[Cells]) -> bool:
    """Return True if a row has words, and no figure, where the rows below it have figures."""
    tops = [row[number] or "" for number in figure_columns(below) if number < len(row)]
    return any(_is_unit(top) or has_words(top) for top in tops) and not any(map(is_figure, tops))


def heads_time_series(row: Cells, below: list[Cells]) -> bool:
    """Return True if a row has several years, months or days, above columns of other values."""
    count = 0  # the columns that have a period on top, and in under half of their filled cells
    for top, cells in zip(row, zip_longest(*below), strict=False):
        count += _is_period(top) and 2 * sum(map(_is_period, cells)) < sum(map(bool, cells))
    return count > 1


def recurs_in(row: Cells, others: list[Cells]) -> bool:
    """Return True if some cell of a row stands in the same column of another row too."""
    columns = zip(row, zip_longest(*others), strict=False)
    return any(cell in column for cell, column in columns if cell)


def figure_columns(rows: list[Cells]) -> list[int]:
    """Return the indexes of the columns in which most of the filled cells are figures."""
    return [
        number
        for number, cells in enumerate(zip_longest(*rows))
        if 2 * sum(map(is_figure, cells)) > sum(map(bool, cells))
    ]


def is_figure(cell: str | None) -> bool:
    """Return True for a number, an amount of money or a date."""
    return bool(cell and len(cell) < MAX_FIGURE_LENGTH and _FIGURE.fullmatch(cell))


def has_words(cell: str | None) -> bool:
    """Return True for a cell with letters that is neither a figure nor a marker such as "n/a"."""
    return any(map(str.isalpha, cell or "")) and not (is_missing_marker(cell) or is_figure(cell))


def is_heading_word(cell: str | None) -> bool:
    """Return True for a text that often names a column, such as "Name", "city" or "Preis"."""
    return bool(cell and _heading_words().fullmatch(cell.lower().replace("_", " ")))


def used_width(cells: Cells) -> int:
    """Count the columns up to the last one that is not empty."""
    return max((number for number, cell in enumerate(cells, 1) if cell != ""), default=0)


@cache
def _heading_words() -> re.Pattern[str]:
    return re.compile("|".join(LEXICON[name].pattern for name in _HEADING_CONCEPTS.split()))


def _chance_of_value(top: str, cells: Cells) -> float:
    """Estimate how likely a record is to differ from a column's cells as much as `top` does.

    This is about the share of cells that are the only ones of their kind (the Good-Turing
    estimate). "Colour" above 40 cells that all say "Red" or "Blue" is unlikely to be a value.
    Above 40 different names, it may well be one.
    """
    filled = [cell for cell in cells if cell]
    shapes = Counter(map(_shape, filled))
    # Cells are of one kind if they have the same shape. But if `top` has the shape of some cell,
    # shapes cannot tell it apart, and cells are of one kind only if they have the same text.
    counts = Counter(filled) if _shape(top) in shapes else shapes
    single = sum(count == 1 for count in counts.values())
    return (single + 1) / (len(filled) + 1)


def _shape(cell: str | None) -> str:
    """Reduce a text to its pattern: "Steel Kettle" gives "Aa Aa", and "K-101" gives "A-0"."""
    kinds = (
        "0" if each.isdigit() else "A" if each.isupper() else "a" if each.isalpha() else each
        for each in cell or ""
    )
    return re.sub(r"(.)\1+", r"\1", "".join(kinds))


def _groups_columns(upper: Cells, lower: Cells) -> bool:
    """Return True if a sparse row names groups of the columns below it, and so is no title.

    It must be as long as the row below, have no figure, and have a text beyond its first cell. One
    more sign is needed: a gap in the row below, a cell that spans columns, or an empty first cell.
    """
    if len(upper) != len(lower) or any(map(is_figure, upper)) or not any(upper[1:]):
        return False
    has_gap_below = not all(lower[: used_width(lower)])
    return has_gap_below or None in upper or not upper[0]


def _is_one_short(rows: list[Cells], number: int) -> bool:
    """Return True if a row is the heading, though it has one cell fewer than the records.

    Reading then fails at the extra cell. Skipping the heading as a title would hide that fault.
    """
    row, following = rows[number], rows[number + 1]
    are_names = all(cell and not any(map(str.isdigit, cell)) for cell in row)
    is_one_short = 1 < len(row) == len(following) - 1
    return are_names and is_one_short and not heads_figures(following, rows[number + 2 :])


def _continues_heading(rows: list[Cells], number: int) -> bool:
    """Return True if a row is a further row of the heading above it."""
    row, below = rows[number], rows[number + 1 :]
    pairs = list(zip(rows[number - 1], row, strict=False))
    # A further row of a heading has no figures but years and months.
    if any(is_figure(cell) and not _PERIOD.fullmatch(cell or "") for cell in row):
        return False
    # A text under a cell that spans columns is one of its parts, as "Gross" is under "Weight".
    if any(upper is None and lower for upper, lower in pairs):
        return True
    # In a column of text, words that differ from the heading above suggest a record. Equal words
    # may be one heading cell that spans both rows.
    for (upper, lower), cells in zip(pairs, zip_longest(*below), strict=False):
        is_text_column = 2 * sum(map(has_words, cells)) > len(cells)
        if is_text_column and upper and upper != lower and has_words(lower):
            return False
    # Otherwise it needs words above figures, and an empty first cell or a text under an empty one.
    has_gap = not row[0] or any(lower and not upper for upper, lower in pairs[1:])
    return has_gap and heads_figures(row, below)


def _with_spans_filled(row: Cells, below: Cells) -> list[str]:
    """Repeat a heading in the columns that it spans.

    A CSV file keeps no spans, so there a heading also covers the gaps that have a heading below.
    """
    texts: list[str] = []
    for number, cell in enumerate(row):
        # A gap is covered if the row below has a text both under it and under the cell before it.
        # So `Weight,` above `Net,Gross` gives "Weight" twice.
        is_covered = not cell and len(below) > number > 0 and below[number] and below[number - 1]
        texts.append(texts[-1] if texts and (cell is None or is_covered) else cell or "")
    return texts


def _filled_count(cells: Cells) -> int:
    """Count the columns that have a text or are spanned. A row with only one text counts as one."""
    own = sum(map(bool, cells))
    return own + sum(cell is None for cell in cells) if own > 1 else own


def _is_unit(text: str) -> bool:
    return text in UNITS.split() or read_currency(text, Locale()) is not None


def _is_period(cell: str | None) -> bool:
    return bool(cell and (_PERIOD.fullmatch(cell) or _DAY.fullmatch(cell)))
