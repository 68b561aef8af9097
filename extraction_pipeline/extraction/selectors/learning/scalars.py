"""Derive every locator that could find a single value again, such as those by its label."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from extraction_pipeline.extraction.ranking import Candidate, rank, weights
from extraction_pipeline.extraction.selectors.learning.paths import (
    counted_step,
    css_string,
    element_locators,
    is_in_breadcrumbs,
    tag_of,
)
from extraction_pipeline.extraction.selectors.learning.prominence import (
    in_heading,
    is_within_text,
    label_of,
    names_field,
    place_features,
)
from extraction_pipeline.extraction.selectors.learning.training import TrainingCase
from extraction_pipeline.extraction.selectors.reading.hits import ITSELF
from extraction_pipeline.extraction.selectors.reading.scopes import PageScope
from extraction_pipeline.extraction.selectors.stored import Locator, Substring
from extraction_pipeline.extraction.selectors.substrings import substrings_around
from extraction_pipeline.extraction.selectors.target import OUTDATED, TargetField
from extraction_pipeline.page import Element, PriceRole, Text, is_hidden
from extraction_pipeline.page.comparing import is_boilerplate
from extraction_pipeline.page.content.labels import MAX_LABEL_LENGTH
from extraction_pipeline.page.dom.elements import LINE, letters_and_digits, without_marks
from extraction_pipeline.page.search import Occurrence

# Derive locators that go by the words beside a value, or above its column.
# --------------------------------------------------------------------------------------------------

# A label and its value are parts of one element that has no more text than this.
LONGEST_ENTRY = 600
# Matches a text that starts with a number, perhaps after a currency: "25 kg", "EUR 25".
_OPENS_WITH_NUMBER = re.compile(r"\W*(?:[^\W\d]{1,3}\W*)?\d")
# Matches "9 Units in Stock", and captures the words after the number.
_COUNTED = re.compile(r"\d[\d.,]*( [^\W\d]{2}[^\d]{0,30})")
_WORD = re.compile(r"[^\W_]+")


def label_locators(
    occurrence: Occurrence, case: TrainingCase, target: TargetField
) -> Iterator[Locator]:
    """Yield the locators that find a value by its label, its unit or its column's heading."""
    if occurrence.attribute or target.field.datatype.is_address:
        return
    yield from _by_column(occurrence, case)
    if not (label := stable_label(occurrence, case, target)):
        if words := _words_after(occurrence, case, target):
            css = label_css(case.document.outline.texts[occurrence.element.end - 1], words)
            weight = weights("locator")["label"] - 0.1
            yield Locator("label", css=css, substring=Substring(until=words), weight=weight)
        return
    if occurrence.is_typed and without_marks(occurrence.text).startswith(label):
        occurrence = replace(
            occurrence,
            span=(
                len(occurrence.text) - len(occurrence.text[len(label) :].lstrip(" \0")),
                len(occurrence.text),
            ),
        )
    if is_within_text(occurrence):
        runs = case.document.outline.texts[occurrence.element.start : occurrence.element.end]
        run = next(
            (run for run in runs if letters_and_digits(label) in letters_and_digits(run.text)), None
        )
        yield from _within_text(run, label, occurrence.element, occurrence) if run else ()
    elif (run := case.document.text_before(occurrence.element)) and case.covers(run.element):
        yield from _by_sibling(run, occurrence)
        entry = run.element.shared_ancestor(occurrence.element)
        length = case.document.index.length
        if length(entry) <= LONGEST_ENTRY + length(occurrence.element) and case.covers(entry):
            yield from _within_text(run, label, entry, occurrence)


def has_caption(occurrence: Occurrence, case: TrainingCase, target: TargetField) -> bool:
    """Return True if a value is all that follows a label, or is followed by what it counts."""
    if occurrence.attribute:
        return False
    if _words_after(occurrence, case, target):
        return True
    if not (label := stable_label(occurrence, case, target)):
        return False
    if target.is_numeric:
        return bool(_OPENS_WITH_NUMBER.match(without_marks(occurrence.text).rpartition(label)[2]))
    rest = occurrence.text[occurrence.span[1] :].partition(LINE)[0] if occurrence.span else ""
    return not (target.is_text and letters_and_digits(rest))


def _words_after(occurrence: Occurrence, case: TrainingCase, target: TargetField) -> str:
    """Return the words that say what a number counts, as in "9 Units in Stock"."""
    is_count = case.is_page and target.is_numeric and not target.is_money
    if not is_count or occurrence.element.size != 1 or in_heading(occurrence.element):
        return ""
    match = _COUNTED.fullmatch(without_marks(occurrence.text))
    return match[1] if match else ""


