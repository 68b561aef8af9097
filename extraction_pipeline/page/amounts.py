"""Every sum of money that a page shows, with its currency and its role."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter
from typing import TYPE_CHECKING

from propcache import cached_property
from selectolax.lexbor import LexborNode

from extraction_pipeline.page.labels import MAX_LABEL_LENGTH, is_label
from extraction_pipeline.page.outline import Element, Outline, read_outline
from extraction_pipeline.page.price_roles import (
    OFFERS,
    Cue,
    PriceRole,
    cue_after,
    cue_before,
    markup_cue,
    offer_cue,
)
from extraction_pipeline.page.split_amounts import NUMBER_ALONE, join_parts
from extraction_pipeline.page.visibility import is_hidden, strikes
from extraction_pipeline.values import PRICE, Found, Locale, read_currency, same_currency

if TYPE_CHECKING:
    from extraction_pipeline.page.page import Page

BESIDE = 6  # texts between two prices of one block, and texts in one price with its label
_MAX_WORDS_LENGTH = 60  # characters on each side of a sum that may tell its role
_MAX_BARE_LETTERS = 15  # with more around it, a sum is part of a sentence
_SURROUNDINGS = range(120, 1500)  # characters that `at` reads around a node

_DIGIT = re.compile(r"\d")
_SYMBOL = re.compile(r"[$£¥\u0590-\u1fff\u20a0-\u20cf\u3000-\uffff]|S/|\w\.\w\.")
_WORD = re.compile(r"[^\W\d]+")
_LETTER = re.compile(r"[^\W\d]")
_PERCENTAGE = re.compile(r"(?<![\d.,])(\d\d?) ?%(?! ?(?:vat|mwst|tva|iva|btw))", re.IGNORECASE)


@dataclass(slots=True, eq=False)
class Amount:
    value: str  # canonical, such as "24.90"
    currency: str | None
    snippet: str  # its text, with the parts joined
    position: int  # of its digits in the outline
    element: Element
    label: str  # the words before it, in lower case
    cue: Cue | None  # what words or markup say of its role, if anything
    is_named: bool  # markup or a label calls it a price
    is_wordy: bool  # it is part of a sentence
    role: PriceRole = PriceRole.CURRENT

    @property
    def number(self) -> float:
        return float(self.value)


class Amounts:
    def __init__(self, page: "Page") -> None:
        self._page = page
        self._local: dict[int, tuple[Outline, list[Amount]]] = {}
        self._lengths: dict[int, int] = {}

    def __iter__(self) -> Iterator[Amount]:
        return iter(self.all)

    @cached_property
    def all(self) -> list[Amount]:
        """The visible ones, in page order."""
        return find_amounts(self._page.outline, self._page.locale)

    def inside(self, element: Element) -> list[Amount]:
        """Those in an element of the page's outline."""
        return _within(self.all, element.start, element.end)

    def beside(self, amount: Amount) -> list[Amount]:
        """The other amounts of the same item. `amount` is one of `all`."""
        return _beside(self._page.outline, self.all, amount)

    def at(self, node: LexborNode) -> list[Amount]:
        """Those in a node, even a hidden one. Only its surroundings are read."""
        outline, amounts = self._read_around(node)
        element = outline.element_of(node if node.is_element_node else node.parent)
        return _within(amounts, element.start, element.end) if element else []

    def around(self, node: LexborNode) -> list[Amount]:
        """Those in a node, and then the others of the same item."""
        outline, amounts = self._read_around(node)
        own = self.at(node)
        others = (other for amount in own for other in _beside(outline, amounts, amount))
        return list(dict.fromkeys([*own, *others]))

    def _read_around(self, node: LexborNode) -> tuple[Outline, list[Amount]]:
        root, levels = node, 0
        while (parent := root.parent) is not None and parent.is_element_node:
            is_enough = self._length(root) >= _SURROUNDINGS.start
            if levels and (is_enough or (levels > 1 and self._length(parent) > _SURROUNDINGS.stop)):
                break
            root, levels = parent, levels + 1
        hidden = is_hidden(node)
        if (key := -root.mem_id if hidden else root.mem_id) not in self._local:
            outline = read_outline(root, with_hidden=hidden)
            self._local[key] = outline, find_amounts(outline, self._page.locale)
        return self._local[key]

    def _length(self, node: LexborNode) -> int:
        if node.mem_id not in self._lengths:
            self._lengths[node.mem_id] = len(node.text(strip=True))
        return self._lengths[node.mem_id]


def find_amounts(outline: Outline, locale: Locale) -> list[Amount]:
    amounts: list[Amount] = []
    span = range(0)
    for position, text in enumerate(outline.texts):
        if position >= span.stop and _DIGIT.search(text.text):
            span, joined = join_parts(outline, position, locale)
            amounts.extend(_read_amounts(outline, position, span, joined, locale))
    for amount in amounts:
        amount.cue = _caption_cue(outline, amounts, amount, locale) or amount.cue
    for amount in amounts:
        amount.role = _role(outline, amounts, amount)
    return amounts


