"""The report reads right to someone who knows shops, and not how pages are extracted."""

import shlex

from msgspec.structs import replace
from playwright.sync_api import expect

from extraction_pipeline.common.records import Evidence, Record
from extraction_pipeline.history import HoldSettings
from extraction_pipeline_tests.outputs.alerts.watched import (
    DEFINITION,
    PAGE,
    REPAIR,
    Watched,
    kettle,
)
from extraction_pipeline_tests.outputs.report.pages import ago, declare_shop, offer, texts

NAMES = "#records-table tbody a"
IS_ON_ONE_LINE = """nodes => nodes.length > 0 && nodes.every(node => {
    const range = document.createRange();
    range.selectNodeContents(node);
    const boxes = [...range.getClientRects()];
    return boxes.every(box => Math.abs(box.top - boxes[0].top) < 3 && box.right <= innerWidth);
})"""
RIGHT_ENDS = "lines => lines.map(line => Math.round(line.getBoundingClientRect().right))"


def go(page, fragment):
    page.evaluate("fragment => location.hash = fragment", fragment)


def test_a_product_s_chart_has_every_shop_and_a_failing_one_ends_where_it_was_read(
    settings, report
):
    north, south, west = (declare_shop(settings, name) for name in ("north", "south", "west"))
    for days, price in (6, "30.00"), (5, "10.00"):
        north.commit(offer(price), at=ago(days))
    failed = north.commit(status="failed", message="HTTP 500", at=ago(4))
    north.commit(status="failed", message="HTTP 500")
    for days in 6, 0:
        south.commit(offer("20.00"), at=ago(days))
        west.commit(offer("25.00"), at=ago(days))
    page, seen = report(browse=True), ago(5)
    assert texts(page, ".offers li") == [
        "south cheapest 20.00 EUR",
        "west +25% 25.00 EUR",
        f"north the last visit failed 10.00 EUR as of {seen.day} {seen:%b %Y}",
    ]
    stopped, *going = page.locator("#comparison .line").evaluate_all(RIGHT_ENDS)
    assert stopped + 50 < going[0] == going[1]
    assert texts(page, "#movers em")[0].startswith(f"last read {seen.day} {seen:%b}")
    assert page.locator("#movers .dot").count() == 0
    since = f"{failed.observed_at.day} {failed.observed_at:%b}"
    assert texts(page, "#source-north .state")[0].startswith(f"failing since {since}")

    page.locator("#movers .record a").click()
    expect(page.locator(".legend li")).to_have_text(["south", "west", "north"])
    expect(page.locator(".plot .line")).to_have_count(3)
    stopped, *going = page.locator(".plot .line").evaluate_all(RIGHT_ENDS)
    assert stopped + 200 < going[0] == going[1]
    assert f"failing since {since}" in texts(page, ".stale-note")[0]


def test_stock_in_words_is_read_in_every_part(shop, report):
    shop.write(DEFINITION.replace("in_stock: boolean", "stock: text"))
    shop.commit(kettle(stock="In stock"), kettle(sku="p", name="Pot", stock="Sold out"))
    shop.commit(kettle("90.00", stock="Sold out"), kettle(sku="p", name="Pot", stock="Only 2 left"))
    page = report(browse=True)
    assert texts(page, "#sold-out .record > a, #back-in-stock .record > a") == ["Pot", "Kettle"]
    assert texts(page, "#movers .record small")[0].endswith("sold out")
    go(page, "records?show=sold out")
    expect(page.locator(NAMES)).to_have_text(["Kettle"])


def test_a_repair_does_not_hide_the_drop_before_it(shop, report):
    shop.commit(kettle("300.00"), at=ago(3))
    shop.commit(kettle("100.00"), at=ago(2))
    shop.commit(kettle("95.00"), at=ago(1), repairs=[REPAIR])
    page = report()
    assert texts(page, "#movers :is(.values, .percent)") == ["300.00 EUR → 100.00 EUR", "−66.7%"]
    assert texts(page, "#movers .record small")[0].endswith("now 95.00 EUR · after a repair")
    shop.commit(kettle("90.00"))
    assert texts(report(), "#movers .values") == ["300.00 EUR → 90.00 EUR"]


def test_one_redesign_is_one_repair_and_its_workings_are_folded(project, shop, report):
    shop.commit(kettle())
    moved = [replace(REPAIR, field=name, how="the role of amounts") for name in ("price", "name")]
    shop.commit(kettle(), repairs=moved)
    page = report()
    assert project.rows("status")[0]["repairs"] == page.locator(".redesign").count() == 1
    assert "role of amounts" not in page.inner_text("body")
    page.locator(".redesign summary").click()
    assert page.locator(".repair:visible").count() == 2


