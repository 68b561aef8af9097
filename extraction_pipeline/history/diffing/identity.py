"""Find the stored record behind a key that is new.

A record keeps the key that it was first stored under, so its history is never split.
"""

import json
from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from itertools import count, product
from typing import NamedTuple

from msgspec.structs import replace

from extraction_pipeline.common.records import RecordMap, packed_if_long
from extraction_pipeline.common.records_records import LINK_NAMES, Record
from extraction_pipeline.common.values.urls import bare_url, clean_url, without_parameters
from extraction_pipeline.history.changes_causes import pending_cause_of
from extraction_pipeline.history.diffing.identity_addresses import (
    changing_parameters,
    differing_columns,
    identity_of,
    key_beside_address,
    product_identifiers,
)
from extraction_pipeline.history.diffing.identity_entries import entry_identifiers, is_another_entry
from extraction_pipeline.history.observations import Observation
from extraction_pipeline.history.state import SourceState

Marks = Callable[[Record], Iterable[Hashable]]
Pair = tuple[Record, Record]  # as stored, and as read


class MatchedObservation(NamedTuple):
    """Hold an observation whose records have been matched to the stored ones."""

    observation: Observation  # under the stored keys
    aliases: dict[str, str]  # maps a stored key to the different key that it is now read as
    merged: dict[str, list[str]]  # by stored key, all the keys that a record stands under
    absorbed: set[str]  # stored keys that turn out to be further addresses of another record


def match_to_stored(
    state: SourceState, observation: Observation, *, readdress: bool = False
) -> MatchedObservation:
    """Give each of a visit's records the key that it is stored under.

    A link that differs only in tracking parts keeps its stored form, unless `readdress` is set.
    """
    stored, aspects = state.aspects["record"], state.aspects
    is_plain = not (aspects["alias"] or aspects["pending"] or observation.merged)
    is_plain = is_plain and not (observation.window and stored)
    if is_plain and (not stored or all(record.key in stored for record in observation.records)):
        return MatchedObservation(observation, {}, {}, set())
    return _Matching(state, observation, readdress).run()


