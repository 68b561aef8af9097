"""Follow one listing from page to page, until it ends or a page fails.

A listing is a page that a source lists, with its further pages: `/shop`, `/shop?page=2` and so on.
The crawler hands each fetched page to `Listing.advance`, and gets the next request back. If the
listing seems shorter than on the last visit, the page that came next then is requested too.

A request's `position` is its place in the listing, and is 0 for the first page. Its `via` says why
it is made: "list" if the source lists it, "next" if the page before leads to it, "guess" if we
counted up, and "remembered" if only the last visit had it. Its `template` is set if the source's
address or request body has {page} or {cursor}.
"""

import asyncio
from collections.abc import Callable

from extraction_pipeline.errors import PipelineError, SourceError
from extraction_pipeline.fetching.crawling.list_end import EndSign, ListEndJudge
from extraction_pipeline.fetching.crawling.pagination import (
    DATA_FORMATS,
    Paginator,
    next_page_request,
)
from extraction_pipeline.fetching.health import BLANK, CONSENT_WALL, diagnose
from extraction_pipeline.fetching.pages import Crawl, DataTest, FetchedPage, PageError
from extraction_pipeline.fetching.session.fetcher import FetchedDocument
from extraction_pipeline.fetching.session.session import FetchSession
from extraction_pipeline.fetching.targets import PageRequest, is_numbered
from extraction_pipeline.page import Page
from extraction_pipeline.page.listing import new_notices
from extraction_pipeline.page.long_tables import shorten_long_tables
from extraction_pipeline.page.pager.addresses import counted_on
from extraction_pipeline.page.pager.counts import stated_count
from extraction_pipeline.sources.options import Pagination

NOTHING_NEW = "lists nothing new, and is not how this list usually ends; run again later"
CAPPED = (
    ", after {rows:,} records. The site may cap its lists, as Shopify does at 25,000 products; "
    "if so, list smaller parts of it, such as its collections"
)


# The page to keep, unless it lies past the end, and the request for the next page, if there is one.
Step = tuple[FetchedDocument | None, PageRequest | None]


def group_by_listing(crawl: Crawl) -> dict[str, list[FetchedPage]]:
    """Group a visit's main pages by the address of their listing's first page."""
    listings: dict[str, list[FetchedPage]] = {}
    current: list[FetchedPage] = []
    for page in crawl.pages:
        if page.role == "main" and not page.example:
            if not page.position or not listings:  # position 0 starts the next listing
                current = listings.setdefault(page.url, [])
            current.append(page)
    return listings