def test_long_amounts_are_whole_and_time_labels_apart(settings, report):
    for name in "ab":
        shop = declare_shop(settings, name)
        for days, price in (2, "19499000.00"), (0, "18499000.00"):
            shop.commit(offer(price, price_currency="IDR"), at=ago(days))
    page = report(browse=True)
    for fragment in "overview", "records", "record?source=a&key=9521000000117":
        go(page, fragment)
        amounts = page.locator("bdi:visible", has_text="499,000.00 IDR")
        amounts.first.wait_for()
        for width in 800, 660, 320:
            page.set_viewport_size({"width": width, "height": 800})
            page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
            assert amounts.evaluate_all(IS_ON_ONE_LINE), (fragment, width)
    first, last = (label.bounding_box() for label in page.locator(".plot text").all()[-2:])
    assert first["x"] + first["width"] < last["x"]


def test_likely_matches_are_mentioned(settings, report):
    Watched(settings, "a").commit(kettle(name="Acme Steel Kettle"))
    Watched(settings, "b").commit(kettle(name="Acme Toaster"))
    assert texts(report(), "#comparison") == []
    Watched(settings, "c").commit(kettle(name="Steel kettle by Acme"))
    assert texts(report(), ".suggested") == [
        "1 likely match is not compared yet. Confirm it with compare --suggest."
    ]


def test_a_record_is_told_from_a_namesake_that_did_not_move(shop, settings, report):
    for price in "9.00", "8.00":
        shop.commit(kettle(price, "A-1"), kettle(sku="A-2"))
    jobs = Watched(settings, "jobs", f"urls: {PAGE}\nrecords: many\nkey: url\npreset: job")
    values = [
        {"title": "Baker", "company": "Acme", "location": place, "url": f"{PAGE}/{number}"}
        for number, place in enumerate(["Leeds", "York"])
    ]
    for count in 1, 2:
        jobs.commit(*(Record(PAGE, each, key=each["url"]) for each in values[:count]))
    page = report(browse=True)
    assert texts(page, "#overview .record bdi") == ["Kettle", "A-1", "Baker", "York"]
    go(page, "records?source=jobs&sort=name")
    expect(page.locator("#records-table .record small")).to_have_text(["Leeds", "York"])


def test_the_records_of_a_page_that_failed_at_first_are_not_new(shop, report):
    shop.commit(kettle(), status="incomplete", at=ago(2))
    shop.commit(kettle(), kettle(sku="2", page=f"{PAGE}?p=2"), kettle(sku="n", name="Pot"))
    assert texts(report(), "#new .record > a") == ["Pot"]


def test_the_counts_agree_with_the_commands_that_are_quoted(project, shop, settings, report):
    north = Watched(settings, "north")
    for price in "9.00", "8.00":
        shop.commit(kettle(price))
        north.commit(kettle(price))
    north.path.unlink()
    for names, count in ([], 4), (["north"], 2), (["shop"], 2):
        page = report(names=names)
        [command] = [text for text in texts(page, "footer code") if text.startswith("changes")]
        assert len(project.rows(*shlex.split(command))) == count
        assert texts(page, ".lede")[0].startswith(f"{count} changes")
    assert texts(report(), "#source-north .state") == ["no longer watched"]


def test_a_record_s_history_has_no_scores(shop, report):
    record = kettle()
    record.evidence["price"] = Evidence("preset", "€100", "score 7.5: near_title +2.0")
    shop.commit(record)
    page = report(browse=True)
    go(page, "record?source=shop&key=k")
    expect(page.locator(".log > li > .evidence")).to_have_text(["The page showed €100."])
    assert "near_title" not in page.inner_text("body")


def test_search_finds_a_name_as_people_type_it_and_a_part_number(shop, report):
    numbered = replace(kettle(sku="3", name="Drill"), traits={"mpn": "DHP-482/Z"})
    shop.commit(kettle(sku="1", name="Weißbier"), kettle(sku="2", name="Levi’s 501"), numbered)
    page = report(browse=True)
    wanted = {
        "weissbier": "Weißbier",
        "levi's": "Levi’s 501",
        "dhp482z": "Drill",
        "levis": "Levi’s 501",
    }
    for query, name in wanted.items():
        page.get_by_role("searchbox").fill(query)
        expect(page.locator(NAMES)).to_have_text([name])


def test_a_new_record_that_is_held_is_shown(shop, report):
    shop.commit(kettle(), holding=HoldSettings())
    shop.commit(kettle(), kettle(sku="undefined", name="undefined"), holding=HoldSettings())
    assert texts(report(browse=True), ".holds .record > bdi")[0] == "undefined"


def test_fields_that_share_a_cause_share_a_line(shop, report):
    shop.commit(kettle(), unread=dict.fromkeys(["price", "colour", "rating"], "no product here"))
    assert texts(report(), ".notes li") == [
        "price, colour, rating could not be read, so the old values stand. no product here"
    ]
