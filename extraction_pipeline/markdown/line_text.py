"""Join the texts of many nodes into one line, and escape them for Markdown.

Only CSS knows whether `<span>Colour</span><span>red</span>` shows one word or two. So the writer
puts a placeholder at each edge of an inline element, and `finish_line` turns it into a space or
into nothing, by the characters on both sides.
"""

import re

from extraction_pipeline.common.values import clean_text

# Placeholders in a line that is being built. Unicode reserves these code points for internal use.
EDGE = "\ufdd0"  # the start or end of an inline element, where CSS may add space
SOFT_EDGE = "\ufdd1"  # the start or end of emphasis, which may be inside a word
STRIKE_START = "\ufdd2"
STRIKE_END = "\ufdd3"

_MAY_BE_SYNTAX = re.compile("[\\\\<\\]~`\ufdd0-\ufdd3]")
# What Markdown would interpret: a backslash escape, "<a", "](", "~~" or a backtick. It also matches
# our placeholders.
_SYNTAX = re.compile(r"\\(?=[^\w\s]|$)|<(?=[A-Za-z/!?])|\](?=[(\[:])|~(?=~)|[`\ufdd0-\ufdd3]")
# What would start a heading, a quote, a rule or a table row.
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
    """Put a backslash before a character of syntax, and drop one of our placeholders."""
    return f"\\{match[0]}" if match[0].isascii() else ""


def completes_syntax(character: str, text: str) -> bool:
    """Return True if the text would make markup of the character just before it."""
    return bool(_SYNTAX.match(character + text[:1]))


def escape_line_start(text: str) -> str:
    """Escape a line that would otherwise start a heading, a quote, a rule or a table."""
    return f"\\{text}" if _LINE_SYNTAX.match(text) else text


def finish_line(pieces: list[str]) -> str:
    """Join a line's pieces, turning the placeholders into spaces and strikethrough."""
    text = "".join(pieces).rstrip(_BLANKS)
    if text.isascii():  # so it has no placeholders
        return clean_text(text)
    if STRIKE_END in text:
        # Neighbouring struck texts become one. Two edges then set it apart from the text beside it,
        # as if it were an element beside another.
        text = _STRIKES_MEET.sub(r"\1", text)
        apart = EDGE * 2
        text = text.replace(STRIKE_START, f"{apart}~~").replace(STRIKE_END, f"~~{apart}")
    if EDGE in text or SOFT_EDGE in text:
        text = _JOINT.sub(_separator, text).replace(EDGE, "").replace(SOFT_EDGE, "")
    return clean_text(text)


def _separator(edges: re.Match[str]) -> str:
    """Return a space, or nothing, to put between two texts that touch in the markup.

    `edges` is the run of placeholders between them. With only soft edges, as in `<b>K</b>ettle`,
    they are joined unless two numbers would merge. One hard edge, as in `Ket<span>tle</span>`, may
    still be inside a word. Two or more, as between two <span>s, give a space except at a bracket or
    punctuation.
    """
    text, start = edges.string, edges.start()
    left, right = text[start - 1], text[edges.end()]
    hard_edges = edges[0].count(EDGE)
    if left.isdigit() and (right.isdigit() or right in _LEADING_SIGNS):
        return " "
    if left in _LEADING_SIGNS and right.isdigit():
        # The currency sign may belong to the previous number, as in "12 €" followed by "15 €".
        before_sign = text[max(start - 8, 0) : start - 1]  # up to seven characters
        follows_number = before_sign.rstrip(f" \xa0{EDGE}{SOFT_EDGE}")[-1:].isdigit()
        return " " if follows_number else ""
    if left == "!" and right == "[":
        return " "  # or the link would become an image
    if not hard_edges or left in "([" or right in ".,;:!?)%]":
        return ""
    # An apostrophe, a hyphen or a quotation mark belongs to the word that it touches. A digit on
    # the right stays apart, except as the exponent after "^".
    is_joined = (left in _JOINERS or right in _JOINERS) and (left == "^" or not right.isdigit())
    in_a_word = left.isalpha() and right.isalpha() and not right.isupper()
    return "" if hard_edges == 1 and (is_joined or in_a_word) else " "
