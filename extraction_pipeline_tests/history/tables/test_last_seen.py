"""`latest.<source>.last_seen_at`."""

import random

import duckdb
import pytest

from extraction_pipeline_tests.history.shop import day, visit

SEEN = "SELECT name, day(last_seen_at) FROM latest.shop ORDER BY name"


def test_it_is_the_last_visit_that_read_the_record(warehouse, published):
    warehouse.commit(visit(1, "ABC"))
    warehouse.commit(visit(2, "AB", status="incomplete"))
    warehouse.commit(visit(3, "A", status="incomplete"))
    warehouse.commit(visit(4, "", status="failed"))
    assert published(SEEN) == [("A", 3), ("B", 2), ("C", 1)]
    warehouse.commit(visit(5, "ABC"))
    assert published("SELECT DISTINCT last_seen_at FROM latest.shop") == [
        (day(5).replace(tzinfo=None),)
    ]


def test_an_unchanged_visit_writes_no_row_for_a_record(warehouse, published):
    warehouse.commit(visit(1, "ABC"))
    warehouse.commit(visit(2, "AB", window=True))
    before = published("SELECT count(*) FROM internal.states")
    warehouse.commit(visit(3, "AB", window=True))
    assert published("SELECT count(*) FROM internal.states") == before
    assert published(SEEN) == [("A", 3), ("B", 3), ("C", 1)]


@pytest.mark.parametrize("seed", range(4))
def test_it_is_the_same_in_any_order_of_loading_and_after_a_migration(
    warehouse, settings, published, seed
):
    chance = random.Random(seed)
    read = {number: "".join(chance.sample("ABCDEF", 2)) for number in range(1, 7)}
    for number in chance.sample(sorted(read), len(read)):
        warehouse.commit(visit(number, read[number], status="incomplete"))
    expected = sorted({name: number for number in read for name in read[number]}.items())
    assert published(SEEN) == expected

    with duckdb.connect(settings.state / "warehouse.duckdb") as db:
        db.execute("DELETE FROM internal.states WHERE aspect = 'unseen'")
        db.execute("UPDATE internal.format SET version = 2")
    warehouse.commit(visit(7, "", status="failed"))
    assert published(SEEN) == expected
    assert warehouse.inconsistencies("shop") == []
