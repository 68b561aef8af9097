"""Choose the link to a list's next page. Crawlers ask `page.pager`.

Each control that may lead on is scored by its words, its address and its place. On `/shop?page=2`,
`<a href="?page=3">Next</a>` in the main content scores 3 + 5 + 1. The best one is the link to the
next page, if it reaches MINIMUM_SCORE.
"""

import re
from itertools import chain
from typing import NamedTuple, Protocol
from urllib.parse import parse_qsl, urlencode, urlsplit

from propcache import cached_property
from selectolax.lexbor import LexborNode

from extraction_pipeline.common.values import resolve_url
from extraction_pipeline.page.analyzed_page import AnalyzedPage
from extraction_pipeline.page.content.regions import Region
from extraction_pipeline.page.dom.elements import neighbour, self_and_ancestors
from extraction_pipeline.page.dom.visibility import is_hidden
from extraction_pipeline.page.groups import GroupFinder
from extraction_pipeline.page.pager.addresses import PageAddress, PageStep, counted_on, names_page
from extraction_pipeline.page.pager.controls import (
    ControlKind,
    PageNumber,
    find_controls,
    is_disabled,
    is_in_pager,
)
from extraction_pipeline.page.pager.counts import StatedCount, stated_count

_ADDRESS_ATTRIBUTES = (
    "href data-href data-url data-next data-next-url data-next-page hx-get".split()
)
# The address in `onclick="location.href='?page=2'"`.
_SCRIPTED_ADDRESS = re.compile(r"""location(?:\.href)?\s*=\s*['"]([^'"]+)['"]\s*;?\s*$""")
# `?p=12` is a page number, or in WordPress the id of a post.
_BARE_NUMBER = re.compile(r"[?&]p=[0-9]")
_DIGIT = re.compile("[0-9]")
# A listing's main list has at least this share of the text, and this many rows.
_LISTING_SHARE, _LISTING_ROWS = 0.3, 3
_UNSPECIFIC = (ControlKind.SIGN, ControlKind.SHOW_MORE)  # an arrow or "more", with no noun

MINIMUM_SCORE = 6
WORDING_WEIGHTS = {
    ControlKind.NEXT_PAGE: 10,  # "Next page"
    ControlKind.NEXT: 3,  # "Next"
    ControlKind.LOAD_MORE: 3,  # "Load more"
    ControlKind.SHOW_MORE: 2,  # "More"
    ControlKind.NUMBER_AFTER_CURRENT: 3,  # the 3 in "1 [2] 3"
    ControlKind.SIGN: 1,  # an arrow, or only a class such as "next"
    ControlKind.UNKNOWN: -3,  # only its address says that it leads on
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
    "below_own_path": 1,  # from `/shop` to `/shop/something`
    # A number counts as a page's only in a pager, since sizes and days are numbered too.
    "number_in_pager": 5,
    "number_adds_parameter": -1,
    "may_skip_to_last_page": -5,  # an arrow to a far page, if it is "»" or there are page numbers
    "may_be_a_post": -5,  # "Next" or an arrow from `?p=12` to `?p=13`, with no pager around
    "may_page_another_list": -4,  # an arrow or "More" to a numbered page of another path
}


class PagerLink(NamedTuple):
    """Hold a control that may lead to the next page, with the evidence for it."""

    node: LexborNode
    wording: ControlKind
    url: str | None  # None if only a script knows
    # Where it leads. Without a `url` that is unknown, which is written as ELSEWHERE. But a button
    # such as `data-page="1"` on page 2 is known to lead BACK.
    step: PageStep


class _PageWithLists(AnalyzedPage, Protocol):
    @property
    def groups(self) -> GroupFinder: ...


