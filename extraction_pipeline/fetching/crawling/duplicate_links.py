"""Spare a whole-site crawl the links that lead to an item it already has.

Suppose that `item_addresses.py` has learned that `path` makes no difference on a shop. A link to
`/product.php?path=5&id=15` is then skipped if item 15 was fetched. If it was not, the short address
`/product.php?id=15` is fetched as its "stand-in", and the long one only if that shows no item.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable

from extraction_pipeline.fetching.crawling.item_addresses import ENOUGH_ITEMS
from extraction_pipeline.fetching.crawling.site_items import SiteItems
from extraction_pipeline.fetching.crawling.site_queue import FIRST, SiteLink, SiteQueue
from extraction_pipeline.fetching.targets import PageRequest


class DuplicateSkipper:
    """Take links from the queue, skip the copies, and fetch a long address in its short form."""

    def __init__(
        self, queue: SiteQueue, items: SiteItems, request: Callable[[str, bool], PageRequest]
    ) -> None:
        """`request` builds the request for an address, given whether that may be private."""
        self.guesses: set[str] = set()  # addresses that were derived before any link led there
        # Maps each URL that is fetched in place of linked URLs to the ones that it replaces.
        self.stand_ins: defaultdict[str, set[str]] = defaultdict(set)
        self._queue, self._items, self._request = queue, items, request
        self._addresses = items.addresses
        self._answered: set[str] = set()
        self._waiting: defaultdict[str, list[SiteLink]] = defaultdict(list)  # by their stand-in
        # Links to fetch after all, as their stand-in had no item.
        self._to_retry: deque[SiteLink] = deque()
        self._skipped: list[SiteLink] = []
        self._trials: Counter[str] = Counter()  # by address pattern

    def take(self, needed: set[str]) -> SiteLink | None:
        """Return the next link to fetch. The `needed` addresses are never skipped."""
        while link := self._to_retry.popleft() if self._to_retry else self._queue.take():
            if link.request.url in needed or not self._set_aside(link):
                return link
        return None

    def note_answer(self, url: str) -> None:
        """Note that an address was fetched, and release the links that it stood in for."""
        self._answered.add(url)
        waiting = self._waiting.pop(url, [])
        (self._skipped if url in self._items.names else self._to_retry).extend(waiting)

    def try_bare_address(self, link: SiteLink) -> None:
        """Try a few items without their other parameters, to see early which ones are inert."""
        url = link.request.url
        if self._trials[link.pattern] < ENOUGH_ITEMS and (bare := self._addresses.bare(url)) != url:
            self._trials[link.pattern] += 1
            self._guess(bare, link)

    def review(self, new_items: set[str]) -> None:
        """Queue the short forms of new items' URLs, and check the skipped links again."""
        for url in sorted(new_items):
            if (shortened := self._addresses.shortened(url)) != url:
                self._guess(shortened, self._queue.links[url])
        skipped, self._skipped = self._skipped, []
        for link in skipped:
            self._queue.put_back(link)

    def _set_aside(self, link: SiteLink) -> bool:
        """Set a link aside if it is a further address of an item, or has a shorter form."""
        url = link.request.url
        if link.distance == FIRST or not self._queue.has_items(link.pattern):
            return False
        if original := self._addresses.original_of(url):
            self.stand_ins[original].add(url)
            self._skipped.append(link)
            return True
        shortened = self._addresses.shortened(url)
        if shortened == url or (shortened in self._answered and shortened not in self._items.names):
            return False
        self._guess(shortened, link)
        self.stand_ins[shortened].add(url)
        (self._skipped if shortened in self._answered else self._waiting[shortened]).append(link)
        return True

    def _guess(self, url: str, origin: SiteLink) -> None:
        if url not in self._queue.links:
            self.guesses.add(url)
        self._queue.put(self._request(url, origin.request.may_be_private), FIRST)
