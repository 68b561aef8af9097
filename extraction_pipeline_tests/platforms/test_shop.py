"""A django-oscar shop through a week of ordinary trade."""

import pytest

from extraction_pipeline_tests.platforms.oscar import oscar
from extraction_pipeline_tests.platforms.watching import Watcher

pytestmark = pytest.mark.platforms

PRICES = ["name", "price", "price_currency", "list_price", "list_price_currency"]


@pytest.fixture(scope="module")
def watcher(tmp_path_factory):
    with oscar(tmp_path_factory.mktemp("shop")) as shop:
        shop.manage(("set_price", "KT-102", "31.00", "39.00"))
        watcher = Watcher(tmp_path_factory.mktemp("data"), shop)
        declare_sources(watcher, shop)
        watcher.visit("the first visit", events=14)
        watcher.visit("nothing changes", events=0)

        shop.manage(
            ("set_price", "KT-101", "26.50"),
            ("set_price", "KT-201", "999.00", "1249.00"),
            ("set_price", "CP-401", "3.50", "4.20"),  # also shown beside another product
            ("set_stock", "KT-202", 0),
            ("set_stock", "KT-203", 6),  # fewer, and still in stock
        )
        watcher.visit("a price rises, two sales start, an item sells out", events=8)

        shop.manage(
            ("set_price", "KT-102", "39.00"),
            ("set_price", "KT-201", "1249.00"),
            ("set_price", "CP-401", "4.20"),
            ("set_stock", "TP-303", 8),
            ("remove", "KT-104"),
            ("remove", "CP-403"),
        )
        watcher.visit("all sales end, an item is back, the last page is deleted", events=12)

        shop.manage(
            ("add", "TP-304", "Glass Teapot", "Teapots", "21.00", 3),
            ("add", "JR-501", "Tea Caddy", "Jars", "8.75", 0),
            ("set_price", "TP-302", "59.00", "78.00"),
        )
        watcher.visit("new items fill a new page, and a sale starts", events=5)
    return watcher


def declare_sources(watcher, shop):
    catalogue = f"{shop.address}/catalogue/"
    listing = {"urls": [catalogue], "records": "many", "paginate": "auto"}
    watcher.declare("cards", [*PRICES, "in_stock"], **listing, preset="product")
    watcher.declare(
        "details",
        [*PRICES, "gtin", "in_stock"],
        **listing,
        css="article.product_pod",
        fields={"url": {"type": "url", "css": "h3 a"}},
        follow={"preset": "product"},
    )
    watcher.add("whole_site", [*PRICES, "gtin", "in_stock"], shop.address, "--whole-site")
    shown = {row["code"]: {"url": url, **row} for url, row in shop.table().items()}
    fields = {"name": "text", "price": "price", "list_price": "price", "in_stock": "boolean"}

    def example(code, *names):
        return {name: str(shown[code][name]) for name in names if shown[code][name] is not None}

    watcher.declare(
        "taught",
        [*PRICES, "gtin", "in_stock"],
        **listing,
        fields={"url": "url", **fields},
        examples=[
            {"url": catalogue, "values": example(code, "url", *fields)}
            for code in ("KT-101", "KT-102", "KT-103")
        ],
        follow={
            "fields": {"gtin": "text"},
            "examples": [{"url": shown["KT-101"]["url"], "values": example("KT-101", "gtin")}],
        },
    )


@pytest.mark.parametrize("source", ["cards", "details", "taught", "whole_site"])
def test_the_table_and_the_log_follow_the_shops_database(watcher, source):
    watcher.check(source)
