"""Find what identifies a product: its SKU, barcode, brand, picture, part number and condition.

Each may be declared in the markup or follow a label, as in "Item no.: KT-120". A SKU may also stand
in the URL or the order form, so its candidates are ranked. The part number (MPN) and condition are
*traits*: they get no column, and are stored with the record for `compare` to match products by.

A *claim* is a `DeclaredProduct`: what the markup says of a product to programs.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from urllib.parse import unquote

from selectolax.lexbor import LexborNode

from extraction_pipeline.common.values import Locale, fold
from extraction_pipeline.common.values.barcodes import read_gtin
from extraction_pipeline.common.values.stock import read_condition
from extraction_pipeline.extraction.presets.findings import (
    TRAITS,
    URL,
    Finding,
    Findings,
    parse_finding,
)
from extraction_pipeline.extraction.presets.product.declared import DeclaredProduct
from extraction_pipeline.extraction.presets.product.product_page import ProductPage
from extraction_pipeline.extraction.ranking import Candidate, rank
from extraction_pipeline.page import Page
from extraction_pipeline.page.content.labels import LabelledValue
from extraction_pipeline.page.dom.outline import Element

_MAX_LABELLED_LENGTH = 70
_SHORTEST_NUMBER = 5  # digits; a shorter number in a URL or form is taken for a row id
_WORD = re.compile(r"[^\W_][\w./-]{1,39}")
# Matches a manufacturer's email or postal address, which shops must show. It is not a brand.
_ADDRESS = re.compile(r"@|\d{4}.*,|,.*\d{4}")
# 3 to 40 characters with at least one digit, such as "KT-120/B".
_CODE = re.compile(r"(?=[\w./-]*\d)[A-Za-z0-9][\w./-]{1,38}[A-Za-z0-9]", re.ASCII)
# After its label, a code may have a space or two, as "AB 12" has, or no digit, as "KETTLE-RED".
_LABELLED_CODE = re.compile(
    r"(?=.*\d)[A-Za-z0-9][\w./-]{0,39}(?: (?![a-z]+\b)[\w./-]{1,12}){0,2}"
    r"|[A-Za-z]{2,}(?:[-_][A-Za-z]+)+",
    re.ASCII,
)
# An id in a query string, such as "?sku=KT-120" or "&product_id=4711".
_ID_PARAMETER = re.compile(
    r"[?&](?:sku|pid|id|(?:product|prod|item|goods|article|sku)s?_?(?:id|no|code)|id_product|i_code)"
    r"=([\w-]{3,40})(?![^&#])",
    re.IGNORECASE,
)
# A code in a path segment, as in "kettle-12345", "kettle-B07XYZ12", "12345-kettle" or "ab12cd3".
_ID_IN_SEGMENT = re.compile(
    r"(?:^|[-_,.])(?:[a-z]?(\d{5,20})|((?=[A-Z]*\d)[A-Z0-9]{6,20}))$|^(\d{5,20})[-_]"
    r"|^((?=(?:[a-z]*\d){3})[a-z0-9]{6,20})$"
)
_FORM_FIELDS = ("sku", "product_id", "productid", "product-id", "id_product", "product")


def declared_property(claims: list[DeclaredProduct], name: str) -> Finding | None:
    """Return a product's own property, or else the one that all its offers share."""
    for claim in claims:
        shared = {getattr(option, name) for option in claim.options}
        if text := getattr(claim, name) or (shared.pop() if len(shared) == 1 else ""):
            return Finding(text, text, claim.source)
    return None


