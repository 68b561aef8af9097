"""Where a list goes on: its next page, and how many records it says it has."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import parse_qsl, urlencode, urlsplit

from propcache import cached_property
from selectolax.lexbor import LexborNode

from extraction_pipeline.page.pager_addresses import (
    PageAddress,
    PageStep,
    may_be_paged,
    names_page,
    with_page_number,
)
from extraction_pipeline.page.pager_controls import (
    PageNumber,
    Wording,
    find_controls,
    is_disabled,
    is_in_pager,
    upwards,
)
from extraction_pipeline.page.pager_counts import StatedCount, stated_count
from extraction_pipeline.page.regions import Region
from extraction_pipeline.page.visibility import is_hidden
from extraction_pipeline.values import resolve_url

if TYPE_CHECKING:
    from extraction_pipeline.page.page import Page

_ADDRESS_ATTRIBUTES = (
    "href",
    "data-href",
    "data-url",
    "data-next",
    "data-next-url",
    "data-next-page",
    "hx-get",
    "value",
)
_SCRIPTED_ADDRESS = re.compile(r"""location(?:\.href)?\s*=\s*['"]([^'"]+)['"]\s*;?\s*$""")
_BARE_NUMBER = re.compile(r"[?&]p=[0-9]")  # a page's, or in WordPress a post's
_LISTING_SHARE, _LISTING_ROWS = 0.3, 3


class PagerLink(NamedTuple):
    node: LexborNode
    wording: Wording
    url: str | None  # None if only a script knows
    step: PageStep


class Pager:
    def __init__(self, page: "Page") -> None:
        self._page = page
        self._own_url = page.final_url or page.url
        self._own = PageAddress.parse(self._own_url, page.lexicon)
        self._worded, self._runs = find_controls(page.tree, page.lexicon)

    @cached_property
    def next_url(self) -> str | None:
        """The next page's absolute address."""
        links = (link for link in self._onwards() if link.url and not self._is_a_post(link))
        url = next((link.url for link in links), None)
        # Many a last page links to an empty one.
        count = self.count if url and (self._own.number or self._own.offset) else None
        return None if count and (count.first or 0) > 1 and count.last == count.total else url

    @cached_property
    def button(self) -> LexborNode | None:
        """What a visitor would click for more, if the next page has no address."""
        if self.next_url:
            return None
        scripted = [
            link
            for link in self._links
            if link.wording in (Wording.NEXT_PAGE, Wording.LOAD_MORE)
            or "data-page" in link.node.attrs
            or is_in_pager(link.node)
        ]
        for link in scripted + self._successors:
            if link.step is PageStep.ELSEWHERE and not link.url and self._is_the_lists(link.node):
                return None if self._is_last() else link.node
        return None

    @cached_property
    def count(self) -> StatedCount | None:
        """What the page says of its list's length, as in "Showing 13 of 24"."""
        return stated_count(self._page)

    @property
    def has_more(self) -> bool:
        """Whether a control leads to a further page, with or without an address."""
        return bool(self.next_url or self.button)

    def _onwards(self) -> Iterator[PagerLink]:
        """The surest first: where the wording and the address agree."""
        yield from (link for link in self._links if link.step is PageStep.NEXT)
        yield from self._successors
        for link in self._links:
            if link.wording is Wording.NEXT_PAGE and link.step not in (
                PageStep.SAME,
                PageStep.BACK,
            ):
                yield link
        for link in self._links:
            # An arrow that skips pages leads to the last one.
            if link.step is PageStep.LATER and (
                link.wording is not Wording.SIGN or self._is_one_step(link)
            ):
                yield link
        for link in self._links:
            is_worded = link.wording in (Wording.NEXT, Wording.LOAD_MORE)
            if is_worded and link.step is PageStep.NUMBERED and self._is_the_lists(link.node):
                yield link
        # The rest would also fit the way from one item to the next.
        for link in chain(self._counting_on(), self._by_address_alone()):
            if self._lists_things and self._is_the_lists(link.node):
                yield link

    def _counting_on(self) -> Iterator[PagerLink]:
        for link in self._links:
            is_worded = link.wording in (Wording.NEXT, Wording.LOAD_MORE)
            is_placed = is_in_pager(link.node)
            is_below = urlsplit(link.url or "").path.lower().startswith(f"{self._own.path}/")
            if (link.step is PageStep.COUNTED and (is_worded or is_placed)) or (
                link.step is PageStep.ELSEWHERE and is_below and is_worded and is_placed
            ):
                yield link

    def _by_address_alone(self) -> Iterator[PagerLink]:
        """In any words, a link to this very list's next number or nearest later offset."""
        own, lexicon, found = self._own, self._page.lexicon, []
        for node in self._page.tree.css("a[href], option[value]"):
            href = node.attrs.get("href") or node.attrs.get("value") or ""
            if not may_be_paged(href, lexicon) or not (url := self._address_of(node)):
                continue
            other = PageAddress.parse(url, lexicon)
            is_next = other == own._replace(number=(own.number or 1) + 1)
            is_later = other[:3] == own[:3] and (other.offset or 0) > (own.offset or 0)
            if (is_next or is_later) and not is_disabled(node):
                found.append(
                    (other.offset or 0, PagerLink(node, Wording.SIGN, url, PageStep.LATER))
                )
        nearest = min((offset for offset, _ in found), default=0)
        return (link for offset, link in found if offset == nearest)

    def _is_a_post(self, link: PagerLink) -> bool:
        is_bare = all(_BARE_NUMBER.search(url or "") for url in (self._own_url, link.url))
        is_vague = link.wording in (Wording.SIGN, Wording.NEXT) and not is_in_pager(link.node)
        return is_bare and is_vague and not self._runs and not self._lists_things

    @cached_property
    def _lists_things(self) -> bool:
        main = self._page.groups.main
        return main is not None and len(main.rows) >= _LISTING_ROWS and main.share >= _LISTING_SHARE

    def _is_the_lists(self, node: LexborNode) -> bool:
        """Widgets load more too. A pager may be marked as navigation, and so as furniture."""
        region = self._page.regions.of(node)
        is_navigation = is_in_pager(node) or any(each.tag == "nav" for each in upwards(node))
        is_placed = region is Region.MAIN or (region is Region.FURNITURE and is_navigation)
        return is_placed and not is_hidden(node)

    def _is_last(self) -> bool:
        """Many a last page leaves its next button in place."""
        if self.count and self.count.total in (self.count.last, self.count.shown):
            return True
        ends = [max(run, key=lambda each: each.number) for run in self._runs]
        return bool(ends) and not self._successors and all(end.is_marked for end in ends)

    def _is_one_step(self, link: PagerLink) -> bool:
        return is_in_pager(link.node) and "»" not in link.node.text() and not self._runs

    @cached_property
    def _links(self) -> list[PagerLink]:
        links = [self._link(node, words) for node, words in self._worded if not is_disabled(node)]
        # Blog software declares a second page for every home page, even one that lists nothing.
        is_home = not self._own.path and not self._own.query and not self._own.number
        declared = {link.url for link in links if link.node.tag == "link"}
        is_shown = self._runs or any(
            link.node.tag != "link" and (link.url in declared or link.wording is Wording.LOAD_MORE)
            for link in links
        )
        return [link for link in links if link.node.tag != "link" or is_shown or not is_home]

    @cached_property
    def _successors(self) -> list[PagerLink]:
        """In each run of page numbers, the one after the current. This list's own come first."""
        links = [link for run in self._runs if (link := self._successor(run))]
        return sorted(links, key=lambda link: link.step not in (PageStep.NEXT, PageStep.LATER))

    def _successor(self, run: list[PageNumber]) -> PagerLink | None:
        current = {each.number for each in run if each.is_marked}
        if len(current) != 1:
            current = {each.number for each in run if not each.is_link}
        # Of "Page 1 of 9", only the 1 has a link after it.
        following = [each for each in run if each.is_link and each.number - 1 in current]
        is_marked = len(following) == 1
        if not current:
            following = [each for each in run if each.number == (self._own.number or 1) + 1]
        if len(following) != 1 or is_disabled(following[0].node):
            return None
        link = self._link(following[0].node, Wording.SIGN)
        if link.step in (PageStep.SAME, PageStep.BACK):
            return None
        if link.step is PageStep.NEXT or (
            is_marked and link.step in (PageStep.LATER, PageStep.NUMBERED)
        ):
            return link
        # Sizes, steps of a form and days are numbered too.
        has_next = any(other.url == link.url and link.url for other in self._links)
        if is_marked and (has_next or is_in_pager(link.node)):
            return link
        is_counted = link.step is PageStep.COUNTED and run[0].number == 1
        is_counted = is_counted and (link.url or "").count("=") == self._own_url.count("=")
        return link if is_marked and is_counted and self._lists_things else None

    def _link(self, node: LexborNode, wording: Wording) -> PagerLink:
        url = self._address_of(node) or self._address_by_number(node) or self._address_by_form(node)
        if not url:
            number = node.attrs.get("data-page") or ""
            is_back = (
                number.isdecimal() and len(number) < 8 and int(number) < (self._own.number or 1)
            )
            return PagerLink(node, wording, None, PageStep.BACK if is_back else PageStep.ELSEWHERE)
        step = self._own.step_to(PageAddress.parse(url, self._page.lexicon))
        return PagerLink(node, wording, url, step)

    def _address_of(self, node: LexborNode) -> str | None:
        attributes = node.attributes
        if scripted := _SCRIPTED_ADDRESS.search(attributes.get("onclick") or ""):
            attributes.setdefault("data-href", scripted[1])
        for name in _ADDRESS_ATTRIBUTES:
            if name == "value" and node.tag != "option":
                continue
            href = (attributes.get(name) or "").strip()
            if href and not href.startswith("#") and (name == "href" or "/" in href or "?" in href):
                url = resolve_url(href, self._page.locale.base_url)
                if url and url.startswith(("http://", "https://", "file://")):
                    return url
        return None

    def _address_by_number(self, node: LexborNode) -> str | None:
        """For `data-page`, if this page's address or a neighbour's shows where the number goes."""
        number = node.attrs.get("data-page") or ""
        if not number.isdecimal() or len(number) > 7:
            return None
        return self._numbered_url and with_page_number(
            self._numbered_url, int(number), self._page.lexicon
        )

    def _address_by_form(self, node: LexborNode) -> str | None:
        """For a button or a radio button that sends a page's number."""
        field: LexborNode | None = node
        while node.tag == "label" and field is not None and field.tag != "input":
            field = field.prev
        attributes = field.attributes if field else {}
        name, number = attributes.get("name") or "", attributes.get("value") or ""
        if not (number.isdecimal() and names_page(name.lower(), self._page.lexicon)):
            return None
        if any((each.attrs.get("method") or "").lower() == "post" for each in upwards(node)):
            return None
        own = urlsplit(self._own_url)
        query = [pair for pair in parse_qsl(own.query, keep_blank_values=True) if pair[0] != name]
        url = own._replace(query=urlencode([*query, (name, number)]), fragment="").geturl()
        return url if own.netloc else None

    @cached_property
    def _numbered_url(self) -> str | None:
        neighbours = (self._address_of(each.node) for run in self._runs for each in run)
        for url in filter(None, (self._own_url, *neighbours)):
            address = PageAddress.parse(url, self._page.lexicon)
            if address.number is not None and address.path == self._own.path:
                return url
        return None
