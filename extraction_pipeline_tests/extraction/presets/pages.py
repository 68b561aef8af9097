"""Builds pages for the presets to read."""

import json

from extraction_pipeline.extraction.presets import read_preset
from extraction_pipeline.page import Page
from extraction_pipeline.sources import schema_of

URL = "https://shop.example/kettle"
BUY = "<button>Add to cart</button>"


def json_ld(item):
    return f'<script type="application/ld+json">{json.dumps(item)}</script>'


def declared(offers, **properties):
    return json_ld({"@type": "Product", "name": "Steel Kettle", "offers": offers, **properties})


def offer(price, availability="InStock", **properties):
    return {
        "@type": "Offer",
        "price": price,
        "priceCurrency": "USD",
        "availability": f"https://schema.org/{availability}",
        **properties,
    }


def product_page(body, head="", language="en"):
    return (
        f'<html lang="{language}"><head><title>Steel Kettle | Shop</title>{head}</head>'
        f"<body><main><h1>Steel Kettle</h1>{body}</main></body></html>"
    )


def card(name, body=""):
    return (
        f'<li class="card"><img src="/{name}.jpg"><h3><a href="/{name}">{name}</a></h3>{body}</li>'
    )


def read(html, preset="product", url=URL, **options):
    return read_preset(schema_of(preset, **options), Page(html.encode(), url))


def values(html, **options):
    [record] = read(html, **options).records
    return record.values


def columns(reading, *names):
    return [tuple(record.values[name] for name in names) for record in reading.records]
