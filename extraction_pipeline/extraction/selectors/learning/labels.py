"""Locators that go by the words before a value, or above its column."""

import re
from collections.abc import Iterator
from dataclasses import replace

from extraction_pipeline.extraction.selectors.learning.names import (
    WEIGHTS,
    counted_step,
    quoted,
    tag_of,
)
from extraction_pipeline.extraction.selectors.learning.outline import Outline
from extraction_pipeline.extraction.selectors.learning.prominence import (
    in_heading,
    label_of,
    names_field,
)
from extraction_pipeline.extraction.selectors.learning.training import TrainingCase
from extraction_pipeline.extraction.selectors.reading.locating import ITSELF
from extraction_pipeline.extraction.selectors.stored import Locator
from extraction_pipeline.extraction.selectors.substrings import LONGEST_LABEL, substrings_around
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.page.occurrences import Occurrence
from extraction_pipeline.page.text import plain, squash
from extraction_pipeline.page.text_index import Element, Run

# A label and its value are parts of one element that has no more text than this.
LONGEST_ENTRY = 600
_LABEL_TAGS = frozenset({"th", "dt", "label"})
_WORD = re.compile(r"[^\W_]+")


def label_locators(
    occurrence: Occurrence, case: TrainingCase, target: TargetField
) -> Iterator[Locator]:
    if occurrence.attribute or target.field.datatype.is_address:
        return
    yield from _by_column(occurrence, case)
    if not (label := true_label(occurrence, case, target)):
        return
    if occurrence.is_typed and plain(occurrence.text).startswith(label):
        occurrence = replace(
            occurrence,
            span=(
                len(occurrence.text) - len(occurrence.text[len(label) :].lstrip(" \0")),
                len(occurrence.text),
            ),
        )
    if occurrence.span and squash(occurrence.text[: occurrence.span[0]]):
        runs = [run for run in case.outline.runs if occurrence.element.holds(run.owner)]
        run = next((run for run in runs if squash(label) in squash(run.text)), None)
        yield from _within_text(run, label, occurrence.element, occurrence) if run else ()
    elif (run := case.outline.run_before(occurrence.element)) and case.covers(run.owner):
        yield from _by_sibling(run, occurrence)
        entry = run.owner.shared_ancestor(occurrence.element)
        if entry.size <= LONGEST_ENTRY + occurrence.element.size and case.covers(entry):
            yield from _within_text(run, label, entry, occurrence)


def true_label(occurrence: Occurrence, case: TrainingCase, target: TargetField) -> str:
    """The words before a value, unless they may be another value, which would not last."""
    label = label_of(occurrence, case.outline)
    if not any(map(str.isalpha, label)) or in_heading(occurrence.element):
        return ""
    if label.endswith((":", "：")) or names_field(label, target) >= 0.5:
        return label
    run = case.outline.run_before(occurrence.element)
    if run is None or (occurrence.span and squash(occurrence.text[: occurrence.span[0]])):
        return ""
    tags = {each.tag for each in run.owner.wrappers()}
    row = run.owner.shared_ancestor(occurrence.element)
    is_row_head = case.is_page and row.tag == "tr" and len(row.children) == 2
    is_named = "label" in run.owner.words or occurrence.text.startswith(":")
    return label if tags & _LABEL_TAGS or is_row_head or is_named else ""


def label_css(run: Run, label: str) -> str:
    word = max(_WORD.findall(label), key=len, default="")
    return f"{tag_of(run.owner)}:lexbor-contains({quoted(word)})"


def branch(ancestor: Element, element: Element) -> list[Element]:
    """The elements from a child of `ancestor` down to `element`."""
    return [each for each in element.lineage() if each.depth > ancestor.depth][::-1]


def _by_sibling(run: Run, occurrence: Occurrence) -> Iterator[Locator]:
    entry = run.owner.shared_ancestor(occurrence.element)
    to_label, to_value = branch(entry, run.owner), branch(entry, occurrence.element)
    if not to_label or not to_value or squash(run.owner.text) != squash(run.text):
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
            # Within a line of text, the value may lose its element and keep its place.
            weight=WEIGHTS["label"] - 0.2 * any(child.tag == "br" for child in entry.children),
        )


def _within_text(run: Run, label: str, entry: Element, occurrence: Occurrence) -> Iterator[Locator]:
    start, end = occurrence.span or (0, len(occurrence.text))
    if entry is not occurrence.element:
        offset = entry.text.find(occurrence.text, max(0, entry.text.find(run.text)) + len(run.text))
        if offset < 0:
            return
        start, end = start + offset, end + offset
    text = occurrence.text if entry is occurrence.element else entry.text
    substrings = [
        substring for substring in substrings_around(text, start, end) if squash(substring.after)
    ]
    for substring in substrings[:2]:
        yield Locator(
            "label",
            css=label_css(run, label),
            label=label,
            up=run.owner.depth - entry.depth,
            substring=substring,
            weight=WEIGHTS["label"] - 0.1,  # a sibling's bounds are surer than a cut's
        )


def column_heading(element: Element, outline: Outline) -> str:
    """The heading above the table cell that an element is in, if there is one."""
    cell = next((each for each in element.lineage() if each.tag in ("td", "th")), None)
    if cell is None or cell.parent is None:
        return ""
    headings, cells = outline.document.tables.headings_over(cell.parent.node), cell.parent.children
    heading = headings[cells.index(cell)] if len(headings) == len(cells) else ""
    return heading if len(heading) <= 2 * LONGEST_LABEL and squash(heading) else ""


def _by_column(occurrence: Occurrence, case: TrainingCase) -> Iterator[Locator]:
    if case.is_page or not case.roots[0].holds(occurrence.element):
        return
    steps = branch(case.roots[0], occurrence.element)
    if steps and case.roots[0].tag == "tr" and (heading := column_heading(steps[0], case.outline)):
        is_all = steps[0].size == occurrence.element.size and not occurrence.span
        inner = "" if is_all else "".join(f" > {counted_step(each)}" for each in steps[1:])
        for substring in (
            substrings_around(occurrence.text, *occurrence.span)[:2] if occurrence.span else [None]
        ):
            yield Locator(
                "label", css=inner, column=heading, substring=substring, weight=WEIGHTS["label"]
            )
