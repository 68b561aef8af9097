"""Overrule a preset where it is known to misread, with selectors, since it cannot learn itself.

The user's corrections teach them, as do the last visit after a redesign, and the model's audits.
"""

from contextlib import suppress

from extraction_pipeline.common.records_records import Evidence, Reading, Record
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.extraction.combining import columns_of, pair_records
from extraction_pipeline.extraction.pages_pages import PageSet
from extraction_pipeline.extraction.selectors import Correction, Labelled, Selectors, is_violated
from extraction_pipeline.page import Page
from extraction_pipeline.sanitizing import record_key
from extraction_pipeline.sources import Schema

JOINS_READINGS = "it is the key, which pairs a correction with its record; add `examples` instead"


class PresetCorrections:
    """Teach selectors beside a preset, and put their values in place of the preset's."""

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
        pairing = list(schema.key) if schema.many else []
        if keys := [name for name in names if name in pairing]:
            return dict.fromkeys(keys, JOINS_READINGS)
        if pairing and any(record.values.get(name) is not None for name in names):
            self._selectors.learn([(page, [_only(each, pairing) for each in read.records])], pages)
        self._state.gaps = [name for name in self._state.gaps if name not in names]
        misread = next((r.values for r in read.records if record_key(schema, r) == key), {})
        by_preset = Record(page.url, misread, key=key or "")
        return self._selectors.correct(
            page, _only(record, pairing + names), names, pages, by_preset
        )

    def learn(self, labelled: Labelled, pages: PageSet, how: str, *, overrules: bool) -> bool:
        """Learn the fields that these records have, and return True if any was learned.

        Without `overrules`, what is learned only fills in where the preset finds nothing.
        """
        names = {name for _, records in labelled for each in records for name in each.values}
        gaps = set(self._state.gaps)
        new = names - self._selectors.learned
        if self._schema.many or self._schema.variants:
            return False
        if not self._selectors.learn(labelled, pages, how):
            return False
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
            reading.unread = {
                name: why
                for name, why in reading.unread.items()
                if name not in names or not all(name in each.values for each in reading.records)
            }

    def _read(self, pages: PageSet) -> dict[str, Reading]:
        """Read all pages by the selectors, but repair those only on the corrected pages.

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
        """Replace, null or withhold a value of the preset. `other` is from the selectors."""
        columns = columns_of(self._schema, name)
        read = record.values.get(name)
        if name in self._state.gaps and read is not None:
            return
        page = pages.open(record.url) if correction else None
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
            for column in columns:
                record.values.pop(column, None)

    def _misreads(self, name: str) -> bool:
        """Return True if the preset takes another text for a field, even on a page with none.

        Several pages showed that, whereas the user's correction speaks of one.
        """
        is_corrected = any(each.field == name for each in self._state.corrections)
        return self._schema.fields[name].datatype.is_text and not is_corrected


def _only(record: Record, names: list[str]) -> Record:
    return Record(record.url, {name: record.values.get(name) for name in names})
