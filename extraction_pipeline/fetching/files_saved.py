"""Reads pages that were saved as files."""

import email
import email.policy
import re
from pathlib import Path

from extraction_pipeline.fetching import limits
from extraction_pipeline.fetching.files_downloads import gunzip
from extraction_pipeline.fetching.pages import PageError
from extraction_pipeline.fetching.pages_responses import DATA_SUFFIXES, HttpResponse
from extraction_pipeline.fetching.targets import web_address
from extraction_pipeline.page.formats.excel import is_workbook

MEDIA_TYPES = {".md": "text/markdown", ".markdown": "text/markdown", ".txt": "text/plain"}
MEDIA_TYPES |= dict.fromkeys((*DATA_SUFFIXES, ".pdf", ".xlsx"), "text/plain")
SINGLE_FILE_SUFFIXES = (".mhtml", ".mht")
# Browsers note a saved page's address at its top.
SAVED_FROM = re.compile(rb"<!--\s*saved from url=\(\d+\)(https?://\S+?)\s*-->")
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
