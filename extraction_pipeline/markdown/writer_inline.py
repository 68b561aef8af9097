"""Joins the text of many nodes into one line, and escapes it for Markdown."""

import re

from extraction_pipeline.common.values import clean_text

# Marks in a line under construction. Unicode sets these aside for such private use.
EDGE = "\ufdd0"  # of an element that a style sheet may set apart from its neighbour
SOFT_EDGE = "\ufdd1"  # of emphasis, which may start inside a word
STRIKE_START = "\ufdd2"
STRIKE_END = "\ufdd3"

_MAY_BE_SYNTAX = re.compile("[\\\\<\\]~`\ufdd0-\ufdd3]")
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
        text = _JOINT.sub(_joint, text).replace(EDGE, "").replace(SOFT_EDGE, "")
    return clean_text(text)


def _joint(edges: re.Match[str]) -> str:
    """Return a space, or nothing, to put between two texts that touch in the markup."""
    text, start = edges.string, edges.start()
    left, right = text[start - 1], text[edges.end()]
    hard_edges = edges[0].count(EDGE)
    if left.isdigit() and (right.isdigit() or right in _LEADING_SIGNS):
        return " "
    if left in _LEADING_SIGNS and right.isdigit():
        # The sign may close the number before it: "12 €" and "15 €".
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
