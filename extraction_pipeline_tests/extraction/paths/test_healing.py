import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from extraction_pipeline.extraction.selectors import describe, pin
from extraction_pipeline_tests.extraction.paths.documents import FIELDS, KETTLES, Visits

PRICES = ["24.90", "39.00", "89.50"]


def changed(drop="", **new):
    """The kettles without one key, and with others that are worked out from each."""
    return [
        {key: value for key, value in each.items() if key != drop}
        | {key: make(each) for key, make in new.items()}
        for each in KETTLES
    ]


def price(kettle):
    return kettle["price"]


@pytest.fixture
def visits():
    visits = Visits()
    visits.read({"items": KETTLES})
    return visits


@pytest.mark.parametrize(
    ("items", "path"),
    [
        (changed("price", amount=price, weight=lambda k: 1.5), "amount"),
        (changed(price=lambda k: {"gross": k["price"], "net": 3}), "price.gross"),
        (changed(price=lambda k: None, amount=price), "amount"),
        (changed("price", cents=lambda k: round(k["price"] * 100)), "minor_units(cents, `2`)"),
    ],
)
def test_a_renamed_key_is_found_by_its_values(visits, items, path):
    assert visits.column("price", {"items": items[::-1]}) == PRICES[::-1]
    assert visits.repairs == {"price": f"data: {path}"}
    assert visits.column("price", {"items": items}) == PRICES and not visits.repairs


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.lists(st.text(min_size=1, max_size=6), min_size=4, max_size=4, unique=True))
def test_every_key_may_be_renamed_at_once(names):
    visits = Visits()
    before = visits.read({"items": KETTLES})
    renamed = [dict(zip(names[1:], each.values(), strict=True)) for each in KETTLES]
    assert visits.read({names[0]: renamed}) == before


def test_a_price_that_changes_with_the_rename_is_read(visits):
    items = changed("price", amount=price)
    items[0]["amount"] = 19.9
    assert visits.column("price", {"items": items}) == ["19.90", *PRICES[1:]]


def test_a_key_that_moves_on_the_day_of_a_sale_gives_the_sale_price(visits):
    items = changed("price", offer=lambda k: {"price": k["price"] - 5, "regularPrice": k["price"]})
    assert visits.column("price", {"items": items}) == ["19.90", "34.00", "84.50"]


@pytest.mark.parametrize(
    "items",
    [
        changed("price", weight=lambda k: 1.5),
        changed("price", now=lambda k: k["price"] - 5, was=price),
    ],
)
def test_a_key_that_cannot_be_proved_stays_unread(visits, items):
    for _ in range(2):
        assert visits.column("price", {"items": items}) == ["unread"] * 3
        assert "`price` is gone" in visits.reading.unread["price"]


def test_a_key_that_was_there_before_is_no_rename():
    visits = Visits(FIELDS | {"offer": "price"})
    visits.read(changed(offer=price, cost=price))
    assert visits.column("offer", changed(cost=price)) == ["unread"] * 3
    assert visits.column("offer", changed(cost=price)) == [None] * 3


def test_a_key_that_few_records_had_becomes_null_at_once():
    visits = Visits(FIELDS | {"list_price": "price"})
    visits.read([KETTLES[0] | {"list_price": 30}, *KETTLES[1:]])
    assert visits.column("list_price", KETTLES) == [None] * 3


def test_another_list_does_not_take_the_place_of_the_records(visits):
    others = [{"sku": "T1", "name": "Tea", "price": 3}]
    assert visits.read({"recommended": others}) == [] and not visits.reading.whole


def test_paths_are_shown_and_pinned_as_selectors_are(visits):
    stored = visits.learned.selectors["main_paths"]
    assert [row["locators"] for row in describe(stored)][-1] == ["data: price"]
    visits.learned.selectors["main_paths"] = pin(stored, ["price"], True)
    visits.read({"items": changed("price", amount=price)})
    assert "pinned" in visits.reading.unread["price"]
