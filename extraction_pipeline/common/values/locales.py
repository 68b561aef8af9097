"""Where a page is from, and what the Unicode CLDR says about how people write there."""

import re
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from extraction_pipeline.common.lexicon import LEXICON, Lexicon

if TYPE_CHECKING:
    import babel

_COUNTRY_DOMAIN = re.compile(r"https?://[^/?#]+\.([a-z]{2})(?::\d+)?(?:[/?#]|$)")
# Country domains that are sold to the whole world, and so say nothing about a site.
_GENERIC_DOMAINS = frozenset("ai cc co eu fm gg io ly me nu sh so to tv ws".split())
# Languages whose countries differ in their currency or in how they write it.
_WIDESPREAD = frozenset({"ar", "en", "es", "fr", "pt"})

DISPUTED = "?"  # a column's values are written in both ways


@dataclass(frozen=True)
class Locale:
    """Hold the language, country and other context that decide how a page's values are read."""

    language: str = ""  # a tag such as "de" or "en-CA"
    country: str = ""  # from the source's context
    currency: str = ""  # from the source's context
    base_url: str = ""
    now: datetime | None = None  # when the page was fetched
    lexicon: Lexicon = LEXICON  # with the source's own phrases
    timezone: str = ""  # from the source's context, such as "Asia/Tokyo"
    # What the other values of a column show. They outrank the language and the country.
    decimal_mark: str = ""  # "." or ",", or DISPUTED
    date_order: str = ""  # "d" if the day comes first and "M" if the month does, or DISPUTED

    @cached_property
    def primary_language(self) -> str:
        """Return the language without its region, such as "en" for "en-CA"."""
        return self._subtags[0].lower()

    @cached_property
    def region(self) -> str:
        """Return the country's code from the context, or else the domain or the language tag.

        The tag comes last because site themes often leave it at en-US.
        """
        domain = _COUNTRY_DOMAIN.match(self.base_url)
        candidates = [self.country.strip()]
        # "co" is Colombia's in "shop.com.co", and anyone's in "shop.co".
        if domain and (domain[1] not in _GENERIC_DOMAINS or f".com.{domain[1]}" in domain[0]):
            candidates.append(domain[1])
        code = next((code for code in candidates + self._subtags[1:] if len(code) == 2), "")
        return "GB" if code.upper() == "UK" else code.upper()

    def in_local_zone(self, moment: datetime) -> datetime:
        """Give a time the zone that the context names, or the only one that its country has."""
        names = [self.timezone] if self.timezone else _zones_in(self.country.strip().upper())
        local = {moment.replace(tzinfo=ZoneInfo(name)) for name in names}
        return local.pop() if len(local) == 1 else moment

    @cached_property
    def _subtags(self) -> list[str]:
        return re.split(r"[-_,;\s]", self.language.strip())


@lru_cache(maxsize=256)
def cldr_locale(language: str, region: str = "") -> "babel.Locale | None":
    """Return Babel's locale for a language and region, or None for an unknown language."""
    import babel
    from babel.localedata import exists

    if not language.isascii() or not language.isalpha():
        return None
    if region.isalpha() and exists(f"{language}_{region}"):
        return babel.Locale(language, region)
    return babel.Locale(language) if language not in ("und", "root") and exists(language) else None


@lru_cache(maxsize=256)
def _zones_in(country: str) -> list[str]:
    if not country:
        return []
    from babel.core import get_global

    return list(get_global("territory_zones").get("GB" if country == "UK" else country, ()))


def likely_subtag(code: str) -> list[str]:
    """Return the language, script and country that go with "ja" or "und_JP", if known."""
    from babel.core import get_global

    found = get_global("likely_subtags").get(code)
    return str(found).split("_") if found else []


@lru_cache(maxsize=256)
def decimal_marks(language: str, region: str) -> frozenset[str]:
    """Return the decimal marks that a page may use: one if its language and country agree."""
    if language == "en" and not region:
        return frozenset(".")  # the commonest case, without loading any data
    own = cldr_locale(language, region)
    readers = [own]
    if region and not (own and own.territory):
        local_language = (likely_subtag(f"und_{region}") or ["en"])[0]
        readers.append(cldr_locale(local_language, region))
    marks = {reader.number_symbols["latn"]["decimal"] for reader in readers if reader}
    return frozenset(marks or ".,")


@lru_cache(maxsize=256)
def local_currencies(language: str, region: str) -> tuple[str, ...]:
    """Return the currencies of the region, or of the language if that implies one country."""
    if not region and (not language or language in _WIDESPREAD):
        return ()
    from babel.numbers import get_territory_currencies

    return tuple(get_territory_currencies(region or (likely_subtag(language) or [""])[-1]))
