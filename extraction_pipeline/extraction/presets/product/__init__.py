"""Read products, weighing what a page declares to programs against what a buyer sees."""

from extraction_pipeline.extraction.presets.findings import Finding, Findings, Unrecognized
from extraction_pipeline.extraction.presets.product.declared import (
    DeclaredProduct,
    schema_org_products,
)
from extraction_pipeline.extraction.presets.product.detail import read_detail
from extraction_pipeline.extraction.presets.product.listing import (
    listed_cards,
    read_listing,
    says_it_is_empty,
)
from extraction_pipeline.extraction.presets.product.product_page import ProductPage
from extraction_pipeline.extraction.presets.product.variants import VARIANT_URL
from extraction_pipeline.page import Page
from extraction_pipeline.sources import Schema


def read_products(schema: Schema, page: Page) -> list[Findings]:
    """Return the page's products or variants. Raises Unrecognized if it shows none.

    Throughout this package, a "claim" is a `DeclaredProduct`: what the page's schema.org data, meta
    tags or script state say about a product. "Shown" values are those that a buyer sees.

    `schema.many` says that a page may list many records, and `schema.variants` asks for a record
    for each size or colour. "Cards" are the repeated elements of a listing.
    """
    claims = schema_org_products(page)
    names = {claim.name for claim in claims if claim.name}
    is_single = claims and len(names) <= 1 and not any(claim.in_list for claim in claims)
    if not schema.many:
        return read_detail(ProductPage(page, excerpt=page.content), claims, schema.variants)
    cards = listed_cards(page, schema.css)
    # The source expects a listing, but this page declares one product and lists none.
    if is_single and not cards:
        return _variants_by_key(schema, page, claims) or read_detail(
            ProductPage(page, excerpt=page.content), claims, schema.variants
        )
    if records := read_listing(ProductPage(page), cards, claims):
        return [{**record, "variant": None} if schema.variants else record for record in records]
    if says_it_is_empty(page):
        return []
    if schema.variants:
        return read_detail(ProductPage(page, excerpt=page.content), claims, variants=True)
    raise Unrecognized(
        "The page lists no products. It may be a block page or need a browser (`fetch.render`); "
        "otherwise set `css` to the element of one product, or give the source examples."
    )


def _variants_by_key(schema: Schema, page: Page, claims: list[DeclaredProduct]) -> list[Findings]:
    """Return the variants of one product's page as records, if the key tells them apart."""
    if schema.variants:
        return []
    records = read_detail(ProductPage(page, excerpt=page.content), claims, variants=True)
    keys = [_own_key(record, schema.key) for record in records]
    if not all(keys) or len(set(keys)) < len(keys):
        return []
    return [{**record, "url": record.get(VARIANT_URL) or record["url"]} for record in records]


def _own_key(variant: Findings, key: tuple[str, ...]) -> tuple[object, ...]:
    """Return the parts of the key that are the variant's, and not its product's."""
    own = {name: found.value for name, found in variant.items() if isinstance(found, Finding)}
    # A variant's address counts only if it differs from its product's.
    address = own.get(VARIANT_URL)
    own_parts = {
        "url": address != own.get("url") and address,
        "sku": own.get("sku"),
        "gtin": own.get("gtin"),
    }
    return tuple(own_parts[name] for name in key if own_parts.get(name))
