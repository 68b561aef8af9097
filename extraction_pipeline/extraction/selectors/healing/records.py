"""Decide which column of a listing, be it a table or cards, holds a field."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from extraction_pipeline.extraction.ranking import Candidate
from extraction_pipeline.extraction.selectors.healing.values import after_label
from extraction_pipeline.extraction.selectors.healing.values_hints import RULES_TRIED, choose
from extraction_pipeline.extraction.selectors.learning.paths_names import step_of
from extraction_pipeline.extraction.selectors.learning.prominence import name_score, names_field
from extraction_pipeline.extraction.selectors.reading import roles
from extraction_pipeline.extraction.selectors.reading.hits import parse_hit
from extraction_pipeline.extraction.selectors.reading.scopes import PageScope, RecordScopes, Scope
from extraction_pipeline.extraction.selectors.shapes import (
    PLAUSIBLE,
    USUAL_LIKENESS,
    keeps_form,
    resemblance,
    shared_vocabulary,
)
from extraction_pipeline.extraction.selectors.stored import FieldRule
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.extraction.selectors.target_vocabulary import name_match
from extraction_pipeline.page import Element, PriceRole, role_for_field
from extraction_pipeline.page.dom.elements_attributes import address_of, implied_attribute
from extraction_pipeline.page.groups import RepeatedGroup
from extraction_pipeline.page.groups.cells_cells import cells_of

TABLE = "repair_column"
# How much a column's values must resemble the field's if nothing names it, and for the
# resemblance to be a clue of its own.
LIKE, VERY_LIKE = 0.55, 0.8


class ColumnValue(NamedTuple):
    """Hold one row's value in a column, with its element and label."""

    value: Any
    element: Element
    label: str


Column = dict[int, ColumnValue]  # by the number of the row


