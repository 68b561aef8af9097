"""Keep one address for each item of a site, however many addresses show it."""

import zlib
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import lru_cache

from extraction_pipeline.common.lexicon import Lexicon
from extraction_pipeline.common.values import clean_url, fold
from extraction_pipeline.common.values.urls import is_kept_parameter, names_variant, parameters_of
from extraction_pipeline.fetching.crawling.site_queue import FIRST, SiteLink, SiteQueue
from extraction_pipeline.fetching.pages import ItemSummary
from extraction_pipeline.fetching.site_addresses import Route, address_pattern, route_of
from extraction_pipeline.fetching.targets import PageRequest
from extraction_pipeline.page import Page
from extraction_pipeline.sources import Source

# Learn which parts of a site's URLs identify an item, and which only record how it was reached.
# --------------------------------------------------------------------------------------------------
# In `/product.php?path=5&id=15`, each value of `id` goes with one product name, so `id` is the
# "naming part". Once three products have each been seen under two values of `path`, that parameter
# is "inert": further URLs that differ only in it need not be fetched.

# The two parts of a path. No parameter has these names, since `?` ends the path.
FOLDER, FILE = "?folder", "?file"
ENOUGH_ITEMS = 3  # items that must agree before a rule is applied to other URLs
# One value can go with this many names and still identify an item, since items get renamed and have
# review pages.
MOST_NAMES = 3

Part = tuple[str, str]  # a parameter's name or a part of the path, and its value


class ItemAddresses:
    """Collect the addresses of a site's items, and tell what a further address stands for."""

    def __init__(self, lexicon: Lexicon) -> None:
        self._lexicon = lexicon
        self._urls: defaultdict[Part, list[str]] = defaultdict(list)
        self._names: defaultdict[Part, set[int]] = defaultdict(set)
        self._seen: set[object] = set()
        # For each part: +1 each time a new value came with a new item name, and -1 each time only
        # one of them was new.
        self._naming: Counter[str] = Counter()
        # For each inert part: the value that it has in the address under which an item is kept.
        self._kept_values: defaultdict[str, dict[str, str | None]] = defaultdict(dict)
        self._telling: set[str] = set()  # parts that have told two items apart

    def add(self, url: str, name: int) -> None:
        """Note that an address shows the item whose name has this checksum."""
        route = route_of(url)
        for part in _url_parts(url).items():
            self._urls[part].append(url)
            self._names[part].add(name)
            # Count per route, since another kind of page, such as reviews, may use another name.
            value, named, pair = (route, part), (route, part[0], name), (route, part, name)
            if pair not in self._seen:
                self._naming[part[0]] += 1 if self._seen.isdisjoint((value, named)) else -1
                self._seen |= {value, named, pair}

    def naming_part(self, url: str) -> Part | None:
        """Return the part of the address that best tells one item from another."""
        parts = [p for p in _url_parts(url).items() if len(self._names.get(p, ())) <= MOST_NAMES]
        best = max(parts, key=lambda part: self._naming[part[0]], default=None)
        return best if best and self._naming[best[0]] > 1 else None

    def related(self, url: str) -> list[str]:
        """Return the other items' addresses that have the same naming part."""
        part = self.naming_part(url)
        others = self._urls.get(part, ()) if part else ()
        return [
            other
            for other in others
            if other != url and self.naming_part(other) == part
            if not any(map(self._is_protected, _differing(url, other)))
        ]

    def learn_copy(self, copy: str, kept: str) -> None:
        """Note that two addresses show one item."""
        for name in _differing(copy, kept):
            self._kept_values[_scope(name, copy)][kept] = _url_parts(kept).get(name)

    def learn_difference(self, one: str, other: str) -> None:
        """Note that two related addresses show different items, so some part tells them apart."""
        differing = _differing(one, other)
        unexplained = {name for name in differing if not self._is_inert(name, one)}
        self._telling |= unexplained or differing

    def original_of(self, url: str) -> str | None:
        """Return an item's address from which this one differs only in inert parts."""
        for other in self.related(url):
            if all(self._is_inert(name, url) for name in _differing(url, other)):
                return other
        return None

    def shortened(self, url: str) -> str:
        """Return the address with its inert parts as the site's preferred addresses have them."""
        parts = dict(_url_parts(url))
        for name in [name for name in parts if self._is_inert(name, url)]:
            values = list(self._kept_values[_scope(name, url)].values())
            if name == FOLDER and len(set(values)) == 1:
                parts[FOLDER] = values[0] or ""
            elif values.count(None) >= ENOUGH_ITEMS:
                del parts[name]
        if parts == _url_parts(url):
            return url
        # Shorten fully or not at all: the site has never shown a half-shortened URL.
        shortened = _url_from_parts(url, parts)
        return shortened if self.bare(shortened) == shortened else url

    def bare(self, url: str) -> str:
        """Return the address without the parameters that seem not to name its item."""
        part = self.naming_part(url)
        if not part or self._naming[part[0]] < ENOUGH_ITEMS:
            return url
        needed = {FOLDER, FILE, part[0], *route_of(url).parameters, *self._telling}
        parts = {n: v for n, v in _url_parts(url).items() if n in needed or self._is_protected(n)}
        return url if parts == _url_parts(url) else _url_from_parts(url, parts)

    def _is_inert(self, name: str, url: str) -> bool:
        if name == FILE or name in self._telling or name in route_of(url).parameters:
            return False
        items = self._kept_values.get(_scope(name, url), ())
        return len(items) >= ENOUGH_ITEMS and not self._is_protected(name)

    def _is_protected(self, name: str) -> bool:
        """Return True for a part, such as a size, in which a difference means another item."""
        if name == FILE:
            return FILE in self._telling
        return names_variant(name) or is_kept_parameter(name, self._lexicon)


