"""Rejoin a price whose cents stand in an element of their own: `12<sup>99</sup>` becomes 12.99.

The writer calls this for each text that matches `CENTS`. It is stricter than the joining of amounts
in `page/content/`, because it sees every number on the page, and not only sums of money.

`pieces` are the texts of the line so far. Between them stand invisible marks for the edges of
elements and of strikethrough (see `line_text.py`), which are skipped here.
"""

import re

from selectolax.lexbor import LexborNode

from extraction_pipeline.common.values.numbers import with_cents
from extraction_pipeline.markdown.blocks import MarkdownLine
from extraction_pipeline.markdown.line_text import EDGE, SOFT_EDGE, STRIKE_END, STRIKE_START
from extraction_pipeline.page.dom.superscripts import WHOLE_UNITS, is_styled_as_cents

# A text node with only cents, such as "99", ",99 €" or "99 kr.". The groups are the separator, the
# two digits and the currency.
CENTS = re.compile(r"\s*+([.,€])?\s*+([0-9]{2})\s*+([$€£¥₹₽₺₴]|[^\W\d]{1,3}\.?)?\s*+")

_SIGNS = tuple("$€£¥₹")
_MARKS = EDGE + SOFT_EDGE + STRIKE_START + STRIKE_END
_MARK_RUNS = re.compile(f"[{_MARKS}]+")
_GAP = f"[\\s{_MARKS}]*+"
# The end of a line such as "1.299", "12," or "12 €". The groups are the number and the separator.
_WHOLE_UNITS = re.compile(f"{WHOLE_UNITS}{_GAP}([.,€])?{_GAP}$")
# Punctuation, or a word of four or more small letters, such as " rows".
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
    # `between` is the visible text from the number to the cents, and `before` precedes the number.
    between = _MARK_RUNS.sub("", tail[whole.end(1) :] + cents[0]).partition(cents[2])[0]
    touching = not between.strip(".,")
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
    # The decimal mark and the cents, such as ",99". `with_cents` picks a mark if the page has none.
    ending = mark + cents[2] if mark in (".", ",") else with_cents(whole[1], cents[2])[-3:]
    # Cut whatever follows the whole units off the line, and put the cents there.
    # For the pieces ["12", " €"], the surplus is the two characters of " €".
    surplus = len(tail) - whole.end(1)
    while surplus >= len(pieces[-1]):
        surplus -= len(pieces.pop())
    last = pieces.pop()
    units, after = last[: len(last) - surplus], last[len(last) - surplus :]
    # If the text that is cut from this piece ended a strikethrough, end it after the cents.
    pieces.append(f"{units}{ending}{STRIKE_END * (STRIKE_END in after)}")
    return rest


def join_cents_to_line(line: MarkdownLine, cents: re.Match[str], node: LexborNode) -> bool:
    """Add cents in a block of their own to the line before, and return True if so.

    Only their styling can show that they are cents.
    """
    pieces = [line.text]
    is_styled = _styled_as_cents(node, before="", touching=False)
    rest = join_cents(pieces, cents, node) if is_styled else None
    if rest is not None:
        line.text = f"{''.join(pieces)} {rest}".rstrip()
    return rest is not None


def _is_inside_a_sentence(node: LexborNode, before: str) -> bool:
    following = node.parent and node.parent.next
    after = (following.text_content or "") if following else ""
    return before[-1:].islower() and bool(_SENTENCE_GOES_ON.match(after))


def _styled_as_cents(node: LexborNode, before: str, touching: bool) -> bool:
    """Return True if the markup around two digits sets them as cents.

    Raised digits and a class such as "cents" count. <small> and a class such as "price" count only
    if the digits touch a number with a currency sign before it.
    """
    around = filter(None, (node.parent, node.parent and node.parent.parent))
    follows_sign = touching and before.endswith(_SIGNS)
    is_power = before.endswith(("×", "x"))  # 6 × 10²³
    return not is_power and is_styled_as_cents(around, follows_amount=follows_sign)
