"""Build the requests for the pages that a source lists, with their placeholders filled in.

The entry `https://shop.example/list?page={page}&key=${KEY}` becomes a `PageRequest` for page 1. Its
`address` has the key's value and is only sent. Its `url` keeps `${KEY}`, and is stored and shown.
"""

import json
import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple
from urllib.parse import quote, quote_plus

from extraction_pipeline.common.values import clean_url, resolve_url
from extraction_pipeline.errors import SourceError
from extraction_pipeline.fetching.secrets import Secrets, without_userinfo
from extraction_pipeline.fetching.url_lists import read_list_of
from extraction_pipeline.sources import Role, Source, expand_secrets, find_files
from extraction_pipeline.sources.options import Pagination
from extraction_pipeline.sources.secrets import SECRET

# ${NAME}, {page}, {cursor}, or a quoted "{cursor}", which in JSON becomes null on the first page.
SLOT = re.compile(rf'{SECRET.pattern}|"\{{cursor\}}"|\{{(?:page|cursor)\}}')
# The lookbehind in these three leaves alone a variable of the same name, such as ${date}.
DATE = re.compile(r"(?<!\$)\{date\}")
PAGE_NUMBER = re.compile(r"(?<!\$)\{page\}")
CURSOR = re.compile(r"(?<!\$)\{cursor\}")
CURSOR_PARAMETER = re.compile(r"(?<=[?&])[^?&=]+=\{cursor\}&?")  # "after={cursor}&"
WEB = ("http://", "https://")

# How the crawl reached a page. A "guess" is a next page that nothing links to, so it may be past
# the listing's end. A "remembered" page has no link either, but the last visit had it.
Via = Literal["list", "sitemap", "next", "guess", "remembered", "link", "example"]


class RequestBody(NamedTuple):
    """Hold the bytes to POST and their media type."""

    content: bytes
    media_type: str


@dataclass(slots=True)
class PageRequest:
    """Describe a page to fetch, and how the crawl came to it."""

    url: str  # as stored and shown
    address: str = ""  # as requested, with its secrets; empty for a saved file
    via: Via = "list"
    role: Role = "main"
    may_be_private: bool = True  # it may resolve to a private IP address
    path: Path | None = None  # of a saved file that exists
    template: str = ""  # the listed URL, if it or the body has {page} or {cursor}
    listing: int = 0  # the number of its listing, by which a visit's pages are sorted
    position: int = 0  # among the pages of its listing; 0 for the first
    body: RequestBody | None = None  # to POST
    loads_more: bool = False  # have the browser click "load more" or scroll
    lastmod: datetime | None = None  # as its sitemap gives it
    past_caches: bool = False  # bypass HTTP caches and the archived copy

    @property
    def identity(self) -> str:
        """Return a key that ignores the tracking and session parts of the address."""
        if self.body:
            return f"{clean_url(self.address)} {self.body.content!r}"
        return clean_url(self.address) if self.address else str(self.path or self.url)

    def in_shard(self, shard: tuple[int, int]) -> bool:
        """Return True if this page belongs to the shard, given as (index, count)."""
        index, count = shard
        return count == 1 or zlib.crc32(self.url.encode()) % count == index


def web_address(link: str, base: str = "") -> str | None:
    """Return a link as a browser would request it, or None if it is not http(s)."""
    address = resolve_url(link, base or link)
    return address if address and address.startswith(WEB) else None


def listed_targets(source: Source, day: date) -> list[PageRequest]:
    """Return the requests for a source's `urls` and `url_lists`."""
    targets = [
        target for entry in source.options.urls for target in expand_entry(source, entry, day)
    ]
    for entry in source.options.url_lists:
        found = find_files(source, entry)
        if not found:
            raise SourceError(f"{source.path}: the URL list {entry} does not exist. Mend its path.")
        # A list may come from anyone, so nothing in it is filled from the environment.
        body = request_body(source.options.fetch.body, page_number(source, 0), cursor=None)
        links = (link for _, path in found for link in read_list_of(source.options, path).links)
        targets += [PageRequest(without_userinfo(to.url), to.address, body=body) for to in links]
    return targets


def sitemap_files(source: Source, day: date) -> list[PageRequest]:
    """Return the requests for a source's `sitemaps`."""
    return [
        target for entry in source.options.sitemaps for target in expand_entry(source, entry, day)
    ]


