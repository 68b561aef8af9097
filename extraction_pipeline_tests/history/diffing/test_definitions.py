from dataclasses import replace
from decimal import Decimal

import pytest

from extraction_pipeline.common.records import Evidence
from extraction_pipeline.sources import Schema
from extraction_pipeline_tests.history.shop import (
    causes,
    day,
    item,
    log,
    names,
    priced,
    schema,
    table,
    visit,
)

BRANDED = schema(brand="text")
BY_SKU = schema(key=("sku",), sku="text")
BY_NAME = schema(sku="text")
TEN = "ABCDEFGHIJ"


def with_skus(letters, rekeyed=False):
    return [item(each, sku=each.lower(), key=each.lower() if rekeyed else each) for each in letters]


def test_a_new_field_is_told_from_a_change_in_the_same_visit(warehouse):
    warehouse.commit(visit(1, priced(A="1.00")))
    warehouse.commit(visit(2, [item("A", price="2.00", brand="Acme")], BRANDED))
    assert causes(warehouse) == [
        ("A", "changed", "brand", "definition"),
        ("A", "changed", "price", "site"),
    ]


def test_a_new_field_is_the_definitions_doing_until_it_is_first_read(warehouse):
    warehouse.commit(visit(1, "A"))
    warehouse.commit(visit(2, "A", BRANDED))
    warehouse.commit(visit(3, [item("A", brand="Acme")], BRANDED))
    warehouse.commit(visit(4, [item("A", brand="Bo")], BRANDED))
    assert log(warehouse, columns=("new", "cause")) == [("Acme", "definition"), ("Bo", "site")]


def test_an_edited_selector_or_context_is_not_the_site(warehouse):
    before = replace(schema(shop="text"), context={"shop": "Acme"})
    after = replace(
        schema(shop="text", price={"type": "price", "css": "ins"}), context={"shop": "Bo"}
    )
    warehouse.commit(visit(1, [item("A", price="1.00", shop="Acme")], before))
    warehouse.commit(visit(2, [item("A", price="2.00", shop="Bo")], after))
    assert log(warehouse, columns=("cause",)) == [("definition",)] * 2


def test_a_new_prompt_accounts_only_for_what_the_model_read(warehouse):
    warehouse.commit(visit(1, [item("A", price="1.00", brand="Acme")], BRANDED))
    evidence = {"brand": Evidence("model"), "price": Evidence("selectors")}
    record = item("A", price="2.00", brand="ACME", evidence=evidence)
    warehouse.commit(visit(2, [record], BRANDED, definition="another prompt"))
    assert log(warehouse, columns=("field", "cause")) == [
        ("brand", "definition"),
        ("price", "site"),
    ]


def test_a_removed_field_is_no_change_and_stays_in_history(warehouse, published):
    warehouse.commit(visit(1, [item("A", brand="Acme")], BRANDED))
    warehouse.commit(visit(2, "A"))
    assert log(warehouse) == []
    assert "brand" not in table(warehouse)[0]
    assert table(warehouse, as_of=1)[0]["brand"] == "Acme"
    assert published("SELECT brand FROM history.shop ORDER BY valid_from") == [("Acme",), (None,)]


def test_a_removed_field_survives_a_backfill(warehouse, published):
    warehouse.commit(visit(1, [item("A", brand="Acme")], BRANDED))
    warehouse.commit(visit(2, [item("A", brand="Bo")], BRANDED))
    before = log(warehouse, 1)
    for number in (1, 2):
        warehouse.commit(visit(number, "A", live=False))
    assert log(warehouse, 1) == before
    assert "brand" not in table(warehouse)[0]
    assert published("SELECT brand FROM history.shop ORDER BY valid_from") == [("Acme",), ("Bo",)]


def test_a_retyped_field_keeps_the_values_that_no_longer_fit(warehouse, published):
    warehouse.commit(visit(1, priced(A="about 5", B="7"), schema(price="text")))
    warehouse.commit(visit(2, priced(A="5.00", B="7.00")))
    assert log(warehouse, columns=("cause",)) == [("definition",)] * 2
    past = "SELECT price, record_json->>'price' FROM history.shop WHERE valid_to IS NOT NULL"
    assert published(f"{past} ORDER BY name") == [(None, "about 5"), (Decimal(7), "7")]


