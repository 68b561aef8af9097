"""Find the headings, records and totals in a grid of cells, whichever format gave it."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, pairwise, zip_longest
from typing import Any, TypeVar

from extraction_pipeline.common.lexicon import LEXICON
from extraction_pipeline.common.records import garbage_collection_paused
from extraction_pipeline.common.values import (
    FIELD_TYPES,
    InvalidValue,
    Locale,
    clean_text,
    read_currency,
)
from extraction_pipeline.common.values.columns import UNITS, column_locale, is_missing_marker
from extraction_pipeline.errors import PipelineError

# Find the rows that head a grid of cells, and join them into one heading for each column.
# --------------------------------------------------------------------------------------------------

MAX_HEADING_ROWS = 4

# A cell that spans rows is repeated in each. None means that the cell to the left spans this
# column.
Cells = Sequence[str | None]
# Takes a table's first row and the rows below, and returns True if it is data and not a heading.
RecordTest = Callable[[Cells, list[Cells]], bool]

# A number or amount ("12", "US$ 1,200", "5 kg"), or a date ("2026-02-13", "13 Feb 2026").
_FIGURE = re.compile(
    r"(?:[A-Z]{1,3}\$|[A-Z]{3} |[^\w\s]{1,3} ?)?\d[\d\W]*[^\W\d]{0,3}"
    r"|\d{4}-\d\d-\d\d.*|\d\d?\W+\w{3,9}\W+\d{4}"
)
_ADDRESS = re.compile(r"https?://\S+|\S+@\S+\.\w+")
_RULE = re.compile(r"[-=:]+")  # an underline such as "-----"
_PERIOD = re.compile(r"(?:19|20)\d\d(?:[-/]\d\d(?:\d\d)?)?")  # "2026", "2026-02" or "2025/2026"
_DAY = re.compile(r"\d{4}-\d\d-\d\d|\d\d?([./-])\d\d?\1(?:\d\d){1,2}")  # "2026-02-13" or "13.2.26"


def joined_headings(head: Sequence[Cells]) -> list[str]:
    """Join the headings of each column: "Price" above "Net" gives "Price Net"."""
    spread = [
        _with_spans_filled(row, below) for row, below in zip_longest(head, head[1:], fillvalue=())
    ]
    stacks = (list(dict.fromkeys(filter(None, stack))) for stack in zip_longest(*spread))
    return [" ".join(stack[:1] + list(map(_as_subheading, stack[1:]))).strip() for stack in stacks]


def _as_subheading(text: str) -> str:
    """Put a unit in brackets, as it would stand in a heading of one row."""
    return f"({text})" if _is_unit(text) else text.strip("-–—")


def _is_unit(text: str) -> bool:
    return text in UNITS.split() or read_currency(text, Locale()) is not None


def is_figure(cell: str | None) -> bool:
    """Return True for a number, an amount or a date. Data rows have these and headings do not."""
    return bool(cell and len(cell) < 40 and _FIGURE.fullmatch(cell))


def _with_spans_filled(row: Cells, below: Cells) -> list[str]:
    """Repeat a heading in the columns that it spans.

    A CSV file keeps no spans, so there a heading also covers the gaps that have a heading below.
    """
    texts: list[str] = []
    for number, cell in enumerate(row):
        is_covered = not cell and len(below) > number > 0 and below[number] and below[number - 1]
        texts.append(texts[-1] if texts and (cell is None or is_covered) else cell or "")
    return texts


def heading_rows(rows: list[Cells], is_record: RecordTest) -> tuple[int, int]:
    """Return the indexes where the heading starts and ends. They are equal if there is none."""
    widest = max(map(_filled_count, rows))
    usual_length = Counter(len(row) for row in rows if 2 * _filled_count(row) > widest).most_common(
        1
    )
    # Skip titles: start at the first row that fills over half of the columns.
    start = next(
        number
        for number, row in enumerate(rows)
        if 2 * _filled_count(row) > widest and len(row) >= min(usual_length[0][0], widest)
    )
    # Lines such as "Date, 3 March" may stand above the heading, and leave the last column empty.
    for number, row in enumerate(rows[start:-1], start):
        if used_width(row) >= widest:
            is_heading = _filled_count(row) >= widest and heads_figures(row, rows[number + 1 :])
            # Move down to this heading only if the row at `start` is a label and its value: it
            # fills the first two columns and no others.
            start = (
                number
                if is_heading and _filled_count(rows[start]) == used_width(rows[start]) == 2
                else start
            )
            break
    if start and (
        _groups_headings(*rows[start - 1 : start + 1]) or _has_short_heading_above(rows, start)
    ):
        start -= 1
    if is_record(rows[start], rows[start + 1 :]):
        return start, start
    end = start + 1
    while end < min(start + MAX_HEADING_ROWS, len(rows) - 1) and _continues_heading(rows, end):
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


def _has_short_heading_above(rows: list[Cells], number: int) -> bool:
    """Return True if the row above is the heading, though it is one cell shorter than the data.

    Reading then fails at the extra cell. Dropping the heading would hide that fault.
    """
    above, row = rows[number - 1], rows[number]
    are_names = all(cell and not any(map(str.isdigit, cell)) for cell in above)
    is_one_short = 1 < len(above) == len(row) - 1
    return are_names and is_one_short and not heads_figures(row, rows[number + 1 :])


def _continues_heading(rows: list[Cells], number: int) -> bool:
    """Return True if a row is a further row of the heading above it."""
    above, row = rows[number - 1], rows[number]
    pairs = list(zip(above, row, strict=False))
    if any(is_figure(cell) and not _PERIOD.fullmatch(cell or "") for cell in row):
        return False
    if any(upper is None and lower for upper, lower in pairs):
        return True
    below = rows[number + 1 :]
    worded = [2 * sum(map(_has_words, cells)) > len(cells) for cells in zip_longest(*below)]
    # In a column of text, words that differ from the heading above suggest a record. Equal words
    # may be one heading cell that spans both rows.
    has_own_text = any(
        is_text and upper and upper != lower and _has_words(lower)
        for is_text, (upper, lower) in zip(worded, pairs, strict=False)
    )
    has_gap = not row[0] or any(lower and not upper for upper, lower in pairs[1:])
    return has_gap and not has_own_text and heads_figures(row, below)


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
    forms = [re.sub(r"[^\W\d]+", "a", _digit_shape(text or "")) for text in (top, *cells)]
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
    indexes = [index for index in figure_columns(below) if index < len(row)]
    cells = [row[index] or "" for index in indexes]
    if not cells or not all(map(is_figure, cells)) or all(map(_PERIOD.fullmatch, cells)):
        return False
    # Sizes, quantities and days also head columns, but then they are not written as the values are.
    return all(
        _digit_shape(cell)
        in {_digit_shape(other[index] or "") for other in below if index < len(other)}
        for index, cell in zip(indexes, cells, strict=True)
    ) and not (len(cells) > 2 and _are_ascending(cells))


def _digit_shape(figure: str) -> str:
    return re.sub(r"\d+", "0", figure)


def _are_ascending(cells: list[str]) -> bool:
    return all(map(str.isdecimal, cells)) and cells == sorted(set(cells), key=int)


def figure_columns(rows: list[Cells]) -> list[int]:
    """Return the indexes of the columns in which most cells are numbers, amounts or dates."""
    return [
        number
        for number, cells in enumerate(zip_longest(*rows))
        if 2 * sum(map(is_figure, cells)) > sum(map(bool, cells))
    ]


def _filled_count(cells: Cells) -> int:
    """Count the columns that have a text. One cell across the table counts as one."""
    own = sum(map(bool, cells))
    return own + sum(cell is None for cell in cells) if own > 1 else own


def used_width(cells: Cells) -> int:
    """Count the columns up to the last that is not empty."""
    return max((number for number, cell in enumerate(cells, 1) if cell != ""), default=0)


# Find a table's rows of totals, which sum up the records above them and are not records.
# --------------------------------------------------------------------------------------------------

MAX_LABEL_LENGTH = 20
# Leading columns in which to look for "Total", since the first may be an empty code.
LABEL_COLUMNS = 2
# Above this many rows the sum is not checked, and only a last row counts as a total.
SUMMED_ROWS = 20_000

Column = Sequence[str | None]


def total_rows(columns: Sequence[Column]) -> list[int]:
    """Return the indexes of the rows that are totals or subtotals.

    "Total" is also a company and a kind of eclipse, so the word alone is not enough.
    """
    labelled: dict[int, int] = {}  # by row, the column of its label
    for place, column in enumerate(columns[:LABEL_COLUMNS]):
        words = {cell for cell in column if cell and not cell[-1].isdigit()}
        labels = set(filter(is_total_label, words))
        for number, cell in enumerate(column if labels else ()):
            if cell in labels and number and not (place and columns[0][number]):
                labelled[number] = place
    totals: list[int] = []
    for number, place in sorted(labelled.items()):
        since = totals[-1] + 1 if totals else 0
        is_last = number >= len(columns[0]) - 1
        others = [column for each, column in enumerate(columns) if each != place]
        if _lacks_words(others, number) or any(
            _adds_up(column, number, since, totals if is_last else None) for column in others
        ):
            totals.append(number)
    return totals


def is_total_label(cell: str) -> bool:
    """Return True for a word such as "Total" or "Subtotal"."""
    is_short = len(cell) <= MAX_LABEL_LENGTH
    return is_short and bool(LEXICON["row_of_sums"].fullmatch(cell.lower().rstrip(" :")))


def _lacks_words(columns: Sequence[Column], number: int) -> bool:
    """Return True if a row has only amounts, and leaves empty what the rows above it fill."""
    cells = [column[number] for column in columns]
    if not all(any(map(str.isdigit, cell)) for cell in cells if cell):
        return False
    above = [column[max(number - 3, 0) : number] for column in columns]
    return any(not cell and all(own) for cell, own in zip(cells, above, strict=True))


def _adds_up(column: Column, number: int, since: int, subtotals: list[int] | None) -> bool:
    """Return True if a cell is the sum of those since the last total or, at the end, of all.

    `number` is the cell's row, and `since` is the first row after the previous total. `subtotals`
    is None unless this is the table's last row. Then it lists the rows of the earlier totals.
    """
    if not any(map(str.isdigit, column[number] or "")):
        return False
    if number - since > SUMMED_ROWS:
        return subtotals is not None  # too many rows to sum, so accept only the last row
    starts = {since, 0} if subtotals and number <= SUMMED_ROWS else {since}
    for start in starts:
        rows = sorted(set(range(start, number + 1)).difference(subtotals or ()))
        *parts, total = _amounts([column[row] or "" for row in rows])
        decimals = max(len(str(each).rstrip("0").partition(".")[2]) for each in (*parts, total))
        # Allow for rounding in each part, but by at most 0.5% of the total, so that small counts
        # must add up exactly.
        slack = min(len(parts) * 10**-decimals / 2, abs(total) / 200)
        if total and parts and abs(sum(parts) - total) <= slack:
            return True
    return False


def _amounts(cells: list[str]) -> list[float]:
    locale, amounts = column_locale(cells, Locale("en")), []
    for cell in cells:
        amounts.append(0.0)
        with suppress(InvalidValue):
            amounts[-1] = FIELD_TYPES["number"].parse(cell, locale).value
    return amounts


# The one table reader. Each format gives a grid of cells, and this finds the table in it.
# --------------------------------------------------------------------------------------------------

MAX_ROWS = 1_100_000  # a full sheet of Excel fits
MAX_CELLS = 6_000_000
MAX_SPANNED_COLUMNS = 100
SAMPLE_ROWS = 50  # leading rows in which to look for the heading
BATCH_ROWS = 5_000

T = TypeVar("T")
GridRow = tuple[int, Cells]  # with the number of its line in the file


class LinkCell(str):
    """Hold the text of a cell that also has a link's target."""

    target: str


