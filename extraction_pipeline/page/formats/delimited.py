"""CSV and its kin, as spreadsheets and people save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.lexicon import LEXICON
from extraction_pipeline.values import clean_text

DELIMITERS = "\t;,|"
SAMPLE_CHARACTERS = 64_000
SAMPLE_ROWS = 50
MAX_HEADING_LENGTH = 60

_NOT_A_ROW = re.compile(r"\A(?:\s*(?:sep=.|#[ #][^\r\n]*)[\r\n]+)+")

csv.field_size_limit(max(csv.field_size_limit(), 10_000_000))


def read_delimited(text: str) -> list[dict[str, str]]:
    """Each row by its column's heading. Titles, empty rows and sums are left out."""
    delimiter = delimiter_of(text)
    sample = _sample(text, delimiter)
    # A title or a note has fewer cells filled than the heading has.
    widest = max((_filled(cells) for cells in sample), default=0)
    heading = next((cells for cells in sample if _filled(cells) * 2 > widest), [])
    names, rows, started = column_names(heading), [], False
    for line, cells in _rows(text, delimiter):
        if cells == heading or not started:
            started |= cells == heading
        elif len(cells) < _width(heading) or any(cells[len(heading) :]):
            raise PipelineError(
                f"line {line} has {len(cells)} columns, not {len(heading)}; it is cut off, "
                f"or a value with {delimiter!r} in it lacks its quotes"
            )
        else:
            rows.append(dict(zip(names, cells, strict=False)))
    if not heading:
        raise PipelineError("is an empty table, with no heading")
    return without_sums(rows)


def without_sums(rows: list[dict[str, str]]) -> list[dict[str, str]]:
    """A last row of "Total" and amounts alone is no record."""
    label, *rest = filter(None, rows[-1].values()) if rows[1:] else [""]
    is_sum = LEXICON["row_of_sums"].fullmatch(label.lower().rstrip(":"))
    return rows[:-1] if is_sum and all(re.search(r"\d", cell) for cell in rest) else rows


def looks_delimited(text: str) -> bool:
    sample = _sample(text, delimiter_of(text))
    if len(sample) < 2 or len(sample[0]) < 2 or len({len(cells) for cells in sample}) > 1:
        return False
    is_prose = any(len(name) > MAX_HEADING_LENGTH or ": " in name for name in sample[0][:2])
    return not (is_prose or sample[0][0][:1].isdigit())


def delimiter_of(text: str) -> str:
    """The one that parts the most rows into the same number of cells."""

    def regularity(delimiter: str) -> tuple[int, int]:
        widths = Counter(len(cells) for cells in _sample(text, delimiter) if len(cells) > 1)
        return max(((rows, width) for width, rows in widths.items()), default=(0, 0))

    best = max(DELIMITERS, key=regularity)
    return best if regularity(best)[0] else "\t"


def column_names(headings: Iterable[str | None]) -> list[str]:
    """The headings, made distinct."""
    names: list[str] = []
    counts: Counter[str] = Counter()
    for number, heading in enumerate(headings, 1):
        name = clean_text(heading or "") or f"column {number}"
        counts[name] += 1
        names.append(name if counts[name] == 1 else f"{name} {counts[name]}")
    return names


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    text = _NOT_A_ROW.sub(lambda found: "\n" * len(found[0].splitlines()), text).rstrip("\x1a")
    lines = io.StringIO(text, newline=None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield reader.line_num, cells
    except csv.Error as error:
        raise PipelineError(f"line {reader.line_num} is cut off or misquoted: {error}") from None


def _sample(text: str, delimiter: str) -> list[list[str]]:
    rows: list[list[str]] = []
    try:
        for _, cells in islice(_rows(text[:SAMPLE_CHARACTERS], delimiter), SAMPLE_ROWS):
            rows.append(cells)
    except PipelineError:  # the sample ended within quotes, or this is not the delimiter
        return rows
    return rows[:-1] if len(text) > SAMPLE_CHARACTERS else rows


def _filled(cells: Sequence[str]) -> int:
    return sum(map(bool, cells))


def _width(cells: Sequence[str]) -> int:
    """Without the empty cells at the end."""
    return max((number for number, cell in enumerate(cells, 1) if cell), default=0)
