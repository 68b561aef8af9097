"""Sources that are not HTML, from the server to the history."""

import json

from extraction_pipeline_tests.extraction.paths.documents import FIELDS, KETTLES, pdf, rss
from extraction_pipeline_tests.fetching.sites import Answer


def served(body, media_type):
    return Answer(body, headers={"Content-Type": media_type})


def test_a_json_array_keeps_its_history_through_a_renamed_key(project, shop):
    shop.pages["/"] = served(json.dumps(KETTLES), "application/json")
    project.declare(urls=f"{shop.url}/", records="many", fields=FIELDS)
    assert project.visit() == [(key, "added") for key in ("k1", "k2", "k3")]
    renamed = json.dumps(KETTLES).replace('"price"', '"amount"').replace("24.9", "19.9")
    shop.pages["/"] = served(renamed, "application/json")
    assert project.visit() == [("k1", "price", "24.90", "19.90")]
    assert "repaired the selectors of price" in project.said
    assert "data: amount" in project.cli("explain", "shop", "k1", "--format", "jsonl").stdout
    shop.pages["/"] = served(renamed[:-30], "application/json")
    assert project.visit(exit_code=1) == []


def test_an_entry_that_scrolls_out_of_a_feed_stays(project, shop):
    shop.pages["/"] = served(rss("Tea & cake", "Buns"), "application/rss+xml")
    project.declare(urls=f"{shop.url}/", records="many", preset="article")
    project.visit()
    shop.pages["/"] = served(rss("Scones", "Tea & cake"), "application/rss+xml")
    assert project.visit() == [("https://blog.example/S", "added")]
    assert {each["title"] for each in project.records()} == {"Buns", "Scones", "Tea & cake"}


def test_selectors_on_a_feed_read_its_cdata(project, shop):
    shop.pages["/"] = served(rss("Tea & cake", "Buns"), "text/xml")
    project.declare(urls=shop.url, records="many", css="item", fields={"title": {"css": "title"}})
    assert [row["record"]["title"] for row in project.rows("preview")] == ["Tea & cake", "Buns"]


def test_a_pdf_and_a_csv_file_are_read_from_a_server_and_from_disk(project, shop):
    table = [["SKU", "Name", "Price"], ["K1", "Steel", "24.90"]]
    shop.pages["/a"] = served(pdf(table=table), "application/pdf")
    shop.pages["/b.csv"] = served("sku,name,price\nK2,Glass,39\n", "application/octet-stream")
    (project.data / "c.pdf").write_bytes(pdf(table=[table[0], ["K3", "Tin", "5"]]))
    (project.data / "d.csv").write_text("sku;name;price\nK4;Iron;7,50\n")
    urls = [f"{shop.url}/a", f"{shop.url}/b.csv", "c.pdf", "d.csv"]
    project.declare(urls=urls, records="many", fields=FIELDS)
    prices = [row["record"]["price"] for row in project.rows("preview")]
    assert prices == ["24.90", "39.00", "5.00", "7.50"]
