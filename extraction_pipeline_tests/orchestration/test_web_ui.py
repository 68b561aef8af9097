"""`ui` as a person uses it: in Chromium, with the daemon running.

Each test walks through several steps, since starting the server takes longer than most of them.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import urllib.request
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count
from pathlib import Path
from zoneinfo import ZoneInfo

import dagster as dg
import pytest
from playwright.sync_api import sync_playwright

from extraction_pipeline.fetching import find_browser
from extraction_pipeline.fetching.browser.launching import QUIET_FLAGS
from extraction_pipeline.orchestration.assets.checks import CHECKS, TABLE_CHECKS
from extraction_pipeline.orchestration.partitions import SOURCE_TAG, today
from extraction_pipeline.orchestration.supervision import CODE_LOCATION, REPOSITORY
from extraction_pipeline.settings import Settings
from extraction_pipeline_tests.fetching.sites import Answer
from extraction_pipeline_tests.orchestration.runs import failing, shown
from extraction_pipeline_tests.orchestration.test_source_assets import documented_definitions
from extraction_pipeline_tests.projects import FETCH, Project, eventually, free_port, listing
from extraction_pipeline_tests.test_manual import ROOT, code_in

pytestmark = pytest.mark.long

PATIENCE_SECONDS = 180
LAUNCH = "mutation($asked: ExecutionParams!) { launchRun(executionParams: $asked) { __typename } }"
JOB = f"/locations/{CODE_LOCATION}/jobs/visit_source"
MANUAL = ROOT / "docs" / "dagster.md"


@pytest.fixture
def browser_page(tmp_path):
    with sync_playwright() as playwright:
        program = find_browser(Settings.from_env())
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(
            executable_path=program, args=[*QUIET_FLAGS, only_loopback]
        )
        size = {"width": 1600, "height": 1000}
        page = browser.new_page(viewport=size, timezone_id="UTC", locale="en-US")
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        yield page
        page.screenshot(path=tmp_path / "last-seen.png")
        browser.close()


class Ui:
    def __init__(self, page, address, instance, screenshots):
        self.page, self.address, self.instance = page, address, instance
        self.screenshots = (screenshots / f"{number:02}.png" for number in count())

    def open(self, path):
        self.page.goto(self.address + path)

    def text(self, text, exact=False):
        return self.page.get_by_text(text, exact=exact).filter(visible=True)

    def sees(self, *texts):
        for text in texts:
            self.text(text).first.wait_for()
        self.page.screenshot(path=next(self.screenshots))

    def materialize(self, path, source):
        return self.launch(source, self.choose_partition(path, source))

    def choose_partition(self, path, source):
        """Fill the dialog of "Materialize all" in, and return its launch button."""
        self.open(path)
        self.page.get_by_role("button", name=re.compile("Materialize( all.*)?…")).click()
        dialog = self.page.get_by_role("dialog")
        dialog.get_by_role("button", name="Latest").click()
        dialog.get_by_text("Select a partition or create one").click()
        self.page.get_by_role("menuitem").get_by_text(source, exact=True).first.click()
        dialog.get_by_text("Launch runs to materialize").click()
        return dialog.get_by_role("button", name=re.compile("^Launch"))

    def launch(self, source, button):
        """Returns the run that the button starts, once it is over."""
        earlier = {run.run_id for run in self.runs(source)}
        button.click()
        return self.finished_run(source, earlier)

    def finished_run(self, source, earlier=()):
        def finished():
            self.stop_repeating()
            return [r for r in self.runs(source) if r.is_finished and r.run_id not in earlier]

        return eventually(finished, PATIENCE_SECONDS)[-1]

    def submit(self, source, day, **config):
        """Launch a partition as the UI's dialog does. Returns the source's earlier runs."""
        earlier = {run.run_id for run in self.runs(source)}
        tags = {"dagster/partition": f"{day}|{source}", SOURCE_TAG: source}
        tags["dagster/partition/day"] = str(day)
        selector = {
            "repositoryLocationName": CODE_LOCATION,
            "repositoryName": REPOSITORY,
            "jobName": "visit_source",
        }
        listed = [{"key": key, "value": value} for key, value in tags.items()]
        asked = {"selector": selector, "executionMetadata": {"tags": listed}}
        asked["runConfigData"] = {"ops": {"extraction_context": {"config": config}}}
        data = {"query": LAUNCH, "variables": {"asked": asked}}
        assert (
            "LaunchRunSuccess"
            in self.page.request.post(f"{self.address}/graphql", data=data).text()
        )
        return earlier

    def re_execute(self, run, choice):
        self.open(f"/runs/{run.run_id}")
        menu = self.page.get_by_role("button", name=re.compile("Re-execute"))
        menu.locator("xpath=following::button[1]").click()
        item = self.page.get_by_role("menuitem", name=re.compile(choice, re.I))
        return self.launch(run.tags[SOURCE_TAG], item.first)

    def stop_repeating(self):
        """One scheduled run is enough, and one a minute would slow all the rest."""
        for state in self.instance.all_instigator_state() if self.runs("scheduled") else ():
            if state.instigator_name == "visit_scheduled" and state.is_running:
                self.instance.stop_schedule(state.instigator_origin_id, state.selector_id, None)

    def runs(self, source):
        return [r for r in self.instance.get_runs() if r.tags.get(SOURCE_TAG) == source]

    def runs_once_finished(self, source):
        eventually(lambda: all(run.is_finished for run in self.runs(source)), PATIENCE_SECONDS)
        return self.runs(source)

    def checks(self, asset):
        self.open(f"/assets/{asset}?view=checks")
        self.sees("Execution history")

    def sees_verdicts(self, source, failed):
        """Expect these checks of the source's table to fail, and all the others to pass."""
        eventually(lambda: failing(self.instance, f"latest/{source}") == failed)
        self.checks(f"latest/{source}")
        passes = self.text("Succeeded", exact=True)
        eventually(lambda: passes.count() == len(TABLE_CHECKS) - len(failed))

    def partition_check(self, source, check="complete"):
        self.checks("record_changes")
        self.text(check, exact=True).first.click()
        for label in ("Partitions", str(today()), source):
            self.text(label, exact=True).last.click()


