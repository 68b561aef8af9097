"""Find the items of a whole site, through its sitemaps, feeds, menus and categories.

An "item" is a page on which the source's readers find a record, such as a product's page. Given
`https://shop.example`, the crawl returns the product pages in `Crawl.pages` and all others in
`Crawl.navigation`. The last visit's items are always fetched again, so a link that is missed
removes no record.

A link's "pattern" is its URL with the varying parts starred, such as `/products/*`. Its "distance"
is how many links it lies from a page that led to items, and the nearest is fetched first. A "list"
is a category page or the sitemaps, and an item is "listed" if one links to it. `private` says that
a page came from a private IP address, so that its links may lead to such addresses too.

A link's "doubts" name the signs that it only repeats a page, such as {"colour"} for
`/kettles?colour=red`. Doubtful links wait until all else is done, and are then tried one at a time.
Once several in a row with one doubt have led to no new item, the queue skips the rest with it.

One item may have several addresses. One of them is kept, and the others are its "copies". If `path`
makes no difference, the short form `/product.php?id=15` is fetched as the "stand-in" for a link to
`/product.php?path=5&id=15`. Such a derived address is a "guess" if no link had led to it yet.
"""

import asyncio
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from yarl import URL

from extraction_pipeline.common.values import clean_url, resolve_url
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.fetching.archiving import describe_failures, makes_incomplete
from extraction_pipeline.fetching.crawling.site_items import DuplicateSkipper, ItemReader, SiteItems
from extraction_pipeline.fetching.crawling.site_lists import SITEMAPS, SiteLists
from extraction_pipeline.fetching.crawling.site_queue import FIRST, SiteLink, SiteQueue
from extraction_pipeline.fetching.crawling.sitemaps import sitemap_targets
from extraction_pipeline.fetching.health import diagnose
from extraction_pipeline.fetching.pages import Crawl, FetchedPage, PageError, PageProbe, Progress
from extraction_pipeline.fetching.secrets import without_userinfo
from extraction_pipeline.fetching.session.fetcher import FetchedDocument
from extraction_pipeline.fetching.session.session import FetchSession
from extraction_pipeline.fetching.site_addresses import SiteScope, address_pattern, is_root
from extraction_pipeline.fetching.targets import PageRequest
from extraction_pipeline.page import Page

USUAL_SITEMAPS = ("/sitemap.xml", "/sitemap_index.xml", "/wp-sitemap.xml")
UNANSWERED = ("failed", "blocked", "deferred")  # outcomes after which a page's links are unknown


@dataclass(slots=True)
class SitePage:
    """Hold what the crawl learns from one page: whether it is an item, and where it leads."""

    # None means that the page shows only some of an item's fields. It then counts as an item only
    # if other pages with its URL pattern do, which `_result` decides at the end.
    is_item: bool | None = False
    links: list[str] = field(default_factory=list)
    nofollow: set[str] = field(default_factory=set)
    buying: set[str] = field(default_factory=set)  # the links that say "Buy now"
    template: tuple[str, ...] = ()  # a key that pages of one layout share
    canonical: str | None = None
    next_url: str | None = None
    needs_click: bool = False  # it has a "load more" button, and the sitemaps lack its rows


