"""The headings above the columns of a page's tables."""

from selectolax.lexbor import LexborHTMLParser, LexborNode

from extraction_pipeline.page.text import plain


class Tables:
    def __init__(self, tree: LexborHTMLParser) -> None:
        self._headings: dict[int, list[str]] = {}
        self._head_rows: set[int] = set()
        latest: list[str] = []
        for table in tree.css("table"):
            if (first := table.css_first("tr")) is None:
                continue
            cells = [cell for cell in first.iter() if cell.is_element_node]
            if _is_head(cells, table):
                latest = [plain(cell.text()) for cell in cells]
                self._head_rows.add(first.mem_id)
            # A long table may be set as several, of which only the first has headings.
            if len(cells) == len(latest):
                self._headings[table.mem_id] = latest

    def headings_over(self, row: LexborNode) -> list[str]:
        """Empty for the row of headings itself, and for what is no row of a table."""
        table = row.parent.parent if row.tag == "tr" and row.parent is not None else None
        if table is None or row.mem_id in self._head_rows:
            return []
        return self._headings.get(table.mem_id, [])


def _is_head(cells: list[LexborNode], table: LexborNode) -> bool:
    if len(cells) < 2 or any(cell.css_first("table") for cell in cells):
        return False
    if all(cell.tag == "th" for cell in cells[1:]):
        return True
    is_wordy = not any(character.isdigit() for cell in cells for character in cell.text())
    return is_wordy and any(map(str.isdigit, table.text()))
