import html
import json

import pytest

from extraction_pipeline_tests.extraction.presets.pages import (
    BUY,
    URL,
    columns,
    declared,
    json_ld,
    offer,
    product_page,
    read,
    values,
)


def as_offers(prices):
    return declared([offer(p, name=f"Steel Kettle - {size}") for size, p in prices.items()])


def as_group(prices):
    variants = [{"@type": "Product", "size": s, "offers": offer(p)} for s, p in prices.items()]
    return json_ld({"@type": "ProductGroup", "name": "Steel Kettle", "hasVariant": variants})


def as_products(prices):
    return "".join(declared(offer(p), size=size, sku=f"K-{size}") for size, p in prices.items())


def as_state(prices):
    variants = [{"title": size, "price": price * 100} for size, price in prices.items()]
    state = {"title": "Steel Kettle", "handle": "kettle", "variants": variants}
    return f'<script type="application/json">{json.dumps(state)}</script>'


def as_form(prices):
    entries = [{"attributes": {"size": s}, "display_price": p} for s, p in prices.items()]
    return f'<form data-product_variations="{html.escape(json.dumps(entries))}">{BUY}</form>'


def as_menu(prices):
    options = "".join(f"<option>{size} - ${price}.00</option>" for size, price in prices.items())
    return f'<select name="size"><option>Choose</option>{options}</select>{BUY}'


@pytest.mark.parametrize("written", [as_offers, as_group, as_products, as_state, as_form, as_menu])
def test_variants_keep_their_identity_when_prices_and_order_change(written):
    def visit(prices):
        return columns(
            read(product_page(written(prices)), variants=True), "url", "variant", "price"
        )

    assert visit({"S": 10, "L": 14}) == [(URL, "S", "10.00"), (URL, "L", "14.00")]
    assert visit({"L": 12, "S": 10}) == [(URL, "L", "12.00"), (URL, "S", "10.00")]
    assert visit({"L": 12}) == [(URL, "L", "12.00")]


def test_variants_without_names_go_by_their_sku_and_have_their_own_stock():
    head = declared([offer(10, sku="K-S"), offer(14, "OutOfStock", sku="K-L")])
    reading = read(product_page("<p>In stock</p>", head), variants=True)
    assert columns(reading, "variant", "in_stock") == [("K-S", True), ("K-L", False)]


def test_offers_that_nothing_tells_apart_are_one_record():
    record = values(product_page("", declared([offer(14), offer(10)])), variants=True)
    assert (record["variant"], record["price"]) == (None, "10.00")


def test_a_sale_that_the_markup_lacks_goes_to_the_variant_it_strikes_out():
    sale = "<del>$14</del> <ins>$12</ins>"
    reading = read(product_page(sale, as_offers({"S": 10, "L": 14})), variants=True)
    assert columns(reading, "variant", "price") == [("S", "10.00"), ("L", "12.00")]
    assert "price" in read(product_page(sale, as_offers({"S": 14, "L": 14})), variants=True).unread


def test_the_address_chooses_a_variant():
    offers = [offer(10, sku="S", url="?variant=1"), offer(14, sku="L", url="?variant=2")]
    record = values(product_page("", declared(offers)), url=f"{URL}?variant=2&utm_source=mail")
    assert (record["price"], record["sku"], record["url"]) == ("14.00", "L", f"{URL}?variant=2")


@pytest.mark.parametrize("key", [["url"], ["sku"]])
def test_the_many_records_of_a_products_page_are_the_variants_that_the_key_tells_apart(key):
    offers = [offer(p, sku=size, url=f"?variant={size}") for size, p in (("S", 10), ("L", 14))]
    reading = read(product_page(declared(offers)), many=True, key=key)
    assert columns(reading, "url", "sku", "price") == [
        (f"{URL}?variant=S", "S", "10.00"),
        (f"{URL}?variant=L", "L", "14.00"),
    ]


def test_variants_that_the_key_cannot_tell_apart_stay_one_record():
    reading = read(product_page(as_offers({"S": 10, "L": 14})), many=True, key=["url"])
    assert columns(reading, "url", "price") == [(URL, "10.00")]


def test_a_last_variant_does_not_alter_a_record_that_is_keyed_by_name():
    page = product_page(declared([offer(10, sku="S", url="?variant=S")]))
    assert columns(read(page, many=True, key=["name"]), "url") == [(URL,)]


def test_a_variant_of_a_nameless_group_does_not_hide_the_page_s_own_product():
    other = {"@type": "Product", "name": "Mug", "isVariantOf": {"@type": "ProductGroup"}}
    page = product_page(BUY, declared(offer("24.90"), sku="K-129") + json_ld(other))
    assert values(page)["sku"] == "K-129"


def test_an_offer_without_a_currency_keeps_that_of_its_variant():
    variants = [
        {"@type": "Product", "size": size, "priceCurrency": "EUR", "offers": {"price": "24.90"}}
        for size in "SM"
    ]
    group = json_ld({"@type": "ProductGroup", "name": "Steel Kettle", "hasVariant": variants})
    assert (
        columns(read(product_page(BUY, group), variants=True), "price_currency") == [("EUR",)] * 2
    )
