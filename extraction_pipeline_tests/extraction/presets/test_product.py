import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from extraction_pipeline.sources import Field
from extraction_pipeline_tests.extraction.presets.pages import (
    BUY,
    URL,
    card,
    declared,
    json_ld,
    offer,
    product_page,
    read,
    values,
)

PRICE = "<p class=price>$24.90</p>"


def test_every_field_is_read_from_schema_org_data():
    former = {"priceType": "https://schema.org/StrikethroughPrice", "price": 30}
    head = declared(
        offer("24.9", priceSpecification=former),
        sku="K-1",
        gtin13="4006381333931",
        brand={"@type": "Brand", "name": "Brew &amp; Co"},
        image=[{"@type": "ImageObject", "url": "/k.jpg"}],
    )
    assert values(product_page("", head), url=f"{URL}?utm_source=mail") == {
        "name": "Steel Kettle",
        "price": "24.90",
        "price_currency": "USD",
        "list_price": "30.00",
        "list_price_currency": "USD",
        "sku": "K-1",
        "gtin": "4006381333931",
        "brand": "Brew & Co",
        "in_stock": True,
        "image": "https://shop.example/k.jpg",
        "url": URL,
    }


def test_a_related_product_in_the_markup_is_not_the_product():
    mug = json_ld({"@type": "Product", "name": "Mug", "sku": "M-1", "offers": offer(5)})
    record = values(product_page("", mug + declared(offer(25))))
    assert (record["name"], record["price"], record["sku"]) == ("Steel Kettle", "25.00", None)


@pytest.mark.parametrize(
    ("shown", "availability", "in_stock"),
    [
        ("<p>In stock</p>", None, True),
        ("<p>Nicht auf Lager</p>", None, False),
        ("<button disabled>Sold out</button>", "InStock", False),
        ("<p class=stock>Only 2 left in stock</p>", "OutOfStock", True),
        (f"<p class=stock>Out of stock</p>{BUY}", "InStock", False),
        (f'<p class="badge">Sold out</p>{BUY}', "InStock", True),
        (f"<label>XL <i>Sold out</i></label>{BUY}", None, True),
        ("<p hidden>Sold out</p>", "InStock", True),
        (f"<p class=stock>Ask our team</p>{BUY}", None, None),
        ("", "PreOrder", None),
    ],
)
def test_stock_is_what_the_page_says_and_unknown_is_never_in_stock(shown, availability, in_stock):
    head = declared(offer(24.9, availability)) if availability else ""
    assert values(product_page(PRICE + shown, head))["in_stock"] is in_stock


def test_sold_out_beside_a_working_button_is_unread():
    reading = read(product_page(f"{PRICE}<p>Sold out</p>{BUY}"))
    assert "in_stock" in reading.unread and "in_stock" not in reading.records[0].values


@pytest.mark.parametrize(
    ("shown", "url", "sku"),
    [
        ("<p>SKU: K-100</p>", URL, "K-100"),
        ("<dl><dt>Artikelnummer</dt><dd>100.25</dd></dl>", URL, "100.25"),
        ("<p>商品番号：A1234</p>", URL, "A1234"),
        ('<p class="product-sku">K-100</p>', URL, "K-100"),
        ('<form><input type="hidden" name="product_id" value="73105"></form>', URL, "73105"),
        ('<div data-id="5512034"></div>', f"{URL}-5512034.html", "5512034"),
        ("", f"{URL}-5512034.html", None),
        ("<p>SKU: N/A</p><p>Refund within 30 days</p>", URL, None),
    ],
)
def test_the_sku_is_labelled_or_in_the_address(shown, url, sku):
    assert values(product_page(PRICE + shown), url=url)["sku"] == sku


@pytest.mark.parametrize(("code", "gtin"), [("4006381333931",) * 2, ("4006381333932", None)])
def test_a_gtin_must_pass_its_check_digit(code, gtin):
    assert values(product_page(f"{PRICE}<p>EAN: {code}</p>"))["gtin"] == gtin


def test_a_lazy_image_gives_its_real_address():
    images = '<img class="logo" src="/l.png"><img src="data:image/gif;base64,AA" data-src="/k.jpg">'
    assert values(product_page(images + PRICE))["image"] == "https://shop.example/k.jpg"


@pytest.mark.parametrize(
    ("page", "problem"),
    [
        ("<title>Robot check</title><h1>Robot check</h1><p>Are you human?</p>", "no product"),
        ("<title>Shop</title><div id=app></div><script src=/app.js></script>", "no product"),
        ("", "no product"),
        ("<h1>Not found</h1><p>This page is no longer available.</p>", "no product"),
        ("<p>$4.99 delivery</p><h1>Back soon</h1><p>Temporarily unavailable</p>", "no product"),
        ("<h1>Access denied</h1><p>Reference #18.2d4f</p>", "no product"),
        ("<h1>Service unavailable</h1><footer>Delivery $4.99</footer>", "no product"),
        (f"<h1>Kettles</h1><ul>{card('A', '$5' + BUY)}{card('B', '$6' + BUY)}</ul>", "many"),
        (f"<h1>Kettles</h1><p>In stock</p><ul>{card('A', '$5')}{card('B', '$6')}</ul>", "many"),
    ],
)
def test_a_page_that_is_not_a_products_gives_no_record(page, problem):
    reading = read(page)
    assert (reading.records, reading.whole) == ([], False)
    assert problem in reading.problem


def test_a_source_may_retype_and_add_fields():
    record = values(product_page(PRICE), fields={"price": Field(type="number"), "tag": Field()})
    assert record["price"] == 24.9
    assert "price_currency" not in record and "tag" not in record


def test_deep_nesting_within_the_limit_is_read():
    assert values(product_page("<span>" * 5000 + PRICE))["price"] == "24.90"


KEYS = st.sampled_from(
    ["@type", "@id", "name", "offers", "price", "priceSpecification", "hasVariant", "image", "url"]
)
SCALARS = st.none() | st.booleans() | st.floats() | st.sampled_from(["Product", "5", "//[", "?a=b"])
JSON = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.dictionaries(KEYS, JSON), st.booleans())
def test_misshapen_markup_never_displaces_a_plainly_shown_price(item, variants):
    page = product_page(PRICE + BUY, json_ld({**item, "@type": "Product"}))
    assert values(page)["price"] == "24.90"
    assert read(page, many=True, variants=variants).records
