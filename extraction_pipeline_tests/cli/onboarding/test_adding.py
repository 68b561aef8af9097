import pytest

from extraction_pipeline.cli.demo.shop import Shop, serve
from extraction_pipeline.cli.onboarding import AddOptions
from extraction_pipeline_tests.extraction.llm.scripted_server import ScriptedServer


@pytest.fixture
def kettles():
    shop = Shop()
    with serve(shop) as origin:
        shop.url = f"{origin}/kettles"
        yield shop


def test_a_product_page_needs_only_its_address(project, kettles):
    [row] = project.rows("add", f"{kettles.url}/steel-kettle")
    assert (row["record"]["name"], row["record"]["price"]) == ("Steel Kettle", "24.90")


def test_a_listing_is_told_from_a_product_page(project, kettles):
    assert len(project.rows("add", kettles.url)) == len(kettles.products)
    assert "records: many" in (project.settings.sources / "kettles.yaml").read_text()


def test_examples_give_the_fields_and_their_types(project, kettles):
    examples = ["title=Steel Kettle", "now=£24.90", "title=Glass Kettle", "now=£39.00"]
    rows = project.rows("add", kettles.url, *(f"--example={each}" for each in examples))
    assert rows[2]["record"] == {"title": "Copper Kettle", "now": "89.00", "now_currency": "GBP"}


def test_a_sentence_lets_the_model_choose_the_fields(project, kettles, monkeypatch):
    proposal = {
        "records": "one",
        "columns": [{"name": "title", "type": "text", "description": "x"}],
    }
    with ScriptedServer(proposal, {"title": "Steel Kettle"}) as model:
        for name, value in model.environment.items():
            monkeypatch.setenv(name, value)
        [row] = project.rows("add", f"{kettles.url}/steel-kettle", "--describe", "its title")
    assert row["record"] == {"title": "Steel Kettle"}


def test_fields_that_nothing_can_read_leave_a_file_and_say_what_to_add(project, kettles):
    said = project.cli("add", kettles.url, "--fields", "colour,watts:integer", exit_code=1).stderr
    assert "example" in said
    assert "watts: integer" in (project.settings.sources / "kettles.yaml").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--example", "price"], "FIELD=VALUE"),
        (["--fields", "cost:prise"], "Did you mean `price`?"),
        (["--name", "../shop"], "use only"),
        (["--schedule", "often"], "cron"),
        (["--describe", "prices"], "EXTRACTION_MODEL"),
    ],
)
def test_bad_usage_writes_nothing(project, kettles, options, message):
    assert message in project.cli("add", kettles.url, *options, exit_code=2).stderr
    assert list(project.settings.sources.iterdir()) == []


def test_an_unreachable_page_writes_nothing(project, kettles):
    assert "404" in project.cli("add", f"{kettles.url}/none", exit_code=1).stderr
    assert list(project.settings.sources.iterdir()) == []


def test_an_existing_source_is_never_overwritten(project, kettles):
    project.cli("add", kettles.url)
    assert "--name" in project.cli("add", kettles.url, exit_code=2).stderr


def test_a_name_comes_from_the_site_and_the_page():
    assert (
        AddOptions("www.shop.example/c/Steel-Kettles.html?p=2").source_name == "shop_steel_kettles"
    )
