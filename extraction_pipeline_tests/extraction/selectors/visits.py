"""A source that is visited again and again, with its state stored between visits as JSON."""

import json
from dataclasses import replace

from extraction_pipeline.common.records import Record
from extraction_pipeline.extraction import PageSet
from extraction_pipeline.extraction.selectors import Selectors
from extraction_pipeline.page import Page
from extraction_pipeline.sources import Example, Field, Schema

URL = "https://shop.example/item"
KETTLE = {"name": "Steel Kettle", "price": "24.90"}


def pages_at_hand(markup, known=None, only=None):
    def load(url):
        return Page(markup[url].encode(), url) if url in markup else None

    last = {url: [Record(url, each) for each in values] for url, values in (known or {}).items()}
    return PageSet(list(markup) if only is None else only, load, last, is_local=True)


def schema(fields, examples=(), **options):
    return Schema(
        {name: Field.model_validate(spec) for name, spec in fields.items()},
        examples=tuple(
            each if isinstance(each, Example) else Example(url=URL, values=each)
            for each in examples
        ),
        **options,
    )


class Site:
    def __init__(self, fields, examples=(), **options):
        self.schema = schema(fields, examples, **options)
        self.stored = None
        self.known = {}
        self.repairs = []

    def redefine(self, fields, examples=()):
        new = schema(fields, examples)
        self.schema = replace(self.schema, fields=new.fields, examples=new.examples)

    def selectors(self):
        return Selectors(self.schema, self.stored)

    def store(self, selectors):
        self.stored = json.loads(json.dumps(selectors.dump()))
        self.repairs = selectors.repairs

    def visit_all(self, markup, only=None):
        selectors = self.selectors()
        readings = selectors.read_pages(pages_at_hand(markup, self.known, only))
        self.store(selectors)
        for url, reading in readings.items():
            now = [record.values for record in reading.records]
            if reading.whole and not self.schema.many:
                now = [{**next(iter(self.known.get(url, [])), {}), **now[0]}]
            if reading.whole:
                self.known[url] = now
        return readings

    def visit(self, markup, url=URL):
        return self.visit_all({url: markup})[url]

    def values(self, markup, url=URL):
        """The one record of a page, without its currencies."""
        (record,) = rows(self.visit(markup, url))
        return record


def rows(reading):
    return [
        {name: value for name, value in record.values.items() if not name.endswith("_currency")}
        for record in reading.records
    ]


def page(main, head=""):
    return (
        f'<html lang="en"><head>{head}</head><body><nav class="menu"><a href="/">Home</a></nav>'
        f'<main class="shop">{main}</main><footer class="legal">Terms</footer></body></html>'
    )


def product(offer='<span class="price">$24.90</span>', name="Steel Kettle", head=""):
    heading = f'<h1 class="title">{name}</h1>'
    return page(f'<div class="product">{heading}<div class="offer">{offer}</div></div>', head)


def json_ld(**item):
    return f'<script type="application/ld+json">{json.dumps({"@type": "Product", **item})}</script>'


def cards(items, card="card", price="price"):
    markup = "".join(
        f'<div class="{card}"><h2 class="name">{name}</h2>'
        + (f'<span class="{price}">${amount}</span>' if amount else "")
        + "</div>"
        for name, amount in items
    )
    return page(f'<h1>Kettles</h1><section class="results">{markup}</section>')


def taught_site(**options):
    return Site({"name": "text", "price": "price"}, [KETTLE], **options)


def written_site(**price):
    return Site({"name": {"css": "h1"}, "price": {"type": "price", "css": ".price", **price}})
