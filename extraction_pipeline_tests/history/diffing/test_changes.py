from datetime import UTC, timedelta, timezone

import pytest

from extraction_pipeline.common.records import LlmCall, Rejection
from extraction_pipeline_tests.history.shop import (
    PAGE,
    causes,
    day,
    item,
    log,
    names,
    priced,
    repair,
    schema,
    table,
    visit,
)


def test_rows_follow_the_contract(warehouse):
    warehouse.commit(visit(1, [item("A", price="24.90", price_currency="EUR")]))
    commit = warehouse.commit(visit(2, [item("A", price="19.90", price_currency="EUR")]))

    record = {"name": "A", "price": "19.90", "price_currency": "EUR"}
    assert list(warehouse.records("shop")) == [{"source": "shop", "url": PAGE, "record": record}]
    added, changed = warehouse.changes("shop")
    assert (added["kind"], added["field"], added["old"]) == ("added", None, None)
    assert added["new"] == record | {"price": "24.90"}
    assert changed == {
        "source": "shop",
        "key": "A",
        "kind": "changed",
        "field": "price",
        "old": "24.90",
        "new": "19.90",
        "observed_at": "2026-01-02T00:00:00+00:00",
        "cause": "site",
        "parts": None,
    }
    del changed["parts"]
    assert (commit.version, commit.records, commit.changed, commit.changes) == (2, 1, 1, [changed])


def test_position_is_not_identity(warehouse):
    for number, items in enumerate(["ABC", "CAB", "DCAB"], 1):
        warehouse.commit(visit(number, items))
    assert causes(warehouse) == [("D", "added", None, "site")]


def test_a_field_that_was_not_extracted_keeps_its_value(warehouse):
    warehouse.commit(visit(1, priced(A="5.00")))
    warehouse.commit(visit(2, "A"))
    assert log(warehouse) == []
    assert table(warehouse)[0]["price"] == "5.00"


def test_a_value_that_is_gone_changes_to_null(warehouse):
    warehouse.commit(visit(1, priced(A="5.00")))
    warehouse.commit(visit(2, priced(A=None)))
    assert log(warehouse) == [("A", "changed", "price", "5.00", None)]


def test_a_field_first_extracted_as_empty_is_no_change(warehouse, published):
    tagged = schema(tags={"many": True})
    warehouse.commit(visit(1, "A", tagged))
    warehouse.commit(visit(2, [item("A", price=None, tags=[])], tagged))
    assert log(warehouse) == []
    assert published("SELECT count(*) FROM history.shop") == [(1,)]


def test_false_and_zero_are_values(warehouse):
    stocked = schema(in_stock="boolean", left="integer")
    warehouse.commit(visit(1, "A", stocked))
    warehouse.commit(visit(2, [item("A", in_stock=False, left=0)], stocked))
    assert log(warehouse, columns=("field", "new")) == [("in_stock", False), ("left", 0)]


def test_the_currency_is_a_field_of_its_own(warehouse):
    warehouse.commit(visit(1, [item("A", price="5.00", price_currency="EUR")]))
    warehouse.commit(visit(2, [item("A", price_currency="USD", price="5.00")]))
    assert log(warehouse) == [("A", "changed", "price_currency", "EUR", "USD")]


def test_parts_of_objects_that_were_not_extracted_keep_their_values(warehouse):
    seller = {"type": "object", "fields": {"name": "text", "stars": "integer", "town": "text"}}
    nested = schema(seller=seller, offers=seller | {"many": True})
    acme = {"name": "Acme", "stars": 4}
    partial = {"name": "Acme", "town": None}
    warehouse.commit(visit(1, [item("A", seller=acme, offers=[acme])], nested))
    warehouse.commit(visit(2, [item("A", seller=partial, offers=[partial])], nested))
    warehouse.commit(visit(3, [item("A", seller={"stars": 5}, offers=[{"name": "Bo"}])], nested))
    assert log(warehouse, columns=("field", "new")) == [
        ("offers", [{"name": "Bo"}]),
        ("seller", {"name": "Acme", "stars": 5}),
    ]


