import os
import subprocess
import sys
import zlib
from datetime import timedelta

import dagster as dg

from extraction_pipeline.orchestration import build_definitions
from extraction_pipeline.orchestration.assets.checks import CHECKS
from extraction_pipeline.orchestration.assets.metadata import as_metadata
from extraction_pipeline.orchestration.factory import standalone_definitions
from extraction_pipeline.orchestration.instance import open_instance
from extraction_pipeline.orchestration.partitions import today
from extraction_pipeline_tests.orchestration.runs import checks, facts, failed_checks, materialize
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


def test_definitions_load_beside_a_broken_source_and_with_no_source(declared, tmp_path):
    (declared.settings.sources / "broken.yaml").write_text("urls: [")
    declared.declare_listing("a.html", name="my-shop.uk", schedule="daily")
    definitions = standalone_definitions(declared.settings)
    dg.Definitions.validate_loadable(definitions)
    tables = ["latest/my-shop.uk", "latest/shop", "latest/broken"]
    assert [asset.key.to_user_string() for asset in definitions.assets] == ASSETS + tables
    names = [schedule.name for schedule in definitions.schedules]
    assert names == [
        f"visit_my_shop_uk_{zlib.crc32(b'my-shop.uk'):08x}",
        "visit_shop",
        "visit_broken",
    ]
    dg.Definitions.validate_loadable(build_definitions(tmp_path / "empty"))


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
    assert len(checks(result)) == len(CHECKS)
    assert failed_checks(result) == set()
    assert declared.sql("SELECT count(*) FROM snapshots") == [(2,)]


def test_a_field_with_no_safe_repair_fails_its_check(declared, shop):
    materialize(declared)
    shop.pages["/"] = listing(alder=1, birch=2).replace(
        '<span class="price">', "<i>$7</i> <i>$8</i> <i>"
    )
    result = materialize(declared)
    assert failed_checks(result) == {"fields_extracted"}
    assert declared.records()[0]["price"] == "10.00"


def test_a_past_partition_never_fetches_a_live_page(declared, shop):
    result = materialize(declared, today() - timedelta(days=1))
    assert facts(result, "record_changes") == {"status": "no visit was archived on this day"}
    assert result.success
    assert shop.requests == []


def test_text_of_several_lines_is_shown_as_code():
    shown = as_metadata({"sample": "Kettles\n```\n![x](http://x.example)"})["sample"]
    fence, *inside, closing = shown.md_str.splitlines()
    assert fence == closing
    assert set(fence) == {"`"}
    assert not any(fence in line for line in inside)


def test_each_check_is_tied_to_its_partition_s_materialization(declared, instance):
    result = materialize(declared)
    [record] = instance.fetch_materializations(dg.AssetKey("record_changes"), limit=9).records
    for each in checks(result).values():
        assert each.partition == f"{today()}|shop"
        assert each.target_materialization_data.storage_id == record.storage_id


def test_a_long_list_of_changes_says_how_to_see_the_rest(declared, shop):
    assert "changes shown" not in facts(materialize(declared), "record_changes")
    shop.pages["/"] = listing(alder=10, birch=20, **{f"kettle{n}": 30 + n for n in range(70)})
    shown = facts(materialize(declared), "record_changes")
    count, _, command = shown["changes shown"].partition(". For all: extraction-pipeline ")
    assert count == "50 of 70"
    assert len(shown["changes"].records) == 50
    assert len(declared.rows(*command.split())) == 70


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
    with open_instance(declared.settings):
        pass
    place = {"EXTRACTION_DATA": str(declared.data), "DAGSTER_HOME": str(declared.data / "dagster")}
    subprocess.run(command, env=os.environ | place, cwd=tmp_path, check=True, capture_output=True)
    assert len(declared.records()) == 2
