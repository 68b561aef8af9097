"""Look things up in a page, or in one record of it."""

import html
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, Protocol

from selectolax.lexbor import LexborNode

from extraction_pipeline.extraction.selectors.reading import xpaths
from extraction_pipeline.page import Amount, Element, Outline, Page, PageData, Region, Text
from extraction_pipeline.page.content.amounts import Amounts, find_amounts
from extraction_pipeline.page.content.labels import is_label
from extraction_pipeline.page.dom.elements import letters_and_digits, matches
from extraction_pipeline.page.dom.outline import read_outline
from extraction_pipeline.page.groups.tables import TableRow, read_tables
from extraction_pipeline.page.search import TextIndex

# Follow and list paths into the JSON that a page carries.
# --------------------------------------------------------------------------------------------------
# A path starts with its source and, for JSON-LD, the item's type. A list stands for each of its
# members, so that a path reads one author and several alike.

JSON_LD = "json-ld"
APP_STATE = "app-state"
DEEPEST = 12

Path = tuple[str, ...]


def follow_in_page(structured: PageData, path: Path) -> list[Any]:
    """Return the values at a path in a page's JSON-LD or its scripts' state."""
    if path[0] == APP_STATE:
        return follow(structured.app_state, path[1:])
    items = [item for item in structured.json_ld if type_of(item) == path[1]]
    return follow(items, path[2:], _by_id(structured))


def follow(values: list[Any], keys: Path, by_id: dict[str, Any] | None = None) -> list[Any]:
    """Return the values that some keys lead to, resolving `@id` references by `by_id`."""
    values = _members(values)
    for key in keys:
        objects = [_resolved(value, by_id) for value in values if isinstance(value, dict)]
        values = _members([found[key] for found in objects if found.get(key) is not None])
    return values


def json_ld_leaves(structured: PageData) -> Iterator[tuple[Path, Any]]:
    """Yield every plain value of a page's JSON-LD, with its path."""
    by_id = _by_id(structured)
    for item in structured.json_ld:
        yield from leaves(item, (JSON_LD, type_of(item)), by_id)


def app_state_leaves(structured: PageData) -> Iterator[tuple[Path, Any]]:
    """Yield every plain value of the scripts' state, with its path."""
    return leaves(structured.app_state, (APP_STATE,))


def leaves(
    value: Any, path: Path = (), by_id: dict[str, Any] | None = None
) -> Iterator[tuple[Path, Any]]:
    """Yield every plain value with its path.

    An `@id` reference is followed, but further references inside its target are not.
    """
    pending = [(path, value, by_id)]
    while pending:
        path, value, references = pending.pop()
        if isinstance(value, list):
            pending.extend((path, member, references) for member in reversed(value))
        elif isinstance(value, dict):
            found = _resolved(value, references)
            further = references if found is value else None
            if len(path) < DEEPEST:
                pending.extend(
                    ((*path, key), inner, further)
                    for key, inner in reversed(found.items())
                    if not key.startswith("@")
                )
        elif value is not None:
            yield path, value


def type_of(item: dict[str, Any]) -> str:
    """Return a JSON-LD item's first `@type`, or ""."""
    return str(next(iter(_members([item.get("@type", "")])), ""))


def _members(values: list[Any]) -> list[Any]:
    members, pending = [], values[::-1]
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending.extend(reversed(value))
        else:
            members.append(value)
    return members


def _by_id(structured: PageData) -> dict[str, Any]:
    return {item["@id"]: item for item in structured.json_ld if isinstance(item.get("@id"), str)}


def _resolved(value: dict[str, Any], by_id: dict[str, Any] | None) -> dict[str, Any]:
    is_reference = by_id and len(value) == 1 and isinstance(value.get("@id"), str)
    return by_id.get(value["@id"], value) if by_id and is_reference else value


# Look things up in a page, or in one record of it.
# --------------------------------------------------------------------------------------------------

