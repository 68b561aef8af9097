"""Through any series of redesigns, a value is right or not extracted; and it is mostly right."""

import random
from collections import Counter

import pytest

from extraction_pipeline.sources import Example
from extraction_pipeline_tests.extraction.selectors.redesigns import Design, changed, stock
from extraction_pipeline_tests.extraction.selectors.visits import URL, Site, rows

FIELDS = {"name": {"required": True}, "price": "price", "sku": "text"}
SEEDS = range(30)
VISITS = 5


def history(seed, count):
    """Each visit's design and items. Every second visit brings a redesign."""
    rng = random.Random(seed)
    design, items = Design(rng), stock(rng, count)
    for visit in range(VISITS):
        yield design, items
        design = Design(rng) if visit % 2 == 0 else design
        items = [changed(rng, item) for item in items]


def compare(found, item):
    for name, value in item.values.items():
        yield "missed" if name not in found else "right" if found[name] == value else "false"


def product_pages(seed, count):
    site = None
    for design, items in history(seed, count):
        site = site or Site(FIELDS, [Example(url=f"{URL}/0", values=items[0].values)])
        markup = {f"{URL}/{n}": design.product(item, items[::-1]) for n, item in enumerate(items)}
        for reading, item in zip(site.visit_all(markup).values(), items, strict=True):
            yield from compare(next(iter(rows(reading)), {}), item)


def listing_pages(seed, count):
    site = None
    for design, items in history(seed, count):
        site = site or Site(FIELDS, [item.values for item in items[:2]], many=True, key=("name",))
        reading = site.visit(design.listing(items))
        found = {row.get("name"): row for row in rows(reading)}
        for item in items:
            is_removed = reading.whole and item.name not in found
            yield from ["false"] if is_removed else compare(found.pop(item.name, {}), item)
        yield from ("false" for name in found if name)


@pytest.mark.parametrize(
    ("pages", "count"), [(product_pages, 1), (product_pages, 6), (listing_pages, 6)]
)
def test_redesigns_cause_no_false_change(pages, count):
    tallies = {seed: Counter(pages(seed, count)) for seed in SEEDS}
    assert [seed for seed, tally in tallies.items() if tally["false"]] == []
    total = sum(tallies.values(), Counter())
    assert total["right"] / total.total() >= 0.9
