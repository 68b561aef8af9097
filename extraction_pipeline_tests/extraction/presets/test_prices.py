import json

import pytest

from extraction_pipeline_tests.extraction.presets.pages import (
    BUY,
    card,
    declared,
    offer,
    product_page,
    read,
    values,
)


@pytest.mark.parametrize(
    ("language", "shown", "price", "currency"),
    [
        ("de", "<p>1.299,00 €</p>", "1299.00", "EUR"),
        ("de", "<p>1.015 €</p>", "1015.00", "EUR"),
        ("fr", "<p>1&nbsp;299,00 €</p>", "1299.00", "EUR"),
        ("fr", "<p><b>24</b><sup>€90</sup></p>", "24.90", "EUR"),
        ("en-IN", "<p>₹1,29,900</p>", "129900.00", "INR"),
        ("en-US", "<p><sup>$</sup><b>24</b><sup>90</sup></p>", "24.90", "USD"),
        ("pl", "<p><b>1 148</b><i>,</i><sup>50</sup><i>zł</i></p>", "1148.50", "PLN"),
        ("ko", "<p><b>30,000</b>원</p>", "30000.00", "KRW"),
        ("ru", "<p>Цена: 2 490 руб.</p>", "2490.00", "RUB"),
        ("en", '<p class="price">24.90</p>', "24.90", None),
        ("en", "<p>£10.00 - £14.00</p>", "10.00", "GBP"),
        ("en", "<p><b>£10.00</b> to <b>£14.00</b></p>", "10.00", "GBP"),
        ("en", "<p>£20.00 ex VAT</p><p>£24.00 inc VAT</p>", "24.00", "GBP"),
    ],
)
def test_a_price_is_read_as_the_page_writes_it(language, shown, price, currency):
    record = values(product_page(shown + BUY, language=language))
    assert (record["price"], record["price_currency"]) == (price, currency)


@pytest.mark.parametrize(
    "shown",
    [
        "<del><span class=price>$80</span></del><ins>$60</ins>",
        "<p class=price><s>$80</s> $60</p>",
        '<p class="price" style="text-decoration: line-through">$80</p><p>$60</p>',
        '<p class="old-price">$80</p><p class="price">$60</p>',
        '<p class="price-item--regular">$80</p><p class="price-item--sale">$60</p>',
        "<p>Was $80, now $60</p>",
        "<p>-25%</p><p>$80</p><p>$60</p>",
        "<table><tr><td>List price:<td>$80<tr><td>Price:<td>$60<tr><td>You save:<td>$20</table>",
    ],
)
def test_a_former_price_is_the_list_price(shown):
    record = values(product_page(shown))
    assert (record["price"], record["list_price"]) == ("60.00", "80.00")


def test_what_a_buyer_sees_overrules_json_ld_and_the_disagreement_is_recorded():
    [record] = read(product_page("<del>$100</del> <b>$80</b>", declared(offer(100)))).records
    assert (record.values["price"], record.values["list_price"]) == ("80.00", "100.00")
    assert record.values["price_currency"] == "USD"
    assert "overrules 100.00 in JSON-LD" in record.evidence["price"].note


def test_every_spelling_of_a_price_gives_one_value():
    microdata = """<div itemscope itemtype="https://schema.org/Product">
        <p itemprop="offers" itemscope itemtype="https://schema.org/Offer">
        <meta itemprop="priceCurrency" content="EUR"><span itemprop="price">{}</span></p></div>"""
    head = declared(offer(45.5, priceCurrency="EUR"))
    visits = [values(product_page(microdata.format(p), head)) for p in ("45.50", "45,50")]
    visits.append(values(product_page("", head)))
    assert visits[0]["price"] == "45.50"
    assert visits[0] == visits[1] == visits[2]


DECOYS = [
    "<p>$4.99 delivery</p>",
    "<p><b>$4.99</b> delivery</p>",
    "<p>Shipping: <b>$4.99</b></p>",
    '<p class="shipping-price">$4.99</p>',
    f"<p>Free returns on orders over $50</p>{BUY}",
    "<p>or 4 payments of $6.25</p>",
    "<p>$5/month</p>",
    "<p>Versand 4,99 €</p>",
    '<p class="price" hidden>$4.99</p><p>In stock</p>',
    f"{BUY}<ul>{card('Mug', '<b class=price>$5</b>')}{card('Cup', '<b class=price>$6</b>')}</ul>",
    f"{BUY}<section><h2>You may also like</h2><p>Mug</p><p class=price>$5</p></section>",
]


@pytest.mark.parametrize("decoy", DECOYS)
def test_when_the_price_leaves_no_other_amount_takes_its_place(decoy):
    assert values(product_page(f"<p class=price>$24.90</p>{decoy}"))["price"] == "24.90"
    reading = read(product_page(decoy))
    assert reading.whole and not reading.unread
    assert reading.records[0].values["price"] is None


@pytest.mark.parametrize(
    "page",
    [
        product_page("<p class=price>$20</p><p class=price>$15</p>"),
        product_page("<del>$100</del>", declared(offer(100))),
        product_page("", declared(offer(100)) + '<meta property="og:price:amount" content="90">'),
    ],
)
def test_a_conflict_that_nothing_settles_leaves_the_price_unread(page):
    reading = read(page)
    assert "price" not in reading.records[0].values
    assert "`css` selector" in reading.unread["price"]


def test_markup_settles_which_of_two_shown_prices_is_meant():
    page = product_page("<p class=price>$20</p><p class=price>$15</p>", declared(offer(15)))
    assert values(page)["price"] == "15.00"


def test_the_order_of_offers_changes_nothing():
    offers = [offer(14, sku="L"), offer(10, "OutOfStock", sku="S")]
    forward, backward = (values(product_page("", declared(o))) for o in (offers, offers[::-1]))
    assert forward == backward
    assert (forward["price"], forward["in_stock"], forward["sku"]) == ("10.00", True, None)


def test_a_declared_zero_is_no_price():
    assert values(product_page("", declared(offer("0.00"))))["price"] is None


@pytest.mark.parametrize(
    "product",
    [
        {"name": "Steel Kettle", "price": {"value": 24.9, "currency": "EUR"}},
        {"name": "Steel Kettle", "price": {"centAmount": 2490, "currencyCode": "EUR"}},
        {
            "name": "Steel Kettle",
            "price": {"centAmount": 24900, "fractionDigits": 3, "currencyCode": "KWD"},
        },
        {"title": "Steel Kettle", "handle": "kettle", "variants": [{"price": 2490}]},
    ],
)
def test_a_script_shell_is_read_from_its_state(product):
    state = json.dumps({"related": [{"name": "Mug", "price": "5.00"}], "product": product})
    record = values(f"<title>Steel Kettle</title><div id=app></div><script>s = {state}</script>")
    assert (record["name"], record["price"]) == ("Steel Kettle", "24.90")


def test_a_whole_number_in_state_may_be_cents_so_it_is_not_used():
    state = '<script>s = {"name": "Steel Kettle", "price": 2490}</script>'
    assert values(product_page(BUY, state))["price"] is None
