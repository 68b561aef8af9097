"""A source's own words count for every reader."""

import json

import pytest

from extraction_pipeline_tests.projects import product

GONE = "Resting in the cellar"


def test_a_stock_phrase_counts_for_presets_selectors_and_typing(project, shop):
    shop.pages["/kettle"] = product("Steel Kettle", "24.90", f'<p class="stock">{GONE}</p>')
    shop.pages["/kettle.json"] = json.dumps({"in_stock": GONE.upper()})
    ways = {
        "preset": {"urls": f"{shop.url}/kettle", "preset": "product"},
        "selectors": {
            "urls": f"{shop.url}/kettle",
            "fields": {"name": {"css": "h1"}, "in_stock": {"type": "boolean", "css": ".stock"}},
        },
        "typing": {"urls": f"{shop.url}/kettle.json", "fields": {"in_stock": "boolean"}},
    }
    for name, keys in ways.items():
        project.declare(name, **keys)
    without = project.rows("preview", exit_code=1)
    assert [row["record"]["in_stock"] for row in without] == [None, None]
    for name, keys in ways.items():
        project.declare(name, phrases={"sold_out": GONE}, **keys)
    project.cli("run")
    assert [record["in_stock"] for record in project.records()] == [False] * 3


@pytest.mark.parametrize(
    ("phrases", "message"),
    [({"soldout": GONE}, "Did you mean `sold_out`?"), ({"sold_out": " "}, "at least 1 character")],
)
def test_a_faulty_phrase_is_explained(project, phrases, message):
    project.declare(urls="a.html", preset="product", phrases=phrases)
    assert message in project.cli("preview", exit_code=1).stderr
