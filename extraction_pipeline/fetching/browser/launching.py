"""Find a Chromium, and start it or connect to it.

EXTRACTION_BROWSER may be a program's path, `serverless:` and a path, a DevTools endpoint such as
`ws://host:9222`, or `playwright:` and a Playwright server's endpoint. If it is not set, the usual
PROGRAMS are tried, and then the browser that Playwright installs.
"""

import os
import shutil
import sys
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from extraction_pipeline.fetching.event_loop import run_sync
from extraction_pipeline.fetching.pages import PageError
from extraction_pipeline.settings import Settings

if TYPE_CHECKING:
    from playwright.async_api import Browser, Playwright

PROGRAMS = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "chrome",
    "microsoft-edge",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    r"C:\Program Files\Google\Chrome\Application\chrome.exe",
    r"C:\Program Files (x86)\Microsoft\Edge\Application\msedge.exe",
)
REMOTE = ("http://", "https://", "ws://", "wss://")
SERVERLESS = "serverless:"
PLAYWRIGHT = "playwright:"
QUIET_FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)
# A Lambda-like sandbox has no /dev/shm, and forbids the namespaces that the zygote needs.
SERVERLESS_FLAGS = ("--single-process", "--no-zygote", "--disable-dev-shm-usage")
START_SECONDS = 60


class BrowserUnavailable(PageError):
    """Report that no browser could be found or started, and how to provide one."""

    def __init__(self, why: str = "No browser was found") -> None:
        super().__init__(
            "failed",
            f"{why}. Install Chromium, or set EXTRACTION_BROWSER to a browser's path or endpoint",
        )


def find_browser(settings: Settings) -> str | None:
    """Return the executable or endpoint to use. An endpoint may hold a token, so don't show it."""
    if is_remote(settings):
        return settings.browser
    given = (settings.browser or "").removeprefix(SERVERLESS)
    programs = [str(Path(given).expanduser())] if given else PROGRAMS
    found = next(filter(None, map(shutil.which, programs)), None)
    # If the user named a program that is missing, do not fall back on another.
    return found if found or given else shutil.which(_playwright_browser_path())


@cache  # the lookup starts Playwright's driver
def _playwright_browser_path() -> str:
    """Return the path where `playwright install chromium` puts its browser."""
    from playwright.async_api import async_playwright

    async def ask() -> str:
        async with async_playwright() as driver:
            return driver.chromium.executable_path

    return run_sync(ask())


def is_remote(settings: Settings) -> bool:
    """Return True if the configured browser is an endpoint to connect to."""
    return (settings.browser or "").removeprefix(PLAYWRIGHT).startswith(REMOTE)


def is_serverless(settings: Settings) -> bool:
    """Return True if the browser must run as a single process, as on AWS Lambda."""
    return (settings.browser or "").startswith(SERVERLESS)


def describe_browser(settings: Settings) -> str:
    """Return the browser's path or its endpoint's host, without any token."""
    if not is_remote(settings):
        return find_browser(settings) or settings.browser or "no browser"
    return urlsplit((settings.browser or "").removeprefix(PLAYWRIGHT)).netloc.rpartition("@")[2]


async def launch(playwright: "Playwright", settings: Settings, headless: bool = True) -> "Browser":
    """Start the configured browser or connect to it. Raises BrowserUnavailable.

    A started browser is tied to this process by pipes, so it ends even when we are killed.
    """
    from playwright.async_api import Error
    from playwright.async_api import TimeoutError as BrowserTimeout

    found = find_browser(settings)
    if found is None and settings.browser:
        raise BrowserUnavailable(f"There is no browser at {settings.browser}")
    if found is None:
        raise BrowserUnavailable()
    chromium, timeout = playwright.chromium, START_SECONDS * 1000
    try:
        if found.startswith(PLAYWRIGHT):
            return await chromium.connect(found.removeprefix(PLAYWRIGHT), timeout=timeout)
        if is_remote(settings):
            return await chromium.connect_over_cdp(found, timeout=timeout)
        flags = QUIET_FLAGS + (SERVERLESS_FLAGS if is_serverless(settings) else ())
        start = partial(
            chromium.launch, executable_path=found, args=flags, headless=headless, timeout=timeout
        )
        # Chromium's sandbox does not work for root, or in many containers. Then run without it.
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0
        if not is_root and not is_serverless(settings):
            try:
                return await start(chromium_sandbox=True)
            except BrowserTimeout:  # a kind of Error, but no sign that the sandbox is the cause
                raise
            except Error:
                pass
        return await start()
    except Error as error:
        if is_remote(settings):  # Playwright's message would show the endpoint's token
            raise BrowserUnavailable(
                f"Cannot connect to the browser at {describe_browser(settings)}"
            ) from None
        raise BrowserUnavailable(f"Cannot start {found} ({playwright_message(error)})") from None


async def is_sandboxed(browser: "Browser") -> bool:
    """Ask the browser whether its sandbox is on, since a wrapper script may switch it off."""
    from playwright.async_api import Error

    if sys.platform != "linux":
        return True
    try:
        page = await browser.new_page()
        await page.goto("chrome://sandbox")
        verdict = await page.get_by_text("adequately sandboxed").inner_text(timeout=5000)
    except Error:
        return False
    # The page says "You are adequately sandboxed" or "You are NOT adequately sandboxed".
    return "not" not in verdict.lower()


def playwright_message(error: Exception) -> str:
    """Return Playwright's message without the name of the call and the log that follows."""
    line = str(error).strip().partition("\n")[0]
    return line.partition(": ")[2] or line
