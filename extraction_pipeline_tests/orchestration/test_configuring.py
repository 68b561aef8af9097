"""Run config, resources, key prefixes and the Component."""

import importlib
from datetime import timedelta

import dagster as dg
import pytest

from extraction_pipeline.orchestration import (
    ArchiveResource,
    ModelResource,
    WarehouseResource,
    build_definitions,
)
from extraction_pipeline.orchestration.partitions import today
from extraction_pipeline_tests.extraction.llm.scripted_server import Say, ScriptedServer
from extraction_pipeline_tests.fetching.sites import Answer
from extraction_pipeline_tests.orchestration.runs import facts, failed_checks, failures, materialize
from extraction_pipeline_tests.projects import CARD_FIELDS, Project, listing, page, product
from extraction_pipeline_tests.test_manual import ROOT, code_in


def test_fetch_again_downloads_what_the_site_calls_unchanged(declared, shop):
    prices = {"alder": 10, "birch": 20}

    def careless(request):
        unchanged = "If-None-Match" in request.headers
        return Answer("", 304) if unchanged else Answer(listing(**prices), 200, {"ETag": '"1"'})

    shop.pages["/"] = careless
    materialize(declared)
    prices["alder"] = 9
    assert facts(materialize(declared), "record_changes")["changed"] == 0
    assert (
        facts(materialize(declared, config={"fetch_again": True}), "record_changes")["changed"] == 1
    )


def test_extract_again_reads_the_archive_and_fetches_nothing(declared, shop):
    materialize(declared)
    fetched = len(shop.requests)
    declared.declare_listing(
        f"{shop.url}/", fields=CARD_FIELDS | {"url": {"type": "url", "css": "a"}}
    )
    assert materialize(declared, config={"extract_again": True}).success
    assert declared.records()[0]["url"] == f"{shop.url}/item/alder"
    assert len(shop.requests) == fetched


def test_max_pages_stops_early_and_removes_nothing(project, shop):
    shop.pages |= {f"/{n}": product(f"Kettle {n}", 10 + n) for n in range(5)}
    project.declare(urls=[f"{shop.url}/{n}" for n in range(5)], fields=CARD_FIELDS)
    materialize(project)
    limited = materialize(project, config={"max_pages": 2})
    assert facts(limited, "pages")["pages"] == 2
    assert failed_checks(limited) == {"complete"}
    assert len(project.records()) == 5
    assert facts(materialize(project), "pages")["pages"] == 5


def test_run_config_that_cannot_be_met_says_why(declared, shop):
    both = materialize(declared, config={"fetch_again": True, "extract_again": True})
    assert "not both" in failures(both)["extraction_context"]
    past = materialize(declared, today() - timedelta(days=1), config={"fetch_again": True})
    assert "today's partition" in failures(past)["extraction_context"]
    assert (
        "max_pages"
        in failures(materialize(declared, config={"max_pages": 0}))["extraction_context"]
    )
    assert shop.requests == []


def test_a_model_resource_shows_calls_tokens_and_cost_but_not_its_key(project, shop, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "opensesame")
    monkeypatch.setenv("EXTRACTION_MODEL_PRICES", "2/0")
    shop.pages["/"] = page("<h1>Steel Kettle</h1><p>It is forged in Sheffield, and boils fast.</p>")
    project.declare(urls=[f"{shop.url}/"], fields={"town": {"description": "Where it is made"}})
    with ScriptedServer(Say({"town": "Sheffield"}, input_tokens=1000)) as server:
        model = ModelResource(name="openai/scripted", url=server.url, api_key=dg.EnvVar("SHOP_KEY"))
        result = materialize(project, resources={"model": model})
    assert project.records() == [{"town": "Sheffield"}]
    shown, calls = facts(result, "llm_records"), len(server.requests)
    assert (shown["model calls"], shown["input tokens"]) == (calls, 1000 * calls)
    assert shown["output tokens"] > 0
    assert shown["cost in US dollars"] == pytest.approx(0.002 * calls)
    assert "forged in Sheffield" in facts(result, "page_markdown")["sample"]
    stored = [path for path in project.data.rglob("*") if path.is_file()]
    assert not any(b"opensesame" in path.read_bytes() for path in stored)


def test_an_endpoint_from_the_environment_is_configured_by_name(declared, monkeypatch):
    monkeypatch.setenv("EXTRACTION_BROWSER", "ws://127.0.0.1:9/?token=opensesame")
    job = build_definitions(declared.data).resolve_job_def("visit_source")
    shown = dg.serialize_value(job.get_job_snapshot())
    assert "EXTRACTION_BROWSER" in shown
    assert "opensesame" not in shown


