"""Cut a value out of a longer text, and learn such cuts.

A cut is a `Substring`. Its anchors are the texts just before and just after the value. For "AB-12"
in "Code: AB-12 (new)", they are "Code:" and " (". The texts here mark the end of a block with LINE,
and the boundary between two inline elements with SEAM.
"""

import re

from msgspec.structs import replace

from extraction_pipeline.extraction.selectors.stored import Substring
from extraction_pipeline.page.content.labels import MAX_LABEL_LENGTH
from extraction_pipeline.page.dom.elements import LINE, SEAM

# Stripped from a value's ends: spaces, and the "\0" that marks a boundary between elements.
_EDGE = " \0"
# A word or a few, perhaps numbered like "ISBN-13", and the punctuation that ends them.
_LABEL_AT_END = re.compile(r"([^\W\d_][^\0\n:;,|·•()\[\]]*?)([\W_]*)$")
# Matches the spaces and marks that start a text, such as " (" in " (new)".
_PUNCTUATION = re.compile(r"[\W_]*")
# Matches those and the first word, such as " (new".
_NEXT_WORD = re.compile(r"[\W_]*[^\W\d_]+")


def apply_substring(substring: Substring, text: str) -> str | None:
    """Return the part of a text that a Substring describes, or None if its anchors are missing.

    `skip` counts the opening anchors to pass, and `through` the closing anchors that are part of
    the value. With `optional`, the anchors are at the very ends of the text, and may be missing.
    """
    if substring.optional:
        return text.removeprefix(substring.after).removesuffix(substring.until).strip(_EDGE)
    start = _start_of(substring, text) if substring.after else 0
    if start is None:
        return None
    rest = text[start:].lstrip(_EDGE)
    if not substring.until:
        return rest
    if (mark := substring.until.strip(_EDGE)) and rest.startswith(mark):
        return ""  # the value is empty, so the closing anchor comes at once
    pieces = rest.split(substring.until, substring.through + 1)
    # A closing anchor with words must be there. One of punctuation alone may be missing, as when
    # the value is the last of a series.
    if len(pieces) == 1 and _has_words(substring.until):
        return None
    if len(pieces) == 1:
        return rest.removesuffix(substring.until.rstrip(_EDGE)).strip(_EDGE)
    return substring.until.join(pieces[: substring.through + 1]).strip(_EDGE)


def _start_of(substring: Substring, text: str) -> int | None:
    """Return the position after the opening anchor, or None if the text lacks it."""
    is_label = _has_words(substring.after)
    position = 0
    passed = 0
    while (found := text.find(substring.after, position)) >= 0:
        position = found + len(substring.after)
        # Don't match "Price:" inside "List Price:". A label may not follow a letter, either
        # directly or after one space.
        if is_label and text[max(0, found - 2) : found].rstrip(" ")[-1:].isalpha():
            continue
        # Don't match "By" inside "Bypass".
        if substring.after[-1].isalpha() and text[position : position + 1].islower():
            continue
        if passed == substring.skip:
            return position
        passed += 1
    return None


def _has_words(anchor: str) -> bool:
    return any(map(str.isalnum, anchor))


def label_before(prefix: str) -> str:
    """Return the words that end a text, with their punctuation, if they could be a label."""
    match = _LABEL_AT_END.search(prefix[-2 * MAX_LABEL_LENGTH :])
    return match[0].rstrip(_EDGE) if match and len(match[1]) <= MAX_LABEL_LENGTH else ""


def substrings_around(text: str, start: int, end: int) -> list[Substring]:
    """Return the cuts that give text[start:end], the one most likely to suit other pages first."""
    wanted = text[start:end].strip(_EDGE)
    substrings = [
        Substring(after, skip, until)
        for after, skip in _openings(text[:start])
        for until in _closings(text[end:], bool(start))
    ]
    substrings += [
        replace(substring, through=wanted.count(substring.until))
        for substring in substrings
        if substring.until
    ]
    return [
        substring
        for substring in dict.fromkeys(substrings)
        if apply_substring(substring, text) == wanted
    ]


def _openings(prefix: str) -> list[tuple[str, int]]:
    """Return the anchors that could start a cut, each with how many earlier ones to skip."""
    if not prefix.strip(_EDGE):
        return [("", 0)]
    label = label_before(prefix)
    # `gap` is the punctuation right before the value: " | " in "Acme | AB-12".
    match = _PUNCTUATION.match(prefix[::-1])
    gap = match[0][::-1] if match else ""
    # It is tried as an anchor without the element boundaries at its ends, and then with them.
    marks = [gap.strip(SEAM), gap] if gap.strip(" ") else []
    labelled = [(label, 0)] if label else []
    # Such an anchor may occur earlier too. The value follows the last, so skip all the others.
    counted = [(mark, prefix.count(mark) - 1) for mark in marks if mark.strip(" ")]
    # Words before a separator, such as "|", are more often another value than a label. A colon, a
    # full stop, "#" and a currency sign are not separators.
    is_separated = ":" not in gap and bool(gap.strip(" \0\n#$€£."))
    ordered = counted + labelled if is_separated else labelled + counted
    # After a mere space, the last resort is to count words.
    return [*ordered, (" ", prefix.count(" ") - 1)] if gap == " " else ordered


def _closings(suffix: str, has_opening: bool) -> list[str]:
    """Return the anchors that could end a cut, the likeliest first."""
    if not suffix.strip(_EDGE):
        # The value ends the text here, and "" takes all the rest. After an opening anchor, prefer
        # to stop at the end of the line, since other pages may have further lines.
        return [LINE, ""] if has_opening else [""]
    match = _PUNCTUATION.match(suffix)
    gap = match[0] if match else ""
    if gap.startswith(LINE):
        return [LINE]
    word = _NEXT_WORD.match(suffix)
    worded = [word[0]] if word else []
    # The value's element ends here, so cut at that boundary, with any punctuation after it.
    if gap.lstrip(" ").startswith(SEAM):
        return [gap.rstrip(" "), *worded] if gap.strip(_EDGE) else [SEAM, *worded]
    mark = gap.partition(SEAM)[0].partition(LINE)[0]
    if mark.strip(" "):
        # First try the separator only up to its next space: " - " of " - $". What follows it, such
        # as a currency sign, is part of the next value.
        return [mark[: mark.find(" ", 1) + 1] or mark, mark, *worded, suffix[:MAX_LABEL_LENGTH]]
    # No punctuation follows. After a space, try the next word, then the following text, then the
    # space itself. With no space, as after the "12" of "12kg", only the word can end the value.
    return [*worded, suffix[:MAX_LABEL_LENGTH], " "] if gap else worded
