"""Keep one address for each item of a site, however many addresses show it.

The whole-site crawler adds each item page that it fetches. At the end, `SiteItems.copies` maps the
surplus addresses to those that are kept, such as `/product.php?path=5&id=15` to
`/product.php?id=15`. Two pages show one item if they have the same name, and either one calls the
other canonical or their addresses have the same naming part (see `item_addresses.py`).

An address's "route" is what all pages of its kind share, such as `/product.php`. Two addresses are
"related" if they have the same naming part, such as `id=15`.
"""

import zlib
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Mapping

from extraction_pipeline.common.values import clean_url, fold
from extraction_pipeline.fetching.crawling.item_addresses import ENOUGH_ITEMS, ItemAddresses
from extraction_pipeline.fetching.crawling.site_queue import FIRST, SiteLink, SiteQueue
from extraction_pipeline.fetching.pages import ItemSummary
from extraction_pipeline.fetching.site_addresses import Route, route_of
from extraction_pipeline.fetching.targets import PageRequest
from extraction_pipeline.page import Page
from extraction_pipeline.sources import Source

MOST_COMPARED = 20  # addresses that one address is compared with

ItemReader = Callable[[Page], ItemSummary | None]
PageKind = tuple[Route, tuple[str, ...]]  # its address's route, and a key for its layout


