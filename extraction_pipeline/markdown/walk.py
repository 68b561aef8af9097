"""Convert the DOM to Markdown lines in one pass, without recursion and without changing it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import Struct
from selectolax.lexbor import LexborNode

from extraction_pipeline.common.values import clean_text
from extraction_pipeline.markdown.blocks import (
    Child,
    MarkdownLine,
    Span,
    characters,
    repeated_units,
)
from extraction_pipeline.markdown.elements import (
    HEADINGS,
    Attributes,
    Display,
    ElementTraits,
    closed_panels,
    footer_and_pager_ids,
    image_source,
    is_document_section,
    is_permalink,
    markdown_link_target,
    traits_of,
)
from extraction_pipeline.markdown.writer import MarkdownWriter, escape
from extraction_pipeline.page import Page, Region, is_hidden
from extraction_pipeline.page.content.regions import may_open_a_region
from extraction_pipeline.page.dom.elements import names_in
from extraction_pipeline.page.formats.grids import place_cells
from extraction_pipeline.page.groups.tables import span_count

# Tables of data become pipe tables. Tables that only lay out a page stay as they were.
# --------------------------------------------------------------------------------------------------

MAX_AVERAGE_CELL_CHARACTERS = 500
MAX_REPEATED_CHARACTERS = 1_000  # of cells that span rows, in one row


class CellLines(NamedTuple):
    """Record a table cell's lines, and how many columns and rows it spans."""

    span: Span
    is_head: bool
    columns: int
    rows: int


@dataclass
class MarkdownTable:
    """Collect a table's cells while it is walked, and then turn them into a pipe table."""

    rows: list[list[CellLines]] = field(default_factory=list)
    is_layout: bool = False

    def collapse(self, lines: list[MarkdownLine]) -> bool:
        """Replace the cells' lines by table rows and return True, unless the table is a layout."""
        rows = [row for row in self.rows if any(cell.span.stop > cell.span.start for cell in row)]
        if self.is_layout or not rows or max(map(len, rows)) < 2:
            return False
        start, stop = rows[0][0].span.start, rows[-1][-1].span.stop
        cells = [cell for row in rows for cell in row]
        if sum(cell.span.stop - cell.span.start for cell in cells) != stop - start:
            return False  # something stands between the cells
        if characters(lines, start, stop) > MAX_AVERAGE_CELL_CHARACTERS * len(cells):
            return False
        grid = _grid(rows, lines)
        width = max(map(len, grid))
        firsts = (next(c.span.start for c in row if c.span.stop > c.span.start) for row in rows)
        nodes = [lines[first].node for first in firsts]
        names = grid.pop(0) if all(_is_header_or_empty(cell) for cell in rows[0]) else []
        header = f"{_row(names + [''] * (width - len(names)))}\n{_row(['---'] * width)}"
        end = lines[start - 1].end if start else 0
        made = [MarkdownLine(header, end, gap=True, node=nodes[0])]
        for texts, node in zip(grid, nodes[len(rows) - len(grid) :], strict=True):
            text = _row(texts)
            end += len(text)
            made.append(MarkdownLine(text, end, header=header, node=node))
        lines[start:stop] = made
        return True


def _is_header_or_empty(cell: CellLines) -> bool:
    return cell.is_head or cell.span.start == cell.span.stop


def _grid(rows: list[list[CellLines]], lines: list[MarkdownLine]) -> list[list[str]]:
    """Lay out the cells' texts, repeating a cell in each row that it spans."""
    spanning = (
        [((number, _text(cell, lines)), cell.columns, cell.rows) for cell in row]
        for number, row in enumerate(rows)
    )
    grid = []
    for number, placed in enumerate(place_cells(spanning)):
        texts, room = [], MAX_REPEATED_CHARACTERS
        for first_row, text in (cell or (number, "") for cell in placed):
            room -= len(text) if first_row < number else 0
            texts.append(text if first_row == number or room >= 0 else "")
        grid.append(texts)
    return grid


def _text(cell: CellLines, lines: list[MarkdownLine]) -> str:
    text = " ".join(line.text.lstrip("#").strip() for line in lines[slice(*cell.span)])
    return text.replace("|", "\\|").replace("\n", " ")


def _row(texts: list[str]) -> str:
    return f"| {' | '.join(texts)} |"


# Convert the DOM to Markdown lines in one pass, without recursion and without changing it.
# --------------------------------------------------------------------------------------------------

MAX_OPTIONS = 30
# Furniture is the site's menus, header and footer. Checking an element for that reads its whole
# subtree, so elements nested deeper than this are treated as content.
MAX_FURNITURE_DEPTH = 40

_BLOCK, _INLINE, _LEAF = Display.BLOCK, Display.INLINE, Display.LEAF


class ConversionOptions(NamedTuple):
    """Hold the options of a conversion to Markdown."""

    links: bool
    images: bool
    main_content: bool
    clean_urls: bool
    header_footer: bool = False
    document: bool = False  # the page is prose, with no prices, and none of its text may be lost