@lru_cache(maxsize=4096)
def _url_parts(url: str) -> dict[str, str]:
    """Split an address. Parameters come first, so that they win a tie for the naming part."""
    folder, _, file = url.partition("?")[0].rstrip("/").rpartition("/")
    parameters: dict[str, str] = {}
    for name, value in sorted(parameters_of(url)):
        parameters[name] = f"{parameters[name]}&{value}" if name in parameters else value
    return parameters | {FILE: file, FOLDER: folder}


def _url_from_parts(url: str, parts: dict[str, str]) -> str:
    """Rebuild an address with these parts, in its own order and spelling."""
    path, _, query = url.partition("?")
    ending = "/" if path.endswith("/") else ""
    pairs = "&".join(pair for pair in query.split("&") if pair.partition("=")[0] in parts)
    return f"{parts[FOLDER]}/{parts[FILE]}{ending}" + (f"?{pairs}" if pairs else "")


def _differing(one: str, other: str) -> set[str]:
    return {name for name, _ in _url_parts(one).items() ^ _url_parts(other).items()}


def _scope(name: str, url: str) -> str:
    """Return the key under which a learned rule is stored.

    A rule about a parameter applies to the whole site. A rule about a folder applies only to URLs
    with the same pattern.
    """
    return address_pattern(url.partition("?")[0]) if name == FOLDER else name


# Keep one address for each item of a site, however many addresses show it.
# --------------------------------------------------------------------------------------------------

MOST_COMPARED = 20  # addresses that one address is compared with

ItemReader = Callable[[Page], ItemSummary | None]
PageKind = tuple[Route, tuple[str, ...]]  # its address's route, and its template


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
        # Otherwise only a canonical link or a redirect makes a page a copy.
        self._compares_addresses = source.options.merge_addresses and not source.table.many
        self._items: dict[str, ItemSummary] = {}
        self._canonical: dict[str, str] = {}
        self._claims: defaultdict[str, list[str]] = defaultdict(list)  # by canonical address
        self._routes: Counter[Route] = Counter()
        self._kinds: dict[str, PageKind] = {}
        self._item_surplus: Counter[PageKind] = (
            Counter()
        )  # per kind of page: item pages minus other pages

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
        """Take in an item's page, and return True unless another page has shown that item."""
        name = self._stored_names.get(url)
        self.names[url] = zlib.crc32(self._name(url).encode()) if name is None else name
        self._routes[route_of(url)] += 1
        self._kinds[url] = route_of(url), template
        self._item_surplus[self._kinds[url]] += 1
        if self._compares_addresses and self.names[url]:  # the checksum of no name is 0
            self.addresses.add(url, self.names[url])
        if canonical and canonical != url:
            self._canonical[url] = canonical
            self._claims[canonical].append(url)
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
        name = zlib.crc32(self._name(url).encode())
        return self._stored_names.get(url, name) != name

    def is_side_page(self, url: str) -> bool:
        """Return True if a more usual kind of page has the same `?id=`, as for a reviews page."""
        own = self._routes[route_of(url)]
        others = self._related(url) if "?" in url else []
        return any("?" in other and self._routes[route_of(other)] > own for other in others)

    def copies(self) -> dict[str, str]:
        """Map each surplus address to the one under which its item is kept. This blocks."""
        kept_as: dict[str, str] = {}
        for url in sorted(self.names, key=self._preference):
            earlier = (kept_as[other] for other in self._same_as(url) if other in kept_as)
            kept_as[url] = min(earlier, key=self._preference, default=url)
        if self._compares_addresses:
            for url in [url for url, kept in kept_as.items() if url == kept]:
                kept_as[url] = kept_as[self._subject_of(url) or self._only_entry_of(url) or url]
        return {url: kept_as[kept] for url, kept in kept_as.items() if kept_as[kept] != url}

    def _same_as(self, url: str) -> Iterator[str]:
        """Yield the other fetched addresses that show this address's item."""
        claimed = [self._canonical.get(url, ""), *self._claims.get(url, ())]
        for other in claimed:
            if other in self.names and self._name(other) == self._name(url):
                yield other
        for other in self._related(url):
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
        """If the page is a one-entry list that looks like an item, return that entry's URL."""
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
        """Order addresses: a canonical one, a stored one, one of the usual kind, the shortest."""
        is_canonical = url in self._claims and url not in self._canonical
        usual = self._routes[route_of(url)] if "?" in url else len(self.names)
        return not is_canonical, url not in self._stored, -usual, len(url), url

    def _related(self, url: str) -> list[str]:
        return self.addresses.related(url)[:MOST_COMPARED]

    def _name(self, url: str) -> str:
        return fold(self._item(url).name)

    def _item(self, url: str) -> ItemSummary:
        if url not in self._items:
            self.read(self._open_page(url))
        return self._items[url]


# Skip an item's duplicate URLs, once their pattern is learned.
# --------------------------------------------------------------------------------------------------


class DuplicateSkipper:
    """Take links from the queue, skip the copies, and fetch a long address in its short form."""

    def __init__(
        self, queue: SiteQueue, items: SiteItems, request: Callable[[str, bool], PageRequest]
    ) -> None:
        self.guesses: set[str] = set()  # addresses that were derived before any link led there
        # Maps each URL that is fetched in place of linked URLs to the ones that it replaces.
        self.stand_ins: dict[str, set[str]] = {}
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
