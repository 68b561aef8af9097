"""When something goes wrong, Dagster shows the real cause, once, and a second try can mend it."""

import os
import signal
import subprocess
import threading
from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest

from extraction_pipeline.fetching import find_browser, launching
from extraction_pipeline.orchestration import BrowserResource, build_definitions
from extraction_pipeline.orchestration import checks as checks_module
from extraction_pipeline.orchestration.checks import CHECKS
from extraction_pipeline.orchestration.partitions import today
from extraction_pipeline.orchestration.runner import QUIET
from extraction_pipeline.settings import Settings
from extraction_pipeline_tests.fetching.sites import Answer
from extraction_pipeline_tests.orchestration import runs
from extraction_pipeline_tests.orchestration.runs import (
    checks,
    facts,
    failed_checks,
    failures,
    materialize,
    tick,
)
from extraction_pipeline_tests.projects import FETCH, free_port, listing, page


def retries(result):
    return sum(event.is_step_up_for_retry for event in result.all_events)


def test_a_server_that_is_down_fails_pages_with_its_address_and_the_cause(project):
    address = f"http://127.0.0.1:{free_port()}/"
    project.declare_listing(address, schedule="hourly")
    result = materialize(project)
    [(step, why)] = failures(result).items()
    assert step == "pages"
    assert address in why
    assert "connect" in why.lower()
    assert retries(result) == 0
    assert checks(result).keys() == CHECKS.keys()
    assert failed_checks(result) == {"complete"}
    assert checks(result)["complete"].metadata["why"].text == why
    assert project.sql("SELECT status, failed_pages FROM snapshots") == [("failed", 1)]


def test_re_executing_from_failure_fetches_again(declared, shop, instance):
    job = dg.build_reconstructable_job(runs.__name__, "rebuilt_job", (str(declared.data),))
    tags = job.get_definition().get_tags_for_partition_key(f"{today()}|shop", None)
    healthy, shop.pages["/"] = shop.pages["/"], Answer("Down", 500)
    failed = dg.execute_job(job, instance, run_config=QUIET, tags=tags)
    assert list(failures(failed)) == ["pages"]

    shop.pages["/"] = healthy
    options = dg.ReexecutionOptions.from_failure(failed.run_id, instance)
    again = dg.execute_job(job, instance, run_config=QUIET, tags=tags, reexecution_options=options)
    assert again.success
    assert failed_checks(again) == set()
    assert len(declared.records()) == 2


def test_a_failed_visit_leaves_the_other_checks_as_the_last_good_one_left_them(declared, shop):
    materialize(declared)
    shop.pages["/"] = listing(alder=1, birch=2).replace(
        '<span class="price">', "<i>$7</i> <i>$8</i> <i>"
    )
    good = materialize(declared)
    shop.pages["/"] = Answer("Forbidden", 403)
    failed = materialize(declared)
    assert failed_checks(failed) == failed_checks(good) | {"complete"} > {"complete"}
    targets = [
        each.target_materialization_data for r in (good, failed) for each in checks(r).values()
    ]
    assert len({target.storage_id for target in targets}) == 1


def test_a_page_with_no_records_fails_once_and_is_not_stored_twice(declared, shop):
    shop.pages["/"] = page("<h1>Kettles</h1><p>" + "We sell fine kettles, and mend them. " * 30)
    result = materialize(declared)
    assert list(failures(result)) == ["record_changes"]
    assert failed_checks(result) == {"complete"}
    again = materialize(declared, only="record_changes")
    assert "No new visit is waiting" in failures(again)["record_changes"]
    assert declared.sql("SELECT count(*) FROM snapshots") == [(1,)]


def test_record_changes_alone_says_that_no_new_visit_is_waiting(declared, shop, instance):
    assert (
        "No new visit is waiting"
        in failures(materialize(declared, only="record_changes"))["record_changes"]
    )
    materialize(declared)
    shop.pages["/"] = listing(alder=9, birch=20)
    result = materialize(declared, only="record_changes")
    assert result.success
    assert result.get_asset_materialization_events() == []
    [seen] = instance.fetch_observations(dg.AssetKey("record_changes"), limit=9).records
    assert "No new visit is waiting" in seen.asset_observation.metadata["status"].text


def test_assets_materialized_one_by_one_commit_their_visit(declared):
    stages = "extraction_context pages selector_records page_markdown llm_records sanitized_records"
    for asset in stages.split():
        assert materialize(declared, only=asset).success
    assert facts(materialize(declared, only="record_changes"), "record_changes")["added"] == 2