def find_sku(
    product_page: ProductPage, claims: list[DeclaredProduct], page: Page
) -> Finding | None:
    """Return the best supported code from the markup, labels, URL and order form.

    Each place proposes one code. A code's features are the places that agree on it, and `rank`
    weighs them by the table "sku".
    """
    outside_meta_tags = [claim for claim in claims if claim.source != "meta tags"]
    proposals = {
        "declared": declared_property(claims, "sku"),
        "declared_id": declared_property(outside_meta_tags, "product_id"),
        "labelled": next(_labelled_codes(product_page, "sku_label"), None),
        "model": next(_labelled_codes(product_page, "model_label"), None),
        "named_sku": next(_in_sku_elements(product_page), None),
        "in_address": _in_address(page),
        "in_order_form": _in_form(page) or declared_property(claims, "product_id"),
        "declared_mpn": declared_property(claims, "mpn"),
    }
    found = {name: each for name, each in proposals.items() if each}
    texts = [text.text for text in product_page.outline.texts]
    shown = "\n".join(texts)

    def candidate(proposal: Finding) -> Candidate[Finding]:
        features = {name: float(other.value == proposal.value) for name, other in found.items()}
        is_shown = proposal.value in shown
        # A number that is in the URL but not visible is a database id, if the page labels another
        # code.
        is_internal = proposal.value.isdigit() and not is_shown and proposal.value in page.url
        is_internal = is_internal and not found.keys().isdisjoint(("labelled", "model"))
        features |= {"shown": is_shown, "internal": is_internal}
        # A label such as "Reference" may give the manufacturer's code. A code that is also in the
        # URL is the shop's own.
        features["shown_and_in_address"] = features.get("in_address", 0) and proposal.value in texts
        return Candidate(proposal.value, features, proposal)

    best = rank(map(candidate, found.values()), "sku").best
    return best.origin if best else None


def is_code_for(declared_name: str, shown_name: str) -> bool:
    """Return True if markup has a code such as "ket_120" where the page shows a name."""
    is_code = (
        declared_name.isascii()
        and " " not in declared_name
        and bool(re.search(r"[\d_-]", declared_name))
    )
    return is_code and bool(shown_name) and fold(declared_name) not in fold(shown_name)


def find_gtin(candidates: Iterable[Finding | None]) -> Finding | None:
    """Return the first candidate that is a GTIN with a correct check digit."""
    for found in filter(None, candidates):
        digits = re.sub(r"[ -]", "", found.value)
        if re.fullmatch(r"[0-9]{8}|[0-9]{12,14}", digits) and int(digits):
            # From the right, the digits are weighted 1, 3, 1, 3 and so on.
            weighted = (int(digit) * (3 if n % 2 else 1) for n, digit in enumerate(digits[::-1]))
            if sum(weighted) % 10 == 0:
                return Finding(digits, found.snippet, found.note)
    return None


def labelled_values(product_page: ProductPage, concept: str) -> Iterator[Finding]:
    """Yield what the product's own part of the page has after the labels of a concept."""
    for pair in product_page.page.labels.find(concept):
        value = pair.value.partition("|")[0].strip()
        is_brief = 0 < len(value) <= _MAX_LABELLED_LENGTH
        if is_brief and product_page.is_own(pair.element) and not _heads_a_menu(product_page, pair):
            yield Finding(value, f"{pair.label}: {value}", "labelled on the page")


def _heads_a_menu(product_page: ProductPage, pair: LabelledValue) -> bool:
    """Return True if the value is only the first of several links, as in a box of all brands."""
    if pair.has_colon:
        return False
    # The elements that begin with the value, innermost first.
    around = [each for each in pair.element.upwards() if each.start == pair.position]
    return bool(around) and len(product_page.outline.links_in(around[-1])) > 1


def find_brand(product_page: ProductPage, claims: list[DeclaredProduct]) -> Finding | None:
    """Return the declared brand, or else what follows a label such as "Manufacturer"."""
    shown = chain(
        labelled_values(product_page, "brand_label"), labelled_values(product_page, "maker_label")
    )
    names = (each for each in shown if each.value[0].isalnum() and not _ADDRESS.search(each.value))
    return declared_property(claims, "brand") or next(names, None)


def _labelled_codes(product_page: ProductPage, concept: str) -> Iterator[Finding]:
    """Yield the codes after such a label. A colon vouches even for one that is a plain word."""
    for pair in product_page.page.labels.find(concept):
        value = pair.value.partition("|")[0].strip()
        is_word = pair.has_colon and _WORD.fullmatch(value) and not _is_filler(product_page, value)
        if (is_word or _LABELLED_CODE.fullmatch(value)) and product_page.is_own(pair.element):
            yield Finding(value, f"{pair.label}: {value}", "labelled on the page")


def _is_filler(product_page: ProductPage, value: str) -> bool:
    """Return True for a text such as "N/A", which stands where there is no code."""
    return bool(
        product_page.page.lexicon["no_identifier"].fullmatch(re.sub(r"\W", " ", value.lower()))
    )


def _in_sku_elements(product_page: ProductPage) -> Iterator[Finding]:
    for text in product_page.outline.texts:
        if (
            _CODE.fullmatch(text.text)
            and "sku" in text.element.names
            and product_page.is_own(text.element)
        ):
            yield Finding(text.text, text.text, "shown on the page")


