"""Keep one visit's suspicious values out of the table, and settle those of earlier visits."""

from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from extraction_pipeline.common.records_records import Record
from extraction_pipeline.history.changes import (
    Hold,
    Holds,
    confirmed_by,
    holds_in,
    put_holds,
    update_hold,
)
from extraction_pipeline.history.changes_causes import Cause
from extraction_pipeline.history.diffing.editor import TableEditor
from extraction_pipeline.history.diffing.holding import ChangeScreen, Difference, Suspicion
from extraction_pipeline.history.diffing.identity import match_to_stored
from extraction_pipeline.history.observations import Observation
from extraction_pipeline.history.snapshot import TooManyHolds
from extraction_pipeline.history.sql_moments import time_of


class VisitHolds:
    """Track the changes that are held during one visit. `observation` has all of its records."""

    def __init__(self, table: TableEditor, observation: Observation, *, is_first: bool) -> None:
        self._table, self._observation, self._is_first = table, observation, is_first
        self.holds: Holds = {}
        self._new: Holds = {}  # those that this visit is the first to see

    @property
    def count(self) -> int:
        """Return how many changes are held."""
        return sum(map(len, self.holds.values()))

    @property
    def masks_removals(self) -> bool:
        """Return True if a record without a real name is held, which could be any known one."""
        return any(hold.masks_removals for holds in self.holds.values() for hold in holds)

    def follow_earlier(self) -> None:
        """Keep, confirm or end each hold of an earlier visit."""
        table = self._table
        if not (earlier := holds_in(table.state)):
            return
        read = {each.key: each.values for each in self._observation.records if each.key in earlier}
        for key, holds in earlier.items():
            table.state.put("held", key, None)
            for hold in holds:
                after = update_hold(hold, key, read.get(key), self._observation)
                if after is None:
                    if hold.stored:
                        table.amend(key, {name: old for name, old, _ in hold.changes})
                elif after.is_confirmed:
                    table.amend(key, {name: new for name, _, new in hold.changes})
                    for name, old, new in hold.changes:
                        table.log_change(key, name, old, new, hold.cause, time_of(hold.since))
                else:
                    self.holds.setdefault(key, []).append(after)

    def screen(
        self, differences: Sequence[Difference], cause_of: Callable[[Record, str], Cause]
    ) -> None:
        """Hold what is suspicious. Raise TooManyHolds if that passes the limit."""
        options, count = self._observation.holding, self.count
        if not (options and differences):
            return
        screening = ChangeScreen(self._observation, options, differences)
        for difference in screening.suspects():
            key = difference.record.key
            for name, suspicion in screening.suspicions(difference):
                ruling = self._observation.rulings.get(key, {}).get(name)
                cause = cause_of(difference.record, name)
                # A mended reading may well differ tenfold from the wrong one.
                if ruling == "accept" or (cause != "site" and suspicion.kind != "placeholder"):
                    continue
                hold = self._hold(difference, name, suspicion)
                if ruling:
                    hold = replace(hold, dropped=True, masks_removals=False)
                elif suspicion.kind == "implausible":
                    hold = replace(hold, awaited=options.visits)
                self._new.setdefault(key, []).append(hold)
                self.holds.setdefault(key, []).append(hold)
                if options.most is not None and (count := count + 1) > options.most:
                    raise TooManyHolds(name, suspicion.why)

    def without_held(self, record: Record) -> Record:
        """Return the record without the values that are held."""
        if not (holds := self.holds.get(record.key)):
            return record
        if any(hold.whole for hold in holds):
            return replace(record, values={})
        held = {hold.field for hold in holds}
        columns = self._table.columns
        # A former price is told by the price beside it, so it is no surer than that.
        if self._observation.layout.price_column in held:
            held |= {name for name, column in columns.items() if column.datatype.is_money}
        values = {
            name: value
            for name, value in record.values.items()
            if name in columns and columns[name].field not in held
        }
        return replace(record, values=values)

    def store(self, later: Iterable[Observation]) -> None:
        """Store the holds, and apply now the new ones that the `later` visits confirm."""
        state = self._table.state
        confirmed = confirmed_by(
            (match_to_stored(state, each).observation for each in later), self._new
        )
        for key, holds in self.holds.items():
            for number, hold in enumerate(holds):
                if (key, hold.field) in confirmed:
                    self._table.amend(key, {name: value for name, _, value in hold.changes})
                    holds[number] = replace(hold, stored=True)
            put_holds(state, key, holds)

    def _hold(self, difference: Difference, name: str, suspicion: Suspicion) -> Hold:
        (record, known, updates), columns = difference, self._table.columns
        own = [each for each in updates if each != name and columns[each].field == name]
        evidence = record.evidence.get(name)
        return Hold(
            suspicion.kind,
            suspicion.why,
            [(each, (known or {}).get(each), updates[each]) for each in (name, *own)],
            since=self._observation.position,
            declaration=columns[name].declaration,
            url=(evidence and evidence.url) or record.url,
            snippet=evidence.snippet if evidence else "",
            cause="repair" if name in self._observation.repaired else "site",
            whole=suspicion.whole,
            masks_removals=suspicion.whole and known is None and not self._is_first,
        )
