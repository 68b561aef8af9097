"""Match the words by which a field and a page name the same thing."""

import re
from functools import cache, lru_cache

from extraction_pipeline.common.lexicon import concepts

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
    """Return the share of a field's name that some words express."""
    meanings = meanings_of(field_name)
    return sum(not same.isdisjoint(words) for same in meanings) / (len(meanings) or 1)
