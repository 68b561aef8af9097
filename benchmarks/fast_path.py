"""Time reading by learned selectors (the fast path) beside parsel, on the same pages.

    pip install parsel
    python benchmarks/fast_path.py PAGES

PAGES is a folder of UTF-8 product pages, as .html or .html.gz files. Each page is its own source,
taught the name, price and SKU that the product preset reads on it. The fast path goes from bytes
to voted and validated values, with every locator that was learned. parsel goes from bytes to
strings, with one CSS selector a field. The rounds alternate, and each page's best CPU time counts.
"""

import argparse
import gzip
from dataclasses import dataclass
from pathlib import Path

import parsel
from measuring import cpu_time

from extraction_pipeline.common.records import Record, Values
from extraction_pipeline.extraction import PageSet
from extraction_pipeline.extraction.presets import read_preset
from extraction_pipeline.extraction.selectors import Selectors
from extraction_pipeline.page import Page
from extraction_pipeline.sources import schema_of

URL = "https://shop.example/item"
FIELDS = ("name", "price", "sku")
# For a value that stands only in the page's JSON, parsel finds the script and parses nothing.
SCRIPT = 'script[type="application/ld+json"]'


@dataclass
class LearnedPage:
    """Hold a page with its learned selectors, and the CSS `queries` that parsel gets for it."""

    body: bytes
    selectors: Selectors
    known: list[Values]
    queries: list[str]
    locators: int

    def by_fast_path(self) -> list[Record]:
        return self.selectors.read(Page(self.body, URL, encoding="utf-8"), self.known).records

    def by_parsel(self) -> list[str | None]:
        root = parsel.Selector(body=self.body, encoding="utf-8")
        return [root.css(query).get() for query in self.queries]


def prepare(path: Path) -> LearnedPage | None:
    """Learn a page's selectors. Return None if fewer than two fields could be learned."""
    body = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    document, preset = Page(body, URL, encoding="utf-8"), schema_of("product")
    records = read_preset(preset, document).records[:1]
    names = [name for name in FIELDS for record in records if record.values.get(name)]
    schema = schema_of({name: {"type": preset.fields[name].type} for name in names or FIELDS})
    teacher = Selectors(schema)
    if not teacher.learn([(document, records)], PageSet.of(document)):
        return None
    stored = teacher.dump()
    rules = stored["templates"][0]["rules"].values()
    selectors = Selectors(schema, stored)
    known = [record.values for record in selectors.read(document).records]
    queries = [f"{plain_css(rule['locators'])}::text" for rule in rules]
    locators = sum(len(rule["locators"]) for rule in rules)
    return (
        LearnedPage(body, selectors, known, queries, locators) if len(rules) > 1 and known else None
    )


def plain_css(locators: list[dict[str, str]]) -> str:
    """Return the first of a field's locators that is a plain CSS selector."""
    usable = (each for each in locators if each.get("css") and each["kind"] != "label")
    return next((each["css"] for each in usable), SCRIPT)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pages", type=Path)
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    paths = sorted(arguments.pages.rglob("*.html*"))
    pages = [page for path in paths if (page := prepare(path))]
    if not pages:
        parser.error(f"{arguments.pages} has no product page that could be learned")
    rounds = [
        ([cpu_time(p.by_fast_path) for p in pages], [cpu_time(p.by_parsel) for p in pages])
        for _ in range(arguments.rounds)
    ]
    ours, theirs = (
        1000 * sum(map(min, zip(*times, strict=True))) / len(pages)
        for times in zip(*rounds, strict=True)
    )
    kilobytes = sum(len(page.body) for page in pages) / len(pages) / 1000
    fields = sum(len(page.queries) for page in pages) / len(pages)
    locators = sum(page.locators for page in pages) / len(pages)
    print(f"{len(pages)} of {len(paths)} pages, {kilobytes:.0f} KB and {fields:.1f} fields each")
    print(f"fast path  {ours:5.2f} ms a page, with {locators:.1f} locators")
    print(f"parsel     {theirs:5.2f} ms a page")
    print(f"ratio      {ours / theirs:5.2f}")


if __name__ == "__main__":
    main()
