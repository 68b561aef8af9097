"""The names of the months, from the Unicode CLDR."""

import unicodedata
from collections import defaultdict
from functools import cache, lru_cache

from extraction_pipeline.common.values.locales import cldr_locale

_ENGLISH_NAMES = (
    "january february march april may june july august september october november december"
)
_ENGLISH = {
    name[:length]: number
    for number, name in enumerate(_ENGLISH_NAMES.split(), 1)
    for length in (3, 4, None)
}
_MAIN_LANGUAGES = (
    "ar bg cs da de el es fi fr hi hr hu id it nb nl pl pt ro ru sk sv th tr uk".split()
)


def month_number(word: str, language: str) -> int | None:
    """Return the number of the month that a word names, or None.

    A name from another language counts if it means the same month in all that have it.
    """
    name = _plain(word)
    if language not in ("", "en") and (number := _names_in(language).get(name)):
        return number
    return _ENGLISH.get(name) or _shared_names().get(name)


@lru_cache(maxsize=128)
def _names_in(language: str) -> dict[str, int]:
    reader = cldr_locale(language)
    if not reader:
        return {}
    names = {
        _plain(name): number
        for context in ("format", "stand-alone")
        for width in ("wide", "abbreviated")
        for number, name in reader.months[context][width].items()
    }
    # People abbreviate to three letters whatever the standard says: "fév", "Mär".
    by_prefix = defaultdict(set)
    for name, number in names.items():
        by_prefix[name[:3]].add(number)
    return {prefix: min(found) for prefix, found in by_prefix.items() if len(found) == 1} | names


@cache
def _shared_names() -> dict[str, int]:
    meanings = defaultdict(set)
    for language in _MAIN_LANGUAGES:
        for name, number in _names_in(language).items():
            meanings[name].add(number)
    return {name: min(found) for name, found in meanings.items() if len(found) == 1}


def _plain(name: str) -> str:
    """Remove case, periods and accents, which pages leave out at will."""
    letters = unicodedata.normalize("NFD", name.casefold().replace(".", ""))
    return "".join(letter for letter in letters if not "\u0300" <= letter <= "\u036f")
