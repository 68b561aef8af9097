"""Describe the places where a page shows a value, so that the one meant for the field ranks first.

A price may appear in the price box and again in a review. The box has a class named like the
field, and is near the heading, while the review only mentions the price within a sentence. Learning
and healing both rank places by these features, with the weights in `ranking/weights.toml`.

The words before a value count too. `Page.labels` lists only what is clearly set as a label, but
here the value is known, so any words matter: "By" in "By Jane Roe" is a clue for `author`.

An occurrence is one place that shows a value. Its `text` is all of the element's text, and `shown`
is the value's part of it, at `span` if it is not the whole. In such a text, "\\n" ends a block and
"\\0" parts two inline elements.
"""

import re
from functools import lru_cache

from extraction_pipeline.common.values import read_currency
from extraction_pipeline.extraction.selectors.learning.paths import element_words
from extraction_pipeline.extraction.selectors.learning.training import TrainingCase
from extraction_pipeline.extraction.selectors.reading.roles import fits_role
from extraction_pipeline.extraction.selectors.substrings import label_before
from extraction_pipeline.extraction.selectors.target import (
    TargetField,
    concept_words,
    first_item,
    name_match,
    words_of,
)
from extraction_pipeline.page import Element, Page
from extraction_pipeline.page.content.labels import MAX_LABEL_LENGTH, starts_something_else
from extraction_pipeline.page.dom.elements import letters_and_digits, without_marks
from extraction_pipeline.page.search import Occurrence

# The weight of a class or id on the parent, the grandparent and the great-grandparent.
INHERITED = (0.8, 0.6, 0.5)
# A text with this many characters besides the value is prose that only mentions it.
PROSE = 120
# An element is near the heading within this many letters after it, or a third as many before it.
NEAR = 450
# Matches the words before a number, such as "Weight:" in "Weight: 2 kg".
_BEFORE_NUMBER = re.compile(r"[^\W\d_]{3}[^\d\n:$€£]{0,37}:?(?=\D*\d)")


def place_features(occurrence: Occurrence, case: TrainingCase) -> dict[str, float]:
    """Return the features by which the places that show a trusted value are ranked."""
    page, target, element = case.page, case.target, occurrence.element
    labelled = label_score(label_of(occurrence, page), target)
    features = {
        "named": name_score(element, target),
        "labelled": labelled,
        "in_heading": in_heading(element),
        "by_heading": is_by_heading(element, page),
        "later": element.index / len(page.full_outline.elements),
    }
    if target.is_numeric and not occurrence.attribute:
        # A field that is not learned yet accepts many kinds of amount. Here it should prefer the
        # kind that its name says, as `list_price` says a former price.
        wanted = target if target.profile else target.as_named()
        features["other_role"] = not fits_role(
            case.scope, element.node, first_item(case.value), wanted
        )
    # A value within a longer text is a mere mention, unless the field's label stands before it.
    if occurrence.span and labelled < 0.5:
        features |= mention_features(occurrence)
    # Objections count against a place, such as a sidebar, unless the field was learned there.
    return features | target.objections(page, element.node, is_subject=case.scope.is_page)


def mention_features(occurrence: Occurrence) -> dict[str, float]:
    """Return the features of a value that is only a part of a longer text."""
    surplus = len(occurrence.text) - len(occurrence.shown)
    return {"mention": 1, "in_prose": min(surplus / PROSE, 1)}


def name_score(element: Element, target: TargetField) -> float:
    """Score from 0 to 1 how well the classes and ids on or around an element match the field."""
    return max(
        (share * target.named_by(words) for share, words in names_around(element)), default=0
    )


def names_around(element: Element) -> list[tuple[float, frozenset[str]]]:
    """Return (weight, words) for the classes, ids and such attributes on and around an element.

    Its wrappers, the ancestors that add no text, count in full. Further ancestors count less.
    """
    wrappers = element.wrappers()
    names = [(1.0, element_words(each)) for each in wrappers]
    # The ancestors above the wrappers, short of <body>, whose depth is 1.
    above = (each for each in wrappers[-1].upwards() if 1 < each.depth < wrappers[-1].depth)
    names += zip(INHERITED, map(element_words, above), strict=False)
    return [(share, words) for share, words in names if words]


def in_heading(element: Element) -> bool:
    """Return True inside an <h1>."""
    return any(each.tag == "h1" for each in element.upwards())


def is_by_heading(element: Element, page: Page) -> bool:
    """Return True if an element stands shortly before or after the main heading."""
    index = page.text_index
    return index.heading is not None and -NEAR / 3 <= index.distance(index.heading, element) <= NEAR


def label_of(occurrence: Occurrence, page: Page) -> str:
    """Return the words right before a value, whether or not they are set as a label."""
    element = occurrence.element
    if occurrence.attribute:
        return ""
    if prefix := own_prefix(occurrence):
        return without_marks(label_before(prefix))
    # A number or a date (`is_typed`) is parsed from its whole text, so it may have no `span`.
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
    is_near = any(each.holds(before.element) for each in element.wrappers()[-1].upwards(levels=4))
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
