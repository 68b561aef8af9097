"""Run CSS selectors, XPaths and JSON paths within one record.

A scope is the part of a page that holds one record, like the selector that a Scrapy spider loops
over. On a product page it is the whole page (`PageScope`). In a listing it is one card or row
(`RecordScope`), or one object of the page's JSON (`JsonScope`).
"""

import html
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

from selectolax.lexbor import LexborNode

from extraction_pipeline.extraction.selectors.reading import json_paths, xpaths
from extraction_pipeline.page import Amount, Element, Page
from extraction_pipeline.page.content.amounts import Amounts, find_amounts
from extraction_pipeline.page.dom.elements import matches
from extraction_pipeline.page.dom.outline import read_outline
from extraction_pipeline.page.groups.tables import read_tables

# With more matches than this, assigning them to their selectors is slower than running each alone.
MATCHES_SORTED = 60
RECORDS_REMEMBERED = 32  # records whose amounts are cached
# Matches "td:nth-of-type(3) > a", and captures "3" and " > a".
_COUNTED_CELL = re.compile(r"(?::scope > )?(?:t[dh])?:nth-(?:of-type|child)\(([1-9]\d*)\)([^,]*)")
# Captures a selector's last tag, class, id or attribute value: "price" in "div > .price".
_LAST_NAME = re.compile(r'(?:^|[ .#>]|=")([A-Za-z][\w-]*)(?:"\]|:nth-of-type\(\d+\))?$', re.ASCII)

# A table's headings, and the cells of one of its rows. Both are indexed by column.
RowCells = tuple[list[str], list[Element | None]]


class Scope:
    """Stand for the part of a page with one record. A subclass overrides the lookups it has."""

    is_page = False

    def __init__(self, page: Page, nodes: list[LexborNode]) -> None:
        self.page = page
        self.nodes = nodes  # the record's top elements: one, or siblings such as <dt> and <dd>

    def select(self, css: str) -> list[LexborNode]:
        """Return the nodes that match a CSS selector, in which `:scope` is the first top node."""
        return []

    def xpath(self, expression: str) -> list[xpaths.Match]:
        """Return the matches of an XPath."""
        return []

    def data(self, path: json_paths.Path) -> list[Any]:
        """Return the values at a path in the scope's JSON."""
        return []

    @property
    def amounts(self) -> "Amounts | RecordAmounts":
        """Return the sums of money in the scope."""
        return RecordAmounts(self)


def page_scope(page: Page) -> "PageScope":
    """Return the scope of a whole page. It is shared, so each selector runs on the page once."""
    return page.part(PageScope)  # `part` calls its argument on the page once, and caches that


def as_html(page: Page) -> Page:
    """Return an HTML page as it is, and any other page with each line of its text in a <p>."""
    if page.kind == "html":
        return page
    markup = "".join(f"<p>{html.escape(line)}</p>" for line in page.text.splitlines())
    return replace(page, body=markup.encode(errors="replace"), encoding="utf-8", kind="html")


class PageScope(Scope):
    """Look things up in a whole page."""

    is_page = True

    def __init__(self, page: Page) -> None:
        super().__init__(page, [page.tree.root or page.tree.create_node("html")])
        self._matches: dict[str, list[LexborNode]] = {}

    def select(self, css: str) -> list[LexborNode]:
        if (nodes := self._matches.get(css)) is None:
            nodes = self.page.tree.css(css.replace(":scope", ":root"))
            # The parser returns a node once for each part of "a, b" that it matches.
            self._matches[css] = nodes = distinct(nodes) if "," in css else nodes
        return nodes

    def prefetch(self, selectors: Iterable[str]) -> None:
        """Prepare `select` for several selectors in one walk, as the walk is most of the cost."""
        fresh = [css for css in selectors if css not in self._matches and ":scope" not in css]
        nodes = distinct(self.page.tree.css(", ".join(fresh))) if len(fresh) > 2 else None
        if nodes is not None and len(nodes) <= MATCHES_SORTED:
            # Sort the matches back to their selectors. A quick test of the text spares most of the
            # slower calls of `matches`.
            described = [(node, f"{node.tag} {node.attributes}".lower()) for node in nodes]
            for css in fresh:
                name = _last_name(css)
                likely = (node for node, description in described if name in description)
                self._matches[css] = [node for node in likely if matches(node, css)]

    def xpath(self, expression: str) -> list[xpaths.Match]:
        return xpaths.evaluate_xpath(expression, self._lxml_root, self.nodes[0])

    def data(self, path: json_paths.Path) -> list[Any]:
        return json_paths.follow_in_page(self.page.data, path)

    @property
    def amounts(self) -> Amounts:
        return self.page.amounts

    @cached_property
    def _lxml_root(self) -> Any:
        return xpaths.parse_with_lxml(self.page.text)


