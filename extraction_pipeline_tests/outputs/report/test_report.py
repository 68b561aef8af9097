import shlex
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

from extraction_pipeline.cli import main
from extraction_pipeline.common.records import Evidence, Record, Repair
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.history import HoldSettings, Rereading, Warehouse
from extraction_pipeline.reporting import write_report
from extraction_pipeline_tests.fetching.sites import Answer
from extraction_pipeline_tests.outputs.alerts.watched import (
    DEFINITION,
    HOSTILE,
    PAGE,
    REPAIR,
    Watched,
    kettle,
)
from extraction_pipeline_tests.outputs.report.pages import (
    ago,
    assert_legible,
    declare_shop,
    offer,
    texts,
)


def test_what_moved_leads_under_one_line_on_health_that_opens(busy, report):
    page = report()
    assert texts(page, "h1") == ["1 price fell, 1 price rose, 1 new record"]
    assert texts(page, "h2") == [
        "Biggest movers",
        "New, gone and back",
        "Who is cheapest",
        "Sources",
    ]
    [line] = texts(page, "#attention > summary")
    assert line == f"3 of 6 sources need attention: {'b' * 100}, down, shop"
    shown = page.inner_text("body").lower()
    assert not any(word in shown for word in ("403", "fast path", "partial", "selectors"))
    page.locator("#attention > summary").press("Enter")
    assert page.get_by_text("403 Forbidden").is_visible()
    pills = [pill.partition(" since ")[0] for pill in texts(page, "#attention .pill")]
    assert pills == ["its file has a mistake", "failing", "partly read", "1 change held"]
    assert texts(page, "#sources .state")[3:] == ["not visited yet", "healthy", "healthy"]
    assert "403 Forbidden" in texts(page, ".failing .notes")[0]
    assert texts(page, ".partial .notes :is(strong, code)") == ["rating", "examples"]
    page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
    assert_legible(page)


def test_the_biggest_drop_is_on_top_among_hundreds_of_later_changes(shop, settings, report):
    other = Watched(settings, "other")
    for days in 6, 5:
        other.commit(kettle("40.00" if days == 5 else "100.00", name="Bargain"), at=ago(days))
    shop.commit(*(kettle("1000.00", f"{n}", rating=5.0) for n in range(500)), at=ago(2))
    shop.commit(*(kettle(f"{999 - n}.00", f"{n}", rating=5.0 if n else 1.0) for n in range(500)))
    page = report()
    assert texts(page, "#movers .record > a")[0] == "Bargain"
    assert texts(page, "#movers .percent")[:3] == ["−60%", "−50%", "−49.9%"]
    assert page.locator("#movers .lines > li:visible").count() == 8
    page.get_by_text("42 more").press("Enter")
    assert page.locator("#movers .chart:visible").count() == 50
    assert texts(page, "#movers .left-out")[0].startswith("451 more not shown")
    assert "rating" in texts(page, "#source-shop .field")
    assert texts(page, "#source-shop .left-out")[0].startswith("402 more not shown")


def test_a_price_that_moves_twice_is_one_row_with_its_low(shop, report):
    for days, price in (30, "240.00"), (20, "200.00"), (3, "100.00"), (0, "101.00"):
        shop.commit(kettle(price), at=ago(days))
    page = report()
    assert texts(page, ".values") == ["200.00 EUR → 101.00 EUR"]
    assert texts(page, ".percent, .extremes") == ["low 100.00", "−49.5%"]
    chart = page.get_by_role("img", name="Between 100.00 and 240.00")
    assert chart.locator(".line").get_attribute("d").count("H") == 4


def test_a_price_that_came_back_to_where_it_was_is_no_mover(shop, report):
    for days, price in (3, "200.00"), (2, "100.00"), (1, None), (0, "200.00"):
        shop.commit(kettle(price), at=ago(days))
    page = report()
    assert texts(page, "h1, h2") == ["1 value changed", "Sources"]
    assert texts(page, "#source-shop :is(.values, .extremes)") == [
        "200.00 EUR → 200.00 EUR",
        "low 100.00",
    ]


