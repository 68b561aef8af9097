"""Describe the places where a page shows a value, so that the one meant for the field ranks first.

A price may appear in the price box and again in a review. The box has a class named like the
field, and is near the heading, while the review only mentions the price within a sentence. Learning
and healing both rank places by these features, with the weights in `ranking/weights.toml`.
"""

from extraction_pipeline.extraction.selectors.learning.labels import label_of, label_score
from extraction_pipeline.extraction.selectors.learning.paths import element_words
from extraction_pipeline.extraction.selectors.learning.training import TrainingCase
from extraction_pipeline.extraction.selectors.reading.roles import fits_role
from extraction_pipeline.extraction.selectors.target import TargetField, first_item
from extraction_pipeline.page import Element, Page
from extraction_pipeline.page.search import Occurrence

# The weight of a class or id on the parent, the grandparent and the great-grandparent.
INHERITED = (0.8, 0.6, 0.5)
# A text with this many characters besides the value is prose that only mentions it.
PROSE = 120
# An element is near the heading within this many letters after it, or a third as many before it.
NEAR = 450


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
        wanted = target if target.profile else target.as_named()
        features["other_role"] = not fits_role(
            case.scope, element.node, first_item(case.value), wanted
        )
    if occurrence.span and labelled < 0.5:
        features |= mention_features(occurrence)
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
