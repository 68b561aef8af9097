"""Read one page in the browser: load it, take the source's steps, and scroll or click for more.

`browser.py` makes a `Tab` for each attempt at a page. The helpers that run inside the page, such as
`noteRows` and `wholePage`, are in `tab.js`.

`noteRows` remembers the rows of the page's lists, and returns how many are new. A "data request" is
a script's request to the page's own site. `traffic.response` is the response for the document that
the tab shows, so it changes when a click opens another page.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import cache
from importlib.resources import files
from typing import Any

from playwright.async_api import BrowserContext, Error, Frame, Locator, Response
from playwright.async_api import Page as BrowserPage
from playwright.async_api import TimeoutError as ElementTimeout

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.fetching import limits
from extraction_pipeline.fetching.browser.launching import playwright_message
from extraction_pipeline.fetching.browser.traffic import RequestMonitor
from extraction_pipeline.fetching.frontier import Frontier
from extraction_pipeline.fetching.http.client import HttpClient, parse_address
from extraction_pipeline.fetching.http.politeness import NoResponse
from extraction_pipeline.fetching.pages import HttpResponse, PageError
from extraction_pipeline.fetching.secrets import without_userinfo
from extraction_pipeline.fetching.targets import PageRequest
from extraction_pipeline.page import Page
from extraction_pipeline.page.css import as_playwright
from extraction_pipeline.sources import Source, expand_secrets
from extraction_pipeline.sources.options import Pagination, Step

POLL_SECONDS = 0.02
RESTLESS_SECONDS = 3  # a page that never stops changing is read after this long
PATIENCE_SECONDS = 1.5  # for more to appear at the end of a list, or an optional element
CLOSING_SECONDS = 3
MAX_FRAMES = 10


@cache
def page_script() -> str:
    """Return the JavaScript helpers that are injected into every page."""
    return files(__package__).joinpath("tab.js").read_text(encoding="utf-8")


class Tab:
    """Load one page in a browser tab, and return its rendered HTML."""

    _page: BrowserPage

    def __init__(
        self,
        source: Source,
        client: HttpClient,
        frontier: Frontier,
        target: PageRequest,
        private: bool,
    ) -> None:
        """`private` says that the page's host has a private IP address, so its requests may too."""
        self._client, self._frontier, self._target = client, frontier, target
        self._url = parse_address(target.address)
        self._timeout = source.options.fetch.timeout
        self._steps = source.options.fetch.steps
        # Only a listed page is paged. `loads_more` asks for `auto`, whatever the source says.
        self._paginate = source.options.paginate if target.role == "main" else None
        if target.loads_more:
            self._paginate = (self._paginate or Pagination()).model_copy(update={"auto": True})
        self._lexicon = source.table.lexicon
        self._traffic = RequestMonitor(client, self._url, private)
        self.notes_calls = False  # whether to attach the page's JSON requests to the reply
        self._loads = 0  # the clicks and scrolls that brought more rows
        self._is_button_dead = False  # the last click brought no rows, so scroll from now on
        # The page as it was, if clicking for more navigated away.
        self._page_before_click: HttpResponse | None = None

    async def sign_in(self, context: BrowserContext, steps: list[Step]) -> HttpResponse:
        """Open a sign-in page and run its steps, without regard to robots.txt."""
        self._steps, self._paginate = steps, None
        self._traffic.ignores_robots = True
        return await self.read(context)

    async def read(self, context: BrowserContext) -> HttpResponse:
        """Open, read and close the page. Raises PageError, or Playwright's Error."""
        if cookies := self._client.access.cookies_for(self._url):
            site = str(self._url.origin())
            await context.add_cookies(
                [{"name": name, "value": value, "url": site} for name, value in cookies.items()]
            )
        self._page = await context.new_page()
        try:
            return await self._read()
        except Error:
            if self._traffic.refusal:
                raise self._traffic.refusal from None
            # Chromium counts an error status without a body as a failure to load.
            if (response := self._traffic.response) and response.status >= 400:
                return self._as_reply(response.url, response, b"")
            raise
        finally:
            with suppress(Error, TimeoutError):
                await asyncio.wait_for(self._page.close(), CLOSING_SECONDS)

    async def _read(self) -> HttpResponse:
        self._page.set_default_timeout(self._timeout * 1000)
        self._page.on("popup", _close_popup)
        await self._page.add_init_script(page_script())
        await self._traffic.watch(self._page)
        async with self._deadline():
            address = without_userinfo(self._target.address)
            await self._page.goto(address, wait_until="domcontentloaded", timeout=0)
        await self._settle()
        cut_short = ""
        if (response := self._traffic.response) is None or response.ok:
            for number, step in enumerate(self._steps, 1):
                await self._run_step(number, step)
            if self._paginate and (self._paginate.in_browser or self._paginate.auto):
                cut_short = await self._load_all(self._paginate)
        reply = self._page_before_click or await self._reply(cut_short)
        if self.notes_calls:
            async with self._deadline():
                reply.calls = await self._traffic.json_calls()
        return reply

    async def _reply(self, cut_short: str) -> HttpResponse:
        """Return the page as it now stands. `cut_short` says why its end was not reached, if so."""
        await self._inline_frames()
        markup: str = await self._call("wholePage")
        body = markup.encode(errors="replace")
        limits.check_size(len(body))
        response = self._traffic.response
        if self._traffic.refusal:
            raise self._traffic.refusal
        if response is None or not self._page.url.startswith("http"):
            raise NoResponse("the browser could not load it")
        reply = self._as_reply(self._page.url, response, body)
        reply.cut_short, reply.lost = cut_short, self._traffic.last_failure
        reply.has_grown = self._loads > 0
        return reply

    def _as_reply(self, address: str, response: Response, body: bytes) -> HttpResponse:
        return HttpResponse(
            address,
            response.status,
            body,
            encoding="utf-8",
            retry_after=response.headers.get("retry-after", ""),
            private=self._traffic.private,
            rendered=True,
        )

    async def _run_step(self, number: int, step: Step) -> None:
        """Run one of the source's `steps`."""
        # A detail page shares the listing's cookies, so its banner or form is usually gone.
        is_optional = step.optional or self._target.role == "detail"
        try:
            if isinstance(step.wait, float):  # `wait` is a number of seconds, or a selector
                await asyncio.sleep(step.wait)
            elif step.wait is not None:
                await self._find(step.wait, is_optional)
            elif step.click is not None:
                await (await self._find(step.click, is_optional)).click()
            for selector, text in (step.fill or {}).items():
                await (await self._find(selector, is_optional)).fill(expand_secrets(text))
            for selector, option in (step.select or {}).items():
                await self._select(selector, option, is_optional)
        except ElementTimeout:
            if is_optional:
                return
            raise PageError(
                "failed",
                f"step {number} found no usable element within {self._timeout:g} s; "
                "mend its selector, or add `optional: true`",
            ) from None
        except Error as error:
            raise PageError(
                "failed", f"step {number} failed: {playwright_message(error)}"
            ) from None
        for _ in range(step.scroll or 0):
            await self._call("scroll")
            await self._settle()
        if not step.fill:
            await self._settle()

    async def _select(self, selector: str, option: str, is_optional: bool) -> None:
        """Choose by an option's value or label. Many sites hide the menu behind a styled one."""
        menu = self._page.locator(as_playwright(selector)).first
        patience = PATIENCE_SECONDS * 1000 if is_optional else None
        await menu.select_option(option, force=True, timeout=patience)

    async def _find(self, selector: str, is_optional: bool) -> Locator:
        element = self._visible(selector)
        await element.wait_for(timeout=PATIENCE_SECONDS * 1000 if is_optional else None)
        return element

    def _visible(self, selector: str) -> Locator:
        return self._page.locator(as_playwright(selector)).filter(visible=True).first

    async def _load_all(self, paginate: Pagination) -> str:
        """Click or scroll until no more rows load. Return why the end was not reached, or ""."""
        earlier_failures = len(self._traffic.failures)
        await self._call("noteRows")
        deadline = time.monotonic() + limits.MAX_LOADING_SECONDS
        while time.monotonic() < deadline:
            requests = self._traffic.data_requests
            if paginate.load_more:
                has_moved, has_grown = await self._click(paginate.load_more)
            elif paginate.scroll:
                has_moved, has_grown = await self._scroll()
            else:
                has_moved, has_grown = await self._click_or_scroll()
            # The page may have asked for its next rows just now.
            if self._traffic.awaits_data:
                await self._settle()
                has_grown |= bool(await self._call("noteRows"))
            if self._traffic.failures[earlier_failures:] or self._traffic.has_waited(self._timeout):
                return f"loading more failed ({self._traffic.last_failure})"
            # The end: nothing was left to click or scroll, no rows came, and none are on their way.
            if not has_moved and not has_grown and not self._traffic.awaits_data:
                return ""
            if paginate.load_more and not has_grown:
                if await self._can_click(paginate.load_more):
                    return "clicking `load_more` loaded nothing, and it is still there"
                return ""
            self._loads += has_grown
            if self._loads > paginate.max_loads:
                return f"stopped at `max_loads: {paginate.max_loads}`; raise it to read the rest"
            # Each load counts as one page towards the visit's `max_pages`.
            if has_grown and not self._frontier.reserve_pages(1):
                return "stopped loading more at `max_pages`"
            # This round asked the site for data, so keep the host's delay before the next.
            if self._traffic.data_requests > requests:
                await self._client.politeness.host(self._url).pace()
        return f"still loading more after the limit of {limits.MAX_LOADING_SECONDS} s"

    async def _click_or_scroll(self) -> tuple[bool, bool]:
        """Click the pager's button, or else scroll. Return whether that acted, and brought rows."""
        # Our own pager finds the button in a copy of the page whose controls are numbered.
        markup: str = await self._call("withControls")
        page = Page(
            markup.encode(errors="replace"), self._page.url, "", "utf-8", lexicon=self._lexicon
        )
        try:
            pager = await asyncio.to_thread(lambda: page.pager)
        except PipelineError as error:
            raise PageError("refused", str(error)) from None
        if pager.next_url:  # the crawler will follow that link itself
            return False, False
        number = pager.button.attrs.get("data-extraction-control") if pager.button else None
        if not number or not number.isdecimal() or self._is_button_dead:
            return await self._scroll_on()
        before = await self._reply("")
        document = self._traffic.response
        async with self._deadline():
            handle = await self._page.evaluate_handle(f"window.__extraction.control({number})")
            await handle.evaluate("control => (control.scrollIntoView(), control.click())")
        has_grown = await self._await_rows()
        if self._traffic.response is not document:
            # The click opened another page. Give the page as it was, with that as its next link.
            self._page_before_click, before.next_link = before, self._page.url
            return False, False
        # The last page's button often stays, and does nothing.
        self._is_button_dead = not has_grown
        return True, has_grown

    async def _scroll_on(self) -> tuple[bool, bool]:
        """Keep scrolling until rows appear or the bottom is reached."""
        deadline = time.monotonic() + self._timeout
        while True:
            has_moved, has_grown = await self._scroll()
            if not has_moved or has_grown or time.monotonic() >= deadline:
                return has_moved, has_grown

    async def _scroll(self) -> tuple[bool, bool]:
        """Scroll once, and return whether the page moved and whether rows appeared."""
        has_moved = await self._call("scroll")
        if not has_moved:
            return False, await self._await_rows()
        await self._settle()
        return True, bool(await self._call("noteRows"))

    async def _click(self, selector: str) -> tuple[bool, bool]:
        """Click the `load_more` button, and return whether it could and whether rows appeared."""
        if not await self._can_click(selector):
            return False, False
        document = self._traffic.response
        await self._visible(selector).click()
        has_grown = await self._await_rows()
        if self._traffic.response is not document:
            raise PageError("failed", "`load_more` opens another page; use `paginate.next` for it")
        return True, has_grown

    async def _can_click(self, selector: str) -> bool:
        """Return True if a button is usable. It may be hidden or disabled briefly while loading."""
        button = self._visible(selector)
        deadline = time.monotonic() + PATIENCE_SECONDS
        async with self._deadline():
            while not (await button.count() and await button.is_enabled()):
                if time.monotonic() > deadline:
                    return False
                await asyncio.sleep(POLL_SECONDS)
        return True

    async def _await_rows(self) -> bool:
        """Wait a little for new rows, and return True if some appear."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            await self._settle()
            if await self._call("noteRows"):
                return True
            if time.monotonic() > deadline:
                return False

    async def _settle(self) -> None:
        """Wait until the page awaits no request and no short timer, and has stopped changing."""
        deadline = time.monotonic() + self._timeout
        idle_since = time.monotonic()
        while (now := time.monotonic()) < deadline:
            if self._traffic.is_busy:
                idle_since = now
                await asyncio.sleep(POLL_SECONDS)
                continue
            requests = self._traffic.requests
            if now - idle_since > RESTLESS_SECONDS:
                return
            # A request that started while we watched means that the page is not done.
            if await self._is_still() and self._traffic.requests == requests:
                return

    async def _is_still(self) -> bool:
        try:
            async with self._deadline():
                for frame in (self._page.main_frame, *self._own_frames()):
                    if not await frame.evaluate("window.__extraction?.isStill() ?? true"):
                        return False
                return True
        except Error:
            if self._page.is_closed():
                raise
            return False  # it is moving to another document

    def _own_frames(self) -> list[Frame]:
        frames = self._page.main_frame.child_frames
        return [frame for frame in frames if self._traffic.is_own_site(frame.url)][:MAX_FRAMES]

    async def _inline_frames(self) -> None:
        """Copy the content of same-site frames into the page, so that its HTML includes them."""
        for frame in self._own_frames():
            async with self._deadline():
                content = await frame.evaluate("document.body && __extraction.frameContent()")
                element = await frame.frame_element()
                fill = "(frame, content) => __extraction.fillFrame(frame, content)"
                await element.evaluate(fill, content or "")

    async def _call(self, function: str) -> Any:
        """Call one of the injected JavaScript helpers."""
        async with self._deadline():
            return await self._page.evaluate(f"window.__extraction.{function}()")

    @asynccontextmanager
    async def _deadline(self) -> AsyncIterator[None]:
        """Apply the source's timeout, since Playwright waits forever on a script that hangs."""
        try:
            async with asyncio.timeout(self._timeout):
                yield
        except TimeoutError:
            raise NoResponse(f"the page hung past the `timeout` of {self._timeout:g} s") from None


async def _close_popup(popup: BrowserPage) -> None:
    with suppress(Error):
        await popup.close()
