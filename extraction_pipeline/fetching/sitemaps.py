"""Sitemaps and sitemap indexes: XML or text, gzipped or not."""

import asyncio
import re
import zlib
from collections import deque
from collections.abc import AsyncIterator, Callable
from xml.parsers import expat

from extraction_pipeline.fetching import limits
from extraction_pipeline.fetching.client import Client
from extraction_pipeline.fetching.health import judge_status
from extraction_pipeline.fetching.pages import PageError
from extraction_pipeline.fetching.targets import WEB, PageRequest, web_address
from extraction_pipeline.values import clean_url


async def sitemap_targets(
    client: Client, listed: list[PageRequest], pattern: str | None, report: Callable[[str], None]
) -> AsyncIterator[PageRequest]:
    """The pages that the sitemaps list. Whatever may have hidden some is reported."""
    waiting, seen, matched = deque(listed), {target.address for target in listed}, False
    wanted = re.compile(pattern or "")
    while waiting:
        sitemap = waiting.popleft()
        try:
            is_index, links, private = await _read(client, sitemap)
        except PageError as error:
            report(f"The sitemap {sitemap.url}: {error}")
            matched = True  # one problem says it all
            continue
        for link in links:
            shown = client.access.secrets.hide(clean_url(link))
            target = PageRequest(shown, link, via="sitemap", may_be_private=private)
            if not is_index and wanted.search(link):
                matched = True
                yield target
            elif is_index and link not in seen:
                if len(seen) >= limits.MAX_SITEMAPS:
                    report(f"More than the limit of {limits.MAX_SITEMAPS:,} sitemaps; list fewer")
                    return
                seen.add(link)
                waiting.append(target)
    if not matched:
        report("The sitemaps list no page" + (" that matches `url_pattern`" if pattern else ""))


async def _read(client: Client, sitemap: PageRequest) -> tuple[bool, list[str], bool]:
    if not sitemap.address:
        raise PageError("failed", "is not an http(s) address; put files under `url_lists`")
    reply = await client.get(
        sitemap.address, may_be_private=sitemap.may_be_private, limit=limits.MAX_SITEMAP_BYTES
    )
    if verdict := judge_status(reply.status):
        raise PageError(*verdict)
    return *await asyncio.to_thread(parse_sitemap, reply.body, reply.address), reply.private


def parse_sitemap(body: bytes, base: str) -> tuple[bool, list[str]]:
    """Whether it is an index, and the http(s) addresses in it. Raises PageError."""
    body = _gunzip(body) if body.startswith(b"\x1f\x8b") else body
    body = body.removeprefix(b"\xef\xbb\xbf").lstrip()
    if body[:8].decode("latin-1").lower().startswith(WEB):
        is_index, links = False, body.decode(errors="replace").split()
    else:
        is_index, links = _parse_xml(body)
    return is_index, [address for link in links if link and (address := web_address(link, base))]


def _gunzip(packed: bytes) -> bytes:
    stream = zlib.decompressobj(wbits=31)
    try:
        body = stream.decompress(packed, limits.MAX_SITEMAP_BYTES + 1)
    except zlib.error:
        body = b""
    limits.check_size(len(body), limits.MAX_SITEMAP_BYTES)
    if not stream.eof:
        raise PageError("failed", "is a damaged gzip file")
    return body


def _parse_xml(body: bytes) -> tuple[bool, list[str]]:
    path: list[str] = []
    roots: list[str] = []
    links: list[list[str]] = []

    def is_at_link() -> bool:
        # Deeper `loc` elements are the addresses of images and videos.
        return len(path) == 3 and path[2] == "loc"

    def start(name: str, _attributes: object) -> None:
        path.append(name.rpartition(":")[2])
        if len(path) == 1:
            roots.append(path[0])
        if is_at_link():
            links.append([])

    def text(part: str) -> None:
        if is_at_link():
            links[-1].append(part)

    def refuse_doctype(*_: object) -> None:
        # No sitemap has one, and it is where entity bombs are declared.
        raise PageError("failed", "is a web page or other document, not a sitemap")

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: path.pop()
    parser.CharacterDataHandler = text
    parser.StartDoctypeDeclHandler = refuse_doctype
    try:
        parser.Parse(body, True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise PageError("failed", f"is not a well-formed sitemap ({error})") from None
    if roots[0] not in ("urlset", "sitemapindex"):
        refuse_doctype()
    return roots[0] == "sitemapindex", ["".join(parts).strip() for parts in links]
