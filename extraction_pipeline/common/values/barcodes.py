"""Validate and normalize product barcodes."""

import re

from stdnum import ean, isbn

from extraction_pipeline.common.values.text import to_ascii_forms

# A prefix such as "EAN-13: " or "urn:isbn:".
_LABEL = re.compile(r"(?i)^(?:urn:)?(?:gtin|ean|upc|isbn)(?:-?(?:8|1[0234])\b)?\W*")
# Codes that GS1 reserves for use inside one shop, so they identify nothing elsewhere: the prefixes
# 02, 04 and 2, and 8-digit codes that start with 0 or 2. It matches a code padded to 14 digits.
_IN_STORE = re.compile(r"\d(?:0[24]|2)|0{6}[02]")


def read_gtin(value: object) -> str:
    """Return a UPC, EAN, ISBN or GTIN in 14 digits, or "" if it is invalid or a shop's own."""
    # A code that was stored as a float ends in ".0". Only an ISBN-10 may end in an X.
    digits = re.sub(r"[\s-]", "", _LABEL.sub("", to_ascii_forms(str(value)))).removesuffix(".0")
    if not re.fullmatch(r"[0-9]{7,13}[0-9Xx]", digits) or len(set(digits)) == 1:
        return ""
    if len(digits) == 10 and isbn.is_valid(digits):
        digits = isbn.to_isbn13(digits)
    elif len(digits) in (9, 10):
        return ""
    # Eleven digits are a UPC that was stored as a number, and so lost its leading zero.
    digits = digits.zfill(14)
    return digits if ean.is_valid(digits) and not _IN_STORE.match(digits) else ""
