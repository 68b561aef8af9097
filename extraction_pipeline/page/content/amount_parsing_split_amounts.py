"""Sums whose sign, units and cents stand in elements of their own."""

import re

from extraction_pipeline.common.values import Locale, read_currency
from extraction_pipeline.common.values.numbers_numerals import with_cents
from extraction_pipeline.page.dom.outline import Outline, Text
from extraction_pipeline.page.dom.superscripts_cents import WHOLE_UNITS, is_styled_as_cents

NUMBER_ALONE = re.compile(r"\d[\d.,' ]*(?:[.,:][-–])?")
_WHOLE_UNITS = re.compile(rf"{WHOLE_UNITS}([.,]| ?€)?$")
_CENTS = re.compile(r"([.,€])? ?(\d\d)(?!\d)([^\d%]{0,6})")
_MAX_PART_LENGTH = 9
_MAX_STYLED_TEXTS = 4  # in an element whose style is that of the cents
_MAX_TEXTS = 12  # in the element that holds all parts


def join_parts(outline: Outline, position: int, locale: Locale) -> tuple[range, str]:
    """Return the range of texts that make up the sum at `position`, and their joined text."""
    texts = outline.texts

    def part(index: int) -> str:
        is_short = 0 <= index < len(texts) and len(texts[index].text) <= _MAX_PART_LENGTH
        return (
            texts[index].text if is_short and outline.together(position, index, _MAX_TEXTS) else ""
        )

    def is_sign(text: str) -> bool:
        return bool(text and read_currency(re.split("[/*(]", text)[0].strip(), locale))

    text, start, end = texts[position].text, position, position + 1
    if text[0].isdigit() and is_sign(part(position - 1)):
        text, start = f"{part(position - 1)} {text}", position - 1
    if units := _WHOLE_UNITS.search(text):
        own_mark = part(end) if part(end) in (".", ",", "€") else ""
        place = end + 1 if own_mark else end
        is_another_sum = "€" in text and "€" in part(place)
        if not is_another_sum and (cents := _CENTS.fullmatch(part(place))):
            mark = (units[2] or own_mark or cents[1] or "").strip()
            is_signed = is_sign(cents[3]) or is_sign(part(place + 1))
            is_clear = mark in (".", ",") or (is_signed and not mark and start == position)
            if is_clear or _is_set_as_cents(texts[place]):
                amount = with_cents(text.rstrip("., €"), cents[2])
                text, end = amount + ("€" if mark == "€" else cents[3]), place + 1
    if start == position and NUMBER_ALONE.fullmatch(text) and is_sign(part(end)):
        text, end = f"{text} {part(end)}", end + 1
    return range(start, end), text


def _is_set_as_cents(text: Text) -> bool:
    """Return True if two digits are set as cents. After a price they may also count reviews."""
    around = (element.node for element in text.element.upwards(2, _MAX_STYLED_TEXTS))
    return text.touches or is_styled_as_cents(around, follows_amount=True)
