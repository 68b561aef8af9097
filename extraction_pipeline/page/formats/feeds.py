"""Read RSS, Atom and Google Merchant feeds, with the field names of the presets."""

import html
import io
import re
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import quote

from extraction_pipeline.common.values import (
    FIELD_TYPES,
    PRICE,
    InvalidValue,
    Locale,
    read_stock,
    resolve_url,
)
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.page.formats.queries import markup_text
from extraction_pipeline.page.parsed_page import ParsedPage

# Google Merchant feeds, as products with the field names of the product preset.
# --------------------------------------------------------------------------------------------------

NAMESPACE = "base.google.com/ns/1.0"
# These keys duplicate the product's fields, or give a price that ignores the sale period.
RESTATED = frozenset(
    "id title publisher g_id g_title g_description g_link g_image_link g_price g_sale_price "
    "g_brand g_gtin g_availability".split()
)


def is_merchant_feed(page: ParsedPage) -> bool:
    """Return True for a feed that uses Google Merchant's namespace."""
    return page.format == "feed" and NAMESPACE.encode() in page.body


def read_merchant_products(page: ParsedPage) -> list[dict[str, Any]]:
    """Return each product with the price that applied when the feed was fetched."""
    return page.part(_Catalogue).products


def next_price_change(page: ParsedPage) -> datetime | None:
    """Return when a sale starts or ends, after which the same feed gives other prices."""
    return min(page.part(_Catalogue).changes, default=None) if is_merchant_feed(page) else None


class _Catalogue:
    """Read a merchant feed's products, and note when their sales start or end."""

    def __init__(self, page: ParsedPage) -> None:
        self._locale = page.locale
        self._now = page.fetched_at or datetime.now(UTC)
        self.changes: list[datetime] = []
        self.products = list(map(self._product, _items(page.body)))

    def _product(self, item: dict[str, str]) -> dict[str, Any]:
        def attribute(name: str) -> str | None:
            return item.get(f"g_{name}") or item.get(name)

        price, list_price = self._prices(
            attribute("price"), attribute("sale_price"), attribute("sale_price_effective_date")
        )
        description = attribute("description") or item.get("summary")
        return {
            "sku": item.get("g_id"),
            "name": attribute("title"),
            "price": price,
            "list_price": list_price,
            "in_stock": read_stock(attribute("availability") or "", self._locale),
            "brand": attribute("brand"),
            "gtin": attribute("gtin"),
            "url": attribute("link"),
            "image": attribute("image_link"),
            "description": description and markup_text(description),
            "id": item.get("guid") or item.get("id") or item.get("link") or item.get("g_id"),
            "title": attribute("title"),
            "publisher": item.get("publisher"),
        } | {key: text for key, text in item.items() if "_" in key and key != "list_price"}

    def _prices(
        self, regular: str | None, sale: str | None, period: str | None
    ) -> tuple[str | None, str | None]:
        """Return today's price and the list price."""
        if not sale or not _amount(sale) or _amount(sale) == _amount(regular or ""):
            return regular, None
        try:
            is_on = not period or self._is_within(period)
        except ValueError:
            return None, None  # either price may be today's
        return (sale, regular) if is_on else (regular, None)

    def _is_within(self, period: str) -> bool:
        first, last = (part.strip() for part in period.split("/"))
        start, end = self._moment(first), self._moment(last)
        if "T" not in last:
            end += timedelta(days=1)
        self.changes += [moment for moment in (start, end) if moment > self._now]
        return start <= self._now < end

    def _moment(self, text: str) -> datetime:
        moment = datetime.fromisoformat(text)
        moment = moment if moment.tzinfo else self._locale.in_local_zone(moment)
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _amount(text: str) -> float | None:
    try:
        return float(PRICE.parse(text, Locale(decimal_mark="."), machine=True).value)
    except InvalidValue:
        return None


