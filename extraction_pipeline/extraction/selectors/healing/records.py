"""The search for a listing's records in a layout that its locators do not fit."""

from collections.abc import Sequence

from extraction_pipeline.extraction.selectors.healing.columns import ColumnJudge, Group, columns
from extraction_pipeline.extraction.selectors.learning.listings import (
    RECORDS_SOUGHT,
    learn_records,
    pair_up,
)
from extraction_pipeline.extraction.selectors.learning.training import TrainingCase, TrainingPage
from extraction_pipeline.extraction.selectors.reading.listing_checks import telling
from extraction_pipeline.extraction.selectors.reading.scopes import Scope
from extraction_pipeline.extraction.selectors.reading.templates import record_scopes
from extraction_pipeline.extraction.selectors.store import TemplateStore
from extraction_pipeline.extraction.selectors.target import TargetField
from extraction_pipeline.records import Record, Values

KNOWN_SOUGHT = 60


class RecordSearch:
    """Finds some records by their known values, or else by the column that suits a field best."""

    def __init__(
        self, store: TemplateStore, training: TrainingPage, known: Sequence[Values]
    ) -> None:
        self.store, self.training, self.known = store, training, known
        self.outline, self.document = training.outline, training.document
        self.targets = {name: each for name, each in store.targets.items() if each.profile}
        self.kinds: dict[str, None] = {}
        self.suspicious: set[str] = set()

    def run(self) -> list[Record]:
        self.training.records = self._known_records() or self._leading_column()
        if not self.training.records or not (found := learn_records(self.training, self.targets)):
            return []
        scopes = record_scopes(self.document, *found)
        pairs = pair_up(self.training, scopes, self.targets)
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
        schema, page = self.store.schema, TrainingCase(self.outline, self.document, None)
        found = []
        for values in self.known[:KNOWN_SOUGHT]:
            text = telling(values, schema)
            name = next((name for name in self.targets if values.get(name) == text), None)
            name = name or next(
                (n for n in schema.key if values.get(n) and n in self.targets), None
            )
            occurrences = page.occurrences(self.targets[name], values[name]) if name else []
            if any(not occurrence.element.is_aside for occurrence in occurrences):
                found.append(Record(self.training.url, dict(values)))
        self.kinds.update(dict.fromkeys(["known"] if found else []))
        return varied(found)

    def _still_there(self, values: Values, scope: Scope) -> Values:
        """The values that a record's own element shows, and not as outdated."""
        kept = {}
        for name, target in self.targets.items():
            if (value := values.get(name)) not in (None, []):
                case, item = TrainingCase(self.outline, scope, value), value
                item = value[0] if isinstance(value, list) else value
                occurrences = case.occurrences(target, item)
                if not scope.nodes or any(map(self._judge(target).may_be, occurrences)):
                    kept[name] = value
        return kept

    def _judge(self, target: TargetField) -> ColumnJudge:
        known = [each[target.name] for each in self.known[:KNOWN_SOUGHT] if each.get(target.name)]
        return ColumnJudge(self.outline, target, self.store.rules(target.name), known)

    def _leading_column(self) -> list[Record]:
        elements = [each for each in self.outline.elements if not each.is_aside]
        groups = [group for group in columns(elements, self.outline) if len(group) > 1]
        chosen = {
            name: candidate
            for name, target in self.targets.items()
            if not target.field.many
            and (candidate := self._judge(target).choose(groups, within_records=False))
        }
        if not chosen:
            return []
        name = max(chosen, key=lambda name: chosen[name].score + self.targets[name].is_text)
        self.kinds.update(dict.fromkeys(chosen[name].kinds))
        values = list(dict.fromkeys(chosen[name].value.values()))[:RECORDS_SOUGHT]
        return [Record(self.training.url, {name: value}) for value in values]

    def _fill(self, target: TargetField, pairs: list[tuple[Record, Scope]]) -> None:
        """Give the records a field's values, from the column within them that suits it."""
        judge = self._judge(target)
        owners = {
            element: record
            for record, scope in pairs
            for element in TrainingCase(self.outline, scope, None).elements
        }

        def is_free(group: Group) -> bool:
            """Whether a column has one cell to a record, and is no other field's."""
            values = judge.read(group)
            taken = sum(
                any(
                    value == other
                    for name, other in owners[cell.element].values.items()
                    if name != target.name
                )
                for cell, value in values.items()
            )
            is_single = len({id(owners[cell.element]) for cell in group}) == len(group)
            return is_single and 2 * taken <= len(values)

        groups = list(filter(is_free, columns(owners, self.outline)))
        if candidate := judge.choose(groups, within_records=True):
            self.kinds.update(dict.fromkeys(candidate.kinds))
            for cell, value in candidate.value.items():
                owners[cell.element].values[target.name] = value
        elif judge.has_candidate(groups):
            self.suspicious.add(target.name)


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
