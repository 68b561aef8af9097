"""Finds a table's rows of totals, which sum up the records above them and are not records."""

from collections.abc import Sequence
from contextlib import suppress

from extraction_pipeline.common.lexicon import LEXICON
from extraction_pipeline.common.values import FIELD_TYPES, InvalidValue, Locale
from extraction_pipeline.common.values.columns_columns import column_locale

MAX_LABEL_LENGTH = 20
LABEL_COLUMNS = 2  # a total's label may stand beside an empty cell of codes
SUMMED_ROWS = 20_000  # under more than these, a total is not added up

Column = Sequence[str | None]


def total_rows(columns: Sequence[Column]) -> list[int]:
    """Return the numbers of the rows that are totals or subtotals.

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
    """Return True if a cell is the sum of those since the last total or, at the end, of all."""
    if not any(map(str.isdigit, column[number] or "")):
        return False
    if number - since > SUMMED_ROWS:
        return subtotals is not None
    starts = {since, 0} if subtotals and number <= SUMMED_ROWS else {since}
    for start in starts:
        rows = sorted(set(range(start, number + 1)).difference(subtotals or ()))
        *parts, total = _amounts([column[row] or "" for row in rows])
        decimals = max(len(str(each).rstrip("0").partition(".")[2]) for each in (*parts, total))
        # Each part may have been rounded, but small counts that nearly add up prove nothing.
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
