"""The columns of a table that has headers."""

import re
from collections import Counter
from collections.abc import Iterator

from extraction_pipeline.extraction.lists.columns import RARE, ListColumn, by_column, price_columns
from extraction_pipeline.page import Page
from extraction_pipeline.page.groups import Cell, RepeatedGroup, Row
from extraction_pipeline.page.groups.cells import cells_of

_FOOTNOTE = re.compile(r" ?\[ ?(?:\w+ )?(?:\d{1,3}|[a-z]) ?\](?= ?\[|$)")
_NUMBERED_NOTE = re.compile(r"\[ ?\d{1,3} ?\]")  # in a header, "[m]" is a unit
_MAX_PARTS = 4  # that a table's cell is also split into


def table_columns(page: Page, group: RepeatedGroup) -> Iterator[ListColumn]:
    has_url = False
    for key, cells in by_column(group.cells).items():
        first = next(iter(cells.values()))
        name = "description" if key == "sequel" else first.label
        name = _NUMBERED_NOTE.sub("", name)
        is_for_buttons = all(_has_only_actions(page, cell) for cell in cells.values())
        if not is_for_buttons:
            yield ListColumn(name, {number: _plain(cell) for number, cell in cells.items()})
        rows = {number: Row.of(page.outline, cell.element) for number, cell in cells.items()}
        prices = price_columns(page, {n: page.amounts.inside(cell) for n, cell in cells.items()})
        if all(column.texts for column in prices):  # a former price stands beside the price
            yield from prices
        elif not is_for_buttons:
            yield from _parts(page, name, rows)
        links = {n: row.links[0].attribute("href") for n, row in rows.items() if row.links}
        if len(links) >= RARE * len(group.rows):
            is_own = not has_url and len(set(links.values())) > 0.9 * len(group.rows)
            has_url |= is_own
            yield ListColumn("url" if is_own else f"{name or 'link'} url", links, "url")


def _plain(cell: Cell) -> str:
    """Without the marks of footnotes."""
    is_marked = "[" in cell.text and cell.element.node.css_first("sup") is not None
    return _FOOTNOTE.sub("", cell.text) if is_marked else cell.text


def _has_only_actions(page: Page, cell: Cell) -> bool:
    return all(
        page.lexicon["row_action"].fullmatch(text.text.lower())
        and any(each.tag in ("a", "button") for each in text.element.upwards(3))
        for text in page.outline.texts[cell.start : cell.end]
    )


def _parts(page: Page, name: str, rows: dict[int, Row]) -> Iterator[ListColumn]:
    """A cell may hold several values, such as a name and below it a number."""
    if sum(row.end - row.start > 1 for row in rows.values()) < RARE * len(rows):
        return
    pieces = zip(rows, cells_of(page.outline, list(rows.values())), strict=True)
    parts = {n: [c for c in own if not _FOOTNOTE.fullmatch(c.text)] for n, own in pieces}
    if sum(len(own) > 1 for own in parts.values()) < RARE * len(rows):
        return
    for place in range(_MAX_PARTS):
        cells = {number: own[place] for number, own in parts.items() if len(own) > place}
        if len(cells) >= RARE * len(rows):
            label = Counter(cell.label for cell in cells.values()).most_common(1)[0][0]
            texts = {number: cell.text for number, cell in cells.items()}
            yield ListColumn(label or f"{name or 'part'} {place + 1}", texts)
