from datetime import UTC, datetime, timedelta

import pytest

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.records import Repair
from extraction_pipeline.reporting import write_report
from extraction_pipeline_tests.alerts.watched import (
    DEFINITION,
    HOSTILE,
    PAGE,
    REPAIR,
    Watched,
    kettle,
)

# The lowest contrast of any text with what lies behind it, by the formula of WCAG 2.
LOWEST_CONTRAST = """() => {
    const luminance = colour => colour.match(/[\\d.]+/g).slice(0, 3)
        .map(v => v / 255).map(v => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4)
        .reduce((sum, v, i) => sum + v * [0.2126, 0.7152, 0.0722][i], 0.05);
    const behind = node => {
        const colour = getComputedStyle(node).backgroundColor;
        return colour === 'rgba(0, 0, 0, 0)' ? behind(node.parentElement) : colour;
    };
    return Math.min(...[...document.body.querySelectorAll('*')].map(node => {
        const ratio = luminance(getComputedStyle(node).color) / luminance(behind(node));
        return Math.max(ratio, 1 / ratio);
    }));
}"""


def ago(days):
    return datetime.now(UTC) - timedelta(days=days)


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_text_contents()]


@pytest.fixture
def busy(shop, settings):
    """Sources in every state, and every kind of change, with text that cannot wrap."""
    word = "W" * 300
    shop.commit(kettle(), kettle(sku="up"), kettle(sku="gone"), at=ago(1))
    shop.commit(
        kettle("80.00", name=word, colour=word),
        kettle("123456789012.00", "up"),
        kettle(sku="new", name=word),
        repairs=[Repair("price", PAGE + word, word, word, [word], [word], [word], [word])],
        unread={"rating": f"{word}; add `examples`"},
    )
    Watched(settings, "b" * 100, "urls: [")
    Watched(settings, "down").commit(status="failed", message="403 Forbidden")
    Watched(settings, "fine").commit(kettle())
    Watched(settings, "unvisited")


def test_sources_come_first_with_the_worst_on_top_and_the_mend(busy, report):
    page = report()
    assert texts(page, "h1") == ["3 of 5 sources need attention"]
    assert texts(page, "h2") == ["Sources", "Changes", "Repairs"]
    assert texts(page, ".health .pill") == ["broken", "failing", "partial", "not run", "ok"]
    assert "403 Forbidden" in texts(page, ".failing .notes")[0]
    assert texts(page, ".partial .notes :is(strong, code)") == ["rating", "examples"]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_page_is_legible_at_every_width(busy, report, scheme):
    page = report()
    page.emulate_media(color_scheme=scheme)
    assert page.evaluate(LOWEST_CONTRAST) >= 4.5
    for width in 320, 600, 970, 1400:
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == width
    background = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert background == {"light": "rgb(246, 246, 243)", "dark": "rgb(19, 20, 22)"}[scheme]


def test_a_number_shows_its_last_change_and_a_chart_that_reaches_further_back(shop, report):
    for days, price in (30, "100.00"), (20, "120.00"), (3, "90.00"), (0, "72.00"):
        shop.commit(kettle(price), at=ago(days))
    page = report()
    assert texts(page, ".values") == ["90.00 EUR → 72.00 EUR −20%"]
    assert page.get_by_role("link", name="Kettle").get_attribute("href") == PAGE
    assert "2 times in this period" in texts(page, ".record")[0]
    chart = page.get_by_role("img", name="Between 72.00 and 120.00")
    assert chart.locator(".line").get_attribute("d").count("H") == 4
    assert texts(page, ".left-out") == []


def test_amounts_in_two_currencies_are_neither_compared_nor_charted_together(shop, report):
    shop.commit(kettle("1000.00", price_currency="SEK"), at=ago(2))
    shop.commit(kettle("90.00"), at=ago(1))
    page = report()
    assert texts(page, ".values") == ["1000.00 SEK → 90.00 EUR", "SEK → EUR"]
    assert texts(page, ".range") == ["90.00"]


def test_a_price_keeps_the_currency_that_it_had_then(shop, report):
    for days, price, currency in (3, "9.00", "GBP"), (2, "8.00", "GBP"), (1, "8.00", "EUR"):
        shop.commit(kettle(price, price_currency=currency), at=ago(days))
    assert texts(report(), ".values") == ["GBP → EUR", "9.00 GBP → 8.00 GBP −11.1%"]


def test_long_texts_show_where_they_differ(shop, report):
    shop.commit(kettle(colour="very " * 100 + "red"))
    shop.commit(kettle(colour="very " * 100 + "blue"))
    page = report()
    assert texts(page, "del") == ["…very very very very very red"]
    assert texts(page, "ins") == ["…very very very very very blue"]


def test_new_and_removed_records_are_named_and_the_rest_is_counted(shop, report):
    shop.commit(kettle(), kettle("7.00", "old", name="Old pot"))
    shop.commit(kettle(), kettle(None, "N-1", name="New pot", rating=4.5))
    shop.write(DEFINITION.replace("colour: text", "colour: text, size: text"))
    shop.commit(kettle(size="L"), status="incomplete")
    page = report()
    assert texts(page, ".added bdi") == ["New pot", "N-1 · rating 4.5"]
    assert texts(page, ".removed bdi") == ["Old pot", "7.00 EUR"]
    (left_out,) = texts(page, ".left-out")
    assert "2 records of the first visit, 1 change from editing the source" in left_out


def test_a_repair_shows_before_and_after_and_marks_what_it_may_have_caused(shop, report):
    shop.commit(kettle("1.00"))
    shop.commit(kettle("2.00"), repairs=[REPAIR])
    page = report()
    assert texts(page, ".side") == ["Before .a 1.00", "After .b 2.00"]
    assert texts(page, ".about p") == ["Why it vanished", "How known values"]
    assert texts(page, ".record em") == ["after a repair"]


def test_many_changes_are_bounded_and_counted_and_hide_no_field(shop, report):
    shop.commit(*(kettle("1000.00", f"{n}", rating=5.0) for n in range(500)))
    shop.commit(*(kettle(f"{n}.00", f"{n}", rating=5.0 if n else 4.9) for n in range(500)))
    page = report()
    assert page.locator(".lines li").count() == page.locator(".chart").count() == 100
    assert page.locator(".lines li:visible").count() == 10
    assert texts(page, ".values")[0] == "1000.00 EUR → 0.00 EUR −100%"
    assert "rating" in texts(page, ".field")
    assert "Not shown: 401 older or smaller changes" in texts(page, ".left-out")[0]
    page.get_by_text("90 more changed values").press("Enter")
    assert page.locator(".lines li:visible").count() == 100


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
    assert texts(page, ".after code") == [attack]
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
    shop.commit(kettle("5.00"), at=ago(10), repairs=[REPAIR])
    assert len(texts(report(names=["shop"]), ".empty")) == 2
    page = report(names=["shop"], since=ago(11))
    assert texts(page, ".lede a") == ["1 change", "1 repair"]
    assert texts(page, "tbody th") == ["shop"]


def test_a_source_whose_file_broke_still_shows_its_changes(shop, report):
    shop.commit(kettle())
    shop.commit(kettle("5.00"))
    shop.write("urls: [")
    assert texts(report(), ".values") == ["100.00 → 5.00"]


def test_an_empty_data_folder_says_how_to_start(settings, report):
    assert "add URL" in texts(report(), ".empty")[0]
    assert not settings.data.exists()


def test_a_path_that_cannot_be_written_is_named(shop, settings, tmp_path):
    with pytest.raises(PipelineError, match=f"Cannot write the report to {tmp_path}"):
        write_report(settings, tmp_path)
