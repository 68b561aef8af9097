"""Derive every locator that could find a list's items again, and no other element."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace as replace_fields

from msgspec.structs import replace

from extraction_pipeline.extraction.ranking import score, weights
from extraction_pipeline.extraction.selectors.learning.paths import (
    NameSelector,
    ancestors_within,
    counted_path,
    name_selectors,
    name_weight,
    ranked_names,
    step_of,
    tag_of,
)
from extraction_pipeline.extraction.selectors.learning.prominence import names_field, place_features
from extraction_pipeline.extraction.selectors.learning.scalars import (
    Placement,
    label_css,
    occurrence_locators,
    path_down_to,
)
from extraction_pipeline.extraction.selectors.learning.training import TrainingCase
from extraction_pipeline.extraction.selectors.reading.hits import HEADING_TAGS
from extraction_pipeline.extraction.selectors.stored import Locator
from extraction_pipeline.extraction.selectors.substrings import substrings_around
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.page import Element, Text
from extraction_pipeline.page.content.labels import MAX_LABEL_LENGTH
from extraction_pipeline.page.dom.elements import LINE, letters_and_digits, without_marks
from extraction_pipeline.page.search import Occurrence

ITEMS_SOUGHT = 60
GROUPS_TRIED = 5
ANCESTORS_TRIED = 7
# How many short texts before a list are looked at for its heading.
HEADINGS_TRIED = 6
# A locator loses this share of its weight for each level between its ancestor and the items.
DISTANT = 0.04
_LIST_TAGS = frozenset({"ul", "ol", "dl", "table"})


def list_placements(case: TrainingCase, target: TargetField) -> list[Placement]:
    """Return the best places that show a list's items, each with its locators."""
    # Items stand at one depth, though some may have further markup within.
    groups: dict[tuple[int, str], dict[int, Occurrence]] = defaultdict(dict)
    for number, item in enumerate(case.value[:ITEMS_SOUGHT]):
        for occurrence in case.occurrences(target, item):
            is_text = not occurrence.attribute and not target.field.datatype.is_address
            for element in occurrence.element.wrappers() if is_text else [occurrence.element]:
                if case.covers(element):
                    path = case.document.index.tag_paths[element.index], occurrence.attribute
                    groups[path].setdefault(number, replace_fields(occurrence, element=element))

    def merit(firsts: list[Occurrence]) -> float:
        covered = sum(0.9 if each.span else 1 for each in firsts) / len(case.value[:ITEMS_SOUGHT])
        return score(_features(firsts[0], case, target) | {"all_items": covered}, "home")

    ranked = sorted((list(each.values()) for each in groups.values()), key=merit, reverse=True)
    return [_placement(group, case, target) for group in ranked[:GROUPS_TRIED]]


def _features(first: Occurrence, case: TrainingCase, target: TargetField) -> dict[str, float]:
    features = place_features(first, case.value[0], case.scope, target)
    return features | {"list_item": first.element.tag == "li"}


def _placement(occurrences: list[Occurrence], case: TrainingCase, target: TargetField) -> Placement:
    first = occurrences[0]
    items = list(dict.fromkeys(occurrence.element for occurrence in occurrences))
    plain_locators = [
        replace(locator, attribute=first.attribute)
        for locator in (
            *_item_locators(items, case, target),
            *_section_locators(items, case, target),
        )
    ]
    locators = list(plain_locators)
    if any(occurrence.span and LINE in occurrence.text for occurrence in occurrences):
        locators += [replace(locator, split=LINE) for locator in plain_locators]
    part = next((occurrence for occurrence in occurrences if occurrence.span), None)
    if part and part.span:
        substrings = substrings_around(part.text, *part.span)[:2]
        locators += [
            replace(locator, substring=substring)
            for substring in substrings
            for locator in plain_locators
        ]
    if len(items) == 1:
        locators += _within_one_text(occurrences, case, target)
    return Placement(first, _features(first, case, target), locators)


def _within_one_text(
    occurrences: list[Occurrence], case: TrainingCase, target: TargetField
) -> Iterator[Locator]:
    """Yield locators for items split by commas or line breaks, or for a list of one."""
    first, split = occurrences[0], ""
    spans = sorted(occurrence.span for occurrence in occurrences if occurrence.span)
    if len(spans) > 1:
        gap = first.text[spans[0][1] : spans[1][0]]
        split = LINE if LINE in gap else gap
        span = (spans[0][0], spans[-1][1])
        first = replace_fields(first, span=None if span == (0, len(first.text)) else span)
    for locator in occurrence_locators(first, case, target):
        if locator.kind == "label" or (locator.unique and (split or locator.substring)):
            yield replace(locator, split=split, weight=locator.weight * (1 if split else 0.9))


