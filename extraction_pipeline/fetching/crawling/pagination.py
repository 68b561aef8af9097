"""Leads from each page of a listing to the next."""

from dataclasses import replace

from extraction_pipeline.common.values import clean_url
from extraction_pipeline.fetching.crawling.json_pagination import JsonPaginator
from extraction_pipeline.fetching.pages import PageError
from extraction_pipeline.fetching.targets import (
    PageRequest,
    Via,
    is_numbered,
    is_numbered_past_last,
    page_number,
    request_from_template,
)
from extraction_pipeline.page import Page
from extraction_pipeline.page.css_selecting import validate_css
from extraction_pipeline.page.listing import NoRows, SeenRows
from extraction_pipeline.page.listing_next_link import NextLink, guess_next_url, selected_next_link
from extraction_pipeline.page.long_tables import shorten_long_tables
from extraction_pipeline.sources import Source
from extraction_pipeline.sources.options import Pagination

DATA_FORMATS = ("json", "feed")
NO_ADDRESS = "its way to the next page has no address; for a button, use `load_more` or `auto`"


class Paginator:
    """Find the next page of one listing. Call it for each page in turn. Raises PageError."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._options = source.options.paginate or Pagination()
        self._end = SeenRows()
        self._walked: list[str] = []
        self.data = JsonPaginator(self._options, source.options.path)

    def why_no_rows(self, target: PageRequest, page: Page, has_data: bool | None) -> NoRows | None:
        """Tell why a further page adds no rows to the listing, or None if it does."""
        if page.format in DATA_FORMATS:
            found = self.data.why_no_rows(page)
        else:
            number = page_number(self._source, target.position)
            found = self._end.why_no_rows(page, number, has_data)
        if self._end.is_endless and (target.template or self._options.auto):
            raise PageError("failed", "the pages repeat without end; set `paginate.last`")
        return found if target.position else None

    def promises_more(self, page: Page) -> bool:
        """Return True if a page that was read says that its list goes on."""
        if page.format in DATA_FORMATS:
            return self.data.promises_more(page)
        return page.format == "html" and page.pager.has_more

    def after(
        self, target: PageRequest, page: Page, header_link: str = "", known: str | None = None
    ) -> PageRequest | None:
        """Return the page that this one leads to. `known` came next on the last visit."""
        self._walked.append(page.final_url or page.url)
        is_data = page.format in DATA_FORMATS
        if is_data and self.data.has_ended(page):
            return None
        if target.template and is_numbered(self._source, target.template):
            return self.next_number(target)
        if target.template:
            cursor = self.data.cursor(page) if is_data else None
            if cursor is None:
                return None
            position = target.position + 1
            return request_from_template(
                self._source, target.template, position, target.listing, cursor
            )
        if not (self._options.next or self._options.auto):
            return None
        is_guess = False
        if is_data:
            link, is_guess = self.data.next_url(page, header_link)
        elif page.format != "html":
            link = header_link
        else:
            link = self._on_html(shorten_long_tables(page).page, header_link, known)
            if not link and self._options.auto and target.via != "next":
                link, is_guess = guess_next_url(page), True
        return next_page_request(target, link, "guess" if is_guess else "next") if link else None

    def next_number(self, target: PageRequest) -> PageRequest | None:
        """Return the page after this one, for an address or a body with {page}."""
        position = target.position + 1
        if is_numbered_past_last(self._source, position):
            return None
        return request_from_template(self._source, target.template, position, target.listing)

    def _on_html(self, page: Page, header_link: str, known: str | None) -> str | None:
        """Return the next page's address from an HTML page or its `Link` header."""
        if self._options.next:
            selector = validate_css(self._source, "paginate.next", self._options.next)
            link = selected_next_link(page, selector, self._walked, went_on=bool(known))
        else:
            link = NextLink(page.pager.next_url or header_link or None)
            # A link that has lost its address still says that there is more.
            if known and not link.url and (button := page.pager.button) and button.tag == "a":
                return known
        if link.needs_script and not known:
            raise PageError("failed", NO_ADDRESS)
        return known if link.needs_script else link.url


def next_page_request(target: PageRequest, link: str, via: Via) -> PageRequest:
    """Return the request for the page of a listing that comes after `target`."""
    position = target.position + 1
    return replace(
        target, url=clean_url(link), address=link, via=via, position=position, lastmod=None
    )