def expand_entry(source: Source, entry: str, day: date) -> list[PageRequest]:
    """Return the requests for the page or files that one entry of a source file stands for."""
    entry = DATE.sub(day.isoformat(), entry.strip())
    if not expand_secrets(entry).lower().startswith(WEB):
        # It is a path or a pattern of saved files. If none matches, one request without a `path`
        # remains, and is reported as a failed page.
        files = find_files(source, expand_secrets(entry))
        hide = Secrets(texts=[entry], addresses=[]).hide
        return [PageRequest(hide(name), path=path) for name, path in files] or [PageRequest(entry)]
    body = source.options.fetch.body
    if is_numbered(source, entry) or CURSOR.search(f"{entry} {body}"):
        return [request_from_template(source, entry, position=0)]
    address = listed_address(source, entry)
    return [PageRequest(entry, address, body=request_body(body, number=0, cursor=None))]


def is_numbered(source: Source, template: str) -> bool:
    """Return True if the address or the source's request body has `{page}`."""
    return bool(PAGE_NUMBER.search(f"{template} {source.options.fetch.body}"))


def page_number(source: Source, position: int) -> int:
    """Return the site's number for the page at this position of a listing, counted from 0."""
    numbers = source.options.paginate or Pagination()
    return numbers.first + position * numbers.step


def is_numbered_past_last(source: Source, position: int) -> bool:
    """Return True if the page at this position lies beyond `paginate.last`."""
    last = source.options.paginate.last if source.options.paginate else None
    return last is not None and page_number(source, position) > last


def request_from_template(
    source: Source, template: str, position: int, listing: int = 0, cursor: str | None = None
) -> PageRequest:
    """Build the request for one page of a listing by filling in `{page}` and `{cursor}`."""
    number = page_number(source, position)
    url = PAGE_NUMBER.sub(str(number), template)
    # The first page has no cursor yet, so leave its parameter out.
    if cursor is None and CURSOR_PARAMETER.search(url):
        url = CURSOR_PARAMETER.sub("", url).rstrip("?&")
    url = CURSOR.sub(quote(cursor or "", safe=""), url)
    via: Via = "list"
    if cursor:
        via = "next"  # the page before it gave the cursor
    elif position:
        via = "guess"  # we only counted on from the page before it
    return PageRequest(
        # Pages that differ only in the body need names of their own.
        f"{url}#page-{position + 1}" if position and url == template else url,
        listed_address(source, url),
        via=via,
        body=request_body(source.options.fetch.body, number, cursor),
        template=template,
        listing=listing,
        position=position,
    )


def listed_address(source: Source, entry: str) -> str:
    """Return the address to request for a listed URL, with its secrets filled in."""
    base, mark, query = entry.partition("?")
    # In a query, a secret's "#" would end the address, and the rest would be sent nowhere.
    filled = SECRET.sub(lambda name: expand_secrets(name[0]).replace("#", "%23"), query)
    if not (address := web_address(expand_secrets(base) + mark + filled)):
        raise SourceError(f"{source.path}: {entry} is not a valid address. Mend or remove it.")
    return address


def request_body(declared: Any, number: int, cursor: str | None) -> RequestBody | None:
    """Fill a page number, a cursor and secrets into a declared body, as JSON or a form."""
    if declared is None:
        return None
    if not isinstance(declared, str):
        text = json.dumps(_fill_json(declared, number, cursor))
    elif declared.lstrip().startswith(("{", "[")):
        # The body is JSON text, so escape each value as a JSON string, without its quotes.
        text = _fill_text(declared, number, cursor, lambda value: json.dumps(value)[1:-1])
    else:
        form = _fill_text(declared, number, cursor, quote_plus)
        return RequestBody(form.encode(), "application/x-www-form-urlencoded")
    return RequestBody(text.encode(), "application/json")


def _fill_json(value: Any, number: int, cursor: str | None) -> Any:
    """Fill the placeholders in a JSON value. A value that is only a placeholder gets its type."""
    match value:
        case "{page}":
            return number
        case "{cursor}":
            return cursor
        case str():
            return _fill_text(value, number, cursor, str)
        case list():
            return [_fill_json(each, number, cursor) for each in value]
        case dict():
            return {key: _fill_json(each, number, cursor) for key, each in value.items()}
    return value


def _fill_text(text: str, number: int, cursor: str | None, escape: Callable[[str], str]) -> str:
    """Fill placeholders in one pass, so that a cursor is never taken for a secret's name."""

    def value(slot: re.Match[str]) -> str:
        if slot[0] == '"{cursor}"':
            return json.dumps(cursor)
        known = {"{page}": str(number), "{cursor}": cursor or ""}
        return escape(known[slot[0]] if slot[0] in known else expand_secrets(slot[0]))

    return SLOT.sub(value, text)
