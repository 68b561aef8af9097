"""A data folder as a release wrote it, with the site that it visited.

To record a release, run this module in its checkout, with the release's name as the argument.
"""

import json
import os
import sys
import tarfile
import tempfile
from decimal import Decimal
from pathlib import Path

from extraction_pipeline.cli.demo.shop import Product, Shop
from extraction_pipeline_tests.fetching.sites import Site
from extraction_pipeline_tests.projects import FETCH, Project, page
from extraction_pipeline_tests.releases.surface import surface

FOLDER = Path(__file__).parent
# The site is reached through a proxy on loopback, so that its addresses hold no port.
ORIGIN = "http://shop.test"
PROXY_VARIABLE = "SHOP_PROXY"
QUERIES = ("records", "changes", "selectors show", "selectors history")


def answers(project):
    """What the commands that read the stored data print."""
    return {
        query: [
            row
            for name in sorted(path.stem for path in project.settings.sources.glob("*.yaml"))
            for row in project.rows(*query.split(), name)
        ]
        for query in QUERIES
    }


def _pages(shop):
    paths = ["/kettles", *(f"/kettles/{product.slug}" for product in shop.products.values())]
    pages = {ORIGIN + path: shop.page(path) for path in paths}
    rows = "".join(
        f'<tr><td><a href="/jobs/{number}?team=7&utm_source=list">{title}</a></td><td>{day}</td>'
        for number, (title, day) in enumerate(
            {"Welder": "2026-03-01", "Buyer": "2026-03-04"}.items()
        )
    )
    pages[f"{ORIGIN}/jobs"] = page(f"<table><tr><th>Job<th>Posted{rows}</table>", "Jobs")
    return pages


def _declare(project, shop):
    listing = f"{ORIGIN}/kettles"
    details = [f"{listing}/{product.slug}" for product in list(shop.products.values())[:3]]
    usual = {"fetch": FETCH | {"proxy": f"${{{PROXY_VARIABLE}}}"}}
    many = usual | {"records": "many"}
    fields = {"name": "text", "price": "price", "in_stock": "boolean"}
    steel = {"name": "Steel Kettle", "price": 24.90, "in_stock": "In stock"}
    copper = {"name": "Copper Kettle", "price": 89, "in_stock": "Out of stock"}
    examples = [{"url": listing, "values": values} for values in (steel, copper)]
    project.declare("learned", urls=[listing], fields=fields, examples=examples, **many)
    examples = [{"url": details[0], "values": steel}]
    project.declare("details", urls=details, fields=fields, examples=examples, **usual)
    project.declare("products", urls=details, preset="product", schedule="daily", **usual)
    project.declare("cards", urls=[listing], preset="product", **many)
    fields = {
        "title": {"css": "td a"},
        "url": {"type": "url", "css": "td a"},
        "posted": {"type": "date", "css": "td + td", "pinned": True},
    }
    project.declare("written", urls=[f"{ORIGIN}/jobs"], fields=fields, **many)


def record(name):
    with tempfile.TemporaryDirectory() as folder:
        project, shop, site = Project(Path(folder) / "data"), Shop(), Site()
        os.environ[PROXY_VARIABLE] = site.url

        def visit():
            site.pages = _pages(shop)
            project.cli("run")

        _declare(project, shop)
        visit()
        shop.products["Steel Kettle"].put_on_sale("19.90")
        shop.products["Enamel Kettle"] = Product("Enamel Kettle", Decimal("32.00"))
        del shop.products["Travel Kettle"]
        visit()
        shop.design = "redesigned"
        visit()
        site.close()

        kept = {"pages": site.pages, "answers": answers(project)}
        (Path(folder) / "kept.json").write_text(json.dumps(kept), encoding="utf-8")
        lines = sorted(surface(project.settings))
        (FOLDER / f"{name}.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")
        with tarfile.open(FOLDER / f"{name}.tar.xz", "w:xz") as archive:
            archive.add(folder, ".")


if __name__ == "__main__":
    record(sys.argv[1])
