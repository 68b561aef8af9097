"""`latest/<source>`, and a user's asset that depends on it."""

import dagster as dg
import pytest

from extraction_pipeline.orchestration import build_definitions
from extraction_pipeline_tests.fetching.sites import Answer
from extraction_pipeline_tests.orchestration.runs import (
    checks,
    failed_checks,
    failing,
    materialize,
    tick,
)
from extraction_pipeline_tests.projects import CARD_FIELDS, listing
from extraction_pipeline_tests.test_manual import ROOT, code_in

SHOP = dg.AssetKey(["latest", "shop"])


def materializations(instance):
    records = instance.fetch_materializations(SHOP, limit=99, ascending=True).records
    return [record.asset_materialization for record in records]


def versions(instance):
    return [each.tags["dagster/data_version"] for each in materializations(instance)]


def test_a_table_shows_its_columns_its_size_and_a_preview(project, shop, instance):
    shop.pages["/"] = listing(**{f"kettle{n}": 10 + n for n in range(12)})
    fields = CARD_FIELDS | {"name": {"css": ".name", "description": "As the shop calls it"}}
    project.declare_listing(f"{shop.url}/", fields=fields, schedule="daily")
    spec = build_definitions(project.data).resolve_asset_graph().get(SHOP)
    assert spec.kinds == {"duckdb"}
    assert "shop.yaml" in spec.description
    assert spec.parent_keys == {dg.AssetKey("record_changes")}

    result = materialize(project)
    [metadata] = [each.metadata for each in materializations(instance)]
    columns = metadata["dagster/column_schema"].schema.columns
    described = project.sql("SELECT column_name, column_type FROM (DESCRIBE latest.shop)")
    assert [(column.name, column.type) for column in columns] == described
    assert columns[0].description == "As the shop calls it"
    assert metadata["dagster/row_count"].value == 12
    assert metadata["visit"].run_id == result.run_id
    prices = dict(project.sql("SELECT name, price::VARCHAR FROM latest.shop"))
    preview = {row.data["name"]: row.data["price"] for row in metadata["preview"].records}
    assert len(preview) == 10
    assert preview.items() <= prices.items()


@pytest.mark.parametrize("visit", [materialize, lambda project: project.cli("run")])
def test_the_data_version_moves_only_with_the_data(declared, shop, instance, visit):
    for page in (
        listing(alder=10, birch=20),
        listing(birch=20, alder=10, after="<p>Open on Sundays</p>"),
        listing(alder=9, birch=20),
        listing(alder=9),
    ):
        shop.pages["/"] = page
        visit(declared)
    first, same, cheaper, fewer = versions(instance)
    assert first == same
    assert len({first, cheaper, fewer}) == 3


def test_a_failed_visit_materializes_no_table(declared, shop, instance):
    shop.pages["/"] = Answer("Forbidden", 403)
    declared.cli("run", exit_code=1)
    assert not materialize(declared).success
    assert versions(instance) == []


def test_the_manual_s_asset_runs_only_when_its_source_changed(
    declared, shop, instance, monkeypatch
):
    shop.pages["/other"] = listing(cedar=5)
    declared.declare_listing(f"{shop.url}/other", name="other")
    monkeypatch.chdir(declared.data.parent)
    example = {}
    exec(
        next(
            code for code in code_in(ROOT / "docs/dagster.md", "python") if "def cheapest" in code
        ),
        example,
    )
    definitions, cursor, prices = example["defs"], None, []

    def automate():
        nonlocal cursor
        ticked = dg.evaluate_automation_conditions(definitions, instance, cursor=cursor)
        cursor, key = ticked.cursor, dg.AssetKey("cheapest_kettle")
        if ticked.get_num_requested(key):
            job = definitions.resolve_implicit_global_asset_job_def()
            ran = job.execute_in_process(instance=instance, asset_selection=[key])
            prices.append(
                ran.asset_materializations_for_node(key.path[0])[0].metadata["price"].value
            )

    automate()
    for source, path, page in (
        ("shop", "/", listing(alder=10, birch=20)),
        ("shop", "/", listing(alder=10, birch=20)),
        ("other", "/other", listing(cedar=4)),
        ("shop", "/", listing(alder=9, birch=20)),
    ):
        shop.pages[path] = page
        declared.cli("run", source)
        automate()
        automate()
    assert prices == [10, 9]


def test_a_held_change_shows_its_evidence_and_moves_the_table_once_accepted(
    declared, shop, instance
):
    materialize(declared)
    shop.pages["/"] = listing(alder=100, birch=20)
    result = materialize(declared)
    assert failed_checks(result) == {"no_held_changes"}
    [row] = checks(result)["no_held_changes"].metadata["changes"].records
    assert (row.data["old"], row.data["new"], row.data["snippet"]) == ("10.00", "100.00", "$100")
    cursor = tick(declared, instance)
    before, held = versions(instance)
    assert before == held

    declared.cli("held", "accept", "shop")
    for _ in range(2):
        cursor = tick(declared, instance, cursor)
    assert [version == before for version in versions(instance)] == [True, True, False]
    assert failing(instance) == failing(instance, "record_changes") == set()
