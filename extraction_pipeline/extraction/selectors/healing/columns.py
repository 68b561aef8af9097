"""Propose the columns that a listing's field may have after a redesign, with the clues for each.

`Page` splits the rows of a table or a grid of cards into columns. A field such as `price` is then
matched by the column's heading, its class names, its amounts' role and its values' shape.

A role says what an amount is, such as today's price or a fee. The `samples` are values that the
field has had. A candidate's `origin` maps each row's number to its value. `Search` explains the
methods that are overridden here, and weights.toml the features.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from extraction_pipeline.common.records import Record
from extraction_pipeline.extraction.ranking import Candidate
from extraction_pipeline.extraction.selectors.healing.search import Features, Search
from extraction_pipeline.extraction.selectors.learning.paths import step_of
from extraction_pipeline.extraction.selectors.learning.prominence import (
    after_label,
    label_score,
    name_score,
)
from extraction_pipeline.extraction.selectors.reading import roles
from extraction_pipeline.extraction.selectors.reading.hits import parse_hit
from extraction_pipeline.extraction.selectors.reading.scopes import Listing, Scope, headings_over
from extraction_pipeline.extraction.selectors.shapes import keeps_form, shared_vocabulary
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.page import Element, PriceRole, role_for_field
from extraction_pipeline.page.dom.elements import address_of, implied_attribute
from extraction_pipeline.page.groups import RepeatedGroup
from extraction_pipeline.page.groups.cells import cells_of

# From this resemblance to the field's samples on, a column's shape counts as a clue.
VERY_ALIKE = 0.8
# Two columns that `Page` does not name: each row's title, and its one amount of the field's role.
TITLE, ROLE = "title", "role"


class Cell(NamedTuple):
    """Hold one row's text or value in a column, with its element and label."""

    value: Any
    element: Element
    label: str = ""


