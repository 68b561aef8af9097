"""Crawl a source once: its listed pages and their further pages, and then the detail pages.

The `pages` stage of a visit calls `crawl`. It gets a `Crawl`, which lists the archived pages and
says whether any may be missing. A source with `whole_site` is handed to `whole_site.py`.
"""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, date, datetime
from typing import Any

import msgspec

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.common.values import clean_url
from extraction_pipeline.errors import PipelineError, SourceError
from extraction_pipeline.fetching.archiving import (
    describe_failures,
    has_own_pages,
    makes_incomplete,
)
from extraction_pipeline.fetching.crawling.list_end import ListEndJudge, ListEndState
from extraction_pipeline.fetching.crawling.listings import Listing, group_by_listing
from extraction_pipeline.fetching.crawling.sitemaps import sitemap_targets
from extraction_pipeline.fetching.crawling.whole_site import SiteCrawler
from extraction_pipeline.fetching.event_loop import run_sync
from extraction_pipeline.fetching.journal import Journal
from extraction_pipeline.fetching.pages import (
    Crawl,
    DataTest,
    DetailPages,
    FetchedPage,
    PageProbe,
    Progress,
)
from extraction_pipeline.fetching.session.fetcher import FetchedDocument
from extraction_pipeline.fetching.session.session import FetchSession, open_session
from extraction_pipeline.fetching.targets import (
    PageRequest,
    Via,
    expand_entry,
    listed_targets,
    sitemap_files,
    web_address,
)
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import Role, Source

EVERY_LINK = DetailPages()  # reuse no detail page, and fetch each one that a record links to


def crawl(
    source: Source,
    settings: Settings,
    archive: Archive,
    *,
    previous: Crawl | None,
    probe: PageProbe,
    examples: Mapping[Role, list[str]] | None = None,
    day: date | None = None,
    shard: tuple[int, int] | None = None,
    progress: Progress | None = None,
    journal: Journal | None = None,
    details: DetailPages = EVERY_LINK,
) -> Crawl:
    """Fetch and archive a source's pages. A page that fails is in the result, with its reason.

    `previous` is the last visit's crawl, and `probe` asks the readers what a page shows.
    `examples` are pages that are fetched only to learn selectors from. `shard` is (index from 0,
    count). `progress` is called with the numbers of pages done and known. Raises PipelineError if
    the source or archive is unusable.
    """
    day, shard = day or datetime.now(UTC).date(), shard or (0, 1)
    listed = listed_targets(source, day)
    sitemaps = sitemap_files(source, day)
    example_pages = [
        _example(source, url, role, day) for role, urls in (examples or {}).items() for url in urls
    ]
    named = [*listed, *sitemaps, *example_pages]
    whole_site = source.options.whole_site
    if whole_site and (
        source.options.follow or source.options.shards > 1 or not all(t.address for t in listed)
    ):
        raise SourceError(
            f"{source.path}: `whole_site` takes no `follow`, `shards` or saved files. Remove them."
        )

    async def walk(session: FetchSession) -> Crawl:
        if whole_site:
            site = SiteCrawler(session, probe.read_item, progress)
            await site.teach(example_pages, probe)
            return await site.run(listed, sitemaps)
        crawler = Crawler(session, probe, progress)
        await crawler.start(listed, sitemaps, shard)
        return await crawler.run(example_pages, details)

    async def visit() -> Crawl:
        has_data = _data_test(source, probe)
        values = probe.values
        async with open_session(
            source, settings, archive, named, has_data, previous, shard, journal, read_values=values
        ) as session:
            found = await walk(session)
            # A spot check downloads a page that would have been skipped as unchanged (status 304).
            # If it had changed after all, the skipped pages may have changed too. Crawl again.
            if session.shortcuts.has_failed and any(p.status == 304 for p in found.fetched):
                session.frontier.reset()
                found = await walk(session)
            return session.with_findings(found)

    return run_sync(visit())


