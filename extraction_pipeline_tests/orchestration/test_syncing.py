import dagster as dg

from extraction_pipeline.history import Warehouse
from extraction_pipeline.orchestration import WarehouseResource, build_sync_asset
from extraction_pipeline_tests.history.shop import visit
from extraction_pipeline_tests.outputs.export.conftest import Target


def test_the_asset_syncs_and_fails_with_the_database_s_reason(project, tmp_path, monkeypatch):
    Warehouse(project.settings).commit(visit(1, "AB"))
    asset = build_sync_asset("${PRICES}", ["shop"])
    resources = {"extraction_warehouse": WarehouseResource(data=str(project.data))}
    assert asset.dependency_keys == {dg.AssetKey(["latest", "shop"])}

    monkeypatch.setenv("PRICES", f"sqlite:///{tmp_path}/prices.db")
    [event] = dg.materialize([asset], resources=resources).get_asset_materialization_events()
    assert event.materialization.metadata["records written"].value == 2
    assert len(Target(f"sqlite:///{tmp_path}/prices.db").rows("shop")) == 2

    monkeypatch.setenv("PRICES", f"sqlite:///{tmp_path}/missing/prices.db")
    result = dg.materialize([asset], resources=resources, raise_on_error=False)
    [failure] = result.get_step_failure_events()
    assert "unable to open database file" in failure.step_failure_data.user_failure_data.description
