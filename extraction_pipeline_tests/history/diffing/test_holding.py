from decimal import Decimal
from itertools import permutations

import pytest

from extraction_pipeline.history import HoldSettings, Warehouse
from extraction_pipeline.settings import Settings
from extraction_pipeline_tests.history import shop
from extraction_pipeline_tests.history.shop import day, item, log, names, priced, schema, table

USUAL = {"A": "10.00", "B": "20.00", "C": "30.00", "D": "40.00"}
BY_URL = schema(key=("url",), url="url", sku="text")
URL = "https://shop.example/k"


def visit(number, records, declared=shop.SHOP, **details):
    records = priced(**records) if isinstance(records, dict) else records
    return shop.visit(number, records, declared, **{"holding": HoldSettings()} | details)


def load(warehouse, *days, **details):
    return [warehouse.commit(visit(n, each, **details)) for n, each in enumerate(days, 1)][-1]


def held(warehouse):
    return [(row["key"], row["field"], row["new"], row["kind"]) for row in warehouse.held(["shop"])]


def prices(warehouse, as_of=None):
    return {row["name"]: row["price"] for row in table(warehouse, as_of)}


def at_url(name, **values):
    return [item(name, key=URL, url=URL, **values)]


@pytest.mark.parametrize(
    ("odd", "kind"),
    [
        (dict.fromkeys(USUAL, "0.00"), "placeholder"),
        (dict.fromkeys(USUAL, "999999.00"), "placeholder"),
        (dict.fromkeys(USUAL, "9999.99"), "placeholder"),
        (dict.fromkeys(USUAL, "0.01"), "placeholder"),
        (dict.fromkeys(USUAL, "25.00"), "implausible"),
        (dict.fromkeys(USUAL), "implausible"),
        ({"A": "100.00"}, "implausible"),
        ({"C": "3.00"}, "implausible"),
        ({"C": "0.00"}, "implausible"),
    ],
)
def test_an_odd_price_is_held_and_leaves_no_trace(warehouse, odd, kind):
    commit = load(warehouse, USUAL, USUAL | odd)
    assert held(warehouse) == [(key, "price", price, kind) for key, price in odd.items()]
    assert (len(commit.held), prices(warehouse)) == (len(odd), USUAL)
    warehouse.commit(visit(3, USUAL))
    assert (log(warehouse), held(warehouse)) == ([], [])


def test_the_loss_of_all_prices_is_held_whatever_their_column_is_called(warehouse):
    days = [
        [item(key, cost=cost) for key, cost in each.items()]
        for each in (USUAL, dict.fromkeys(USUAL))
    ]
    load(warehouse, *days, declared=schema(price=None, cost="price"))
    assert held(warehouse) == [(key, "cost", None, "implausible") for key in USUAL]


@pytest.mark.parametrize("share", ["0.9", "0.5", "0.2", "3"])
def test_a_sale_of_everything_is_stored_at_once(warehouse, share):
    sale = {key: f"{Decimal(price) * Decimal(share):.2f}" for key, price in USUAL.items()}
    assert load(warehouse, USUAL, sale).changed == 4
    assert (prices(warehouse), held(warehouse)) == (sale, [])


def test_a_confirmed_change_has_its_first_time_and_is_news_once(warehouse, published):
    odd = USUAL | {"A": "100.00"}
    assert load(warehouse, USUAL, odd, odd).changed == 1
    warehouse.commit(visit(4, odd))
    [row] = warehouse.feed(["shop"], after=4)
    assert (row["observed_at"], row["visit"], row["live"]) == (day(2).isoformat(), "visit-3", True)
    versions = "SELECT price, day(valid_from) FROM history.shop WHERE name = 'A' ORDER BY 2"
    assert published(versions) == [(10, 1), (100, 2)]
    assert published("FROM held") == []


def test_a_price_that_keeps_moving_at_its_new_level_confirms_it(warehouse):
    load(warehouse, {"A": "10.00"}, {"A": "200.00"}, {"A": "190.00"})
    assert log(warehouse, columns=("old", "new")) == [("10.00", "200.00"), ("200.00", "190.00")]


