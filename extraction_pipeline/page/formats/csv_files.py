"""Split CSV and other delimited text into rows of cells, as spreadsheets and people save it.

`csv_table` reads a page that is a CSV file. The reader of URL lists uses the steps on their own:
`decode_text`, `delimiter_of` and `delimited_rows`. The encoding is never guessed, because a wrong
guess would silently store wrong letters.
"""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from w3lib.encoding import resolve_encoding

from extraction_pipeline.common.records import garbage_collection_paused
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.page.formats.grids import (
    MAX_ROWS,
    SAMPLE_ROWS,
    ColumnTable,
    GridRow,
    check_size,
)
from extraction_pipeline.page.formats.headings import is_figure
from extraction_pipeline.page.formats.stacked import chosen_table
from extraction_pipeline.page.parsed_page import ParsedPage

DELIMITERS = "\t;|,"  # in the order in which they win a tie
UNUSUAL_DELIMITERS = " :^~¦"  # these are asked about, and never guessed
SAMPLE_CHARACTERS = 64_000
MAX_HEADING_LENGTH = 60

# Latin-1 decodes any bytes, so it is the last resort. No stated encoding resolves to this name for
# it, so `decode_text` can tell the last resort from a file that is stated to be Latin-1.
_ANY_BYTES = "l1"
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]")
_EMPTY_LINE = re.compile(r"\n\r?\n")
_STATED_DELIMITER = re.compile(r'"?sep=(.)"?[\r\n]')  # Excel's first line "sep=;"
# One heading, above one column of numbers such as 1,50.
_DECIMAL_COMMAS = re.compile(r"[^,\r\n]+(?:[\r\n]++-?\d+,\d+)++[-\d,\s]{0,30}")
# A tab-separated cell such as `"Best" shoes`, whose quotes are part of its text.
_QUOTED_WORD = re.compile(r'"(?<![^\t\r\n]")[^"\t\r\n]*" *[^" \t\r\n]')
# Leading `sep=;` lines and `#` comments.
_PREAMBLE = re.compile(r"\A(?:\s*(?:\"?sep=.\"?|#[ #][^\r\n]*)[\r\n]+)+")
# Excel's way to keep the zeros of a code: ="007".
_FORCED_TEXT = re.compile(r'="(.*)"')

csv.field_size_limit(max(csv.field_size_limit(), 10_000_000))


@garbage_collection_paused()
def csv_table(page: ParsedPage) -> ColumnTable:
    """Read a CSV file by columns.

    Raises PipelineError if a row does not fit them, or if the source's `csv` key must say more.
    """
    decoded = decode_text(page.body, page.csv.encoding or page.encoding)
    decoded.check(decoded.text)
    rows = delimited_rows(decoded.text, page.csv.delimiter or delimiter_of(decoded.text))
    # Stop just past the limit. The first rows may be titles and headings, which do not count.
    grid = list(islice(rows, MAX_ROWS + SAMPLE_ROWS + 1))
    check_size(rows=len(grid) - SAMPLE_ROWS, columns=1)
    if not page.csv.delimiter:
        _check_is_split(grid[:SAMPLE_ROWS])
    return chosen_table(grid, page.csv, page.field_names)


class DecodedText(NamedTuple):
    """Hold a file's text. If its encoding `is_guess`, only its ASCII characters can be trusted."""

    text: str
    is_guess: bool

    def check(self, part: str) -> None:
        """Raise PipelineError if another encoding would read a part of the text differently."""
        if self.is_guess and (found := _BEYOND_ASCII.search(part)):
            up_to_character = self.text[: self.text.find(part) + found.end()]
            line = up_to_character.count("\n") + 1
            raise PipelineError(
                f"line {line} is not UTF-8, and the file does not name its encoding; save it as "
                "UTF-8, or set `csv.encoding`, such as windows-1252 for Western Europe and the "
                "Americas or windows-1250 for Central Europe"
            )


def decode_text(content: bytes, encoding: str | None = None) -> DecodedText:
    """Decode a file as Unicode or, failing that, in the encoding that is stated for it.

    Unicode comes first, since servers mislabel it and other text is almost never valid UTF-8.
    """
    from bs4.dammit import UnicodeDammit  # slow to import, and most sources have no such file

    stated = [resolve_encoding(encoding) or encoding] if encoding else []
    # `json.detect_encoding` tells UTF-8, UTF-16 and UTF-32 apart by the first bytes of any text.
    tried = [json.detect_encoding(content), *stated, _ANY_BYTES]
    decoded = UnicodeDammit(content or b"\n", user_encodings=tried)
    return DecodedText(decoded.unicode_markup or "", decoded.original_encoding == _ANY_BYTES)


