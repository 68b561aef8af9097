"""Search for a listing's records and columns in a layout that its locators do not fit."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from extraction_pipeline.common.records import Record, Values
from extraction_pipeline.extraction.ranking import Candidate
from extraction_pipeline.extraction.selectors.healing.values import (
    after_label,
    choose,
    kinds_of,
)
from extraction_pipeline.extraction.selectors.learning.listings import (
    RECORDS_SOUGHT,
    learn_records,
    pair_up,
)
from extraction_pipeline.extraction.selectors.learning.paths import step_of
from extraction_pipeline.extraction.selectors.learning.prominence import name_score, names_field
from extraction_pipeline.extraction.selectors.learning.training import TrainingCase, TrainingPage
from extraction_pipeline.extraction.selectors.reading import roles
from extraction_pipeline.extraction.selectors.reading.checks import longest_text
from extraction_pipeline.extraction.selectors.reading.hits import parse_hit
from extraction_pipeline.extraction.selectors.reading.scopes import PageScope, RecordScopes, Scope
from extraction_pipeline.extraction.selectors.reading.templates import record_scopes
from extraction_pipeline.extraction.selectors.shapes import (
    PLAUSIBLE,
    USUAL_LIKENESS,
    keeps_form,
    resemblance,
    shared_vocabulary,
)
from extraction_pipeline.extraction.selectors.store import TemplateStore
from extraction_pipeline.extraction.selectors.target import TargetField, name_match
from extraction_pipeline.page import Element, PriceRole, Region, role_for_field
from extraction_pipeline.page.dom.elements import address_of, implied_attribute
from extraction_pipeline.page.groups import RepeatedGroup, Row
from extraction_pipeline.page.groups.cells import cells_of

# Decide which column of a listing, be it a table or cards, holds a field.
# --------------------------------------------------------------------------------------------------

TABLE = "repair_column"  # the table of weights in weights.toml
# With no other evidence, a column must resemble the field's samples by LIKE.
# From VERY_LIKE on, the resemblance counts as a clue of its own.
LIKE, VERY_LIKE = 0.55, 0.8


class ColumnValue(NamedTuple):
    """Hold one row's value in a column, with its element and label."""

    value: Any
    element: Element
    label: str


Column = dict[int, ColumnValue]  # by the number of the row


