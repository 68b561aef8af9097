"""Pair a field with what is remembered of it, and with the words that may name it.

A field's profile is what it looked like when it was last known to be right: sample values, its
label, its tag and so on.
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
from extraction_pipeline.page.dom.elements import comparison_key
from extraction_pipeline.sources import Field

# Match the words by which a field and a page name the same thing.
# --------------------------------------------------------------------------------------------------

# Matches between the words of "oldPrice" or "SKUCode".
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_LETTERS = re.compile(r"[^\W\d_]+")


def words_in(name: str) -> list[str]:
    """Split a name in any script into lower-case words: "old" and "price" for `oldPrice`."""
    return _LETTERS.findall(_CAMEL_HUMP.sub(" ", name).lower())


@lru_cache(maxsize=8192)
def words_of(name: str) -> frozenset[str]:
    """Return the words in an identifier or a label, in the singular."""
    return frozenset(map(_singular, words_in(name)))


def _singular(word: str) -> str:
    if word.endswith("ies") and len(word) > 4:
        return word[:-3] + "y"
    return word[:-1] if len(word) > 3 and word.endswith("s") and not word.endswith("ss") else word


@cache
def concept_words(concept: str) -> frozenset[str]:
    """Return the words of one concept of the lexicon, in all languages."""
    return words_of(" ".join(word for words in concepts()[concept].values() for word in words))


@lru_cache(maxsize=1024)
def meanings_of(field_name: str) -> tuple[frozenset[str], ...]:
    """Return the synonyms of each word of a field's name."""
    words = words_of(field_name)
    groups = [concept_words(concept) for concept in concepts() if concept.endswith("_field")]
    return tuple(
        next((group for group in groups if word in group), frozenset({word}))
        for word in sorted(words - concept_words("layout_words") or words)
    )


@lru_cache(maxsize=65536)
def name_match(field_name: str, words: frozenset[str]) -> float:
    """Return the share of the words in a field's name that are in `words`, counting synonyms."""
    meanings = meanings_of(field_name)
    return sum(not same.isdisjoint(words) for same in meanings) / (len(meanings) or 1)


# Pair a field with what is remembered of it.
# --------------------------------------------------------------------------------------------------

OUTDATED = frozenset({PriceRole.FORMER, PriceRole.LOWEST})
# A field whose role is not known may have these too.
_UNFLAGGED = {PriceRole.WITHOUT_TAX, PriceRole.SUBSCRIPTION, PriceRole.USED, PriceRole.MEMBER}
# Matches a selector for struck-out text, such as ".price del" or ".strike".
_STRUCK_TAG = re.compile(r"(?<![\w.#-])(?:del|s|strike)(?![\w-])|strike")


@dataclass(frozen=True)
class TargetField:
    """Describe a field that is looked for: its definition, and its profile once learned."""

    name: str
    field: Field
    profile: FieldProfile | None = None
    column: ColumnParser | None = None  # in a listing, parses it in its whole column's notation

    @cached_property
    def is_numeric(self) -> bool:
        """Return True if the field's type is a number or a price."""
        return self.field.datatype.is_numeric

    @cached_property
    def is_text(self) -> bool:
        """Return True if the field's type is text."""
        return self.field.datatype.is_text

    @cached_property
    def is_money(self) -> bool:
        """Return True if the field's type is a price."""
        return self.field.datatype.is_money

    @cached_property
    def role(self) -> PriceRole:
        """Return the role that its amounts were learned in, or else the one its name says."""
        profile = self.profile or FieldProfile()
        if profile.role not in (None, PriceRole.CURRENT):
            return PriceRole(profile.role)
        is_former = not profile.role and "struck" in profile.flags
        return PriceRole.FORMER if is_former else role_for_field(self.name)

    @cached_property
    def roles(self) -> frozenset[PriceRole]:
        """Return all the roles that its amounts may have. An unmarked amount counts as current."""
        profile = self.profile
        is_plain = role_for_field(self.name) is PriceRole.CURRENT
        roles = {self.role, role_for_field(self.name)} - {PriceRole.CURRENT}
        roles |= OUTDATED if roles & OUTDATED else set()
        if profile and profile.role:
            is_uncued = profile.role is PriceRole.CURRENT or (is_plain and not roles & OUTDATED)
            return frozenset(roles | {PriceRole.CURRENT} if is_uncued else roles)
        selector = self.field.selector or ""
        roles |= {PriceRole.FORMER if _STRUCK_TAG.search(selector) else role_for_field(selector)}
        if self.role is PriceRole.FORMER:
            return frozenset(roles | {PriceRole.CURRENT})
        is_open = profile.is_other_amount if profile else is_plain
        others = set(PriceRole) - OUTDATED if is_open else _UNFLAGGED | {PriceRole.OTHER}
        return frozenset(roles | others | {PriceRole.CURRENT})

    @cached_property
    def is_the_price(self) -> bool:
        """Return True for an unpinned field that holds today's price and is named like one."""
        is_free = self.is_money and not (self.field.pinned or self.field.many)
        is_named = name_match(self.name, frozenset({"price"})) > 0
        return is_free and is_named and self.role is PriceRole.CURRENT

    @cached_property
    def completes(self) -> bool:
        """Return True if a text that a card cuts short is read in full from its attributes."""
        is_free = self.is_text and not self.field.pinned
        return is_free and (self.profile is None or self.profile.completes)

    def as_named(self) -> "TargetField":
        """Return the field with no profile but the price role that its name says."""
        return TargetField(self.name, self.field, FieldProfile(role=role_for_field(self.name)))

    def key(self, value: Any) -> object:
        """Return a form of a value that is equal for two readings of it."""
        if self.is_text:
            return comparison_key(value)
        return tuple(value) if isinstance(value, list) else value

    def named_by(self, words: frozenset[str]) -> float:
        """Score from 0 to 1 how well words match the field's name, or its learned class or id."""
        remembered = self.profile.words if self.profile else []
        shared = len(words.intersection(remembered)) / len(remembered) if remembered else 0.0
        return max(name_match(self.name, words), shared)

    def objections(self, page: Page, node: LexborNode, *, is_subject: bool) -> dict[str, float]:
        """Return the features that count against a node's place, such as being in a sidebar.

        Places where the field was learned are left out. `is_subject` is True if the whole page is
        about one record, and False for a row of a listing.
        """
        usual = (self.profile and self.profile.places) or ()
        found = page_features(page, node, is_subject=is_subject)
        return {name: share for name, share in found.items() if name not in usual}

    def is_foreign(self, page: Page, node: LexborNode, *, is_subject: bool) -> bool:
        """Return True if a node is somewhere the field does not belong. Being hidden is allowed."""
        return bool(self.objections(page, node, is_subject=is_subject).keys() - {"in_hidden"})
