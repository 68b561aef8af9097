"""Read the text and the tables of a PDF, with pdfplumber.

`read_pdf` gives the document that a source's paths search:

    {"text": "Invoice no: 17 ...", "labels": {"Invoice no": "17"}, "tables": [...], "rows": [...]}

A table is found by its ruled lines. If the PDF has no such table, one is looked for in text that
is set in columns.
"""

import io
import logging
import re
from collections import Counter
from functools import lru_cache
from typing import Any, NamedTuple

from extraction_pipeline.common.values import clean_text
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.page.dom.superscripts import is_note_mark, to_superscript
from extraction_pipeline.page.formats.grids import read_table
from extraction_pipeline.page.formats.headings import is_figure, is_written_as_record

MAX_PAGES = 1_000
MAX_CHARACTERS = 5_000_000
MAX_PAGE_OBJECTS = 200_000  # characters, lines and pictures; pdfplumber takes kilobytes for each
MIN_LINES = 4  # of a table that has no ruled lines
MAX_GAP = 3  # between two rows of such a table, in heights of a line
# Characters closer than this share of the smallest font size are duplicates. Even an `i` is wider.
OVERPRINT = 0.19
RAISED_SIZE = 0.9  # a superscript is smaller than this share of the text before it
CELL_GAP = 0.7  # a gap wider than this share of the font size separates two cells

# "Invoice no: 17", but not a line with several labels.
_LABELLED_LINE = re.compile(r"^([^\W\d][^:\n]{0,40})(?:: |：)((?:(?!: ).)+)$", re.MULTILINE)

Grid = list[list[str | None]]

# pdfminer would log a warning for every oddity in a font.
logging.getLogger("pdfminer").setLevel(logging.ERROR)


class TextRun(NamedTuple):
    """Hold a piece of text with its position on a PDF page."""

    text: str
    left: float
    right: float
    top: float
    bottom: float


Line = list[TextRun]
Span = tuple[float, float]  # the left and right edge of a column


def is_pdf(body: bytes) -> bool:
    """Return True if the bytes start as a PDF file does."""
    return body.startswith(b"%PDF-")


# Each stage of a visit opens the page again, and a PDF is slow to read.
@lru_cache(maxsize=4)
def read_pdf(body: bytes) -> dict[str, Any]:
    """Return a PDF's `text`, `labels`, `tables` and `rows`, its longest table.

    Raises PipelineError.
    """
    import pdfplumber

    if b"%%EOF" not in body[-2048:]:
        raise PipelineError("is a PDF that is cut off")
    texts: list[str] = []
    tables: list[Grid] = []
    lines: list[list[Line]] = []  # by page; needed only if no ruled table is found
    try:
        with pdfplumber.open(io.BytesIO(body)) as pdf:
            if len(pdf.pages) > MAX_PAGES:
                raise PipelineError(f"is a PDF of over {MAX_PAGES:,} pages; split it")
            follows_table = False  # the page before had a table, which this page may continue
            for printed in pdf.pages:
                _lay_out(printed)
                page = _without_overprints(printed)
                texts.append(page.extract_text())
                if sum(map(len, texts)) > MAX_CHARACTERS:
                    raise PipelineError(f"is a PDF of over {MAX_CHARACTERS:,} characters; split it")
                found = [table for ruled in page.find_tables() if (table := _grid(ruled))]
                for table in found:
                    _add_table(table, tables, may_continue=follows_table and table is found[0])
                follows_table = bool(found)
                if not tables:
                    lines.append(_lines(page))
                printed.close()
    except PipelineError:
        raise
    except Exception as error:  # a damaged file can raise almost any exception
        raise PipelineError("is a PDF that is damaged, or needs a password") from error
    if not any(texts):
        raise PipelineError("is a PDF with no text, such as a scan; run it through OCR first")
    if not tables and _has_amounts(unruled := _unruled_table(lines)):
        tables = [unruled]
    # `read_table` takes numbered rows, and makes records of them under their columns' headings.
    named = [list(read_table(list(enumerate(table)), is_written_as_record)) for table in tables]
    text = "\n".join(texts)
    return {
        "text": text,
        "labels": _labelled(text),
        "tables": named,
        "rows": max(named, key=len, default=None),
    }


