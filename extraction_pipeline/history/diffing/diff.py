"""Apply one visit's records to the stored ones, and work out the changes.

If Steel is stored at 24.90 and Glass at 39.00, and the visit read only Steel at 19.90, then
`apply_observation` updates the state and returns two changes: Steel's price, and Glass removed.
The modules in `history/writing/` call it, and save what it returns.

The steps are in these modules, in order:

1. `causes.py` notes what comes from the user's edits or from an upgrade.
2. `matching.py` gives each record the key that it is stored under.
3. `updates.py` finds the values that differ.
4. `screening.py` finds the suspicious ones, and `holds.py` keeps those out of the table.
5. `removals.py` decides which missing records are removed.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from sys import intern

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from extraction_pipeline.common.records import Packed, Record, batches_of
from extraction_pipeline.common.values.urls import clean_url, without_parameters
from extraction_pipeline.history.changes import Change, pending_cause_of
from extraction_pipeline.history.diffing.causes import VisitCauses
from extraction_pipeline.history.diffing.editor import TableEditor
from extraction_pipeline.history.diffing.holds import VisitHolds
from extraction_pipeline.history.diffing.identity import changing_parameters, item_part
from extraction_pipeline.history.diffing.matching import match_to_stored
from extraction_pipeline.history.diffing.removals import Removals
from extraction_pipeline.history.diffing.screening import Difference
from extraction_pipeline.history.diffing.updates import updates_of
from extraction_pipeline.history.layout import TableLayout
from extraction_pipeline.history.observations import Observation
from extraction_pipeline.history.state import SourceState, to_json, without_nulls


class DiffResult(Struct, kw_only=True):
    """Hold the changes of one visit, and the table's figures after it."""

    changes: Packed[Change] = msgspec.field(default_factory=lambda: Packed(Change))
    kinds: Counter[str] = msgspec.field(default_factory=Counter)  # the changes, counted by kind
    records: int = 0  # the number of records in the table
    held_removals: int = 0  # the number of missing records that await confirmation
    holds: int = 0  # the number of suspicious changes that await confirmation
    missed_on: set[str] = set()  # the pages where the missing records were last seen


