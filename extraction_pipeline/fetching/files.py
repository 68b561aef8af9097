"""Read pages from saved files, compressed downloads and WARC files."""

import email
import email.policy
import gzip
import io
import re
import zlib
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from email.message import Message
from pathlib import Path
from typing import Any

import zstandard

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.fetching import limits
from extraction_pipeline.fetching.pages import DATA_SUFFIXES, REDIRECTS, HttpResponse, PageError
from extraction_pipeline.fetching.targets import web_address
from extraction_pipeline.page import Page
from extraction_pipeline.page.formats.excel import is_workbook

# Recognize data files that come gzipped, or under a media type that does not describe them.
# --------------------------------------------------------------------------------------------------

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


# Read pages that were saved as files.
# --------------------------------------------------------------------------------------------------

MEDIA_TYPES = {".md": "text/markdown", ".markdown": "text/markdown", ".txt": "text/plain"}
MEDIA_TYPES |= dict.fromkeys((*DATA_SUFFIXES, ".pdf", ".xlsx"), "text/plain")
SINGLE_FILE_SUFFIXES = (".mhtml", ".mht")
# Browsers note a saved page's address at its top.
SAVED_FROM = re.compile(rb"<!--\s*saved from url=\(\d+\)(https?://\S+?)\s*-->")
# File signatures: ZIP, old Office, PNG, JPEG, Safari's web archive and RTF.
NOT_TEXT = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x89PNG", b"\xff\xd8\xff", b"bplist", b"{\\rtf")


def read_saved(path: Path | None) -> HttpResponse:
    """Read a saved file as a reply, with its original address if it gives one. Raises PageError."""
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
        return _unpack(body)
    note = SAVED_FROM.search(body, 0, 4096)
    address = web_address(note[1].decode(errors="replace")) if note else None
    return HttpResponse(address or "", 0, body, MEDIA_TYPES.get(suffix, "text/html"))


def _unpack(body: bytes) -> HttpResponse:
    """Take the HTML page out of an MHTML file."""
    for part in email.message_from_bytes(body, policy=email.policy.default).walk():
        content = part.get_payload(decode=True)
        if part.get_content_type() == "text/html" and isinstance(content, bytes):
            address = web_address(str(part.get("content-location", ""))) or ""
            return HttpResponse(address, 0, content, encoding=part.get_content_charset())
    raise PageError("failed", "holds no HTML page; save it again")


# Read the HTTP responses in a WARC file.
# --------------------------------------------------------------------------------------------------

READABLE_ENCODINGS = ("", "identity", "gzip", "deflate")


@dataclass
class Capture:
    """Hold one response from a WARC file, with its address and time."""

    address: str
    at: datetime
    reply: HttpResponse | PageError  # a redirect's reply has the address that it leads to
    payload: str = ""  # the WARC's own digest of the body
    revisits: str = ""  # the address of an earlier capture, whose body this one shares


def is_warc(path: Path) -> bool:
    """Return True if a file is named as a WARC file, gzipped or not."""
    return path.name.lower().endswith((".warc", ".warc.gz"))


def read_warc(path: Path, is_wanted: Callable[[str], bool]) -> Iterator[Capture]:
    """Yield the responses for the wanted addresses. Raise PipelineError if the file is damaged."""
    from warcio.archiveiterator import ArchiveIterator
    from warcio.exceptions import ArchiveLoadFailed

    try:
        with path.open("rb") as stream:
            for record in ArchiveIterator(stream):
                address = web_address(record.rec_headers.get_header("WARC-Target-URI", ""))
                is_response = record.rec_type == "revisit" or (
                    record.rec_type == "response" and record.http_headers
                )
                if is_response and address and is_wanted(address):
                    yield _capture(record, address)
    except OSError as error:
        raise PipelineError(f"Cannot read {path}: {error.strerror}.") from None
    except (ArchiveLoadFailed, ValueError, EOFError, zlib.error) as error:
        why = " ".join(str(error).split())[:120]
        raise PipelineError(f"{path} is not a whole WARC file ({why}). Export it again.") from None


def _capture(record: Any, address: str) -> Capture:
    header = record.rec_headers.get_header
    at = datetime.fromisoformat(header("WARC-Date", ""))
    reply: HttpResponse | PageError
    try:
        # A revisit record may leave the headers out too.
        reply = _reply(record, address) if record.http_headers else HttpResponse(address, 200, b"")
    except PageError as error:
        reply = error
    at = at.replace(tzinfo=at.tzinfo or UTC)
    payload = header("WARC-Payload-Digest", "")
    if record.rec_type != "revisit":
        return Capture(address, at, reply, payload)
    original = web_address(header("WARC-Refers-To-Target-URI", "")) or address
    # After a 304, the digest is of an empty body or is left out.
    is_unmodified = header("WARC-Profile", "").endswith("server-not-modified")
    return Capture(address, at, reply, "" if is_unmodified else payload, original)


def _reply(record: Any, address: str) -> HttpResponse:
    header = record.http_headers.get_header
    status = int(record.http_headers.get_statuscode())
    if status in REDIRECTS:
        return HttpResponse(web_address(header("Location", ""), address) or address, status, b"")
    stream = record.content_stream()
    encoding = header("Content-Encoding", "").lower()
    body = stream.read(limits.MAX_PAGE_BYTES + 1)
    limits.check_size(len(body))
    record.raw_stream.read()
    if record.rec_headers.get_header("WARC-Truncated") or record.raw_stream.limit:
        raise PageError("failed", "is cut off in the WARC file")
    if body and encoding not in READABLE_ENCODINGS and not getattr(stream, "decompressor", None):
        body = _decompress(body, encoding)
    declared = Message()
    declared["content-type"] = header("Content-Type", "text/html")
    return HttpResponse(
        address, status, body, declared.get_content_type(), declared.get_content_charset()
    )


def _decompress(packed: bytes, encoding: str) -> bytes:
    """Decompress Brotli or Zstandard within the size limit, which warcio would not enforce."""
    import brotli

    most = limits.MAX_PAGE_BYTES + 1
    try:
        if encoding == "br":
            stream = brotli.Decompressor()
            body: bytes = stream.process(packed, output_buffer_limit=most)
            limits.check_size(len(body))
            if not stream.is_finished():
                raise PageError("failed", "is cut off in the WARC file")
            return body
        if encoding == "zstd":
            body = zstandard.ZstdDecompressor().stream_reader(packed).read(most)
            limits.check_size(len(body))
            return body
    except (brotli.error, zstandard.ZstdError):
        # Some recorders store the decoded body, and keep the header.
        if packed.removeprefix(BOM_UTF8).lstrip().startswith((b"<", b"{", b"[")):
            return packed
    raise PageError("refused", f"is compressed with {encoding}, and cannot be read")
