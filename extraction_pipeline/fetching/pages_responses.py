"""What a server, a browser or a file gave for one address."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import urlsplit

from extraction_pipeline.fetching.pages import PageError
from extraction_pipeline.page import Kind

REDIRECTS = frozenset({301, 302, 303, 307, 308})
DATA_TYPE = re.compile(r"^text/|json|csv")
DATA_SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv")


class ApiCall(NamedTuple):
    """Hold a request that a page's script made, with the JSON that it got."""

    address: str
    body: str | None  # if it was POSTed
    reply: bytes


@dataclass(slots=True)
class HttpResponse:
    """Hold a reply's status, its body and the headers that a crawl uses."""

    address: str  # after redirects; it may hold secrets
    status: int
    body: bytes
    media_type: str = "text/html"
    encoding: str | None = None
    etag: str = ""
    last_modified: str = ""
    has_length: bool = True  # so that a body that breaks off is noticed
    retry_after: str = ""
    next_link: str = ""  # from the Link header, or where the browser's click for more led
    total: int | None = None  # of the records on all pages, by a header
    page_count: int | None = None  # by a header
    private: bool = False  # from a private address, so it may link to others
    rendered: bool = False
    lost: str = ""  # how a request failed that the page made for its data
    cut_short: str = ""  # why scrolling or clicking for more did not reach the end
    has_grown: bool = False  # by scrolling or clicking for more
    calls: Sequence[ApiCall] = ()

    @property
    def is_page(self) -> bool:
        """Return True for HTML, Markdown or plain text, but not for scripts or images."""
        return self.media_type.endswith(("html", "xhtml+xml", "markdown", "/plain"))

    @property
    def kind(self) -> Kind:
        """Return how the body is to be parsed. Raise PageError for a type that we cannot read."""
        if not self.media_type or self.media_type.endswith(("html", "/xml", "+xml")):
            return "html"
        if self.media_type.endswith("markdown") or urlsplit(self.address).path.endswith(".md"):
            return "markdown"
        is_named = urlsplit(self.address).path.lower().endswith(DATA_SUFFIXES)
        if is_named or DATA_TYPE.search(self.media_type) or self.body.startswith(b"%PDF-"):
            return "text"
        raise PageError("refused", f"is {self.media_type}, not HTML, JSON, a feed, a PDF or text")
