"""Find the stored record behind a key that is new or unreadable."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Container, Hashable, Iterable, Iterator, Sequence
from itertools import count, product
from typing import NamedTuple
from urllib.parse import urlsplit

from msgspec.structs import replace

from extraction_pipeline.common.records import LINK_NAMES, Record, RecordMap, Values, packed_if_long
from extraction_pipeline.common.values import fold, same_currency
from extraction_pipeline.common.values.urls import (
    bare_url,
    clean_url,
    names_variant,
    parameters_of,
    without_parameters,
)
from extraction_pipeline.history.changes import pending_cause_of
from extraction_pipeline.history.layout import Column, TableLayout
from extraction_pipeline.history.observations import Observation
from extraction_pipeline.history.state import SourceState, to_json

# Decide whether two addresses, or the records under them, are the same item.
# --------------------------------------------------------------------------------------------------

MOST_CHANGING = 20  # parameters that are tried, the commonest first
# URL parameters that identify an item: "p", "id", "pid", "product_id", "jobId".
_ITEM_ID_PARAMETER = re.compile(r"p|p?id|(?:products?|item|job|article)_?id", re.IGNORECASE)
# Parameters or columns that say how an item was reached, not what it is: "cPath", "category_id".
_CATEGORY_PARAMETER = re.compile(
    r"c?path|cid|(?:id_)?(?:sub_?)?cat(?:egory|egories)?(?:_?id)?|collection|breadcrumbs?|from",
    re.IGNORECASE,
)


def changing_parameters(
    pairs: Iterable[tuple[str, str]], *tables: Collection[tuple[str, Hashable]]
) -> set[str]:
    """Return the URL parameters that change for one item and tell no two items apart.

    `pairs` has each item's old and new address.

    Each of `tables` has the address and the rest of the key of all records at one time.
    """
    differing = Counter(
        name
        for old, new in pairs
        for name in dict(sorted(parameters_of(old) ^ parameters_of(new)))
        if not (_ITEM_ID_PARAMETER.fullmatch(name) or names_variant(name))
    )
    found: set[str] = set()
    for name, _ in differing.most_common(MOST_CHANGING):
        trial = found | {name}
        if all(
            len({(without_parameters(url, trial), rest) for url, rest in table}) == len(set(table))
            for table in tables
        ):
            found = trial
    return found


def product_identifiers(
    layout: TableLayout, values: Values, address: str, canonical: str = ""
) -> list[Hashable]:
    """Return the identifiers that one product's records on a site share, under any address."""
    parts = urlsplit(address)
    name = fold(str(values.get(layout.name_column or "") or ""))
    parameters = parameters_of(address)
    variant = frozenset(each for each in parameters if names_variant(each[0]))
    marks: list[Hashable] = [("canonical", canonical)] if canonical else []
    marks += [(code, str(values[code])) for code in layout.code_columns if values.get(code)]
    slug, own = item_part(address)
    # The address identifies a product if it has parameters, a number or a word of the name.
    is_telling = own or any(word.isdigit() or word in name for word in re.findall(r"[^\W_]+", slug))
    if name and is_telling and "price" in layout.columns:
        marks.append(("slug", slug, own, parts.fragment))
    site = parts.netloc.removeprefix("www.")
    return [(site, name, variant, key_beside_address(layout, values), mark) for mark in marks]


def have_different_ids(one: str, other: str) -> bool:
    """Return True for `?id=4` and `?id=9`, which the site keeps as two items, however alike."""
    ours, theirs = dict(parameters_of(one)), dict(parameters_of(other))
    shared = (name for name in ours.keys() & theirs.keys() if _ITEM_ID_PARAMETER.fullmatch(name))
    return any(ours[name] != theirs[name] for name in shared)


def item_part(address: str) -> tuple[str, frozenset[tuple[str, str]]]:
    """Return an address's last path segment and its parameters, except category parameters."""
    slug = urlsplit(address).path.rstrip("/").rpartition("/")[2].lower()
    own = (each for each in parameters_of(address) if not _CATEGORY_PARAMETER.fullmatch(each[0]))
    return slug, frozenset(own)


def key_beside_address(layout: TableLayout, values: Values) -> Hashable:
    """Return the normalized values of a record's key fields, other than its link."""
    return identity_of(layout, values, [name for name in layout.key if name != layout.link_column])


def identity_of(layout: TableLayout, values: Values, names: Sequence[str]) -> tuple[str, ...]:
    """Return the normalized values of these columns, or () if none has a value."""
    parts = []
    for name in names:
        value = values.get(name) if name in layout.columns else None
        parts.append("" if value is None else str(layout.columns[name].datatype.identity(value)))
    return tuple(parts) if any(parts) else ()


