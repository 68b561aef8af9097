"""Track which items a site's lists name, and find those that no list names any more."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.fetching.health_copies import has_menus_of
from extraction_pipeline.fetching.pages import Crawl, FetchedPage
from extraction_pipeline.fetching.session.fetcher import FetchedDocument, Fetcher
from extraction_pipeline.page.listing import new_notices

SITEMAPS = "sitemaps"  # they count as one list


class SiteLists:
    """Collect the addresses that a site's sitemaps and category pages name during one crawl."""

    def __init__(self, fetcher: Fetcher, pages: Mapping[str, FetchedPage], last: Crawl) -> None:
        """`pages` is filled as the crawl goes on."""
        self.entries: defaultdict[str, set[str]] = defaultdict(set)  # by the list's address
        self.listed: set[str] = set()  # the entries, and the other addresses of their items
        self._fetcher, self._pages, self._last = fetcher, pages, last.memory

    def memory(self, items: set[str], known: set[str]) -> dict[str, Any]:
        """Tell the second look which `known` items no list names, and the next visit all lists.

        A list that has lost most of its items and shows something new may be in trouble, so its
        silence about them does not count. This blocks.
        """
        entries = {url: named & items for url, named in self.entries.items()}
        unlisted = (known & items) - self.listed
        doubted: dict[str, set[str]] = {}
        for url, before in self._last.get("entries", {}).items():
            lost = unlisted.intersection(before)
            if 2 * len(lost) > len(before) and self._may_hide_items(url):
                entries[url] = entries.get(url, set()) | lost
                doubted[url] = lost
        return {
            "entries": {url: sorted(named) for url, named in entries.items() if named},
            "doubted lists": sorted(doubted),
            "unlisted": sorted(unlisted.difference(*doubted.values())),
        }

    def _may_hide_items(self, url: str) -> bool:
        page = self._pages.get(url)
        last = self._fetcher.last_copy(url)
        if page is None or page.outcome == "gone":
            return url == SITEMAPS
        if (page.outcome, page.kind) != ("ok", "html"):
            return True
        if not last or (last.outcome, last.kind) != ("ok", "html"):
            return False  # it has recovered from a failure that was plain to see
        try:
            now, before = (self._fetcher.document(FetchedDocument(each)) for each in (page, last))
            if url in self._last.get("doubted lists", ()):
                # It is well again once it no longer says what it said on the last visit.
                return not new_notices(before, now)
            return bool(new_notices(now, before)) or not has_menus_of(now, before)
        except PipelineError:
            return True
