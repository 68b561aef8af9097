"""Propose the places that show a list field's items, each with locators that find them all.

For a recipe's ingredients, a place may be the <li>s of one list, the paragraphs under the heading
"Ingredients", or one text that is split at commas. `rules` tests the locators and keeps the best.

A `case` is the trusted list in one record. An occurrence is a place that shows an item, and has a
`span` if the item is only a part of its text. An element's wrappers are itself and the ancestors
that add no text. Its names are its classes, its id and attributes such as `itemprop`.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from msgspec import structs

from extraction_pipeline.extraction.ranking import score
from extraction_pipeline.extraction.selectors.learning import paths, scalars
from extraction_pipeline.extraction.selectors.learning.paths import WEIGHT, step_of, tag_of
from extraction_pipeline.extraction.selectors.learning.prominence import label_score, place_features
from extraction_pipeline.extraction.selectors.learning.training import TrainingCase
from extraction_pipeline.extraction.selectors.reading.hits import HEADING_TAGS
from extraction_pipeline.extraction.selectors.stored import Locator
from extraction_pipeline.extraction.selectors.substrings import substrings_around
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


def list_placements(case: TrainingCase) -> list[scalars.Placement]:
    """Return the best places that show a list's items, each with its locators."""
    items = case.value[:ITEMS_SOUGHT]
    # Group the items by their path of tags. Some may have further markup within, so try wrappers.
    # The key is that path and the attribute that holds the item. A group has each item's first
    # occurrence there, by the item's number.
    groups: dict[tuple[int, str], dict[int, Occurrence]] = defaultdict(dict)
    for number, item in enumerate(items):
        for occurrence in case.occurrences(item):
            is_text = not occurrence.attribute and not case.target.datatype.is_address
            elements = occurrence.element.wrappers() if is_text else [occurrence.element]
            for element in filter(case.covers, elements):
                path = case.page.text_index.tag_paths[element.index], occurrence.attribute
                groups[path].setdefault(number, replace(occurrence, element=element))

    def features(first: Occurrence) -> dict[str, float]:
        return place_features(first, case) | {"list_item": first.element.tag == "li"}

    def merit(group: list[Occurrence]) -> float:
        # An item that must be cut out of a longer text counts a little less.
        covered = sum(0.9 if each.span else 1 for each in group) / len(items)
        # The table `home` of weights.toml scores how likely a place is to be the field's own.
        return score(features(group[0]) | {"all_items": covered}, table="home")

    ranked = sorted((list(each.values()) for each in groups.values()), key=merit, reverse=True)
    return [
        scalars.Placement(group[0], features(group[0]), list(_locators(group, case)))
        for group in ranked[:GROUPS_TRIED]
    ]


def _locators(group: list[Occurrence], case: TrainingCase) -> Iterator[Locator]:
    """Yield the locators for the items' elements: whole, split into lines, and cut."""
    elements = list(dict.fromkeys(each.element for each in group))
    plain = [*_by_markup(elements, case), *_by_heading(elements, case)]
    plain = [structs.replace(locator, attribute=group[0].attribute) for locator in plain]
    yield from plain
    parts = [(each.text, each.span) for each in group if each.span]
    if any(LINE in text for text, _ in parts):
        yield from (structs.replace(locator, split=LINE) for locator in plain)
    # Try the two best ways to cut the first such item out of its text, on every element.
    for text, span in parts[:1]:
        for substring in substrings_around(text, *span)[:2]:
            yield from (structs.replace(locator, substring=substring) for locator in plain)
    if len(elements) == 1:
        yield from _within_one_text(group, case)


def _within_one_text(group: list[Occurrence], case: TrainingCase) -> Iterator[Locator]:
    """Yield locators for items split by commas or line breaks, or for a list of one."""
    whole, split = group[0], ""
    spans = sorted(each.span for each in group if each.span)
    if len(spans) > 1:
        # A span is (start, end). In "Tags: red, blue", the text between the first two items, ", ",
        # is the separator, and "red, blue", from the first item to the last, is what gets split.
        gap = whole.text[spans[0][1] : spans[1][0]]
        split = LINE if LINE in gap else gap
        span = (spans[0][0], spans[-1][1])
        whole = replace(whole, span=None if span == (0, len(whole.text)) else span)
    for locator in scalars.occurrence_locators(whole, case):
        # Without a label, a locator must match this element alone, and split or cut its text.
        if locator.kind == "label" or (locator.unique and (split or locator.substring)):
            yield structs.replace(
                locator, split=split, weight=locator.weight * (1 if split else 0.9)
            )


