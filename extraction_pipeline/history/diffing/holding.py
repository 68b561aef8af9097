"""Find a visit's suspicious values and keep them out of the table until they are confirmed."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby, islice
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec.structs import replace

from extraction_pipeline.common.records import Record, Values
from extraction_pipeline.common.values import fold
from extraction_pipeline.history.changes import (
    Cause,
    Hold,
    HoldKind,
    Holds,
    confirmed_by,
    holds_in,
    put_holds,
    update_hold,
)
from extraction_pipeline.history.diffing.editor import TableEditor
from extraction_pipeline.history.diffing.identity import item_part, match_to_stored
from extraction_pipeline.history.observations import Observation
from extraction_pipeline.history.snapshot import HoldSettings, TooManyHolds
from extraction_pipeline.history.sql import time_of
from extraction_pipeline.sanitizing.cleaning import has_placeholder, is_placeholder

# Find the changes that are too suspicious to store on the evidence of one visit.
# --------------------------------------------------------------------------------------------------

# It is no coincidence if SEVERAL different values all change to one value, which then fills the
# share NEARLY_ALL of a table or a page.
SEVERAL, NEARLY_ALL = 3, 0.8
LONG_TEXT = 1_000  # characters
_ALL_NINES = re.compile(r"9{5,}(?:\.(?:9+|0+|90))?")  # "99999", "999999.99"
# These can be the real price of one item, but are placeholders if many prices jump to them.
_TOKEN_PRICE = re.compile(r"9{4}(?:\.(?:9+|0+))?|0\.01")  # "9999", "9999.99", "0.01"
RUN = 1_000  # records that are counted at a time

Group = tuple[str, Any, str | None]  # a column, a value, and a page or None for the whole table


class Difference(NamedTuple):
    """Describe what a visit would change in one record."""

    record: Record
    known: Values | None  # the stored values; None for a new record
    updates: Values


class Suspicion(NamedTuple):
    """Describe why a new value is suspect."""

    kind: HoldKind
    why: str
    whole: bool = False  # the whole record is suspect, not only this column


class ChangeScreen:
    """Check a visit's differences for placeholders, implausible values and replaced items."""

    def __init__(
        self, observation: Observation, options: HoldSettings, differences: Sequence[Difference]
    ) -> None:
        self._observation = observation
        self._factor = options.factor
        layout = observation.layout
        self._name, self._price = layout.name_column, layout.price_column
        self._types = {
            name: column.datatype
            for name, column in layout.declared.items()
            if name == column.field and not column.many and name not in options.exempt
        }
        self._differences = differences
        self._uniform = self._uniform_values()

    def suspects(self) -> Iterable[Difference]:
        """Return the differences to check. If all records are new, only placeholder text counts."""
        if any(difference.known is not None for difference in self._differences):
            return self._differences
        names = [name for name, datatype in self._types.items() if datatype.is_text]
        texts = {each.updates.get(name) for each in self._differences for name in names}
        odd = set(filter(is_placeholder, filter(None, texts)))
        return (
            each
            for each in (self._differences if odd else ())
            if any(each.updates.get(name) in odd for name in names)
        )

    def suspicions(self, difference: Difference) -> Iterator[tuple[str, Suspicion]]:
        """Yield each suspect column of a record, with the reason."""
        name = self._name
        if name in self._types and difference.updates.get(name):
            if difference.known is None and is_placeholder(difference.updates[name]):
                yield name, Suspicion("placeholder", "it is a placeholder", whole=True)
                return
            if why := self._why_another_product(difference):
                yield name, Suspicion("replaced", why, whole=True)
                return
        if moved := self._redirect_suspicion(difference):
            yield moved
            return
        for column, new in difference.updates.items():
            is_lost = new is None and difference.known
            is_screened = new is not None and column in self._types
            if is_screened and (suspicion := self._suspicion(difference, column, new)):
                yield column, suspicion
            elif is_lost and column == self._price and self._have_most_prices_gone:
                yield column, Suspicion("implausible", "nearly all prices went at once")

    def _suspicion(self, difference: Difference, column: str, new: Any) -> Suspicion | None:
        """Return why one column's new value is suspect, or None."""
        datatype = self._types[column]
        old = (difference.known or {}).get(column)
        if datatype.is_text:
            is_unfilled = has_placeholder if isinstance(old, str) else is_placeholder
            if is_unfilled(new) and not (isinstance(old, str) and has_placeholder(old)):
                return Suspicion("placeholder", "it is a placeholder")
            # A long text that shrinks this much may have been replaced by an error notice.
            if isinstance(old, str) and len(old) >= max(LONG_TEXT, self._factor * len(str(new))):
                return Suspicion("implausible", "a long text lost nearly all of its length")
        pages = (None, difference.record.url)
        count = (
            max(self._uniform.get((column, new, page), 0) for page in pages) if self._uniform else 0
        )
        if datatype.is_money and (
            jump := self._jump_suspicion(column, old, new, is_uniform=bool(count))
        ):
            return jump
        if count and not (column == self._price and self._ends_a_sale(difference, new)):
            return Suspicion("implausible", f"{count:,} records changed to this one value at once")
        if column == self._price and old is None and self._have_most_prices_jumped:
            return Suspicion("implausible", "nearly all known prices jumped in the same visit")
        return None

    def _ends_a_sale(self, difference: Difference, price: str) -> bool:
        """Return True if the record showed this very amount before, as a former price."""
        known = difference.known or {}
        amounts = (name for name, datatype in self._types.items() if datatype.is_money)
        return any(known.get(name) == price for name in amounts)

    def _jump_suspicion(
        self, column: str, old: Any, new: str, *, is_uniform: bool
    ) -> Suspicion | None:
        """Return a suspicion if a price moved by the hold factor, or looks like a placeholder."""
        after = float(new)
        # The old value may be of another type, if the field was retyped.
        before = float(old) if isinstance(old, str) and old.replace(".", "", 1).isdigit() else 0
        # Rounding undoes the error of floating point, so that exactly tenfold counts.
        low, high = sorted((before, after))
        is_jump = before > 0 and high >= round(low * self._factor, 6)
        if not (is_jump or is_uniform):
            return None
        if _ALL_NINES.fullmatch(new):
            return Suspicion("placeholder", "a price of all nines is a placeholder")
        if is_jump and is_uniform and _TOKEN_PRICE.fullmatch(new):
            return Suspicion("placeholder", f"a price of {new} throughout is a placeholder")
        # One item can be given away, and shipping can become free for all.
        if after <= 0 and column == self._price and (is_uniform or self._are_most_prices_zero):
            return Suspicion("placeholder", "a price of zero throughout is a placeholder")
        if not is_jump:
            return None
        if after <= 0:
            return Suspicion("implausible", "it fell to nothing")
        verb = "rose" if after > before else "fell"
        return Suspicion("implausible", f"it {verb} by a factor of {high / low:,.0f}")

    @cached_property
    def _are_most_prices_zero(self) -> bool:
        prices = [each.values.get(self._price or "") for each in self._observation.records]
        zeros = [float(price) <= 0 for price in prices if price is not None]
        return sum(zeros) >= NEARLY_ALL * len(zeros)

    @cached_property
    def _have_most_prices_jumped(self) -> bool:
        """Return True if nearly all known prices jumped in this visit.

        A record's first price has no old value to check it against, so it is then held too.
        """
        price, jumps, firsts = self._price or "", 0, 0
        for _, known, updates in self._differences:
            old, new = (known or {}).get(price), updates.get(price)
            if new is not None:
                firsts += old is None
                jumps += old is not None and bool(
                    self._jump_suspicion(price, old, new, is_uniform=False)
                )
        if jumps < SEVERAL:
            return False
        read = sum(each.values.get(price) is not None for each in self._observation.records)
        return jumps >= NEARLY_ALL * (read - firsts)

    @cached_property
    def _have_most_prices_gone(self) -> bool:
        """Return True if nearly all records lost their price at once, whatever its column's name.

        Only the main price is checked. Other fields can vanish normally, as when a sale ends.
        """
        price = self._price or ""
        gone = sum(
            known is not None and updates.get(price, "") is None
            for _, known, updates in self._differences
        )
        left = sum(each.values.get(price) is not None for each in self._observation.records)
        return price in self._types and gone >= max(SEVERAL, NEARLY_ALL * (gone + left))

    def _uniform_values(self) -> dict[Group, int]:
        """Count the records that changed to each value that now fills a column or a page."""
        # Dates can really all change to one value, as when every item is updated on the same day.
        columns = {
            name
            for name, datatype in self._types.items()
            if not (datatype.is_temporal or datatype.is_categorical or datatype.is_nested)
        }
        changed = Counter(column for column, *_ in self._replacements(columns))
        columns = {column for column, count in changed.items() if count >= SEVERAL}
        if not (columns and (candidates := _locally_uniform(self._observation.records, columns))):
            return {}
        counts = Counter[Group]()
        replaced = defaultdict[Group, set[str]](set)
        for column, old, new, url in self._replacements(columns):
            for group in candidates.intersection([(column, new, None), (column, new, url)]):
                counts[group] += 1
                if len(replaced[group]) < SEVERAL:
                    replaced[group].add(str(old))
        common = {group for group, old in replaced.items() if len(old) >= SEVERAL}
        columns = {column for column, _, _ in common}
        shown = Counter[Group]()
        read = Counter[tuple[str, str | None]]()
        for record in self._observation.records if common else ():
            for column in columns:
                if (value := record.values.get(column)) is not None:
                    for page in (None, record.url):
                        read[column, page] += 1
                        if (column, value, page) in common:
                            shown[column, value, page] += 1
        return {
            (column, value, page): counts[column, value, page]
            for column, value, page in common
            if shown[column, value, page] >= NEARLY_ALL * read[column, page]
        }

    def _replacements(self, columns: set[str]) -> Iterator[tuple[str, Any, Any, str]]:
        """Yield the column, old value, new value and page wherever one value replaced another."""
        for record, known, updates in self._differences:
            for column in columns.intersection(updates) if known else ():
                if known and updates[column] is not None and known.get(column) is not None:
                    yield column, known[column], updates[column], record.url

    def _why_another_product(self, difference: Difference) -> str:
        """Return why a renamed record that is keyed by address is another product, or ""."""
        record, known, updates = difference
        layout = self._observation.layout
        name = self._name or ""
        if not (known and known.get(name) and layout.is_keyed_by_address):
            return ""
        if has_placeholder(updates[name]) or self._uniform.get((name, updates[name], None)):
            return ""
        old, new = _words(str(known[name])), _words(updates[name])
        target = self._observation.redirects.get(record.url)
        # If one name has all the other's words, it is only a rewording. After a redirect, though,
        # it may be the product's successor.
        is_extended = old <= new or new <= old
        for code in layout.code_columns:
            if known.get(code) and record.values.get(code):
                if code in updates and (target or not is_extended):
                    return f"its address now shows another product, with another {code}"
                return ""
        is_repriced = updates.get(self._price or "") is not None
        if target and old != new and (is_repriced or not is_extended):
            return f"its address now leads to another product, at {target}"
        # The price changed, and the names share at most half of the shorter one's words.
        if is_repriced and not is_extended and 2 * len(old & new) <= min(len(old), len(new)):
            return "its address now shows another product, with another name and price"
        return ""

    def _redirect_suspicion(self, difference: Difference) -> tuple[str, Suspicion] | None:
        """Suspect a change read from a record's own page, if that page now redirects.

        A page that gives the record's name is left to `_why_another_product`.
        """
        record, known, updates = difference
        layout, redirects = self._observation.layout, self._observation.redirects
        if not (known and redirects):
            return None

        def page_of(column: str) -> str:
            return (column in record.evidence and record.evidence[column].url) or record.url

        own = str(record.values.get(layout.link_column or "")) if layout.key else record.url
        if own not in redirects or item_part(own) == item_part(redirects[own]):
            return None
        if self._name and record.values.get(self._name) and page_of(self._name) == own:
            return None
        for column in (*layout.code_columns, self._price, *updates):
            if column in self._types and updates.get(column) is not None and page_of(column) == own:
                why = f"its address now leads to another page, at {redirects[own]}"
                return column, Suspicion("replaced", why, whole=True)
        return None


def _locally_uniform(records: Iterable[Record], columns: Collection[str]) -> set[Group]:
    """Return the values that nearly fill a column in some run of one page's records.

    Only those can nearly fill a page or the table, so the others need not be counted.
    """
    found: set[Group] = set()
    for page, own in groupby(records, attrgetter("url")):
        while run := [record.values for record in islice(own, RUN)]:
            for column in columns:
                counts = Counter([values.get(column) for values in run])
                del counts[None]
                for value, count in counts.most_common(1):
                    if count >= NEARLY_ALL * counts.total():
                        found.update([(column, value, None), (column, value, page)])
    return found


def _words(name: str) -> set[str]:
    # Scripts without spaces count each character as a word.
    return set(re.findall(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+", fold(name)))


# Keep one visit's suspicious values out of the table, and settle those of earlier visits.
# --------------------------------------------------------------------------------------------------


class VisitHolds:
    """Track one visit's holds: the suspicious changes that are kept out of the table for now.

    `observation` must have all of the visit's records, not only the changed ones.
    """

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
        """Return True if a held record has a placeholder name, and so could be any missing one."""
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
                # After a repair or an edit, the right value may be far from the old, wrong one.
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
        # A former price is recognized by comparing it with the main price, so hold all amounts.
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
