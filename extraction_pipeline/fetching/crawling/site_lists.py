"""Track which items a site's lists link to, and find those that none links to any more.

A "list" is a category page, or all the sitemaps together. An item that has left all of them is
"unlisted". That removes nothing by itself, but it counts as evidence if the item's own page also
seems gone (see `visits/stages/second_look.py`).

A "notice" is a line that a list shows and its healthy copy did not, such as "quota exceeded".
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.fetching.health import has_menus_of
from extraction_pipeline.fetching.pages import Crawl, FetchedPage
from extraction_pipeline.fetching.session.fetcher import FetchedDocument, Fetcher
from extraction_pipeline.page.listing import new_notices

SITEMAPS = "sitemaps"  # stands for the address of the one list that the sitemaps make up


class SiteLists:
    """Collect the addresses that a site's sitemaps and category pages name during one crawl."""

    def __init__(self, fetcher: Fetcher, pages: Mapping[str, FetchedPage], last: Crawl) -> None:
        """Start empty. The crawler fills `entries`, `listed` and `pages` (by URL) as it goes."""
        self.entries: defaultdict[str, set[str]] = defaultdict(set)  # by the list's address
        self.listed: set[str] = set()  # the entries, and the other addresses of their items
        self._fetcher, self._pages, self._last = fetcher, pages, last.memory

    def memory(self, items: set[str], known: set[str]) -> dict[str, Any]:
        """Return each list's entries, and the `known` items that no list links to any more.

        `items` are this visit's item URLs, and `known` the last visit's. A list that has lost most
        of its items and shows a new notice may be broken, so its missing items do not count as
        unlisted. This blocks.

        The result is stored in `Crawl.memory`, and the next visit reads it as `self._last`.
        """
        entries = {url: named & items for url, named in self.entries.items()}
        unlisted = (known & items) - self.listed
        doubted: dict[str, set[str]] = {}
        for url, before in self._last.get("entries", {}).items():
            missing = unlisted.intersection(before)
            if 2 * len(missing) > len(before) and self._may_hide_items(url):
                # Keep them as its entries, so that the next visit checks this list again.
                entries[url] = entries.get(url, set()) | missing
                doubted[url] = missing
        return {
            "entries": {url: sorted(named) for url, named in entries.items() if named},
            "doubted lists": sorted(doubted),
            "unlisted": sorted(unlisted.difference(*doubted.values())),
        }

    def _may_hide_items(self, url: str) -> bool:
        """Return True if a list may have lost its items through a fault."""
        page = self._pages.get(url)
        last = self._fetcher.last_copy(url)
        if page is None or page.outcome == "gone":
            # A category that is gone or no longer linked has really lost its items. The sitemaps
            # have no one page to examine, so their loss is always doubted.
            return url == SITEMAPS
        if (page.outcome, page.kind) != ("ok", "html"):
            return True
        if not last or (last.outcome, last.kind) != ("ok", "html"):
            return False  # it works now, and there is no healthy copy to compare it with
        try:
            now, before = (self._fetcher.document(FetchedDocument(each)) for each in (page, last))
            if url in self._last.get("doubted lists", ()):
                # The last copy is the suspect one, so the comparison is reversed. If that copy has
                # a line that today's lacks, the notice is gone and the list has recovered.
                has_recovered = bool(new_notices(before, healthy=now))
                return not has_recovered
            # A fault shows as a line that the list did not have before, or as missing menus.
            return bool(new_notices(now, healthy=before)) or not has_menus_of(now, before)
        except PipelineError:
            return True
