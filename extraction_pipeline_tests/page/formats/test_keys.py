"""`add` picks a key that names the row."""

from itertools import count

import pytest

from extraction_pipeline.extraction.lists import read_list
from extraction_pipeline.extraction.paths import infer_table
from extraction_pipeline_tests.extraction.paths.documents import page_of
from extraction_pipeline_tests.page.formats.writers import as_csv, as_html, as_json, served


@pytest.mark.parametrize("write", [as_html, as_csv, as_json])
@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("No.", ["1", "2", "3"]),
        ("ID", ["1", "2", "3"]),
        ("Pos", ["1st", "2nd", "3rd"]),
        ("Visitors", ["410", "95", "230"]),
        ("Time", ["1:02:33", "1:04:10", "1:09:00"]),
        ("Wait", ["12 min", "5 min", "40 min"]),
        ("Last updated", ["2026-03-01", "2026-03-04", "2026-03-02"]),
    ],
)
def test_a_position_or_a_measurement_is_no_key(write, heading, cells):
    page = page_of(write([[heading, "Town"], *zip(cells, ["Bath", "York", "Ely"], strict=True)]))
    assert (read_list(page) or infer_table(page)).key == ["town"]


def test_an_id_that_differs_at_the_second_look_is_no_key(add):
    ids = count(100, 7)

    def answer(request):
        rows = [[next(ids), name] for name in ("Bath", "York", "Ely")]
        return served(as_json([["id", "name"], *rows]), "application/json")

    assert add(answer, "--no-paginate")["key"] == ["name"]


def test_add_says_when_nothing_names_the_rows(project, add):
    source = add(as_csv([["Rank", "Depth", "Heat"], [1, 4.5, 20], [2, 3.5, 20]]), path="/a.csv")
    assert source["key"] == ["depth", "heat"] and "No column names the rows" in project.said


def test_codes_that_differ_in_case_are_different_records(project, shop, add):
    def publish(*rows):
        shop.pages["/"] = served(as_json([["id", "views"], *rows]), "application/json")

    first, second = ["aB3x", 1], ["Ab3X", 2]
    assert add(served(as_json([["id", "views"], first, second]), "application/json"))["key"] == [
        "id"
    ]
    publish(first)
    assert project.visit() == [("ab3x", "added")]
    publish(second, first)
    assert project.visit() == [("ab3x (Ab3X)", "added")]
    publish(second)
    assert project.visit() == [("ab3x", "removed")]
    assert project.visit() == []
    assert project.records() == [{"id": "Ab3X", "views": 2}]
