"""Follow a listing from page to page, and recognize a page that adds no rows."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from selectolax.lexbor import LexborNode

from extraction_pipeline.common.values import resolve_url
from extraction_pipeline.page.content.regions import Region
from extraction_pipeline.page.css import select
from extraction_pipeline.page.page import Page
from extraction_pipeline.page.pager.controls import (
    PageAddress,
    PageStep,
    find_controls,
    is_disabled,
    with_page_number,
)

# Find the next page without the pager: by the source's selector, or by raising the page number.
# --------------------------------------------------------------------------------------------------


class NextLink(NamedTuple):
    """Hold the next page's address, or say that only a script can reach that page."""

    url: str | None = None
    needs_script: bool = False  # there is a next page, but it has no URL


def selected_next_link(
    page: Page, selector: str, walked: Sequence[str], *, went_on: bool
) -> NextLink:
    """Find the next page by the source's own selector.

    `walked` has the URLs of the listing's pages so far. `went_on` is True if the last visit found a
    page after this one.
    """
    matches = select(page, selector)
    enabled = [node for node in matches if not is_disabled(node)]
    if links := [url for node in enabled if (url := _link_at(node, page))]:
        return NextLink(_forward_link(page, links, walked))
    if not enabled and (matches or not (went_on or page.tree.css_first("[rel~=next]"))):
        return NextLink()
    # The selector found no link. Try the pager, so that a redesign does not look like the end.
    if page.pager.next_url:
        return NextLink(page.pager.next_url)
    is_scripted = any(map(_is_scripted, enabled))
    return NextLink(needs_script=is_scripted or bool(not enabled and page.pager.button))


def _forward_link(page: Page, links: list[str], walked: Sequence[str]) -> str | None:
    """Choose among a selector's links, since "previous" often has the same markup as "next"."""
    own = PageAddress.parse(page.final_url or page.url, page.lexicon)
    behind = [PageAddress.parse(url, page.lexicon) for url in walked[-2:]]
    addresses = {url: PageAddress.parse(url, page.lexicon) for url in links}
    # An address with no number is page 0 or page 1, depending on where the site counts from.
    onward = [own] if own.number is not None else addresses.values()
    first = 1 if any(address.number == 2 for address in onward) else 0
    behind += [address._replace(number=first) for address in behind if address.number is None]
    unread = [url for url, address in addresses.items() if address not in behind]
    if len(unread) > 1 and page.pager.next_url in unread:
        return page.pager.next_url
    # Some archives count down, so accept a lower page number if there is no other link.
    onwards = [url for url in unread if own.step_to(addresses[url]) is not PageStep.BACK]
    return next(iter(onwards or unread), None)


def guess_next_url(page: Page) -> str | None:
    """Guess the next address of a page with no pager, by raising its page number or offset."""
    url = page.final_url or page.url
    own = PageAddress.parse(url, page.lexicon)
    if (own.number is None and own.offset is None) or any(find_controls(page.tree, page.lexicon)):
        return None
    count, main = page.pager.count, page.groups.main
    if not main or (count and count.total in (count.last, count.shown)):
        return None
    if own.offset is None:
        return with_page_number(url, (own.number or 0) + 1, page.lexicon)
    further = own._replace(offset=own.offset + ((count and count.shown) or len(main.rows)))
    changed = (
        f"{url[: digits.start()]}{further.offset}{url[digits.end() :]}"
        for digits in re.finditer(r"(?<==)[0-9]+", url)
    )
    return next(
        (each for each in changed if PageAddress.parse(each, page.lexicon) == further), None
    )


def _is_scripted(node: LexborNode) -> bool:
    attributes = node.attributes
    has_script = "onclick" in attributes or (attributes.get("href") or "").startswith("javascript:")
    names_a_page = any("page" in name and value for name, value in attributes.items())
    return node.tag == "button" or has_script or names_a_page


def _link_at(node: LexborNode, page: Page) -> str | None:
    for element in (node, node.css_first("a[href]"), node.parent):
        href = (element.attributes.get("href") or "").strip() if element else ""
        if href and not href.startswith("#"):
            url = resolve_url(href, page.locale.base_url or href)
            return url if url and url.startswith(("http://", "https://")) else None
    return None


# Recognize a page that adds no rows to a listing, and what such a page says.
# --------------------------------------------------------------------------------------------------

NoRows = Literal["repeat", "empty"]

# In a JSON reply, these keys lead to other pages, and so differ from page to page.
_PAGING_KEY = re.compile(r"prev|next|cursor|token|marker|continu|after|before|offset", re.I)
_STATUS_KEY = re.compile(r"code|status|err", re.I)
NOTICE_LINES = 3  # the most new lines that a "no more results" page is expected to have
MAX_ALIKE_PAGES = 20


