"""Find the changes that are too suspicious to store on the evidence of one visit.

A price that goes from 24.90 to 2490.00 is "implausible", a name that becomes "{{ title }}" is a
"placeholder", and an address that shows another name and GTIN has been "replaced". `holds.py` asks
`ChangeScreen` about each of a visit's differences, and keeps the suspicious ones out of the table.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby, islice
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from extraction_pipeline.common.records import Record, Values
from extraction_pipeline.common.values import fold
from extraction_pipeline.history.diffing.identity import item_part
from extraction_pipeline.history.observations import Observation
from extraction_pipeline.history.snapshot import HoldSettings
from extraction_pipeline.sanitizing.placeholders import has_placeholder, is_placeholder

# It is no coincidence if something happens to at least SEVERAL records, and to the share NEARLY_ALL
# of a table or a page.
SEVERAL, NEARLY_ALL = 3, 0.8
LONG_TEXT = 1_000  # characters
COUNTED_AT_ONCE = 1_000  # records
_ALL_NINES = re.compile(r"9{5,}(?:\.(?:9+|0+|90))?")  # "99999", "999999.99"
# A "token" price is "9999", "9999.99", "0.01", "0.00" or negative. One item can really have such a
# price, but a whole shop cannot.
_TOKEN_PRICE = re.compile(r"9{4}(?:\.(?:9+|0+))?|0\.01|0(?:\.0+)?|-.*")

HoldKind = Literal["implausible", "placeholder", "replaced"]
# A column, a value, and the page on which that value is counted, or None for the whole table.
Group = tuple[str, Any, str | None]


class Difference(NamedTuple):
    """Describe what a visit would change in one record."""

    record: Record  # as the visit read it
    known: Values | None  # the stored values; None for a new record
    updates: Values  # the values that differ from those


class Suspicion(NamedTuple):
    """Describe why a new value is suspect."""

    column: str
    kind: HoldKind
    why: str  # a message for the user
    whole: bool = False  # the whole record is suspect, not only this column


class ChangeScreen:
    """Check a visit's differences for placeholders, implausible values and replaced items."""

    def __init__(
        self,
        observation: Observation,
        options: HoldSettings,
        differences: Sequence[Difference],
        new_records: Sequence[Record],
    ) -> None:
        """Prepare the checks. `differences` are those of the records that are already stored."""
        self._observation, self._layout = observation, observation.layout
        self._factor = options.factor
        self._differences, self._new_records = differences, new_records
        # The type of each column that is screened: all but currencies, lists and exempt fields.
        self._types = {
            name: column.datatype
            for name, column in self._layout.declared.items()
            if name == column.field and not column.many and name not in options.exempt
        }
        self._name = self._layout.name_column or ""
        self._price = self._layout.price_column or ""
        # The values that many records changed to at once, as when every name becomes "Product".
        self._uniform = self._uniform_values()

    def worth_checking(self, new_records: list[Record]) -> list[Record]:
        """Return the new records that could be suspect. This only saves time in a long table."""
        if self._uniform or self._is_price_column_broken:
            return new_records
        names = [name for name, datatype in self._types.items() if datatype.is_text]
        texts = {record.values.get(name) for name in names for record in new_records}
        placeholders = set(filter(is_placeholder, filter(None, texts)))
        if not placeholders:
            return []
        return [r for r in new_records if any(r.values.get(name) in placeholders for name in names)]

    def suspicions(self, difference: Difference) -> list[Suspicion]:
        """Return a suspicion of the whole record, or else one for each suspect column."""
        if whole := self._name_suspicion(difference) or self._redirect_suspicion(difference):
            return [whole]
        columns = (column for column in difference.updates if column in self._types)
        found = (self._value_suspicion(difference, column) for column in columns)
        return [suspicion for suspicion in found if suspicion]

    def _value_suspicion(self, difference: Difference, column: str) -> Suspicion | None:
        """Return why one column's new value is suspect, or None."""
        datatype, known = self._types[column], difference.known or {}
        old, new = known.get(column), difference.updates[column]
        if new is not None:
            alike = self._changed_alike(column, new, difference.record.url)
            if datatype.is_text and (found := self._text_suspicion(column, old, new)):
                return found
            if datatype.is_money and (found := self._price_suspicion(column, old, new, alike)):
                return found
            if alike and not (column == self._price and self._ends_a_sale(known, new)):
                why = f"{alike:,} records changed to this one value at once"
                return Suspicion(column, "implausible", why)
        if column == self._price and new != old and self._is_price_column_broken:
            return Suspicion(column, "implausible", "nearly all prices jumped or went at once")
        return None

    def _text_suspicion(self, column: str, old: Any, new: str) -> Suspicion | None:
        """Suspect a text that became a placeholder, or that may now be an error notice."""
        if not isinstance(old, str):
            is_unfilled = is_placeholder(new)
        else:
            is_unfilled = has_placeholder(new) and not has_placeholder(old)
        if is_unfilled:
            return Suspicion(column, "placeholder", "it is a placeholder")
        if isinstance(old, str) and len(old) >= max(LONG_TEXT, self._factor * len(new)):
            return Suspicion(column, "implausible", "a long text lost nearly all of its length")
        return None

    def _price_suspicion(self, column: str, old: Any, new: str, alike: int) -> Suspicion | None:
        """Suspect a price that jumped. `alike` counts the records that changed to this price."""
        is_jump = self._is_jump(old, new)
        if not (is_jump or alike):
            return None
        if _ALL_NINES.fullmatch(new):
            return Suspicion(column, "placeholder", "a price of all nines is a placeholder")
        # An amount other than the main price, such as shipping, can become free for all.
        is_token = _TOKEN_PRICE.fullmatch(new) and (column == self._price or float(new) > 0)
        if is_token and (alike or self._are_most_prices_tokens):
            return Suspicion(column, "placeholder", f"a price of {new} throughout is a placeholder")
        if not is_jump:
            return None
        before, after = float(old), float(new)
        if after <= 0:
            return Suspicion(column, "implausible", "it fell to nothing")
        verb, factor = ("rose", after / before) if after > before else ("fell", before / after)
        return Suspicion(column, "implausible", f"it {verb} by a factor of {factor:,.0f}")

    def _is_jump(self, old: Any, new: str) -> bool:
        """Return True if a price rose or fell by at least the source's `hold.factor`."""
        # The old value may be of another type, if the field was retyped.
        if not (isinstance(old, str) and old.replace(".", "", 1).isdigit() and float(old) > 0):
            return False
        low, high = sorted((float(old), float(new)))
        # Rounding undoes the error of floating point, so that exactly tenfold counts.
        return high >= round(low * self._factor, 6)

    def _ends_a_sale(self, known: Values, price: str) -> bool:
        """Return True if the record showed this very amount before, as a former price."""
        amounts = (name for name, datatype in self._types.items() if datatype.is_money)
        return any(known.get(name) == price for name in amounts)

    def _prices_of(self, records: Iterable[Record]) -> list[str]:
        prices = (record.values.get(self._price) for record in records)
        return [price for price in prices if price is not None]

    @cached_property
    def _are_most_prices_tokens(self) -> bool:
        prices = self._prices_of(self._observation.records)
        return len(list(filter(_TOKEN_PRICE.fullmatch, prices))) >= NEARLY_ALL * len(prices)

    @cached_property
    def _is_price_column_broken(self) -> bool:
        """Return True if nearly all stored prices jumped or vanished. No new price is then trusted.

        Only the main price is checked. Other fields can vanish normally, as when a sale ends.
        """
        vanished = jumped = first_prices = 0
        for _, known, updates in self._differences:
            if self._price not in updates:
                continue
            old, new = (known or {}).get(self._price), updates[self._price]
            vanished += new is None
            first_prices += old is None
            jumped += new is not None and self._is_jump(old, new)
        if vanished + jumped < SEVERAL:
            return False
        # Work back to how many of these records had a price before. If 10 have one now, 3 of them
        # for the first time, and 2 others have lost theirs, then 10 - 3 + 2 = 9 had one.
        first_prices += len(self._prices_of(self._new_records))
        had_a_price = len(self._prices_of(self._observation.records)) - first_prices + vanished
        return vanished + jumped >= NEARLY_ALL * had_a_price

    def _changed_alike(self, column: str, value: Any, page: str) -> int:
        """Count the records that changed to a value, if it now fills the table or this page."""
        if not self._uniform:
            return 0
        return max(self._uniform.get((column, value, where), 0) for where in (None, page))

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
        if not (columns and (candidates := _common_values(self._observation.records, columns))):
            return {}
        counts = Counter[Group]()
        old_values = defaultdict[Group, set[str]](set)
        for column, old, new, url in self._replacements(columns):
            for group in candidates.intersection([(column, new, None), (column, new, url)]):
                counts[group] += 1
                if len(old_values[group]) < SEVERAL:
                    old_values[group].add(str(old))
        # Only several different values that become one are suspect. A shared value may change.
        converged = {group for group, old in old_values.items() if len(old) >= SEVERAL}
        return {group: counts[group] for group in _filling(self._observation.records, converged)}

    def _replacements(self, columns: set[str]) -> Iterator[tuple[str, Any, Any, str]]:
        """Yield the column, old value, new value and page wherever one value replaced another."""
        for record, known, updates in self._differences:
            for column in columns.intersection(updates):
                if known and updates[column] is not None and known.get(column) is not None:
                    yield column, known[column], updates[column], record.url

    def _name_suspicion(self, difference: Difference) -> Suspicion | None:
        """Suspect a whole record if it is new with a placeholder name, or is another product."""
        name = self._name
        if name not in self._types or not difference.updates.get(name):
            return None
        if difference.known is None and is_placeholder(difference.updates[name]):
            return Suspicion(name, "placeholder", "it is a placeholder", whole=True)
        why = self._why_another_product(difference)
        return Suspicion(name, "replaced", why, whole=True) if why else None

    def _why_another_product(self, difference: Difference) -> str:
        """Return why a renamed record that is keyed by address is another product, or ""."""
        record, known, updates = difference
        name = self._name
        if not (known and known.get(name) and self._layout.is_keyed_by_address):
            return ""
        # A placeholder, or a name that the whole table now has, is held as a value instead.
        if has_placeholder(updates[name]) or (name, updates[name], None) in self._uniform:
            return ""
        old, new = _words(str(known[name])), _words(updates[name])
        target = self._observation.redirects.get(record.url)
        # If one name has all the other's words, it is only a rewording. After a redirect, though,
        # it may be the product's successor.
        is_reworded = old <= new or new <= old
        # The first code, such as the GTIN, that both records have decides the matter.
        for code in self._layout.code_columns:
            if known.get(code) and record.values.get(code):
                if code in updates and (target or not is_reworded):
                    return f"its address now shows another product, with another {code}"
                return ""
        # With no code to go by, a new name needs more evidence. After a redirect, it is enough that
        # the price changed or that the name is no mere rewording. Without a redirect, both must
        # hold, and the names may share at most half of the shorter one's words.
        is_repriced = updates.get(self._price) is not None
        if target and old != new and (is_repriced or not is_reworded):
            return f"its address now leads to another product, at {target}"
        shares_few_words = len(old & new) <= min(len(old), len(new)) / 2
        if is_repriced and not is_reworded and shares_few_words:
            return "its address now shows another product, with another name and price"
        return ""

    def _redirect_suspicion(self, difference: Difference) -> Suspicion | None:
        """Suspect a change read from a record's own page, if that page now redirects.

        A page that gives the record's name is left to `_why_another_product`.
        """
        record, known, updates = difference
        redirects = self._observation.redirects
        if not (known and redirects):
            return None
        own_page = self._layout.address_of(record)
        # A redirect that keeps the last path segment and the parameters leads to the same item.
        if own_page not in redirects or item_part(own_page) == item_part(redirects[own_page]):
            return None

        def is_from_own_page(column: str) -> bool:
            evidence = record.evidence.get(column)
            return own_page == (evidence.url if evidence and evidence.url else record.url)

        if record.values.get(self._name) and is_from_own_page(self._name):
            return None
        # Report the most telling column that changed.
        for column in (*self._layout.code_columns, self._price, *updates):
            is_changed = column in self._types and updates.get(column) is not None
            if is_changed and is_from_own_page(column):
                why = f"its address now leads to another page, at {redirects[own_page]}"
                return Suspicion(column, "replaced", why, whole=True)
        return None


