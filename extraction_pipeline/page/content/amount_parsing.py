"""Parse each sum of money in an outline, with what its own words and markup say of it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from extraction_pipeline.common.lexicon import LEXICON, Lexicon
from extraction_pipeline.common.values import PRICE, FoundValue, Locale, read_currency
from extraction_pipeline.common.values.numbers import with_cents
from extraction_pipeline.page.content.labels import MAX_LABEL_LENGTH, is_label
from extraction_pipeline.page.dom.elements import is_named, spell_out
from extraction_pipeline.page.dom.outline import Element, Outline, Text
from extraction_pipeline.page.dom.superscripts import WHOLE_UNITS, is_styled_as_cents
from extraction_pipeline.page.dom.visibility import STRUCK_TAGS, strikes_content

# What a sum of money is for, by the words and the markup around it.
# --------------------------------------------------------------------------------------------------


class PriceRole(StrEnum):
    """Name what a sum of money is for. Each is also a concept of the lexicon's `prices.toml`."""

    CURRENT = "current_price"
    FORMER = "former_price"
    LOWEST = "lowest_price"  # of the last 30 days
    WITHOUT_TAX = "without_tax"
    PER_UNIT = "per_unit"
    INSTALMENT = "instalment"  # or any other sum per month
    SUBSCRIPTION = "subscription"
    USED = "used"
    MEMBER = "member"
    SHIPPING = "shipping"
    SAVING = "saving"
    ADD_ON = "add_on"
    OTHER = "other_amount"  # a threshold, a total, the upper end of a range


class Cue(NamedTuple):
    """Hold a role that words or markup suggest for an amount."""

    role: PriceRole
    # True if the role applies only beside another price. A "regular price" or an "ex VAT" price
    # that stands alone is the current price.
    is_relative: bool = False


OFFERS = (PriceRole.SUBSCRIPTION, PriceRole.USED, PriceRole.MEMBER)  # other ways to buy

_REGULAR = Cue(PriceRole.FORMER, is_relative=True)
_WITHOUT_TAX = Cue(PriceRole.WITHOUT_TAX, is_relative=True)
_AFTER = {
    "per_unit_after": Cue(PriceRole.PER_UNIT),
    "instalment_after": Cue(PriceRole.INSTALMENT),
    "saving_after": Cue(PriceRole.SAVING),
    "other_amount_after": Cue(PriceRole.OTHER),
    "shipping": Cue(PriceRole.SHIPPING),
}
# In order of precedence: "Subscribe and save" is no saving.
_BEFORE = {
    "lowest_price": Cue(PriceRole.LOWEST, is_relative=True),
    **{role.value: Cue(role) for role in (*OFFERS, PriceRole.INSTALMENT)},
    "without_tax": _WITHOUT_TAX,
    "current_price": Cue(PriceRole.CURRENT),
    **{role.value: Cue(role) for role in (PriceRole.SHIPPING, PriceRole.SAVING, PriceRole.ADD_ON)},
    "per_unit": Cue(PriceRole.PER_UNIT, is_relative=True),
    "other_amount": Cue(PriceRole.OTHER),
    "former_price": Cue(PriceRole.FORMER),
    "regular_price": _REGULAR,
}
_MARKUP = {
    "former_price": Cue(PriceRole.FORMER),
    "lowest_price": Cue(PriceRole.LOWEST, is_relative=True),
    "without_tax": _WITHOUT_TAX,
    **{role.value: Cue(role, is_relative=True) for role in (*OFFERS, PriceRole.PER_UNIT)},
    "current_price": Cue(PriceRole.CURRENT),
    **{role.value: Cue(role) for role in (PriceRole.SHIPPING, PriceRole.SAVING, PriceRole.ADD_ON)},
    "instalment": Cue(PriceRole.INSTALMENT),
    "other_amount": Cue(PriceRole.OTHER),
    "regular_price": _REGULAR,
}


@lru_cache(maxsize=8192)
def cue_before(words: str, lexicon: Lexicon) -> Cue | None:
    """Return the cue in the lower-case words before a sum, if any."""
    for concept, cue in _BEFORE.items() if words else ():
        if match := lexicon[concept].search(words):
            if cue.role is PriceRole.LOWEST and "30" in words:
                return Cue(cue.role)
            # A later cue wins over "now": the sum after "Order now and save" is a saving.
            is_followed = cue.role is PriceRole.CURRENT and cue_before(
                words[match.end() :], lexicon
            )
            return is_followed or cue
    return None


@lru_cache(maxsize=8192)
def cue_after(words: str, lexicon: Lexicon) -> Cue | None:
    """Return the cue in the lower-case words after a sum, if any."""
    words = words.lstrip(" )*")
    for concept, cue in _AFTER.items() if words else ():
        if lexicon[concept].match(words):
            return cue
    words = words.lstrip("(（ ")
    if lexicon["without_tax"].match(words):
        return _WITHOUT_TAX
    # "with subscription", "for members"
    return offer_cue(" ".join(words.split()[:3]), lexicon)


