"""Read HTML tables of data as grids of cells, with their headers and spans.

The list finder and the selectors use `read_tables`. It gives each table's headers as texts, and
each row's `<td>` elements by column, so that a cell with a `rowspan` is in every row that it spans.

The page's *outline* lists its visible texts in order. An element covers those from position `start`
up to `end`, and its `size` is their number. Its `index` is its place among all elements.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from extraction_pipeline.page.dom.outline import Element, Outline
from extraction_pipeline.page.formats.grids import place_cells

MAX_COLUMNS = 100
_SECTIONS = ("thead", "tbody", "tfoot")
_HEAD_ROWS = 4  # the top rows searched for headers, since a title or a filter may come first
_CONTINUATION_GAP = 4  # a table may continue another if fewer texts than this lie between them
_HEADER_LENGTH = 60
_MOST = 0.7  # the share of rows, or of columns, that counts as most of them
_EMPHASIS = ("b", "strong", "u", "h2", "h3", "h4", "h5", "h6")


class TableRow(NamedTuple):
    """Hold a table's row, with its cells by column."""

    element: Element
    cells: list[Element | None]  # by column; None where a cell to the left goes on
    sequel: Element | None = None  # the next <tr>, if it has wider cells and continues this row


@dataclass
class HtmlTable:
    """Hold an HTML table's headers and its rows of data."""

    element: Element
    headers: list[str]  # by column; empty if it has none
    rows: list[TableRow]


def read_tables(outline: Outline) -> list[HtmlTable]:
    """Return the tables that have columns of data, leaving out those that lay out the page."""
    tables: list[HtmlTable] = []
    for element in outline.elements:
        if element.tag == "table" and element.size and (table := _read(outline, element)):
            # A long table may be set as several, of which only the first has headers.
            if tables and not table.headers and _continues(tables[-1], table):
                table.headers = tables[-1].headers
            tables.append(table)
    return [table for table in tables if table.rows]


def span_count(attribute: str | None) -> int:
    """Parse a `colspan` or `rowspan`, taking an invalid one as 1."""
    digits = (attribute or "").strip()
    return max(int(digits), 1) if digits.isdecimal() and len(digits) < 5 else 1


def _continues(earlier: HtmlTable, table: HtmlTable) -> bool:
    is_near = table.element.start - earlier.element.end < _CONTINUATION_GAP
    return is_near and {len(row.cells) for row in table.rows} == {len(earlier.headers)}


def _read(outline: Outline, table: Element) -> HtmlTable | None:
    grid = [row for row in _grid(outline, table) if row.element.size]
    wide = [row for row in grid if _filled_count(row) > 1]
    if not wide:
        return None
    head = _head(outline, wide)
    headers = _headers(outline, head)
    body = [
        row
        for row in grid
        if (not head or row.element.index > head[-1].element.index) and _section(row) != "tfoot"
    ]
    body = [row for row in body if not _repeats_headers(outline, row, head)]
    return HtmlTable(table, headers, _with_continuation_rows(body) or _full_rows(body))


def _with_continuation_rows(body: list[TableRow]) -> list[TableRow]:
    """Pair each row with the row of wider cells below it, or return [] unless most have one.

    If only a few rows have one, it is a subheading for the rows that follow.
    """
    # A row with the same column spans as the first row starts a record. One with fewer cells
    # continues it. Any further row of several cells shows that the table is not made of pairs.
    spans = [[cell is None for cell in row.cells] for row in body]
    rows: list[TableRow] = []
    for row, own in zip(body, spans, strict=True):
        if own == spans[0]:
            rows.append(row)
        elif not rows[-1].sequel and _own_cells(row) < _own_cells(rows[-1]):
            rows[-1] = rows[-1]._replace(sequel=row.element)
        elif _filled_count(row) > 1:
            return []
    return rows if sum(bool(row.sequel) for row in rows) > max(1, _MOST * len(rows)) else []


def _full_rows(body: list[TableRow]) -> list[TableRow]:
    """Return the rows that fill most of the usual columns, which subheadings and notes do not."""
    widths = Counter(width for width in map(_filled_count, body) if width > 1)
    usual = max(widths, key=widths.__getitem__, default=0)
    return [row for row in body if _filled_count(row) >= max(2, _MOST * usual)]


