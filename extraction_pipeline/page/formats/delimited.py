"""Reads CSV and other delimited text, as spreadsheets and people save it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from bs4.dammit import UnicodeDammit

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.page.formats.headings import is_figure

DELIMITERS = "\t;,|"
SAMPLE_CHARACTERS = 64_000
SAMPLE_ROWS = 50
MAX_HEADING_LENGTH = 60

_QUOTED_WORD = re.compile(r'"(?<![^\t\r\n]")[^"\t\r\n]*" *[^" \t\r\n]')
_PREAMBLE = re.compile(r"\A(?:\s*(?:\"?sep=.\"?|#[ #][^\r\n]*)[\r\n]+)+")
# Excel's way to keep the zeros of a code: ="007".
_FORCED_TEXT = re.compile(r'="(.*)"')

csv.field_size_limit(max(csv.field_size_limit(), 10_000_000))


def decoded(content: bytes, encoding: str | None = None) -> str:
    """Return the text of a file in UTF-8, UTF-16 or the encoding of Western Windows."""
    tried = ["utf-8", *filter(None, [encoding]), "windows-1252"]
    return (UnicodeDammit(content, user_encodings=tried).unicode_markup or "") if content else ""


def delimited_rows(text: str, delimiter: str = "") -> Iterator[tuple[int, list[str]]]:
    """Yield each row that is not empty, with the number of its line.

    Raises PipelineError at a quote that is never closed.
    """
    delimiter = delimiter or delimiter_of(text)
    text = _without_preamble(text, delimiter).rstrip("\x1a")
    # Programs that write tabs seldom quote, so a cell may then start with a quotation mark.
    is_unquoted = delimiter == "\t" and _QUOTED_WORD.search(text)
    reader = csv.reader(
        # A StringIO would take four bytes for each character.
        io.TextIOWrapper(io.BytesIO(text.encode(errors="replace")), "utf-8"),
        delimiter=delimiter,
        skipinitialspace=True,
        strict=True,
        quoting=csv.QUOTE_NONE if is_unquoted else csv.QUOTE_MINIMAL,
    )
    clean = _without_formula if '="' in text else str.strip
    try:
        for row in reader:
            if any(cells := list(map(clean, row))):
                yield reader.line_num, cells
    except csv.Error as error:
        problem = f"line {reader.line_num} is cut off or misquoted ({error}); check its quotes"
        raise PipelineError(problem) from None


def looks_delimited(text: str) -> bool:
    """Return True if a text of no known type is a table, perhaps under a title."""
    sample = _sample(text, delimiter_of(text))
    width = len(sample[-1]) if sample else 0
    rows = [cells for cells in sample if len(cells) == width]
    titles = len(sample) - len(rows)
    if width < 2 or len(rows) < 2 + 2 * titles or sample[titles:] != rows:
        return False
    is_prose = any(len(name) > MAX_HEADING_LENGTH or ": " in name for name in rows[0][:2])
    return not (is_prose or rows[0][0][:1].isdigit())


def delimiter_of(text: str) -> str:
    """Return the delimiter that parts the most rows into the same number of cells."""

    def regularity(delimiter: str) -> tuple[int, int]:
        widths = Counter(len(cells) for cells in _sample(text, delimiter) if len(cells) > 1)
        return max(((rows, width) for width, rows in widths.items()), default=(0, 0))

    best = max(DELIMITERS, key=regularity)
    return best if regularity(best)[0] else "\t"


def _without_formula(cell: str) -> str:
    found = _FORCED_TEXT.fullmatch(cell.strip())
    return found[1] if found else cell.strip()


def _without_preamble(text: str, delimiter: str) -> str:
    """Blank the comments at the top. The last of them may be the heading, as in `# sku,name`."""
    if not (found := _PREAMBLE.match(text)):
        return text
    lines, rest = found[0].rstrip("\r\n").splitlines(), text[found.end() :]
    last = lines[-1].strip().lstrip("# ") if "#" in lines[-1] else ""
    first_row = next(csv.reader(rest[:SAMPLE_CHARACTERS].splitlines(), delimiter=delimiter), [])
    is_as_wide = last.count(delimiter) + 1 == len(first_row) > 1
    is_prose = f"{delimiter} " in last and not any(is_figure(cell.strip()) for cell in first_row)
    heading = last if is_as_wide and not is_prose else ""
    blanks = "\n" * (len(lines) - 1)
    return blanks + heading + text[len(found[0].rstrip("\r\n")) :]


def _sample(text: str, delimiter: str) -> list[list[str]]:
    rows: list[list[str]] = []
    try:
        for _, cells in islice(delimited_rows(text[:SAMPLE_CHARACTERS], delimiter), SAMPLE_ROWS):
            rows.append(cells)
    except PipelineError:  # the sample ended within quotes, or this is not the delimiter
        return rows
    return rows[:-1] if len(text) > SAMPLE_CHARACTERS else rows
