"""Read what a page declares to programs about a product, into one shape whatever the syntax.

JSON-LD, microdata, Open Graph tags and the JSON in a page's scripts (its "app state") each become a
`DeclaredProduct`, which the package calls a *claim*. Tags and app state are first rewritten as a
schema.org item, so that one function parses them all. Claims are often out of date, so `offer.py`
and `stock.py` weigh them against what the page shows.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from extraction_pipeline.common.values import Locale, read_stock
from extraction_pipeline.extraction.presets.findings import Finding, higher_list_price, parse_money
from extraction_pipeline.page import Item, Page
from extraction_pipeline.page.content.titles import title_similarity
from extraction_pipeline.page.structured_data import (
    SchemaOrg,
    as_list,
    is_product,
    text_of,
    types_of,
)

_TRAITS = ("color", "size", "material", "pattern")
_GTINS = ("gtin", "gtin13", "gtin12", "gtin14", "gtin8", "isbn")
_INHERITED = {"priceCurrency", "availability"}
_PIECES = ("", "C62", "EA", "H87")  # UN/CEFACT codes for one item
# A unit of weight, volume or length, such as "kg", "100 ml" or "m²".
_MEASURE = re.compile(r"[\d ]*(?:k?g|[mc]?l|oz|lbs?|m[23²³]?|kilo\w*|lit\w+)", re.IGNORECASE)
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_NOT_NEW = re.compile("Used|Refurb|Damaged")
_FORMER = re.compile(r"ListPrice|Strikethrough|MSRP|SRP|RegularPrice", re.IGNORECASE)


@dataclass
class DeclaredProduct:
    """Hold a declared product, or one of the offers or variants in its `options`.

    The code calls one of these a "claim". `source` names its syntax, such as "microdata".
    """

    source: str
    name: str = ""
    traits: str = ""  # such as "Red / L"
    price: Finding | None = None
    list_price: Finding | None = None
    stock: Finding | None = None
    availability: str = ""  # as declared, which may be neither in stock nor sold out
    sku: str = ""
    product_id: str = ""
    mpn: str = ""
    gtin: str = ""
    brand: str = ""
    condition: str = ""
    image: str = ""
    url: str = ""
    in_list: bool = False  # it is an entry of a schema.org list, and not the page's subject
    options: list["DeclaredProduct"] = field(default_factory=list)

    @property
    def offers(self) -> list["DeclaredProduct"]:
        """Return the options, or the product itself if it has none."""
        return self.options or [self]

    def with_offer(self, offer: "DeclaredProduct") -> "DeclaredProduct":
        """Return this product as one of its offers has it."""
        own = {name: value for name, value in vars(offer).items() if value}
        return replace(self, **{**own, "name": self.name, "options": []})


def schema_org_products(page: Page) -> list[DeclaredProduct]:
    """Return a claim for each product in the page's schema.org data."""
    markup, claims = page.schema_org, []
    for syntax, item, in_list in _with_variants_gathered(markup):
        # Turn an offer that holds its product into a product that holds its offer.
        if "offer" in types_of(item) and (offered := markup.children(item, "itemOffered")):
            item = {**offered[0], "offers": item}
        if is_product(item):
            claim = read_declared_product(item, markup, page.locale, syntax)
            claim.in_list = in_list
            claims.append(claim)
        elif types_of(item) == {"offer"} and syntax == "microdata" and not in_list:
            claims.append(_parse_claim(item, markup, page.locale, syntax))
    return claims


def _with_variants_gathered(markup: SchemaOrg) -> list[tuple[str, Item, bool]]:
    """Return the items, with products that say `isVariantOf` in their group's `hasVariant`."""
    entries: list[tuple[str, Item, bool]] = []
    # By the group's id or name: its syntax, the group itself and its members.
    families: dict[str, tuple[str, Item, list[Item]]] = {}
    for syntax, item, in_list in markup.items:
        if in_list or not (groups := markup.children(item, "isVariantOf")):
            entries.append((syntax, item, in_list))
        else:
            name = markup.text(groups[0], "@id", "productGroupID", "name")
            families.setdefault(name, (syntax, groups[0], []))[2].append(item)
    # Drop each group's own entry. It is added again below, with its members. A group with one
    # member becomes that product, with the group's name, brand and image as defaults.
    named = families.keys() - {""}
    entries = [e for e in entries if markup.text(e[1], "@id", "productGroupID") not in named]
    for syntax, group, members in families.values():
        shared: Item = {name: group[name] for name in ("name", "brand", "image") if name in group}
        family = {**group, "@type": "ProductGroup", "hasVariant": members}
        entries.append((syntax, family if len(members) > 1 else {**shared, **members[0]}, False))
    return entries


