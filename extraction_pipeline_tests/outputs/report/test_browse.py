import shutil
import tarfile
from datetime import datetime

import pytest
from playwright.sync_api import expect

from extraction_pipeline.common.records import Evidence, Record
from extraction_pipeline.outputs.report.browsing import PACK_SIZE
from extraction_pipeline_tests.outputs.alerts.watched import (
    DEFINITION,
    HOSTILE,
    PAGE,
    Watched,
    kettle,
)
from extraction_pipeline_tests.outputs.report.pages import ago, assert_legible, texts
from extraction_pipeline_tests.releases.stored import FOLDER

NAMES = "#records-table tbody a"


def shown(price, sku="K-77", name="Crème Kettle", **values):
    record = kettle(price, sku, name=name, link=f"{PAGE}/{sku.lower()}-pot", **values)
    record.evidence["price"] = Evidence("selectors", f"€ {price}")
    return record


def go(page, fragment):
    page.evaluate("fragment => location.hash = fragment", fragment)


@pytest.fixture
def catalogue(shop, settings):
    shop.write(DEFINITION.replace("colour: text", "link: url"))
    rest = [shown(f"{n + 1}.00", f"P-{n}", f"Pot {n}") for n in range(PACK_SIZE + 10)]
    shop.commit(shown("200.00"), shown("5.00", "G", "Gone"), *rest, at=ago(20))
    shop.commit(shown("100.00"), *rest, at=ago(3))
    shop.commit(*rest, at=ago(2))
    shop.commit(shown("1234.50"), shown(None, "N", "No price"), *rest, at=ago(1))
    Watched(settings, "other").commit(kettle("0.50", name="Cup"))


def test_a_record_is_found_by_name_sku_or_address_and_shows_its_history(catalogue, report):
    page = report(browse=True)
    for query in "kettle creme", "k-77", f"{PAGE}/k-77-pot/?utm_source=mail#top":
        page.get_by_role("searchbox").fill("nothing like it")
        expect(page.get_by_text("No record matches")).to_be_visible()
        page.get_by_role("searchbox").fill(query)
        expect(page.locator(NAMES)).to_have_text(["Crème Kettle"])
    page.locator(NAMES).click()
    chart = page.get_by_role("img", name="price: between 100.00 and 1,234.50 EUR")
    path = chart.locator(".line").get_attribute("d")
    assert (path.count("H"), path.count("M")) == (3, 2)  # three steps, and a gap while it was gone
    assert texts(page, ".log .values") == [
        "Back at 1,234.50 EUR",
        "Gone",
        "price 200.00 EUR → 100.00 EUR",
        "First seen at 200.00 EUR",
    ]
    assert texts(page, ".log > li > .evidence samp") == ["€ 1234.50", "€ 100.00", "€ 200.00"]
    assert page.get_by_text("Open on the site").locator("..").get_attribute("href").endswith("-pot")
    page.reload()
    expect(page.get_by_role("heading", level=1)).to_have_text("Crème Kettle")


def test_records_are_sorted_and_filtered(catalogue, report):
    page = report(browse=True)
    page.get_by_role("link", name="Records").click()
    expect(page.get_by_role("status")).to_have_text(f"1 to 50 of {PACK_SIZE + 14} records")
    for first in "Cup", "Crème Kettle":  # one without a price is last both ways
        page.get_by_role("columnheader", name="Price").click()
        expect(page.locator(NAMES).first).to_have_text(first)
    page.reload()
    expect(page.locator(NAMES).first).to_have_text("Crème Kettle")
    for label, name in ("Gone", "Gone"), ("Went up", "Crème Kettle"), ("New", "No price"):
        page.get_by_label("Show").select_option(label=label)
        expect(page.locator(NAMES)).to_have_text([name])
    page.get_by_label("Show").select_option(label="Everything")
    page.get_by_role("combobox", name="Source").select_option("other")
    expect(page.locator(NAMES)).to_have_text(["Cup"])


def test_the_keyboard_alone_leads_to_a_record_and_back(catalogue, report):
    page = report(browse=True)
    page.keyboard.press("/")
    page.keyboard.type("pot 99")
    page.keyboard.press("Enter")
    expect(page.locator(NAMES).first).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Pot 99")).to_be_focused()
    assert texts(page, ".headline strong") == ["100.00 EUR"]  # from the second pack
    page.go_back()
    expect(page.locator(NAMES).first).to_be_focused()
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    expect(page.locator("th[aria-sort]")).to_have_text("Changed")


def test_every_view_is_legible_at_every_width(busy, report):
    page = report(browse=True)
    page.locator("#attention > summary").click()
    for fragment, part in {
        "overview": "#movers",
        "records": NAMES,
        "record?source=shop&key=held": "#record-view .commands",
        "record?source=shop&key=up": ".plot circle >> nth=1",
    }.items():
        go(page, fragment)
        page.locator(part).first.wait_for()
        assert_legible(page)
    assert page.locator(".plot text").first.text_content() == "123,456,789,012.00"
    assert page.locator(".plot text").first.evaluate("label => label.getBBox().x") >= 0


def test_page_text_stays_text_and_nothing_is_loaded(shop, report):
    attack = f'</script>"><b>#&?=%<i> {HOSTILE}'
    for price in "5.00", "4.00":
        values = {"name": attack, "colour": "javascript:alert(1)", "price_currency": "<b>"}
        record = kettle(price, attack, page="javascript:alert(2)", **values)
        record.evidence["price"] = Evidence("model", attack, attack, "javascript:alert(3)")
        shop.commit(record)
    page = report(browse=True)
    go(page, "records")
    page.locator(NAMES).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(attack)
    assert attack in texts(page, ".log samp")
    assert page.locator("main :is(script, img, b, i), a:not([href^='#'])").count() == 0
    assert {incident.url.partition(":")[0] for incident in page.incidents} <= {"file", "blob"}


def test_evidence_is_found_though_an_address_s_parameters_change(shop, report):
    shop.write(f"urls: {PAGE}\nrecords: many\nkey: url\npreset: product")
    for number, price in enumerate(["9.00", "8.00", "7.00"]):
        url, evidence = f"{PAGE}/a?zz={number}", {"price": Evidence("preset", price)}
        shop.commit(Record(PAGE, {"name": "Pot", "price": price, "url": url}, evidence, url))
    page = report(browse=True)
    page.locator("#movers a").click()
    expect(page.locator(".log > li > .evidence samp")).to_have_text(["7.00", "8.00", "9.00"])


def test_history_outlives_a_lost_archive(shop, settings, report):
    shop.commit(shown("9.00"))
    shop.commit(shown("8.00"))
    shutil.rmtree(settings.archive)
    page = report(browse=True)
    page.locator("#movers a").click()
    expect(page.locator(".log > li > .evidence")).to_have_text(["No evidence is kept."] * 2)


def test_data_of_the_last_release_can_be_browsed_before_any_visit(report, tmp_path):
    with tarfile.open(FOLDER / "88bd65a.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    page = report(browse=True, since=datetime(2020, 1, 1))
    page.locator("#movers a", has_text="Steel Kettle").first.click()
    expect(page.locator(".log > li > .evidence samp").last).to_contain_text("24.90")


def test_with_no_records_the_views_say_so(report):
    page = report(browse=True)
    go(page, "records")
    expect(page.get_by_text("There are no records yet.")).to_be_visible()
    go(page, "record?source=shop&key=k")
    expect(page.get_by_role("heading", level=1)).to_have_text("No such record")
