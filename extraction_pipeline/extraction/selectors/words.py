"""Decide whether a page and a field use the same words, so that `cost` matches "Preis".

Learning and healing compare a field's name with classes, labels and JSON keys. The synonyms come
from the lexicon's concepts whose names end in `_field`.
"""

import re
from functools import cache, lru_cache

from extraction_pipeline.common.lexicon import concepts

# Matches between the words of "oldPrice" or "SKUCode".
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
LETTERS = re.compile(r"[^\W\d_]+")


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
