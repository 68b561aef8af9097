"""Read many pages by a preset. Product pages that share a template are read in part.

The same rules read the part and the whole. The reading of a part is trusted only if an earlier one
of its kind matched the reading of its whole page. Any other page is read whole, and shows which
parts of the template matter.
"""

import re
import zlib
from collections import defaultdict
from dataclasses import dataclass, field
from threading import Lock
from typing import NamedTuple

from extraction_pipeline.common.records_records import Reading, Values
from extraction_pipeline.errors import describe_error
from extraction_pipeline.extraction.pages import map_pages
from extraction_pipeline.extraction.pages_pages import PageSet
from extraction_pipeline.extraction.presets.product import TemplateUsage
from extraction_pipeline.extraction.presets.reading_reading import read_preset
from extraction_pipeline.page import Page
from extraction_pipeline.sources import Schema

CHECKED_ONE_IN = 25  # pages that are read both ways though nothing is unusual about them
_DETAILS = re.compile(r"\d+| \(.*")  # of a note on how a value was found
MAX_MISMATCHES = 5  # after which a template's pages are all read whole


@dataclass
class _TemplateState:
    layout: TemplateUsage = field(default_factory=TemplateUsage)
    proven: set[object] = field(default_factory=set)  # kinds of reading
    mismatches: int = 0


class _PageReading(NamedTuple):
    reading: Reading
    rests_on: object = None  # the template, if the page was read in part
    refutes: object = None  # the template, if a proven kind of reading came out wrong


class PresetReader:
    """Read a set of pages by a preset, learning which parts of each template to read."""

    def __init__(self, schema: Schema, pages: PageSet) -> None:
        self._schema, self._pages = schema, pages
        self._learns = schema.preset == "product" and not schema.many and len(pages.urls) > 2
        self._templates: defaultdict[object, _TemplateState] = defaultdict(_TemplateState)
        self._lock = Lock()

    def read_pages(self) -> dict[str, Reading]:
        """Return each page's reading by URL. If a shortcut proves wrong, its pages are reread."""
        found = map_pages(self._read, self._pages.urls, may_fork=self._pages.is_local)
        refuted = {each.refutes for each in found.values()} - {None}
        doubted = [url for url, each in found.items() if each.rests_on in refuted]
        self._learns = False
        found |= map_pages(self._read, doubted, may_fork=self._pages.is_local)
        return {url: each.reading for url, each in found.items()}

    def _read(self, url: str) -> _PageReading:
        try:
            if (page := self._pages.open(url)) is None:
                return _PageReading(Reading(url))
            if self._learns and page.kind == "html" and page.heading is not None:
                found = self._read_by_template(url, page)
                page.release()
                return found
            return _PageReading(read_preset(self._schema, page))
        except Exception as error:
            return _PageReading(Reading(url, problem=describe_error(error)))

    def _read_by_template(self, url: str, page: Page) -> _PageReading:
        state = self._templates[template := page.template]
        if state.mismatches >= MAX_MISMATCHES:
            return _PageReading(read_preset(self._schema, page))
        part = read_preset(self._schema, state.layout.excerpt(page)) if state.layout else None
        is_proven = part is not None and _kind_of(part) in state.proven
        is_trusted = is_proven and not _is_sampled(url)
        if part and is_trusted and _is_complete(part, self._pages.known(url)):
            return _PageReading(part, rests_on=template)
        whole = read_preset(self._schema, page)
        with self._lock:
            if part and _contents(part) == _contents(whole):
                state.proven.add(_kind_of(part))
                return _PageReading(whole)
            state.mismatches += 1 if part else 0
            if is_proven:
                state.proven = set()
            if whole.records:
                state.layout.learn(page, whole)
        return _PageReading(whole, refutes=template if is_proven else None)


def _is_sampled(url: str) -> bool:
    """Pick pages to read both ways by their URL, so that every visit checks the same ones."""
    return zlib.crc32(url.encode()) % CHECKED_ONE_IN == 0


def _is_complete(reading: Reading, known: list[Values]) -> bool:
    """Return True if a reading has all the fields that the page had on the last visit."""
    had = {name for values in known for name, value in values.items() if value is not None}
    lacks = {name for each in reading.records for name, v in each.values.items() if v is None}
    return reading.whole and not reading.unread and not had & lacks


def _kind_of(reading: Reading) -> object:
    """Summarize a reading by which fields were found and how, and by whether it is in stock."""
    return frozenset(
        (
            *((name, _DETAILS.sub("", each.note)) for name, each in record.evidence.items()),
            *(name for name, text in (record.traits or {}).items() if text),
            record.values.get("in_stock"),
        )
        for record in reading.records
    )


def _contents(reading: Reading) -> object:
    return [(record.values, record.traits) for record in reading.records], reading.unread.keys()