def meta_tag_product(page: Page) -> DeclaredProduct | None:
    """Return the claim of Open Graph's product tags, or None if the page has none."""
    meta = page.data.meta

    def tag(*names: str) -> str:
        found = (meta.get(f"{prefix}:{name}") for name in names for prefix in ("product", "og"))
        return next(filter(None, found), "")

    item = {
        "name": tag("title"),
        "price": tag("sale_price:amount", "price:amount"),
        # Beside a sale price, the plain price is the list price.
        "listPrice": tag("original_price:amount", "price:standard_amount", "price:amount"),
        "priceCurrency": tag("price:currency", "sale_price:currency"),
        "availability": tag("availability"),
        "productID": tag("retailer_item_id", "sku", "retailer_part_no"),
        "gtin": tag("gtin", "ean", "upc", "isbn"),
        "brand": tag("brand"),
        "itemCondition": tag("condition"),
    }
    # With no price, the tags count only if their type is a product, and not "product.group".
    if not item["price"] and not re.search(r"product(?!\.group)", tag("type").lower()):
        return None
    return _parse_claim(item, page.schema_org, page.locale, "meta tags")


def read_declared_product(
    item: Item, markup: SchemaOrg, locale: Locale, source: str
) -> DeclaredProduct:
    """Read one schema.org product, with its variants or else its offers as options."""
    claim = _parse_claim(item, markup, locale, source)
    for variant in markup.children(item, "hasVariant"):
        if variant.keys() <= {"@type", "@id", "url"}:
            continue  # it only points to the page of further variants
        for offer in _offers(variant, markup) or [{}]:
            # The offer's properties override the variant's, except for the name.
            own = {name: offer[name] for name in offer if name != "name" or name not in variant}
            claim.options.append(_parse_claim({**variant, **own}, markup, locale, source))
    if not claim.options:
        for offer in _offers(item, markup):
            offered = next(iter(markup.children(offer, "itemOffered")), {})
            claim.options.append(_parse_claim({**offered, **offer}, markup, locale, source))
    return claim


def _offers(item: Item, markup: SchemaOrg) -> list[Item]:
    """Return the offers, preferring new items for anyone, and single offers to aggregates."""
    stated = markup.children(item, "offers") or markup.children(item, "Offers")
    single = [offer for offer in stated if "aggregateoffer" not in types_of(offer)]
    offers = [
        # An aggregate offer passes its currency and availability on to the offers inside it.
        {**{name: offer[name] for name in offer.keys() & _INHERITED}, **inner}
        for offer in single or stated
        for inner in markup.children(offer, "offers") or [offer]
    ]
    new = [o for o in offers if not _NOT_NEW.search(markup.text(o, "itemCondition", inner="@id"))]
    return [offer for offer in new if not _is_conditional(offer, markup)] or new or offers


def _is_conditional(offer: Item, markup: SchemaOrg) -> bool:
    """Return True for a price that is for members, a measure, a larger quantity or a month."""
    least = markup.text(offer, "eligibleQuantity", inner="minValue")
    measures = [*markup.children(offer, "referenceQuantity"), offer]
    is_per_item = all(
        markup.text(measure, "unitCode") in _PIECES
        and markup.text(measure, "value") in ("", "1")
        and not _MEASURE.fullmatch(markup.text(measure, "unitText"))
        for measure in measures
        if "valueReference" not in measure  # then the measure is the item's own size
    )
    kind = markup.text(offer, "priceComponentType", "priceType", inner="@id")
    return bool(
        not is_per_item
        or least not in ("", "0", "1")
        or {"validForMemberTier", "billingDuration", "billingIncrement"} & offer.keys()
        or re.search("Installment|Subscription|Downpayment|Fee|MinimumAdvertised|Invoice", kind)
        or "deliverychargespecification" in types_of(offer)
    )


def _parse_claim(item: Item, markup: SchemaOrg, locale: Locale, source: str) -> DeclaredProduct:
    price, list_price = _prices(item, markup, locale, source)
    availability = markup.text(item, "availability", inner="@id")
    in_stock = read_stock(availability, locale)
    return DeclaredProduct(
        source,
        name=markup.text(item, "name"),
        traits=" / ".join(filter(None, (markup.text(item, trait) for trait in _TRAITS))),
        price=price,
        list_price=list_price,
        stock=None if in_stock is None else Finding(in_stock, availability, source),
        availability=availability,
        sku=markup.text(item, "sku", "productGroupID"),
        # An id may name its scheme first, as in "sku:123".
        product_id=re.sub(r"^\w+:", "", markup.text(item, "productID", "productId")),
        mpn=markup.text(item, "mpn"),
        gtin=markup.text(item, *_GTINS),
        brand=markup.text(item, "brand", "manufacturer"),
        condition=markup.text(item, "itemCondition", inner="@id"),
        image=markup.image(item),
        url=markup.text(item, "url"),
    )


