"""Whether a phrase says that an item can be bought."""

import re
from functools import cache, lru_cache
from typing import NamedTuple

from extraction_pipeline.values import stock_phrases as phrases
from extraction_pipeline.values.locales import Locale
from extraction_pipeline.values.text import clean_text

MAX_PHRASE_LENGTH = 300

# schema.org's ItemAvailability. PreOrder and BackOrder are neither.
_SCHEMA_ORG = {
    **dict.fromkeys(("instock", "limitedavailability", "onlineonly", "instoreonly"), True),
    **dict.fromkeys(("outofstock", "soldout", "discontinued", "oos"), False),
}
_CLAUSE_END = re.compile(r"[.,](?![0-9])|[!;|(•·。]|\s[-–—]\s")
_NONE_LEFT = re.compile(r"(?<!\S)0(?!\S)")


class _Patterns(NamedTuple):
    sold_out: re.Pattern[str]
    in_stock: re.Pattern[str]
    available: re.Pattern[str]
    filler: re.Pattern[str]
    negation: re.Pattern[str]
    hedge: re.Pattern[str]
    service: re.Pattern[str]
    waiting: re.Pattern[str]


def read_stock(text: str, locale: Locale) -> bool | None:
    """True for in stock, False for sold out; None for a phrase that is unknown or says both."""
    if len(text) > MAX_PHRASE_LENGTH:
        return None
    return _read_phrase(text, locale.primary_language)


@lru_cache(maxsize=4096)
def _read_phrase(text: str, language: str) -> bool | None:
    text = clean_text(text).replace("İ", "i").lower().replace("’", "'").replace("_", " ")
    name = text.rpartition("schema.org/")[2].removeprefix("schema:").replace(" ", "")
    if name in _SCHEMA_ORG:
        return _SCHEMA_ORG[name]
    if language == "pt":
        text = re.sub(r"\bno\b", "", text)  # "in the", not a negation
    clauses = _CLAUSE_END.split(text)
    verdicts = {_read_clause(clause) for clause in clauses} - {None}
    # Only what is out of stock can be waited for, and the wish may stand in a clause of its own.
    if verdicts == {True} and _patterns().waiting.search(text):
        return None
    return verdicts.pop() if len(verdicts) == 1 else None


def _read_clause(clause: str) -> bool | None:
    patterns = _patterns()
    rest, sold_out = patterns.sold_out.subn(" ", clause)
    if patterns.hedge.search(rest):
        return None
    rest, in_stock = patterns.in_stock.subn("\0", rest)
    if sold_out:
        doubt = in_stock or patterns.negation.search(rest) or patterns.service.search(rest)
        return None if doubt else False
    if not in_stock:
        rest, available = patterns.available.subn("\0", rest)
        others = patterns.filler.sub("", patterns.negation.sub("", rest))
        if not available or any(map(str.isalpha, others)):
            return None
    before, _, after = rest.partition("\0")
    return _read_around(before, after)


def _read_around(before: str, after: str) -> bool | None:
    """What the words around "in stock" make of it."""
    negation, answer = _patterns().negation, after.strip(" :")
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


@cache
def _patterns() -> _Patterns:
    def compiled(words: str, unspaced: str = "(?!)") -> re.Pattern[str]:
        return re.compile(rf"(?<!\w)(?:{words})(?!\w)|{unspaced}")

    def joined(by_language: dict[str, str]) -> str:
        return "|".join(by_language.values())

    return _Patterns(
        compiled(joined(phrases.SOLD_OUT), joined(phrases.SOLD_OUT_UNSPACED)),
        compiled(joined(phrases.IN_STOCK), joined(phrases.IN_STOCK_UNSPACED)),
        compiled(phrases.AVAILABLE),
        compiled(phrases.FILLERS),
        compiled(phrases.NEGATIONS),
        compiled(phrases.HEDGES, phrases.HEDGES_UNSPACED),
        compiled(phrases.SERVICES),
        compiled(phrases.WAITING, phrases.WAITING_UNSPACED),
    )