def test_only_what_the_site_did_since_a_correction_is_a_move(shop, report):
    shop.commit(kettle("50.00", "a"), kettle("500.00", "b"), at=ago(4))
    shop.commit(kettle("9.00", "a"), kettle("500.00", "b"), at=ago(3))
    shop.commit(kettle("50.00", "a"), kettle("80.00", "b"), at=ago(2), correction=True)
    shop.commit(kettle("50.00", "a"), kettle("72.00", "b"), at=ago(1))
    page = report()
    assert texts(page, ".values") == ["80.00 EUR → 72.00 EUR"]
    assert "2 from a correction" in texts(page, ".lede")[0]


def test_what_a_new_release_reads_otherwise_is_no_move(shop, report):
    shop.commit(kettle("50.00", "a"), kettle("50.00", "b"))
    reread = Rereading("upgrade", [kettle("5.00", "a"), kettle("50.00", "b")], {}, complete=True)
    shop.commit(kettle("5.00", "a"), kettle("45.00", "b"), rereading=reread)
    page = report()
    assert texts(page, ".values") == ["50.00 EUR → 45.00 EUR"]
    assert "1 from an upgrade" in texts(page, ".lede")[0]


def test_a_table_without_prices_has_movers_too(shop, report):
    shop.write(f"urls: {PAGE}\nrecords: many\nkey: name\nfields: {{name: text, stars: integer}}")
    for stars in 20_000, 30_000:
        shop.commit(Record(PAGE, {"name": "repo", "stars": stars}, key="repo"))
    shown = texts(report(), "#other-numbers :is(.values, .field, .percent)")
    assert shown == ["20,000 → 30,000", "stars", "+50%"]


def test_long_names_and_large_prices_are_whole(shop, report):
    names = ["Stainless " * 12 + end for end in ("red", "blue")]
    for price in "1334567.5", "1234567.5":
        shop.commit(*(kettle(price, name[-4:], name=name) for name in names))
    page = report()
    assert sorted(texts(page, ".record > a")) == sorted(names)
    assert texts(page, "ins")[0] == "1,234,567.5 EUR"
    assert texts(page, ".range span")[:2] == ["1,334,567.5", "1,234,567.5"]
    is_whole = """labels => labels.every(label => label.scrollWidth <= label.clientWidth
        && label.offsetHeight < 20
        && label.getBoundingClientRect().right <= label.closest('li').getBoundingClientRect().right)
    """
    for width in 320, 700, 1200:
        page.set_viewport_size({"width": width, "height": 800})
        assert page.locator(".range span").evaluate_all(is_whole)


def test_namesakes_are_told_apart_by_their_codes(shop, report):
    for price in "9.00", "8.00":
        shop.commit(kettle(price, "A-1"), kettle(price, "A-2"), kettle(price, "B", name="Pot"))
    assert texts(report(), ".record bdi") == ["Kettle", "A-1", "Kettle", "A-2", "Pot"]


def test_a_record_links_to_its_page_when_its_address_is_named_link(shop, report):
    shop.write(DEFINITION.replace("colour: text", "link: url"))
    shop.commit(kettle(link=PAGE + "/steel"))
    shop.commit(kettle("5.00", link=PAGE + "/steel"))
    assert report().get_by_role("link", name="Kettle").get_attribute("href") == PAGE + "/steel"


@pytest.mark.parametrize(
    ("status", "advice"), [(404, "put its new address"), (500, "server is failing")]
)
def test_a_source_that_could_not_be_read_says_so(project, site, report, status, advice):
    site.pages["/"] = Answer("Sorry", status)
    project.declare_listing(site.url + "/", name="down")
    project.cli("run", exit_code=1)
    page = report()
    [told] = texts(page, "#attention .notes")
    assert "Could not be read in this period: 1 visit failed" in told
    assert f"HTTP {status}" in told and advice in told
    assert "no changes" not in page.inner_text("body").lower()
    assert texts(page, "h1") == ["No source was read in this period"]
    assert advice in project.rows("status")[0]["note"]


