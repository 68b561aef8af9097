"""Read sitemaps and sitemap indexes: XML, RSS, Atom or text, gzipped or not."""

import asyncio
import io
import re
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from lxml import etree

from extraction_pipeline.common.values import clean_url
from extraction_pipeline.fetching import limits
from extraction_pipeline.fetching.files import gunzip
from extraction_pipeline.fetching.health import judge_status
from extraction_pipeline.fetching.http.client import HttpClient
from extraction_pipeline.fetching.pages import PageError
from extraction_pipeline.fetching.targets import WEB, PageRequest, web_address

ROOTS = ("urlset", "sitemapindex", "rss", "feed", "RDF")
ENTRIES = ("{*}url", "{*}sitemap", "{*}item", "{*}entry")


class SitemapEntry(NamedTuple):
    """Hold one address from a sitemap, which is a page or a further sitemap."""

    address: str
    lastmod: datetime | None = None
    is_sitemap: bool = False


async def sitemap_targets(
    client: HttpClient,
    listed: list[PageRequest],
    pattern: str | None,
    report: Callable[[str], None],
) -> AsyncIterator[PageRequest]:
    """Yield the pages that the sitemaps list, and call `report` if some may be missing.

    `pattern` is a regular expression that a page's address must contain, if it is given.
    """
    waiting = deque(listed)
    seen = {target.address for target in listed}
    matched = False
    wanted = re.compile(pattern or "")
    while waiting:
        sitemap = waiting.popleft()
        try:
            entries, private = await _read(client, sitemap)
        except PageError as error:
            report(f"The sitemap {sitemap.url}: {error}")
            matched = True  # so that "no page" is not reported as well
            continue
        for link, lastmod, is_sitemap in entries:
            shown = client.access.secrets.hide(clean_url(link))
            # `shown` is stored and `link` is requested. A page may be on a private IP address only
            # if its sitemap was.
            target = PageRequest(shown, link, "sitemap", may_be_private=private, lastmod=lastmod)
            if not is_sitemap and wanted.search(link):
                matched = True
                yield target
            elif is_sitemap and link not in seen:
                if len(seen) >= limits.MAX_SITEMAPS:
                    report(f"More than the limit of {limits.MAX_SITEMAPS:,} sitemaps; list fewer")
                    return
                seen.add(link)
                waiting.append(target)
    if not matched:
        report("The sitemaps list no page" + (" that matches `url_pattern`" if pattern else ""))


async def _read(client: HttpClient, sitemap: PageRequest) -> tuple[list[SitemapEntry], bool]:
    """Fetch a sitemap, and return its entries and whether its host is private."""
    if not sitemap.address:
        raise PageError("failed", "is not an http(s) address; put files under `url_lists`")
    reply = await client.get(
        sitemap.address, may_be_private=sitemap.may_be_private, limit=limits.MAX_SITEMAP_BYTES
    )
    if verdict := judge_status(reply.status):
        raise PageError(*verdict)
    return await asyncio.to_thread(parse_sitemap, reply.body, reply.address), reply.private


def parse_sitemap(body: bytes, base: str) -> list[SitemapEntry]:
    """Return a sitemap's http(s) entries, the last changed first. Raises PageError."""
    body = gunzip(body, limits.MAX_SITEMAP_BYTES)
    body = body.removeprefix(b"\xef\xbb\xbf").lstrip()  # UTF-8's byte order mark
    # A text sitemap is one address a line, so it starts with "http://" or "https://".
    if body[:8].decode("latin-1").lower().startswith(WEB):
        entries = [SitemapEntry(link) for link in body.decode(errors="replace").split()]
    else:
        entries = list(_parse_xml(body))
    entries.sort(key=lambda entry: -entry.lastmod.timestamp() if entry.lastmod else 0)
    return [
        entry._replace(address=address)
        for entry in entries
        if entry.address and (address := web_address(entry.address, base))
    ]


def _parse_xml(body: bytes) -> Iterator[SitemapEntry]:
    not_a_sitemap = PageError("failed", "is a web page or other document, not a sitemap")
    # No sitemap has a doctype, and it is where entity bombs are declared.
    if b"<!doctype" in body[:1024].lower().partition(b"<![cdata[")[0]:
        raise not_a_sitemap
    events = etree.iterparse(io.BytesIO(body), tag=ENTRIES, resolve_entities=False)
    try:
        for _, element in events:
            yield _entry(element)
            element.clear()
    except etree.XMLSyntaxError as error:
        raise PageError("failed", f"is not a well-formed sitemap ({error.msg})") from None
    if etree.QName(events.root).localname not in ROOTS:
        raise not_a_sitemap


def _entry(element: Any) -> SitemapEntry:
    """Read a sitemap's <url> or <sitemap>, an RSS <item> or an Atom <entry>."""
    pages = (link for link in element.iterfind("{*}link") if link.get("rel") in (None, "alternate"))
    links = (link.text or link.get("href") for link in pages)
    address = element.findtext("{*}loc") or next(filter(None, links), "")
    # Ignore an RSS item's `pubDate`: it does not change when the page does.
    changed = element.findtext("{*}lastmod") or element.findtext("{*}updated") or ""
    return SitemapEntry(address.strip(), _moment(changed.strip()), element.tag.endswith("sitemap"))


def _moment(text: str) -> datetime | None:
    """Parse a `lastmod` as the latest time that it can mean in any time zone."""
    try:
        moment = datetime.fromisoformat(text)
        if moment.tzinfo:
            return moment
        # Add 12 hours for the westernmost time zone, and 24 more if only the day is given.
        return moment.replace(tzinfo=UTC) + timedelta(hours=12 if ":" in text else 36)
    except (ValueError, OverflowError):
        return None
