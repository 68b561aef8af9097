"""What a page declares about a product, in one shape whatever the syntax."""

import re
from dataclasses import dataclass, field, replace

from extraction_pipeline.extraction.presets.findings import Finding, money
from extraction_pipeline.page import Item, Page
from extraction_pipeline.page.schema_org import SchemaOrg, is_product, types_of
from extraction_pipeline.values import Locale, read_stock

_TRAITS = ("color", "size", "material", "pattern")
_GTINS = ("gtin", "gtin13", "gtin12", "gtin14", "gtin8", "isbn")
_FORMER = re.compile(r"ListPrice|Strikethrough|MSRP|SRP|RegularPrice", re.IGNORECASE)


@dataclass
class Claim:
    """A product, or one of the offers or variants in its `options`."""

    source: str
    name: str = ""
    traits: str = ""  # such as "Red / L"
    price: Finding | None = None
    list_price: Finding | None = None
    stock: Finding | None = None
    sku: str = ""
    product_id: str = ""
    mpn: str = ""
    gtin: str = ""
    brand: str = ""
    image: str = ""
    url: str = ""
    in_list: bool = False
    options: list["Claim"] = field(default_factory=list)

    @property
    def offers(self) -> list["Claim"]:
        return self.options or [self]

    def with_offer(self, offer: "Claim") -> "Claim":
        """This product as one of its offers has it."""
        own = {name: value for name, value in vars(offer).items() if value}
        return replace(self, **{**own, "name": self.name, "options": []})


def schema_org_claims(page: Page) -> list[Claim]:
    markup, claims = page.schema_org, []
    for syntax, item, in_list in markup.items():
        if "offer" in types_of(item) and (offered := markup.children(item, "itemOffered")):
            item = {**offered[0], "offers": item}
        if is_product(item):
            claim = read_claim(item, markup, page.locale, syntax)
            claim.in_list = in_list
            claims.append(claim)
        elif types_of(item) == {"offer"} and syntax == "microdata" and not in_list:
            claims.append(_facts(item, markup, page.locale, syntax))
    return claims


def meta_claim(page: Page) -> Claim | None:
    """From Open Graph's product tags."""
    meta = page.data.meta

    def tag(*names: str) -> str:
        found = (meta.get(f"{prefix}:{name}") for name in names for prefix in ("product", "og"))
        return next(filter(None, found), "")

    item = {
        "name": tag("title"),
        "price": tag("sale_price:amount", "price:amount"),
        "listPrice": tag("original_price:amount", "price:standard_amount", "price:amount"),
        "priceCurrency": tag("price:currency", "sale_price:currency"),
        "availability": tag("availability"),
        "productID": tag("retailer_item_id", "sku", "retailer_part_no"),
        "gtin": tag("gtin", "ean", "upc", "isbn"),
        "brand": tag("brand"),
    }
    if not item["price"] and not re.search(r"product(?!\.group)", tag("type").lower()):
        return None
    return _facts(item, page.schema_org, page.locale, "meta tags")


def read_claim(item: Item, markup: SchemaOrg, locale: Locale, source: str) -> Claim:
    claim = _facts(item, markup, locale, source)
    for variant in markup.children(item, "hasVariant"):
        for offer in _offers(variant, markup) or [{}]:
            own = {name: offer[name] for name in offer if name != "name" or name not in variant}
            claim.options.append(_facts({**variant, **own}, markup, locale, source))
    if not claim.options:
        for offer in _offers(item, markup):
            offered = next(iter(markup.children(offer, "itemOffered")), {})
            claim.options.append(_facts({**offered, **offer}, markup, locale, source))
    return claim


def _offers(item: Item, markup: SchemaOrg) -> list[Item]:
    """An AggregateOffer stands for its own offers, where it has any."""
    offers = [
        {"priceCurrency": offer.get("priceCurrency"), **inner}
        for offer in markup.children(item, "offers") or markup.children(item, "Offers")
        for inner in markup.children(offer, "offers") or [offer]
    ]
    new = [o for o in offers if not re.search("Used|Refurb", markup.text(o, "itemCondition"))]
    return new or offers


def _facts(item: Item, markup: SchemaOrg, locale: Locale, source: str) -> Claim:
    price, list_price = _prices(item, markup, locale, source)
    availability = markup.text(item, "availability", inner="@id")
    in_stock = read_stock(availability, locale)
    return Claim(
        source,
        name=markup.text(item, "name"),
        traits=" / ".join(filter(None, (markup.text(item, trait) for trait in _TRAITS))),
        price=price,
        list_price=list_price,
        stock=None if in_stock is None else Finding(in_stock, availability, source),
        sku=markup.text(item, "sku", "productGroupID"),
        product_id=re.sub(r"^\w+:", "", markup.text(item, "productID", "productId")),
        mpn=markup.text(item, "mpn"),
        gtin=markup.text(item, *_GTINS),
        brand=markup.text(item, "brand", "manufacturer"),
        image=markup.image(item),
        url=markup.text(item, "url"),
    )


def _prices(
    item: Item, markup: SchemaOrg, locale: Locale, source: str
) -> tuple[Finding | None, Finding | None]:
    currency = item.get("priceCurrency")
    price = money(item.get("price"), currency, locale, source)
    list_price = money(item.get("listPrice"), currency, locale, source)
    for detail in markup.children(item, "priceSpecification"):
        found = money(detail.get("price"), detail.get("priceCurrency") or currency, locale, source)
        if _FORMER.search(markup.text(detail, "priceType")):
            list_price = list_price or found
        elif not {"referenceQuantity", "validForMemberTier"} & detail.keys():
            price = price or (None if "deliverychargespecification" in types_of(detail) else found)
    return price or money(item.get("lowPrice"), currency, locale, source), list_price
