"""One visit to a source: its listed pages and their further pages, then the detail pages."""

import asyncio
from collections.abc import Mapping
from datetime import UTC, date, datetime

from extraction_pipeline.archive import Archive
from extraction_pipeline.errors import PipelineError, SourceError
from extraction_pipeline.fetching.archiving import makes_incomplete, summarize
from extraction_pipeline.fetching.event_loop import run_to_end
from extraction_pipeline.fetching.fetcher import Fetched
from extraction_pipeline.fetching.journal import Journal
from extraction_pipeline.fetching.listings import Listings
from extraction_pipeline.fetching.pages import Crawl, FetchedPage, Probe, Progress
from extraction_pipeline.fetching.session import FetchSession, open_session
from extraction_pipeline.fetching.sitemaps import sitemap_targets
from extraction_pipeline.fetching.targets import (
    PageRequest,
    expand,
    listed_targets,
    sitemap_files,
    web_address,
)
from extraction_pipeline.fetching.whole_site import SiteCrawler
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import Role, Source
from extraction_pipeline.values import clean_url


def crawl(
    source: Source,
    settings: Settings,
    archive: Archive,
    *,
    previous: Crawl | None,
    probe: Probe,
    examples: Mapping[Role, list[str]] | None = None,
    day: date | None = None,
    shard: tuple[int, int] | None = None,
    progress: Progress | None = None,
    journal: Journal | None = None,
) -> Crawl:
    """Fetch and archive a source's pages. A page that fails is in the result, with its reason.

    `examples` are pages to fetch only to teach. `shard` is (index from 0, count). `progress` gets
    the pages done and the pages known. Raises PipelineError if the source or archive is unusable.
    """
    day, shard = day or datetime.now(UTC).date(), shard or (0, 1)
    listed = listed_targets(source, day)
    sitemaps = sitemap_files(source, day)
    teaching = [
        _example(source, url, role, day) for role, urls in (examples or {}).items() for url in urls
    ]
    named = [*listed, *sitemaps, *teaching]

    async def visit() -> Crawl:
        async with open_session(
            source, settings, archive, named, probe.has_data, previous, shard, journal
        ) as session:
            crawler = Crawler(session, probe, progress)
            await crawler.start(listed, sitemaps, shard)
            return session.with_findings(await crawler.run(teaching))

    async def visit_whole_site() -> Crawl:
        # Most of a site's pages have no data, and are no reason to start a browser.
        async with open_session(
            source, settings, archive, named, lambda *_: None, previous, shard, journal
        ) as session:
            crawler = SiteCrawler(session, probe.read_item, progress)
            await crawler.teach(teaching, probe)
            return session.with_findings(await crawler.run(listed, sitemaps))

    if not source.options.whole_site:
        return run_to_end(visit())
    if source.options.follow or source.options.shards > 1 or not all(t.address for t in listed):
        raise SourceError(
            f"{source.path}: `whole_site` takes no `follow`, `shards` or saved files. Remove them."
        )
    return run_to_end(visit_whole_site())


def _example(source: Source, url: str, role: Role, day: date) -> PageRequest:
    target = expand(source, url, day)[0]
    body = target.body if role == "main" else None
    return PageRequest(url, target.address, "example", role, path=target.path, body=body)


class Crawler:
    def __init__(self, session: FetchSession, probe: Probe, progress: Progress | None) -> None:
        self._session, self._probe, self._progress = session, probe, progress
        self._source, self._frontier = session.source, session.frontier
        self._gaps: list[str] = []  # why records may be missing, other than a failed page
        self._listings = Listings(session, probe.has_data, self._gaps.append)
        self._pages: list[tuple[int, FetchedPage]] = []
        self._details: dict[str, PageRequest] = {}
        self._waiting = 0

    async def start(
        self, listed: list[PageRequest], sitemaps: list[PageRequest], shard: tuple[int, int]
    ) -> None:
        def begin(target: PageRequest) -> None:
            target.listing = self._frontier.admitted
            if self._frontier.is_new(target) and target.in_shard(shard):
                self._put(target)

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

    async def run(self, teaching: list[PageRequest]) -> Crawl:
        await self._frontier.drain(self._visit)
        known = {(page.role, page.url) for _, page in self._pages}
        for _, target in sorted(self._details.items()):
            if self._frontier.is_new(target):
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
        gaps = summarize(failed) + self._gaps
        return Crawl(pages, not gaps, gaps, self._listings.memory)

    def _put(self, target: PageRequest, listing: int | None = None) -> None:
        if listing is not None:
            target.listing = listing
        self._waiting += 1
        self._frontier.put(target)

    async def _visit(self, target: PageRequest) -> None:
        fetched: Fetched | None = await self._session.fetch(target)
        options = self._source.options
        leads_on = target.template or options.paginate or options.follow or self._source.table.many
        if fetched and leads_on and target.role == "main" and target.via != "example":
            fetched = await self._go_on(target, fetched)
        if fetched:
            self._pages.append((target.listing, fetched.page))
            if fetched.cut_short:
                self._gaps.append(f"{target.url}: {fetched.cut_short}")
        self._waiting -= 1
        if self._progress:
            self._progress(len(self._pages), len(self._pages) + self._waiting)

    async def _go_on(self, target: PageRequest, fetched: Fetched) -> Fetched | None:
        """Queue what a listed page leads to. None for a page past its listing's end."""
        kept, further = await self._listings.go_on(target, fetched)
        if further and self._frontier.is_new(further):
            self._put(further)
        if kept and kept.page.outcome == "ok" and self._source.options.follow:
            try:
                for detail in await asyncio.to_thread(self._detail_pages, kept):
                    self._details.setdefault(detail.url, detail)
            except PipelineError as error:
                kept.page.outcome, kept.page.reason = "refused", str(error)
        return kept

    def _detail_pages(self, fetched: Fetched) -> list[PageRequest]:
        document = self._session.fetcher.document(fetched)
        base, address_of = document.locale.base_url, self._session.client.access.address_of
        links = filter(None, (web_address(link, base) for link in self._probe.links(document)))
        return [
            PageRequest(clean_url(link), address_of(link), "link", "detail", fetched.private)
            for link in links
        ]
