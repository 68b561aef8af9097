"""The HTTP responses in a WARC file."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from email.message import Message
from pathlib import Path
from typing import Any

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.fetching import limits
from extraction_pipeline.fetching.pages import PageError
from extraction_pipeline.fetching.responses import REDIRECTS, HttpResponse
from extraction_pipeline.fetching.targets import web_address

READABLE_ENCODINGS = ("", "identity", "gzip", "deflate")


@dataclass
class Capture:
    address: str
    at: datetime
    reply: HttpResponse | PageError  # a redirect's reply has the address that it leads to
    payload: str = ""  # the WARC's own digest of the body
    is_revisit: bool = False  # the body is that of an earlier capture with this payload


def is_warc(path: Path) -> bool:
    return path.name.lower().endswith((".warc", ".warc.gz"))


def read_warc(path: Path, is_wanted: Callable[[str], bool]) -> Iterator[Capture]:
    """Raises PipelineError if the file is damaged."""
    from warcio.archiveiterator import ArchiveIterator
    from warcio.exceptions import ArchiveLoadFailed

    try:
        with path.open("rb") as stream:
            for record in ArchiveIterator(stream):
                address = web_address(record.rec_headers.get_header("WARC-Target-URI", ""))
                is_response = record.rec_type in ("response", "revisit") and record.http_headers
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
        reply = _reply(record, address)
    except PageError as error:
        reply = error
    at = at.replace(tzinfo=at.tzinfo or UTC)
    return Capture(
        address, at, reply, header("WARC-Payload-Digest", ""), record.rec_type == "revisit"
    )


def _reply(record: Any, address: str) -> HttpResponse:
    header = record.http_headers.get_header
    status = int(record.http_headers.get_statuscode())
    if status in REDIRECTS:
        return HttpResponse(web_address(header("Location", ""), address) or address, status, b"")
    stream = record.content_stream()
    encoding = header("Content-Encoding", "").lower()
    if encoding not in READABLE_ENCODINGS and getattr(stream, "decompressor", None) is None:
        raise PageError("refused", f"is compressed with {encoding}, which cannot be read")
    body = stream.read(limits.MAX_PAGE_BYTES + 1)
    limits.check_size(len(body))
    record.raw_stream.read()
    if record.rec_headers.get_header("WARC-Truncated") or record.raw_stream.limit:
        raise PageError("failed", "is cut off in the WARC file")
    declared = Message()
    declared["content-type"] = header("Content-Type", "text/html")
    return HttpResponse(
        address, status, body, declared.get_content_type(), declared.get_content_charset()
    )
