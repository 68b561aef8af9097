"""`ui` as a person uses it: in Chromium, with the daemon running.

One test walks through it all, since starting the server takes longer than any part of the walk.
"""

import os
import re
import subprocess
import urllib.request
from contextlib import suppress
from datetime import datetime
from itertools import count
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import sync_playwright

from extraction_pipeline.fetching import find_browser
from extraction_pipeline.fetching.launching import QUIET_FLAGS
from extraction_pipeline.orchestration.partitions import today
from extraction_pipeline.settings import Settings
from extraction_pipeline_tests.fetching.sites import Answer
from extraction_pipeline_tests.projects import FETCH, eventually, free_port, listing

PATIENCE_SECONDS = 180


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
        self.open(path)
        self.page.get_by_role("button", name=re.compile("Materialize( all.*)?…")).click()
        dialog = self.page.get_by_role("dialog")
        dialog.get_by_role("button", name="Latest").click()
        dialog.get_by_text("Select a partition or create one").click()
        self.page.get_by_role("menuitem").get_by_text(source, exact=True).first.click()
        dialog.get_by_text("Launch runs to materialize").click()
        return self.launch(source, dialog.get_by_role("button", name=re.compile("^Launch")))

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

    def stop_repeating(self):
        """One scheduled run is enough, and one a minute would slow all the rest."""
        for state in self.instance.all_instigator_state() if self.runs("scheduled") else ():
            if state.instigator_name == "visit_scheduled" and state.is_running:
                self.instance.stop_schedule(state.instigator_origin_id, state.selector_id, None)

    def runs(self, source):
        return [r for r in self.instance.get_runs() if r.tags["dagster/partition/source"] == source]

    def checks(self, asset):
        self.open(f"/assets/{asset}?view=checks")
        self.sees("Execution history")

    def partition_check(self, source):
        self.checks("record_changes")
        for label in ("Partitions", str(today()), source):
            self.text(label, exact=True).last.click()


def answers(address):
    with suppress(OSError):
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address).read()


def test_the_ui_tells_the_truth(project, shop, instance, browser_page, tmp_path):
    hostile = f"<img src={shop.url}/beacon> ![x]({shop.url}/beacon)"
    shop.pages["/"] = listing(alder=10, birch=20)
    shop.pages["/down"] = Answer("Down", 500)
    project.declare_listing(f"{shop.url}/down", name="clicked", schedule="0 6 1 1 * Asia/Tokyo")
    project.declare_listing(f"{shop.url}/", name="missed", schedule="0 6 1 * 1")
    os.utime(project.settings.sources / "missed.yaml", (0, 0))
    rendered = FETCH | {"render": "always"}
    project.declare_listing(
        f"{shop.url}/", name="scheduled", schedule="every minute", fetch=rendered
    )
    (project.settings.sources / "broken.yaml").write_text("urls: a.html\nshedule: daily\n")
    browser, tried = tmp_path / "chromium", tmp_path / "tried"
    real = find_browser(Settings.from_env())
    browser.write_text(f'#!/bin/sh\n[ -e {tried} ] && exec {real} "$@"\ntouch {tried}\nexit 1\n')
    browser.chmod(0o755)

    port = free_port()
    ui = Ui(browser_page, f"http://127.0.0.1:{port}", instance, tmp_path)
    environment = os.environ | {"EXTRACTION_BROWSER": str(browser)}
    command = [*project.command, "ui", "--port", str(port)]
    with subprocess.Popen(command, cwd=tmp_path, env=environment) as server:
        try:
            eventually(lambda: answers(f"{ui.address}/server_info"))
            a_broken_file_is_named(ui)
            a_failed_visit_shows_its_cause_and_is_re_executed(ui, shop, hostile)
            record_changes_alone_has_nothing_new(ui)
            a_source_that_missed_its_visits_is_not_fresh(ui)
            status_names_the_same_next_run(ui, project)
            a_scheduled_visit_retries_the_browser(ui)
        finally:
            server.terminate()
    assert "/beacon" not in shop.paths


def a_broken_file_is_named(ui):
    ui.open("/assets/latest/broken")
    ui.sees("broken.yaml:2: unknown key `shedule`. Did you mean `schedule`?")


def a_failed_visit_shows_its_cause_and_is_re_executed(ui, shop, hostile):
    failed = ui.materialize("/asset-groups", "clicked")
    ui.partition_check("clicked")
    ui.sees("Execution Failed (0)", "Failed (1)", f"{shop.url}/down")
    ui.open(f"/runs/{failed.run_id}")
    ui.sees("Steps failed: ['pages']", f"{shop.url}/down")

    shop.pages["/down"] = listing(**{hostile: 10}, **{f"kettle{n}": 20 + n for n in range(59)})
    menu = ui.page.get_by_role("button", name=re.compile("Re-execute"))
    menu.locator("xpath=following::button[1]").click()
    from_failure = ui.page.get_by_role("menuitem", name=re.compile("From (asset )?failure", re.I))
    assert ui.launch("clicked", from_failure.first).is_success

    ui.partition_check("clicked")
    ui.text("Passed", exact=True).wait_for()
    ui.open(f"/assets/record_changes?view=partitions&partition={today()}|clicked")
    ui.sees("50 of 60. For all: extraction-pipeline changes clicked", hostile)
    ui.open("/assets/latest/clicked")
    ui.sees("Row count", "DECIMAL(38,2)", "preview")


def record_changes_alone_has_nothing_new(ui):
    run = ui.materialize("/assets/record_changes", "clicked")
    ui.open(f"/runs/{run.run_id}?logs=waiting")
    ui.sees("No new visit is waiting")


def a_source_that_missed_its_visits_is_not_fresh(ui):
    ui.checks("latest/missed")
    ui.text("fresh", exact=True).first.click()
    ui.sees("Two scheduled times have passed with no good visit.")


def status_names_the_same_next_run(ui, project):
    [row] = project.rows("status", "missed")
    moment = datetime.fromisoformat(row["next_run"]).astimezone(ZoneInfo("UTC"))
    ui.open("/automation")
    ui.text("visit_missed", exact=True).first.click()
    ui.sees(re.compile(rf"{moment:%b} {moment.day},( \d+,)? 6:00(:00)?\sAM"))


def a_scheduled_visit_retries_the_browser(ui):
    first = ui.finished_run("scheduled")
    assert first.is_success
    ui.open(f"/runs/{first.run_id}?logs=again")
    ui.sees("Trying again. Cannot start")
