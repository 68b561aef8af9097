"""Take a short look at a whole site, so that `add --whole-site` can tell what it holds.

For a shop, the survey may report the kind "product", and 240 addresses like `/products/*`.
"""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.fetching.crawling.whole_site import SiteCrawler
from extraction_pipeline.fetching.event_loop import run_sync
from extraction_pipeline.fetching.pages import Crawl, ItemSummary, Progress, open_page
from extraction_pipeline.fetching.session.session import open_session
from extraction_pipeline.fetching.targets import listed_targets, sitemap_files
from extraction_pipeline.page import Page
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import Source

ITEM_KINDS = ("product", "job", "article", "document")  # in order of preference
ENOUGH_SAMPLES = 3  # the first kind with this many pages wins, or else the most frequent kind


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
        # The lambda answers "unknown" when asked if a page shows the source's data, so that a
        # page without any does not start a browser.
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
    # If most fetched pages of a URL pattern were items, count all of its known addresses. If not,
    # count only the items that were fetched.
    patterns = {each: queue.seen[each] if queue.has_items(each) else n for each, n in found.items()}
    return SiteSurvey(
        kind if items else None,
        items,
        patterns,
        crawler.sitemaps,
        len(crawl.pages) + len(crawl.navigation),
        crawl.complete,
        crawl.problems,
    )
