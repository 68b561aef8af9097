"""Detect text that stands where a value should be, such as `{{ title }}` or `undefined`.

A page shows such text when its script has failed. A visit holds back a change to such a value.

Two patterns of the lexicon find it. "unfilled_template" matches syntax such as `{{ title }}` and
`[object Object]`, and "stand_in" matches words such as "undefined", "null" and "loading".
"""

import re
from functools import lru_cache

from extraction_pipeline.common.lexicon import LEXICON

# A longer text, such as an article, may well quote a template.
LONGEST = 200
_PRINTED_BY_SCRIPT = re.compile(r"\b(?:undefined|NaN)\b")
_WORD = re.compile(r"\w")


def is_placeholder(text: str) -> bool:
    """Return True if the text has placeholders and no other words."""
    is_code = text.isalnum() and not text.isalpha()  # such as "K129" or "42"
    if is_code or len(text) > LONGEST:
        return False
    return _is_only_placeholders(text.lower())


@lru_cache(maxsize=16_384)  # most columns of a long table repeat their texts
def _is_only_placeholders(lowered: str) -> bool:
    if lowered[:1].isalnum() and not (
        LEXICON["stand_in"].match(lowered) or LEXICON["unfilled_template"].match(lowered)
    ):
        return False  # it starts with a real word
    rest = LEXICON["stand_in"].sub("", LEXICON["unfilled_template"].sub("", lowered))
    return rest != lowered and not _WORD.search(rest)


def has_placeholder(text: str) -> bool:
    """Return True if a short text contains a placeholder, as in "Kettle {{ size }}"."""
    return len(text) <= LONGEST and bool(
        LEXICON["unfilled_template"].search(text.lower())
        or _PRINTED_BY_SCRIPT.search(text)
        or is_placeholder(text)
    )
