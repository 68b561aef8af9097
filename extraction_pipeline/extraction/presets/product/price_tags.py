"""The amounts of money that a page shows, and what the words and markup around each say of it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Literal

from extraction_pipeline.extraction.presets.findings import PRICE, Finding
from extraction_pipeline.extraction.presets.product import naming, wording
from extraction_pipeline.extraction.presets.product.layout import Box, Layout
from extraction_pipeline.page import strikes
from extraction_pipeline.values import Found, Locale, read_currency

MAX_TAG_LENGTH = 80  # an amount in a longer text is part of a sentence
_TAG_SIZE = 6  # texts in a box that is one price with its label

Role = Literal["current", "plain", "regular", "untaxed", "former", "other"]

_DIGIT = re.compile(r"\d")
_SYMBOL = re.compile(r"[$£¥\u0590-\u1fff\u20a0-\u20cf\u3000-\uffff]|S/|\w\.\w\.")
_WORD = re.compile(r"[^\W\d]+")
_LETTER = re.compile(r"[^\W\d]")
_NUMBER_ALONE = re.compile(r"\d[\d.,' ]*(?:[.,:][-–])?")
_WHOLE_UNITS = re.compile(r"(?<![\d.,])\d+(?:[., ]\d{3})*[.,]?$")
_CENTS = re.compile(r"[.,]? ?(\d\d(?!\d)\D{0,6})")
_PERCENTAGE = re.compile(r"(?<![\d.,])(\d\d?) ?%(?! ?(?:vat|mwst|tva|iva|btw))", re.IGNORECASE)
_EURO_CENTS = re.compile(r"€ ?\d\d")


@dataclass(slots=True)
class PriceTag:
    value: str
    currency: str | None
    snippet: str
    position: int  # of its text in the layout
    box: Box
    role: Role
    named: bool  # markup or a label calls it a price
    wordy: bool  # other words stand around it

    @property
    def amount(self) -> float:
        return float(self.value)

    def finding(self, note: str = "shown on the page") -> Finding:
        return Finding(self.value, self.snippet, note, self.currency)


def find_price_tags(layout: Layout, locale: Locale) -> list[PriceTag]:
    tags: list[PriceTag] = []
    following = 0
    for position, text in enumerate(layout.texts):
        if position >= following and len(text.text) <= MAX_TAG_LENGTH and _DIGIT.search(text.text):
            start, following, joined = _join_parts(layout, position, locale)
            tags.extend(_read_tags(layout, position, range(start, following), joined, locale))
    for pair in pairwise(tags):
        lower, higher = sorted(pair, key=lambda tag: tag.amount)
        if higher.role == "plain" and _is_discount(layout, lower, higher):
            higher.role = "former"
    return tags


def _is_discount(layout: Layout, lower: PriceTag, higher: PriceTag) -> bool:
    """Only a style sheet may strike a price out, but a "-20%" that fits the two gives it away."""
    if lower.role == "other" or abs(lower.position - higher.position) > 2:
        return False
    near = layout.texts[max(lower.position - 8, 0) : lower.position + 5]
    saved = 100 * (1 - lower.amount / higher.amount)
    percentages = (int(number) for text in near for number in _PERCENTAGE.findall(text.text))
    return saved > 1 and any(abs(percentage - saved) < 1 for percentage in percentages)


def _join_parts(layout: Layout, position: int, locale: Locale) -> tuple[int, int, str]:
    """Sign, units and cents often stand in elements of their own. Gives their span and text."""

    def part(index: int) -> str:
        is_short = 0 <= index < len(layout.texts) and len(layout.texts[index].text) <= 9
        is_near = is_short and layout.together(position, index, 2 * _TAG_SIZE)
        return layout.texts[index].text if is_near else ""

    def is_sign(text: str) -> bool:
        return bool(text and read_currency(re.split("[/*(]", text)[0], locale))

    text, start, end = layout.texts[position].text, position, position + 1
    if text[0].isdigit() and is_sign(part(position - 1)):
        text, start = f"{part(position - 1)} {text}", position - 1
    if _WHOLE_UNITS.search(text):
        separated = part(end) in (".", ",")
        if cents := _CENTS.fullmatch(part(end + separated)):
            if "%" not in cents[1]:
                units = text.rstrip(".,")
                mark = "," if re.search(r"\d\.\d", units) else "."
                text, end = f"{units}{mark}{cents[1]}", end + separated + 1
        elif _EURO_CENTS.fullmatch(part(end)):
            text, end = text + part(end), end + 1
        elif part(end) == "€" and re.fullmatch(r"\d\d", part(end + 1)):
            text, end = f"{text}€{part(end + 1)}", end + 2
    if start == position and _NUMBER_ALONE.fullmatch(text) and is_sign(part(end)):
        text, end = f"{text} {part(end)}", end + 1
    return start, end, text


def _read_tags(
    layout: Layout, position: int, span: range, text: str, locale: Locale
) -> Iterator[PriceTag]:
    box = layout.texts[position].box
    is_bare = bool(_NUMBER_ALONE.fullmatch(text))
    if not is_bare and not _may_hold_a_sign(text):
        return
    around = list(box.upwards(4, 2 * _TAG_SIZE))
    # Without a sign, only the name of the element tells a price from any other number.
    if is_bare and not any(naming.PRICE.search(other.names) for other in around[:2]):
        return
    amounts = [found for found in PRICE.datatype.find(text, locale) if found.currency or is_bare]
    for number, found in enumerate(amounts):
        if float(found.value) <= 0:
            continue
        before, after = _words_around(layout, span, text, amounts, number)
        named = any(naming.PRICE.search(other.names) for other in around)
        named = named or bool(wording.PRICE_LABEL.search(before))
        role = _role(around or [box], before, after)
        if role == "plain" and _ends_a_range(layout, span, before, number):
            role = "other"
        wordy = len(_LETTER.findall(text[: found.start] + text[found.end :])) > 15
        yield PriceTag(found.value, found.currency, text, position, box, role, named, wordy)


def _may_hold_a_sign(text: str) -> bool:
    """A quick test that spares most texts the full reading."""
    return bool(_SYMBOL.search(text)) or any(map(_is_currency_word, _WORD.findall(text)))


@lru_cache(maxsize=8192)
def _is_currency_word(word: str) -> bool:
    return read_currency(word, Locale()) is not None


def _words_around(
    layout: Layout, span: range, text: str, amounts: list[Found], number: int
) -> tuple[str, str]:
    """The label before an amount and the words after it, from a neighbour if it has none."""
    texts, found, is_last = layout.texts, amounts[number], number + 1 == len(amounts)
    before = text[amounts[number - 1].end if number else 0 : found.start]
    after = text[found.end : None if is_last else amounts[number + 1].start]
    if not number and span.start and not _LETTER.search(before):
        label = texts[span.start - 1]
        is_label = label.text.endswith((":", "：")) or label.box.tag in ("th", "td", "dt")
        is_label = is_label or label.line == texts[span.start].line
        # In "$4.99 delivery $24.90", the word belongs to the first amount.
        is_second = span.start > 1 and texts[span.start - 2].line == label.line
        follows_amount = is_second and wording.NOT_THE_PRICE_AFTER.match(label.text.lower())
        if is_label and not follows_amount and len(label.text) <= 40 and label.box.tag != "a":
            before = before if _DIGIT.search(label.text[-6:]) else f"{label.text} {before}"
    if is_last and not _LETTER.search(after) and span.stop < len(texts):
        sequel = texts[span.stop]
        if sequel.line == texts[span.stop - 1].line and not sequel.text.endswith(":"):
            after += sequel.text[:40]
    return before.strip().lower(), after.strip().lower()


def _ends_a_range(layout: Layout, span: range, before: str, number: int) -> bool:
    """Of "$10 to $14", the price is the lower end."""
    if number:
        return bool(wording.RANGE.match(before))
    texts = layout.texts[max(span.start - 2, 0) : span.start]
    if texts and texts[0].line != texts[-1].line and texts[-1].text.isalpha():
        return False  # the word starts a line of its own, as a name does
    earlier = [text.text.lower() for text in texts]
    words = earlier if earlier[-1:] == [before] or not before else [*earlier, before]
    lower_end, _, word = " ".join(words).rpartition(" ")
    is_price = _DIGIT.search(lower_end[-6:]) and _may_hold_a_sign(lower_end[-15:])
    return bool(is_price and wording.RANGE.match(word))


def _role(around: list[Box], before: str, after: str) -> Role:
    if wording.NOT_THE_PRICE.search(before) or wording.NOT_THE_PRICE_AFTER.match(after):
        return "other"
    if any(strikes(box.node) for box in around):
        return "former"
    own = [box for box in around if box.size <= _TAG_SIZE]
    if wording.FORMER_PRICE.search(before):
        return "regular"
    if wording.WITHOUT_TAX.match(after.lstrip("( ")) or wording.WITHOUT_TAX.search(before):
        return "untaxed"
    # The innermost name decides: a box called "sale price" may hold the old price too.
    for box in own:
        if naming.FORMER_PRICE.search(box.names):
            return "former"
        if box.tag == "ins" or naming.CURRENT_PRICE.search(box.names):
            return "current"
        if naming.NOT_THE_PRICE.search(box.names):
            return "other"
        if naming.REGULAR_PRICE.search(box.names):
            return "regular"
    return "plain"
