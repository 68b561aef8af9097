import pytest
from playwright.sync_api import expect, sync_playwright

from extraction_pipeline.common.records import Repair
from extraction_pipeline.fetching import find_browser
from extraction_pipeline.fetching.browser.launching import QUIET_FLAGS
from extraction_pipeline.history import HoldSettings
from extraction_pipeline.reporting import write_report
from extraction_pipeline.settings import Settings
from extraction_pipeline_tests.fetching.sites import Site
from extraction_pipeline_tests.outputs.alerts.watched import PAGE, Watched, kettle
from extraction_pipeline_tests.outputs.report.pages import ago, declare_shop, offer

expect.set_options(timeout=60_000)  # the usual five seconds can run out on a busy machine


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
        yield playwright.chromium.launch(executable_path=executable, args=QUIET_FLAGS)


@pytest.fixture
def report(browser, settings, tmp_path):
    """Write the report and open it. `page.incidents` has each request, log line and dialog."""
    page = browser.new_page(offline=True)
    page.incidents = []
    for event in "request", "console", "dialog", "pageerror":
        page.on(event, lambda incident: page.incidents.append(incident))

    def opened(**options):
        write_report(settings, tmp_path / "report.html", **options)
        page.goto("about:blank")
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield opened
    page.close()


@pytest.fixture
def busy(shop, settings):
    """Sources in every state, and every kind of change, with text that cannot wrap."""
    word = "W" * 300
    held = kettle("10.00", "held", name=word)
    shop.commit(kettle(), kettle("99999999999.00", "up"), kettle(sku="gone"), held, at=ago(1))
    shop.commit(
        kettle("80.00", name=word, colour=word),
        kettle("123456789012.00", "up"),
        kettle(sku="new", name=word),
        kettle("1000.00", "held", name=word),
        repairs=[Repair("colour", PAGE + word, word, word, [word], [word], [word], [word])],
        unread={"rating": f"{word}; add `examples`"},
        holding=HoldSettings(),
    )
    Watched(settings, "b" * 100, "urls: [")
    Watched(settings, "down").commit(status="failed", message="403 Forbidden")
    declare_shop(settings, "fine").commit(offer("5.00", name=word))
    declare_shop(settings, "f" * 100).commit(offer("123456789012.00"))
    Watched(settings, "unvisited")


@pytest.fixture
def site():
    site = Site()
    yield site
    site.close()
