"""Edit a source's records, and log each edit that users see as a change."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from sys import intern
from typing import Any

from extraction_pipeline.common.records import Packed
from extraction_pipeline.common.records_records import Record, Values
from extraction_pipeline.history.changes_causes import Cause, Change
from extraction_pipeline.history.layout import Column
from extraction_pipeline.history.state import ASPECTS, SourceState, to_json, with_and_without_nulls
from extraction_pipeline.history.state_comparing import without_nulls


class TableEditor:
    """Add, change and remove the records in a state during one visit."""

    def __init__(self, state: SourceState, columns: dict[str, Column]) -> None:
        self.state, self.columns = state, columns
        self.changes = Packed[Change](Change, columns=len(columns))
        self.kinds = Counter[str]()  # how many changes there are of each
        self._nulls: Values = dict.fromkeys(columns)

    def add(self, records: list[Record], causes: Iterable[Cause]) -> None:
        """Store and log new records, each with its cause."""
        wholes = [self._whole(record.values) for record in records]
        nested = any(column.datatype.is_nested for column in self.columns.values())
        texts, stored = with_and_without_nulls(wholes, nested)
        keys = [record.key for record in records]
        self.state.add_all("record", dict(zip(keys, stored, strict=True)))
        self.state.add_all("page", {record.key: intern(record.url) for record in records})
        self.changes.extend(
            Change(key, "added", None, None, text, cause)
            for key, text, cause in zip(keys, texts, causes, strict=True)
        )
        self.kinds["added"] += len(records)

    def remove(self, key: str, cause: Cause) -> None:
        """Delete all that is known of a record, and log its removal."""
        old = to_json(self._whole(self.state.values(key)))
        self.changes.append(Change(key, "removed", None, old, None, cause))
        self.kinds["removed"] += 1
        for aspect in ASPECTS:
            self.state.put(aspect, key, None)

    def log_change(
        self, key: str, name: str, old: Any, new: Any, cause: Cause, seen: datetime | None = None
    ) -> None:
        """Log a field's new value, without storing it. `seen` is when it was first read."""
        self.changes.append(Change(key, "changed", name, _json(old), _json(new), cause, seen))
        self.kinds["changed"] += 1

    def store(self, key: str, values: Values) -> None:
        """Replace a record's values, without logging that."""
        self.state.put("record", key, to_json(without_nulls(self._whole(values))))

    def amend(self, key: str, values: Values) -> None:
        """Replace some of a record's values, without logging that."""
        self.store(key, self.state.values(key) | values)

    def _whole(self, values: Values) -> Values:
        """Return the values with exactly the table's columns, None where one is absent."""
        if len(whole := self._nulls | values) == len(self._nulls):
            return whole
        return {name: values.get(name) for name in self.columns}


def _json(value: object) -> str | None:
    return None if value is None else to_json(value)
