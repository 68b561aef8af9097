"""Find each sum of money in an outline, with what its own words and markup say that it is for.

Such a hint is a `Cue`. In "Was $39 Now $24.90", the first sum has the cue FORMER and the second has
CURRENT. `amounts.py` then compares neighbouring sums, to settle the role of each.

An outline is a page's visible text nodes in order, called "texts", and a position is an index into
them. An element's `size` is its number of texts. `upwards(levels, size)` yields it and its
ancestors: at most `levels` elements, none with more than `size` texts. A "concept" is a named set
of phrases in the lexicon, and `is_named` tests one against an element's id and classes.
"""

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

# The distance, in texts, within which two prices or a price and its label are neighbours.
BESIDE = 6
_MAX_WORDS_LENGTH = 60  # characters on each side of a sum that may tell its role
_MAX_BARE_LETTERS = 15  # with more letters around it, a sum is part of a sentence
_SNIPPET_REACH = 80  # characters on each side of a sum that its snippet keeps

_DIGIT = re.compile(r"\d")
# A possible currency symbol: a sign, a letter of a script such as Arabic, Thai or Chinese, "S/", or
# an abbreviation with dots.
_SYMBOL = re.compile(r"[$£¥\u0590-\u1fff\u20a0-\u20cf\u3000-\uffff]|S/|\w\.\w\.")
# "EUR 5" or "5 euros".
_WORD_BY_A_NUMBER = re.compile(r"\b[A-Za-z]{1,3}(?=\.? ?\d)|(?<=\d )[A-Za-z]{1,5}\b")
_WORD = re.compile(r"[^\W\d]+")
_LETTER = re.compile(r"[^\W\d]")
_IN_A_CODE = re.compile(r"(?<=\w-)[A-Za-z]+\d|[A-Za-z]+\d+[A-Za-z]")  # "V36-RP091W" is no rupiah

_NUMBER_ALONE = re.compile(r"\d[\d.,' ]*(?:[.,:][-–])?")  # "1,299.00" or "12,-"
_WHOLE_UNITS = re.compile(rf"{WHOLE_UNITS}(?P<mark>[.,]| ?€)?$")  # "1.299", "12," or "12 €"
# "99", ",99" or "99 €".
_CENTS = re.compile(r"(?P<mark>[.,€])? ?(?P<digits>\d\d)(?!\d)(?P<rest>[^\d%]{0,6})")
_AFTER_SIGN = re.compile("[/*(]")  # as in "€/kg" and "€*"
_MAX_PART_LENGTH = 9  # characters in a part of a split sum, such as its sign or its cents
_MAX_TEXTS = 12  # in the element that holds all parts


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


OFFERS = (PriceRole.SUBSCRIPTION, PriceRole.USED, PriceRole.MEMBER)  # other ways to buy

_REGULAR = Cue(PriceRole.FORMER, is_relative=True)
_WITHOUT_TAX = Cue(PriceRole.WITHOUT_TAX, is_relative=True)
# These three tables give the cue for each concept of the lexicon: in the words after a sum, in the
# words before it, and in its class names. The first match wins: "Subscribe and save" is no saving.
_AFTER = {
    "per_unit_after": Cue(PriceRole.PER_UNIT),
    "instalment_after": Cue(PriceRole.INSTALMENT),
    "saving_after": Cue(PriceRole.SAVING),
    "other_amount_after": Cue(PriceRole.OTHER),
    "shipping": Cue(PriceRole.SHIPPING),
}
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


def read_amounts(outline: Outline, locale: Locale) -> list[Amount]:
    """Return every amount in an outline, each with its own cue but with no role assigned yet."""
    amounts: list[Amount] = []
    span = range(0)
    for position, text in enumerate(outline.texts):
        if position >= span.stop and _DIGIT.search(text.text):
            span, joined = _join_parts(outline, position, locale)
            amounts.extend(_amounts_in(outline, position, span, joined, locale))
    return amounts