class Pager:
    """Find a page's way to the rest of its list."""

    def __init__(self, page: _PageWithLists) -> None:
        self._page = page
        self._own_url = page.final_url or page.url
        self._own = PageAddress.parse(self._own_url, page.lexicon)
        # `_worded` has the controls whose words or markup point onwards. Each of `_runs` is a row
        # of page numbers, such as "1 [2] 3", in which the current one may be marked.
        self._worded, self._runs = find_controls(page.tree, page.lexicon)

    @cached_property
    def next_url(self) -> str | None:
        """Return the next page's absolute address, or None."""
        links = [each for each in (*self._links, *self._successors) if each.url]
        links = [each for each in links if each.step in STEP_WEIGHTS]
        # Finding the main list and reading every address are slow, so first see whether a link
        # wins without that evidence.
        url = self._best(links, has_list=False)
        if not url and (links := links + self._by_address_alone()):
            url = self._best(links, has_list=self._lists_things())
        # Last pages often link to an empty page. So a further page has no next one if it states a
        # range that starts after the first record and reaches the total, as "13 to 24 of 24" does.
        is_further_page = self._own.number or self._own.offset
        count = self.count if url and is_further_page else None
        if count and (count.first or 0) > 1 and count.last == count.total:
            return None
        return url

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
            or link.node.attrs.get("name") == "page"  # the button of a form that is POSTed
            or is_in_pager(link.node)
        ]
        numbers = [link for link in self._successors if _is_number_in_pager(link)]
        for link in (*scripted, *numbers):
            is_unaddressed = not link.url and link.step is not PageStep.BACK
            if is_unaddressed and self._belongs_to_main_list(link.node):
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
        if self.count and self.count.reaches_the_end:
            return True
        ends = [max(run, key=lambda each: each.number) for run in self._runs]
        return bool(ends) and not self._successors and all(end.is_marked for end in ends)

    def _best(self, links: list[PagerLink], *, has_list: bool) -> str | None:
        scores = [self._score(link, has_list) for link in links]
        best = max(scores, default=0)
        return links[scores.index(best)].url if best >= MINIMUM_SCORE else None

    def _score(self, link: PagerLink, has_list: bool) -> int:
        node, wording, url, step = link.node, link.wording, link.url or "", link.step
        in_pager, in_main = is_in_pager(node), self._belongs_to_main_list(node)
        is_counted_number = wording is ControlKind.NUMBER_AFTER_CURRENT and step is PageStep.COUNTED
        is_below = urlsplit(url).path.lower().startswith(f"{self._own.path}/")
        is_far_arrow = wording is ControlKind.SIGN and step is PageStep.LATER
        is_bare = _BARE_NUMBER.search(url) and _BARE_NUMBER.search(self._own_url)
        is_vague = wording in (ControlKind.SIGN, ControlKind.NEXT) and not (in_pager or self._runs)
        features = {
            "in_pager": in_pager,
            "in_main_content": in_main,
            "beside_a_list": in_main and has_list,
            "below_own_path": step is PageStep.ELSEWHERE and is_below,
            "number_in_pager": _is_number_in_pager(link),
            # As in "Columns: 1 2 3", with links such as `?columns=2`.
            "number_adds_parameter": is_counted_number
            and url.count("=") > self._own_url.count("="),
            "may_skip_to_last_page": is_far_arrow and (self._runs or "»" in node.text()),
            "may_be_a_post": is_bare and is_vague,
            "may_page_another_list": step is PageStep.NUMBERED and wording in _UNSPECIFIC,
        }
        score = WORDING_WEIGHTS[wording] + STEP_WEIGHTS[step]
        return score + sum(FEATURE_WEIGHTS[name] for name, applies in features.items() if applies)

    def _by_address_alone(self) -> list[PagerLink]:
        """Return the links and menu options, in any words, to this list's next number or offset.

        This finds the next page in a language that the lexicon lacks, and in a <select>.

        If links have several later offsets, as in `?start=20` and `?start=40`, only those with the
        lowest are returned. A link to the next page number wins over them all.
        """
        own, lexicon = self._own, self._page.lexicon
        by_offset: dict[int, list[PagerLink]] = {}
        for node in self._page.tree.css("a[href], option[value]"):
            href = node.attrs.get("href") or node.attrs.get("value") or ""
            may_be_paged = _DIGIT.search(href) and not _BARE_NUMBER.search(href)
            if not may_be_paged or not (url := self._address_of(node)):
                continue
            other = PageAddress.parse(url, lexicon)
            is_next = other == own._replace(number=(own.number or 1) + 1)
            is_same_list = other._replace(offset=own.offset) == own
            is_later = is_same_list and (other.offset or 0) > (own.offset or 0)
            if (is_next or is_later) and not is_disabled(node):
                link = PagerLink(node, ControlKind.UNKNOWN, url, PageStep.NEXT)
                by_offset.setdefault(other.offset or 0, []).append(link)
        return by_offset[min(by_offset)] if by_offset else []

    def _lists_things(self) -> bool:
        main = self._page.groups.main
        return main is not None and len(main.rows) >= _LISTING_ROWS and main.share >= _LISTING_SHARE

    def _belongs_to_main_list(self, node: LexborNode) -> bool:
        """Return True if a control is visible and placed where the main list's pager would be.

        Sidebar widgets have "load more" buttons too. But a pager in a <nav> is accepted, although
        its region is NAVIGATION, like the site's menus.
        """
        region = self._page.regions.of(node)
        if region is Region.NAVIGATION:
            in_nav = any(each.tag == "nav" for each in self_and_ancestors(node))
            return (in_nav or is_in_pager(node)) and not is_hidden(node)
        return region is Region.MAIN and not is_hidden(node)

    @cached_property
    def _links(self) -> list[PagerLink]:
        """Return the enabled controls whose words or markup say that they lead on."""
        links = [self._link(node, words) for node, words in self._worded if not is_disabled(node)]
        # Blog software puts <link rel="next"> on every home page, even on one that lists nothing.
        # So there it counts only if the page also shows page numbers.
        is_home = not self._own.path and not self._own.query and not self._own.number
        return [link for link in links if link.node.tag != "link" or self._runs or not is_home]

    @cached_property
    def _successors(self) -> list[PagerLink]:
        """Return the link after the current number in each run of page numbers."""
        return [link for run in self._runs if (link := self._successor(run))]

    def _successor(self, run: list[PageNumber]) -> PagerLink | None:
        """Return the link to the page after the current one in a run, if there is exactly one.

        The current number is the marked one, or else any that is no link. If all are links, the
        page's own address gives it, and the link is scored only as a SIGN.
        """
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
        written = node.attrs.get("data-page") or ""
        number = int(written) if written.isdecimal() and len(written) < 8 else None
        url = self._address_of(node) or self._address_by_form(node)
        if not url and number is not None:
            url = self._address_of_page(number)
        if url:
            step = self._own.step_to(PageAddress.parse(url, self._page.lexicon))
        else:
            is_back = number is not None and number < (self._own.number or 1)
            step = PageStep.BACK if is_back else PageStep.ELSEWHERE
        return PagerLink(node, wording, url, step)

    def _address_of(self, node: LexborNode) -> str | None:
        attributes = node.attributes
        if scripted := _SCRIPTED_ADDRESS.search(attributes.get("onclick") or ""):
            attributes.setdefault("data-href", scripted[1])
        for name in ["value"] if node.tag == "option" else _ADDRESS_ATTRIBUTES:
            href = (attributes.get(name) or "").strip()
            # Other attributes may hold a number or a flag, so their value must look like a URL.
            if href and not href.startswith("#") and (name == "href" or "/" in href or "?" in href):
                url = resolve_url(href, self._page.locale.base_url)
                if url and url.startswith(("http://", "https://", "file://")):
                    return url
        return None

    def _address_by_form(self, node: LexborNode) -> str | None:
        """Build the address that a form's button or radio button asks for, such as `?page=2`."""
        field = neighbour(node, "prev") if node.tag == "label" else node
        attributes = field.attributes if field else {}
        name, number = attributes.get("name") or "", attributes.get("value") or ""
        own = urlsplit(self._own_url)
        if not (own.netloc and number.isdecimal() and names_page(name.lower(), self._page.lexicon)):
            return None
        methods = (each.attrs.get("method") or "" for each in self_and_ancestors(node))
        if "post" in map(str.lower, methods):
            return None
        query = [pair for pair in parse_qsl(own.query, keep_blank_values=True) if pair[0] != name]
        return own._replace(query=urlencode([*query, (name, number)]), fragment="").geturl()

    def _address_of_page(self, number: int) -> str | None:
        """Build the address of a page by its number, if a known address shows where that goes."""
        neighbours = (self._address_of(each.node) for run in self._runs for each in run)
        for url in filter(None, chain([self._own_url], neighbours)):
            known = PageAddress.parse(url, self._page.lexicon)
            if known.number is not None and known.path == self._own.path:
                return counted_on(url, self._page.lexicon, pages=number - known.number)
        return None


def _is_number_in_pager(link: PagerLink) -> bool:
    return link.wording is ControlKind.NUMBER_AFTER_CURRENT and is_in_pager(link.node)