def stable_label(occurrence: Occurrence, case: TrainingCase, target: TargetField) -> str:
    """Return the label before a value, or "" if those words may be data that varies by page."""
    label = label_of(occurrence, case.document)
    element = occurrence.element
    if not any(map(str.isalpha, label)) or in_heading(element):
        return ""
    if is_in_breadcrumbs(element):
        return ""  # each step is the next one's category
    if label.endswith((":", "：")) or names_field(label, target) >= 0.5:
        return label
    # In a listing, the first of a row's two cells is a value as well.
    is_cell = not case.is_page and case.roots[0].tag == "tr"
    is_set_as_one = case.document.is_labelled(element) and not is_within_text(occurrence)
    return label if is_set_as_one and not is_cell else ""


def label_css(run: Text, label: str) -> str:
    """Return CSS that matches a label's element by its tag and its longest word."""
    word = max(_WORD.findall(label), key=len, default="")
    return f"{tag_of(run.element)}:lexbor-contains({css_string(word)})"


def path_down_to(ancestor: Element, element: Element) -> list[Element]:
    """Return the elements from a child of `ancestor` down to `element`."""
    return [each for each in element.upwards() if each.depth > ancestor.depth][::-1]


def _by_sibling(run: Text, occurrence: Occurrence) -> Iterator[Locator]:
    entry = run.element.shared_ancestor(occurrence.element)
    to_label, to_value = path_down_to(entry, run.element), path_down_to(entry, occurrence.element)
    if (
        not to_label
        or not to_value
        or letters_and_digits(run.element.text) != letters_and_digits(run.text)
    ):
        return
    is_all = to_value[0].size == occurrence.element.size
    then = ITSELF if is_all else " > ".join([tag_of(to_value[0]), *map(counted_step, to_value[1:])])
    for substring in (
        substrings_around(occurrence.text, *occurrence.span)[:1] if occurrence.span else [None]
    ):
        yield Locator(
            "label",
            css=label_css(run, run.text),
            label=run.text,
            up=len(to_label) - 1,
            then=then,
            substring=substring,
            weight=weights("locator")["label"],
        )


def _within_text(
    run: Text, label: str, entry: Element, occurrence: Occurrence
) -> Iterator[Locator]:
    start, end = occurrence.span or (0, len(occurrence.text))
    if entry is not occurrence.element:
        offset = entry.text.find(occurrence.text, max(0, entry.text.find(run.text)) + len(run.text))
        if offset < 0:
            return
        start, end = start + offset, end + offset
    text = occurrence.text if entry is occurrence.element else entry.text
    substrings = [
        substring
        for substring in substrings_around(text, start, end)
        if letters_and_digits(substring.after)
    ]
    for substring in substrings[:2]:
        yield Locator(
            "label",
            css=label_css(run, label),
            label=label,
            up=run.element.depth - entry.depth,
            substring=substring,
            weight=weights("locator")["label"] - 0.1,  # a substring is less reliable than a sibling
        )


def column_heading(element: Element, document: PageScope) -> str:
    """Return the heading of an element's table column, or "" if it has no usable one."""
    _, heading = document.headings_over(element)
    return heading if len(heading) <= 2 * MAX_LABEL_LENGTH and letters_and_digits(heading) else ""


def _by_column(occurrence: Occurrence, case: TrainingCase) -> Iterator[Locator]:
    if case.is_page or not case.roots[0].holds(occurrence.element):
        return
    steps = path_down_to(case.roots[0], occurrence.element)
    if steps and case.roots[0].tag == "tr" and (heading := column_heading(steps[0], case.document)):
        is_all = steps[0].size == occurrence.element.size and not occurrence.span
        inner = "" if is_all else "".join(f" > {counted_step(each)}" for each in steps[1:])
        for substring in (
            substrings_around(occurrence.text, *occurrence.span)[:2] if occurrence.span else [None]
        ):
            yield Locator(
                "label",
                css=inner,
                column=heading,
                substring=substring,
                weight=weights("locator")["label"],
            )


# Derive every locator that could find a single value again.
# --------------------------------------------------------------------------------------------------

OCCURRENCES_TRIED = 5
SUBSTRINGS_TRIED = 4
LARGEST_PRICE_BLOCK = 10  # texts
# Each later substring loses this much weight, so that the likeliest one wins a tie.
_LATER_SUBSTRING = 0.01


