"""The examples in the README and under docs/ work as written."""

import json
import re
import shlex
import shutil
from pathlib import Path

import duckdb
import jsonschema
import pytest
import yaml

from extraction_pipeline.cli import main
from extraction_pipeline.demo.shop import Shop, serve
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import json_schema, load_source
from extraction_pipeline.sources.comparison_file import ComparisonFile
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


@pytest.fixture(scope="module")
def watched_shop(tmp_path_factory):
    """Two visits to a source named shop, with a sale between them."""
    project, shop = Project(tmp_path_factory.mktemp("manual") / "data"), Shop()
    with serve(shop) as origin:
        fields = {
            "name": {"css": ".name"},
            "price": {"type": "price", "css": ".price"},
            "in_stock": {"type": "boolean", "css": ".stock"},
            "url": {"type": "url", "css": "h2 a"},
        }
        project.declare_listing(f"{origin}/kettles", fields=fields, key=["url"])
        project.cli("run")
        shop.products["Steel Kettle"].put_on_sale("19.90")
        project.cli("run")
    return project


@pytest.mark.parametrize("code", blocks("yaml"))
def test_a_source_file_loads_and_fits_the_editor_s_schema(code, tmp_path):
    if code.startswith("# compare.yaml"):
        (tmp_path / "compare.yaml").write_text(code, encoding="utf-8")
        assert ComparisonFile(Settings(tmp_path)).options.same
        return
    (tmp_path / "example.yaml").write_text(code, encoding="utf-8")
    assert load_source(tmp_path / "example.yaml").table.fields
    jsonschema.validate(yaml.safe_load(code), json_schema())


@pytest.mark.parametrize("code", blocks("python"))
def test_python_runs(code, watched_shop, monkeypatch):
    monkeypatch.chdir(watched_shop.data.parent)
    exec(code, {"__name__": "example"})


@pytest.mark.parametrize("code", blocks("sql"))
def test_sql_runs(code, watched_shop, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with duckdb.connect(watched_shop.settings.published, read_only=True) as db:
        db.execute(code)


@pytest.mark.parametrize("code", [block for block in blocks("sh") if commands_in(*block.values)])
def test_commands_and_their_options_exist(code):
    for words in commands_in(code):
        command = main
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        options = {name for parameter in command.params for name in parameter.opts}
        assert {word for word in words if word.startswith("-")} <= options


def test_the_readme_leads_from_an_address_to_an_alert(project, webhook, monkeypatch):
    monkeypatch.setenv("ALERT_URL", webhook.address)
    add, first_run, later_run = commands_in(code_in(ROOT / "README.md", "sh")[1])
    shop = Shop()
    with serve(shop) as origin:
        project.cli(*(word.replace("https://shop.example", origin) for word in add))
        project.cli(*first_run)
        shop.products["Steel Kettle"].put_on_sale("19.90")
        project.cli(*later_run)
    [alert] = webhook.bodies
    assert all(part in alert for part in ("Steel Kettle", "24.90", "19.90"))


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


def test_the_shipped_schema_is_current():
    shipped = json.loads((ROOT / "data" / "sources" / "source.schema.json").read_text())
    assert shipped == json_schema(), "extraction-pipeline schema > data/sources/source.schema.json"
