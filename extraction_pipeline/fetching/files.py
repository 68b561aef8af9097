"""Turn a file into a response that can be archived, whether it was downloaded or saved on disk.

The fetcher calls `read_saved` for a path under a source's `urls`, and `unpack_response` for each
download. Both undo gzip, and neither trusts the file's name or media type to say what it holds.
"""

import email
import email.policy
import gzip
import io
import re
import zlib
from dataclasses import replace
from pathlib import Path

from extraction_pipeline.fetching import limits
from extraction_pipeline.fetching.pages import DATA_SUFFIXES, HttpResponse, PageError
from extraction_pipeline.fetching.targets import web_address
from extraction_pipeline.page import Page
from extraction_pipeline.page.formats.excel import is_workbook

GZIP = b"\x1f\x8b"
# Media types that need no look at the content, unlike "application/octet-stream".
_KNOWN_TYPE = re.compile(r"^text/|json|csv|html|[/+]xml$|^$")
_PAGE_OR_FEED = re.compile(rb"<(?:\w+:)?(?:html|rss|feed|RDF)\b")

MEDIA_TYPES = {".md": "text/markdown", ".markdown": "text/markdown", ".txt": "text/plain"}
# Data files are called "text/plain", even binary ones. That only keeps them from being parsed as
# HTML, since `Page.format` detects their real format from the content.
MEDIA_TYPES |= dict.fromkeys((*DATA_SUFFIXES, ".pdf", ".xlsx"), "text/plain")
SINGLE_FILE_SUFFIXES = (".mhtml", ".mht")
# Browsers note a saved page's address at its top: <!-- saved from url=(0021)https://… -->
SAVED_FROM = re.compile(rb"<!--\s*saved from url=\(\d+\)(https?://\S+?)\s*-->")
# File signatures: ZIP, old Office, PNG, JPEG, Safari's web archive and RTF.
NOT_TEXT = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x89PNG", b"\xff\xd8\xff", b"bplist", b"{\\rtf")


def read_saved(path: Path | None) -> HttpResponse:
    """Read a saved file as a reply, with its original address if it gives one. Raises PageError.

    `path` is None if no file matched the source's entry. The reply's status is 0, as for any file.
    """
    if path is None:
        raise PageError(
            "failed",
            "no such file beside the source file or in the data folder; "
            "if it is a web page, start it with https://",
        )
    try:
        limits.check_size(path.stat().st_size)
        body = path.read_bytes()
    except OSError as error:
        raise PageError("failed", f"cannot be read: {error.strerror}") from None
    body = gunzip(body, limits.MAX_PAGE_BYTES)
    if body.startswith(NOT_TEXT) and not is_workbook(body):
        raise PageError(
            "refused", "is not HTML, JSON, a PDF, .xlsx or text; save it as HTML, .xlsx or CSV"
        )
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in SINGLE_FILE_SUFFIXES:
        return _page_in_mhtml(body)
    note = SAVED_FROM.search(body, 0, 4096)
    address = web_address(note[1].decode(errors="replace")) if note else None
    return HttpResponse(address or "", 0, body, MEDIA_TYPES.get(suffix, "text/html"))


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
    # `gunzip` returns the same object if the body was not packed.
    if body is reply.body and _KNOWN_TYPE.search(reply.media_type):
        return reply
    found = Page(body, reply.address.removesuffix(".gz"), kind="text").format
    is_binary = found == "csv" and b"\0\0" in body[:4096]
    # If no format is recognized, keep the declared type. Binary data can look like CSV by chance.
    if found == "text" or is_binary:
        return replace(reply, body=body)
    return replace(reply, body=body, media_type="text/plain")


def is_plain_xml(reply: HttpResponse) -> bool:
    """Return True for XML that is neither a feed nor a web page, as an API's reply is."""
    if reply.status != 200 or reply.media_type not in ("application/xml", "text/xml"):
        return False
    return not _PAGE_OR_FEED.search(reply.body, 0, 4096)


def _page_in_mhtml(body: bytes) -> HttpResponse:
    """Take the HTML page out of an MHTML file."""
    for part in email.message_from_bytes(body, policy=email.policy.default).walk():
        content = part.get_payload(decode=True)
        if part.get_content_type() == "text/html" and isinstance(content, bytes):
            address = web_address(str(part.get("content-location", ""))) or ""
            return HttpResponse(address, 0, content, encoding=part.get_content_charset())
    raise PageError("failed", "holds no HTML page; save it again")
