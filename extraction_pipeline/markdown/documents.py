"""Turn text files and PDFs into Markdown, with one line for each paragraph.

The `document` preset stores the result. Joining the lines of a paragraph means that rewrapping it,
or moving it to the next page of a PDF, does not count as a change.
"""

import io
import re
from collections import Counter
from functools import lru_cache
from itertools import pairwise
from statistics import median, mode
from typing import Any, NamedTuple

from extraction_pipeline.common.values import clean_text
from extraction_pipeline.page.formats.pdf import overprinted_ids

# A line whose length is in this range is taken to be wrapped, so the next line continues it.
WRAPPED_LENGTHS = range(50, 101)

_FRONT_MATTER = re.compile(r"\A---\n.*?\n---\n", re.DOTALL)
_FENCE = re.compile(r"\s*(?:```|~~~)")
# A heading, a table row, or a rule such as "---".
_STANDS_ALONE = re.compile(r"#{1,6} |\||[-=*_~]{3,}$")
# A list or quote marker, such as "- ", "> ", "1. ", "2.3) ", "(a) " or "iv. ".
_OPENS_ITEM = re.compile(r"(?:[-*+•>]|\(?(?:\d{1,3}(?:\.\d{1,3})*|[a-z]|[ivx]{2,4})[.)]) ")
HEADING_SIZE = 1.15  # times the size of the body's type
PARAGRAPH_GAP = 1.25  # times the usual distance between two lines
MARGIN_LINES = 2  # at each end of a page, which may be a running head or a page number
_NUMBER = re.compile(r"\d+")
_SENTENCE_END = re.compile(r"[.!?:。][\"')”’]?$")
# A word that is hyphenated at the end of a line.
_BROKEN_WORD = re.compile(r"[^\W\d]-$")


def unwrap_paragraphs(text: str) -> str:
    """Join the lines of each paragraph, and keep headings, list items, tables and code apart."""
    lines: list[str] = []
    previous, is_code = "", False
    for raw in _FRONT_MATTER.sub("", "\n".join(text.splitlines()) + "\n").splitlines():
        line = clean_text(raw)
        if is_code or _FENCE.match(raw):
            is_code ^= bool(_FENCE.match(raw))
            lines.append(raw.rstrip())
            line = ""
        elif previous and line and _continues_paragraph(previous, line):
            lines[-1] += f" {line}"
        elif line:
            indent = len(raw) - len(raw.lstrip()) if _OPENS_ITEM.match(line) else 0
            lines.append(" " * indent + line)
        elif lines and lines[-1]:
            lines.append("")
        previous = line
    return "\n".join(lines).strip()


def _continues_paragraph(previous: str, line: str) -> bool:
    """Return True if a line goes on with the paragraph of the line before it."""
    if _STANDS_ALONE.match(previous) or _STANDS_ALONE.match(line) or _OPENS_ITEM.match(line):
        return False
    return len(previous) in WRAPPED_LENGTHS or line[0].islower()


class _Line(NamedTuple):
    text: str
    page: int
    top: float  # in points from the page's top
    right: float  # where it ends, in points from the page's left edge
    size: float  # of its type, in points


@lru_cache(maxsize=4)
def pdf_markdown(body: bytes) -> str:
    """Return the text of a PDF that is known to open."""
    import pdfplumber

    pages: list[list[_Line]] = []
    with pdfplumber.open(io.BytesIO(body)) as pdf:
        for number, page in enumerate(pdf.pages):
            # A gap of over 0.15 times the type's size separates two words.
            found = _without_repeats(page).extract_text_lines(x_tolerance_ratio=0.15)
            pages.append([line for each in found if (line := _line(each, number)).text])
            page.close()
    lines = _without_margins(pages)
    return "\n\n".join(_paragraphs(lines)) if lines else ""


def _without_repeats(page: Any) -> Any:
    """Return a page without the characters that are printed twice, as for bold type."""
    repeated = overprinted_ids(page.chars)
    return page.filter(lambda each: id(each) not in repeated)


def _line(found: dict[str, Any], page: int) -> _Line:
    size = median(round(character["size"], 1) for character in found["chars"])
    return _Line(clean_text(found["text"]), page, found["top"], found["x1"], size)


def _without_margins(pages: list[list[_Line]]) -> list[_Line]:
    """Leave out running heads and page numbers, which stand at the same height on most pages."""

    def pattern(line: _Line) -> tuple[str, int]:
        # Round the vertical position to 4 points, so that small shifts still match.
        return _NUMBER.sub("0", line.text), round(line.top / 4)

    margins = [{*lines[:MARGIN_LINES], *lines[-MARGIN_LINES:]} for lines in pages]
    counts = Counter(each for margin in margins for each in set(map(pattern, margin)))
    return [
        line
        for lines, margin in zip(pages, margins, strict=True)
        for line in lines
        if line not in margin or counts[pattern(line)] < max(2, len(pages) / 2)
    ]


def _paragraphs(lines: list[_Line]) -> list[str]:
    body_size = mode(line.size for line in lines for _ in line.text)
    steps = [round(b.top - a.top) for a, b in pairwise(lines) if a.page == b.page and b.top > a.top]
    # `step` is the usual line spacing. Cap it, because if every paragraph has one line, the
    # commonest distance is the gap between paragraphs.
    step = min(mode(steps), 1.8 * body_size) if steps else body_size
    right = max(line.right for line in lines)
    paragraphs: list[str] = []
    for previous, line in pairwise([lines[0], *lines]):
        if not paragraphs or _opens_paragraph(previous, line, step, right):
            paragraphs.append("## " * (line.size >= HEADING_SIZE * body_size) + line.text)
        elif _BROKEN_WORD.search(previous.text) and line.text[0].islower():
            paragraphs[-1] = paragraphs[-1][:-1] + line.text
        else:
            paragraphs[-1] += f" {line.text}"
    return paragraphs


def _opens_paragraph(previous: _Line, line: _Line, step: float, right: float) -> bool:
    """Return True if a line of a PDF starts a new paragraph.

    A change of type size or a list marker always does. A new page does if a sentence has ended.
    Within a page, a wide gap does. So does a short line before it, unless its sentence runs on in
    lower case. `step` is the usual line spacing, and `right` is where the longest line ends.
    """
    if abs(line.size - previous.size) > 0.5 or _OPENS_ITEM.match(line.text):
        return True
    has_ended = bool(_SENTENCE_END.search(previous.text))
    if line.page != previous.page:
        return has_ended
    is_short = previous.right < 0.8 * right
    is_apart = line.top - previous.top > PARAGRAPH_GAP * max(step, line.size)
    return is_apart or (is_short and (has_ended or not line.text[0].islower()))
