"""Join a sum of money whose sign, whole units and cents stand in elements of their own.

`amount_parsing.py` calls this for each text with a digit. The three texts of
`<span>$</span><b>24</b><sup>90</sup>` become the one text "$ 24.90".
"""

import re

from extraction_pipeline.common.values import Locale, read_currency
from extraction_pipeline.common.values.numbers import with_cents
from extraction_pipeline.page.dom.outline import Outline, Text
from extraction_pipeline.page.dom.superscripts import WHOLE_UNITS, is_styled_as_cents

NUMBER_ALONE = re.compile(r"\d[\d.,' ]*(?:[.,:][-–])?")  # "1,299.00" or "12,-"
_WHOLE_UNITS = re.compile(rf"{WHOLE_UNITS}([.,]| ?€)?$")  # "1.299", "12," or "12 €"
_CENTS = re.compile(r"([.,€])? ?(\d\d)(?!\d)([^\d%]{0,6})")  # "99", ",99" or "99 €"
_AFTER_SIGN = re.compile("[/*(]")  # as in "€/kg" and "€*"
_MAX_PART_LENGTH = 9  # characters
_MAX_TEXTS = 12  # in the element that holds all parts


def join_parts(outline: Outline, position: int, locale: Locale) -> tuple[range, str]:
    """Return the range of texts that make up the sum at `position`, and their joined text."""
    texts = outline.texts

    def part(index: int) -> str:
        """Return the text at an index if it is short and near enough to be a part, or else ""."""
        is_short = 0 <= index < len(texts) and len(texts[index].text) <= _MAX_PART_LENGTH
        is_part = is_short and outline.together(position, index, _MAX_TEXTS)
        return texts[index].text if is_part else ""

    def is_sign(text: str) -> bool:
        return bool(text and read_currency(_AFTER_SIGN.split(text)[0].strip(), locale))

    text, start, end = texts[position].text, position, position + 1
    if text[0].isdigit() and is_sign(sign := part(position - 1)):
        text, start = f"{sign} {text}", position - 1
    if (following := part(end)) and (units := _WHOLE_UNITS.search(text)):
        # The decimal mark may have an element of its own too.
        own_mark = following if following in (".", ",", "€") else ""
        place = end + 1 if own_mark else end
        cents = _CENTS.fullmatch(part(place))
        if cents and not ("€" in text and "€" in cents[0]):  # two signs mean two sums
            mark = (units[2] or own_mark or cents[1] or "").strip()
            is_signed = is_sign(cents[3]) or is_sign(part(place + 1))
            is_clear = mark in (".", ",") or (is_signed and not mark and start == position)
            if is_clear or _is_set_as_cents(texts[place]):
                amount = with_cents(text.rstrip("., €"), cents[2])
                text, end = amount + ("€" if mark == "€" else cents[3]), place + 1
                following = part(end)
    if start == position and NUMBER_ALONE.fullmatch(text) and is_sign(following):
        text, end = f"{text} {following}", end + 1
    return range(start, end), text


def _is_set_as_cents(text: Text) -> bool:
    """Return True if two digits are styled as cents, and so are not, say, a review count."""
    around = (element.node for element in text.element.upwards(levels=2, size=4))
    return text.touches or is_styled_as_cents(around, follows_amount=True)