@pytest.mark.parametrize(
    ("resources", "said"),
    [
        ({"model": ModelResource(name="openai/x", api_key="opensesame")}, "Name a variable"),
        ({"archive": "s3://bucket"}, "must be a"),
        ({"warehouse": WarehouseResource(data="other")}, "not both"),
    ],
)
def test_a_wrong_resource_is_refused(project, resources, said):
    with pytest.raises(dg.DagsterInvalidDefinitionError, match=said):
        build_definitions(project.data, resources=resources)


def test_two_pipelines_share_a_code_location(declared, shop, instance, tmp_path):
    other = Project(tmp_path / "other")
    shop.pages["/other"] = listing(cedar=5)
    other.declare_listing(f"{shop.url}/other", schedule="daily")
    resources = {
        "warehouse": WarehouseResource(data=str(other.data)),
        "archive": ArchiveResource(url=str(tmp_path / "pages")),
        "mine": "my own",
    }
    definitions = dg.Definitions.merge(
        build_definitions(declared.data),
        build_definitions(key_prefix=["eu", "shops"], group_name="rivals", resources=resources),
    )
    dg.Definitions.validate_loadable(definitions)
    assert [each.name for each in definitions.schedules] == ["visit_shop", "eu_shops_visit_shop"]
    assert definitions.resources["mine"] == "my own"
    for job in ("visit_source", "eu_shops_visit_source"):
        definitions.resolve_job_def(job).execute_in_process(
            partition_key=f"{today()}|shop", instance=instance
        )
    graph = definitions.resolve_asset_graph()
    for path, group, rows in (
        ("latest/shop", "extraction", 2),
        ("eu/shops/latest/shop", "rivals", 1),
    ):
        key = dg.AssetKey.from_user_string(path)
        event = instance.get_latest_materialization_event(key).asset_materialization
        assert (graph.get(key).group_name, event.metadata["dagster/row_count"].value) == (
            group,
            rows,
        )
    assert (tmp_path / "pages" / "visits").exists()
    assert not (other.data / "archive").exists()


def test_the_manual_s_defs_yaml_adds_the_pipeline(shop, tmp_path, monkeypatch):
    root = tmp_path / "team"
    project = Project(root / "data" / "shops")
    shop.pages["/"] = listing(alder=10, birch=20)
    project.declare_listing(f"{shop.url}/")
    folder = root / "team_project" / "defs" / "shops"
    folder.mkdir(parents=True)
    [documented] = [c for c in code_in(ROOT / "docs/dagster.md", "yml") if c.startswith("type:")]
    (folder.parent / "__init__.py").touch()
    monkeypatch.syspath_prepend(root)
    monkeypatch.setenv("SHOPS_MODEL_KEY", "opensesame")
    with ScriptedServer({"records": []}) as server:
        (folder / "defs.yaml").write_text(
            documented.replace("llm: {", f"llm: {{url: '{server.url}', ")
        )
        definitions = dg.load_defs(importlib.import_module("team_project.defs"), project_root=root)
        assert (
            definitions.resources["shops_extraction_model"].api_key.env_var_name
            == "SHOPS_MODEL_KEY"
        )
        job = definitions.resolve_job_def("shops_visit_source")
        result = job.execute_in_process(partition_key=f"{today()}|shop")
    keys = [event.asset_key.to_user_string() for event in result.get_asset_materialization_events()]
    assert keys[-1] == "shops/latest/shop"
    assert len(project.records()) == 2


def test_an_archive_can_be_a_file_url(declared, tmp_path, monkeypatch):
    folder = tmp_path / "kept pages"
    monkeypatch.setenv("EXTRACTION_ARCHIVE", folder.as_uri())
    assert len(declared.visit()) == 2
    assert (folder / "visits" / "shop").exists()
    declared.cli("verify")
    declared.cli("backup", tmp_path / "backup")
    declared.cli("prune", "--keep-days", 0)


@pytest.mark.parametrize("command", ["run", "worker", "ui"])
@pytest.mark.parametrize(
    ("broker", "said"),
    [("rediss://:opensesame@127.0.0.1:9/0", "ssl_cert_reqs=required"), ("queue:6379", "Redis URL")],
)
def test_a_broker_that_cannot_be_used_is_refused(declared, monkeypatch, command, broker, said):
    monkeypatch.setenv("EXTRACTION_BROKER", broker)
    error = declared.cli(command, exit_code=2).stderr
    assert said in error
    assert "opensesame" not in error
