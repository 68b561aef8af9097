"""The words by which pages name things."""

import re
from functools import lru_cache

from extraction_pipeline.page.text import words_of

# Names that page authors, schema.org and Open Graph use for the same thing.
_SYNONYMS = (
    "title name headline heading",
    "author byline creator writer autor auteur autore",
    "price amount cost preis prix precio prezzo",
    "sku mpn code",
    "gtin ean upc isbn barcode",
    "brand manufacturer maker",
    "stock availability available",
    "image img photo picture thumbnail",
    "url link href canonical",
    "description summary",
    "date published time",
    "tag keyword",
    "category section",
    "rating score star",
    "company employer organization",
    "location address",
    "phone telephone tel",
    "number no num",
)
# These say how an element is laid out, and nothing of what it holds.
_LAYOUT = (
    "a align auto base bg block body bold border bottom box btn button card cell center clearfix "
    "col color column component container content css d dark data default desktop detail display "
    "div el element entry field flex float font full gap grid group h has hidden in info inline "
    "inner is item items js jsx justify label large layout leading left lg light line list m main "
    "max mb md medium middle min ml mobile module mr mt mx my normal of outer p page pb pl post pr "
    "primary pt px py relative right root rounded row sc secondary semibold serif size sm small "
    "space span style styled text the top tracking txt type typo typography u ui unstyled "
    "uppercase value view w white widget wrap wrapper x xl xs y"
)
LAYOUT_WORDS = frozenset(_LAYOUT.split())
# What stands before an author's name.
BYLINE_WORDS = frozenset({"by", "von", "par", "por", "di", "door", "av", "af", "text"})

FORMER_WORDS = re.compile(
    r"\b(?:was|old|before|original|previous(?:ly)?|regular|compare|list|rrp|msrp|uvp|statt|"
    r"avant|antes|del|strike)\b"
)
SALE_WORDS = re.compile(r"\b(?:sale|special|now|new|reduced|discounted|final|current|ins)\b")
SIDE_AMOUNT_WORDS = re.compile(
    r"(?<!free )\b(?:deliver|shipping|postage|versand|livraison|env[ií]o|spedizione|verzend|"
    r"save\b|saving|discount\b|instal+ment|month|mo\b|kg\b|deposit|coupon|fee\b|unit\b)"
)


@lru_cache(maxsize=1024)
def meanings_of(field_name: str) -> tuple[frozenset[str], ...]:
    """For each word of a field's name, the words that mean the same."""
    words = words_of(field_name)
    groups = [words_of(group) for group in _SYNONYMS]
    return tuple(
        next((group for group in groups if word in group), frozenset({word}))
        for word in sorted(words - LAYOUT_WORDS or words)
    )


def name_match(field_name: str, words: frozenset[str]) -> float:
    """The share of a field's name that some words express."""
    meanings = meanings_of(field_name)
    return sum(not same.isdisjoint(words) for same in meanings) / (len(meanings) or 1)