class Placement(NamedTuple):
    """Hold one place that has the value, and the locators that lead there."""

    occurrence: Occurrence | None  # None for what a reader does not see
    features: Mapping[str, float]  # weighted by the table `home` of weights.toml
    locators: list[Locator]


def scalar_placements(case: TrainingCase, target: TargetField) -> list[Placement]:
    """Return the best places that show a value, each with its locators."""

    def candidate(occurrence: Occurrence) -> Candidate[Occurrence]:
        features = place_features(occurrence, case.value, case.scope, target)
        features["together"] = bool(features["named"]) and _is_with_other_fields(occurrence, case)
        features["spelt_otherwise"] = target.is_text and occurrence.shown != case.value
        if case.is_page:
            features |= _context_features(occurrence, case, target)
        return Candidate(None, features, occurrence)

    ranked = rank(map(candidate, case.occurrences(target, case.value)), "home").ranked
    if target.profile and target.profile.tag != "h1":
        ranked = [each for each in ranked if not _is_a_chance_match(each.features)]
    return [
        Placement(each.origin, each.features, list(occurrence_locators(each.origin, case, target)))
        for each in ranked[:OCCURRENCES_TRIED]
    ]


def _is_a_chance_match(features: Mapping[str, float]) -> bool:
    """Return True for a match inside another field's value, or in unlabelled boilerplate."""
    is_unexplained = not (features["named"] or features["labelled"])
    return bool(features.get("in_other_value") or (features.get("boilerplate") and is_unexplained))


def _context_features(
    occurrence: Occurrence, case: TrainingCase, target: TargetField
) -> dict[str, float]:
    """Weigh a place by the words around it, and by what the template's other pages have there."""
    element = occurrence.element
    text = letters_and_digits(occurrence.text)
    if has_caption(occurrence, case, target):
        return {"captioned": 1, "mention": 0, "in_prose": 0}
    others = [each.page for each in case.alike]
    is_all = without_marks(occurrence.text) == case.value
    return {
        "boilerplate": is_boilerplate(case.document.page, element, others),
        "in_other_value": not is_all
        and any(text == letters_and_digits(each) for each in case.texts),
        "in_breadcrumbs": is_in_breadcrumbs(element),
    }


def _is_with_other_fields(occurrence: Occurrence, case: TrainingCase) -> bool:
    """Return True if a place shares a box with all the other fields, but not the heading."""
    if occurrence.span or not case.other_fields or is_hidden(occurrence.node):
        return False
    around = occurrence.element.upwards()
    box = next(
        (e for e in around if all(any(map(e.holds, each)) for each in case.other_fields)), None
    )
    return bool(box and case.document.heading and not box.holds(case.document.heading))


def _sale_block(occurrence: Occurrence, case: TrainingCase, target: TargetField) -> Element | None:
    """Return the element around a sale price and the former one, which outlasts the sale."""
    if not (case.is_page and target.is_money and target.role is PriceRole.CURRENT):
        return None
    around = case.scope.amounts.around(occurrence.node)
    former = [
        case.document.element_of(each.element.node) for each in around if each.role in OUTDATED
    ]
    # The price's element and up to 3 ancestors.
    blocks = occurrence.element.upwards(4, LARGEST_PRICE_BLOCK)
    block = next((b for b in blocks if any(each and b.holds(each) for each in former)), None)
    is_wider = block and any(
        letters_and_digits(text) in letters_and_digits(block.text) for text in case.texts
    )
    return None if is_wider else block


def occurrence_locators(
    occurrence: Occurrence, case: TrainingCase, target: TargetField
) -> Iterator[Locator]:
    """Yield every locator for one place: by label, by element, and by substrings of its text."""
    yield from label_locators(occurrence, case, target)
    span = occurrence.span
    substrings = substrings_around(occurrence.text, *span)[:SUBSTRINGS_TRIED] if span else []
    if block := _sale_block(occurrence, case, target):
        yield from element_locators(block, case, target)
    for locator in element_locators(occurrence.element, case, target):
        locator = structs.replace(locator, attribute=occurrence.attribute)
        if not occurrence.span or target.is_numeric:
            # A number may need no substring, since reading it skips a struck-out price beside it.
            yield locator
        for place, substring in enumerate(substrings, 1):
            yield structs.replace(
                locator,
                substring=substring,
                weight=round(locator.weight - place * _LATER_SUBSTRING, 2),
            )
