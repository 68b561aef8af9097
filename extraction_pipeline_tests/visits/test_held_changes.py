"""Suspicious changes, from the page to the command line and the alert."""

import pytest

from extraction_pipeline_tests.fetching.sites import redirect
from extraction_pipeline_tests.projects import CARD_FIELDS, listing, product

USUAL = {"Steel": "24.90", "Glass": "39.00", "Copper": "89.00"}


@pytest.fixture
def watch(project, shop, webhook, monkeypatch):
    monkeypatch.setenv("ALERT_URL", webhook.address)
    alerts = {"to": ["${ALERT_URL}"], "when": ["any change", "removed record"]}

    def watch(**keys):
        shop.pages["/"] = listing(**USUAL)
        project.declare_listing(f"{shop.url}/", **{"alerts": alerts} | keys)
        project.cli("run")

    return watch


def test_a_tenfold_price_shows_in_status_and_alerts_once_confirmed(project, shop, webhook, watch):
    watch()
    shop.pages["/"] = listing(**USUAL | {"Steel": "249.00"})
    assert (project.visit(), webhook.bodies) == ([], [])
    [row] = project.rows("status")
    assert row["held"] == 1
    for text in (row["note"], project.said):
        assert all(part in text for part in ("24.90 to 249.00", "factor of 10", "'$249.00'"))
    assert project.sql("SELECT key, new->>'$', visits_awaited FROM held") == [
        ("steel", "249.00", 1)
    ]
    assert project.visit() == [("steel", "price", "24.90", "249.00")]
    [alert] = webhook.bodies
    assert "249.00" in alert


def test_zero_prices_are_accepted_or_dropped(project, shop, watch):
    watch()
    shop.pages["/"] = listing(**dict.fromkeys(USUAL, "0.00"))
    assert project.visit() == []
    assert "no change with the key" in project.cli("held", "drop", "shop", "x", exit_code=2).stderr
    project.cli("held", "accept", "shop", "glass")
    assert [row["key"] for row in project.rows("held", "show")] == ["copper", "steel"]
    project.cli("held", "drop", "shop")
    assert project.sql("FROM held") == []
    assert project.log()[3:] == [("glass", "price", "39.00", "0.00")]


def test_names_that_all_become_undefined_are_held(project, shop, watch):
    watch()
    shop.pages["/"] = (
        listing(**USUAL).replace(">Steel<", ">undefined<").replace(">Glass<", ">undefined<")
    )
    assert project.visit() == []
    assert [row["new"] for row in project.rows("held", "show")] == ["undefined"]


def test_holding_can_be_switched_off(project, shop, watch):
    watch(hold=False)
    shop.pages["/"] = listing(**USUAL | {"Steel": "249.00"})
    assert project.visit() == [("steel", "price", "24.90", "249.00")]


def test_an_address_that_redirects_to_another_product_changes_nothing(project, shop):
    shop.pages = {"/1": product("Kettle One", "24.90"), "/2": product("Kettle Two", "24.90")}
    shop.pages["/3"] = product("Teapot", "12.00")
    project.declare(urls=[f"{shop.url}/1", f"{shop.url}/3"], fields=CARD_FIELDS)
    project.cli("run")
    shop.pages["/1"] = redirect("/2")
    assert project.visit() + project.visit() == []


@pytest.mark.parametrize("followed", [False, True])
def test_a_redirect_changes_nothing_where_no_name_is_read_from_the_page(project, shop, followed):
    def sell(path, price):
        shop.pages[path] = product("A kettle", price)

    fields = {"cost": CARD_FIELDS["price"]}
    if followed:
        shop.pages["/"] = listing(Steel="1.00", Glass="1.00")
        link = {"url": {"type": "url", "css": "a"}}
        follow = {"link": "url", "fields": fields}
        project.declare_listing(f"{shop.url}/", fields=CARD_FIELDS | link, follow=follow)
    else:
        project.declare(urls=[f"{shop.url}/item/Steel", f"{shop.url}/item/Glass"], fields=fields)
    sell("/item/Steel", "24.90")
    sell("/item/Glass", "39.00")
    project.cli("run")
    shop.pages |= {"/item/Steel": redirect("/item/Clay"), "/item/Glass": redirect("/new/Glass")}
    sell("/item/Clay", "12.00")
    sell("/new/Glass", "35.00")
    assert [change[2:] for change in project.visit()] == [("39.00", "35.00")]
    sell("/item/Clay", "11.00")
    assert project.visit() == []
    assert [row["new"] for row in project.rows("held", "show")] == ["11.00"]


@pytest.mark.parametrize("records", ["one", "many"])
def test_a_preset_does_not_take_a_zero_for_a_price_that_has_gone(project, shop, records):
    def show(price):
        one = product("Steel Kettle", price, "<button>Add to cart</button>")
        shop.pages["/"] = one if records == "one" else listing(**USUAL | {"Steel": price})

    project.declare(urls=[f"{shop.url}/"], preset="product", records=records)
    show("24.90")
    project.cli("run")
    show("0.00")
    assert project.visit() == []
    assert "'$0.00', which is a placeholder" in project.said
