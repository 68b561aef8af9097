"""Define the types that fetching hands on: a reply, a fetched page, and the manifest of a crawl.

An `HttpResponse` lives only until its body is archived. The `FetchedPage` that remains says how the
request went and where the body is, and `open_page` loads it again. A `Crawl` lists them all for one
visit. A page's role is "main" if it is a listed page, and "detail" if a record links to it.

A page that differs little from its last copy is not stored again. Its entry holds a small zstd
delta from that copy, or only its new tokens (see `tokens.py`).
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple, Protocol
from urllib.parse import urlsplit

import zstandard
from msgspec import Struct, field

from extraction_pipeline.common.archive import Archive
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.fetching.tokens import Tokens, with_tokens
from extraction_pipeline.page import Kind, Page
from extraction_pipeline.sources import Role, Source

MAX_DELTA_BYTES = 4096  # small, since deltas are kept in the crawl's manifest, in memory


def small_delta(base: bytes, body: bytes) -> bytes:
    """Return the delta that turns `base` into `body`, or nothing if that is not much smaller."""
    delta = _delta(base, body)
    # A copy, since the compressor's result keeps a buffer of the whole page's size.
    return bytes(memoryview(delta)) if len(delta) <= min(MAX_DELTA_BYTES, len(body) // 8) else b""


def apply_delta(base: bytes, delta: bytes) -> bytes:
    """Rebuild a page's body from its base and its delta, which may be empty."""
    return zstandard.ZstdDecompressor(_dictionary(base)).decompress(delta) if delta else base


def _delta(base: bytes, body: bytes) -> bytes:
    # The window must reach back over both pages, and the hash table must index all of the base.
    # Both sizes are powers of two, given by their exponent. zstd's smallest window is 2**10.
    window = max(10, (len(base) + len(body)).bit_length())
    parameters = zstandard.ZstdCompressionParameters.from_level(
        1, window_log=window, hash_log=max(12, window - 4), write_checksum=1
    )
    compressor = zstandard.ZstdCompressor(
        dict_data=_dictionary(base), compression_params=parameters
    )
    return compressor.compress(body)


def _dictionary(base: bytes) -> zstandard.ZstdCompressionDict:
    return zstandard.ZstdCompressionDict(base, dict_type=zstandard.DICT_TYPE_RAWCONTENT)


Outcome = Literal[
    "ok",
    "gone",  # 404 or 410
    "blocked",  # a robot check, a consent wall, 403 or 429
    "login",  # a sign-in wall
    "soft_404",  # "not found" under status 200, or a redirect to the home page
    "deferred",  # the host asked for a longer pause than a visit waits
    "refused",  # by us: robots.txt, a limit or the address guard
    "failed",
]
Verdict = tuple[Outcome, str]
Progress = Callable[[int, int], None]  # pages done, and pages known so far
# Says whether a page shows the source's data, or None if nothing is learned yet.
DataTest = Callable[[Page, Role], bool | None]


class FetchedPage(Struct, omit_defaults=True, gc=False):
    """Record how fetching one page went, and where its body is in the archive."""

    url: str  # as listed or linked
    role: Role = "main"
    outcome: Outcome = "ok"
    reason: str = ""  # a message that explains the outcome
    digest: str = ""  # of the body; empty when none arrived
    final_url: str = ""  # after redirects; empty when it is `url`
    kind: Kind = "html"
    encoding: str | None = None
    status: int = 0  # 0 for a file
    etag: str = ""  # the ETag header
    last_modified: str = ""  # the Last-Modified header, as text
    rendered: bool = False
    fetched_at: datetime | None = None
    example: bool = False  # fetched only to learn selectors from
    position: int = 0  # among the pages of its listing; 0 for the listed one
    ends: bool = False  # its last healthy copy had a </body> or </html>
    feed: bool = False  # an RSS or Atom feed, whose old entries drop out without being removed
    total: int | None = None  # on a listing's first page, the number of records to expect
    is_total_bare: bool = False  # it was stated as "24 results", which may count something else
    lastmod: datetime | None = None  # as its sitemap gave it
    base: str = ""  # the digest of the archived page that `delta` turns into this one
    delta: bytes = b""
    tokens: Tokens | None = None  # this copy's nonces and timestamps, to put into the archived body
    modified: datetime | None = None  # from the Last-Modified header
    older_since: datetime | None = None  # since when the server has served only an older copy
    from_sitemap: bool = False
    may_be_private: bool = False  # its request was allowed to reach a private IP address

    @property
    def stored(self) -> str:
        """Return the digest of the archived body that this page is read from."""
        return self.base or self.digest

    def body_from(self, stored: bytes) -> bytes:
        """Rebuild the page's exact bytes from the archived body."""
        body = apply_delta(stored, self.delta)
        return with_tokens(body, self.tokens) if self.tokens else body


