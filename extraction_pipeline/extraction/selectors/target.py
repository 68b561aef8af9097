"""Define `TargetField`, the field that reading, learning or healing is looking for.

It joins a field's definition with its profile, which records how the field looked when it was last
known to be right. Together they say which price roles and which parts of a page suit the field.

Learning and healing also compare the field's name with a page's classes, labels and JSON keys, so
that `cost` matches "Preis". The synonyms are the lexicon's concepts whose names end in `_field`.

A price role says what kind of amount a number is, such as today's price (CURRENT) or a shipping
cost. A "pinned" field's selector is used as written, and is never repaired.
"""

import re
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Any

from selectolax.lexbor import LexborNode

from extraction_pipeline.common.lexicon import concepts
from extraction_pipeline.common.values.columns import ColumnParser
from extraction_pipeline.extraction.ranking import page_features
from extraction_pipeline.extraction.selectors.stored import FieldProfile
from extraction_pipeline.page import Page, PriceRole, role_for_field
from extraction_pipeline.page.dom.elements import comparison_key, letters_and_digits
from extraction_pipeline.sources import Field

# Earlier prices: the one before a sale, and the lowest of the last 30 days.
OUTDATED = frozenset({PriceRole.FORMER, PriceRole.LOWEST})
# Kinds of price that a field may be meant for, although its name does not say so.
_OTHER_OFFERS = {PriceRole.WITHOUT_TAX, PriceRole.SUBSCRIPTION, PriceRole.USED, PriceRole.MEMBER}
# Matches a selector for struck-out text, such as ".price del" or ".strike".
_STRUCK_TAG = re.compile(r"(?<![\w.#-])(?:del|s|strike)(?![\w-])|strike")
# Matches between the words of "oldPrice" or "SKUCode".
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
LETTERS = re.compile(r"[^\W\d_]+")


@dataclass
class TargetField:
    """Describe a field that is looked for: its definition, and its profile once learned."""

    name: str
    field: Field
    profile: FieldProfile | None = None
    column: ColumnParser | None = None  # in a listing, parses it in its whole column's notation

    def __post_init__(self) -> None:
        self.datatype = self.field.datatype
        self.is_text = self.datatype.is_text
        self.is_numeric = self.datatype.is_numeric  # a number or a price
        self.is_money = self.datatype.is_money
        # The profile or, while the field is not learned, an empty one.
        self.usual = self.profile or FieldProfile()

    @cached_property
    def role(self) -> PriceRole:
        """Return the role that its amounts were learned in, or else the one its name says."""
        if self.usual.role not in (None, PriceRole.CURRENT):
            return PriceRole(self.usual.role)
        # A profile may have no role, but record that the value was struck out.
        was_struck = not self.usual.role and "struck" in self.usual.flags
        return PriceRole.FORMER if was_struck else role_for_field(self.name)

    @cached_property
    def roles(self) -> frozenset[PriceRole]:
        """Return all the roles that its amounts may have. An unmarked amount counts as current.

        They start from the field's `role` and the one that its name states. The two OUTDATED roles
        always go together. So a `price` that was learned from an unmarked amount takes only
        CURRENT, and a `list_price` that was learned as FORMER takes FORMER and LOWEST.
        """
        # `role_for_field` gives CURRENT for a name, or a selector, that states no other role.
        has_plain_name = role_for_field(self.name) is PriceRole.CURRENT
        roles = {self.role, role_for_field(self.name)} - {PriceRole.CURRENT}
        if roles & OUTDATED:
            roles |= OUTDATED
        if self.usual.role:
            # With a learned role, an unmarked amount is allowed if the field was learned from one,
            # or if its name states no role and it was not learned as an outdated price.
            was_unmarked = self.usual.role is PriceRole.CURRENT
            if was_unmarked or (has_plain_name and not roles & OUTDATED):
                roles.add(PriceRole.CURRENT)
            return frozenset(roles)
        # No role has been learned, so allow whatever the user's selector may be meant for.
        selector = self.field.selector or ""
        roles.add(PriceRole.FORMER if _STRUCK_TAG.search(selector) else role_for_field(selector))
        if self.role is not PriceRole.FORMER:
            # A field that may be a fee takes any amount but an outdated one. Its profile says
            # whether it is one. Before it is learned, any field whose name states no role may be.
            may_be_a_fee = self.profile.is_other_amount if self.profile else has_plain_name
            roles |= (
                set(PriceRole) - OUTDATED if may_be_a_fee else {*_OTHER_OFFERS, PriceRole.OTHER}
            )
        return frozenset(roles | {PriceRole.CURRENT})

    @cached_property
    def is_the_price(self) -> bool:
        """Return True for an unpinned field that holds today's price and is named like one."""
        if not self.is_money or self.field.pinned or self.field.many:
            return False
        return self.role is PriceRole.CURRENT and self.named_like("price") > 0

    @cached_property
    def completes(self) -> bool:
        """Return True if a text that a card cuts short is read in full from its attributes."""
        is_unpinned_text = self.is_text and not self.field.pinned
        return is_unpinned_text and (self.profile is None or self.profile.completes)

    def as_named(self) -> "TargetField":
        """Return the field with an empty profile, and only the price role that its name says."""
        return TargetField(self.name, self.field, FieldProfile(role=role_for_field(self.name)))

    def key(self, value: Any) -> object:
        """Return a hashable form of a value, which ignores a text's case and punctuation."""
        if self.is_text:
            return comparison_key(value)
        return tuple(value) if isinstance(value, list) else value

    def overlaps(self, one: Any, other: Any) -> bool:
        """Return True for two texts of which one contains the other, as nested elements give."""
        if not (self.is_text and one and other):
            return False
        shorter, longer = sorted(map(letters_and_digits, (one, other)), key=len)
        return shorter in longer

    def was_equal_to(self, other: "TargetField") -> bool:
        """Return True if two fields had the same value when they were learned."""
        is_learned = bool(self.profile and other.profile)
        return is_learned and self.usual.samples[:1] == other.usual.samples[:1]

    def named_like(self, *words: str) -> float:
        """Score from 0 to 1 how much of the field's name is these words or their synonyms."""
        return name_match(self.name, frozenset(words))

    def named_by(self, words: frozenset[str]) -> float:
        """Score from 0 to 1 how well words match the field's name, or its learned class or id."""
        shared = len(words.intersection(self.usual.words)) / (len(self.usual.words) or 1)
        return max(name_match(self.name, words), shared)

    def objections(self, page: Page, node: LexborNode, *, is_subject: bool) -> dict[str, float]:
        """Return the features that count against a node's place, such as being in a sidebar.

        Places where the field was learned are left out. `is_subject` is True if the whole page is
        about one record, and False for a row of a listing.
        """
        found = page_features(page, node, is_subject=is_subject)
        return {name: found[name] for name in found if name not in (self.usual.places or ())}

    def is_foreign(self, page: Page, node: LexborNode, *, is_subject: bool) -> bool:
        """Return True if a node is somewhere the field does not belong. Being hidden is allowed."""
        return bool(self.objections(page, node, is_subject=is_subject).keys() - {"in_hidden"})


