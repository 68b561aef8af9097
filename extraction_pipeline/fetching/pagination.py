"""Leads from each page of a listing to the next."""

from collections.abc import Collection
from dataclasses import replace

from extraction_pipeline.fetching.data_paging import DataPager
from extraction_pipeline.fetching.pages import PageError
from extraction_pipeline.fetching.selecting import checked_css
from extraction_pipeline.fetching.targets import (
    PageRequest,
    from_template,
    is_numbered,
    is_numbered_past_last,
    page_number,
)
from extraction_pipeline.page import Page
from extraction_pipeline.page.listing_end import ListingEnd
from extraction_pipeline.page.next_link import counted_on, found_next_link, selected_next_link
from extraction_pipeline.sources import Source
from extraction_pipeline.sources.fetch_options import Pagination
from extraction_pipeline.values import clean_url

DATA_FORMATS = ("json", "feed")
NO_ADDRESS = "its way to the next page has no address; for a button, use `load_more` or `auto`"


class Paginator:
    """One listing's. Call it for each page in turn. Its methods raise PageError."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._options = source.options.paginate or Pagination()
        self._end = ListingEnd()
        self.data = DataPager(self._options, source.options.path)

    def is_past_the_end(self, target: PageRequest, page: Page, has_data: bool | None) -> bool:
        if page.format in DATA_FORMATS:
            return self.data.is_past_the_end(page) and target.position > 0
        is_past = self._end.is_past(page, page_number(self._source, target.position), has_data)
        if self._end.is_endless:
            raise PageError("failed", "the pages repeat without end; set `paginate.last`")
        return is_past

    def after(
        self, target: PageRequest, page: Page | None, header_link: str, known: Collection[str]
    ) -> PageRequest | None:
        """`known` are the pages that came next on the last visit."""
        position = target.position + 1
        is_data = page is not None and page.format in DATA_FORMATS
        if page and is_data and self.data.has_ended(page):
            return None
        if target.template and is_numbered(self._source, target.template):
            if is_numbered_past_last(self._source, position):
                return None
            return from_template(self._source, target.template, position, target.listing)
        if page is None:
            return None
        if target.template:
            cursor = self.data.cursor(page) if is_data else None
            if cursor is None:
                return None
            return from_template(self._source, target.template, position, target.listing, cursor)
        if not (self._options.next or self._options.auto):
            return None
        is_guess = False
        if is_data:
            link, is_guess = self.data.next_url(page, header_link)
        elif page.format != "html":
            link = header_link
        else:
            link, is_guess = self._on_html(page, header_link, next(iter(known), None))
            if not link and self._options.auto and target.via != "next":
                link, is_guess = counted_on(page), True
        if not link:
            return None
        return replace(
            target,
            url=clean_url(link),
            address=link,
            via="guess" if is_guess else "next",
            position=position,
            lastmod=None,
        )

    def _on_html(self, page: Page, header_link: str, known: str | None) -> tuple[str | None, bool]:
        """The next page's address, and whether it is only a guess that there is one."""
        if self._options.next:
            selector = checked_css(self._source, "paginate.next", self._options.next)
            link = selected_next_link(page, selector, known)
        elif header_link and not page.pager.next_url:
            return header_link, False
        else:
            link = found_next_link(page, known)
        if link.needs_script:
            raise PageError("failed", NO_ADDRESS)
        return link.url, link.is_guess
