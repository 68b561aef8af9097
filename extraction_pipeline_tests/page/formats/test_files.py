"""Data files, however they are served or saved."""

import gzip

import pytest

from extraction_pipeline.sources import load_source
from extraction_pipeline_tests.extraction.paths.documents import rss
from extraction_pipeline_tests.page.formats.writers import as_csv, as_excel, as_json, served

ROWS = [["Title", "Left"], ["Tea", "4"], ["Jam", "7"]]
SHEET = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


def titles(project):
    return [row["record"]["title"] for row in project.rows("preview")]


@pytest.mark.parametrize(
    "answer",
    [
        served(as_csv(ROWS)),
        served(as_csv(ROWS), "application/vnd.ms-excel"),
        served(rss("Tea", "Jam")),
        served(gzip.compress(rss("Tea", "Jam").encode()), "application/gzip"),
        served(as_excel(ROWS), SHEET),
    ],
    ids=["csv", "csv as excel", "rss", "gzip", "xlsx"],
)
def test_a_file_is_told_by_its_content(project, add, answer):
    add(answer, path="/download")
    assert titles(project) == ["Tea", "Jam"]


def test_a_small_file_that_unpacks_past_the_limit_is_refused(project, shop):
    shop.pages["/"] = served(gzip.compress(b"a,b\n" * 8_000_000, 1))
    project.declare(urls=f"{shop.url}/", records="many", fields={"a": "text"})
    assert "limit of 30 MB" in project.cli("preview", exit_code=1).stderr


def test_an_api_that_answers_a_browser_with_xml_is_asked_for_json(project, add):
    def answer(request):
        if "xml" in request.headers["Accept"]:
            return served("<Items><Item><Title>Tea</Title></Item></Items>", "application/xml")
        return served(as_json(ROWS), "application/json")

    add(answer)
    assert titles(project) == ["Tea", "Jam"]


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.xlsx"])
def test_a_saved_table_with_pictures_is_no_list_of_addresses(project, tmp_path, name):
    pictures = ["Image URL", "https://cdn.example/1", "https://cdn.example/2.jpg"]
    rows = [[*cells, picture] for cells, picture in zip(ROWS, pictures, strict=True)]
    content = as_excel(rows) if name == "a.xlsx" else as_csv(rows).encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    project.cli("add", tmp_path / name)
    assert titles(project) == ["Tea", "Jam"]


def test_a_workbook_of_pages_is_a_list_unless_its_columns_are_asked_for(project):
    rows = [["Name", "URL"], ["Tea", "https://shop.example/tea"]]
    (project.data / "a.xlsx").write_bytes(as_excel(rows))
    path = project.settings.sources / "shop.yaml"
    project.declare(urls="a.xlsx", records="many", preset="product")
    assert load_source(path).options.url_lists == ["a.xlsx"]
    project.declare(urls="a.xlsx", records="many", fields={"name": "text", "url": "url"})
    assert load_source(path).options.urls == ["a.xlsx"]


def test_a_source_file_may_have_old_line_ends_and_empty_keys(tmp_path):
    lines = [
        "urls: https://shop.example/",
        "fields:",
        "  name:",
        "    description:",
        "    css: #name",
    ]
    (tmp_path / "shop.yaml").write_bytes("\r".join([*lines, "schedule: */5 * * * *", ""]).encode())
    assert load_source(tmp_path / "shop.yaml").table.fields["name"].css == "#name"
