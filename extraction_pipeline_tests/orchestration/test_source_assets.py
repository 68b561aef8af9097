"""A visit from the source's own asset, the user's own definitions, and one code location."""

import dagster as dg
import pytest

from extraction_pipeline.orchestration import build_definitions
from extraction_pipeline.orchestration.factory import standalone_definitions
from extraction_pipeline.orchestration.partitions import today
from extraction_pipeline.orchestration.runner import QUIET
from extraction_pipeline.orchestration.supervision import CODE_LOCATION, locate_earlier_runs
from extraction_pipeline_tests.fetching.sites import Answer
from extraction_pipeline_tests.orchestration.runs import (
    click,
    facts,
    failing,
    failures,
    materialize,
)
from extraction_pipeline_tests.projects import listing
from extraction_pipeline_tests.test_manual import ROOT, code_in

OWN_ASSET = "import dagster as dg\ndefs = dg.Definitions(assets=[dg.AssetSpec('mine')])\n"


def documented_definitions():
    blocks = code_in(ROOT / "docs/dagster.md", "python")
    return next(code for code in blocks if "def cheapest" in code)


@pytest.fixture
def two_sources(declared, shop):
    shop.pages["/other"] = listing(cedar=5)
    declared.declare_listing(f"{shop.url}/other", name="other")
    return declared


def test_a_source_s_asset_visits_that_source_alone(two_sources, shop, instance):
    result = click(two_sources, instance, "latest/shop")
    shown = facts(result, "table_shop")
    assert shown["dagster/row_count"] == 2
    assert instance.get_run_by_id(shown["visit"]).tags["dagster/partition"] == f"{today()}|shop"
    assert "/other" not in shop.paths
    assert failing(instance) == set()


def test_a_source_s_asset_fails_with_its_visit(declared, shop, instance):
    shop.pages["/"] = Answer("Down", 500)
    assert shop.url in failures(click(declared, instance, "latest/shop"))["table_shop"]
    assert failing(instance) == {"complete", "fresh", "fields_extracted"}


def test_a_backfill_s_run_of_the_table_fetches_nothing(declared, shop, instance):
    materialize(declared)
    fetched = len(shop.requests)
    result = click(declared, instance, "latest/shop", tags={"dagster/backfill": "abc"})
    assert "made no visit" in facts(result, "table_shop")["status"]
    assert len(shop.requests) == fetched


def test_materializing_all_leaves_other_sources_as_they_are(two_sources, shop, instance):
    materialize(two_sources, source="other")
    for page, faults in ((shop.pages["/"], set()), (Answer("Down", 500), {"complete"})):
        shop.pages["/"] = page
        click(two_sources, instance, partition_key=f"{today()}|shop")
        assert failing(instance) == faults
        assert failing(instance, "latest/other") == set()
    assert shop.paths.count("/other") == 1


def test_the_manual_s_asset_is_served_and_runs_after_the_visit(declared, instance, monkeypatch):
    monkeypatch.setenv("EXTRACTION_DATA", str(declared.data))
    monkeypatch.chdir(declared.data.parent)
    (declared.data / "definitions.py").write_text(documented_definitions())
    job = standalone_definitions(declared.settings).resolve_implicit_global_asset_job_def()
    result = job.execute_in_process(QUIET, instance, partition_key=f"{today()}|shop")
    assert facts(result, "cheapest_kettle")["price"] == 10


@pytest.mark.parametrize(
    ("code", "said"),
    [
        (OWN_ASSET, None),
        ("import dagster\n\nimport missing\n", "definitions.py:3: ModuleNotFoundError"),
        ("def broken(:\n", "line 1"),
        ("assets = []\n", "must set `defs"),
        (OWN_ASSET.replace("mine", "pages"), "pages"),
    ],
)
def test_a_mistake_in_the_user_s_definitions_stops_no_source(declared, code, said):
    (declared.data / "definitions.py").write_text(code)
    definitions = standalone_definitions(declared.settings)
    specs = {spec.key.to_user_string(): spec for spec in definitions.resolve_all_asset_specs()}
    assert definitions.resolve_schedule_def("visit_shop")
    assert said in specs["your_definitions"].description if said else "mine" in specs


def test_with_no_source_an_asset_points_to_add(project):
    hint = build_definitions(project.data).resolve_asset_graph().get(dg.AssetKey("add_a_source"))
    assert "extraction-pipeline add URL" in hint.description


def test_the_runs_of_commands_and_of_earlier_releases_name_the_location(declared, instance):
    def locations():
        origins = [run.remote_job_origin for run in instance.get_runs()]
        return [origin and origin.location_name for origin in origins]

    materialize(declared)
    declared.cli("run")
    assert locations() == [CODE_LOCATION, None]
    locate_earlier_runs(instance)
    assert locations() == [CODE_LOCATION] * 2
    assert all(run.is_success for run in instance.get_runs())


def job_of_own_project(data):
    """Its executor is Dagster's default, which gives each step a process."""
    theirs = dg.Definitions(jobs=[dg.define_asset_job("mine", selection="eu/latest/shop")])
    ours = build_definitions(data, key_prefix="eu")
    return dg.Definitions.merge(ours, theirs).resolve_job_def("mine")


def test_a_source_s_asset_visits_under_a_prefix_and_another_executor(declared, instance):
    job = dg.build_reconstructable_job(
        __name__,
        "job_of_own_project",
        (str(declared.data),),
        reconstructor_working_directory=str(ROOT),  # a wheel does not have the tests
    )
    assert dg.execute_job(job, instance, run_config=QUIET).success
    assert instance.get_runs()[0].job_name == "eu_visit_source"
    assert failing(instance, "eu/latest/shop") == set()