def _items(body: bytes) -> Iterator[dict[str, str]]:
    """Yield the texts of each item's own elements.

    feedparser would take the price inside <g:shipping> for the product's.
    """
    from lxml import etree

    events = etree.iterparse(
        io.BytesIO(body.lstrip()), tag=("{*}item", "{*}entry"), resolve_entities=False
    )
    try:
        for _, element in events:
            item = {"publisher": element.getparent().findtext("{*}title") or ""}
            for child in element.iterchildren(etree.Element):
                name = etree.QName(child)
                prefix = "g" if NAMESPACE in (name.namespace or "") else child.prefix
                key = f"{prefix}_{name.localname}" if prefix else name.localname
                if text := (child.text or "").strip() or child.get("href"):
                    item.setdefault(key.lower(), text)
            yield item
            element.clear()
    except etree.XMLSyntaxError as error:
        raise PipelineError(f"is a product feed that is not valid XML: {error.msg}") from None


# RSS and Atom, as entries with the field names of the article preset.
# --------------------------------------------------------------------------------------------------

MAX_ENTRIES = 100_000  # feedparser takes some kilobytes for each

FEED_START = re.compile(
    rb"(?:\s|<\?[^>]*>|<!--.*?-->|<!DOCTYPE\s+(?:rss|feed|rdf)[^>]*>)*+<(?:\w+:)?(?:rss|feed|RDF)\b",
    re.DOTALL,
)
_ENTRY = re.compile(rb"<(?:\w+:)?(?:item|entry)[\s/>]", re.IGNORECASE)
_FEED_END = re.compile(r"</(?:\w+:)?(?:rss|feed|RDF)\s*>")
# feedparser knows only the zones of RFC 822, and takes any other for UTC.
_OTHER_ZONE = re.compile(r"\d:\d\d \(?(?!GMT|UTC?\b|[ECMP][SD]T|[AP]M)[A-Z]{2,5}\)?$")
_CDATA = re.compile(r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)", re.DOTALL)


def read_feed(page: ParsedPage) -> list[dict[str, Any]]:
    """Return a feed's entries, or its products if it is a merchant feed. Raises PipelineError."""
    if not _FEED_END.search(page.text):
        raise PipelineError("is a feed that is cut off")
    if is_merchant_feed(page):
        return read_merchant_products(page)
    feed = _parse(page)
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
    links = (link for link in _parse(page).feed.get("links", ()) if link.get("rel") == "next")
    return next((resolve_url(link.get("href", ""), page.locale.base_url) for link in links), None)


def without_cdata(xml: str) -> str:
    """Replace CDATA sections by escaped text, since an HTML parser would garble or drop them."""
    return _CDATA.sub(lambda found: html.escape(found[1], quote=False), xml)


def _parse(page: ParsedPage) -> Any:
    import feedparser  # type: ignore[import-untyped]

    if len(_ENTRY.findall(page.body.replace(b"\0", b""))) > MAX_ENTRIES:
        raise PipelineError(f"is a feed of over {MAX_ENTRIES:,} entries; split it")
    declared = {"content-type": f"text/xml; charset={page.encoding}"} if page.encoding else None
    return feedparser.parse(
        io.BytesIO(page.body.lstrip()),  # given plain bytes, it would open them as a file's name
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
    if not detail:
        return None
    return markup_text(detail["value"]) if "html" in detail["type"] else str(detail["value"])


def _moment(entry: dict[str, Any], name: str, locale: Locale) -> str | None:
    if _OTHER_ZONE.search(text := str(entry.get(name) or "")):
        try:
            return str(FIELD_TYPES["datetime"].parse(text, locale).value)
        except InvalidValue:
            return None
    if not (parts := entry.get(f"{name}_parsed")):
        return None
    year, month, day, hour, minute, second = parts[:6]
    return datetime(year, month, day, hour, minute, min(second, 59), tzinfo=UTC).isoformat()
