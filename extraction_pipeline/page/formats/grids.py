"""Find the rows that head a grid of cells, and join them into one heading for each column."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import zip_longest

from extraction_pipeline.common.values import Locale, read_currency
from extraction_pipeline.common.values.columns import is_missing_marker
from extraction_pipeline.common.values.columns_columns import UNITS

MAX_HEADING_ROWS = 4

# A cell that spans rows stands in each of them. None continues the cell to its left.
Cells = Sequence[str | None]
# Given a table's first row and those below it, say whether it is a record and no heading.
RecordTest = Callable[[Cells, list[Cells]], bool]

_FIGURE = re.compile(
    r"(?:[A-Z]{1,3}\$|[A-Z]{3} |[^\w\s]{1,3} ?)?\d[\d\W]*[^\W\d]{0,3}"
    r"|\d{4}-\d\d-\d\d.*|\d\d?\W+\w{3,9}\W+\d{4}"
)
_ADDRESS = re.compile(r"https?://\S+|\S+@\S+\.\w+")
_RULE = re.compile(r"[-=:]+")
_PERIOD = re.compile(r"(?:19|20)\d\d(?:[-/]\d\d(?:\d\d)?)?")
_DAY = re.compile(r"\d{4}-\d\d-\d\d|\d\d?([./-])\d\d?\1(?:\d\d){1,2}")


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


def heading_rows(rows: list[Cells], is_record: RecordTest) -> tuple[int, int]:
    """Return where the heading starts and ends. There is none if its first row `is_record`."""
    widest = max(map(_filled, rows))
    usual_length = Counter(len(row) for row in rows if 2 * _filled(row) > widest).most_common(1)
    start = next(
        number
        for number, row in enumerate(rows)
        if 2 * _filled(row) > widest and len(row) >= min(usual_length[0][0], widest)
    )
    # Lines such as "Date, 3 March" may stand above the heading, and leave the last column empty.
    for number, row in enumerate(rows[start:-1], start):
        if used_width(row) >= widest:
            is_heading = _filled(row) >= widest and heads_figures(row, rows[number + 1 :])
            start = (
                number
                if is_heading and _filled(rows[start]) == used_width(rows[start]) == 2
                else start
            )
            break
    if start and (_groups_headings(*rows[start - 1 : start + 1]) or _lacks_a_name(rows, start)):
        start -= 1
    if is_record(rows[start], rows[start + 1 :]):
        return start, start
    end = start + 1
    while end < min(start + MAX_HEADING_ROWS, len(rows) - 1) and _continues(rows, end):
        end += 1
    return start, end


def legend_rows(rows: list[Cells]) -> list[Cells]:
    """Return the rows under a heading that underline it, or number the columns as "1", "2=3+4"."""
    if rows and any(rows[0]) and all(_RULE.fullmatch(cell) for cell in rows[0] if cell):
        return rows[:1]
    numbers = [re.findall(r"^\(?(\d+)(?:\)|$| ?=)", cell or "") for cell in rows[0]] if rows else []
    is_counting = len(numbers) > 3 and numbers == [[str(n + 1)] for n in range(len(numbers))]
    if not is_counting or 0 in figure_columns(rows[1:]):
        return []
    return [rows[0], *(row for row in rows[1:2] if not row[0])]


def _groups_headings(upper: Cells, lower: Cells) -> bool:
    """Return True if a sparse row names groups of the columns below it, and is no title."""
    starts = [number for number, cell in enumerate(upper) if cell]
    has_gap_below = not all(lower[: used_width(lower)])
    is_alike = len(upper) == len(lower) and not any(map(is_figure, upper))
    return is_alike and starts[-1] > 0 and (has_gap_below or None in upper or not upper[0])


def _lacks_a_name(rows: list[Cells], number: int) -> bool:
    """Return True if the row above this one is its heading, though every row has one cell more.

    Reading on then fails at that cell, where dropping the heading would hide the fault.
    """
    above, row = rows[number - 1], rows[number]
    are_names = all(cell and not any(map(str.isdigit, cell)) for cell in above)
    is_one_short = 1 < len(above) == len(row) - 1
    return are_names and is_one_short and not heads_figures(row, rows[number + 1 :])


def _continues(rows: list[Cells], number: int) -> bool:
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
    return has_gap and not repeats_text and heads_figures(row, below)


def heads_figures(row: Cells, below: list[Cells]) -> bool:
    """Return True if a row has words, and no number, where the rows below it have numbers."""
    cells = [row[number] or "" for number in figure_columns(below) if number < len(row)]
    worded = [cell for cell in cells if _is_unit(cell) or _has_words(cell)]
    return bool(worded) and not any(map(is_figure, cells))


def _has_words(cell: str | None) -> bool:
    return any(map(str.isalpha, cell or "")) and not (is_missing_marker(cell) or is_figure(cell))


def may_be_record(row: Cells, below: list[Cells]) -> bool:
    """Return True if a first row is like the rows below it, so that it may be no heading."""
    below = [cells for cells in below if cells != row]  # a heading may be repeated
    figures = [number for number in figure_columns(below) if number < len(row)]
    tops = [row[number] for number in figures]
    if any(map(_has_words, tops)):
        return False
    if heads_time_series(row, below):
        return False
    columns = zip(row, zip_longest(*below), strict=False)
    return any(is_figure(top) or is_missing_marker(top) for top in tops if top) or any(
        _is_like_values(top, cells) for top, cells in columns if top
    )


def _is_like_values(top: str, cells: Cells) -> bool:
    """Return True if a text recurs in its column, is an address, or is a code like the others."""
    if top in cells or _ADDRESS.fullmatch(top):
        return True
    forms = [re.sub(r"[^\W\d]+", "a", _shape(text or "")) for text in (top, *cells)]
    return "0" in forms[0] and " " not in top and 2 * forms.count(forms[0]) > len(forms)


def heads_time_series(row: Cells, below: list[Cells]) -> bool:
    """Return True if a row has several years, months or days, above columns of other values."""
    columns = zip(row, zip_longest(*below), strict=False)
    return sum(_is_period(top) and _few_periods(cells) for top, cells in columns) > 1


def _is_period(cell: str | None) -> bool:
    return bool(cell and (_PERIOD.fullmatch(cell) or _DAY.fullmatch(cell)))


def _few_periods(cells: Cells) -> bool:
    return 2 * sum(map(_is_period, cells)) < sum(map(bool, cells))


def is_written_as_record(row: Cells, below: list[Cells]) -> bool:
    """Return True if the first row has numbers wherever the others do, and they are no years."""
    numbers = [number for number in figure_columns(below) if number < len(row)]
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


def figure_columns(rows: list[Cells]) -> list[int]:
    """Return the numbers of the columns in which most cells are numbers, amounts or dates."""
    return [
        number
        for number, cells in enumerate(zip_longest(*rows))
        if 2 * sum(map(is_figure, cells)) > sum(map(bool, cells))
    ]


def _filled(cells: Cells) -> int:
    """Count the columns that have a text. One cell across the table counts as one."""
    own = sum(map(bool, cells))
    return own + sum(cell is None for cell in cells) if own > 1 else own


def used_width(cells: Cells) -> int:
    """Count the columns up to the last that is not empty."""
    return max((number for number, cell in enumerate(cells, 1) if cell != ""), default=0)
