"""Two runs of one source never overlap, and together they are one piece of evidence."""

import os
import subprocess
import sys
import threading
from datetime import UTC, datetime

import dagster as dg
import pytest

from extraction_pipeline.orchestration import build_definitions
from extraction_pipeline.orchestration.partitions import today
from extraction_pipeline.orchestration.runner import open_runner
from extraction_pipeline.orchestration.supervision import CODE_LOCATION, source_lock
from extraction_pipeline_tests.orchestration.runs import materialize
from extraction_pipeline_tests.projects import eventually, listing


def test_two_launches_at_once_take_turns_and_confirm_nothing(declared, shop, instance, tmp_path):
    materialize(declared)
    shop.pages["/"], fetched = listing(alder=100, birch=20), len(shop.requests)
    command = [sys.executable, "-m", "dagster", "asset", "materialize", "--select", "*"]
    command += ["-m", CODE_LOCATION, "--partition", f"{today()}|shop"]
    place = {"EXTRACTION_DATA": str(declared.data), "DAGSTER_HOME": str(declared.data / "dagster")}

    def waiting():
        logs = (entry for run in instance.get_runs() for entry in instance.all_logs(run.run_id))
        return sum("Waiting for another" in entry.user_message for entry in logs)

    with source_lock(declared.settings, instance, "shop", print):
        runs = [subprocess.Popen(command, env=os.environ | place, cwd=tmp_path) for _ in range(2)]
        eventually(lambda: waiting() == 2)
        assert len(shop.requests) == fetched
    assert [run.wait(180) for run in runs] == [0, 0]

    spans = sorted(
        (min(step.start_time for step in steps), max(step.end_time for step in steps))
        for steps in (instance.get_run_step_stats(run.run_id) for run in instance.get_runs())
    )
    assert spans[1][1] < spans[2][0]
    assert instance.get_runs()[0].remote_job_origin.location_name == CODE_LOCATION
    assert declared.records()[0]["price"] == "10.00"
    assert declared.visit() == [("alder", "price", "10.00", "100.00")]


def test_runs_that_always_overlap_still_confirm_in_the_end(declared, shop):
    materialize(declared)
    shop.pages["/"] = listing(alder=100, birch=20)
    prices, asked = [], datetime.now(UTC)
    with open_runner(declared.settings, today()) as runner:
        for _ in range(3):
            # Each is asked for as the one before it begins.
            following = datetime.now(UTC)
            runner.materialize("shop", today(), "visit", requested_at=asked)
            prices.append(declared.records()[0]["price"])
            asked = following
    assert prices == ["10.00", "10.00", "100.00"]


@pytest.fixture
def started(declared, instance):
    job = build_definitions(declared.data).resolve_job_def("scheduled_visit_shop")
    return instance.create_run_for_job(job, status=dg.DagsterRunStatus.STARTED)


def test_a_run_keeps_its_turn_between_its_steps(declared, instance, started):
    told, entered = threading.Event(), threading.Event()

    def other_run():
        with source_lock(declared.settings, instance, "shop", lambda _: told.set()):
            entered.set()

    with source_lock(declared.settings, instance, "shop", print, started.run_id):
        pass
    threading.Thread(target=other_run, daemon=True).start()
    assert told.wait(60)
    with source_lock(declared.settings, instance, "shop", print, started.run_id):
        assert not entered.is_set()
    instance.report_run_failed(started)
    assert entered.wait(60)


def test_a_schedule_skips_a_tick_while_its_last_visit_goes_on(declared, instance, started):
    definitions = build_definitions(declared.data)
    context = dg.build_schedule_context(
        instance, datetime.now(UTC), repository_def=definitions.get_repository_def()
    )
    schedule = definitions.resolve_schedule_def("visit_shop")
    with source_lock(declared.settings, instance, "shop", print):
        assert "has not ended" in schedule.evaluate_tick(context).skip_message
    # A killed run holds no lock, so it stops no schedule.
    assert schedule.evaluate_tick(context).run_requests