class _Open(Struct, gc=False):
    """Track an element whose end has not been reached."""

    node: LexborNode
    traits: ElementTraits
    attributes: Attributes
    start: int = 0  # its first line
    first_unit: int = 0
    children: list[Child] = []


class DomWalker:
    """Visit a page's nodes in order, and write those that belong in the Markdown."""

    def __init__(self, page: Page, style: ConversionOptions) -> None:
        self._page, self._tree = page, page.tree
        self._style = style
        self._base_url = page.locale.base_url
        self._regions = page.regions
        self._writer = MarkdownWriter(joins_cents=not style.document)
        self._footer_and_pager_ids = footer_and_pager_ids(page) if style.document else set()
        self._units: list[Span] = []
        self._blocks: list[_Open] = []
        self._tables: list[MarkdownTable] = []
        self._targets: dict[str | None, str | None] = {}

    def run(self) -> tuple[list[MarkdownLine], list[Span]]:
        """Return the page's lines, and the spans of them that look like records."""
        writer, pieces = self._writer, self._writer.pieces
        ancestors: list[_Open] = []
        node = self._root()
        while node is not None:
            if node.is_text_node:
                if not node.is_empty_text_node:
                    writer.text(node.text_content or "", node)
                elif pieces:
                    pieces.append(" ")
            elif node.is_element_node and (opened := self._enter(node)):
                if (child := node.first_child) is not None:
                    ancestors.append(opened)
                    node = child
                    continue
                self._leave(opened)
            node = node.next if ancestors else None
            while node is None and ancestors:
                opened = ancestors.pop()
                self._leave(opened)
                node = opened.node.next if ancestors else None
        writer.end_line()
        return writer.lines, self._units

    def _root(self) -> LexborNode | None:
        if self._style.main_content:
            mains = self._tree.css("main, [role=main]:not(main)")
            if len(mains) == 1 and self._holds_the_content(mains[0]):
                return mains[0]
        return self._tree.body

    def _holds_the_content(self, main: LexborNode) -> bool:
        """Return True if <main> has the page's title and a fair share of its elements.

        Some pages mark a mere introduction as <main>, or leave their title outside it.
        """
        has_title = main.css_first("h1") or not self._tree.css_first("h1")
        # <main> has at least a tenth of the body's elements.
        sizeable = len(main.css("*")) * 10 >= len(self._tree.css("body *"))
        return bool(has_title and sizeable and main.text(strip=True)) and not is_hidden(main)

    def _enter(self, node: LexborNode) -> _Open | None:
        """Start an element, and return None if there is nothing more to read in it."""
        attributes, writer = node.attributes, self._writer
        traits = traits_of(node, attributes)
        if traits.display is Display.NONE and node.mem_id in self._page.part(closed_panels):
            traits = ElementTraits("div", _BLOCK)
        if self._style.document and self._is_no_part_of_document(node, traits.tag):
            return None
        display = traits.display
        if display is _BLOCK:
            return self._enter_block(node, traits, attributes)
        if display is _INLINE:
            if writer.pieces:
                writer.pieces.append(traits.edge)
            if traits.tag == "a" and self._style.links:
                writer.open_link(self._target(attributes.get("href")))
            if traits.tag == "sup" and self._style.document and node.text().strip().isdigit():
                writer.pieces.append("^")
            writer.struck += traits.struck
            return _Open(node, traits, attributes, len(writer.lines))
        if display is _LEAF:
            self._write_leaf(node, traits.tag, attributes)
        return None

    def _is_no_part_of_document(self, node: LexborNode, tag: str) -> bool:
        return node.mem_id in self._footer_and_pager_ids or (tag == "a" and is_permalink(node))

    def _enter_block(
        self, node: LexborNode, traits: ElementTraits, attributes: Attributes
    ) -> _Open | None:
        writer = self._writer
        if traits.tag == "dd":
            writer.after_term()
        elif writer.pieces or traits.spaced:
            writer.end_line(traits.spaced)
        else:
            writer.node = None
        name, role = attributes.get("id"), attributes.get("role")
        suspect = traits.suspect or ((name or role) and may_open_a_region("", name or "", role))
        if suspect and self._is_left_out(node, attributes):
            return None
        opened = _Open(node, traits, attributes, len(writer.lines), len(self._units))
        writer.struck += traits.struck
        if traits.marked:
            self._open_syntax(traits.tag, attributes)
        self._blocks.append(opened)
        return opened

    def _is_left_out(self, node: LexborNode, attributes: Attributes) -> bool:
        if len(self._blocks) >= MAX_FURNITURE_DEPTH or self._style.header_footer:
            return False
        region = self._regions.opened_by(node)
        if region is Region.HIDDEN:  # a panel that a reader can open
            return False
        if region and self._style.document and is_document_section(node):
            return False
        if region is Region.FURNITURE:
            # Breadcrumbs tell the page's category.
            names = names_in(attributes) + (attributes.get("aria-label") or "").lower()
            return self._style.main_content or "breadcrumb" not in names
        if region is Region.DIALOG:
            is_dialog = node.tag == "dialog" or "role" in attributes
            return attributes.get("aria-hidden") == "true" or (
                is_dialog and "open" not in attributes
            )
        return region is not None and self._style.main_content

    def _open_syntax(self, tag: str, attributes: Attributes) -> None:
        writer = self._writer
        if tag == "li":
            numbered = self._blocks and self._blocks[-1].traits.tag == "ol"
            writer.indent(f"{len(self._blocks[-1].children) + 1}. " if numbered else "- ")
        elif tag in HEADINGS:
            writer.heading = int(tag[1])
        elif tag == "blockquote":
            writer.indent("> ")
        elif tag == "table":
            self._tables.append(MarkdownTable(is_layout=attributes.get("role") == "presentation"))
        elif tag == "tr" and self._tables:
            self._tables[-1].rows.append([])

    def _leave(self, opened: _Open) -> None:
        traits, writer = opened.traits, self._writer
        writer.struck -= traits.struck
        if traits.display is _INLINE:
            if traits.tag == "a":
                writer.close_link(opened.node)
            elif traits.tag == "time":
                writer.pieces.append(_exact_time(opened))
            if writer.pieces:
                writer.pieces.append(traits.edge)
            if len(writer.lines) > opened.start + 1 and self._blocks:
                self._note_wrapper(opened)
            return
        self._blocks.pop()
        if traits.tag == "dt":
            writer.in_term = True
        elif writer.pieces or traits.spaced:
            writer.end_line(traits.spaced)
        if traits.marked:
            self._close_syntax(opened)
        if len(writer.lines) > opened.start:
            self._note_records(opened)

    def _close_syntax(self, opened: _Open) -> None:
        tag, writer = opened.traits.tag, self._writer
        if tag in ("li", "blockquote"):
            writer.dedent()
        elif tag in HEADINGS:
            writer.heading = 0
        elif tag in ("td", "th") and self._tables and self._tables[-1].rows:
            is_head = tag == "th" or self._blocks[-2].traits.tag == "thead"
            columns, rows = (span_count(opened.attributes.get(n)) for n in ("colspan", "rowspan"))
            cell = CellLines(Span(opened.start, len(writer.lines)), is_head, columns, rows)
            self._tables[-1].rows[-1].append(cell)
        elif tag == "table" and self._tables.pop().collapse(writer.lines):
            del self._units[opened.first_unit :]
            opened.children.clear()
            if self._tables:
                self._tables[-1].is_layout = True

    def _note_records(self, opened: _Open) -> None:
        lines, traits = self._writer.lines, opened.traits
        if len(opened.children) > 1:
            self._units += repeated_units(opened.children, lines)
        if self._blocks:
            child = Child(traits.tag, traits.first_class, opened.start, len(lines))
            self._blocks[-1].children.append(child)

    def _note_wrapper(self, opened: _Open) -> None:
        """Treat a link or a custom element around blocks as one child, since it may be a card."""
        siblings = self._blocks[-1].children
        while siblings and siblings[-1].start >= opened.start:
            opened.children.append(siblings.pop())
        self._note_records(opened)

    def _write_leaf(self, node: LexborNode, tag: str, attributes: Attributes) -> None:
        writer = self._writer
        if writer.node is None:
            writer.node = node
        if tag == "br":
            writer.line_break()
        elif tag == "pre":
            writer.preformatted(node)
        elif tag == "img" and self._style.images:
            if target := self._target(image_source(attributes)):
                writer.image(attributes.get("alt") or "", target)
        elif tag == "input" and attributes.get("type") in ("submit", "button"):
            writer.pieces.append(f" {escape(attributes.get('value') or '')} ")
        elif tag == "select":
            writer.pieces.append(f" {escape(_options(node))} ")

    def _target(self, href: str | None) -> str | None:
        if href not in self._targets:
            self._targets[href] = markdown_link_target(href, self._base_url, self._style.clean_urls)
        return self._targets[href]


def _exact_time(time: _Open) -> str:
    """Return the `datetime` to write after a <time>, whose text may only say "yesterday"."""
    exact = escape((time.attributes.get("datetime") or "")[:40])
    if time.node.first_child is None:
        return exact
    return f" ({exact})" if exact and exact != time.node.text(deep=False, strip=True) else ""


def _options(select: LexborNode) -> str:
    """Return all options of a short <select>, such as sizes, or the chosen one of a long one."""
    options = select.css("option")
    if len(options) > MAX_OPTIONS:
        options = select.css("option[selected]")
    return " / ".join(filter(None, (clean_text(option.text()) for option in options)))
