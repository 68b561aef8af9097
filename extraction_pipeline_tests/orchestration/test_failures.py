"""When something goes wrong, Dagster shows the real cause, once, and a second try can mend it."""

import signal
import subprocess
import threading
from datetime import UTC, datetime

import dagster as dg
import pytest

from extraction_pipeline.fetching import find_browser
from extraction_pipeline.fetching.browser import launching
from extraction_pipeline.orchestration import BrowserResource, build_definitions
from extraction_pipeline.orchestration.assets.checks import CHECKS
from extraction_pipeline.settings import Settings
from extraction_pipeline_tests.fetching.sites import Answer
from extraction_pipeline_tests.orchestration import runs
from extraction_pipeline_tests.orchestration.runs import (
    checks,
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
    assert failed_checks(result) == {"complete", "fresh", "fields_extracted"}
    assert checks(result)["complete"].metadata["why"].text == why
    assert project.sql("SELECT status, failed_pages FROM snapshots") == [("failed", 1)]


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
    assert failed_checks(result) == {"complete", "fresh", "fields_extracted"}
    assert failed_checks(materialize(declared, only="record_changes")) == failed_checks(result)
    assert declared.sql("SELECT count(*) FROM snapshots") == [(1,)]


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
    tick(declared, instance)
    check = runs.shown(instance, spec.key.to_user_string())["file_loads"]
    assert not check.passed
    assert runs.shown(instance)["file_loads"].passed
    places = [spec.description, schedule.description, failed_tick.value.description]
    for shown in [*places, check.metadata["mistake"].value]:
        assert all(words in shown for words in said)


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
