"""Find an HTML list's next page in the two ways that do not rest on scoring its links.

`selected_next_link` applies the CSS selector in a source's `paginate.next`. `guess_next_url` counts
up the address of a page that has no pager, from `?page=1` to `?page=2`.
"""

from collections.abc import Sequence
from typing import NamedTuple

from selectolax.lexbor import LexborNode

from extraction_pipeline.common.values import resolve_url
from extraction_pipeline.page.css import select
from extraction_pipeline.page.page import Page
from extraction_pipeline.page.pager.addresses import PageAddress, PageStep, counted_on
from extraction_pipeline.page.pager.controls import find_controls, is_disabled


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
    # The list ends here if every match is disabled. If nothing matches at all, it ends unless the
    # last visit or a `rel=next` link suggests a further page.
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
    # A link back may give the first page a number that its address lacked: `/list` is `?page=1` on
    # most sites, and `?page=0` on those that count from 0. The page after it tells which, by being
    # number 2 or not. That is this page or, if this page has no number, one of its links.
    after_first = [own] if own.number is not None else addresses.values()
    first = 1 if any(address.number == 2 for address in after_first) else 0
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
    # Test the address first, since most have no number, and finding the main list is slow.
    # An offset grows by `rows`, and any count will do for this test.
    if not counted_on(url, page.lexicon, rows=1) or any(find_controls(page.tree, page.lexicon)):
        return None
    count, main = page.pager.count, page.groups.main
    if not main or (count and count.reaches_the_end):
        return None
    return counted_on(url, page.lexicon, rows=(count and count.shown) or len(main.rows))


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
