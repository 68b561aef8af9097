"""The columns of a listing, be it a table or cards, and which of them is a field's."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from extraction_pipeline.extraction.selectors.healing import hints as clues
from extraction_pipeline.extraction.selectors.healing.hints import Candidate
from extraction_pipeline.extraction.selectors.healing.values import after_label
from extraction_pipeline.extraction.selectors.learning.labels import column_heading
from extraction_pipeline.extraction.selectors.learning.names import counted_step, step_of
from extraction_pipeline.extraction.selectors.learning.outline import Outline
from extraction_pipeline.extraction.selectors.learning.prominence import (
    label_of,
    names_field,
    naming,
    unwanted_flags,
)
from extraction_pipeline.extraction.selectors.reading.hits import parse, raw_text
from extraction_pipeline.extraction.selectors.reading.xpaths import Location
from extraction_pipeline.extraction.selectors.shapes import (
    keeps_form,
    resemblance,
    shared_vocabulary,
)
from extraction_pipeline.extraction.selectors.stored import FieldRule
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.page.occurrences import Occurrence
from extraction_pipeline.page.text_index import Element

CELLS_SAMPLED = 30
LONGEST_CELL = 600
# How much a column's values must resemble the field's: if its heading names the field, if it does
# not, and for the resemblance to be a clue of its own.
SOMEWHAT_LIKE, LIKE, VERY_LIKE = 0.35, 0.55, 0.8
# A text node's bounds say less about where a value ends than an element's do.
PART_OF_ELEMENT = 0.3


class ColumnValue(NamedTuple):
    element: Element
    part: str = ""  # one of the element's text nodes, where that is the cell
    label: str = ""


Group = tuple[ColumnValue, ...]
Column = dict[ColumnValue, Any]  # each cell with its value


def columns(elements: Iterable[Element], outline: Outline) -> list[Group]:
    """Cells that stand alike: by their classes, by their labels, and by their places."""
    groups: dict[tuple[str, ...], list[ColumnValue]] = defaultdict(list)
    places: dict[Element, tuple[str, ...]] = {}
    for element in elements:
        if (0 < element.size <= LONGEST_CELL or element.tag in ("a", "img")) and element.parent:
            cell = next((each for each in element.lineage() if each.tag == "td"), None)
            place = (element.tag_path, counted_step(cell) if cell else "", step_of(element.parent))
            places[element] = (*place, step_of(element))
            groups[places[element]].append(ColumnValue(element))
            if not cell and len(element.parent.children) <= CELLS_SAMPLED:
                groups[*place, counted_step(element), ""].append(ColumnValue(element))
    for name, part in _parts(outline):
        if part.element in places:
            groups[*places[part.element], "", name].append(part)
    return list(dict.fromkeys(map(tuple, groups.values())))


def _parts(outline: Outline) -> Iterator[tuple[str, ColumnValue]]:
    """The text nodes that share an element with others, each named by its label or its rank."""
    ranks: Counter[Element] = Counter()
    label = ""
    for run in outline.runs:
        if run.owner.children and run.text != run.owner.text:
            ranks[run.owner] += 1
            yield (
                label or str(ranks[run.owner]),
                ColumnValue(run.owner, run.text.strip(" ,;:|-–"), label),
            )
        label = run.text if run.text.endswith(":") else ""


class ColumnJudge:
    """Weighs columns for one field."""

    def __init__(
        self, outline: Outline, target: TargetField, rules: Sequence[FieldRule], known: list[Any]
    ) -> None:
        self.outline, self.target, self.rules = outline, target, rules[: clues.RULES_TRIED]
        self.samples = known + (target.profile.samples if target.profile else [])

    def choose(self, groups: list[Group], *, within_records: bool) -> Candidate[Column] | None:
        candidates = sorted(filter(None, map(self._weigh, groups)), key=lambda each: -each.score)
        if not candidates:
            return None
        best = candidates[0]
        rival = next((each for each in candidates if not _is_nested(best.value, each.value)), None)
        if within_records and rival is None:
            best.add("only", clues.MARKUP)
        return (
            best if best.is_trusted and not clues.is_contested(best, rival, self.target) else None
        )

    def has_candidate(self, groups: list[Group]) -> bool:
        return any(map(self._weigh, groups))

    def read(self, group: Group) -> Column:
        column, target = {}, self.target
        for cell in group[:CELLS_SAMPLED]:
            element = cell.element
            if target.field.datatype.is_address and (cell.part or element.tag not in ("a", "img")):
                continue
            text, machine = raw_text(Location(element.node, cell.part or None), target) or (
                "",
                False,
            )
            locale = self.outline.document.locale
            hit = parse(after_label(text, target), target, locale, machine=machine)
            is_money = not target.field.datatype.is_money or hit.currency or not element.children
            occurrence = Occurrence(element, text, is_typed=target.is_numeric)
            if hit.state == "value" and is_money and self.may_be(occurrence, cell.label):
                column[cell] = hit.value
        return column

    def may_be(self, occurrence: Occurrence, label: str = "") -> bool:
        """Whether nothing says that an amount is outdated, or is that of something else."""
        outline, target = self.outline, self.target
        if not target.is_numeric:
            return True
        label = label or label_of(occurrence, outline)
        row = next((each for each in occurrence.element.lineage() if each.tag == "tr"), None)
        headings = outline.document.tables.headings_over(row.node) if row else []
        if any(names_field(heading, target) for heading in headings):
            label = f"{column_heading(occurrence.element, outline)}:"
        is_mislabelled = label.endswith(":") and not names_field(label, target)
        return not is_mislabelled and not unwanted_flags(occurrence, target)

    def _weigh(self, group: Group) -> Candidate[Column] | None:
        target, column = self.target, self.read(group)
        if 2 * len(column) <= len(group[:CELLS_SAMPLED]):
            return None
        values, cell = list(column.values()), list(column)[len(column) // 2]
        element = cell.element
        label = cell.label or column_heading(element, self.outline)
        announced = names_field(label or label_of(Occurrence(element, ""), self.outline), target)
        likeness = sum(resemblance(value, target, self.samples) for value in values) / len(values)
        is_worded = target.is_text and shared_vocabulary(values, self.samples, 2) >= 0.6
        is_constant = len(set(values)) == 1 < len(values) and len(set(self.samples)) > 2
        if likeness < (SOMEWHAT_LIKE if announced or is_worded else LIKE):
            return None
        if is_constant and not target.field.datatype.is_flag:
            return None
        candidate = Candidate(column)
        candidate.add("markup", clues.MARKUP * max(naming(element, target), self._finds(element)))
        candidate.add("label", clues.LABEL * announced)
        is_alike = likeness >= VERY_LIKE and (
            not target.is_text or keeps_form(values, self.samples)
        )
        candidate.add(
            "shape", clues.MARKUP if is_alike else clues.FAINT * (likeness >= LIKE and is_worded)
        )
        candidate.add("wording", clues.MARKUP * is_worded)
        is_as_before = target.profile is not None and element.tag == target.profile.tag
        candidate.adjustment = (
            2 * (likeness - 0.75)
            + 0.2 * is_as_before
            + len(column) / CELLS_SAMPLED / 2
            - PART_OF_ELEMENT * bool(cell.part)
        )
        return candidate

    def _finds(self, element: Element) -> bool:
        """Whether a locator that names the field's element still finds this one."""
        return any(
            node.mem_id == element.node.mem_id
            for rule in self.rules
            for locator in rule.locators
            if locator.kind in ("written", "attribute", "class") and locator.css
            for node in self.outline.document.select(locator.css)[: 4 * CELLS_SAMPLED]
        )


def _is_nested(one: Column, other: Column) -> bool:
    """Whether two columns are wider and narrower views of the same thing."""
    if not set(one.values()).isdisjoint(other.values()) and len(set(one.values())) > 1:
        return True
    return any(_holds(a, b) or _holds(b, a) for a in one for b in other)


def _holds(outer: ColumnValue, inner: ColumnValue) -> bool:
    return outer == inner or (not outer.part and outer.element.holds(inner.element))
