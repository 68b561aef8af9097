import pytest
from playwright.sync_api import sync_playwright

from extraction_pipeline.fetching import find_browser
from extraction_pipeline.reporting import write_report
from extraction_pipeline.settings import Settings
from extraction_pipeline_tests.alerts.watched import Watched


@pytest.fixture
def settings(tmp_path):
    return Settings(tmp_path / "data")


@pytest.fixture
def shop(settings):
    return Watched(settings)


# Playwright keeps an event loop running in this thread, so it must not outlive its own tests.
@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    executable = find_browser(Settings(tmp_path_factory.mktemp("browser")))
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def report(browser, settings, tmp_path):
    """Write the report and open it. `page.incidents` has each request, log line and dialog."""
    page = browser.new_page(offline=True)
    page.incidents = []
    for event in "request", "console", "dialog":
        page.on(event, lambda incident: page.incidents.append(incident))

    def opened(**options):
        write_report(settings, tmp_path / "report.html", **options)
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield opened
    page.close()
