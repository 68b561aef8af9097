"""The kinds of browser, and what becomes of one when pages hang or the run is stopped."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.async_api import BrowserContext, BrowserType, Page
from playwright.sync_api import sync_playwright

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.fetching import check_browser, find_browser, save_login
from extraction_pipeline.fetching.browser.browser import MAX_TABS
from extraction_pipeline.fetching.browser.launching import QUIET_FLAGS
from extraction_pipeline_tests.fetching.elsewhere import start_crawl
from extraction_pipeline_tests.fetching.sites import Answer, html, listing, shell, wait_until

pytestmark = pytest.mark.usefixtures("chromium")

ALWAYS = {"render": "always"}
NEVER_ANSWERS = Answer(wait=120)
NEVER_RETURNS = html("<script>while (true);</script>")


def processes():
    """Each living process's id, with its parent's."""
    table = subprocess.run(["ps", "-A", "-o", "pid=,ppid=,stat="], capture_output=True, text=True)
    rows = (line.split() for line in table.stdout.splitlines())
    return {int(pid): int(parent) for pid, parent, state in rows if not state.startswith("Z")}


def descendants(pid):
    parents, family = processes(), {pid}
    while more := {child for child, parent in parents.items() if parent in family} - family:
        family |= more
    return family - {pid}


@pytest.fixture
def playwright_endpoint(chromium, tmp_path):
    config = tmp_path / "server.json"
    options = {"executablePath": chromium, "args": QUIET_FLAGS, "host": "127.0.0.1"}
    config.write_text(json.dumps(options))
    command = ["-m", "playwright", "launch-server", "--browser", "chromium", "--config", config]
    with subprocess.Popen([sys.executable, *command], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            driver = [pid for pid, parent in processes().items() if parent == server.pid]
            subprocess.run(["kill", *map(str, driver)])


def test_a_playwright_server_renders(site, visit, playwright_endpoint):
    site.pages["/a"] = shell("A")
    visit.use_browser(f"playwright:{playwright_endpoint}")
    assert visit.names(visit(f"{site.url}/a", ALWAYS)) == ["A"]


def test_a_serverless_browser_renders_and_gets_over_a_hang(site, visit, chromium):
    site.pages = {"/a": shell("A"), "/hangs": NEVER_RETURNS, "/b": shell("B"), "/c": shell("C")}
    visit.use_browser(f"serverless:{chromium}")
    crawled = visit([site.url + path for path in site.pages], {**ALWAYS, "timeout": 4})
    assert visit.names(crawled) == ["A", "B", "C"]


def test_a_browser_that_playwright_downloaded_is_found(visit, tmp_path, monkeypatch):
    monkeypatch.setattr("extraction_pipeline.fetching.browser.launching.PROGRAMS", ())
    monkeypatch.setenv("PLAYWRIGHT_BROWSERS_PATH", str(tmp_path))
    assert find_browser(visit.settings) is None
    with sync_playwright() as driver:
        program = Path(driver.chromium.executable_path)
    assert program.is_relative_to(tmp_path)
    program.parent.mkdir(parents=True)
    program.touch(mode=0o755)
    assert find_browser(visit.settings) == str(program)


def test_the_check_names_the_browser(visit, chromium):
    assert f" at {chromium}" in check_browser(visit.settings)


def test_an_endpoint_that_is_down_is_named_without_its_token(site, visit):
    site.close()
    visit.use_browser(f"ws://127.0.0.1:{site.port}/?token=hush")
    with pytest.raises(PipelineError, match=f"127.0.0.1:{site.port}") as caught:
        check_browser(visit.settings)
    assert "hush" not in str(caught.value)


def test_tabs_stay_bounded_while_every_tenth_page_hangs(site, visit, monkeypatch):
    open_tabs, new_page = [], BrowserContext.new_page

    async def counted(context):
        page = await new_page(context)
        open_tabs.append(len(context.pages))
        return page

    monkeypatch.setattr(BrowserContext, "new_page", counted)
    site.pages = {f"/{n}": listing(n) if n % 10 else NEVER_ANSWERS for n in range(20)}
    crawled = visit([site.url + p for p in site.pages], {**ALWAYS, "timeout": 8, "concurrency": 20})
    assert [n for n, page in enumerate(crawled.pages) if page.outcome != "ok"] == [0, 10]
    assert "hung" in crawled.pages[0].reason
    assert 1 < max(open_tabs) <= MAX_TABS


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_no_browser_outlives_a_stopped_run(site, visit, stop):
    site.pages = {f"/{n}": listing(n) if n % 10 else NEVER_ANSWERS for n in range(200)}
    site.pages["/1"] = NEVER_RETURNS
    visit.source([site.url + path for path in site.pages], ALWAYS)
    with start_crawl(visit) as run:
        try:
            wait_until(lambda: len(site.paths) >= 5)
            family = descendants(run.pid)
            run.send_signal(stop)
            run.wait(60)
        finally:
            run.kill()
    assert len(family) > 2
    wait_until(lambda: not family & processes().keys())


def test_a_login_is_saved_privately_and_used_again(site, visit, monkeypatch):
    launch, goto = BrowserType.launch, Page.goto

    async def without_a_screen(self, **options):
        return await launch(self, **{**options, "headless": True})

    async def sign_in_and_close(page, url, **options):
        await goto(page, url)
        await page.close()

    site.pages["/login"] = Answer(html("Welcome"), headers={"Set-Cookie": "session=s3; HttpOnly"})
    site.pages["/a"] = listing("A")
    path = visit.settings.data / "logins" / "shop.json"
    with monkeypatch.context() as person:
        person.setattr(BrowserType, "launch", without_a_screen)
        person.setenv("DISPLAY", ":0")
        person.setattr(Page, "goto", sign_in_and_close)
        save_login(f"{site.url}/login", path, visit.settings)
    assert path.stat().st_mode & 0o077 == 0
    for render in ("never", "always"):
        visit(f"{site.url}/a", {"login": "logins/shop.json", "render": render})
    sent = [request.headers["Cookie"] for request in site.visits if request.path == "/a"]
    # Each visit also compares the page with a visitor's copy, to learn what being signed in shows.
    assert sent == ["session=s3", None, "session=s3", None]
