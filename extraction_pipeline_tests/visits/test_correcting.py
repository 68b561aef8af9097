"""What the user mends, and what a new release reads otherwise, is not the site's change."""

from datetime import UTC, datetime

import pytest

from extraction_pipeline.common.values.types import TextType
from extraction_pipeline.visits.stages import record_changes, sanitized_records, selector_records
from extraction_pipeline_tests.projects import listing, page, product

PRICES = {"Steel": ("24.90", "21.50"), "Glass": ("39.00", "33.00"), "Clay": ("12.00", "10.75")}


def cards(prices=PRICES):
    items = "".join(
        f'<li class="card"><h2><a class="name" href="/{name}">{name} Kettle</a></h2>'
        f'<i class="maker">By {name} Works</i> <span class="price">${first}</span> '
        f'<p class="club">Club <span class="ours">${second}</span></p></li>'
        for name, (first, second) in prices.items()
    )
    return page(f"<h1>Kettles</h1><ul>{items}</ul>")


def details(prices=PRICES):
    return {
        f"/{name}": product(
            f"{name} Kettle",
            first,
            f'<p class="club">Club <span class="ours">${second}</span></p>'
            f"<p>SKU: K-{len(name)}{name[0]}</p><button>Add to cart</button>",
        )
        for name, (first, second) in prices.items()
    }


@pytest.fixture
def alerts(webhook, monkeypatch):
    monkeypatch.setenv("ALERT_URL", webhook.address)
    return {
        "to": "${ALERT_URL}",
        "when": ["any change", "new record", "removed record", "repaired"],
    }


def news(project):
    return [(r["field"], r["new"], r["cause"]) for r in project.rows("changes") if r["field"]]


@pytest.mark.parametrize("many", [True, False], ids=["listing", "details"])
@pytest.mark.parametrize("reader", ["css", "examples", "preset"])
def test_one_correction_mends_all_records_and_lasts(project, shop, webhook, alerts, reader, many):
    shop.pages = {"/": cards()} | details()
    urls = [f"{shop.url}/"] if many else [f"{shop.url}/{name}" for name in PRICES]
    example = {"url": urls[0], "values": {"name": "Steel Kettle", "price": "24.90"}}
    keys = {
        "css": {"fields": {"name": {"css": ".name"}, "price": {"type": "price", "css": ".price"}}},
        "examples": {"fields": {"name": "text", "price": "price"}, "examples": [example]},
        "preset": {"preset": "product"},
    }[reader]
    project.declare(urls=urls, records="many" if many else "one", alerts=alerts, **keys)
    project.cli("run")
    key = next(row["key"] for row in project.rows("changes") if "steel" in row["key"].lower())

    printed = project.rows("correct", "shop", key, "price=$21.50")
    assert [row["new"] for row in printed] == ["21.50", "10.75", "33.00"]
    assert {cause for *_, cause in news(project)} == {"correction"}
    assert (project.visit(), webhook.bodies) == ([], [])

    cheaper = PRICES | {"Steel": ("24.90", "19.00")}
    shop.pages = {"/": cards(cheaper)} | details(cheaper)
    assert project.visit() == [(key, "price", "21.50", "19.00")]
    assert len(webhook.bodies) == 1
    assert project.cli("selectors", "show").stdout


@pytest.mark.parametrize(
    "keys",
    [{"preset": "product"}, {"fields": {"name": {"css": "h1"}, "sku": {"css": ".club + p"}}}],
)
def test_a_page_can_be_said_to_show_none(project, shop, keys):
    shop.pages = details()
    project.declare(urls=[shop.url + path for path in shop.pages], **keys)
    project.cli("run")
    project.cli("correct", "shop", f"{shop.url}/Steel", "sku=")
    shop.pages = {path: f"{html}<!-- later -->" for path, html in shop.pages.items()}
    assert project.visit() == []
    assert news(project) == [("sku", None, "correction")]
    today = datetime.now(UTC).date()
    project.cli("backfill", "--from", today, "--to", today)
    assert [record["sku"] is None for record in project.records()] == [False, False, True]


def test_a_correction_that_cannot_be_true_changes_nothing(project, shop):
    shop.pages["/"] = cards()
    project.declare_listing(f"{shop.url}/")
    project.cli("run")
    for words, exit_code, message in [
        (["Steel Kettle", "price=77"], 1, "is not found"),
        (["Steel Kettle", "price=cheap"], 2, "'cheap'"),
        (["Steel Kettle", "prize=21.50"], 2, "`price`"),
        (["Steel Kettle", "name="], 2, "required"),
        (["Steel Kettle", "21.50"], 2, "FIELD=VALUE"),
        (["Steel", "price=21.50"], 1, "'steel kettle'"),
    ]:
        assert message in project.cli("correct", "shop", *words, exit_code=exit_code).stderr
    assert project.sql("SELECT count(*) FROM snapshots") == [(1,)]
    assert len(project.rows("selectors", "history")) == 1


@pytest.mark.parametrize("mend", ["css", "example", "key's css"])
def test_a_mended_source_file_raises_no_alert(project, shop, webhook, alerts, mend):
    def declare(name, css, shown):
        fields = {"name": {"css": name}, "price": {"type": "price"} | ({"css": css} if css else {})}
        values = {"name": "Steel Kettle", "price": shown}
        examples = [{"url": f"{shop.url}/", "values": values}] if shown else []
        project.declare_listing(f"{shop.url}/", fields=fields, examples=examples, alerts=alerts)
        project.cli("run")

    before, after = {
        "css": [(".name", ".price", ""), (".name", ".ours", "")],
        "example": [(".name", "", "24.90"), (".name", "", "21.50")],
        "key's css": [(".maker", ".price", ""), (".name", ".price", "")],
    }[mend]
    shop.pages["/"] = cards()
    declare(*before)
    shop.pages["/"] += "<!-- later -->"
    declare(*after)
    assert [cause for *_, cause in news(project)] == ["definition"] * 3
    assert (len(project.log()), webhook.bodies) == (6, [])


def test_an_upgrade_is_told_from_the_sites_change_on_the_same_page(project, shop, monkeypatch):
    shop.pages["/"] = listing(Steel="24.90", Glass="39.00")
    project.declare_listing(f"{shop.url}/")
    project.cli("run")
    read = TextType._read
    monkeypatch.setattr(
        TextType, "_read", lambda self, text, *rest: read(self, text.upper(), *rest)
    )
    for stage in (record_changes, sanitized_records, selector_records):
        monkeypatch.setattr(stage, "code_digest", lambda: "a later release")
    shop.pages["/"] = listing(Steel="19.90", Glass="39.00")
    project.cli("run")
    assert news(project) == [
        ("name", "GLASS", "upgrade"),
        ("name", "STEEL", "upgrade"),
        ("price", "19.90", "site"),
    ]
