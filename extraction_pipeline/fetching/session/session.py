"""Set up the HTTP client, the browser and the login that all pages of one visit share.

A crawler opens one session with `open_session`, and calls its `fetch` for each page. That passes
through these layers, outermost first: reuse of a recent copy, renewal of the login, the choice
between browser and plain HTTP, and the download itself.

A "shortcut" reuses a page's last copy because its sitemap's `lastmod` is unchanged, or because the
server answers 304.
"""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from datetime import date

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.fetching.browser.browser import Browser
from extraction_pipeline.fetching.event_loop import run_sync
from extraction_pipeline.fetching.frontier import Frontier
from extraction_pipeline.fetching.http.access import Credentials
from extraction_pipeline.fetching.http.client import HttpClient
from extraction_pipeline.fetching.http.politeness import Politeness
from extraction_pipeline.fetching.journal import Journal
from extraction_pipeline.fetching.pages import ApiCall, Crawl, DataTest, HttpResponse
from extraction_pipeline.fetching.session.fetcher import FetchedDocument, Fetcher
from extraction_pipeline.fetching.session.login import LoginRenewal, SignedInMarkers
from extraction_pipeline.fetching.session.rendering import Renderer, ValueReader
from extraction_pipeline.fetching.session.revalidation import Revalidator
from extraction_pipeline.fetching.targets import PageRequest, listed_targets
from extraction_pipeline.page import Page
from extraction_pipeline.page.listing import show_same_list
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import Source


@dataclass(frozen=True)
class FetchSession:
    """Bundle the parts that fetch one visit's pages."""

    source: Source
    previous: Crawl | None
    client: HttpClient
    fetcher: Fetcher
    renderer: Renderer
    frontier: Frontier
    login: LoginRenewal | None
    journal: Journal | None
    shortcuts: Revalidator
    # The numbers of the paged lists whose pages are still being taken from the journal.
    _resuming: set[int] = field(default_factory=set)

    async def fetch(self, target: PageRequest) -> FetchedDocument:
        """Fetch a page, or reuse a recent copy, and note a healthy new one in the journal."""
        journal = self.journal if target.address else None  # a saved file has no address
        resumed = journal.resumed.get((target.role, target.url)) if journal else None
        # A paged list has `paginate`, or a `template`, which is a URL with {page} or {cursor}.
        # Whether to resume it is decided at its first page, whose `position` is 0. Once one of its
        # pages has to be fetched, so are all the later ones.
        if target.role == "main" and (target.template or self.source.options.paginate):
            if resumed and not target.position and await self._is_unchanged_where_stopped(target):
                self._resuming.add(target.listing)
            resumed = resumed if target.listing in self._resuming else None
        if reused := await self.fetcher.reusable_copy(target, resumed):
            return reused
        self._resuming.discard(target.listing)
        fetched = await self._fetch(target)
        # Do not journal a page with paging headers or missing content, as the journal stores
        # neither.
        is_all = not (fetched.is_paged_by_headers or fetched.cut_short)
        if journal and fetched.page.outcome == "ok" and is_all:
            await journal.note(target.listing, fetched.page)
        return fetched

    async def _fetch(self, target: PageRequest) -> FetchedDocument:
        fetch = self.renderer.fetch
        return await (self.login.fetch(target, fetch) if self.login else fetch(target))

    async def _is_unchanged_where_stopped(self, first: PageRequest) -> bool:
        """Return True if a listing is unchanged at the page where an interrupted visit stopped.

        Otherwise, resuming it would miss the rows that have moved.
        """
        reached = self.journal.reached.get(first.listing) if self.journal else None
        if not reached or first.body:  # a list that is requested by POST is never resumed
            return False
        address = self.client.access.address_of(reached.url)
        now = await self._fetch(replace(first, url=reached.url, address=address))
        if now.page.outcome != "ok":
            return False
        return now.page.digest == reached.digest or await asyncio.to_thread(
            self._show_one_list, FetchedDocument(reached), now
        )

    def _show_one_list(self, one: FetchedDocument, other: FetchedDocument) -> bool:
        try:
            return show_same_list(self.fetcher.document(one), self.fetcher.document(other))
        except PipelineError:
            return False

    def with_findings(self, crawl: Crawl) -> Crawl:
        """Add what the visit found out about rendering, shortcuts and the login."""
        crawl.memory |= self.shortcuts.memory
        if self.login and self.login.marks:
            crawl.memory["signed in"] = self.login.marks.memory
        crawl.problems += self.renderer.advice
        crawl.memory |= self.renderer.memory
        return crawl