class ColumnTable:
    """Hold cells by column, which takes a fraction of the memory of an object for each row."""

    def __init__(self, columns: dict[str, list[Any]]) -> None:
        self.columns = columns

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Yield each row as an object, as JMESPath takes it."""
        for cells in zip(*self.columns.values(), strict=True):
            yield dict(zip(self.columns, cells, strict=True))

    def first(self, count: int) -> "ColumnTable":
        """Return a table of the first `count` rows."""
        return ColumnTable({name: cells[:count] for name, cells in self.columns.items()})


@garbage_collection_paused()
def read_table(
    grid: Iterable[GridRow], is_record: RecordTest = is_written_as_record
) -> ColumnTable:
    """Name the columns, and leave out titles, repeated headings, totals and notes.

    The grid has no empty rows. Raises PipelineError if a row does not fit the columns.
    """
    rows = iter(grid)
    sample = list(islice(rows, SAMPLE_ROWS))
    if not sample:
        raise PipelineError("is an empty table, with no heading")
    start, end = heading_rows([cells for _, cells in sample], is_record)
    head = [cells for _, cells in sample[start:end]]
    legend = legend_rows([cells for _, cells in sample[end:]])
    names = column_names(joined_headings(head) if head else [""] * len(sample[start][1]))
    spacing = min((below[0] - above[0] for above, below in pairwise(sample)), default=1)
    body = _data_rows(chain(sample[end:], rows), head + legend, len(names), spacing)
    columns: list[list[Any]] = [[] for _ in names]
    while batch := list(islice(body, BATCH_ROWS)):
        for column, cells in zip(columns, zip(*batch, strict=True), strict=True):
            column += cells
        check_size(len(columns[0]), len(columns))
    for number in reversed(total_rows(columns)):
        for column in columns:
            del column[number]
    return ColumnTable(dict(zip(names, columns, strict=True)))


def check_size(rows: int, columns: int) -> None:
    """Raise PipelineError if a table has too many rows or cells."""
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


def _data_rows(
    rows: Iterator[GridRow], head: list[Cells], width: int, spacing: int
) -> Iterator[Cells]:
    """Yield the records, each with one cell for every column. They are `spacing` lines apart."""
    needed = max(map(used_width, head), default=width)
    waiting: list[GridRow] = []  # these are notes if no record follows them
    last_line = 0
    for line, cells in rows:
        if cells in head:
            waiting.clear()  # they were the title of a further section
            continue
        if needed > 1 and (not cells[-1] or len(cells) == 1) and not any(cells[1:]):
            is_apart = bool(last_line) and line > last_line + spacing
            if all(cell is None for cell in cells[1:needed]) and cells[1:]:
                continue  # a subheading across the table
            text = (cells[0] or "").lower()
            if waiting or LEXICON["table_note"].match(text) or is_apart:
                waiting.append((line, cells))
                continue
        if waiting:
            yield from (_fitted_to_width(*row, needed, width) for row in waiting)
            waiting.clear()
        last_line = line
        yield cells if len(cells) == width else _fitted_to_width(line, cells, needed, width)
    # A single word after an empty line is a record with empty cells, not a footnote.
    if waiting and not _is_note(waiting[0][1][0] or ""):
        yield from (_fitted_to_width(*row, needed, width) for row in waiting)


def _is_note(text: str) -> bool:
    return " " in text or bool(LEXICON["table_note"].match(text.lower()))


def _fitted_to_width(line: int, cells: Cells, needed: int, width: int) -> Cells:
    if len(cells) < needed or any(cells[width:]):
        raise PipelineError(
            f"line {line} has {len(cells)} columns, not {width}; it is cut off, "
            "or a value with a separator in it lacks its quotes"
        )
    return [*cells[:width], *[""] * (width - len(cells))]