def _lay_out(page: Any) -> None:
    """Lay a page out as pdfplumber would, but raise PipelineError once it has too many objects."""
    from pdfminer.pdfinterp import PDFPageInterpreter
    from pdfplumber.page import PDFPageAggregatorWithMarkedContent

    class LimitedDevice(PDFPageAggregatorWithMarkedContent):
        objects = 0

        def tag_cur_item(self) -> None:  # this is called after each object is drawn
            self.objects += 1
            if self.objects > MAX_PAGE_OBJECTS:
                raise PipelineError(
                    f"is a PDF whose page {page.page_number} has over {MAX_PAGE_OBJECTS:,} "
                    "characters and shapes; leave that page out"
                )

    device = LimitedDevice(page.pdf.rsrcmgr, pageno=page.page_number)
    PDFPageInterpreter(page.pdf.rsrcmgr, device).process_page(page.page_obj)
    page._layout = device.get_result()  # pdfplumber's cache, so that it does not lay it out again


def _without_overprints(page: Any) -> Any:
    """Return the page without overprinted characters, and without the marks of footnotes."""
    dropped = overprinted_ids(page.chars)
    before = ""  # the last few ordinary characters
    for base, raised in _raised_runs([char for char in page.chars if id(char) not in dropped]):
        before = before[-10:] + base["text"]
        if raised and is_note_mark(before, "".join(char["text"] for char in raised)):
            for char in raised:
                # Raised digits after a number may be cents. Keep them, so that the column parser
                # can decide.
                if base["text"].isdigit() and char["text"].isdigit():
                    # Put it on the number's line, spelled as a superscript: "12⁹⁹".
                    char |= {side: base[side] for side in ("top", "bottom", "doctop")}
                    char["text"] = to_superscript(char["text"])
                else:
                    dropped.add(id(char))
    return page.filter(lambda each: id(each) not in dropped) if dropped else page


def overprinted_ids(chars: list[Any]) -> set[int]:
    """Return the `id` of each character that is printed again, for bold type or for a shadow."""
    from pdfplumber.utils.clustering import cluster_objects
    from pdfplumber.utils.text import dedupe_chars

    tolerance = OVERPRINT * min((char["size"] for char in chars), default=0)
    repeated = set(map(id, chars))
    # `dedupe_chars` takes quadratic time, so it gets one line at a time.
    for line in cluster_objects(chars, "doctop", max(tolerance, 1)):
        # Bold is printed twice almost in place, and a shadow further off.
        repeated -= set(map(id, dedupe_chars(dedupe_chars(line), tolerance)))
    return repeated


def _raised_runs(chars: list[Any]) -> list[tuple[Any, list[Any]]]:
    """Return each ordinary character with the small, raised ones that follow it."""
    runs: list[tuple[Any, list[Any]]] = []
    for char in chars:
        base, raised = runs[-1] if runs else (char, [])
        size, gap = base["size"], char["x0"] - [base, *raised][-1]["x1"]
        # A raised character is higher by between a fifth of the font size and all of it. It is also
        # smaller, and follows within half of the font size.
        is_above = size / 5 < base["bottom"] - char["bottom"] < size
        if is_above and char["size"] < RAISED_SIZE * size and abs(gap) < size / 2:
            raised += [char] if char["text"].strip() else []
        else:
            runs.append((char, []))
    return runs


def _lines(page: Any) -> list[Line]:
    """Return a page's lines, each split at the gaps that are wide enough to separate cells."""
    from pdfplumber.utils.clustering import cluster_objects

    words = page.extract_words(keep_blank_chars=True, x_tolerance_ratio=CELL_GAP)
    shown = [word for word in words if word["text"].strip()]
    return [
        [
            TextRun(clean_text(word["text"]), word["x0"], word["x1"], word["top"], word["bottom"])
            for word in sorted(line, key=lambda word: word["x0"])
        ]
        for line in cluster_objects(shown, "bottom", tolerance=3)
    ]


def _has_amounts(table: Grid) -> bool:
    """Return True if a table has a column of figures under a heading of words.

    Text in two columns has none, and a form's labels end in colons.
    """
    if not table or any(_figure_flags(table[0])) or (table[0][0] or "").endswith(":"):
        return False
    # In some column, more than half of the cells must be figures.
    return any(
        2 * sum(_figure_flags(list(column))) > len(table) for column in zip(*table, strict=True)
    )