class Listing:
    """Follow one listing, which is given its pages in turn."""

    def __init__(
        self,
        session: FetchSession,
        first: PageRequest,
        end: ListEndJudge,
        has_data: DataTest,
        report: Callable[[str], None],
    ) -> None:
        """Start at the `first` page. `report` is given each reason why rows may be missing."""
        self._session, self._has_data, self._report = session, has_data, report
        self._end = end
        self._options = options = session.source.options.paginate or Pagination()
        self._paginator = Paginator(session.source)
        self._is_numbered = bool(first.template) and is_numbered(session.source, first.template)
        # True if we request further pages by their address. A saved file has no `address`.
        self.is_paged = bool(first.address and (first.template or options.auto or options.next))
        self._before: Page | None = None  # the last page that gave rows
        self._walked: set[str] = set()  # the `identity` of each request so far, to stop a loop
        # The URL of a page that looks like the end, while we try the last visit's page after it.
        self._hole = ""

    async def advance(self, target: PageRequest, fetched: FetchedDocument) -> Step:
        """Take the listing's next page, and return what to keep and what to fetch."""
        try:
            return await self._advance(target, fetched)
        except SourceError:
            raise
        except PageError as error:
            self._report(f"{target.url}: {error}")
        except PipelineError as error:
            fetched.page.outcome, fetched.page.reason = "refused", str(error)
        return fetched, None

    async def _advance(self, target: PageRequest, fetched: FetchedDocument) -> Step:
        page = fetched.page
        self._walked.add(target.identity)
        # An unchanged first page that had no further pages last time has none now.
        if page.status == 304 and not target.position and self._was_one_page():
            self._end.note_end()
            return fetched, None
        if self.is_paged and (ending := await asyncio.to_thread(self._ending, target, fetched)):
            return await asyncio.to_thread(self._judge_end, target, fetched, ending)
        if page.outcome != "ok":
            if page.status == 400 and (rows := self._paginator.data.rows):
                page.reason += CAPPED.format(rows=rows)
            return fetched, None
        if self._hole:
            self._report(f"{self._hole}: lists nothing new, but the pages after it do")
            self._hole = ""
        if not target.position:
            await asyncio.to_thread(self._note_total, fetched)
        if not self.is_paged:
            return fetched, None
        further = await asyncio.to_thread(self._next_request, target, fetched)
        # With no link onwards, first try a "load more" button or scrolling in the browser.
        if not further and self._options.auto:
            plain, fetched = fetched, await self._with_more_loaded(target, fetched)
            if fetched is not plain:
                further = await asyncio.to_thread(self._next_request, target, fetched)
        # Then try the last visit's next page. A numbered listing has ended at this point, and a
        # page that grew in the browser already holds the further rows.
        if not further and not self._is_numbered and not fetched.has_grown:
            further = await asyncio.to_thread(self._next_from_last_visit, target, fetched)
        if not further:
            self._end.note_end()
        return fetched, further

    def _was_one_page(self) -> bool:
        """Return True if the last visit found that the listing has only this page."""
        last = self._session.previous
        return self.is_paged and last is not None and last.complete and self._end.had_one_page

    def _ending(self, target: PageRequest, fetched: FetchedDocument) -> EndSign | None:
        """Describe a further page that gives no rows. None if it does, or if it plainly failed."""
        page = fetched.page
        if page.outcome == "ok":
            document = self._session.fetcher.document(fetched)
            has_data = self._look_for_data(target, page, document)
        if page.outcome != "ok":  # not `else`, since `_look_for_data` may change the outcome
            return _ending_of_failed(target, page) if target.position else None
        lack = self._paginator.why_no_rows(target, document, has_data)
        if lack == "empty" and self._before:
            return EndSign.saying(new_notices(document, self._before))
        return EndSign(lack) if lack else None

    def _look_for_data(self, target: PageRequest, page: FetchedPage, document: Page) -> bool | None:
        """Ask the readers if a page has rows, and mark it as unhealthy if it shows why not.

        Return None if they were not asked, or have learned nothing yet to tell by.
        """
        # The readers are not needed if the source's `paginate.next` selector finds the pages. Nor
        # are they if the rows are plain to see: in JSON, in a feed, or in a table so long that
        # `shorten_long_tables` omits some of it.
        is_selected = self._options.next and target.via in ("list", "next") and not target.template
        if is_selected or document.format in DATA_FORMATS or shorten_long_tables(document).omitted:
            return None
        has_data = self._has_data(document, "main")
        # Unless the readers found rows, look for an error or a wall. A mere error notice counts
        # only if they are sure that there are none, since a healthy page may show one.
        verdict = None if has_data else diagnose(document, has_records=has_data is None)
        # The first page was readable, so it is not a consent banner that hides a later page's rows.
        if verdict and not (verdict == CONSENT_WALL and target.position):
            page.outcome, page.reason = verdict
        return has_data

    def _judge_end(self, target: PageRequest, fetched: FetchedDocument, ending: EndSign) -> Step:
        """Decide whether a page without rows ends the listing or has failed.

        `ListEndJudge.accepts` compares the answer with what the site usually gives past the end.
        It is told why the page was requested: "linked" if the page before promised more, "counted"
        if we counted the page number up, and "remembered" if only the last visit led to it.
        """
        before, position = self._before, target.position
        is_linked = target.via == "next" or bool(before and self._paginator.promises_more(before))
        # The page after a `_hole` is judged as remembered too: only the last visit led to it.
        if self._hole or (target.via == "remembered" and not is_linked):
            is_end = self._end.accepts(ending, position, "remembered")
        elif is_linked:
            may_end = not self._breaks_its_link(target, ending)
            is_end = may_end and self._end.accepts(ending, position, "linked")
        else:
            is_end = self._end.accepts(ending, position, "counted")
        if not is_end:
            # The page has failed. Go on with the pages that the last visit had after it.
            page = fetched.page
            page.outcome = "failed" if page.outcome in ("ok", "gone") else page.outcome
            page.reason = page.reason or NOTHING_NEW
            return fetched, self._remembered(target)
        # The listing went further last time, so try its next page. This one may just be down.
        if not self._hole and (further := self._remembered(target)):
            self._hole = target.url
            return None, further
        self._end.note_end(has_link=is_linked or bool(self._hole))
        return None, None

    def _breaks_its_link(self, target: PageRequest, ending: EndSign) -> bool:
        """Return True for an answer that is a failure even if the site always gives it."""
        if ending.kind == "missing":  # the user's own selector found the link, so we trust the link
            return target.via == "next" and bool(self._options.next)
        # An API that repeats a page has ignored our cursor, and one with a notice reports an error.
        # `is_plain` is True if the answer has no notice that could be an error message.
        is_api = self._before is not None and self._before.format in DATA_FORMATS
        return is_api and (ending.kind == "repeat" or not ending.is_plain)

    def _next_request(self, target: PageRequest, fetched: FetchedDocument) -> PageRequest | None:
        """Return the request for the next page, unless there is none or it was already fetched."""
        self._before = document = self._session.fetcher.document(fetched)
        went_on = self._end.known_page(target.position + 1) is not None
        further = self._paginator.after(target, document, fetched.next_link, went_on)
        # A request from a template was built from the source file, with its secrets in place.
        if further and not further.template:
            further = self._with_access(further, fetched.private)
        return further if further and further.identity not in self._walked else None

    def _next_from_last_visit(
        self, target: PageRequest, fetched: FetchedDocument
    ) -> PageRequest | None:
        """Return the last visit's next page, for a page that no longer has a next link.

        Such a page counts as the last only if it says so, or if that next page is missing too.
        """
        known = self._end.known_page(target.position + 1)
        if not known and target.via != "remembered":
            return None
        document = self._session.fetcher.document(fetched)
        if document.format == "html" and document.pager.is_last:
            return None
        if known:
            return self._remembered(target, fetched.private)
        # The previous page had no pager either, and the list may have grown. Try the next number.
        if not (link := counted_on(target.address, document.lexicon)):
            return None
        return self._with_access(next_page_request(target, link, "remembered"), fetched.private)

    def _remembered(self, target: PageRequest, is_private: bool = True) -> PageRequest | None:
        """Return the request for the page that came after this one on the last visit.

        It may reach a private IP address only if `is_private` is True and this request could too.
        """
        if not (known := self._end.known_page(target.position + 1)):
            return None
        if self._is_numbered:
            return self._paginator.next_number(target)
        if target.body:  # its address does not say which page it is
            return None
        further = next_page_request(target, known, "remembered")
        further = self._with_access(further, is_private and target.may_be_private)
        return None if further.identity in self._walked else further

    def _with_access(self, further: PageRequest, may_be_private: bool) -> PageRequest:
        """Hide the secrets in a request's stored URL, and restore them in its address."""
        access = self._session.client.access
        further.url = access.secrets.hide(further.url)
        further.address = access.address_of(further.address)
        further.may_be_private = may_be_private
        return further

    async def _with_more_loaded(
        self, target: PageRequest, fetched: FetchedDocument
    ) -> FetchedDocument:
        """Load the rest of the page in the browser, if it may have a button or endless scroll."""
        page = fetched.page
        last = self._session.fetcher.last_copy(target.url)
        document = self._session.fetcher.document(fetched)
        if page.rendered or document.format != "html":
            return fetched
        pager = await asyncio.to_thread(lambda: shorten_long_tables(document).page.pager)
        # The page surely has more if it shows a button, or if the last visit needed the browser.
        is_sure = bool(pager.button or (last and last.rendered))
        # Endless scroll leaves no sign in the markup. So try it on a first page with scripts,
        # unless it is unchanged since the last try or says that it shows all of its records.
        is_tried = last is not None and last.digest == page.digest
        is_whole = pager.count is not None and pager.count.shown == pager.count.total
        may_scroll = not (target.position or is_tried or is_whole) and document.health.has_scripts
        if not is_sure and not may_scroll:
            return fetched
        loaded = await self._session.renderer.load_more(target, fetched, is_sure=is_sure)
        loaded.page.total, loaded.page.is_total_bare = page.total, page.is_total_bare
        return loaded

    def _note_total(self, fetched: FetchedDocument) -> None:
        """Note on the first page how many records the listing should give.

        A visit that finds fewer is incomplete. `page.total` is None if there is nothing to check.
        `page.is_total_bare` marks a count such as "24 results", which may count something else.
        """
        page, options, data = fetched.page, self._options, self._paginator.data
        data.page_count = fetched.page_count
        # The source ignores totals, stops early at `paginate.last`, or has one record a page.
        if not options.total or options.last is not None or not self._session.source.table.many:
            page.total = None
            return
        is_paged = self.is_paged or options.in_browser
        # An unchanged page keeps the total that the last visit noted.
        if page.status == 304 and not is_paged:
            return
        document = self._session.fetcher.document(fetched)
        page.total, page.is_total_bare = None, False
        if document.format != "html":
            # WordPress's total includes posts that it does not show, so prefer its page count.
            is_binding = is_paged and data.page_count is None
            page.total = data.total = (data.total or fetched.total) if is_binding else None
        elif count := stated_count(shorten_long_tables(document).page):
            # A listing that starts at "13 to 24 of 60" skips 12 records, and so should give 48.
            page.total = count.total - max((count.first or 1) - 1, 0)
            page.is_total_bare = count.shown is None
            if not is_paged and shorten_long_tables(document).page.pager.has_more:
                # The source reads only this page of the list, so expect the rows of one page:
                # as many as it says that it shows, or as were expected last time if that is more.
                last = self._session.fetcher.last_copy(page.url)
                usual = max(count.shown or 0, (last and last.total) or 0)
                page.total = min(page.total, usual) or None


def _ending_of_failed(target: PageRequest, page: FetchedPage) -> EndSign | None:
    """Describe a failed further page as a possible end, or return None if it can't be one."""
    if page.outcome in ("gone", "soft_404"):
        return EndSign("missing")
    if (page.outcome, page.reason) == BLANK or page.status == 204:
        # A blank page may just have failed to load, so treat it like an unknown notice.
        return EndSign.saying([""])
    # Sites return all sorts of errors for a page that they no longer link to.
    return EndSign("error") if target.via == "remembered" else None
