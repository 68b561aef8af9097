"""Find the words that stand before a value, and score how well they name a field.

`Page.labels` lists only what is clearly set as a label. Here the value is already known, so any
words before it are of interest: "By" in "By Jane Roe" is a clue for a field named `author`.
"""

import re
from functools import lru_cache

from extraction_pipeline.common.values import read_currency
from extraction_pipeline.extraction.selectors.substrings import label_before
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.extraction.selectors.words import concept_words, name_match, words_of
from extraction_pipeline.page import Page
from extraction_pipeline.page.content.labels import MAX_LABEL_LENGTH, starts_something_else
from extraction_pipeline.page.dom.elements import letters_and_digits, without_marks
from extraction_pipeline.page.search import Occurrence

# Matches the words before a number, such as "Weight:" in "Weight: 2 kg".
_BEFORE_NUMBER = re.compile(r"[^\W\d_]{3}[^\d\n:$€£]{0,37}:?(?=\D*\d)")


def label_of(occurrence: Occurrence, page: Page) -> str:
    """Return the words right before a value, whether or not they are set as a label."""
    element = occurrence.element
    if occurrence.attribute:
        return ""
    if prefix := own_prefix(occurrence):
        return without_marks(label_before(prefix))
    inline = _BEFORE_NUMBER.match(occurrence.text) if occurrence.is_typed else None
    # A currency is not a label, as in "EUR 25".
    if inline and not read_currency(without_marks(inline[0]), page.locale):
        return without_marks(inline[0])
    before = page.text_index.text_before(element)
    if before is None or len(before.text) > MAX_LABEL_LENGTH:
        return ""
    # A text such as "Brand:" may have no value of its own, and be followed by an unrelated one.
    if element.size and before.text.endswith(":"):
        position = page.text_index.position_before(element) or 0
        if starts_something_else(page.full_outline, position, element.start):
            return ""
    # The label must be inside the value's outermost wrapper or one of its 3 nearest ancestors.
    is_near = any(each.holds(before.element) for each in element.wrappers()[-1].upwards(4))
    return before.text if is_near else ""


def own_prefix(occurrence: Occurrence) -> str:
    """Return the text before a value in the value's own element, or "" if it has no words."""
    prefix = occurrence.text[: occurrence.span[0]] if occurrence.span else ""
    return prefix if letters_and_digits(prefix) else ""


def after_label(text: str, target: TargetField) -> str:
    """Return a text without the field's label at its start: "Acme" for "Brand: Acme"."""
    # Only a byline, as in "By Jane Roe", is set off by a mere space.
    for mark in ":\n\0 " if target.named_like("byline") == 1 else ":\n\0":
        label, _, rest = text.partition(mark)
        may_be_label = len(label) <= MAX_LABEL_LENGTH and letters_and_digits(rest)
        if may_be_label and label_score(without_marks(label), target) == 1:
            return rest.strip(" \0\n:")
    return text


def label_score(label: str, target: TargetField) -> float:
    """Score from 0 to 1 how well a label matches the field's name, or its learned label."""
    return _label_score(label, target.name, target.usual.label)


@lru_cache(maxsize=65536)
def _label_score(label: str, name: str, learned: str) -> float:
    if not (words := label_words(label)):
        return 0.0
    if letters_and_digits(label) == letters_and_digits(learned):
        return 1.0
    # A text of more than three words is less likely to be this field's label.
    return name_match(name, words) * (1.0 if len(words) <= 3 else 0.5)


def label_words(label: str) -> frozenset[str]:
    """Return a label's words, with "byline" added for one such as "By"."""
    words = words_of(label)
    is_byline = len(words) <= 2 and words & concept_words("before_author")
    return words | {"byline"} if is_byline else words