def _labelled(text: str) -> dict[str, str]:
    """Collect the lines that read "Label: value", leaving out a label with several values."""
    values: dict[str, set[str]] = {}
    for label, value in _LABELLED_LINE.findall(text):
        values.setdefault(clean_text(label), set()).add(clean_text(value))
    return {label: found.pop() for label, found in values.items() if len(found) == 1}


def _grid(ruled: Any) -> Grid:
    """Return a table's cells with their spans. Titles and notes, which span it, are left out.

    A cell is repeated in each row that it spans, and the further columns that it spans get None.
    """
    rows: Grid = []
    above: dict[int, tuple[str, float]] = {}  # by column: a cell's text, and where it ends
    for row, texts in zip(ruled.rows, ruled.extract(), strict=True):
        # A box is (left, top, right, bottom). It is None where another cell covers the place.
        top = min(box[1] for box in row.cells if box)
        for column, (box, text) in enumerate(zip(row.cells, texts, strict=True)):
            if box:
                above[column] = clean_text(text or ""), box[3]
        own = (above.get(column, ("", top)) for column in range(len(texts)))
        cells = [text if bottom > top else None for text, bottom in own]
        if any(texts) and any(cell is not None for cell in cells[1:]):
            rows.append(cells)
    return rows


def _add_table(table: Grid, tables: list[Grid], *, may_continue: bool) -> None:
    """Add a table, joining it to an earlier one that it continues over a page break.

    It continues any table that has the same first row. If `may_continue`, it also continues the
    last table if its first row has figures, in the same columns as that table's last row.
    """
    if same := next((earlier for earlier in tables if earlier[0] == table[0]), None):
        same += table[1:]
    elif (
        may_continue
        and _figure_flags(table[0]) == _figure_flags(tables[-1][-1])
        and any(_figure_flags(table[0]))
    ):
        tables[-1] += table
    else:
        tables.append(table)


def _figure_flags(cells: list[str | None]) -> list[bool]:
    return list(map(is_figure, cells))


def _unruled_table(pages: list[list[Line]]) -> list[list[str | None]]:
    """Return the table that aligned text forms, or [] unless every line fits its columns.

    A wrapped cell looks just like a subheading, so a table with either is not read.
    """
    # The table is as wide as most lines that have several texts.
    lines = [line for page in pages for line in page if len(line) > 1]
    width, count = next(iter(Counter(map(len, lines)).most_common(1)), (0, 0))
    if count < MIN_LINES:
        return []
    full = [line for line in lines if len(line) == width]
    columns = [
        (min(run.left for run in runs), max(run.right for run in runs))
        for runs in zip(*full, strict=True)
    ]
    rows = [_cells(line, columns) for page in pages for line in _block(page, width)]
    if not all(rows):
        return []
    return [list(row) for row in rows]


def _block(lines: list[Line], width: int) -> list[Line]:
    """Return the lines from the first full row to the last, and the partial rows next to them.

    A full row has `width` texts. A partial one has at least two, and is close to its neighbour.
    """
    full = [number for number, line in enumerate(lines) if len(line) == width]
    if not full:
        return []
    first, last = full[0], full[-1]
    while first and len(lines[first - 1]) > 1 and _are_close(lines[first - 1], lines[first]):
        first -= 1
    while (
        last + 1 < len(lines)
        and len(lines[last + 1]) > 1
        and _are_close(lines[last], lines[last + 1])
    ):
        last += 1
    return lines[first : last + 1]


def _are_close(upper: Line, lower: Line) -> bool:
    return lower[0].top - upper[0].top < MAX_GAP * (upper[0].bottom - upper[0].top)


def _cells(line: Line, columns: list[Span]) -> list[str]:
    """Put each text of a line in its column. Return [] if one does not fit exactly one column."""
    cells = [""] * len(columns)
    for run in line:
        under = [
            n for n, (left, right) in enumerate(columns) if run.left < right and left < run.right
        ]
        if len(under) != 1 or cells[under[0]]:
            return []
        cells[under[0]] = run.text
    return cells if len(line) > 1 else []  # a single text is a wrapped cell or a subheading
