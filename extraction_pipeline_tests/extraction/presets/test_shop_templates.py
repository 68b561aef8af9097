"""What the templates of common shop systems write, and what the product preset makes of it."""

import pytest

from extraction_pipeline_tests.extraction.presets.pages import (
    BUY,
    card,
    columns,
    declared,
    json_ld,
    offer,
    product_page,
    read,
    values,
)

PRICE = '<p class="price">$24.90</p>'


@pytest.mark.parametrize(
    ("facts", "sku"),
    [
        ("<li>Model: KET-120</li>", "KET-120"),
        ("<li>Modell: WASSERKOCHER</li>", "WASSERKOCHER"),
        ("<li>Model: KET-120</li><li>SKU: 2738</li>", "2738"),
        ("<li>SKU: N/A</li>", None),
        ("<li>Model:</li>", None),
    ],
)
def test_the_code_is_the_one_that_is_shown_and_not_the_row_number(facts, sku):
    form = '<form><input type="hidden" name="products_id" value="101"></form>'
    html = product_page(f"{PRICE}{BUY}<ul>{facts}</ul>{form}")
    assert values(html, url="https://shop.example/?products_id=101")["sku"] == sku


@pytest.mark.parametrize(
    ("facts", "brand"),
    [
        ("<li>Manufactured by: Fox</li>", "Fox"),
        ("<li>Valmistaja: <a href=/fox>Fox</a></li>", "Fox"),
        ('<li><b>Brand:</b> <a href=/fox><img alt="Fox" src=/fox.png></a></li>', "Fox"),
        ("<li><b>Brand:</b> <img src=/fox.png></li></ul><h4>Reviews</h4><ul>", None),
        ("<li>Hersteller: Fox GmbH, Weg 1, 10115 Berlin</li>", None),
        ("</ul><h3>Hersteller</h3><ul><li><a href=/a>Fox</a><li><a href=/b>Otter</a>", None),
    ],
)
def test_the_brand_is_what_its_label_names(facts, brand):
    assert values(product_page(f"{PRICE}{BUY}<ul>{facts}</ul>"))["brand"] == brand


@pytest.mark.parametrize(
    ("block", "prices"),
    [
        (
            '<span class="normalprice">$120</span> <span class="specialPrice">$90</span><br>'
            '<span class="salePrice">Sale: $85</span>',
            ("85.00", "120.00"),
        ),
        (
            '<span class="normalprice">$100</span> <s>$75</s><img alt="It\'s Free!" src=/f.png>',
            (None, None),
        ),
        ('<p class="modal_price">$24.90</p>', ("24.90", None)),
        ("<h2>$19.00</h2><h5><del>$30.00</del></h5>", ("19.00", "30.00")),
    ],
)
def test_price_blocks(block, prices):
    reading = read(product_page(f"<div>{block}</div>{BUY}"))
    assert columns(reading, "price", "list_price") == [prices]


def test_a_side_box_that_ends_where_the_product_starts_gives_no_list_price():
    box = f"<ul>{card('Jug', '<s>$64.95</s>')}</ul><p>Home :: Voucher $5.00</p>"
    html = product_page(f'<p class="price">$5.00</p>{BUY}').replace("<main>", f"<main>{box}")
    assert columns(read(html), "price", "list_price") == [("5.00", None)]


def test_names_are_as_the_page_shows_them():
    head = declared(offer("24.90"), brand="Dolce &amp;amp; Gabbana", name="ket_120")
    found = values(product_page(PRICE, head))
    assert (found["name"], found["brand"]) == ("Steel Kettle", "Dolce & Gabbana")
    entries = [
        {"@type": "Product", "name": f"p-{n}", "url": f"/{name}", "offers": offer("24.90")}
        for n, name in enumerate(["Jug", "Pot", "Urn"])
    ]
    cards = "".join(card(name, PRICE) for name in ["Jug", "Pot", "Urn"])
    listing = product_page(f"<ul>{cards}</ul>", json_ld(entries))
    assert columns(read(listing, many=True), "name") == [("Jug",), ("Pot",), ("Urn",)]


@pytest.mark.parametrize(
    "details",
    [
        [{"price": 30, "priceType": "https://schema.org/MinimumAdvertisedPrice"}, {"price": 20}],
        [{"price": 12, "priceType": "https://schema.org/InvoicePrice"}, {"price": 20}],
        [{"price": 15, "validThrough": "2001-01-31"}, {"price": 20}],
        [{"price": 30}, {"price": 20, "priceType": "https://schema.org/SalePrice"}],
        [{"price": 20}, {"price": 15, "priceType": "SalePrice", "validThrough": "2001-01-31"}],
        [{"price": 80, "unitText": "kg"}, {"price": 20}],
        [{"price": 20, "referenceQuantity": {"value": 250, "valueReference": {"value": 100}}}],
    ],
)
def test_of_several_declared_prices_it_takes_that_of_today(details):
    head = declared({"@type": "Offer", "priceCurrency": "USD", "priceSpecification": details})
    assert values(product_page("", head))["price"] == "20.00"


def test_a_variant_that_only_points_to_another_page_is_none():
    variants = [
        {"@type": "Product", "size": size, "offers": offer("20", "OutOfStock")} for size in "SM"
    ]
    group = {"@type": "ProductGroup", "name": "Steel Kettle"}
    html = product_page("", json_ld(group | {"hasVariant": [*variants, {"url": "/kettle?c=red"}]}))
    assert columns(read(html, variants=True), "variant") == [("S",), ("M",)]
    assert values(html)["in_stock"] is False


@pytest.mark.parametrize(
    ("order", "in_stock"),
    [
        (BUY, True),
        ("<button disabled>Add to cart</button>", None),
        ("<button>Pre-order</button>", None),
        (f'<p class="stock">Ask the smith</p>{BUY}', None),
        ("<p>Sold out</p>", False),
    ],
)
def test_a_working_button_is_a_sign_of_stock_where_there_is_no_other(order, in_stock):
    assert values(product_page(PRICE + order))["in_stock"] is in_stock


def test_a_table_with_one_cell_sold_out_is_no_product():
    rows = "<tr><td>Monday<td>Open<tr><td>Tuesday<td>Sold out"
    assert not read(product_page(f"<table><tr><th>Day<th>Seats{rows}</table>")).records
