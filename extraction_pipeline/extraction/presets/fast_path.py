"""Reads many pages by a preset. Product pages that share a template are read in part.

The same rules read the part and the whole. A reading of a part is taken only if one of its kind
came out as the whole page's did; any other page is read whole, and teaches the layout.
"""

import zlib
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from threading import Lock

from extraction_pipeline.errors import describe_error
from extraction_pipeline.extraction.pages import PageSet
from extraction_pipeline.extraction.presets.product import Layout, template_of
from extraction_pipeline.extraction.presets.reading import read_preset
from extraction_pipeline.page import Page
from extraction_pipeline.records import Reading, Values
from extraction_pipeline.sources import Schema

CHECKED_ONE_IN = 25  # pages that are read both ways though nothing is unusual about them
MAX_MISMATCHES = 5  # after which a template's pages are all read whole


@dataclass
class _TemplateState:
    layout: Layout = field(default_factory=Layout)
    proven: set[object] = field(default_factory=set)  # kinds of reading
    read_in_part: list[str] = field(default_factory=list)
    mismatches: int = 0


class PresetReader:
    def __init__(self, schema: Schema, pages: PageSet) -> None:
        self._schema, self._pages = schema, pages
        self._learns = schema.preset == "product" and not schema.many and len(pages.urls) > 2
        self._templates: defaultdict[object, _TemplateState] = defaultdict(_TemplateState)
        self._doubted: list[str] = []
        self._lock = Lock()

    def read_pages(self) -> dict[str, Reading]:
        readings = self._read_all(list(self._pages.urls))
        self._learns = False
        return readings | self._read_all(self._doubted)

    def _read_all(self, urls: list[str]) -> dict[str, Reading]:
        # The parser lets go of the interpreter, so a second thread uses a second core.
        with ThreadPoolExecutor(2) as pool:
            return dict(zip(urls, pool.map(self._read, urls), strict=True))

    def _read(self, url: str) -> Reading:
        try:
            if (page := self._pages.open(url)) is None:
                return Reading(url)
            if self._learns and page.kind == "html" and page.heading is not None:
                return self._read_by_template(url, page, self._templates[template_of(page)])
            return read_preset(self._schema, page)
        except Exception as error:
            return Reading(url, problem=describe_error(error))

    def _read_by_template(self, url: str, page: Page, state: _TemplateState) -> Reading:
        if state.mismatches >= MAX_MISMATCHES:
            return read_preset(self._schema, page)
        part = read_preset(self._schema, state.layout.excerpt(page)) if state.layout else None
        if part and not _is_sampled(url) and _is_complete(part, self._pages.known(url)):
            with self._lock:
                if _kind_of(part) in state.proven:
                    state.read_in_part.append(url)
                    return part
        whole = read_preset(self._schema, page)
        with self._lock:
            if part and _contents(part) == _contents(whole):
                state.proven.add(_kind_of(part))
                return whole
            state.mismatches += 1 if part else 0
            if part and _kind_of(part) in state.proven:
                self._doubted += state.read_in_part
                state.read_in_part, state.proven = [], set()
            if whole.records:
                state.layout.learn(page, whole)
        return whole


def _is_sampled(url: str) -> bool:
    """By address, so that the same pages are checked on every visit."""
    return zlib.crc32(url.encode()) % CHECKED_ONE_IN == 0


def _is_complete(reading: Reading, known: list[Values]) -> bool:
    """Whether it has all fields that the page had on the last visit."""
    had = {name for values in known for name, value in values.items() if value is not None}
    lacks = {name for each in reading.records for name, v in each.values.items() if v is None}
    return reading.whole and not reading.unread and not had & lacks


def _kind_of(reading: Reading) -> object:
    """Which fields were found and by what means, whatever their values, and the stock."""
    return frozenset(
        (
            *((name, each.note.partition(" (")[0]) for name, each in record.evidence.items()),
            *(name for name, text in (record.traits or {}).items() if text),
            record.values.get("in_stock"),
        )
        for record in reading.records
    )


def _contents(reading: Reading) -> object:
    return [(record.values, record.traits) for record in reading.records], reading.unread.keys()