class SiteCrawler:
    """Crawl a whole site within a page budget, and separate its items from its other pages."""

    def __init__(
        self,
        session: FetchSession,
        read_item: ItemReader,
        progress: Progress | None,
        sample: int | None = None,
    ) -> None:
        """Prepare a crawl. With `sample`, it fetches only so many pages, of many kinds."""
        self.queue = SiteQueue(by_turns=sample is not None)
        self.sitemaps: list[str] = []
        self._session, self._progress = session, progress
        self._options = options = session.source.options
        self._lexicon = session.source.table.lexicon
        # Each page of a manual is an item, and also leads to further ones.
        self._is_manual = options.preset == "document"
        self._items_lead_on = self._is_manual or session.source.table.many
        exclude = options.whole_site.exclude if options.whole_site else None
        self._scope = SiteScope(exclude, self._lexicon, documents=self._is_manual)
        self._budget = self._pages_left = sample or options.max_pages
        self._last = last = session.previous or Crawl()
        # `_known` has the last visit's items, and those that its budget did not reach.
        known = [page.url for page in last.pages if not page.example and page.outcome != "gone"]
        known += last.memory.get("unvisited", ())
        self._known = {url for url in known if re.search(options.url_pattern or "", url)}
        self._pages: dict[str, FetchedPage] = {}
        # The `is_item` of each item's page. It includes duplicate URLs until `_drop_copies`.
        self._items: dict[str, bool | None] = {}
        self._lists = SiteLists(session.fetcher, self._pages, last)
        self._found = 0  # counts new items, and items that a list links to for the first time
        self._starts: set[str] = set()
        self._stored_names: dict[str, int] = last.memory.get("item_names", {})
        self._site_items = SiteItems(
            session.source, self._open, read_item, self._known, self._stored_names
        )
        self._duplicates = DuplicateSkipper(self.queue, self._site_items, self._request)
        self._copies: dict[str, str] = {}  # surplus addresses, each with the one that is kept
        self._examples: list[FetchedPage] = []
        self._gaps: list[str] = []  # problems that make the visit incomplete
        self._notes: list[str] = []  # problems that are only reported
        self._is_out_of_budget = False

    async def teach(self, examples: list[PageRequest], probe: PageProbe) -> None:
        """Fetch the example pages and show them to the readers, which need them to spot items."""
        for example in examples:
            fetched = await self._session.fetch(example)
            self._examples.append(fetched.page)
            if fetched.page.outcome == "ok":
                document = await asyncio.to_thread(self._session.fetcher.document, fetched)
                # The answer is not needed: asking makes the readers learn from the example.
                await asyncio.to_thread(probe.has_data, document, "main")

    async def run(self, starts: list[PageRequest], sitemaps: list[PageRequest]) -> Crawl:
        """Crawl from the start pages, the sitemaps and the known items, and return the result."""
        private = await self._start(starts, sitemaps)
        for url in sorted(self._known):
            if self._scope.includes(url):
                self.queue.put(self._request(url, private), distance=0)
        await self._drain()
        # Try the doubtful links one at a time, and tell the queue if each led to new items.
        while not self._is_out_of_budget and self.queue.release_doubtful():
            before = self._found
            await self._drain()
            self.queue.judge_sample(self._found > before)
        # With all that is now known about addresses, try the short forms of new items, and
        # reconsider the links that were skipped as copies.
        self._duplicates.review(self._items.keys() - self._known)
        await self._drain()
        await asyncio.to_thread(self._drop_copies)
        return await asyncio.to_thread(self._result)

    async def _start(self, starts: list[PageRequest], sitemaps: list[PageRequest]) -> bool:
        """Read the start pages, sitemaps and feeds. Return True if the site is private.

        `starts` are the source's `urls`, and `sitemaps` are the sitemaps that it names.
        """
        client = self._session.client
        feeds = []
        origins = {}
        private = False
        opened: list[tuple[SiteLink, FetchedDocument]] = []
        for sitemap in sitemaps:
            self._scope.add_start(sitemap.address)
        for listed_page in starts:
            start = self._request(without_userinfo(listed_page.address), private=True)
            # Pass it through the queue, so that a later link to it is not fetched again.
            self.queue.put(start, FIRST)
            if not (link := self.queue.take()) or not self._spend():
                continue
            self._starts.add(start.url)
            opened.append((link, fetched := await self._session.fetch(start)))
            reached = client.access.address_of(fetched.page.final_url) or start.address
            if fetched.page.outcome != "ok" or fetched.page.kind != "html":
                self._scope.add_start(start.address)
                continue
            links = self._session.fetcher.document(fetched).links
            self._scope.add_start(reached, links.translations)
            private |= fetched.private
            origins[URL(reached).origin()] = fetched.private
            feeds += [self._request(url, fetched.private) for url in links.feeds]
        await self._read_sitemaps(sitemaps, self._gaps.append)
        # Read the sitemaps that robots.txt names. If none has entries, guess the usual paths.
        # Problems with guessed sitemaps and with feeds are ignored.
        for origin, is_private in origins.items():
            declared = await client.declared_sitemaps(origin, is_private)
            files = [self._request(url, is_private) for url in declared]
            await self._read_sitemaps(files, self._report_problem)
            for path in USUAL_SITEMAPS:
                if not self.sitemaps:
                    guess = self._request(str(origin.with_path(path)), is_private)
                    await self._read_sitemaps([guess], lambda _: None)
        async for entry in sitemap_targets(client, feeds, pattern=None, report=lambda _: None):
            self._offer_listed(entry.address, entry.may_be_private)
        # Judge the start pages last, since that needs the scope and the sitemaps' entries.
        for link, fetched in opened:
            await self._record_page(link, fetched)
        return private or any(sitemap.may_be_private for sitemap in sitemaps)

    async def _read_sitemaps(self, files: list[PageRequest], report: Callable[[str], None]) -> None:
        for file in files:
            entries = sitemap_targets(self._session.client, [file], pattern=None, report=report)
            async for entry in entries:
                if file.url not in self.sitemaps:
                    self.sitemaps.append(file.url)
                if request := self._offer_listed(entry.address, entry.may_be_private):
                    request.lastmod = entry.lastmod
                if len(self.queue.links) > self._options.max_pages:
                    return

    def _offer_listed(self, address: str, private: bool) -> PageRequest | None:
        """Queue an entry of a sitemap or a feed if it is in scope, and return its request."""
        if not self._scope.includes(address):
            return None
        request = self._request(address, private)
        self._lists.listed.add(request.url)
        self._lists.entries[SITEMAPS].add(request.url)
        self.queue.put(request, distance=1)
        return request

    def _report_problem(self, problem: str) -> None:
        """Report a problem, which makes the visit incomplete unless the last visit had it too."""
        (self._notes if problem in self._last.problems else self._gaps).append(problem)

    async def _drain(self) -> None:
        """Fetch queued links concurrently until the queue or the budget runs out."""
        running: set[asyncio.Task[None]] = set()
        try:
            while True:
                while len(running) < self._session.frontier.per_host and (link := self._take()):
                    running.add(asyncio.create_task(self._visit(link)))
                if not running:
                    return
                done, running = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                for task in done:
                    task.result()
        finally:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)

    def _take(self) -> SiteLink | None:
        link = None if self._is_out_of_budget else self._duplicates.take(self._known)
        return link if link and self._spend() else None

    def _spend(self) -> bool:
        """Take one page from the budget, and return False if none was left."""
        self._is_out_of_budget |= self._pages_left == 0
        self._pages_left = max(0, self._pages_left - 1)
        return not self._is_out_of_budget

    async def _visit(self, link: SiteLink) -> None:
        await self._record_page(link, await self._session.fetch(link.request))

    async def _record_page(self, link: SiteLink, fetched: FetchedDocument) -> None:
        """Record a fetched page as an item or as navigation, and queue its links."""
        url, page = link.request.url, fetched.page
        found = await asyncio.to_thread(self._read, link, fetched)
        if found.needs_click:
            fetched = await self._session.renderer.load_more(link.request, fetched, is_sure=True)
            found = await asyncio.to_thread(self._read, link, fetched)
            page = fetched.page
            found.next_url = found.next_url or fetched.next_link
        if fetched.cut_short:
            self._gaps.append(f"{url}: {fetched.cut_short}")
        self._pages[url] = page
        # An item, or a page with part of one (None). A redirect counts as a canonical link.
        if found.is_item is not False:
            self._add_item(link, found, found.canonical or page.final_url, fetched.private)
        elif page.outcome == "ok":
            self.queue.note(link, is_item=False)
            self._site_items.add_other_page(url, found.template)
        self._duplicates.note_answer(url)
        self._follow(link, found, fetched.private)
        if self._progress:
            done = len(self._pages)
            self._progress(done, done + min(self.queue.waiting, self._pages_left))

    def _sitemaps_have_rows(self, page: Page) -> bool:
        """Return True if the sitemaps have the links of at least half of a list's rows."""
        named = self._lists.entries[SITEMAPS]
        rows = page.groups.main.rows if page.groups.main else []
        hrefs = [row.links[0].attribute("href") for row in rows if row.links]
        urls = [clean_url(resolve_url(href, page.locale.base_url) or "") for href in hrefs]
        return bool(named) and 2 * sum(url in named for url in urls) >= len(urls)

    def _add_item(self, link: SiteLink, found: SitePage, canonical: str, private: bool) -> None:
        """Record an item's page, and queue the address that it calls canonical."""
        url = link.request.url
        original = self._request(canonical, private) if self._scope.includes(canonical) else None
        self._items[url] = found.is_item
        is_new = self._site_items.add(url, found.template, original.url if original else None)
        self._scope.add_item(url)
        # A page with only part of an item, such as an enquiry form, does not count as finding one.
        if found.is_item:
            self._found += is_new
            # A side page, such as an item's reviews, has the `?id=` of a more usual kind of page.
            self.queue.note(link, is_item=not self._site_items.is_side_page(url))
        if original and original.url != url:
            self._lists.listed.add(original.url)
            self.queue.put(original, FIRST)
        elif not original and url not in self._known:
            # With no canonical address to go by, try the new item without its extra parameters.
            self._duplicates.try_bare_address(link)

    def _open(self, url: str) -> Page:
        return self._session.fetcher.document(FetchedDocument(self._pages[url]))

    def _read(self, link: SiteLink, fetched: FetchedDocument) -> SitePage:
        """Find out whether a page is an item, and collect its links. This blocks."""
        url, page = link.request.url, fetched.page
        if page.outcome != "ok" or (page.kind != "html" and not self._is_manual):
            return SitePage()
        # A known item's unchanged page is not parsed, unless it is a manual's and so leads on.
        if url in self._known and not self._is_manual and self._session.fetcher.is_unchanged(page):
            return SitePage(is_item=True)
        try:
            document = self._session.fetcher.document(fetched)
            if self._is_manual and document.format != "html":
                return SitePage(is_item=url in self._known or self._is_item_page(document))
            links = document.links
            # Leave out the links that change the visitor's currency or language.
            switches = self._scope.switches(document.final_url, links.anchors)
            anchors = [anchor for anchor in links.anchors if anchor not in switches]
            is_item = url in self._known or self._is_item_page(document)
            if is_item is not False:
                self._site_items.prepare(document)
            found = SitePage(is_item, anchors, links.nofollow, links.buying)
            found.template, found.canonical = document.template, links.canonical
            if not found.is_item or self._session.source.table.many:
                pager = document.pager
                found.next_url = pager.next_url
                found.needs_click = bool(pager.button) and not self._sitemaps_have_rows(document)
                # On a start page or an item's URL, treat an error notice or a wall as a failure.
                must_work = url in self._starts or self.queue.has_items(link.pattern)
                if must_work and not found.is_item and (verdict := diagnose(document)):
                    raise PageError(*verdict)
        except PipelineError as error:
            page.outcome = error.outcome if isinstance(error, PageError) else "refused"
            page.reason = str(error)
            return SitePage()
        return found

    def _is_item_page(self, document: Page) -> bool | None:
        """Return True for an item's page, or None if it shows only part of an item."""
        if pattern := self._options.url_pattern:
            return bool(re.search(pattern, document.url))
        is_home = is_root(document.final_url) and not self._items_lead_on
        if is_home or not (item := self._site_items.read(document)):
            return False
        return item.is_whole or None

    def _follow(self, link: SiteLink, found: SitePage, private: bool) -> None:
        """Queue a page's links and its next page. Unless it is an item, record it as a list."""
        # A leaf is an item's page that is no list. Its links are doubtful, and list no item.
        is_leaf = bool(found.is_item) and not self._items_lead_on
        leads_to_items = has_new_items = False
        for address in found.links:
            # "Buy now" may lead to the item's page, or may put the item in a cart.
            if address in found.buying and not self.queue.has_items(address_pattern(address)):
                continue
            known = self.queue.links.get(address)
            # Offer a doubtful link again when a list has it, since that may clear its doubts.
            if not known or (known.doubts and not is_leaf):
                known = self._offer(address, link, private, is_leaf, address in found.nofollow)
            if known and not is_leaf:
                url = known.request.url
                is_like_items = self.queue.has_items(known.pattern)
                self._lists.entries[link.request.url].add(url)
                if self._is_first_listing(url):
                    has_new_items |= is_like_items
                leads_to_items |= is_like_items
        # The further pages of a doubtful list, such as a filter, must keep showing new items.
        is_worth_paging = has_new_items or not link.doubts
        if found.next_url and is_worth_paging and self._scope.includes(found.next_url):
            distance = link.distance + (0 if leads_to_items else 1)
            self.queue.put(self._request(found.next_url, private), distance)

    def _is_first_listing(self, url: str) -> bool:
        """Record a link found on a list. Return False if some list already links to its item."""
        if url in self._lists.listed:
            return False
        # `same` has the addresses that may show this item. `stand_ins` maps a stand-in to the links
        # that it replaced, and `linked` adds those.
        addresses = self._site_items.addresses
        same = {url, *addresses.related(url)}
        linked = same.union(*(self._duplicates.stand_ins.get(each, ()) for each in same))
        is_first = self._lists.listed.isdisjoint(linked)
        self._lists.listed |= same
        # Listing an already fetched item for the first time counts as finding one, so that the
        # queue does not give up on this kind of list.
        self._found += is_first and not self._items.keys().isdisjoint(same)
        return is_first

    def _offer(
        self, address: str, parent: SiteLink, private: bool, from_item: bool, nofollow: bool
    ) -> SiteLink | None:
        """Queue a link if it is in scope and may show something new, and return its entry."""
        if not self._scope.includes(address):
            return None
        request = self._request(address, private)
        # None means that it surely shows nothing new.
        if (doubts := self._scope.doubts(request.url)) is None:
            return None
        inherited: frozenset[str] = frozenset()
        # A link with an ordinary address is still doubtful if it is `nofollow`, or is on an item's
        # page or a doubtful one. Its doubt is its pattern, such as {"/reviews/*"}, so that links
        # of one pattern are given up together.
        if not doubts and (from_item or nofollow or parent.doubts):
            doubts = {address_pattern(request.url)}
            # If it leads to new items, the queue also goes on trying links with the doubts of the
            # pages that led to it.
            inherited = parent.doubts | parent.inherited
        distance = max(parent.distance, 0) + 1  # FIRST is negative, and counts as 0 here
        self.queue.put(request, distance, frozenset(doubts), inherited)
        return self.queue.links[request.url]

    def _drop_copies(self) -> None:
        """Leave each item under one address. This blocks."""
        for copy, kept in self._site_items.copies().items():
            # Keep a start page, which the user named, unless the site calls the other canonical.
            is_start = copy in self._starts and not self._site_items.is_canonical(kept)
            # Keep a stored item whose page now shows another name, since that page may be broken.
            if not is_start and not self._site_items.is_renamed(copy):
                self._copies[copy] = kept
        stand_ins = self._duplicates.stand_ins
        # Drop guessed URLs that nothing confirms. They may have returned the site's default page.
        # A guess is confirmed if a list links to it, if it was fetched in place of a linked
        # address, or if a copy was merged into it.
        strays = (
            self._duplicates.guesses - self._lists.listed - {*stand_ins, *self._copies.values()}
        )
        # An item counts as listed if a list links to any of its addresses.
        listed = self._lists.listed
        listed |= {url for url, replaced in stand_ins.items() if not listed.isdisjoint(replaced)}
        listed |= {kept for copy, kept in self._copies.items() if copy in listed}
        for url in self._copies.keys() | strays:
            self._items.pop(url, None)

    def _result(self) -> Crawl:
        links = self.queue.links
        # A page with only part of an item is kept if its pattern mostly holds items, and at least
        # one of them is whole.
        sure = Counter(links[url].pattern for url, is_item in self._items.items() if is_item)
        crawl, failed = Crawl(), []
        failed_before = {page.url for page in self._last.navigation if page.outcome != "ok"}
        for url, page in sorted(self._pages.items()):
            pattern = links[url].pattern
            is_likely = sure[pattern] > 0 and self.queue.has_items(pattern)
            is_item = url in self._items and (self._items[url] or is_likely)
            is_kept = is_item or (url in self._known and url not in self._copies)
            (crawl.pages if is_kept else crawl.navigation).append(page)
            # A failed navigation page makes the visit incomplete, unless its URL was a guess, or it
            # failed last time too and has never worked. `page.ends` is carried from visit to visit,
            # and says that its last healthy copy had a closing </body> or </html>.
            has_never_worked = not page.ends and url in failed_before
            is_excused = has_never_worked or url in self._duplicates.guesses
            if url in self._starts:
                has_failed = page.outcome != "ok"
            elif is_kept:
                has_failed = makes_incomplete(page, self._session.source)
            else:
                has_failed = page.outcome in UNANSWERED and not is_excused
            if has_failed:
                failed.append(page)
        gaps = describe_failures(failed) + self._gaps
        if self._is_out_of_budget:
            gaps.append(self._budget_message())
            crawl.memory["unvisited"] = sorted(self._known - self._pages.keys())
        if not gaps and not crawl.pages:
            gaps.append(
                f"None of the site's {len(self._pages):,} pages shows an item; "
                "check `preset` or `examples`, or name the items' addresses in `url_pattern`"
            )
        kept = {page.url for page in crawl.pages}
        names = self._stored_names | self._site_items.names
        crawl.memory["item_names"] = {url: names[url] for url in sorted(kept & names.keys())}
        crawl.memory |= self._lists.memory(kept, self._known)
        crawl.memory["copies"] = self._copies
        crawl.pages += [page for page in self._examples if page.url not in kept]
        crawl.complete, crawl.problems = not gaps, gaps + self._notes
        return crawl

    def _budget_message(self) -> str:
        message = f"Stopped at `max_pages: {self._budget}`"
        others = Counter(self.queue.links[u].pattern for u in self._pages if u not in self._items)
        for pattern, count in others.most_common(1):
            if count * 4 > self._budget:  # one pattern without items took over a quarter
                return (
                    f"{message}. {count:,} pages like {pattern} held no item: if they have no end, "
                    "as with a calendar or filters, name them in `whole_site.exclude`"
                )
        return f"{message}; raise it to read the rest"

    def _request(self, address: str, private: bool) -> PageRequest:
        """Build a request whose stored `url` hides any secret, and whose `address` has it."""
        access = self._session.client.access
        url = access.secrets.hide(clean_url(address))
        return PageRequest(url, access.address_of(address), "link", may_be_private=private)