def _prices(
    item: Item, markup: SchemaOrg, locale: Locale, source: str
) -> tuple[Finding | None, Finding | None]:
    currency = item.get("priceCurrency")
    price = parse_money(item.get("price"), currency, locale, source)
    list_price = parse_money(item.get("listPrice"), currency, locale, source)
    details = markup.children(item, "priceSpecification")

    def doubts(detail: Item) -> tuple[bool, bool]:
        """Sort prices that are out of date, or without tax, last.

        Shops forget to update the dates, so an outdated price still counts if it is the only one.
        """
        is_untaxed = detail.get("valueAddedTaxIncluded") is False
        return not _is_valid_today(detail, markup, locale), is_untaxed

    for detail in sorted(details, key=doubts):
        found = parse_money(
            detail.get("price"), detail.get("priceCurrency") or currency, locale, source
        )
        kind = markup.text(detail, "priceType", inner="@id")
        if _FORMER.search(kind):
            list_price = list_price or found
        elif _is_conditional(detail, markup):
            continue
        # A valid sale price replaces a higher price, which then becomes the list price.
        elif "SalePrice" in kind and not any(doubts(detail)) and higher_list_price(price, found):
            price, list_price = found, list_price or price
        else:
            price = price or found
    return price or parse_money(item.get("lowPrice"), currency, locale, source), list_price


def _is_valid_today(detail: Item, markup: SchemaOrg, locale: Locale) -> bool:
    """Return False for a price whose time is over, or has not begun. ISO dates sort as text."""
    today = (locale.now or datetime.now(UTC)).date().isoformat()
    start, end = (markup.text(detail, name)[:10] for name in ("validFrom", "validThrough"))
    return not ((_DAY.fullmatch(start) and start > today) or (_DAY.fullmatch(end) and end < today))


APP_STATE = "app state"

_MIN_LIKENESS = 0.7  # the least `title_similarity`, from 0 to 1, of an entry's name and the page's
_NAMES = ("name", "title", "productName", "product_name", "displayName")
# Keys are compared in lower case without separators, and the first that has a value wins.
_PRICES = ("saleprice", "finalprice", "specialprice", "currentprice", "sellingprice", "price")
_LIST_PRICES = ("compareatprice", "listprice", "originalprice", "regularprice", "oldprice")
_AMOUNTS = ("current", "sale", "final", "gross", "amount", "value")
_CURRENCIES = ("currency", "currencycode", "pricecurrency", "currencyiso")
_STOCK = ("instock", "isinstock", "availableforsale", "available", "isavailable")


def app_state_product(page: Page, titles: list[str]) -> DeclaredProduct | None:
    """Return the priced entry that is named like the page, or None if such entries disagree.

    The state holds other products too, so only the entries with the most similar name count. They
    must agree on their lowest price, and then the one with the most variants is taken.
    """
    markup, best = page.schema_org, _MIN_LIKENESS
    claims: list[DeclaredProduct] = []
    for name, entry in _named_entries(page.data.app_state):
        if (score := title_similarity(name, titles)) >= best:
            claim = read_declared_product(_as_product(name, entry), markup, page.locale, APP_STATE)
            if any(offer.price for offer in claim.offers):
                claims = [*claims, claim] if score == best else [claim]
                best = score
    lowest = {min(float(o.price.value) for o in claim.offers if o.price) for claim in claims}
    return max(claims, key=lambda claim: len(claim.options)) if len(lowest) == 1 else None


def _named_entries(state: list[Any]) -> Iterator[tuple[str, Item]]:
    """Yield each object, at any depth, that has a name, together with that name."""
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
    # Shopify-style product JSON, with `handle` and `variants`, gives prices in cents.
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
    """Return a price from a script as text, with its currency. `in_cents` applies to integers."""
    decimals = 2 if in_cents else 0  # the digits of an integer that stand after the decimal point
    # Unwrap up to three levels of objects, as in {"current": {"amount": 12.5}}.
    for _ in range(3):
        if isinstance(value, dict):
            keys = _plain_keys(value)
            currency = _pick(keys, _CURRENCIES) or currency
            decimals = keys.get("fractiondigits", 2) if "centamount" in keys else 0
            value = _pick(keys, ("centamount", *_AMOUNTS, *_PRICES))
    if type(value) is int and decimals in (1, 2, 3, 4):
        return str(Decimal(value).scaleb(-int(decimals))), currency
    # Ignore an integer with no currency: it could be either cents or whole units.
    return ("" if type(value) is int and not currency else text_of(value)), currency


def _plain_keys(entry: Item) -> Item:
    return {re.sub("[_-]", "", key).lower(): value for key, value in entry.items()}


def _pick(keys: Item, names: tuple[str, ...]) -> Any:
    return next((keys[name] for name in names if keys.get(name) not in (None, "")), None)
