"""Lets a person sign in to a site in a browser window, and saves that login."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.fetching.event_loop import run_to_end
from extraction_pipeline.fetching.launching import first_line, launch
from extraction_pipeline.fetching.targets import web_address
from extraction_pipeline.settings import Settings

if TYPE_CHECKING:
    from playwright.async_api import StorageState


def save_login(url: str, path: Path, settings: Settings) -> None:
    """Open `url` in a window and, once it is closed, write the login where only you can read it."""
    if not (address := web_address(url)):
        raise PipelineError(f"{url} is not a web address. Start it with https://.")
    state = run_to_end(_sign_in(address, settings))
    if not state.get("cookies") and not state.get("origins"):
        raise PipelineError("The site set no cookie, so nothing was saved. Sign in, then close it.")
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.touch(mode=0o600)
        partial.write_bytes(msgspec.json.encode(state))
        partial.replace(path)
    except OSError as error:
        with suppress(OSError):
            partial.unlink()
        raise PipelineError(f"Cannot write {path}: {error.strerror}.") from None


async def _sign_in(address: str, settings: Settings) -> "StorageState":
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
            return await context.storage_state()
        except Error as error:
            raise PipelineError(
                f"No login was saved ({first_line(error)}). Sign in, then close the window "
                "without quitting the browser."
            ) from None
        finally:
            await browser.close()
