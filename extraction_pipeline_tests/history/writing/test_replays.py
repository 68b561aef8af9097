import shutil

import pytest

from extraction_pipeline.common.records import LlmCall, Rejection
from extraction_pipeline.errors import PipelineError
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


def feed(warehouse, after=0):
    columns = ("sequence", "old", "new", "live", "correction", "retracts")
    return [tuple(row[name] for name in columns) for row in warehouse.feed(["shop"], after)]


def test_a_late_visit_rewrites_its_successor_through_corrections(warehouse):
    warehouse.commit(visit(1, priced(A="24.90")))
    warehouse.commit(visit(3, priced(A="19.90")))
    assert warehouse.commit(visit(2, priced(A="22.00"))).version == 2

    assert log(warehouse, columns=("old", "new")) == [("24.90", "22.00"), ("22.00", "19.90")]
    assert feed(warehouse, after=1) == [
        (2, "24.90", "19.90", True, False, None),
        (3, "24.90", "22.00", False, False, None),
        (4, "24.90", "19.90", False, True, 2),
        (5, "22.00", "19.90", False, True, None),
    ]


def test_an_import_is_not_live_even_when_it_is_the_newest(warehouse):
    warehouse.commit(visit(1, "A", live=False))
    assert [row["live"] for row in warehouse.feed(["shop"])] == [False]


def test_a_retry_after_a_failure_is_live_and_replaces_it(warehouse):
    warehouse.commit(visit(1, "", status="failed", rejections=[Rejection(PAGE, "", "", "bad")]))
    warehouse.commit(visit(1, "A"))
    assert [row["live"] for row in warehouse.feed(["shop"])] == [True]
    assert [row["status"] for row in warehouse.snapshots("shop")] == ["complete"]
    assert warehouse.query("FROM rejections") == []


def test_repeating_a_commit_adds_nothing(warehouse, settings):
    warehouse.commit(visit(1, priced(A="1.00", B="2.00")))
    snapshot = visit(
        2,
        priced(A="3.00"),
        selectors={"price": ".b"},
        repairs=[repair("price")],
        rejections=[Rejection(PAGE, "price", "N/A", "not a price")],
        llm_calls=[LlmCall("call-1", day(2), PAGE, "local/small", "extract")],
    )

    def everything():
        tables = ("feed", "selector_sets", "repairs", "rejections", "llm_calls", "history.shop")
        found = [warehouse.query(f"FROM {name} ORDER BY ALL") for name in tables]
        return found, len(warehouse.snapshots("shop")), sorted(settings.data.rglob("*"))

    first, before = warehouse.commit(snapshot), everything()
    assert (warehouse.commit(snapshot), everything()) == (first, before)


@pytest.mark.parametrize("order", [(1, 2), (2, 1)])
def test_a_backfill_gives_a_new_field_its_past(warehouse, order):
    branded, brands = schema(brand="text"), {1: "Acme", 2: "Bo"}
    warehouse.commit(visit(1, "A"))
    warehouse.commit(visit(2, "A"))
    warehouse.commit(visit(3, [item("A", brand="Bo")], branded))
    for number in order:
        warehouse.commit(visit(number, [item("A", brand=brands[number])], branded, live=False))

    assert table(warehouse, as_of=1)[0]["brand"] == "Acme"
    assert log(warehouse, columns=("old", "new", "cause")) == [("Acme", "Bo", "site")]
    assert [row["changed"] for row in warehouse.snapshots("shop")] == [0, 1, 0]


def test_a_failed_replay_leaves_the_visit_as_it_was(warehouse):
    warehouse.commit(visit(1, "AB", memory={"pages": 2}))
    assert warehouse.commit(visit(1, "", status="failed", message="pruned")).status == "failed"
    [snapshot] = warehouse.snapshots("shop")
    assert (snapshot["status"], snapshot["replay_failure"]) == ("complete", "pruned")
    assert (names(warehouse), warehouse.previous("shop").memory) == ("AB", {"pages": 2})


def test_a_poorer_replay_loses_nothing(warehouse):
    warehouse.commit(visit(1, "ABC"))
    warehouse.commit(visit(2, priced(A="1.00", B="2.00")))
    before = feed(warehouse)
    warehouse.commit(visit(2, "A", status="incomplete", live=False))
    assert feed(warehouse) == before


def test_an_incomplete_replay_under_another_key_loses_nothing(warehouse):
    warehouse.commit(visit(1, "AB"))
    rekeyed = [item("A", key=PAGE)]
    warehouse.commit(visit(1, rekeyed, schema(key=()), status="incomplete", live=False))
    assert names(warehouse) == "AB"


def test_a_damaged_file_is_refused_until_its_visit_is_replayed(warehouse, settings):
    warehouse.commit(visit(2, "AB"))
    [file] = settings.data.glob("archive/snapshots/shop/*")
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(PipelineError, match="missing or damaged"):
        warehouse.commit(visit(1, "AB"))
    warehouse.commit(visit(2, "AB"))
    warehouse.commit(visit(1, "AB"))
    assert log(warehouse) == []


def test_a_replay_drops_what_an_edited_definition_no_longer_gives(warehouse):
    warehouse.commit(visit(1, priced(A="4.99", B="4.99")))
    warehouse.commit(visit(1, "A", schema(price={"type": "price", "css": "ins"}), live=False))
    assert table(warehouse) == [{"name": "A", "price": None, "price_currency": None}]


@pytest.mark.parametrize(("first", "second"), [([repair("price")], []), ([], [repair("price")])])
def test_a_replay_that_reads_the_same_keeps_the_causes(warehouse, first, second):
    warehouse.commit(visit(1, priced(A="1.00")))
    warehouse.commit(visit(2, priced(A="2.00"), repairs=first))
    warehouse.commit(visit(2, priced(A="2.00"), repairs=second, live=False))
    assert causes(warehouse) == [("A", "changed", "price", "repair" if first else "site")]


def test_a_late_visit_reads_no_further_than_its_effect(warehouse, settings):
    for number in (1, 3, 4):
        warehouse.commit(visit(number, priced(A=f"{number}.00")))
    [last_file] = settings.data.glob("archive/snapshots/shop/20260104*")
    last_file.unlink()
    warehouse.commit(visit(2, priced(A="2.00")))
    assert log(warehouse, columns=("old",)) == [("1.00",), ("2.00",), ("3.00",)]


def test_without_the_archive_a_late_visit_is_refused_and_a_new_one_works(warehouse, settings):
    warehouse.commit(visit(2, "A", memory={"pages": 1}))
    shutil.rmtree(settings.archive)
    with pytest.raises(PipelineError, match=r"snapshots/shop/.*missing or damaged"):
        warehouse.commit(visit(1, "B"))
    assert warehouse.previous("shop").memory == {}
    warehouse.commit(visit(3, "AC"))
    assert causes(warehouse, 1) == [("A", "added", None, "site"), ("C", "added", None, "site")]
