"""A page with the middle of its long tables taken out.

Finding a page's list, its kind and its pager takes time for every element, and row 20,000 of a
table tells no more than row 20. So those look at the abridged page, and the plain rows that were
taken out are read straight from the markup.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from selectolax.lexbor import LexborNode

from extraction_pipeline.page.markup import link_target
from extraction_pipeline.page.visibility import hidden_in
from extraction_pipeline.values import clean_text

if TYPE_CHECKING:
    from extraction_pipeline.page.page import Page

MIN_ROWS = 500
KEPT_FIRST, KEPT_LAST = 100, 20
MARK = "data-omitted-rows"  # on the row that they followed
_WRAPPERS = frozenset("a b bdi code div em font i p small span strong time".split())


class PlainRow(NamedTuple):
    """A row in which each cell is one text, perhaps as a link."""

    texts: list[str]
    links: dict[int, str]  # by column


class Abridged(NamedTuple):
    page: "Page"
    omitted: dict[str, list[PlainRow]]  # by the value of MARK

    @property
    def omitted_rows(self) -> int:
        return sum(map(len, self.omitted.values()))


def abridged(page: "Page") -> Abridged:
    """Return the page itself if it has no long table."""
    if page.format != "html" or page.body.count(b"<tr") + page.body.count(b"<TR") < MIN_ROWS:
        return Abridged(page, {})
    return page.part(_abridge) or Abridged(page, {})


def _abridge(page: "Page") -> Abridged | None:
    page_class: Callable[..., Page] = type(page)  # its module imports this one
    html, omitted = _shortened(page_class, page.body, page.encoding, page.url)
    return Abridged(replace(page, body=html, encoding="utf-8"), omitted) if omitted else None


# Each stage of a visit opens the page again.
@lru_cache(maxsize=1)
def _shortened(
    page_class: Callable[..., "Page"], body: bytes, encoding: str | None, url: str
) -> tuple[bytes, dict[str, list[PlainRow]]]:
    # A page's own tree is shared by all readers, so another is parsed.
    twin = page_class(body, url, encoding=encoding)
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
    special = hidden_in(body) | {cell.mem_id for cell in body.css("[colspan]")}
    shapes = Counter(tuple(cell.tag for cell in row.iter()) for row in rows[:KEPT_FIRST])
    tags = list(shapes.most_common(1)[0][0])
    kept: LexborNode | None = None  # the plain row that those after it are filed under
    run: list[PlainRow] = []
    for row in rows[KEPT_FIRST:-KEPT_LAST]:
        plain = _plain_row(row, tags, special)
        if plain and kept is not None:
            if not run:
                kept.attrs[MARK] = mark = str(len(omitted))
                omitted[mark] = run
            run.append(plain)
            row.decompose()
        else:
            kept, run = row if plain else None, []


def _plain_row(row: LexborNode, tags: list[str | None], special: set[int]) -> PlainRow | None:
    cells = list(row.iter())
    if row.mem_id in special or [cell.tag for cell in cells] != tags:
        return None
    texts: list[str] = []
    links: dict[int, str] = {}
    for node in cells:
        while True:
            if special and node.mem_id in special:
                return None
            child = _only_child(node)
            if child is None or child.is_text_node:
                texts.append(clean_text(child.text_content or "") if child else "")
                break
            if child is node or child.tag not in _WRAPPERS or child.first_child is None:
                return None
            if child.tag == "a":
                links |= {len(texts): href} if (href := link_target(child)) else {}
            node = child
    return PlainRow(texts, links) if any(texts) else None


def _only_child(node: LexborNode) -> LexborNode | None:
    """Return a node's child besides white space, or the node itself if it has several."""
    first = node.first_child
    if first is None or first.next is None:
        return first
    children = [child for child in node.iter(include_text=True) if not child.is_empty_text_node]
    return node if children[1:] else next(iter(children), None)