class _Matching:
    """Pair the records with unknown keys (`fresh`) with stored ones that are `missing`."""

    def __init__(self, state: SourceState, observation: Observation, readdress: bool) -> None:
        self.state = state
        self.observation = observation
        self.readdress = readdress
        self.layout = observation.layout
        self.link = self.layout.link_column
        self.by_alias = {alias: key for key, alias in state.aspects["alias"].items()}
        self.outdated = {
            key for key in state.aspects["pending"] if pending_cause_of(state, key).old_key
        }
        self.seen: set[str] = set()  # the stored keys that were matched by key or alias
        # By the key as read, under the stored key. It lacks those that simply match as they are.
        self.matched = RecordMap()
        self.aliases: dict[str, str] = {}
        self.fresh = RecordMap()
        self.missing: dict[str, None] = {}  # their keys, in order

    def run(self) -> MatchedObservation:
        """Try each way of matching, and return the observation under stored keys."""
        observation, stored = self.observation, self.state.aspects["record"]
        absorbed = self._match_by_key()
        held = [self._stored_key(key) or key for key in observation.held_keys]
        if self.fresh:
            self.seen.update(held, absorbed)
            self.missing = dict.fromkeys(key for key in stored if key not in self.seen)
            self._match_after_edits()
            self._match_respelled()
        if self.fresh and self.missing and self.layout.is_keyed_by_address:
            self._match_by_address()
        lagging = (
            self._known_duplicate_keys() if self.fresh and observation.merges_addresses else ()
        )
        self._number_taken_keys()
        records = observation.records
        if self.matched or lagging:
            kept = (each for each in records if each.key not in lagging)
            records = packed_if_long(self.matched.get(each.key, each) for each in kept)
        identified = replace(observation, records=records, held_keys=held)
        merged = {
            self.matched[key].key if key in self.matched else key: sorted([key, *further])
            for key, further in observation.merged.items()
        }
        return MatchedObservation(identified, self.aliases, merged, absorbed)

    def _number_taken_keys(self) -> None:
        """Give a new record another key if its own was kept from a time of other keys."""
        stored = self.state.aspects["record"]
        clashing = [
            key
            for key in self.fresh
            if key in stored and not (key in self.missing and key in self.outdated)
        ]
        taken = {record.key for record in self.observation.records} if clashing else set()
        for key in clashing:
            numbered = (f"{key} ({number})" for number in count(2))
            free = next(each for each in numbered if each not in stored and each not in taken)
            self.matched[key], self.aliases[free] = replace(self.fresh[key], key=free), key

    def _match_by_key(self) -> set[str]:
        """Match records by key or alias, and return the stored keys that merged into others."""
        absorbed = set()
        once_merged = self.state.aspects["merged"]
        for record in self.observation.records:
            further = self.observation.merged.get(record.key, {})
            known = [key for each in (record.key, *further) if (key := self._stored_key(each))]
            if not known or self._reuses_link(known[0], record):
                self.fresh[record.key] = record
                continue
            self.seen.add(known[0])
            if further:
                old = self.state.record(known[0])
                is_still_there = self._address(old) in further.values()
                self._match(old, record, keeps_link=is_still_there or not self.observation.complete)
                absorbed.update(known[1:])
            elif known[0] != record.key or known[0] in once_merged:
                self.matched[record.key] = replace(record, key=known[0])
        return absorbed

    def _reuses_link(self, key: str, record: Record) -> bool:
        is_window = self.observation.window
        return is_window and is_another_entry(self.layout, self.state.record(key), record)

    def _match_respelled(self) -> None:
        """Pair the records that are the same though their keys are spelt otherwise."""
        if not (self.missing and self.layout.key):
            return
        if not self.observation.window:
            # A code's key shows its case only while another code differs from it in case alone.
            names = self.layout.key
            self._rekey(self._pairs(lambda each: [str([each.values.get(name) for name in names])]))
            return
        for old, new in self._pairs(lambda each: entry_identifiers(self.layout, each)):
            if new.key in self.fresh and old.key in self.missing:
                ids = {
                    name: old.values.get(name) for name in self.layout.key if name not in LINK_NAMES
                }
                self._match(old, replace(new, values=new.values | ids), keeps_link=False)

    def _stored_key(self, read: str) -> str | None:
        aspects = self.state.aspects
        is_own = read in aspects["record"] and read not in aspects["alias"]
        key = self.by_alias.get(read) or (read if is_own else None)
        return None if key in self.outdated else key

    def _match_after_edits(self) -> None:
        """Pair the records whose key is made of other fields than before, or is read otherwise."""
        pendings = {key: pending_cause_of(self.state, key) for key in self.missing}
        if formers := {pendings[key].former_key for key in self.outdated.intersection(pendings)}:
            for names in (self.layout.key, *sorted(formers)):
                self._rekey(self._pairs(self._values_of(names), self.outdated))
        misread = {
            key
            for key, pending in pendings.items()
            if self.observation.correction
            or pending.misread
            or not self.layout.key.keys().isdisjoint(pending.fields)
        }
        others = [name for name in self.layout.declared if name not in self.layout.key]
        for name in (*self.layout.code_columns, self.link, self.layout.name_column):
            if misread and name in others:
                self._rekey(self._pairs(self._values_of([name]), misread))
        if misread and others:
            same_page, same_values = self._values_of(()), self._values_of(others)
            pairs = self._pairs(lambda each: product(same_page(each), same_values(each)), misread)
            self._rekey(pairs)

    def _match_by_address(self) -> None:
        """Pair the records whose addresses are spelt differently or have changing parameters."""
        layout, address = self.layout, self._address

        def rest(record: Record) -> Hashable:
            return key_beside_address(layout, record.values)

        def named(form: Callable[[str], str], names: list[str]) -> Marks:
            return lambda each: [
                (form(address(each)), rest(each), identity_of(layout, each.values, names))
            ]

        name = [layout.name_column] if layout.name_column else []
        others = [each for each in layout.declared if each != self.link]

        def spellings(record: Record) -> list[Hashable]:
            """Mark a record by its address, and a stored one also by its cleaned address.

            An earlier release kept tracking parts that are dropped now.
            """
            url, key = address(record), record.key
            is_stored = key in self.missing and self.state.record(key) == record
            forms = {url, clean_url(url) if is_stored else url}
            return [(form, rest(record)) for form in sorted(forms)]

        for marks in (spellings, named(bare_url, name or others)):
            self._readdress(self._pairs(marks))
        alike = [
            (address(old), address(new))
            for names in (name or others, others)
            for old, new in self._pairs(named(lambda url: url.partition("?")[0], names))
        ]
        if alike:
            tables = (
                map(self.state.record, self.state.aspects["record"]),
                self.observation.records,
            )
            changing = changing_parameters(
                alike, *([(address(each), rest(each)) for each in table] for table in tables)
            )
            self._readdress(self._pairs(named(lambda url: without_parameters(url, changing), [])))
        if self.observation.merges_addresses:
            self._match_moved()

    def _match_moved(self) -> None:
        """Pair the records of a product that has moved to another address."""
        layout, merged = self.layout, self.state.aspects["merged"]
        keeps_link = not self.observation.complete  # the old address may be on a page that failed
        for old, new in self._pairs(
            lambda each: json.loads(merged.get(each.key, "[]")) or [each.key]
        ):
            self._match(old, new, keeps_link=keeps_link)
        for old, new in self._pairs(
            lambda each: product_identifiers(layout, each.values, self._address(each))
        ):
            if self._is_described_alike(old, new) or self._has_one_code_and_price(old, new):
                self._match(old, new, keeps_link=keeps_link)

    def _has_one_code_and_price(self, one: Record, other: Record) -> bool:
        """Return True if both agree, whatever else moved with the address, such as the picture."""
        names = [*self.layout.code_columns, self.layout.price_column or ""]
        has_code = any(one.values.get(name) for name in self.layout.code_columns)
        return has_code and all(one.values.get(name) == other.values.get(name) for name in names)

    def _known_duplicate_keys(self) -> set[str]:
        """Return the new keys that are known further addresses of a matched record.

        A cache can show another price at such an address for a while.
        """
        merged = self.state.aspects["merged"]
        return {
            key
            for record in self.matched.values()
            if record.key in merged and self.observation.merged.get(record.key) != {}
            for key in json.loads(merged[record.key])
            if key in self.fresh and self._is_described_alike(record, self.fresh[key])
        }

    def _is_described_alike(self, one: Record, other: Record) -> bool:
        """Return True if no text or URL field differs. Price and stock may."""
        names = differing_columns(self.layout, one.values, other.values)
        types = (self.layout.columns[name].datatype for name in names)
        return not any(each.is_text or each.is_address for each in types)

    def _pairs(self, marks: Marks, among: set[str] | None = None) -> Iterator[Pair]:
        """Pair the missing and new records that share a mark with each other and no third."""
        missing = (key for key in self.missing if among is None or key in among)
        old_keys = _sole_owners(map(self.state.record, missing), marks)
        new_keys = _sole_owners(self.fresh.values(), marks, old_keys) if old_keys else {}
        pairs = {old: new for mark, old in old_keys.items() if old and (new := new_keys.get(mark))}
        for new, old in {new: old for old, new in pairs.items()}.items():
            yield self.state.record(old), self.fresh[new]

    def _values_of(self, names: Iterable[str]) -> Marks:
        """Return a function that marks a record by these columns, or with none by its page."""
        chosen = list(names)
        if not chosen:
            return lambda record: [bare_url(record.url)]
        return lambda record: filter(None, [identity_of(self.layout, record.values, chosen)])

    def _rekey(self, pairs: Iterable[Pair]) -> None:
        for old, new in pairs:
            self._match(old, new, keeps_link=False)
            self.aliases[old.key] = new.key

    def _readdress(self, pairs: Iterable[Pair]) -> None:
        for old, new in pairs:
            is_redefined = self.link in pending_cause_of(self.state, old.key).fields
            self._match(old, new, keeps_link=not (self.readdress or is_redefined))

    def _match(self, old: Record, new: Record, *, keeps_link: bool) -> None:
        self.missing.pop(old.key, None)
        self.fresh.pop(new.key, None)
        values = new.values
        if keeps_link and self.link and old.values.get(self.link):
            values = values | {self.link: old.values[self.link]}
        self.matched[new.key] = replace(new, key=old.key, values=values)

    def _address(self, record: Record) -> str:
        return self.layout.address_of(record)


def _sole_owners(
    records: Iterable[Record], marks: Marks, wanted: Container[Hashable] | None = None
) -> dict[Hashable, str | None]:
    """Map each mark to the key of the one record that has it, or to None if several do."""
    owners: dict[Hashable, str | None] = {}
    for record in records:
        for mark in marks(record):
            if wanted is None or mark in wanted:
                owners[mark] = None if mark in owners else record.key
    return owners
