"""The whole pipeline with a real model. It is slow, so the pages are small."""

import os
from decimal import Decimal

import pytest

from extraction_pipeline.extraction.llm import check_model
from extraction_pipeline.settings import Settings
from extraction_pipeline_tests.projects import listing, page, product

pytestmark = pytest.mark.model

FIELDS = {
    "name": {"required": True, "description": "the product's name"},
    "price": {"type": "price", "description": "what a buyer pays today"},
}
PAID_CALLS = "SELECT count(*) FROM llm_calls WHERE NOT cached AND input_tokens > 0 AND error = ''"
ALL_CALLS = "SELECT count(*) FROM llm_calls"


@pytest.fixture(autouse=True)
def needs_a_model():
    assert os.environ.get("EXTRACTION_MODEL"), "run these tests with `make test-model`"


def test_the_model_answers(tmp_path):
    assert "answers" in check_model(Settings.from_env(tmp_path))


def test_a_page_reaches_duckdb_and_only_a_new_price_derives_its_values_again(project, tmp_path):
    use = {"derived": True, "description": "what it is used for, in three words"}
    saved = tmp_path / "kettle.md"
    text = "# Steel Kettle\n\nHolds 1.7 litres and boils in 3 minutes.\n\nPrice: ${}\n"
    project.declare(urls=[str(saved)], fields={**FIELDS, "use": use})

    saved.write_text(text.format("24.90"))
    [(key, kind)] = project.visit()
    assert kind == "added"
    assert project.sql("SELECT name, price FROM latest.shop") == [
        ("Steel Kettle", Decimal("24.90"))
    ]

    saved.write_text(text.format("21.50"))
    # The price is part of the record's text, so the model may now word `use` otherwise.
    changes = [change for change in project.visit() if change[1] != "use"]
    assert changes == [(key, "price", "24.90", "21.50")]
    assert project.sql(PAID_CALLS) == [(2,)]

    assert project.visit() == []
    assert project.sql(PAID_CALLS) == [(2,)]


def test_an_edited_record_is_sent_alone_and_gets_its_derived_value_anew(project, shop):
    notes = {
        "Ashford": "The Ashford line is open and trains run on time.",
        "Belmont": "The Belmont line is open and trains run on time.",
        "Carlton": "The Carlton line is closed because of a flood.",
        "Dunmore": "The Dunmore line is open and trains run on time.",
    }
    state = {"type": "choice", "choices": ["open", "closed"], "derived": True}
    fields = {"name": {"required": True, "description": "the line's name"}, "state": state}
    project.declare(urls=[shop.url], records="many", key=["name"], fields=fields)

    def visit():
        cards = "".join(f"<li><h3>{name}</h3><p>{note}</p></li>" for name, note in notes.items())
        shop.pages["/"] = page(f"<h1>Rail lines</h1><ul>{cards}</ul>")
        return project.visit()

    assert len(visit()) == len(notes)
    assert dict(project.sql("SELECT name, state FROM latest.shop"))["Belmont"] == "open"

    notes["Belmont"] = "The Belmont line is closed because of a fallen tree."
    assert visit() == [("belmont", "state", "open", "closed")]
    tokens = "SELECT input_tokens, output_tokens FROM llm_calls WHERE NOT cached"
    excerpt, whole = sorted(project.sql(tokens))
    assert excerpt[0] < whole[0] and 2 * excerpt[1] < whole[1]


def test_product_pages_learn_selectors_and_need_no_call_when_prices_change(project, shop):
    names = ["Steel Kettle", "Copper Pot", "Glass Teapot", "Iron Pan", "Stone Mug", "Oak Tray"]

    def publish(cents):
        for number, name in enumerate(names):
            shop.pages[f"/item/{number}"] = product(name, f"{20 + number}.{cents}")

    publish(90)
    project.declare(urls=[shop.url + path for path in shop.pages], fields=FIELDS)
    assert [kind for _, kind in project.visit()] == ["added"] * len(names)
    [(calls,)] = project.sql(ALL_CALLS)
    assert 1 <= calls < len(names)

    publish(45)
    changes = sorted(change[1:] for change in project.visit())
    assert changes == [("price", f"{20 + n}.90", f"{20 + n}.45") for n in range(len(names))]
    assert project.sql(ALL_CALLS) == [(calls,)]


def test_a_listing_learns_selectors_and_needs_no_call_when_a_price_changes(project, shop):
    shop.pages["/"] = listing(Ashford="24.90", Belmont="31.00", Carlton="18.50")
    project.declare_listing(f"{shop.url}/", fields=FIELDS)
    assert len(project.visit()) == 3
    calls = project.sql(ALL_CALLS)
    assert project.sql(PAID_CALLS) != [(0,)]

    shop.pages["/"] = listing(Ashford="24.90", Belmont="27.00", Carlton="18.50")
    assert project.visit() == [("belmont", "price", "31.00", "27.00")]
    assert project.sql(ALL_CALLS) == calls
