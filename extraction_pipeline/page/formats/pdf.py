"""The text and the tables of a PDF."""

import io
import logging
import re
from functools import lru_cache
from typing import Any

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.page.formats.grids import read_table
from extraction_pipeline.page.formats.unruled import Line, TextRun, unruled_table
from extraction_pipeline.values import clean_text

MAX_PAGES = 1_000
CELL_GAP = 0.7  # of the font's size; a space between words is narrower

_LABELLED_LINE = re.compile(r"^([^\W\d][^:\n]{0,40})(?:: |：)((?:(?!: ).)+)$", re.MULTILINE)

Table = list[list[str]]

# It would tell the terminal of each oddity in a font.
logging.getLogger("pdfminer").setLevel(logging.ERROR)


def is_pdf(body: bytes) -> bool:
    return body.startswith(b"%PDF-")


# Each stage of a visit opens the page again, and a PDF is slow to read.
@lru_cache(maxsize=4)
def read_pdf(body: bytes) -> dict[str, Any]:
    """`text`, `labels`, `tables`, and `rows`, the longest table. Raises PipelineError."""
    import pdfplumber

    if b"%%EOF" not in body[-2048:]:
        raise PipelineError("is a PDF that is cut off")
    texts: list[str] = []
    tables: list[Table] = []
    lines: list[list[Line]] = []
    try:
        with pdfplumber.open(io.BytesIO(body)) as pdf:
            if len(pdf.pages) > MAX_PAGES:
                raise PipelineError(f"is a PDF of over {MAX_PAGES:,} pages; split it")
            runs_on = False
            for page in pdf.pages:
                texts.append(page.extract_text())
                found = [table for raw in page.extract_tables() if (table := _filled(raw))]
                for table in found:
                    _add(table, tables, may_continue=runs_on and table is found[0])
                runs_on = bool(found)
                lines += [] if tables else [_lines(page)]
                page.close()
    except PipelineError:
        raise
    except Exception as error:  # a damaged file fails in any way
        raise PipelineError("is a PDF that is damaged, or needs a password") from error
    if not any(texts):
        raise PipelineError("is a PDF with no text, such as a scan; run it through OCR first")
    if not tables and _has_amounts(table := unruled_table(lines)):
        tables = [table]
    named = [list(read_table(enumerate(table))) for table in tables]
    text = "\n".join(texts)
    return {
        "text": text,
        "labels": _labelled(text),
        "tables": named,
        "rows": max(named, key=len, default=None),
    }


def _lines(page: Any) -> list[Line]:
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


def _has_amounts(table: Table) -> bool:
    """Under a heading of words. Text in two columns has none, and a form's labels end in colons."""
    if not table or any(_digits(table[0])) or table[0][0].endswith(":"):
        return False
    return any(2 * sum(_digits(list(column))) > len(table) for column in zip(*table, strict=True))


def _labelled(text: str) -> dict[str, str]:
    """The lines that read "Label: value". A label with several values says nothing."""
    values: dict[str, set[str]] = {}
    for label, value in _LABELLED_LINE.findall(text):
        values.setdefault(clean_text(label), set()).add(clean_text(value))
    return {label: found.pop() for label, found in values.items() if len(found) == 1}


def _filled(raw: list[list[str | None]]) -> Table:
    """Without empty rows, and without titles and notes, which are one cell across the table."""
    rows = (row for row in raw if any(row) and any(cell is not None for cell in row[1:]))
    return [[clean_text(cell or "") for cell in row] for row in rows]


def _add(table: Table, tables: list[Table], *, may_continue: bool) -> None:
    """A table goes on over a page break, with or without its heading."""
    if same := next((earlier for earlier in tables if earlier[0] == table[0]), None):
        same += table[1:]
    elif may_continue and _digits(table[0]) == _digits(tables[-1][-1]) and any(_digits(table[0])):
        tables[-1] += table
    else:
        tables.append(table)


def _digits(cells: list[str]) -> list[bool]:
    """Which cells are mostly digits, by which a row differs from a heading."""
    return [sum(map(str.isdigit, cell)) > sum(map(str.isalpha, cell)) for cell in cells]
