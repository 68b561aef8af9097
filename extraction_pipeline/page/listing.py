"""Recognize a further page of a listing that adds no rows, and read the notice that it shows.

Past their last page, sites show an empty list or repeat an earlier page. The crawler must notice
that before any selector is learned, so this module compares the pages' lines of text. If page 3 has
the menus of page 2 and only the new line "Nothing here", then it is "empty", and that line is its
notice.
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, Literal

from extraction_pipeline.page.content.regions import Region
from extraction_pipeline.page.page import Page

NoRows = Literal["repeat", "empty"]

# In a JSON reply, these keys lead to other pages, and so differ from page to page.
_PAGING_KEY = re.compile(r"prev|next|cursor|token|marker|continu|after|before|offset", re.I)
_STATUS_KEY = re.compile(r"code|status|err", re.I)  # keys whose value matters even as a number
NOTICE_LINES = 3  # the most new lines that a "no more results" page is expected to have
MAX_ALIKE_PAGES = 20  # after this many pages that differ only in numbers, give up


class SeenRows:
    """Remember what a listing's pages showed, to notice one that is empty or a repeat."""

    def __init__(self) -> None:
        self._pages: set[int] = set()  # a hash of all the lines of each page
        self._lines: set[int] = set()  # a hash of each line
        self._shapes: set[int] = set()  # the same, with each number in the line replaced by 0
        self._pictures: set[str] = set()
        self._places: set[str] = set()  # the markup around the lines, such as "h3.name li.card"
        self._row_places: set[str] = set()  # those of the places that several lines of a page had
        self._had_data = False  # some earlier page showed the source's data, or may have
        self._alike = 0  # pages in a row whose few new lines differed only in their numbers
        self._first: tuple[Page, int, bool | None] | None = None  # the first page, until it is read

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
        if not self._pages and not self._first:
            self._first = (page, number, has_data)
            return None
        if self._first:
            self._record_page(*self._first)
            self._first = None
        return self._record_page(page, number, has_data)

    def _record_page(self, page: Page, number: int, has_data: bool | None) -> NoRows | None:
        """Return why a page adds no rows, or else remember its lines and return None."""
        lines = [
            each for each in _placed_lines(page) if not _is_about_paging(page, each[0], number)
        ]
        # The lines that no earlier page had, each with its place.
        fresh = {line: place for line, place in lines if hash(line) not in self._lines}
        lack: NoRows | None = None
        if hash(tuple(lines)) in self._pages:
            lack = "repeat"
        elif self._pages and not has_data and self._is_empty(page, fresh, len(lines), has_data):
            lack = "empty"
        elif self._pages and self._repeats_its_list(page, fresh):
            lack = "repeat"
        # A page with no new text may still add rows: those of a gallery differ only in pictures.
        # That takes more new pictures than a notice has lines.
        pictures = _pictures(page)
        if lack and (fresh or len(pictures - self._pictures) <= NOTICE_LINES):
            return lack
        self._pictures |= pictures
        # A clock or a counter makes a repeated page look new. A page is "alike" if its new lines
        # are few, under half of all, and differ from earlier lines only in their numbers.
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
        """Return True if `fresh`, the new ones among a page's `lines`, are at most a notice."""
        if not fresh or any(map(page.lexicon["empty_notice"].search, list(fresh)[:NOTICE_LINES])):
            return True
        # A notice is a few new lines in an otherwise known page, and not where the items were.
        # It counts only if the readers find no data here, though they did on an earlier page.
        is_notice = len(fresh) <= NOTICE_LINES and len(fresh) < lines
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
    """Yield what a page says, in a form that does not change with its counts or page number."""
    if page.format == "json":
        yield from _json_statements(page.document)
    elif page.format == "html":
        for text in page.main_texts:
            line = text.text.lower()
            if not _is_about_paging(page, line, number=0):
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


def _placed_lines(page: Page) -> list[tuple[str, str]]:
    """Return each line in lower case, with the tags and classes of the two elements around it."""
    if page.kind != "html":
        return [(line, "") for line in page.text.lower().splitlines()]
    lines = []
    for text in page.outline.texts:
        place = " ".join(f"{e.tag}.{e.attribute('class')}" for e in text.element.upwards(2))
        lines.append((text.text.lower(), place))
    return lines


def _is_about_paging(page: Page, line: str, number: int) -> bool:
    """Return True for a line such as "Page 3", "3 of 9" or a bare number near the page's own."""
    if len(line) > 60:
        return False
    if line.isdecimal():
        return abs(int(line) - number) < 10
    words = page.lexicon["page_word"].finditer(line)
    is_labelled = any(re.match(r" \d", line[word.end() :]) for word in words)
    return is_labelled or bool(re.fullmatch(r"\d+ ?(/|of) ?\d+", line))
