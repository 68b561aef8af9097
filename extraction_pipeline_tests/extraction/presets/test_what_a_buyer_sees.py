import pytest

from extraction_pipeline_tests.extraction.presets.pages import (
    BUY,
    card,
    declared,
    json_ld,
    offer,
    product_page,
    read,
    values,
)

RELATED = card("Glass Jug", "<b class=price>$9.00</b><p class=stock>Out of stock</p>")


@pytest.mark.parametrize(
    ("shown", "price", "list_price"),
    [
        ("<p class=price>1 349€<sup>96</sup></p>", "1349.96", None),
        ("<p class=price>$60.00 Ex Tax: $50.00</p>", "60.00", None),
        ("<span class=price-new>$90</span> <span class=price-old>$122</span>", "90.00", "122.00"),
        ("<s>$122</s><h2>$90</h2><p>10 or more $80</p><p>20 or more $70</p>", "90.00", "122.00"),
        (
            "<label><b>Subscribe &amp; save 15%</b><h2 class=price>$17.00</h2></label>"
            "<label><b>One-time purchase</b><span>$20.00</span></label>",
            "20.00",
            None,
        ),
        (
            "<div><p>Reconditionné</p><h2 class=price>149,00 €</h2></div>"
            "<div><p>Neuf</p><p class=price>199,00 €</p></div>",
            "199.00",
            None,
        ),
        ("<h2 class=price>12,45 € / kg</h2><p class=price>2,49 €</p>", "2.49", None),
        ("<h2 class=unit-price>$0.25</h2><p class=price>$5.00</p>", "5.00", None),
        ("<p>Open-box: <b class=price>$149</b></p>", None, None),
        (
            "<p>Spar-Abo: <b>17,00 €</b></p><p>Einmalige Lieferung: <b>20,00 €</b></p>",
            "20.00",
            None,
        ),
        ("<p>Member price: <b>$17</b></p><p>Non-member price: <b>$20</b></p>", "20.00", None),
        ("<p class=price>1,000円（税抜）</p><p class=price>1,100円（税込）</p>", "1100.00", None),
    ],
)
def test_the_price_is_that_of_one_new_item_today(shown, price, list_price):
    record = values(product_page(f"{shown}<p>SKU: K-1</p>{BUY}"))
    assert (record["price"], record["list_price"]) == (price, list_price)


@pytest.mark.parametrize(
    "neighbour",
    [
        f"<ul>{RELATED}</ul>",
        f"<h2>Recently viewed</h2><ul>{RELATED}</ul>",
        "<aside><h3>Also viewed</h3>Glass Jug <b class=price>$9.00</b><p>Out of stock</p></aside>",
    ],
)
@pytest.mark.parametrize(("own", "price"), [("<p>$24.00</p>", "24.00"), ("", None)])
def test_a_single_neighbour_lends_neither_its_price_nor_its_stock(neighbour, own, price):
    record = values(product_page(f"<div>{own}<p>In stock</p>{BUY}</div>{neighbour}"))
    assert (record["price"], record["in_stock"]) == (price, True)


@pytest.mark.parametrize(
    "notice",
    [
        "<li>Availability: Out Of Stock</li>",
        "<dl><dt>Verfügbarkeit<dd>Ausverkauft</dl>",
        "<p><b>Наличие:</b> Нет в наличии</p>",
        "<table><tr><td>Disponibilité<td>Rupture de stock</table>",
        "<p>Stock: 0</p>",
    ],
)
def test_a_labelled_notice_wins_over_a_button_that_is_always_there(notice):
    assert values(product_page(f"{notice}<p class=price>$24</p>{BUY}"))["in_stock"] is False


@pytest.mark.parametrize("head", ["", declared(offer(24), sku="48213")])
@pytest.mark.parametrize(
    "shown", ["<li>Product Code: AB 12</li>", "<p><b>Artikelnummer</b> <span>AB 12</span></p>"]
)
def test_the_code_that_buyers_see_wins_over_an_internal_number(shown, head):
    form = f'<form><input type=hidden name=product_id value="48213">{BUY}</form>'
    html = product_page(f"{shown}<p class=price>$24</p>{form}", head)
    assert values(html, url="https://shop.example/?product_id=48213")["sku"] == "AB 12"


@pytest.mark.parametrize(
    ("shown", "sku"),
    [
        ("<span>SKU: <span>steel-kettle</span></span>", "steel-kettle"),
        ("<p>Item #: 123456 | Model #: K9</p>", "123456"),
        ("<p>Kód: 4711-B</p>", "4711-B"),
        ("<span>SKU: <span>N/A</span></span>", None),
        ("<p>Reference: none given</p>", None),
    ],
)
def test_a_labelled_code_is_read_to_its_end_and_no_further(shown, sku):
    assert values(product_page(f"<p class=price>$24</p>{BUY}{shown}"))["sku"] == sku