def delimited_rows(text: str, delimiter: str) -> Iterator[tuple[int, tuple[str, ...]]]:
    """Yield each row that is not empty, with the number of its line.

    Raises PipelineError at a quote that is never closed.
    """
    # "\x1a" is the end-of-file mark of DOS programs, and "\ufeff" is a byte order mark.
    text = _without_preamble(text, delimiter).rstrip("\x1a").replace("\ufeff", "")
    has_single_quotes = re.match(rf"\s*'[^'\r\n]*'{re.escape(delimiter)}'", text)
    # Programs that write tabs seldom quote, so a cell may then start with a quotation mark.
    is_unquoted = delimiter == "\t" and _QUOTED_WORD.search(text)
    reader = csv.reader(
        # A StringIO would take four bytes for each character.
        io.TextIOWrapper(io.BytesIO(text.encode(errors="replace")), "utf-8"),
        delimiter=delimiter,
        quotechar="'" if has_single_quotes else '"',
        skipinitialspace=True,
        strict=True,
        quoting=csv.QUOTE_NONE if is_unquoted else csv.QUOTE_MINIMAL,
    )
    clean = _without_formula if '="' in text else str.strip
    try:
        for row in reader:
            if any(cells := tuple(map(clean, row))):
                yield reader.line_num, cells
    except csv.Error as error:
        problem = f"line {reader.line_num} is cut off or misquoted ({error}); check its quotes"
        raise PipelineError(problem) from None


def looks_delimited(text: str) -> bool:
    """Return True if a text of no known type is a table or several, perhaps under titles."""
    delimiter = delimiter_of(text)
    if _is_table(_sample(text, delimiter)):
        return True
    blocks = (_sample(block, delimiter) for block in _EMPTY_LINE.split(text, SAMPLE_ROWS))
    judged = [_is_table(rows) for rows in blocks if len(rows) > 1]
    return len(judged) > 1 and all(judged)


def _is_table(sample: list[tuple[str, ...]]) -> bool:
    width = len(sample[-1]) if sample else 0
    rows = [cells for cells in sample if len(cells) == width]
    titles = len(sample) - len(rows)
    # A table has two or more columns, and rows of another width only as titles at the top. It needs
    # two rows, and two more for each title.
    if width < 2 or len(rows) < 2 + 2 * titles or sample[titles:] != rows:
        return False
    # Its first row must look like a heading: the first two cells are no sentence and no "Label:
    # value", and the first does not start with a digit.
    is_prose = any(len(name) > MAX_HEADING_LENGTH or ": " in name for name in rows[0][:2])
    return not (is_prose or rows[0][0][:1].isdigit())


def delimiter_of(text: str) -> str:
    """Return the delimiter that splits the most rows into the same number of cells.

    If two do equally well, the one that splits more rows at all wins. The comma loses a further
    tie, since texts and numbers have commas of their own.
    """
    if stated := _STATED_DELIMITER.match(text):
        return stated[1]
    if _DECIMAL_COMMAS.fullmatch(text[:SAMPLE_CHARACTERS]):
        return "\t"  # the file has no tab, so each line stays one cell

    def regularity(delimiter: str) -> tuple[int, int]:
        widths = Counter(len(cells) for cells in _sample(text, delimiter) if len(cells) > 1)
        return max(widths.values(), default=0), widths.total()

    return max(DELIMITERS, key=regularity)


def _without_formula(cell: str) -> str:
    found = _FORCED_TEXT.fullmatch(cell.strip())
    return found[1] if found else cell.strip()


def _without_preamble(text: str, delimiter: str) -> str:
    """Blank the comments at the top. The last of them may be the heading, as in `# sku,name`."""
    if not (found := _PREAMBLE.match(text)):
        return text
    preamble = found[0].rstrip("\r\n")
    *earlier, last = preamble.splitlines()
    comment = last.strip().lstrip("# ") if "#" in last else ""
    following = text[found.end() : found.end() + SAMPLE_CHARACTERS].splitlines()
    first_row = next(csv.reader(following, delimiter=delimiter), [])
    is_as_wide = comment.count(delimiter) + 1 == len(first_row) > 1
    # "# Exported by Kim, March" is a sentence, unless the row below it is plainly a record.
    is_prose = f"{delimiter} " in comment and not any(is_figure(cell.strip()) for cell in first_row)
    heading = comment if is_as_wide and not is_prose else ""
    # Empty lines replace the comments, so that each row keeps the number of its line.
    return "\n" * len(earlier) + heading + text[len(preamble) :]


def _sample(text: str, delimiter: str) -> list[tuple[str, ...]]:
    """Return the first rows of a text, without one that the sample's end has cut off."""
    rows: list[tuple[str, ...]] = []
    try:
        for _, cells in islice(delimited_rows(text[:SAMPLE_CHARACTERS], delimiter), SAMPLE_ROWS):
            rows.append(cells)
    except PipelineError:  # the sample ended within quotes, or this is not the delimiter
        return rows
    return rows[:-1] if len(text) > SAMPLE_CHARACTERS else rows


def _check_is_split(sample: Sequence[GridRow]) -> None:
    """Raise PipelineError if the rows have one cell each, and all have the same delimiter in it."""
    texts = [cell for _, cells in sample for cell in cells if cell]
    if not texts or len(texts) > len(sample):
        return
    for mark in sorted(set(texts[0]) & set(DELIMITERS + UNUSUAL_DELIMITERS)):
        counts = {text.count(mark) for text in texts}
        # Each row has the mark equally often. One space is allowed, as in a column of full names.
        if len(counts) == 1 and (mark != " " or counts != {1}):
            raise PipelineError(
                f"is one column, though each row has {mark!r} in it; set `csv.delimiter` to the "
                "character between its columns, and see that no whole line is in quotes"
            )