# With more matches than this, assigning them to their selectors is slower than running each alone.
MATCHES_SORTED = 60
RECORDS_REMEMBERED = 32
# Matches "td:nth-of-type(3) > a", and captures "3" and " > a".
_COUNTED_CELL = re.compile(r"(?::scope > )?(?:t[dh])?:nth-(?:of-type|child)\(([1-9]\d*)\)([^,]*)")
# Captures a selector's last tag, class, id or attribute value: "price" in "div > .price".
_LAST_NAME = re.compile(r'(?:^|[ .#>]|=")([A-Za-z][\w-]*)(?:"\]|:nth-of-type\(\d+\))?$', re.ASCII)


class Scope(Protocol):
    """Stand for the part of a page in which one record's values are looked for."""

    @property
    def document(self) -> "PageScope":
        """Return the whole page."""

    @property
    def nodes(self) -> list[LexborNode]:
        """Return the scope's top nodes."""

    def select(self, css: str) -> list[LexborNode]:
        """Return the nodes in the scope that match a CSS selector."""

    def xpath(self, expression: str) -> list[xpaths.Location]:
        """Return the matches of an XPath in the scope."""

    def data(self, path: tuple[str, ...]) -> list[Any]:
        """Return the values at a path in the scope's JSON."""

    @property
    def amounts(self) -> "Amounts | RecordAmounts":
        """Return the sums of money in the scope."""


class PageScope:
    """Wrap a whole page as a scope. Each selector is run on it once."""

    def __init__(self, page: Page) -> None:
        self.page = page = page if page.kind == "html" else _lines_as_html(page)
        self.tree = page.tree
        self.locale = page.locale
        self.root = self.tree.root or self.tree.create_node("html")
        self.nodes = [self.root]
        self._matches: dict[str, list[LexborNode]] = {}

    @property
    def document(self) -> "PageScope":
        """Return the page itself."""
        return self

    def select(self, css: str) -> list[LexborNode]:
        """Return the nodes that match a CSS selector, in which `:scope` is the root."""
        if (nodes := self._matches.get(css)) is None:
            nodes = self.tree.css(css.replace(":scope", ":root"))
            # A node comes once for each part of a selector list that it matches.
            self._matches[css] = nodes = distinct(nodes) if "," in css else nodes
        return nodes

    def select_all(self, selectors: Iterable[str]) -> None:
        """Prepare `select` for several selectors in one walk, as the walk is most of the cost."""
        fresh = [css for css in selectors if css not in self._matches and ":scope" not in css]
        nodes = distinct(self.tree.css(", ".join(fresh))) if len(fresh) > 2 else None
        if nodes is not None and len(nodes) <= MATCHES_SORTED:
            described = [(node, f"{node.tag} {node.attributes}".lower()) for node in nodes]
            for css in fresh:
                name = _last_name(css)
                self._matches[css] = [
                    n for n, text in described if name in text and matches(n, css)
                ]

    def xpath(self, expression: str) -> list[xpaths.Location]:
        """Return the matches of an XPath."""
        return xpaths.evaluate_xpath(expression, self._lxml_root, self.root)

    def data(self, path: tuple[str, ...]) -> list[Any]:
        """Return the values at a path in the page's JSON-LD or its scripts' state."""
        return follow_in_page(self.page.data, path)

    @property
    def amounts(self) -> Amounts:
        """Return the page's sums of money."""
        return self.page.amounts

    @property
    def outline(self) -> Outline:
        """Return the page's full outline."""
        return self.page.full_outline

    @property
    def index(self) -> TextIndex:
        """Return the index of the page's text."""
        return self.page.text_index

    @cached_property
    def elements(self) -> list[Element]:
        """Return all the page's elements, in order."""
        return self.index.inside(self.outline.elements[:1])

    @cached_property
    def texts(self) -> list[Text]:
        """Return the page's texts that have letters or digits."""
        return [text for text in self.outline.texts if letters_and_digits(text.text)]

    @cached_property
    def heading(self) -> Element | None:
        """Return the page's main heading, if it has one."""
        return self.element_of(self.page.heading)

    def element_of(self, node: LexborNode | None) -> Element | None:
        """Return the outline's element for a parser's node."""
        return self.outline.element_of(node)

    def children(self, element: Element | None) -> list[Element]:
        """Return an element's child elements."""
        return list(self.outline.children(element)) if element else []

    def text_before(self, element: Element) -> Text | None:
        """Return the text that precedes an element, if any."""
        position = self.index.position_before(element)
        return None if position is None else self.outline.texts[position]

    def is_labelled(self, element: Element) -> bool:
        """Return True if the text before an element is set as a label."""
        position = self.index.position_before(element)
        return position is not None and is_label(self.outline, position)

    def is_aside(self, element: Element) -> bool:
        """Return True if an element is outside the main content, such as in a menu or a sidebar."""
        return self.page.regions.of(element.node) not in (Region.MAIN, Region.HIDDEN)

    @cached_property
    def prose(self) -> int:
        """Count the characters of the main content's text outside links."""
        own = (t for t in self.texts if t.element.tag != "a" and not self.is_aside(t.element))
        return sum(len(text.text) for text in own)

    @cached_property
    def table_rows(self) -> dict[int, tuple[list[str], TableRow]]:
        """Return each table row with its table's headings, by the row's `mem_id`."""
        tables = read_tables(self.outline) if self.select("table") else []
        return {row.element.node.mem_id: (t.headers, row) for t in tables for row in t.rows}

    def headings_over(self, element: Element) -> tuple[list[str], str]:
        """Return the headings of the table that an element is in, and that of its own column."""
        cell = next((each for each in element.upwards() if each.tag in ("td", "th")), None)
        if not cell or not cell.parent or cell.parent.node.mem_id not in self.table_rows:
            return [], ""
        headings, row = self.table_rows[cell.parent.node.mem_id]
        pairs = zip(headings, row.cells, strict=False)
        return headings, next((h for h, c in pairs if c and c.node.mem_id == cell.node.mem_id), "")

    @cached_property
    def _lxml_root(self) -> Any:
        return xpaths.parse_with_lxml(self.page.text)


