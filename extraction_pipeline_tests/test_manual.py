"""The examples in the README and under docs/ work as written."""

import io
import re
import runpy
import shlex
import shutil
from pathlib import Path

import duckdb
import jsonschema
import pytest
import yaml

from extraction_pipeline.cli import main
from extraction_pipeline.cli.demo.shop import Shop, serve
from extraction_pipeline.cli.rows import write_rows
from extraction_pipeline.common.records import LlmCall, Rejection, Repair
from extraction_pipeline.history import Warehouse
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import json_schema, load_source
from extraction_pipeline.sources.comparison_file import ComparisonFile
from extraction_pipeline_tests.history.shop import PAGE, day, item, schema, visit
from extraction_pipeline_tests.projects import Project

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    return [
        pytest.param(code, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, code in enumerate(code_in(page, language), 1)
    ]


def code_in(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands_in(code):
    lines = code.replace("\\\n", "").splitlines()
    return [
        shlex.split(line, comments=True)[1:] for line in lines if line.startswith("extraction-")
    ]


def examples(language):
    """Each block, with the block of text right after it, which shows its output."""
    pattern = rf"^```{language}\n((?:(?!```).*\n)*)```\n(?:\n```text\n((?:(?!```).*\n)*)```)?"
    return [
        pytest.param(*example, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, example in enumerate(re.findall(pattern, page.read_text(), re.MULTILINE), 1)
    ]


@pytest.fixture(scope="module")
def watched_shop(tmp_path_factory):
    """The three visits that docs/sql.md tells of."""
    project = Project(tmp_path_factory.mktemp("manual") / "data")
    fields = {"name": "text", "price": "price", "in_stock": "boolean", "url": "url"}
    project.declare_listing(PAGE, fields=fields, key=["url"])
    call = LlmCall("1", day(1), PAGE, "some/model", "extract", 1800, 200, cost=0.002)
    moved = Repair("price", PAGE, "it vanished", "known values", [".price"], [".now"], [], [])
    days = [
        ({"Steel": "24.90", "Glass": "39.00", "Copper": "89.00"}, {"llm_calls": [call]}),
        ({"Steel": "19.90", "Glass": "39.00", "Copper": "89.00"}, {}),
        ({"Steel": "19.90", "Copper": "79.00", "Clay": None}, {"repairs": [moved]}),
    ]
    days[2][1]["rejections"] = [Rejection(PAGE, "price", "Ask us", "is not a price")]
    warehouse, declared = Warehouse(project.settings), schema(key=("url",), **fields)
    for number, (prices, details) in enumerate(days, 1):
        records = []
        for name, price in prices.items():
            url, in_stock = f"https://shop.example/{name.lower()}", (name, number) != ("Copper", 1)
            values = {"price": price, "price_currency": price and "EUR", "in_stock": in_stock}
            records.append(item(name, key=url, url=url, **values))
        warehouse.commit(visit(number, records, declared, **details))
    warehouse.publish()
    return project


def as_table(result):
    names, out = [column[0] for column in result.description], io.StringIO()
    write_rows([[dict(zip(names, row, strict=True)) for row in result.fetchall()]], "table", out)
    return out.getvalue()


@pytest.mark.parametrize("code", blocks("yaml"))
def test_a_source_file_loads_and_fits_the_editor_s_schema(code, tmp_path):
    if code.startswith("# compare.yaml"):
        (tmp_path / "compare.yaml").write_text(code, encoding="utf-8")
        assert ComparisonFile(Settings(tmp_path)).options.same
        return
    (tmp_path / "example.yaml").write_text(code, encoding="utf-8")
    assert load_source(tmp_path / "example.yaml").table.fields
    jsonschema.validate(yaml.safe_load(code), json_schema())


@pytest.mark.parametrize(("code", "shown"), examples("python"))
def test_python_gives_what_the_docs_show(code, shown, watched_shop, monkeypatch, capsys):
    monkeypatch.chdir(watched_shop.data.parent)
    names = {"__name__": "example"}
    exec(code, names)
    assert capsys.readouterr().out == shown
    if "defs" in names:
        type(names["defs"]).validate_loadable(names["defs"])
    else:
        assert shown or "assert " in code, "show its output in a `text` block, or assert it"


@pytest.mark.parametrize(("code", "shown"), examples("sql"))
def test_sql_gives_what_the_docs_show(code, shown, watched_shop):
    with duckdb.connect(watched_shop.settings.published, read_only=True) as db:
        assert as_table(db.execute(code)) == shown
    assert shown, "show its rows in a `text` block"


@pytest.mark.parametrize("code", [block for block in blocks("sh") if commands_in(*block.values)])
def test_commands_and_their_options_exist(code):
    for words in commands_in(code):
        command = main
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        options = {name for parameter in command.params for name in parameter.opts}
        assert {word for word in words if word.startswith("-")} <= options


def test_the_notebook_s_cell_sees_new_data_when_it_is_run_again(project, monkeypatch, capsys):
    monkeypatch.chdir(project.data.parent)
    warehouse, names, connections = Warehouse(project.settings), {}, []
    for number, records in enumerate(["A", "AB"], 1):
        warehouse.commit(visit(number, records))
        warehouse.publish()
        exec(code_in(ROOT / "docs" / "sql.md", "python")[0], names)
        connections.append(names["db"])  # as a notebook keeps its outputs
    assert capsys.readouterr().out == "[(1,)]\n[(2,)]\n"


def test_the_readme_leads_from_an_address_to_an_alert(project, webhook, monkeypatch):
    monkeypatch.setenv("ALERT_URL", webhook.address)
    add, first_run, later_run = commands_in(code_in(ROOT / "README.md", "sh")[2])
    shop = Shop()
    with serve(shop) as origin:
        project.cli(*(word.replace("https://shop.example", origin) for word in add))
        project.cli(*first_run)
        shop.products["Steel Kettle"].put_on_sale("19.90")
        project.cli(*later_run)
    [alert] = webhook.bodies
    assert all(part in alert for part in ("Steel Kettle", "24.90", "19.90"))


def test_the_readme_leads_from_an_address_to_a_table(project):
    add, run = commands_in(code_in(ROOT / "README.md", "sh")[1])
    shop = Shop()
    with serve(shop) as origin:
        project.cli(*(word.replace("https://shop.example", origin) for word in add), "--delay", 0)
        project.cli(*run)
    assert sorted(record["name"] for record in project.records()) == sorted(shop.products)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_shipped_example_runs_offline(project):
    shutil.copytree(ROOT / "data" / "sources", project.settings.sources, dirs_exist_ok=True)
    assert "not extracted" not in project.cli("run", "books").stderr
    books = {record["title"]: record for record in project.records()}
    assert len(books) == 7
    assert books["Frankenstein"] == {
        "isbn": "9780000000033",
        "title": "Frankenstein",
        "author": "Mary Shelley",
        "price": "5.99",
        "price_currency": "GBP",
        "in_stock": True,
        "tags": ["gothic"],
    }


def test_the_generated_reference_and_schema_are_current():
    script = runpy.run_path(ROOT / "scripts" / "generate_reference.py")
    for path, text in script["generated_files"]().items():
        assert path.read_text(encoding="utf-8") == text, "run scripts/generate_reference.py"
