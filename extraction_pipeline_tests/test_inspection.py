import json
from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from extraction_pipeline import inspect_page

SITE = "https://site.example"
MENU = "".join(f'<li><a href="/c/{n}">Section {n}</a></li>' for n in range(30))
NAMES = ("Abbott v. Brook Mills", "In re Estate of Carver", "State v. Dunmore", "Eld v. Fay")
CASES = [(f"24-{100 + n}", name) for n, name in enumerate(NAMES)]
SENTENCE = "The court weighed what both sides had said at length, and found for neither of them. "


def inspect(body):
    frame = f"<title>Site</title><div><ul>{MENU}</ul></div><h1>Latest</h1>{body}"
    return inspect_page(f'<html lang="en">{frame}<footer><ul>{MENU}</ul></footer>', url=SITE)


def table(*rows):
    cells = ("".join(c if c.startswith(("<td", "<th")) else f"<td>{c}" for c in r) for r in rows)
    return inspect(f"<table>{''.join(f'<tr>{row}' for row in cells)}</table>").records


def card(name, price):
    link = f'<a href="/{name}"><img src="/{name}.jpg"></a><h3><a href="/{name}">{name}</a></h3>'
    return f'<li class="card">{link}<p class="vendor">{name} Ltd</p><p>{price}</p></li>'


def test_cards_are_typed_records():
    cards = card("Steel", "<s>$20</s> $15") + card("Glass", "$30")
    found = inspect(f'<ul>{cards}</ul><a href="?page=2">Next</a>')
    assert (found.kind, found.next_page) == ("listing", f"{SITE}/?page=2")
    assert len(found.records) == 2
    assert found.records[0] == {
        "name": "Steel",
        "price": Decimal("15.00"),
        "price_currency": "$",
        "list_price": Decimal("20.00"),
        "list_price_currency": "$",
        "url": f"{SITE}/Steel",
        "image": f"{SITE}/Steel.jpg",
        "brand": "Steel Ltd",
    }


def test_headers_name_a_tables_fields():
    head = [f"<th>{name}" for name in ("City", "Zip", "People", "Area (km²)", "Founded", "Port")]
    records = table(
        head,
        ['<a href="/ayr">Ayr</a>', "01234", "46,260", "12.5", "3 May 1905", "Yes"],
        ['<a href="/ely">Ely</a>', "56789", "–", "7", "1 June 1970", "No"],
    )
    assert records[0] == {
        "city": "Ayr",
        "url": f"{SITE}/ayr",
        "zip": "01234",
        "people": 46260,
        "area_km²": 12.5,
        "founded": date(1905, 5, 3),
        "port": True,
    }
    assert records[1]["people"] is None


def test_a_cell_that_spans_rows_is_in_each():
    records = table(["<th>Day", "<th>Talk"], ['<td rowspan="2">Mon', "A"], ["B"], ["Tue", "C"])
    assert [tuple(each.values()) for each in records] == [("Mon", "A"), ("Mon", "B"), ("Tue", "C")]


def test_spans_shift_no_column():
    records = table(
        ['<th rowspan="2">Part', '<th colspan="2">Weight', '<th rowspan="2">Bin'],
        ["<th>Net", "<th>Gross"],
        ['<td colspan="4">Bolts'],
        ["M4", "1", '<td rowspan="2">2', "A"],
        ["M5", "3", "B"],
        ["M6", '<td colspan="2">–', "C"],
    )
    assert records == [
        {"part": "M4", "weight_net": 1, "weight_gross": 2, "bin": "A"},
        {"part": "M5", "weight_net": 3, "weight_gross": 2, "bin": "B"},
        {"part": "M6", "weight_net": None, "weight_gross": None, "bin": "C"},
    ]


def test_plain_and_repeated_headers_are_no_records():
    head = ["<b>Number</b>", "<b>Name</b>"]
    records = table(head, *CASES[:2], head, *CASES[2:])
    assert [(each["number"], each["name"]) for each in records] == CASES