def _common_values(records: Iterable[Record], columns: Collection[str]) -> set[Group]:
    """Return the values that nearly fill a column in some stretch of one page's records.

    Only those can nearly fill a page or the table, so the others need not be counted in memory.
    """
    found: set[Group] = set()
    for page, page_records in groupby(records, attrgetter("url")):
        while stretch := [record.values for record in islice(page_records, COUNTED_AT_ONCE)]:
            for column in columns:
                counts = Counter([values.get(column) for values in stretch])
                del counts[None]
                for value, count in counts.most_common(1):
                    if count >= NEARLY_ALL * counts.total():
                        found.update([(column, value, None), (column, value, page)])
    return found


def _filling(records: Iterable[Record], groups: set[Group]) -> list[Group]:
    """Return the groups whose value nearly fills its column, on their page or in the table."""
    if not groups:
        return []
    columns = {column for column, _, _ in groups}
    equal = Counter[Group]()
    filled = Counter[tuple[str, str | None]]()
    for record in records:
        for column in columns:
            if (value := record.values.get(column)) is not None:
                for page in (None, record.url):
                    filled[column, page] += 1
                    if (column, value, page) in groups:
                        equal[column, value, page] += 1
    return [
        (column, value, page)
        for column, value, page in groups
        if equal[column, value, page] >= NEARLY_ALL * filled[column, page]
    ]


def _words(name: str) -> set[str]:
    """Split a name into words. In Chinese and Japanese, each character counts as one."""
    return set(re.findall(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+", fold(name)))