@asynccontextmanager
async def open_session(
    source: Source,
    settings: Settings,
    archive: Archive,
    listed: list[PageRequest],
    has_data: DataTest,
    previous: Crawl | None = None,
    shard: tuple[int, int] = (0, 1),
    journal: Journal | None = None,
    *,
    read_values: ValueReader = lambda *_: None,
    takes_shortcuts: bool = True,
) -> AsyncIterator[FetchSession]:
    """Open the client and browser for a visit.

    `listed` are the pages that the source names, and `previous` is the last visit's crawl.
    `has_data` and `read_values` ask the source's readers about a page, to tell whether it needs a
    browser or a new login. Without `takes_shortcuts`, every page is downloaded in full.

    `shard` is (index, count) if several workers share the visit. The `journal` notes fetched pages,
    and has those of an interrupted visit.
    """

    async def as_visitor(target: PageRequest) -> FetchedDocument:
        visitor = _signed_out(source)
        async with open_session(
            visitor, settings, archive, listed, has_data, previous, takes_shortcuts=False
        ) as session:
            return await session.fetch(target)

    access = Credentials(source, (target for target in listed if target.address))
    politeness = Politeness(source.options.fetch, shard)
    # Run two tasks more than the host's limit, so that some archive pages while the others fetch.
    frontier = Frontier(politeness.concurrency + 2, source.options.max_pages)
    async with (
        HttpClient(source.options.fetch, access, politeness) as client,
        Browser(source, settings, client, frontier) as browser,
    ):
        shortcuts = Revalidator(source, previous, allowed=takes_shortcuts)
        fetcher = Fetcher(source, archive, client, previous, shortcuts)
        renderer = Renderer(source, fetcher, browser, has_data, read_values, previous)
        login, form = None, source.options.fetch.sign_in
        if form or access.login:
            # Marks are the texts and links that only signed-in pages have. They are not needed if
            # the form has a `signed_in` selector. None means that they have yet to be looked for.
            known = previous.memory.get("signed in") if previous else None
            # An empty `known` means that a search found no marks, perhaps because the login was
            # stale. Look again once the request settings change.
            if not known and not shortcuts.is_same_request:
                known = None
            marks = None if form and form.signed_in else SignedInMarkers(fetcher, as_visitor, known)
            login = LoginRenewal(source, client, browser, fetcher, has_data, marks)
        yield FetchSession(
            source, previous, client, fetcher, renderer, frontier, login, journal, shortcuts
        )


def _signed_out(source: Source) -> Source:
    fetch = source.options.fetch.model_copy(update={"login": None, "sign_in": None})
    return replace(source, options=source.options.model_copy(update={"fetch": fetch}))


def observe_calls(source: Source, settings: Settings) -> tuple[Page, Sequence[ApiCall]]:
    """Render a source's first page, and return it with the JSON requests that its scripts made.

    `add --api` uses this to find a site's API. It stores nothing. Raises PipelineError.
    """
    listed = listed_targets(source, date.today())

    async def render(archive: Archive) -> HttpResponse:
        async with open_session(
            source, settings, archive, listed, has_data=lambda *_: None
        ) as session:
            return await session.renderer.browser.render(listed[0], notes_calls=True)

    with tempfile.TemporaryDirectory() as scratch:
        reply = run_sync(render(Archive(scratch)))
    return Page(reply.body, reply.address, encoding="utf-8"), reply.calls
