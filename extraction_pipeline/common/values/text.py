"""Normalize text, removing the differences that a reader cannot see."""

import re
import unicodedata

# Controls, soft hyphens, direction marks, zero-width spaces, and halves of surrogate pairs, which
# UTF-8 cannot hold. The joiners U+200C and U+200D stay: Persian and emoji are spelt with them.
_INVISIBLE = re.compile(
    "[\x00-\x08\x0e-\x1b\x7f\xad\u061c\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069"
    "\ud800-\udfff\ufeff]"
)
_PLAIN_FORMS = {
    **dict.fromkeys("\t\n\r\xa0\u2007\u2009\u200a\u202f\u3000\u200b\u200e\u200f\u061c", " "),
    **dict.fromkeys("\u2010\u2011\u2212", "-"),
    **{chr(code): chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)},  # full-width ASCII
    # The Arabic, Persian, Devanagari, Bengali and Thai digits, each set by the code of its zero.
    **{chr(zero + n): str(n) for zero in (0x660, 0x6F0, 0x966, 0x9E6, 0xE50) for n in range(10)},
    "’": "'",
    "٫": ".",
    "٬": ",",
    "￥": "¥",
    "￦": "₩",
    "￡": "£",
}
# Printable ASCII with a digit, or with mixed case as in "aB" or "ABc".
_OPAQUE_CODE = re.compile(r"(?=.*(?:[0-9]|[a-z][A-Z]|[A-Z]{2}[a-z]))[!-~]+")
_TO_PLAIN = str.maketrans(_PLAIN_FORMS)
# Turns curly quotes and dashes into ASCII ones, and deletes the two joiners.
_TO_PLAIN_MARKS = str.maketrans("‘’“”\u2010\u2011–—", "''\"\"----", "\u200c\u200d")


def clean_text(text: str) -> str:
    """Collapse spaces and drop invisible characters."""
    text = " ".join(text.split())
    return text if text.isprintable() else " ".join(_INVISIBLE.sub("", text).split())


def fold(text: str) -> str:
    """Normalize a text for comparison: its case, its spacing, and its quotes and dashes."""
    if text.isascii():
        return clean_text(text).lower()
    return clean_text(unicodedata.normalize("NFKC", text).casefold().translate(_TO_PLAIN_MARKS))


def is_opaque_code(text: str) -> bool:
    """Return True for a code such as `aB3x`, in which the case of a letter may matter."""
    return bool(_OPAQUE_CODE.fullmatch(text))


def to_ascii_forms(text: str) -> str:
    """Replace variant digits, separators and spaces by ASCII ones, keeping all positions."""
    return text if text.isascii() else text.translate(_TO_PLAIN)
