"""Recognizes data files that come gzipped, or under a media type that does not describe them."""

import gzip
import io
import re
import zlib
from dataclasses import replace

from extraction_pipeline.fetching import limits
from extraction_pipeline.fetching.pages import PageError
from extraction_pipeline.fetching.pages_responses import HttpResponse
from extraction_pipeline.page import Page

GZIP = b"\x1f\x8b"
_KNOWN_TYPE = re.compile(r"^text/|json|csv|html|[/+]xml$|^$")
_PAGE_OR_FEED = re.compile(rb"<(?:\w+:)?(?:html|rss|feed|RDF)\b")


def gunzip(body: bytes, limit: int) -> bytes:
    """Return a body without its gzip packing, if it has any. Raises PageError."""
    if not body.startswith(GZIP):
        return body
    try:
        body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(limit + 1)
    except (OSError, EOFError, zlib.error):
        raise PageError("failed", "is a damaged gzip file") from None
    limits.check_size(len(body), limit)
    return body


def unpack_response(reply: HttpResponse) -> HttpResponse:
    """Unpack a reply, and give it the media type that its content shows. Raises PageError."""
    body = gunzip(reply.body, limits.MAX_PAGE_BYTES)
    if body is reply.body and _KNOWN_TYPE.search(reply.media_type):
        return reply
    found = Page(body, reply.address.removesuffix(".gz"), kind="text").format
    is_binary = found == "csv" and b"\0\0" in body[:4096]
    if found == "text" or is_binary:
        return replace(reply, body=body)
    return replace(reply, body=body, media_type="text/plain")


def is_plain_xml(reply: HttpResponse) -> bool:
    """Return True for XML that is neither a feed nor a web page, as an API's reply is."""
    if reply.status != 200 or reply.media_type not in ("application/xml", "text/xml"):
        return False
    return not _PAGE_OR_FEED.search(reply.body, 0, 4096)
