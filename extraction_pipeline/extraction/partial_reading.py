"""Read only the needed parts of pages that share a template, and check that this loses nothing.

The first page of a template is read whole, which shows the parts that the reader needs. Later
pages are trimmed to those parts before they are parsed. The reading of a trimmed page is used only
if all of these hold, and otherwise the whole page is read:

- An earlier page, whose fields were found in the same way, gave equal values trimmed and whole.
- It has every field that the page had on the last visit.
- The page is not one of those that are read both ways as a spot check.

If a spot check fails, all pages of that template that were read in part are read again, whole.

A *cut* describes one element that trimming empties. A *reading* holds the records of one page.
"""

import re
import zlib
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from threading import Lock
from typing import Generic, TypeVar
from urllib.parse import urlsplit

from selectolax.lexbor import LexborNode

from extraction_pipeline.common.records import Reading, Values
from extraction_pipeline.errors import describe_error
from extraction_pipeline.extraction.pages import PageSet, map_pages
from extraction_pipeline.page import Page
from extraction_pipeline.page.trimming import Cut, find_cuts, trim

FEWEST_PAGES = 8  # with fewer pages of a host, learning costs more time than it saves
CHECKED_ONE_IN = 25  # one page in this many is read both ways
MAX_MISMATCHES = 5  # after this many unequal readings, a template's pages are all read whole
# The numbers and the bracketed explanation in an evidence note.
_DETAILS = re.compile(r"\d+| \(.*")

Result = TypeVar("Result")
Template = tuple[str, ...]  # as `Page.template` gives it


@dataclass
class _TemplateState:
    """Hold what is known about reading one template in part."""

    cuts: list[Cut] | None = None  # None until a page has been read whole
    # The `_kind_of` each partial reading that was equal to the reading of its whole page.
    proven_kinds: set[object] = field(default_factory=set)
    mismatches: int = 0


@dataclass
class _Outcome(Generic[Result]):
    """Hold a page's result, and what it relies on or disproves."""

    result: Result
    relies_on: Template | None = None  # its template, if the page was read in part
    disproves: Template | None = None  # its template, if the page failed a spot check