class SiteItems:
    """Tell which of the fetched item pages are copies of another one."""

    def __init__(
        self,
        source: Source,
        open_page: Callable[[str], Page],
        read_item: ItemReader,
        stored: Collection[str],
        stored_names: Mapping[str, int],
    ) -> None:
        """Start from the last visit's results.

        `stored` has its item URLs. `stored_names` has a checksum of each item's name, so that those
        pages need not be read again.
        """
        self.addresses = ItemAddresses(source.table.lexicon)
        self.names: dict[str, int] = {}  # for each item's address, a checksum of the item's name
        self._open_page, self._read_item = open_page, read_item
        self._stored, self._stored_names = stored, stored_names
        # If this is False, only a canonical link or a redirect makes a page a copy.
        self._compares_addresses = source.options.merge_addresses and not source.table.many
        self._items: dict[str, ItemSummary] = {}
        self._canonical: dict[str, str] = {}  # for each page that names another as canonical
        self._claims: defaultdict[str, list[str]] = defaultdict(list)  # the reverse of that
        self._routes: Counter[Route] = Counter()
        self._kinds: dict[str, PageKind] = {}
        # For each kind of page: the number of item pages, minus the number of other pages.
        self._item_surplus: Counter[PageKind] = Counter()

    def read(self, page: Page) -> ItemSummary | None:
        """Read the item that a page shows, if any, and keep it for comparing. This blocks."""
        item = self._read_item(page)
        self._items[page.url] = item or ItemSummary(page.heading_text)
        return item

    def prepare(self, page: Page) -> None:
        """Read a new item's page while it is open, and off the event loop. This blocks."""
        if page.url not in self._stored_names and page.url not in self._items:
            self.read(page)

    def add_other_page(self, url: str, template: tuple[str, ...]) -> None:
        """Count a page that is no item, such as a category."""
        self._items.pop(url, None)
        self._item_surplus[route_of(url), template] -= 1

    def add(self, url: str, template: tuple[str, ...], canonical: str | None) -> bool:
        """Add an item's page, and return True unless it repeats an item or is a side page."""
        name = self._stored_names.get(url)
        self.names[url] = self._name_checksum(url) if name is None else name
        self._routes[route_of(url)] += 1
        self._kinds[url] = route_of(url), template
        self._item_surplus[self._kinds[url]] += 1
        if self._compares_addresses and self.names[url]:  # the checksum of no name is 0
            self.addresses.add(url, self.names[url])
        if canonical and canonical != url:
            self._canonical[url] = canonical
            self._claims[canonical].append(url)
        # Teach `addresses` which parts of a URL make no difference, and which do.
        same = list(self._same_as(url))
        for other in same:
            kept, copy = sorted((url, other), key=self._preference)
            self.addresses.learn_copy(copy, kept)
        for other in self._related(url):
            if other not in same and route_of(other) == route_of(url):
                self.addresses.learn_difference(url, other)
        return not same and not self.is_side_page(url)

    def is_canonical(self, url: str) -> bool:
        """Return True if another fetched page gives this URL as its canonical one."""
        return url in self._claims

    def is_renamed(self, url: str) -> bool:
        """Return True if a page shows another name than it did on the last visit."""
        return url in self._stored_names and self._stored_names[url] != self._name_checksum(url)

    def is_side_page(self, url: str) -> bool:
        """Return True if a related address has a route with more item pages, and both have queries.

        So `/reviews.php?id=15` is a side page of `/product.php?id=15`, if `/product.php` is the
        more frequent route.
        """
        own = self._routes[route_of(url)]
        others = self._related(url) if "?" in url else []
        return any("?" in other and self._routes[route_of(other)] > own for other in others)

    def copies(self) -> dict[str, str]:
        """Map each surplus address to the one under which its item is kept. This blocks."""
        kept_as: dict[str, str] = {}
        # First merge the pages that show one item, each into the most preferred of them.
        for url in sorted(self.names, key=self._preference):
            earlier = (kept_as[other] for other in self._same_as(url) if other in kept_as)
            kept_as[url] = min(earlier, key=self._preference, default=url)
        if self._compares_addresses:
            # Then merge each remaining page about an item, such as its reviews or a list with no
            # other entry, into that item's page.
            for url in [url for url, kept in kept_as.items() if url == kept]:
                kept_as[url] = kept_as[self._subject_of(url) or self._only_entry_of(url) or url]
        # Look up twice, since the page that a copy was merged into may itself have been merged.
        return {url: kept_as[kept] for url, kept in kept_as.items() if kept_as[kept] != url}

    def _same_as(self, url: str) -> Iterator[str]:
        """Yield the other fetched addresses that show this address's item."""
        claimed = [self._canonical.get(url, ""), *self._claims.get(url, ())]
        for other in claimed:
            if other in self.names and self._name(other) == self._name(url):
                yield other
        for other in self._related(url):
            # `agrees_with` is False if the two pages show different prices or codes.
            is_namesake = other not in claimed and self._name(other) == self._name(url)
            if is_namesake and self._item(other).agrees_with(self._item(url)):
                yield other

    def _subject_of(self, url: str) -> str | None:
        """If the page is one such as "Reviews of the Steel Kettle", return the kettle's address."""
        for other in self._related(url):
            if route_of(other) != route_of(url) and self._name(other) != self._name(url):
                is_named_for_it = self._name(other) in self._name(url)
                if is_named_for_it and self._item(other).agrees_with(self._item(url)):
                    return other
        return None

    def _only_entry_of(self, url: str) -> str | None:
        """If the page is a one-entry list that looks like an item, return that entry's URL.

        It may be one only if most pages of its kind are no items. The entry is a linked page of a
        kind that mostly holds items, with the same price or name.
        """
        if self._item_surplus[self._kinds[url]] > 0:
            return None
        price = self._item(url).price
        for link in map(clean_url, self._open_page(url).links.anchors):
            for other in (link, *self._related(link)):
                if other not in self._kinds or self._item_surplus[self._kinds[other]] <= 0:
                    continue
                has_its_price = price and self._item(other).price == price
                if has_its_price or self._name(other) == self._name(url):
                    return other
        return None

    def _preference(self, url: str) -> tuple[bool, bool, int, int, str]:
        """Return a sort key that puts canonical, stored, usual and then short addresses first."""
        is_canonical = url in self._claims and url not in self._canonical
        # An address with a query is as usual as its route is frequent. One without a query gets the
        # highest possible count.
        usual = self._routes[route_of(url)] if "?" in url else len(self.names)
        return not is_canonical, url not in self._stored, -usual, len(url), url

    def _related(self, url: str) -> list[str]:
        return self.addresses.related(url)[:MOST_COMPARED]

    def _name_checksum(self, url: str) -> int:
        return zlib.crc32(self._name(url).encode())

    def _name(self, url: str) -> str:
        return fold(self._item(url).name)

    def _item(self, url: str) -> ItemSummary:
        if url not in self._items:
            self.read(self._open_page(url))
        return self._items[url]


