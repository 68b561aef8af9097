"""Work out the request for a listing's next page, whatever its format and style of paging.

Crawls and imports both use this. The source chooses the style: `{page}` or `{cursor}` in its
address or request body, a selector in `paginate.next`, or `paginate: auto`. `list_end.py` judges
whether a page without rows is really the end.
"""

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
from extraction_pipeline.page.css import validate_css
from extraction_pipeline.page.listing import NoRows, SeenRows
from extraction_pipeline.page.long_tables import shorten_long_tables
from extraction_pipeline.page.next_links import guess_next_url, selected_next_link
from extraction_pipeline.sources import Source
from extraction_pipeline.sources.options import Pagination

DATA_FORMATS = ("json", "feed")
NO_ADDRESS = "its way to the next page has no address; for a button, use `load_more` or `auto`"


class Paginator:
    """Find the next page of one listing. Call it for each page in turn. Raises PageError."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._options = source.options.paginate or Pagination()
        self._seen = SeenRows()  # notices an empty or repeated page, other than JSON or a feed
        self._walked: list[str] = []  # the addresses of the pages so far
        # Pages through DATA_FORMATS, and counts their rows.
        self.data = JsonPaginator(self._options, source.options.path)

    def why_no_rows(self, target: PageRequest, page: Page, has_data: bool | None) -> NoRows | None:
        """Tell why a further page adds no rows to the listing, or None if it does.

        `has_data` says whether the readers find records on it, and is None if that is unknown. The
        first page, at position 0, must be given too, but is never taken for the end.
        """
        if page.format in DATA_FORMATS:
            found = self.data.why_no_rows(page)
        else:
            number = page_number(self._source, target.position)
            found = self._seen.why_no_rows(page, number, has_data)
        # Pages that keep coming and differ only in a number, such as a clock, are an error unless
        # the user's own `paginate.next` selector leads to them.
        if self._seen.is_endless and (target.template or self._options.auto):
            raise PageError("failed", "the pages repeat without end; set `paginate.last`")
        return found if target.position else None

    def promises_more(self, page: Page) -> bool:
        """Return True if a page that was read says that its list goes on."""
        if page.format in DATA_FORMATS:
            return self.data.promises_more(page)
        return page.format == "html" and page.pager.has_more

    def after(
        self, target: PageRequest, page: Page, header_link: str = "", went_on: bool = False
    ) -> PageRequest | None:
        """Return the request for the page after this one, or None at the end.

        `header_link` is the `Link` header's next URL. `went_on` is True if the last visit found a
        page after this one.
        """
        self._walked.append(page.final_url or page.url)
        is_data = page.format in DATA_FORMATS
        if is_data and self.data.has_ended(page):
            return None
        # `template` is the listed URL, if it or the request body has {page} or {cursor}.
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
            link = self._on_html(shorten_long_tables(page).page, header_link, went_on)
            # Count the address up only if no link led here. A site that has "next" links would have
            # one on this page too.
            if not link and self._options.auto and target.via != "next":
                link, is_guess = guess_next_url(page), True
        return next_page_request(target, link, "guess" if is_guess else "next") if link else None

    def next_number(self, target: PageRequest) -> PageRequest | None:
        """Return the page after this one, for an address or a body with {page}."""
        position = target.position + 1
        if is_numbered_past_last(self._source, position):
            return None
        return request_from_template(self._source, target.template, position, target.listing)

    def _on_html(self, page: Page, header_link: str, went_on: bool) -> str | None:
        """Return the next page's address from an HTML page or its `Link` header."""
        if not self._options.next:
            return page.pager.next_url or header_link
        selector = validate_css(self._source, "paginate.next", self._options.next)
        link = selected_next_link(page, selector, self._walked, went_on=went_on)
        if link.needs_script:
            raise PageError("failed", NO_ADDRESS)
        return link.url


def next_page_request(target: PageRequest, link: str, via: Via) -> PageRequest:
    """Return the request for the page of a listing that comes after `target`."""
    position = target.position + 1
    return replace(
        target, url=clean_url(link), address=link, via=via, position=position, lastmod=None
    )