def differing_columns(layout: TableLayout, one: Values, other: Values) -> list[str]:
    """Return the columns in which two records have different values, except link and category."""
    differing = []
    for name, column in layout.declared.items():
        if name == layout.link_column or _CATEGORY_PARAMETER.fullmatch(name):
            continue
        a, b = one.get(name), other.get(name)
        if a is None or b is None or column.datatype.identity(a) == column.datatype.identity(b):
            continue
        is_currency = column.field != name
        if not (is_currency and same_currency(a, b)):
            differing.append(name)
    return differing


# Identify the entries of an RSS or Atom feed. Without guids, their keys are only their links.
# --------------------------------------------------------------------------------------------------

_SITE_SPELLING = re.compile(r"https?://(?:www\.)?", re.IGNORECASE)


def is_another_entry(layout: TableLayout, old: Record, new: Record) -> bool:
    """Return True if an entry keyed by its link now has both another title and another date."""
    link = _link_of(layout, old)
    if not (link and old.key.lower().startswith(link.lower())):
        return False
    pairs = [(old.values.get(name), new.values.get(name)) for name in _identifying_columns(layout)]
    return len(pairs) == 2 and all(before and now and before != now for before, now in pairs)


def entry_identifiers(layout: TableLayout, record: Record) -> list[Hashable]:
    """Return what identifies an entry even if its site changes scheme or reuses its link."""
    key = _SITE_SPELLING.sub("", record.key).lower()
    link = _SITE_SPELLING.sub("", _link_of(layout, record)).lower()
    if not (link and key.startswith(link)):  # it has a guid
        return [key]
    values = ((name, record.values.get(name)) for name in _identifying_columns(layout))
    return [(link, name, value) for name, value in values if value] or [key]


def _link_of(layout: TableLayout, record: Record) -> str:
    return str(record.values.get("url") or record.values.get(layout.link_column or "") or "")


def _identifying_columns(layout: TableLayout) -> list[str]:
    return [name for name in (layout.name_column, "published") if name and name in layout.declared]


# Find the stored record behind a key that is new.
# --------------------------------------------------------------------------------------------------
# A record keeps the key that it was first stored under, so its history is never split.

# A mark is any value by which a record can be recognized, such as its cleaned URL or its GTIN.
Marks = Callable[[Record], Iterable[Hashable]]
Pair = tuple[Record, Record]  # as stored, and as read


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
    # Skip matching if no key needs translating, and the table is empty or has every key.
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
        # Maps a key as read to the record with its stored key. Exact matches are left out.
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
        duplicate_keys = (
            self._known_duplicate_keys() if self.fresh and observation.merges_addresses else ()
        )
        self._number_taken_keys()
        records = observation.records
        if self.matched or duplicate_keys:
            kept = (each for each in records if each.key not in duplicate_keys)
            records = packed_if_long(self.matched.get(each.key, each) for each in kept)
        identified = replace(observation, records=records, held_keys=held)
        merged = {
            self.matched[key].key if key in self.matched else key: sorted([key, *further])
            for key, further in observation.merged.items()
        }
        return MatchedObservation(identified, self.aliases, merged, absorbed)

    def _number_taken_keys(self) -> None:
        """Give a new record a key such as "kettle (2)" if another stored record has its key."""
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
            # A key keeps a code's case only while two codes differ in case alone. So the key can
            # change while the field does not: pair by the fields' values.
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
        if former_keys := {
            pendings[key].former_key for key in self.outdated.intersection(pendings)
        }:
            for names in (self.layout.key, *sorted(former_keys)):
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
        """Return True if the codes and price agree. Other fields, such as the image, may differ."""
        names = [*self.layout.code_columns, self.layout.price_column or ""]
        has_code = any(one.values.get(name) for name in self.layout.code_columns)
        return has_code and all(one.values.get(name) == other.values.get(name) for name in names)

    def _known_duplicate_keys(self) -> set[str]:
        """Return the new keys that were earlier merged into a matched record as its duplicates.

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
        """Pair a missing record with a new one if they share a mark that no other of them has."""
        missing = (key for key in self.missing if among is None or key in among)
        old_keys = _sole_owners(map(self.state.record, missing), marks)
        new_keys = _sole_owners(self.fresh.values(), marks, old_keys) if old_keys else {}
        pairs = {old: new for mark, old in old_keys.items() if old and (new := new_keys.get(mark))}
        for new, old in {new: old for old, new in pairs.items()}.items():
            yield self.state.record(old), self.fresh[new]

    def _values_of(self, names: Iterable[str]) -> Marks:
        """Return a function that marks a record by these columns, or by its page URL if none."""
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


# Find the stored records that a record without a readable key could be.
# --------------------------------------------------------------------------------------------------


class UnkeyedRecords:
    """Index a visit's records without a key by the values that they show.

    It is falsy if none has a value, so that an advert in a list does not delay every removal.
    """

    def __init__(self, records: list[Values], columns: dict[str, Column]) -> None:
        fields = [name for name, column in columns.items() if column.field == name]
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
