"""Propose the places that show a single value, each with every locator that leads there.

For "Acme" in `<tr><th>Brand</th><td class="v">Acme</td></tr>`, the locators are the sibling after
the label "Brand", the class ".v", and the paths to the cell. `rules` tests them and keeps the best.

A `case` is the field's trusted value in one record, whose top elements are its `roots`. An
occurrence is one place that shows the value, and has a `span` if the value is only a part of its
text. An element's `size` is the number of texts in it, so one with its ancestor's size has all of
that ancestor's text. The table `home` of weights.toml describes the features.

`case.scope.is_page` says that the record is the whole page, and not one row of a listing.
`case.target` is the field, and has a `profile` if it was learned before.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from extraction_pipeline.extraction.ranking import score
from extraction_pipeline.extraction.selectors.learning import paths
from extraction_pipeline.extraction.selectors.learning.prominence import (
    in_heading,
    label_of,
    label_score,
    own_prefix,
    place_features,
)
from extraction_pipeline.extraction.selectors.learning.training import TrainingCase
from extraction_pipeline.extraction.selectors.reading.scopes import headings_over, is_inside
from extraction_pipeline.extraction.selectors.stored import ITSELF, Locator, Substring
from extraction_pipeline.extraction.selectors.substrings import substrings_around
from extraction_pipeline.extraction.selectors.target import OUTDATED
from extraction_pipeline.page import Element, Page, PriceRole, Text, is_hidden
from extraction_pipeline.page.comparing import is_boilerplate
from extraction_pipeline.page.content.labels import MAX_LABEL_LENGTH
from extraction_pipeline.page.dom.elements import LINE, letters_and_digits, without_marks
from extraction_pipeline.page.search import Occurrence

OCCURRENCES_TRIED = 5
SUBSTRINGS_TRIED = 4
LARGEST_PRICE_BLOCK = 10  # texts
# The element around a label and its value may have this many letters besides the value.
LONGEST_ENTRY = 600
BY_LABEL = paths.WEIGHT["label"]
BY_LABEL_IN_TEXT = BY_LABEL - 0.1  # cutting a text is less reliable than taking an element
# Each later substring loses this much weight, so that the likeliest one wins a tie.
_LATER_SUBSTRING = 0.01
# Matches a text that starts with a number, perhaps after a currency: "25 kg", "EUR 25".
_OPENS_WITH_NUMBER = re.compile(r"\W*(?:[^\W\d]{1,3}\W*)?\d")
# Matches "9 Units in Stock", and captures the words after the number.
_COUNTED = re.compile(r"\d[\d.,]*( [^\W\d]{2}[^\d]{0,30})")
_WORD = re.compile(r"[^\W_]+")


class Placement(NamedTuple):
    """Hold one place that has the value, and the locators that lead there."""

    occurrence: Occurrence | None  # None for metadata, which a reader does not see
    features: Mapping[str, float]  # weighted by the table `home` of weights.toml
    locators: list[Locator]


def scalar_placements(case: TrainingCase) -> list[Placement]:
    """Return the best places that show a value, each with its locators."""
    places = [(each, _features(each, case)) for each in case.occurrences(case.value)]
    # When a field is learned again, chance matches are ruled out, unless it was the main heading.
    if case.target.profile and case.target.profile.tag != "h1":
        places = [(each, features) for each, features in places if not _is_by_chance(features)]
    places.sort(key=lambda place: -score(place[1], "home"))
    return [
        Placement(each, features, list(occurrence_locators(each, case)))
        for each, features in places[:OCCURRENCES_TRIED]
    ]


def _is_by_chance(features: Mapping[str, float]) -> bool:
    """Return True for a match inside another field's value, or in unlabelled boilerplate."""
    # "named" scores how well the markup's names match the field's, and "labelled" the label.
    is_unexplained = not (features["named"] or features["labelled"])
    return bool(features.get("in_other_value") or (features.get("boilerplate") and is_unexplained))


def _features(occurrence: Occurrence, case: TrainingCase) -> dict[str, float]:
    """Weigh a place by itself, by the words around it, and by what other pages have there."""
    features = place_features(occurrence, case)
    features["together"] = bool(features["named"]) and _is_with_other_fields(occurrence, case)
    features["spelt_otherwise"] = case.target.is_text and occurrence.shown != case.value
    if not case.scope.is_page:
        return features
    # A caption explains why the value is only a part of its text, as in "9 Units in Stock". So
    # the two penalties for that, "mention" and "in_prose", are lifted.
    if _has_caption(occurrence, case):
        return features | {"captioned": 1, "mention": 0, "in_prose": 0}
    is_part = without_marks(occurrence.text) != case.value
    return features | {
        "boilerplate": is_boilerplate(case.page, occurrence.element, case.alike),
        "in_other_value": is_part and letters_and_digits(occurrence.text) in case.other_texts,
        "in_breadcrumbs": paths.is_in_breadcrumbs(occurrence.element),
    }