def crawl_again(
    source: Source,
    settings: Settings,
    archive: Archive,
    starts: list[FetchedPage],
    *,
    previous: Crawl | None,
    probe: PageProbe,
    day: date,
) -> Crawl:
    """Fetch some of a visit's main pages once more, past any cache, with their further pages."""
    source = replace(source, options=source.options.model_copy(update={"follow": None}))
    listed = listed_targets(source, day)
    by_url = {target.url: target for target in listed}

    def request(page: FetchedPage, session: FetchSession) -> PageRequest:
        found = by_url.get(page.url) or _request_for(page, session, "main")
        return replace(found, lastmod=page.lastmod, past_caches=True)

    async def visit() -> Crawl:
        named = listed + sitemap_files(source, day)
        has_data = _data_test(source, probe)
        async with open_session(
            source,
            settings,
            archive,
            named,
            has_data,
            previous,
            read_values=probe.values,
            takes_shortcuts=False,
        ) as session:
            crawler = Crawler(session, probe, progress=None)
            await crawler.start(
                [request(page, session) for page in starts], sitemaps=[], shard=(0, 1)
            )
            return await crawler.run(example_pages=[])

    return run_sync(visit())


def _data_test(source: Source, probe: PageProbe) -> DataTest:
    """Return the function that tells whether a page shows the source's data."""
    # Most pages of a whole site have no data, and are no reason to start a browser.
    return (lambda *_: None) if source.options.whole_site else probe.has_data


def _request_for(page: FetchedPage, session: FetchSession, role: Role) -> PageRequest:
    """Build the request for a page that an earlier crawl took from a link or a sitemap."""
    via: Via = "sitemap" if page.from_sitemap else "link"
    address = session.client.access.address_of(page.url)
    return PageRequest(page.url, address, via, role, page.may_be_private)


def _example(source: Source, url: str, role: Role, day: date) -> PageRequest:
    """Build the request for an example page, from which selectors are learned."""
    target = expand_entry(source, url, day)[0]
    body = target.body if role == "main" else None
    return PageRequest(url, target.address, "example", role, path=target.path, body=body)