LAYOUTS = {
    "no headers": ("<table>", '<tr><td><a href="/{0}">{0}</a><td>{1}', "</table>"),
    "no links": ("<table>", "<tr><td>{0}<td>{1}<td>Affirmed", "</table>"),
    "two values in a cell": (
        "<table><tr><th>Case<th>Filed",
        '<tr><td><a href="/{0}">{1}</a><br>{0}<td>1 May 2024',
        "</table>",
    ),
    "a summary under each row": (
        "<table><tr><th>No.<th>Name<th>Judge",
        f'<tr><td>{{0}}<td>{{1}}<td>Hale<tr><td colspan="3">{SENTENCE}',
        "</table>",
    ),
    "a table for each": (
        "",
        "<table><tr><th>Number:<td>{0}<tr><th>Name:<td>{1}<tr><th>Judge:<td>Hale</table>",
        "",
    ),
    "a table for each day": (
        "",
        "<h2>Day {0}</h2><table><tr><th>No.<th>Name<tr><td>{0}<td>{1}</table>",
        "",
    ),
    "within a layout table": (
        f"<table><tr><td><ul>{MENU}</ul><td><table><tr><th>No.<th>Name",
        "<tr><td>{0}<td>{1}",
        "</table></table>",
    ),
    "headers in a table of their own": (
        "<table><tr><th>No.<th>Name</table><table>",
        "<tr><td>{0}<td>{1}",
        "</table>",
    ),
    "a grid of divs": (
        "<div>",
        '<div class="row"><div class="col">{0}</div><div class="col">{1}</div></div>',
        "</div>",
    ),
    "terms": ("<dl>", '<dt><a href="/{0}">{0}</a><dd>{1}', "</dl>"),
    "headings": ("<div>", f'<h3><a href="/{{0}}">{{1}}</a></h3><p>{{0}}<p>{SENTENCE}', "</div>"),
    "lines": ("<p>", '{0} <a href="/{0}">{1}</a><br>', "</p>"),
    "paragraphs": ("<div>", f'<p><a href="/{{0}}">{{0}}</a> <b>{{1}}</b><br>{SENTENCE}', "</div>"),
    "labels": ("<ul>", "<li><h3>{1}</h3><b>Docket:</b> {0}<br><b>Judge:</b> Hale", "</ul>"),
    "items": ("<ul>", '<li><a href="/{0}">{0}</a> - {1}', "</ul>"),
    "a reference before the name": ("<ul>", '<li><a href="/{0}">No. {0} {1}</a>', "</ul>"),
    "a reference after the name": ("<ul>", '<li><a href="/{0}">{1} ({0})</a>', "</ul>"),
    "tables headed by their day": (
        "",
        "<table><tr><th>Day {0}<th>No.<th>Name<tr><td>Heard<td>{0}<td>{1}</table>",
        "",
    ),
    "an accordion": (
        "",
        '<div class="case"><button><i>{0}</i> <u>{1}</u></button><a href="/{0}">PDF</a></div>',
        "",
    ),
    "bold in a sentence": (
        "<div>",
        f'<p><b>{{0}}</b> <a href="/{{0}}">{{1}}</a> {SENTENCE * 2}',
        "</div>",
    ),
    "bare lines": ("<div>", "<p>{0}<br>{1}<br>Affirmed", "</div>"),
    "labels in a line": (
        "<div>",
        f"<p><b>No.:</b> {{0}} <b>Name:</b> {{1}}<br>{SENTENCE * 9}",
        "</div>",
    ),
    "two rows for each": (
        "<table>",
        '<tr><td>{0}<td><a href="/{0}">{1}</a><td>May<tr><td><td colspan="2">Heard by Hale {0}',
        "</table>",
    ),
    "two rows under headers": (
        "<table><tr><th>No.<th>Name<th>Month",
        '<tr><td>{0}<td><a href="/{0}">{1}</a><td>May<tr><td><td colspan="2">Heard by Hale {0}',
        "</table>",
    ),
    "rules between": (
        "<div>",
        f'<b>{{0}}</b><br><a href="/{{0}}">{{1}}</a><br>{SENTENCE}<hr>',
        "</div>",
    ),
    "one column": ("<table>", '<tr><td><a href="/{0}">{1}</a><br>{0}', "</table>"),
    "labelled rows of one table": (
        "<table>",
        '<tr><td>Number:<td><a href="/{0}">{0}</a><tr><td>Name:<td>{1}<tr><td colspan="2"><hr>',
        "</table>",
    ),
    "sections": (
        "",
        '<section><h2>Court {0}</h2><div class="case"><a href="/{0}">{1}</a><p>{0}</div></section>',
        "",
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_entry_is_one_record_in_any_layout(layout):
    opening, row, closing = LAYOUTS[layout]
    records = inspect(opening + "".join(row.format(*case) for case in CASES) + closing).records
    assert len(records) == len(CASES)
    for record, case in zip(records, CASES, strict=True):
        assert set(case) <= set(record.values())


def test_the_jobs_of_all_departments_are_one_list():
    def department(name, *titles):
        jobs = (
            f'<div class="opening"><a href="/jobs/{title}">{title}</a>'
            f'<span class="location">{name} Road</span>'
            '<time datetime="2024-05-01">today</time></div>'
            for title in titles
        )
        return f"<section><h3>{name}</h3>{''.join(jobs)}</section>"

    records = inspect(department("Mill", "Miller", "Packer") + department("Farm", "Driver")).records
    assert [(each["title"], each["location"], each["date"]) for each in records] == [
        ("Miller", "Mill Road", date(2024, 5, 1)),
        ("Packer", "Mill Road", date(2024, 5, 1)),
        ("Driver", "Farm Road", date(2024, 5, 1)),
    ]


def test_a_table_of_divs_has_headers_too():
    row = '<div class="row{}"><div class="a">{}</div><div class="b">{}</div></div>'.format
    records = inspect(row(" head", "Docket", "Name") + "".join(row("", *c) for c in CASES)).records
    assert records == [{"docket": number, "name": name} for number, name in CASES]


def test_a_total_is_no_record():
    records = table(["<th>Name", "<th>Cost"], ["Tea", "$1"], ["Jam", "$2"], ["Total", "$3"])
    assert [each["name"] for each in records] == ["Tea", "Jam"]


def test_pay_is_no_price_and_a_caption_no_value():
    job = (
        '<li><h2><a href="/{0}">{0}</a></h2>'
        '<p class="company">at <a href="/company/{0}">{0} Ltd</a>'
        "<p>$40,000 - $50,000 a year</li>"
    )
    assert inspect("".join(map(job.format, ("Miller", "Baker", "Cook")))).records[0] == {
        "title": "Miller",
        "url": f"{SITE}/Miller",
        "company": "Miller Ltd",
        "salary": "$40,000 - $50,000 a year",
    }


NOT_LISTS = {
    "nothing but menus": "<p>Call us.</p>",
    "tag cloud": "".join(f'<a href="/tag/{n}" class="s{n}">tag{n}</a> ' for n in range(40)),
    "filters": "".join(
        f'<li><input type="checkbox"><a href="?f={n}">Under ${n}0</a> <i>({n})</i>'
        for n in range(1, 9)
    ),
    "shelf": f"<div><h2>You may also like</h2><ul>{card('A', '$1')}{card('B', '$2')}</ul></div>",
    "paragraphs": "".join(f'<p>{SENTENCE}<a href="/{n}">Source {n}</a>.</p>' for n in range(9)),
    "sections": "".join(f"<section><h2>Part {n}</h2><p>{SENTENCE * 3}</section>" for n in range(9)),
    "spec sheet": "<table><tr><th>Width<td>4 cm<tr><th>Depth<td>5 cm<tr><th>Lid<td>No</table>",
}  # fmt: skip


@pytest.mark.parametrize("name", NOT_LISTS)
def test_what_repeats_but_is_no_list(name):
    found = inspect(f"<div>{NOT_LISTS[name]}</div>")
    assert found.records == []
    assert found.kind != "listing"


@pytest.mark.parametrize(
    ("kind", "declared"),
    [
        ("product", {"@type": "Product", "name": "Latest", "offers": {"price": "5"}}),
        ("job", {"@type": "JobPosting", "title": "Latest"}),
        ("article", {"@type": "NewsArticle", "headline": "Latest", "datePublished": "2024-05-01"}),
    ],
)
def test_a_page_about_one_thing(kind, declared):
    data = f'<script type="application/ld+json">{json.dumps(declared)}</script>'
    found = inspect(
        f"{data}<p>$5</p><p>{SENTENCE * 9}</p><aside>{card('A', '$1')}{card('B', '$2')}</aside>"
    )
    assert (found.kind, found.records) == (kind, [])


def test_a_json_reply_is_a_listing_too():
    found = inspect_page(b'[{"id": 1, "name": "A"}, {"id": 2, "name": "B"}]', url=SITE)
    assert found.records == [{"id": 1, "name": "A"}, {"id": 2, "name": "B"}]


PIECES = [
    *"<table> </table> <tr> <td> <th> <li> <ul> </ul> <dt> <dd> <h2> </h2> <br> <p> </a>".split(),
    *('<td rowspan="0">', '<td colspan="9999">', '<a href="/a">', '<a href="//[">', "<img>"),
    *("$5", "Size:", "Next", "2", "…", "1 May 2024", "words", "<?php ?>"),
]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=12), st.integers(1, 4))
def test_any_markup_gives_records_with_the_same_fields(pieces, times):
    html = "".join("".join(pieces).replace('/a"', f'/{n}"') + str(n) for n in range(times))
    assert len({tuple(each) for each in inspect_page(html, url=SITE).records}) <= 1
