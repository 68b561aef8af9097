"""Locators that go by the words before a value, or above its column."""

import re
from collections.abc import Iterator
from dataclasses import replace

from extraction_pipeline.extraction.selectors.cuts import LONGEST_LABEL, cuts_around
from extraction_pipeline.extraction.selectors.learning.cases import Case
from extraction_pipeline.extraction.selectors.learning.marks import (
    WEIGHTS,
    counted_step,
    quoted,
    tag_of,
)
from extraction_pipeline.extraction.selectors.learning.outline import Element, Outline, Run
from extraction_pipeline.extraction.selectors.learning.prominence import (
    in_heading,
    label_of,
    names_field,
)
from extraction_pipeline.extraction.selectors.learning.spots import Spot
from extraction_pipeline.extraction.selectors.reading.locating import ITSELF
from extraction_pipeline.extraction.selectors.state import Locator
from extraction_pipeline.extraction.selectors.target import Target
from extraction_pipeline.extraction.selectors.text import plain, squash

# A label and its value are parts of one element that has no more text than this.
LONGEST_ENTRY = 600
_LABEL_TAGS = frozenset({"th", "dt", "label"})
_WORD = re.compile(r"[^\W_]+")


def label_locators(spot: Spot, case: Case, target: Target) -> Iterator[Locator]:
    if spot.attribute or target.field.datatype.is_address:
        return
    yield from _by_column(spot, case)
    if not (label := true_label(spot, case, target)):
        return
    if spot.is_typed and plain(spot.text).startswith(label):
        spot = replace(
            spot, span=(len(spot.text) - len(spot.text[len(label) :].lstrip(" \0")), len(spot.text))
        )
    if spot.span and squash(spot.text[: spot.span[0]]):
        runs = [run for run in case.outline.runs if spot.element.holds(run.owner)]
        run = next((run for run in runs if squash(label) in squash(run.text)), None)
        yield from _within_text(run, label, spot.element, spot) if run else ()
    elif (run := case.outline.run_before(spot.element)) and case.covers(run.owner):
        yield from _by_sibling(run, spot)
        entry = run.owner.shared_ancestor(spot.element)
        if entry.size <= LONGEST_ENTRY + spot.element.size and case.covers(entry):
            yield from _within_text(run, label, entry, spot)


def true_label(spot: Spot, case: Case, target: Target) -> str:
    """The words before a value, unless they may be another value, which would not last."""
    label = label_of(spot, case.outline)
    if not any(map(str.isalpha, label)) or in_heading(spot.element):
        return ""
    if label.endswith((":", "：")) or names_field(label, target) >= 0.5:
        return label
    run = case.outline.run_before(spot.element)
    if run is None or (spot.span and squash(spot.text[: spot.span[0]])):
        return ""
    tags = {each.tag for each in run.owner.wrappers()}
    row = run.owner.shared_ancestor(spot.element)
    is_row_head = case.is_page and row.tag == "tr" and len(row.children) == 2
    is_named = "label" in run.owner.words or spot.text.startswith(":")
    return label if tags & _LABEL_TAGS or is_row_head or is_named else ""


def label_css(run: Run, label: str) -> str:
    word = max(_WORD.findall(label), key=len, default="")
    return f"{tag_of(run.owner)}:lexbor-contains({quoted(word)})"


def branch(ancestor: Element, element: Element) -> list[Element]:
    """The elements from a child of `ancestor` down to `element`."""
    return [each for each in element.lineage() if each.depth > ancestor.depth][::-1]


def _by_sibling(run: Run, spot: Spot) -> Iterator[Locator]:
    entry = run.owner.shared_ancestor(spot.element)
    to_label, to_value = branch(entry, run.owner), branch(entry, spot.element)
    if not to_label or not to_value or squash(run.owner.text) != squash(run.text):
        return
    is_all = to_value[0].size == spot.element.size
    then = ITSELF if is_all else " > ".join([tag_of(to_value[0]), *map(counted_step, to_value[1:])])
    for cut in cuts_around(spot.text, *spot.span)[:1] if spot.span else [None]:
        yield Locator(
            "label",
            css=label_css(run, run.text),
            label=run.text,
            up=len(to_label) - 1,
            then=then,
            cut=cut,
            # Within a line of text, the value may lose its element and keep its place.
            weight=WEIGHTS["label"] - 0.2 * any(child.tag == "br" for child in entry.children),
        )


def _within_text(run: Run, label: str, entry: Element, spot: Spot) -> Iterator[Locator]:
    start, end = spot.span or (0, len(spot.text))
    if entry is not spot.element:
        offset = entry.text.find(spot.text, max(0, entry.text.find(run.text)) + len(run.text))
        if offset < 0:
            return
        start, end = start + offset, end + offset
    text = spot.text if entry is spot.element else entry.text
    cuts = [cut for cut in cuts_around(text, start, end) if squash(cut.after)]
    for cut in cuts[:2]:
        yield Locator(
            "label",
            css=label_css(run, label),
            label=label,
            up=run.owner.depth - entry.depth,
            cut=cut,
            weight=WEIGHTS["label"] - 0.1,  # a sibling's bounds are surer than a cut's
        )


def column_heading(element: Element, outline: Outline) -> str:
    """The heading above the table cell that an element is in, if there is one."""
    cell = next((each for each in element.lineage() if each.tag in ("td", "th")), None)
    if cell is None or cell.parent is None:
        return ""
    headings, cells = outline.view.tables.headings_over(cell.parent.node), cell.parent.children
    heading = headings[cells.index(cell)] if len(headings) == len(cells) else ""
    return heading if len(heading) <= 2 * LONGEST_LABEL and squash(heading) else ""


def _by_column(spot: Spot, case: Case) -> Iterator[Locator]:
    if case.is_page or not case.roots[0].holds(spot.element):
        return
    steps = branch(case.roots[0], spot.element)
    if steps and case.roots[0].tag == "tr" and (heading := column_heading(steps[0], case.outline)):
        is_all = steps[0].size == spot.element.size and not spot.span
        inner = "" if is_all else "".join(f" > {counted_step(each)}" for each in steps[1:])
        for cut in cuts_around(spot.text, *spot.span)[:2] if spot.span else [None]:
            yield Locator("label", css=inner, column=heading, cut=cut, weight=WEIGHTS["label"])
