"""Overrule a preset where it is known to misread, with selectors, since it cannot learn itself.

The user's corrections teach them, as do the last visit after a redesign, and the model's audits.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec
from msgspec import Struct

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.extraction.combining import columns_of, paired
from extraction_pipeline.extraction.learned import Learned
from extraction_pipeline.extraction.pages import PageSet
from extraction_pipeline.extraction.selectors import Labelled, Selectors
from extraction_pipeline.page import Page
from extraction_pipeline.page.occurrences import Finder
from extraction_pipeline.records import Evidence, Reading, Record, Repair, Values
from extraction_pipeline.sanitizing import record_key
from extraction_pipeline.sources import Schema

JOINS_READINGS = "it is the key, which pairs a correction with its record; add `examples` instead"


class Overruling(Struct, frozen=True):
    """Hold one correction by the user: the right value, and the one that the preset read."""

    field: str
    url: str
    key: str
    value: Any  # None where the page shows none
    rejected: Any  # what the preset reads


class PresetCorrections:
    """Learn, apply and store the selectors that overrule one preset."""

    def __init__(self, schema: Schema, role: str, learned: Learned) -> None:
        self._schema, self._learned = schema, learned
        self._name = f"{role}_corrected"
        stored = learned.selectors.get(self._name, {})
        self._overrulings = msgspec.convert(stored.get("overrulings", []), list[Overruling])
        self._taught: set[str] = set(stored.get("fields", []))  # by others than the user
        # Those of them that the preset only fails to find, so that its own values stand.
        self._gaps: set[str] = set(stored.get("gaps", []))
        self._selectors = self._selectors_for([])

    @property
    def repairs(self) -> list[Repair]:
        """Return the repairs of these selectors during this visit."""
        return self._selectors.repairs if self._selectors else []

    def correct(
        self, page: Page, record: Record, read: Reading, names: list[str], pages: PageSet
    ) -> dict[str, str]:
        """Learn the named fields from the user's record, and return why any was not learned.

        `read` is the preset's own reading of the page.
        """
        schema, key = self._schema, record_key(self._schema, record) or ""
        if schema.many and (keys := [name for name in names if name in schema.key]):
            return dict.fromkeys(keys, JOINS_READINGS)
        shown = [name for name in names if record.values.get(name) is not None]
        self._gaps -= set(names)
        self._selectors = self._selectors_for(shown)
        problems = {}
        if shown and self._selectors:
            if schema.many:
                self._selectors.learn(
                    [(page, [_only(each, schema.key) for each in read.records])], pages
                )
            taught = _only(record, (*schema.key, *shown) if schema.many else tuple(shown))
            problems = self._selectors.correct(page, taught, shown, pages)
        wrong: Values = next((r.values for r in read.records if record_key(schema, r) == key), {})
        self._overrulings = [
            *(each for each in self._overrulings if each.key != key or each.field not in names),
            *(Overruling(n, page.url, key, record.values.get(n), wrong.get(n)) for n in names),
        ]
        return problems

    def learn(self, lessons: Labelled, pages: PageSet, how: str, *, overrules: bool) -> bool:
        """Learn the fields that these records have, and return True if any was learned.

        Without `overrules`, what is learned only fills in where the preset finds nothing.
        """
        names = {name for _, records in lessons for each in records for name in each.values}
        if self._schema.many or self._schema.variants:
            return False
        self.remember()
        selectors = self._selectors_for([*names & self._schema.fields.keys()])
        if not (selectors and selectors.learn(lessons, pages, how)):
            return False
        self._selectors = selectors
        self._gaps = self._gaps - names if overrules else self._gaps | (names - self._taught)
        self._taught |= names & self._schema.fields.keys()
        return True

    def apply(self, readings: dict[str, Reading], pages: PageSet) -> None:
        """Put the corrected values into the preset's readings, in place."""
        overrulings = [each for each in self._overrulings if each.field in self._schema.fields]
        names = {each.field for each in overrulings} | (self._taught & self._schema.fields.keys())
        if not names:
            return
        by_key = {(each.key, each.field): each for each in overrulings}
        found = self._read(pages, {each.url for each in overrulings})
        for url, reading in readings.items():
            others = found[url].records if url in found else []
            for record, other in paired(self._schema, reading.records, others):
                for name in names:
                    overruling = by_key.get((record_key(self._schema, record) or "", name))
                    self._overrule(record, name, other, overruling, pages)
            reading.unread = {
                name: why
                for name, why in reading.unread.items()
                if name not in names or not all(name in each.values for each in reading.records)
            }

    def remember(self) -> None:
        """Write the corrections and their selectors into the Learned that was given."""
        if self._overrulings or self._taught:
            stored = self._selectors.dump() if self._selectors else {}
            overrulings = msgspec.json.decode(msgspec.json.encode(self._overrulings))
            names = {"fields": sorted(self._taught), "gaps": sorted(self._gaps)}
            taught = names if self._taught else {}
            self._learned.selectors[self._name] = stored | {"overrulings": overrulings} | taught

    def _read(self, pages: PageSet, corrected: set[str]) -> dict[str, Reading]:
        """Read all pages by the selectors, but repair those only on the corrected pages.

        On other pages, the only known values are the preset's.
        """
        if not self._selectors:
            return {}
        found = self._selectors.read_pages(
            pages.only(url for url in pages.urls if url in corrected)
        )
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
        said: Overruling | None,
        pages: PageSet,
    ) -> None:
        """Replace, null or withhold one of the preset's values, as the corrections require."""
        columns = columns_of(self._schema, name)
        if name in self._gaps and record.values.get(name) is not None:
            return
        if said and said.value is None and record.values.get(name) == said.rejected:
            record.values |= dict.fromkeys(columns)
            record.evidence[name] = Evidence("preset", note="the user said that it shows none")
        elif other and other.values.get(name) is not None:
            record.values |= {
                each: other.values[each] for each in columns if other.values.get(each) is not None
            }
            record.evidence[name] = other.evidence[name]
        elif other and name in other.values and self._misreads(name) and record.values.get(name):
            for column in columns:
                record.values.pop(column, None)
        elif said and said.value is not None and record.values.get(name) == said.rejected:
            page = pages.open(record.url)
            if page and Finder(page).find(said.value, self._schema.fields[name]):
                for column in columns:
                    record.values.pop(column, None)

    def _misreads(self, name: str) -> bool:
        """Return True if the preset takes another text for a field, even on a page with none."""
        return name in self._taught and self._schema.fields[name].datatype.is_text

    def _selectors_for(self, further: list[str]) -> Selectors | None:
        names = {*further, *(each.field for each in self._overrulings if each.value is not None)}
        names |= self._taught
        if not names & self._schema.fields.keys():
            return None
        schema = self._schema.only(names | set(self._schema.key if self._schema.many else ()))
        return Selectors(replace(schema, preset=None), self._learned.selectors.get(self._name))


def _only(record: Record, names: tuple[str, ...]) -> Record:
    return Record(record.url, {name: record.values.get(name) for name in names})
