"""The client, the browser and the login that all pages of one visit share."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from extraction_pipeline.archive import Archive
from extraction_pipeline.fetching.access import Access
from extraction_pipeline.fetching.browser import Browser
from extraction_pipeline.fetching.client import Client
from extraction_pipeline.fetching.fetcher import Fetched, Fetcher
from extraction_pipeline.fetching.frontier import Frontier
from extraction_pipeline.fetching.journal import Journal
from extraction_pipeline.fetching.login_renewal import LoginRenewal
from extraction_pipeline.fetching.pages import Crawl, DataTest
from extraction_pipeline.fetching.politeness import Politeness
from extraction_pipeline.fetching.rendering import Renderer
from extraction_pipeline.fetching.targets import PageRequest
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import Source


@dataclass(frozen=True)
class FetchSession:
    source: Source
    previous: Crawl | None
    client: Client
    fetcher: Fetcher
    renderer: Renderer
    frontier: Frontier
    login: LoginRenewal | None
    journal: Journal | None

    async def fetch(self, target: PageRequest) -> Fetched:
        # Rows move between a listing's pages, so those are never mixed from two times.
        is_paged = target.role == "main" and (target.template or self.source.options.paginate)
        journal = self.journal if target.address and not is_paged else None
        resumed = journal.resumed.get((target.role, target.url)) if journal else None
        if spared := await self.fetcher.spared(target, resumed):
            return spared
        fetch = self.renderer.fetch
        fetched = await (self.login.fetch(target, fetch) if self.login else fetch(target))
        if journal and fetched.page.outcome == "ok":
            await journal.note(fetched.page)
        return fetched

    def with_findings(self, crawl: Crawl) -> Crawl:
        """Add what the visit found out about rendering."""
        crawl.problems += self.renderer.advice
        if self.renderer.needs:
            crawl.memory["render"] = self.renderer.needs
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
) -> AsyncIterator[FetchSession]:
    """`listed` are the addresses that the source file names."""
    access = Access(source, (target for target in listed if target.address))
    politeness = Politeness(source.options.fetch, shard)
    # Workers beyond the host's limit archive their pages while the others fetch.
    frontier = Frontier(politeness.concurrency + 2, source.options.max_pages)
    async with (
        Client(source.options.fetch, access, politeness) as client,
        Browser(source, settings, client, frontier) as browser,
    ):
        fetcher = Fetcher(source, archive, client, previous)
        renderer = Renderer(source, fetcher, browser, has_data, previous)
        login = None
        if form := source.options.fetch.sign_in:
            login = LoginRenewal(source, form, client, browser, fetcher, has_data)
        yield FetchSession(source, previous, client, fetcher, renderer, frontier, login, journal)