def answers(address):
    with suppress(OSError):
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address).read()


@contextmanager
def serving(command, port, **options):
    with subprocess.Popen(command, start_new_session=True, **options) as server:
        try:
            eventually(lambda: answers(f"http://127.0.0.1:{port}/server_info"))
            yield
        finally:
            server.terminate()
            # Dagster ignores this in a job that a shell has put in the background.
            with suppress(subprocess.TimeoutExpired):
                server.wait(20)
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)


def shell_of(project):
    """The folder and the environment in which the manual's commands are typed."""
    folder = project.data.parent
    shutil.copy(ROOT / "workspace.yaml", folder)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return {"cwd": folder, "env": os.environ | {"EXTRACTION_DATA": str(project.data), "PATH": path}}


def declare_books(project, shop):
    """The source of the manual's commands, with a visit on the day that they backfill."""
    shop.pages["/books"] = listing(emma=7, ulysses=9)
    project.declare_listing(f"{shop.url}/books", name="books")
    saved = project.data.parent / "books.html"
    saved.write_text(listing(emma=6, ulysses=9))
    project.cli("import", "books", saved, "--at", "2026-01-30")


def assert_backfill_is_green(instance):
    def finished():
        runs = instance.get_runs(dg.RunsFilter(job_name="visit_source"))
        return [run for run in runs if run.is_finished and "dagster/backfill" in run.tags]

    assert [run.is_success for run in eventually(finished)] == [True]


def test_dagster_s_own_server_runs_the_manual_s_backfill(project, shop, instance):
    declare_books(project, shop)
    _, commands, server = code_in(MANUAL, "sh")
    home, *_, backfill = commands.splitlines()
    port, shell = free_port(), shell_of(project)
    with serving(["sh", "-c", f"{home}\nexec {server.strip()} --port {port}"], port, **shell):
        subprocess.run(["sh", "-c", f"{home}\n{backfill}"], input=b"y\n", check=True, **shell)
        assert_backfill_is_green(instance)


def test_the_ui_tells_the_truth(project, shop, instance, browser_page, tmp_path):
    hostile = f"<img src={shop.url}/beacon> ![x]({shop.url}/beacon)"
    shop.pages["/"] = listing(alder=10, birch=20)
    shop.pages["/down"] = Answer("Down", 500)
    project.declare_listing(f"{shop.url}/down", name="clicked", schedule="0 6 1 1 * Asia/Tokyo")
    project.declare_listing(f"{shop.url}/", name="missed", schedule="0 6 1 * 1")
    rendered = FETCH | {"render": "always"}
    project.declare_listing(
        f"{shop.url}/", name="scheduled", schedule="every minute", fetch=rendered
    )
    (project.settings.sources / "broken.yaml").write_text("urls: a.html\nshedule: daily\n")
    browser, tried = tmp_path / "chromium", tmp_path / "tried"
    real = find_browser(Settings.from_env())
    browser.write_text(f'#!/bin/sh\n[ -e {tried} ] && exec {real} "$@"\ntouch {tried}\nexit 1\n')
    browser.chmod(0o755)

    project.declare_listing(f"{shop.url}/", schedule="0 6 1 1 *")
    (project.data / "definitions.py").write_text(documented_definitions())
    declare_books(project, shop)

    port, shell = free_port(), shell_of(project)
    ui = Ui(browser_page, f"http://127.0.0.1:{port}", instance, tmp_path)
    shell["env"]["EXTRACTION_BROWSER"] = str(browser)
    command = [*code_in(MANUAL, "sh")[0].split(), "--port", str(port)]
    with serving(command, port, **shell):
        a_second_ui_is_refused(project, port)
        a_broken_file_is_named(ui)
        a_source_is_visited_from_its_asset(ui)
        materialize_all_starts_a_run(ui)  # which goes on during the next steps
        failed = a_first_visit_that_fails_shows_its_cause(ui, project, shop)
        record_changes_alone_leaves_a_failed_check(ui, "clicked", "complete")
        a_failed_visit_is_re_executed(ui, shop, failed, hostile)
        later_assets_alone_have_nothing_new(ui)
        extracting_again_is_called_a_replay(ui)
        materialize_all_ends_with_the_user_s_asset(ui)
        a_command_s_run_is_re_executed(ui)
        the_manual_s_commands_give_green_runs(ui, shell)
        status_names_the_same_next_run(ui, project)
        a_scheduled_visit_retries_the_browser(ui)
    assert "/beacon" not in shop.paths


