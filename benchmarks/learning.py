"""Time learning and healing on a long list, and on a page of many fields.

    python benchmarks/learning.py [--items 20000]

The pages are generated. Each figure is the CPU time from bytes to all records, and every value is
checked. A redesign changes every tag and class. "Replaced" also leaves none of the old records.
"""

import argparse
import random
import string
import sys
import time

from extraction_pipeline.common.records import Record, Values
from extraction_pipeline.extraction import PageSet
from extraction_pipeline.extraction.selectors import Selectors
from extraction_pipeline.page import Page
from extraction_pipeline.sources import Example, Field, Schema

URL = "https://shop.example/page"
CARD = '<div class="card"><h2><a href="{url}">{name}</a></h2><b class="price">${price}</b></div>'
TILE = '<li class="x1"><h3 class="x2"><a href="{url}">{name}</a></h3><p><i>${price}</i></p></li>'
TABLE_FACT = "<tr><th>{0}</th><td>{1}</td></tr>"
LISTED_FACT = '<div class="x1"><span class="x2">{0}:</span> <span class="x3">{1}</span></div>'


def visit(
    schema: Schema, stored: dict | None, main: str, known: list[Values], expected: list[Values]
) -> tuple[float, dict]:
    """Read a page, check its records, and return the CPU time and the learned selectors.

    `stored` has the selectors learned so far, and `main` is the page's main content. `known` has
    the records of the last visit, and `expected` those that the page has now.
    """
    body = f"<html lang=en><title>Shop</title><nav>Home</nav><main><h1>Shop</h1>{main}</main>"
    started = time.process_time()
    selectors = Selectors(schema, stored)
    last = {URL: [Record(URL, values) for values in known]}
    reading = selectors.read_pages(PageSet.of(Page(body.encode(), URL), last))[URL]
    seconds = time.process_time() - started
    found = [{name: each.values.get(name) for name in schema.fields} for each in reading.records]
    if found != expected:
        sys.exit(f"The records are not the page's: {found[:2]} {reading.problem}")
    return seconds, selectors.dump()


def words(rng: random.Random) -> str:
    return " ".join("".join(rng.choices(string.ascii_lowercase, k=6)) for _ in range(2)).title()


def items(rng: random.Random, numbers: range) -> list[Values]:
    return [
        {"name": words(rng), "price": f"{rng.uniform(5, 500):.2f}", "url": f"{URL}/{number}"}
        for number in numbers
    ]


def time_list(count: int) -> None:
    """Time learning a list of `count` items, reading it, and repairing it after a redesign."""
    rng = random.Random(count)
    old, new = items(rng, range(count)), items(rng, range(count, 2 * count))
    fields = {"name": Field(), "price": Field(type="price"), "url": Field(type="url")}
    examples = tuple(Example(url=URL, values=values) for values in old[:2])
    schema = Schema(fields, examples=examples, many=True, key=("url",))

    def markup(form: str, records: list[Values]) -> str:
        tag = "ul" if form is TILE else "section"
        return f"<{tag}>{''.join(form.format(**values) for values in records)}</{tag}>"

    seconds, stored = visit(schema, None, markup(CARD, old), [], old)
    print(f"{count} items, learned    {seconds:6.2f} s", flush=True)
    steps = {"read": (CARD, old), "redesigned": (TILE, old), "replaced": (TILE, new)}
    for step, (form, records) in steps.items():
        seconds, _ = visit(schema, stored, markup(form, records), old, records)
        print(f"{count} items, {step:10} {seconds:6.2f} s", flush=True)


def time_fields(count: int) -> float:
    """Time the repair of a page whose `count` labelled fields all get new markup."""
    rng = random.Random(count)
    labels = [words(rng) for _ in range(count)]
    values = {label.lower().replace(" ", "_"): words(rng) for label in labels}
    schema = Schema(dict.fromkeys(values, Field()), examples=(Example(url=URL, values=values),))
    table = "".join(map(TABLE_FACT.format, labels, values.values()))
    _, stored = visit(schema, None, f"<table>{table}</table>", [], [values])
    listed = "".join(map(LISTED_FACT.format, labels, values.values()))
    seconds, _ = visit(schema, stored, f"<section>{listed}</section>", [values], [values])
    print(f"{count:3} fields, redesigned  {seconds:6.2f} s", flush=True)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--items", type=int, default=20_000)
    count = parser.parse_args().items
    few, many = time_fields(30), time_fields(120)
    print(f"120 fields against 30   {many / few:6.2f} times", flush=True)
    time_list(count)


if __name__ == "__main__":
    main()
