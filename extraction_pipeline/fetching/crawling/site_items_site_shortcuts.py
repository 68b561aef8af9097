"""Spare the requests for further addresses of an item, once their pattern is learned."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable

from extraction_pipeline.fetching.crawling.site_items import SiteItems
from extraction_pipeline.fetching.crawling.site_items_item_addresses import ENOUGH_ITEMS
from extraction_pipeline.fetching.crawling.site_queue import FIRST, SiteLink, SiteQueue
from extraction_pipeline.fetching.targets import PageRequest


class DuplicateSkipper:
    """Take links from the queue, skip the copies, and fetch a long address in its short form."""

    def __init__(
        self, queue: SiteQueue, items: SiteItems, request: Callable[[str, bool], PageRequest]
    ) -> None:
        self.guesses: set[str] = set()  # addresses that were derived before any link led there
        # The addresses that were taken in place of linked ones, each with those.
        self.stand_ins: dict[str, set[str]] = {}
        self._queue, self._items, self._request = queue, items, request
        self._addresses = items.addresses
        self._answered: set[str] = set()
        self._waiting: defaultdict[str, list[SiteLink]] = defaultdict(list)  # by their stand-in
        self._let_down: deque[SiteLink] = deque()  # their stand-in showed no item
        self._skipped: list[SiteLink] = []
        self._trials: Counter[str] = Counter()  # by address pattern

    def take(self, needed: set[str]) -> SiteLink | None:
        """Return the next link to fetch. The `needed` addresses are never skipped."""
        while link := self._let_down.popleft() if self._let_down else self._queue.take():
            if link.request.url in needed or not self._spare(link):
                return link
        return None

    def note_answer(self, url: str) -> None:
        """Note that an address was fetched, and release the links that it stood in for."""
        self._answered.add(url)
        waiting = self._waiting.pop(url, [])
        (self._skipped if url in self._items.names else self._let_down).extend(waiting)

    def try_bare_address(self, link: SiteLink) -> None:
        """Try a few items without their other parameters, to see early which ones are inert."""
        url = link.request.url
        if self._trials[link.pattern] < ENOUGH_ITEMS and (bare := self._addresses.bare(url)) != url:
            self._trials[link.pattern] += 1
            self._guess(bare, link)

    def review(self, new_items: set[str]) -> None:
        """Shorten the addresses that came before a rule, and queue those that a wrong rule hid."""
        for url in sorted(new_items):
            if (shortened := self._addresses.shortened(url)) != url:
                self._guess(shortened, self._queue.links[url])
        skipped, self._skipped = self._skipped, []
        for link in skipped:
            self._queue.put_back(link)

    def _spare(self, link: SiteLink) -> bool:
        """Set a link aside if it is a further address of an item, or has a shorter form."""
        url = link.request.url
        if link.distance == FIRST or not self._queue.holds_items(link.pattern):
            return False
        if self._skip_copy(link):
            return True
        shortened = self._addresses.shortened(url)
        if shortened == url or (shortened in self._answered and shortened not in self._items.names):
            return False
        self._guess(shortened, link)
        self.stand_ins.setdefault(shortened, set()).add(url)
        (self._skipped if shortened in self._answered else self._waiting[shortened]).append(link)
        return True

    def _skip_copy(self, link: SiteLink) -> bool:
        if original := self._addresses.original_of(link.request.url):
            self.stand_ins.setdefault(original, set()).add(link.request.url)
            self._skipped.append(link)
        return bool(original)

    def _guess(self, url: str, origin: SiteLink) -> None:
        if url not in self._queue.links:
            self.guesses.add(url)
        self._queue.put(self._request(url, origin.request.may_be_private), FIRST)
