"""Know how a page's language and country write numbers, months and currencies.

A `Locale` goes with every value that is parsed. It makes "$" mean CAD on a Canadian site, and
"März" mean March. The facts come from the Unicode CLDR, through Babel.
"""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import cache, cached_property, lru_cache
from zoneinfo import ZoneInfo

# Import Babel here and not on first use. Pages are read in threads, and two threads that import
# different modules of Babel at once can get an ImportError.
import babel
from babel.core import get_global
from babel.localedata import exists
from babel.numbers import get_territory_currencies

from extraction_pipeline.common.lexicon import LEXICON, Lexicon

_COUNTRY_DOMAIN = re.compile(r"https?://[^/?#]+\.([a-z]{2})(?::\d+)?(?:[/?#]|$)")
# Country domains that are sold to the whole world, and so say nothing about a site.
_GENERIC_DOMAINS = frozenset("ai cc co eu fm gg io ly me nu sh so to tv ws".split())
# Languages whose countries differ in their currency or in how they write it.
_WIDESPREAD = frozenset({"ar", "en", "es", "fr", "pt"})

DISPUTED = "?"  # a column's values are written in both ways

_ENGLISH_NAMES = (
    "january february march april may june july august september october november december"
)
_ENGLISH = {
    name[:length]: number
    for number, name in enumerate(_ENGLISH_NAMES.split(), 1)
    for length in (3, 4, None)
}
# Month names in these languages are understood on a page in any language.
_MAIN_LANGUAGES = (
    "ar bg cs da de el es fi fr hi hr hu id it nb nl pl pt ro ru sk sv th tr uk".split()
)

# The signs that only one currency uses.
_SIGNS_BY_CODE = {
    "AED": "د.إ Dhs",
    "ARS": "AR$",
    "AUD": "A$ AU$",
    "AZN": "₼",
    "BDT": "৳",
    "BGN": "лв",
    "BRL": "R$",
    "CAD": "C$ CA$ CDN$ Can$",
    "CHF": "SFr",
    "CLP": "CL$",
    "CNY": "CN¥ RMB",
    "CZK": "Kč",
    "EGP": "E£ ج.م",
    "EUR": "€ euro euros eur ευρώ евро",
    "GBP": "£",
    "GEL": "₾",
    "HKD": "HK$",
    "HRK": "kn",
    "HUF": "Ft",
    "IDR": "Rp",
    "ILS": "₪",
    "INR": "₹",
    "JPY": "円 JP¥ yen",
    "KRW": "₩ 원",
    "KZT": "₸ тг тенге",
    "MXN": "MX$",
    "MYR": "RM",
    "NGN": "₦",
    "NZD": "NZ$",
    "PEN": "S/",
    "PHP": "₱",
    "PLN": "zł",
    "RSD": "дин",
    "RUB": "₽",
    "SAR": "ر.س",
    "SGD": "S$ SG$",
    "THB": "฿ บาท",
    "TRY": "₺ TL",
    "TWD": "NT$ NTD",
    "UAH": "₴ грн",
    "USD": "US$ U$S $US",
    "VND": "₫ đ VNĐ",
}
_DOLLARS = "USD CAD AUD NZD SGD HKD TWD MXN ARS CLP COP UYU DOP JMD TTD BBD BSD FJD NAD XCD"
# The signs that several currencies use, each with their codes.
_SHARED_SIGNS = {
    "$": _DOLLARS,
    "¥": "JPY CNY",
    "元": "CNY TWD HKD",
    "Fr": "CHF XOF XAF",
    "kr": "SEK NOK DKK ISK",
    "Rs": "INR PKR LKR NPR MUR",
    "₨": "INR PKR LKR NPR MUR",
    "lei": "RON MDL",
    "руб": "RUB BYN",
    "ريال": "SAR QAR OMR YER IRR",
}
_COMMON_CODES = {*_SIGNS_BY_CODE, *" ".join(_SHARED_SIGNS.values()).split()}
# Each sign in lower case: its usual spelling, and the currencies that use it.
_SIGNS = {
    **{code.lower(): (code, [code]) for code in _COMMON_CODES},
    **{s.lower(): (s, [code]) for code, signs in _SIGNS_BY_CODE.items() for s in signs.split()},
    **{sign.lower(): (sign, codes.split()) for sign, codes in _SHARED_SIGNS.items()},
}
# Codes that are more often something else: "TOP 10", "1 CUP".
_ALSO_WORDS = frozenset({"ALL", "AMD", "BOB", "CUP", "MOP", "SOS", "TOP", "XXX"})

# What SIGN_PATTERN finds in any case. Other codes must be in capitals.
_SPELLINGS = {*" ".join(_SIGNS_BY_CODE.values()).split(), *_SHARED_SIGNS, "usd", "chf", "pln"}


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
    # The notation inferred from a column's other values. It overrides the language and country.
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
        # Zones that agree at this moment give equal times, so they count as one.
        local = {moment.replace(tzinfo=ZoneInfo(name)) for name in names}
        return local.pop() if len(local) == 1 else moment

    @cached_property
    def _subtags(self) -> list[str]:
        return re.split(r"[-_,;\s]", self.language.strip())


