"""Small pages and schemas for the tests of this package."""

import re

from extraction_pipeline.page import Page
from extraction_pipeline.sources import schema_of

URL = "https://shop.example/kettles"
FIELDS = {"name": {"required": True}, "price": "price"}
PRODUCT = schema_of(FIELDS)
LISTING = schema_of(FIELDS, many=True, key=["name"])
KETTLE = {"name": "Steel Kettle", "price": "$24.90"}


def page(body, url=URL, lang="en", context=None):
    html = f'<html lang="{lang}"><body>{body}</body></html>'
    return Page(html.encode(), url, context=context or {})


def kettle(price="$24.90", more=""):
    return page(f"<h1>Steel Kettle</h1><p>{price}</p>{more}")


def cards(*items, before="", after=""):
    """Each item is a name and what stands under it."""
    inner = "".join(f"<div class=card><h3>{name}</h3><p>{rest}</p></div>" for name, rest in items)
    return page(f"{before}<div>{inner}</div>{after}")


def items(count):
    return [(f"Item {number}", f"${number + 100}.50") for number in range(count)]


def listed(*rows):
    return [{"name": name, "price": price} for name, price in rows]


def honest(request):
    """A model that lists the items that it is shown."""
    return {"records": listed(*re.findall(r"(Item \d+)(?:[\s|]+(\$[\d.]+))?", request.page))}


def prices(reading):
    """By name; "unread" where the price was not extracted."""
    found = {r.values["name"]: r.values.get("price", "unread") for r in reading.records}
    assert len(found) == len(reading.records)
    return found


def reasons(reading):
    return [rejection.reason for rejection in reading.rejections]
