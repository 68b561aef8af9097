"""Choose the link to a list's next page.

Each control that may lead on is scored by its words, its address and its place. The best one is the
link to the next page, if it reaches the minimum.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple, Protocol
from urllib.parse import parse_qsl, urlencode, urlsplit

from propcache import cached_property
from selectolax.lexbor import LexborNode

from extraction_pipeline.common.values import resolve_url
from extraction_pipeline.page.analyzed_page import AnalyzedPage
from extraction_pipeline.page.content.regions import Region
from extraction_pipeline.page.dom.visibility import is_hidden
from extraction_pipeline.page.groups import GroupFinder
from extraction_pipeline.page.pager.controls import (
    ControlKind,
    PageAddress,
    PageNumber,
    PageStep,
    StatedCount,
    find_controls,
    is_disabled,
    is_in_pager,
    may_be_paged,
    names_page,
    self_and_ancestors,
    stated_count,
    with_page_number,
)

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
# `?p=12` is a page number, or in WordPress the id of a post.
_BARE_NUMBER = re.compile(r"[?&]p=[0-9]")
# A listing's main list has at least this share of the text, and this many rows.
_LISTING_SHARE, _LISTING_ROWS = 0.3, 3
_UNSPECIFIC = (ControlKind.SIGN, ControlKind.SHOW_MORE)

MINIMUM_SCORE = 6
WORDING_WEIGHTS = {
    ControlKind.NEXT_PAGE: 10,
    ControlKind.NEXT: 3,
    ControlKind.LOAD_MORE: 3,
    ControlKind.SHOW_MORE: 2,
    ControlKind.NUMBER_AFTER_CURRENT: 3,
    ControlKind.SIGN: 1,
    ControlKind.UNKNOWN: -3,
}
# The examples are links on the page `/shop?page=2`, except where another page is given.
STEP_WEIGHTS = {
    PageStep.NEXT: 5,  # `/shop?page=3`
    PageStep.LATER: 3,  # `/shop?page=9`
    PageStep.NUMBERED: 2,  # `/archive?page=3`
    PageStep.COUNTED: -1,  # from `/item/41` to `/item/42`
    PageStep.ELSEWHERE: -4,  # `/about`
}
FEATURE_WEIGHTS = {
    "in_pager": 2,
    "in_main_content": 1,
    "beside_a_list": 3,
    "below_own_path": 1,
    # Sizes, steps of a form and days are numbered too, but not in a pager or beside a next link.
    "page_number": 5,
    "number_adds_parameter": -1,
    "may_skip_to_last_page": -5,
    "may_be_a_post": -5,
    "may_page_another_list": -4,
}


class PagerLink(NamedTuple):
    """Hold a control that may lead to the next page, with the evidence for it."""

    node: LexborNode
    wording: ControlKind
    url: str | None  # None if only a script knows
    step: PageStep  # with no `url`, it is ELSEWHERE unless `data-page` shows that it leads BACK


class _PageWithLists(AnalyzedPage, Protocol):
    @property
    def groups(self) -> GroupFinder: ...


class Pager:
    """Find a page's way to the rest of its list."""

    def __init__(self, page: _PageWithLists) -> None:
        self._page = page
        self._own_url = page.final_url or page.url
        self._own = PageAddress.parse(self._own_url, page.lexicon)
        self._worded, self._runs = find_controls(page.tree, page.lexicon)

    @cached_property
    def next_url(self) -> str | None:
        """Return the next page's absolute address, or None."""
        links = [*self._links, *self._successors]
        # Try the obvious links first. That avoids finding the main list and scanning every link.
        url = self._best(links, has_list=False)
        if not url and (links := [*links, *self._by_address_alone()]):
            url = self._best(links, has_list=self._lists_things)
        # Last pages often link to an empty page, so stop if the stated count says this is the end.
        count = self.count if url and (self._own.number or self._own.offset) else None
        return None if count and (count.first or 0) > 1 and count.last == count.total else url

    @cached_property
    def button(self) -> LexborNode | None:
        """Return what a visitor would click for more, if the next page has no address."""
        if self.next_url:
            return None
        scripted = [
            link
            for link in self._links
            if link.wording in (ControlKind.NEXT_PAGE, ControlKind.LOAD_MORE)
            or "data-page" in link.node.attrs
            or is_in_pager(link.node)
        ]
        # Look for a control that has no address and does not lead back. Its step is ELSEWHERE.
        for link in [*scripted, *filter(self._is_page_number, self._successors)]:
            if (
                link.step is PageStep.ELSEWHERE
                and not link.url
                and self._belongs_to_main_list(link.node)
            ):
                return None if self.is_last else link.node
        return None

    @cached_property
    def count(self) -> StatedCount | None:
        """Return what the page says of its list's length, as in "Showing 13 of 24"."""
        return stated_count(self._page)

    @property
    def has_more(self) -> bool:
        """Return True if a control leads to a further page, with or without an address."""
        return bool(self.next_url or self.button)

    @property
    def is_last(self) -> bool:
        """Return True if the page's count or its run of page numbers says that no page follows."""
        if self.count and self.count.total in (self.count.last, self.count.shown):
            return True
        ends = [max(run, key=lambda each: each.number) for run in self._runs]
        return bool(ends) and not self._successors and all(end.is_marked for end in ends)

    def _best(self, links: list[PagerLink], *, has_list: bool) -> str | None:
        onwards = [link for link in links if link.url and link.step in STEP_WEIGHTS]
        scores = [self._score(link, has_list) for link in onwards]
        best = max(scores, default=0)
        return onwards[scores.index(best)].url if best >= MINIMUM_SCORE else None

    def _score(self, link: PagerLink, has_list: bool) -> int:
        features = self._features(link, has_list)
        score = WORDING_WEIGHTS[link.wording] + STEP_WEIGHTS[link.step]
        return score + sum(FEATURE_WEIGHTS[name] for name, holds in features.items() if holds)

    def _features(self, link: PagerLink, has_list: bool) -> dict[str, bool]:
        url = link.url or ""
        step = link.step
        wording = link.wording
        in_pager = is_in_pager(link.node)
        in_main = self._belongs_to_main_list(link.node)
        is_below = urlsplit(url).path.lower().startswith(f"{self._own.path}/")
        is_number = wording is ControlKind.NUMBER_AFTER_CURRENT
        adds_parameter = url.count("=") > self._own_url.count("=")
        is_far_arrow = wording is ControlKind.SIGN and step is PageStep.LATER
        is_bare = bool(_BARE_NUMBER.search(url) and _BARE_NUMBER.search(self._own_url))
        is_vague = wording in (ControlKind.SIGN, ControlKind.NEXT) and not (in_pager or self._runs)
        return {
            "in_pager": in_pager,
            "in_main_content": in_main,
            "beside_a_list": in_main and has_list,
            "below_own_path": step is PageStep.ELSEWHERE and is_below,
            "page_number": is_number and self._is_page_number(link),
            "number_adds_parameter": is_number and step is PageStep.COUNTED and adds_parameter,
            "may_skip_to_last_page": is_far_arrow and bool(self._runs or "»" in link.node.text()),
            "may_be_a_post": is_bare and is_vague,
            "may_page_another_list": step is PageStep.NUMBERED and wording in _UNSPECIFIC,
        }

    def _is_page_number(self, link: PagerLink) -> bool:
        has_next = bool(link.url) and any(other.url == link.url for other in self._links)
        is_marked = link.wording is ControlKind.NUMBER_AFTER_CURRENT
        return is_marked and (has_next or is_in_pager(link.node))

    def _by_address_alone(self) -> Iterator[PagerLink]:
        """Yield the links, in any words, to this list's next number or nearest later offset."""
        own = self._own
        lexicon = self._page.lexicon
        found = []
        for node in self._page.tree.css("a[href], option[value]"):
            href = node.attrs.get("href") or node.attrs.get("value") or ""
            if not may_be_paged(href, lexicon) or not (url := self._address_of(node)):
                continue
            other = PageAddress.parse(url, lexicon)
            is_next = other == own._replace(number=(own.number or 1) + 1)
            # The path, the query and the page number are the same, and only the offset is higher.
            is_later = other[:3] == own[:3] and (other.offset or 0) > (own.offset or 0)
            if (is_next or is_later) and not is_disabled(node):
                link = PagerLink(node, ControlKind.UNKNOWN, url, PageStep.NEXT)
                found.append((other.offset or 0, link))
        nearest = min((offset for offset, _ in found), default=0)
        return (link for offset, link in found if offset == nearest)

    @cached_property
    def _lists_things(self) -> bool:
        main = self._page.groups.main
        return main is not None and len(main.rows) >= _LISTING_ROWS and main.share >= _LISTING_SHARE

    def _belongs_to_main_list(self, node: LexborNode) -> bool:
        """Return True if a control is visible and placed where the main list's pager would be.

        Sidebar widgets have "load more" buttons too. But a pager in a <nav> is accepted, although
        its region is FURNITURE, like the site's menus.
        """
        region = self._page.regions.of(node)
        is_navigation = is_in_pager(node) or any(
            each.tag == "nav" for each in self_and_ancestors(node)
        )
        is_placed = region is Region.MAIN or (region is Region.FURNITURE and is_navigation)
        return is_placed and not is_hidden(node)

    @cached_property
    def _links(self) -> list[PagerLink]:
        links = [self._link(node, words) for node, words in self._worded if not is_disabled(node)]
        # Blog software declares a second page for every home page, even one that lists nothing.
        is_home = not self._own.path and not self._own.query and not self._own.number
        declared = {link.url for link in links if link.node.tag == "link"}
        is_shown = self._runs or any(
            link.node.tag != "link"
            and (link.url in declared or link.wording is ControlKind.LOAD_MORE)
            for link in links
        )
        return [link for link in links if link.node.tag != "link" or is_shown or not is_home]

    @cached_property
    def _successors(self) -> list[PagerLink]:
        """Return the link after the current number in each run of page numbers."""
        return [link for run in self._runs if (link := self._successor(run))]

    def _successor(self, run: list[PageNumber]) -> PagerLink | None:
        current = {each.number for each in run if each.is_marked}
        if len(current) != 1:
            current = {each.number for each in run if not each.is_link}
        # Of "Page 1 of 9", only the 1 has a link after it.
        following = [each for each in run if each.is_link and each.number - 1 in current]
        wording = ControlKind.NUMBER_AFTER_CURRENT if current else ControlKind.SIGN
        if not current:
            following = [each for each in run if each.number == (self._own.number or 1) + 1]
        if len(following) != 1 or is_disabled(following[0].node):
            return None
        link = self._link(following[0].node, wording)
        return link if link.step in STEP_WEIGHTS else None

    def _link(self, node: LexborNode, wording: ControlKind) -> PagerLink:
        url = self._address_of(node) or self._address_by_number(node) or self._address_by_form(node)
        if not url:
            number = node.attrs.get("data-page") or ""
            is_back = (
                number.isdecimal() and len(number) < 8 and int(number) < (self._own.number or 1)
            )
            # Here ELSEWHERE means that the destination is unknown.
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
        """Build an address for `data-page`, if a known address shows where the number goes."""
        number = node.attrs.get("data-page") or ""
        if not number.isdecimal() or len(number) > 7:
            return None
        return self._numbered_url and with_page_number(
            self._numbered_url, int(number), self._page.lexicon
        )

    def _address_by_form(self, node: LexborNode) -> str | None:
        """Build an address for a button or a radio button that sends a page's number."""
        field: LexborNode | None = node
        while node.tag == "label" and field is not None and field.tag != "input":
            field = field.prev
        attributes = field.attributes if field else {}
        name, number = attributes.get("name") or "", attributes.get("value") or ""
        if not (number.isdecimal() and names_page(name.lower(), self._page.lexicon)):
            return None
        if any(
            (each.attrs.get("method") or "").lower() == "post" for each in self_and_ancestors(node)
        ):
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
