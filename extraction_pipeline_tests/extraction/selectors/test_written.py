import subprocess
import sys

import pytest

from extraction_pipeline.errors import SourceError
from extraction_pipeline.page import Page
from extraction_pipeline_tests.extraction.selectors.visits import (
    URL,
    Site,
    page,
    product,
    rows,
    written_site,
)

DETAILS = page(
    '<h1>Steel <em>Kettle</em></h1><a class="maker" href="/acme?utm_source=x" title="Acme">go</a>'
    '<ul><li class="tag">hot</li><li class="tag">steel</li></ul><p class="lines">one<br>two</p>'
    '<time datetime="2026-01-31">yesterday</time><meta itemprop="weight" content="1.015">'
    "<table><tr><th>Colour</th><td>Red</td></tr></table><p id=stock>Sold out</p>"
)


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        ({"css": "h1"}, "Steel Kettle"),
        ({"css": "h1::text"}, "Steel"),
        ({"css": "h1 ::text"}, "Steel Kettle"),
        ({"css": "h2::text, em::text"}, "Kettle"),
        ({"css": ".maker::attr(title)"}, "Acme"),
        ({"css": ".maker", "type": "url"}, "https://shop.example/acme"),
        ({"css": ".maker::attr('href')", "type": "url"}, "https://shop.example/acme"),
        ({"css": ".tag", "many": True}, ["hot", "steel"]),
        ({"css": ".tag"}, "hot"),
        ({"css": ".lines::text", "many": True}, ["one", "two"]),
        ({"css": "time", "type": "date"}, "2026-01-31"),
        ({"css": "[itemprop=weight]", "type": "number"}, 1.015),
        ({"css": "th:contains('Colour') + td"}, "Red"),
        ({"css": "#stock", "type": "boolean"}, False),
        ({"xpath": "//h1"}, "Steel Kettle"),
        ({"xpath": "//th[.='Colour']/following-sibling::td/text()"}, "Red"),
        ({"xpath": "//a[@class='maker']/@href", "type": "url"}, "https://shop.example/acme"),
        ({"xpath": "//li/text()", "many": True}, ["hot", "steel"]),
        ({"xpath": "count(//li)", "type": "integer"}, 2),
        ({"xpath": "substring-after(//h1, ' ')"}, "Kettle"),
    ],
)
@pytest.mark.parametrize("pinned", [False, True])
def test_a_selector_reads_the_same_on_the_first_visit_and_after_learning(field, expected, pinned):
    site = Site({"it": {**field, "pinned": pinned}})
    assert site.values(DETAILS) == {"it": expected}
    learned = site.stored
    assert site.values(DETAILS) == {"it": expected}
    assert (site.stored, site.repairs) == (learned, [])


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ({"css": "div[=]"}, r"fields.it.css: `div\[=\]` is not a valid selector"),
        ({"css": "//b"}, "write it under `xpath`"),
        ({"css": "a::text, b::attr(x)"}, "end differently"),
        ({"xpath": "//b["}, "fields.it.xpath"),
        ({"xpath": "nonsense(.)"}, "fields.it.xpath"),
    ],
)
def test_an_invalid_selector_is_named(field, message):
    with pytest.raises(SourceError, match=message):
        Site({"it": field}).selectors()


def test_an_invalid_record_selector_is_named():
    with pytest.raises(SourceError, match=r"css: `\.card\)`"):
        Site({"it": {"css": "b"}}, many=True, css=".card)").selectors()


def test_lxml_is_not_imported_for_css():
    code = (
        "import sys; sys.modules['lxml'] = None\n"
        "from extraction_pipeline_tests.extraction.selectors.visits import *\n"
        "assert written_site().values(product())['price'] == '24.90'"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


ITEMS = page(
    '<div class="item" data-id="1"><b>A</b><i>$5</i></div><div class="item" data-id="2"><b>B</b>'
    '</div><div class="item" data-id="3"><b>C</b><i>$7</i></div>'
)


@pytest.mark.parametrize("css", [".item", None])
@pytest.mark.parametrize("way", ["css", "xpath"])
def test_fields_stay_with_their_record(css, way):
    name, price = {"css": ("b", "i"), "xpath": (".//b/text()", ".//i")}[way]
    site = Site({"name": {way: name}, "price": {"type": "price", way: price}}, many=True, css=css)
    for _ in range(2):
        assert [tuple(row.values()) for row in rows(site.visit(ITEMS))] == [
            ("A", "5.00"),
            ("B", None),
            ("C", "7.00"),
        ]


def test_a_selector_may_read_the_record_element_itself():
    site = Site({"id": {"css": "::attr(data-id)"}, "name": {"css": "> b"}}, many=True, css=".item")
    assert rows(site.visit(ITEMS))[2] == {"id": "3", "name": "C"}


def test_a_record_selector_narrows_a_single_record():
    site = Site({"name": {"css": "b"}}, css="[data-id='3']")
    assert [site.values(ITEMS), site.values(ITEMS)] == [{"name": "C"}] * 2


def test_a_pinned_selector_is_not_repaired_and_its_value_is_not_called_absent():
    site = written_site(pinned=True)
    site.visit(product())
    reading = site.visit(product('<span class="cost">$24.90</span>'))
    assert rows(reading) == [{"name": "Steel Kettle"}]
    assert "pinned" in reading.unread["price"]
    assert site.repairs == []


def test_a_selector_that_matches_only_on_a_later_page_is_used_there():
    site = written_site()
    assert site.values(product(""))["price"] is None
    assert site.values(product())["price"] == "24.90"
    assert site.repairs == []


def test_selectors_that_match_nothing_say_so():
    reading = written_site().visit("<p>Hello</p>")
    assert (reading.records, reading.whole) == ([], False)
    assert "no selector matches" in reading.problem


def test_an_edited_selector_replaces_what_was_learned():
    markup = product('<span class="price">$24.90</span><span class="net">$20.00</span>')
    site = written_site()
    site.visit(markup)
    site.redefine({"name": {"css": "h1"}, "price": {"type": "price", "css": ".net"}})
    assert site.values(markup)["price"] == "20.00"


def test_written_selectors_serve_pages_of_many_layouts():
    markup = {
        f"{URL}/{n}": f'<div class="a{n}x"><p class="b{n}x"><b class="price">${n}</b></p></div>'
        f"<h1>Item {n}</h1>"
        for n in range(1, 41)
    }
    readings = written_site().visit_all(markup)
    assert [rows(each)[0]["price"] for each in readings.values()] == [
        f"{n}.00" for n in range(1, 41)
    ]


def test_an_unparseable_value_is_left_out_with_its_reason():
    reading = written_site().visit(product('<span class="price">N/A</span>'))
    assert rows(reading) == [{"name": "Steel Kettle"}]
    assert [(each.path, each.value) for each in reading.rejections] == [("price", "N/A")]


def test_a_text_file_is_read_line_by_line():
    selectors = Site({"second": {"css": "p:nth-of-type(2)"}}).selectors()
    reading = selectors.read(Page(b"one\n<two>\n", URL, kind="text"))
    assert rows(reading) == [{"second": "<two>"}]
