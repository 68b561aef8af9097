"""A django-oscar shop on Django's own server."""

import json
import os
import shutil
from contextlib import contextmanager
from decimal import Decimal

from extraction_pipeline_tests.platforms.software import (
    HERE,
    INSTALLED,
    PYTHON,
    call,
    in_sqlite,
    serving,
)
from extraction_pipeline_tests.projects import free_port

# Oscar cuts a card's title after four words. Its Whoosh backend shows the wrong products on a last
# page whose length does not divide its offset, so no list may end in a page of four or five.
PRODUCTS = [
    ("KT-101", "Steel Kettle", "Kettles > Electric", "24.90", 12),
    ("KT-102", "Glass Kettle with Blue Light and Filter", "Kettles > Electric", "39.00", 5),
    ("KT-103", "Travel Kettle 0.5 l", "Kettles > Electric", "17.49", 0),
    ("KT-104", "Gooseneck Kettle", "Kettles > Electric", "64.00", 3),
    ("KT-201", "Copper Kettle", "Kettles > Stovetop", "1249.00", 1),
    ("KT-202", "Whistling Kettle", "Kettles > Stovetop", "29.95", 40),
    ("KT-203", "Enamel Kettle with Wooden Handle, Red", "Kettles > Stovetop", "45.00", 7),
    ("KT-204", "Enamel Kettle with Wooden Handle, Blue", "Kettles > Stovetop", "45.00", 2),
    ("TP-301", "Clay Teapot", "Teapots", "52.50", 9),
    ("TP-302", "Théière en fonte", "Teapots", "78.00", 4),
    ("TP-303", "Pot & Cup Set", "Teapots", "33.33", 0),
    ("CP-401", "Tasting Cup", "Cups", "4.20", 150),
    ("CP-402", "Double-Walled Glass", "Cups", "9.99", 60),
    ("CP-403", "Stoneware Mug", "Cups", "12.00", 25),
]
_ENVIRONMENT = os.environ | {"DJANGO_SETTINGS_MODULE": "settings"}
_PRICE_TEMPLATE = "templates/oscar/catalogue/partials/stock_record.html"
_PRODUCTS = """
    SELECT slug, product.id, title, price, value_text, price_currency,
        partner_sku, upc, num_in_stock
    FROM catalogue_product product
    JOIN partner_stockrecord stock ON stock.product_id = product.id
    LEFT JOIN catalogue_productattributevalue regular ON regular.product_id = product.id
"""


class Oscar:
    def __init__(self, folder, address):
        self.folder, self.address = folder, address

    def manage(self, *calls):
        call(PYTHON, "manage.py", input=json.dumps(calls), cwd=self.folder, env=_ENVIRONMENT)

    def table(self):
        rows = in_sqlite(self.folder / "shop.db", _PRODUCTS)
        return {
            f"{self.address}/catalogue/{slug}_{number}/": {
                "name": title,
                "price": Decimal(str(price)),
                "price_currency": currency,
                "list_price": regular and Decimal(regular),
                "list_price_currency": regular and currency,
                "code": code,
                "gtin": upc,
                "in_stock": stock > 0,
            }
            for slug, number, title, price, regular, currency, code, upc, stock in rows
        }


@contextmanager
def oscar(folder):
    shutil.copytree(HERE / "oscar_site", folder, dirs_exist_ok=True)
    _show_regular_prices(folder)
    port = free_port()
    shop = Oscar(folder, f"http://127.0.0.1:{port}")
    shop.manage(
        ("install",),
        *(("add", *product) for product in PRODUCTS),
        ("recommend", "KT-101", "TP-303"),  # sold out, beside one in stock
        ("recommend", "KT-103", "CP-401"),  # and the reverse
    )
    server = ["-m", "django", "runserver", "--noreload", "--skip-checks", f"127.0.0.1:{port}"]
    with serving(port, folder, PYTHON, *server, env=_ENVIRONMENT):
        yield shop


def _show_regular_prices(folder):
    """Oscar has no sale price, so shops add one to its price template."""
    [stock] = INSTALLED.glob(f"venv/lib/*/site-packages/oscar/{_PRICE_TEMPLATE}")
    regular = (
        "{% load currency_filters %}{% if product.attr.regular_price %}"
        "<p><del>{{ product.attr.regular_price|currency }}</del></p>{% endif %}"
    )
    (folder / _PRICE_TEMPLATE).parent.mkdir(parents=True)
    (folder / _PRICE_TEMPLATE).write_text(regular + stock.read_text())
