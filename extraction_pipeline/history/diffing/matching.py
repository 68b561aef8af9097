"""Give each of a visit's records the key that it is already stored under.

A record keeps its first key, so that its history is never split. If `/kettles/steel` is stored and
a visit reads the same product at `/sale/steel`, `match_to_stored` returns that record with the key
`/kettles/steel`. The diff then logs a changed link, and not a removal and an addition.

Most records match by key. Each further rule gives "marks" to the stored records that are missing
and to the records with unknown keys. A mark is any value by which a record can be recognized, such
as its cleaned URL or its GTIN. Two records are paired if they share a mark that no other has.

A "window" is a source that shows only its newest records, such as an RSS feed. A record's "alias"
is the key that it is now read as, if that is not its stored key. Its "pending" note says which
edits of the source it has not been read under yet.
"""

import json
import re
from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from itertools import count, product
from typing import NamedTuple

from msgspec.structs import replace

from extraction_pipeline.common.records import LINK_NAMES, Record, RecordMap, packed_if_long
from extraction_pipeline.common.values.urls import bare_url, clean_url, without_parameters
from extraction_pipeline.history.changes import pending_cause_of
from extraction_pipeline.history.diffing.identity import (
    changing_parameters,
    differing_columns,
    identity_of,
    key_beside_address,
    product_identifiers,
)
from extraction_pipeline.history.layout import TableLayout
from extraction_pipeline.history.observations import Observation
from extraction_pipeline.history.state import SourceState

Marks = Callable[[Record], Iterable[Hashable]]
Pair = tuple[Record, Record]  # the record as stored, and as read

_SCHEME_AND_WWW = re.compile(r"https?://(?:www\.)?", re.IGNORECASE)


class MatchedObservation(NamedTuple):
    """Hold an observation whose records have been matched to the stored ones."""

    observation: Observation  # under the stored keys
    aliases: dict[str, str]  # maps a stored key to the different key that it is now read as
    merged: dict[str, list[str]]  # by stored key, all the keys that the record was read under
    absorbed: set[str]  # stored keys that turn out to be duplicate addresses of another record


def match_to_stored(
    state: SourceState, observation: Observation, *, readdress: bool = False
) -> MatchedObservation:
    """Give each of a visit's records the key that it is stored under.

    A link that differs only in tracking parts keeps its stored form, unless `readdress` is set.
    """
    stored, aspects = state.aspects["record"], state.aspects
    # In a source that shows only its newest entries, a known link may belong to a new entry.
    may_reuse_links = observation.window and stored
    has_other_keys = aspects["alias"] or aspects["pending"] or observation.merged
    if (
        may_reuse_links
        or has_other_keys
        or (stored and any(record.key not in stored for record in observation.records))
    ):
        return _Matching(state, observation, readdress).run()
    return MatchedObservation(observation, {}, {}, set())


