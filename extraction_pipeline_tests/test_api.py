from decimal import Decimal

import pytest
from pydantic import BaseModel

from extraction_pipeline import ExtractionError, PipelineError, extract
from extraction_pipeline.cli.demo.shop import Shop
from extraction_pipeline_tests.extraction.llm.scripted_server import ScriptedServer
from extraction_pipeline_tests.projects import CARD_FIELDS, listing, product


def test_selectors_need_no_model():
    found = extract(product("Steel Kettle", "24.9"), CARD_FIELDS, context={"currency": "USD"})
    assert found.data == {"name": "Steel Kettle", "price": Decimal("24.9"), "price_currency": "USD"}
    assert (found.unread, found.complete, found.input_tokens) == ({}, True, 0)


def test_two_examples_find_a_listing_s_other_records():
    examples = [{"name": "alder", "price": 10}, {"name": "birch", "price": 20}]
    page = listing(alder=10, birch=20, cedar=30).encode()
    found = extract(page, {"name": "text", "price": "price"}, many=True, examples=examples)
    assert [record["price"] for record in found.data] == [10, 20, 30]


def test_a_preset_is_named():
    found = extract(Shop().page("/kettles/copper-kettle"), "product")
    assert (found.data["price"], found.data["in_stock"]) == (89, False)


def test_rows_that_a_preset_cannot_use_are_no_empty_listing():
    rows = "".join(f"<tr><td>Kettle model {n}<td>${n}.90" for n in range(5, 10))
    page = f"<h1>Kettles</h1><table><tr><th>Name<th>Price{rows}</table>"
    with pytest.raises(ExtractionError, match="`url` is missing"):
        extract(page, "product", url="https://shop.example/", many=True)


class Offer(BaseModel):
    size: str
    price: Decimal


class Kettle(BaseModel):
    name: str
    watts: int | None = None
    offers: list[Offer] = []


def test_the_model_fills_a_nested_class_with_what_is_valid_and_on_the_page(monkeypatch):
    offers = [{"size": "Small", "price": "$10"}, {"size": "Large", "price": "ask"}]
    with ScriptedServer({"name": "Steel Kettle", "watts": "3000", "offers": offers}) as model:
        for name, value in model.environment.items():
            monkeypatch.setenv(name, value)
        text = "# Steel Kettle\n\nSmall: $10\n\nLarge: ask"
        found = extract(text, Kettle, format="markdown", llm={"prompt": "Mind the sizes."})
    assert found.data == Kettle(name="Steel Kettle", offers=[Offer(size="Small", price=10)])
    assert len(found.rejections) >= 2
    assert found.input_tokens > 0
    assert "Mind the sizes." in model.requests[0].prompt


def test_a_page_that_needs_a_model_says_so():
    with pytest.raises(ExtractionError, match="EXTRACTION_MODEL"):
        extract(product("Steel Kettle", 5), Kettle)


def test_a_misspelt_option_gets_a_suggestion():
    with pytest.raises(PipelineError, match="Did you mean `prompt`"):
        extract(product("Steel Kettle", 5), CARD_FIELDS, llm={"promt": "x"})
