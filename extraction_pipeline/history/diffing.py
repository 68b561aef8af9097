"""Apply one visit's observation to a source's state, and work out the changes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from sys import intern

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from extraction_pipeline.history.addresses import changing_parameters, item_part
from extraction_pipeline.history.causes import (
    NOTHING_PENDING,
    Cause,
    Change,
    Pending,
    attributed_to_repairs,
    pending_of,
    redefinition,
)
from extraction_pipeline.history.comparing import carried, restates_currency, same, without_nulls
from extraction_pipeline.history.holds import (
    Hold,
    Holds,
    confirmed_by,
    followed,
    holds_in,
    put_holds,
)
from extraction_pipeline.history.identity import identify
from extraction_pipeline.history.last_seen import mark_unpriced, mark_unseen
from extraction_pipeline.history.layout import TableLayout
from extraction_pipeline.history.list_edits import newly_listed_pages, unlisted_keys
from extraction_pipeline.history.moments import time_of
from extraction_pipeline.history.observations import Observation
from extraction_pipeline.history.snapshot import TooManyHolds
from extraction_pipeline.history.state import ASPECTS, SourceState, to_json, with_and_without_nulls
from extraction_pipeline.history.suspicion import Difference, Screening, Suspicion
from extraction_pipeline.history.unkeyed import Unkeyed
from extraction_pipeline.packed_records import Packed
from extraction_pipeline.records import Record, Values
from extraction_pipeline.values.urls import bare_url, clean_url, without_parameters

# In a table of this size or more, the loss of over half the records takes a second visit to prove.
GUARDED_SIZE = 10


class DiffResult(Struct):
    """Hold the changes of one visit, and the table's figures after it."""

    changes: Packed[Change]
    kinds: Counter[str]  # how many changes there are of each
    records: int
    held_removals: int
    holds: int  # how many changes are held
    missed_on: set[str]  # the pages where the records that it counts as missing were last seen


def advance(
    state: SourceState,
    before: TableLayout,
    observation: Observation,
    later: Iterable[Observation] = (),
    *,
    only: Sequence[Record] | None = None,
) -> DiffResult:
    """Apply an observation to the state in place, and return the changes.

    `before` is the layout of the snapshot that the state stems from.

    A suspicious value that the `later` visits confirm enters the record now, and the change log
    with the visit that confirms it.

    With `only`, the observation's other records are stored just as they were read, and the state
    leaves them out.
    """
    return _VisitDiff(state, before, observation, only).run(later)


