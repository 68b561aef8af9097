"""Follows each listing of a visit to its end, and doubts an end that the last visit passed."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from extraction_pipeline.errors import PipelineError, SourceError
from extraction_pipeline.fetching.fetcher import Fetched
from extraction_pipeline.fetching.health import BLANK, CONSENT_WALL, diagnose
from extraction_pipeline.fetching.pages import Crawl, DataTest, FetchedPage, PageError
from extraction_pipeline.fetching.pagination import DATA_FORMATS, Paginator
from extraction_pipeline.fetching.session import FetchSession
from extraction_pipeline.fetching.targets import PageRequest
from extraction_pipeline.page.pager_counts import stated_count
from extraction_pipeline.sources.fetch_options import Pagination

NOTHING_NEW = "lists nothing new, though the page before leads to it; run again later"


class Listings:
    def __init__(
        self, session: FetchSession, has_data: DataTest, report: Callable[[str], None]
    ) -> None:
        self._session, self._has_data, self._report = session, has_data, report
        self._options = session.source.options.paginate or Pagination()
        self._paginators: defaultdict[int, Paginator] = defaultdict(
            lambda: Paginator(session.source)
        )
        last = session.previous or Crawl()
        self._last = {page.url: page for page in last.pages}
        self._was_complete = last.complete
        # By a listing's first page and a position in it, the page that the last visit had there.
        self._last_at: dict[tuple[str, int], str] = {}
        first = ""
        for page in last.pages:
            first = first if page.position else page.url
            if page.outcome != "gone":
                self._last_at[first, page.position] = page.url
        self._firsts: dict[int, FetchedPage] = {}
        self._doubted_ends: dict[int, str] = {}  # by listing, a page that seemed its end
        # The listings whose last page still links onwards.
        self._overrunning: set[str] = set(last.memory.get("overrunning", ()))

    @property
    def memory(self) -> dict[str, Any]:
        return {"overrunning": sorted(self._overrunning)} if self._overrunning else {}

    async def go_on(
        self, target: PageRequest, fetched: Fetched
    ) -> tuple[Fetched | None, PageRequest | None]:
        """The page to keep, unless it lies past the end, and the one to fetch next."""
        if not target.position:
            self._firsts[target.listing] = fetched.page
        further = None
        try:
            if await asyncio.to_thread(self._is_past_the_end, target, fetched):
                return None, self._look_past_the_end(target, fetched)
            if hole := self._doubted_ends.pop(target.listing, None):
                self._report(f"{hole}: lists nothing new, but the pages after it do")
            if fetched.page.outcome == "ok":
                await asyncio.to_thread(self._note_total, target, fetched)
                further = await asyncio.to_thread(self._further, target, fetched)
            if not further and self._options.auto and fetched.page.outcome == "ok":
                fetched = await self._with_more_loaded(target, fetched)
                further = await asyncio.to_thread(self._further, target, fetched)
        except SourceError:
            raise
        except PageError as error:
            self._report(f"{target.url}: {error}")
        except PipelineError as error:
            fetched.page.outcome, fetched.page.reason = "refused", str(error)
        return fetched, further

    def _known(self, target: PageRequest, position: int) -> list[str]:
        url = self._last_at.get((self._firsts[target.listing].url, position))
        return [url] if url else []

    def _is_past_the_end(self, target: PageRequest, fetched: Fetched) -> bool:
        page, was_there = fetched.page, target.url in self._known(target, target.position)
        if page.outcome != "ok":
            if (page.outcome, page.reason) == BLANK or page.status == 204:
                # A page that had content on the last visit may just have failed to load.
                return target.via == "guess" and not was_there
            is_missing = page.outcome in ("gone", "soft_404")
            return is_missing and (target.via == "guess" or self._never_was(target))
        if not (target.template or self._options.auto or self._options.next):
            return False
        document = self._session.fetcher.document(fetched)
        has_data = None
        if document.format not in DATA_FORMATS:
            is_counted = target.template or target.via == "guess"
            if not is_counted and not self._options.auto:
                return False
            has_data = self._has_data(document, "main")
            verdict = None if has_data else diagnose(document, has_records=has_data is None)
            # A banner that let the first page be read is no wall.
            if verdict and not (verdict == CONSENT_WALL and target.position):
                page.outcome, page.reason = verdict
                return self._is_past_the_end(target, fetched)
        if not self._paginators[target.listing].is_past_the_end(target, document, has_data):
            return False
        first = self._firsts[target.listing].url
        if target.via == "next" and document.format not in DATA_FORMATS:
            if was_there and first not in self._overrunning:
                page.outcome, page.reason = "failed", NOTHING_NEW
                return False
            self._overrunning.add(first)
        return True

    def _never_was(self, target: PageRequest) -> bool:
        """Many a last page links to one more, which is no loss if it never had records."""
        is_linked = target.via == "next" and bool(self._options.auto) and not target.template
        first = self._firsts[target.listing]
        if not is_linked or first.kind != "html":
            return False
        if self._was_complete and not self._known(target, target.position):
            self._overrunning.add(first.url)
        return first.url in self._overrunning

    def _look_past_the_end(self, target: PageRequest, fetched: Fetched) -> PageRequest | None:
        """One page that is down must not pass for the end of a listing that went on last time."""
        known = self._known(target, target.position + 1)
        if target.listing in self._doubted_ends or not known:
            return None
        further = self._paginators[target.listing].after(target, None, "", known)
        if not target.template:
            address = self._session.client.access.address_of(known[0])
            further = replace(target, url=known[0], address=address, via="guess")
            further.position += 1
        self._doubted_ends[target.listing] = target.url
        return further

    def _further(self, target: PageRequest, fetched: Fetched) -> PageRequest | None:
        if not target.address or not (target.template or self._options.next or self._options.auto):
            return None
        document = self._session.fetcher.document(fetched)
        known = self._known(target, target.position + 1)
        further = self._paginators[target.listing].after(target, document, fetched.next_link, known)
        if further and not further.template:
            access = self._session.client.access
            further.url = access.secrets.hide(further.url)
            further.address = access.address_of(further.address)
            further.may_be_private = fetched.private
        return further

    async def _with_more_loaded(self, target: PageRequest, fetched: Fetched) -> Fetched:
        page, last = fetched.page, self._last.get(target.url)
        document = self._session.fetcher.document(fetched)
        if page.rendered or not target.address or document.format != "html":
            return fetched
        pager = await asyncio.to_thread(lambda: document.pager)
        is_sure = bool(pager.button or (last and last.rendered))
        # Nothing marks endless scroll, so each new version of a one-page listing is tried.
        is_tried = last is not None and last.digest == page.digest
        is_whole = pager.count is not None and pager.count.shown == pager.count.total
        may_scroll = not (target.position or is_tried or is_whole) and document.health.has_scripts
        if not is_sure and not may_scroll:
            return fetched
        loaded = await self._session.renderer.load_more(target, fetched, is_sure=is_sure)
        loaded.page.total, loaded.page.is_total_bare = page.total, page.is_total_bare
        return loaded

    def _note_total(self, target: PageRequest, fetched: Fetched) -> None:
        """How many records the listing should give, on its first page."""
        page, options = fetched.page, self._options
        if not options.total or options.last is not None or not self._session.source.table.many:
            page.total = None
            return
        is_paged = bool(target.template or options.auto or options.next or options.in_browser)
        if target.position or (page.status == 304 and not is_paged):
            return
        document = self._session.fetcher.document(fetched)
        page.total, page.is_total_bare = None, False
        if document.format != "html":
            data = self._paginators[target.listing].data
            page.total = data.total = (data.total or fetched.total) if is_paged else None
        elif count := stated_count(document):
            page.total = count.total - max((count.first or 1) - 1, 0)
            page.is_total_bare = count.shown is None
            if not is_paged and document.pager.has_more:
                # The source watches only this page, which should stay as full as it has been.
                last = self._last.get(target.url)
                usual = max(count.shown or 0, (last and last.total) or 0)
                page.total = min(page.total, usual) or None
