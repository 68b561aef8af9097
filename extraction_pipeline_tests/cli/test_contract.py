import csv
import io
import subprocess
import sys

import duckdb
import pytest

from extraction_pipeline_tests.fetching.sites import Answer
from extraction_pipeline_tests.projects import listing


@pytest.fixture
def declared(project, shop):
    shop.pages["/"] = listing(alder="10.5", birch=20)
    project.declare_listing(f"{shop.url}/", context={"currency": "USD"})
    return project


@pytest.fixture
def visited(declared, shop):
    declared.visit()
    shop.pages["/"] = listing(alder=9, birch=20)
    declared.visit()
    return declared


def test_preview_prints_records_and_stores_nothing(declared, shop):
    before = set(declared.data.rglob("*"))
    assert declared.rows("preview")[0] == {
        "source": "shop",
        "url": f"{shop.url}/",
        "record": {"name": "alder", "price": "10.50", "price_currency": "USD"},
    }
    assert set(declared.data.rglob("*")) == before


def test_preview_prints_only_what_this_visit_saw(visited, shop):
    shop.pages["/"] = Answer("Forbidden", 403)
    assert visited.rows("preview", exit_code=1) == []
    assert len(visited.records()) == 2


def test_change_rows_have_the_contract_s_keys(visited):
    added, _, changed = visited.rows("changes")
    assert (added["kind"], added["field"], added["old"]) == ("added", None, None)
    assert changed.pop("observed_at").startswith("20")
    wanted = {"source": "shop", "key": "alder", "kind": "changed", "field": "price"}
    assert changed.items() >= (wanted | {"old": "10.50", "new": "9.00"}).items()


def test_a_broken_source_exits_1_and_the_others_still_run(declared):
    (declared.settings.sources / "broken.yaml").write_text("urls: a\nfeilds: {a: text}")
    said = declared.cli("run", exit_code=1).stderr
    assert "broken.yaml:2: unknown key `feilds`. Did you mean `fields`?" in said
    assert len(declared.records()) == 2


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", "shpo"],
        ["records", "shpo"],
        ["records", "--as-of", "31/01/2026"],
        ["changes", "--format", "xml"],
        ["export", "records", "-o", "out.docx"],
        ["prune", "shpo", "--keep-days", "1"],
    ],
)
def test_bad_usage_exits_2(declared, arguments):
    assert declared.cli(*arguments, exit_code=2).stdout == ""


def test_reading_commands_import_no_dagster(visited):
    script = (
        "import sys; from extraction_pipeline.cli import main\n"
        "from extraction_pipeline import extract, sanitize, to_markdown\n"
        "for command in ('--help', 'records', 'changes', 'status', 'preview'):\n"
        "    main(['--data', sys.argv[1], command], standalone_mode=False)\n"
        "sys.exit('dagster' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, visited.data], check=True, capture_output=True)


def test_printing_stored_rows_does_not_load_the_source_files_parser(visited):
    """Importing Pydantic and the classes of a source file would double these commands' time."""
    script = (
        "import sys; from extraction_pipeline.cli import main\n"
        "for command in ('--help', 'records', 'changes'):\n"
        "    main(['--data', sys.argv[1], command], standalone_mode=False)\n"
        "sys.exit('pydantic' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, visited.data], check=True, capture_output=True)


def test_page_text_stays_text_in_csv_and_on_the_terminal(project, shop):
    shop.pages["/"] = listing(**{"=SUM(A1:A9)": 5, "\x1b[2Jcleared": 6})
    project.declare_listing(f"{shop.url}/")
    project.visit()
    rows = csv.DictReader(io.StringIO(project.cli("records", "--format", "csv").stdout))
    assert "'=SUM(A1:A9)" in [row["name"] for row in rows]
    assert "\x1b" not in project.cli("records").stdout


def test_csv_has_the_columns_of_every_source(visited, shop):
    visited.declare_listing(f"{shop.url}/", name="titles", fields={"title": {"css": "a"}}, key=[])
    visited.cli("run", "titles")
    lines = visited.cli("records", "--format", "csv").stdout.splitlines()
    assert lines[0] == "source,page_url,name,price,price_currency,title"
    assert lines[-1] == f"titles,{shop.url}/,,,,birch"


def test_export_writes_typed_parquet(visited, tmp_path):
    path = tmp_path / "shop.parquet"
    visited.cli("export", "records", "shop", "-o", path)
    assert duckdb.execute("SELECT sum(price) FROM read_parquet(?)", [str(path)]).fetchall() == [
        (29,)
    ]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize(("table", "count"), [("records", 2), ("changes", 3)])
def test_export_writes_each_format(visited, tmp_path, table, count, suffix):
    path = tmp_path / f"shop.{suffix}"
    visited.cli("export", table, "-o", path)
    assert duckdb.sql(f"SELECT count(*) FROM '{path}'").fetchall() == [(count,)]


def test_report_is_written_to_the_data_folder(visited):
    assert "report.html" in visited.cli("report", "--since", "24h").stderr
    assert "alder" in (visited.data / "report.html").read_text()


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_a_cursor_exports_each_change_once(visited, shop, tmp_path, suffix):
    def export():
        path = tmp_path / f"batch.{suffix}"
        visited.cli("export", "changes", "--cursor", tmp_path / "cursor", "-o", path)
        return duckdb.sql(f"SELECT key FROM '{path}'").fetchall()

    assert len(export()) == 3
    shop.pages["/"] = listing(alder=9, birch=21)
    visited.visit()
    assert export() == [("birch",)]


@pytest.mark.parametrize("style", ["table", "csv"])
def test_every_command_that_prints_rows_has_each_format(visited, style):
    for command, cell in {
        "preview": "alder",
        "records": "alder",
        "changes": "alder",
        "explain shop alder": "selectors",
        "status": "shop",
        "doctor": "shop",
        "selectors show": ".price",
        "selectors history": "learned",
    }.items():
        assert cell in visited.cli(*command.split(), "--format", style).stdout, command


def test_the_user_is_in_charge_of_selectors(visited, shop):
    assert {row["field"] for row in visited.rows("selectors", "show")} >= {"name", "price"}
    original = shop.pages["/"]
    shop.pages["/"] = original.replace("span", "b").replace('"price"', '"cost"')
    visited.visit()
    repair = visited.rows("selectors", "history")[-1]
    assert (repair["version"], repair["field"]) == (2, "price")

    visited.cli("selectors", "rollback", "shop")
    assert visited.rows("selectors", "show") == visited.rows("selectors", "show", "--version", 1)
    visited.cli("selectors", "pin", "shop", "price")
    assert visited.visit() == []
    assert "price not extracted" in visited.said
    visited.cli("selectors", "pin", "shop", "--off")
    visited.visit()
    assert "repaired" in visited.said
