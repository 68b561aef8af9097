"""What a sum of money is for, by the words and the markup around it."""

from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from extraction_pipeline.common.lexicon import LEXICON, Lexicon
from extraction_pipeline.page.dom.elements_markup import is_named, spell_out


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
    # It holds only beside another price: a "regular price" or an "ex VAT" that stands alone is
    # what the shop asks.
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
            # In "Order now and save", the word is not the sum's.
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
