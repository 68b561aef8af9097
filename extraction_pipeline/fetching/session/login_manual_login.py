"""Lets a person sign in to a site in a browser window, and saves that login."""

import asyncio
import os
import sys
from pathlib import Path

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.fetching.browser.launching import is_remote, launch, playwright_message
from extraction_pipeline.fetching.event_loop import run_sync
from extraction_pipeline.fetching.http.access_logins import Login, login_of, write_login
from extraction_pipeline.fetching.targets import web_address
from extraction_pipeline.settings import Settings


def save_login(url: str, path: Path, settings: Settings) -> None:
    """Open `url` in a window and, once it is closed, write the login where only you can read it."""
    if not (address := web_address(url)):
        raise PipelineError(f"{url} is not a web address. Start it with https://.")
    has_display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if sys.platform == "linux" and not has_display and not is_remote(settings):
        raise PipelineError(
            "There is no display to open a window on. Run `login` on a desktop and copy its file "
            "here, or declare the form under `fetch.sign_in`."
        )
    login = run_sync(_sign_in(address, settings))
    if not login.cookies and not login.origins:
        raise PipelineError("The site set no cookie, so nothing was saved. Sign in, then close it.")
    write_login(path, login)


async def _sign_in(address: str, settings: Settings) -> Login:
    from playwright.async_api import Error, async_playwright

    async with async_playwright() as driver:
        browser = await launch(driver, settings, headless=False)
        try:
            context = await browser.new_context(no_viewport=True)
            page = await context.new_page()
            closed = asyncio.Event()
            page.on("close", lambda _: closed.set())
            await page.goto(address, wait_until="commit")
            await closed.wait()
            return await login_of(context)
        except Error as error:
            raise PipelineError(
                f"No login was saved ({playwright_message(error)}). Sign in, then close the window "
                "without quitting the browser."
            ) from None
        finally:
            await browser.close()
