"""Decide which of a whole site's links to fetch next.

An "item" is a page with a record, such as a product's page. Items come first, and then the pages
nearest to them, so that an endless calendar comes last.

A link is "doubtful" if it may only repeat another page, as `/kettles?colour=red` may. Its "doubts"
name the reasons, here {"colour"}. Doubtful links wait until `take` has no other link. The crawler
then tries them one at a time: it calls `release_doubtful`, fetches until `take` is empty again, and
calls `judge_sample`. Once SAMPLES links in a row that share a doubt have led to no new item, the
rest with that doubt are skipped.

A link with an ordinary address is also doubtful if it is `nofollow`, or was found on an item's page
or on a doubtful page. Its one doubt is then its URL pattern, such as {"/reviews/*"}.
"""

import heapq
from collections import Counter, deque
from dataclasses import dataclass

from extraction_pipeline.fetching.site_addresses import address_pattern
from extraction_pipeline.fetching.targets import PageRequest

FIRST = -1  # the distance for a link that must be fetched next, such as an item's canonical address
FEW = 0.5  # a URL pattern with at most this many pages per item is fetched in full
SAMPLES = 5  # skip a kind of doubtful link after this many in a row lead to no new item


@dataclass(slots=True)
class SiteLink:
    """Hold a discovered link with what decides its place in the queue."""

    request: PageRequest
    pattern: str
    distance: int  # in links, from the last page that led to items
    doubts: frozenset[str] = frozenset()  # signs that it only repeats a page, such as a filter
    inherited: frozenset[str] = frozenset()  # the doubts of the pages that led to it
    is_taken: bool = False


class SiteQueue:
    """Hold the links that a crawl has found, and hand them out in order."""

    def __init__(self, *, by_turns: bool) -> None:
        """Start an empty queue. `by_turns` takes the patterns in turn, to sample the site."""
        self.links: dict[str, SiteLink] = {}  # all that were ever queued, by URL
        self.seen: Counter[str] = Counter()  # addresses, by pattern
        self._by_turns = by_turns
        # Entries are (rank, number of links known when it was queued, URL). The lowest is next.
        self._heap: list[tuple[int, int, str]] = []
        self._doubtful: deque[SiteLink] = deque()
        # Links that are doubtful only for where they were found. They are tried after all others.
        self._doubtful_by_origin: deque[SiteLink] = deque()
        self._sample: SiteLink | None = None  # the doubtful link that is being tried
        # For each URL pattern: the number of item pages, minus the number of other pages.
        self._item_surplus: Counter[str] = Counter()
        # The largest surplus, as an estimate of the site's items. A sum would count an item twice
        # if it has addresses of two patterns.
        self._most_items = 0
        self._fruitless: Counter[str] = Counter()  # by doubt: samples in a row without a new item

    @property
    def waiting(self) -> int:
        """Return about how many links are ready to fetch. One that moved forward counts twice."""
        return len(self._heap)

    def has_items(self, pattern: str) -> bool:
        """Return True if most fetched pages with this address pattern were items."""
        return self._item_surplus[pattern] > 0

    def note(self, link: SiteLink, is_item: bool) -> None:
        """Count a fetched link for or against its pattern holding items."""
        self._item_surplus[link.pattern] += 1 if is_item else -1
        self._most_items = max(self._most_items, self._item_surplus[link.pattern])

    def put(
        self,
        request: PageRequest,
        distance: int,
        doubts: frozenset[str] = frozenset(),
        inherited: frozenset[str] = frozenset(),
    ) -> None:
        """Queue a link. A known one moves forward if its doubts are gone, or it is now FIRST."""
        if link := self.links.get(request.url):
            is_now_first = distance == FIRST and link.distance != FIRST
            if not doubts and (link.doubts or is_now_first):
                link.distance, link.doubts = distance, doubts
                self._push(link)
            return
        link = SiteLink(request, address_pattern(request.url), distance, doubts, inherited)
        self.links[request.url] = link
        self.seen[link.pattern] += 1
        if self.has_items(link.pattern):
            # It is probably an item, so it goes before all but FIRST links, and is not doubted.
            link.distance, link.doubts = min(distance, 0), frozenset()
        if link.doubts and inherited:
            # Try the links found on a sampled page first, before its kind is given up.
            self._doubtful.appendleft(link)
        elif link.doubts == {link.pattern}:  # an ordinary address, doubted for where it was found
            self._doubtful_by_origin.append(link)
        elif link.doubts:
            self._doubtful.append(link)
        else:
            self._push(link)

    def put_back(self, link: SiteLink) -> None:
        """Queue a link again that was taken and not fetched."""
        link.is_taken = False
        self._push(link)

    def take(self) -> SiteLink | None:
        """Return the next link to fetch, or None if only doubtful ones or none are left."""
        while self._heap:
            link = self.links[heapq.heappop(self._heap)[2]]
            if not link.is_taken:
                link.is_taken = True
                return link
        return None

    def release_doubtful(self) -> bool:
        """Queue one more doubtful link as a sample. Return False when nothing is left to try."""
        self._sample = None
        while waiting := self._doubtful or self._doubtful_by_origin:
            link = waiting.popleft()
            if link.is_taken or not link.doubts:  # `put` has moved it forward since
                continue
            if self.has_items(link.pattern):  # by now it is a likely item, and no sample
                self._push(link)
            elif self._is_one_of_few(link) or all(
                self._fruitless[doubt] < SAMPLES for doubt in link.doubts
            ):
                self._push(link)
                self._sample = link
                break
        return bool(self._heap)

    def _is_one_of_few(self, link: SiteLink) -> bool:
        """Return True if a link has only one doubt, and its URL pattern has few pages.

        Such pages, as of brands, are all fetched, since any may be the only one to list some item.
        A pattern with a page for each item, such as reviews, is only sampled. So is a link with
        several doubts, which combines filters.
        """
        return len(link.doubts) == 1 and self.seen[link.pattern] <= FEW * self._most_items

    def judge_sample(self, led_to_items: bool) -> None:
        """Record whether the last sample led to new items, for the links with the same doubts."""
        if self._sample and led_to_items:
            for doubt in self._sample.doubts | self._sample.inherited:
                del self._fruitless[doubt]
        elif self._sample:
            self._fruitless.update(self._sample.doubts)

    def _push(self, link: SiteLink) -> None:
        # By turns, the first address of each pattern comes before the second of any.
        rank = self.seen[link.pattern] if self._by_turns else link.distance
        heapq.heappush(self._heap, (rank, len(self.links), link.request.url))