class DuplicateSkipper:
    """Take links from the queue, skip the copies, and fetch a long address in its short form.

    Suppose that `path` is known to make no difference. A link to `/product.php?path=5&id=15` is
    skipped if item 15 was fetched. If it was not, `/product.php?id=15` is fetched as the link's
    "stand-in". The short address is kept because it lasts when the item moves to another category.
    """

    def __init__(
        self, queue: SiteQueue, items: SiteItems, request: Callable[[str, bool], PageRequest]
    ) -> None:
        """`request` builds the request for an address, given whether that may be private."""
        self.guesses: set[str] = set()  # addresses that were derived before any link led there
        # Maps each URL that is fetched in place of linked URLs to the ones that it replaces.
        self.stand_ins: defaultdict[str, set[str]] = defaultdict(set)
        self._queue, self._items, self._request = queue, items, request
        self._addresses = items.addresses
        self._answered: set[str] = set()  # the addresses that were fetched
        self._waiting: defaultdict[str, list[SiteLink]] = defaultdict(list)  # by their stand-in
        # Links to fetch after all, as their stand-in had no item.
        self._to_retry: deque[SiteLink] = deque()
        self._skipped: list[SiteLink] = []  # links whose item was fetched under another address
        self._trials: Counter[str] = Counter()  # the bare addresses tried, by address pattern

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
        showed_item = url in self._items.names
        (self._skipped if showed_item else self._to_retry).extend(waiting)

    def try_bare_address(self, link: SiteLink) -> None:
        """Try a few items without their other parameters, to see early which ones matter.

        A bare address is a guess, whereas a short one lacks only what is known not to matter.
        """
        url = link.request.url
        if self._trials[link.pattern] < ENOUGH_ITEMS and (bare := self._addresses.bare(url)) != url:
            self._trials[link.pattern] += 1
            self._guess(bare, link)

    def review(self, new_items: set[str]) -> None:
        """Queue the short forms of new items' URLs, and check the skipped links again.

        This is for the end of a crawl, when more is known about which parts of an address matter.
        """
        for url in sorted(new_items):
            if (shortened := self._addresses.shortened(url)) != url:
                self._guess(shortened, self._queue.links[url])
        skipped, self._skipped = self._skipped, []
        for link in skipped:
            self._queue.put_back(link)

    def _set_aside(self, link: SiteLink) -> bool:
        """Set a link aside if it is a further address of an item, or has a shorter form."""
        url = link.request.url
        # Never skip a link that must be fetched next, or one whose URL pattern holds no items.
        if link.distance == FIRST or not self._queue.has_items(link.pattern):
            return False
        if original := self._addresses.original_of(url):
            self.stand_ins[original].add(url)
            self._skipped.append(link)
            return True
        shortened = self._addresses.shortened(url)
        # Fetch the link itself if it has no short form, or if that form showed no item.
        if shortened == url or (shortened in self._answered and shortened not in self._items.names):
            return False
        self._guess(shortened, link)
        self.stand_ins[shortened].add(url)
        (self._skipped if shortened in self._answered else self._waiting[shortened]).append(link)
        return True

    def _guess(self, url: str, origin: SiteLink) -> None:
        """Queue an address that we derived from the link `origin`, to be fetched next."""
        if url not in self._queue.links:
            self.guesses.add(url)
        self._queue.put(self._request(url, origin.request.may_be_private), FIRST)