@dataclass(kw_only=True)
class ColumnSearch(Search):
    """Search for a field's column. Its result maps the number of each row to that row's value."""

    group: RepeatedGroup
    records: Sequence[Record]  # for each row, the values that are already found

    table = "repair_column"  # the name of its weights in weights.toml

    def candidates(self) -> list[Candidate[Any]]:
        found = list(filter(None, map(self._candidate, self._columns)))
        # Being the only candidate is a clue. Columns that mostly agree count as one.
        is_only = all(self.is_related(found[0].origin, each.origin) for each in found)
        return [Candidate(e.value, {**e.features, "only": is_only}, e.origin) for e in found]

    def is_related(self, one: Any, other: Any) -> bool:
        """Return True if two columns agree in most rows. A text may also contain the other."""
        pairs = [(str(one[row]), str(other[row])) for row in one if row in other]
        is_text = all(isinstance(value, str) and not value[0].isdigit() for value in one.values())
        agreeing = sum(a == b or (is_text and (a in b or b in a)) for a, b in pairs)
        return agreeing > len(pairs) / 2

    def is_suspicious(self, ranked: list[Candidate[Any]]) -> bool:
        """Return True if any column may be the field, which then cannot be called absent."""
        return bool(ranked)

    def _candidate(self, name: str) -> Candidate[Any] | None:
        """Weigh one column, or return None if it cannot be the field.

        It cannot if other fields have most of its values, or if it repeats one value where the
        field used to vary. Prices and choices may well all be equal.
        """
        target, cells = self.target, self._columns[name]
        column = {row: cell.value for row, cell in cells.items()}
        values = list(column.values())
        if sum(map(self._is_taken, column, values)) > len(values) / 2:
            return None
        is_constant = len(values) > 1 and len(set(values)) == 1
        may_be_constant = target.datatype.is_categorical or target.is_money
        if is_constant and len(set(self.samples)) > 2 and not may_be_constant:
            return None
        # The middle cell stands for the markup and the label of all.
        _, element, label = list(cells.values())[len(cells) // 2]
        is_alike = self.likeness(values) >= VERY_ALIKE and not target.is_money
        # `usual` is the field's profile, and `named_like` scores its name from 0 to 1.
        is_title = target.usual.tag != "img" and target.named_like("title", "url") >= 0.5
        features: Features = {
            "markup": name_score(element, target),
            # A cell with no label goes by the heading of its column in a table.
            "label": label_score(label or headings_over(self.page, element)[1], target),
            "shape": is_alike and (not target.is_text or keeps_form(values, self.samples)),
            # Most values have a word that at least two samples have.
            "wording": target.is_text and shared_vocabulary(values, self.samples, times=2) >= 0.6,
            "title": name == TITLE and is_title,
            "role": name == ROLE,
            "filled": len(values) / len(self.group.rows),
        }
        # With such evidence, the values need to resemble the samples less.
        is_vouched = target.is_money or any(map(features.get, ("label", "wording", "title")))
        # `weigh` adds to `features` in place. It gives None if the values are too unlike the
        # samples.
        candidate = self.weigh(column, values, features, is_vouched=is_vouched)
        # The column's name is the candidate's value, by which the ranker tells rivals apart.
        return candidate and Candidate(name, features, column)

    def _is_taken(self, row: int, value: Any) -> bool:
        """Return True if another field of a row has this value."""
        values = self.records[row].values
        return any(values[name] == value for name in values if name != self.target.name)

    @cached_property
    def _columns(self) -> dict[str, dict[int, Cell]]:
        """Return each column's valid values, by the number of their row."""
        target, columns = self.target, defaultdict[str, dict[int, Cell]](dict)
        nodes = [[each.node for each in row.elements] for row in self.group.rows]
        scopes = Listing(self.page, "*", nodes).records
        # `_cells` gives amounts that are parsed already, and addresses from attributes. So these
        # are read as written for programs, and not in the page's notation.
        machine = target.is_money or target.datatype.is_address
        for row, name, cell in self._cells():
            hit = parse_hit(cell.value, target, self.page.locale, machine=machine)
            cell = cell._replace(value=hit.value)
            if hit.state == "value" and may_be_field(scopes[row], cell, target):
                columns[name].setdefault(row, cell)
        return columns

    def _cells(self) -> Iterator[tuple[int, str, Cell]]:
        """Yield the cells that suit the field's type, each with its row and its column's name."""
        target, group, outline = self.target, self.group, self.page.outline
        pieces = cells_of(outline, group.rows)
        for n, (row, title) in enumerate(zip(group.rows, group.titles, strict=True)):
            if target.datatype.is_address:
                places = [(TITLE, title.link)] if title.link else []
                for each in (*row.links, *row.inside(outline, "image")):
                    # A link or an image is put in a column by its own and its parent's tag and
                    # class.
                    places.append((" ".join(map(step_of, each.upwards(2))), each))
                yield from ((n, name, Cell(address_of(e.node) or "", e)) for name, e in places)
            elif target.is_money:
                if sole := roles.sole_amount(self.page.amounts.inside(row), target):
                    yield n, ROLE, Cell(sole.value, sole.element)
                for piece in pieces[n]:
                    for amount in self.page.amounts.inside(piece):
                        yield n, piece.column, Cell(amount.value, amount.element, piece.label)
            else:
                if title.cell and target.is_text:
                    yield n, TITLE, Cell(title.text, title.cell.element, title.cell.label)
                # A row of a table (`grid`) offers its whole cells, as well as the pieces of text.
                for piece in (*pieces[n], *(group.cells[n] if row.grid else ())):
                    name = implied_attribute(piece.element.node, target.datatype)
                    text = (
                        piece.element.attribute(name) if name else after_label(piece.text, target)
                    )
                    yield n, piece.column, Cell(text, piece.element, piece.label)


def may_be_field(scope: Scope, cell: Cell, target: TargetField) -> bool:
    """Return False for a number that is marked as outdated, or labelled as something else."""
    if not target.is_numeric:
        return True
    table_headings, own_heading = headings_over(scope.page, cell.element)
    if label := own_heading or cell.label:
        role = role_for_field(label) if target.is_money else PriceRole.CURRENT
        if role not in target.roles | {PriceRole.CURRENT}:
            return False
        # A labelled number needs a label that states the field's role, as "RRP" does for a former
        # price, or that matches the field's name, or that may be a synonym.
        states_special_role = role is target.role and role is not PriceRole.CURRENT
        # An unknown heading may be the field's in other words, unless another heading names it.
        may_be_synonym = own_heading and not any(label_score(h, target) for h in table_headings)
        if not (states_special_role or label_score(label, target) or may_be_synonym):
            return False
    return roles.fits_role(scope, cell.element.node, cell.value, target)
