"""Keep one browser for a whole visit, and start it when the first page needs it.

The session calls `Browser.render` for a page whose data is made by scripts, and gets back the HTML
as a visitor sees it. `tab.py` does the work on one page. Playwright is imported inside the
functions, because it is slow to import and most visits never need it.

`private` says that a page's host has a private IP address, such as one on the local network. Only
such a page may make requests to private addresses.
"""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import datetime
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import msgspec
from yarl import URL

from extraction_pipeline.common.values import Locale
from extraction_pipeline.fetching.browser.launching import (
    BrowserUnavailable,
    describe_browser,
    find_browser,
    is_remote,
    is_sandboxed,
    is_serverless,
    launch,
    playwright_message,
)
from extraction_pipeline.fetching.event_loop import run_sync
from extraction_pipeline.fetching.frontier import Frontier
from extraction_pipeline.fetching.health import judge_status
from extraction_pipeline.fetching.http.access import Login, login_of
from extraction_pipeline.fetching.http.address_guard import public_tunnel
from extraction_pipeline.fetching.http.client import HttpClient, parse_address
from extraction_pipeline.fetching.http.politeness import NoResponse
from extraction_pipeline.fetching.pages import HttpResponse, PageError
from extraction_pipeline.fetching.targets import PageRequest
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import Source
from extraction_pipeline.sources.options import Step

if TYPE_CHECKING:
    from playwright import async_api as playwright

    from extraction_pipeline.fetching.browser.tab import Tab

MAX_TABS = 6
CLOSING_SECONDS = 3
NO_SANDBOX = "Its sandbox is off; it needs a user other than root, who may make user namespaces."


