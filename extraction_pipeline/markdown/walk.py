"""Walk a page's DOM once, without recursion and without changing it, and write Markdown lines.

`conversion.py` runs the walker. It asks `elements.py` how each element is written, and reports text
and structure to a `MarkdownWriter`. On the way it notes which lines form one card or list item, so
that a prompt is never cut inside a record.

The writer's `pieces` are the parts of its unfinished line. An inline element's `edge` is a
placeholder that is written at both of its ends, and may become a space.
"""

from typing import NamedTuple

from msgspec import Struct
from selectolax.lexbor import LexborNode

from extraction_pipeline.common.values import clean_text
from extraction_pipeline.markdown.blocks import (
    Child,
    MarkdownLine,
    Span,
    record_spans,
)
from extraction_pipeline.markdown.content import (
    closed_panels,
    footer_and_pager_ids,
    is_document_section,
    is_permalink,
    main_element,
)
from extraction_pipeline.markdown.elements import HEADINGS, Display, ElementTraits, traits_of
from extraction_pipeline.markdown.line_text import escape
from extraction_pipeline.markdown.links import image_source, markdown_link_target
from extraction_pipeline.markdown.tables import CellLines, MarkdownTable
from extraction_pipeline.markdown.writer import MarkdownWriter
from extraction_pipeline.page import Page, Region
from extraction_pipeline.page.content.regions import may_open_a_region
from extraction_pipeline.page.dom.elements import Attributes, names_in
from extraction_pipeline.page.groups.tables import span_count

MAX_OPTIONS = 30  # of a <select> with more, only the chosen one is written
# Checking whether an element is a menu reads its whole subtree, so elements nested deeper than this
# are treated as content.
MAX_MENU_DEPTH = 40

_BLOCK, _INLINE, _LEAF = Display.BLOCK, Display.INLINE, Display.LEAF


class ConversionOptions(NamedTuple):
    """Hold the options of a conversion. `to_markdown` explains them."""

    links: bool = True
    images: bool = False
    main_content: bool = False
    clean_urls: bool = True
    header_footer: bool = False
    # The page is a document, such as a policy. Raised digits are then exponents and not cents,
    # sections that only look like banners stay, and pagers, short footers and permalinks go.
    is_prose: bool = False


class _Open(Struct, gc=False):
    """Track an element whose end has not been reached."""

    node: LexborNode
    traits: ElementTraits
    attributes: Attributes
    start: int = 0  # its first line
    first_record: int = 0  # how many record spans were noted before it
    children: list[Child] = []


