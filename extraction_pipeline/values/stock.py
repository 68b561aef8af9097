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
_CLAUSE_END = re.compile(r"[.!;|,(•·。]\s*|\s[-–—]\s")
_NONE_LEFT = re.compile(r"(?<![\d.,])0(?![\d.,])")


class _Patterns(NamedTuple):
    sold_out: re.Pattern[str]
    in_stock: re.Pattern[str]
    available: re.Pattern[str]
    filler: re.Pattern[str]
    negation: re.Pattern[str]
    hedge: re.Pattern[str]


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
    if language == "nl":
        text = re.sub(r"\bnu\b", "", text)  # "now" here, and "not" in Romanian
    elif language == "pt":
        text = re.sub(r"\bno\b", "", text)  # "in the"
    verdicts = {_read_clause(clause) for clause in _CLAUSE_END.split(text)} - {None}
    return verdicts.pop() if len(verdicts) == 1 else None


def _read_clause(clause: str) -> bool | None:
    patterns = _patterns()
    rest, sold_out = patterns.sold_out.subn(" ", clause)
    if patterns.hedge.search(rest):
        return None
    rest, in_stock = patterns.in_stock.subn("\0", rest)
    if sold_out:
        return None if in_stock or patterns.negation.search(rest) else False
    if not in_stock:
        rest, available = patterns.available.subn("\0", rest)
        others = patterns.filler.sub("", patterns.negation.sub("", rest))
        if not available or any(map(str.isalpha, others)):
            return None
    before, _, after = rest.partition("\0")
    answer = after.strip(" :")
    if patterns.negation.search(before) or patterns.negation.fullmatch(answer):
        return False
    if _NONE_LEFT.search(clause):
        return False if len(rest.split()) <= 4 else None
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
    )