def test_the_ui_s_checks_follow_the_source(project, shop, instance, browser_page, tmp_path):
    shop.pages["/"] = listing(alder=10, birch=20)
    project.declare_listing(f"{shop.url}/", name="missed", schedule="0 6 1 1 *")
    os.utime(project.settings.sources / "missed.yaml", (0, 0))
    declare_books(project, shop)
    project.cli("run", "books")
    port = free_port()
    ui = Ui(browser_page, f"http://127.0.0.1:{port}", instance, tmp_path)
    with serving([*project.command, "ui", "--port", str(port)], port, cwd=tmp_path):
        fresh_follows_a_lapse_a_recovery_and_a_lapse(ui, project)
        a_day_with_no_visit_leaves_the_checks(ui)
        two_launches_hold_a_price_until_it_is_accepted(ui, project, shop)


def a_broken_file_is_named(ui):
    ui.open("/assets/latest/broken")
    ui.sees("broken.yaml:2: unknown key `shedule`. Did you mean `schedule`?")


def a_second_ui_is_refused(project, port):
    assert "--port" in project.cli("ui", "--port", port, exit_code=1).stderr
    other = Project(project.data.with_name("other"))
    assert f"port {port}" in other.cli("ui", "--port", port, exit_code=1).stderr


def a_source_is_visited_from_its_asset(ui):
    ui.open("/assets/latest/shop")
    ui.sees("Materialize to visit now", "At 06:00 AM")
    button = ui.page.get_by_role("button", name=re.compile("Materialize")).first
    assert ui.launch("shop", button).is_success


def materialize_all_starts_a_run(ui):
    ui.choose_partition("/asset-groups", "shop").click()
    # Leaving the page at once could cancel the request that the button sends.
    eventually(lambda: len(ui.runs("shop")) == 2)


def a_first_visit_that_fails_shows_its_cause(ui, project, shop):
    failed = ui.materialize(JOB, "clicked")
    assert project.rows("status", "clicked")[0]["state"] == "failing"
    ui.sees_verdicts("clicked", {"fresh", "complete", "fields_extracted"})
    ui.partition_check("clicked")
    ui.sees("Execution Failed (0)", f"{shop.url}/down")
    ui.open(f"/runs/{failed.run_id}")
    ui.sees("Steps failed: ['pages']", f"{shop.url}/down")
    return failed


def record_changes_alone_leaves_a_failed_check(ui, source, check):
    assert ui.materialize("/assets/record_changes", source).is_success
    ui.partition_check(source, check)
    ui.sees(re.compile("^Failed$"))


def a_failed_visit_is_re_executed(ui, shop, failed, hostile):
    again = ui.re_execute(failed, "From (asset )?failure")
    assert again.is_failure

    shop.pages["/down"] = listing(**{hostile: 10}, **{f"kettle{n}": 20 + n for n in range(59)})
    assert ui.re_execute(again, "From (asset )?failure").is_success

    ui.partition_check("clicked")
    ui.text("Passed", exact=True).wait_for()
    ui.open(f"/assets/record_changes?view=partitions&partition={today()}|clicked")
    ui.sees("50 of 60. For all: extraction-pipeline changes clicked", hostile)
    ui.open("/assets/latest/clicked")
    ui.sees("Row count", "DECIMAL(38,2)", "preview")
    assert ui.re_execute(failed, "From (asset )?failure").is_success  # by now an older run


def later_assets_alone_have_nothing_new(ui):
    run = ui.materialize(f'{JOB}~key:"sanitized_records"+1', "clicked")
    assert {key.path[0] for key in run.asset_selection} == {"sanitized_records", "record_changes"}
    ui.open(f"/runs/{run.run_id}?logs=waiting")
    ui.sees("No new visit is waiting")


