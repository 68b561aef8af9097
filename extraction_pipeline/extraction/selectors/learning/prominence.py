"""Score the places where a page shows a value, to find the element meant for the field.

A price may appear in the price box and again in a review. Locators should point at the box.
"""

import re
from functools import lru_cache

from extraction_pipeline.common.values import read_currency
from extraction_pipeline.extraction.selectors.learning.paths import element_words
from extraction_pipeline.extraction.selectors.reading.roles import fits_role
from extraction_pipeline.extraction.selectors.reading.scopes import PageScope, Scope
from extraction_pipeline.extraction.selectors.substrings import label_before
from extraction_pipeline.extraction.selectors.target import (
    TargetField,
    concept_words,
    name_match,
    words_of,
)
from extraction_pipeline.page import Element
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


def place_features(
    occurrence: Occurrence, value: object, scope: Scope, target: TargetField
) -> dict[str, float]:
    """Return the features by which the places that show a value are ranked."""
    document, element = scope.document, occurrence.element
    label = label_of(occurrence, document)
    announced = names_field(label, target)
    is_number = target.is_numeric and not occurrence.attribute
    plain_target = target if target.profile else target.as_named()
    return {
        "named": name_score(element, target),
        "labelled": announced,
        "in_heading": in_heading(element),
        "by_heading": is_by_heading(element, document),
        "later": element.index / len(document.outline.elements),
        "other_role": is_number and not fits_role(scope, element.node, value, plain_target),
        **(mention_features(occurrence) if occurrence.span and announced < 0.5 else {}),
        **target.objections(document.page, element.node, is_subject=scope is document),
    }


def mention_features(occurrence: Occurrence) -> dict[str, float]:
    """Return the features of a value that is only a part of a longer text."""
    surplus = len(occurrence.text) - len(occurrence.shown)
    return {"mention": 1, "in_prose": min(surplus / PROSE, 1)}


def name_score(element: Element, target: TargetField) -> float:
    """Score from 0 to 1 how well the classes and ids on or around an element match the field."""
    names = names_around(element)
    return max((share * target.named_by(words) for share, words in names), default=0.0)


def names_around(element: Element) -> list[tuple[float, frozenset[str]]]:
    """Return (weight, words) for the classes, ids and such attributes on and around an element.

    Its wrappers, the ancestors that add no text, count in full. Further ancestors count less.
    """
    wrappers = element.wrappers()
    names = [(1.0, element_words(each)) for each in wrappers]
    above = (each for each in wrappers[-1].upwards() if 1 < each.depth < wrappers[-1].depth)
    names += zip(INHERITED, map(element_words, above), strict=False)
    return [(share, words) for share, words in names if words]


def in_heading(element: Element) -> bool:
    """Return True inside an <h1>."""
    return any(each.tag == "h1" for each in element.upwards())


def is_by_heading(element: Element, document: PageScope) -> bool:
    """Return True if an element stands shortly before or after the main heading."""
    heading = document.heading
    return heading is not None and -NEAR / 3 <= document.index.distance(heading, element) <= NEAR


def is_within_text(occurrence: Occurrence) -> bool:
    """Return True if words stand before the value in its own element."""
    return occurrence.span is not None and bool(
        letters_and_digits(occurrence.text[: occurrence.span[0]])
    )


def label_of(occurrence: Occurrence, document: PageScope) -> str:
    """Return the words right before a value, whether or not they are set as a label."""
    element = occurrence.element
    if occurrence.attribute:
        return ""
    if occurrence.span and is_within_text(occurrence):
        return without_marks(label_before(occurrence.text[: occurrence.span[0]]))
    inline = _BEFORE_NUMBER.match(occurrence.text) if occurrence.is_typed else None
    # A currency is not a label, as in "EUR 25".
    if inline and not read_currency(without_marks(inline[0]), document.locale):
        return without_marks(inline[0])
    before = document.text_before(element)
    if before is None or len(before.text) > MAX_LABEL_LENGTH:
        return ""
    position = document.index.position_before(element) or 0
    # A text such as "Brand:" may have no value of its own, and be followed by an unrelated one.
    is_label_alone = element.size and before.text.endswith(":")
    if is_label_alone and starts_something_else(document.outline, position, element.start):
        return ""
    # The label must be inside the value's outermost wrapper or one of its 3 nearest ancestors.
    is_near = any(each.holds(before.element) for each in element.wrappers()[-1].upwards(4))
    return before.text if is_near else ""


def is_caption(label: str, occurrence: Occurrence, document: PageScope) -> bool:
    """Return True if the words before a value label it, and are not just the text above."""
    if not label or label in without_marks(occurrence.text):
        return bool(label)
    before = document.text_before(occurrence.element)
    is_around = before is not None and before.element is occurrence.element.wrappers()[-1].parent
    return is_around or document.is_labelled(occurrence.element)


def names_field(label: str, target: TargetField) -> float:
    """Score from 0 to 1 how well a label, such as "Price:", matches the field.

    The label is compared with the field's name, and with the label that was learned for it.
    """
    return _label_score(label, target.name, target.profile.label if target.profile else "")


def label_words(label: str) -> frozenset[str]:
    """Return a label's words, with "byline" added for one such as "By"."""
    words = words_of(label)
    is_byline = len(words) <= 2 and words & concept_words("before_author")
    return words | {"byline"} if is_byline else words


@lru_cache(maxsize=65536)
def _label_score(label: str, name: str, learned: str) -> float:
    if not (words := label_words(label)):
        return 0.0
    if letters_and_digits(label) == letters_and_digits(learned):
        return 1.0
    # A text of more than three words is less likely to be this field's label.
    return name_match(name, words) * (1.0 if len(words) <= 3 else 0.5)
