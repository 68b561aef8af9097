"""Decide which of the stored records that a visit did not find leave the table.

A record is removed once it has been missing from `confirm_removal` visits, which is usually one.
Only a visit that proves its absence counts: a complete one, or one that found its page gone.
The state's aspect "misses" has that count for each record.
`diff.py` calls the three public methods of `Removals` in order.

Each removal is logged with a `Cause`. That is "site" by default, and "definition" if an edit of the
source file made the record go.
"""

from collections import defaultdict

from msgspec.structs import replace

from extraction_pipeline.common.records import Values
from extraction_pipeline.common.values.urls import clean_url
from extraction_pipeline.history.changes import Cause, pending_cause_of, put_pending
from extraction_pipeline.history.diffing.editor import TableEditor
from extraction_pipeline.history.layout import Column
from extraction_pipeline.history.observations import Observation
from extraction_pipeline.history.state import to_json

# If a table of at least this many records loses over half of them, a second visit must confirm it.
GUARDED_SIZE = 10


class Removals:
    """Remove or keep each stored record that a visit neither read nor set aside.

    A record is set aside if it is on a page but cannot be used, as when two rows with its key
    disagree.
    """

    def __init__(self, table: TableEditor, observation: Observation, read: set[str]) -> None:
        self._table, self._state, self._observation = table, table.state, observation
        set_aside = set(observation.held_keys)
        for key in set_aside:
            self._state.put("misses", key, None)
        stored = self._state.aspects["record"]
        self.missing = [key for key in stored if key not in read and key not in set_aside]

    def drop_unlisted(self) -> None:
        """Remove the records whose page the user has taken out of the source's list of URLs."""
        observation, pages = self._observation, self._state.aspects["page"]
        if observation.listed is None or not self.missing:
            return
        # The list consists of the URLs that gave records, and of those that gave none.
        listed = {record.url for record in observation.records}
        for url in observation.listed.without_records:
            listed.update((url, clean_url(url)))
        unlisted = {
            key
            for key in self.missing
            if listed.isdisjoint((key, pages[key], clean_url(pages[key])))
        }
        for key in sorted(unlisted):
            self._table.remove(key, "definition")
        self.missing = [key for key in self.missing if key not in unlisted]

    def drop_outdated(self, absorbed: set[str]) -> None:
        """Remove the records that would be duplicates, under an old key or a second address.

        `absorbed` has the keys of the stored records that were merged into others.
        """
        rekeyed = {key for key in self.missing if pending_cause_of(self._state, key).old_key}
        outdated = {key for key in rekeyed if not self._may_be_set_aside(key)}
        # A record under an old `key` goes only after a complete visit, which would have matched it
        # to its new key if it could. It is never counted as missing.
        for key in sorted(absorbed | outdated if self._observation.complete else absorbed):
            self._table.remove(key, "definition")
        self.missing = [key for key in self.missing if key not in absorbed and key not in rekeyed]

    def count_misses(self, cause: Cause, size_before: int, *, masked: bool) -> set[str]:
        """Count a miss for each missing record, and remove those that have missed enough.

        `size_before` is the table's size before the visit. If `masked`, the visit read a record
        with a placeholder name, which could be any missing record, so no miss is counted.
        Return the pages where the counted records were last seen.
        """
        state = self._state
        observation = self._observation
        missing = self._with_evidence()
        needed = observation.confirm_removal
        pages = set[str]()
        unkeyed = _UnkeyedRecords(observation.unkeyed, self._table.columns)
        are_most_missing = size_before >= GUARDED_SIZE and len(missing) > size_before / 2
        # A row whose key could not be read may be any missing record, so wait for a second visit.
        if unkeyed or are_most_missing:
            needed = max(needed, 2)
        for key in missing:
            if masked or (unkeyed and unkeyed.could_be(state.values(key))):
                # The record is still reported as missing, but its count starts again.
                state.put("misses", key, "0")
                continue
            pages.add(state.aspects["page"][key])
            misses = int(state.aspects["misses"].get(key, 0)) + 1
            # A correction, or a run that overlaps the last one, is no second witness.
            if misses > 1 and not observation.confirms:
                continue
            pending = pending_cause_of(state, key)
            # Note why the record first went missing, since a later visit may be the one to remove
            # it.
            if misses == 1 and pending.removal == "site" and cause != "site":
                pending = replace(pending, removal=cause)
            if misses >= needed:
                self._table.remove(key, pending.removal)
            else:
                state.put("misses", key, str(misses))
                put_pending(state, key, pending)
        return pages

    def _may_be_set_aside(self, key: str) -> bool:
        """Return True if a record's new key may be one that the visit set aside as a duplicate."""
        values = self._state.values(key)
        columns = self._table.columns
        parts = [
            str(columns[name].datatype.identity(value) if isinstance(value, str) else value)
            for name in self._observation.layout.key
            if (value := values.get(name)) is not None
        ]
        # A key is one text made of its fields' values, so each part is looked for as a substring.
        return any(all(part in held for part in parts) for held in self._observation.held_keys)

    def _with_evidence(self) -> list[str]:
        """Return the missing keys whose absence this visit proves.

        An incomplete visit proves it only for a record whose one page no longer exists ("gone").
        A record that was "merged" from several addresses may still be at another of them.
        A source that shows only its newest records (`window`) never proves it.
        """
        if self._observation.window:
            return []
        if self._observation.complete:
            return self.missing
        gone = set(self._observation.gone_pages)
        aspects = self._state.aspects
        return [
            key
            for key in self.missing
            if aspects["page"][key] in gone and key not in aspects["merged"]
        ]


class _UnkeyedRecords:
    """Tell whether a record whose key could not be read may be a given stored record.

    It is falsy if no such record has a value, so that an advert does not delay every removal.
    """

    def __init__(self, records: list[Values], columns: dict[str, Column]) -> None:
        # This leaves out the currency columns, whose `field` is their price.
        fields = [name for name, column in columns.items() if column.field == name]
        # By the names of the fields that a record shows, the JSON of those fields' values.
        self._by_fields: defaultdict[tuple[str, ...], set[str]] = defaultdict(set)
        for values in records:
            if shown := tuple(name for name in fields if values.get(name) not in (None, [])):
                self._by_fields[shown].add(_values_as_json(values, shown))

    def __bool__(self) -> bool:
        return bool(self._by_fields)

    def could_be(self, known: Values) -> bool:
        """Return True if an unkeyed record agrees with the known one in all that it shows."""
        return any(
            _values_as_json(known, shown) in parts for shown, parts in self._by_fields.items()
        )


def _values_as_json(values: Values, fields: tuple[str, ...]) -> str:
    return to_json([values.get(name) for name in fields])
