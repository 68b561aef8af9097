"""Lead from each page of a listing to the next, and decide where the listing ends."""

import zlib
from dataclasses import replace
from typing import Literal

from msgspec import Struct, field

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
from extraction_pipeline.page.listing import (
    NextLink,
    NoRows,
    SeenRows,
    guess_next_url,
    selected_next_link,
)
from extraction_pipeline.page.long_tables import shorten_long_tables
from extraction_pipeline.sources import Source
from extraction_pipeline.sources.options import Pagination

# Lead from each page of a listing to the next.
# --------------------------------------------------------------------------------------------------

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
        """Return the request for the page after this one, or None at the end.

        `header_link` is the `Link` header's next URL. `known` is the URL that came next on the last
        visit.
        """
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
            # If the "next" link has no usable URL now, use the one from the last visit.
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


# The one rule for the end of a list, be it HTML, JSON or a feed.
# --------------------------------------------------------------------------------------------------
# A list ends where there is no next page. A next page without rows is either past the end or a site
# failure, and its text cannot tell us which. So each listing remembers what the site returned past
# its end before. Any other response counts as a failed page, until there is reason to trust it.


class EndSign(Struct, frozen=True, omit_defaults=True):
    """Describe what a further page gave in place of rows."""

    kind: Literal["missing", "empty", "repeat", "error"]
    notice: frozenset[int] = frozenset()  # checksums of the lines that earlier pages lacked

    @classmethod
    def saying(cls, lines: list[str]) -> "EndSign":
        """Describe a page that has no rows, and shows this notice."""
        return cls("empty", frozenset(zlib.crc32(line.encode()) for line in lines))

    @property
    def is_plain(self) -> bool:
        """Return True if the page has no notice that could be an error message."""
        return self.kind != "error" and not self.notice

    def is_like(self, other: "EndSign | None") -> bool:
        """Return True if the two differ at most in a part of their notices, such as a tip."""
        if other is None or other.kind != self.kind:
            return False
        return other.notice == self.notice or not other.notice.isdisjoint(self.notice)


class ListEndState(Struct, omit_defaults=True):
    """Hold what a listing's next visit needs to know about its end."""

    after_link: EndSign | None = None  # what the last page's "next" link returns, if it has one
    after_guess: EndSign | None = None  # what a page number past the end gives
    doubted: EndSign | None = None  # an unusual ending that the last visit did not accept
    # The listing's URLs, kept until a visit reaches the end.
    pages: list[str] = field(default_factory=list)


class ListEndJudge:
    """Judge where one listing ends on this visit, and note that for the next."""

    def __init__(self, last: ListEndState | None, known: list[str]) -> None:
        """Start from the last visit's memory and its pages of the listing (`known`), in order."""
        self._is_new = last is None
        self._last = last = last or ListEndState()
        self._known = last.pages or known
        self.memory = ListEndState(last.after_link, last.after_guess, pages=self._known)

    @property
    def had_one_page(self) -> bool:
        """Return True if the last visit asked for no page after the first."""
        return not self._is_new and self._last == ListEndState() and len(self._known) == 1

    def known_page(self, position: int) -> str | None:
        """Return the address that had this place when the listing was last read to its end."""
        return self._known[position] if position < len(self._known) else None

    def accepts_linked(self, ending: EndSign, position: int, *, is_data: bool) -> bool:
        """Return True if a linked page without rows is the end, as last pages often link onward."""
        if not ending.is_like(self._last.after_link):
            is_odd_reply = is_data and (ending.kind == "repeat" or not ending.is_plain)
            if self.known_page(position) or is_odd_reply:
                return False
            if not self._is_new and not self._was_seen_last_visit(ending):
                return False
        self.memory.after_link = ending
        return True

    def accepts_guessed(self, ending: EndSign, position: int) -> bool:
        """Return True if a page without rows, whose number was only guessed, is the end."""
        usual = self._last.after_guess
        if not ending.is_like(usual):
            if self.known_page(position) and not ending.is_plain:
                return False
            is_first_sight = usual is None and (self._is_new or ending.is_plain)
            if not is_first_sight and not self._was_seen_last_visit(ending):
                return False
        self.memory.after_link, self.memory.after_guess = None, ending
        return True

    def accepts_remembered(self, ending: EndSign) -> bool:
        """Return True if a page without rows, known only from the last visit, is the end."""
        return (
            ending.is_plain
            or ending.is_like(self._last.after_guess)
            or self._was_seen_last_visit(ending)
        )

    def note_end(self, *, has_link: bool) -> None:
        """Note that this visit has read the listing to its end."""
        self.memory.pages = []
        if not has_link:
            self.memory.after_link = None

    def _was_seen_last_visit(self, ending: EndSign) -> bool:
        """Note an unusual ending, and return True if the last visit saw it too.

        A site may change the way its lists end, so we trust what two visits in a row see.
        """
        self.memory.doubted = ending
        return ending.is_like(self._last.doubted)
