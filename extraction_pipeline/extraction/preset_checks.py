"""Amend a preset's readings with what only several pages, or the user, can show.

A preset judges each page alone, and cannot learn. `Reader` therefore passes its readings through:

- `PresetColumns`, which compares a field across pages and with the last visit. If most pages lose
  their brand at once although they still show it, the site was redesigned, and the field is
  withheld. Suspicion alone never drops a value: its page is opened again to confirm the fault.
- `PresetCorrections`, which teaches selectors for such a field, and lets them overrule the preset.
  They learn from the user's corrections, the last visit's values and the language model's audits.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

from extraction_pipeline.common.records import Evidence, Reading, Record
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.extraction.columns import ColumnProfile, ValuePair
from extraction_pipeline.extraction.combining import columns_of, pair_records, withhold
from extraction_pipeline.extraction.pages import PageSet
from extraction_pipeline.extraction.presets import is_row_number, is_site_name
from extraction_pipeline.extraction.ranking import page_features
from extraction_pipeline.extraction.selectors import Correction, Labelled, Selectors, is_violated
from extraction_pipeline.page import Page, PriceRole, role_for_field
from extraction_pipeline.page.comparing import place_of
from extraction_pipeline.sanitizing import record_key
from extraction_pipeline.sources import Schema

T = TypeVar("T")

SEVERAL = 3  # fewer pages than this prove nothing about a column
PAGES_CHECKED = 8  # the size of the sample that is opened again
NEARLY_ALL = 0.8  # this share of the sample must confirm a fault
WIDESPREAD = 0.25  # it is suspicious if this share of a column's texts changes in one visit
FOREIGN = "its only sum stands where the site's other pages show the prices of other products"
MISREAD = (
    "the pages still show its last values, which the preset no longer reads; "
    "give the field a `css` selector or an example"
)


class PresetColumns:
    """Amend the readings of pages with one record each, in place."""

    def __init__(self, schema: Schema, readings: dict[str, Reading], pages: PageSet) -> None:
        self._schema, self._readings, self._pages = schema, readings, pages

    def drop_fillers(self) -> None:
        """Null the placeholders in markup: a row number as `sku`, or the shop's name as `brand`.

        A value is a placeholder only if no label on its page shows it, and other products have real
        values.
        """
        self._drop_unshown("sku", is_row_number)
        # Test the commonest brands for being the site's name, unless all products have the same.
        brands = Counter(self._whole_column("brand"))
        for brand, _ in brands.most_common(SEVERAL):
            urls = [each.url for each in self._records("brand") if each.values["brand"] == brand]
            page = self._pages.open(urls[0]) if urls and len(brands) > 1 else None
            if page and is_site_name(page, brand):
                self._drop_unshown("brand", brand.__eq__)

    def drop_foreign_amounts(self) -> None:
        """Drop prices read from a place where the site's other pages show other products.

        A place is an element's path in the template. Such a one is a box like "Featured", which no
        rule has recognized.
        """
        names = [name for name, field in self._schema.fields.items() if field.datatype.is_money]
        known = self._pages.last_records
        read = [each for reading in self._readings.values() for each in reading.records]
        last = [each for url in sorted(known.keys() - self._readings.keys()) for each in known[url]]
        records = read + last
        uses = Counter(_place(record, name) for record in records for name in names)
        # The place of most pages' price is not in doubt.
        rare = {place for place, count in uses.items() if place and 2 * count < len(records)}
        suspects = [(each, name) for each in read for name in names if _place(each, name) in rare]
        foreign = self._foreign_places(records, names) if suspects else set()
        for record, name in suspects:
            if _place(record, name) not in foreign:
                continue
            # A former price, such as `list_price`, becomes null. Any other keeps its stored value.
            if role_for_field(name) is PriceRole.FORMER:
                record.values |= dict.fromkeys(columns_of(self._schema, name))
                del record.evidence[name]
            else:
                withhold(self._schema, self._readings[record.url], name, FOREIGN)

    def _foreign_places(self, records: list[Record], names: list[str]) -> set[int]:
        """Return the places that, on a sample of pages, mostly show sums other than the page's.

        A place must show only other sums on at least SEVERAL pages, and on SEVERAL times as many as
        those on which it shows the page's own.
        """
        priced = [each for each in records if any(each.values.get(name) for name in names)]
        others: Counter[int] = Counter()
        own: Counter[int] = Counter()
        for record in _spread_sample(priced):
            page = self._pages.open(record.url)
            values = {record.values.get(n) for n in names}
            amounts = page.content.amounts if page else ()
            prices = (e for e in amounts if e.role in (PriceRole.CURRENT, PriceRole.FORMER))
            shown = [(place_of(each.element), each.value in values) for each in prices]
            own.update(owned := {place for place, is_own in shown if is_own})
            others.update({place for place, _ in shown} - owned)
        return {place for place, count in others.items() if count >= SEVERAL * max(1, own[place])}

    def withhold_misread(self) -> dict[str, list[ValuePair]]:
        """Withhold each field that vanished or changed on pages that still show its last value.

        That points to a redesign, which leaves most values as they were. Return those pages, for
        each field that has enough of them to learn from.
        """
        proofs = {}
        for name, field in self._schema.fields.items():
            if field.many or not (field.datatype.is_text or field.datatype.is_money):
                continue
            column = ColumnProfile.of(name, self._readings, self._pages)
            if not (suspects := self._suspects(name, column)):
                continue
            checked = _spread_sample(suspects)
            shown = [cell for cell in checked if self._shows(cell.url, name, cell.old)]
            if len(shown) >= NEARLY_ALL * len(checked):
                if len(shown) >= SEVERAL:
                    proofs[name] = shown
                # If values changed, and were not only lost, also withhold those that are new on
                # pages which had none.
                appeared = [cell for cell in column.cells if cell.old is None and cell.new]
                is_only_lost = all(cell.new is None for cell in suspects)
                for cell in suspects if is_only_lost else suspects + appeared:
                    withhold(self._schema, self._readings[cell.url], name, MISREAD)
        return proofs

    def _suspects(self, name: str, column: ColumnProfile) -> list[ValuePair]:
        """Return the pages that lost a value, and those that changed it if too many did.

        A cell has one page's `old` and `new` value. `column.moved` has the cells that had a value,
        and now have another or none.
        """
        lost = [cell for cell in column.moved if cell.new is None]
        if self._schema.fields[name].datatype.is_money:
            # In a sale the old price is still shown, and perhaps only a style sheet strikes it.
            # So another price, or a doubt between two, is no sign of a fault, unless prices that
            # used to differ are now all the same.
            decided = [cell for cell in lost if name not in self._readings[cell.url].unread]
            return column.moved if column.has_become_uniform else decided
        changed = len(column.moved) - len(lost)
        is_widespread = changed >= max(SEVERAL, WIDESPREAD * len(self._whole_column(name)))
        return column.moved if is_widespread else lost

    def _drop_unshown(self, name: str, is_suspect: Callable[[Any], bool]) -> None:
        """Null the suspect values that no label shows, if SEVERAL other values are not suspect."""
        if sum(not is_suspect(value) for value in self._whole_column(name)) < SEVERAL:
            return
        for record in list(self._records(name)):
            value = record.values[name]
            if is_suspect(value) and not self._is_labelled(record.url, value):
                record.values[name] = None
                record.evidence.pop(name, None)

    def _records(self, name: str) -> Iterator[Record]:
        """Yield the records that have a text in a field."""
        for reading in self._readings.values():
            yield from (each for each in reading.records if isinstance(each.values.get(name), str))

    def _whole_column(self, name: str) -> list[str]:
        """Return a field's texts, with the last ones of the pages that were not read again."""
        unread = self._pages.last_records.keys() - self._readings.keys()
        last = (values.get(name) for url in unread for values in self._pages.known(url))
        read = [record.values[name] for record in self._records(name)]
        return read + [value for value in last if isinstance(value, str)]

    def _is_labelled(self, url: str, value: str) -> bool:
        page = self._pages.open(url)
        return bool(page and any(pair.value == value for pair in page.content.labels.pairs))

    def _shows(self, url: str, name: str, value: Any) -> bool:
        """Return True if a page shows a value as its own, whole, and in the field's role."""
        field = self._schema.fields[name]
        if not (page := self._pages.open(url)):
            return False
        if field.datatype.is_money:
            fitting = (each for each in page.amounts if each.role is role_for_field(name))
            nodes = [e.element.node for e in fitting if e.value == value and not e.is_in_sentence]
        else:
            # A hit has a `span` if the value is only a part of the element's text.
            nodes = [each.node for each in page.find(value, field) if not each.span]
            nodes += [pair.element.node for pair in page.labels.pairs if pair.value == value]
        # `page_features` lists what counts against a node, such as being in a menu or in another
        # product's card. So this asks for a node with nothing against it.
        return any(not page_features(page, node, is_subject=True) for node in nodes)


