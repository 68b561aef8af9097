"""Search for a listing's records in a layout that its locators do not fit."""

from collections.abc import Sequence

from extraction_pipeline.common.records_records import Record, Values
from extraction_pipeline.extraction.selectors.healing.records import TABLE, ColumnJudge
from extraction_pipeline.extraction.selectors.healing.values_hints import kinds_of
from extraction_pipeline.extraction.selectors.learning.listings import (
    RECORDS_SOUGHT,
    learn_records,
    pair_up,
)
from extraction_pipeline.extraction.selectors.learning.training import TrainingCase, TrainingPage
from extraction_pipeline.extraction.selectors.reading.checks import longest_text
from extraction_pipeline.extraction.selectors.reading.scopes import Scope
from extraction_pipeline.extraction.selectors.reading.templates import record_scopes
from extraction_pipeline.extraction.selectors.store import TemplateStore
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.page import PriceRole, Region
from extraction_pipeline.page.groups import RepeatedGroup, Row

KNOWN_SOUGHT = 60
ROWS_SAMPLED = 40


class RecordSearch:
    """Find some records by their known values, or else by the columns of the page's main list."""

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
        return ColumnJudge(self.document, target, self.store.rules(target.name), known)

    def _fill(
        self, targets: list[TargetField], group: RepeatedGroup, records: list[Record]
    ) -> None:
        """Give each field the column that suits it. The surest chooses first."""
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
    """Return a few records, among which every field that any has is filled."""
    names = dict.fromkeys(name for record in records for name in record.values)
    rare = [
        index
        for name in names
        for index in [i for i, each in enumerate(records) if each.values.get(name) is not None][:2]
    ]
    step = max(1, len(records) // RECORDS_SOUGHT)
    chosen = list(dict.fromkeys([*rare, *range(0, len(records), step)]))[:RECORDS_SOUGHT]
    return [records[index] for index in sorted(chosen)]
