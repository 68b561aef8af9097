import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import dagster as dg
import pytest

from extraction_pipeline.orchestration import build_definitions
from extraction_pipeline.orchestration.factory import standalone_definitions
from extraction_pipeline.orchestration.instance import open_instance
from extraction_pipeline.orchestration.partitions import today
from extraction_pipeline_tests.fetching.sites import Answer
from extraction_pipeline_tests.projects import listing

ASSETS = [
    "extraction_context",
    "pages",
    "selector_records",
    "page_markdown",
    "llm_records",
    "sanitized_records",
    "record_changes",
]


@pytest.fixture
def declared(project, shop):
    shop.pages["/"] = listing(alder=10, birch=20)
    project.declare_listing(f"{shop.url}/", schedule="0 */6 * * *")
    return project


def materialize(project, day=None, **options):
    job = build_definitions(project.data).resolve_job_def("visit_source")
    with open_instance(project.settings) as instance:
        return job.execute_in_process(
            partition_key=f"{day or today()}|shop",
            instance=instance,
            raise_on_error=False,
            **options,
        )


def failed_checks(result):
    return {each.check_name for each in result.get_asset_check_evaluations() if not each.passed}


def test_definitions_load_beside_a_broken_source_and_with_no_source(declared, tmp_path):
    (declared.settings.sources / "broken.yaml").write_text("urls: [")
    declared.declare_listing("a.html", name="my-shop.uk", schedule="daily")
    definitions = standalone_definitions(declared.settings)
    dg.Definitions.validate_loadable(definitions)
    assert [asset.key.to_user_string() for asset in definitions.assets] == ASSETS
    assert len(definitions.schedules) == 2
    dg.Definitions.validate_loadable(build_definitions(tmp_path / "empty"))


def test_a_tick_asks_for_its_day_s_partition(declared):
    definitions = build_definitions(declared.data)
    context = dg.build_schedule_context(
        scheduled_execution_time=datetime.now(UTC), repository_def=definitions.get_repository_def()
    )
    [request] = definitions.resolve_schedule_def("visit_shop").evaluate_tick(context).run_requests
    assert request.partition_key == f"{today()}|shop"


def test_a_materialization_shows_its_changes_and_passes_its_checks(declared, shop):
    materialize(declared)
    shop.pages["/"] = listing(alder=9, birch=20)
    result = materialize(declared)
    [change] = (
        result.asset_materializations_for_node("record_changes")[0].metadata["changes"].records
    )
    assert change.data == {
        "key": "alder",
        "kind": "changed",
        "field": "price",
        "old": "10.00",
        "new": "9.00",
    }
    assert len(result.get_asset_check_evaluations()) == 5
    assert failed_checks(result) == set()
    assert declared.sql("SELECT count(*) FROM snapshots") == [(2,)]


def test_a_failed_visit_fails_the_run_and_its_checks(declared, shop):
    shop.pages["/"] = Answer("Forbidden", 403)
    result = materialize(declared)
    assert not result.success
    assert failed_checks(result) == {"fresh", "complete"}


def test_a_field_with_no_safe_repair_fails_its_check(declared, shop):
    materialize(declared)
    shop.pages["/"] = listing(alder=1, birch=2).replace(
        '<span class="price">', "<i>$7</i> <i>$8</i> <i>"
    )
    result = materialize(declared)
    assert failed_checks(result) == {"fields_extracted"}
    assert declared.records()[0]["price"] == "10.00"


def test_a_past_partition_never_fetches_a_live_page(declared, shop):
    assert materialize(declared, today() - timedelta(days=1)).success
    assert shop.requests == []


def test_one_asset_can_be_materialized_from_an_earlier_run(declared):
    materialize(declared)
    assert materialize(declared, asset_selection=[dg.AssetKey("record_changes")]).success
    assert declared.sql("SELECT count(*) FROM snapshots") == [(1,)]


def test_page_markdown_is_shown_as_code(declared, shop):
    shop.pages["/"] = listing(alder=10, birch=20, after="<pre>```\n![x](http://x.example)</pre>")
    result = materialize(declared)
    sample = result.asset_materializations_for_node("page_markdown")[0].metadata["sample"].md_str
    fence, *inside, closing = sample.splitlines()
    assert fence == closing
    assert set(fence) == {"`"}
    assert not any(fence in line for line in inside)


def test_a_user_s_asset_runs_downstream_of_ours(declared):
    ours = build_definitions(declared.data)
    partitions = ours.resolve_assets_def("record_changes").partitions_def

    @dg.asset(deps=["record_changes"], partitions_def=partitions)
    def total():
        return declared.sql("SELECT sum(price) FROM latest.shop")[0][0]

    merged = dg.Definitions.merge(ours, dg.Definitions(assets=[total]))
    job = merged.resolve_implicit_global_asset_job_def()
    assert job.execute_in_process(partition_key=f"{today()}|shop").output_for_node("total") == 30


def test_dagster_s_own_command_materializes_a_partition(declared, tmp_path):
    command = [sys.executable, "-m", "dagster", "asset", "materialize", "--select", "*"]
    command += ["-m", "extraction_pipeline.orchestration.definitions"]
    command += ["--partition", f"{today()}|shop"]
    open_instance(declared.settings).dispose()
    place = {"EXTRACTION_DATA": str(declared.data), "DAGSTER_HOME": str(declared.data / "dagster")}
    subprocess.run(command, env=os.environ | place, cwd=tmp_path, check=True, capture_output=True)
    assert len(declared.records()) == 2


def test_a_moved_data_folder_keeps_its_runs(declared, tmp_path):
    subprocess.run([*declared.command, "run"], check=True)
    moved = Path(declared.data).rename(tmp_path / "moved")
    with open_instance(type(declared.settings)(moved)) as instance:
        assert len(instance.get_runs()) == 1
    assert not declared.data.exists()