def _amounts_in(
    outline: Outline, position: int, span: range, text: str, locale: Locale
) -> Iterator[Amount]:
    """Yield the amounts in `text`, which joins the outline's texts in `span`."""
    element = outline.texts[position].element
    is_bare = bool(_NUMBER_ALONE.fullmatch(text))
    if is_bare:
        # Without a currency sign, only the markup tells a price from any other number.
        if not any(each.is_named("price_markup") for each in element.upwards(2, 2 * BESIDE)):
            return
    elif not _may_hold_a_sign(text):
        return
    around = list(element.upwards(levels=4, size=2 * BESIDE))
    has_price_markup = any(each.is_named("price_markup") for each in around)
    sums = [found for found in _sums_in(text, locale) if found.currency or is_bare]
    for index, found in enumerate(sums):
        if float(found.value) <= 0 or _IN_A_CODE.match(text, found.start):
            continue
        before, after = _words_around(outline, span, text, sums, index, locale)
        cue = _choose_cue(around or [element], before, after, locale)
        if not cue and _ends_a_range(outline, span, before, index, locale):
            cue = Cue(PriceRole.OTHER)
        snippet = text[max(found.start - _SNIPPET_REACH, 0) : found.end + _SNIPPET_REACH]
        other_words = snippet.replace(text[found.start : found.end], "", 1)
        yield Amount(
            found.value,
            found.currency,
            snippet,
            position,
            element,
            label=before,
            cue=cue,
            is_named=has_price_markup or bool(locale.lexicon["price_label"].search(before)),
            is_in_sentence=len(_LETTER.findall(other_words)) > _MAX_BARE_LETTERS,
        )


@lru_cache(maxsize=4096)
def _sums_in(text: str, locale: Locale) -> tuple[FoundValue, ...]:
    """Find the prices in a text. This is cached, since a page's texts repeat and are read twice."""
    return tuple(PRICE.find(text, locale))


def _may_hold_a_sign(text: str) -> bool:
    """Test quickly whether a text may hold a currency sign, so that most texts need no parsing."""
    # In a long ASCII text, only "$" or a currency word directly beside a number counts.
    if len(text) > _MAX_WORDS_LENGTH and text.isascii() and "$" not in text:
        return any(map(_is_currency_word, _WORD_BY_A_NUMBER.findall(text)))
    return bool(_SYMBOL.search(text)) or any(map(_is_currency_word, _WORD.findall(text)))


@lru_cache(maxsize=8192)
def _is_currency_word(word: str) -> bool:
    return read_currency(word, Locale()) is not None


def _words_around(
    outline: Outline, span: range, text: str, sums: list[FoundValue], index: int, locale: Locale
) -> tuple[str, str]:
    """Return the words before and after `sums[index]`, from a neighbouring text if it has none."""
    texts = outline.texts
    found = sums[index]
    is_last = index + 1 == len(sums)
    before = text[sums[index - 1].end if index else 0 : found.start][-_MAX_WORDS_LENGTH:]
    after = text[found.end : None if is_last else sums[index + 1].start][:_MAX_WORDS_LENGTH]
    if not index and span.start and not _LETTER.search(before):
        before = f"{_label_before(outline, span.start, locale)} {before}"
    if is_last and not _LETTER.search(after) and span.stop < len(texts):
        sequel = texts[span.stop]
        if sequel.line == texts[span.stop - 1].line:
            after += f" {sequel.text[:_MAX_WORDS_LENGTH]}"
    # In "$60 Ex Tax: $50", the words after the first sum are the label of the second.
    is_next_label = 0 <= after.find(":") <= MAX_LABEL_LENGTH
    return before.strip().lower(), "" if is_next_label else " ".join(after.lower().split())


