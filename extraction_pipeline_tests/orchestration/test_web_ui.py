"""`ui` as a person uses it: in Chromium, with the daemon running."""

import re
import subprocess
import urllib.request
from contextlib import suppress

import pytest
from playwright.sync_api import sync_playwright

from extraction_pipeline.fetching import find_browser
from extraction_pipeline.fetching.launching import QUIET_FLAGS
from extraction_pipeline.history import Warehouse
from extraction_pipeline.orchestration.instance import open_instance
from extraction_pipeline.settings import Settings
from extraction_pipeline_tests.projects import eventually, free_port, listing

PATIENCE_MS = 180_000


@pytest.fixture
def browser_page():
    with sync_playwright() as playwright:
        program = find_browser(Settings.from_env())
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(
            executable_path=program, args=[*QUIET_FLAGS, only_loopback]
        )
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        page.set_default_timeout(PATIENCE_MS)
        yield page
        browser.close()


def answers(address):
    with suppress(OSError):
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address).read()


def materialize_today(page, address, source):
    page.goto(f"{address}/asset-groups")
    page.get_by_role("button", name="Materialize all").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_role("button", name="Latest").click()
    dialog.get_by_text("Select a partition or create one").click()
    page.get_by_text(source, exact=True).first.click()
    dialog.get_by_text("Launch runs to materialize").click()
    dialog.get_by_role("button", name=re.compile("^Launch")).click()


def test_a_click_and_a_schedule_both_make_visits(project, shop, browser_page, tmp_path):
    hostile = f"<img src={shop.url}/beacon> ![x]({shop.url}/beacon)"
    shop.pages["/"] = listing(**{hostile: 10, "birch": 20})
    project.declare_listing(f"{shop.url}/", name="clicked")
    project.declare_listing(f"{shop.url}/", name="scheduled", schedule="* * * * *")
    (project.settings.sources / "broken.yaml").write_text("urls: [")
    port, warehouse = free_port(), Warehouse(project.settings)
    address = f"http://127.0.0.1:{port}"

    with subprocess.Popen([*project.command, "ui", "--port", str(port)], cwd=tmp_path) as ui:
        try:
            eventually(lambda: answers(f"{address}/server_info"))
            materialize_today(browser_page, address, "clicked")
            with open_instance(project.settings) as instance:
                eventually(lambda: succeeded(instance) >= {"clicked", "scheduled"}, seconds=300)
            browser_page.goto(f"{address}/assets/record_changes?view=events")
            browser_page.get_by_text("|clicked").first.click()
            browser_page.get_by_role("cell", name=hostile, exact=True).wait_for()
        finally:
            ui.terminate()
    assert len(list(warehouse.records("clicked"))) == 2
    assert "/beacon" not in shop.paths


def succeeded(instance):
    runs = instance.get_runs()
    return {run.tags["dagster/partition/source"] for run in runs if run.is_success}