def _spread_sample(items: list[T]) -> list[T]:
    """Return at most PAGES_CHECKED items, evenly spaced: of 20 items, every third."""
    return items[:: 1 + len(items) // PAGES_CHECKED]


def _place(record: Record, name: str) -> int:
    """Return a hash of the path of the element that showed an amount, or 0 if none did."""
    return record.evidence[name].place if name in record.evidence else 0


JOINS_READINGS = "it is the key, which pairs a correction with its record; add `examples` instead"


class PresetCorrections:
    """Teach selectors beside a preset, and put their values in place of the preset's.

    The selectors' stored state has the user's `corrections`, and the `gaps`: the fields for which
    selectors only fill in where the preset finds no value. For other fields they overrule it.
    """

    def __init__(self, schema: Schema, selectors: Selectors) -> None:
        self._schema, self._selectors, self._state = schema, selectors, selectors.state

    def correct(
        self, page: Page, record: Record, read: Reading, names: list[str], pages: PageSet
    ) -> dict[str, str]:
        """Learn the named fields from the user's record, and return why any was not learned.

        `read` is the preset's own reading of the page.
        """
        schema = self._schema
        key = record_key(self._schema, record)
        # On a listing, the selectors' records are paired with the preset's by key. So the key
        # cannot be corrected, and the selectors first learn to read it as the preset does.
        pairing = list(schema.key) if schema.many else []
        if keys := [name for name in names if name in pairing]:
            return dict.fromkeys(keys, JOINS_READINGS)
        if pairing and any(record.values.get(name) is not None for name in names):
            self._selectors.learn([(page, [_only(each, pairing) for each in read.records])], pages)
        self._state.gaps = [name for name in self._state.gaps if name not in names]
        preset_values = next((r.values for r in read.records if record_key(schema, r) == key), {})
        by_preset = Record(page.url, preset_values, key=key or "")
        return self._selectors.correct(
            page, _only(record, pairing + names), names, pages, by_preset
        )

    def learn(self, labelled: Labelled, pages: PageSet, how: str, *, overrules: bool) -> bool:
        """Learn the fields that these records have, and return True if any was learned.

        Without `overrules`, what is learned only fills in where the preset finds nothing.
        Nothing is learned for a listing or for variants, where a page has several records.
        """
        names = {name for _, records in labelled for each in records for name in each.values}
        gaps = set(self._state.gaps)
        new = names - self._selectors.learned
        if self._schema.many or self._schema.variants:
            return False
        if not self._selectors.learn(labelled, pages, how):
            return False
        # A field that already overrules the preset goes on doing so.
        self._state.gaps = sorted(gaps - names if overrules else gaps | new)
        return True

    def apply(self, readings: dict[str, Reading], pages: PageSet) -> None:
        """Put the corrected values into the preset's readings, in place."""
        schema, corrections = self._schema, self._state.corrections
        names = self._selectors.learned - set(schema.key if schema.many else ())
        if not (names := names | {each.field for each in corrections}):
            return
        by_key = {(each.key, each.field): each for each in corrections}
        found = self._read(pages)
        for url, reading in readings.items():
            others = found[url].records if url in found else []
            for record, other in pair_records(schema, reading.records, others):
                for name in names:
                    correction = by_key.get((record_key(schema, record) or "", name))
                    self._overrule(record, name, other, correction, pages)
            # A corrected field is no longer "not extracted" once every record has it.
            reading.unread = {
                name: why
                for name, why in reading.unread.items()
                if name not in names or not all(name in each.values for each in reading.records)
            }

    def _read(self, pages: PageSet) -> dict[str, Reading]:
        """Read all pages by the selectors, but attempt repairs only on the corrected pages.

        On other pages, the only known values are the preset's.
        """
        if not self._selectors.learned:
            return {}
        corrected = {each.url for each in self._state.corrections}
        found = self._selectors.read_pages(pages.only(filter(corrected.__contains__, pages.urls)))
        for url in (url for url in pages.urls if url not in found):
            with suppress(PipelineError):  # the preset has reported it
                if page := pages.open(url):
                    found[url] = self._selectors.read(page)
        return found

    def _overrule(
        self,
        record: Record,
        name: str,
        other: Record | None,
        correction: Correction | None,
        pages: PageSet,
    ) -> None:
        """Replace, null or withhold a value of the preset. `other` is from the selectors.

        For a field in `gaps`, any value that the preset read stays. Otherwise the first case that
        fits decides:

        1. The preset repeats a value where the user said that there is none. It becomes null.
        2. The selectors read a value. It replaces the preset's.
        3. The preset repeats a rejected value, or it is known to misread the field and the
           selectors find the field absent. The value is withheld.

        If none fits, the preset's value stays.
        """
        columns = columns_of(self._schema, name)
        read = record.values.get(name)
        if name in self._state.gaps and read is not None:
            return
        page = pages.open(record.url) if correction else None
        # The preset has again read the value that the user rejected, and the page still shows the
        # user's value, if there was one.
        is_rejected = correction and page and is_violated(correction, read, page, self._schema)
        is_absent = other and name in other.values and other.values[name] is None
        if is_rejected and correction and correction.value is None:
            record.values |= dict.fromkeys(columns)
            record.evidence[name] = Evidence("preset", note="the user said that it shows none")
        elif other and other.values.get(name) is not None:
            record.values |= {
                each: other.values[each] for each in columns if other.values.get(each) is not None
            }
            record.evidence[name] = other.evidence[name]
        elif is_rejected or (read and is_absent and self._misreads(name)):
            # The preset's value is wrong and there is no better one. A column that is left out
            # counts as not extracted, so its stored value stays.
            for column in columns:
                record.values.pop(column, None)

    def _misreads(self, name: str) -> bool:
        """Return True if the preset is known to read the wrong text for a field across pages.

        A field with no correction has selectors because the last visit's values or the model showed
        a fault in the preset. A user's correction shows a fault on one page only, so it does not
        count. Only text fields are judged this way.
        """
        is_corrected = any(each.field == name for each in self._state.corrections)
        return self._schema.fields[name].datatype.is_text and not is_corrected


def _only(record: Record, names: list[str]) -> Record:
    return Record(record.url, {name: record.values.get(name) for name in names})
