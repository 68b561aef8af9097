"""Arranges imported pages as the visit that a crawl would have made of them."""

import re
from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import replace

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.common.values import clean_url
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.fetching import limits
from extraction_pipeline.fetching.archiving import describe_failures, makes_incomplete
from extraction_pipeline.fetching.crawling.pagination import Paginator
from extraction_pipeline.fetching.health import judge_redirect
from extraction_pipeline.fetching.pages import Crawl, FetchedPage, open_page
from extraction_pipeline.fetching.targets import (
    PageRequest,
    listed_targets,
)
from extraction_pipeline.sources import Role, Source

MISSING = "is not among the imported pages, so this visit removes nothing"


@dataclass
class ImportedPage:
    """Hold one imported page or redirect, with the time of its capture."""

    identity: str
    at: datetime
    page: FetchedPage
    leads_to: str = ""


def as_crawl(
    source: Source, archive: Archive, at: datetime, entries: dict[str, ImportedPage]
) -> Crawl:
    """Build a crawl from one visit's imported pages, marked incomplete if any may be missing."""
    visit = PastVisit(source, archive, entries)
    for target in listed_targets(source, at.date()):
        visit.add_listing(target)
    options = source.options
    if options.sitemaps or (options.whole_site and options.url_pattern):
        visit.add_rest("main", options.url_pattern or "")
    if options.follow:
        visit.add_rest("detail", "")
    problems = describe_failures(
        [page for page in visit.pages if makes_incomplete(page, source)] + visit.gaps
    )
    paginate = options.paginate
    if options.sitemaps or options.whole_site or (paginate and paginate.in_browser):
        problems.append("Imported pages cannot show that none is missing, so nothing is removed")
    return Crawl(visit.pages, not problems, problems)


class PastVisit:
    """Collect imported pages in the order in which a crawl would have reached them."""

    def __init__(self, source: Source, archive: Archive, entries: dict[str, ImportedPage]) -> None:
        self.pages: list[FetchedPage] = []
        self.gaps: list[FetchedPage] = []
        self._source, self._archive, self._entries = source, archive, entries
        self._asked: set[str] = set()
        self._reached: set[str] = set()

    def add_listing(self, target: PageRequest | None) -> None:
        """Add a listed page and its further pages, and note a gap where one was not imported."""
        paginator = Paginator(self._source)
        while target and target.identity not in self._asked:
            if not (page := self._find(target)):
                self.gaps.append(FetchedPage(target.url, reason=MISSING))
                return
            if target.via == "guess" and page.outcome == "gone":
                return
            self.pages.append(page)
            try:
                target = self._after(paginator, target, page) if page.outcome == "ok" else None
            except PipelineError as error:
                self.gaps.append(FetchedPage(page.url, reason=str(error)))
                return

    def add_rest(self, role: Role, pattern: str) -> None:
        """Add the remaining HTML pages whose URLs match the pattern.

        Redirects go first, so that a page is filed under the address that linked to it.
        """
        for entry in sorted(self._entries.values(), key=lambda entry: not entry.leads_to):
            is_free = entry.identity not in self._reached and entry.page.kind == "html"
            if is_free and re.search(pattern, entry.page.url):
                page = self._find(PageRequest(entry.page.url, entry.identity, role=role))
                self.pages += [page] if page else []

    def _find(self, target: PageRequest) -> FetchedPage | None:
        """Return the imported page for a request, following imported redirects."""
        self._asked.add(target.identity)
        identity = target.identity
        for _ in range(limits.MAX_REDIRECTS + 1):
            self._reached.add(identity)
            if not (entry := self._entries.get(identity)):
                return None
            if not entry.leads_to:
                return _placed(entry.page, target)
            identity = clean_url(entry.leads_to)
        return None

    def _after(
        self, paginator: Paginator, target: PageRequest, page: FetchedPage
    ) -> PageRequest | None:
        if not target.address or not (target.template or self._source.options.paginate):
            return None
        return paginator.after(target, open_page(page, self._archive, self._source))


def _placed(found: FetchedPage, target: PageRequest) -> FetchedPage:
    """Return a copy of an imported page under the request's URL, role and position."""
    reached = found.final_url or found.url
    page = replace(found, url=target.url, role=target.role, position=target.position)
    page.final_url = "" if reached == target.url else reached
    if (
        page.outcome == "ok"
        and target.address
        and (verdict := judge_redirect(target.address, reached))
    ):
        page.outcome, page.reason = verdict
    return page