def test_moving_to_another_page_is_no_change(warehouse, published):
    warehouse.commit(visit(1, [item("A", page="page-1")]))
    warehouse.commit(visit(2, [item("A", page="page-2")]))
    assert log(warehouse) == []
    assert [row["url"] for row in warehouse.records("shop")] == ["page-2"]
    assert [row["url"] for row in warehouse.records("shop", day(1))] == ["page-1"]
    assert published("SELECT page_url FROM latest.shop") == [("page-2",)]
    assert published("SELECT count(*) FROM history.shop") == [(1,)]


def test_a_failed_visit_is_logged_and_changes_nothing(warehouse):
    warehouse.commit(visit(1, "ABC", memory={"good": 1}))
    failure = {"status": "failed", "message": "403", "selectors": {"x": 1}, "memory": {"bad": 1}}
    rejections = [Rejection(PAGE, "price", "N/A", "not a price")]
    calls = [LlmCall("call-1", day(2), PAGE, "local/small", "extract", 900, 40)]
    commit = warehouse.commit(visit(2, "D", rejections=rejections, llm_calls=calls, **failure))

    assert (commit.status, commit.message) == ("failed", "403")
    assert (names(warehouse), log(warehouse)) == ("ABC", [])
    previous = warehouse.previous("shop")
    assert (previous.visit, previous.memory, previous.selectors) == ("visit-1", {"good": 1}, None)
    assert [(row["version"], row["message"]) for row in warehouse.snapshots("shop")] == [
        (1, ""),
        (None, "403"),
    ]
    assert warehouse.query("SELECT value FROM rejections") == [{"value": "N/A"}]
    assert warehouse.query("SELECT called_at, input_tokens FROM llm_calls") == [
        {"called_at": day(2), "input_tokens": 900}
    ]


def test_as_of_and_since_include_the_instant_in_any_time_zone(warehouse):
    warehouse.commit(visit(1, "A"))
    warehouse.commit(visit(2, "AB", observed_at=day(2).astimezone(timezone(timedelta(hours=9)))))
    moment = day(2).astimezone(timezone(timedelta(hours=-5)))
    instant = timedelta(microseconds=1)

    assert len(list(warehouse.records("shop", moment))) == 2
    assert len(list(warehouse.records("shop", moment - instant))) == 1
    assert list(warehouse.records("shop", day(1) - instant)) == []
    assert [row["key"] for row in warehouse.changes("shop", moment)] == ["B"]
    assert list(warehouse.changes("shop", moment + instant)) == []
    assert warehouse.previous("shop").observed_at.tzinfo == UTC


def test_records_that_share_a_key_are_refused(warehouse):
    with pytest.raises(ValueError, match="share a key"):
        warehouse.commit(visit(1, "AA"))


def test_sources_do_not_mix(warehouse):
    warehouse.commit(visit(1, "AB"))
    warehouse.commit(visit(1, "AC", source="other"))
    warehouse.commit(visit(2, "", source="other"))
    assert (names(warehouse), log(warehouse)) == ("AB", [])
    assert warehouse.sources() == ["other", "shop"]


@pytest.mark.parametrize(
    ("prices", "expected"),
    [
        ({"A": "1.00", "B": "2.00", "C": "9.00"}, ["site"]),
        ({"A": "1.00", "B": "8.00", "C": "9.00"}, ["repair", "repair"]),
        ({"A": "1.00", "B": "2.00", "C": "3.00", "D": "4.00"}, ["repair"]),
    ],
)
def test_a_repair_is_blamed_unless_it_found_the_known_values(warehouse, prices, expected):
    warehouse.commit(visit(1, priced(A="1.00", B="2.00", C="3.00", D=None)))
    warehouse.commit(visit(2, priced(**{"D": None} | prices), repairs=[repair("price")]))
    assert [cause for *_, cause in causes(warehouse)] == expected


def test_a_repair_is_not_blamed_for_other_fields(warehouse):
    warehouse.commit(visit(1, priced(A="1.00")))
    warehouse.commit(visit(2, priced(A="2.00"), repairs=[repair("name")]))
    assert causes(warehouse) == [("A", "changed", "price", "site")]


def test_a_repair_is_blamed_for_replacing_the_records_even_when_removal_waits(warehouse):
    warehouse.commit(visit(1, "A"))
    warehouse.commit(visit(2, "a", repairs=[repair("name")], confirm_removal=2))
    warehouse.commit(visit(3, "a", confirm_removal=2))
    assert causes(warehouse) == [("a", "added", None, "repair"), ("A", "removed", None, "repair")]