def test_silence_is_told_from_no_change(shop, settings, report):
    shop.commit(kettle(), at=ago(9))
    for days in range(7):
        shop.commit(status="failed", message="HTTP 500", at=ago(days))
    Watched(settings, "idle").commit(kettle(), at=ago(9))
    quiet = Watched(settings, "quiet")
    quiet.commit(kettle(), at=ago(9))
    quiet.commit(kettle())
    stopped = Watched(settings, "stopped")
    for days in 9, 6:
        stopped.commit(kettle(), at=ago(days))
    page = report()
    assert texts(page, ".counts") == [
        "Could not be read in this period: 7 visits failed.",
        "Not visited in this period.",
        "No changes up to its last good visit. What happened since is unknown.",
        "No changes in this period.",
    ]
    assert texts(page, "h1") == ["Nothing moved in the sources that were read"]


def test_a_record_that_leaves_and_returns_is_back(shop, report):
    stays, long_gone, away, brief, new, gone = (
        kettle(sku=name, name=name) for name in ("stays", "long", "away", "brief", "new", "gone")
    )
    shop.commit(stays, long_gone, away, gone, at=ago(30))
    shop.commit(stays, away, gone, at=ago(20))
    shop.commit(stays, brief, gone, at=ago(3))
    shop.commit(stays, long_gone, kettle("75.00", "away", name="away"), new)
    page = report()
    listed = {kind: sorted(texts(page, f"#{kind} .record > a")) for kind in ("new", "gone", "back")}
    assert listed == {"new": ["new"], "gone": ["brief", "gone"], "back": ["away", "long"]}
    assert texts(page, "#movers .values") == ["100.00 EUR → 75.00 EUR"]


def test_stock_is_news_only_where_it_is_known_to_have_turned(shop, report):
    weeks = {
        "delivered": [False, False, True],
        "refilled": [True, False, True],
        "unknown": [None, None, True],
        "blinked": [True, None, True],
        "emptied": [True, True, False],
    }
    for day in range(3):
        shop.commit(*(kettle(sku=name, name=name, in_stock=w[day]) for name, w in weeks.items()))
    page = report()
    assert texts(page, "#back-in-stock .record > a") == ["delivered", "refilled"]
    assert texts(page, "#sold-out .record > a") == ["emptied"]


def test_a_repair_shows_the_same_records_before_and_after(shop, report):
    prices = {"Steel": "1.00", "Glass": "2.00", "Copper": "3.00"}
    shop.commit(*(kettle(price, name, name=name) for name, price in prices.items()))
    prices = {"Enamel": "9.00", "Copper": "3.50", "Glass": "2.00", "Steel": "1.00"}
    shop.commit(*(kettle(p, name, name=name) for name, p in prices.items()), repairs=[REPAIR])
    page = report()
    assert texts(page, ".sample") == ["Copper 3.00 3.50", "Glass 2.00 2.00", "Steel 1.00 1.00"]
    assert texts(page, ".selectors td") == [".a", ".b"]
    assert texts(page, ".about p") == ["Why it vanished", "How known values"]


def test_what_a_repair_may_have_caused_is_marked_and_is_no_mover(shop, report):
    shop.commit(kettle("1.00"))
    shop.commit(kettle("2.00"), repairs=[REPAIR])
    page = report()
    assert texts(page, "#movers .values") == []
    assert texts(page, "#source-shop .lines :is(em, .values)") == [
        "after a repair",
        "1.00 EUR → 2.00 EUR",
    ]


@pytest.mark.parametrize("key", ["it's a $kettle", "-k"])
def test_a_held_change_shows_its_evidence_and_a_command_that_accepts_it(
    shop, settings, report, key
):
    shop.commit(kettle("24.90", key), holding=HoldSettings())
    odd = kettle("2490.00", key)
    odd.evidence["price"] = Evidence("selectors", "€2490")
    shop.commit(odd, holding=HoldSettings())
    page = report()
    assert texts(page, ".health summary") == ["shop needs attention"]
    assert texts(page, ".values, .why samp") == ["24.90 → 2,490.00", "€2490"]
    accept, drop = map(shlex.split, texts(page, ".commands code"))
    assert drop == [word.replace("accept", "drop") for word in accept]
    assert CliRunner().invoke(main, ["--data", str(settings.data), *accept[1:]]).exit_code == 0
    assert next(Warehouse(settings).records("shop"))["record"]["price"] == "2490.00"
    assert texts(report(), ".health") == ["shop is healthy"]


