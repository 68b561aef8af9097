"""List the addresses that a page links to, and the one that it calls its own."""

from propcache import cached_property

from extraction_pipeline.common.values import resolve_url
from extraction_pipeline.page.parsed_page import ParsedPage


class PageLinks:
    """List a page's links as absolute http(s) addresses without fragments, each once, in order."""

    def __init__(self, page: ParsedPage) -> None:
        self._page = page

    @cached_property
    def anchors(self) -> list[str]:
        """Return the targets of the page's links, other than downloads."""
        return self._addresses("a[href]:not([download]), area[href]")

    @cached_property
    def nofollow(self) -> set[str]:
        """Return the targets of the links that are marked `rel=nofollow`."""
        return set(self._addresses("a[href][rel~=nofollow i]"))

    @cached_property
    def buying(self) -> set[str]:
        """Return the URLs that contain a digit and are linked only by text such as "Buy now".

        Such a link may put the item in a cart, so a whole-site crawl is wary of it. A URL without a
        digit identifies no item, and is probably the shop's entrance.
        """
        buy, base = self._page.lexicon["buy"], self._page.locale.base_url
        pre_order = self._page.lexicon["pre_order"]
        buying, other = set[str](), set[str]()
        for node in self._page.tree.css("a[href]"):
            label = node.text(strip=True)
            if not label and (image := node.css_first("img[alt]")):
                label = image.attrs.get("alt") or ""
            # "Pre-order" and "Place bid" do not count, so links with those words are kept.
            is_buying = buy.match(label.lower()) and not pre_order.match(label.lower())
            (buying if is_buying else other).add(node.attrs.get("href") or "")
        urls = {(resolve_url(href, base) or "").partition("#")[0] for href in buying - other}
        # The digit must come after the host.
        return {url for url in urls if any(map(str.isdigit, url.split("/", 3)[-1]))}

    @cached_property
    def canonical(self) -> str | None:
        """Return the page's canonical address, if it declares one."""
        return next(iter(self._addresses("link[href][rel~=canonical i]")), None)

    @cached_property
    def feeds(self) -> list[str]:
        """Return the RSS and Atom feeds that the page declares."""
        return self._addresses("link[href][rel~=alternate i]:is([type*=rss], [type*=atom])")

    @cached_property
    def translations(self) -> list[str]:
        """Return the targets of the links that have an `hreflang`."""
        return self._addresses("link[href][hreflang], a[href][hreflang]")

    def _addresses(self, selector: str) -> list[str]:
        base = self._page.locale.base_url
        hrefs = dict.fromkeys(
            node.attrs.get("href") or "" for node in self._page.tree.css(selector)
        )
        urls = (resolve_url(href, base) or "" for href in hrefs)
        web = (url.partition("#")[0] for url in urls if url.startswith(("http://", "https://")))
        return list(dict.fromkeys(web))