def _label_before(outline: Outline, position: int, locale: Locale) -> str:
    """Return the text before `position` in lower case if it labels the sum there, or else ""."""
    texts = outline.texts
    label = texts[position - 1]
    words = label.text.lower()
    if len(words) > _MAX_WORDS_LENGTH:
        return ""
    may_be_a_sum = _DIGIT.search(words) and _may_hold_a_sign(label.text)
    if may_be_a_sum and any(each.currency for each in _sums_in(label.text, locale)):
        return ""
    # The text of a link or a button is no label.
    if any(each.tag in ("a", "button") for each in label.element.upwards(2, label.element.size)):
        return ""
    if is_label(outline, position - 1):
        return words
    if label.line == texts[position].line:
        # In "$4.99 delivery $24.90", the word belongs to the first sum.
        earlier = texts[position - 2] if position > 1 else None
        follows_a_sum = earlier and earlier.line == label.line and _DIGIT.search(earlier.text)
        return "" if follows_a_sum and cue_after(words, locale.lexicon) else words
    # A label on its own line must have at most three words, and share an element of at most three
    # texts with the sum.
    if len(words.split()) > 3 or not outline.together(position, position - 1, size=3):
        return ""
    # It must also name a role, and not be a heading.
    cue = cue_before(words, locale.lexicon)
    if not cue or label.element.is_named("heading_markup") or label.element.tag.startswith("h"):
        return ""
    # A line such as "Free shipping" is a remark, whereas "Shipping" alone labels the sum below it.
    kinds_of_price = (PriceRole.FORMER, PriceRole.CURRENT, PriceRole.LOWEST, PriceRole.WITHOUT_TAX)
    return words if cue.role in kinds_of_price or " " not in words else ""


def _ends_a_range(outline: Outline, span: range, before: str, index: int, locale: Locale) -> bool:
    """Return True for the upper end of a range such as "$10 to $14", which is not the price.

    `before` has the words before the sum, and `index` is its place among the sums of its text.
    """
    if index:  # the lower end is in the same text
        return bool(locale.lexicon["range"].fullmatch(before))
    # The lower end is in the two texts before. Join those with `before`, unless that was taken from
    # the last of them. The result must end in a sum and a word such as "to": a digit in the 6
    # characters before that word, and a currency sign in the 15.
    texts = outline.texts[max(span.start - 2, 0) : span.start]
    earlier = [text.text.lower() for text in texts]
    words = earlier if earlier[-1:] == [before] or not before else [*earlier, before]
    lower_end, _, word = " ".join(words).rpartition(" ")
    if not (locale.lexicon["range"].fullmatch(word) and _DIGIT.search(lower_end[-6:])):
        return False
    if texts and texts[0].line != texts[-1].line and texts[-1].text.isalpha():
        return False  # the word starts a line of its own, as a name does
    if texts and any(strikes_content(each.node) for each in texts[0].element.upwards(3, BESIDE)):
        return False  # "reduced from $30 to $20"
    return _may_hold_a_sign(lower_end[-15:])


def _choose_cue(around: list[Element], before: str, after: str, locale: Locale) -> Cue | None:
    """Choose a sum's cue, from the words before and after it and the elements `around` it.

    A cue that firmly says "not the current price" wins over any other. Among equals the order is:
    the words after, the words before, being struck through, and the class names.
    """
    before = before or _aria_label(around, locale)
    cues = [cue_after(after, locale.lexicon), said := cue_before(before, locale.lexicon)]
    if before.endswith("(") and after.startswith("/"):  # whatever the unit: "($6.24 / Pack)"
        cues[0] = cues[0] or Cue(PriceRole.PER_UNIT, is_relative=True)
    if said == Cue(PriceRole.CURRENT):  # the label outweighs any class name
        around = [each for each in around if each.tag in STRUCK_TAGS]
    if any(strikes_content(each.node) for each in around):
        cues.append(Cue(PriceRole.FORMER))
    # The innermost name decides: an element called "sale price" may hold the old price too.
    named = (
        Cue(PriceRole.CURRENT) if each.tag == "ins" else markup_cue(each.names)
        for each in around
        if each.size <= BESIDE
    )
    cues.append(next(filter(None, named), None))
    # The key is False for a firm "not the current price", and `min` takes the first of equals.
    return min(
        filter(None, cues),
        key=lambda cue: cue.is_relative or cue.role is PriceRole.CURRENT,
        default=None,
    )


