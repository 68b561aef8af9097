"""Reads [[function, argument...], ...] as JSON and calls each, in the shop's own environment."""

import io
import json
import sys
from decimal import Decimal

import django
from django.core.files.base import ContentFile
from django.core.management import call_command
from oscar.core.loading import get_class, get_model
from PIL import Image

django.setup()
Product, StockRecord = get_model("catalogue", "Product"), get_model("partner", "StockRecord")


def upc(code):
    digits = f"40000000{code[-3:]}"
    return digits + str(-(3 * sum(map(int, digits[::2])) + sum(map(int, digits[1::2]))) % 10)


def find(code):
    return Product.objects.get(stockrecords__partner_sku=code)


def install():
    call_command("migrate", run_syncdb=True)
    get_model("partner", "Partner").objects.create(name="Warehouse")
    kind = get_model("catalogue", "ProductClass").objects.create(name="Kitchenware")
    kind.attributes.create(name="Regular price", code="regular_price", type="text")


def add(code, title, category, price, stock):
    product = Product.objects.create(
        upc=upc(code), title=title, product_class_id=1, description="<p>Made to last.</p>"
    )
    product.categories.add(get_class("catalogue.categories", "create_from_breadcrumbs")(category))
    product.stockrecords.create(partner_id=1, partner_sku=code, price=price, num_in_stock=stock)
    picture = io.BytesIO()
    Image.new("RGB", (400, 400), "teal").save(picture, "JPEG")
    product.images.create(original=ContentFile(picture.getvalue(), f"{code}.jpg"))


def recommend(code, other):
    product, recommended = (find(each) for each in (code, other))
    product.primary_recommendations.create(recommendation=recommended)


def set_price(code, price, regular_price=None):
    StockRecord.objects.filter(partner_sku=code).update(price=Decimal(price))
    product = find(code)
    product.attr.regular_price = regular_price
    product.save()


def set_stock(code, stock):
    StockRecord.objects.filter(partner_sku=code).update(num_in_stock=stock)


def remove(code):
    find(code).delete()


for name, *arguments in json.load(sys.stdin):
    globals()[name](*arguments)
call_command("rebuild_index", interactive=False)