class SeenRows:
    """Remember what a listing's pages showed, to notice one that is empty or a repeat.

    Past their last page, sites answer 404, show an empty list, or repeat a page.
    """

    def __init__(self) -> None:
        # Hashes of what the pages so far have shown.
        self._pages: set[int] = set()
        self._lines: set[int] = set()
        self._shapes: set[int] = set()
        self._pictures: set[str] = set()
        self._places: set[str] = set()
        self._row_places: set[str] = set()  # where several new lines stood on one page
        self._had_data = False
        self._alike = 0
        self._is_at_start = True
        self._first: tuple[Page, int, bool | None] | None = None

    @property
    def is_endless(self) -> bool:
        """Return True if so many pages in a row were nearly alike that no end will be found."""
        return self._alike >= MAX_ALIKE_PAGES

    def why_no_rows(self, page: Page, number: int, has_data: bool | None) -> NoRows | None:
        """Return why a page adds no rows, or None if it adds some. Call it for each page in turn.

        `number` is the page's number in the listing. `has_data` says whether the page shows the
        source's data, and is None if that is not known.
        """
        # Put off reading the first page until there is a second, since many listings have only one.
        if self._is_at_start:
            self._is_at_start = False
            self._first = (page, number, has_data)
            return None
        if first := self._first:
            self._first = None
            self._record_page(*first)
        return self._record_page(page, number, has_data)

    def _record_page(self, page: Page, number: int, has_data: bool | None) -> NoRows | None:
        lines = [
            pair for pair in _placed_lines(page) if not _is_about_paging(page, pair[0], number)
        ]
        fresh = {line: place for line, place in lines if hash(line) not in self._lines}
        lack: NoRows | None = None
        if hash(tuple(lines)) in self._pages:
            lack = "repeat"
        elif self._pages and not has_data and self._is_empty(page, fresh, len(lines), has_data):
            lack = "empty"
        elif self._pages and self._repeats_its_list(page, fresh):
            lack = "repeat"
        # The rows of a gallery differ only in their pictures.
        if lack and (fresh or len(page.part(_pictures) - self._pictures) <= NOTICE_LINES):
            return lack
        self._pictures |= page.part(_pictures)
        # A clock or a counter makes a repeated page look new.
        shapes = {hash(re.sub(r"\d+", "0", line)) for line in fresh}
        is_alike = len(fresh) < min(NOTICE_LINES, len(lines) / 2) and shapes <= self._shapes
        self._alike = self._alike + 1 if is_alike else 0
        self._pages.add(hash(tuple(lines)))
        self._lines.update(map(hash, fresh))
        self._shapes |= shapes
        self._places.update(fresh.values())
        self._row_places.update(place for place, n in Counter(fresh.values()).items() if n > 1)
        self._had_data |= has_data is not False
        return None

    def _repeats_its_list(self, page: Page, fresh: dict[str, str]) -> bool:
        """Return True if the list was shown before, and only a few lines outside it are new."""
        if len(fresh) > NOTICE_LINES:
            return False
        if not self._row_places.isdisjoint(fresh.values()) or not (listed := _listed_lines(page)):
            return False
        # A new heading may mean a page for one record, whose list is a box of related items.
        return fresh.keys().isdisjoint([page.heading_text.lower(), *listed])

    def _is_empty(
        self, page: Page, fresh: dict[str, str], lines: int, has_data: bool | None
    ) -> bool:
        if not fresh or any(map(page.lexicon["empty_notice"].search, list(fresh)[:NOTICE_LINES])):
            return True
        # A notice is a few new lines in an otherwise known page, and not where the items were.
        is_notice = len(fresh) <= min(NOTICE_LINES, lines - 1)
        is_elsewhere = self._places.isdisjoint(fresh.values())
        return has_data is False and self._had_data and is_notice and is_elsewhere


def new_notices(page: Page, healthy: Page) -> list[str]:
    """Return the lines of a page without rows that a `healthy` page with rows did not have.

    They may be an error, such as "quota exceeded", or just the site's way to end a list. Return []
    if they include a known phrase for an empty list.
    """
    usual = set(_statements(healthy))
    notice = [line for line in dict.fromkeys(_statements(page)) if line not in usual]
    is_empty = any(page.lexicon["empty_notice"].search(line.replace("_", " ")) for line in notice)
    return [] if is_empty else notice


def _statements(page: Page) -> Iterator[str]:
    if page.format == "json":
        yield from _json_statements(page.document)
    elif page.format == "html":
        for text in page.main_texts:
            line = text.text.lower()
            if not _is_about_paging(page, line, 0):
                yield re.sub(r"\d+", "0", line)


def _json_statements(document: Any) -> Iterator[str]:
    """Yield each key around the rows, and its value unless that is a count, a time or an id."""
    for key, value in document.items() if isinstance(document, dict) else ():
        if isinstance(value, dict):
            yield from _json_statements(value)
        elif value not in (None, "", []) and not _PAGING_KEY.search(key):
            yield key
            is_word = isinstance(value, str) and not re.search(r"[\d/]", value)
            if is_word or _STATUS_KEY.search(key):
                yield f"{key}: {value}".lower()


def show_same_list(one: Page, other: Page) -> bool:
    """Return True if both pages have a main list, with the same texts."""
    return _listed_lines(one) == _listed_lines(other) != []


def _listed_lines(page: Page) -> list[str]:
    rows = main.rows if page.format == "html" and (main := page.groups.main) else []
    return [text.text.lower() for row in rows for text in page.outline.texts[row.start : row.end]]


def _pictures(page: Page) -> set[str]:
    """Return the addresses of the linked pictures in the page's main content."""
    images = page.tree.css("a[href] img[src]") if page.format == "html" else []
    return {each.attrs.get("src") or "" for each in images if page.regions.of(each) is Region.MAIN}


def _placed_lines(page: Page) -> Iterable[tuple[str, str]]:
    """Return each line, with a name for the kind of place in which it stands."""
    if page.kind != "html":
        return ((line, "") for line in page.text.lower().splitlines())
    return (
        (
            text.text.lower(),
            " ".join(f"{e.tag}.{e.attribute('class')}" for e in text.element.upwards(2)),
        )
        for text in page.outline.texts
    )


def _is_about_paging(page: Page, line: str, number: int) -> bool:
    if len(line) > 60:
        return False
    if line.isdecimal():
        return abs(int(line) - number) < 10
    words = page.lexicon["page_word"].finditer(line)
    is_labelled = any(re.match(r" \d", line[word.end() :]) for word in words)
    return is_labelled or bool(re.fullmatch(r"\d+ ?(/|of) ?\d+", line))
