"""A page, or one record of it, as something to look things up in."""

import html
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import Any, Protocol

from selectolax.lexbor import LexborHTMLParser, LexborNode

from extraction_pipeline.extraction.selectors.reading import xpaths
from extraction_pipeline.extraction.selectors.reading.json_paths import follow, follow_in_page
from extraction_pipeline.extraction.selectors.reading.tables import Tables
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.page import Page
from extraction_pipeline.page.occurrences import Finder

# With more matches than this, telling whose each is takes longer than a walk for each selector.
MATCHES_SORTED = 60
_LAST_NAME = re.compile(r'(?:^|[ .#>]|=")([A-Za-z][\w-]*)(?:"\]|:nth-of-type\(\d+\))?$', re.ASCII)


class Scope(Protocol):
    """Where one record's values are looked for."""

    @property
    def document(self) -> "Document": ...
    @property
    def nodes(self) -> list[LexborNode]: ...
    def select(self, css: str) -> list[LexborNode]: ...
    def xpath(self, expression: str) -> list[xpaths.Location]: ...
    def data(self, path: tuple[str, ...]) -> list[Any]: ...


class Document:
    """A whole page. Each selector is run on it once."""

    def __init__(self, page: Page) -> None:
        self.page = page
        self.tree = page.tree if page.kind == "html" else _lines_as_html(page.text)
        self.locale = page.locale
        self.root = self.tree.root or self.tree.create_node("html")
        self.nodes = [self.root]
        self._matches: dict[str, list[LexborNode]] = {}

    @property
    def document(self) -> "Document":
        return self

    def select(self, css: str) -> list[LexborNode]:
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
                    n for n, text in described if name in text and _matches(n, css)
                ]

    def xpath(self, expression: str) -> list[xpaths.Location]:
        return xpaths.evaluate(expression, self._lxml_root, self.root)

    def data(self, path: tuple[str, ...]) -> list[Any]:
        return follow_in_page(self.page.data, path)

    def shows(self, value: Any, target: TargetField, scope: Scope) -> bool:
        return bool(Finder(self.page).find(value, target.field, scope.nodes))

    @cached_property
    def tables(self) -> Tables:
        return Tables(self.tree)

    @cached_property
    def _lxml_root(self) -> Any:
        return xpaths.parse(self.page.text)


class RecordScopes:
    """The records of a listing. A selector is run once, and its matches are dealt out to them."""

    def __init__(self, document: Document, css: str, groups: list[list[LexborNode]]) -> None:
        self.document, self._css = document, css
        self.rows = [RecordScope(self, index, nodes) for index, nodes in enumerate(groups)]
        self._owners: dict[int, int | None] = {
            node.mem_id: row.index for row in self.rows for node in row.nodes
        }
        self._dealt: dict[str, dict[int | None, list[LexborNode]]] = {}

    def select(self, css: str, index: int) -> list[LexborNode]:
        if (dealt := self._dealt.get(css)) is None:
            self._dealt[css] = dealt = defaultdict(list)
            for node in self.document.select(css.replace(":scope", f":is({self._css})")):
                dealt[self.owner(node)].append(node)
        return dealt.get(index, [])

    def owner(self, node: LexborNode) -> int | None:
        """The index of the record that a node is part of."""
        climbed = []
        current: LexborNode | None = node
        while current is not None and current.mem_id not in self._owners:
            climbed.append(current.mem_id)
            current = current.parent
        index = None if current is None else self._owners[current.mem_id]
        self._owners.update(dict.fromkeys(climbed, index))
        return index


class RecordScope:
    def __init__(self, rows: RecordScopes, index: int, nodes: list[LexborNode]) -> None:
        self._rows, self.document, self.index, self.nodes = rows, rows.document, index, nodes

    def select(self, css: str) -> list[LexborNode]:
        return self.nodes[:1] if css == ":scope" else self._rows.select(css, self.index)

    def xpath(self, expression: str) -> list[xpaths.Location]:
        return [
            match
            for root, node in zip(self._lxml_roots, self.nodes, strict=True)
            for match in xpaths.evaluate(expression, root, node)
        ]

    def data(self, path: tuple[str, ...]) -> list[Any]:
        return []

    @cached_property
    def _lxml_roots(self) -> list[Any]:
        return [xpaths.parse_part(node) for node in self.nodes]


class JsonScope:
    """A record that is an object in the page's JSON."""

    def __init__(self, document: Document, item: Any) -> None:
        self.document, self.item = document, item
        self.nodes: list[LexborNode] = []

    def select(self, css: str) -> list[LexborNode]:
        return []

    def xpath(self, expression: str) -> list[xpaths.Location]:
        return []

    def data(self, path: tuple[str, ...]) -> list[Any]:
        return follow([self.item], path)


@lru_cache(maxsize=1024)
def _last_name(css: str) -> str:
    """A tag, class, id or value that every match has; empty where that is not plain to see."""
    match = None if "," in css or "\\" in css else _LAST_NAME.search(css)
    return match[1].lower() if match else ""


def _matches(node: LexborNode, css: str) -> bool:
    first = node.css_first(css)  # a search starts with the node itself
    return first is not None and first.mem_id == node.mem_id


def distinct(nodes: Iterable[LexborNode]) -> list[LexborNode]:
    """Nodes compare equal when their markup is, so identity goes by `mem_id`."""
    return list({node.mem_id: node for node in nodes}.values())


def next_element(node: LexborNode) -> LexborNode | None:
    sibling = node.next
    while sibling is not None and not sibling.is_element_node:
        sibling = sibling.next
    return sibling


def _lines_as_html(text: str) -> LexborHTMLParser:
    return LexborHTMLParser("".join(f"<p>{html.escape(line)}</p>" for line in text.splitlines()))
