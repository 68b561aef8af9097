"""Each column is typed whole."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

from extraction_pipeline.sources import Example
from extraction_pipeline_tests.extraction.paths.documents import URL, Visits
from extraction_pipeline_tests.page.formats.writers import (
    WRITERS,
    as_csv,
    as_html,
    as_json,
    beside_names,
    column,
    read,
)

MARCH = [date(2026, 3, 1), date(2026, 3, 25)]


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,200", "950"], [1200, 950]),
        (["1 500", "950"], [1500, 950]),
        (["$15", "$1,200"], [Decimal(15), Decimal(1200)]),
        (["1.200", "3,5"], [1200.0, 3.5]),
        (["1,200", "3,5"], [1.2, 3.5]),
        (["01/03/2026", "25/03/2026"], MARCH),
        (["03/01/2026", "03/25/2026"], MARCH),
        (["Sun, 1 March 2026", "Wed, 25 March 2026"], MARCH),
        (["(12.50)", "30.00"], [-12.5, 30.0]),
        (["($12.50)", "$30.00"], [Decimal("-12.50"), Decimal(30)]),
        (["12.50-", "30.00"], [-12.5, 30.0]),
        (["120*", "95[1]"], [120, 95]),
        (["5.9%", "12%"], [5.9, 12.0]),
        (["12345678901234567.89", "1.5"], [Decimal("12345678901234567.89"), Decimal("1.5")]),
    ],
    ids=str,
)
def test_a_column_has_one_type_in_every_format(write, cells, values):
    found = column("value", write(beside_names("Value", *cells)))
    assert [(type(each), each) for each in found] == [(type(each), each) for each in values]


@pytest.mark.parametrize("write", [as_html, as_csv, as_json])
@pytest.mark.parametrize(
    "cells",
    [
        ["1.10", "1.1"],
        ["007", "12"],
        ["01/02/2026", "03/04/2026"],
        ["12 kg", "500 g"],
        ["+441632960001", "+441632960002"],
        ["Minutes 1 May 2026", "Agenda 2 May 2026"],
        ["(12)", "(3)"],
    ],
    ids=str,
)
def test_what_a_type_would_blur_stays_text(write, cells):
    assert column("value", write(beside_names("Value", *cells))) == cells


def test_an_empty_object_is_no_value():
    visits = Visits({"name": "text", "extensions": "text"})
    assert visits.column("extensions", [{"name": "a", "extensions": {}}]) == [None]


def test_a_long_number_in_json_keeps_its_digits():
    found = column("sum", '[{"name": "a", "sum": 12345678901234567.89}, {"name": "b", "sum": 1}]')
    assert found == [Decimal("12345678901234567.89"), 1]


def test_a_program_s_amount_is_never_read_as_thousands():
    visits = Visits({"name": "text", "price": "price"})
    assert visits.column("price", as_json(beside_names("Price", "1.799 EUR"))) == ["unread"]
    assert "ambiguous" in visits.reading.unread["price"]
    content = as_json(beside_names("Price", "1.799 EUR", "1.65 EUR"))
    assert visits.column("price", content) == ["1.799", "1.65"]


def test_a_column_outranks_its_page_s_language():
    rows = [["Name", "Day", "Size"], ["A", "01/03/2026", "1.200"], ["B", "25/03/2026", "2,5"]]
    assert read(as_html(rows, "en-US"))[0] == {"name": "A", "day": MARCH[0], "size": 1200}


@pytest.mark.parametrize("is_taught", [False, True])
@pytest.mark.parametrize(
    ("kind", "cells", "values"),
    [
        ("date", ["25/03/2026", "26/03/2026", "01/03/2026"], ["2026-03-01"]),
        ("number", ["2,5", "3,5", "1.200"], [1200]),
        ("price", ["30.00", "4.00", "(12.50)"], ["-12.50"]),
        (
            "date",
            ["Posted 3 days ago", "Yesterday", "30+ days ago", "Today"],
            ["unread", "2026-03-02"],
        ),
    ],
    ids=range(4),
)
def test_selectors_read_a_column_whole_too(is_taught, kind, cells, values):
    rows = beside_names("Value", *cells)
    fields = {"name": {"css": "td:first-child"}, "value": {"type": kind, "css": "td + td"}}
    visits = Visits(fields, css="tr:has(td)")
    if is_taught:
        examples = [Example(url=URL, values={"name": n, "value": v}) for n, v in rows[1:3]]
        visits = Visits({"name": "text", "value": kind}, examples=examples)
    assert visits.column("value", as_html(rows, "en-US"))[2:] == values


def test_a_column_that_shows_nothing_follows_its_neighbours():
    content = "Name;Weight;Price\nA;2.125;24,90\nB;1.500;5,00\n"
    assert column("weight", content) == [2125, 1500]


@pytest.mark.parametrize(
    ("cells", "key"), [(["2.125", "1.500"], "`language`"), (["01/02/2026"] * 2, "`country`")]
)
def test_add_names_the_key_that_settles_an_ambiguous_column(project, add, cells, key):
    assert add(as_csv(beside_names("Value", *cells), ";"))["fields"]["value"] == "text"
    assert f"`value` is kept as text, because {cells[0]} is ambiguous" in project.said
    assert key in project.said


def test_a_column_written_in_both_ways_gives_only_its_plain_values():
    content = as_csv(beside_names("Day", "25/03/2026", "03/25/2026", "01/03/2026"))
    found = Visits({"name": "text", "day": "date"}).column("day", content)
    assert found == ["2026-03-25", "2026-03-25", "unread"]


def test_a_notation_holds_after_the_value_that_showed_it_has_gone():
    visits = Visits({"name": "text", "day": "date"}, infer=True)
    visits.read(as_html(beside_names("Day", "01/03/2026", "25/03/2026"), "en-US"))
    later = as_html(beside_names("Day", "01/03/2026", "02/04/2026"), "en-US")
    assert visits.column("day", later) == ["2026-03-01", "2026-04-02"]


def test_a_later_page_settles_an_earlier_one(project, shop):
    shop.pages["/1"] = as_html(beside_names("Day", "01/03/2026", "02/03/2026"), "en-US")
    shop.pages["/2"] = as_html([["Name", "Day"], ["Y", "25/03/2026"], ["Z", "26/03/2026"]], "en-US")
    urls = [f"{shop.url}/1", f"{shop.url}/2"]
    project.declare(urls=urls, records="many", infer=True, fields={"name": "text", "day": "date"})
    assert project.rows("preview")[0]["record"]["day"] == "2026-03-01"


def test_a_value_in_another_unit_is_refused():
    visits = Visits({"name": "text", "weight": "number"})
    visits.read(as_csv(beside_names("Weight", "12 kg", "3 kg")))
    assert visits.column("weight", as_csv(beside_names("Weight", "500 g", "3 kg"))) == ["unread", 3]


def test_a_value_that_does_not_fit_shows_in_status(project, shop, add):
    add(as_csv(beside_names("Left", "4", "7")))
    project.visit()
    shop.pages["/"] = as_csv(beside_names("Left", "plenty", "8"))
    assert ("item b", "left", 7, 8) in project.visit()
    [status] = project.rows("status")
    assert status["state"] == "partial" and "plenty" in status["note"]


@pytest.mark.parametrize(
    ("context", "utc"),
    [
        ({"country": "JP"}, "10:30"),
        ({"country": "DE"}, "17:30"),
        ({"country": "US"}, "19:30"),
        ({"country": "US", "timezone": "America/New_York"}, "23:30"),
    ],
)
def test_a_time_without_a_zone_is_local(context, utc):
    rows = [["Name", "At", "At GMT"], ["A", "2026-07-01 19:30", "2026-07-01 19:30"]]
    visits = Visits({"name": "text", "at": "datetime", "at_gmt": "datetime"})
    [found] = visits.read(as_csv(rows), context=context)
    assert found["at"] == f"2026-07-01T{utc}:00+00:00"
    assert found["at_gmt"] == "2026-07-01T19:30:00+00:00"


def test_an_unknown_zone_is_a_fault_of_the_source_file(project):
    project.declare(urls="a.csv", fields={"at": "datetime"}, context={"timezone": "Tokyo"})
    assert "Asia/Tokyo" in project.cli("preview", "shop", exit_code=1).stderr


AGES = ["Posted 3 days ago", "Posted 30+ days ago", "Posted Yesterday", "Posted Today"]
CARDS = "".join(
    f'<li class="job"><h2><a href="/job/{n}">Baker {n}</a></h2><p class="age">{age}</p></li>'
    for n, age in enumerate(AGES)
)


@pytest.mark.parametrize(
    "content",
    [as_html(beside_names("Age", *AGES), "en"), f"<html lang=en><h1>Jobs</h1><ul>{CARDS}</ul>"],
    ids=["table", "cards"],
)
def test_a_vague_age_costs_only_its_own_date(project, add, content):
    assert add(content)["fields"]["age"] == "date"
    today = datetime.now(UTC).date()
    days = [None if ago is None else str(today - timedelta(ago)) for ago in (3, None, 1, 0)]
    assert [row["record"].get("age") for row in project.rows("preview")] == days
