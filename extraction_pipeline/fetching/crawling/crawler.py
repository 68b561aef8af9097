"""Crawl a source once, or survey a site to tell what it holds before a source is written."""

import asyncio
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from typing import Any

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.common.values import clean_url
from extraction_pipeline.errors import PipelineError, SourceError
from extraction_pipeline.fetching.archiving import (
    Journal,
    describe_failures,
    has_own_pages,
    makes_incomplete,
)
from extraction_pipeline.fetching.crawling.listings import ListingTracker
from extraction_pipeline.fetching.crawling.sitemaps import sitemap_targets
from extraction_pipeline.fetching.crawling.whole_site import SiteCrawler
from extraction_pipeline.fetching.event_loop import run_sync
from extraction_pipeline.fetching.pages import (
    Crawl,
    DataTest,
    DetailPages,
    FetchedPage,
    ItemSummary,
    PageProbe,
    Progress,
    open_page,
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
from extraction_pipeline.page import Page
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import Role, Source

# Crawl a source once: its listed pages and their further pages, then the detail pages.
# --------------------------------------------------------------------------------------------------

EVERY_LINK = DetailPages()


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

    `examples` are pages that are fetched only to learn selectors from. `shard` is (index from 0,
    count). `progress` is called with the numbers of pages done and known. Raises PipelineError if
    the source or archive is unusable.
    """
    day, shard = day or datetime.now(UTC).date(), shard or (0, 1)
    listed = listed_targets(source, day)
    sitemaps = sitemap_files(source, day)
    teaching = [
        _example(source, url, role, day) for role, urls in (examples or {}).items() for url in urls
    ]
    named = [*listed, *sitemaps, *teaching]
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
            await site.teach(teaching, probe)
            return await site.run(listed, sitemaps)
        crawler = Crawler(session, probe, progress)
        await crawler.start(listed, sitemaps, shard)
        return await crawler.run(teaching, details)

    async def visit() -> Crawl:
        has_data = _data_test(source, probe)
        values = probe.values
        async with open_session(
            source, settings, archive, named, has_data, previous, shard, journal, read_values=values
        ) as session:
            found = await walk(session)
            if session.shortcuts.has_failed and any(p.status == 304 for p in found.fetched):
                # Pages were skipped as unchanged, but a spot check found one that had changed.
                # Crawl again.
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
        address = session.client.access.address_of(page.url)
        via: Via = "sitemap" if page.from_sitemap else "link"
        linked = PageRequest(page.url, address, via, "main", page.may_be_private)
        return replace(by_url.get(page.url, linked), lastmod=page.lastmod, past_caches=True)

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
            crawler = Crawler(session, probe, None)
            await crawler.start([request(page, session) for page in starts], [], (0, 1))
            return await crawler.run([])

    return run_sync(visit())


def _data_test(source: Source, probe: PageProbe) -> DataTest:
    """Return the function that tells whether a page shows the source's data."""
    # Most pages of a whole site have no data, and are no reason to start a browser.
    return (lambda *_: None) if source.options.whole_site else probe.has_data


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
        self._listings = ListingTracker(session, probe.has_data, self._gaps.append)
        self._pages: list[tuple[int, FetchedPage]] = []
        self._details: dict[str, PageRequest] = {}
        self._waiting, self._shard = 0, (0, 1)
        self._memory: dict[str, Any] = {}

    async def start(
        self, listed: list[PageRequest], sitemaps: list[PageRequest], shard: tuple[int, int]
    ) -> None:
        """Queue this shard's listed pages and those of its sitemaps."""

        def begin(target: PageRequest) -> None:
            target.listing = self._frontier.admitted
            if self._frontier.is_new(target) and target.in_shard(shard):
                self._put(target)

        self._shard = shard
        for target in listed:
            begin(target)
        if sitemaps:
            pattern = self._source.options.url_pattern
            async for target in sitemap_targets(
                self._session.client, sitemaps, pattern, self._gaps.append
            ):
                begin(target)
                if self._frontier.overflowed:
                    break
            self._memory["sitemaps"] = [*self._source.options.sitemaps, pattern]
            for target in self._last_sitemap_items():
                if self._frontier.is_new(target) and target.in_shard(shard):
                    self._memory.setdefault("unlisted", []).append(target.url)
                    self._put(target, listing=self._frontier.admitted)

    def _last_sitemap_items(self) -> list[PageRequest]:
        """Return requests for the item pages that the last visit took from the sitemaps.

        An item that has left the sitemap is removed only once its own page is gone too.
        """
        last, address_of = self._session.previous, self._session.client.access.address_of
        if not last or last.memory.get("sitemaps") != self._memory["sitemaps"]:
            return []  # the user has chosen other pages
        if not has_own_pages(self._source) or self._source.options.window:
            return []
        return [
            PageRequest(page.url, address_of(page.url), "sitemap", "main", page.may_be_private)
            for page in last.pages
            if page.from_sitemap and page.outcome != "gone"
        ]

    async def run(self, teaching: list[PageRequest], details: DetailPages = EVERY_LINK) -> Crawl:
        """Fetch the queued pages, then the detail and example pages, and return the crawl."""
        await self._frontier.drain(self._visit)
        known = {(page.role, page.url) for _, page in self._pages}
        for page in details.further:
            address = self._session.client.access.address_of(page.url)
            target = PageRequest(page.url, address, "link", "detail", page.may_be_private)
            if target.in_shard(self._shard):
                self._details.setdefault(page.url, target)
        for url, target in sorted(self._details.items()):
            if url in details.kept:
                known.add((target.role, url))
                self._pages.append((self._frontier.admitted, details.kept[url]))
            elif self._frontier.is_new(target):
                known.add((target.role, target.url))
                self._put(target, listing=self._frontier.admitted)
        for index, target in enumerate(teaching, 1):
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
        return Crawl(pages, not gaps, gaps, self._memory | self._listings.memory)

    def _put(self, target: PageRequest, listing: int | None = None) -> None:
        if listing is not None:
            target.listing = listing
        self._waiting += 1
        self._frontier.put(target)

    async def _visit(self, target: PageRequest) -> None:
        fetched: FetchedDocument | None = await self._session.fetch(target)
        options = self._source.options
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
        kept, further = await self._listings.advance(target, fetched)
        if further and self._frontier.is_new(further):
            self._put(further)
        if kept and kept.page.outcome == "ok" and self._source.options.follow:
            try:
                for detail in await asyncio.to_thread(self._detail_pages, kept):
                    self._details.setdefault(detail.url, detail)
            except PipelineError as error:
                kept.page.outcome, kept.page.reason = "refused", str(error)
        return kept

    def _detail_pages(self, fetched: FetchedDocument) -> list[PageRequest]:
        document = self._session.fetcher.document(fetched)
        base, address_of = document.locale.base_url, self._session.client.access.address_of
        links = filter(None, (web_address(link, base) for link in self._probe.links(document)))
        return [
            PageRequest(clean_url(link), address_of(link), "link", "detail", fetched.private)
            for link in links
        ]


# A short look at a whole site, to tell what it holds before a source is written.
# --------------------------------------------------------------------------------------------------

ITEM_KINDS = ("product", "job", "article", "document")
ENOUGH_SAMPLES = 3


@dataclass(frozen=True)
class SiteSurvey:
    """Describe the kind of items that a sample of a site's pages showed, and their addresses."""

    kind: str | None
    items: list[Page]  # those of that kind that were fetched
    patterns: dict[str, int]  # of their addresses, each with how many such addresses were seen
    sitemaps: list[str]
    fetched: int
    complete: bool  # the budget was enough for the whole site
    problems: list[str]


def survey_site(
    source: Source,
    settings: Settings,
    kind_of: Callable[[Page], str],
    *,
    budget: int = 60,
    progress: Progress | None = None,
) -> SiteSurvey:
    """Fetch at most `budget` pages, of as many kinds as the site has, and store nothing."""
    kinds: dict[str, str] = {}
    listed = listed_targets(source, date.today())
    sitemaps = sitemap_files(source, date.today())

    def read_item(page: Page) -> ItemSummary | None:
        kinds[page.url] = kind_of(page)
        return ItemSummary(page.heading_text) if kinds[page.url] in ITEM_KINDS else None

    async def walk(archive: Archive) -> tuple[SiteCrawler, Crawl]:
        async with open_session(
            source, settings, archive, listed + sitemaps, lambda *_: None
        ) as session:
            crawler = SiteCrawler(session, read_item, progress, sample=budget)
            return crawler, await crawler.run(listed, sitemaps)

    with tempfile.TemporaryDirectory() as scratch:
        archive = Archive(scratch)
        crawler, crawl = run_sync(walk(archive))
        by_kind = defaultdict(list)
        for page in crawl.pages:
            by_kind[kinds.get(page.url, "")].append(page)
        # Shops and job boards have articles too, but few blogs have products.
        kind = next((each for each in ITEM_KINDS if len(by_kind[each]) >= ENOUGH_SAMPLES), None)
        kind = kind or max(ITEM_KINDS, key=lambda each: len(by_kind[each]))
        items = [open_page(page, archive, source) for page in by_kind[kind]]
    queue = crawler.queue
    found = Counter(queue.links[page.url].pattern for page in items)
    return SiteSurvey(
        kind if items else None,
        items,
        {each: queue.seen[each] if queue.holds_items(each) else n for each, n in found.items()},
        crawler.sitemaps,
        len(crawl.pages) + len(crawl.navigation),
        crawl.complete,
        crawl.problems,
    )
