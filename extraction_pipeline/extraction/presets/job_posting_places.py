"""Tell whether a text names a place, by the countries and large cities of the Unicode CLDR."""

import re
from functools import lru_cache
from zoneinfo import available_timezones

from extraction_pipeline.common.values import Locale
from extraction_pipeline.common.values.locales import cldr_locale

_PARTS = re.compile(r"[,/;()&]| - |\d+")
_TOWN_AND_STATE = re.compile(r"[A-Z][\w .'-]+, [A-Z]{2,3}\b(?: \d{5})?")


def is_place(text: str, locale: Locale) -> bool:
    """Return True if a part of the text is a known place, or it looks like "Austin, TX"."""
    known = _places("en") | _places(locale.primary_language)
    parts = [part.strip().casefold() for part in _PARTS.split(text)]
    is_known = any(part in known or locale.lexicon["place"].fullmatch(part) for part in parts)
    return is_known or bool(_TOWN_AND_STATE.fullmatch(text))


@lru_cache(maxsize=32)
def _places(language: str) -> frozenset[str]:
    if not (names := cldr_locale(language)):
        return frozenset()
    cities = (
        names.time_zones.get(zone, {}).get("city") or zone.rpartition("/")[2].replace("_", " ")
        for zone in available_timezones()
        if "/" in zone and not zone.startswith(("Etc", "US", "Canada"))
    )
    return frozenset(name.casefold() for name in (*names.territories.values(), *cities))
