"""Keywords, lows, rivals, a user's own wording, timed digests and trials."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from extraction_pipeline.cli import main
from extraction_pipeline.errors import SourceError
from extraction_pipeline.outputs.alerts import send_rival_alerts
from extraction_pipeline.sources import alert_keywords
from extraction_pipeline.sources.alert_rules import parse_rule
from extraction_pipeline.sources.alert_templates import MessageTemplate
from extraction_pipeline_tests.fetching.sites import Site
from extraction_pipeline_tests.outputs.alerts.receivers import MailServer, serving
from extraction_pipeline_tests.outputs.alerts.watched import (
    DEFINITION,
    HOSTILE,
    REPAIR,
    Watched,
    kettle,
)
from extraction_pipeline_tests.projects import product

CODED = DEFINITION.replace("colour", "gtin")
EAN = "4006381333931"


def configure(shop, hook, *when, definition=DEFINITION, **options):
    block = {"to": hook.address, "when": when or None, **options}
    shop.write(f"{definition}alerts: {json.dumps(block)}")


def ago(**age):
    return datetime.now(UTC) - timedelta(**age)


def tried(shop, *arguments, exit_code=0):
    words = ["--data", str(shop.settings.data), "alerts", "try", "shop", *arguments]
    result = CliRunner().invoke(main, words, catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result.output


@pytest.mark.parametrize(
    ("rule", "fits", "others"),
    [
        ("contains java", ["Java developer", "(JAVA)"], ["JavaScript"]),
        ("contains kettle*", ["Kettles"], ["Teakettle"]),
        ("contains c++, .net or go", ["C++17", "ASP.NET", "Go!"], ["C", "Google", "net"]),
        ('contains "rock and roll" or jazz', ["Rock  and roll"], ["rock"]),
        ("contains python but not senior, lead", ["Python"], ["Senior Python", "Python lead"]),
        ("contains python, except senior", ["Python"], ["Senior Python"]),
        ("contains größe or 中古", ["GRÖSSE 3", "A中古品"], ["Übergröße"]),
        ("contains price fell", ["The price fell"], ["price"]),
        (r"matches /rtx ?40[6-9]0\b/ but not /\bti\b/", ["RTX4070"], ["RTX 4050", "RTX 4070 Ti"]),
        (r"matches /^\d{1,2}/\d+ (a|b)$/", ["12/3 a"], ["123/3 a"]),
    ],
)
def test_keywords(rule, fits, others):
    found_in = parse_rule(f"title {rule}").keywords.found_in
    assert [text for text in fits + others if found_in(text)] == fits


@pytest.mark.parametrize(
    ("line", "mend"),
    [
        ("when: name matches /(a/", "not a regular expression"),
        ("when: name matches a+", "`matches /a+/`"),
        ("when: name matches /(a{9999}){9999}/", "too many repeats"),
        ('when: name contains "a b', "closing quote"),
        ("when: name contains a and b", "a or b but not c"),
        ("when: name contains a but not", "a or b but not c"),
        ("when: price contains 9", "needs text"),
        ("when: nmae contains a", "Did you mean `name`"),
        ("when: name is the lowest in 30 days", "needs one number"),
        ("when: a rival is cheaper by $5", "no currency"),
        ("when: [a rival is cheaper, a rival is cheaper by 5%]", "Keep one"),
        ("digest: mornings", "daily at 6:30"),
        ("message: '{{ prise }}'", "Did you mean `price`"),
        ("message: '{{ record.prise }}'", "Did you mean `price`"),
        ("message: '{{ price | rond }}'", "Did you mean `round`"),
        ("message: '{{ price }'", "Write a field as {{ price }}"),
        ("message: 'now {price}'", "Use two braces"),
        ("message: {{ price }}", "quotes"),
        ("message: '{{ name.__class__ }}'", "may use only"),
        ("message: '{{ name.upper() }}'", "may use only"),
        ("message: '{% for a in name %}{% endfor %}'", "may use only"),
        ("message: '{% include \"shop.yaml\" %}'", "may use only"),
        ("message: '{{ 9 ** 9 ** 9 }}'", "may use only"),
        ("message: '{{ name | center(99) }}'", "`center`, which is unknown"),
    ],
)
def test_a_mistake_names_its_line_and_the_mend(shop, line, mend):
    shop.write(f"{DEFINITION}alerts:\n  to: ${{HOOK}}\n  {line}\n")
    with pytest.raises(SourceError, match=r"shop\.yaml:8: ") as raised:
        _ = shop.source
    assert mend in str(raised.value)


def test_a_keyword_is_news_when_a_record_begins_to_have_it(shop, hook):
    configure(shop, hook, "name contains steel but not used")
    old = kettle(sku="a", name="Steel kettle")
    shop.visit(old, kettle(sku="b", name="Kettle"))
    assert hook.received == []
    shop.visit(
        kettle(sku="a", name="Steel kettle II"),
        kettle(sku="b", name="Kettle in steel"),
        kettle(sku="c", name="Steel pot"),
        kettle(sku="d", name="Used steel pot"),
    )
    assert hook.titles == ["shop: name contains steel but not used (2)"]
    assert "Kettle in steel" in hook.last and "• Steel pot: 100.00 EUR" in hook.last


def test_a_pattern_that_runs_long_is_told_and_stops_no_other_rule(shop, hook, monkeypatch):
    monkeypatch.setattr(alert_keywords, "TIMEOUT_SECONDS", 0.05)
    configure(shop, hook, "name matches /^(a|aa)+$/", "price fell")
    shop.visit(kettle())
    shop.visit(kettle("90.00", name="a" * 80 + "!"))
    assert hook.titles == ["shop: price fell, not checked"]


def test_the_lowest_in_a_period(shop, hook):
    for days, price in ((60, "50.00"), (40, "80.00"), (20, "100.00")):
        shop.commit(kettle(price), at=ago(days=days))
    configure(shop, hook, "price is the lowest in 30 days")
    for price in ("90.00", "80.00"):  # 80 still held thirty days ago
        shop.visit(kettle(price))
    assert hook.received == []
    shop.visit(kettle("79.00"), kettle("5.00", sku="new"))
    assert "price 80.00 EUR → 79.00 EUR (−1.2%); the low was 80.00 EUR" in hook.last
    shop.visit(kettle("70.00", price_currency="GBP"), kettle("4.00", sku="new"))
    assert hook.titles == ["shop: price is the lowest in 30 days"] * 2
    assert "the low in 1 day watched was 5.00 EUR" in hook.last
    assert "79.00" not in tried(shop, "--rule", "lowest price ever")


@pytest.fixture
def rival(shop, hook):
    rival = Watched(shop.settings, "north", CODED)

    def visit(price, repairs=(), **values):
        rival.commit(kettle(price, gtin=EAN, **values), repairs=list(repairs))
        return send_rival_alerts(shop.settings, rival.source)

    shop.write(CODED)
    shop.commit(kettle("100.00", gtin=EAN))
    return visit


def test_a_rival_is_told_once_each_time_that_it_becomes_cheaper(shop, hook, rival):
    rival("90.00")
    configure(shop, hook, "a rival is cheaper by 5%", definition=CODED)
    for price in ("90.00", "100.00", "96.00"):
        rival(price)
    rival("60.00", in_stock=False)
    rival("60.00", in_stock=True, price_currency="USD")
    assert hook.received == []
    rival("95.00")
    rival("94.00")
    assert hook.titles == ["shop: a rival is cheaper by 5%"]
    assert "• Kettle: 95.00 EUR at north, against your 100.00 EUR (−5%)" in hook.last
    shop.visit(kettle("94.00", gtin=EAN))
    shop.visit(kettle("120.00", gtin=EAN))
    assert "94.00 EUR at north, against your 120.00 EUR" in hook.last
    assert "3 alerts since" in tried(shop)


def test_a_rival_that_could_not_be_read_is_not_told_again(shop, hook, rival):
    rival("110.00")
    configure(shop, hook, "a rival is cheaper", definition=CODED)
    shop.visit(kettle(gtin=EAN))
    rival("90.00")
    Watched(shop.settings, "north", CODED).commit(status="failed")
    shop.visit(kettle(gtin=EAN))
    rival("90.00")
    assert hook.titles == ["shop: a rival is cheaper"]


def test_a_rival_s_price_from_a_repair_is_not_told(shop, hook, rival):
    rival("110.00")
    configure(shop, hook, "a rival is cheaper", definition=CODED)
    rival("70.00", [REPAIR])
    assert hook.received == []


def test_a_repaired_price_is_not_told_whatever_its_field_is_called(shop, hook, rival):
    north = Watched(shop.settings, "north", CODED.replace("price:", "amount:", 1))

    def visit(amount, repairs=()):
        values = {"sku": "k", "name": "Kettle", "gtin": EAN}
        values |= {"amount": amount, "amount_currency": "EUR"}
        north.commit(replace(kettle(), values=values), repairs=list(repairs))
        send_rival_alerts(shop.settings, north.source)

    visit("110.00")
    configure(shop, hook, "a rival is cheaper", definition=CODED)
    visit("70.00", [replace(REPAIR, field="amount")])
    assert hook.received == []
    visit("110.00")
    visit("90.00")
    assert hook.titles == ["shop: a rival is cheaper"]


def test_a_broken_compare_file_only_delays_the_rivals(shop, hook, rival):
    configure(shop, hook, "a rival is cheaper", "price rose", definition=CODED)
    shop.settings.comparison.write_text("smae: 1")
    assert "Rivals were not compared" in rival("70.00")[0]
    shop.visit(kettle("105.00", gtin=EAN))
    shop.settings.comparison.unlink()
    shop.send()
    assert hook.titles == ["shop: price rose", "shop: a rival is cheaper"]


def test_a_run_of_the_rival_alone_raises_the_alert(project, hook):
    site = Site()
    try:
        for name in ("mine", "north"):
            site.pages[f"/{name}"] = product("Kettle", "20.00", f"<p>EAN: {EAN}</p><button>Buy")
            project.declare(name, urls=[f"{site.url}/{name}"], preset="product")
        project.cli("run")
        alerts = {"to": hook.address, "when": "a rival is now cheaper than my shop"}
        alerts["message"] = "{{ rival }} sells {{ name }} for {{ price - rival_price }} less"
        project.declare("mine", urls=[f"{site.url}/mine"], preset="product", alerts=alerts)
        site.pages["/north"] = site.pages["/north"].replace("20.00", "18.50")
        project.cli("run", "north")
    finally:
        site.close()
    assert "• north sells Kettle for 1.50 less" in hook.last


def test_a_message_has_the_record_and_the_change(shop, hook):
    message = (
        "{{ name | upper }} in {{ colour | default('any colour') }}: {{ old }} to {{ price }} "
        "{{ price_currency }}, {{ percent }}%{% if price < 90 %}, save {{ old - new }}{% endif %}\n"
        "{{ rating }} stars, {{ in_stock }}, {{ (price * 1.2) | round(2) }} {{ link }}"
    )
    configure(shop, hook, "price fell", message=message)
    shop.visit(kettle(rating=4.0, in_stock=True))
    shop.visit(kettle("79.90"))
    assert hook.last.splitlines()[1:3] == [
        "• KETTLE in any colour: 100.00 to 79.90 EUR, -20.1%, save 20.10",
        "  4 stars, yes, 95.88 https://shop.example/kettles",
    ]


def test_a_page_s_text_stays_text_and_a_failing_message_loses_no_alert(shop, hook):
    configure(shop, hook, "new record", message="{{ name }} {{ price * 2 }}")
    shop.visit(kettle())
    shop.visit(kettle(), kettle(sku="h", name=f"{HOSTILE}\nnext"), kettle(None, sku="n"))
    assert f"• {HOSTILE} next 200.00" in hook.last
    assert "`message` failed here: a value in a calculation is absent" in hook.last


def test_a_template_cannot_multiply_text_or_reach_a_method():
    with pytest.raises(ValueError, match="not a number"):
        MessageTemplate("{{ name * 999999999999 }}", []).render({"name": "a"})
    assert (
        MessageTemplate("{{ name['__class__'] }}{{ name.upper }}", []).render({"name": "a"}) == ""
    )


def test_a_timed_digest_collects_changes_but_not_troubles(shop, hook):
    hour = (datetime.now(UTC).hour + 3) % 24
    configure(shop, hook, "price fell", "failing", digest=f"daily at {hour}:00")
    for price in ("100.00", "99.00", "50.00", "45.00"):
        shop.visit(kettle(price))
    shop.visit(status="failed", message="HTTP 500")
    shop.send(ago(hours=-1))
    assert hook.titles == ["shop: failing"]
    for hours in (4, 5, 30):
        shop.send(ago(hours=-hours))
    assert hook.titles == ["shop: failing", "shop: price fell (3)"]
    assert hook.last.index("−49.5%") < hook.last.index("−10%") < hook.last.index("−1%")


def test_what_was_collected_goes_out_when_the_digest_is_turned_off(shop, hook):
    configure(shop, hook, "price fell", digest="0 0 29 2 *")
    shop.visit(kettle())
    shop.visit(kettle("90.00"))
    assert hook.received == []
    configure(shop, hook, "price fell")
    shop.send()
    assert hook.titles == ["shop: price fell"]


def test_a_trial_reads_the_past_as_it_was_and_sends_and_stores_nothing(shop, hook):
    noon = ago(days=5).replace(hour=12)
    for hours, price, name in ((0, "100", "A"), (1, "80", "A"), (2, "60", "B"), (30, "50", "C")):
        shop.commit(kettle(price, name=name), at=noon + timedelta(hours=hours), live=False)
    files = {path: path.read_bytes() for path in shop.settings.data.rglob("*.*") if path.is_file()}
    said = tried(shop, "--rule", "price fell by 20%", "--message", "{{ name }} at {{ price }}")
    assert [line for line in said.splitlines() if "•" in line] == ["• A at 80", "• B at 60"]
    assert "1 alert since" in tried(shop, "--since", (noon + timedelta(hours=3)).isoformat())
    assert "Did you mean `price`" in tried(shop, "--rule", "prise fell", exit_code=2)
    assert files == {p: p.read_bytes() for p in shop.settings.data.rglob("*.*") if p.is_file()}
    configure(shop, hook, "price fell", digest="daily")
    titles = [line for line in tried(shop).splitlines() if line.startswith("==")]
    assert titles == ["== shop: price fell (2)", "== shop: price fell"]
    assert hook.tries == 0


def test_an_alert_that_arrives_twice_has_one_id(shop, hook):
    with serving(MailServer()) as mail:
        shop.alert([hook.address, mail.address], "price fell")
        shop.visit(kettle())
        hook.status = 500
        shop.visit(kettle("90.00"))
        outbox = shop.settings.state / "alerts" / "shop.json"
        unsent, hook.status = outbox.read_bytes(), 200
        shop.send(ago(hours=-1))
        outbox.write_bytes(unsent)  # as after a kill between the delivery and the note of it
        shop.send(ago(hours=-2))
        shop.visit(kettle("80.00"))
    first, repeat, later = (each["id"] for each in hook.received)
    assert first == repeat != later
    assert [each["X-Alert-Id"] for each in mail.received] == [first, later]
