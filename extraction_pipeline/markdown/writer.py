"""Write text as lines of Markdown, with its links, markers, spacing and escapes."""

import re

from selectolax.lexbor import LexborNode

from extraction_pipeline.common.values import clean_text
from extraction_pipeline.common.values.numbers import with_cents
from extraction_pipeline.markdown.blocks import MarkdownLine
from extraction_pipeline.page.dom.superscripts import WHOLE_UNITS, is_styled_as_cents

# Join the text of many nodes into one line, and escape it for Markdown.
# --------------------------------------------------------------------------------------------------

# Placeholders in a line that is being built. Unicode reserves these code points for internal use.
EDGE = "\ufdd0"  # the start or end of an inline element, where CSS may add space
SOFT_EDGE = "\ufdd1"  # the start or end of emphasis, which may be inside a word
STRIKE_START = "\ufdd2"
STRIKE_END = "\ufdd3"

_MAY_BE_SYNTAX = re.compile("[\\\\<\\]~`\ufdd0-\ufdd3]")
# What Markdown would interpret: a backslash escape, "<a", "](", "~~" or a backtick. It also matches
# our placeholders.
_SYNTAX = re.compile(r"\\(?=[^\w\s]|$)|<(?=[A-Za-z/!?])|\](?=[(\[:])|~(?=~)|[`\ufdd0-\ufdd3]")
_LINE_SYNTAX = re.compile(r"#{1,6}(?: |$)|>|[-=*_]{3,}$|\|")
_STRIKES_MEET = re.compile(f"{STRIKE_END}([\\s{EDGE}{SOFT_EDGE}]*+){STRIKE_START}")
# A run of edges with no space on either side.
_JOINT = re.compile(f"[{EDGE}{SOFT_EDGE}](?<=[^\\s{EDGE}{SOFT_EDGE}].)[{EDGE}{SOFT_EDGE}]*+(?=\\S)")
_BLANKS = f" {EDGE}{SOFT_EDGE}"
_LEADING_SIGNS = "$€£¥₹₩"
_JOINERS = "'’‘\"“”«»-/^"


def escape(text: str) -> str:
    """Escape page text so that it cannot turn into a link, an image or HTML."""
    return _SYNTAX.sub(_escaped, text) if _MAY_BE_SYNTAX.search(text) else text


def _escaped(match: re.Match[str]) -> str:
    return f"\\{match[0]}" if match[0].isascii() else ""


def completes_syntax(character: str, text: str) -> bool:
    """Return True if the text would make markup of the character just before it."""
    return bool(_SYNTAX.match(character + text[:1]))


def escape_line_start(text: str) -> str:
    """Escape a line that would otherwise start a heading, a quote, a rule or a table."""
    return f"\\{text}" if _LINE_SYNTAX.match(text) else text


def finish_line(pieces: list[str]) -> str:
    """Join a line's pieces, turning the private marks into spaces and strikethrough."""
    text = "".join(pieces).rstrip(_BLANKS)
    if text.isascii():  # so it has no marks
        return clean_text(text)
    if STRIKE_END in text:
        text = _STRIKES_MEET.sub(r"\1", text)
        apart = EDGE * 2
        text = text.replace(STRIKE_START, f"{apart}~~").replace(STRIKE_END, f"~~{apart}")
    if EDGE in text or SOFT_EDGE in text:
        text = _JOINT.sub(_separator, text).replace(EDGE, "").replace(SOFT_EDGE, "")
    return clean_text(text)


def _separator(edges: re.Match[str]) -> str:
    """Return a space, or nothing, to put between two texts that touch in the markup."""
    text, start = edges.string, edges.start()
    left, right = text[start - 1], text[edges.end()]
    hard_edges = edges[0].count(EDGE)
    if left.isdigit() and (right.isdigit() or right in _LEADING_SIGNS):
        return " "
    if left in _LEADING_SIGNS and right.isdigit():
        # The currency sign may belong to the previous number, as in "12 €" followed by "15 €".
        closes = (
            text[max(start - 8, 0) : start - 1].rstrip(f" \xa0{EDGE}{SOFT_EDGE}")[-1:].isdigit()
        )
        return " " if closes else ""
    if left == "!" and right == "[":
        return " "  # or the link would become an image
    if not hard_edges or left in "([" or right in ".,;:!?)%]":
        return ""
    # An apostrophe, a hyphen or a quotation mark belongs to the word that it touches.
    if (
        hard_edges == 1
        and (left in _JOINERS or right in _JOINERS)
        and (left == "^" or not right.isdigit())
    ):
        return ""
    in_a_word = hard_edges == 1 and left.isalpha() and right.isalpha() and not right.isupper()
    return "" if in_a_word else " "


