"""Take the middle rows out of a page's long tables, so that the page is quick to judge.

Finding a page's list, its kind and its pager takes time for every element, and row 20,000 of a
table tells no more than row 20. So those look at the abridged page, and the plain rows that were
taken out are read straight from the markup.

A row is *plain* if it has the table's usual cells, and each is one line of text with nothing
hidden, struck out or spanned. Other rows stay in the page.
"""

from collections import Counter
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from selectolax.lexbor import LexborNode

from extraction_pipeline.common.values import clean_text
from extraction_pipeline.page.dom.elements import BLOCK_TAGS, link_target
from extraction_pipeline.page.dom.visibility import hidden_in, strikes_content
from extraction_pipeline.page.page import Page

MIN_ROWS = 500
# In a table this long, rows with several texts in a cell are taken out too.
MIN_ROWS_UNSPLIT = 5_000
KEPT_FIRST, KEPT_LAST = 100, 20  # rows that stay at each end of a table
MARK = "data-omitted-rows"  # an attribute that is set on the row before each run of omitted rows
_WRAPPERS = frozenset("a b bdi code div em font i p small span strong time".split())


class PlainRow(NamedTuple):
    """Hold a table row in which each cell is one line of text, perhaps with a link."""

    texts: list[str]
    links: dict[int, str]  # by column
    is_joined: bool = False  # some cell has several texts


class ShortenedPage(NamedTuple):
    """Hold a shortened page with the rows that were taken out of it."""

    page: Page
    omitted: dict[str, list[PlainRow]]  # by the value of MARK

    @property
    def omitted_rows(self) -> int:
        """Return the number of rows that were taken out."""
        return sum(map(len, self.omitted.values()))


def shorten_long_tables(page: Page) -> ShortenedPage:
    """Return the page with its long tables shortened, or the page itself if it has none."""
    if page.format != "html" or page.body.count(b"<tr") + page.body.count(b"<TR") < MIN_ROWS:
        return ShortenedPage(page, {})
    return page.part(_shortened_page) or ShortenedPage(page, {})


def _shortened_page(page: Page) -> ShortenedPage | None:
    html, omitted = _shortened(page.body, page.encoding, page.url)
    return ShortenedPage(replace(page, body=html, encoding="utf-8"), omitted) if omitted else None


# Each stage of a visit opens the page again.
@lru_cache(maxsize=1)
def _shortened(
    body: bytes, encoding: str | None, url: str
) -> tuple[bytes, dict[str, list[PlainRow]]]:
    # A page's own tree is shared by all readers, so another is parsed.
    twin = Page(body, url, encoding=encoding)
    omitted: dict[str, list[PlainRow]] = {}
    for section in twin.tree.css("tbody"):
        if not section.css_first("table, [rowspan]"):
            _take_out_rows(section, omitted)
    html = (twin.tree.html or "") if omitted else ""
    twin.release()
    return html.encode(), omitted


def _take_out_rows(body: LexborNode, omitted: dict[str, list[PlainRow]]) -> None:
    rows = [row for row in body.iter() if row.tag == "tr"]
    if len(rows) < MIN_ROWS:
        return
    # The `mem_id` of each node that keeps its row from being plain.
    special = hidden_in(body) | {cell.mem_id for cell in body.css("[colspan]")}
    shapes = Counter(tuple(cell.tag for cell in row.iter()) for row in rows[:KEPT_FIRST])
    tags = list(shapes.most_common(1)[0][0])  # of a usual row's cells, such as ["th", "td", "td"]
    kept: LexborNode | None = None  # the last plain row that stays, which gets the MARK
    run: list[PlainRow] = []
    for row in rows[KEPT_FIRST:-KEPT_LAST]:
        # The first of a run of plain rows stays, to mark the place of the others.
        plain = _plain_row(row, tags, special, joins=len(rows) >= MIN_ROWS_UNSPLIT)
        if plain and kept is not None:
            if not run:
                kept.attrs[MARK] = mark = str(len(omitted))
                omitted[mark] = run  # the same list, so it gets the rows that are appended below
            run.append(plain)
            row.decompose()
        else:
            kept, run = row if plain else None, []


def _plain_row(
    row: LexborNode, tags: list[str | None], special: set[int], *, joins: bool
) -> PlainRow | None:
    """Read a row, or return None if it is empty or not plain.

    `joins` allows a cell to have several texts, which are joined.
    """
    cells = list(row.iter())
    if row.mem_id in special or [cell.tag for cell in cells] != tags:
        return None
    texts, is_joined = [], False
    links: dict[int, str] = {}
    for place, cell in enumerate(cells):
        child = cell.first_child
        # The usual cell holds nothing but one text.
        if child and child.is_text_node and child.next is None and cell.mem_id not in special:
            texts.append(clean_text(child.text_content or ""))
            continue
        if (found := _inline_content(cell, special)) is None:
            return None
        parts, link = found
        is_joined |= len([part for part in parts if part.strip()]) > 1
        texts.append(clean_text("".join(parts)))
        links |= {place: link} if link else {}
    return PlainRow(texts, links, is_joined) if any(texts) and (joins or not is_joined) else None


def _inline_content(cell: LexborNode, special: set[int]) -> tuple[list[str], str] | None:
    """Return a cell's texts and its first link, or None unless it is one plain line of text."""
    parts: list[str] = []
    link, has_blocks = "", False
    for node in cell.traverse(include_text=True):
        if node.is_text_node:
            text = node.text_content or " "
            if parts and parts[-1][-1].isalnum() and text[0].isalnum():
                return None  # these may be one word or two
            parts.append(text)
        elif node.mem_id in special:
            return None
        elif node.mem_id != cell.mem_id:
            if node.tag not in _WRAPPERS or node.first_child is None or strikes_content(node):
                return None
            has_blocks |= node.tag in BLOCK_TAGS
            link = link or (link_target(node) if node.tag == "a" else "")
    has_lines = has_blocks and len([part for part in parts if part.strip()]) > 1
    return None if has_lines else (parts, link)