def first_item(value: Any) -> Any:
    """Return the first item of a list field's value, or a single value as it is."""
    return value[0] if isinstance(value, list) else value


def items_of(value: Any) -> list[Any]:
    """Return a list field's value as it is, and a single value as a list of one."""
    return value if isinstance(value, list) else [value]


def has_value(value: Any) -> bool:
    """Return True unless a field's value is null or an empty list."""
    return value is not None and value != []


@lru_cache(maxsize=65536)
def name_match(field_name: str, words: frozenset[str]) -> float:
    """Return the share of the words in a field's name that are in `words`, counting synonyms."""
    meanings = synonyms_of(field_name)
    return sum(not same.isdisjoint(words) for same in meanings) / (len(meanings) or 1)


@lru_cache(maxsize=1024)
def synonyms_of(field_name: str) -> tuple[frozenset[str], ...]:
    """Return the set of synonyms for each word of a field's name."""
    words = words_of(field_name)
    groups = [concept_words(concept) for concept in concepts() if concept.endswith("_field")]
    return tuple(
        next((group for group in groups if word in group), frozenset({word}))
        for word in sorted(content_words(field_name) or words)
    )


def content_words(name: str) -> frozenset[str]:
    """Return the words of a name, without those that describe layout, such as "wrapper"."""
    return words_of(name) - concept_words("layout_words")


@cache
def concept_words(concept: str) -> frozenset[str]:
    """Return the words of one concept of the lexicon, in all languages."""
    return words_of(" ".join(word for words in concepts()[concept].values() for word in words))


@lru_cache(maxsize=8192)
def words_of(name: str) -> frozenset[str]:
    """Return the words in an identifier or a label, in the singular."""
    return frozenset(map(_singular, split_words(name)))


def split_words(name: str) -> list[str]:
    """Split a name in any script into lower-case words: "old" and "price" for `oldPrice`."""
    return LETTERS.findall(_CAMEL_HUMP.sub(" ", name).lower())


def _singular(word: str) -> str:
    if word.endswith("ies") and len(word) > 4:
        return word[:-3] + "y"
    return word[:-1] if len(word) > 3 and word.endswith("s") and not word.endswith("ss") else word