def _shared_names(
    items: list[Element], case: TrainingCase, target: TargetField
) -> list[NameSelector]:
    marks = ranked_names(items[0], case, target)
    others = [set(name_selectors(item)) for item in items[1:]]
    shared = [mark for mark in marks if all(mark in each for each in others)]
    return [mark for mark in shared if "#" not in mark.css][:3]


def _item_locators(
    items: list[Element], case: TrainingCase, target: TargetField
) -> Iterator[Locator]:
    first = items[0]
    marks = _shared_names(items, case, target)
    for mark in marks:
        if mark.words:
            yield Locator(mark.kind, css=mark.css, weight=name_weight(mark, target))
    steps = [mark.css for mark in marks[:2]] + [tag_of(first)]
    around = [each for each in ancestors_within(first, case) if each.holds(items[-1])]
    for distance, ancestor in enumerate(around[:ANCESTORS_TRIED]):
        between = "".join(f" > {tag_of(each)}" for each in path_down_to(ancestor, first)[:-1])
        nearness = 1 - DISTANT * distance
        for step in steps:
            for mark in ranked_names(ancestor, case, target)[:2]:
                weight = round(name_weight(mark, target) * nearness, 2)
                yield Locator(mark.kind, css=f"{mark.css} {step}", weight=weight)
                exact = f"{mark.css}{between} > {step}"
                yield Locator(
                    "structure", css=exact, weight=round(weight * weights("locator")["weakened"], 2)
                )
    if first.parent and case.covers(first.parent):
        path = " > ".join(map(step_of, [*around[:3][::-1], first]))
        yield Locator("structure", css=path, weight=weights("locator")["position"])
        counted = f"{counted_path(first.parent, case)} > {steps[-1]}"
        yield Locator("position", css=counted, weight=weights("locator")["position"])


def _section_locators(
    items: list[Element], case: TrainingCase, target: TargetField
) -> Iterator[Locator]:
    """Yield locators that find the items by the heading above them."""
    first = items[0]
    last = max(items, key=lambda item: item.index)
    in_list = first.parent is not None and first.parent.tag in _LIST_TAGS
    then = tag_of(first) if in_list else step_of(first)
    for run, share in _headings_before(first, case, target):
        section = run.element.shared_ancestor(first)
        to_label, to_last = path_down_to(section, run.element), path_down_to(section, last)
        if to_label and to_last and section.holds(last) and case.covers(run.element):
            for stop in _stops(case.document.children(section), to_label[0], to_last[0]):
                yield Locator(
                    "label",
                    css=label_css(run, run.text),
                    label=run.text,
                    up=len(to_label) - 1,
                    then=then,
                    stop=stop,
                    weight=round(weights("locator")["label"] * share - 0.1 * bool(stop), 2),
                )


def _headings_before(
    item: Element, case: TrainingCase, target: TargetField
) -> Iterator[tuple[Text, float]]:
    """Yield the texts that may head a list, each with its share of a label's weight.

    The higher a heading's rank, the longer it is likely to last.
    """
    earlier = [
        text for text in case.document.outline.texts[: item.start] if letters_and_digits(text.text)
    ][-HEADINGS_TRIED:]
    for run in earlier:
        if len(run.text) <= MAX_LABEL_LENGTH and letters_and_digits(
            run.element.text
        ) == letters_and_digits(run.text):
            ranks = [
                int(each.tag[1]) for each in run.element.wrappers() if each.tag in HEADING_TAGS
            ]
            if names_field(run.text, target):
                yield run, 0.8
            elif ranks or run is earlier[-1]:
                yield run, 0.7 - 0.05 * min(ranks, default=7)


def _stops(section: list[Element], label: Element, last: Element) -> list[str]:
    """Return the possible values of `Locator.stop`: "" for the next heading, or the next text."""
    following = [child for child in section if child.index > last.index and child.size]
    words = without_marks(following[0].text.partition(LINE)[0]) if following else ""
    worded = [words] if 0 < len(words) <= MAX_LABEL_LENGTH else []
    return ["", *worded] if label.tag in HEADING_TAGS or not following else worded
