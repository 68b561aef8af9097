"""Read an RSS or Atom feed, as entries with the field names of the article preset.

feedparser does the parsing. Each entry becomes a dict with `id`, `title`, `url`, `authors`,
`published` and so on, which a source's paths then read like JSON.
"""

import html
import io
import re
from collections import Counter
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any
from urllib.parse import quote

from extraction_pipeline.common.values import FIELD_TYPES, InvalidValue, Locale, resolve_url
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.page.formats.merchant import is_merchant_feed, read_merchant_products
from extraction_pipeline.page.formats.queries import markup_text
from extraction_pipeline.page.parsed_page import ParsedPage

MAX_ENTRIES = 50_000  # as many ordinary entries as fit the limit on a page's size

# The root element of a feed, after any XML declaration, comments and doctype.
FEED_START = re.compile(
    rb"(?:\s|<\?[^>]*>|<!--.*?-->|<!DOCTYPE\s+(?:rss|feed|rdf)[^>]*>)*+<(?:\w+:)?(?:rss|feed|RDF)\b",
    re.DOTALL,
)
_ENTRY = re.compile(rb"<(?:\w+:)?(?:item|entry)[\s/>]", re.IGNORECASE)
_FEED_END = re.compile(r"</(?:\w+:)?(?:rss|feed|RDF)\s*>")
# A time such as "09:30 CEST". feedparser knows only RFC 822's zones, and takes any other for UTC.
_OTHER_ZONE = re.compile(r"\d:\d\d \(?(?!GMT|UTC?\b|[ECMP][SD]T|[AP]M)[A-Z]{2,5}\)?$")
_CDATA = re.compile(r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)", re.DOTALL)


def read_feed(page: ParsedPage) -> list[dict[str, Any]]:
    """Return a feed's entries, or its products if it is a merchant feed. Raises PipelineError."""
    if not _FEED_END.search(page.text):
        raise PipelineError("is a feed that is cut off")
    _check_size(page)
    if is_merchant_feed(page):
        return read_merchant_products(page)
    feed = _parse(page.body, page.encoding)
    publisher = _text(feed.feed.get("title_detail"))
    entries = [_entry(entry, page.locale) | {"publisher": publisher} for entry in feed.entries]
    # An entry without a guid uses its link as its id. A status page gives many entries the same
    # link, so add the date or title to keep them distinct.
    uses = Counter(entry["id"] for entry in entries)
    for entry in entries:
        if uses[entry["id"]] > 1 and entry["id"] == entry["url"]:
            entry["id"] = (
                f"{entry['url']}#{quote(entry['published'] or entry['title'] or '', ':+')}"
            )
    return entries


def feed_next(page: ParsedPage) -> str | None:
    """Return the address of a paged feed's older entries."""
    if not re.search(rb"rel=.next", page.body):  # parsing a long feed takes seconds
        return None
    _check_size(page)
    links = (
        link
        for link in _parse(page.body, page.encoding).feed.get("links", ())
        if link.get("rel") == "next"
    )
    return next((resolve_url(link.get("href", ""), page.locale.base_url) for link in links), None)


def without_cdata(xml: str) -> str:
    """Replace CDATA sections by escaped text, since an HTML parser would garble or drop them."""
    return _CDATA.sub(lambda found: html.escape(found[1], quote=False), xml)


def _check_size(page: ParsedPage) -> None:
    if len(_ENTRY.findall(page.body.replace(b"\0", b""))) > MAX_ENTRIES:  # nulls are UTF-16's
        raise PipelineError(f"is a feed of over {MAX_ENTRIES:,} entries; split it")


# Each stage of a visit opens the page again, and a long feed is slow to parse.
@lru_cache(maxsize=1)
def _parse(body: bytes, encoding: str | None) -> Any:
    import feedparser  # type: ignore[import-untyped]

    declared = {"content-type": f"text/xml; charset={encoding}"} if encoding else None
    return feedparser.parse(
        io.BytesIO(body.lstrip()),  # given plain bytes, it would open them as a file's name
        response_headers=declared,
        resolve_relative_uris=False,
        sanitize_html=False,
    )


def _entry(parsed: Any, locale: Locale) -> dict[str, Any]:
    entry = dict(parsed)  # feedparser's dict would fall back from `updated` to `published`
    title = _text(entry.get("title_detail"))
    tags = [tag.get("label") or tag.get("term") for tag in entry.get("tags", ())]
    files = [link for link in entry.get("links", ()) if link.get("rel") == "enclosure"]
    images = [thumbnail.get("url") for thumbnail in entry.get("media_thumbnail", ())]
    for media in (*entry.get("media_content", ()), *files):
        kind = media.get("medium") or media.get("type") or ""
        if kind.startswith("image"):
            images.append(media.get("url") or media.get("href"))
    # Elements of other namespaces, such as `g_price` for <g:price>.
    extensions = {key: value for key, value in entry.items() if "_" in key and type(value) is str}
    # feedparser uses an Atom id as the link if there is none, so accept only an http one.
    pages = [link.get("href") for link in entry.get("links", ()) if link.get("rel") == "alternate"]
    link = next(iter(pages), None) or next(iter(re.findall("^http.*", entry.get("link", ""))), None)
    return {
        "id": entry.get("id") or link or title,
        "title": title,
        "url": link,
        "authors": [name for each in entry.get("authors", ()) if (name := each.get("name"))],
        "published": _moment(entry, "published", locale),
        "modified": _moment(entry, "updated", locale),
        "description": _text(entry.get("summary_detail")),
        "content": _text(next(iter(entry.get("content", ())), None)),
        "tags": [tag for tag in tags if tag],
        "image": next(filter(None, images), None),
        "enclosure": files[0].get("href") if files else None,
        **extensions,
    }


def _text(detail: Any) -> str | None:
    """Return the plain text of one of feedparser's `*_detail` values, which may be HTML."""
    if not detail:
        return None
    return markup_text(detail["value"]) if "html" in detail["type"] else str(detail["value"])


def _moment(entry: dict[str, Any], name: str, locale: Locale) -> str | None:
    """Return an entry's `published` or `updated` time in ISO form, or None if it is unreadable."""
    if _OTHER_ZONE.search(text := str(entry.get(name) or "")):
        try:
            return str(FIELD_TYPES["datetime"].parse(text, locale).value)
        except InvalidValue:
            return None
    if not (parts := entry.get(f"{name}_parsed")):
        return None
    # feedparser gives the time in UTC. It allows a leap second, which `datetime` does not.
    year, month, day, hour, minute, second = parts[:6]
    return datetime(year, month, day, hour, minute, min(second, 59), tzinfo=UTC).isoformat()