@pytest.mark.parametrize(
    ("file", "text", "said"),
    [
        ("broken.yaml", "urls: a.html\nshedule: daily\n", ["broken.yaml:2", "schedule"]),
        ("my shop.yaml", "urls: [\n", ["my shop.yaml:"]),
        ("läden|1.yaml", "urls: a.html\n", ["läden|1.yaml", "Rename it"]),
    ],
)
def test_a_broken_file_is_named_with_its_mend(declared, instance, file, text, said):
    (declared.settings.sources / file).write_text(text, encoding="utf-8")
    definitions = build_definitions(declared.data)
    dg.Definitions.validate_loadable(definitions)
    [spec] = [s for s in definitions.resolve_all_asset_specs() if "broken" in s.group_name]
    good, schedule = definitions.schedules
    assert good.name == "visit_shop"
    with pytest.raises(dg.Failure) as failed_tick:
        schedule.evaluate_tick(dg.build_schedule_context(instance, datetime.now(UTC)))
    results, _ = tick(declared, instance)
    check = results[f"{spec.key.to_user_string()}:file_loads"]
    assert not check.passed
    assert results["latest/shop:file_loads"].passed
    places = [spec.description, schedule.description, failed_tick.value.description]
    for shown in [*places, check.metadata["mistake"].value]:
        assert all(words in shown for words in said)


def test_fresh_fails_by_itself_and_recovers(declared, instance, monkeypatch):
    class Later(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + timedelta(hours=13)

    visit = materialize(declared)
    results, cursor = tick(declared, instance)
    assert results["latest/shop:fresh"].passed
    assert tick(declared, instance, cursor)[0] == {}

    with monkeypatch.context() as patch:
        patch.setattr(checks_module, "datetime", Later)
        results, cursor = tick(declared, instance, cursor)
        assert tick(declared, instance, cursor)[0] == {}
        assert not tick(declared, instance)[0]["latest/shop:fresh"].passed  # told anew
    assert {name for name, each in results.items() if not each.passed} == {"latest/shop:fresh"}
    of_partition = checks(visit)["fresh"]
    key = of_partition.asset_check_key
    last = instance.event_log_storage.get_asset_check_execution_history(key, limit=1)[0].evaluation
    assert not last.passed and last.partition == of_partition.partition
    assert last.target_materialization_data == of_partition.target_materialization_data

    assert tick(declared, instance, cursor)[0]["latest/shop:fresh"].passed


def test_a_source_that_never_ran_is_fresh_until_it_misses_two_visits(declared, instance):
    assert tick(declared, instance)[0]["latest/shop:fresh"].passed
    long_ago = (datetime.now(UTC) - timedelta(hours=13)).timestamp()
    os.utime(declared.settings.sources / "shop.yaml", (long_ago, long_ago))
    assert not tick(declared, instance)[0]["latest/shop:fresh"].passed


def test_a_browser_that_is_slow_to_start_once_gets_a_retry(project, shop, tmp_path, monkeypatch):
    program, tried = tmp_path / "chromium", tmp_path / "tried"
    real = find_browser(Settings.from_env())
    program.write_text(
        f'#!/bin/sh\n[ -e {tried} ] && exec {real} "$@"\ntouch {tried}\nexec sleep 4\n'
    )
    program.chmod(0o755)

    class Patience:
        def __mul__(self, unit):
            return (60 if tried.exists() else 2) * unit

    monkeypatch.setattr(launching, "START_SECONDS", Patience())
    shop.pages["/"] = listing(alder=10, birch=20)
    project.declare_listing(f"{shop.url}/", fetch=FETCH | {"render": "always"})
    result = materialize(project, resources={"browser": BrowserResource(address=str(program))})
    assert result.success
    assert retries(result) == 1
    assert project.sql("SELECT status FROM snapshots") == [("complete",)]
    assert len(list(project.data.glob("archive/visits/shop/*/*"))) == 1


def test_a_browser_that_is_not_there_gets_none(project, shop, tmp_path):
    shop.pages["/"] = listing(alder=10, birch=20)
    project.declare_listing(f"{shop.url}/", fetch=FETCH | {"render": "always"})
    missing = BrowserResource(address=str(tmp_path / "missing"))
    result = materialize(project, resources={"browser": missing})
    assert "There is no browser" in failures(result)["pages"]
    assert retries(result) == 0


def test_ctrl_c_is_not_retried(declared, shop):
    fetching, over = threading.Event(), threading.Event()
    shop.pages["/"] = lambda request: (fetching.set(), over.wait(120)) and "late"
    heeds = lambda: signal.signal(signal.SIGINT, signal.default_int_handler)  # noqa: E731
    with subprocess.Popen([*declared.command, "run"], preexec_fn=heeds) as run:
        assert fetching.wait(120)
        run.send_signal(signal.SIGINT)
        try:
            assert run.wait(60) != 0
        finally:
            over.set()
    assert shop.paths.count("/") == 1
