"""Read the HTTP responses in a WARC file, for `import`.

WARC is the format in which web archives and `wget --warc-file` save a crawl. A *revisit* record
has no body of its own, and refers to an earlier capture with the same content.
"""

import zlib
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from email.message import Message
from pathlib import Path
from typing import Any

import zstandard

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.fetching import limits
from extraction_pipeline.fetching.pages import REDIRECTS, HttpResponse, PageError
from extraction_pipeline.fetching.targets import web_address

READABLE_ENCODINGS = ("", "identity", "gzip", "deflate")  # those that warcio always undoes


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
    # Read to the record's end. `limit` is then the number of its declared bytes that are missing.
    record.raw_stream.read()
    if record.rec_headers.get_header("WARC-Truncated") or record.raw_stream.limit:
        raise PageError("failed", "is cut off in the WARC file")
    # The stream has a `decompressor` if warcio has undone the encoding itself.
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