class Crawler:
    """Fetch the pages that a source lists, following pagination and detail links."""

    def __init__(self, session: FetchSession, probe: PageProbe, progress: Progress | None) -> None:
        self._session, self._probe, self._progress = session, probe, progress
        self._source, self._frontier = session.source, session.frontier
        self._gaps: list[str] = []  # why records may be missing, other than a failed page
        self._last = session.previous or Crawl()
        self._last_listings = group_by_listing(self._last)
        self._listings: dict[int, Listing] = {}  # those that wait for a further page
        self._ends: dict[str, ListEndState] = {}  # by name, so that shards can be joined
        # Each page with the number of its listing, by which the result is sorted. That number is
        # how many pages the frontier had admitted when the listing was queued.
        self._pages: list[tuple[int, FetchedPage]] = []
        self._details: dict[str, PageRequest] = {}
        self._waiting = 0  # the number of pages that are queued or being fetched
        self._shard = (0, 1)
        self._memory: dict[str, Any] = {}  # becomes `Crawl.memory`, which the next visit gets

    async def start(
        self, listed: list[PageRequest], sitemaps: list[PageRequest], shard: tuple[int, int]
    ) -> None:
        """Queue this shard's listed pages and those of its sitemaps."""
        self._shard = shard
        for target in listed:
            self._begin(target)
        if not sitemaps:
            return
        options, client = self._source.options, self._session.client
        async for target in sitemap_targets(
            client, sitemaps, options.url_pattern, self._gaps.append
        ):
            self._begin(target)
            if self._frontier.overflowed:
                break
        self._memory["sitemaps"] = [*options.sitemaps, options.url_pattern]
        # An item that has left the sitemap is still fetched, until its own page is gone too. It is
        # noted as "unlisted", which counts as evidence when a removal is judged. This does not
        # apply if the source now names other sitemaps, if its pages are parts of a list, or if it
        # is a `window`, from which old records are expected to drop out.
        has_same_sitemaps = self._last.memory.get("sitemaps") == self._memory["sitemaps"]
        if has_same_sitemaps and has_own_pages(self._source) and not options.window:
            items = (p for p in self._last.pages if p.from_sitemap and p.outcome != "gone")
            for page in items:
                if self._begin(_request_for(page, self._session, "main")):
                    self._memory.setdefault("unlisted", []).append(page.url)

    def _begin(self, target: PageRequest) -> bool:
        """Queue a listing's first page and return True, if it is new and belongs to this shard."""
        number = self._frontier.admitted
        is_wanted = self._frontier.is_new(target) and target.in_shard(self._shard)
        if is_wanted:
            self._put(target, number)
        return is_wanted

    async def run(
        self, example_pages: list[PageRequest], details: DetailPages = EVERY_LINK
    ) -> Crawl:
        """Fetch the queued pages, then the detail and example pages, and return the crawl.

        `details.further` are detail pages to fetch though no record links to them now.
        `details.kept` are earlier copies of detail pages, which are used without a request.
        """
        await self._frontier.drain(self._visit)
        known = {(page.role, page.url) for _, page in self._pages}
        for page in details.further:
            target = _request_for(page, self._session, "detail")
            if target.in_shard(self._shard):
                self._details.setdefault(page.url, target)
        for url, target in sorted(self._details.items()):
            if url in details.kept:
                known.add((target.role, url))
                self._pages.append((self._frontier.admitted, details.kept[url]))
            elif self._frontier.is_new(target):
                known.add((target.role, target.url))
                self._put(target, listing=self._frontier.admitted)
        # Example pages skip `is_new`, so they do not count against `max_pages` or raise `admitted`.
        # Adding `index` sorts them after the other pages, in the order given.
        for index, target in enumerate(example_pages, 1):
            if (target.role, target.url) not in known:
                known.add((target.role, target.url))
                self._put(target, listing=self._frontier.admitted + index)
        await self._frontier.drain(self._visit)
        return self._result()

    def _result(self) -> Crawl:
        self._pages.sort(key=lambda entry: (entry[0], entry[1].position))
        pages = [page for _, page in self._pages]
        if self._frontier.overflowed:
            limit = self._source.options.max_pages
            self._gaps.append(f"Stopped at `max_pages: {limit}`; raise it to read the rest")
        failed = [page for page in pages if makes_incomplete(page, self._source)]
        gaps = describe_failures(failed) + self._gaps
        return Crawl(pages, not gaps, gaps, self._memory | msgspec.to_builtins(self._ends))

    def _put(self, target: PageRequest, listing: int) -> None:
        target.listing = listing
        self._waiting += 1
        self._frontier.put(target)

    async def _visit(self, target: PageRequest) -> None:
        fetched: FetchedDocument | None = await self._session.fetch(target)
        options = self._source.options
        # `template` is set if the address or body has {page} or {cursor}. A table of `many` records
        # a page is a listing even without paging, as its stated total must be noted.
        leads_on = target.template or options.paginate or options.follow or self._source.table.many
        if fetched and leads_on and target.role == "main" and target.via != "example":
            fetched = await self._queue_further_pages(target, fetched)
        if fetched:
            self._pages.append((target.listing, fetched.page))
            if fetched.cut_short:
                self._gaps.append(f"{target.url}: {fetched.cut_short}")
        self._waiting -= 1
        if self._progress:
            self._progress(len(self._pages), len(self._pages) + self._waiting)

    async def _queue_further_pages(
        self, target: PageRequest, fetched: FetchedDocument
    ) -> FetchedDocument | None:
        """Queue what a listed page leads to and return the page, or None if it is past the end."""
        listing = self._listings.pop(target.listing, None) or self._start_listing(target)
        kept, further = await listing.advance(target, fetched)
        if further and self._frontier.is_new(further):
            self._listings[target.listing] = listing
            self._put(further, target.listing)
        if kept and kept.page.outcome == "ok" and self._source.options.follow:
            try:
                for detail in await asyncio.to_thread(self._detail_pages, kept):
                    self._details.setdefault(detail.url, detail)
            except PipelineError as error:
                kept.page.outcome, kept.page.reason = "refused", str(error)
        return kept

    def _start_listing(self, first: PageRequest) -> Listing:
        name = f"listing {first.url}"
        known = [p.url for p in self._last_listings.get(first.url, []) if p.outcome != "gone"]
        end = ListEndJudge(msgspec.convert(self._last.memory.get(name), ListEndState | None), known)
        listing = Listing(self._session, first, end, self._probe.has_data, self._gaps.append)
        if listing.is_paged:
            # `end` goes on updating this object while the listing is followed.
            self._ends[name] = end.memory
        return listing

    def _detail_pages(self, fetched: FetchedDocument) -> list[PageRequest]:
        document = self._session.fetcher.document(fetched)
        base, address_of = document.locale.base_url, self._session.client.access.address_of
        links = filter(None, (web_address(link, base) for link in self._probe.links(document)))
        return [
            PageRequest(clean_url(link), address_of(link), "link", "detail", fetched.private)
            for link in links
        ]
