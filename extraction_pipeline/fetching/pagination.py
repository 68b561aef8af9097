"""Finds a listing's next page, and tells when numbered pages have run out."""

import re
from collections.abc import Container, Iterable

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from extraction_pipeline.errors import SourceError
from extraction_pipeline.fetching import phrases
from extraction_pipeline.fetching.outline import Outline
from extraction_pipeline.fetching.pages import PageError
from extraction_pipeline.fetching.targets import web_address
from extraction_pipeline.page import Page
from extraction_pipeline.sources import Source
from extraction_pipeline.values import clean_url

ATTRIBUTE_SUFFIX = re.compile(r"::attr\(href\)$")
PAGE_LABEL = re.compile(r"\b(page|seite|página|pagina|sida|strona|страница) \d|^\d+ ?(/|of) ?\d+$")
NOTICE_LINES = 3  # the most that a page past the end says which the others do not
MAX_ALIKE_PAGES = 20


def next_selector(source: Source) -> str | None:
    if not source.options.paginate or not source.options.paginate.next:
        return None
    selector = ATTRIBUTE_SUFFIX.sub("", source.options.paginate.next)
    try:
        LexborHTMLParser("<p>").css_first(selector)
    except SelectolaxError:
        raise SourceError(
            f"{source.path}: `paginate.next` is not a CSS selector: {selector}. Mend it."
        ) from None
    return selector


def find_next(page: Page, selector: str, known: Container[str]) -> str | None:
    """The next page's address. `known` are the pages that came next on the last visit.

    Raises PageError if there seems to be a next page, but no way to it.
    """
    if page.kind != "html":
        return None
    base = page.locale.base_url
    matches = page.tree.css(selector)
    enabled = [node for node in matches if not _is_disabled(node)]
    if link := next(filter(None, (_link_at(node, base) for node in enabled)), None):
        return link
    if any(_is_scripted(node) for node in enabled):
        raise PageError("failed", "`paginate.next` is not a link; for a button, use `load_more`")
    if matches:
        return None
    # A redesign that breaks the selector must not pass for a listing that has shrunk.
    for node in page.tree.css("a[href], link[rel~=next]"):
        link = _link_at(node, base)
        is_next = "next" in (node.attributes.get("rel") or "").split()
        if link and not _is_disabled(node) and (is_next or clean_url(link) in known):
            return link
    return None


def _is_disabled(node: LexborNode) -> bool:
    for element in (node, node.parent):
        attributes = element.attributes if element and element.is_element_node else {}
        marks = (attributes.get("class") or "").lower().split()
        if "disabled" in attributes or attributes.get("aria-disabled") == "true":
            return True
        # "disabled:opacity-50" is a style for later, not a state.
        if any(re.search(r"(^|[-_])(disabled|inactive)$", mark) for mark in marks):
            return True
    return False


def _is_scripted(node: LexborNode) -> bool:
    href = node.attributes.get("href") or ""
    return node.tag == "button" or "onclick" in node.attributes or href.startswith("javascript:")


def _link_at(node: LexborNode, base: str) -> str | None:
    for element in (node, node.css_first("a[href]"), node.parent):
        href = (element.attributes.get("href") or "").strip() if element else ""
        if href and href != "#":
            return web_address(href, base)
    return None


class NumberedPages:
    """Past their last page, sites answer 404, show an empty list, or repeat a page."""

    def __init__(self) -> None:
        # Hashes of what the pages so far have shown.
        self._pages: set[int] = set()
        self._lines: set[int] = set()
        self._shapes: set[int] = set()
        self._places: set[str] = set()
        self._had_data = False
        self._alike = 0

    def is_past_the_end(self, page: Page, number: int, has_data: bool | None) -> bool:
        """Call this for each page in turn. Raises PageError when no end can be found."""
        lines = [pair for pair in _placed_lines(page) if not _is_about_paging(pair[0], number)]
        fresh = {line: place for line, place in lines if hash(line) not in self._lines}
        if hash(tuple(lines)) in self._pages:
            return True
        if self._pages and not has_data and self._is_empty(fresh, len(lines), has_data):
            return True
        # A clock or a counter makes a repeated page look new.
        shapes = {hash(re.sub(r"\d+", "0", line)) for line in fresh}
        is_alike = len(fresh) < min(NOTICE_LINES, len(lines) / 2) and shapes <= self._shapes
        self._alike = self._alike + 1 if is_alike else 0
        if self._alike >= MAX_ALIKE_PAGES:
            raise PageError("failed", "the numbered pages repeat without end; set `paginate.last`")
        self._pages.add(hash(tuple(lines)))
        self._lines.update(map(hash, fresh))
        self._shapes |= shapes
        self._places.update(fresh.values())
        self._had_data |= bool(has_data)
        return False

    def _is_empty(self, fresh: dict[str, str], lines: int, has_data: bool | None) -> bool:
        if not fresh or any(map(phrases.NOTHING_LISTED.search, list(fresh)[:NOTICE_LINES])):
            return True
        # A notice is short, stands in the site's frame, and is not where the items were.
        is_notice = len(fresh) <= min(NOTICE_LINES, lines - 1)
        is_elsewhere = self._places.isdisjoint(fresh.values())
        return has_data is False and self._had_data and is_notice and is_elsewhere


def _placed_lines(page: Page) -> Iterable[tuple[str, str]]:
    if page.kind == "html":
        return Outline(page).placed_lines()
    return ((line, "") for line in page.text.lower().splitlines())


def _is_about_paging(line: str, number: int) -> bool:
    if len(line) > 60:
        return False
    return abs(int(line) - number) < 10 if line.isdecimal() else bool(PAGE_LABEL.search(line))
