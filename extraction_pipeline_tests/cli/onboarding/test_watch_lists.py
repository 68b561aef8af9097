"""A sheet of a team's own product codes and its rivals' links."""

import openpyxl
import pytest

from extraction_pipeline.fetching.url_lists import read_link_table
from extraction_pipeline_tests.fetching.sites import Answer
from extraction_pipeline_tests.projects import listing, product

BUY = "<button>Add to cart</button>"
PRICES = {"a": "24.90", "b": "19.90", "c": "60.00", "d": "55.00", "e": "18.00"}
HEADING = "Our code,Rival URL,Price (EUR),Stock,Note"


class Sheet:
    def __init__(self, path, site):
        self.path, self.site = path, site

    def write(self, **codes):
        rows = [
            f'{code},{self.site.url}/{page},21.50,0,"27"" wide"' for page, code in codes.items()
        ]
        self.path.write_text("\n".join([HEADING, *rows]), encoding="utf-8")


@pytest.fixture
def sheet(shop, tmp_path):
    for page, price in PRICES.items():
        shop.pages[f"/{page}"] = product(f"Kettle {page.upper()}", price, BUY)
    sheet = Sheet(tmp_path / "rivals.csv", shop)
    sheet.write(a="0012", b="0012", c="T-1", d="t-1")
    return sheet


def add(project, path, *options, exit_code=0):
    return project.cli(
        "add", path, "--delay", 0, "--render", "never", *options, exit_code=exit_code
    )


def standings(project):
    return [(row["product"], row["key"][-1], row["cheapest"]) for row in project.rows("compare")]


def test_its_columns_are_fields_and_edits_are_no_news(project, shop, sheet, webhook, monkeypatch):
    monkeypatch.setenv("HOOK", webhook.address)
    said = add(project, sheet.path, "--compare-by", "Our code", "--alert", "${HOOK}").stderr
    assert "a list of 4 links" in said and "`sheet_price`" in said and "max_pages" not in said
    with (project.settings.sources / "rivals.yaml").open("a") as file:
        file.write("  when: [any change, new record, removed record]\n")
    project.cli("run")
    wanted = {"our_code": "0012", "price": "24.90", "note": '27" wide', "stock": "0"}
    wanted |= {"sheet_price": "21.50", "sheet_price_currency": "EUR"}
    assert project.records()[0].items() >= wanted.items()
    assert standings(project) == [
        *[("0012", "b", True), ("0012", "a", False)],
        *[("T-1", "d", True), ("T-1", "c", False)],
    ]

    # One row is dropped, one is added and one gets another code, while a page fails.
    sheet.write(a="0012", b="0012", c="0012", e="0012")
    shop.pages["/b"] = Answer("Sorry", 403)
    project.cli("run")
    edits = {(row["key"][-1], row["kind"], row["cause"]) for row in project.rows("changes")[4:]}
    assert edits == {
        ("c", "changed", "definition"),
        ("d", "removed", "definition"),
        ("e", "added", "definition"),
    }
    assert webhook.bodies == []
    assert [offer[1:] for offer in standings(project)] == [
        ("e", True),
        ("a", False),
        ("c", False),
        ("b", False),
    ]
    assert project.sql("SELECT right(key, 1) FROM compare WHERE cheapest") == [("e",)]

    shop.pages["/a"] = product("Kettle A", "22.00", BUY)
    project.cli("run")
    [alert] = webhook.bodies
    assert "22.00" in alert


def test_status_names_every_link_that_could_not_be_read(project, shop, sheet):
    sheet.write(a="1", b="1", c="2", d="2", e="3", f="3")
    shop.pages |= {f"/{page}": Answer("Sorry", 403) for page in "abc"}
    shop.pages["/d"] = listing(x="1.00", y="2.00", z="3.00").replace("$", "")
    add(project, sheet.path, "--compare-by", "our_code", exit_code=1)
    project.cli("run")
    [row] = project.rows("status")
    assert (row["state"], row["records"]) == ("partial", 1)
    assert [page for page in "abcdef" if f"{shop.url}/{page} (" in row["note"]] == list("abcdf")
    sheet.write(e="3")
    project.cli("run")
    assert [(row["state"], row["note"]) for row in project.rows("status")] == [("ok", "")]


def test_a_workbook_may_have_a_column_of_links_for_each_shop(project, shop, sheet, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["SKU", "North", "South", "Photo"])
    book.active.append([1001, f"{shop.url}/a", "see here", f"{shop.url}/a.jpg"])
    book.active["C2"].hyperlink = f"{shop.url}/b"
    book.active.append([1002, f"{shop.url}/c", "n/a"])
    book.save(tmp_path / "wide.xlsx")
    add(project, tmp_path / "wide.xlsx", "--compare-by", "sku")
    project.cli("run")
    assert standings(project) == [("1001", "b", True), ("1001", "a", False)]
    assert [record["sheet_sku"] for record in project.records()] == ["1001", "1001", "1002"]


def test_a_list_keeps_its_columns_without_compare_by(project, sheet):
    add(project, sheet.path)
    sheet.path.write_text(sheet.path.read_text().replace("21.50", "#DIV/0!", 1))
    first, second, *_ = (row["record"] for row in project.rows("preview"))
    assert (first["our_code"], first["sheet_price"], second["sheet_price"]) == (
        "0012",
        None,
        "21.50",
    )


def test_an_unknown_column_is_refused_before_any_request(project, shop, sheet):
    said = add(project, sheet.path, "--compare-by", "Our cod", exit_code=2).stderr
    assert ("Did you mean `Our code`?" in said, shop.requests) == (True, [])


def test_the_heading_is_found_above_rows_that_lack_a_link(tmp_path):
    text = "Rivals, spring\nCode;Link\nK-1;\nK-2;https://shop.example/a\n"
    (tmp_path / "list.csv").write_text(text)
    assert read_link_table(tmp_path / "list.csv").columns == {"Code": ["K-2"]}
