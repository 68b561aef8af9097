"""Read a Google Merchant feed, as products with the field names of the product preset.

A Merchant feed is RSS or Atom whose items have elements such as `<g:id>` and `<g:price>`. An item
with a `g:price` of 20 EUR and a `g:sale_price` of 15 EUR gives `price` 15 and `list_price` 20
during its sale period, and `price` 20 outside it.
"""

import io
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

from extraction_pipeline.common.values import PRICE, InvalidValue, Locale, read_stock
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.page.formats.queries import markup_text
from extraction_pipeline.page.parsed_page import ParsedPage

NAMESPACE = "base.google.com/ns/1.0"
# `add` makes no columns of these keys. They repeat a product's fields, or ignore the sale period.
REDUNDANT_KEYS = frozenset(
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
        self.changes: list[datetime] = []  # the future starts and ends of sales
        self.products = list(map(self._product, _items(page.body)))

    def _product(self, item: dict[str, str]) -> dict[str, Any]:
        """Return the preset's fields, and each element of another namespace, such as `g_color`.

        A feed's own `list_price` element is left out, so that it cannot replace the preset's.
        """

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
            # These three are fields of every feed's entries, as `feeds.py` reads them.
            "id": item.get("guid") or item.get("id") or item.get("link") or item.get("g_id"),
            "title": attribute("title"),
            "publisher": item.get("publisher"),
        } | {key: text for key, text in item.items() if "_" in key and key != "list_price"}

    def _prices(
        self, regular: str | None, sale: str | None, period: str | None
    ) -> tuple[str | None, str | None]:
        """Return today's price and the list price."""
        # A sale price that is zero, unreadable or the same as the regular price is no sale.
        if not sale or not _amount(sale) or _amount(sale) == _amount(regular or ""):
            return regular, None
        try:
            is_on = not period or self._is_within(period)
        except ValueError:
            return None, None  # either price may be today's
        return (sale, regular) if is_on else (regular, None)

    def _is_within(self, period: str) -> bool:
        """Return True if now is in a period such as "2026-03-01/2026-03-08", and note its ends."""
        first, last = (part.strip() for part in period.split("/"))
        start, end = self._moment(first), self._moment(last)
        if len(last) <= len("2026-03-08"):  # a last day without a time is included whole
            end += timedelta(days=1)
        self.changes += [moment for moment in (start, end) if moment > self._now]
        return start <= self._now < end

    def _moment(self, text: str) -> datetime:
        """Parse a time. One with no zone is in the source's local zone, or else in UTC."""
        moment = datetime.fromisoformat(text)
        moment = moment if moment.tzinfo else self._locale.in_local_zone(moment)
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _amount(text: str) -> float | None:
    try:
        return float(PRICE.parse(text, Locale(decimal_mark="."), machine=True).value)
    except InvalidValue:
        return None


# Each stage of a visit opens the page again, and a long feed is slow to parse.
@lru_cache(maxsize=1)
def _items(body: bytes) -> list[dict[str, str]]:
    """Return the texts of each item's own elements, by keys such as "title" and "g_price".

    feedparser is not used, as it would take the price inside <g:shipping> for the product's.
    """
    from lxml import etree

    events = etree.iterparse(
        io.BytesIO(body.lstrip()), tag=("{*}item", "{*}entry"), resolve_entities=False
    )
    items: list[dict[str, str]] = []
    try:
        for _, element in events:
            if not items:  # once only, since this searches all the items before it too
                publisher = element.getparent().findtext("{*}title") or ""
            item = {"publisher": publisher}
            for child in element.iterchildren(etree.Element):
                name = etree.QName(child)
                prefix = "g" if NAMESPACE in (name.namespace or "") else child.prefix
                key = f"{prefix}_{name.localname}" if prefix else name.localname
                if text := (child.text or "").strip() or child.get("href"):
                    item.setdefault(key.lower(), text)
            items.append(item)
            element.clear()
    except etree.XMLSyntaxError as error:
        raise PipelineError(f"is a product feed that is not valid XML: {error.msg}") from None
    return items
