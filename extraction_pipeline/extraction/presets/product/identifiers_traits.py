"""Read what `compare` needs to know of a product beyond the preset's columns."""

from collections.abc import Iterable

from extraction_pipeline.common.values.barcodes import read_gtin
from extraction_pipeline.common.values.stock_conditions import read_condition
from extraction_pipeline.extraction.presets.findings import TRAITS, Finding, Findings
from extraction_pipeline.extraction.presets.product.declared import DeclaredProduct
from extraction_pipeline.extraction.presets.product.identifiers import (
    declared_property,
    labelled_values,
)
from extraction_pipeline.extraction.presets.product.product_page_storefront import ProductPage


def page_traits(
    product_page: ProductPage, claims: list[DeclaredProduct], product: Findings
) -> Findings:
    """Return the MPN, condition and short ISBN of the page's product. A missing one is ""."""
    traits = _declared(claims)
    if not traits["mpn"]:
        traits["mpn"] = _first(each.value for each in labelled_values(product_page, "mpn_label"))
    if not traits["condition"]:
        stated = labelled_values(product_page, "condition_label")
        traits["condition"] = _first(read_condition(each.value) for each in stated)
    if product["gtin"]:
        traits["gtin"] = ""
    elif not traits["gtin"]:  # the column takes no ISBN of ten digits
        traits["gtin"] = _first(
            read_gtin(each.value) for each in labelled_values(product_page, "gtin_label")
        )
    traits["brand"] = ""  # it has a column now, so one that was stored as a trait goes
    return {TRAITS: Finding(traits, "", "")}


def variant_traits(product: Findings, option: DeclaredProduct) -> Findings:
    """Return the product's traits, overridden by those that a variant declares."""
    shared = found.value if isinstance(found := product[TRAITS], Finding) else {}
    own = {name: value for name, value in _declared([option]).items() if value}
    return {TRAITS: Finding(shared | {"gtin": ""} | own, "", "")}


def listed_traits(claims: list[DeclaredProduct]) -> Findings:
    """Return only the declared traits of a listed product, as its own page may have more."""
    return {
        TRAITS: Finding({name: text for name, text in _declared(claims).items() if text}, "", "")
    }


def _declared(claims: list[DeclaredProduct]) -> dict[str, str]:
    mpn, gtin = declared_property(claims, "mpn"), declared_property(claims, "gtin")
    # An offer's own condition outranks its product's.
    offers = [offer for claim in claims for offer in claim.offers]
    conditions = (read_condition(each.condition) for each in (*offers, *claims) if each.condition)
    is_short_isbn = gtin and len(gtin.value.replace("-", "").replace(" ", "")) == 10
    return {
        "mpn": mpn.value if mpn else "",
        "gtin": read_gtin(gtin.value) if gtin and is_short_isbn else "",
        "condition": _first(conditions),
    }


def _first(texts: Iterable[str]) -> str:
    return next(filter(None, texts), "")