class ColumnJudge:
    """Weigh the columns of some rows for one field.

    `known` has the field's values at the last good reading.
    """

    def __init__(self, document: PageScope, target: TargetField, known: list[Any]) -> None:
        self.document, self.target = document, target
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
        # Skip a column if more than half of its values already belong to other fields.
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
        """Return False for a number that is marked as outdated, or labelled as something else."""
        target = self.target
        (headings, heading) = self.document.headings_over(element)
        if not target.is_numeric:
            return True
        if label := heading or label:
            is_elsewhere = not heading or any(names_field(each, target) for each in headings)
            role = role_for_field(label) if target.is_money else PriceRole.CURRENT
            # The label states the field's special role, such as a former price, or its name.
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
        # Every row has the same value, though the field's samples vary.
        is_constant = len(set(values)) == 1 < len(values) and len(set(self.samples)) > 2
        if likeness < (PLAUSIBLE if is_vouched else LIKE):
            return None
        if is_constant and not (target.field.datatype.is_categorical or target.is_money):
            return None
        is_alike = likeness >= VERY_LIKE and (
            not target.is_text or keeps_form(values, self.samples)
        )
        features = {
            "markup": name_score(element, target),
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
        """Return True if the field is a record's title, or the link to its page."""
        was_image = self.target.profile is not None and self.target.profile.tag == "img"
        return not was_image and name_match(self.target.name, frozenset({"title", "url"})) >= 0.5


def _is_same(one: Column, other: Column) -> bool:
    """Return True if two columns are wider and narrower views of one thing."""
    pairs = [(str(cell.value), str(other[n].value)) for n, cell in one.items() if n in other]
    is_text = all(
        isinstance(cell.value, str) and not cell.value[0].isdigit() for cell in one.values()
    )
    alike = sum(a == b or (is_text and (a in b or b in a)) for a, b in pairs)
    # They share some rows, and agree in more than half of those.
    return 2 * alike > len(pairs) > 0


# Search for a listing's records in a layout that its locators do not fit.
# --------------------------------------------------------------------------------------------------

KNOWN_SOUGHT = 60
ROWS_SAMPLED = 40


class RecordSearch:
    """Find some records by their known values, or else by the columns of the page's main list.

    `known` has the values of the page's records at its last good reading.
    """

    def __init__(
        self, store: TemplateStore, training: TrainingPage, known: Sequence[Values]
    ) -> None:
        self.store, self.training, self.known = store, training, known[:KNOWN_SOUGHT]
        self.document, self.page = training.document, training.document.page
        self.targets = {name: each for name, each in store.targets.items() if each.profile}
        self.kinds: dict[str, None] = {}
        self.suspicious: set[str] = set()

    def run(self) -> list[Record]:
        """Return some of the page's records, with the values that can be trusted."""
        self.training.records = self._known_records()
        if not self.training.records or not (found := learn_records(self.training, self.targets)):
            return self._new_records()
        pairs = pair_up(self.training, record_scopes(self.document, *found), self.targets)
        for record, scope in pairs:
            record.values = self._still_there(record.values, scope)
        rows = [(record, row) for record, scope in pairs if (row := self._row(scope))]
        lacking = [
            target
            for name, target in self.targets.items()
            if not _is_filled(name, [record.values for record, _ in pairs], self.known)
        ]
        if rows and lacking:
            group = RepeatedGroup(self.page, [row for _, row in rows], Region.MAIN)
            self._fill(lacking, group, [record for record, _ in rows])
        return [record for record, _ in pairs]

    def _known_records(self) -> list[Record]:
        schema = self.store.schema
        page = TrainingCase(self.document, None)
        found = []
        for values in self.known:
            text = longest_text(values, schema)
            name = next((name for name in self.targets if values.get(name) == text), None)
            name = name or next(
                (n for n in schema.key if values.get(n) and n in self.targets), None
            )
            target = self.targets[name] if name else None
            if target and any(
                not target.is_foreign(self.page, each.node, is_subject=False)
                for each in page.occurrences(target, values[target.name])
            ):
                found.append(Record(self.training.url, dict(values)))
        self.kinds.update(dict.fromkeys(["known"] if found else []))
        return varied_sample(found)

    def _still_there(self, values: Values, scope: Scope) -> Values:
        """Return the values that a record's own element shows, in the role that they had."""
        kept = {}
        for name, target in self.targets.items():
            if (value := values.get(name)) not in (None, []):
                item = value[0] if isinstance(value, list) else value
                found = TrainingCase(scope, value).occurrences(target, item)
                may_be = self._judge(target).may_be
                if not scope.nodes or any(may_be(scope, each.element, item) for each in found):
                    kept[name] = value
        return kept

    def _row(self, scope: Scope) -> Row | None:
        elements = list(filter(None, map(self.page.outline.element_of, scope.nodes)))
        return Row.of(self.page.outline, *elements) if elements else None

    def _new_records(self) -> list[Record]:
        """Read the main list's rows, unless they lack the usual columns, as subcategories do."""
        if not (main := self.page.groups.main):
            return []
        group = RepeatedGroup(self.page, main.rows[:ROWS_SAMPLED], main.region, main.headers)
        records = [Record(self.training.url, {}) for _ in group.rows]
        self._fill(list(self.targets.values()), group, records)
        found = {name for record in records for name in record.values}
        usual = {
            name
            for name, target in self.targets.items()
            if target.field.required or (target.is_money and target.role is PriceRole.CURRENT)
        }
        is_told = len(found) > 1 or not {"label", "markup", "wording"}.isdisjoint(self.kinds)
        return (
            varied_sample([each for each in records if each.values])
            if is_told and found >= usual
            else []
        )

    def _judge(self, target: TargetField) -> ColumnJudge:
        known = [each[target.name] for each in self.known if each.get(target.name)]
        return ColumnJudge(self.document, target, known)

    def _fill(
        self, targets: list[TargetField], group: RepeatedGroup, records: list[Record]
    ) -> None:
        """Give each field its best column. The field with the highest score chooses first."""
        waiting = {target.name: self._judge(target) for target in targets if not target.field.many}
        while waiting:
            choices = {
                name: judge.choose(
                    group, [[v for n, v in each.values.items() if n != name] for each in records]
                )
                for name, judge in waiting.items()
            }
            chosen = {name: best for name, (best, _) in choices.items() if best}
            if not chosen:
                self.suspicious |= {name for name, (_, could_be) in choices.items() if could_be}
                return
            name = max(chosen, key=lambda name: chosen[name].score)
            self.kinds.update(dict.fromkeys(kinds_of(chosen[name].features, TABLE)))
            for number, cell in chosen[name].origin.items():
                records[number].values[name] = cell.value
            del waiting[name]


def _is_filled(name: str, found: Sequence[Values], known: Sequence[Values]) -> bool:
    """Return True if a field is found in at least half as many records as used to have it."""
    had = sum(values.get(name) is not None for values in known) / (len(known) or 1)
    has = sum(name in values for values in found)
    return has > 0 and 2 * has >= had * len(found)


def varied_sample(records: list[Record]) -> list[Record]:
    """Return a few records, chosen so that fields which few records have are included too."""
    names = dict.fromkeys(name for record in records for name in record.values)
    rare = [
        index
        for name in names
        for index in [i for i, each in enumerate(records) if each.values.get(name) is not None][:2]
    ]
    step = max(1, len(records) // RECORDS_SOUGHT)
    chosen = list(dict.fromkeys([*rare, *range(0, len(records), step)]))[:RECORDS_SOUGHT]
    return [records[index] for index in sorted(chosen)]