class PartialReader(ABC, Generic[Result]):
    """Read a set of pages. A subclass says how to read one, and which of its parts it needs."""

    def __init__(self, pages: PageSet) -> None:
        self.pages = pages
        self._pages_of_host = Counter(urlsplit(url).netloc for url in pages.urls)
        self._states: defaultdict[Template, _TemplateState] = defaultdict(_TemplateState)
        self._last_template: dict[str, Template] = {}  # by host
        self._lock = Lock()

    @abstractmethod
    def can_read_in_part(self, page: Page) -> bool:
        """Return True if reading in part suits this page and the reader's schema."""

    @abstractmethod
    def read_whole(self, page: Page) -> Result:
        """Read a page with no shortcut."""

    def read_part(self, trimmed: Page) -> Result:
        """Read a trimmed page. A subclass may skip more of it."""
        return self.read_whole(trimmed)

    @abstractmethod
    def learn_needs(self, page: Page, result: Result) -> list[LexborNode] | None:
        """Return the nodes that a whole page's result depends on, or None if it shows too few."""

    @abstractmethod
    def reading_of(self, result: Result) -> Reading:
        """Return the reading that a result holds."""

    @abstractmethod
    def failure(self, reading: Reading) -> Result:
        """Wrap the empty reading of a page that could not be read."""

    def read_pages(self) -> dict[str, Result]:
        """Return each page's result by its URL."""
        outcomes = map_pages(self._read, self.pages.urls, may_fork=self.pages.is_local)
        disproved = {each.disproves for each in outcomes.values() if each.disproves}
        doubted = [url for url, each in outcomes.items() if each.relies_on in disproved]
        self._pages_of_host.clear()  # so that no page is read in part again
        outcomes |= map_pages(self._read, doubted, may_fork=self.pages.is_local)
        return {url: each.result for url, each in outcomes.items()}

    def _read(self, url: str) -> _Outcome[Result]:
        try:
            if (page := self.pages.open(url)) is None:
                return _Outcome(self.failure(Reading(url, problem="the page could not be opened")))
            host = urlsplit(url).netloc
            is_one_of_many = self._pages_of_host[host] >= FEWEST_PAGES
            if is_one_of_many and page.format == "html" and self.can_read_in_part(page):
                trimmed = self._trim(page, host)
                outcome = self._read_by_template(url, page, trimmed)
                trimmed.release()
            else:
                outcome = _Outcome(self.read_whole(page))
            if len(self.pages.urls) > 1:  # a lone page is often the caller's own, and used again
                page.release()
            return outcome
        except Exception as error:
            return _Outcome(self.failure(Reading(url, problem=describe_error(error))))

    def _trim(self, page: Page, host: str) -> Page:
        """Trim a page by its template's cuts, or return it as it is if none are known yet.

        A page must be parsed to tell its template, so we first guess that of the host's last page.
        """
        if guess := self._last_template.get(host):
            trimmed = trim(page, self._states[guess].cuts or [])
            if trimmed.template == guess:
                return trimmed
        self._last_template[host] = page.template
        trimmed = trim(page, self._states[page.template].cuts or [])
        return trimmed if trimmed.template == page.template else page

    def _read_by_template(self, url: str, page: Page, trimmed: Page) -> _Outcome[Result]:
        """Read a page in part if that is proven safe. Otherwise read it whole and learn from it."""
        template = trimmed.template
        state = self._states[template]
        # A template is told by the elements around the heading, so a page without one is not
        # trusted.
        if trimmed.heading is None or state.mismatches >= MAX_MISMATCHES:
            return _Outcome(self.read_whole(page))
        if state.cuts is None:
            whole = self.read_whole(page)
            self._learn(state, page, whole)
            return _Outcome(whole)

        part = self.read_part(trimmed)
        partial = self.reading_of(part)
        is_proven = _kind_of(partial) in state.proven_kinds
        if is_proven and not _is_spot_checked(url) and _is_complete(partial, self.pages.known(url)):
            return _Outcome(part, relies_on=template)

        whole = self.read_whole(page)
        if _contents(partial) == _contents(self.reading_of(whole)):
            state.proven_kinds.add(_kind_of(partial))
            return _Outcome(whole)
        state.mismatches += 1
        if is_proven:  # a way of reading that was trusted has failed, so trust none of them
            state.proven_kinds = set()
        self._learn(state, page, whole)
        return _Outcome(whole, disproves=template if is_proven else None)

    def _learn(self, state: _TemplateState, page: Page, whole: Result) -> None:
        """Keep only the cuts that suit this page and the earlier ones."""
        with self._lock:
            if (needed := self.learn_needs(page, whole)) is None:
                return
            cuts = find_cuts(page, needed)
            state.cuts = cuts if state.cuts is None else [cut for cut in cuts if cut in state.cuts]


def _is_spot_checked(url: str) -> bool:
    """Pick the pages to read both ways by their URL, so that every visit checks the same ones."""
    return zlib.crc32(url.encode()) % CHECKED_ONE_IN == 0


def _is_complete(reading: Reading, known: list[Values]) -> bool:
    """Return True if a reading has all the fields that the page had on the last visit."""
    had = {name for values in known for name, value in values.items() if value is not None}
    lacks = {name for each in reading.records for name, v in each.values.items() if v is None}
    # `reading.whole` says that no record is missing, and not that the page was read untrimmed.
    # `unread` has the fields that were not extracted.
    return reading.whole and not reading.unread and not had & lacks


def _kind_of(reading: Reading) -> object:
    """Summarize a reading by which fields were found and how, and by whether it is in stock.

    Each kind must be proven by itself. So the first sold-out page of a template is read both ways,
    and so is the first whose price comes from another place. Traits are values that have no column,
    such as a part number.
    """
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
