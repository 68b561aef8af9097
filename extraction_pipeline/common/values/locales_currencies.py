"""Currency signs, and the ISO codes that they stand for."""

import re
from functools import cache

from extraction_pipeline.common.values.locales import Locale, local_currencies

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


def _bounded(sign: str) -> str:
    """Build a pattern for a sign that, if spelt in letters, does not match inside a word."""
    before = r"(?<![^\W\d])" if sign[0].lower() != sign[0].upper() else ""
    after = r"(?![^\W\d])" if sign[-1].lower() != sign[-1].upper() else ""
    return before + re.escape(sign) + after


_SPELLINGS = {*" ".join(_SIGNS_BY_CODE.values()).split(), *_SHARED_SIGNS, "usd", "chf", "pln"}
_SIGN = "(?i:{})".format("|".join(map(_bounded, sorted(_SPELLINGS, key=lambda s: (-len(s), s)))))
_CODE = r"(?<![A-Za-z])[A-Z]{3}(?![A-Za-z])"
# "US $", "CAD $" and "$ CA" name their dollar.
_DOLLAR = r"(?<![A-Za-z])(?:[A-Z]{2}D|US|AU|CA?|NZ|HK|NT|MXN?) ?\$|\$ (?:CAD?|USD?)(?![A-Za-z])"
SIGN_PATTERN = f"{_DOLLAR}|{_SIGN}|{_CODE}"


def read_currency(sign: str, locale: Locale) -> str | None:
    """Return the ISO code for a sign or code, or None if it is no currency.

    A sign that several currencies share is returned as it is, unless the locale settles it.
    """
    name = sign.replace(" ", "").rstrip(".").lower()
    if name not in _SIGNS and "$" in name and not any(map(str.isdigit, name)):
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
    from babel.core import get_global

    periods = (
        entry for entries in get_global("territory_currencies").values() for entry in entries
    )
    return frozenset(code for code, _, end, tender in periods if tender and end is None)
