"""Dagster's history grows with changes, and `prune` deletes its old runs."""

import sqlite3
from contextlib import closing
from datetime import timedelta

import dagster as dg

from extraction_pipeline.orchestration import build_definitions, run_history
from extraction_pipeline.orchestration.partitions import today
from extraction_pipeline.orchestration.runner import QUIET
from extraction_pipeline_tests.fetching.sites import Answer
from extraction_pipeline_tests.orchestration.runs import failing, materialize
from extraction_pipeline_tests.projects import listing


def used_bytes(project):
    total = 0
    for name in ("event_log.db", "runs.db"):
        with closing(sqlite3.connect(project.data / "dagster" / "databases" / name)) as db:
            sizes = ("page_size", "page_count", "freelist_count")
            size, pages, free = (db.execute(f"PRAGMA {each}").fetchone()[0] for each in sizes)
        total += size * (pages - free)
    return total


def are_whole(instance):
    starts, runs = dg.DagsterEventType.STEP_START, instance.get_runs()[::-1]
    return [bool(instance.all_logs(run.run_id, of_type=starts)) for run in runs]


def table_versions(instance):
    records = instance.fetch_materializations(dg.AssetKey(["latest", "shop"]), limit=99).records
    return [each.asset_materialization.tags["dagster/data_version"] for each in records[::-1]]


def test_an_unchanged_visit_adds_little(declared, shop, instance):
    for _ in range(4):
        declared.cli("run")
    before = used_bytes(declared)
    for _ in range(6):
        declared.cli("run")
    assert (used_bytes(declared) - before) / 6 < 15_000

    shop.pages["/"] = listing(alder=11, birch=20)
    for _ in range(4):
        declared.cli("run")
    assert are_whole(instance) == [True, *[False] * 9, True, False, True, True]
    assert all(run.is_success for run in instance.get_runs())
    old, new = dict.fromkeys(table_versions(instance))
    assert table_versions(instance) == [old, new, new, new]
    assert failing(instance) == set()


def test_scheduled_visits_are_shortened_too(declared, instance):
    job = build_definitions(declared.data).resolve_job_def("scheduled_visit_shop")
    for _ in range(4):
        job.execute_in_process(partition_key=f"{today()}|shop", instance=instance, run_config=QUIET)
    assert are_whole(instance) == [True, False, True, True]
    assert len(table_versions(instance)) == 3
    assert failing(instance) == set()


def test_a_day_s_last_visit_still_fills_its_partition(declared, instance):
    yesterday = today() - timedelta(days=1)
    job = build_definitions(declared.data).resolve_job_def("visit_source")
    materialize(declared)
    options = {"instance": instance, "run_config": QUIET, "tags": {"extraction/mode": "visit"}}
    job.execute_in_process(partition_key=f"{yesterday}|shop", **options)
    materialize(declared)
    materialize(declared)
    assert are_whole(instance) == [True, False, True, True]
    for asset in ("pages", "record_changes"):
        wanted = dg.AssetRecordsFilter(dg.AssetKey(asset), asset_partitions=[f"{yesterday}|shop"])
        assert instance.fetch_materializations(wanted, limit=1).records
    assert failing(instance, "record_changes", f"{yesterday}|shop") == set()
    [record] = instance.fetch_materializations(wanted, limit=1).records
    assert record.asset_materialization.metadata["dagster/partition_row_count"].value == 2


def test_a_shortened_run_still_clears_its_day_s_failure(declared, shop, instance):
    partition = f"{today() - timedelta(days=1)}|shop"
    job = build_definitions(declared.data).resolve_job_def("visit_source")
    options = {"instance": instance, "run_config": QUIET, "tags": {"extraction/mode": "visit"}}
    materialize(declared)
    page, shop.pages["/"] = shop.pages["/"], Answer("Forbidden", 403)
    job.execute_in_process(partition_key=partition, raise_on_error=False, **options)
    assert "complete" in failing(instance, "record_changes", partition)
    shop.pages["/"] = page
    job.execute_in_process(partition_key=partition, **options)
    materialize(declared)
    materialize(declared)
    assert are_whole(instance) == [True, True, False, True, True]
    assert failing(instance, "record_changes", partition) == set()


def test_prune_deletes_old_runs_and_keeps_each_source_s_newest(declared, shop, instance):
    declared.declare_listing(f"{shop.url}/", name="other")
    for price in (11, 12, 13):
        shop.pages["/"] = listing(alder=price, birch=20)
        declared.cli("run")
    assert "Dagster" not in declared.cli("prune", "--keep-days", 0).stderr
    settings, tomorrow = declared.settings, today() + timedelta(days=1)
    file = declared.data / "dagster" / "databases" / "event_log.db"
    before = used_bytes(declared)
    assert run_history.prune_runs(settings, [], tomorrow, dry_run=True) == 4
    assert run_history.prune_runs(settings, ["other"], tomorrow, dry_run=False) == 2
    assert len(instance.get_runs()) == 4
    assert run_history.prune_runs(settings, [], tomorrow, dry_run=False) == 2
    assert len(instance.get_runs()) == 2
    assert file.stat().st_size < before / 2
    assert len(table_versions(instance)) == 1
    assert failing(instance) == set()
    declared.cli("run")
