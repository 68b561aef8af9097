"""Read CSV and other delimited text, and refuse to guess where it can be read in two ways."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from w3lib.encoding import resolve_encoding

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.page.formats.grids import (
    SAMPLE_ROWS,
    Cells,
    ColumnTable,
    GridRow,
    is_figure,
    may_be_record,
    read_table,
)
from extraction_pipeline.page.formats.queries import key_words
from extraction_pipeline.page.formats.stacked import split_tables
from extraction_pipeline.page.parsed_page import ParsedPage

# Read CSV and other delimited text, as spreadsheets and people save it.
# --------------------------------------------------------------------------------------------------

DELIMITERS = "\t;,|"
SAMPLE_CHARACTERS = 64_000
DELIMITER_SAMPLE_ROWS = 50
MAX_HEADING_LENGTH = 60

_ANY_BYTES = "l1"  # Latin-1, under a name that no stated encoding resolves to
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]")
_EMPTY_LINE = re.compile(r"\n\r?\n")
_STATED_DELIMITER = re.compile(r'"?sep=(.)"?[\r\n]')
# One heading, above one column of numbers such as 1,50.
_DECIMAL_COMMAS = re.compile(r"[^,\r\n]+(?:[\r\n]++-?\d+,\d+)++[-\d,\s]{0,30}")
# A tab-separated cell such as `"Best" shoes`, whose quotes are part of its text.
_QUOTED_WORD = re.compile(r'"(?<![^\t\r\n]")[^"\t\r\n]*" *[^" \t\r\n]')
# Leading `sep=;` lines and `#` comments.
_PREAMBLE = re.compile(r"\A(?:\s*(?:\"?sep=.\"?|#[ #][^\r\n]*)[\r\n]+)+")
# Excel's way to keep the zeros of a code: ="007".
_FORCED_TEXT = re.compile(r'="(.*)"')

csv.field_size_limit(max(csv.field_size_limit(), 10_000_000))


class DecodedText(NamedTuple):
    """Hold a file's text. If its encoding `is_guess`, only its ASCII characters can be trusted."""

    text: str
    is_guess: bool

    def check(self, part: str) -> None:
        """Raise PipelineError if another encoding would read a part of the text differently."""
        if self.is_guess and (found := _BEYOND_ASCII.search(part)):
            line = len(self.text[: self.text.find(part) + found.end()].split("\n"))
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
    tried = [json.detect_encoding(content), *stated, _ANY_BYTES]
    decoded = UnicodeDammit(content or b"\n", user_encodings=tried)
    return DecodedText(decoded.unicode_markup or "", decoded.original_encoding == _ANY_BYTES)


def delimited_rows(text: str, delimiter: str = "") -> Iterator[tuple[int, list[str]]]:
    """Yield each row that is not empty, with the number of its line.

    Raises PipelineError at a quote that is never closed.
    """
    delimiter = delimiter or delimiter_of(text)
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
            if any(cells := list(map(clean, row))):
                yield reader.line_num, cells
    except csv.Error as error:
        problem = f"line {reader.line_num} is cut off or misquoted ({error}); check its quotes"
        raise PipelineError(problem) from None


def looks_delimited(text: str) -> bool:
    """Return True if a text of no known type is a table or several, perhaps under titles."""
    delimiter = delimiter_of(text)
    if _is_table(_sample(text, delimiter)):
        return True
    blocks = (_sample(block, delimiter) for block in _EMPTY_LINE.split(text, DELIMITER_SAMPLE_ROWS))
    judged = [_is_table(rows) for rows in blocks if len(rows) > 1]
    return len(judged) > 1 and all(judged)


def _is_table(sample: list[list[str]]) -> bool:
    width = len(sample[-1]) if sample else 0
    rows = [cells for cells in sample if len(cells) == width]
    titles = len(sample) - len(rows)
    # A table has two or more columns, and rows of another width only as titles at the top.
    if width < 2 or len(rows) < 2 + 2 * titles or sample[titles:] != rows:
        return False
    is_prose = any(len(name) > MAX_HEADING_LENGTH or ": " in name for name in rows[0][:2])
    return not (is_prose or rows[0][0][:1].isdigit())


