"""The search for a listing's records in a layout that its locators do not fit."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from extraction_pipeline.records import Record, Values
from extraction_pipeline.selectors.healing import clues
from extraction_pipeline.selectors.healing.clues import Candidate
from extraction_pipeline.selectors.healing.values import after_label
from extraction_pipeline.selectors.learning.cases import Case, Lesson
from extraction_pipeline.selectors.learning.labels import column_heading
from extraction_pipeline.selectors.learning.listings import RECORDS_SOUGHT, learn_records, pair_up
from extraction_pipeline.selectors.learning.marks import counted_step, step_of
from extraction_pipeline.selectors.learning.outline import Element
from extraction_pipeline.selectors.learning.prominence import (
    label_of,
    names_field,
    naming,
    unwanted_flags,
)
from extraction_pipeline.selectors.learning.spots import Spot, find_spots
from extraction_pipeline.selectors.library import Library
from extraction_pipeline.selectors.reading.ballots import parse, raw_text
from extraction_pipeline.selectors.reading.listing_checks import telling
from extraction_pipeline.selectors.reading.sheets import record_scopes
from extraction_pipeline.selectors.reading.view import Scope
from extraction_pipeline.selectors.reading.xpaths import Match
from extraction_pipeline.selectors.shapes import resemblance, shared_vocabulary
from extraction_pipeline.selectors.target import Target

KNOWN_SOUGHT = 60
CELLS_SAMPLED = 30
LONGEST_CELL = 600
# A column's values must resemble the field's this much; from the second figure on, that is a clue.
LIKE, VERY_LIKE = 0.55, 0.85

Column = dict[Element, Any]  # each element with its value


class RecordSearch:
    """Finds some records by their known values, or else by the column that suits a field best."""

    def __init__(self, library: Library, lesson: Lesson, known: Sequence[Values]) -> None:
        self.library, self.lesson, self.known = library, lesson, known
        self.outline, self.view = lesson.outline, lesson.view
        self.targets = {name: each for name, each in library.targets.items() if each.golden}
        self.kinds: dict[str, None] = {}
        self.suspicious: set[str] = set()

    def run(self) -> list[Record]:
        self.lesson.records = self._known_records() or self._leading_column()
        if not self.lesson.records or not (found := learn_records(self.lesson, self.targets)):
            return []
        scopes = record_scopes(self.view, *found)
        pairs = pair_up(self.lesson, scopes, self.targets)
        for record, scope in pairs:
            record.values = self._still_there(record.values, scope)
        for name, target in self.targets.items():
            had = sum(values.get(name) is not None for values in self.known) / (
                len(self.known) or 1
            )
            has = sum(name in record.values for record, _ in pairs)
            if pairs and not target.field.many and (not has or has < had * len(pairs) / 2):
                self._fill(target, pairs)
        return [record for record, _ in pairs]

    def _known_records(self) -> list[Record]:
        schema, page = self.library.schema, Case(self.outline, self.view, None)
        found = []
        for values in self.known[:KNOWN_SOUGHT]:
            text = telling(values, schema)
            name = next((name for name in self.targets if values.get(name) == text), None)
            name = name or next(
                (n for n in schema.key if values.get(n) and n in self.targets), None
            )
            spots = find_spots(page, self.targets[name], values[name]) if name else []
            if any(not spot.element.is_aside for spot in spots):
                found.append(Record(self.lesson.url, dict(values)))
        self.kinds.update(dict.fromkeys(["known"] if found else []))
        return varied(found)

    def _still_there(self, values: Values, scope: Scope) -> Values:
        """The values that a record's own element shows, and not as outdated."""
        kept = {}
        for name, target in self.targets.items():
            if (value := values.get(name)) not in (None, []):
                case, item = Case(self.outline, scope, value), value
                item = value[0] if isinstance(value, list) else value
                spots = find_spots(case, target, item)
                if not scope.nodes or any(self._may_be(spot, target) for spot in spots):
                    kept[name] = value
        return kept

    def _may_be(self, spot: Spot, target: Target) -> bool:
        """Whether nothing says that an amount is outdated, or is that of something else."""
        if not target.is_numeric:
            return True
        label = label_of(spot, self.outline)
        row = next((each for each in spot.element.lineage() if each.tag == "tr"), None)
        headings = self.view.tables.headings_over(row.node) if row else []
        if any(names_field(heading, target) for heading in headings):
            label = f"{column_heading(spot.element, self.outline)}:"
        is_mislabelled = label.endswith(":") and not names_field(label, target)
        return not is_mislabelled and not unwanted_flags(spot, target)

    def _leading_column(self) -> list[Record]:
        elements = [each for each in self.outline.elements if not each.is_aside]
        groups = [group for group in _columns(elements) if len(group) > 1]
        chosen = {
            name: candidate
            for name, target in self.targets.items()
            if not target.field.many and (candidate := self._choose(target, groups, alone=False))
        }
        if not chosen:
            return []
        name = max(chosen, key=lambda name: chosen[name].score + self.targets[name].is_text)
        self.kinds.update(dict.fromkeys(chosen[name].kinds))
        values = list(dict.fromkeys(chosen[name].value.values()))[:RECORDS_SOUGHT]
        return [Record(self.lesson.url, {name: value}) for value in values]

    def _fill(self, target: Target, pairs: list[tuple[Record, Scope]]) -> None:
        """Give the records a field's values, from the column within them that suits it."""
        owners = {
            element: record
            for record, scope in pairs
            for element in Case(self.outline, scope, None).elements
        }
        groups = [
            group
            for group in _columns(owners)
            if len({id(owners[each]) for each in group}) == len(group)
            and not self._is_taken(group, owners, target)
        ]
        if candidate := self._choose(target, groups, alone=True):
            self.kinds.update(dict.fromkeys(candidate.kinds))
            for element, value in candidate.value.items():
                owners[element].values[target.name] = value

    def _is_taken(
        self, group: list[Element], owners: dict[Element, Record], target: Target
    ) -> bool:
        """Whether a column is another field's."""
        values = self._read(group, target)
        taken = sum(
            any(value == other for name, other in owners[e].values.items() if name != target.name)
            for e, value in values.items()
        )
        return 2 * taken > len(values)

    def _choose(
        self, target: Target, groups: list[list[Element]], *, alone: bool
    ) -> Candidate[Column] | None:
        """`alone`: the columns are those of the records, so that being the only one is a clue."""
        weighed = (self._weigh(target, group) for group in groups)
        candidates = sorted(filter(None, weighed), key=lambda each: -each.score)
        if not candidates:
            return None
        best = candidates[0]
        rival = next((each for each in candidates if not _is_nested(best.value, each.value)), None)
        if alone and rival is None:
            best.add("only", clues.MARKUP)
        if best.is_trusted and not clues.is_contested(best, rival, target):
            return best
        self.suspicious.add(target.name)
        return None

    def _read(self, group: list[Element], target: Target) -> Column:
        column = {}
        for element in group[:CELLS_SAMPLED]:
            if target.field.type == "url" and element.tag not in ("a", "img"):
                continue
            text, machine = raw_text(Match(element.node, None), target) or ("", False)
            ballot = parse(after_label(text, target), target, self.view.locale, machine=machine)
            is_money = target.field.type != "price" or ballot.currency or not element.children
            is_value = ballot.state == "value" and is_money
            if is_value and self._may_be(Spot(element, text, is_typed=target.is_numeric), target):
                column[element] = ballot.value
        return column

    def _weigh(self, target: Target, group: list[Element]) -> Candidate[Column] | None:
        column = self._read(group, target)
        if 2 * len(column) <= len(group[:CELLS_SAMPLED]):
            return None
        known = [
            values[target.name] for values in self.known[:KNOWN_SOUGHT] if values.get(target.name)
        ]
        samples = known + (target.golden.samples if target.golden else [])
        likeness = sum(resemblance(v, target, samples) for v in column.values()) / len(column)
        is_constant = len(set(column.values())) == 1 < len(column) and len(set(samples)) > 2
        if likeness < LIKE or (is_constant and target.field.type != "boolean"):
            return None
        candidate, first = Candidate(column), next(iter(column))
        candidate.add(
            "markup", clues.MARKUP * max(naming(first, target), self._survives(first, target))
        )
        label = column_heading(first, self.outline) or label_of(Spot(first, ""), self.outline)
        candidate.add("label", clues.LABEL * names_field(label, target))
        candidate.add("shape", clues.MARKUP * (likeness >= VERY_LIKE))
        if target.is_text and shared_vocabulary(list(column.values()), samples, 2) >= 0.6:
            candidate.add("wording", clues.MARKUP)
        is_old = first.tag == (target.golden.tag if target.golden else "")
        candidate.adjustment = (
            2 * (likeness - 0.75) + 0.2 * is_old + len(column) / CELLS_SAMPLED / 2
        )
        return candidate

    def _survives(self, element: Element, target: Target) -> bool:
        """Whether a locator that names the field's element still finds it."""
        return any(
            node.mem_id == element.node.mem_id
            for rule in self.library.rules(target.name)[: clues.RULES_TRIED]
            for locator in rule.locators
            if locator.kind in ("written", "attribute", "class") and locator.css
            for node in self.view.select(locator.css)[: 4 * CELLS_SAMPLED]
        )


