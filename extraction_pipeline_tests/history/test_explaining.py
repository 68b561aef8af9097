import pytest

from extraction_pipeline.common.records import Evidence
from extraction_pipeline.errors import PipelineError

from .shop import PAGE, day, item, priced, visit


def test_each_field_shows_when_it_was_last_confirmed(warehouse):
    evidence = {"price": Evidence("model", "24,90 €", "grounded", "https://shop.example/a")}
    warehouse.commit(visit(1, [item("A", price="24.90", price_currency="EUR", evidence=evidence)]))
    warehouse.commit(visit(2, ["AB", item("A", evidence={"name": Evidence("selectors", " A")})]))
    warehouse.commit(visit(3, ["AB"], status="incomplete"))

    name, price, currency = warehouse.explain("shop", "A")
    assert (name["confirmed_at"], name["url"], name["method"]) == (day(2), PAGE, "selectors")
    assert price == {
        "field": "price",
        "value": "24.90",
        "url": "https://shop.example/a",
        "confirmed_at": day(1),
        "method": "model",
        "snippet": "24,90 €",
        "note": "grounded",
    }
    assert currency == price | {"field": "price_currency", "value": "EUR"}


def test_evidence_from_before_a_removal_is_not_used(warehouse):
    for number, records in enumerate([priced(A="1.00"), "", "A"], 1):
        warehouse.commit(visit(number, records))
    price = warehouse.explain("shop", "A")[1]
    assert (price["value"], price["confirmed_at"]) == (None, None)


def test_an_unknown_key_gets_the_nearest_ones(warehouse):
    warehouse.commit(visit(1, ["Glass Jug", "Steel Kettle"]))
    with pytest.raises(PipelineError, match="nearest keys are 'Steel Kettle'"):
        warehouse.explain("shop", "kettle")


def test_a_removed_record_says_when_it_went(warehouse):
    warehouse.commit(visit(1, "A"))
    warehouse.commit(visit(2, ""))
    with pytest.raises(PipelineError, match="removed on 2026-01-02"):
        warehouse.explain("shop", "A")