def _aria_label(around: list[Element], locale: Locale) -> str:
    """Return what a screen reader says before a sum: "was" for `aria-label="Was $39"`."""
    for element in around:
        label = element.attribute("aria-label")[:_MAX_WORDS_LENGTH].lower()
        if label and element.size == 1 and len(_sums_in(label, locale)) < 2:
            return label.rstrip("0123456789.,$€£ ")
    return ""


@lru_cache(maxsize=8192)
def cue_before(words: str, lexicon: Lexicon) -> Cue | None:
    """Return the cue in the lower-case words before a sum, if any."""
    for concept, cue in _BEFORE.items():
        if not (match := lexicon[concept].search(words)):
            continue
        if cue.role is PriceRole.LOWEST and "30" in words:  # "lowest price in 30 days"
            return Cue(cue.role)  # not relative: even alone, it is not the current price
        if cue.role is PriceRole.CURRENT:
            # A later cue wins over "now": the sum after "Order now and save" is a saving.
            return cue_before(words[match.end() :], lexicon) or cue
        return cue
    return None


@lru_cache(maxsize=8192)
def cue_after(words: str, lexicon: Lexicon) -> Cue | None:
    """Return the cue in the lower-case words after a sum, if any."""
    words = words.lstrip(" )*")
    for concept, cue in _AFTER.items():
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
    cues = (Cue(role, is_relative=True) for role in OFFERS if lexicon[role].search(caption))
    return next(cues, None)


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


def _join_parts(outline: Outline, position: int, locale: Locale) -> tuple[range, str]:
    """Return the range of texts that make up the sum at `position`, and their joined text.

    The three texts of `<span>$</span><b>24</b><sup>90</sup>` become "$ 24.90".
    """
    texts = outline.texts

    def part(index: int) -> str:
        """Return the text at an index if it is short and near enough to be a part, or else ""."""
        is_short = 0 <= index < len(texts) and len(texts[index].text) <= _MAX_PART_LENGTH
        is_part = is_short and outline.together(position, index, _MAX_TEXTS)
        return texts[index].text if is_part else ""

    def is_sign(text: str) -> bool:
        return bool(text and read_currency(_AFTER_SIGN.split(text)[0].strip(), locale))

    text, start, end = texts[position].text, position, position + 1
    # Join a currency sign before the number, then the cents, then a sign after it.
    if text[0].isdigit() and is_sign(sign := part(position - 1)):
        text, start = f"{sign} {text}", position - 1
    if (following := part(end)) and (units := _WHOLE_UNITS.search(text)):
        # The decimal mark may have an element of its own too.
        own_mark = following if following in (".", ",", "€") else ""
        place = end + 1 if own_mark else end
        cents = _CENTS.fullmatch(part(place))
        if cents and not ("€" in text and "€" in cents[0]):  # two signs mean two sums
            mark = (units["mark"] or own_mark or cents["mark"] or "").strip()
            is_signed = is_sign(cents["rest"]) or is_sign(part(place + 1))
            # The two digits are clearly cents after a decimal mark, or if the sum's only currency
            # sign follows them, as in "24" "90" "€". Otherwise their styling must show it.
            is_clear = mark in (".", ",") or (is_signed and not mark and start == position)
            if is_clear or _is_set_as_cents(texts[place]):
                amount = with_cents(text.rstrip("., €"), cents["digits"])
                text, end = amount + ("€" if mark == "€" else cents["rest"]), place + 1
                following = part(end)
    if start == position and _NUMBER_ALONE.fullmatch(text) and is_sign(following):
        text, end = f"{text} {following}", end + 1
    return range(start, end), text


def _is_set_as_cents(text: Text) -> bool:
    """Return True if two digits are styled as cents, and so are not, say, a review count."""
    around = (element.node for element in text.element.upwards(levels=2, size=4))
    # `touches` means that no space stands between them and the text before.
    return text.touches or is_styled_as_cents(around, follows_amount=True)