class _Matching:
    """Pair the records that have `unknown` keys with the stored records that are `missing`."""

    def __init__(self, state: SourceState, observation: Observation, readdress: bool) -> None:
        self.state = state
        self.observation = observation
        self.readdress = readdress
        self.layout = observation.layout
        self.link = self.layout.link_column
        self.by_alias = {alias: key for key, alias in state.aspects["alias"].items()}
        # The keys of the records that were stored before the user changed `key`.
        self.outdated = {
            key for key in state.aspects["pending"] if pending_cause_of(state, key).old_key
        }
        self.seen: set[str] = set()  # the stored keys that were matched by key or alias
        # Maps a key as read to the record with its stored key. Exact matches are left out.
        self.matched = RecordMap()
        self.aliases: dict[str, str] = {}
        self.unknown = RecordMap()
        self.missing: dict[str, None] = {}  # the stored keys that no record has, in order

    def run(self) -> MatchedObservation:
        """Try each way of matching, and return the observation under stored keys."""
        observation, stored = self.observation, self.state.aspects["record"]
        absorbed = self._match_by_key()
        # `held_keys` are on the pages but gave no usable record, so they are not missing.
        held = [self._stored_key(key) or key for key in observation.held_keys]
        if self.unknown:
            self.seen.update(held, absorbed)
            self.missing = dict.fromkeys(key for key in stored if key not in self.seen)
            self._match_after_edits()
            self._match_respelled()
        if self.unknown and self.missing and self.layout.is_keyed_by_address:
            self._match_by_address()
        duplicate_keys = self._known_duplicate_keys()
        self._number_taken_keys()
        records = observation.records
        if self.matched or duplicate_keys:
            kept = (each for each in records if each.key not in duplicate_keys)
            records = packed_if_long(self.matched.get(each.key, each) for each in kept)
        identified = replace(observation, records=records, held_keys=held)
        merged = {
            self.matched[key].key if key in self.matched else key: sorted([key, *copies])
            for key, copies in observation.merged.items()
        }
        return MatchedObservation(identified, self.aliases, merged, absorbed)

    def _number_taken_keys(self) -> None:
        """Give a new record a key such as "kettle (2)" if another stored record has its key.

        A missing record that is stored under an earlier `key` is no obstacle, as it is about to be
        removed.
        """
        stored = self.state.aspects["record"]
        clashing = [
            key
            for key in self.unknown
            if key in stored and not (key in self.missing and key in self.outdated)
        ]
        taken = {record.key for record in self.observation.records} if clashing else set()
        for key in clashing:
            numbered = (f"{key} ({number})" for number in count(2))
            free = next(each for each in numbered if each not in stored and each not in taken)
            self.matched[key], self.aliases[free] = replace(self.unknown[key], key=free), key

    def _match_by_key(self) -> set[str]:
        """Match records by key or alias, and return the stored keys that merged into others."""
        absorbed = set()
        once_merged = self.state.aspects["merged"]
        for record in self.observation.records:
            # The key and URL of each duplicate that this visit merged into the record.
            copies = self.observation.merged.get(record.key, {})
            # The record continues the first of these stored keys, and absorbs the others.
            known = [key for each in (record.key, *copies) if (key := self._stored_key(each))]
            if not known or self._reuses_link(known[0], record):
                self.unknown[record.key] = record
                continue
            self.seen.add(known[0])
            if copies:
                old = self.state.record(known[0])
                # The stored link stays if a duplicate has it, or if it may be on a page that
                # failed.
                is_still_there = self.layout.address_of(old) in copies.values()
                self._match(old, record, keeps_link=is_still_there or not self.observation.complete)
                absorbed.update(known[1:])
            elif known[0] != record.key or known[0] in once_merged:
                # A record that had duplicates is listed too, for `_known_duplicate_keys`.
                self.matched[record.key] = replace(record, key=known[0])
        return absorbed

    def _reuses_link(self, key: str, record: Record) -> bool:
        is_window = self.observation.window
        return is_window and _is_another_entry(self.layout, self.state.record(key), record)

    def _match_respelled(self) -> None:
        """Pair the records that are the same though their keys are spelt otherwise."""
        if not (self.missing and self.layout.key):
            return
        if not self.observation.window:
            # A key keeps a code's case only while two codes differ in case alone. So the key can
            # change while the field does not: pair by the fields' values.
            names = self.layout.key
            self._rekey(self._pairs(lambda each: [str([each.values.get(name) for name in names])]))
            return
        for old, new in self._pairs(lambda each: _entry_marks(self.layout, each)):
            if new.key in self.unknown and old.key in self.missing:
                # Keep the stored id, so that its new spelling is not logged as a change.
                ids = {
                    name: old.values.get(name) for name in self.layout.key if name not in LINK_NAMES
                }
                self._match(old, replace(new, values=new.values | ids), keeps_link=False)

    def _stored_key(self, read: str) -> str | None:
        """Return the key under which a key that was read is stored, or None if it is unknown."""
        aspects = self.state.aspects
        # A stored key that has an alias no longer stands for that record on the site.
        is_own = read in aspects["record"] and read not in aspects["alias"]
        key = self.by_alias.get(read) or (read if is_own else None)
        return None if key in self.outdated else key

    def _match_after_edits(self) -> None:
        """Pair the records whose key is made of other fields than before, or is read otherwise."""
        pendings = {key: pending_cause_of(self.state, key) for key in self.missing}
        former_keys = {pendings[key].former_key for key in self.outdated.intersection(pendings)}
        if former_keys:
            for names in (self.layout.key, *sorted(former_keys)):
                self._rekey(self._pairs(self._values_of(names), self.outdated))
        # The key of these records may have been read wrongly, so pair them by their other values.
        # There are three signs of that: this visit rereads the last one's pages after the user
        # corrected them; the record's old page was read again and no longer gave its key; or one
        # of its key fields is now read differently.
        misread = {
            key
            for key, pending in pendings.items()
            if self.observation.correction
            or pending.misread
            or not self.layout.key.keys().isdisjoint(pending.fields)
        }
        others = [name for name in self.layout.declared if name not in self.layout.key]
        # Try one telling column at a time, and then the page together with all other values.
        for name in (*self.layout.code_columns, self.link, self.layout.name_column):
            if misread and name in others:
                self._rekey(self._pairs(self._values_of([name]), misread))
        if misread and others:
            same_page, same_values = self._values_of(()), self._values_of(others)
            # `product` joins the two marks into one, so both must agree.
            pairs = self._pairs(lambda each: product(same_page(each), same_values(each)), misread)
            self._rekey(pairs)

    def _match_by_address(self) -> None:
        """Pair the records whose addresses are spelt differently or have changing parameters."""
        layout, address = self.layout, self.layout.address_of

        def rest(record: Record) -> Hashable:
            return key_beside_address(layout, record.values)

        def named(form: Callable[[str], str], names: list[str]) -> Marks:
            """Mark a record by a form of its address, with its values in the columns `names`."""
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

        # First try the address as it is. Then try its bare form, which must come with the same
        # name, or with the same other values if the table has no name.
        for marks in (spellings, named(bare_url, name or others)):
            self._readdress(self._pairs(marks))
        # Records that differ only in their address's query show which parameters change by
        # themselves, such as a session id. The addresses are then compared without those.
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
        keeps_link = not self.observation.complete  # The old link may be on a page that failed.

        def all_keys(record: Record) -> list[str]:
            """Mark a record by its own key and those of the duplicates once merged into it."""
            return json.loads(merged.get(record.key, "[]")) or [record.key]

        for old, new in self._pairs(all_keys):
            self._match(old, new, keeps_link=keeps_link)
        for old, new in self._pairs(lambda each: product_identifiers(layout, each)):
            if self._is_described_alike(old, new) or self._has_one_code_and_price(old, new):
                self._match(old, new, keeps_link=keeps_link)

    def _has_one_code_and_price(self, one: Record, other: Record) -> bool:
        """Return True if the codes and price agree. Other fields, such as the image, may differ."""
        names = [*self.layout.code_columns, self.layout.price_column or ""]
        has_code = any(one.values.get(name) for name in self.layout.code_columns)
        return has_code and all(one.values.get(name) == other.values.get(name) for name in names)

    def _known_duplicate_keys(self) -> set[str]:
        """Return the new keys that were earlier merged into a matched record as its duplicates.

        They are left out, since a cache can show an old price at such an address for a while.
        """
        if not (self.unknown and self.observation.merges_addresses):
            return set()
        merged = self.state.aspects["merged"]
        # An empty entry in `observation.merged` says that a record must no longer be merged.
        return {
            key
            for record in self.matched.values()
            if record.key in merged and self.observation.merged.get(record.key) != {}
            for key in json.loads(merged[record.key])
            if key in self.unknown and self._is_described_alike(record, self.unknown[key])
        }

    def _is_described_alike(self, one: Record, other: Record) -> bool:
        """Return True if no text or URL field differs. Price and stock may."""
        names = differing_columns(self.layout, one.values, other.values)
        types = (self.layout.columns[name].datatype for name in names)
        return not any(each.is_text or each.is_address for each in types)

    def _pairs(self, marks: Marks, among: set[str] | None = None) -> Iterator[Pair]:
        """Pair a missing record with a new one if they share a mark that no other of them has."""
        missing = (key for key in self.missing if among is None or key in among)
        old_keys = _sole_owners(map(self.state.record, missing), marks)
        new_keys = _sole_owners(self.unknown.values(), marks, old_keys) if old_keys else {}
        pairs = {old: new for mark, old in old_keys.items() if old and (new := new_keys.get(mark))}
        # A record may have several marks. Inverting the mapping leaves each record in one pair.
        for new, old in {new: old for old, new in pairs.items()}.items():
            yield self.state.record(old), self.unknown[new]

    def _values_of(self, names: Iterable[str]) -> Marks:
        """Return a function that marks a record by these columns, or by its page URL if none."""
        chosen = list(names)
        if not chosen:
            return lambda record: [bare_url(record.url)]
        return lambda record: filter(None, [identity_of(self.layout, record.values, chosen)])

    def _rekey(self, pairs: Iterable[Pair]) -> None:
        """Match the pairs, and remember each new key as an alias for later visits."""
        for old, new in pairs:
            self._match(old, new, keeps_link=False)
            self.aliases[old.key] = new.key

    def _readdress(self, pairs: Iterable[Pair]) -> None:
        """Match pairs whose links are one address. The stored link stays, unless it was edited."""
        for old, new in pairs:
            is_redefined = self.link in pending_cause_of(self.state, old.key).fields
            self._match(old, new, keeps_link=not (self.readdress or is_redefined))

    def _match(self, old: Record, new: Record, *, keeps_link: bool) -> None:
        """Give the record `new` the key of `old`, and with `keeps_link` also its link."""
        self.missing.pop(old.key, None)
        self.unknown.pop(new.key, None)
        values = new.values
        if keeps_link and self.link and old.values.get(self.link):
            values = values | {self.link: old.values[self.link]}
        self.matched[new.key] = replace(new, key=old.key, values=values)