def test_a_badge_in_the_heading_is_no_part_of_the_name():
    html = product_page(f"<p>$24</p>{BUY}").replace("</h1>", " <i class=badge>New</i></h1>")
    assert values(html)["name"] == "Steel Kettle"


@pytest.mark.parametrize("caption", ["", "<span>Click to zoom</span>"])
def test_a_gallery_that_is_named_for_its_popup_gives_the_image(caption):
    link = '<a href="/big.jpg"><img src="/k.jpg"></a>'
    gallery = f'<div class="image magnific-popup">{link}{caption}</div>'
    record = values(product_page(f"{gallery}<p class=price>$24</p>{BUY}"))
    assert record["image"] == "https://shop.example/k.jpg"


def test_a_buy_box_in_an_aside_is_the_products_own():
    assert values(product_page(f"<aside><p>$24</p>{BUY}</aside>"))["price"] == "24.00"


def per(quantity, price):
    return {"@type": "UnitPriceSpecification", "price": price, "referenceQuantity": quantity}


PER_KILO, PER_ITEM = per({"value": 1, "unitCode": "KGM"}, 96), per({"value": 1}, 24)
AGGREGATE = {"@type": "AggregateOffer", "lowPrice": 12, "highPrice": 30, "priceCurrency": "USD"}


@pytest.mark.parametrize(
    ("head", "price"),
    [
        (declared([AGGREGATE, offer(24)]), "24.00"),
        (declared({**AGGREGATE, "offers": [offer(12, itemCondition="Used"), offer(24)]}), "24.00"),
        (declared(offer(None, priceSpecification=[PER_KILO, PER_ITEM])), "24.00"),
        (declared(offer(None, priceSpecification=[PER_KILO])), None),
        (declared([offer(20, eligibleQuantity={"minValue": 10}), offer(24)]), "24.00"),
        (declared([offer(20, priceCurrency="GBP"), offer(24)]), None),
        (
            declared({"@id": "#o"}) + json_ld({"@type": "Store", "x": {**offer(24), "@id": "#o"}}),
            "24.00",
        ),
    ],
)
def test_declared_offers_mean_what_schema_org_says(head, price):
    assert values(product_page("", head)).get("price") == price


def test_of_two_declared_currencies_the_one_shown_counts():
    head = declared([offer(20, priceCurrency="GBP"), offer(24)])
    record = values(product_page("<p>$24.00</p>", head))
    assert (record["price"], record["price_currency"]) == ("24.00", "USD")


def test_variants_may_name_their_group():
    group = {"@type": "ProductGroup", "@id": "#g", "name": "Steel Kettle", "brand": "Acme"}
    small, large = (
        {"@type": "Product", "isVariantOf": {"@id": "#g"}, "sku": s, "size": s, "offers": offer(p)}
        for s, p in (("S", 20), ("L", 30))
    )
    html = product_page("", json_ld([group, small, large]))
    found = [record.values for record in read(html, variants=True).records]
    assert [(each["variant"], each["price"], each["brand"]) for each in found] == [
        ("S", "20.00", "Acme"),
        ("L", "30.00", "Acme"),
    ]
    record = values(product_page("", json_ld({**large, "isVariantOf": group})))
    assert (record["name"], record["sku"], record["brand"]) == ("Steel Kettle", "L", "Acme")


PROSE = "<p>We boiled water for a week, and measured how long each one took.</p>" * 10
GRID = "".join(card(f"Jug{n}", f"<b class=price>${n}.00</b>{BUY}") for n in range(1, 4))


@pytest.mark.parametrize(
    "body",
    [
        f"<p>Free delivery over $50</p><ul>{GRID}</ul>",
        f"<p>From $5</p><label>In stock</label><ul>{GRID}</ul>",
        f"<p>We tested them.</p><p>$30</p>{PROSE}",
        f'{PROSE}<a href="https://other.example/">Buy now</a>',
    ],
)
def test_a_page_of_another_kind_gives_no_record(body):
    reading = read(product_page(body))
    assert (reading.records, reading.whole) == ([], False)


@pytest.mark.parametrize("title", ["Shipping and returns", "Versandkosten"])
def test_a_help_page_with_sums_gives_no_record(title):
    table = "<table><tr><td>Standard<td>$4.99<tr><td>Express<td>$9.99</table>"
    assert read(f"<title>{title}</title><h1>{title}</h1>{table}").records == []
