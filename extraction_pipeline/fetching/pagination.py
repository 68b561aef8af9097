"""Leads from each page of a listing to the next."""

from collections.abc import Collection
from dataclasses import replace

from selectolax.lexbor import LexborNode

from extraction_pipeline.fetching.data_paging import DataPager
from extraction_pipeline.fetching.listing_end import ListingEnd
from extraction_pipeline.fetching.pages import PageError
from extraction_pipeline.fetching.selecting import as_lexbor
from extraction_pipeline.fetching.targets import (
    PageRequest,
    from_template,
    is_numbered,
    is_numbered_past_last,
    page_number,
    web_address,
)
from extraction_pipeline.page import Page
from extraction_pipeline.page.pager_controls import find_controls, is_disabled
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
        return self._end.is_past(page, page_number(self._source, target.position), has_data)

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
        elif self._options.next:
            link, is_guess = self._selected(page, self._options.next, known)
        else:
            link = page.pager.next_url or header_link or _known_link(page, known)
            if not link and known and _has_dead_link(page):
                link, is_guess = next(iter(known)), True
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

    def _selected(self, page: Page, css: str, known: Collection[str]) -> tuple[str | None, bool]:
        """The next page's address, and whether it is only a guess that there is one."""
        base = page.locale.base_url
        matches = page.tree.css(as_lexbor(self._source, "paginate.next", css))
        enabled = [node for node in matches if not is_disabled(node)]
        if link := next(filter(None, (_link_at(node, base) for node in enabled)), None):
            return link, False
        if not enabled and (matches or not (known or page.tree.css_first("[rel~=next]"))):
            return None, False
        # A redesign must not pass for a listing that has shrunk.
        pager = page.pager
        if link := _known_link(page, known) or pager.next_url:
            return link, False
        if len(known) == 1 and (enabled or pager.button):
            return next(iter(known)), not any(map(_is_scripted, enabled))
        if any(map(_is_scripted, enabled)) or (not enabled and pager.button):
            raise PageError("failed", NO_ADDRESS)
        return None, False


def _known_link(page: Page, known: Collection[str]) -> str | None:
    for node in page.tree.css("a[href]") if known else ():
        link = _link_at(node, page.locale.base_url)
        if link and clean_url(link) in known and not is_disabled(node):
            return link
    return None


def _has_dead_link(page: Page) -> bool:
    """A link onwards that has no address, and yet is not switched off."""
    links = (node for node, _ in find_controls(page.tree, page.lexicon)[0] if node.tag == "a")
    return any(not is_disabled(node) and not _link_at(node, page.locale.base_url) for node in links)


def _is_scripted(node: LexborNode) -> bool:
    attributes = node.attributes
    has_script = "onclick" in attributes or (attributes.get("href") or "").startswith("javascript:")
    names_a_page = any("page" in name and value for name, value in attributes.items())
    return node.tag == "button" or has_script or names_a_page


def _link_at(node: LexborNode, base: str) -> str | None:
    for element in (node, node.css_first("a[href]"), node.parent):
        href = (element.attributes.get("href") or "").strip() if element else ""
        if href and not href.startswith("#"):
            return web_address(href, base)
    return None