def test_retyping_to_integer_does_not_round_the_past(warehouse, published):
    warehouse.commit(visit(1, [item("A", size=4.5), item("B", size=4.0)], schema(size="number")))
    warehouse.commit(visit(2, "AB", schema(size="integer")))
    assert published("SELECT size FROM history.shop ORDER BY name") == [(None,), (4,)]


@pytest.mark.parametrize("had_sku", [True, False])
def test_a_new_key_carries_the_history_over(warehouse, published, had_sku):
    warehouse.commit(visit(1, with_skus(TEN), BY_NAME) if had_sku else visit(1, TEN))
    commit = warehouse.commit(visit(2, with_skus(TEN, rekeyed=True), BY_SKU))
    assert (commit.added, commit.removed, names(warehouse)) == (0, 0, TEN)
    warehouse.commit(visit(3, [item("Z", sku="a", key="a")], BY_SKU, status="incomplete"))
    assert causes(warehouse, since=3) == [("A", "changed", "name", "site")]
    assert published("SELECT count(DISTINCT record_key) FROM history.shop") == [(10,)]
    assert warehouse.explain("shop", "a")[0]["confirmed_at"] == day(3)


def test_a_new_key_in_an_incomplete_visit_neither_loses_nor_doubles_a_record(warehouse):
    warehouse.commit(visit(1, with_skus("AB"), BY_NAME))
    warehouse.commit(visit(2, with_skus("A", rekeyed=True), BY_SKU, status="incomplete"))
    warehouse.commit(visit(3, with_skus("AB", rekeyed=True), BY_SKU))
    warehouse.commit(visit(4, with_skus("ABC", rekeyed=True), BY_SKU))
    assert names(warehouse) == "ABC"
    assert causes(warehouse) == [("c", "added", None, "site")]


def test_a_new_key_that_spells_another_records_old_one_does_not_take_its_place(warehouse):
    warehouse.commit(visit(1, [item("1", sku="2"), item("2", sku="3")], BY_NAME))
    records = [item(name, sku=sku, key=sku) for name, sku in ("12", "23", "91")]
    for number in (2, 3):
        warehouse.commit(visit(number, records, BY_SKU))
    assert causes(warehouse) == [("1 (2)", "added", None, "definition")]


def test_a_narrower_record_selector_still_waits_to_remove_most_records(warehouse):
    warehouse.commit(visit(1, TEN))
    assert warehouse.commit(visit(2, "A", schema(css=".sale"))).removed == 0
    assert warehouse.commit(visit(3, "A", schema(css=".sale"))).removed == 9
    assert set(log(warehouse, columns=("cause",))) == {("definition",)}


def test_retyping_changes_true_to_one_but_not_five_to_five(warehouse):
    warehouse.commit(
        visit(1, [item("A", left=True, size=5)], schema(left="boolean", size="integer"))
    )
    warehouse.commit(visit(2, [item("A", left=1, size=5.0)], schema(left="integer", size="number")))
    assert causes(warehouse) == [("A", "changed", "left", "definition")]


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [("$", "USD", 0), ("USD", "$", 0), ("USD", None, 0), ("USD", "CAD", 1), ("$", "EUR", 1)],
)
def test_another_spelling_of_a_currency_is_no_change(warehouse, old, new, changes):
    for number, currency in enumerate((old, new), 1):
        warehouse.commit(visit(number, [item("A", price="5.00", price_currency=currency)]))
    assert len(log(warehouse)) == changes


def test_a_context_that_settles_a_shared_sign_replaces_it(warehouse):
    unsettled = schema()
    settled = Schema(unsettled.fields, many=True, key=("name",), context={"country": "CA"})
    warehouse.commit(visit(1, [item("A", price="5.00", price_currency="$")], unsettled))
    warehouse.commit(visit(2, [item("A", price="5.00", price_currency="CAD")], settled))
    assert causes(warehouse) == [("A", "changed", "price_currency", "definition")]