def apply_observation(
    state: SourceState,
    before: TableLayout,
    observation: Observation,
    later: Iterable[Observation] = (),
    *,
    only: Sequence[Record] | None = None,
) -> DiffResult:
    """Apply an observation to the state in place, and return the changes.

    The state is what is stored of the source's records, and the observation is what one visit read.
    `before` is the table's layout at the previous snapshot.

    `later` has the visits that follow, when history is being rewritten. If they confirm a
    suspicious value, it is stored now, but its change is logged by the confirming visit.

    With `only`, just those records are compared. The caller has checked that the others are
    already stored as they were read, and has left them out of the state.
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
        self.stored = state.aspects["record"]
        self.layout = observation.layout
        self.table = TableEditor(state, self.layout.columns)
        compared = observation if only is None else replace(observation, records=only)
        self.left_out = len(observation.records) - len(compared.records)
        self.size_before = len(self.stored) + self.left_out
        self.causes = VisitCauses(self.table, before, observation)
        # `self.matched.observation` has the records to compare, under their stored keys.
        self.matched = match_to_stored(state, compared)
        # `self.observation` has all of the visit's records, for the checks on whole columns. The
        # two are the same object unless `only` is given.
        self.observation = self.matched.observation if only is None else observation
        self.held = VisitHolds(self.table, self.observation, is_first=not self.size_before)
        # `_compare` fills these in one pass, since a pass over a million records takes a second.
        self.differences = Packed[Difference](Difference, columns=len(self.layout.columns))
        self.new_records = Packed[Record](Record, columns=len(self.layout.columns))
        self.read_keys: set[str] = set()
        self.read_without_price: set[str] = set()
        self.traits: dict[str, dict[str, str]] = {}  # by key

    def run(self, later: Iterable[Observation]) -> DiffResult:
        """Hold suspicious values, then apply the updates, additions and removals."""
        # Holds from earlier visits are confirmed or ended first, since that edits stored values.
        self.held.follow_earlier()
        for batch in batches_of(self.matched.observation.records, len(self.layout.columns)):
            self._compare(batch)
        self._ignore_respelled_links()
        self.held.screen(self.differences, self.new_records, self.causes.of_value)
        self._apply_updates()

        removals = Removals(self.table, self.matched.observation, self.read_keys)
        # The user took these records' pages out of the list of URLs, so they are not missing.
        removals.drop_unlisted()
        cause = self.causes.of_added_and_missing(
            len(self.new_records), removals.missing, self.size_before
        )
        # Remove the records under an old `key`, or merged into another, before adding any. A new
        # record may take the key of one of them.
        removals.drop_outdated(self.matched.absorbed)
        for batch in self.new_records.batches():
            added = self.held.new_without_held(batch)
            self.table.add(added, self.causes.of_new_records(added, cause))
        self._store_identities()
        # While a record with a placeholder name is held, it may be any missing one, so none goes.
        missed_on = removals.count_misses(cause, self.size_before, masked=self.held.masks_removals)
        self.held.store(later)
        self._mark_unconfirmed()
        return DiffResult(
            changes=self.causes.with_repairs(self.table.changes, self.observation),
            kinds=self.table.kinds,
            records=len(self.stored) + self.left_out,
            held_removals=len(self.state.aspects["misses"]),
            holds=self.held.count,
            missed_on=missed_on,
        )

    def _compare(self, records: list[Record]) -> None:
        """Sort a batch of the visit's records into new ones and ones that differ."""
        stored, price = self.stored, self.layout.offer_price
        stored_traits = self.state.aspects["traits"]
        self.read_keys.update([record.key for record in records])
        if price:
            self.read_without_price.update([r.key for r in records if price not in r.values])
        for record in records:
            if record.traits and (record.key in stored_traits or any(record.traits.values())):
                self.traits[record.key] = record.traits
        self.new_records.extend([record for record in records if record.key not in stored])
        self.differences.extend(self._differences([r for r in records if r.key in stored]))

    def _differences(self, records: list[Record]) -> Iterator[Difference]:
        """Yield the stored records that may have changed, and note where each one was seen."""
        state = self.state
        # `misses` counts the visits that missed a record. `pending` has the records whose next
        # change may come from an edit of the source or an upgrade, and not from the site.
        pages, misses, pending = (state.aspects[name] for name in ("page", "misses", "pending"))
        for record in records:
            key = record.key
            # Comparing the JSON texts is much quicker than decoding the stored one.
            if key in pending or self.stored[key] != to_json(without_nulls(record.values)):
                known = state.values(key)
                read = self.held.without_held(record).values
                redefined = pending_cause_of(state, key).fields
                updates = updates_of(known, read, self.layout.columns, redefined)
                yield Difference(record, known, updates)
            if pages[key] != record.url:
                state.put("page", key, intern(record.url))
            if key in misses:
                state.put("misses", key, None)

    def _ignore_respelled_links(self) -> None:
        """Discard a link's change if the new link is another way to write the old one."""
        if not (link := self.layout.link_column):
            return
        relinked = {}
        for record, known, updates in self.differences:
            pending = pending_cause_of(self.state, record.key)
            is_edited = link in pending.fields and pending.cause != "upgrade"
            if known and isinstance(known.get(link), str) and updates.get(link) and not is_edited:
                relinked[record.key] = known[link], updates[link]
        if not (respelled := self._respelled(relinked, link)):
            return
        amended = Packed[Difference](Difference, columns=len(self.layout.columns))
        for difference in self.differences:
            if difference.record.key in respelled:
                del difference.updates[link]
            amended.append(difference)
        self.differences = amended

    def _respelled(self, relinked: dict[str, tuple[str, str]], link: str) -> set[str]:
        """Return the keys whose old and new link, given in `relinked`, lead to the same page."""
        records, is_complete = self.observation.records, self.observation.complete
        # A parameter such as a session id changes most of the links at once.
        have_most_changed = len(relinked) > max(1, len(records) / 2)
        changing: set[str] = set()
        if relinked and (have_most_changed or not is_complete):
            # None stands for the rest of the key, since the links alone must stay distinct here.
            table = [(record.values.get(link) or "", None) for record in records]
            changing = changing_parameters(relinked.values(), table)

        def comparable(url: str) -> object:
            # The old link may be on a category's page that failed to load, so ignore its folder.
            return without_parameters(url, changing) if is_complete else item_part(url, changing)

        return {
            key
            for key, (old, new) in relinked.items()
            if comparable(clean_url(old)) == comparable(new)
        }

    def _apply_updates(self) -> None:
        """Log and store the stored records' new values, except those that are held."""
        for record, known, updates in self.differences:
            record = self.held.without_held(record)
            updates = {name: new for name, new in updates.items() if name in record.values}
            if known is not None and updates:
                for name, new in updates.items():
                    cause = self.causes.of_value(record, name)
                    self.table.log_change(record.key, name, known.get(name), new, cause)
                self.table.store(record.key, known | updates)
            self.causes.note_read(record)

    def _store_identities(self) -> None:
        """Store each record's alias, merged keys and traits, without logging them as changes."""
        state, merged = self.state, self.matched.merged
        for key in merged.keys() & self.stored.keys():
            state.put("merged", key, to_json(merged[key]))
        for key, alias in self.matched.aliases.items():
            state.put("alias", key, alias if alias != key else None)
        for key, traits in self.traits.items():
            if key in self.stored and not self.held.is_whole_record_held(key):
                both = msgspec.json.decode(state.aspects["traits"].get(key, "{}")) | traits
                known = {name: text for name, text in sorted(both.items()) if text}
                state.put("traits", key, to_json(known) if known else None)

    def _mark_unconfirmed(self) -> None:
        """Mark the records that this visit did not read, and those whose price it did not.

        The report and `compare` use these marks to tell when a record or its price was last read.
        """
        unseen = self.stored.keys() - self.read_keys
        self.state.mark_only("unseen", unseen)
        unpriced: set[str] = set()
        if price := self.layout.offer_price:
            unpriced = unseen | self.read_without_price | self.held.keys_with_held(price)
        self.state.mark_only("unpriced", unpriced & self.stored.keys())