def _by_markup(items: list[Element], case: TrainingCase) -> Iterator[Locator]:
    """Yield locators by a name that all items share, by an ancestor's name, and by their path."""
    first = items[0]
    shared = set.intersection(*(set(paths.names_of(item)) for item in items))
    # An id ("#") cannot find several items. A name without `words` is generated or only describes
    # layout, so it is used only under an ancestor.
    names = [n for n in paths.ranked_names(first, case) if n in shared and "#" not in n.css][:3]
    yield from (Locator(n.kind, n.css, weight=n.weight(case.target)) for n in names if n.words)
    # For `<div class="recipe"><ul><li>`, each ancestor's name gives a loose locator, ".recipe li",
    # and an exact one of less weight, ".recipe > ul > li". Here the step to the item is "li".
    steps = [name.css for name in names[:2]] + [tag_of(first)]
    around = [each for each in paths.ancestors_within(first, case) if each.holds(items[-1])]
    for distance, ancestor in enumerate(around[:ANCESTORS_TRIED]):
        between = "".join(f" > {tag_of(each)}" for each in paths.path_down_to(ancestor, first)[:-1])
        for step, name in product(steps, paths.ranked_names(ancestor, case)[:2]):
            weight = round(name.weight(case.target) * (1 - DISTANT * distance), 2)
            yield Locator(name.kind, f"{name.css} {step}", weight=weight)
            weight = round(weight * WEIGHT["weakened"], 2)
            yield Locator("structure", f"{name.css}{between} > {step}", weight=weight)
    if first.parent and case.covers(first.parent):
        path = " > ".join(map(step_of, [*around[:3][::-1], first]))
        yield Locator("structure", path, weight=WEIGHT["position"])
        counted = f"{paths.counted_path(first.parent, case)} > {steps[-1]}"
        yield Locator("position", counted, weight=WEIGHT["position"])


def _by_heading(items: list[Element], case: TrainingCase) -> Iterator[Locator]:
    """Yield locators that find the items in the siblings after a heading."""
    first, last = items[0], max(items, key=lambda item: item.index)
    in_list = first.parent is not None and first.parent.tag in ("ul", "ol", "dl", "table")
    then = tag_of(first) if in_list else step_of(first)
    for text, share in _headings_before(first, case):
        section = text.element.shared_ancestor(first)
        # The heading and the items must be separate parts of one element that holds the whole list,
        # and the heading must be inside the record.
        if section in (text.element, last) or not (
            section.holds(last) and case.covers(text.element)
        ):
            continue
        # The locator finds the heading's text and climbs to the child of `section` that holds it.
        # `then` is the CSS that picks the items out of the siblings after that child.
        locator = scalars.from_label(text, label=text.text, depth=section.depth + 1)
        children = case.page.full_outline.children(section)
        following = next((each for each in children if each.index > last.index and each.size), None)
        # The section ends at the next heading (""), or at the text that follows it on this page.
        if not following or paths.path_down_to(section, text.element)[0].tag in HEADING_TAGS:
            yield structs.replace(
                locator, then=then, stop="", weight=round(WEIGHT["label"] * share, 2)
            )
        stop = without_marks(following.text.partition(LINE)[0]) if following else ""
        if 0 < len(stop) <= MAX_LABEL_LENGTH:
            # The text after the list may vary from page to page, so this weighs a little less.
            weight = round(WEIGHT["label"] * share - 0.1, 2)
            yield structs.replace(locator, then=then, stop=stop, weight=weight)


def _headings_before(item: Element, case: TrainingCase) -> Iterator[tuple[Text, float]]:
    """Yield the texts that may head a list, each with its share of a label's weight.

    One that names the field gets most. Otherwise <h2> gets more than <h3>, and plain text least.
    """
    texts = case.page.full_outline.texts[: item.start]
    earlier = [text for text in texts if letters_and_digits(text.text)][-HEADINGS_TRIED:]
    for text in earlier:
        if len(text.text) > MAX_LABEL_LENGTH or not scalars.is_alone_in_element(text):
            continue
        ranks = [int(each.tag[1]) for each in text.element.wrappers() if each.tag in HEADING_TAGS]
        if label_score(text.text, case.target):
            yield text, 0.8
        elif ranks or text is earlier[-1]:
            # Plain text counts only right before the list, and ranks below <h6>.
            yield text, 0.7 - 0.05 * min(ranks, default=7)
