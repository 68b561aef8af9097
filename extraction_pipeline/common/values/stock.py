"""Read the state of an offer from a phrase: whether it is in stock, and its condition.

`read_stock` gives True for "Only 3 left in stock", False for "Nicht auf Lager", and None for
"Notify me when in stock". The phrases of each language are in `common/lexicon/stock.toml`.
"""

import re
from functools import lru_cache

from extraction_pipeline.common.lexicon import LEXICON, Lexicon
from extraction_pipeline.common.values.locales import Locale
from extraction_pipeline.common.values.text import clean_text, fold

MAX_PHRASE_LENGTH = 300

# schema.org's ItemAvailability. PreOrder and BackOrder are neither.
_SCHEMA_ORG = {
    **dict.fromkeys(("instock", "limitedavailability", "onlineonly", "instoreonly"), True),
    **dict.fromkeys(("outofstock", "soldout", "discontinued", "oos"), False),
}
# Punctuation that ends a clause, but not the mark in "1,200" or the hyphen in a word.
_CLAUSE_END = re.compile(r"[.,](?![0-9])|[!;|(•·。]|\s[-–—]\s")
_NONE_LEFT = re.compile(r"(?<!\S)0(?!\S)")  # the "0" of "0 in stock"

NEW = "new"


def read_stock(text: str, locale: Locale) -> bool | None:
    """Return True for in stock, False for sold out, and None if it is unknown or says both."""
    if len(text) > MAX_PHRASE_LENGTH:
        return None
    return _read_phrase(text, locale.primary_language, locale.lexicon)


@lru_cache(maxsize=4096)
def _read_phrase(text: str, language: str, lexicon: Lexicon) -> bool | None:
    # `lower` would turn the Turkish "İ" into two characters.
    text = clean_text(text).replace("İ", "i").lower().replace("’", "'").replace("_", " ")
    # Phrases from the source file win, even if they contain a negation or another stock word.
    for concept, verdict in (("sold_out", False), ("in_stock", True)):
        if any(fold(own) in fold(text) for own in lexicon.own.get(concept, ())):
            return verdict
    name = text.rpartition("schema.org/")[2].removeprefix("schema:").replace(" ", "")
    if name in _SCHEMA_ORG:
        return _SCHEMA_ORG[name]
    if language == "pt":
        text = re.sub(r"\bno\b", "", text)  # "in the", not a negation
    clauses = _CLAUSE_END.split(text)
    verdicts = {_read_clause(clause, lexicon) for clause in clauses} - {None}
    # "Notify me when in stock" does not mean in stock, and "notify me" may be in another clause.
    if verdicts == {True} and lexicon["stock_alert"].search(text):
        return None
    return verdicts.pop() if len(verdicts) == 1 else None


def _read_clause(clause: str, lexicon: Lexicon) -> bool | None:
    """Read one clause of a phrase. A null character marks where it said "in stock"."""
    rest, sold_out = lexicon["sold_out"].subn(" ", clause)
    # A hedge makes it a wish, a question or a promise, and not a statement about today.
    if lexicon["stock_hedge"].search(rest):
        return None
    rest, in_stock = lexicon["in_stock"].subn("\0", rest)
    if sold_out:
        # It may be negated, or be said of a service, as in "delivery unavailable".
        doubt = in_stock or lexicon["negation"].search(rest) or lexicon["service"].search(rest)
        return None if doubt else False
    if not in_stock:
        # "Available" counts only among negations and filler words, as in "currently not available".
        # "Available in three colours" says nothing about stock.
        rest, available = lexicon["available"].subn("\0", rest)
        others = lexicon["stock_filler"].sub("", lexicon["negation"].sub("", rest))
        if not available or any(map(str.isalpha, others)):
            return None
    before, _, after = rest.partition("\0")
    return _read_around(before, after, lexicon["negation"])


def _read_around(before: str, after: str, negation: re.Pattern[str]) -> bool | None:
    """Decide whether the words around "in stock" confirm it, negate it or leave it open."""
    answer = after.strip(" :")
    # A negation counts within four words before it, or as the answer in "In stock: no". One that is
    # further off leaves it open.
    near = " ".join(before.split()[-4:])
    if negation.search(near) or negation.fullmatch(answer) or _NONE_LEFT.search(f"{near} {answer}"):
        return False
    if negation.search(before):
        return None
    # "Plus en stock" is sold out, and "plus que 2 en stock" is not.
    if before.rstrip().endswith("plus"):
        return False
    # A label without its answer, or with one that is not known: "In stock:", "In stock: call".
    if after.lstrip().startswith(":") and not re.match(r"[\d>]|yes|ja|oui|s[ií]|да", answer):
        return None
    return True


def read_condition(text: str) -> str:
    """Normalize a condition given in words or by schema.org. Return "" if it is unknown."""
    words = fold(text).rpartition("schema.org/")[2].removeprefix("schema:")
    words = words.removesuffix("condition").replace("_", " ")
    if LEXICON["damaged"].search(words):
        return "damaged"
    if named := condition_in_name(words):
        return named
    if LEXICON["wear_grade"].search(words):
        return "used"
    return NEW if LEXICON["new_condition"].search(words) else ""


def condition_in_name(name: str) -> str:
    """Return "refurbished", "open box" or "used" if a name says so, or else ""."""
    kinds = ("refurbished", "open_box", "used")
    return next((kind.replace("_", " ") for kind in kinds if LEXICON[kind].search(fold(name))), "")