def _grid(outline: Outline, table: Element) -> list[TableRow]:
    grid: list[TableRow] = []
    for section in (each for each in outline.children(table) if each.tag in _SECTIONS):
        rows = list(outline.children(section))
        cells = place_cells(_spanning_cells(outline, row, len(rows)) for row in rows)
        grid += map(TableRow, rows, (placed[:MAX_COLUMNS] for placed in cells))
    return grid


def _spanning_cells(
    outline: Outline, row: Element, rows: int
) -> Iterator[tuple[Element, int, int]]:
    for cell in outline.children(row):
        if cell.tag in ("td", "th"):
            height = cell.attribute("rowspan")
            yield (
                cell,
                span_count(cell.attribute("colspan")),
                rows if height == "0" else span_count(height),  # 0 spans the rest of the section
            )


def _own_cells(row: TableRow) -> int:
    return sum(cell is not None for cell in row.cells)


def _filled_count(row: TableRow) -> int:
    """Count the columns that a row has cells for.

    A row with several cells, and more than half as many cells as columns, counts as filling every
    column. In any other row each cell counts once, however many columns it spans.
    """
    count = _own_cells(row)
    return count if 2 * count <= len(row.cells) or count == 1 else len(row.cells)


def _section(row: TableRow) -> str:
    return row.element.parent.tag if row.element.parent else ""


def _head(outline: Outline, rows: list[TableRow]) -> list[TableRow]:
    """Return the header rows: those in `thead` or made of `th`, or a first row that looks so."""
    head: list[TableRow] = []
    for row in rows[:_HEAD_ROWS]:
        is_marked = all(cell.tag == "th" for cell in row.cells if cell and cell.size)
        if _section(row) == "thead" or is_marked:
            head.append(row)
        elif head:
            break
    if len(head) == _HEAD_ROWS and _section(head[-1]) != "thead":
        return head[:1]  # every cell is a `th`
    return rows[:1] if not head and _looks_like_headers(outline, rows) else head


def _looks_like_headers(outline: Outline, rows: list[TableRow]) -> bool:
    """Return True if a first row of plain cells has short words, set apart from the rest.

    Its cells must have no digits. It is set apart by a class or id with "head" in it, by digits in
    most of the next rows, or by being bold when the second row is not.
    """
    cells = [cell for cell in rows[0].cells if cell and cell.size]
    texts = [outline.text_of(cell) for cell in cells]
    if len(rows) < 2 or len(cells) < 2 or any(cell.tag == "th" for cell in cells):
        return False
    if any(len(text) > _HEADER_LENGTH or any(map(str.isdigit, text)) for text in texts):
        return False

    def is_bold(row: TableRow) -> bool:
        texts = outline.texts[row.element.start : row.element.end]
        return all(
            any(up.tag in _EMPHASIS for up in text.element.upwards(levels=3)) for text in texts
        )

    def has_digits(row: TableRow) -> bool:
        return any(map(str.isdigit, outline.text_of(row.element, limit=40)))

    below = rows[1:_HEAD_ROWS]
    is_named = any("head" in each.names for each in (rows[0].element, cells[0]))
    is_over_figures = 2 * sum(map(has_digits, below)) > len(below)
    return is_named or is_over_figures or (is_bold(rows[0]) and not is_bold(rows[1]))


def _headers(outline: Outline, head: list[TableRow]) -> list[str]:
    """Return each column's header, joining several rows: "Price" above "Net" gives "Price Net"."""
    stacks: dict[int, dict[Element, None]] = {}  # each column's distinct cells, from the top
    for row in head:
        cell = None
        for column, each in enumerate(row.cells):
            if cell := each or cell:  # a spanned column takes the cell to its left
                stacks.setdefault(column, {})[cell] = None
    return [" ".join(filter(None, map(outline.text_of, stack))) for stack in stacks.values()]


def _repeats_headers(outline: Outline, row: TableRow, head: list[TableRow]) -> bool:
    """Return True if a row repeats the headers, as in a long table."""
    text = outline.text_of(row.element)
    return any(text == outline.text_of(each.element) for each in head)