class RecordScopes:
    """Hold a listing's records. A selector runs once, and its matches are shared out to them."""

    def __init__(self, document: PageScope, css: str, groups: list[list[LexborNode]]) -> None:
        self.document, self._css = document, css
        self.rows = [RecordScope(self, index, nodes) for index, nodes in enumerate(groups)]
        self._owners: dict[int, int | None] = {
            node.mem_id: row.index for row in self.rows for node in row.nodes
        }
        self._matches_by_record: dict[str, dict[int | None, list[LexborNode]]] = {}
        # Records are read one by one, and keeping the amounts of all would slow a long list.
        self.amounts = lru_cache(maxsize=RECORDS_REMEMBERED)(RecordAmounts)

    def select(self, css: str, index: int) -> list[LexborNode]:
        """Return a selector's matches within the record of this index."""
        if (dealt := self._matches_by_record.get(css)) is None:
            self._matches_by_record[css] = dealt = defaultdict(list)
            for node in self.document.select(css.replace(":scope", f":is({self._css})")):
                dealt[self.owner(node)].append(node)
        return dealt.get(index, [])

    @cached_property
    def has_spans(self) -> bool:
        """Return True if the records are table rows, and some cell of the page has a `rowspan`."""
        return self.rows[0].nodes[0].tag == "tr" and bool(self.document.select("[rowspan]"))

    def owner(self, node: LexborNode) -> int | None:
        """Return the index of the record that a node is part of."""
        climbed = []
        current: LexborNode | None = node
        while current is not None and current.mem_id not in self._owners:
            climbed.append(current.mem_id)
            current = current.parent
        index = None if current is None else self._owners[current.mem_id]
        self._owners.update(dict.fromkeys(climbed, index))
        return index