def delimiter_of(text: str) -> str:
    """Return the delimiter that splits the most rows into the same number of cells.

    The comma loses a tie, since texts and numbers have commas of their own.
    """
    if stated := _STATED_DELIMITER.match(text):
        return stated[1]
    if _DECIMAL_COMMAS.fullmatch(text[:SAMPLE_CHARACTERS]):
        return "\t"

    def regularity(delimiter: str) -> int:
        widths = Counter(len(cells) for cells in _sample(text, delimiter) if len(cells) > 1)
        return max(widths.values(), default=0)

    return max("\t;|,", key=regularity)


def _without_formula(cell: str) -> str:
    found = _FORCED_TEXT.fullmatch(cell.strip())
    return found[1] if found else cell.strip()


def _without_preamble(text: str, delimiter: str) -> str:
    """Blank the comments at the top. The last of them may be the heading, as in `# sku,name`."""
    if not (found := _PREAMBLE.match(text)):
        return text
    lines = found[0].rstrip("\r\n").splitlines()
    rest = text[found.end() :]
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
        for _, cells in islice(
            delimited_rows(text[:SAMPLE_CHARACTERS], delimiter), DELIMITER_SAMPLE_ROWS
        ):
            rows.append(cells)
    except PipelineError:  # the sample ended within quotes, or this is not the delimiter
        return rows
    return rows[:-1] if len(text) > SAMPLE_CHARACTERS else rows


# Read a CSV file as a table, and refuse to guess where it can be read in two ways.
# --------------------------------------------------------------------------------------------------

SHOWN_CELLS = 4
POSSIBLE_DELIMITERS = DELIMITERS + " :^~¦"


def csv_table(page: ParsedPage) -> ColumnTable:
    """Read a CSV file by columns.

    Raises PipelineError if a row does not fit them, or if the source's `csv` key must say more.
    """
    decoded = decode_text(page.body, page.csv.encoding or page.encoding)
    decoded.check(decoded.text)
    rows: Iterator[GridRow] = delimited_rows(decoded.text, page.csv.delimiter or "")
    table = _chosen_table(page, rows)
    if not page.csv.delimiter:
        _check_is_split(table)
    return table


def _chosen_table(page: ParsedPage, rows: Iterator[GridRow]) -> ColumnTable:
    is_record = partial(_is_record, page)
    if page.csv.table == "all":
        return read_table(rows, is_record)
    tables = split_tables(rows)
    chosen = next(islice(tables, (page.csv.table or 1) - 1, None), None)
    if chosen is None and page.csv.table:
        raise PipelineError(f"has no table {page.csv.table}; mend `csv.table`")
    return read_table(
        chain(chosen or (), () if page.csv.table else _reject_extra_tables(tables)), is_record
    )


def _check_is_split(table: ColumnTable) -> None:
    """Raise PipelineError if each cell of the only column has the same delimiter in it."""
    filled = [(name, cells) for name, cells in table.columns.items() if any(cells)]
    if len(filled) != 1:
        return
    [(heading, cells)] = filled
    for mark in sorted(set(heading) & set(POSSIBLE_DELIMITERS)):
        counts = {text.count(mark) for text in (heading, *cells[:SAMPLE_ROWS])}
        if len(counts) == 1 and (mark != " " or counts != {1}):
            raise PipelineError(
                f"is one column, though each row has {mark!r} in it; set `csv.delimiter` to the "
                "character between its columns, and see that no whole line is in quotes"
            )


def _reject_extra_tables(further_tables: Iterator[Iterator[GridRow]]) -> Iterator[GridRow]:
    """Raise PipelineError, when the first table has been read, if another follows it."""
    for line, cells in chain.from_iterable(further_tables):
        raise PipelineError(
            f"line {line} ({_preview(cells)}) seems to start a second table; set `csv.table` to "
            "the number of the table to read, or to `all` if the file is one table"
        )
    yield from ()


def _is_record(page: ParsedPage, first: Cells, below: list[Cells]) -> bool:
    """Return True if the file has no heading. Raises PipelineError if nothing settles that."""
    if page.csv.heading is not None:
        return not page.csv.heading
    names = set(map(key_words, page.field_names))
    is_named = any(key_words(cell) in names for cell in first if cell and not is_figure(cell))
    if is_named or not may_be_record(first, below):
        return False
    if "column 1" in names:
        return True
    raise PipelineError(
        f"starts with a row ({_preview(first)}) that may be its heading or a record; "
        "set `csv.heading` to true or false"
    )


def _preview(cells: Cells) -> str:
    return ", ".join(repr(cell[:30]) for cell in cells[:SHOWN_CELLS] if cell)