def varied(records: list[Record]) -> list[Record]:
    """A few records, among which every field that any has is filled."""
    names = dict.fromkeys(name for record in records for name in record.values)
    rare = [
        index
        for name in names
        for index in [i for i, each in enumerate(records) if each.values.get(name) is not None][:2]
    ]
    step = max(1, len(records) // RECORDS_SOUGHT)
    chosen = list(dict.fromkeys([*rare, *range(0, len(records), step)]))[:RECORDS_SOUGHT]
    return [records[index] for index in sorted(chosen)]


def _columns(elements: Iterable[Element]) -> list[list[Element]]:
    """Elements that stand alike: by their classes, and by their place among their siblings."""
    groups: dict[tuple[str, ...], list[Element]] = defaultdict(list)
    for element in elements:
        if (0 < element.size <= LONGEST_CELL or element.tag in ("a", "img")) and element.parent:
            cell = next((each for each in element.lineage() if each.tag == "td"), None)
            place = (element.tag_path, counted_step(cell) if cell else "", step_of(element.parent))
            groups[*place, step_of(element)].append(element)
            if not cell and len(element.parent.children) <= CELLS_SAMPLED:
                groups[*place, counted_step(element), ""].append(element)
    return [list(group) for group in dict.fromkeys(map(tuple, groups.values()))]


def _is_nested(one: Column, other: Column) -> bool:
    """Whether two columns are wider and narrower views of the same thing."""
    is_same = not set(one.values()).isdisjoint(other.values()) and len(set(one.values())) > 1
    return is_same or any(a.holds(b) or b.holds(a) for a in one for b in other)