def _sole_owners(
    records: Iterable[Record], marks: Marks, wanted: Container[Hashable] | None = None
) -> dict[Hashable, str | None]:
    """Map each mark to the key of the one record that has it, or to None if several do.

    With `wanted`, other marks are left out, which saves memory.
    """
    owners: dict[Hashable, str | None] = {}
    for record in records:
        for mark in marks(record):
            if wanted is None or mark in wanted:
                owners[mark] = None if mark in owners else record.key
    return owners


def _is_another_entry(layout: TableLayout, old: Record, new: Record) -> bool:
    """Return True if an RSS or Atom entry, keyed by its link, has another title and date now.

    An entry without a guid has its link as its key, followed by "#" and its date or title if
    several entries share the link.
    """
    link = _link_of(layout, old)
    if not (link and old.key.lower().startswith(link.lower())):
        return False
    pairs = [(old.values.get(name), new.values.get(name)) for name in _identifying_columns(layout)]
    return len(pairs) == 2 and all(before and now and before != now for before, now in pairs)


def _entry_marks(layout: TableLayout, record: Record) -> list[Hashable]:
    """Return the marks of an RSS or Atom entry, which hold if its site moves to HTTPS or www."""
    key = _SCHEME_AND_WWW.sub("", record.key).lower()
    link = _SCHEME_AND_WWW.sub("", _link_of(layout, record)).lower()
    if not (link and key.startswith(link)):  # The entry is keyed by its guid.
        return [key]
    values = ((name, record.values.get(name)) for name in _identifying_columns(layout))
    return [(link, name, value) for name, value in values if value] or [key]


def _link_of(layout: TableLayout, record: Record) -> str:
    return str(record.values.get("url") or record.values.get(layout.link_column or "") or "")


def _identifying_columns(layout: TableLayout) -> list[str]:
    """Return the columns of an entry's title and date, as far as the table has them."""
    return [name for name in (layout.name_column, "published") if name and name in layout.declared]
