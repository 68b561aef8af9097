"""Feeds of entries and of products, and the platforms' listings."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.extraction.paths import reader
from extraction_pipeline.page import Page
from extraction_pipeline_tests.extraction.paths.documents import Visits
from extraction_pipeline_tests.page.formats.writers import served
from extraction_pipeline_tests.projects import listing


def feed(*items):
    channel = f"<channel><title>Shop</title>{''.join(f'<item>{i}</item>' for i in items)}</channel>"
    namespace = 'xmlns:g="http://base.google.com/ns/1.0"' * ("<g:" in channel)
    return f'<?xml version="1.0"?><rss version="2.0" {namespace}>{channel}</rss>'


def entry(title, link, day, zone="+0000"):
    published = f"<pubDate>{day:02} Jul 2026 09:30:00 {zone}</pubDate>"
    return f"<title>{title}</title><link>{link}</link>{published}"


@pytest.mark.parametrize("flags", [[], ["--preset", "article"]])
@pytest.mark.parametrize("site", ["https://blog.example", "http://www.blog.example"])
def test_entries_stay_the_same_when_their_site_is_spelt_otherwise(project, shop, add, site, flags):
    def entries(site):
        return feed(entry("Tea", f"{site}/tea", 1), entry("Jam", f"{site}/jam", 2))

    add(entries("http://blog.example"), *flags)
    project.visit()
    shop.pages["/"] = entries(site)
    assert [change[1] for change in project.visit()] == ["url", "url"]
    assert project.visit() == [] and len(project.records()) == 2


def test_a_link_that_is_used_again_is_a_new_entry(project, shop, add):
    down, up, slow = (
        entry(title, "https://status.example/", day)
        for day, title in enumerate(["Down", "Up", "Slow"], 1)
    )
    add(feed(down))
    steps = [([down], 1), ([up, down], 1), ([up], 0), ([slow], 1), ([slow], 0), ([slow, up], 0)]
    for items, new in steps:
        shop.pages["/"] = feed(*items)
        assert [change[1] for change in project.visit()] == ["added"] * new
    assert sorted(each["title"] for each in project.records()) == ["Down", "Slow", "Up"]


@pytest.mark.parametrize(("zone", "utc"), [("CEST", "07:30"), ("EST", "14:30"), ("IST", None)])
def test_a_feed_s_date_is_in_the_zone_that_it_names(zone, utc):
    found = Visits("article").column("published", feed(entry("Tea", "https://a.example/", 1, zone)))
    assert found == [utc and f"2026-07-01T{utc}:00+00:00"]


def offer(period=""):
    shipping = "<g:shipping><g:price>4.95 EUR</g:price></g:shipping>"
    sale = f"<g:sale_price_effective_date>{period}</g:sale_price_effective_date>"
    return (
        "<g:id>K1</g:id><g:title>Steel Kettle</g:title><g:link>https://shop.example/k1</g:link>"
        f"<g:price>29.90 EUR</g:price>{shipping}<g:sale_price>24.90 EUR</g:sale_price>{sale}"
        "<g:availability>out_of_stock</g:availability>"
    )


@pytest.mark.parametrize(
    ("period", "prices"),
    [
        ("", ("24.90", "29.90")),
        ("2026-02-01T13:00-0800/2026-04-01T15:30-0800", ("24.90", "29.90")),
        ("2026-03-01/2026-03-02", ("24.90", "29.90")),
        ("2026-01-01T00:00Z/2026-02-01T00:00Z", ("29.90", None)),
        ("2026-04-01T00:00Z/2026-05-01T00:00Z", ("29.90", None)),
        ("2026-03-01 00:00/2026-03-01 23:59", ("29.90", None)),
        ("spring", (None, None)),
    ],
)
def test_a_merchant_feed_gives_today_s_price(period, prices):
    [found] = Visits("product").read(feed(offer(period)))
    assert (found["price"], found["list_price"]) == prices
    assert (found["sku"], found["name"], found["in_stock"]) == ("K1", "Steel Kettle", False)


def test_an_unchanged_merchant_feed_is_read_again_once_its_sale_has_ended(
    project, add, monkeypatch
):
    end = datetime.now(UTC) + timedelta(days=1)
    source = add(feed(offer(f"2020-01-01T00:00Z/{end.isoformat()}")))
    assert (source["key"], source["window"]) == (["sku"], False)
    told = []

    def as_if_a_day_later(page, change=reader.next_price_change):
        told.append(change(page))
        return told[-1] - timedelta(days=1)

    monkeypatch.setattr(reader, "next_price_change", as_if_a_day_later)
    project.visit()
    project.visit()
    assert set(told) == {end}
    assert project.sql("SELECT max(unchanged_pages) FROM snapshots") == [(0,)]


def store_item(number, price, regular):
    prices = {"price": price, "regular_price": regular, "sale_price": price}
    prices |= {"currency_code": "GBP", "currency_minor_unit": 2}
    item = {"id": number, "name": f"Tea {number}", "permalink": f"https://shop.example/{number}"}
    return item | {"prices": prices, "on_sale": True, "is_in_stock": True, "sku": "", "images": []}


STORE = [store_item(7, "350", "350"), store_item(8, "0", "0"), store_item(9, "199", "250")]


def test_woocommerce_s_amounts_are_in_minor_units(project, add):
    add(served(json.dumps(STORE), "application/json"))
    found = [
        (row["record"]["price"], row["record"]["list_price"]) for row in project.rows("preview")
    ]
    assert found == [("3.50", None), (None, None), ("1.99", "2.50")]
    assert Visits("product").column("price", STORE) == ["3.50", None, "1.99"]


def test_shopify_s_listing_is_that_of_the_page_s_market(project, shop, add):
    def products(*prices):
        variants = [{"price": p, "sku": p, "available": p == prices[-1]} for p in prices]
        item = {"id": 1, "title": "Steel", "handle": "steel", "vendor": "Acme", "images": []}
        item["variants"] = [each | {"compare_at_price": None} for each in variants]
        return lambda request: served(
            json.dumps({"products": [item] if request.path.endswith("page=1") else []}),
            "application/json",
        )

    shop.pages["/products.json"] = products("10.00", "20.00")
    shop.pages["/ja-jp/products.json"] = products("1500", "3000")
    script = 'Shopify.shop = "a"; Shopify.currency = {"active":"JPY","rate":"150.0"};'
    add(
        listing(Steel=1).replace("</head>", f"<script>{script}</script></head>"),
        "--api",
        path="/ja-jp",
    )
    [found] = [row["record"] for row in project.rows("preview")]
    assert (found["price"], found["price_currency"], found["in_stock"]) == ("3000.00", "JPY", True)
    assert found["url"] == f"{shop.url}/ja-jp/products/steel"


def test_a_feed_of_too_many_entries_is_refused_unparsed():
    page = Page(feed(*["<guid>1</guid>"] * 50_001).encode())
    with pytest.raises(PipelineError, match="over 50,000 entries"):
        _ = page.document
