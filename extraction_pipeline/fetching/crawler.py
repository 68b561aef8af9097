"""One visit to a source: its listed pages and their further pages, then the detail pages."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime

from extraction_pipeline.archive import Archive
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.fetching.access import Access
from extraction_pipeline.fetching.archiving import makes_incomplete, summarize
from extraction_pipeline.fetching.browser import Browser
from extraction_pipeline.fetching.client import Client
from extraction_pipeline.fetching.event_loop import run_to_end
from extraction_pipeline.fetching.fetcher import Fetched, Fetcher
from extraction_pipeline.fetching.frontier import Frontier
from extraction_pipeline.fetching.health import BLANK, CONSENT_WALL, diagnose
from extraction_pipeline.fetching.pages import Crawl, FetchedPage, PageError, Probe
from extraction_pipeline.fetching.pagination import NumberedPages, find_next, next_selector
from extraction_pipeline.fetching.politeness import Politeness
from extraction_pipeline.fetching.rendering import Renderer
from extraction_pipeline.fetching.sitemaps import sitemap_targets
from extraction_pipeline.fetching.targets import (
    PageRequest,
    Via,
    expand,
    is_numbered_past_last,
    listed_targets,
    numbered,
    page_number,
    sitemap_files,
    web_address,
)
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import Role, Source
from extraction_pipeline.values import clean_url

Progress = Callable[[int, int], None]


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
    access = Access(source, (t for t in (*listed, *sitemaps, *teaching) if t.address))

    async def visit() -> Crawl:
        politeness = Politeness(source.options.fetch, shard)
        # Workers beyond the host's limit archive their pages while the others fetch.
        frontier = Frontier(politeness.concurrency + 2, source.options.max_pages)
        async with (
            Client(source.options.fetch, access, politeness) as client,
            Browser(source, settings, client, frontier) as browser,
        ):
            fetcher = Fetcher(source, archive, client, previous)
            renderer = Renderer(source, fetcher, browser, probe, previous)
            crawler = Crawler(
                source, client, fetcher, renderer, frontier, probe, previous, progress
            )
            await crawler.start(listed, sitemaps, shard)
            return await crawler.run(teaching)

    return run_to_end(visit())


def _example(source: Source, url: str, role: Role, day: date) -> PageRequest:
    target = expand(source, url, day)[0]
    return PageRequest(url, target.address, "example", role, path=target.path)


class Crawler:
    def __init__(
        self,
        source: Source,
        client: Client,
        fetcher: Fetcher,
        renderer: Renderer,
        frontier: Frontier,
        probe: Probe,
        previous: Crawl | None,
        progress: Progress | None,
    ) -> None:
        self._source, self._client, self._probe = source, client, probe
        self._fetcher, self._renderer, self._frontier = fetcher, renderer, frontier
        self._progress = progress
        self._next = next_selector(source)
        self._further_before: defaultdict[int, set[str]] = defaultdict(set)
        for page in previous.pages if previous else ():
            if page.position and page.outcome != "gone":
                self._further_before[page.position].add(page.url)
        self._numbered: defaultdict[int, NumberedPages] = defaultdict(NumberedPages)
        self._doubted_ends: dict[int, str] = {}  # by listing, a numbered page that seemed its end
        self._pages: list[tuple[int, FetchedPage]] = []
        self._details: dict[str, PageRequest] = {}
        self._gaps: list[str] = []  # why records may be missing, other than a failed page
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
            async for target in sitemap_targets(self._client, sitemaps, pattern, self._gaps.append):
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
        gaps = (
            summarize([page for page in pages if makes_incomplete(page, self._source)]) + self._gaps
        )
        memory = {"render": self._renderer.needs} if self._renderer.needs else {}
        return Crawl(pages, not gaps, gaps + self._renderer.advice, memory)

    def _put(self, target: PageRequest, listing: int | None = None) -> None:
        if listing is not None:
            target.listing = listing
        self._waiting += 1
        self._frontier.put(target)

    async def _visit(self, target: PageRequest) -> None:
        fetched = await self._renderer.fetch(target)
        if fetched.cut_short:
            self._gaps.append(f"{target.url}: {fetched.cut_short}")
        is_kept = True
        leads_on = target.template or self._next or self._source.options.follow
        if leads_on and target.role == "main" and target.via != "example":
            is_kept = await self._go_on(target, fetched)
        if is_kept:
            self._pages.append((target.listing, fetched.page))
        self._waiting -= 1
        if self._progress:
            self._progress(len(self._pages), len(self._pages) + self._waiting)

    async def _go_on(self, target: PageRequest, fetched: Fetched) -> bool:
        """Queue what a listed page leads to. False for a numbered page past the last one."""
        page = fetched.page
        try:
            if target.template:
                is_past_the_end = await asyncio.to_thread(self._is_past_the_end, target, fetched)
                if is_past_the_end:
                    self._look_past_the_end(target, fetched)
                    return False
                if hole := self._doubted_ends.pop(target.listing, None):
                    self._gaps.append(f"{hole}: lists nothing new, but the pages after it do")
            if page.outcome == "ok" and self._source.options.follow:
                for detail in await asyncio.to_thread(self._detail_pages, fetched):
                    self._details.setdefault(detail.url, detail)
            if page.outcome == "ok" and target.address:
                further = await asyncio.to_thread(self._further_page, target, fetched)
                if further and self._frontier.is_new(further):
                    self._put(further)
        except PageError as error:
            self._gaps.append(f"{target.url}: {error}")
        except PipelineError as error:
            page.outcome, page.reason = "refused", str(error)
        return True

    def _is_past_the_end(self, target: PageRequest, fetched: Fetched) -> bool:
        page = fetched.page
        if page.outcome == "ok":
            document = self._fetcher.document(fetched)
            has_data = self._probe.has_data(document, "main")
            verdict = None if has_data else diagnose(document)
            # A banner that let the first page be read is no wall.
            if not verdict or (verdict == CONSENT_WALL and target.position):
                number = page_number(self._source, target.position)
                return self._numbered[target.listing].is_past_the_end(document, number, has_data)
            page.outcome, page.reason = verdict
        if (page.outcome, page.reason) == BLANK or page.status == 204:
            # A page that had content on the last visit may just have failed to load.
            return target.position > 0 and page.url not in self._further_before[target.position]
        return target.position > 0 and page.outcome in ("gone", "soft_404")

    def _look_past_the_end(self, target: PageRequest, fetched: Fetched) -> None:
        """One page that is down must not pass for the end of a listing that went on last time."""
        if target.listing in self._doubted_ends:
            return
        further = self._further_page(target, fetched)
        was_there = further and further.url in self._further_before[further.position]
        if further and was_there and self._frontier.is_new(further):
            self._doubted_ends[target.listing] = target.url
            self._put(further)

    def _further_page(self, target: PageRequest, fetched: Fetched) -> PageRequest | None:
        position = target.position + 1
        if target.template:
            if is_numbered_past_last(self._source, position):
                return None
            return numbered(self._source, target.template, position, target.listing)
        if not self._next:
            return None
        link = find_next(
            self._fetcher.document(fetched), self._next, self._further_before[position]
        )
        if link is None:
            return None
        further = self._linked(link, "next", "main", fetched)
        further.url = self._client.access.secrets.hide(further.url)
        further.listing, further.position = target.listing, position
        return further

    def _detail_pages(self, fetched: Fetched) -> list[PageRequest]:
        document = self._fetcher.document(fetched)
        links = (
            web_address(link, document.locale.base_url) for link in self._probe.links(document)
        )
        return [self._linked(link, "link", "detail", fetched) for link in links if link]

    def _linked(self, link: str, via: Via, role: Role, parent: Fetched) -> PageRequest:
        address = self._client.access.address_of(link)
        return PageRequest(clean_url(link), address, via, role, may_be_private=parent.private)
