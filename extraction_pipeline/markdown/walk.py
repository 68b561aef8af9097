"""One pass over the DOM, without recursion and without changing it."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from selectolax.lexbor import LexborNode

from extraction_pipeline.documents import Document, hides, strikes
from extraction_pipeline.markdown.addresses import Attributes, image_source, link_target
from extraction_pipeline.markdown.blocks import Child, repeated_units
from extraction_pipeline.markdown.furniture import Furniture, is_section
from extraction_pipeline.markdown.inline import EDGE, SOFT_EDGE, escape, is_cents_class
from extraction_pipeline.markdown.lines import Line, Span
from extraction_pipeline.markdown.tables import Cell, Table, span_count
from extraction_pipeline.markdown.writer import Writer
from extraction_pipeline.values import clean_text

MAX_OPTIONS = 30


def _tags(names: str) -> frozenset[str]:
    return frozenset(names.split())


_SKIPPED = _tags("-comment audio canvas datalist embed iframe link map meta object rp rt svg video")
_HEADINGS = _tags("h1 h2 h3 h4 h5 h6")
_SPACED = _HEADINGS | _tags("blockquote dl hr ol p pre table ul")
_BLOCKS = _SPACED | _tags(
    "address article aside body caption center dd details dialog div dt fieldset figcaption figure "
    "footer form header legend li main menu nav section summary tbody td tfoot th thead tr"
)
_EMPHASIS = _tags("abbr b bdi code em font i mark q strong sub u wbr")
_LEAVES = _tags("br img input pre select textarea")
# Names of a former price, which a style sheet strikes through.
_FORMER_PRICE = re.compile(r"(?:old|was|compare(?:[-_]?at)?)[-_]*price|price[-_]*(?:old|was)", re.I)


class Style(NamedTuple):
    links: bool
    images: bool
    main_content: bool
    clean_urls: bool


@dataclass(slots=True)
class _Open:
    """An element whose end has not been reached."""

    node: LexborNode
    tag: str
    attributes: Attributes
    is_block: bool
    struck: bool
    start: int = 0  # its first line
    first_unit: int = 0
    children: list[Child] = field(default_factory=list)


class Walk:
    def __init__(self, document: Document, style: Style) -> None:
        self._document = document
        self._style = style
        self._base_url = document.locale.base_url
        self._furniture = Furniture(document.tree, style.main_content)
        self._writer = Writer()
        self._units: list[Span] = []
        self._blocks: list[_Open] = []
        self._tables: list[Table] = []
        self._sections = 0

    def run(self) -> tuple[list[Line], list[Span]]:
        """The page's lines, and the spans of them that look like records."""
        writer = self._writer
        ancestors: list[_Open] = []
        node = self._root()
        while node is not None:
            tag = node.tag or ""
            if tag == "-text":
                writer.text(node.text_content or "", node)
            elif tag not in _SKIPPED and (opened := self._enter(node, tag)):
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
        tree = self._document.tree
        if self._style.main_content:
            mains = [node for node in tree.css("main, [role=main]") if node.text(strip=True)]
            titled = tree.css_first("h1") is None or any(node.css_first("h1") for node in mains)
            if len(mains) == 1 and titled:
                return mains[0]
        return tree.body

    def _enter(self, node: LexborNode, tag: str) -> _Open | None:
        """None if there is nothing more to read in the element."""
        attributes = node.attributes
        is_block = tag in _BLOCKS
        if hides(node):
            return None
        if (
            is_block
            and self._blocks
            and self._furniture.holds(node, tag, attributes, self._sections > 0)
        ):
            self._writer.end_line()
            return None
        if tag in _LEAVES:
            self._write_leaf(node, tag, attributes)
            return None
        classes = attributes.get("class") or ""
        struck = strikes(node) or ("rice" in classes and bool(_FORMER_PRICE.search(classes)))
        if tag == "div" and is_cents_class(classes) and len(node.text(strip=True)) <= 4:
            is_block = False
        opened = _Open(node, tag, attributes, is_block, struck)
        if is_block:
            self._enter_block(opened)
        else:
            self._writer.edge(SOFT_EDGE if tag in _EMPHASIS else EDGE)
            if tag == "a" and self._style.links:
                self._writer.open_link(self._target(attributes.get("href")))
        self._writer.struck += struck
        return opened

    def _enter_block(self, opened: _Open) -> None:
        tag, writer = opened.tag, self._writer
        if tag == "dd":
            writer.after_term()
        else:
            writer.end_line(gap=tag in _SPACED)
        opened.start, opened.first_unit = len(writer.lines), len(self._units)
        self._sections += is_section(tag)
        if tag in _HEADINGS:
            writer.heading = int(tag[1])
        elif tag == "li":
            parent = self._blocks[-1]
            writer.indent(f"{len(parent.children) + 1}. " if parent.tag == "ol" else "- ")
        elif tag == "blockquote":
            writer.indent("> ")
        elif tag == "table":
            self._tables.append(Table(is_layout=opened.attributes.get("role") == "presentation"))
        elif tag == "tr" and self._tables:
            self._tables[-1].rows.append([])
        self._blocks.append(opened)

    def _leave(self, opened: _Open) -> None:
        tag, writer = opened.tag, self._writer
        if tag == "time" and (moment := opened.attributes.get("datetime")):
            shown = opened.node.text(strip=True)
            if shown != moment:
                writer.markup(f" ({escape(moment[:40])})" if shown else escape(moment[:40]))
        writer.struck -= opened.struck
        if opened.is_block:
            self._leave_block(opened)
            return
        if tag == "a" and self._style.links:
            writer.close_link(opened.node)
        writer.edge(SOFT_EDGE if tag in _EMPHASIS else EDGE)

    def _leave_block(self, opened: _Open) -> None:
        tag, writer = opened.tag, self._writer
        self._blocks.pop()
        self._sections -= is_section(tag)
        if tag == "dt":
            writer.in_term = True
            return
        writer.end_line(gap=tag in _SPACED)
        if tag in _HEADINGS:
            writer.heading = 0
        elif tag in ("li", "blockquote"):
            writer.dedent()
        elif tag == "table":
            self._leave_table(opened)
        elif tag in ("td", "th") and self._tables and self._tables[-1].rows:
            self._add_cell(opened)
        if len(writer.lines) > opened.start:
            self._note_records(opened)

    def _add_cell(self, opened: _Open) -> None:
        span = Span(opened.start, len(self._writer.lines))
        is_head = opened.tag == "th" or self._blocks[-2].tag == "thead"
        columns, rows = (span_count(opened.attributes.get(name)) for name in ("colspan", "rowspan"))
        self._tables[-1].rows[-1].append(Cell(span, is_head, columns, rows))

    def _leave_table(self, opened: _Open) -> None:
        if self._tables.pop().collapse(self._writer.lines) is None:
            return
        del self._units[opened.first_unit :]
        opened.children.clear()
        self._writer.after_table()
        for outer in self._tables[-1:]:
            outer.is_layout = True

    def _note_records(self, opened: _Open) -> None:
        lines = self._writer.lines
        only_records = (
            opened.tag == "table" and not opened.children and len(lines) > opened.start + 20
        )
        if children := opened.children:
            units, only_records = repeated_units(children, lines)
            self._units += units
            only_records &= (children[0].span.start, children[-1].span.stop) == (
                opened.start,
                len(lines),
            )
        if self._blocks:
            first_class = (opened.attributes.get("class") or "").partition(" ")[0]
            child = Child(opened.tag, first_class, Span(opened.start, len(lines)), only_records)
            self._blocks[-1].children.append(child)

    def _write_leaf(self, node: LexborNode, tag: str, attributes: Attributes) -> None:
        writer = self._writer
        if tag == "br":
            writer.line_break()
        elif tag == "pre":
            writer.preformatted(node.text())
        elif tag == "img" and self._style.images:
            if target := self._target(image_source(attributes)):
                writer.image(attributes.get("alt") or "", target)
        elif tag == "input" and attributes.get("type") in ("submit", "button"):
            writer.markup(f" {escape(attributes.get('value') or '')} ")
        elif tag == "select":
            writer.markup(f" {escape(_options(node))} ")

    def _target(self, href: str | None) -> str | None:
        return link_target(href, self._base_url, self._style.clean_urls)


def _options(select: LexborNode) -> str:
    """A short list holds sizes or colours. Of a long one, such as countries, the choice is enough."""
    options = select.css("option")
    if len(options) > MAX_OPTIONS:
        options = select.css("option[selected]")
    return " / ".join(filter(None, (clean_text(option.text()) for option in options)))