def _read_amounts(
    outline: Outline, position: int, span: range, text: str, locale: Locale
) -> Iterator[Amount]:
    element = outline.texts[position].element
    is_bare = bool(NUMBER_ALONE.fullmatch(text))
    if not is_bare and not _may_hold_a_sign(text):
        return
    around = list(element.upwards(4, 2 * BESIDE)) or [element]
    named = [each.is_named("price_markup") and each.size <= 2 * BESIDE for each in around]
    # Without a sign, only the name of the element tells a price from any other number.
    if is_bare and not any(named[:2]):
        return
    sums = [found for found in PRICE.find(text, locale) if found.currency or is_bare]
    for number, found in enumerate(sums):
        if float(found.value) <= 0:
            continue
        before, after = _words_around(outline, span, text, sums, number, locale)
        cue = _cue(around, before, after, locale)
        if not cue and _ends_a_range(outline, span, before, number, locale):
            cue = Cue(PriceRole.OTHER)
        is_named = any(named) or bool(locale.lexicon["price_label"].search(before))
        rest = text[max(found.start - 80, 0) : found.start] + text[found.end : found.end + 80]
        is_wordy = len(_LETTER.findall(rest)) > _MAX_BARE_LETTERS
        snippet = text[max(found.start - 80, 0) : found.end + 80]
        yield Amount(
            found.value, found.currency, snippet, position, element, before, cue, is_named, is_wordy
        )


def _may_hold_a_sign(text: str) -> bool:
    """A quick test that spares most texts the full reading."""
    return bool(_SYMBOL.search(text)) or any(map(_is_currency_word, _WORD.findall(text)))


@lru_cache(maxsize=8192)
def _is_currency_word(word: str) -> bool:
    return read_currency(word, Locale()) is not None


def _words_around(
    outline: Outline, span: range, text: str, sums: list[Found], number: int, locale: Locale
) -> tuple[str, str]:
    """The label before a sum and the words after it, from a neighbour if it has none."""
    texts, found, is_last = outline.texts, sums[number], number + 1 == len(sums)
    before = text[sums[number - 1].end if number else 0 : found.start][-_MAX_WORDS_LENGTH:]
    after = text[found.end : None if is_last else sums[number + 1].start][:_MAX_WORDS_LENGTH]
    if not number and span.start and not _LETTER.search(before):
        before = f"{_label_before(outline, span.start, locale)} {before}"
    if is_last and not _LETTER.search(after) and span.stop < len(texts):
        sequel = texts[span.stop]
        if sequel.line == texts[span.stop - 1].line:
            after += f" {sequel.text[:_MAX_WORDS_LENGTH]}"
    # In "$60 Ex Tax: $50", the words are the next sum's.
    is_next_label = after.partition(":")[1] and len(after.partition(":")[0]) <= MAX_LABEL_LENGTH
    return before.strip().lower(), "" if is_next_label else " ".join(after.lower().split())


def _label_before(outline: Outline, position: int, locale: Locale) -> str:
    texts = outline.texts
    label, words = texts[position - 1], texts[position - 1].text.lower()
    if len(words) > _MAX_WORDS_LENGTH or _DIGIT.search(words[-3:]):
        return ""
    if any(each.tag in ("a", "button") for each in label.element.upwards(2, label.element.size)):
        return ""
    if is_label(outline, position - 1):
        return words
    if label.line == texts[position].line:
        # In "$4.99 delivery $24.90", the word belongs to the first sum.
        is_second = position > 1 and texts[position - 2].line == label.line
        is_second = is_second and bool(_DIGIT.search(texts[position - 2].text))
        return "" if is_second and cue_after(words, locale.lexicon) else words
    # On a line of its own, it must share a small block with the sum alone.
    is_caption = outline.together(position, position - 1, 3) and len(words.split()) <= 3
    cue = cue_before(words, locale.lexicon) if is_caption else None
    is_title = label.element.is_named("heading_markup") or label.element.tag.startswith("h")
    telling = (PriceRole.FORMER, PriceRole.CURRENT, PriceRole.LOWEST, PriceRole.WITHOUT_TAX)
    return words if cue and not is_title and (cue.role in telling or " " not in words) else ""


def _ends_a_range(outline: Outline, span: range, before: str, number: int, locale: Locale) -> bool:
    """Of "$10 to $14", the price is the lower end."""
    if number:
        return bool(locale.lexicon["range"].fullmatch(before))
    texts = outline.texts[max(span.start - 2, 0) : span.start]
    if texts and texts[0].line != texts[-1].line and texts[-1].text.isalpha():
        return False  # the word starts a line of its own, as a name does
    earlier = [text.text.lower() for text in texts]
    words = earlier if earlier[-1:] == [before] or not before else [*earlier, before]
    lower_end, _, word = " ".join(words).rpartition(" ")
    is_price = _DIGIT.search(lower_end[-6:]) and _may_hold_a_sign(lower_end[-15:])
    return bool(is_price and locale.lexicon["range"].fullmatch(word))


