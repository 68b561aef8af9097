"""A listing's next page where its pager does not name it: by a selector, or by counting on."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from selectolax.lexbor import LexborNode

from extraction_pipeline.common.values import resolve_url
from extraction_pipeline.page.css import select
from extraction_pipeline.page.page import Page
from extraction_pipeline.page.pager.controls import find_controls, is_disabled
from extraction_pipeline.page.pager.controls_pager_addresses import (
    PageAddress,
    PageStep,
    with_page_number,
)


class NextLink(NamedTuple):
    """Hold the next page's address, or say that only a script can reach that page."""

    url: str | None = None
    needs_script: bool = False  # the listing goes on, but at no address


def selected_next_link(
    page: Page, selector: str, walked: Sequence[str], *, went_on: bool
) -> NextLink:
    """Follow the source's own selector. `went_on` says that the last visit had a further page."""
    matches = select(page, selector)
    enabled = [node for node in matches if not is_disabled(node)]
    if links := [url for node in enabled if (url := _link_at(node, page))]:
        return NextLink(_forward_link(page, links, walked))
    if not enabled and (matches or not (went_on or page.tree.css_first("[rel~=next]"))):
        return NextLink()
    # A redesign must not pass for a listing that has shrunk.
    if page.pager.next_url:
        return NextLink(page.pager.next_url)
    is_scripted = any(map(_is_scripted, enabled))
    return NextLink(needs_script=is_scripted or bool(not enabled and page.pager.button))


def _forward_link(page: Page, links: list[str], walked: Sequence[str]) -> str | None:
    """Choose among a selector's links, since the way back often has the same markup."""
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
    # Some archives count down, so a lower number leads on too if there is no other way.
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