def test_a_visit_that_does_not_read_the_value_confirms_nothing(warehouse):
    load(warehouse, {"A": "10.00"}, {"A": "200.00"}, [item("A")])
    warehouse.commit(visit(4, [], status="incomplete"))
    assert (log(warehouse), len(held(warehouse))) == ([], 1)
    warehouse.commit(visit(5, {"A": "200.00"}))
    assert prices(warehouse, as_of=2) == {"A": "200.00"}


def test_a_currency_is_held_with_its_price(warehouse):
    yen = [item("A", price="1500.00", price_currency="JPY")]
    load(warehouse, [item("A", price="10.00", price_currency="USD")], yen)
    assert log(warehouse) == []
    warehouse.commit(visit(3, yen))
    assert log(warehouse, columns=("new",)) == [("1500.00",), ("JPY",)]


@pytest.mark.parametrize(
    "name",
    ["{{ title }}", "undefined", "${item.name}", "[object Object]", "Kettle {{size}}", "Cargando…"],
)
def test_a_placeholder_is_never_stored_and_holds_up_no_other_field(warehouse, name):
    broken = at_url(name, price="9.00")
    load(warehouse, at_url("Kettle", price="10.00"), broken, broken, broken, declared=BY_URL)
    assert log(warehouse, columns=("field",)) == [("price",)]
    assert held(warehouse) == [(URL, "name", name, "placeholder")]


@pytest.mark.parametrize(
    "name", ["Undefined Behaviour", "Loading ramp", "Null Kettle", "50% or 20%"]
)
def test_names_that_only_resemble_placeholders_are_stored(warehouse, name):
    load(warehouse, at_url("Kettle"), at_url(name), declared=BY_URL)
    assert names(warehouse) == name


def test_a_placeholder_for_a_key_adds_and_removes_nothing(warehouse):
    load(warehouse, "AB", ["A", "undefined"], ["A", "undefined"], "AB")
    assert log(warehouse) == []


def test_a_template_card_that_was_always_there_delays_no_removal(warehouse):
    load(warehouse, ["A", "B", "{{ name }}"], ["A", "{{ name }}"])
    assert names(warehouse) == "A"


def test_a_record_that_arrives_among_placeholders_has_no_price(warehouse):
    load(warehouse, USUAL, dict.fromkeys("ABCDE", "0.00"))
    assert prices(warehouse) == USUAL | {"E": None}


@pytest.mark.parametrize(
    ("after", "details", "is_held"),
    [
        (at_url("Glass Teapot", price="10.00", sku="G2"), {}, True),
        (at_url("Glass Teapot", price="12.00"), {}, True),
        (at_url("Glass Kettle", price="10.00"), {"redirects": {shop.PAGE: URL}}, True),
        (at_url("Inox Boiler", price="12.00", sku="S1"), {"redirects": {shop.PAGE: URL}}, False),
        (at_url("Steel Kettle 1.7 l", price="12.00"), {}, False),
        (at_url("Steel Kettle Pro", price="12.00"), {"redirects": {shop.PAGE: URL}}, True),
        (at_url("Steel Kettle 1.7 l", price="10.00"), {"redirects": {shop.PAGE: URL}}, False),
        (at_url("Inox Boiler", price="10.00"), {}, False),
    ],
)
def test_another_product_at_an_address_is_told_from_a_new_name(warehouse, after, details, is_held):
    warehouse.commit(visit(1, at_url("Steel Kettle", price="10.00", sku="S1"), BY_URL))
    warehouse.commit(visit(2, after, BY_URL, **details))
    warehouse.commit(visit(3, after, BY_URL))
    assert (bool(held(warehouse)), bool(log(warehouse))) == (is_held, not is_held)


def test_accepting_stores_it_with_its_first_time_even_after_a_replay(warehouse):
    free = dict.fromkeys(USUAL, "0.00")
    load(warehouse, USUAL, free, free)
    assert warehouse.settle_held("shop", "accept", ["A"]) == 1
    warehouse.commit(visit(2, free, live=False))
    assert prices(warehouse, as_of=2) == prices(warehouse) == USUAL | {"A": "0.00"}
    assert (len(log(warehouse)), len(held(warehouse))) == (1, 3)