class Browser:
    """Render a source's pages in Chromium, a limited number of tabs at a time."""

    def __init__(
        self, source: Source, settings: Settings, client: HttpClient, frontier: Frontier
    ) -> None:
        self._source, self._settings = source, settings
        self._client, self._frontier = client, frontier
        # In a single process, one page that hangs holds up all the others.
        self._tabs = asyncio.Semaphore(1 if is_serverless(settings) else MAX_TABS)
        self._starting = asyncio.Lock()
        self._resources = AsyncExitStack()
        self._driver: playwright.Playwright | None = None
        self._browser: playwright.Browser | None = None
        # One context for each pair of `private` and a proxy, since a context has one proxy setting.
        self._contexts: dict[tuple[bool, URL | None], playwright.BrowserContext] = {}
        self._launch_error: BrowserUnavailable | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        # Stopping the driver ends a started browser, and a remote one's contexts.
        await self._close_browser()
        await self._resources.aclose()

    @cached_property
    def is_available(self) -> bool:
        """Return True if a browser is installed or an endpoint is configured."""
        return find_browser(self._settings) is not None

    async def render(self, target: PageRequest, *, notes_calls: bool = False) -> HttpResponse:
        """Return the page as the browser shows it, and its API calls if asked. Raises PageError."""
        url = parse_address(target.address)
        private = await self._client.admit(url, target.may_be_private)
        attempt = partial(self._attempt, target, private, notes_calls)
        return await self._client.politeness.retry(url, attempt)

    async def sign_in(self, address: str, steps: list[Step]) -> Login:
        """Run a sign-in form's steps and return the login for later pages. Raises PageError."""
        url = parse_address(address)
        # robots.txt keeps crawlers out of sign-in pages, but the user has named this one. So
        # `is_robots` skips that check, and the address may be private.
        private = await self._client.admit(url, may_be_private=True, is_robots=True)
        async with self._tab(PageRequest("", address), private) as (tab, context):
            await context.clear_cookies()
            reply = await tab.sign_in(context, steps)
            if verdict := judge_status(reply.status):
                raise PageError(*verdict)
            return await login_of(context)

    async def _attempt(self, target: PageRequest, private: bool, notes_calls: bool) -> HttpResponse:
        """Make one try at rendering a page."""
        async with self._tab(target, private) as (tab, context):
            tab.notes_calls = notes_calls
            reply = await tab.read(context)
            self._client.politeness.obey_retry_after(parse_address(target.address), reply)
            return reply

    @asynccontextmanager
    async def _tab(
        self, target: PageRequest, private: bool
    ) -> AsyncIterator[tuple["Tab", "playwright.BrowserContext"]]:
        """Wait for a free tab and for the host's turn. Playwright's errors become NoResponse."""
        from playwright.async_api import Error

        from extraction_pipeline.fetching.browser.tab import Tab

        url = parse_address(target.address)
        async with self._tabs:
            try:
                context = await self._context(url, private)
                async with self._client.politeness.host(url).slot():
                    yield Tab(self._source, self._client, self._frontier, target, private), context
            except NoResponse:
                if is_serverless(self._settings):  # the page may have hung its only process
                    await self._close_browser()
                raise
            except Error as error:
                raise NoResponse(f"the browser failed: {playwright_message(error)}") from None

    async def _context(self, url: URL, private: bool) -> "playwright.BrowserContext":
        """Return the browser context for this URL's proxy and for a private or public host."""
        proxy = self._client.access.proxy_for(url)
        async with self._starting:
            # A single process cannot hold a second context.
            if is_serverless(self._settings) and (private, proxy) not in self._contexts:
                await self._close_browser()
            browser = await self._running_browser()
            if (private, proxy) not in self._contexts:
                login = self._client.access.login
                self._contexts[private, proxy] = await browser.new_context(
                    user_agent=self._user_agent(browser),
                    proxy=await self._proxy_settings(private, proxy),
                    storage_state=msgspec.to_builtins(login) if login else None,
                    locale=_language_of(self._source),
                    timezone_id=_zone_of(self._source),
                    service_workers="block",
                    accept_downloads=False,
                )
            return self._contexts[private, proxy]

    async def _running_browser(self) -> "playwright.Browser":
        """Return the browser, and restart it if it has gone. A failed start is not retried."""
        from playwright.async_api import async_playwright

        if self._launch_error:
            raise self._launch_error.with_traceback(None)
        if self._browser is None or not self._browser.is_connected():
            self._contexts.clear()
            if self._driver is None:
                self._driver = await self._resources.enter_async_context(async_playwright())
            try:
                self._browser = await launch(self._driver, self._settings)
            except BrowserUnavailable as error:
                self._launch_error = error
                raise
        return self._browser

    async def _close_browser(self) -> None:
        if self._browser is None:
            return
        from playwright.async_api import Error

        browser, self._browser = self._browser, None
        with suppress(Error, TimeoutError):
            await asyncio.wait_for(browser.close(), CLOSING_SECONDS)

    def _user_agent(self, browser: "playwright.Browser") -> str:
        access = self._client.access
        if access.has_own_agent:
            return access.agent
        # Some scripts run only if the user agent names a known browser engine.
        engine = f"Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko) Chrome/{browser.version}"
        return f"{engine} Safari/537.36 {access.agent}"

    async def _proxy_settings(self, private: bool, proxy: URL | None) -> Any:
        """Return Playwright's proxy settings. Without `<-loopback>`, localhost skips the proxy."""
        if proxy:
            credentials = {"username": proxy.user, "password": proxy.password or ""}
            return {"server": str(proxy.origin()), **(credentials if proxy.user else {})}
        # A remote browser cannot reach our tunnel, which listens on this machine only.
        if private or is_remote(self._settings):
            return None
        # A public page's connections go through our own tunnel, which refuses private addresses.
        port = await self._resources.enter_async_context(public_tunnel(self._client.resolver))
        return {"server": f"socks5://127.0.0.1:{port}", "bypass": "<-loopback>"}


def _language_of(source: Source) -> str:
    """Return the language that the source names, or en-US, so that all machines get one page."""
    headers = {name.lower(): value for name, value in source.options.fetch.headers.items()}
    named = str(source.options.context.get("language") or headers.get("accept-language", ""))
    found = re.match(r"[a-z]{2,3}(?:-[a-z]{2,4})?\b", named.strip().replace("_", "-"), re.I)
    return found[0] if found else "en-US"


def _zone_of(source: Source) -> str:
    """Return the source's time zone, so that scripts write times in the zone that we read."""
    context = source.options.context
    locale = Locale(
        country=str(context.get("country") or ""), timezone=str(context.get("timezone") or "")
    )
    return str(locale.in_local_zone(datetime.now()).tzinfo or "UTC")


def check_browser(settings: Settings) -> str:
    """Start the browser and return its version and location. Raises PipelineError."""
    from playwright.async_api import async_playwright

    async def check() -> str:
        async with async_playwright() as driver:
            browser = await launch(driver, settings)
            is_safe = is_remote(settings) or (
                not is_serverless(settings) and await is_sandboxed(browser)
            )
            await browser.close()
            name = f"Chromium {browser.version} at {describe_browser(settings)}"
            return name if is_safe else f"{name}. {NO_SANDBOX}"

    return run_sync(check())