@lru_cache(maxsize=8192)
def offer_cue(caption: str, lexicon: Lexicon) -> Cue | None:
    """Return the cue of a caption that names another way to buy, such as a subscription."""
    return next((Cue(role, True) for role in OFFERS if lexicon[role].search(caption)), None)


@lru_cache(maxsize=8192)
def markup_cue(names: str) -> Cue | None:
    """Return the cue in an element's id and class names, if any."""
    return next((cue for name, cue in _MARKUP.items() if is_named(names, f"{name}_markup")), None)


@lru_cache(maxsize=1024)
def role_for_field(name: str) -> PriceRole:
    """Return the role that a field's name asks for, such as FORMER for `list_price`."""
    words = spell_out(name) or name.lower()
    cue = markup_cue(words) or cue_before(words, LEXICON)
    return cue.role if cue else PriceRole.CURRENT


# Sums whose sign, units and cents stand in elements of their own.
# --------------------------------------------------------------------------------------------------

NUMBER_ALONE = re.compile(r"\d[\d.,' ]*(?:[.,:][-–])?")  # "1,299.00" or "12,-"
_WHOLE_UNITS = re.compile(rf"{WHOLE_UNITS}([.,]| ?€)?$")
_CENTS = re.compile(r"([.,€])? ?(\d\d)(?!\d)([^\d%]{0,6})")  # "99", ",99" or "99 €"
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
    """Return True if two digits are styled as cents, and so are not, say, a review count."""
    around = (element.node for element in text.element.upwards(2, _MAX_STYLED_TEXTS))
    return text.touches or is_styled_as_cents(around, follows_amount=True)


# Read each sum of money in an outline, with what its own words and markup say of it.
# --------------------------------------------------------------------------------------------------

# The distance, in texts, within which two prices or a price and its label are neighbours.
BESIDE = 6
_MAX_WORDS_LENGTH = 60  # characters on each side of a sum that may tell its role
_MAX_BARE_LETTERS = 15  # with more around it, a sum is part of a sentence

_DIGIT = re.compile(r"\d")
# A possible currency symbol: a sign, a letter of a script such as Arabic, Thai or Chinese, "S/", or
# an abbreviation with dots.
_SYMBOL = re.compile(r"[$£¥\u0590-\u1fff\u20a0-\u20cf\u3000-\uffff]|S/|\w\.\w\.")
# "EUR 5" or "5 euros".
_WORD_BY_A_NUMBER = re.compile(r"\b[A-Za-z]{1,3}(?=\.? ?\d)|(?<=\d )[A-Za-z]{1,5}\b")
_WORD = re.compile(r"[^\W\d]+")
_LETTER = re.compile(r"[^\W\d]")
_IN_A_CODE = re.compile(r"(?<=\w-)[A-Za-z]+\d|[A-Za-z]+\d+[A-Za-z]")  # "V36-RP091W" is no rupiah


@dataclass(slots=True, eq=False)
class Amount:
    """Describe one sum of money on a page: its value, its place and its role."""

    value: str  # canonical, such as "24.90"
    currency: str | None
    snippet: str  # its text, with the parts joined
    position: int  # of its digits in the outline
    element: Element
    label: str  # the words before it, in lower case
    cue: Cue | None  # what words or markup say of its role, if anything
    is_named: bool  # markup or a label calls it a price
    is_in_sentence: bool  # it is part of a sentence
    role: PriceRole = PriceRole.CURRENT

    @property
    def number(self) -> float:
        """Return the value as a float, for comparing amounts."""
        return float(self.value)


def read_amounts(outline: Outline, locale: Locale) -> list[Amount]:
    """Return every amount in an outline, each with its own cue but with no role assigned yet."""
    amounts: list[Amount] = []
    span = range(0)
    for position, text in enumerate(outline.texts):
        if position >= span.stop and _DIGIT.search(text.text):
            span, joined = join_parts(outline, position, locale)
            amounts.extend(_amounts_in(outline, position, span, joined, locale))
    return amounts


def _amounts_in(
    outline: Outline, position: int, span: range, text: str, locale: Locale
) -> Iterator[Amount]:
    element = outline.texts[position].element
    is_bare = bool(NUMBER_ALONE.fullmatch(text))
    if not is_bare and not _may_hold_a_sign(text):
        return
    # Up to four levels of elements, starting with the text's own, while they stay small.
    around = list(element.upwards(4, 2 * BESIDE)) or [element]
    named = [each.is_named("price_markup") and each.size <= 2 * BESIDE for each in around]
    # Without a sign, only the name of the element tells a price from any other number.
    if is_bare and not any(named[:2]):
        return
    sums = [found for found in _sums_in(text, locale) if found.currency or is_bare]
    for number, found in enumerate(sums):
        if float(found.value) <= 0 or _IN_A_CODE.match(text, found.start):
            continue
        before, after = _words_around(outline, span, text, sums, number, locale)
        cue = _choose_cue(around, before, after, locale)
        if not cue and _ends_a_range(outline, span, before, number, locale):
            cue = Cue(PriceRole.OTHER)
        is_named = any(named) or bool(locale.lexicon["price_label"].search(before))
        rest = text[max(found.start - 80, 0) : found.start] + text[found.end : found.end + 80]
        is_in_sentence = len(_LETTER.findall(rest)) > _MAX_BARE_LETTERS
        snippet = text[max(found.start - 80, 0) : found.end + 80]
        yield Amount(
            found.value,
            found.currency,
            snippet,
            position,
            element,
            before,
            cue,
            is_named,
            is_in_sentence,
        )


