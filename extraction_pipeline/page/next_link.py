"""A listing's next page, by a written selector or the page's pager, and by what came next before.

A redesign must not pass for a listing that has shrunk, so `known`, the address that followed this
page on the last visit, stands in for a link that has lost its own.
"""

import re
from typing import NamedTuple

from selectolax.lexbor import LexborNode

from extraction_pipeline.page.css import select
from extraction_pipeline.page.page import Page
from extraction_pipeline.page.pager_addresses import PageAddress, with_page_number
from extraction_pipeline.page.pager_controls import find_controls, is_disabled
from extraction_pipeline.values import clean_url, resolve_url


class NextLink(NamedTuple):
    url: str | None = None
    is_guess: bool = False  # that there is such a page
    needs_script: bool = False  # the listing goes on, but at no address


def found_next_link(page: Page, known: str | None) -> NextLink:
    if url := page.pager.next_url or _known_link(page, known):
        return NextLink(url)
    return NextLink(known, is_guess=True) if known and _has_dead_link(page) else NextLink()


def selected_next_link(page: Page, selector: str, known: str | None) -> NextLink:
    matches = select(page, selector)
    enabled = [node for node in matches if not is_disabled(node)]
    if url := next(filter(None, (_link_at(node, page) for node in enabled)), None):
        return NextLink(url)
    if not enabled and (matches or not (known or page.tree.css_first("[rel~=next]"))):
        return NextLink()
    if url := _known_link(page, known) or page.pager.next_url:
        return NextLink(url)
    is_scripted = any(map(_is_scripted, enabled))
    if known and (enabled or page.pager.button or _has_dead_link(page)):
        return NextLink(known, is_guess=not is_scripted)
    return NextLink(needs_script=is_scripted or bool(not enabled and page.pager.button))


def counted_on(page: Page) -> str | None:
    """For a page with no pager: its address, with the page number or the offset moved on."""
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


def _known_link(page: Page, known: str | None) -> str | None:
    for node in page.tree.css("a[href]") if known else ():
        url = _link_at(node, page)
        if url and clean_url(url) == known and not is_disabled(node):
            return url
    return None


def _has_dead_link(page: Page) -> bool:
    """A link onwards that leads to no other page, and yet is not switched off."""
    own = {None, page.url, page.final_url}
    links = (node for node, _ in find_controls(page.tree, page.lexicon)[0] if node.tag == "a")
    return any(not is_disabled(node) and _link_at(node, page) in own for node in links)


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