def test_the_comparison_names_the_cheapest_offer_that_can_be_bought(settings, report):
    declare_shop(settings, "dear").commit(offer("30.00"), at=datetime(2026, 1, 31, tzinfo=UTC))
    declare_shop(settings, "empty").commit(offer("10.00", in_stock=False))
    declare_shop(settings, "fair").commit(offer("20.00"))
    assert texts(report(), ".offers li") == [
        "fair cheapest 20.00 EUR",
        "empty sold out 10.00 EUR",
        "dear not visited lately 30.00 EUR as of 31 Jan 2026",
    ]
    (settings.data / "compare.yaml").write_text("same: [")
    assert "compare.yaml" in texts(report(), "#comparison p")[0]


def test_amounts_in_two_currencies_are_neither_compared_nor_charted_together(shop, report):
    shop.commit(kettle("1000.00", price_currency="SEK"), at=ago(3))
    shop.commit(kettle(None), at=ago(2))
    shop.commit(kettle("90.00"), at=ago(1))
    shop.commit(kettle("85.00"))
    page = report()
    assert texts(page, ".values, .percent") == ["1,000.00 SEK → 85.00 EUR"]
    assert texts(page, ".range span") == ["90.00", "85.00"]


def test_a_long_text_shows_each_of_its_edits(shop, report):
    filler = " ".join(f"Sentence {number} stays." for number in range(60))
    shop.commit(kettle(colour=f"It is red. {filler} It is round."))
    shop.commit(kettle(colour=f"It is blue. {filler} It is square."))
    page = report(browse=True)
    assert texts(page, "ins") == ["It is blue.", "It is square."]
    page.locator("#source-shop .lines .record a").click()
    expect(page.locator(".log del")).to_have_text(["It is red.", "It is round."])


def test_page_text_stays_text_and_nothing_is_loaded(shop, report):
    attack = f'"><b>`<i>` {HOSTILE}'
    script, quoted = "javascript:alert(1)", 'https://shop.example/"onclick="alert(1)'
    shop.commit(kettle(), at=ago(1))
    shop.commit(
        kettle("5.00", page=script, name=attack, colour=attack, price_currency="<b>"),
        kettle(sku=attack, name=None, page=quoted),
        repairs=[Repair("price", script, attack, attack, [attack], [attack], [attack], [attack])],
        unread={"rating": attack},
        message=attack,
    )
    page = report()
    assert page.locator("script, img, b, i, [onclick]").count() == 0
    assert texts(page, ".selectors code") == [attack, attack]
    links = page.locator("a").evaluate_all("links => links.map(a => a.getAttribute('href'))")
    assert [link for link in links if not link.startswith("#")] == [quoted]
    assert [incident.url for incident in page.incidents] == [page.url]


def test_the_policy_would_stop_a_script_that_got_in(shop, report):
    page = report()
    page.evaluate("""() => document.body.append(
        Object.assign(document.createElement('script'), {text: 'window.ran = true'}))""")
    assert page.evaluate("window.ran") is None


def test_the_period_and_the_sources_can_be_chosen(shop, settings, report):
    Watched(settings, "other").commit(kettle())
    shop.commit(kettle(), at=ago(20))
    shop.commit(kettle("5.00"), at=ago(10))
    assert texts(report(names=["shop"]), ".values") == []
    page = report(names=["shop"], since=ago(11))
    assert texts(page, ".lede") == ["1 change: 1 changed."]
    assert texts(page, "#sources h3") == ["shop"]


def test_a_source_whose_file_broke_still_shows_its_changes(shop, report):
    shop.commit(kettle())
    shop.commit(kettle("5.00"))
    shop.write("urls: [")
    assert texts(report(), ".values") == ["100.00 EUR → 5.00 EUR"]


def test_an_empty_data_folder_says_how_to_start(settings, report):
    assert "add URL" in texts(report(), ".empty")[0]
    assert not settings.data.exists()


def test_a_path_that_cannot_be_written_is_named(shop, settings, tmp_path):
    with pytest.raises(PipelineError, match=f"Cannot write {tmp_path}"):
        write_report(settings, tmp_path)
