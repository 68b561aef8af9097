"""Edit the records in a `SourceState`, and log the edits that users see as changes.

`table.remove("glass", "site")` deletes that record from the state, and appends a "removed" change
with its last values to `table.changes`. All steps of a diff share one editor.
"""

from collections import Counter
from datetime import datetime
from itertools import repeat
from sys import intern
from typing import Any

import msgspec

from extraction_pipeline.common.records import Packed, Record, Values
from extraction_pipeline.history.changes import Cause, Change
from extraction_pipeline.history.layout import Column
from extraction_pipeline.history.state import ASPECTS, SourceState, to_json, without_nulls

_encode_lines = msgspec.json.Encoder().encode_lines


class TableEditor:
    """Add, change and remove the records in a state during one visit."""

    def __init__(self, state: SourceState, columns: dict[str, Column]) -> None:
        self.state, self.columns = state, columns
        self.changes = Packed[Change](Change, columns=len(columns))
        self.kinds = Counter[str]()  # the number of changes of each kind
        self._has_objects = any(column.datatype.is_nested for column in columns.values())
        self._nulls: Values = dict.fromkeys(columns)

    def add(self, records: list[Record], causes: list[Cause]) -> None:
        """Store and log new records, each with its cause."""
        keys = [record.key for record in records]
        rows = [self._with_all_columns(record.values) for record in records]
        # The change log shows a record with its nulls, and the state leaves them out.
        logged, stored = with_and_without_nulls(rows, self._has_objects)
        self.state.add_all("record", keys, stored)
        # Many records share a page, so `intern` keeps one copy of its URL.
        self.state.add_all("page", keys, [intern(record.url) for record in records])
        nulls = repeat(None)
        self.changes.extend(map(Change, keys, repeat("added"), nulls, nulls, logged, causes))
        self.kinds["added"] += len(records)

    def remove(self, key: str, cause: Cause) -> None:
        """Delete all that is known of a record, and log its removal."""
        old = to_json(self._with_all_columns(self.state.values(key)))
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
        self.state.put("record", key, to_json(without_nulls(self._with_all_columns(values))))

    def amend(self, key: str, values: Values) -> None:
        """Replace some of a record's values, without logging that."""
        self.store(key, self.state.values(key) | values)

    def _with_all_columns(self, values: Values) -> Values:
        """Return the values with exactly the table's columns, None where one is absent."""
        row = self._nulls | values
        if len(row) > len(self._nulls):
            return {name: row[name] for name in self.columns}
        return row


def with_and_without_nulls(rows: list[Values], has_objects: bool) -> tuple[list[str], list[str]]:
    """Return each row as JSON, with its nulls and without. All rows must have the same columns."""
    whole = bare = _encode_lines(rows).decode()
    if has_objects:  # The nulls inside an object must stay.
        bare = _encode_lines(list(map(without_nulls, rows))).decode()
    elif ":null" in whole:
        # Editing the text is five times as quick as encoding the rows again. A quote within a value
        # is escaped, so `"price":null` can only be one of a row's own members.
        for member in (f"{to_json(name)}:null" for name in rows[0]):
            if member in bare:
                bare = bare.replace(f",{member}", "").replace(f"{{{member},", "{")
                bare = bare.replace(f"{{{member}}}", "{}")
    return whole.split("\n")[:-1], bare.split("\n")[:-1]


def _json(value: object) -> str | None:
    return None if value is None else to_json(value)