def extracting_again_is_called_a_replay(ui):
    assert ui.finished_run("clicked", ui.submit("clicked", today(), extract_again=True)).is_success
    ui.open(f"/assets/record_changes?view=partitions&partition={today()}|clicked")
    ui.sees("This is a replay of archived pages")


def materialize_all_ends_with_the_user_s_asset(ui):
    latest = partial(ui.instance.get_latest_materialization_event, dg.AssetKey("cheapest_kettle"))
    event = eventually(latest, PATIENCE_SECONDS)
    visit = ui.runs_once_finished("shop")[0]
    assert (len(ui.runs("shop")), visit.is_success) == (2, True)
    stored = dg.AssetRecordsFilter(dg.AssetKey("record_changes"), [f"{today()}|shop"])
    [record] = ui.instance.fetch_materializations(stored, limit=1).records
    assert record.run_id == visit.run_id
    assert record.timestamp < event.timestamp
    ui.open("/assets/cheapest_kettle")
    ui.sees("price")


def a_command_s_run_is_re_executed(ui):
    [imported] = ui.runs("books")
    assert ui.re_execute(imported, "All steps").is_success
    ui.open("/assets/record_changes?view=partitions&partition=2026-01-30|books")
    ui.sees("This is a replay of archived pages")


def the_manual_s_commands_give_green_runs(ui, shell):
    subprocess.run(["sh", "-ec", code_in(MANUAL, "sh")[1]], input=b"y\n", check=True, **shell)
    assert_backfill_is_green(ui.instance)
    assert [run.is_success for run in ui.runs_once_finished("books")] == [True] * 5


def a_day_with_no_visit_leaves_the_checks(ui):
    assert ui.finished_run("books", ui.submit("books", today() - timedelta(days=3))).is_success
    ui.checks("record_changes")
    eventually(lambda: ui.text("Succeeded", exact=True).count() == len(CHECKS))
    assert ui.text("Skipped").count() == 0


def two_launches_hold_a_price_until_it_is_accepted(ui, project, shop):
    implausible, both_asked = listing(emma=700, ulysses=9), threading.Event()
    shop.pages["/books"] = lambda request: both_asked.wait(PATIENCE_SECONDS) and implausible
    ui.submit("books", today())
    ui.submit("books", today())
    both_asked.set()
    assert all(run.is_success for run in ui.runs_once_finished("books"))
    assert project.records("books")[0]["price"] == "7.00"
    ui.checks("latest/books")
    ui.text("no_held_changes", exact=True).first.click()
    ui.sees("held accept|drop books", "700.00")

    project.cli("held", "accept", "books")
    ui.sees_verdicts("books", set())


def fresh_follows_a_lapse_a_recovery_and_a_lapse(ui, project):
    def sees_partition(verdict):
        def is_stored():
            # There is no result for a moment, while the sensor replaces its last one.
            result = shown(ui.instance, "record_changes", f"{today()}|missed").get("fresh")
            return result and result.passed == (verdict == "Passed")

        eventually(is_stored)
        ui.partition_check("missed", "fresh")
        ui.sees(re.compile(f"^{verdict}$"))

    ui.checks("latest/missed")
    ui.text("fresh", exact=True).first.click()
    ui.sees("Two scheduled times have passed with no good visit.")
    sees_partition("Failed")
    record_changes_alone_leaves_a_failed_check(ui, "missed", "fresh")
    project.cli("run", "missed")
    sees_partition("Passed")
    project.cli("undo", "missed", "last")
    sees_partition("Failed")
    saved = project.data.parent / "missed.html"
    saved.write_text(listing(alder=10, birch=20))
    project.cli("import", "missed", saved, "--at", datetime.now(UTC).isoformat())
    sees_partition("Passed")


def status_names_the_same_next_run(ui, project):
    [row] = project.rows("status", "missed")
    moment = datetime.fromisoformat(row["next_run"]).astimezone(ZoneInfo("UTC"))
    ui.open("/automation")
    ui.text("visit_missed", exact=True).first.click()
    ui.sees(re.compile(rf"{moment:%b} {moment.day},( \d+,)? 6:00(:00)?\sAM"))


def a_scheduled_visit_retries_the_browser(ui):
    ui.finished_run("scheduled")
    # If the runs of two minutes started together, either may have been the first to visit.
    runs, retry = ui.runs_once_finished("scheduled"), dg.DagsterEventType.STEP_UP_FOR_RETRY
    retried = [run for run in runs if ui.instance.all_logs(run.run_id, of_type=retry)]
    assert [run.is_success for run in retried] == [True]
    ui.open(f"/runs/{retried[0].run_id}?logs=again")
    ui.sees("Trying again. Cannot start")