class ColumnJudge:
    """Weigh the columns of some rows for one field."""

    def __init__(
        self, document: PageScope, target: TargetField, rules: Sequence[FieldRule], known: list[Any]
    ) -> None:
        self.document, self.target, self.rules = document, target, rules[:RULES_TRIED]
        self.samples = known + (target.profile.samples if target.profile else [])

    def choose(
        self, group: RepeatedGroup, taken: Sequence[Sequence[Any]]
    ) -> tuple[Candidate[Column] | None, bool]:
        """Return the field's column or None, and whether there was any candidate.

        `taken` has each row's values of the other fields.
        """
        columns: dict[str, Column] = defaultdict(dict)
        nodes = [[each.node for each in row.elements] for row in group.rows]
        scopes = RecordScopes(self.document, "*", nodes).rows
        for number, name, text, element, label in self._cells(group):
            machine = self.target.is_money or self.target.field.datatype.is_address
            hit = parse_hit(text, self.target, self.document.locale, machine=machine)
            if hit.state == "value" and self.may_be(scopes[number], element, hit.value, label):
                columns[name].setdefault(number, ColumnValue(hit.value, element, label))
        free = {
            name: column
            for name, column in columns.items()
            if 2 * sum(cell.value in taken[n] for n, cell in column.items()) <= len(column)
        }
        candidates = [c for name in free if (c := self._weigh(name, free[name], len(group.rows)))]
        is_only = all(_is_same(candidates[0].origin, each.origin) for each in candidates)
        for candidate in candidates:
            candidate.features = {**candidate.features, "only": is_only}
        return choose(candidates, TABLE, _is_same)[0], bool(candidates)

    def may_be(self, scope: Scope, element: Element, value: Any, label: str = "") -> bool:
        """Return False for a number that is marked as outdated, or as that of something else."""
        target = self.target
        (headings, heading) = self.document.headings_over(element)
        if not target.is_numeric:
            return True
        if label := heading or label:
            is_elsewhere = not heading or any(names_field(each, target) for each in headings)
            role = role_for_field(label) if target.is_money else PriceRole.CURRENT
            is_told = role is target.role is not PriceRole.CURRENT or names_field(label, target)
            if role not in target.roles | {PriceRole.CURRENT} or (is_elsewhere and not is_told):
                return False
        return roles.fits_role(scope, element.node, value, target)

    def _cells(self, group: RepeatedGroup) -> Iterator[tuple[int, str, str, Element, str]]:
        """Yield each cell's row number, column name, text, element and label."""
        target, outline = self.target, self.document.page.outline
        pieces = cells_of(outline, group.rows)
        for n, (row, title) in enumerate(zip(group.rows, group.titles, strict=True)):
            if target.field.datatype.is_address:
                places = [("title", title.link)] if title.link else []
                for each in (*row.links, *row.inside(outline, "image")):
                    places.append((" ".join(map(step_of, each.upwards(2))), each))
                yield from ((n, name, address_of(e.node) or "", e, "") for name, e in places)
            elif target.is_money:
                amounts = self.document.page.amounts.inside(row)
                if sole := roles.sole_amount(amounts, target):
                    yield n, "role", sole.value, sole.element, ""
                for cell in pieces[n]:
                    for one in (a for a in amounts if cell.start <= a.position < cell.end):
                        yield n, cell.column, one.value, one.element, cell.label
            else:
                if title.cell and target.is_text:
                    yield n, "title", title.text, title.cell.element, title.cell.label
                for cell in (*pieces[n], *(group.cells[n] if row.grid else ())):
                    name = implied_attribute(cell.element.node, target.field.datatype)
                    text = cell.element.attribute(name) if name else after_label(cell.text, target)
                    yield n, cell.column, text, cell.element, cell.label

    def _weigh(self, name: str, column: Column, rows: int) -> Candidate[Column] | None:
        target = self.target
        values = [cell.value for cell in column.values()]
        _, element, label = list(column.values())[len(column) // 2]
        announced = names_field(label or self.document.headings_over(element)[1], target)
        likeness = sum(resemblance(value, target, self.samples) for value in values) / len(values)
        is_worded = target.is_text and shared_vocabulary(values, self.samples, 2) >= 0.6
        is_title = name == "title" and self._is_title()
        is_vouched = announced or is_worded or is_title or target.is_money
        is_constant = len(set(values)) == 1 < len(values) and len(set(self.samples)) > 2
        if likeness < (PLAUSIBLE if is_vouched else LIKE):
            return None
        if is_constant and not (target.field.datatype.is_categorical or target.is_money):
            return None
        is_alike = likeness >= VERY_LIKE and (
            not target.is_text or keeps_form(values, self.samples)
        )
        features = {
            "markup": max(name_score(element, target), self._finds(element)),
            "label": announced,
            "shape": is_alike and not target.is_money,
            "wording": is_worded,
            "title": is_title,
            "role": name == "role",
            "likeness": likeness - USUAL_LIKENESS,
            "filled": len(column) / rows,
        }
        return Candidate(name, features, column)

    def _is_title(self) -> bool:
        """Return True if the field is of the kind that names a record, or leads to its page."""
        was_image = self.target.profile is not None and self.target.profile.tag == "img"
        return not was_image and name_match(self.target.name, frozenset({"title", "url"})) >= 0.5

    def _finds(self, element: Element) -> bool:
        """Return True if a locator that names the field's element still finds this one."""
        return any(
            node.mem_id == element.node.mem_id
            for rule in self.rules
            for locator in rule.locators
            if locator.kind in ("written", "attribute", "class") and locator.css
            for node in self.document.select(locator.css)
        )


def _is_same(one: Column, other: Column) -> bool:
    """Return True if two columns are wider and narrower views of one thing."""
    pairs = [(str(cell.value), str(other[n].value)) for n, cell in one.items() if n in other]
    is_text = all(
        isinstance(cell.value, str) and not cell.value[0].isdigit() for cell in one.values()
    )
    alike = sum(a == b or (is_text and (a in b or b in a)) for a, b in pairs)
    return 2 * alike > len(pairs) > 0