def _cue(around: list[Element], before: str, after: str, locale: Locale) -> Cue | None:
    """A firm sign that it is not the price outweighs any other sign."""
    worded = [cue_after(after, locale.lexicon), cue_before(before, locale.lexicon)]
    struck = Cue(PriceRole.FORMER) if any(strikes(each.node) for each in around) else None
    # The innermost name decides: an element called "sale price" may hold the old price too.
    named = (
        Cue(PriceRole.CURRENT) if each.tag == "ins" else markup_cue(each.names)
        for each in around
        if each.size <= BESIDE
    )
    cues = [cue for cue in (*worded, struck, next(filter(None, named), None)) if cue]
    return min(cues, key=lambda cue: cue.is_relative or cue.role is PriceRole.CURRENT, default=None)


def _caption_cue(
    outline: Outline, amounts: list[Amount], amount: Amount, locale: Locale
) -> Cue | None:
    """The caption of a block that holds one way to buy, such as "Subscribe and save"."""
    if amount.cue and amount.cue.role is not PriceRole.CURRENT:
        return None
    if locale.lexicon["current_price"].search(amount.label):
        return None
    block = amount.element
    for element in amount.element.upwards(6, 2 * BESIDE):
        others = _within(amounts, element.start, element.end)
        if any(other is not amount and _may_be_current(other) for other in others):
            break
        block = element
    for text in outline.texts[max(block.start, amount.position - 3) : amount.position]:
        is_caption = len(text.text) <= MAX_LABEL_LENGTH and text.element.tag not in ("a", "h1")
        if is_caption and (cue := offer_cue(text.text.lower(), locale.lexicon)):
            return cue
    return None


def _may_be_current(amount: Amount) -> bool:
    return amount.cue is None or amount.cue.role is PriceRole.CURRENT


def _role(outline: Outline, amounts: list[Amount], amount: Amount) -> PriceRole:
    cue = amount.cue
    if cue and not cue.is_relative:
        return cue.role
    is_offer = cue is not None and cue.role in OFFERS
    others = _beside(outline, amounts, amount, 4 * BESIDE if is_offer else BESIDE)
    prices = [other for other in others if _may_be_current(other) and not other.is_wordy]
    lower = [other for other in prices if other.number < amount.number]
    if cue is None:
        is_replaced = any(other.cue or _is_discount(outline, other, amount) for other in lower)
        return PriceRole.FORMER if is_replaced else PriceRole.CURRENT
    if cue.role is PriceRole.FORMER:
        return cue.role if lower else PriceRole.CURRENT
    prices += [o for o in others if o.cue and o.cue.is_relative and o.cue.role is PriceRole.FORMER]
    is_apart = any(other.value != amount.value for other in prices)
    return cue.role if is_apart else PriceRole.CURRENT


def _is_discount(outline: Outline, lower: Amount, higher: Amount) -> bool:
    """Only a style sheet may strike a price out, but a "-20%" that fits the two gives it away."""
    if abs(lower.position - higher.position) > 3:
        return False
    near = outline.texts[max(lower.position - 8, 0) : lower.position + 5]
    saved = 100 * (1 - lower.number / higher.number)
    percentages = (int(number) for text in near for number in _PERCENTAGE.findall(text.text))
    return saved > 1 and any(abs(percentage - saved) < 1 for percentage in percentages)


def _within(amounts: list[Amount], start: int, end: int) -> list[Amount]:
    first, last = (bisect_left(amounts, at, key=attrgetter("position")) for at in (start, end))
    return amounts[first:last]


def _beside(
    outline: Outline, amounts: list[Amount], amount: Amount, reach: int = BESIDE
) -> list[Amount]:
    def is_item(branch: Element) -> bool:
        is_linked = any(link.size for link in outline.links_in(branch))
        is_headed = reach <= BESIDE and bool(outline.inside(branch, "heading", 1))
        return is_linked or is_headed or bool(outline.inside(branch, "image", 1))

    def is_of_another_item(other: Amount) -> bool:
        if amount.element.holds(other.element) or other.element.holds(amount.element):
            return False
        return is_item(amount.element.branch_apart_from(other.element)) and is_item(
            other.element.branch_apart_from(amount.element)
        )

    near = _within(amounts, amount.position - reach, amount.position + reach + 1)
    return [
        other
        for other in near[: 4 * reach]
        if other is not amount and same_currency(other.currency, amount.currency)
        if not is_of_another_item(other)
    ]
