import json

import pytest

from extraction_pipeline import extract
from extraction_pipeline.sources import Example
from extraction_pipeline_tests.extraction.paths.documents import FIELDS, KETTLES, Visits, pdf, rss

PRICES = ["24.90", "39.00", "89.50"]
TABLE = [["SKU", "Name", "Price"], *([k["sku"], k["name"], f"{k['price']:.2f}"] for k in KETTLES)]
CSV = "".join(",".join(row) + "\n" for row in TABLE)


@pytest.mark.parametrize(
    "content",
    [
        KETTLES,
        {"facets": [{"a": 1}], "data": {"items": KETTLES}},
        {"data": {"products": {"edges": [{"node": each} for each in KETTLES]}}},
        {each["sku"]: each for each in KETTLES},
        {"columns": list(KETTLES[0]), "rows": [list(each.values()) for each in KETTLES]},
        "\n".join(map(json.dumps, KETTLES)),
        ")]}',\n" + json.dumps(KETTLES),
        CSV,
        CSV + "Total,,153.40\n",
        CSV.replace(",", "\t"),
        "\ufeffSKU;Bezeichnung;Preis\r\n"
        + CSV.split("\n", 1)[1].replace(",", ";").replace(".", ","),
        pdf(["Price list"], TABLE),
    ],
    ids=lambda content: repr(content)[:30],
)
def test_every_format_gives_the_same_records_by_the_fields_names(content):
    visits = Visits()
    assert visits.column("price", content) == PRICES
    assert visits.reading.records[0].values["name"] == "Steel Kettle"
    assert visits.reading.whole and not visits.reading.unread


def test_evidence_names_the_path_and_the_raw_value():
    visits = Visits()
    visits.read([{"sku": "K1", "name": "Steel", "pricing": {"price": "1.015"}}])
    [record] = visits.reading.records
    assert record.values["price"] == "1.015"
    assert (record.evidence["price"].snippet, record.evidence["price"].note) == (
        "1.015",
        "data: pricing.price",
    )


def test_paths_filter_pick_and_convert():
    fields = {
        "id": "integer",
        "title": {"path": "text(title.rendered)"},
        "cost": {"type": "price", "path": "minor_units(prices.price, prices.digits)"},
        "tags": {"many": True, "path": "tags[].name"},
        "maker": {"type": "object", "fields": {"name": "text", "founded": "integer"}},
    }
    item = {
        "id": 7,
        "title": {"rendered": "Tea &amp; <b>cake</b>"},
        "prices": {"price": "2490", "digits": 2, "currency_code": "EUR"},
        "tags": [{"name": "a"}, {"name": "b"}],
        "maker": {"name": "Acme", "founded": "1901", "secret": 1},
    }
    found = Visits(fields, path="items[?id > `1`]").read({"items": [item | {"id": 1}, item]})
    assert found == [
        {
            "id": 7,
            "title": "Tea & cake",
            "cost": "24.90",
            "cost_currency": "EUR",
            "tags": ["a", "b"],
            "maker": {"name": "Acme", "founded": 1901},
        }
    ]


@pytest.mark.parametrize(
    "content",
    [
        {"currency": "EUR", "items": KETTLES},
        [each | {"priceCurrency": "EUR"} for each in KETTLES],
        CSV.replace("Price", "Price (EUR)"),
    ],
)
def test_a_price_takes_the_currency_beside_it(content):
    assert Visits().column("price_currency", content) == ["EUR"] * 3


def test_a_preset_names_the_fields_and_those_that_are_lacking_are_null():
    item = {"title": "Steel", "price": "9.50", "link": "/steel", "seller": {"sku": "S-1"}}
    visits = Visits("product")
    [found] = visits.read([item])
    assert (found["name"], found["url"]) == ("Steel", "https://shop.example/steel")
    assert found["sku"] is None and not visits.reading.unread


def test_an_example_finds_a_key_of_another_name():
    example = Example(url="", values={"sku": "K2", "cost": "39.00"})
    visits = Visits({"sku": "text", "cost": "price"}, examples=[example])
    assert visits.column("cost", KETTLES) == PRICES