# Rejoin prices whose cents stand in an element of their own.
# --------------------------------------------------------------------------------------------------

# A text node with only cents, such as "99", ",99 €" or "99 kr.". The groups are the separator, the
# two digits and the currency.
CENTS = re.compile(r"\s*+([.,€])?\s*+([0-9]{2})\s*+([$€£¥₹₽₺₴]|[^\W\d]{1,3}\.?)?\s*+")

_SIGNS = tuple("$€£¥₹")
_MARKS = EDGE + SOFT_EDGE + STRIKE_START + STRIKE_END
_MARK_RUNS = re.compile(f"[{_MARKS}]+")
_GAP = f"[\\s{_MARKS}]*+"
_WHOLE_UNITS = re.compile(f"{WHOLE_UNITS}{_GAP}([.,€])?({_GAP})$")
_SENTENCE_GOES_ON = re.compile(r"[.,;)]|\s+[a-z]{4}")
_LOOK_BACK = 24  # pieces of the line


def join_cents(pieces: list[str], cents: re.Match[str], node: LexborNode) -> str | None:
    """Append cents to the number that ends the line, if they belong to it.

    Return the text after the cents, such as a currency sign, or None if nothing was joined.
    """
    tail = "".join(pieces[-_LOOK_BACK:])
    whole = _WHOLE_UNITS.search(tail, max(len(tail) - 80, 0))
    if not whole:
        return None
    touching = (
        not _MARK_RUNS.sub("", tail[whole.end(1) :] + cents[0]).partition(cents[2])[0].strip(".,")
    )
    before = _MARK_RUNS.sub("", tail[: whole.start()]).rstrip()
    mark = cents[1] or whole[2]
    # A separator alone is not enough: "March 3, <b>24</b>" and "Size 12 <b>€99</b>" have no cents.
    # It must be a point or comma that is in the cents' own node, or has no space next to it.
    has_point = mark in (".", ",") and (cents[1] or touching)
    if not (has_point or _styled_as_cents(node, before, touching)):
        return None
    if not has_point and whole[1] in ("2", "10") and _is_inside_a_sentence(node, before):
        return None  # "up to 2³² rows"
    rest = cents[3] or ("€" if mark == "€" else "")
    ending = mark + cents[2] if mark in (".", ",") else with_cents(whole[1], cents[2])[-3:]
    surplus = len(tail) - whole.end(1)
    while surplus >= len(pieces[-1]):
        surplus -= len(pieces.pop())
    last = pieces.pop()
    units, after = last[: len(last) - surplus], last[len(last) - surplus :]
    pieces.append(f"{units}{ending}{STRIKE_END * (STRIKE_END in after)}")
    return rest


def join_cents_to_line(line: MarkdownLine, cents: re.Match[str], node: LexborNode) -> bool:
    """Add cents in a block of their own to the line before, and return True if so.

    Only their styling can show that they are cents.
    """
    pieces = [line.text]
    rest = join_cents(pieces, cents, node) if _styled_as_cents(node, "", False) else None
    if rest is not None:
        line.text = f"{''.join(pieces)} {rest}".rstrip()
    return rest is not None


def _is_inside_a_sentence(node: LexborNode, before: str) -> bool:
    following = node.parent and node.parent.next
    after = (following.text_content or "") if following else ""
    return before[-1:].islower() and bool(_SENTENCE_GOES_ON.match(after))


def _styled_as_cents(node: LexborNode, before: str, touching: bool) -> bool:
    around = filter(None, (node.parent, node.parent and node.parent.parent))
    follows_sign = touching and before.endswith(_SIGNS)
    is_power = before.endswith(("×", "x"))  # 6 × 10²³
    return not is_power and is_styled_as_cents(around, follows_amount=follows_sign)


# Collect text into lines, with their links, markers and spacing.
# --------------------------------------------------------------------------------------------------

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
        cents = CENTS.fullmatch(text) if self._joins_cents else None
        if cents and not pieces and self.lines and join_cents_to_line(self.lines[-1], cents, node):
            self.node = None
            return
        if cents and (rest := join_cents(pieces, cents, node)) is not None:
            self._link_start = min(self._link_start, len(pieces))
            text = f" {rest}" if rest else ""
            text += " " * cents[0][-1].isspace()
        if (
            self._last_character in "<]~"
            and pieces
            and completes_syntax(self._last_character, text)
        ):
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
        self.lines.append(MarkdownLine(text, end, prefix, gap, "", self.node))
        self._gap = False


def _escape_brackets(text: str) -> str:
    return _BRACKET.sub(lambda match: match[0] if len(match[0]) == 2 else f"\\{match[0]}", text)