class RecordScope:
    """Wrap one record of a listing as a scope."""

    def __init__(self, rows: RecordScopes, index: int, nodes: list[LexborNode]) -> None:
        self._rows, self.document, self.index, self.nodes = rows, rows.document, index, nodes

    def select(self, css: str) -> list[LexborNode]:
        """Return a selector's matches in the record, with table cells that span from above."""
        if css == ":scope":
            return self.nodes[:1]
        if not self._rows.has_spans or not (cells := self._shifted_cells):
            return self._rows.select(css, self.index)
        if counted := _COUNTED_CELL.fullmatch(css):
            cell = next(iter(cells[int(counted[1]) - 1 :]), None)
            return within_cell(cell, counted[2])
        shared = (cell for cell in cells if cell and self._rows.owner(cell.node) != self.index)
        inner = css.removeprefix(":scope > ")
        return self._rows.select(css, self.index) or [
            node for cell in shared if ":scope" not in inner for node in cell.node.css(inner)
        ]

    @cached_property
    def _shifted_cells(self) -> list[Element | None]:
        """Return a table row's cells by column, if one from above spans into it, or else none."""
        _, row = self.document.table_rows.get(self.nodes[0].mem_id, ([], None))
        is_shifted = row and any(cell and cell.parent is not row.element for cell in row.cells)
        return row.cells if row and is_shifted else []

    def xpath(self, expression: str) -> list[xpaths.Location]:
        """Return the matches of an XPath, evaluated from each of the record's top nodes."""
        return [
            match
            for root, node in zip(self._lxml_roots, self.nodes, strict=True)
            for match in xpaths.evaluate_xpath(expression, root, node)
        ]

    def data(self, path: tuple[str, ...]) -> list[Any]:
        """Return nothing, since an HTML record has no JSON of its own."""
        return []

    @property
    def amounts(self) -> "RecordAmounts":
        """Return the record's sums of money."""
        return self._rows.amounts(self)

    @cached_property
    def _lxml_roots(self) -> list[Any]:
        return [xpaths.parse_part(node) for node in self.nodes]


class RecordAmounts:
    """Find one record's amounts, so that those of the next record do not affect their roles."""

    def __init__(self, scope: Scope) -> None:
        outlines = map(read_outline, scope.nodes)
        self._all = [a for each in outlines for a in find_amounts(each, scope.document.locale)]

    def at(self, node: LexborNode) -> list[Amount]:
        """Return the amounts inside a node."""
        return [
            a for a in self._all if any(e.node.mem_id == node.mem_id for e in a.element.upwards())
        ]

    def around(self, node: LexborNode) -> list[Amount]:
        """Return all the record's amounts, those inside a node first."""
        return list(dict.fromkeys([*self.at(node), *self._all]))


class JsonScope:
    """Wrap a record that is an object in the page's JSON as a scope."""

    def __init__(self, document: PageScope, item: Any) -> None:
        self.document, self.item = document, item
        self.nodes: list[LexborNode] = []
        self.amounts = RecordAmounts(self)

    def select(self, css: str) -> list[LexborNode]:
        """Return nothing, since the record has no elements."""
        return []

    def xpath(self, expression: str) -> list[xpaths.Location]:
        """Return nothing, since the record has no elements."""
        return []

    def data(self, path: tuple[str, ...]) -> list[Any]:
        """Return the values at a path in the record's object."""
        return follow([self.item], path)


@lru_cache(maxsize=1024)
def _last_name(css: str) -> str:
    """Return a tag, class, id or value that every match has, or "" if none is obvious."""
    match = None if "," in css or "\\" in css else _LAST_NAME.search(css)
    return match[1].lower() if match else ""


def within_cell(cell: Element | None, rest: str) -> list[LexborNode]:
    """Return the matches in a cell. `rest` is what follows the cell in a selector.

    The parser's search starts with the node itself.
    """
    return [] if cell is None else cell.node.css(f"{cell.tag}{rest}")[: None if rest else 1]


def distinct(nodes: Iterable[LexborNode]) -> list[LexborNode]:
    """Drop repeated nodes by `mem_id`, since nodes with the same markup compare equal."""
    return list({node.mem_id: node for node in nodes}.values())


def _lines_as_html(page: Page) -> Page:
    markup = "".join(f"<p>{html.escape(line)}</p>" for line in page.text.splitlines())
    return replace(page, body=markup.encode(errors="replace"), encoding="utf-8", kind="html")