class Crawl(Struct):
    """List a visit's pages, and say whether any may be missing."""

    pages: list[FetchedPage] = field(default_factory=list)
    complete: bool = True
    problems: list[str] = field(default_factory=list)  # why it is incomplete, and advice
    memory: dict[str, Any] = field(default_factory=dict)  # for the next visit
    # The menus and categories of a whole site, which lead to `pages` and hold no records.
    navigation: list[FetchedPage] = field(default_factory=list)
    # The URLs of item pages that were fetched again to confirm a removal, and were gone.
    gone: list[str] = field(default_factory=list)
    # The keys of the records that were in a list, but not when it was fetched again.
    seen_once: list[str] = field(default_factory=list)

    @property
    def fetched(self) -> list[FetchedPage]:
        """Return all pages, including those that only served for navigation."""
        return self.pages + self.navigation


class ItemSummary(NamedTuple):
    """Hold as much of a page's item as it takes to tell two items apart."""

    name: str
    price: str | None = None
    code: str | None = None
    # False if some field is missing. Then it is an item only if other pages with its URL pattern
    # are.
    is_whole: bool = True

    def agrees_with(self, other: "ItemSummary") -> bool:
        """Return True unless both show a price, or both a code, and those differ."""
        pairs = ((self.price, other.price), (self.code, other.code))
        return all(own == theirs for own, theirs in pairs if own and theirs)


class PageProbe(Protocol):
    """Let a crawl ask the extractors about a page. It is called from several threads."""

    def has_data(self, page: Page, role: Role) -> bool | None:
        """Return whether the page shows the source's data, or None if nothing is learned yet."""

    def values(self, page: Page, role: Role) -> set[str] | None:
        """Return what the readers get from a page, as texts to compare with another copy's."""

    def read_item(self, page: Page) -> ItemSummary | None:
        """Return the item that a page shows, or None for any other page of the site."""

    def links(self, page: Page) -> list[str]:
        """Return the detail pages that a listed page's records link to."""


class DetailPages(NamedTuple):
    """Say which detail pages a visit reuses, and which it fetches without a link."""

    kept: Mapping[str, FetchedPage] = {}  # earlier copies to reuse without a request
    further: Sequence[FetchedPage] = ()  # to fetch again, though no listed page links to them


class PageError(PipelineError):
    """Report that one page could not be fetched. The other pages go on."""

    def __init__(self, outcome: Outcome, reason: str) -> None:
        super().__init__(reason)
        self.outcome: Outcome = outcome


def open_page(page: FetchedPage, archive: Archive, source: Source) -> Page:
    """Load a fetched page from the archive."""
    return as_page(page, page.body_from(archive.get_page(page.stored)), source)


def as_page(page: FetchedPage, body: bytes, source: Source) -> Page:
    """Build a Page from a body, with its fetch record's address and the source's context."""
    fields = source.table.fields
    return Page(
        body,
        url=page.url,
        final_url=page.final_url or page.url,
        encoding=page.encoding,
        kind=page.kind,
        context=source.options.context,
        lexicon=source.table.lexicon,
        csv=source.options.csv,
        field_names=[*fields, *(spec.path for spec in fields.values() if spec.path)],
        fetched_at=page.fetched_at,
    )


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
    has_length: bool = True  # it had a Content-Length, so truncation would have been noticed
    retry_after: str = ""
    next_link: str = ""  # from the Link header, or where the browser's click for more led
    total: int | None = None  # of the records on all pages, by a header
    page_count: int | None = None  # by a header
    private: bool = False  # from a private address, so it may link to others
    rendered: bool = False
    # The remaining fields are set only for a page that the browser rendered.
    lost: str = ""  # the error, if one of the page's own data requests failed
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