@lru_cache(maxsize=4096)
def _sums_in(text: str, locale: Locale) -> tuple[FoundValue, ...]:
    """Find the prices in a text. This is cached, since a page's texts repeat and are read twice."""
    return tuple(PRICE.find(text, locale))


def _may_hold_a_sign(text: str) -> bool:
    """Test quickly whether a text may hold a currency sign, which spares most the parsing."""
    if len(text) > _MAX_WORDS_LENGTH and text.isascii() and "$" not in text:
        return any(map(_is_currency_word, _WORD_BY_A_NUMBER.findall(text)))
    return bool(_SYMBOL.search(text)) or any(map(_is_currency_word, _WORD.findall(text)))


@lru_cache(maxsize=8192)
def _is_currency_word(word: str) -> bool:
    return read_currency(word, Locale()) is not None


def _words_around(
    outline: Outline, span: range, text: str, sums: list[FoundValue], number: int, locale: Locale
) -> tuple[str, str]:
    """Return the words before and after a sum, taken from a neighbouring text if it has none."""
    texts = outline.texts
    found = sums[number]
    is_last = number + 1 == len(sums)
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
    label = texts[position - 1]
    words = texts[position - 1].text.lower()
    if len(words) > _MAX_WORDS_LENGTH or any(
        each.currency for each in _sums_in(label.text, locale)
    ):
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
    # A label on its own line must have at most three words, and share an element of at most three
    # texts with the sum.
    is_caption = outline.together(position, position - 1, 3) and len(words.split()) <= 3
    cue = cue_before(words, locale.lexicon) if is_caption else None
    is_title = label.element.is_named("heading_markup") or label.element.tag.startswith("h")
    telling = (PriceRole.FORMER, PriceRole.CURRENT, PriceRole.LOWEST, PriceRole.WITHOUT_TAX)
    return words if cue and not is_title and (cue.role in telling or " " not in words) else ""


def _ends_a_range(outline: Outline, span: range, before: str, number: int, locale: Locale) -> bool:
    """Return True for the upper end of a range such as "$10 to $14", which is not the price."""
    if number:
        return bool(locale.lexicon["range"].fullmatch(before))
    texts = outline.texts[max(span.start - 2, 0) : span.start]
    if texts and texts[0].line != texts[-1].line and texts[-1].text.isalpha():
        return False  # the word starts a line of its own, as a name does
    if texts and any(strikes_content(each.node) for each in texts[0].element.upwards(3, BESIDE)):
        return False  # "reduced from $30 to $20"
    earlier = [text.text.lower() for text in texts]
    words = earlier if earlier[-1:] == [before] or not before else [*earlier, before]
    lower_end, _, word = " ".join(words).rpartition(" ")
    is_price = _DIGIT.search(lower_end[-6:]) and _may_hold_a_sign(lower_end[-15:])
    return bool(is_price and locale.lexicon["range"].fullmatch(word))


def _choose_cue(around: list[Element], before: str, after: str, locale: Locale) -> Cue | None:
    """Choose the cue for a sum's role.

    A cue that firmly says "not the current price" wins over any other.
    """
    spoken = (each.attribute("aria-label").lower() for each in around if each.size == 1)
    spoken = (words for words in spoken if len(_sums_in(words[:_MAX_WORDS_LENGTH], locale)) < 2)
    before = before or next(filter(None, spoken), "")[:_MAX_WORDS_LENGTH].rstrip("0123456789.,$€£ ")
    if (said := cue_before(before, locale.lexicon)) == Cue(PriceRole.CURRENT):
        # The label says "current", so ignore class names.
        around = [each for each in around if each.tag in STRUCK_TAGS]
    worded = [cue_after(after, locale.lexicon), said]
    if before.endswith("(") and after.startswith("/"):  # whatever the unit: "($6.24 / Pack)"
        worded[0] = worded[0] or Cue(PriceRole.PER_UNIT, is_relative=True)
    struck = Cue(PriceRole.FORMER) if any(strikes_content(each.node) for each in around) else None
    # The innermost name decides: an element called "sale price" may hold the old price too.
    named = (
        Cue(PriceRole.CURRENT) if each.tag == "ins" else markup_cue(each.names)
        for each in around
        if each.size <= BESIDE
    )
    cues = [cue for cue in (*worded, struck, next(filter(None, named), None)) if cue]
    return min(cues, key=lambda cue: cue.is_relative or cue.role is PriceRole.CURRENT, default=None)