def test_a_feed_gives_plain_titles_and_utc_times():
    visits = Visits("article")
    first, _ = visits.read(rss("A & <em>B</em>", "Cake"))
    assert (first["title"], first["url"]) == ("A & B", "https://blog.example/A")
    assert (first["published"], first["publisher"]) == ("2026-03-03T08:30:00+00:00", "Tea Blog")


def test_an_atom_entry():
    atom = """<feed xmlns="http://www.w3.org/2005/Atom"><title>T</title><entry><id>urn:1</id>
    <title>1 &lt; 2</title><link href="/one"/><updated>2026-03-03T09:30:00Z</updated>
    <author><name>Kim</name></author></entry></feed>"""
    [found] = Visits("article").read(atom)
    assert (found["title"], found["url"]) == ("1 < 2", "https://shop.example/one")
    assert (found["authors"], found["published"]) == (["Kim"], None)


def test_a_pdf_s_table_runs_over_its_pages():
    rows = [TABLE[0], *([f"K{n}", f"Kettle {n}", f"{n}.50"] for n in range(40))]
    assert Visits().column("price", pdf(table=rows)) == [f"{n}.50" for n in range(40)]


def test_a_pdf_s_labelled_lines_and_text():
    fields = {"invoice_number": "text", "total": "price", "text": "text"}
    [found] = Visits(fields, many=False).read(pdf(["Invoice number: A-17", "Total: $1,204.00"]))
    assert (found["invoice_number"], found["total"]) == ("A-17", "1204.00")
    assert found["text"] == "Invoice number: A-17 Total: $1,204.00"


def test_json_in_a_page_gives_the_records():
    state = json.dumps({"props": {"items": KETTLES}})
    html = f'<html><script type="application/json">{state}</script></html>'
    assert Visits(path="state.props.items").column("price", html) == PRICES


def test_a_field_from_a_page_s_json_joins_those_that_it_shows():
    html = '<html><h1>Steel Kettle</h1><script>window.app = {"item": {"left": 4}};</script></html>'
    fields = {"name": {"css": "h1"}, "left": {"type": "integer", "path": "state.item.left"}}
    assert extract(html, fields).data == {"name": "Steel Kettle", "left": 4}


@pytest.mark.parametrize("bad", ["ask", "#DIV/0!"])
def test_a_bad_value_costs_only_itself(bad):
    visits = Visits()
    assert visits.column("price", [*KETTLES[:2], KETTLES[2] | {"price": bad}])[2] == "unread"
    assert [each.value for each in visits.reading.rejections] == [bad]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (json.dumps(KETTLES)[:-20], "cut off"),
        ("\n".join(map(json.dumps, KETTLES))[:-5], "cut off"),
        (rss("Tea", "Cake")[:-40], "cut off"),
        (pdf(table=TABLE)[:-200], "cut off"),
        (pdf(), "OCR"),
        ({"items": [], "error": "try later"}, "try later"),
        ({"data": {"items": KETTLES[:1]}, "errors": [{"message": "timeout"}]}, "timeout"),
        ({"message": "maintenance"}, "has no records"),
        ("[" * 100_000, "too deep"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_damaged_reply_gives_no_records(content, problem):
    visits = Visits()
    visits.read({"items": KETTLES})
    assert visits.read(content) == []
    assert not visits.reading.whole and problem in visits.reading.problem


def test_an_empty_list_is_whole():
    visits = Visits()
    visits.read({"items": KETTLES})
    assert visits.read({"items": []}) == [] and visits.reading.whole


@pytest.mark.parametrize("field", ["text", {"path": "nmae"}])
def test_a_field_that_no_key_has_is_told_the_keys(field):
    visits = Visits(FIELDS | {"label": field})
    visits.read(KETTLES)
    assert "one of: sku, name, price" in visits.reading.unread["label"]


def test_several_records_where_one_is_declared():
    visits = Visits(many=False)
    assert visits.read(KETTLES) == [] and "records: many" in visits.reading.problem
