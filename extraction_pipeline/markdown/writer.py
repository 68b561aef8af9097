"""Collect the text and structure that `walk.py` reports into lines of Markdown.

The calls `indent("- ")`, `open_link("/mug")`, `text("Mug")`, `close_link` and `end_line` give the
line "- [Mug](/mug)".
"""

import re

from selectolax.lexbor import LexborNode

from extraction_pipeline.common.values import clean_text
from extraction_pipeline.markdown.blocks import MarkdownLine
from extraction_pipeline.markdown.cents import CENTS, join_cents, join_cents_to_line
from extraction_pipeline.markdown.line_text import (
    STRIKE_END,
    STRIKE_START,
    completes_syntax,
    escape,
    escape_line_start,
    finish_line,
)

MAX_INDENTS = 8

_BRACKET = re.compile(r"\\.|[\[\]]")


class MarkdownWriter:
    """Build Markdown lines from the text and structure that the DOM walk reports."""

    def __init__(self, *, joins_cents: bool = True) -> None:
        self._joins_cents = joins_cents
        self.lines: list[MarkdownLine] = []
        self.struck = 0  # how many of the open elements strike their text through
        self.heading = 0  # the level of the open heading
        self.in_term = False  # the line so far is a <dt>
        self.pieces: list[str] = []  # of the line under construction
        self.node: LexborNode | None = None  # where that line starts
        self._last_character = " "
        self._gap = False
        self._indents: list[str] = []  # a list's marker until its first line, then spaces
        self._link: str | None = None  # the target of the open link, until it has a label
        self._link_start = 0
        self._images: list[str] = []  # those inside the open link

    def text(self, text: str, node: LexborNode) -> None:
        """Add a text node to the current line, escaped, joining split cents to their price."""
        pieces = self.pieces
        if self.node is None:
            self.node = node
        # Cents may belong to the end of this line or, if it is empty, to the line before.
        cents = CENTS.fullmatch(text) if self._joins_cents else None
        if cents and not pieces and self.lines and join_cents_to_line(self.lines[-1], cents, node):
            self.node = None
            return
        if cents and (rest := join_cents(pieces, cents, node)) is not None:
            # Joining may have removed pieces. What is left to write is a currency and a space.
            self._link_start = min(self._link_start, len(pieces))
            text = f" {rest}" if rest else ""
            if cents[0][-1].isspace():
                text += " "
        last = self._last_character
        # Two nodes may make syntax together, as "]" and "(" do, which `escape` cannot see.
        if last in "<]~" and pieces and completes_syntax(last, text):
            pieces.append(" ")
        self._last_character = text[-1:] or " "
        text = escape(text)
        if self.struck and (core := text.strip()):
            text = text.replace(core, f"{STRIKE_START}{core}{STRIKE_END}", 1)
        pieces.append(text)

    def image(self, alt: str, target: str) -> None:
        """Add an image. Inside a link, it is held back until the link is written."""
        markup = f" ![{_escape_brackets(escape(clean_text(alt)))}]({target}) "
        (self._images if self._link else self.pieces).append(markup)

    def open_link(self, target: str | None) -> None:
        """Start a link, whose label is the text that follows."""
        self._label_link()
        self._link, self._link_start = target, len(self.pieces)

    def close_link(self, node: LexborNode) -> None:
        """End a link. One without text is labelled by its `aria-label`, title or image."""
        self._label_link()
        if self._link and self.node is None:
            self.node = node
        if self._link:  # a link around a picture or an icon may be a card's only one
            picture = node.css_first("img[alt]")
            name = node.attrs.get("aria-label") or node.attrs.get("title")
            name = name or (picture.attrs.get("alt") if picture else "")
            if name or self._images or node.css_first("img"):
                self._write_link(_escape_brackets(escape(clean_text(name or ""))))
            self._link = None

    def _label_link(self) -> None:
        """Write the open link around its text so far, so that it goes on the first of its lines."""
        if self._link and (label := finish_line(self.pieces[self._link_start :])):
            del self.pieces[self._link_start :]
            self._write_link(_escape_brackets(label))

    def _write_link(self, label: str) -> None:
        self.pieces += [*self._images, f"[{label}]({self._link})"]
        self._images.clear()
        self._link = None

    def line_break(self) -> None:
        """End the line at a <br>, or write a space inside a heading."""
        if self.heading:
            self.pieces.append(" ")
        else:
            self.end_line()

    def after_term(self) -> None:
        """Write a colon after a <dt>, so that its definition shares the line."""
        if self.in_term and (term := finish_line(self.pieces)):
            self.pieces[:] = [term.rstrip(":： "), ": "]
        self.in_term = False

    def end_line(self, gap: bool = False) -> None:
        """Finish the current line. `gap` asks for a blank line before the next one."""
        self.in_term = False
        if self.pieces:
            if self._link:
                self._label_link()
            text = finish_line(self.pieces)
            self.pieces.clear()
            self._link_start = 0
            if text:
                self._add(
                    f"{'#' * self.heading} {text}" if self.heading else escape_line_start(text)
                )
        self.node = None
        if gap and not self._indents:
            self._gap = True

    def preformatted(self, node: LexborNode) -> None:
        """Write a <pre> as a fenced code block."""
        self.end_line(gap=True)
        if not (text := node.text()).strip():
            return
        self.node = node
        fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
        for line in (fence, *text.strip("\n").split("\n"), fence):
            self._add(line)
        self.end_line(gap=True)

    def indent(self, marker: str) -> None:
        """Start a list item or a quote with this marker."""
        self._indents.append(marker)

    def dedent(self) -> None:
        """End the innermost list item or quote."""
        self._indents.pop()

    def _add(self, text: str) -> None:
        """Append a finished line, with the markers of the lists and quotes that it is in."""
        prefix = ""
        if self._indents:
            shown = self._indents[:MAX_INDENTS]
            prefix = "".join(shown)
            self._indents[:MAX_INDENTS] = [
                marker if marker == "> " else " " * len(marker) for marker in shown
            ]
        end = (self.lines[-1].end if self.lines else 0) + len(text)
        # A line right under a table would be read as its row.
        gap = self._gap or bool(self.lines and self.lines[-1].header)
        self.lines.append(MarkdownLine(text, end, prefix, gap, header="", node=self.node))
        self._gap = False


def _escape_brackets(text: str) -> str:
    """Put a backslash before each square bracket that is not yet escaped."""
    return _BRACKET.sub(lambda match: match[0] if len(match[0]) == 2 else f"\\{match[0]}", text)