def test_a_dropped_value_is_disregarded_until_the_page_shows_another(warehouse):
    load(warehouse, {"A": "10.00"}, {"A": "200.00"})
    assert warehouse.settle_held("shop", "drop") == 1
    warehouse.commit(visit(3, {"A": "200.00"}))
    assert (log(warehouse), held(warehouse)) == ([], [])
    warehouse.commit(visit(4, {"A": "12.00"}))
    assert log(warehouse, columns=("old", "new")) == [("10.00", "12.00")]


@pytest.mark.parametrize(
    ("holding", "stored_by"),
    [
        (None, 2),
        (HoldSettings(factor=50), 2),
        (HoldSettings(exempt=("price",)), 2),
        (HoldSettings(visits=2), 4),
    ],
)
def test_holding_can_be_tuned(warehouse, holding, stored_by):
    load(warehouse, {"A": "10.00"}, *[{"A": "200.00"}] * 3, holding=holding)
    [row] = warehouse.feed(["shop"], after=1)
    assert (row["observed_at"], row["visit"]) == (day(2).isoformat(), f"visit-{stored_by}")


@pytest.mark.parametrize("third", ["10.00", "200.00"])
def test_the_order_of_loading_does_not_decide_what_is_confirmed(tmp_path, third):
    days = [visit(n, {"A": p}) for n, p in enumerate(["10.00", "200.00", third, "200.00"], 1)]
    outcomes = []
    for number, order in enumerate(list(permutations(days))[1::4]):
        warehouse = Warehouse(Settings(tmp_path / str(number)))
        for snapshot in order:
            warehouse.commit(snapshot)
        history = warehouse.query("FROM history.shop ORDER BY ALL")
        outcomes.append((list(warehouse.changes("shop")), history, warehouse.held(["shop"])))
    assert all(outcome == outcomes[0] for outcome in outcomes)


def test_a_lost_file_does_not_keep_a_change_from_being_confirmed(warehouse, settings):
    load(warehouse, {"A": "10.00"}, {"A": "200.00"})
    max((settings.data / "archive/snapshots/shop").glob("2026*")).unlink()
    assert warehouse.commit(visit(3, {"A": "200.00"})).changed == 1
    assert prices(warehouse) == {"A": "200.00"}


def test_what_scrolls_out_of_a_feed_is_not_removed(warehouse):
    load(warehouse, "AB", "BC", "CD", window=True)
    assert names(warehouse) == "ABCD"


@pytest.mark.parametrize("lasts", [False, True])
def test_a_first_price_waits_with_the_known_ones_that_all_jumped(warehouse, lasts):
    usual = USUAL | {"E": "50.00"}
    cents = {name: f"{Decimal(price) * 100}" for name, price in usual.items()}
    load(warehouse, USUAL, cents)
    assert prices(warehouse) == USUAL | {"E": None}
    warehouse.commit(visit(3, cents if lasts else usual))
    assert (prices(warehouse), held(warehouse)) == (cents if lasts else usual, [])


def test_no_price_is_trusted_in_a_visit_in_which_most_jump_or_vanish(warehouse):
    usual = USUAL | {"E": "50.00"}
    load(warehouse, usual, {"A": "1000.00", "B": "2000.00", "C": None, "D": None, "E": "55.00"})
    assert (prices(warehouse), len(held(warehouse))) == (usual, 5)


def test_a_former_price_waits_with_the_price_beside_it(warehouse):
    sale, odd = ([item("A", price=now, was=was)] for now, was in [("8", "10"), ("800", None)])
    load(warehouse, sale, odd, sale, odd, declared=schema(was="price"))
    assert log(warehouse) == []
    warehouse.commit(visit(5, odd, schema(was="price")))
    assert [change[2:] for change in log(warehouse)] == [("price", "8", "800"), ("was", "10", None)]


def test_sales_may_all_end_at_one_price(warehouse):
    declared = schema(list_price="price")
    on_sale = [item(name, price=price, list_price="50.00") for name, price in USUAL.items()]
    after = [item(name, price="50.00", list_price=None) for name in USUAL]
    load(warehouse, on_sale, after, declared=declared)
    assert (prices(warehouse), held(warehouse)) == (dict.fromkeys(USUAL, "50.00"), [])
