"""Find the page's product in the state of its scripts, by its name."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from extraction_pipeline.extraction.presets.product.declared import (
    DeclaredProduct,
    read_declared_product,
)
from extraction_pipeline.page import Item, Page
from extraction_pipeline.page.content.titles import title_similarity
from extraction_pipeline.page.structured_data import as_list, text_of

SOURCE = "app state"

_MIN_LIKENESS = 0.7
_NAMES = ("name", "title", "productName", "product_name", "displayName")
# Keys are compared in lower case without separators, and the first that has a value wins.
_PRICES = ("saleprice", "finalprice", "specialprice", "currentprice", "sellingprice", "price")
_LIST_PRICES = ("compareatprice", "listprice", "originalprice", "regularprice", "oldprice")
_AMOUNTS = ("current", "sale", "final", "gross", "amount", "value")
_CURRENCIES = ("currency", "currencycode", "pricecurrency", "currencyiso")
_STOCK = ("instock", "isinstock", "availableforsale", "available", "isavailable")


def app_state_product(page: Page, titles: list[str]) -> DeclaredProduct | None:
    """Return the priced entry that is named like the page, or None if such entries disagree.

    The state holds other products too.
    """
    markup, best = page.schema_org, _MIN_LIKENESS
    claims: list[DeclaredProduct] = []
    for name, entry in _named_entries(page.data.app_state):
        if (score := title_similarity(name, titles)) >= best:
            claim = read_declared_product(_as_product(name, entry), markup, page.locale, SOURCE)
            if any(offer.price for offer in claim.offers):
                claims = [*claims, claim] if score == best else [claim]
                best = score
    lowest = {min(float(o.price.value) for o in claim.offers if o.price) for claim in claims}
    return max(claims, key=lambda claim: len(claim.options)) if len(lowest) == 1 else None


def _named_entries(state: list[Any]) -> Iterator[tuple[str, Item]]:
    pending = list(state)
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            for key in _NAMES:
                if isinstance(name := value.get(key), str):
                    yield name, value
                    break
            value = value.values()
        pending.extend([inner for inner in value if type(inner) in (dict, list)])


def _as_product(name: str, entry: Item) -> Item:
    # The widespread product JSON with a `handle` and `variants` counts in hundredths.
    in_cents = "handle" in entry and "variants" in entry
    keys = _plain_keys(entry)
    variants = [_plain_keys(v) for v in as_list(entry.get("variants")) if isinstance(v, dict)]
    offers = [
        {"name": _pick(variant, ("title", "name")), **_as_offer(variant, in_cents)}
        for variant in variants
    ]
    return {
        **_as_offer(keys, in_cents),
        "name": name,
        "brand": _pick(keys, ("brand", "brandname", "vendor")),
        "offers": offers if any(offer["price"] for offer in offers) else None,
    }


def _as_offer(keys: Item, in_cents: bool) -> Item:
    price, currency = _amount(_pick(keys, _PRICES), _pick(keys, _CURRENCIES), in_cents)
    stock = _pick(keys, _STOCK)
    if isinstance(stock, bool):
        stock = "InStock" if stock else "OutOfStock"
    return {
        "price": price,
        "priceCurrency": currency,
        "listPrice": _amount(_pick(keys, _LIST_PRICES), currency, in_cents)[0],
        "availability": stock or _pick(keys, ("availability", "stockstatus")),
        "sku": keys.get("sku"),
        "gtin": _pick(keys, ("gtin", "ean", "upc", "barcode")),
    }


def _amount(value: Any, currency: Any, in_cents: bool) -> tuple[str, Any]:
    for _ in range(3):
        if isinstance(value, dict):
            keys = _plain_keys(value)
            currency = _pick(keys, _CURRENCIES) or currency
            in_cents = "centamount" in keys and keys.get("fractiondigits", 2) == 2
            value = _pick(keys, ("centamount", *_AMOUNTS, *_PRICES))
    if type(value) is int and in_cents:
        return str(Decimal(value).scaleb(-2)), currency
    # A whole number with no currency beside it is as likely to be cents.
    return ("" if type(value) is int and not currency else text_of(value)), currency


def _plain_keys(entry: Item) -> Item:
    return {re.sub("[_-]", "", key).lower(): value for key, value in entry.items()}


def _pick(keys: Item, names: tuple[str, ...]) -> Any:
    return next((keys[name] for name in names if keys.get(name) not in (None, "")), None)
