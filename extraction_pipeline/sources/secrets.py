"""Expand `${NAME}` from the environment, and mask credentials that a source file spells out.

The address "https://a.example/?api_key=abc123" is loaded as
"https://a.example/?api_key=${api_key_1f2e3d4c}". Only that form is stored or logged, and
`expand_secrets` puts the key back when a request is made.
"""

import hashlib
import os
import re

from extraction_pipeline.errors import SourceError

SECRET = re.compile(r"\$\{([A-Za-z_]\w*)\}")

# The password in "https://user:password@host".
_PASSWORD = re.compile(r"(?P<before>^\w+://[^/?#:]*:)(?P<value>[^/?#]+)(?=@)")
# A query parameter that may be a credential, such as "?api_key=..." or "&token=...".
_KEY_PARAMETER = re.compile(
    r"(?P<before>[?&](?P<name>"
    r"(?:x[-_])?(?:api|access|auth|app|client|consumer|private|secret|subscription)"
    r"[-_]?(?:key|token|secret)|key|token|secret|password|passwd|pwd|auth|appid|sig|signature"
    r")=)(?P<value>[^&#]+)",
    re.IGNORECASE,
)
# On some sites these identify the item, as in `?appid=730`, and are no secret.
_AMBIGUOUS_PARAMETERS = ("key", "token", "auth", "appid", "sig", "signature")
_MIN_KEY_LENGTH = 10
# A few words or short numbers, as in "Stoke-on-Trent" or "2026-01-31", but not a mix of the two.
_PLAIN_WORDS = re.compile(
    r"[^\W\d_]{1,15}(?:[-+_ ,./']+[^\W\d_]{1,15}){0,3}|\d{1,8}(?:[-+_ ,./:]+\d{1,8}){0,3}"
)

# Credentials that are written literally in source files, by the name generated for each.
_masked_values: dict[str, str] = {}


def expand_secrets(text: str) -> str:
    """Replace each `${NAME}` with its value, or raise SourceError if it is not set.

    Call this at the moment of use, and store or log only the unexpanded text.
    """

    def look_up(match: re.Match[str]) -> str:
        if not (value := _masked_values.get(match[1]) or os.environ.get(match[1])):
            raise SourceError(f"The environment variable {match[1]} is not set. Export it first.")
        return value

    return SECRET.sub(look_up, text)


def is_plain_words(value: str) -> bool:
    """Return True if a value reads like ordinary text, and not like a generated key."""
    # A capital straight after a small letter, as in "xKfTq", suggests a generated key.
    return bool(_PLAIN_WORDS.fullmatch(value)) and not re.search("[a-z][A-Z]", value)


def mask_credentials(address: str) -> str:
    """Put a `${NAME}` in place of each password or key that an address spells out.

    From then on it is kept out of tables, logs and the archive, as a variable's value is.
    """

    def mask_password(found: re.Match[str]) -> str:
        # Four digits of a hash tell passwords apart, but are too few to help in guessing one.
        return _masked(found, "password", digits=4)

    def mask_key(found: re.Match[str]) -> str:
        name = found["name"].lower().replace("-", "_")
        value = found["value"]
        looks_harmless = len(value) < _MIN_KEY_LENGTH or is_plain_words(value)
        if name in _AMBIGUOUS_PARAMETERS and looks_harmless:
            return found[0]
        return _masked(found, name, digits=8)

    return _KEY_PARAMETER.sub(mask_key, _PASSWORD.sub(mask_password, address))


def _masked(found: re.Match[str], kind: str, digits: int) -> str:
    """Remember a credential under a generated name, and return the match with that name in it."""
    if "{" in found["value"]:  # a variable already, or a slot such as {cursor}
        return found[0]
    name = f"{kind}_{hashlib.sha256(found[0].encode()).hexdigest()[:digits]}"
    _masked_values[name] = found["value"]
    return f"{found['before']}${{{name}}}"
