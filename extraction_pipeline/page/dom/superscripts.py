"""Tell raised cents, as in `12<sup>99</sup>`, from the raised mark of a footnote.

Every reader that joins cents to their price asks `is_styled_as_cents`. `Page` calls
`superscript_note_marks` right after parsing, so that readers see "120¹" and never 1201.
"""

import re
from collections.abc import Iterable

from selectolax.lexbor import LexborHTMLParser, LexborNode

from extraction_pipeline.common.values.columns import RAISED_DIGITS
from extraction_pipeline.page.dom.elements import is_named, names_in
from extraction_pipeline.page.dom.visibility import MAY_RAISE, raises_content

WHOLE_UNITS = r"(?<![0-9.,])([0-9]++(?:[., \xa0][0-9]{3})*)"  # "12" or "1.299"
# A footnote's mark: "1", "[2]", "a", "**" or "1, 2".
_MARK = re.compile(r"[(\[]?(?:\d{1,2}|[a-z]|[*†‡§]{1,3})(?:, ?(?:\d{1,2}|[a-z]))*[)\]]?")
# An exponent, as in "m²" or "×10³". \x00 marks where the raised text starts.
_POWER = re.compile(r"(?:\b|\d)(?:[kcmd]?m|ft|in|mi|yd|s)\x00[23]|[×x] ?10\x00\d+")
# Fuel is priced in tenths of a cent, and the last digit is a raised 9.
_FUEL_PRICE = re.compile(r"\d[.,]\d\d\x009")
_HAS_DECIMALS = re.compile(r"\d[.,]\d\d?$")
_TO_RAISED = str.maketrans("0123456789", RAISED_DIGITS)
_LOOK_BACK = 8  # characters


def is_styled_as_cents(around: Iterable[LexborNode], *, follows_amount: bool) -> bool:
    """Return True if the elements around two digits set them as cents.

    A <small> tag or a price's class is evidence only if `follows_amount`, which says that the
    number before the digits is known to be a sum of money.
    """
    for each in around:
        names = names_in(each.attributes)
        if raises_content(each) or is_named(names, "cents_markup"):
            return True
        if follows_amount and (each.tag == "small" or is_named(names, "price_markup")):
            return True
    return False


def is_note_mark(before: str, raised: str) -> bool:
    """Return True if a raised text refers to a note, and is no part of the text before it."""
    joined = f"{before[-_LOOK_BACK:]}\0{raised}"
    is_part = _POWER.search(joined) or _FUEL_PRICE.search(joined)
    return bool(before and _MARK.fullmatch(raised) and not is_part)


def may_be_cents(before: str, raised: str) -> bool:
    """Return True for two digits after a whole number, which may be cents or a footnote's mark."""
    is_after_whole_number = before[-1:].isdigit() and not _HAS_DECIMALS.search(before)
    return is_after_whole_number and len(raised) == 2 and raised.isdigit()


def to_superscript(mark: str) -> str:
    """Replace a text's digits by superscript digits."""
    return mark.translate(_TO_RAISED)


def superscript_note_marks(tree: LexborHTMLParser) -> None:
    """Spell the marks after numbers in raised digits, so that no reader takes them for digits."""
    for node in filter(raises_content, tree.css(MAY_RAISE)):
        mark = node.text(strip=True)
        before = _text_before(node)
        if not (mark[:1].isdigit() and before[-1:].isdigit() and is_note_mark(before, mark)):
            continue
        # Two digits that may be cents are left alone, unless they hold a link, as to a footnote.
        if not may_be_cents(before, mark) or node.css_first("a"):
            for text in [each for each in node.traverse(include_text=True) if each.is_text_node]:
                text.replace_with(to_superscript(text.text_content or ""))


def _text_before(node: LexborNode) -> str:
    """Return the text that a node directly follows. The node may be all that a link holds."""
    before = node.prev or (node.parent.prev if node.parent and node.parent.tag == "a" else None)
    return before.text()[-_LOOK_BACK:].rstrip() if before else ""