def _is_with_other_fields(occurrence: Occurrence, case: TrainingCase) -> bool:
    """Return True if a place shares a box with all the other fields, but not with the heading."""
    if occurrence.span or not case.other_places or is_hidden(occurrence.node):
        return False
    heading = case.page.text_index.heading
    for box in occurrence.element.upwards():
        if all(any(map(box.holds, places)) for places in case.other_places):
            return heading is not None and not box.holds(heading)
    return False


def _has_caption(occurrence: Occurrence, case: TrainingCase) -> bool:
    """Return True if a value is all that follows a label, or is followed by what it counts."""
    if not occurrence.attribute and _counted_words(occurrence, case):
        return True
    if not (label := stable_label(occurrence, case)):
        return False
    # A number must come right after the label. A text must run to the end of its line.
    if case.target.is_numeric:
        return bool(_OPENS_WITH_NUMBER.match(without_marks(occurrence.text).rpartition(label)[2]))
    rest = occurrence.text[occurrence.span[1] :].partition(LINE)[0] if occurrence.span else ""
    return not (case.target.is_text and letters_and_digits(rest))


def occurrence_locators(occurrence: Occurrence, case: TrainingCase) -> Iterator[Locator]:
    """Yield every locator for one place: by label, by element, and by substrings of its text."""
    if not (occurrence.attribute or case.target.datatype.is_address):
        yield from _by_column(occurrence, case)
        yield from _by_label(occurrence, case)
    if block := _sale_block(occurrence, case):
        yield from paths.element_locators(block, case)
    substrings = _substrings(occurrence)[:SUBSTRINGS_TRIED] if occurrence.span else []
    for locator in paths.element_locators(occurrence.element, case):
        locator = structs.replace(locator, attribute=occurrence.attribute)
        # A number may need no substring, since reading it skips a struck-out price beside it.
        if not occurrence.span or case.target.is_numeric:
            yield locator
        for place, substring in enumerate(substrings, 1):
            weight = round(locator.weight - place * _LATER_SUBSTRING, 2)
            yield structs.replace(locator, substring=substring, weight=weight)


def _substrings(occurrence: Occurrence) -> list[Substring | None]:
    """Return the ways to cut a value out of its element's text. None takes the whole text."""
    return [*substrings_around(occurrence.text, *occurrence.span)] if occurrence.span else [None]


def _sale_block(occurrence: Occurrence, case: TrainingCase) -> Element | None:
    """Return the element around a sale price and the former one, which outlasts the sale."""
    if not (case.scope.is_page and case.target.is_money and case.target.role is PriceRole.CURRENT):
        return None
    former = [each for each in case.scope.amounts.around(occurrence.node) if each.role in OUTDATED]
    for block in occurrence.element.upwards(levels=4, size=LARGEST_PRICE_BLOCK):
        if any(is_inside(amount, block.node) for amount in former):
            has_other_fields = any(
                text in letters_and_digits(block.text) for text in case.other_texts
            )
            return None if has_other_fields else block
    return None


def _by_column(occurrence: Occurrence, case: TrainingCase) -> Iterator[Locator]:
    """Yield the locators that find a value in a table's row by the heading of its column."""
    if case.roots[0].tag != "tr" or not case.roots[0].holds(occurrence.element):
        return
    steps = paths.path_down_to(case.roots[0], occurrence.element)
    if steps and (heading := column_heading(steps[0], case.page)):
        is_whole_cell = steps[0].size == occurrence.element.size and not occurrence.span
        css = "" if is_whole_cell else "".join(f" > {paths.counted_step(e)}" for e in steps[1:])
        for substring in _substrings(occurrence)[:2]:
            yield Locator("label", css=css, column=heading, substring=substring, weight=BY_LABEL)


def column_heading(element: Element, page: Page) -> str:
    """Return the heading of an element's table column, or "" if it has no usable one."""
    _, heading = headings_over(page, element)
    return heading if len(heading) <= 2 * MAX_LABEL_LENGTH and letters_and_digits(heading) else ""


