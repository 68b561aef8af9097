"""Decide which of the records that a visit did not find leave the table."""

from msgspec.structs import replace

from extraction_pipeline.common.values.urls import clean_url
from extraction_pipeline.history.changes import Cause, pending_cause_of, put_pending
from extraction_pipeline.history.diffing.editor import TableEditor
from extraction_pipeline.history.diffing.identity import UnkeyedRecords
from extraction_pipeline.history.observations import Observation
from extraction_pipeline.history.state import SourceState

# Tell the user's edits to a list of links from changes on the site.
# --------------------------------------------------------------------------------------------------


def unlisted_keys(state: SourceState, observation: Observation, missing: list[str]) -> set[str]:
    """Return the keys of missing records whose page is no longer in the source's list of URLs."""
    if observation.listed is None or not missing:
        return set()
    listed = {*observation.listed.without_records, *(record.url for record in observation.records)}
    listed.update([clean_url(url) for url in observation.listed.without_records])
    pages = state.aspects["page"]
    return {key for key in missing if not listed & {key, pages[key], clean_url(pages[key])}}


def newly_listed_pages(state: SourceState, observation: Observation) -> set[str]:
    """Return the pages that are read for the first time, after the source's first visit."""
    if observation.listed is None or not state.aspects["record"]:
        return set()
    first_read = observation.listed.first_read
    if first_read is None:
        first_read = [record.url for record in observation.records]
    return set(first_read).difference(state.aspects["page"].values()) if first_read else set()


# Decide which of the records that a visit did not find leave the table.
# --------------------------------------------------------------------------------------------------

# If a table of at least this many records loses over half of them, a second visit must confirm it.
GUARDED_SIZE = 10


class Removals:
    """Remove or keep each stored record that a visit neither read nor set aside."""

    def __init__(self, table: TableEditor, observation: Observation, read: set[str]) -> None:
        self._table, self._state, self._observation = table, table.state, observation
        set_aside = set(observation.held_keys)
        for key in set_aside:
            self._state.put("misses", key, None)
        stored = self._state.aspects["record"]
        self.missing = [key for key in stored if key not in read and key not in set_aside]

    def drop_unlisted(self) -> None:
        """Remove the records whose rows have left the source's list of addresses."""
        unlisted = unlisted_keys(self._state, self._observation, self.missing)
        for key in sorted(unlisted):
            self._table.remove(key, "definition")
        self.missing = [key for key in self.missing if key not in unlisted]

    def drop_outdated(self, absorbed: set[str]) -> None:
        """Remove the records that would be duplicates, under an old key or a second address."""
        rekeyed = {key for key in self.missing if pending_cause_of(self._state, key).old_key}
        outdated = {key for key in rekeyed if not self._may_be_set_aside(key)}
        for key in sorted(absorbed | outdated if self._observation.complete else absorbed):
            self._table.remove(key, "definition")
        self.missing = [key for key in self.missing if key not in absorbed and key not in rekeyed]

    def count_misses(self, cause: Cause, known: int, *, masked: bool) -> set[str]:
        """Count a miss for each missing record, and remove those that have missed enough.

        `known` is the table's size before the visit. If `masked`, a record without a real name
        could be any of them. Return the pages where the counted ones were last seen.
        """
        state = self._state
        observation = self._observation
        missing = self._with_evidence()
        needed = observation.confirm_removal
        pages = set[str]()
        unkeyed = UnkeyedRecords(observation.unkeyed, self._table.columns)
        if unkeyed or (known >= GUARDED_SIZE and 2 * len(missing) > known):
            needed = max(needed, 2)
        for key in missing:
            if masked or (unkeyed and unkeyed.could_be(state.values(key))):
                state.put("misses", key, "0")
                continue
            pages.add(state.aspects["page"][key])
            misses = int(state.aspects["misses"].get(key, 0)) + 1
            if misses > 1 and not observation.confirms:
                continue
            pending = pending_cause_of(state, key)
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
        return any(all(part in held for part in parts) for held in self._observation.held_keys)

    def _with_evidence(self) -> list[str]:
        """Return the missing keys whose absence this visit proves.

        An incomplete visit proves it only for a record whose one page no longer exists ("gone").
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