@lru_cache(maxsize=256)
def cldr_locale(language: str, region: str = "") -> babel.Locale | None:
    """Return Babel's locale for a language and region, or None for an unknown language."""
    if not language.isascii() or not language.isalpha():
        return None
    if region.isalpha() and exists(f"{language}_{region}"):
        return babel.Locale(language, region)
    return babel.Locale(language) if language not in ("und", "root") and exists(language) else None


@lru_cache(maxsize=256)
def _zones_in(country: str) -> list[str]:
    if not country:
        return []
    return list(get_global("territory_zones").get("GB" if country == "UK" else country, ()))


def likely_subtag(code: str) -> list[str]:
    """Return the language, script and country that go with "ja" or "und_JP", if known."""
    found = get_global("likely_subtags").get(code)
    return str(found).split("_") if found else []


@lru_cache(maxsize=256)
def decimal_marks(language: str, region: str) -> frozenset[str]:
    """Return the decimal marks that a page may use: one if its language and country agree."""
    if language == "en" and not region:
        return frozenset(".")  # the commonest case, without loading any data
    own = cldr_locale(language, region)
    readers = [own]
    # If the language is not one of the country's, the page may follow the country's instead.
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
    return tuple(get_territory_currencies(region or (likely_subtag(language) or [""])[-1]))


def month_number(word: str, language: str) -> int | None:
    """Return the number of the month that a word names, or None.

    A name from another language counts if it means the same month in all that have it.
    """
    name = _normalized_name(word)
    if language not in ("", "en") and (number := _names_in(language).get(name)):
        return number
    return _ENGLISH.get(name) or _shared_names().get(name)


@lru_cache(maxsize=128)
def _names_in(language: str) -> dict[str, int]:
    reader = cldr_locale(language)
    if not reader:
        return {}
    names = {
        _normalized_name(name): number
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


def _normalized_name(name: str) -> str:
    """Remove case, periods and accents, which pages leave out at will."""
    letters = unicodedata.normalize("NFD", name.casefold().replace(".", ""))
    return "".join(letter for letter in letters if not "\u0300" <= letter <= "\u036f")


def _sign_pattern(sign: str) -> str:
    """Build a pattern for a sign that, if spelt in letters, does not match inside a word."""
    before = r"(?<![^\W\d])" if sign[0].lower() != sign[0].upper() else ""
    after = r"(?![^\W\d])" if sign[-1].lower() != sign[-1].upper() else ""
    return before + re.escape(sign) + after


_SIGN = "(?i:{})".format(
    "|".join(map(_sign_pattern, sorted(_SPELLINGS, key=lambda s: (-len(s), s))))
)
_CODE = r"(?<![A-Za-z])[A-Z]{3}(?![A-Za-z])"
# A dollar sign with its country: "US $", "CAD $" or "$ CA".
_DOLLAR = r"(?<![A-Za-z])(?:[A-Z]{2}D|US|AU|CA?|NZ|HK|NT|MXN?) ?\$|\$ (?:CAD?|USD?)(?![A-Za-z])"
SIGN_PATTERN = f"{_DOLLAR}|{_SIGN}|{_CODE}"


def read_currency(sign: str, locale: Locale) -> str | None:
    """Return the ISO code for a sign or code, or None if it is no currency.

    A sign that several currencies share is returned as it is, unless the locale settles it.
    """
    name = sign.replace(" ", "").rstrip(".").lower()
    if name not in _SIGNS and "$" in name and not any(map(str.isdigit, name)):
        # Try "$CA" as "ca$", and "CAD$" as "cad". Unknown letters leave a plain "$".
        letters = name.strip("$")
        name = next((form for form in (f"{letters}$", letters) if form in _SIGNS), "$")
    if name not in _SIGNS:
        code = name.upper()
        known = len(code) == 3 and code not in _ALSO_WORDS and code in _all_codes()
        return code if known or (code and code == locale.currency.upper()) else None
    spelling, codes = _SIGNS[name]
    if len(codes) == 1:
        return codes[0]
    if (declared := locale.currency.upper()) in codes:
        return declared
    local = local_currencies(locale.primary_language, locale.region)
    return next((code for code in local if code in codes), spelling)


def same_currency(first: str | None, second: str | None) -> bool:
    """Return True if the two may be one currency, as "$" and "CAD" may. None fits any."""
    if not first or not second or first == second:
        return True
    return any(
        code in _SHARED_SIGNS.get(sign, "").split()
        for sign, code in ((first, second), (second, first))
    )


@cache
def _all_codes() -> frozenset[str]:
    """Return the codes of all currencies that are legal tender today."""
    periods = (
        entry for entries in get_global("territory_currencies").values() for entry in entries
    )
    return frozenset(code for code, _, end, tender in periods if tender and end is None)