class DomWalker:
    """Visit a page's nodes in order, and write those that belong in the Markdown."""

    def __init__(self, page: Page, options: ConversionOptions) -> None:
        self._page = page
        self._options = options
        self._base_url = page.locale.base_url
        self._regions = page.regions
        self._writer = MarkdownWriter(joins_cents=not options.is_prose)
        self._footer_and_pager_ids = footer_and_pager_ids(page) if options.is_prose else set()
        self._records: list[Span] = []
        self._blocks: list[_Open] = []  # the open block elements, outermost first
        self._tables: list[MarkdownTable] = []
        self._targets: dict[str | None, str | None] = {}

    def run(self) -> tuple[list[MarkdownLine], list[Span]]:
        """Return the page's lines, and the spans of them that look like records."""
        writer, pieces = self._writer, self._writer.pieces
        ancestors: list[_Open] = []
        tree = self._page.tree
        node = (main_element(tree) if self._options.main_content else None) or tree.body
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
            # With no ancestors this is the root, whose siblings are not walked.
            node = node.next if ancestors else None
            while node is None and ancestors:
                opened = ancestors.pop()
                self._leave(opened)
                node = opened.node.next if ancestors else None
        writer.end_line()
        return writer.lines, self._records

    def _enter(self, node: LexborNode) -> _Open | None:
        """Start an element, and return None if there is nothing more to read in it."""
        attributes, writer = node.attributes, self._writer
        traits = traits_of(node, attributes)
        # A hidden tab or panel that one click opens is written like a plain <div>.
        if traits.display is Display.NONE and node.mem_id in self._page.part(closed_panels):
            traits = ElementTraits("div", _BLOCK)
        if self._options.is_prose and self._is_no_part_of_document(node, traits.tag):
            return None
        display = traits.display
        if display is _BLOCK:
            return self._enter_block(node, traits, attributes)
        if display is _INLINE:
            if writer.pieces:
                writer.pieces.append(traits.edge)
            if traits.tag == "a" and self._options.links:
                writer.open_link(self._target(attributes.get("href")))
            if traits.tag == "sup" and self._options.is_prose and node.text().strip().isdigit():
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
            writer.node = None  # the line is still empty, so its first node is yet to come
        name, role = attributes.get("id"), attributes.get("role")
        # `traits.may_be_left_out` covers the tag and the classes, which leaves the id and the role.
        is_named_as_region = (name or role) and may_open_a_region(
            tag="", name=name or "", role=role
        )
        if (traits.may_be_left_out or is_named_as_region) and self._is_left_out(node, attributes):
            return None
        opened = _Open(node, traits, attributes, len(writer.lines), len(self._records))
        writer.struck += traits.struck
        if traits.has_syntax:
            self._open_syntax(traits.tag, attributes)
        self._blocks.append(opened)
        return opened

    def _is_left_out(self, node: LexborNode, attributes: Attributes) -> bool:
        """Return True for a menu, a closed dialog and, with `main_content`, any side matter."""
        if len(self._blocks) >= MAX_MENU_DEPTH or self._options.header_footer:
            return False
        region = self._regions.opened_by(node)
        if region is Region.HIDDEN:  # a panel that a reader can open
            return False
        if region and self._options.is_prose and is_document_section(node):
            return False
        if region is Region.NAVIGATION:
            # Breadcrumbs tell the page's category.
            names = names_in(attributes) + (attributes.get("aria-label") or "").lower()
            return self._options.main_content or "breadcrumb" not in names
        if region is Region.DIALOG:
            # One that is a dialog only by its class name stays, unless it is marked as hidden.
            is_dialog = node.tag == "dialog" or "role" in attributes
            return attributes.get("aria-hidden") == "true" or (
                is_dialog and "open" not in attributes
            )
        return region is not None and self._options.main_content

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
            holds_several_lines = len(writer.lines) > opened.start + 1
            if holds_several_lines and self._blocks:
                self._note_wrapper(opened)
            return
        self._blocks.pop()
        if traits.tag == "dt":
            writer.in_term = True
        elif writer.pieces or traits.spaced:
            writer.end_line(traits.spaced)
        if traits.has_syntax:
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
            # The last open block is the cell's row, and the one before it is the row's parent.
            is_head = tag == "th" or self._blocks[-2].traits.tag == "thead"
            columns, rows = (span_count(opened.attributes.get(n)) for n in ("colspan", "rowspan"))
            cell = CellLines(Span(opened.start, len(writer.lines)), is_head, columns, rows)
            self._tables[-1].rows[-1].append(cell)
        elif tag == "table" and self._tables.pop().collapse(writer.lines):
            # The cells' lines became rows, so the spans noted inside the table are void. A table
            # around this one must be a layout, since pipe tables cannot nest.
            del self._records[opened.first_record :]
            opened.children.clear()
            if self._tables:
                self._tables[-1].is_layout = True

    def _note_records(self, opened: _Open) -> None:
        """Note those of an element's children that look like records, and list it in its parent."""
        lines, traits = self._writer.lines, opened.traits
        if len(opened.children) > 1:
            self._records += record_spans(opened.children, lines)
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
        elif tag == "img" and self._options.images:
            if target := self._target(image_source(attributes)):
                writer.image(attributes.get("alt") or "", target)
        elif tag == "input" and attributes.get("type") in ("submit", "button"):
            writer.pieces.append(f" {escape(attributes.get('value') or '')} ")
        elif tag == "select":
            writer.pieces.append(f" {escape(_options(node))} ")

    def _target(self, href: str | None) -> str | None:
        if href not in self._targets:
            self._targets[href] = markdown_link_target(
                href, self._base_url, self._options.clean_urls
            )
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