def _in_address(page: Page) -> Finding | None:
    """Return a code in the page's URL, if the page repeats it."""
    address = unquote(page.final_url or page.url)
    segments = address.partition("?")[0].partition("#")[0].split("/")[3:]  # after the host
    codes = _ID_PARAMETER.findall(address)
    for segment in reversed(segments):
        if match := _ID_IN_SEGMENT.search(re.sub(r"\.[a-z]{1,5}$", "", segment)):
            # Each alternative of the pattern has one group, so take the one that matched.
            codes.append(match[match.lastindex or 0])
    for code in codes:
        if code.encode() in page.body and not is_row_number(code):
            return Finding(code, address, "the page's address")
    return None


def is_row_number(code: str) -> bool:
    """Return True for a small number, which is a shop's row number and not a product code."""
    return code.isdigit() and len(code) < _SHORTEST_NUMBER


def order_form_fields(page: Page) -> list[LexborNode]:
    """Return the inputs by which the page's forms say which product is ordered."""
    fields = page.tree.css("form input[name]")
    return [field for field in fields if (field.attrs.get("name") or "").lower() in _FORM_FIELDS]


def _in_form(page: Page) -> Finding | None:
    """Return the code that the order form sends, unless other products have forms too."""
    codes = {field.attrs.get("value") or "" for field in order_form_fields(page)}
    if len(codes) == 1 and _CODE.fullmatch(code := codes.pop()) and not is_row_number(code):
        return Finding(code, code, "the order form")
    return None


_LAZY_SOURCES = ("data-src", "data-lazy-src", "data-original", "data-lazy")
_SOURCE_SETS = ("data-srcset", "srcset")
# Lazy-loading placeholders such as "blank.gif", and SVG files, which are usually badges.
_STAND_IN = re.compile(
    r"(?:placeholder[^/]*|\b(?:blank|spacer|pixel|loading|lazy)\.(?:gif|png)|\.svg)(?:$|\?)", re.I
)
_MAX_ICON_WIDTH = 48


def first_picture(images: Iterable[Element], locale: Locale) -> Finding | None:
    """Return the URL of the first image that is no icon or placeholder."""
    for image in images:
        width = image.attribute("width")[:6]
        is_icon = width.isdecimal() and int(width) <= _MAX_ICON_WIDTH
        # Check the markup of the image, and of its parent if that has no text.
        if is_icon or any(b.is_named("icon_markup") for b in image.upwards(levels=2, size=0)):
            continue
        sources = [image.attribute(name) for name in (*_LAZY_SOURCES, "src")]
        # Take the first URL of a set such as "a.jpg 1x, b.jpg 2x".
        sources += ["".join(image.attribute(name).split()[:1]).rstrip(",") for name in _SOURCE_SETS]
        for source in sources:
            found = parse_finding(URL, source, locale, "shown on the page")
            if found and not _STAND_IN.search(source):
                return found
    return None


def page_traits(
    product_page: ProductPage, claims: list[DeclaredProduct], product: Findings
) -> Findings:
    """Return the MPN, condition and short ISBN of the page's product. A missing one is "".

    Traits are merged into the stored ones, where "" removes one and a name that is left out keeps
    it. The trait "gtin" holds only a ten-digit ISBN, for a product with no value in the `gtin`
    column.
    """
    traits = _declared_traits(claims)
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
    traits["brand"] = ""  # the brand has a column, so remove any that is stored as a trait
    return {TRAITS: Finding(traits, "", "")}


def variant_traits(product: Findings, option: DeclaredProduct) -> Findings:
    """Return the product's traits, overridden by those that a variant declares."""
    shared = found.value if isinstance(found := product[TRAITS], Finding) else {}
    own = {name: value for name, value in _declared_traits([option]).items() if value}
    # A variant inherits every trait but its product's ISBN.
    return {TRAITS: Finding(shared | {"gtin": ""} | own, "", "")}


def listed_traits(claims: list[DeclaredProduct]) -> Findings:
    """Return only the declared traits of a listed product, as its own page may have more."""
    return {
        TRAITS: Finding(
            {name: text for name, text in _declared_traits(claims).items() if text}, "", ""
        )
    }


def _declared_traits(claims: list[DeclaredProduct]) -> dict[str, str]:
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