class _VisitDiff:
    """Compare one observation with the stored records, updating the state as it goes."""

    def __init__(
        self,
        state: SourceState,
        before: TableLayout,
        observation: Observation,
        only: Sequence[Record] | None,
    ) -> None:
        self.state = state
        self.records = state.aspects["record"]
        self.observation = observation if only is None else replace(observation, records=only)
        self._all_read = observation.records
        self._left_out = len(observation.records) - len(self.observation.records)
        self.known = len(self.records) + self._left_out  # the table's size before the visit
        self.columns = observation.layout.columns
        self._nulls: Values = dict.fromkeys(self.columns)
        self.former_key = tuple(before.key)
        self.edited = redefinition(before, observation.layout)
        self.changes = Packed[Change](Change, columns=len(self.columns))
        self.holds: Holds = {}
        self.missed_on: set[str] = set()
        # One pass over the records fills these, as a pass over a long table takes a second.
        self._read: set[str] = set()
        self._unpriced: set[str] = set()
        self._traits: dict[str, dict[str, str]] = {}

    @property
    def _with_all_records(self) -> Observation:
        """Return the observation with the records that need no comparing too."""
        if self._left_out:
            return replace(self.observation, records=self._all_read)
        return self.observation

    def run(self, later: Iterable[Observation]) -> DiffResult:
        """Match the records, hold suspicious values, then apply updates, additions and removals."""
        self._apply_definition()
        overlooked = self._apply_rereading()
        self.observation, aliases, merged, absorbed = identify(self.state, self.observation)
        self._follow_holds()
        newly_listed = newly_listed_pages(self.state, self.observation)
        differences = Packed[Difference](Difference, self._differences(), len(self.columns))
        differences = self._without_changing_parameters(differences)
        new_holds = self._screen(differences)
        fresh = Packed[Record](Record, self._apply_updates(differences), len(self.columns))
        missing = self._drop_unlisted(self._missing())
        cause = self._cause_of_turnover(len(fresh), missing)
        missing = self._drop_outdated(missing, absorbed)
        for batch in fresh.batches():
            self._add(batch, cause, overlooked, newly_listed)
        for key in merged.keys() & self.records.keys():
            self.state.put("merged", key, to_json(merged[key]))
        self._keep_traits()
        for key, alias in aliases.items():
            self.state.put("alias", key, alias if alias != key else None)
        if not self.observation.window:
            self._count_misses(self._with_evidence(missing), cause)
        if self.observation.repaired:
            attributed = attributed_to_repairs(self.changes, self._with_all_records)
            self.changes = Packed(Change, attributed, len(self.columns))
        self._keep_holds(new_holds, later)
        mark_unseen(self.state, self._read)
        mark_unpriced(self.state, self.observation.layout.offer_price, self._unpriced, self.holds)
        return DiffResult(
            self.changes,
            Counter(map(attrgetter("kind"), self.changes)),
            len(self.records) + self._left_out,
            len(self.state.aspects["misses"]),
            sum(map(len, self.holds.values())),
            self.missed_on,
        )

    def _keep_traits(self) -> None:
        """Store the records' traits. They are in no table, so a new one is not a change."""
        stored = self.state.aspects["traits"]
        for key, traits in self._traits.items():
            if key in self.records and not any(hold.whole for hold in self.holds.get(key, ())):
                merged = msgspec.json.decode(stored.get(key, "{}")) | traits
                known = {name: text for name, text in sorted(merged.items()) if text}
                self.state.put("traits", key, to_json(known) if known else None)

    def _follow_holds(self) -> None:
        """Keep, confirm or end each hold of an earlier visit."""
        if not (earlier := holds_in(self.state)):
            return
        read = {each.key: each.values for each in self.observation.records if each.key in earlier}
        for key, holds in earlier.items():
            self.state.put("held", key, None)
            for hold in holds:
                after = followed(hold, key, read.get(key), self.observation)
                if after is None:
                    if hold.stored:
                        self._amend(key, {name: old for name, old, _ in hold.changes})
                elif after.is_confirmed:
                    self._amend(key, {name: new for name, _, new in hold.changes})
                    seen = time_of(hold.since)
                    self.changes.extend(
                        Change(key, "changed", name, _json(old), _json(new), hold.cause, seen)
                        for name, old, new in hold.changes
                    )
                else:
                    self.holds.setdefault(key, []).append(after)

    def _screen(self, differences: Sequence[Difference]) -> Holds:
        """Hold what is suspicious, and return those holds."""
        options, found = self.observation.holding, Holds()
        if not (options and differences):
            return found
        screening = Screening(self._with_all_records, options, differences)
        count = sum(map(len, self.holds.values()))
        for difference in screening.suspects():
            key = difference.record.key
            for name, suspicion in screening.suspicions(difference):
                ruling = self.observation.rulings.get(key, {}).get(name)
                cause = self._cause(difference.record, name)
                # A mended reading may well differ tenfold from the wrong one.
                if ruling == "accept" or (cause != "site" and suspicion.kind != "placeholder"):
                    continue
                hold = self._hold(difference, name, suspicion)
                if ruling:
                    hold = replace(hold, dropped=True, masks_removals=False)
                elif suspicion.kind == "implausible":
                    hold = replace(hold, awaited=options.visits)
                found.setdefault(key, []).append(hold)
                self.holds.setdefault(key, []).append(hold)
                if options.most and (count := count + 1) > options.most:
                    raise TooManyHolds(options.most, name, suspicion.why)
        return found

    def _hold(self, difference: Difference, name: str, suspicion: Suspicion) -> Hold:
        record, known, updates = difference
        own = [each for each in updates if each != name and self.columns[each].field == name]
        evidence = record.evidence.get(name)
        return Hold(
            suspicion.kind,
            suspicion.why,
            [(each, (known or {}).get(each), updates[each]) for each in (name, *own)],
            since=self.observation.position,
            declaration=self.columns[name].declaration,
            url=(evidence and evidence.url) or record.url,
            snippet=evidence.snippet if evidence else "",
            cause="repair" if name in self.observation.repaired else "site",
            whole=suspicion.whole,
            masks_removals=suspicion.whole and known is None and bool(self.known),
        )

    def _without_held(self, record: Record) -> Record:
        """Return the record without the values that are held."""
        if not (holds := self.holds.get(record.key)):
            return record
        if any(hold.whole for hold in holds):
            return replace(record, values={})
        held = {hold.field for hold in holds}
        # A former price is told by the price beside it, so it is no surer than that.
        if self.observation.layout.price_column in held:
            held |= {name for name, column in self.columns.items() if column.datatype.is_money}
        values = {
            name: value
            for name, value in record.values.items()
            if name in self.columns and self.columns[name].field not in held
        }
        return replace(record, values=values)

    def _keep_holds(self, new: Holds, later: Iterable[Observation]) -> None:
        """Store the holds, and apply now the new ones that the `later` visits confirm."""
        confirmed = confirmed_by((identify(self.state, each).observation for each in later), new)
        for key, holds in self.holds.items():
            for number, hold in enumerate(holds):
                if (key, hold.field) in confirmed:
                    self._amend(key, {name: value for name, _, value in hold.changes})
                    holds[number] = replace(hold, stored=True)
            put_holds(self.state, key, holds)

    def _apply_definition(self) -> None:
        """Note on every record what the user edited, and drop the values of removed columns."""
        edited = self.edited
        if not (edited.dropped or edited.fields or edited.scope):
            return
        for key in list(self.records):
            if edited.dropped:
                self._store(key, self.state.values(key))
            pending = self._pending(key)
            fields = tuple(sorted({*pending.fields, *edited.fields} - edited.dropped))
            removal = "definition" if edited.scope else pending.removal
            pending = replace(pending, fields=fields, removal=removal)
            if edited.key and not pending.old_key:
                pending = replace(pending, old_key=True, former_key=self.former_key)
            self._set_pending(key, pending)

    def _apply_rereading(self) -> dict[str, Cause]:
        """Note where the table differs from its own pages as they are read today.

        Return the records that were on those pages and are not in the table, by their bare keys.
        """
        if not (again := self.observation.rereading):
            return {}
        earlier = replace(self.observation, records=again.records, merged=again.merged)
        earlier = identify(self.state, earlier, readdress=again.cause == "definition").observation
        overlooked: dict[str, Cause] = {}
        held = self.state.aspects["held"]  # these differ from their pages for another reason
        for record in (record for record in earlier.records if record.key not in held):
            if record.key not in self.records:
                overlooked[bare_url(record.key)] = again.cause
            elif misread := self._difference(record, self.state.values(record.key)).updates:
                pending = self._pending(record.key)
                is_edited = pending.fields and again.cause != "upgrade"
                cause = pending.cause if is_edited else again.cause
                fields = tuple(sorted({*pending.fields, *misread}))
                self._set_pending(record.key, replace(pending, fields=fields, cause=cause))
        seen = {record.key for record in earlier.records}.union(self.state.aspects["misses"])
        for key in self.records.keys() - seen if again.complete else ():
            pending = self._pending(key)
            removal = again.cause if pending.removal == "site" else pending.removal
            self._set_pending(key, replace(pending, removal=removal, cause=removal, misread=True))
        return overlooked

    def _differences(self) -> Iterator[Difference]:
        """Yield the new and possibly changed records, and note where each known one was seen."""
        aspects, price = self.state.aspects, self.observation.layout.offer_price
        records, pages, misses = self.records, aspects["page"], aspects["misses"]
        pending, traits = aspects["pending"], aspects["traits"]
        for record in self.observation.records:
            self._read.add(key := record.key)
            if price and price not in record.values:
                self._unpriced.add(key)
            if record.traits and (key in traits or any(record.traits.values())):
                self._traits[key] = record.traits
            stored = records.get(key)
            if stored is None:
                yield self._difference(record, None)
                continue
            if key in pending or stored != to_json(without_nulls(record.values)):
                yield self._difference(record, self.state.values(key))
            if pages[key] != record.url:
                self.state.put("page", key, intern(record.url))
            if key in misses:
                self.state.put("misses", key, None)

    def _difference(self, record: Record, known: Values | None) -> Difference:
        """Work out which of a record's values differ from the `known` ones."""
        values = (self._without_held(record) if self.holds else record).values
        if known is None:
            if not values.keys() <= self.columns.keys():
                values = {name: value for name, value in values.items() if name in self.columns}
            return Difference(record, None, values)
        pending = self._pending(record.key)
        updates = {}
        for name, new in values.items():
            old = known.get(name)
            if name not in self.columns or same(old, new):
                continue
            redefined = name in pending.fields
            if not redefined and restates_currency(name, old, values):
                continue
            if not redefined and same(old, new := carried(old, new, self.columns[name])):
                continue
            updates[name] = new
        return Difference(record, known, updates)

    def _without_changing_parameters(self, differences: Packed[Difference]) -> Packed[Difference]:
        """Discard a link's change if only its tracking parameters differ."""
        if not (link := self.observation.layout.link_column):
            return differences
        relinked = {
            record.key: (known[link], updates[link])
            for record, known, updates in differences
            if known and isinstance(known.get(link), str) and updates.get(link)
            if link not in self._pending(record.key).fields
            or self._pending(record.key).cause == "upgrade"
        }
        changing: set[str] = set()
        read = self._with_all_records.records
        if len(relinked) > 1 and 2 * len(relinked) > len(read):
            table = [(record.values.get(link) or "", None) for record in read]
            changing = changing_parameters(relinked.values(), table)
        unmoved = {
            key
            for key, (old, new) in relinked.items()
            if without_parameters(clean_url(old), changing) == without_parameters(new, changing)
            # The category that has the stored link may be the page that failed.
            or (not self.observation.complete and item_part(old) == item_part(new))
        }

        def amended(difference: Difference) -> Difference:
            if difference.record.key in unmoved:
                del difference.updates[link]
            return difference

        if not unmoved:
            return differences
        return Packed(Difference, map(amended, differences), len(self.columns))

    def _apply_updates(self, differences: Iterable[Difference]) -> Iterator[Record]:
        """Store the changes of the known records, and yield the records that are new."""
        for difference in differences:
            record = self._without_held(difference.record) if self.holds else difference.record
            if difference.known is not None:
                self._update(record, difference)
            elif record.values or not difference.record.values:
                yield record

    def _update(self, record: Record, difference: Difference) -> None:
        """Log and store a known record's changes.

        `record` has only the values that are not held.
        """
        key, known = record.key, difference.known or {}
        updates = {name: new for name, new in difference.updates.items() if name in record.values}
        for name, new in updates.items():
            old, cause = _json(known.get(name)), self._cause(record, name)
            self.changes.append(Change(key, "changed", name, old, _json(new), cause))
        if updates:
            self._store(key, known | updates)
        if (pending := self._pending(key)) is not NOTHING_PENDING:
            unread = tuple(name for name in pending.fields if name not in record.values)
            self._set_pending(
                key, Pending(unread, cause=pending.cause) if unread else NOTHING_PENDING
            )

    def _cause(self, record: Record, name: str) -> Cause:
        """Return the cause of a new value in this column."""
        if self.observation.correction:
            return "correction"
        if self.columns[name].listed:
            return "definition"
        evidence = record.evidence.get(self.columns[name].field)
        reprompted = self.edited.prompt and evidence is not None and evidence.method == "model"
        pending = self._pending(record.key)
        if name in pending.fields or pending.misread:
            return pending.cause
        return "definition" if reprompted else "site"

    def _missing(self) -> list[str]:
        """Return the stored keys that the visit neither read nor set aside."""
        set_aside = set(self.observation.held_keys)
        for key in set_aside:
            self.state.put("misses", key, None)
        return [key for key in self.records if key not in self._read and key not in set_aside]

    def _drop_unlisted(self, missing: list[str]) -> list[str]:
        """Remove the records whose rows have left the list, and return the other keys."""
        unlisted = unlisted_keys(self.state, self.observation, missing)
        for key in sorted(unlisted):
            self._remove(key, "definition")
        return [key for key in missing if key not in unlisted]

    def _cause_of_turnover(self, added: int, missing: list[str]) -> Cause:
        """Return the cause of this visit's added and missing records."""
        if self.observation.correction:
            return "correction"
        if self.edited.scope:
            return "definition"
        if self.observation.complete and any(self._pending(key).old_key for key in missing):
            return "definition"
        kept = len(self._with_all_records.records) - added
        if self.observation.repaired and self.known and kept < max(added, len(missing)):
            return "repair"
        return "site"

    def _drop_outdated(self, missing: list[str], absorbed: set[str]) -> list[str]:
        """Remove what the table would hold twice. Return the keys that are still missing."""
        rekeyed = {key for key in missing if self._pending(key).old_key}
        outdated = {key for key in rekeyed if not self._may_be_set_aside(key)}
        for key in sorted(absorbed | outdated if self.observation.complete else absorbed):
            self._remove(key, "definition")
        return [key for key in missing if key in self.records and key not in rekeyed]

    def _may_be_set_aside(self, key: str) -> bool:
        """Return True if a record's new key may be one that the visit set aside as a duplicate."""
        values = self.state.values(key)
        parts = [
            str(self.columns[name].datatype.identity(value) if isinstance(value, str) else value)
            for name in self.observation.layout.key
            if (value := values.get(name)) is not None
        ]
        return any(all(part in held for part in parts) for held in self.observation.held_keys)

    def _with_evidence(self, missing: list[str]) -> list[str]:
        """Return the missing keys that this visit is evidence for.

        An incomplete visit speaks only for the records whose own and only page is gone.
        """
        if self.observation.complete:
            return missing
        gone, aspects = set(self.observation.gone_pages), self.state.aspects
        return [k for k in missing if aspects["page"][k] in gone and k not in aspects["merged"]]

    def _count_misses(self, missing: list[str], cause: Cause) -> None:
        """Count a miss for each missing record, and remove those that have missed enough."""
        needed = self.observation.confirm_removal
        unkeyed = Unkeyed(self.observation.unkeyed, self.columns)
        if unkeyed or (self.known >= GUARDED_SIZE and 2 * len(missing) > self.known):
            needed = max(needed, 2)
        masked = any(hold.masks_removals for holds in self.holds.values() for hold in holds)
        for key in missing:
            if masked or (unkeyed and unkeyed.could_be(self.state.values(key))):
                self.state.put("misses", key, "0")
                continue
            self.missed_on.add(self.state.aspects["page"][key])
            misses = int(self.state.aspects["misses"].get(key, 0)) + 1
            if misses > 1 and not self.observation.confirms:
                continue
            pending = self._pending(key)
            if misses == 1 and pending.removal == "site":
                pending = replace(pending, removal=cause)
            if misses >= needed:
                self._remove(key, pending.removal)
            else:
                self.state.put("misses", key, str(misses))
                self._set_pending(key, pending)

    def _add(
        self,
        records: list[Record],
        cause: Cause,
        overlooked: dict[str, Cause],
        newly_listed: set[str],
    ) -> None:
        """Store and log new records. Their cause is `cause`, unless their key or page has one."""
        wholes = [self._whole(record.values) for record in records]
        nested = any(column.datatype.is_nested for column in self.columns.values())
        texts, stored = with_and_without_nulls(wholes, nested)
        keys = [record.key for record in records]
        self.state.add_all("record", dict(zip(keys, stored, strict=True)))
        self.state.add_all("page", {record.key: intern(record.url) for record in records})
        causes = (overlooked.get(bare_url(key), cause) if overlooked else cause for key in keys)
        self.changes.extend(
            Change(
                each.key,
                "added",
                None,
                None,
                text,
                "definition" if each.url in newly_listed else own,
            )
            for each, text, own in zip(records, texts, causes, strict=True)
        )

    def _remove(self, key: str, cause: Cause) -> None:
        old = to_json(self._whole(self.state.values(key)))
        self.changes.append(Change(key, "removed", None, old, None, cause))
        for aspect in ASPECTS:
            self.state.put(aspect, key, None)

    def _whole(self, values: Values) -> Values:
        """Return the values with exactly the table's columns, None where one is absent."""
        if len(whole := self._nulls | values) == len(self._nulls):
            return whole
        return {name: values.get(name) for name in self.columns}

    def _store(self, key: str, values: Values) -> None:
        self.state.put("record", key, to_json(without_nulls(self._whole(values))))

    def _amend(self, key: str, values: Values) -> None:
        self._store(key, self.state.values(key) | values)

    def _pending(self, key: str) -> Pending:
        return pending_of(self.state, key)

    def _set_pending(self, key: str, pending: Pending) -> None:
        text = None if pending == NOTHING_PENDING else intern(to_json(pending))
        self.state.put("pending", key, text)


def _json(value: object) -> str | None:
    return None if value is None else to_json(value)
