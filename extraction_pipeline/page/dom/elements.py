"""An element's text with its seams marked, and the forms in which texts are compared."""

import re
import unicodedata
from collections.abc import Callable

from selectolax.lexbor import LexborNode

from extraction_pipeline.common.values import clean_text
from extraction_pipeline.common.values.numbers_numerals import with_cents

# Stands where one text node meets the next within a line. A parsed page never holds this character.
SEAM = "\0"
LINE = "\n"

SILENT_TAGS = frozenset(
    {"script", "style", "template", "noscript", "svg", "iframe", "head", "-comment"}
)
_BLOCKS = (
    "address article aside blockquote br button caption dd details div dl dt fieldset figcaption "
    "figure footer form h1 h2 h3 h4 h5 h6 header hr li main nav ol option p pre section select "
    "summary table tbody td tfoot th thead tr ul"
)
BLOCK_TAGS = frozenset(_BLOCKS.split())

_SPACES = re.compile(r"\s+")
_GAP = re.compile(r"[ \0\n]{2,}")
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
_SEAM_BETWEEN_WORDS = re.compile(r"(?<=\w)\0(?=[\w(])")
# Cents that are set in an element of their own, with no separator.
_RAISED_CENTS = re.compile(r"(?<![\d.,])(\d{1,3}(?:[.,]\d{3})*|\d+)\0(\d\d)(?![\d.,]*\d)")
_WORD = re.compile(r"[^\W_]+")


def marked_text(node: LexborNode, skip: Callable[[LexborNode], bool] | None = None) -> str:
    """Return the text inside a node, with LINE between blocks and SEAM between inline parts."""
    child = node.first_child
    if child is None:
        return " ".join((node.text_content or "").split())
    if child.next is None and (only := child.text_content) is not None:
        return " ".join(only.split())
    parts: list[str] = []
    pending: list[LexborNode | None] = [child]  # None closes a block
    while pending:
        current = pending.pop()
        if current is None:
            parts.append(LINE)
            continue
        if (following := current.next) is not None:
            pending.append(following)
        if (text := current.text_content) is not None:
            parts.append(_SPACES.sub(" ", text))
        elif (tag := current.tag) not in SILENT_TAGS and not (skip and skip(current)):
            if tag in BLOCK_TAGS:
                parts.append(LINE)
                pending.append(None)
            if (inner := current.first_child) is not None:
                pending.append(inner)
    return _GAP.sub(_one_gap, SEAM.join(parts)).strip(" \0\n")


def own_text(node: LexborNode) -> str:
    """Return the marked text directly inside a node, without that of its child elements."""
    return marked_text(node, lambda inner: inner.tag != "br")


def _one_gap(gap: re.Match[str]) -> str:
    if LINE in gap[0]:
        return LINE
    return (SEAM if SEAM in gap[0] else "") + (" " if " " in gap[0] else "")


def without_marks(text: str) -> str:
    """Remove the marks from a marked text, giving what a reader sees."""
    return clean_text(text.replace(SEAM, ""))


def space_seams(text: str) -> str:
    """Put a space at each seam between two words."""
    return _SEAM_BETWEEN_WORDS.sub(" ", text)


def join_cents(text: str) -> str:
    """Put a decimal mark between whole units and cents that only a seam separates."""
    return _RAISED_CENTS.sub(lambda found: with_cents(*found.groups()), text)


def letters_and_digits(text: str) -> str:
    """Reduce a text to its letters and digits, without case or accents."""
    if not text.isascii():
        text = unicodedata.normalize("NFKD", text)
    return _NOT_ALPHANUMERIC.sub("", text.casefold())


def tokens(text: str) -> list[str]:
    """Split a text into lower-case words."""
    return _WORD.findall(text.casefold())


def comparison_key(value: object) -> object:
    """Return a key that is equal for values that differ only in case, spacing and punctuation."""
    if isinstance(value, list):
        return tuple(map(comparison_key, value))
    return letters_and_digits(value) or value if isinstance(value, str) else value