def _by_label(occurrence: Occurrence, case: TrainingCase) -> Iterator[Locator]:
    """Yield the locators that find a value by its label, or by the words for what it counts."""
    element, text, index = occurrence.element, occurrence.text, case.page.text_index
    if not (label := stable_label(occurrence, case)):
        if words := _counted_words(occurrence, case):
            css = label_css(index.outline.texts[element.end - 1], words)
            yield Locator("label", css, substring=Substring(until=words), weight=BY_LABEL_IN_TEXT)
        return
    if occurrence.is_typed and without_marks(text).startswith(label):
        # A number or a date (`is_typed`) may have no span, since the whole of "Price: $5" parses
        # as a price. Give it the span of what follows the label, "$5".
        start = len(text) - len(text[len(label) :].lstrip(" \0"))
        occurrence = replace(occurrence, span=(start, len(text)))
    # The label is either in the value's own element, or else the text before that element.
    if own_prefix(occurrence):
        texts = index.outline.texts[element.start : element.end]
        labels = [e for e in texts if letters_and_digits(label) in letters_and_digits(e.text)]
        yield from _within_text(labels[0], label, element, occurrence) if labels else ()
    elif (before := index.text_before(element)) and case.covers(before.element):
        entry = before.element.shared_ancestor(element)
        yield from _by_sibling(before, entry, occurrence)
        if index.length(entry) <= LONGEST_ENTRY + index.length(element) and case.covers(entry):
            yield from _within_text(before, label, entry, occurrence)


def _by_sibling(label: Text, entry: Element, occurrence: Occurrence) -> Iterator[Locator]:
    """Yield a locator from a label's element to its next sibling. `entry` contains both."""
    to_label = paths.path_down_to(entry, label.element)
    to_value = paths.path_down_to(entry, occurrence.element)
    if not (to_label and to_value and is_alone_in_element(label)):
        return
    # `then` leads from the sibling to the value. It is not needed if the sibling has no other text.
    then = " > ".join([paths.tag_of(to_value[0]), *map(paths.counted_step, to_value[1:])])
    then = ITSELF if to_value[0].size == occurrence.element.size else then
    for substring in _substrings(occurrence)[:1]:
        # Climb from the label to the child of `entry` that holds it.
        locator = from_label(label, label.text, depth=entry.depth + 1)
        yield structs.replace(locator, then=then, substring=substring, weight=BY_LABEL)


def _within_text(
    text: Text, label: str, entry: Element, occurrence: Occurrence
) -> Iterator[Locator]:
    """Yield locators that cut the value out of the text of `entry`, which has its label too."""
    start, end = occurrence.span or (0, len(occurrence.text))
    whole, offset = occurrence.text, 0
    if entry is not occurrence.element:
        # The span counts from the start of the value's own element, so find where that stands in
        # `entry`, after the label. In "Brand: Acme", the offset of "Acme" is 7.
        whole = entry.text
        label_end = max(0, whole.find(text.text)) + len(text.text)
        offset = whole.find(occurrence.text, label_end)
    substrings = substrings_around(whole, start + offset, end + offset) if offset >= 0 else []
    for substring in [each for each in substrings if letters_and_digits(each.after)][:2]:
        locator = from_label(text, label, entry.depth)
        yield structs.replace(locator, substring=substring, weight=BY_LABEL_IN_TEXT)


def from_label(text: Text, label: str, depth: int) -> Locator:
    """Return a locator that finds the element of a label's text, and climbs up to `depth`."""
    return Locator("label", label_css(text, label), label=label, up=text.element.depth - depth)


def label_css(text: Text, label: str) -> str:
    """Return CSS that matches a label's element by its tag and its longest word."""
    word = max(_WORD.findall(label), key=len, default="")
    return f"{paths.tag_of(text.element)}:lexbor-contains({paths.css_string(word)})"


def is_alone_in_element(text: Text) -> bool:
    """Return True if a text's element has no other words."""
    return letters_and_digits(text.element.text) == letters_and_digits(text.text)


def stable_label(occurrence: Occurrence, case: TrainingCase) -> str:
    """Return the label before a value, or "" if those words may be data that varies by page."""
    label, element = label_of(occurrence, case.page), occurrence.element
    # In breadcrumbs, the words before a step are another category.
    if not any(map(str.isalpha, label)) or in_heading(element) or paths.is_in_breadcrumbs(element):
        return ""
    if label.endswith((":", "：")) or label_score(label, case.target) >= 0.5:
        return label
    # In a listing, the first of a row's two cells looks like a label, but is a value as well.
    if case.roots[0].tag == "tr" or own_prefix(occurrence):
        return ""
    return label if case.page.text_index.follows_label(element) else ""


def _counted_words(occurrence: Occurrence, case: TrainingCase) -> str:
    """Return the words that say what a number counts, as in "9 Units in Stock"."""
    is_count = case.scope.is_page and case.target.is_numeric and not case.target.is_money
    if not is_count or occurrence.element.size != 1 or in_heading(occurrence.element):
        return ""
    match = _COUNTED.fullmatch(without_marks(occurrence.text))
    return match[1] if match else ""