class Listing:
    """Hold a scope for each record of a list. A selector runs once, for all of them.

    `css` matches the first element of each record, and `groups` has each record's top elements.
    """

    def __init__(self, page: Page, css: str, groups: list[list[LexborNode]]) -> None:
        self.page, self._css = page, css
        self.records = [RecordScope(self, nodes) for nodes in groups]
        self._owners: dict[int, Scope | None] = {
            node.mem_id: record for record in self.records for node in record.nodes
        }
        self._matches: dict[str, dict[Scope | None, list[LexborNode]]] = {}
        # Records are read one by one, and keeping the amounts of all would slow a long list.
        self.amounts_of = lru_cache(maxsize=RECORDS_REMEMBERED)(RecordAmounts)

    def select(self, css: str, record: Scope) -> list[LexborNode]:
        """Return a selector's matches within one record."""
        if (by_record := self._matches.get(css)) is None:
            self._matches[css] = by_record = defaultdict(list)
            for node in page_scope(self.page).select(css.replace(":scope", f":is({self._css})")):
                by_record[self.owner(node)].append(node)
        return by_record.get(record, [])

    @cached_property
    def has_rowspans(self) -> bool:
        """Return True if the records are table rows, and some cell of the page has a `rowspan`."""
        is_table = self.records[0].nodes[0].tag == "tr"
        return is_table and bool(page_scope(self.page).select("[rowspan]"))

    def owner(self, node: LexborNode) -> Scope | None:
        """Return the record that a node is part of."""
        climbed = []
        current: LexborNode | None = node
        while current is not None and current.mem_id not in self._owners:
            climbed.append(current.mem_id)
            current = current.parent
        record = None if current is None else self._owners[current.mem_id]
        self._owners.update(dict.fromkeys(climbed, record))
        return record


class RecordScope(Scope):
    """Look things up in one card or row. A row includes the cells that span it from above."""

    def __init__(self, listing: Listing, nodes: list[LexborNode]) -> None:
        super().__init__(listing.page, nodes)
        self._listing = listing

    def select(self, css: str) -> list[LexborNode]:
        if css == ":scope":
            return self.nodes[:1]
        listing = self._listing
        if not listing.has_rowspans:
            return listing.select(css, self)
        _, cells = table_row(self.page, self.nodes[0])
        spanning = [cell for cell in cells if cell and not self._is_parent_of(cell)]
        # The markup leaves a spanned cell out, so "td:nth-child(3)" must count columns instead.
        if spanning and (counted := _COUNTED_CELL.fullmatch(css)):
            column, rest = int(counted[1]) - 1, counted[2]  # CSS counts from 1
            return within_cell(cells[column] if column < len(cells) else None, rest)
        # If the row itself has no match, look in the cells that span it. A selector that still
        # refers to the row, by ":scope", cannot be run there.
        inner = css.removeprefix(":scope > ")
        if (own := listing.select(css, self)) or ":scope" in inner:
            return own
        return [node for cell in spanning for node in cell.node.css(inner)]

    def _is_parent_of(self, cell: Element) -> bool:
        return cell.parent is not None and cell.parent.node.mem_id == self.nodes[0].mem_id

    def xpath(self, expression: str) -> list[xpaths.Match]:
        return [
            match
            for root, node in zip(self._lxml_roots, self.nodes, strict=True)
            for match in xpaths.evaluate_xpath(expression, root, node)
        ]

    @property
    def amounts(self) -> "RecordAmounts":
        return self._listing.amounts_of(self)

    @cached_property
    def _lxml_roots(self) -> list[Any]:
        return [xpaths.parse_part(node) for node in self.nodes]


class JsonScope(Scope):
    """Look things up in a record that is an object in the page's JSON."""

    def __init__(self, page: Page, item: Any) -> None:
        super().__init__(page, [])
        self.item = item

    def data(self, path: json_paths.Path) -> list[Any]:
        return json_paths.follow([self.item], path)


class RecordAmounts:
    """Find one record's amounts, so that those of the next record do not affect their roles."""

    def __init__(self, scope: Scope) -> None:
        outlines = map(read_outline, scope.nodes)
        self.all = [
            each for outline in outlines for each in find_amounts(outline, scope.page.locale)
        ]

    def at(self, node: LexborNode) -> list[Amount]:
        """Return the amounts inside a node."""
        return [amount for amount in self.all if is_inside(amount, node)]

    def around(self, node: LexborNode) -> list[Amount]:
        """Return all the record's amounts, those inside a node first."""
        return list(dict.fromkeys([*self.at(node), *self.all]))


def is_inside(amount: Amount, node: LexborNode) -> bool:
    """Return True if an amount stands in a node."""
    return any(each.node.mem_id == node.mem_id for each in amount.element.upwards())


def table_row(page: Page, row: LexborNode) -> RowCells:
    """Return the headings and cells for a <tr>. Both are empty unless it is in a table of data."""
    return page.part(_table_rows).get(row.mem_id, ([], []))


def headings_over(page: Page, element: Element) -> tuple[list[str], str]:
    """Return the headings of the table that an element is in, and that of its own column."""
    cell = next((each for each in element.upwards() if each.tag in ("td", "th")), None)
    if not cell or not cell.parent:
        return [], ""
    headings, cells = table_row(page, cell.parent.node)
    for heading, other in zip(headings, cells, strict=False):
        if other and other.node.mem_id == cell.node.mem_id:
            return headings, heading
    return headings, ""


def _table_rows(page: Page) -> dict[int, RowCells]:
    tables = read_tables(page.full_outline) if page_scope(page).select("table") else []
    return {
        row.element.node.mem_id: (table.headers, row.cells)
        for table in tables
        for row in table.rows
    }


def within_cell(cell: Element | None, rest: str) -> list[LexborNode]:
    """Return the matches of a selector's `rest`, such as " > a", in a cell. "" gives the cell."""
    if cell is None:
        return []
    return cell.node.css(f"{cell.tag}{rest}") if rest else [cell.node]


def distinct(nodes: Iterable[LexborNode]) -> list[LexborNode]:
    """Drop repeated nodes by `mem_id`, since nodes with the same markup compare equal."""
    return list({node.mem_id: node for node in nodes}.values())


@lru_cache(maxsize=1024)
def _last_name(css: str) -> str:
    """Return a tag, class, id or value that every match has, or "" if none is obvious."""
    match = None if "," in css or "\\" in css else _LAST_NAME.search(css)
    return match[1].lower() if match else ""
