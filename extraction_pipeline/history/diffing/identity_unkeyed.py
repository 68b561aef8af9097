"""Match the records that a page shows without a readable key to known records they could be."""

from collections import defaultdict

from extraction_pipeline.common.records_records import Values
from extraction_pipeline.history.layout import Column
from extraction_pipeline.history.state import to_json


class UnkeyedRecords:
    """Index a visit's records without a key by the values that they show.

    It is falsy if none has a value, so that an advert in a list does not delay every removal.
    """

    def __init__(self, records: list[Values], columns: dict[str, Column]) -> None:
        fields = [name for name, column in columns.items() if column.field == name]
        self._by_fields: defaultdict[tuple[str, ...], set[str]] = defaultdict(set)
        for values in records:
            if shown := tuple(name for name in fields if values.get(name) not in (None, [])):
                self._by_fields[shown].add(_part(values, shown))

    def __bool__(self) -> bool:
        return bool(self._by_fields)

    def could_be(self, known: Values) -> bool:
        """Return True if an unkeyed record agrees with the known one in all that it shows."""
        return any(_part(known, shown) in parts for shown, parts in self._by_fields.items())


def _part(values: Values, fields: tuple[str, ...]) -> str:
    return to_json([values.get(name) for name in fields])
