"""The rules of history: how one observation moves a source from one state to the next."""

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from extraction_pipeline.history.causes import (
    Cause,
    Change,
    Pending,
    blame_repairs,
    redefinition,
)
from extraction_pipeline.history.comparing import carried, restates_currency, same, without_nulls
from extraction_pipeline.history.layout import TableLayout
from extraction_pipeline.history.observations import Observation
from extraction_pipeline.history.state import ASPECTS, SourceState, to_json
from extraction_pipeline.history.unkeyed import Unkeyed
from extraction_pipeline.records import Record, Values

# In a table of this size or more, the loss of over half the records takes a second visit to prove.
GUARDED_SIZE = 10
NOTHING_PENDING = Pending()

_decode_values = msgspec.json.Decoder(Values).decode
_decode_pending = msgspec.json.Decoder(Pending).decode


class DiffResult(Struct):
    changes: list[Change]
    records: int
    held_removals: int


def advance(state: SourceState, before: TableLayout, observation: Observation) -> DiffResult:
    """Update the state in place. `before` is the layout of the snapshot that it stems from."""
    return _Step(state, before, observation).run()


class _Step:
    def __init__(self, state: SourceState, before: TableLayout, observation: Observation) -> None:
        self.state = state
        self.records = state.aspects["record"]
        self.observation = observation
        self.columns = observation.layout.columns
        self.edited = redefinition(before, observation.layout)
        self.changes: list[Change] = []

    def run(self) -> DiffResult:
        known = len(self.records)
        self._apply_definition()
        fresh = self._update_known()
        missing = self._missing(known - (len(self.observation.records) - len(fresh)))
        cause = self._cause_of_turnover(known, len(fresh), missing)
        missing, successors = self._drop_old_keys(missing, fresh)
        for record in fresh:
            self._add(record, "definition" if record.key in successors else cause)
        if self.observation.complete:
            self._count_misses(missing, known, cause)
        if self.observation.repaired:
            blame_repairs(self.changes, self.observation)
        return DiffResult(self.changes, len(self.records), len(self.state.aspects["misses"]))

    def _apply_definition(self) -> None:
        edited = self.edited
        if not (edited.dropped or edited.fields or edited.scope):
            return
        for key in list(self.records):
            if edited.dropped:
                self._store(key, _decode_values(self.records[key]))
            pending = self._pending(key)
            fields = tuple(sorted({*pending.fields, *edited.fields} - edited.dropped))
            removal = "definition" if edited.scope else pending.removal
            self._set_pending(key, Pending(fields, removal, pending.old_key or edited.key))

    def _update_known(self) -> list[Record]:
        """Return the records that are new. This loop is the cost of a large, quiet commit."""
        records, pages = self.records, self.state.aspects["page"]
        misses, pending = self.state.aspects["misses"], self.state.aspects["pending"]
        fresh = []
        for record in self.observation.records:
            key = record.key
            stored = records.get(key)
            if stored is None:
                fresh.append(record)
                continue
            if stored != to_json(without_nulls(record.values)) or key in pending:
                self._update(record, _decode_values(stored))
            if pages[key] != record.url:
                self.state.put("page", key, record.url)
            if key in misses:
                self.state.put("misses", key, None)
        return fresh

    def _update(self, record: Record, known: Values) -> None:
        pending = self._pending(record.key)
        updates = {}
        for name, new in record.values.items():
            old = known.get(name)
            if name not in self.columns or same(old, new):
                continue
            redefined = name in pending.fields
            if not redefined and restates_currency(name, old, record.values):
                continue
            if not redefined and same(old, new := carried(old, new)):
                continue
            updates[name] = new
            cause: Cause = "definition" if redefined or self._reprompted(record, name) else "site"
            self.changes.append(Change(record.key, "changed", name, _json(old), _json(new), cause))
        if updates:
            self._store(record.key, known | updates)
        if pending is not NOTHING_PENDING:
            unread = tuple(name for name in pending.fields if name not in record.values)
            self._set_pending(record.key, Pending(unread))

    def _reprompted(self, record: Record, name: str) -> bool:
        evidence = record.evidence.get(self.columns[name].field)
        return self.edited.prompt and evidence is not None and evidence.method == "model"

    def _missing(self, count: int) -> list[str]:
        if not count:
            return []
        present = {record.key for record in self.observation.records}
        for key in self.observation.held_keys:
            present.add(key)
            self.state.put("misses", key, None)
        return [key for key in self.records if key not in present]

    def _cause_of_turnover(self, known: int, added: int, missing: list[str]) -> Cause:
        """What this visit's new and missing records are put down to."""
        if self.edited.scope:
            return "definition"
        if self.observation.complete and any(self._pending(key).old_key for key in missing):
            return "definition"
        kept = len(self.observation.records) - added
        if self.observation.repaired and known and kept < max(added, len(missing)):
            return "repair"
        return "site"

    def _drop_old_keys(self, missing: list[str], fresh: list[Record]) -> tuple[list[str], set[str]]:
        """Remove what is filed under a former key, lest the table hold a record twice.

        Return the keys that are still missing, and the new keys of records that were known.
        """
        outdated = {key for key in missing if self._pending(key).old_key}
        if not outdated:
            return missing, set()
        seen = {self._identity(each.values, each.url): each.key for each in fresh}
        successors = set()
        for key in sorted(outdated):
            values, page = _decode_values(self.records[key]), self.state.aspects["page"][key]
            if successor := seen.get(self._identity(values, page)):
                successors.add(successor)
            if successor or self.observation.complete:
                self._remove(key, "definition")
        return [key for key in missing if key not in outdated], successors

    def _identity(self, values: Values, page: str) -> str:
        return to_json([values.get(name) for name in self.observation.layout.key] or page)

    def _count_misses(self, missing: list[str], known: int, cause: Cause) -> None:
        needed = self.observation.confirm_removal
        unkeyed = Unkeyed(self.observation.unkeyed, self.columns)
        if unkeyed or (known >= GUARDED_SIZE and 2 * len(missing) > known):
            needed = max(needed, 2)
        for key in missing:
            if unkeyed and unkeyed.could_be(_decode_values(self.records[key])):
                self.state.put("misses", key, "0")
                continue
            misses = int(self.state.aspects["misses"].get(key, 0)) + 1
            pending = self._pending(key)
            if misses == 1 and pending.removal == "site":
                pending = replace(pending, removal=cause)
            if misses >= needed:
                self._remove(key, pending.removal)
            else:
                self.state.put("misses", key, str(misses))
                self._set_pending(key, pending)

    def _add(self, record: Record, cause: Cause) -> None:
        whole = self._whole(record.values)
        self.state.put("record", record.key, to_json(without_nulls(whole)))
        self.state.put("page", record.key, record.url)
        self.changes.append(Change(record.key, "added", None, None, to_json(whole), cause))

    def _remove(self, key: str, cause: Cause) -> None:
        old = to_json(self._whole(_decode_values(self.records[key])))
        self.changes.append(Change(key, "removed", None, old, None, cause))
        for aspect in ASPECTS:
            self.state.put(aspect, key, None)

    def _whole(self, values: Values) -> Values:
        return {name: values.get(name) for name in self.columns}

    def _store(self, key: str, values: Values) -> None:
        self.state.put("record", key, to_json(without_nulls(self._whole(values))))

    def _pending(self, key: str) -> Pending:
        text = self.state.aspects["pending"].get(key)
        return _decode_pending(text) if text else NOTHING_PENDING

    def _set_pending(self, key: str, pending: Pending) -> None:
        self.state.put("pending", key, None if pending == NOTHING_PENDING else to_json(pending))


def _json(value: object) -> str | None:
    return None if value is None else to_json(value)
